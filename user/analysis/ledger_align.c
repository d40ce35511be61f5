/* Chooses which seats to compare, so that each is compared with few, and applies the shifts. */
#include "analysis/ledger_shift.h"

enum {
	MOST_FOUNDERS = 3,
	MOST_PASSES = 3,
	/* Comparing across clocks is dear, so it ends where it keeps failing. */
	FAILURES_FOR_A_TRACE = 4,
	FAILURES_FOR_A_COMM = 32,
};

struct place {
	struct seat *seat;
	size_t closed; /* entries that have an end to go by */
	bool is_placed;
	int64_t shift;
};

struct neighbours {
	const struct place *first, *last; /* that were placed */
	int failures_left;
};

struct group {
	VECTOR(struct place) places; /* the aligned seats, and then the best informed first */
	struct neighbours all;
	struct table by_trace;
	size_t placed;
};

static struct neighbours *neighbours_of(struct group *group, const struct place *place)
{
	return table_obtain(&group->by_trace, &place->seat->process->trace,
			    sizeof(struct neighbours));
}

static void put(struct group *group, struct place *place, int64_t shift)
{
	struct neighbours *near = neighbours_of(group, place);

	place->is_placed = true;
	place->shift = shift;
	group->placed++;
	/* One that has no ends is a poor one to be compared with. */
	if (place->closed || !near->first)
		*near = (struct neighbours){ near->first ?: place, place, near->failures_left };
	if (place->closed || !group->all.first)
		group->all = (struct neighbours){ group->all.first ?: place, place,
						  group->all.failures_left };
}

static bool put_beside(struct group *group, struct place *place, const struct neighbours *placed)
{
	const struct place *known = placed->first;
	int64_t shift = 0;

	if (!known || !(shift_by_pattern(known->seat, place->seat, &shift) ||
			(known != placed->last &&
			 shift_by_pattern((known = placed->last)->seat, place->seat, &shift))))
		return false;
	put(group, place, known->shift + shift);
	return true;
}

static void try_to_place(struct group *group, struct place *place)
{
	struct neighbours *near = neighbours_of(group, place);
	bool is_alone = near->first == group->all.first && near->last == group->all.last;

	if (put_beside(group, place, near) || is_alone || group->all.failures_left <= 0 ||
	    near->failures_left <= -FAILURES_FOR_A_TRACE)
		return;
	if (put_beside(group, place, &group->all)) {
		group->all.failures_left++;
	} else {
		group->all.failures_left--;
		near->failures_left--;
	}
}

/* From the aligned seats, or from `founder` if there is none. */
static void grow(struct group *group, struct place *founder)
{
	table_clear(&group->by_trace, free);
	group->all = (struct neighbours){ .failures_left = FAILURES_FOR_A_COMM };
	group->placed = 0;
	vector_for_each(&group->places, place) {
		place->is_placed = false;
		if (place->seat->is_aligned || place == founder)
			put(group, place, 0);
	}
	for (size_t pass = 0, before = 0; pass < MOST_PASSES && before < group->placed; pass++) {
		before = group->placed;
		vector_for_each(&group->places, place)
			if (!place->is_placed)
				try_to_place(group, place);
	}
}

/* The best informed seat may be the one that fits no other. */
static void grow_largest(struct group *group)
{
	struct place *founder = group->places.items, *best = founder;
	const struct place *end = founder + group->places.count;
	size_t most = 0;

	for (int i = 0; i < MOST_FOUNDERS && founder < end; i++) {
		grow(group, founder);
		if (2 * group->placed >= group->places.count && group->placed > 1)
			return;
		if (group->placed > most) {
			most = group->placed;
			best = founder;
		}
		while (founder < end && founder->is_placed)
			founder++;
	}
	if (most > 1 || group->places.count == 1)
		grow(group, best);
	else
		vector_for_each(&group->places, place)
			place->is_placed = false;
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE(b->seat->is_aligned, a->seat->is_aligned) ?: COMPARE(b->closed, a->closed)
	       ?: COMPARE(b->seat->entries.count, a->seat->entries.count)
	       ?: COMPARE(a->seat->rank, b->seat->rank);
}

static void apply(struct seat *seat, int64_t shift, bool has_seq)
{
	vector_for_each(&seat->entries, entry) {
		entry->position += shift;
		entry->has_seq = has_seq;
	}
	seat->is_aligned = true;
	seat->has_seq = has_seq;
}

/* Positions that are not `seq` count from the earliest collective, and none is negative. */
static void apply_all(const struct ledger_comm *comm, const struct group *group)
{
	bool has_seq = group->places.items[0].seat->has_seq;
	int64_t first = INT64_MAX;

	vector_for_each(&group->places, place)
		if (place->is_placed)
			first = MIN(first, place->seat->entries.items[0].position + place->shift);
	vector_for_each(&group->places, place)
		if (place->is_placed && !has_seq)
			apply(place->seat, place->shift - first, false);
		else if (place->is_placed &&
			 place->seat->entries.items[0].position + place->shift >= 0)
			apply(place->seat, place->shift, true);
	vector_for_each(&comm->seats, seat)
		if (!(*seat)->entries.count)
			(*seat)->has_seq = has_seq;
}

static size_t count_unaligned(const struct ledger_comm *comm)
{
	size_t count = 0;

	vector_for_each(&comm->seats, seat)
		count += !(*seat)->is_aligned;
	return count;
}

static void align_comm(const struct ledger_comm *comm)
{
	struct group group = { .by_trace = TABLE_OF(void *) };

	vector_for_each(&comm->seats, seat) {
		struct place place = { .seat = *seat };

		vector_for_each(&place.seat->entries, entry)
			place.closed += entry_closes(entry);
		if (place.seat->entries.count)
			vector_push(&group.places, place);
	}
	if (!group.places.count)
		return;
	vector_sort(&group.places, compare_places);
	if (group.places.items[0].seat->is_aligned)
		grow(&group, NULL);
	else
		grow_largest(&group);
	apply_all(comm, &group);
	table_clear(&group.by_trace, free);
	free(group.places.items);
}

/* Returns how many more seats are aligned. */
static size_t align_comms(const struct ledger *ledger)
{
	size_t gained = 0;

	vector_for_each(&ledger->comms, comm) {
		size_t before = count_unaligned(*comm);

		if (before)
			align_comm(*comm);
		gained += before - count_unaligned(*comm);
	}
	return gained;
}

static bool has_related_clocks(const struct ledger *ledger)
{
	vector_for_each(&ledger->traces, trace)
		if ((*trace)->reference)
			return true;
	return false;
}

void ledger_align(struct ledger *ledger)
{
	int64_t shift;

	vector_for_each(&ledger->comms, comm)
		vector_for_each(&(*comm)->seats, seat)
			if (!(*seat)->is_aligned && shift_by_counts(*seat, &shift))
				apply(*seat, shift, true);
	align_comms(ledger);
	ledger_fit_clocks(ledger);
	/* With the clocks related, a few collectives are enough for the other communicators. */
	if (has_related_clocks(ledger) && align_comms(ledger))
		ledger_fit_clocks(ledger);
}
