#include "libs/mscclpp/comms.h"

enum { MOST_KNOWN = 1 << 16, MOST_RANKS = 1 << 24 };

/* What every member was given to find the others. In each release it lies before the rank. */
struct unique_id {
	uint64_t magic;
	uint16_t family, port;
	uint8_t address[24];
};

struct membership {
	uint64_t comm, rank;
};

struct mscclpp_comms mscclpp_comms_new(void)
{
	return (struct mscclpp_comms){ .known = TABLE_OF(struct membership) };
}

void mscclpp_comms_add_core(struct mscclpp_comms *comms, struct mscclpp_bootstrap_layout layout,
			    uint64_t code_base)
{
	if (!layout.vtable || comms->core_count == MSCCLPP_MOST_CORES ||
	    MAX(layout.rank, layout.nranks) > MSCCLPP_STATE_BYTES - sizeof(int32_t))
		return;
	layout.vtable += code_base;
	comms->cores[comms->core_count++] = layout;
}

static const struct mscclpp_bootstrap_layout *layout_of(const struct mscclpp_comms *comms,
							const struct mscclpp_bootstrap *bootstrap)
{
	for (size_t i = 0; i < comms->core_count; i++)
		if (comms->cores[i].vtable == bootstrap->vtable)
			return &comms->cores[i];
	return NULL;
}

bool mscclpp_comms_place(const struct mscclpp_comms *comms,
			 const struct mscclpp_bootstrap *bootstrap, struct span *span)
{
	const struct mscclpp_bootstrap_layout *at = layout_of(comms, bootstrap);
	uint32_t rank, nranks;

	if (!at)
		return false;
	memcpy(&rank, bootstrap->state + at->rank, sizeof(rank));
	memcpy(&nranks, bootstrap->state + at->nranks, sizeof(nranks));
	if (rank >= nranks || nranks > MOST_RANKS)
		return false;
	span_set(span, SPAN_RANK, rank);
	span_set(span, SPAN_NRANKS, nranks);
	return true;
}

/* The magic is what admits a peer, so only its hash is kept. An address has unset padding. */
static uint64_t identify(const struct mscclpp_bootstrap *bootstrap)
{
	struct unique_id id;

	memcpy(&id, bootstrap->state, sizeof(id));
	return hash_more(hash_more(0, id.magic), id.port);
}

void mscclpp_comms_describe(struct mscclpp_comms *comms, const struct source *source,
			    const struct mscclpp_bootstrap *bootstrap, bool is_counted,
			    struct span *span)
{
	if (!mscclpp_comms_place(comms, bootstrap, span) ||
	    layout_of(comms, bootstrap)->rank != sizeof(struct unique_id))
		return;

	struct membership membership = { identify(bootstrap), span->numbers[SPAN_RANK] };
	int64_t *collectives = table_get(&comms->known, &membership);

	span_set(span, SPAN_COMM, membership.comm);
	if (!collectives && comms->known.count < MOST_KNOWN) {
		collectives = table_obtain(&comms->known, &membership, sizeof(*collectives));
		source_deliver_comm(source,
				    (struct trace_comm){ .time_ns = span->start_ns,
							 .comm = membership.comm,
							 .rank = membership.rank,
							 .nranks = span->numbers[SPAN_NRANKS],
							 .device = UNKNOWN });
	}
	if (collectives && is_counted && !comms->lost_count)
		span_set(span, SPAN_INDEX, (*collectives)++);
}

void mscclpp_comms_free(struct mscclpp_comms *comms)
{
	table_clear(&comms->known, free);
}
