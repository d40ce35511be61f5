#include "libs/mpi/decoder.h"

#include <string.h>

#include "libs/mpi/build.h"
#include "libs/mpi/call.h"

/* Returns false if a piece before it is missing. */
static bool append(struct mpi_bytes *array, size_t offset, const uint8_t *data, size_t bytes)
{
	if (offset != array->count || !bytes)
		return false;
	array->data = must(realloc(array->data, offset + bytes));
	memcpy(array->data + offset, data, bytes);
	array->count += bytes;
	return true;
}

/* The rest of the statuses has come before their head, and left room for it. */
static void add_head(struct mpi_bytes *array, const struct mpi_head *head)
{
	size_t bytes = MIN(head->bytes, sizeof(head->data));

	if (array->count && bytes == sizeof(head->data)) {
		memcpy(array->data, head->data, bytes);
	} else {
		array->count = 0;
		append(array, 0, head->data, bytes);
	}
}

static void free_call(struct mpi_call *call)
{
	for (size_t i = 0; i < MPI_ARRAYS; i++)
		free(call->arrays[i].data);
	free(call->claimed.items);
	free(call);
}

/* Most calls end before the next begins, so one call's memory serves them all. */
static struct mpi_call *new_call(struct mpi_decoder *decoder)
{
	struct mpi_call *call = decoder->spare ?: NEW(struct mpi_call);

	decoder->spare = NULL;
	memset((char *)&call->frame + sizeof(struct span), 0,
	       sizeof(call->frame) - sizeof(struct span));
	for (size_t i = 0; i < MPI_ARRAYS; i++)
		call->arrays[i].count = 0;
	call->claimed.count = 0;
	return call;
}

static void end_call(struct frame_owner *owner, struct frame *frame,
		     const struct frame_record *exit)
{
	const struct mpi_exit_record *record = (const struct mpi_exit_record *)exit;
	struct mpi_decoder *decoder = (struct mpi_decoder *)owner;
	struct mpi_call *call = (struct mpi_call *)frame;

	add_head(&call->arrays[MPI_STATUSES], record ? &record->statuses : &(struct mpi_head){ 0 });
	if (!frame->inner)
		mpi_call_end(decoder, call, record);
	if (decoder->spare)
		free_call(decoder->spare);
	decoder->spare = call;
}

void *mpi_decoder_new(const struct build *build, struct source *source)
{
	struct mpi_decoder *decoder = NEW(struct mpi_decoder);

	decoder->owner = (struct frame_owner){ source, .end = end_call };
	decoder->layout = &((const struct mpi_build *)build)->layout;
	decoder->comms = mpi_comms_new(source);
	decoder->requests = mpi_requests_new(source);
	return decoder;
}

static void claim_requests(struct mpi_decoder *decoder, struct mpi_call *call)
{
	size_t bytes = decoder->layout->handle_bytes;

	while (call->function->kind == MPI_KIND_COMPLETE && bytes &&
	       call->claimed.count < call->arrays[MPI_REQUESTS].count / bytes)
		vector_push(
			&call->claimed,
			mpi_requests_claim(&decoder->requests,
					   mpi_call_request(decoder, call, call->claimed.count)));
}

/* What must be done in the order of the calls' starts. */
static void begin(struct mpi_decoder *decoder, struct mpi_call *call)
{
	mpi_comms_describe(&decoder->comms, &call->comm, &call->frame.span);
	claim_requests(decoder, call);
	switch (call->function->kind) {
	case MPI_KIND_COLLECTIVE:
		/* Members may start their persistent collectives in different orders. */
		if (MPI_FORM(call->frame.function) != MPI_PERSISTENT)
			mpi_comms_count(&decoder->comms, &call->comm, &call->frame.span);
		break;
	case MPI_KIND_FREE_REQUEST:
		mpi_requests_drop(&decoder->requests, mpi_call_request(decoder, call, 0));
		break;
	}
}

static void enter(struct mpi_decoder *decoder, const struct mpi_entry_record *record,
		  uint16_t number)
{
	struct mpi_call *call = new_call(decoder);

	call->frame.span = source_open(decoder->owner.source, SPAN_API, mpi_name(number),
				       &record->frame.header);
	call->function = &mpi_functions[MPI_ROW(number)];
	call->comm = call->function->window || call->function->message
			     ? mpi_comms_owner_of(&decoder->comms, record->object)
			     : record->comm;
	if (call->function->message)
		mpi_comms_forget_object(&decoder->comms, record->object);
	memcpy(call->parts, record->parts, sizeof(call->parts));
	add_head(&call->arrays[MPI_REQUESTS], &record->requests);
	frames_enter(&decoder->owner, &call->frame, &record->frame, record->is_from_library);
	if (!call->frame.inner)
		begin(decoder, call);
}

static void add_chunk(struct mpi_decoder *decoder, const struct mpi_array_record *record)
{
	static const uint8_t room[MPI_HEAD_BYTES];
	struct mpi_call *call = (struct mpi_call *)frames_find(&decoder->owner, record->stack);

	if (!call || call->frame.inner || record->array >= MPI_ARRAYS)
		return;
	if (record->array == MPI_STATUSES)
		append(&call->arrays[MPI_STATUSES], 0, room, sizeof(room));
	if (append(&call->arrays[record->array], record->offset, record->data,
		   MIN(record->bytes, sizeof(record->data))) &&
	    record->array == MPI_REQUESTS)
		claim_requests(decoder, call);
}

static bool leave(struct mpi_decoder *decoder, const struct mpi_exit_record *record,
		  uint16_t number)
{
	/* Its entry may be long before the attach, but every rank leaves it at about the same time.
	 */
	if (mpi_functions[MPI_ROW(number)].kind == MPI_KIND_INIT && !record->result &&
	    record->frame.header.kind == FRAME_RETURN && !decoder->comms.known.count)
		decoder->comms.from_start = true;
	decoder->polled_in_vain = false;
	return frames_exit(&decoder->owner, &record->frame) && !decoder->polled_in_vain;
}

bool mpi_decode(void *decoder, const struct record_header *header, size_t bytes)
{
	uint16_t number = FRAME_FUNCTION(header->cookie);

	if (MPI_ROW(number) >= MPI_ROWS)
		return false;
	if (header->kind == FRAME_ENTRY && bytes >= sizeof(struct mpi_entry_record))
		enter(decoder, (const struct mpi_entry_record *)header, number);
	else if (header->kind == MPI_RECORD_ARRAY && bytes >= sizeof(struct mpi_array_record))
		add_chunk(decoder, (const struct mpi_array_record *)header);
	else
		return (header->kind == FRAME_RETURN || header->kind == FRAME_LEAVE) &&
		       bytes >= sizeof(struct mpi_exit_record) &&
		       leave(decoder, (const struct mpi_exit_record *)header, number);
	return true;
}

void mpi_decoder_cut(void *context, struct cut cut)
{
	struct mpi_decoder *decoder = context;

	frames_cut(&decoder->owner, cut);
	mpi_requests_drop_all(&decoder->requests);
	if (cut.ends_window)
		mpi_comms_count_afresh(&decoder->comms);
	else if (cut.partial)
		mpi_comms_note_loss(&decoder->comms);
}

void mpi_decoder_drop_steps(void *context)
{
	frames_drop_detail(&((struct mpi_decoder *)context)->owner, DETAIL_STEP);
}

void mpi_decoder_free(void *context)
{
	struct mpi_decoder *decoder = context;

	if (decoder->spare)
		free_call(decoder->spare);
	mpi_comms_free(&decoder->comms);
	free(decoder);
}
