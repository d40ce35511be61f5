#include "libs/armci/decoder.h"

#include "libs/armci/transfer.h"
#include "libs/frames.h"

/*
 * A function that ends by jumping to another shares that one's exits, and the library may call it
 * too, as for each segment of a transfer. Only more such hits than that explains are a sign of
 * polling.
 */
enum { STRAYS_FOR_A_CALL = 64, STRAYS_FOR_A_SEGMENT = 4 };

struct decoder {
	struct frame_owner owner;
	const struct armci_build *build;
	int64_t strays_allowed;
};

struct call {
	struct frame frame;
	struct armci_transfer transfer;
};

static void end_call(struct frame_owner *owner, struct frame *frame,
		     const struct frame_record *exit)
{
	(void)exit;
	if (!frame->inner)
		source_deliver(owner->source, &frame->span);
	free(frame);
}

void *armci_decoder_new(const struct build *build, struct source *source)
{
	struct decoder *decoder = NEW(struct decoder);

	decoder->owner = (struct frame_owner){ source, .has_children = true, .end = end_call };
	decoder->build = (const struct armci_build *)build;
	return decoder;
}

static void enter(struct decoder *decoder, const struct armci_function *function,
		  const struct armci_call *entry)
{
	struct call *call = NEW(struct call);
	struct span *span = &call->frame.span;

	armci_measure(&call->transfer, function, decoder->build->flavour, entry);
	*span = source_open(decoder->owner.source, function->category, function->name,
			    &entry->frame.header);
	span->words[SPAN_OP] = function->op;
	if (function->signature.peer && entry->peer >= 0)
		span_set(span, SPAN_PEER, entry->peer);
	if (call->transfer.bytes != UNKNOWN)
		span_set(span, SPAN_BYTES, call->transfer.bytes);
	if (*call->transfer.shape)
		span->shape = call->transfer.shape;
	decoder->strays_allowed =
		STRAYS_FOR_A_CALL + STRAYS_FOR_A_SEGMENT * call->transfer.segments;
	frames_enter(&decoder->owner, &call->frame, &entry->frame,
		     armci_may_call_from(decoder->build, entry->caller));
}

bool armci_decode(void *opaque, const struct record_header *record, size_t bytes)
{
	struct decoder *decoder = opaque;
	size_t number = FRAME_FUNCTION(record->cookie);

	if (bytes < sizeof(struct frame_record) || number >= armci_function_count)
		return false;
	if (record->kind != FRAME_ENTRY)
		return frames_exit(&decoder->owner, (const struct frame_record *)record) ||
		       decoder->strays_allowed-- > 0;
	if (bytes < armci_call_bytes(&armci_functions[number]))
		return false;
	enter(decoder, &armci_functions[number], (const struct armci_call *)record);
	return true;
}

void armci_decoder_cut(void *opaque, struct cut cut)
{
	struct decoder *decoder = opaque;

	frames_cut(&decoder->owner, cut);
}
