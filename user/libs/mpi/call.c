/*
 * Each call gives one span that has no `call` key. If the call is one transfer, that span is the
 * transfer, and a request's lasts until the call that completes it. Otherwise it is an `api` span,
 * which the transfers of an exchange or a start name as their `call`.
 */
#include "libs/mpi/call.h"

#include <string.h>

static void describe_part(const struct mpi_decoder *decoder, const struct mpi_call *call,
			  size_t index, struct span *span)
{
	const struct mpi_part_parameters *has = &call->function->parts[index];
	const struct mpi_part *part = &call->parts[index];
	enum mpi_flavor flavor = decoder->layout->flavor;
	bool is_collective = call->function->kind == MPI_KIND_COLLECTIVE;

	/* Between two groups a rank is the other group's, and a collective ignores some arguments.
	 */
	if (flavor == MPI_UNFAMILIAR || (call->comm.is_inter && is_collective))
		return;
	if (has->peer && part->peer >= 0 && !call->comm.is_inter)
		span_set(span, is_collective ? SPAN_ROOT : SPAN_PEER, part->peer);
	if (has->tag)
		span_set(span, SPAN_TAG, part->tag);
	if (!has->type) {
		if (is_collective && span_says(span, SPAN_OP, "barrier"))
			span_set(span, SPAN_BYTES, 0);
		return;
	}

	bool moves_nothing = has->peer && !is_collective && mpi_is_nobody(flavor, part->peer);

	span->words[SPAN_DTYPE] = mpi_dtype(flavor, part->type);
	span->summed = part->is_summed;
	if (has->counts != MPI_TYPED_COUNTS)
		span_set(span, SPAN_COUNT, part->count);
	if (moves_nothing || part->bytes >= 0)
		span_set(span, SPAN_BYTES, moves_nothing ? 0 : part->bytes);
	span->at_most = !moves_nothing && part->bytes > 0 && mpi_is_receive(span);
}

static enum span_category category_of(enum mpi_kind kind)
{
	return kind == MPI_KIND_COLLECTIVE  ? SPAN_COLL
	       : kind == MPI_KIND_ONE_SIDED ? SPAN_RMA
					    : SPAN_P2P;
}

static void describe_transfer(struct mpi_decoder *decoder, const struct mpi_call *call,
			      struct mpi_transfer *transfer)
{
	const struct span *own = &call->frame.span;
	bool exchanges = call->function->kind == MPI_KIND_EXCHANGE;

	transfer->count = 1 + exchanges;
	for (size_t i = 0; i < transfer->count; i++) {
		struct span *span = &transfer->spans[i];

		*span = *own;
		span->category = category_of(call->function->kind);
		span->words[SPAN_OP] = !exchanges ? mpi_op(call->frame.function)
				       : i	  ? "recv"
						  : "send";
		span->place.on_thread =
			!exchanges && MPI_FORM(call->frame.function) == MPI_BLOCKING;
		describe_part(decoder, call, i, span);
		if (exchanges) {
			source_identify(decoder->owner.source, span);
			span_set(span, SPAN_CALL, own->numbers[SPAN_ID]);
		}
	}
}

static inline struct cut ending_of(const struct span *call)
{
	bool is_timed = span_says(call, SPAN_TIMING, TIMING_HOST);

	return (struct cut){ is_timed ? call->end_ns : 0, call->unfinished,
			     .partial = call->partial };
}

static const struct mpi_status *status_at(const struct mpi_decoder *decoder,
					  const struct mpi_call *call, size_t index,
					  struct mpi_status *status)
{
	const struct mpi_bytes *statuses = &call->arrays[MPI_STATUSES];
	size_t bytes = decoder->layout->status_bytes;

	if (!bytes || index >= statuses->count / bytes)
		return NULL;
	*status = mpi_parse_status(decoder->layout->flavor, statuses->data + index * bytes);
	return status;
}

static void end_transfer(struct mpi_decoder *decoder, struct mpi_call *call,
			 const struct mpi_exit_record *exit)
{
	struct mpi_transfer transfer;
	enum mpi_form form = MPI_FORM(call->frame.function);
	const struct span *own = &call->frame.span;
	struct cut cut = ending_of(own);
	struct mpi_status status;

	describe_transfer(decoder, call, &transfer);
	if (form == MPI_PERSISTENT) {
		transfer.spans->known &= ~(1u << SPAN_PARENT);
		if (exit && exit->made)
			mpi_requests_define(
				&decoder->requests, exit->made,
				memcpy(NEW(struct mpi_transfer), &transfer, sizeof(transfer)));
		return;
	}
	for (size_t i = 0; form == MPI_IMMEDIATE && exit && i < transfer.count; i++)
		span_set(&transfer.spans[i], SPAN_POST_NS, own->end_ns - own->start_ns);
	if (form == MPI_IMMEDIATE && exit && exit->made && !exit->is_complete) {
		mpi_requests_post(&decoder->requests, exit->made,
				  memcpy(NEW(struct mpi_transfer), &transfer, sizeof(transfer)));
		return;
	}
	/* Without its handle, nothing will show when a request ends. */
	if (form == MPI_IMMEDIATE && exit && !exit->made && !own->failed)
		cut.time_ns = 0;
	mpi_transfer_end(decoder->owner.source, &transfer, cut,
			 status_at(decoder, call, 0, &status));
}

uint64_t mpi_call_request(const struct mpi_decoder *decoder, const struct mpi_call *call,
			  size_t index)
{
	const struct mpi_bytes *requests = &call->arrays[MPI_REQUESTS];
	size_t bytes = decoder->layout->handle_bytes;
	uint64_t handle = 0;

	if (bytes && index < requests->count / bytes)
		memcpy(&handle, requests->data + index * bytes, bytes);
	return handle;
}

/* Delivers and frees it. */
static void complete_transfer(struct mpi_decoder *decoder, const struct mpi_call *call,
			      struct mpi_transfer *transfer, size_t nth_status)
{
	const struct span *own = &call->frame.span;
	struct mpi_status parsed;
	/* MPICH leaves the status of an exchange's request unset. */
	const struct mpi_status *status = transfer->count == 1 && mpi_is_receive(transfer->spans)
						  ? status_at(decoder, call, nth_status, &parsed)
						  : NULL;
	/* An empty status is that of a persistent request which an unseen poll had completed. */
	bool ended_before = status && !status->cancelled && status->source < 0 &&
			    !mpi_is_nobody(decoder->layout->flavor, status->source);

	for (size_t i = 0; i < transfer->count && !own->unfinished && !ended_before; i++) {
		span_set(&transfer->spans[i], SPAN_COMPLETED_BY, own->numbers[SPAN_ID]);
		transfer->spans[i].failed = own->failed;
	}
	mpi_transfer_end(decoder->owner.source, transfer,
			 ended_before ? (struct cut){ 0 } : ending_of(own),
			 ended_before ? NULL : status);
	free(transfer);
}

/* Returns whether there was a transfer to complete. */
static bool complete(struct mpi_decoder *decoder, struct mpi_call *call, size_t request,
		     size_t nth_status)
{
	struct mpi_transfer *transfer =
		request < call->claimed.count ? call->claimed.items[request] : NULL;

	if (!transfer)
		return false;
	complete_transfer(decoder, call, transfer, nth_status);
	call->claimed.items[request] = NULL;
	return true;
}

static void end_completion(struct mpi_decoder *decoder, struct mpi_call *call,
			   const struct mpi_exit_record *exit)
{
	const struct mpi_function *function = call->function;
	const struct mpi_bytes *indices = &call->arrays[MPI_INDICES];
	bool succeeded = exit && exit->has_outputs && exit->flag;
	/* Of several, some may be over by now, but the program has yet to learn of that. */
	bool is_hung = call->frame.span.unfinished && !function->polls;
	bool only_one_failed = call->frame.span.failed && !function->length;
	struct mpi_transfer *of_many =
		succeeded && exit->made ? mpi_requests_claim(&decoder->requests, exit->made) : NULL;

	for (size_t i = 0; succeeded && function->indices && i < indices->count / sizeof(uint32_t);
	     i++)
		decoder->polled_in_vain &=
			!complete(decoder, call, ((const uint32_t *)indices->data)[i], i);
	if (of_many)
		complete_transfer(decoder, call, of_many, 0);
	if (succeeded && function->index && !function->indices)
		complete(decoder, call, (uint32_t)exit->index, 0);
	for (size_t i = 0; i < call->claimed.count; i++) {
		if (is_hung || only_one_failed || (succeeded && !function->index))
			complete(decoder, call, i, i);
		if (call->claimed.items[i])
			mpi_requests_post(&decoder->requests, mpi_call_request(decoder, call, i),
					  call->claimed.items[i]);
	}
}

void mpi_call_end(struct mpi_decoder *decoder, struct mpi_call *call,
		  const struct mpi_exit_record *exit)
{
	const struct mpi_function *function = call->function;
	struct span *span = &call->frame.span;
	bool transfers = function->kind >= MPI_KIND_SEND && function->kind <= MPI_KIND_ONE_SIDED;
	uint64_t handle;

	span->failed = exit && exit->result;
	decoder->polled_in_vain =
		function->polls && !(exit && function->flag && exit->flag && exit->index >= 0);
	if (transfers)
		end_transfer(decoder, call, exit);
	else
		describe_part(decoder, call, 0, span);
	if (function->kind == MPI_KIND_COMPLETE)
		end_completion(decoder, call, exit);
	for (size_t i = 0; function->kind == MPI_KIND_START && !span->failed &&
			   (handle = mpi_call_request(decoder, call, i));
	     i++)
		mpi_requests_start(&decoder->requests, handle, span);
	if (function->kind == MPI_KIND_NEW_REQUEST && exit)
		mpi_requests_drop(&decoder->requests, exit->made);
	else if (function->makes && exit && exit->made && exit->flag)
		mpi_comms_add_object(&decoder->comms, exit->made, &call->comm);
	if (!mpi_op(call->frame.function) || MPI_FORM(call->frame.function) == MPI_PERSISTENT)
		source_deliver(decoder->owner.source, span);
}
