/* Records filled from a hostile target's memory must still give a trace that opens. */
#ifndef TESTS_FUZZ_DECODING_H
#define TESTS_FUZZ_DECODING_H

#include <string.h>

#include "formats/trace_reader.h"
#include "formats/trace_writer.h"
#include "fuzz.h"
#include "libs/library.h"

enum { TICK = 30, LOSS, KINDS, LONGEST_RECORD = 1024 };

static inline void ignore(void *context, struct event event)
{
	(void)context, (void)event;
}

/* For each record the input has its thread and kind, its site, and then its body. */
static inline int64_t feed(const struct library *library, void *decoder, size_t record_bytes,
			   const uint8_t *data, size_t size)
{
	size_t step = 3 + record_bytes - sizeof(struct record_header);
	int64_t now_ns = 0;

	for (; size >= step; data += step, size -= step) {
		union {
			struct record_header header;
			char bytes[LONGEST_RECORD];
		} record = { { now_ns += 100 * NS_PER_MS, .tid = data[0] >> 7,
			       .cookie = COOKIE_SITE(data[1] << 8 | data[2]),
			       .kind = data[0] % KINDS } };

		memcpy(&record.header + 1, data + 3, step - 3);
		if (record.header.kind == LOSS)
			library->cut(decoder, (struct cut){ now_ns, .partial = true });
		else if (record.header.kind == TICK && library->tick)
			library->tick(decoder, now_ns);
		else
			library->decode(decoder, &record.header, record_bytes);
	}
	return now_ns;
}

static inline void require_a_trace(const struct library *library, const struct build *build,
				   size_t record_bytes, const uint8_t *data, size_t size)
{
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));
	struct trace_writer writer = trace_writer_new(out);
	struct timeline timeline = { .sink = { trace_writer_add, &writer } };
	struct commons commons = commons_new(0);
	struct source source = { &timeline, library->name, .process = 1, .commons = &commons };
	void *decoder = library->decoder_new(build, &source);
	struct trace_end end = { .reason = "exit" };
	struct error error;

	trace_writer_add(&writer,
			 (struct event){ EVENT_START, .start = &(struct trace_start){ 0 } });
	end.time_ns = feed(library, decoder, record_bytes, data, size);
	library->cut(decoder, (struct cut){ end.time_ns, .unfinished = true });
	library->decoder_free(decoder);
	commons_free(&commons);
	trace_writer_add(&writer, (struct event){ EVENT_END, .end = &end });
	trace_writer_free(&writer);
	fclose(out);
	require_json(text, length);

	char *path = as_file(text, length);

	require(trace_read(&path, 1, (struct sink){ ignore, NULL }, &error), "%s", error.text);
	free(text);
}

#endif
