#include "diagnosis/mismatch.h"

#include <inttypes.h>

#include "util/text.h"

enum field { OP, DTYPE, BYTES, ROOT, FIELDS };
enum { MOST_GROUPS_SHOWN = 8 };

static const char *const field_names[FIELDS] = { "op", "type", "count", "root" };

/* What one rank passed. Words are compared by address, and UNKNOWN agrees with anything. */
struct claim {
	const struct seat *seat;
	const char *op, *dtype;
	int64_t bytes, root;
	int64_t value; /* of the field in dispute */
};

typedef VECTOR(struct claim) claim_list;

struct search {
	struct scene *scene;
	const struct ledger_comm *comm;
	claim_list claims;
	struct finding *found;
};

/* What is only moved may be given as raw bytes, or as pairs, on some ranks. */
static bool type_matters(const struct claim *claim)
{
	return claim->dtype &&
	       ((claim->op && (strstr(claim->op, "reduce") || strstr(claim->op, "scan"))) ||
		(!strstr(claim->dtype, "int8") && strcmp(claim->dtype, "byte") != 0 &&
		 strcmp(claim->dtype, "pair") != 0));
}

static int64_t value_of(const struct claim *claim, enum field field)
{
	switch (field) {
	case OP:
		return claim->op ? (intptr_t)claim->op : UNKNOWN;
	case DTYPE:
		return type_matters(claim) ? (intptr_t)claim->dtype : UNKNOWN;
	case BYTES:
		return claim->bytes;
	default:
		return claim->root;
	}
}

static enum field disputed_field(const claim_list *claims)
{
	for (enum field field = 0; field < FIELDS; field++) {
		int64_t first = UNKNOWN;

		vector_for_each(claims, claim) {
			int64_t value = value_of(claim, field);

			if (first != UNKNOWN && value != UNKNOWN && value != first)
				return field;
			first = MAX(first, value);
		}
	}
	return FIELDS;
}

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	return COMPARE(a->value, b->value) ?: COMPARE(a->seat->rank, b->seat->rank);
}

struct group {
	const struct claim *first;
	size_t count;
};

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->first->seat->rank, b->first->seat->rank);
}

static const char *phrase_claim(struct findings *findings, const struct claim *claim)
{
	return phrase(
		findings, "%s%s%s%s", claim->op ?: "a collective",
		claim->bytes == UNKNOWN ? ""
					: phrase(findings, " of %" PRId64 " bytes", claim->bytes),
		claim->dtype ? phrase(findings, " in %s", claim->dtype) : "",
		claim->root == UNKNOWN ? "" : phrase(findings, " with root %" PRId64, claim->root));
}

static const char *phrase_group(const struct search *search, const struct group *group)
{
	rank_list ranks = { 0 };

	for (size_t i = 0; i < group->count; i++)
		vector_push(&ranks, group->first[i].seat->rank);

	const char *text = phrase_ranks(search->scene->findings, search->comm, &ranks);

	free(ranks.items);
	return text;
}

static void word(const struct search *search, const struct group *groups, size_t count,
		 enum field field)
{
	struct findings *findings = search->scene->findings;
	struct finding *finding = search->found;
	const char *where = phrase(findings, "%s of %s",
				   finding->seq == UNKNOWN
					   ? "a collective"
					   : phrase(findings, "collective %" PRId64, finding->seq),
				   phrase_comm(findings, search->scene->ledger, search->comm));

	if (count == 2 && groups[0].count > groups[1].count)
		finding->message = text_format(
			"%s called %s where %s called %s: a different %s in %s.",
			phrase_suspects(findings, &finding->suspects),
			phrase_claim(findings, groups[1].first), phrase_group(search, &groups[0]),
			phrase_claim(findings, groups[0].first), field_names[field], where);
	else
		finding->message = text_format("%s disagree on the %s in %s.",
					       phrase_suspects(findings, &finding->suspects),
					       field_names[field], where);
	for (size_t i = 0; i < MIN(count, MOST_GROUPS_SHOWN); i++)
		finding_explain(finding, "%s: %s.", phrase_group(search, &groups[i]),
				phrase_claim(findings, groups[i].first));
	if (count > MOST_GROUPS_SHOWN)
		finding_explain(finding, "There are %zu more variants.", count - MOST_GROUPS_SHOWN);
}

/* The largest group is taken to be right. */
static void report(struct search *search, enum field field, int64_t seq)
{
	VECTOR(struct group) groups = { 0 };
	struct group *last = NULL;

	vector_for_each(&search->claims, claim)
		claim->value = value_of(claim, field);
	vector_merge(&search->claims, compare_claims, NULL);
	vector_for_each(&search->claims, claim) {
		if (claim->value == UNKNOWN)
			continue;
		if (!last || last->first->value != claim->value)
			last = vector_push(&groups, { claim, 0 });
		last->count++;
	}
	vector_sort(&groups, compare_groups);
	search->found = finding_new(search->scene->findings, FOUND_MISMATCH, search->comm);
	search->found->seq = seq;
	vector_for_each(&groups, group) {
		bool is_right =
			group == groups.items && groups.count > 1 && group->count > group[1].count;

		search->found->op = search->found->op ?: group->first->op;
		for (size_t i = 0; !is_right && i < group->count; i++)
			finding_blame(search->found, group->first[i].seat);
	}
	vector_push(&search->found->figures, { "field", .word = field_names[field] });
	word(search, groups.items, groups.count, field);
	free(groups.items);
}

static bool check_claims(struct search *search, int64_t seq)
{
	enum field field = disputed_field(&search->claims);

	if (field != FIELDS)
		report(search, field, seq);
	search->claims.count = 0;
	return field == FIELDS;
}

static bool check_entries(void *context, const struct matched *matched)
{
	struct search *search = context;

	vector_for_each(&matched->parts, part) {
		const struct entry *entry = part->entry;

		vector_push(&search->claims,
			    { part->seat, entry->op, entry->dtype,
			      entry->uneven ? UNKNOWN : entry->bytes, entry->root, 0 });
	}
	return check_claims(search,
			    matched->parts.items->seat->has_seq ? matched->position : UNKNOWN);
}

static const struct block *collective_in_memory(const struct scene *scene, const struct seat *seat)
{
	const struct block *oldest = NULL;

	vector_for_each(&scene_actor(scene, seat)->blocks, block)
		if (block->seat == seat && block->kind == IN_COLLECTIVE && block->state &&
		    (!oldest || block->position < oldest->position))
			oldest = block;
	return oldest;
}

/* Without a `seq`, ranks are at the same collective only if all are stuck in one. */
static void check_memory(struct search *search)
{
	const struct scene *scene = search->scene;
	int64_t seq = INT64_MAX;
	int stuck = 0;

	vector_for_each(&search->comm->seats, seat) {
		const struct block *block = collective_in_memory(scene, *seat);

		stuck += block && !block_is_proxy_op(block) &&
			 block->stalled_ns >= scene->stuck_after_ns;
		if (block && block->position != UNKNOWN)
			seq = MIN(seq, block->position);
	}
	if (seq == INT64_MAX && stuck < search->comm->nranks)
		return;
	seq = seq == INT64_MAX ? UNKNOWN : seq;
	vector_for_each(&search->comm->seats, seat) {
		const struct block *block = collective_in_memory(scene, *seat);

		if (block && block->position == seq)
			vector_push(&search->claims,
				    { *seat, block->op,
				      ledger_word(scene->ledger, block->state->dtype),
				      block->op && strstr(block->op, "reduce") &&
						      !strstr(block->op, "scatter")
					      ? block->state->bytes
					      : UNKNOWN,
				      UNKNOWN, 0 });
	}
	check_claims(search, seq);
}

/* A count that was the same twice cannot have been read halfway through a launch. */
static const int64_t *launches_of(const struct seat *seat)
{
	const struct trace_state *state = seat_state(seat);

	if (!state || state->stalled_ns == UNKNOWN)
		return NULL;
	for (size_t op = 0; op < COUNTED_OPS; op++)
		if (state->launched_by_op[op] == UNKNOWN)
			return NULL;
	return state->launched_by_op;
}

/* If both have called the same sequence, one has at least as many of every op as the other. */
static bool can_be_one_sequence(const int64_t *a, const int64_t *b)
{
	bool a_leads = false, b_leads = false;

	for (size_t op = 0; op < COUNTED_OPS; op++) {
		a_leads |= a[op] > b[op];
		b_leads |= b[op] > a[op];
	}
	return !a_leads || !b_leads;
}

struct tally {
	const struct seat *seat;
	const int64_t *launches;
};

static int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return memcmp(a->launches, b->launches, COUNTED_OPS * sizeof(int64_t));
}

static void explain_tally(const struct search *search, const struct tally *tally)
{
	struct findings *findings = search->scene->findings;
	const char *counts = "";

	for (size_t op = 0; op < COUNTED_OPS; op++)
		if (tally->launches[op])
			counts = phrase(findings, "%s%s%" PRId64 " %s", counts, *counts ? ", " : "",
					tally->launches[op], counted_op_names[op]);
	finding_explain(search->found, "%s has launched %s.", phrase_seat(findings, tally->seat),
			counts);
}

static void report_tallies(struct search *search, const struct tally *tallies, size_t count,
			   const struct tally *usual, size_t odd)
{
	struct findings *findings = search->scene->findings;

	search->found = finding_new(findings, FOUND_MISMATCH, search->comm);
	explain_tally(search, usual);
	for (const struct tally *tally = tallies; tally < tallies + count; tally++) {
		bool is_odd = !can_be_one_sequence(usual->launches, tally->launches);

		if (is_odd || 2 * odd >= count)
			finding_blame(search->found, tally->seat);
		if (is_odd && search->found->evidence.count < MOST_GROUPS_SHOWN)
			explain_tally(search, tally);
	}
	vector_push(&search->found->figures, { "field", .word = field_names[OP] });
	search->found->message = text_format(
		"%s %s different ops%s in %s.", phrase_suspects(findings, &search->found->suspects),
		search->found->suspects.count == 1 ? "has called" : "have called",
		2 * odd >= count ? "" : " from the others",
		phrase_comm(findings, search->scene->ledger, search->comm));
}

static void check_tallies(struct search *search)
{
	VECTOR(struct tally) tallies = { 0 };
	const struct tally *usual = NULL, *run = NULL;
	size_t most = 0, odd = 0;

	vector_for_each(&search->comm->seats, seat)
		if (launches_of(*seat))
			vector_push(&tallies, { *seat, launches_of(*seat) });
	vector_sort(&tallies, compare_tallies);
	vector_for_each(&tallies, tally) {
		run = run && compare_tallies(run, tally) == 0 ? run : tally;
		if ((size_t)(tally - run) >= most) {
			most = tally - run + 1;
			usual = run;
		}
	}
	vector_for_each(&tallies, tally)
		odd += !can_be_one_sequence(usual->launches, tally->launches);
	if (odd)
		report_tallies(search, tallies.items, tallies.count, usual, odd);
	free(tallies.items);
}

void find_mismatches(struct scene *scene)
{
	vector_for_each(&scene->ledger->comms, comm) {
		struct search search = { scene, *comm, .found = NULL };

		if (!(*comm)->is_selected)
			continue;
		comm_match(*comm, check_entries, &search);
		if (!search.found)
			check_memory(&search);
		if (!search.found)
			check_tallies(&search);
		if (search.found)
			table_put(&scene->mismatches, comm, search.found);
		free(search.claims.items);
	}
}
