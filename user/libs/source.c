#include "libs/source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct commons commons_new(uint64_t job)
{
	return (struct commons){ job, TABLE_OF(void *), .origins = origins_new() };
}

void *commons_object(struct commons *commons, const void *name, size_t bytes)
{
	return table_obtain(&commons->objects, &name, bytes);
}

void commons_free(struct commons *commons)
{
	table_clear(&commons->objects, free);
	origins_free(&commons->origins);
}

void source_identify(const struct source *source, struct span *span)
{
	span_set(span, SPAN_ID, ++source->timeline->last_id);
}

struct span source_open(struct source *source, enum span_category category, const char *name,
			const struct record_header *record)
{
	struct span span = {
		.category = category,
		.process = source->process,
		.name = name,
		.start_ns = record->time_ns,
		.end_ns = record->time_ns,
		.words[SPAN_LIB] = source->lib,
		.place.tid = record->tid,
	};

	memcpy(span.place.thread_name, record->thread_name, sizeof(span.place.thread_name));
	source_identify(source, &span);
	if (category == SPAN_API && source->commons && source->commons->listener.hear)
		source->commons->listener.hear(source->commons->listener.context, &span);
	return span;
}

void source_set_site(const struct source *source, struct span *span, uint64_t return_address)
{
	if (!return_address)
		return;

	struct origins *origins = &source->commons->origins;
	int64_t id = origins_find(origins, return_address);

	if (!id) {
		id = origins_add(origins,
				 (struct origin){ return_address, .time_ns = span->start_ns,
						  .process = source->process });
		source->timeline->sites_owed += id != 0;
	}
	if (id)
		span_set(span, SPAN_SITE, id);
}

void source_backdate(const struct source *source, struct span *span)
{
	span->start_ns = MIN(span->start_ns, source->since_ns);
	span->partial = true;
}

/* Numbers come from the target's memory, and a trace has no negative count or position. */
static void drop_impossible(struct span *span)
{
	uint32_t any_sign = 1u << SPAN_COMM | 1u << SPAN_ROOT | 1u << SPAN_PEER;

	for (uint32_t left = span->known & ~any_sign; left; left &= left - 1)
		if (span->numbers[__builtin_ctz(left)] < 0)
			span->known &= ~(left & -left);
}

void source_deliver(const struct source *source, struct span *span)
{
	int64_t origin_ns = source->timeline->origin_ns;
	uint32_t known = span->known;

	/* A span is large, so it is changed and changed back rather than copied. */
	drop_impossible(span);
	span->start_ns -= origin_ns;
	span->end_ns -= origin_ns;
	sink_deliver(&source->timeline->sink, (struct event){ EVENT_SPAN, .span = span });
	span->start_ns += origin_ns;
	span->end_ns += origin_ns;
	span->known = known;
}

void source_deliver_cut(const struct source *source, struct span *span, struct cut cut)
{
	span->end_ns = MAX(span->end_ns, cut.time_ns);
	span->unfinished |= cut.unfinished;
	span->partial |= cut.partial;
	source_deliver(source, span);
}

void source_deliver_comm(const struct source *source, struct trace_comm comm)
{
	if (comm.rank < 0 || comm.rank >= comm.nranks)
		return;
	comm.device = MAX(comm.device, UNKNOWN);
	comm.process = source->process;
	comm.lib = source->lib;
	comm.time_ns -= source->timeline->origin_ns;
	sink_deliver(&source->timeline->sink, (struct event){ EVENT_COMM, .comm = &comm });
}
