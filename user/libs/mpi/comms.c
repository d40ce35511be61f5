/*
 * Members agree on a communicator's context, but the parts of a split share one, so the members
 * count too. A context is used again after a free. Not every rank need have been seen to free it,
 * so a communicator goes on as any earlier one that had its context and members.
 */
#include "libs/mpi/comms.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/base.h"

enum { MOST_KNOWN = 1 << 17 };

struct key {
	uint64_t context[2], members, nranks;
};

struct known {
	uint64_t id; /* 0 until the trace has been told of it */
	int64_t collectives;
};

struct mpi_comms mpi_comms_new(struct source *source)
{
	return (struct mpi_comms){ source, TABLE_OF(struct key), .objects = TABLE_OF(uint64_t) };
}

/* NULL if it cannot be told from others, or there are too many. */
static struct known *look_up(struct mpi_comms *comms, const struct mpi_comm *comm)
{
	struct key key = { { comm->context[0], comm->context[1] }, comm->members, comm->nranks };
	struct known *known = comm->is_identified ? table_get(&comms->known, &key) : NULL;

	if (!known && comm->is_identified && comms->known.count < MOST_KNOWN)
		known = table_obtain(&comms->known, &key, sizeof(*known));
	return known;
}

static void announce(struct mpi_comms *comms, const struct mpi_comm *comm, struct known *known,
		     int64_t time_ns)
{
	const uint64_t parts[] = { comm->context[0], comm->context[1], comm->members,
				   comm->nranks };
	struct trace_comm event = {
		.time_ns = time_ns, .rank = comm->rank, .nranks = comm->nranks, .device = UNKNOWN
	};

	event.comm = comms->source->commons->job;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		event.comm = hash_more(event.comm, parts[i]);
	if (!comm->context[0] && !comm->context[1])
		snprintf(event.name, sizeof(event.name), "MPI_COMM_WORLD");
	known->id = event.comm;
	source_deliver_comm(comms->source, event);
}

void mpi_comms_describe(struct mpi_comms *comms, const struct mpi_comm *comm, struct span *span)
{
	struct known *known = look_up(comms, comm);

	if (!comm->nranks)
		return;
	span_set(span, SPAN_RANK, comm->rank);
	span_set(span, SPAN_NRANKS, comm->nranks);
	if (known && !known->id)
		announce(comms, comm, known, span->start_ns);
	if (known)
		span_set(span, SPAN_COMM, known->id);
}

void mpi_comms_count(struct mpi_comms *comms, const struct mpi_comm *comm, struct span *span)
{
	struct known *known = look_up(comms, comm);

	if (known && !comms->lost_count)
		span_set(span, comms->from_start ? SPAN_SEQ : SPAN_INDEX, known->collectives++);
}

void mpi_comms_add_object(struct mpi_comms *comms, uint64_t handle, const struct mpi_comm *comm)
{
	if (comms->objects.count == MOST_KNOWN)
		table_clear(&comms->objects, free);
	*(struct mpi_comm *)table_obtain(&comms->objects, &handle, sizeof(*comm)) = *comm;
}

struct mpi_comm mpi_comms_owner_of(const struct mpi_comms *comms, uint64_t handle)
{
	const struct mpi_comm *comm = table_get(&comms->objects, &handle);

	return comm ? *comm : (struct mpi_comm){ .nranks = 0 };
}

void mpi_comms_forget_object(struct mpi_comms *comms, uint64_t handle)
{
	free(table_take(&comms->objects, &handle));
}

void mpi_comms_note_loss(struct mpi_comms *comms)
{
	comms->lost_count = true;
	table_clear(&comms->objects, free);
}

void mpi_comms_count_afresh(struct mpi_comms *comms)
{
	struct known *known;

	table_for_each(&comms->known, known)
		known->collectives = 0;
	comms->from_start = comms->lost_count = false;
	table_clear(&comms->objects, free);
}

void mpi_comms_free(struct mpi_comms *comms)
{
	table_clear(&comms->known, free);
	table_clear(&comms->objects, free);
}
