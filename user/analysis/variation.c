#include "analysis/variation.h"

#include <math.h>
#include <string.h>

enum { MOST_SLICES = 256, MOST_BATCHES = 10, LEAST_BATCHES_TO_TRIM = 6 };

/* Another window can stray further than this one was seen to. */
#define EDGE_MARGIN 1.5

static void add_up(struct time_slice *into, const struct time_slice *from)
{
	into->calls += from->calls;
	into->sized += from->sized;
	into->timed += from->timed;
	into->bytes += from->bytes;
	into->time_ns += from->time_ns;
}

static void widen_slices(struct variation *variation)
{
	struct time_slice *slices = variation->slices.items;
	size_t kept = 0;

	for (size_t i = 0; i < variation->slices.count; i++) {
		slices[i].index >>= 1;
		if (kept && slices[kept - 1].index == slices[i].index)
			add_up(&slices[kept - 1], &slices[i]);
		else
			slices[kept++] = slices[i];
	}
	variation->slices.count = kept;
	variation->shift++;
}

/* The slices end up as narrow as their number allows, whatever the order of the tasks. */
static void add_slice(struct variation *variation, struct time_slice *more, unsigned shift)
{
	while (variation->shift < shift)
		widen_slices(variation);
	more->index >>= variation->shift - shift;

	size_t place = variation->slices.count;

	/* Most tasks come late. */
	while (place && variation->slices.items[place - 1].index > more->index)
		place--;
	if (place && variation->slices.items[place - 1].index == more->index) {
		add_up(&variation->slices.items[place - 1], more);
		return;
	}

	struct time_slice *last = vector_push(&variation->slices, *more);
	struct time_slice *slice = variation->slices.items + place;

	memmove(slice + 1, slice, (last - slice) * sizeof(*slice));
	*slice = *more;
	while (variation->slices.count > MOST_SLICES)
		widen_slices(variation);
}

static void add_caller(struct variation *variation, struct row_caller_key key, uint64_t calls)
{
	if (!variation->callers.key_words)
		variation->callers = TABLE_OF(struct row_caller_key);

	struct row_caller *caller = table_obtain(&variation->callers, &key, sizeof(*caller));

	caller->key = key;
	caller->calls += calls;
}

static void add_sizes(struct variation *variation, uint64_t count, int64_t least, int64_t most,
		      uint64_t hash)
{
	variation->least_bytes = variation->sized ? MIN(variation->least_bytes, least) : least;
	variation->most_bytes = MAX(variation->most_bytes, most);
	variation->sized += count;
	variation->sizes_hash += hash;
}

void variation_add(struct variation *variation, const struct span *task, int64_t time_ns,
		   bool timed)
{
	bool sized = span_has(task, SPAN_BYTES) && !task->failed;
	int64_t bytes = sized ? task->numbers[SPAN_BYTES] : 0;
	int64_t rank = span_has(task, SPAN_RANK) ? task->numbers[SPAN_RANK] : 0;

	add_slice(variation,
		  &(struct time_slice){ time_ns, 1, sized, timed, bytes,
					timed ? task->end_ns - task->start_ns : 0 },
		  0);
	add_caller(variation, (struct row_caller_key){ task->process, rank }, 1);
	if (sized)
		add_sizes(variation, 1, bytes, bytes, hash_more(0, bytes));
}

void variation_merge(struct variation *into, const struct variation *from, int64_t offset_ns)
{
	const struct row_caller *caller;

	vector_for_each(&from->slices, slice) {
		struct time_slice moved = *slice;

		moved.index += offset_ns >> from->shift;
		add_slice(into, &moved, from->shift);
	}
	table_for_each(&from->callers, caller)
		add_caller(into, caller->key, caller->calls);
	if (from->sized)
		add_sizes(into, from->sized, from->least_bytes, from->most_bytes, from->sizes_hash);
}

static struct time_slice total_of(const struct variation *variation)
{
	struct time_slice total = { 0 };

	vector_for_each(&variation->slices, slice)
		add_up(&total, slice);
	return total;
}

/* A running sum, and the range that it has covered. */
struct drift {
	double sum, least, most;
};

static void drift_by(struct drift *drift, double step)
{
	drift->sum += step;
	drift->least = MIN(drift->least, drift->sum);
	drift->most = MAX(drift->most, drift->sum);
}

/*
 * A window can end anywhere in an iteration, so it can be off by as much as the row ever runs
 * ahead of its share or behind it. What happens within a slice is not seen, and is at most all of
 * it.
 */
static double edge_in_calls(const struct variation *row, const struct variation *all)
{
	double share = (double)total_of(row).calls / total_of(all).calls;
	uint64_t fullest = row->callers.count;
	struct drift drift = { 0 };
	size_t next = 0;

	vector_for_each(&all->slices, slice) {
		uint64_t calls = 0;

		for (; next < row->slices.count &&
		       row->slices.items[next].index >> (all->shift - row->shift) <= slice->index;
		     next++)
			calls += row->slices.items[next].calls;
		drift_by(&drift, calls - share * slice->calls);
		fullest = MAX(fullest, calls);
	}
	return MAX(EDGE_MARGIN * (drift.most - drift.least), fullest * (1 - share));
}

static double edge_in_bytes(const struct variation *row)
{
	if (row->least_bytes == row->most_bytes)
		return 0;

	double mean = total_of(row).bytes / row->sized;
	uint64_t fullest = row->callers.count;
	struct drift drift = { 0 };

	vector_for_each(&row->slices, slice) {
		drift_by(&drift, slice->bytes - mean * slice->sized);
		fullest = MAX(fullest, slice->sized);
	}
	return MAX(EDGE_MARGIN * (drift.most - drift.least),
		   (double)(row->most_bytes - row->least_bytes) * fullest / 2);
}

/*
 * The ranks of one call wait for each other, and a slow spell covers many calls, so tasks are not
 * independent samples. Long batches of successive ones nearly are. Returns their number.
 */
static size_t batch_means(const struct variation *row, double means[MOST_BATCHES])
{
	uint64_t timed = total_of(row).timed, seen = 0;
	size_t wanted = MIN(MAX(timed / row->callers.count, 1), MOST_BATCHES), count = 0;
	struct time_slice batch = { 0 };

	vector_for_each(&row->slices, slice) {
		add_up(&batch, slice);
		seen += slice->timed;
		if (batch.timed && seen * wanted >= timed * (count + 1)) {
			means[count++] = batch.time_ns / batch.timed;
			batch = (struct time_slice){ 0 };
		}
	}
	return count;
}

static int compare_means(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return COMPARE(*a, *b);
}

/*
 * One stall, or a first call that connects, would drown any change. So the slowest and the fastest
 * batch are left out, and the error is Yuen's, for which they count as their neighbours.
 */
static void find_steady_time(struct variation *row)
{
	double means[MOST_BATCHES], sum = 0, squares = 0;
	size_t count = batch_means(row, means);
	size_t trimmed = count >= LEAST_BATCHES_TO_TRIM, kept = count - 2 * trimmed;

	if (!count)
		return;
	qsort(means, count, sizeof(*means), compare_means);
	means[0] = means[trimmed];
	means[count - 1] = means[count - 1 - trimmed];
	for (size_t i = 0; i < count; i++)
		sum += means[i];
	for (size_t i = 0; i < count; i++)
		squares += pow(means[i] - sum / count, 2);
	row->batches = kept;
	row->steady_ns = (sum - trimmed * (means[0] + means[count - 1])) / kept;
	row->error_ns = kept > 1 ? sqrt(squares / (kept * (kept - 1))) : 0;
}

void variation_finish(struct variation *variation, const struct variation *all)
{
	variation->edge_calls = edge_in_calls(variation, all);
	variation->edge_bytes = edge_in_bytes(variation);
	find_steady_time(variation);
}

void variation_free(struct variation *variation)
{
	free(variation->slices.items);
	table_clear(&variation->callers, free);
}
