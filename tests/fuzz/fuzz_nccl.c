/* Records filled from a hostile target's memory must still give a trace that opens. */
#include <string.h>

#include "formats/trace_reader.h"
#include "formats/trace_writer.h"
#include "fuzz.h"
#include "libs/nccl/abi.h"
#include "libs/nccl/decoder.h"

/* An input is a version, and then a kind and a body for each record. */
enum { BODY_BYTES = sizeof(struct nccl_plan_record) - sizeof(struct record_header) };

static void ignore(void *context, struct event event)
{
	(void)context, (void)event;
}

static int64_t feed(void *decoder, const uint8_t *data, size_t size)
{
	int64_t now_ns = 0;

	for (; size > BODY_BYTES; data += 1 + BODY_BYTES, size -= 1 + BODY_BYTES) {
		struct nccl_plan_record record = { .header = { now_ns += 100 * NS_PER_MS,
							       .tid = *data >> 7,
							       .kind = *data % 16 } };

		memcpy((char *)&record + sizeof(record.header), data + 1, BODY_BYTES);
		if (record.header.kind < NCCL_RECORD_KINDS)
			nccl_decode(decoder, &record.header, sizeof(record));
		else if (*data % 2)
			nccl_decoder_tick(decoder, now_ns);
		else
			nccl_decoder_cut(decoder, (struct cut){ now_ns, .partial = true });
	}
	return now_ns;
}

static void write_trace(const uint8_t *data, size_t size, FILE *out)
{
	static const uint32_t versions[] = { 21801, 22105, 22203, 22602, 22809, 23207 };
	struct nccl_build build = { .version = versions[*data % ARRAY_SIZE(versions)] };
	struct trace_writer writer = trace_writer_new(out);
	struct timeline timeline = { .sink = { trace_writer_add, &writer } };
	struct source source = { &timeline, "nccl", .process = 1 };
	struct trace_end end = { .reason = "exit" };

	require(nccl_abi_from_table(build.version, &build.abi), "no layout");
	trace_writer_add(&writer,
			 (struct event){ EVENT_START, .start = &(struct trace_start){ 0 } });

	void *decoder = nccl_decoder_new(&build.base, &source);

	end.time_ns = feed(decoder, data + 1, size - 1);
	nccl_decoder_cut(decoder, (struct cut){ end.time_ns, .unfinished = true });
	nccl_decoder_free(decoder);
	trace_writer_add(&writer, (struct event){ EVENT_END, .end = &end });
	trace_writer_free(&writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error error;
	size_t length;
	char *text;

	if (!size)
		return 0;

	FILE *out = must(open_memstream(&text, &length));

	write_trace(data, size, out);
	fclose(out);
	require_json(text, length);

	char *path = as_file(text, length);

	require(trace_read(&path, 1, (struct sink){ ignore, NULL }, &error), "%s", error.text);
	free(text);
	return 0;
}
