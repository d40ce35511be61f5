/* Which calls a job makes, and how many: exactly between whole runs, and otherwise as shares. */
#include <math.h>
#include <string.h>

#include "analysis/diff_lines.h"

/* An early summary does not say how its calls bunch, so assume this many iterations. */
enum { EARLY_ITERATIONS = 50 };

/* One line in one run. */
struct cell {
	double calls, failed, unfinished, edge_calls, edge_bytes;
	long double bytes;
	uint64_t sizes_hash;
};

struct run_state {
	double calls, shared_calls; /* of all lines; of those that both sides have */
	struct cell cell;
};

/* One line in all runs. */
struct measure {
	struct diff_change change;
	struct run_sample hashes[DIFF_SIDES];
	double share_slack, size_slack; /* what the ends of the windows can account for */
};

/* A line that only one side has. */
struct loner {
	struct diff_change change;
	enum diff_side side;
	bool certain, op_is_shared, paired;
	bool may_be_unseen; /* on the other side, in a budget's gaps */
	struct loner *partner, *next_waiting;
};

struct pattern {
	struct diff *diff;
	struct run_state *runs[DIFF_SIDES];
	double risk;
	VECTOR(struct loner) loners;
};

static bool is_shared(const struct diff_line *line)
{
	return line->on_side[DIFF_BASE] && line->on_side[DIFF_NEW];
}

static void add_to_cell(struct run_state *state, const struct diff_row *row,
			const struct diff_run *run)
{
	struct cell *cell = &state->cell;
	double sized = row->calls - row->failed;
	long double size = sized > 0 ? row->bytes / sized : 0;

	cell->calls += row->calls;
	cell->failed += row->failed;
	cell->unfinished += row->unfinished;
	cell->bytes += row->bytes;
	/* Each of a budget's windows has ends of its own. */
	cell->edge_calls += row->edge_calls * (1 + run->gaps);
	cell->edge_bytes += row->edge_bytes * (1 + run->gaps);
	if (size > 0 && size < 0x1p63L)
		cell->sizes_hash += row->sizes_hash ?: (uint64_t)sized * hash_more(0, size);
	if (run->early) {
		double burst = MAX((double)row->kind.nranks, row->calls / EARLY_ITERATIONS);

		cell->edge_calls += burst * (1 - row->calls / state->calls);
		cell->edge_bytes += size == floorl(size) ? 0 : burst * size;
	}
}

/* A window may hold less than an iteration, so the widest edge of any run stands for all. */
static struct cell fill_cells(struct pattern *pattern, const struct diff_line *line)
{
	struct cell widest = { 0 };

	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		for (size_t run = 0; run < pattern->diff->runs[side].count; run++)
			pattern->runs[side][run].cell = (struct cell){ 0 };
	for (const struct diff_entry *entry = line->entries; entry < line->entries + line->count;
	     entry++) {
		struct run_state *state = &pattern->runs[entry->side][entry->run];

		add_to_cell(state, entry->row, &pattern->diff->runs[entry->side].items[entry->run]);
		widest.edge_calls = MAX(widest.edge_calls, state->cell.edge_calls);
		widest.edge_bytes = MAX(widest.edge_bytes, state->cell.edge_bytes);
	}
	return widest;
}

static struct measure measure_line(struct pattern *pattern, const struct diff_line *line)
{
	struct cell widest = fill_cells(pattern, line);
	struct measure measure = { 0 };

	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		struct diff_usage *usage = &measure.change.sides[side];
		size_t runs = pattern->diff->runs[side].count;
		double size_slack = 0;

		usage->key = line->entries->key;
		for (size_t run = 0; run < runs; run++) {
			const struct run_state *state = &pattern->runs[side][run];
			const struct cell *cell = &state->cell;
			/* One added line would otherwise change the share of every other. */
			double total = MAX(is_shared(line) ? state->shared_calls : state->calls, 1);
			double sized = cell->calls - cell->failed;

			run_sample_add(&usage->calls, cell->calls);
			run_sample_add(&usage->share, cell->calls / total);
			run_sample_add(&usage->failed, cell->failed);
			run_sample_add(&usage->unfinished, cell->unfinished);
			run_sample_add(&measure.hashes[side], cell->sizes_hash >> 11);
			measure.share_slack += widest.edge_calls / total / runs;
			if (sized > 0 && usage->key.kind.size_class != UNKNOWN) {
				run_sample_add(&usage->size, cell->bytes / sized);
				size_slack += widest.edge_bytes / sized;
			}
		}
		measure.size_slack += size_slack / MAX(usage->size.count, 1);
	}
	return measure;
}

static bool is_constant(const struct run_sample *sample)
{
	return sample->least == sample->most;
}

/* One run that is far off widens the spread of its side by more than it moves the mean. */
static bool has_stray(const struct pattern *pattern, const struct run_sample *base,
		      const struct run_sample *new)
{
	struct run_sample one = { .count = 1 };

	return fmax(new->most - base->mean, base->mean - new->least) >
	       noise_between_runs(base, &one, pattern->risk / new->count);
}

/* If the base's runs agree, every new one must agree with them. */
static bool differs(const struct pattern *pattern, const struct run_sample *base,
		    const struct run_sample *new, double slack)
{
	double distance = fabs(new->mean - base->mean);

	if (!base->count || !new->count)
		return false;
	if (!pattern->diff->exact)
		return distance > slack + 1e-12 * base->mean &&
		       distance > noise_between_runs(base, new, pattern->risk);
	if (is_constant(base))
		return !is_constant(new) || new->least != base->least;
	return distance > noise_between_runs(base, new, pattern->risk) ||
	       has_stray(pattern, base, new);
}

static bool count_differs(const struct pattern *pattern, const struct measure *measure)
{
	const struct diff_usage *base = &measure->change.sides[DIFF_BASE], *new = base + 1;

	return pattern->diff->exact
		       ? differs(pattern, &base->calls, &new->calls, 0)
		       : differs(pattern, &base->share, &new->share, measure->share_slack);
}

static void report(struct pattern *pattern, struct diff_change change, enum change_kind kind)
{
	change.kind = kind;
	vector_push(&pattern->diff->changes, change);
}

static void compare_shared(struct pattern *pattern, struct diff_line *line)
{
	struct measure measure = measure_line(pattern, line);
	const struct diff_usage *base = &measure.change.sides[DIFF_BASE], *new = base + 1;
	const struct run_sample *hashes = measure.hashes;
	bool recounted = count_differs(pattern, &measure);
	bool fails = new->failed.most && !base->failed.most;
	bool redistributed = pattern->diff->exact && !recounted && !fails &&
			     is_constant(&hashes[DIFF_BASE]) &&
			     differs(pattern, &hashes[DIFF_BASE], &hashes[DIFF_NEW], 0);

	line->resized =
		redistributed || differs(pattern, &base->size, &new->size, measure.size_slack);
	if (recounted)
		report(pattern, measure.change, CHANGE_COUNT);
	if (line->resized)
		report(pattern, measure.change, CHANGE_SIZE);
	if (fails)
		report(pattern, measure.change, CHANGE_FAILED);
	/* A host runs ahead, so a job that hung may have launched all its calls. A healthy one can
	 * exit before the end of each rank's last is seen. */
	if (pattern->diff->exact && !base->unfinished.most &&
	    new->unfinished.most > MAX(base->key.kind.nranks, 1))
		report(pattern, measure.change, CHANGE_UNFINISHED);
}

/* How much two lines may differ and still be taken for one that changed, from least to most. */
enum likeness { BUT_TUNING, BUT_TYPE, BUT_SIZE, BUT_RANKS, BUT_OP, LIKENESSES };

struct likeness_key {
	struct summary_kind kind;
	uint64_t members;
};

static struct likeness_key likeness_key(const struct diff_key *of, enum likeness likeness)
{
	struct likeness_key key = { of->kind, hash_text(of->members ?: "") };

	memset(key.kind.words[SPAN_ALGO], 0, WORD_BYTES);
	memset(key.kind.words[SPAN_PROTO], 0, WORD_BYTES);
	key.kind.channels = 0;
	if (likeness != BUT_TUNING && likeness != BUT_RANKS)
		memset(key.kind.words[SPAN_DTYPE], 0, WORD_BYTES);
	if (likeness == BUT_SIZE || likeness == BUT_OP)
		key.kind.size_class = 0;
	if (likeness >= BUT_RANKS)
		key.members = key.kind.nranks = 0;
	return key;
}

/* A window's ends can hide a rare size, but they do not give a call another algorithm or type. */
static bool is_replacement(const struct loner *base, const struct loner *new,
			   enum likeness likeness)
{
	if (base->may_be_unseen && new->may_be_unseen)
		return likeness == BUT_TUNING;
	return base->certain || new->certain || likeness <= BUT_TYPE ||
	       (!base->op_is_shared && !base->may_be_unseen && !new->may_be_unseen);
}

static void pair_loners(struct pattern *pattern, enum likeness likeness)
{
	struct table waiting = TABLE_OF(struct likeness_key);

	/* Backwards, so that each list is in order and the smallest sizes meet first. */
	for (size_t i = pattern->loners.count; i--;) {
		struct loner *loner = &pattern->loners.items[i];
		struct likeness_key key = likeness_key(&loner->change.sides->key, likeness);

		if (loner->side == DIFF_NEW && !loner->paired) {
			loner->next_waiting = table_get(&waiting, &key);
			table_put(&waiting, &key, loner);
		}
	}
	vector_for_each(&pattern->loners, base) {
		struct likeness_key key = likeness_key(&base->change.sides->key, likeness);
		struct loner *new = table_get(&waiting, &key);

		if (base->side != DIFF_BASE || base->paired || !new ||
		    !is_replacement(base, new, likeness))
			continue;
		base->partner = new;
		base->paired = new->paired = true;
		table_take(&waiting, &key);
		if (new->next_waiting)
			table_put(&waiting, &key, new->next_waiting);
	}
	table_clear(&waiting, NULL);
}

static void report_loners(struct pattern *pattern)
{
	for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
		pair_loners(pattern, likeness);
	vector_for_each(&pattern->loners, loner) {
		struct diff_change *change = &loner->change;

		change->kind = loner->side == DIFF_NEW ? CHANGE_ADDED : CHANGE_REMOVED;
		if (loner->partner) {
			change->sides[DIFF_NEW] = loner->partner->change.sides[DIFF_NEW];
			report(pattern, *change, CHANGE_REPLACED);
		} else if (!loner->paired && loner->certain) {
			report(pattern, *change, change->kind);
		} else if (!loner->paired) {
			vector_push(&pattern->diff->doubts, *change);
		}
	}
}

static void add_loner(struct pattern *pattern, const struct diff_line *line,
		      const struct table *shared_ops)
{
	struct measure measure = measure_line(pattern, line);
	struct likeness_key op = likeness_key(&line->entries->key, BUT_OP);
	bool may_be_unseen = false;

	vector_for_each(&pattern->diff->runs[!line->entries->side], run)
		may_be_unseen |= run->gaps > 0;
	/* Runs that have nothing in common differ, however short they are. */
	vector_push(&pattern->loners,
		    { measure.change, line->entries->side,
		      .certain = !may_be_unseen &&
				 (!shared_ops->count || count_differs(pattern, &measure)),
		      .may_be_unseen = may_be_unseen, .op_is_shared = table_get(shared_ops, &op) });
}

void diff_compare_pattern(struct diff *diff, diff_lines *lines)
{
	struct pattern pattern = { diff, .risk = NOISE_RISK / (2 * lines->count) };
	struct table shared_ops = TABLE_OF(struct likeness_key);

	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		pattern.runs[side] = must(calloc(diff->runs[side].count, sizeof(struct run_state)));
	vector_for_each(lines, line) {
		struct likeness_key op = likeness_key(&line->entries->key, BUT_OP);

		if (is_shared(line))
			table_put(&shared_ops, &op, line);
		for (size_t i = 0; i < line->count; i++) {
			const struct diff_entry *entry = &line->entries[i];
			struct run_state *state = &pattern.runs[entry->side][entry->run];

			state->calls += entry->row->calls;
			state->shared_calls += is_shared(line) ? entry->row->calls : 0;
		}
	}
	vector_for_each(lines, line)
		if (is_shared(line))
			compare_shared(&pattern, line);
		else
			add_loner(&pattern, line, &shared_ops);
	report_loners(&pattern);

	table_clear(&shared_ops, NULL);
	free(pattern.loners.items);
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		free(pattern.runs[side]);
}
