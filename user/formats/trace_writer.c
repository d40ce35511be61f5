#include "formats/trace_writer.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/trace_schema.h"
#include "util/octets.h"
#include "util/version.h"

/* Room for a span with every key, each at its longest. */
enum {
	NAME_BYTES = 256,
	LINE_BYTES = 512 + 2 * (NAME_BYTES + SHAPE_BYTES) + 48 * (SPAN_NUMBERS + SPAN_WORDS)
};

/* Text of a span's line, padded because a copy of a fixed size needs no call. */
struct piece {
	char text[31];
	uint8_t length;
};

static struct {
	struct piece categories[SPAN_CATEGORIES];
	struct piece numbers[SPAN_NUMBERS], words[SPAN_WORDS], flags[SPAN_FLAGS];
} pieces;

static void quote(struct piece *piece, const char *name, const char *after)
{
	piece->length = snprintf(piece->text, sizeof(piece->text), "\"%s\"%s", name, after);
	assert(piece->length < sizeof(piece->text));
}

static void make_pieces(void)
{
	for (size_t i = 0; i < SPAN_CATEGORIES; i++)
		quote(&pieces.categories[i], category_names[i], "");
	for (size_t i = 0; i < SPAN_NUMBERS; i++)
		quote(&pieces.numbers[i], number_keys[i].name, ":");
	for (size_t i = 0; i < SPAN_WORDS; i++)
		quote(&pieces.words[i], word_keys[i], ":");
	for (size_t i = 0; i < SPAN_FLAGS; i++)
		quote(&pieces.flags[i], flag_keys[i].name, ":true,");
}

struct trace_writer trace_writer_new(FILE *out)
{
	if (!pieces.categories->length)
		make_pieces();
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
	bool ages = window->process && window_ends_for_budget(window);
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
	if (!cost->hits && !cost->cost_ns && !cost->is_last)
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
 * bypass yajl and printf. Each of these returns the end of what it wrote, and may have spoilt
 * some bytes after that.
 */

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

/* One in each byte, the first in the lowest. It splits all the halves, then all the pairs, at once.
 */
static inline uint64_t eight_digits(uint32_t value)
{
	uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t hundreds = fours * 10486 >> 20 & UINT64_C(0x0000007f0000007f);
	uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
	uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000f000f000f000f);

	return tens | (pairs - 10 * tens) << 8;
}

enum { NINE_DIGITS = 100000000 };

static char *put_digits(char *at, uint64_t value)
{
	if (value >= NINE_DIGITS)
		return octet_put(put_digits(at, value / NINE_DIGITS),
				 eight_digits(value % NINE_DIGITS) + EACH_BYTE('0'), 8);

	uint64_t digits = eight_digits(value);
	unsigned zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;

	return octet_put(at, (digits + EACH_BYTE('0')) >> 8 * zeros, 8 - zeros);
}

static inline char *put_integer(char *at, int64_t value)
{
	if ((uint64_t)value < 10) {
		*at = '0' + value;
		return at + 1;
	}
	*at = '-';
	return value < 0 ? put_digits(at + 1, -(uint64_t)value) : put_digits(at, value);
}

char *trace_put_integer(char *at, int64_t value)
{
	return put_integer(at, value);
}

char *trace_put_time(char *at, int64_t ns)
{
	uint64_t whole = (uint64_t)MAX(ns, 0) / 1000;
	unsigned thousandths = MAX(ns, 0) - 1000 * whole;

	at = put_integer(at, whole);
	at[0] = '.';
	at[1] = '0' + thousandths / 100;
	at[2] = '0' + thousandths / 10 % 10;
	at[3] = '0' + thousandths % 10;
	return at + 4;
}

/* The last `count` of its eight digits. */
static inline char *put_hex(char *at, uint32_t value, int count)
{
	uint64_t digits = value >> 16 | (uint64_t)(value & 0xffff) << 32;

	digits = (digits >> 8 | digits << 16) & UINT64_C(0x00ff00ff00ff00ff);
	digits = (digits >> 4 | digits << 8) & EACH_BYTE(0xf);

	uint64_t letters = (digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);

	digits += EACH_BYTE('0') + letters * ('a' - '0' - 10);
	return octet_put(at, digits >> 8 * (8 - count), count);
}

static inline char *put_hex_string(char *at, uint64_t value, int least_digits)
{
	int digits = MAX(least_digits, 16 - __builtin_clzll(value | 1) / 4);

	at = PUT(at, "\"0x");
	if (digits > 8)
		at = put_hex(at, value >> 32, digits - 8);
	return PUT(put_hex(at, value, MIN(digits, 8)), "\"");
}

/* The model's text has no control characters. */
static inline char *put_string(char *at, const char *text, size_t most)
{
	*at++ = '"';
	for (size_t i = 0; i < most; i++) {
		unsigned char byte = text[i];

		/* Most bytes are small letters, and take just this test. */
		if (byte <= '\\') {
			if (!byte)
				break;
			if (byte == '"' || byte == '\\')
				*at++ = '\\';
		}
		*at++ = byte;
	}
	return PUT(at, "\"");
}

static char *put_piece(char *at, const struct piece *piece)
{
	return (char *)memcpy(at, piece, sizeof(*piece)) + piece->length;
}

static char *put_arguments(char *at, const struct span *span)
{
	for (uint32_t left = span->known; left; left &= left - 1) {
		size_t number = __builtin_ctz(left);
		enum encoding encoding = number_keys[number].encoding;
		int64_t value = span->numbers[number];

		at = put_piece(at, &pieces.numbers[number]);
		at = encoding == AS_INTEGER	 ? put_integer(at, value)
		     : encoding == AS_HEX_STRING ? put_hex_string(at, value, 16)
						 : trace_put_time(at, value);
		*at++ = ',';
	}
	for (size_t word = 0; word < SPAN_WORDS; word++)
		if (span->words[word]) {
			at = put_string(put_piece(at, &pieces.words[word]), span->words[word],
					WORD_BYTES);
			*at++ = ',';
		}
	for (size_t flag = 0; flag < SPAN_FLAGS; flag++)
		if (*((const bool *)span + flag_keys[flag].offset))
			at = put_piece(at, &pieces.flags[flag]);
	if (span->shape)
		at = PUT(put_string(PUT(at, "\"shape\":"), span->shape, SHAPE_BYTES), ",");
	/* Every span has an id, so there is a last comma to drop. */
	return at - 1;
}

/* The arrow from a call to the tasks that it became. */
static char *put_flow(char *at, const struct span *span)
{
	if (!span->place.has_arrow)
		return at;
	if (span->category == SPAN_API)
		return put_hex_string(PUT(at, ",\"flow_out\":true,\"bind_id\":"),
				      span->numbers[SPAN_ID], 1);
	if (span_has(span, SPAN_CALL))
		return put_hex_string(PUT(at, ",\"flow_in\":true,\"bind_id\":"),
				      span->numbers[SPAN_CALL], 1);
	return at;
}

static void write_span(struct trace_writer *writer, const struct span *span)
{
	char line[LINE_BYTES], lane_name[LANE_NAME_BYTES], *at = line;
	uint32_t tid = lanes_place(&writer->lanes, span, lane_name);

	if (*lane_name)
		write_label(writer, "thread", span->process, tid, lane_name);
	at = put_piece(PUT(at, "{\"ph\":\"X\",\"cat\":"), &pieces.categories[span->category]);
	at = put_string(PUT(at, ",\"name\":"), span->name, NAME_BYTES);
	at = put_integer(PUT(at, ",\"pid\":"), span->process);
	at = put_integer(PUT(at, ",\"tid\":"), tid);
	at = trace_put_time(PUT(at, ",\"ts\":"), span->start_ns);
	at = trace_put_time(PUT(at, ",\"dur\":"), span->end_ns - span->start_ns);
	at = put_flow(at, span);
	at = put_arguments(PUT(at, ",\"args\":{"), span);
	at = PUT(at, "}},\n");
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
