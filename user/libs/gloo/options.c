#include "libs/gloo/options.h"

#include <string.h>

#include "libs/gloo/collectives.h"

/* Gloo's defaults, which PyTorch leaves alone. */
enum { CONTEXT_BASE = 2, SEGMENT_BYTES = 1 << 20 };

enum { WIDEST_ELEMENT = 16 };

static int64_t word_at(const struct gloo_call_record *record, size_t offset)
{
	int64_t value;

	memcpy(&value, record->options + offset, sizeof(value));
	return value;
}

static uint32_t half_word_at(const struct gloo_call_record *record, size_t offset)
{
	uint32_t value;

	memcpy(&value, record->options + offset, sizeof(value));
	return value;
}

static int64_t shares_in_buffer(const struct gloo_signature *at,
				const struct gloo_call_record *record)
{
	return at->share == GLOO_EQUAL_SHARES ? record->member.nranks : 1;
}

static bool sizes_fit(const struct gloo_signature *at, const struct gloo_call_record *record)
{
	int64_t bytes = record->buffer_bytes, element = word_at(record, at->element_size_at);

	return bytes >= 0 && bytes < GLOO_MOST_BYTES && element > 0 && element <= WIDEST_ELEMENT &&
	       bytes % (element * shares_in_buffer(at, record)) == 0 &&
	       (!at->elements_at || word_at(record, at->elements_at) == bytes / element);
}

static bool options_fit(const struct gloo_signature *at, const struct gloo_call_record *record)
{
	return word_at(record, at->timeout_at) >= 0 && (!at->buffer_at || sizes_fit(at, record)) &&
	       (!at->segment_size_at || word_at(record, at->segment_size_at) == SEGMENT_BYTES) &&
	       (!at->root_at ||
		half_word_at(record, at->root_at) < (uint32_t)record->member.nranks);
}

struct gloo_arguments gloo_read_options(const struct gloo_build *build,
					const struct gloo_call_record *record)
{
	const struct gloo_signature *at = &gloo_signatures[record->header.kind];
	struct gloo_arguments found = {
		{ UNKNOWN, UNKNOWN }, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, NULL, false,
	};

	if (!gloo_is_member(record->member) || record->base != CONTEXT_BASE)
		return found;
	found.member = record->member;
	if (!build->readable[record->header.kind] || !options_fit(at, record))
		return found;

	found.tag = half_word_at(record, at->tag_at);
	found.bytes = at->buffer_at ? record->buffer_bytes / shares_in_buffer(at, record) : 0;
	found.summed = at->share == GLOO_UNEQUAL_SHARES;
	if (at->buffer_at)
		found.count = found.bytes / word_at(record, at->element_size_at);
	if (at->root_at)
		found.root = half_word_at(record, at->root_at);
	/* A std::function starts with the plain function that it holds. */
	if (at->reduction_at)
		found.dtype = gloo_reduction_dtype(
			&build->reductions, word_at(record, at->reduction_at) - record->code_base);
	return found;
}
