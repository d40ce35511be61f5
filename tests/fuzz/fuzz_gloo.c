/* Whatever a target keeps in Gloo's objects, the trace must be one that can be read back. */
#include <string.h>

#include "formats/trace_reader.h"
#include "formats/trace_writer.h"
#include "fuzz.h"
#include "libs/gloo/build.h"
#include "libs/gloo/decoder.h"

union record {
	struct record_header header;
	struct gloo_enqueue_record enqueue;
	struct gloo_call_record call;
	struct gloo_post_record post;
};

/* An input has one byte for each record's kind and thread, and then its body. */
enum { BODY_BYTES = sizeof(union record) - sizeof(struct record_header) };

static void ignore(void *context, struct event event)
{
	(void)context, (void)event;
}

static int64_t feed(void *decoder, const uint8_t *data, size_t size)
{
	int64_t now_ns = 0;

	for (; size > BODY_BYTES; data += 1 + BODY_BYTES, size -= 1 + BODY_BYTES) {
		union record record = { .header = { now_ns += NS_PER_MS, .tid = *data >> 7,
						    .kind = *data % (GLOO_SITES + 1) } };

		memcpy((char *)&record + sizeof(record.header), data + 1, BODY_BYTES);
		if (!gloo_decode(decoder, &record.header, sizeof(record)))
			gloo_decoder_cut(decoder, (struct cut){ now_ns, .partial = true });
	}
	return now_ns;
}

static void write_trace(const uint8_t *data, size_t size, FILE *out)
{
	static struct gloo_build build = { .reductions.entries = { { 0, "float32" } } };
	struct trace_writer writer = trace_writer_new(out);
	struct timeline timeline = { .sink = { trace_writer_add, &writer } };
	struct commons commons = commons_new(0);
	struct source source = { &timeline, "gloo", .process = 1, .commons = &commons };
	struct trace_end end = { .reason = "exit" };
	void *decoder = gloo_decoder_new(&build.base, &source);

	memset(build.readable, true, sizeof(build.readable));
	trace_writer_add(&writer,
			 (struct event){ EVENT_START, .start = &(struct trace_start){ 0 } });
	end.time_ns = feed(decoder, data, size);
	gloo_decoder_cut(decoder, (struct cut){ end.time_ns, .unfinished = true });
	gloo_decoder_free(decoder);
	commons_free(&commons);
	trace_writer_add(&writer, (struct event){ EVENT_END, .end = &end });
	trace_writer_free(&writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error error;
	size_t length;
	char *text;
	FILE *out = must(open_memstream(&text, &length));

	write_trace(data, size, out);
	fclose(out);
	require_json(text, length);

	char *path = as_file(text, length);

	require(trace_read(&path, 1, (struct sink){ ignore, NULL }, &error), "%s", error.text);
	free(text);
	return 0;
}
