#include "libs/gloo/works.h"

#include <string.h>

#include "libs/gloo/collectives.h"
#include "libs/gloo/groups.h"
#include "libs/gloo/options.h"

static void name_after(struct span *span, const struct gloo_signature *signature)
{
	span->name = signature->name;
	span->words[SPAN_OP] = signature->op;
}

static struct gloo_open *open_collective(struct source *source, const struct record_header *record)
{
	struct gloo_open *open = NEW(struct gloo_open);

	open->span = source_open(source, SPAN_COLL, NULL, record);
	open->span.words[SPAN_TIMING] = TIMING_HOST;
	open->span.place.on_thread = true;
	open->tag = UNKNOWN;
	return open;
}

static struct gloo_open *open_work(struct source *source, const struct gloo_work_record *record)
{
	const struct gloo_signature *signature = gloo_signature_of_work(record->class_name);
	struct gloo_open *open = open_collective(source, &record->header);

	open->work = record->work;
	if (signature)
		name_after(&open->span, signature);
	return open;
}

static void set_if_known(struct span *span, enum span_number number, int64_t value)
{
	if (value != UNKNOWN)
		span_set(span, number, value);
}

void gloo_on_enqueue(struct gloo_state *state, struct source *source,
		     const struct gloo_enqueue_record *record)
{
	struct gloo_open *open = open_work(source, &record->base);

	open->span.words[SPAN_TIMING] = TIMING_LAUNCH;
	open->span.place.on_thread = false;
	gloo_join_group(&state->groups, source, &record->group, &open->span);
	if (!span_has(&open->span, SPAN_COMM))
		gloo_warn_unread(state, source, open->span.start_ns);
	gloo_keep(&state->queued, open->work, open, source);
}

/* Gives the work what was learnt when it was enqueued, if that was seen. */
static void dequeue(struct gloo_state *state, struct gloo_open *open)
{
	static const enum span_number inherited[] = { SPAN_COMM, SPAN_RANK, SPAN_NRANKS };
	struct gloo_open *queued = table_take(&state->queued, &open->work);
	struct span *span = &open->span;

	if (!queued)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
		if (span_has(&queued->span, inherited[i]) && !span_has(span, inherited[i]))
			span_set(span, inherited[i], queued->span.numbers[inherited[i]]);
	if (!span->partial)
		span_set(span, SPAN_QUEUED_NS, span->start_ns - queued->span.start_ns);
	free(queued);
}

void gloo_on_execute(struct gloo_state *state, struct source *source,
		     const struct gloo_work_record *record)
{
	struct gloo_open *open = open_work(source, record);

	dequeue(state, open);
	gloo_keep(&state->running, record->header.tid, open, source);
}

/* Fails if the context was misread, or disagrees with the group, which then was. */
static bool take_member(struct span *span, struct gloo_member member)
{
	if (!gloo_is_member(member))
		return false;

	bool agrees = !span_has(span, SPAN_RANK) || (span->numbers[SPAN_RANK] == member.rank &&
						     span->numbers[SPAN_NRANKS] == member.nranks);

	if (!agrees)
		span->known &= ~(1u << SPAN_COMM);
	span_set(span, SPAN_RANK, member.rank);
	span_set(span, SPAN_NRANKS, member.nranks);
	return agrees;
}

static void take_sizes(struct span *span, const struct gloo_arguments *arguments)
{
	set_if_known(span, SPAN_BYTES, arguments->bytes);
	set_if_known(span, SPAN_COUNT, arguments->count);
	set_if_known(span, SPAN_ROOT, arguments->root);
	span->words[SPAN_DTYPE] = arguments->dtype;
	span->summed = arguments->summed;
}

void gloo_on_call(struct gloo_state *state, struct source *source, const struct gloo_build *build,
		  const struct gloo_call_record *record)
{
	const struct gloo_signature *signature = &gloo_signatures[record->header.kind];
	struct gloo_arguments arguments = gloo_read_options(build, record);
	uint64_t thread = record->header.tid;
	struct gloo_open *open = table_get(&state->running, &thread);

	if (!open || !open->work) {
		open = open_collective(source, &record->header);
		gloo_keep(&state->running, thread, open, source);
	}

	struct span *span = &open->span;

	/* No one call's size is that of a work that makes several. */
	if (open->called) {
		span->known &= ~(1u << SPAN_BYTES | 1u << SPAN_COUNT | 1u << SPAN_ROOT);
		span->words[SPAN_DTYPE] = NULL;
		span->summed = false;
		return;
	}
	open->called = true;
	open->tag = arguments.tag;
	if (!take_member(span, arguments.member) || arguments.tag == UNKNOWN)
		gloo_warn_unread(state, source, record->header.time_ns);
	/* Only PyTorch uses the tag as a counter. */
	if (open->work)
		set_if_known(span, SPAN_SEQ, open->tag);
	/* A sparse allreduce starts with an allgather, of something other than its data. */
	if (!span->name || strcmp(span->words[SPAN_OP], signature->op) == 0) {
		name_after(span, signature);
		take_sizes(span, &arguments);
	}
}

/* A work that was already executing when the probes came. `call` is one of its own, or NULL. */
static struct gloo_open *open_late(struct gloo_state *state, struct source *source,
				   const struct gloo_work_record *record, struct gloo_open *call)
{
	struct gloo_open *open = open_work(source, record);

	if (call && call->called &&
	    (!open->span.name ||
	     strcmp(open->span.words[SPAN_OP], call->span.words[SPAN_OP]) == 0)) {
		open->span = call->span;
		set_if_known(&open->span, SPAN_SEQ, call->tag);
	}
	free(call);
	source_backdate(source, &open->span);
	dequeue(state, open);
	return open;
}

void gloo_on_finish(struct gloo_state *state, struct source *source,
		    const struct gloo_work_record *record)
{
	uint64_t thread = record->header.tid;
	struct gloo_open *open = table_take(&state->running, &thread);

	if (open && open->work && open->work != record->work) {
		gloo_close_as_launch(open, source);
		open = NULL;
	}
	if (!open || !open->work) {
		/* Then it may have been written already, and would count twice. */
		if (state->was_cut) {
			free(open);
			return;
		}
		open = open_late(state, source, record, open);
	}
	open->span.failed = record->header.kind == GLOO_FINISH_FAILED;
	gloo_close(open, source, record->header.time_ns);
}
