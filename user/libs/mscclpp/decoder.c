/*
 * One collective can pass through the shim, an algorithm and the executor, which lie in two files.
 * Each of those calls is an `api` span, and the outermost gives the one task. That waits for the
 * call's end, since the shim may refuse it, or pass it to a real NCCL which then counts it.
 */
#include "libs/mscclpp/decoder.h"

#include "libs/frames.h"
#include "libs/mscclpp/arguments.h"
#include "libs/mscclpp/comms.h"
#include "libs/mscclpp/triggers.h"
#include "libs/nccl/rccl.h"

struct call {
	struct frame frame;
	const struct mscclpp_function *function;
	char algo[WORD_BYTES];
	bool is_counted_elsewhere, has_launched;
	LIST_ENTRY(call) by_age;
};

/* Shared by a process's files. */
struct shared {
	size_t decoders;
	struct mscclpp_comms comms;
	LIST_HEAD(, call) launching; /* newest first */
};

struct decoder {
	struct frame_owner owner;
	const struct mscclpp_build *build;
	struct shared *shared;
};

static enum mscclpp_form form_of(const struct call *call)
{
	return call->function->signature.form;
}

static bool launches(const struct call *call)
{
	return form_of(call) <= MSCCLPP_EXECUTOR;
}

static struct call *enclosing(const struct shared *shared, const struct call *call)
{
	struct call *open;

	LIST_FOREACH(open, &shared->launching, by_age)
		if (open->frame.span.place.tid == call->frame.span.place.tid &&
		    !open->frame.overtaken && open->frame.stack >= call->frame.stack &&
		    form_of(open) < form_of(call))
			break;
	return open;
}

/* Each layer calls the next only once, so one that seems to do so again was thrown out of. */
static struct call *claim_enclosing(const struct shared *shared, const struct call *call)
{
	struct call *outer;

	while ((outer = enclosing(shared, call)) && outer->has_launched)
		outer->frame.overtaken = true;
	if (outer)
		outer->has_launched = true;
	return outer;
}

static void note_call(void *context, const struct span *span)
{
	const struct shared *shared = context;
	struct call *open;

	if (!span_says(span, SPAN_LIB, rccl_library.name))
		return;
	LIST_FOREACH(open, &shared->launching, by_age)
		if (open->frame.span.place.tid == span->place.tid &&
		    form_of(open) == MSCCLPP_SHIM && !open->frame.overtaken)
			open->is_counted_elsewhere = true;
}

/* Only the inner calls know the algorithm, and a DSL algorithm's op and size. */
static void pass_outwards(const struct shared *shared, const struct call *inner)
{
	const struct span *from = &inner->frame.span;

	for (struct call *outer = enclosing(shared, inner); outer;
	     outer = enclosing(shared, outer)) {
		struct span *to = &outer->frame.span;

		if (!*outer->algo)
			memcpy(outer->algo, inner->algo, sizeof(outer->algo));
		if (form_of(outer) != MSCCLPP_DSL_ALGORITHM || to->words[SPAN_OP])
			continue;
		to->words[SPAN_OP] = from->words[SPAN_OP];
		if (span_has(from, SPAN_BYTES))
			span_set(to, SPAN_BYTES, from->numbers[SPAN_BYTES]);
		if (span_has(from, SPAN_COUNT))
			span_set(to, SPAN_COUNT, from->numbers[SPAN_COUNT]);
	}
}

static void deliver_task(const struct source *source, const struct call *call)
{
	struct span task = call->frame.span;

	span_set(&task, SPAN_CALL, task.numbers[SPAN_ID]);
	source_identify(source, &task);
	task.category = call->function->category;
	task.end_ns = task.start_ns;
	task.words[SPAN_TIMING] = TIMING_LAUNCH;
	task.place.on_thread = false;
	source_deliver(source, &task);
}

static void end_launch(const struct source *source, struct call *call,
		       const struct mscclpp_exit *exit)
{
	struct span *span = &call->frame.span;

	LIST_REMOVE(call, by_age);
	span->words[SPAN_ALGO] = *call->algo ? call->algo : NULL;
	/* The executor returns nothing, and throws. */
	span->failed = exit && exit->result && form_of(call) != MSCCLPP_EXECUTOR;
	if ((exit ? !span->failed : call->frame.has_left) && !call->is_counted_elsewhere)
		deliver_task(source, call);
	/* With an op, the call would be counted beside its task. */
	span->words[SPAN_OP] = NULL;
}

static void end_call(struct frame_owner *owner, struct frame *frame,
		     const struct frame_record *exit)
{
	struct call *call = (struct call *)frame;

	if (launches(call))
		end_launch(owner->source, call, (const struct mscclpp_exit *)exit);
	source_deliver(owner->source, &frame->span);
	free(call);
}

void *mscclpp_decoder_new(const struct build *build, struct source *source)
{
	static const char name;
	struct shared *shared = commons_object(source->commons, &name, sizeof(*shared));
	struct decoder *decoder = NEW(struct decoder);

	*decoder = (struct decoder){ { source, .end = end_call },
				     (const struct mscclpp_build *)build,
				     shared };
	if (!shared->decoders++) {
		shared->comms = mscclpp_comms_new();
		source->commons->listener = (struct call_listener){ note_call, shared };
	}
	mscclpp_comms_add_core(&shared->comms, decoder->build->bootstrap, source->code_base);
	return decoder;
}

static void describe(struct decoder *decoder, struct call *call, const struct mscclpp_entry *entry)
{
	const struct mscclpp_function *function = call->function;
	struct mscclpp_comms *comms = &decoder->shared->comms;
	struct source *source = decoder->owner.source;
	struct span *span = &call->frame.span;

	*span = source_open(source, launches(call) ? SPAN_API : function->category, function->name,
			    &entry->frame.header);
	if (span->category == SPAN_INIT)
		mscclpp_comms_place(comms, &entry->bootstrap, span);
	else
		mscclpp_comms_describe(comms, source, &entry->bootstrap,
				       span->category == SPAN_COLL, span);
	mscclpp_describe(function, entry, span, call->algo);
}

static void enter(struct decoder *decoder, const struct mscclpp_function *function,
		  const struct mscclpp_entry *entry)
{
	struct shared *shared = decoder->shared;
	struct call *call = NEW(struct call);

	call->function = function;
	describe(decoder, call, entry);
	frames_enter(&decoder->owner, &call->frame, &entry->frame, form_of(call) != MSCCLPP_SHIM);

	const struct call *outer =
		launches(call) ? claim_enclosing(shared, call) : enclosing(shared, call);

	if (outer)
		span_set(&call->frame.span, SPAN_PARENT, outer->frame.span.numbers[SPAN_ID]);
	if (!launches(call))
		return;
	call->is_counted_elsewhere =
		outer || (form_of(call) == MSCCLPP_SHIM && decoder->build->is_within_rccl &&
			  rccl_counts_calls(decoder->owner.source->commons));
	pass_outwards(shared, call);
	LIST_INSERT_HEAD(&shared->launching, call, by_age);
}

bool mscclpp_decode(void *opaque, const struct record_header *record, size_t bytes)
{
	struct decoder *decoder = opaque;
	size_t number = FRAME_FUNCTION(record->cookie);

	if (number >= mscclpp_function_count)
		return false;
	if (record->kind != FRAME_ENTRY)
		return bytes >= sizeof(struct mscclpp_exit) &&
		       frames_exit(&decoder->owner, (const struct frame_record *)record);

	const struct mscclpp_function *function = &mscclpp_functions[number];
	bool is_trigger = function->signature.form == MSCCLPP_TRIGGER;

	if (bytes < (is_trigger ? sizeof(struct mscclpp_trigger) : sizeof(struct mscclpp_entry)))
		return false;
	if (is_trigger)
		mscclpp_add_trigger(decoder->owner.source, (const struct mscclpp_trigger *)record);
	else
		enter(decoder, function, (const struct mscclpp_entry *)record);
	return true;
}

void mscclpp_decoder_cut(void *opaque, struct cut cut)
{
	struct decoder *decoder = opaque;

	frames_cut(&decoder->owner, cut);
	decoder->shared->comms.lost_count = true;
}

void mscclpp_decoder_free(void *opaque)
{
	struct decoder *decoder = opaque;

	if (!--decoder->shared->decoders)
		mscclpp_comms_free(&decoder->shared->comms);
	free(decoder);
}
