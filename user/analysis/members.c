#include "analysis/members.h"

#include <stdio.h>

#include "util/vector.h"

struct member {
	int rank, nranks;
	uint32_t process;
};

struct comm {
	VECTOR(struct member) members;
	bool described;
	char *description;
};

typedef VECTOR(int) rank_list;

struct members members_new(void)
{
	return (struct members){ TABLE_OF(uint64_t), TABLE_OF(uint64_t) };
}

void members_add_process(struct members *members, const struct trace_process *process)
{
	int *world_rank =
		table_obtain(&members->processes, &(uint64_t){ process->number }, sizeof(int));

	*world_rank = process->world_rank;
}

void members_add_comm(struct members *members, const struct trace_comm *event)
{
	struct comm *comm = table_obtain(&members->comms, &event->comm, sizeof(*comm));

	vector_push(&comm->members, { event->rank, event->nranks, event->process });
}

/* Also compares members, which begin with their rank. */
static int compare_ranks(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* A rank is seen more than once if several traces cover its process. */
static bool list_world_ranks(const struct members *members, struct comm *comm, rank_list *ranks)
{
	int nranks = comm->members.items[0].nranks;

	qsort(comm->members.items, comm->members.count, sizeof(struct member), compare_ranks);
	vector_for_each(&comm->members, member) {
		const int *world_rank =
			table_get(&members->processes, &(uint64_t){ member->process });

		if (!world_rank || *world_rank == UNKNOWN || member->nranks != nranks ||
		    (size_t)member->rank > ranks->count)
			return false;
		if ((size_t)member->rank == ranks->count)
			vector_push(ranks, *world_rank);
		if (!ranks->items || ranks->items[member->rank] != *world_rank)
			return false;
	}
	if (!ranks->count || ranks->count != (size_t)nranks)
		return false;
	qsort(ranks->items, ranks->count, sizeof(int), compare_ranks);
	for (size_t i = 1; i < ranks->count; i++)
		if (ranks->items[i] == ranks->items[i - 1])
			return false;
	return true;
}

static char *describe(const rank_list *list)
{
	const int *ranks = list->items;
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	for (size_t first = 0, last; first < list->count; first = last + 1) {
		int stride = first + 1 < list->count ? ranks[first + 1] - ranks[first] : 1;

		for (last = first;
		     last + 1 < list->count && ranks[last + 1] - ranks[last] == stride;)
			last++;
		/* Any two numbers have a stride; it takes three to be worth showing. */
		if (stride > 1 && last - first < 2)
			last = first;
		fprintf(out, "%s%d", first ? "," : "", ranks[first]);
		if (last > first)
			fprintf(out, "-%d", ranks[last]);
		if (last > first && stride > 1)
			fprintf(out, ":%d", stride);
	}
	fclose(out);
	return must(text);
}

const char *members_of(struct members *members, uint64_t id)
{
	struct comm *comm = table_get(&members->comms, &id);
	rank_list ranks = { 0 };

	if (!comm)
		return NULL;
	if (!comm->described && list_world_ranks(members, comm, &ranks))
		comm->description = describe(&ranks);
	comm->described = true;
	free(ranks.items);
	return comm->description;
}

static void release_comm(void *value)
{
	struct comm *comm = value;

	free(comm->members.items);
	free(comm->description);
	free(comm);
}

void members_free(struct members *members)
{
	table_clear(&members->processes, free);
	table_clear(&members->comms, release_comm);
}
