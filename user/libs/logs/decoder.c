#include "libs/logs/decoder.h"

#include <stdio.h>
#include <string.h>

#include "libs/logs/build.h"
#include "libs/logs/format.h"
#include "util/text.h"

struct decoder {
	enum log_dialect dialect;
	const struct source *source;
};

void *log_decoder_new(const struct build *build, struct source *source)
{
	struct decoder *decoder = NEW(struct decoder);

	*decoder = (struct decoder){ ((const struct log_build *)build)->dialect, source };
	return decoder;
}

/* A message can have several lines. Tabs become spaces, since a trace holds no control codes. */
static void deliver_lines(const struct source *source, struct trace_log *log, struct log_text *text)
{
	char *rest;

	for (char *at = text->text; at < text->text + text->length; at++)
		if (*at == '\t' || !*at)
			*at = *at ? ' ' : '?';
	for (char *line = strtok_r(text->text, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		log->text = text_clean(line);
		sink_deliver(&source->timeline->sink, (struct event){ EVENT_LOG, .log = log });
	}
}

bool log_decode(void *context, const struct record_header *header, size_t bytes)
{
	const struct decoder *decoder = context;
	const struct source *source = decoder->source;
	struct log_record record = { 0 };
	char place[LOG_STRING_BYTES + 16] = "";
	struct log_text text;

	memcpy(&record, header, MIN(bytes, sizeof(record)));
	record.pool[LOG_POOL_BYTES - 1] = '\0';
	if (log_string(&record, LOG_SOURCE))
		snprintf(place, sizeof(place), "%.*s:%d", LOG_STRING_BYTES,
			 log_string(&record, LOG_SOURCE), (int)record.line);

	struct log_subsystem_text subsystems =
		log_name_subsystems(decoder->dialect, record.subsystems);
	struct trace_log log = {
		.process = source->process,
		.time_ns = header->time_ns - source->timeline->origin_ns,
		.lib = source->lib,
		.level = record.level < LOG_LEVELS ? log_level_names[record.level] : "",
		.subsystem = subsystems.text,
		.source = text_clean(place),
	};

	log_format(&record, &text);
	deliver_lines(source, &log, &text);
	return true;
}

/* A line is whole in one record, so nothing is ever open. */
void log_decoder_cut(void *decoder, struct cut cut)
{
	(void)decoder, (void)cut;
}

void log_decoder_free(void *decoder)
{
	free(decoder);
}
