#include "libs/mpi/requests.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

enum { MOST_REQUESTS = 1 << 16 };

struct mpi_requests mpi_requests_new(struct source *source)
{
	return (struct mpi_requests){ source, TABLE_OF(uint64_t), TABLE_OF(uint64_t) };
}

bool mpi_is_receive(const struct span *transfer)
{
	return span_says(transfer, SPAN_OP, "recv");
}

/* A status has the real source, tag and size. One that joins two groups has no source of ours. */
static void apply(const struct mpi_status *status, struct span *receive)
{
	if (status->bytes < 0 ||
	    (span_has(receive, SPAN_BYTES) && status->bytes > receive->numbers[SPAN_BYTES]))
		return;
	receive->at_most = false;
	span_set(receive, SPAN_BYTES, status->cancelled ? 0 : status->bytes);
	if (status->cancelled || status->source < 0)
		return;
	if (span_has(receive, SPAN_RANK))
		span_set(receive, SPAN_PEER, status->source);
	span_set(receive, SPAN_TAG, status->tag);
}

void mpi_transfer_end(const struct source *source, struct mpi_transfer *transfer, struct cut cut,
		      const struct mpi_status *status)
{
	for (struct span *span = transfer->spans; span < transfer->spans + transfer->count;
	     span++) {
		if (status && mpi_is_receive(span))
			apply(status, span);
		span->words[SPAN_TIMING] = cut.time_ns ? TIMING_HOST : TIMING_LAUNCH;
		span->end_ns = span->start_ns;
		source_deliver_cut(source, span, cut);
	}
}

static void expire(struct mpi_requests *requests, struct mpi_transfer *transfer)
{
	if (transfer)
		mpi_transfer_end(requests->source, transfer, (struct cut){ 0 }, NULL);
	free(transfer);
}

void mpi_requests_post(struct mpi_requests *requests, uint64_t handle,
		       struct mpi_transfer *transfer)
{
	/* The handle is free again, so a call that is not traced has completed its last request. */
	expire(requests, mpi_requests_claim(requests, handle));
	if (requests->pending.count < MOST_REQUESTS)
		table_put(&requests->pending, &handle, transfer);
	else
		expire(requests, transfer);
}

void mpi_requests_define(struct mpi_requests *requests, uint64_t handle,
			 struct mpi_transfer *transfer)
{
	mpi_requests_drop(requests, handle);
	if (requests->persistent.count < MOST_REQUESTS)
		table_put(&requests->persistent, &handle, transfer);
	else
		free(transfer);
}

void mpi_requests_start(struct mpi_requests *requests, uint64_t handle, const struct span *call)
{
	const struct mpi_transfer *definition = table_get(&requests->persistent, &handle);

	if (!definition)
		return;

	struct mpi_transfer *transfer = NEW(struct mpi_transfer);
	struct span *span = transfer->spans;

	*transfer = *definition;
	span->name = call->name;
	span->start_ns = call->start_ns;
	source_identify(requests->source, span);
	span_set(span, SPAN_CALL, call->numbers[SPAN_ID]);
	span->known &= ~(1u << SPAN_SITE);
	if (span_has(call, SPAN_SITE))
		span_set(span, SPAN_SITE, call->numbers[SPAN_SITE]);
	if (span_says(call, SPAN_TIMING, TIMING_HOST))
		span_set(span, SPAN_POST_NS, call->end_ns - call->start_ns);
	if (span_has(call, SPAN_PARENT))
		span_set(span, SPAN_PARENT, call->numbers[SPAN_PARENT]);
	mpi_requests_post(requests, handle, transfer);
}

struct mpi_transfer *mpi_requests_claim(struct mpi_requests *requests, uint64_t handle)
{
	return table_take(&requests->pending, &handle);
}

void mpi_requests_drop(struct mpi_requests *requests, uint64_t handle)
{
	expire(requests, mpi_requests_claim(requests, handle));
	free(table_take(&requests->persistent, &handle));
}

void mpi_requests_drop_all(struct mpi_requests *requests)
{
	struct mpi_transfer *transfer;

	table_for_each(&requests->pending, transfer)
		expire(requests, transfer);
	table_clear(&requests->pending, NULL);
	table_clear(&requests->persistent, free);
}
