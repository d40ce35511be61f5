#include "diagnosis/findings.h"

#include <ctype.h>
#include <inttypes.h>

#include "util/text.h"

enum { MOST_NOTES = 20, LONGEST_RANKS = 120 };

struct finding *finding_new(struct findings *findings, enum finding_kind kind,
			    const struct ledger_comm *comm)
{
	struct finding *finding = *vector_push(&findings->list, NEW(struct finding));

	*finding = (struct finding){ kind,
				     comm,
				     comm ? comm->lib : NULL,
				     .seq = UNKNOWN,
				     .channel = UNKNOWN,
				     .peer = UNKNOWN,
				     .stalled_ns = UNKNOWN };
	return finding;
}

static struct suspect suspect_of(const struct seat *seat)
{
	return (struct suspect){ seat->latest, seat->rank, seat->device };
}

void finding_blame(struct finding *finding, const struct seat *seat)
{
	vector_push(&finding->ranks, seat->rank);
	vector_push(&finding->suspects, suspect_of(seat));
}

void finding_blame_ranks(struct finding *finding)
{
	vector_for_each(&finding->ranks, rank) {
		const struct seat *seat = comm_seat(finding->comm, *rank);

		if (seat)
			vector_push(&finding->suspects, suspect_of(seat));
	}
}

static char *sentence(char *text)
{
	*text = toupper((unsigned char)*text);
	return text_clean(text);
}

void finding_explain(struct finding *finding, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vector_push(&finding->evidence, sentence(text_vformat(format, values)));
	va_end(values);
}

const char *findings_note(struct findings *findings, const char *format, ...)
{
	va_list values;

	if (findings->notes.count == MOST_NOTES)
		return NULL;
	va_start(values, format);
	vector_push(&findings->notes, sentence(text_vformat(format, values)));
	va_end(values);
	return findings->notes.items[findings->notes.count - 1];
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = *(struct finding *const *)left;
	const struct finding *b = *(struct finding *const *)right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(b->cost_ns, a->cost_ns)
	       ?: strcmp(a->message, b->message);
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: strcmp(a->process->who->host, b->process->who->host)
	       ?: COMPARE(a->process->who->pid, b->process->who->pid);
}

void findings_sort(struct findings *findings)
{
	vector_for_each(&findings->list, finding) {
		ranks_settle(&(*finding)->ranks);
		vector_merge(&(*finding)->suspects, compare_suspects, NULL);
		sentence((*finding)->message);
	}
	vector_sort(&findings->list, compare_findings);
}

static void free_texts(char **texts, size_t count)
{
	while (count)
		free(texts[--count]);
	free(texts);
}

void findings_free(struct findings *findings)
{
	vector_for_each(&findings->list, entry) {
		struct finding *finding = *entry;

		free_texts(finding->evidence.items, finding->evidence.count);
		free(finding->figures.items);
		free(finding->message);
		free(finding->ranks.items);
		free(finding->suspects.items);
		free(finding);
	}
	free(findings->list.items);
	free_texts(findings->notes.items, findings->notes.count);
	free_texts(findings->phrases.items, findings->phrases.count);
}

const char *phrase(struct findings *findings, const char *format, ...)
{
	va_list values;

	va_start(values, format);

	const char *text = *vector_push(&findings->phrases, text_vformat(format, values));

	va_end(values);
	return text;
}

static const char *phrase_list(struct findings *findings, const char *noun, rank_list *ranks)
{
	ranks_settle(ranks);

	char *all = ranks_describe(ranks);
	const char *text =
		strlen(all) > LONGEST_RANKS
			? phrase(findings, "%zu %ss (%.*s...)", ranks->count, noun, LONGEST_RANKS,
				 all)
			: phrase(findings, "%s%s %s", noun, ranks->count == 1 ? "" : "s", all);

	free(all);
	return text;
}

/* World ranks name them only if each has one of its own. */
const char *phrase_names(struct findings *findings, const suspect_list *suspects)
{
	rank_list world = { 0 }, local = { 0 };

	vector_for_each(suspects, suspect) {
		if (suspect->process->who->world_rank != UNKNOWN &&
		    !suspect->process->has_many_ranks)
			vector_push(&world, suspect->process->who->world_rank);
		if (suspect->rank != UNKNOWN)
			vector_push(&local, suspect->rank);
	}

	const char *text =
		world.count == suspects->count	 ? phrase_list(findings, "rank", &world)
		: local.count == suspects->count ? phrase_list(findings, "member", &local)
		: suspects->count == 1		 ? "a process"
				       : phrase(findings, "%zu processes", suspects->count);

	free(world.items);
	free(local.items);
	return text;
}

static int compare_texts(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

const char *phrase_suspects(struct findings *findings, const suspect_list *suspects)
{
	const char *names = phrase_names(findings, suspects);
	VECTOR(const char *) hosts = { 0 };

	if (!suspects->count)
		return names;

	const struct suspect *first = suspects->items;
	const struct known_process *who = first->process->who;

	if (suspects->count == 1)
		return phrase(findings, "%s (%s%s%s, pid %d%s)", names, who->host,
			      *who->pod ? ", pod " : "", who->pod, who->pid,
			      first->device == UNKNOWN
				      ? ""
				      : phrase(findings, ", GPU %d", first->device));
	vector_for_each(suspects, suspect)
		vector_push(&hosts, suspect->process->who->host);
	vector_merge(&hosts, compare_texts, NULL);
	names = hosts.count == 1 ? phrase(findings, "%s (on %s)", names, who->host)
				 : phrase(findings, "%s (on %zu hosts)", names, hosts.count);
	free(hosts.items);
	return names;
}

const char *phrase_seat(struct findings *findings, const struct seat *seat)
{
	struct suspect suspect = suspect_of(seat);

	return phrase_suspects(findings, &(suspect_list){ &suspect, 1, 1 });
}

const char *phrase_ranks(struct findings *findings, const struct ledger_comm *comm,
			 rank_list *ranks)
{
	suspect_list suspects = { 0 };

	ranks_settle(ranks);
	vector_for_each(ranks, rank)
		if (comm_seat(comm, *rank))
			vector_push(&suspects, suspect_of(comm_seat(comm, *rank)));

	const char *text =
		suspects.count == ranks->count
			? phrase_names(findings, &suspects)
			: phrase_list(findings, comm->is_world ? "rank" : "member", ranks);

	free(suspects.items);
	return text;
}

const char *phrase_comm(struct findings *findings, struct ledger *ledger,
			const struct ledger_comm *comm)
{
	const struct known_comm *known = members_comm(&ledger->members, comm->id);
	const char *members = members_of(&ledger->members, comm->id);
	const char *who =
		members && strlen(members) <= LONGEST_RANKS
			? phrase(findings, "rank%s %s", comm->nranks == 1 ? "" : "s", members)
			: phrase(findings, "%d ranks", comm->nranks);

	if (known && *known->name)
		return phrase(findings, "%s communicator %s (%s)", comm->lib ?: "a", known->name,
			      who);
	return phrase(findings, "%s communicator %04" PRIx64 " (%s)", comm->lib ?: "a",
		      comm->id >> 48, who);
}
