#include "analysis/members.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/ranks.h"
#include "util/text.h"

struct members members_new(void)
{
	return (struct members){ TABLE_OF(uint64_t), TABLE_OF(uint64_t) };
}

void members_add_process(struct members *members, const struct trace_process *process)
{
	struct known_process *known =
		table_obtain(&members->processes, &(uint64_t){ process->number }, sizeof(*known));

	free(known->host);
	free(known->command);
	free(known->pod);
	*known = (struct known_process){
		.number = process->number,
		.pid = process->pid,
		.world_rank = process->world_rank,
		.host = must(strdup(process->host ?: "")),
		.command = must(strdup(process->command ?: "")),
		.pod = must(strdup(process->pod ?: "")),
	};
}

void members_add_comm(struct members *members, const struct trace_comm *event)
{
	struct known_comm *comm = table_obtain(&members->comms, &event->comm, sizeof(*comm));

	comm->id = event->comm;
	snprintf(comm->lib, sizeof(comm->lib), "%s", event->lib ?: "");
	/* Members can name it differently, and the choice must not depend on the order. */
	if (strcmp(event->name, comm->name) > 0)
		snprintf(comm->name, sizeof(comm->name), "%s", event->name);
	vector_push(&comm->members, { event->rank, event->nranks, event->device, event->process });
}

const struct known_process *members_process(const struct members *members, uint32_t number)
{
	return table_get(&members->processes, &(uint64_t){ number });
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return COMPARE(a->rank, b->rank);
}

static bool list_world_ranks(const struct members *members, const struct known_comm *comm,
			     rank_list *ranks)
{
	int nranks = comm->members.items[0].nranks;

	vector_for_each(&comm->members, member) {
		const struct known_process *process = members_process(members, member->process);

		if (!process || process->world_rank == UNKNOWN || member->nranks != nranks ||
		    (size_t)member->rank > ranks->count)
			return false;
		if ((size_t)member->rank == ranks->count)
			vector_push(ranks, process->world_rank);
		if (!ranks->items || ranks->items[member->rank] != process->world_rank)
			return false;
	}
	if (!ranks->count || ranks->count != (size_t)nranks)
		return false;
	ranks_settle(ranks);
	return ranks->count == (size_t)nranks;
}

const struct known_comm *members_comm(struct members *members, uint64_t id)
{
	struct known_comm *comm = table_get(&members->comms, &id);
	rank_list ranks = { 0 };

	if (!comm || comm->settled)
		return comm;
	vector_sort(&comm->members, compare_members);
	if (list_world_ranks(members, comm, &ranks))
		comm->description = ranks_describe(&ranks);
	comm->settled = true;
	free(ranks.items);
	return comm;
}

const struct member *members_at(struct members *members, uint64_t id, int64_t rank)
{
	const struct known_comm *comm = members_comm(members, id);

	return comm && rank == (int)rank
		       ? bsearch(&(struct member){ .rank = rank }, comm->members.items,
				 comm->members.count, sizeof(struct member), compare_members)
		       : NULL;
}

const char *members_of(struct members *members, uint64_t id)
{
	const struct known_comm *comm = members_comm(members, id);

	return comm ? comm->description : NULL;
}

struct label label_of_world_rank(int world_rank)
{
	struct label label = { world_rank, "" };

	snprintf(label.text, sizeof(label.text), "%d", world_rank);
	return label;
}

struct label members_label(const struct members *members, uint32_t number)
{
	const struct known_process *process = members_process(members, number);
	struct label label = { UNKNOWN, "unknown process" };

	if (process && process->world_rank != UNKNOWN)
		return label_of_world_rank(process->world_rank);
	if (process)
		snprintf(label.text, sizeof(label.text), "%.64s/%d", process->host, process->pid);
	text_clean(label.text);
	return label;
}

struct label members_label_at(struct members *members, uint64_t id, int64_t rank)
{
	const struct member *member = members_at(members, id, rank);
	struct label label = { UNKNOWN, "" };

	if (member)
		return members_label(members, member->process);
	snprintf(label.text, sizeof(label.text), "%" PRId64 " of 0x%016" PRIx64, rank, id);
	return label;
}

int label_compare(const struct label *a, const struct label *b)
{
	return COMPARE((unsigned)a->world_rank, (unsigned)b->world_rank)
		       ?: strverscmp(a->text, b->text);
}

static void release_process(void *value)
{
	struct known_process *process = value;

	free(process->host);
	free(process->command);
	free(process->pod);
	free(process);
}

static void release_comm(void *value)
{
	struct known_comm *comm = value;

	free(comm->members.items);
	free(comm->description);
	free(comm);
}

void members_free(struct members *members)
{
	table_clear(&members->processes, release_process);
	table_clear(&members->comms, release_comm);
}
