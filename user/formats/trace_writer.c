#include "formats/trace_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/trace_schema.h"
#include "util/version.h"

/* Room for a span with every key, each at its longest. */
enum {
	NAME_BYTES = 256,
	LINE_BYTES = 512 + 2 * (NAME_BYTES + SHAPE_BYTES) + 48 * (SPAN_NUMBERS + SPAN_WORDS)
};

struct trace_writer trace_writer_new(FILE *out)
{
	return (struct trace_writer){ .out = out, .preamble = out, .lanes = lanes_new() };
}

void trace_writer_free(struct trace_writer *writer)
{
	lanes_free(&writer->lanes);
}

static yajl_gen open_line(FILE *out)
{
	yajl_gen json = json_new(out, false);

	json_open_object(json, NULL);
	return json;
}

/* Leaves the event's `args` open. */
static yajl_gen put_head(yajl_gen json, const char *phase, const char *name, uint32_t process,
			 uint32_t tid, int64_t time_ns)
{
	json_text(json, "ph", phase);
	json_text(json, "name", name);
	json_integer(json, "pid", process);
	json_integer(json, "tid", tid);
	if (*phase == 'i') {
		json_time(json, "ts", time_ns);
		json_text(json, "s", process ? "p" : "g");
	}
	json_open_object(json, "args");
	return json;
}

static void close_line(FILE *out, yajl_gen json, bool last)
{
	json_close_object(json);
	json_close_object(json);
	yajl_gen_free(json);
	fputs(last ? "\n]\n" : ",\n", out);
}

static yajl_gen open_event(const struct trace_writer *writer, const char *phase, const char *name,
			   uint32_t process, uint32_t tid, int64_t time_ns)
{
	return put_head(open_line(writer->preamble), phase, name, process, tid, time_ns);
}

static void close_event(const struct trace_writer *writer, yajl_gen json, bool last)
{
	close_line(writer->preamble, json, last);
}

/* `kind` is "process" or "thread". */
static void write_label(const struct trace_writer *writer, const char *kind, uint32_t process,
			uint32_t tid, const char *label)
{
	char name[32];
	yajl_gen json;

	snprintf(name, sizeof(name), "%s_name", kind);
	json = open_event(writer, "M", name, process, tid, 0);
	json_text(json, "name", label);
	close_event(writer, json, false);

	snprintf(name, sizeof(name), "%s_sort_index", kind);
	json = open_event(writer, "M", name, process, tid, 0);
	json_integer(json, "sort_index", tid ?: process);
	close_event(writer, json, false);
}

static void write_start(const struct trace_writer *writer, const struct trace_start *start)
{
	char digits[24];

	fputs("[\n", writer->preamble);

	yajl_gen json = open_event(writer, "i", TRACE_START, 0, 0, 0);

	json_integer(json, "format", TRACE_FORMAT);
	json_text(json, "version", COMMBPF_VERSION);
	snprintf(digits, sizeof(digits), "%" PRId64, start->epoch_ns);
	json_text(json, "epoch_ns", digits);
	snprintf(digits, sizeof(digits), "%" PRId64, start->monotonic_ns);
	json_text(json, "monotonic_ns", digits);
	if (start->detail < DETAILS)
		json_text(json, "detail", detail_names[start->detail]);
	if (start->stuck_after_ns)
		json_time(json, "stuck_after_us", start->stuck_after_ns);
	/* With three decimals, as a time has. */
	if (start->budget)
		json_time(json, "budget_percent", llround(start->budget * 1e5));
	close_event(writer, json, false);
}

static void put_id(yajl_gen json, const char *key, uint64_t id)
{
	char text[24];

	snprintf(text, sizeof(text), "0x%016" PRIx64, id);
	json_text(json, key, text);
}

static void put_library(yajl_gen json, const char *name_key, const struct trace_library *library)
{
	json_text(json, name_key, library->name);
	json_text_if_any(json, "version", library->version);
	json_text(json, "path", library->path);
}

static void write_process(const struct trace_writer *writer, const struct trace_process *process)
{
	yajl_gen json =
		open_event(writer, "i", TRACE_PROCESS, process->number, 0, process->time_ns);
	char rank[24] = "", label[128];

	json_text(json, "host", process->host);
	json_integer(json, "pid", process->pid);
	json_text(json, "command", process->command);
	if (process->world_rank != UNKNOWN) {
		json_integer(json, "world_rank", process->world_rank);
		snprintf(rank, sizeof(rank), "rank %d ", process->world_rank);
	}
	json_integer_if_known(json, "world_size", process->world_size ?: UNKNOWN);
	if (process->job)
		put_id(json, "job", process->job);
	if (process->slurm_job)
		json_integer(json, "slurm_job", process->slurm_job);
	json_text_if_any(json, "pod", process->pod);
	json_open_array(json, "libraries");
	for (size_t i = 0; i < process->library_count; i++) {
		json_open_object(json, NULL);
		put_library(json, "name", &process->libraries[i]);
		json_close_object(json);
	}
	json_close_array(json);
	close_event(writer, json, false);

	snprintf(label, sizeof(label), "%s[%s/%d]", rank, process->host, process->pid);
	write_label(writer, "process", process->number, 0, label);
}

static void write_attach(const struct trace_writer *writer, const struct trace_attach *attach)
{
	yajl_gen json = open_event(writer, "i", TRACE_ATTACH, attach->process, 0, attach->time_ns);

	put_library(json, "lib", &attach->library);
	json_text(json, "detail", attach->detail);
	json_text_if_any(json, "note", attach->note);
	if (attach->gap_ns != UNKNOWN)
		json_time(json, "gap_us", attach->gap_ns);
	close_event(writer, json, false);
}

/* A budget makes any number of windows, so those age with the spans. */
static void write_window(const struct trace_writer *writer, const struct trace_window *window)
{
	bool ages = window->process && strcmp(window->reason, REASON_BUDGET) == 0;
	FILE *out = ages ? writer->out : writer->preamble;
	yajl_gen json =
		put_head(open_line(out), "i", TRACE_WINDOW, window->process, 0, window->from_ns);

	json_time(json, "from_us", window->from_ns);
	json_time(json, "until_us", window->until_ns);
	if (window->process) {
		json_text(json, "lib", window->lib);
		json_text(json, "detail", window->detail);
		json_text(json, "reason", window->reason);
	}
	close_line(out, json, false);
}

/* An idle job adds nothing to its trace. */
static void write_cost(const struct trace_writer *writer, const struct trace_cost *cost)
{
	if (!cost->hits)
		return;

	yajl_gen json =
		put_head(open_line(writer->out), "i", TRACE_COST, cost->process, 0, cost->from_ns);

	json_text(json, "lib", cost->lib);
	json_time(json, "interval_us", cost->until_ns - cost->from_ns);
	json_time(json, "live_us", cost->live_ns);
	json_integer(json, "hits", cost->hits);
	json_time(json, "cost_us", cost->cost_ns);
	close_line(writer->out, json, false);
}

static void write_warning(const struct trace_writer *writer, const struct trace_warning *warning)
{
	yajl_gen json = open_event(writer, "i", TRACE_WARNING, 0, 0, warning->time_ns);

	json_text(json, "message", warning->message);
	close_event(writer, json, false);
}

static void write_comm(const struct trace_writer *writer, const struct trace_comm *comm)
{
	yajl_gen json = open_event(writer, "i", TRACE_COMM, comm->process, 0, comm->time_ns);

	json_text(json, "lib", comm->lib);
	put_id(json, "comm", comm->comm);
	json_integer(json, "rank", comm->rank);
	json_integer(json, "nranks", comm->nranks);
	json_text_if_any(json, "name", comm->name);
	json_integer_if_known(json, "device", comm->device);
	if (comm->has_node)
		json_integer(json, "node", comm->node);
	json_text_if_any(json, "bus_id", comm->bus_id);
	close_event(writer, json, false);
}

static void write_site(const struct trace_writer *writer, const struct trace_site *site)
{
	yajl_gen json = open_event(writer, "i", TRACE_SITE, site->process, 0, site->time_ns);

	json_integer(json, "site", site->id);
	json_text_if_any(json, "symbol", site->symbol);
	json_text_if_any(json, "file", site->file);
	json_integer_if_known(json, "line", site->line);
	json_text_if_any(json, "object", site->object);
	json_integer_if_known(json, "offset", site->offset);
	close_event(writer, json, false);
}

void trace_put_state(yajl_gen json, const struct trace_state *state)
{
	const char *members = (const char *)state;

	json_text(json, "lib", state->lib);
	json_text(json, "subject", subject_names[state->subject]);
	if (state->has_comm)
		put_id(json, "comm", state->comm);
	for (size_t i = 0; i < STATE_TEXTS; i++)
		json_text_if_any(json, state_text_keys[i].name,
				 members + state_text_keys[i].offset);
	for (size_t i = 0; i < STATE_NUMBERS; i++)
		json_integer_if_known(json, state_number_keys[i].name,
				      *(const int64_t *)(members + state_number_keys[i].offset));
	if (state->launched_by_op[0] != UNKNOWN) {
		json_open_object(json, LAUNCHED_BY_OP);
		for (size_t op = 0; op < COUNTED_OPS; op++)
			json_integer_if_known(json, counted_op_names[op],
					      state->launched_by_op[op]);
		json_close_object(json);
	}
	if (state->subject == SUBJECT_PROCESS)
		json_flag(json, "complete", state->complete);
	if (state->one_host)
		json_flag(json, "one_host", true);
	if (state->moved)
		json_flag(json, "moved", true);
	if (state->stalled_ns != UNKNOWN)
		json_time(json, "stalled_us", state->stalled_ns);
}

static void write_state(const struct trace_writer *writer, const struct trace_state *state)
{
	yajl_gen json = open_event(writer, "i", TRACE_STATE, state->process, 0, state->time_ns);

	trace_put_state(json, state);
	close_event(writer, json, false);
}

/* There can be any number of these, so they age with the spans. */
static void write_log(struct trace_writer *writer, const struct trace_log *log)
{
	yajl_gen json = open_line(writer->out);

	json_text(json, "cat", LOG_CATEGORY);
	put_head(json, "i", log->text, log->process, 0, log->time_ns);
	json_text(json, "lib", log->lib);
	json_text_if_any(json, "level", log->level);
	json_text_if_any(json, "subsystem", log->subsystem);
	json_text_if_any(json, "source", log->source);
	if (log->from_memory)
		json_flag(json, "from_memory", true);
	close_line(writer->out, json, false);
	writer->latest_ns = MAX(writer->latest_ns, log->time_ns);
}

static void put_end(yajl_gen json, const struct trace_end *end)
{
	if (end->from_ns)
		json_time(json, "from_us", end->from_ns);
	json_text(json, "reason", end->reason);
	json_integer(json, "records", end->records);
	json_integer(json, "lost", end->lost);
	for (size_t cause = 0; cause < LOSSES; cause++)
		json_integer(json, loss_names[cause], end->lost_by_cause[cause]);
}

static void write_end(const struct trace_writer *writer, const struct trace_end *end)
{
	write_window(writer,
		     &(struct trace_window){ .from_ns = end->from_ns, .until_ns = end->time_ns });

	yajl_gen json = open_event(writer, "i", TRACE_END, 0, 0, end->time_ns);

	put_end(json, end);
	if (end->inputs) {
		json_integer(json, "inputs", end->inputs);
		json_integer(json, "cut_short", end->cut_short);
	}
	close_event(writer, json, true);
}

void trace_write_input(const struct trace_writer *writer, size_t number,
		       const struct trace_end *end)
{
	yajl_gen json = open_event(writer, "i", TRACE_INPUT, 0, 0, end->began_ns);

	json_integer(json, "input", number);
	if (end->reason) {
		json_time(json, "until_us", end->time_ns);
		put_end(json, end);
	}
	close_event(writer, json, false);
}

void trace_write_lane(const struct trace_writer *writer, uint32_t process, uint32_t tid,
		      const char *label)
{
	write_label(writer, "thread", process, tid, label);
}

void trace_write_profile(const struct trace_writer *writer, uint32_t process, uint32_t beside,
			 const char *label)
{
	yajl_gen json = open_event(writer, "i", TRACE_PROFILE, process, 0, 0);

	if (beside)
		json_integer(json, "beside", beside);
	close_event(writer, json, false);
	write_label(writer, "process", process, 0, label);
}

/*
 * Spans are nearly all of a trace and must be written as fast as the job makes them, so they
 * bypass yajl and printf. Each of these returns the end of what it wrote.
 */

char *trace_put_integer(char *at, int64_t value)
{
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
	char digits[20], *first = digits + sizeof(digits);

	if (value < 0)
		*at++ = '-';
	do
		*--first = '0' + rest % 10;
	while (rest /= 10);
	return mempcpy(at, first, digits + sizeof(digits) - first);
}

char *trace_put_time(char *at, int64_t ns)
{
	ns = MAX(ns, 0);
	at = trace_put_integer(at, ns / 1000);
	trace_put_integer(at, 1000 + ns % 1000);
	*at = '.';
	return at + 4;
}

static char *put_hex_string(char *at, uint64_t value, int least_digits)
{
	int digits = MAX(least_digits, 16 - __builtin_clzll(value | 1) / 4);

	at = stpcpy(at, "\"0x");
	while (digits--)
		*at++ = "0123456789abcdef"[value >> 4 * digits & 0xf];
	return stpcpy(at, "\"");
}

/* The model's text has no control characters. */
static char *put_string(char *at, const char *text, size_t most)
{
	*at++ = '"';
	for (; *text && most; most--) {
		if (*text == '"' || *text == '\\')
			*at++ = '\\';
		*at++ = *text++;
	}
	return stpcpy(at, "\"");
}

static char *put_key(char *at, const char *key)
{
	return stpcpy(stpcpy(stpcpy(at, "\""), key), "\":");
}

static char *put_arguments(char *at, const struct span *span)
{
	for (uint32_t left = span->known; left; left &= left - 1) {
		const struct number_key *key = &number_keys[__builtin_ctz(left)];
		int64_t value = span->numbers[__builtin_ctz(left)];

		at = put_key(at, key->name);
		at = key->encoding == AS_INTEGER      ? trace_put_integer(at, value)
		     : key->encoding == AS_HEX_STRING ? put_hex_string(at, value, 16)
						      : trace_put_time(at, value);
		*at++ = ',';
	}
	for (size_t word = 0; word < SPAN_WORDS; word++)
		if (span->words[word]) {
			at = put_string(put_key(at, word_keys[word]), span->words[word],
					WORD_BYTES);
			*at++ = ',';
		}
	for (const struct flag_key *key = flag_keys; key < flag_keys + SPAN_FLAGS; key++)
		if (*((const bool *)span + key->offset))
			at = stpcpy(put_key(at, key->name), "true,");
	if (span->shape)
		at = stpcpy(put_string(put_key(at, "shape"), span->shape, SHAPE_BYTES), ",");
	/* Every span has an id, so there is a last comma to drop. */
	return at - 1;
}

/* The arrow from a call to the tasks that it became. */
static char *put_flow(char *at, const struct span *span)
{
	if (!span->place.has_arrow)
		return at;
	if (span->category == SPAN_API)
		return put_hex_string(stpcpy(at, ",\"flow_out\":true,\"bind_id\":"),
				      span->numbers[SPAN_ID], 1);
	if (span_has(span, SPAN_CALL))
		return put_hex_string(stpcpy(at, ",\"flow_in\":true,\"bind_id\":"),
				      span->numbers[SPAN_CALL], 1);
	return at;
}

static void write_span(struct trace_writer *writer, const struct span *span)
{
	char line[LINE_BYTES], lane_name[LANE_NAME_BYTES], *at = line;
	uint32_t tid = lanes_place(&writer->lanes, span, lane_name);

	if (*lane_name)
		write_label(writer, "thread", span->process, tid, lane_name);
	at = stpcpy(stpcpy(at, "{\"ph\":\"X\",\"cat\":\""), category_names[span->category]);
	at = put_string(stpcpy(at, "\",\"name\":"), span->name, NAME_BYTES);
	at = trace_put_integer(stpcpy(at, ",\"pid\":"), span->process);
	at = trace_put_integer(stpcpy(at, ",\"tid\":"), tid);
	at = trace_put_time(stpcpy(at, ",\"ts\":"), span->start_ns);
	at = trace_put_time(stpcpy(at, ",\"dur\":"), span->end_ns - span->start_ns);
	at = put_flow(at, span);
	at = put_arguments(stpcpy(at, ",\"args\":{"), span);
	at = stpcpy(at, "}},\n");
	fwrite_unlocked(line, 1, at - line, writer->out);
	writer->spans++;
	writer->latest_ns = MAX(writer->latest_ns, span->end_ns);
}

void trace_writer_add(void *writer, struct event event)
{
	switch (event.kind) {
	case EVENT_START:
		write_start(writer, event.start);
		break;
	case EVENT_PROCESS:
		write_process(writer, event.process);
		break;
	case EVENT_ATTACH:
		write_attach(writer, event.attach);
		break;
	case EVENT_WINDOW:
		write_window(writer, event.window);
		break;
	case EVENT_COST:
		write_cost(writer, event.cost);
		break;
	case EVENT_WARNING:
		write_warning(writer, event.warning);
		break;
	case EVENT_COMM:
		write_comm(writer, event.comm);
		break;
	case EVENT_SITE:
		write_site(writer, event.site);
		break;
	case EVENT_LOG:
		write_log(writer, event.log);
		break;
	case EVENT_STATE:
		write_state(writer, event.state);
		break;
	case EVENT_SPAN:
		write_span(writer, event.span);
		break;
	case EVENT_END:
		write_end(writer, event.end);
		break;
	}
}
