#include "libs/gloo/requests.h"

#include <stdlib.h>

#include "libs/gloo/groups.h"
#include "libs/gloo/options.h"

void gloo_on_post(struct gloo_state *state, struct source *source,
		  const struct gloo_post_record *record)
{
	bool sends = record->header.kind == GLOO_SEND;
	struct gloo_open *open = NEW(struct gloo_open);
	struct span *span = &open->span;

	*span = source_open(source, SPAN_P2P, sends ? "gloo::send" : "gloo::recv", &record->header);
	span->words[SPAN_OP] = sends ? "send" : "recv";
	span->words[SPAN_TIMING] = TIMING_HOST;
	span->place.sends = sends;
	span_set(span, SPAN_TAG, record->tag);
	if (record->peer >= 0)
		span_set(span, SPAN_PEER, record->peer);
	gloo_join_group(&state->groups, source, &record->group, span);
	if (!span_has(span, SPAN_COMM))
		gloo_warn_unread(state, source, span->start_ns);
	gloo_keep(&state->posting, record->header.tid, open, source);
}

void gloo_on_posted(struct gloo_state *state, const struct source *source,
		    const struct gloo_request_record *record)
{
	uint64_t thread = record->header.tid;
	struct gloo_open *open = table_take(&state->posting, &thread);

	if (!open)
		return;
	open->work = record->work;
	if (record->buffer_bytes >= 0 && record->buffer_bytes < GLOO_MOST_BYTES) {
		span_set(&open->span, SPAN_BYTES, record->buffer_bytes);
		open->span.at_most = !open->span.place.sends;
	}
	gloo_keep(&state->requests, open->work, open, source);
}

void gloo_on_waited(struct gloo_state *state, const struct source *source,
		    const struct gloo_request_record *record)
{
	struct gloo_open *open = table_take(&state->requests, &record->work);

	if (!open)
		return;
	open->span.failed = record->failed;
	gloo_close(open, source, record->header.time_ns);
}
