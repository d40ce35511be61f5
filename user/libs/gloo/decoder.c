#include "libs/gloo/decoder.h"

#include "libs/gloo/requests.h"
#include "libs/gloo/works.h"

struct decoder {
	const struct gloo_build *build;
	struct source *source;
	struct gloo_state *state;
};

void *gloo_decoder_new(const struct build *build, struct source *source)
{
	static const char state_name;
	struct gloo_state *state = commons_object(source->commons, &state_name, sizeof(*state));
	struct decoder *decoder = NEW(struct decoder);

	if (!state->decoders++)
		state->queued = state->running = state->posting = state->requests = state->groups =
			TABLE_OF(uint64_t);
	*decoder = (struct decoder){ (const struct gloo_build *)build, source, state };
	return decoder;
}

static size_t bytes_for(uint32_t kind)
{
	switch (kind) {
	case 0 ... GLOO_COLLECTIVES - 1:
		return sizeof(struct gloo_call_record);
	case GLOO_ENQUEUE:
		return sizeof(struct gloo_enqueue_record);
	case GLOO_EXECUTE ... GLOO_FINISH_FAILED:
		return sizeof(struct gloo_work_record);
	case GLOO_SEND ... GLOO_RECV_ANY:
		return sizeof(struct gloo_post_record);
	case GLOO_POSTED ... GLOO_WAITED:
		return sizeof(struct gloo_request_record);
	default:
		return SIZE_MAX;
	}
}

bool gloo_decode(void *opaque, const struct record_header *header, size_t bytes)
{
	const struct decoder *decoder = opaque;
	struct gloo_state *state = decoder->state;
	struct source *source = decoder->source;
	const void *record = header;

	if (bytes < bytes_for(header->kind))
		return false;
	switch (header->kind) {
	case GLOO_ENQUEUE:
		gloo_on_enqueue(state, source, record);
		break;
	case GLOO_EXECUTE:
		gloo_on_execute(state, source, record);
		break;
	case GLOO_FINISH ... GLOO_FINISH_FAILED:
		gloo_on_finish(state, source, record);
		break;
	case GLOO_SEND ... GLOO_RECV_ANY:
		gloo_on_post(state, source, record);
		break;
	case GLOO_POSTED:
		gloo_on_posted(state, source, record);
		break;
	case GLOO_WAITED:
		gloo_on_waited(state, source, record);
		break;
	default:
		gloo_on_call(state, source, decoder->build, record);
	}
	return true;
}

void gloo_decoder_cut(void *opaque, struct cut cut)
{
	const struct decoder *decoder = opaque;
	struct gloo_state *state = decoder->state;

	gloo_cut_table(&state->running, decoder->source, cut);
	gloo_cut_table(&state->queued, decoder->source, cut);
	gloo_cut_table(&state->requests, decoder->source, cut);
	gloo_cut_table(&state->posting, decoder->source, cut);
	state->was_cut = true;
}

void gloo_decoder_free(void *opaque)
{
	struct decoder *decoder = opaque;

	if (!--decoder->state->decoders)
		table_clear(&decoder->state->groups, NULL);
	free(decoder);
}
