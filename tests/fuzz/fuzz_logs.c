/* An input is the kinds of a few values, and then a log record's pool, which starts with a format.
 */
#include <string.h>

#include "fuzz.h"
#include "libs/logs/build.h"
#include "libs/logs/format.h"
#include "libs/mscclpp/logs.h"
#include "util/text.h"

enum { KINDS_GIVEN = 5 };

static void require_clean(const char *text)
{
	char *copy = must(strdup(text));

	require(strcmp(text_clean(copy), text) == 0, "not text: %s", text);
	free(copy);
}

static void check_line(void *context, struct event event)
{
	(void)context;
	require(*event.log->text && strlen(event.log->text) < sizeof(struct log_text),
		"its length");
	require_clean(event.log->text);
	require_clean(event.log->source);
	require_clean(event.log->subsystem);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct log_build build;
	struct timeline timeline = { .sink.deliver = check_line };
	struct source source = { &timeline, "nccl", .process = 1 };
	struct log_record record = { 0 };
	struct log_request request;
	struct error error;

	if (size < KINDS_GIVEN + sizeof(uint64_t))
		return 0;

	size_t pool_bytes = MIN(size - KINDS_GIVEN, LOG_POOL_BYTES);
	void *decoder = mscclpp_logs_library.decoder_new(&build.base, &source);

	memcpy(record.pool, data + KINDS_GIVEN, pool_bytes);
	/* Numbers come from the end, and are shifted so that some are small. */
	for (size_t i = 0; i < LOG_MOST_VALUES; i++) {
		memcpy(&record.values[i], data + (size - sizeof(uint64_t)) / (i / 4 + 1),
		       sizeof(uint64_t));
		record.values[i] = i ? record.values[i] >> data[size - 1 - i % 8] % 64 : 0;
		record.kinds[i] = data[i % KINDS_GIVEN] % 8;
	}
	record.subsystems = record.values[1];
	record.level = data[size - 1];
	record.count = 255 - data[size - 2];
	mscclpp_logs_library.decode(decoder, &record.header,
				    offsetof(struct log_record, pool) + pool_bytes);
	mscclpp_logs_library.decoder_free(decoder);

	record.pool[LOG_POOL_BYTES - 1] = '\0';
	if (log_parse_request(record.pool, &request, &error) && request.subsystems)
		log_subsystems_named(LOG_OF_NCCL, request.subsystems);
	return 0;
}
