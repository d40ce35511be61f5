/* One flat row for each span and log line. */
#include <inttypes.h>

#include "formats/export.h"
#include "formats/json.h"
#include "formats/trace_schema.h"

struct span_key {
	uint64_t process, id;
};

/* A proxy op and a step have no `comm` of their own. `chosen` has the spans whose children they may
 * be. */
static bool is_of_comm(struct export_input *input, const struct table *chosen,
		       const struct span *span)
{
	struct span_key parent = { span->process, span->numbers[SPAN_PARENT] };

	return export_has_comm(input, span) ||
	       (!span_has(span, SPAN_COMM) && span_has(span, SPAN_PARENT) &&
		table_get(chosen, &parent));
}

/* Children may come first, so it takes a pass for tasks and another for their proxy ops. */
static void choose_parents(struct export_input *input, struct table *chosen, bool ops)
{
	struct shelved item;
	const struct span *span = &item.span;

	for (size_t position = 0; shelf_next(&input->shelf, &position, &item);) {
		if (item.kind != EVENT_SPAN || !span_has(span, SPAN_ID))
			continue;

		bool is_task = span->category == SPAN_COLL || span->category == SPAN_P2P;

		if ((ops ? span->category == SPAN_PROXY : is_task) &&
		    is_of_comm(input, chosen, span))
			table_put(chosen,
				  &(struct span_key){ span->process, span->numbers[SPAN_ID] },
				  chosen);
	}
}

static bool is_selected(struct export_input *input, const struct table *chosen,
			const struct shelved *item)
{
	const struct selection *selection = &input->selection;

	if (item->kind == EVENT_LOG)
		return !selection->comm && item->log.time_ns >= selection->from_ns &&
		       item->log.time_ns < selection->until_ns;
	return selection_has_span(selection, &item->span) && is_of_comm(input, chosen, &item->span);
}

/* json_time() is several times slower, which shows over millions of rows. */
static void write_time(yajl_gen json, const char *key, int64_t ns)
{
	json_number(json, key, "%" PRId64 ".%03" PRId64, ns / 1000, ns % 1000);
}

static void write_origin(yajl_gen json, const struct export_input *input, uint32_t number,
			 int64_t clock, int64_t time_ns)
{
	struct export_process process = export_process_of(input, number);

	json_integer_if_known(json, "trace", clock);
	json_text_if_any(json, "host", process.host);
	json_integer_if_known(json, "pid", process.pid);
	json_integer_if_known(json, "world_rank", process.world_rank);
	json_integer_if_known(json, "epoch_us", export_epoch_us(input, clock, time_ns));
	write_time(json, "ts_us", time_ns);
}

static void write_number(yajl_gen json, const struct number_key *key, int64_t value)
{
	char hex[sizeof("0x") + 16];

	switch (key->encoding) {
	case AS_HEX_STRING:
		snprintf(hex, sizeof(hex), "0x%016" PRIx64, value);
		json_text(json, key->name, hex);
		break;
	case AS_MICROSECONDS:
		write_time(json, key->name, value);
		break;
	default:
		json_integer(json, key->name, value);
	}
}

static void write_span(yajl_gen json, const struct export_input *input, const struct span *span)
{
	const struct trace_site *site = export_site_of(input, span);

	json_text(json, "cat", category_names[span->category]);
	json_text(json, "name", span->name);
	write_origin(json, input, span->process, span->clock, span->start_ns);
	/* A trace has 0 where only the start was seen, which would skew an average. */
	if (span->end_ns > span->start_ns)
		write_time(json, "dur_us", span->end_ns - span->start_ns);
	for (enum span_word word = 0; word < SPAN_WORDS; word++)
		json_text_if_any(json, word_keys[word], span->words[word]);
	for (enum span_number number = 0; number < SPAN_NUMBERS; number++)
		if (span_has(span, number))
			write_number(json, &number_keys[number], span->numbers[number]);
	json_text_if_any(json, "shape", span->shape);
	for (size_t flag = 0; flag < SPAN_FLAGS; flag++)
		if (*((const bool *)span + flag_keys[flag].offset))
			json_flag(json, flag_keys[flag].name, true);
	if (!site)
		return;
	json_text_if_any(json, "symbol", site->symbol);
	json_text_if_any(json, "file", site->file);
	json_integer_if_known(json, "line", site->line);
	json_text_if_any(json, "object", site->object);
	json_integer_if_known(json, "offset", site->offset);
}

static void write_log(yajl_gen json, const struct export_input *input, const struct trace_log *log)
{
	json_text(json, "cat", LOG_CATEGORY);
	json_text(json, "name", log->text);
	write_origin(json, input, log->process, export_process_of(input, log->process).clock,
		     log->time_ns);
	json_text_if_any(json, "lib", log->lib);
	json_text_if_any(json, "level", log->level);
	json_text_if_any(json, "subsystem", log->subsystem);
	json_text_if_any(json, "source", log->source);
	if (log->from_memory)
		json_flag(json, "from_memory", true);
}

static void write_row(struct export_output *output, const struct export_input *input,
		      const struct shelved *item)
{
	yajl_gen json = export_row_begin(output);

	if (item->kind == EVENT_SPAN)
		write_span(json, input, &item->span);
	else
		write_log(json, input, &item->log);
	export_row_finish(output);
}

static bool write_rows(struct export_input *input, const struct table *chosen,
		       struct export_output *output, struct error *error)
{
	struct shelved item;

	for (size_t position = 0; shelf_next(&input->shelf, &position, &item);) {
		if (!is_selected(input, chosen, &item))
			continue;
		if (!output->stream && !export_begin(output, error))
			return false;
		write_row(output, input, &item);
	}
	return output->stream ? export_finish(output, error)
			      : export_fail_empty(input, "span or log line", error);
}

bool export_ndjson(struct export_input *input, struct export_output *output, struct error *error)
{
	struct table chosen = TABLE_OF(struct span_key);

	if (input->selection.comm) {
		choose_parents(input, &chosen, false);
		choose_parents(input, &chosen, true);
	}

	bool written = write_rows(input, &chosen, output, error);

	table_clear(&chosen, NULL);
	return written;
}
