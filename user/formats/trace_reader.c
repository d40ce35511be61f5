#include "formats/trace_reader.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/json_events.h"
#include "formats/trace_schema.h"
#include "util/table.h"
#include "util/text.h"

/* clang-format off */
#define OTHER_FIELDS(X) \
	X(PHASE, "ph", false) X(NAME, "name", false) X(CATEGORY, "cat", false) \
	X(PROCESS, "pid", false) X(TIME, "ts", false) X(DURATION, "dur", false) \
	X(SHAPE, "shape", true) X(NOTE, "note", true) X(COMM_NAME, "name", true) \
	X(FORMAT, "format", true) X(DETAIL, "detail", true) \
	X(EPOCH, "epoch_ns", true) X(MONOTONIC, "monotonic_ns", true) \
	X(HOST, "host", true) X(PID, "pid", true) X(COMMAND, "command", true) \
	X(WORLD_RANK, "world_rank", true) X(DEVICE, "device", true) X(BUS_ID, "bus_id", true) \
	X(NODE, "node", true) \
	X(REASON, "reason", true) X(LOST, "lost", true) X(RECORDS, "records", true) \
	X(FROM, "from_us", true) X(UNTIL, "until_us", true) X(GAP, "gap_us", true) \
	X(VERSION, "version", true) X(PATH, "path", true) X(MESSAGE, "message", true) \
	X(SYMBOL, "symbol", true) X(FILE_NAME, "file", true) X(LINE, "line", true) \
	X(OBJECT, "object", true) X(OFFSET, "offset", true) \
	X(LEVEL, "level", true) X(SUBSYSTEM, "subsystem", true) X(SOURCE, "source", true) \
	X(STUCK_AFTER, "stuck_after_us", true) X(FROM_MEMORY, "from_memory", true) \
	X(INPUT, "input", true) X(INPUTS, "inputs", true) X(REFERENCE, "clock_reference", true) \
	X(CLOCK_OFFSET, "clock_offset_us", true) X(CLOCK_DRIFT, "clock_drift_ppm", true) \
	X(CLOCK_ERROR, "clock_error_us", true) \
	X(JOB, "job", true) X(WORLD_SIZE, "world_size", true) X(SUBJECT, "subject", true) \
	X(COMPLETE, "complete", true) X(MOVED, "moved", true) X(STALLED, "stalled_us", true) \
	X(ONE_HOST, "one_host", true) X(SLURM_JOB, "slurm_job", true) X(POD, "pod", true) \
	X(BUDGET, "budget_percent", true) X(INTERVAL, "interval_us", true) \
	X(LIVE, "live_us", true) X(HITS, "hits", true) X(COST, "cost_us", true)

enum field {
#define X(name, key, in_args) name,
	OTHER_FIELDS(X)
#undef X
	NUMBERS,
	WORDS = NUMBERS + SPAN_NUMBERS,
	FLAGS = WORDS + SPAN_WORDS,
	LOSS_CAUSES = FLAGS + SPAN_FLAGS,
	OP_COUNTS = LOSS_CAUSES + LOSSES,
	STATE_KEYS = OP_COUNTS + COUNTED_OPS,
	FIELDS = STATE_KEYS + STATE_NUMBERS + STATE_TEXTS
};
/* clang-format on */

struct stored_process {
	uint32_t number, clock;
};

/* A merged trace is delivered as the traces that went into it. The first has the file's clock. */
struct merged_input {
	struct trace_end end; /* with no reason if it was cut short */
	char reason[WORD_BYTES];
};

struct reader {
	struct sink sink;
	const struct trace_copier *copier; /* or NULL */
	struct json_field fields[FIELDS];
	size_t field_count;
	enum field state_numbers[STATE_NUMBERS], state_texts[STATE_TEXTS];
	uint32_t process_count, clock_count;

	/* Of the current trace: */
	struct table processes, inputs;
	uint32_t clock;
	struct trace_start start;
	bool started, merge_ended;

	/* The getters below note the event's first bad field here, and go on. */
	const struct json_field *bad_field;
	const char *expected;
};

static int64_t reject(struct reader *reader, const struct json_field *field, const char *expected)
{
	if (!reader->bad_field) {
		reader->bad_field = field;
		reader->expected = expected;
	}
	return 0;
}

static bool has(const struct reader *reader, enum field field)
{
	return reader->fields[field].type != JSON_ABSENT;
}

static const char *text_of(const struct reader *reader, enum field field)
{
	return json_to_text(&reader->fields[field]);
}

static int64_t get_integer(struct reader *reader, enum field index, int64_t least, int64_t most)
{
	const struct json_field *field = &reader->fields[index];
	int64_t value;

	if (json_to_integer(field, &value) && value >= least && value <= most)
		return value;
	return reject(reader, field, "a whole number in range");
}

static int64_t get_optional(struct reader *reader, enum field index, int64_t most, int64_t absent)
{
	return has(reader, index) ? get_integer(reader, index, 0, most) : absent;
}

static int64_t get_time_ns(struct reader *reader, enum field index)
{
	int64_t ns;

	if (json_to_ns(&reader->fields[index], &ns) && ns >= 0 && ns <= LONGEST_NS)
		return ns;
	return reject(reader, &reader->fields[index], "a time in microseconds");
}

static uint64_t get_hex(struct reader *reader, enum field index)
{
	uint64_t value;

	if (text_to_hex(text_of(reader, index), &value))
		return value;
	return reject(reader, &reader->fields[index], "a hex string such as \"0x1f\"");
}

static inline const char *get_word(struct reader *reader, enum field index)
{
	const char *word = text_of(reader, index);
	size_t length = *word ? text_word_length(word) : 0;

	if (length && length < WORD_BYTES && !word[length])
		return word;
	if (has(reader, index))
		reject(reader, &reader->fields[index], "a short word");
	return NULL;
}

static bool get_flag(struct reader *reader, enum field index)
{
	enum json_type type = reader->fields[index].type;

	if (type != JSON_ABSENT && type != JSON_TRUE && type != JSON_FALSE)
		reject(reader, &reader->fields[index], "true or false");
	return type == JSON_TRUE;
}

static struct stored_process *get_stored_process(struct reader *reader)
{
	uint64_t stored = get_integer(reader, PROCESS, 0, UINT32_MAX);
	struct stored_process *process =
		table_obtain(&reader->processes, &stored, sizeof(*process));

	if (!process->number)
		*process = (struct stored_process){ ++reader->process_count, reader->clock };
	return process;
}

static uint32_t get_process(struct reader *reader)
{
	return get_stored_process(reader)->number;
}

static struct merged_input *get_input(struct reader *reader, enum field index)
{
	uint64_t number = get_integer(reader, index, 1, UINT32_MAX);
	struct merged_input *input = table_get(&reader->inputs, &number);

	if (!input) {
		input = table_obtain(&reader->inputs, &number, sizeof(*input));
		input->end.clock = number == 1 ? reader->clock : ++reader->clock_count;
	}
	return input;
}

/* Returns `count` if it is not there. */
static size_t index_of(const char *name, const char *const *names, size_t count)
{
	size_t index = 0;

	while (index < count && (*names[index] != *name || strcmp(names[index], name) != 0))
		index++;
	return index;
}

static void deliver(const struct reader *reader, struct event event)
{
	if (!reader->bad_field)
		sink_deliver(&reader->sink, event);
}

static int64_t get_span_number(struct reader *reader, enum span_number number)
{
	enum field field = NUMBERS + number;

	switch (number_keys[number].encoding) {
	case AS_HEX_STRING:
		return get_hex(reader, field);
	case AS_MICROSECONDS:
		return get_time_ns(reader, field);
	default:
		/* A call is recorded before the library has checked its root or peer. */
		return get_integer(reader, field,
				   number == SPAN_ROOT || number == SPAN_PEER ? INT_MIN : 0,
				   INT64_MAX);
	}
}

/* A bit for each of these fields. A branch for each would often be mispredicted. */
static inline uint64_t those_present(const struct reader *reader, enum field first, size_t count)
{
	uint64_t bits = 0;

#pragma GCC unroll 64
	for (size_t i = 1; i <= count; i++)
		bits = 2 * bits + has(reader, first + count - i);
	return bits;
}

static void read_span(struct reader *reader)
{
	struct span span = {
		.category = index_of(text_of(reader, CATEGORY), category_names, SPAN_CATEGORIES),
		.name = text_of(reader, NAME),
	};

	/* Anything else is another tool's, or a later commbpf's. */
	if (span.category == SPAN_CATEGORIES || !has(reader, WORDS + SPAN_LIB))
		return;

	const struct stored_process *process = get_stored_process(reader);

	span.process = process->number;
	span.clock = process->clock;
	span.start_ns = get_time_ns(reader, TIME);
	span.end_ns = span.start_ns + get_time_ns(reader, DURATION);
	span.shape = has(reader, SHAPE) ? text_of(reader, SHAPE) : NULL;
	for (uint64_t left = those_present(reader, FLAGS, SPAN_FLAGS); left; left &= left - 1) {
		size_t flag = __builtin_ctzll(left);

		*((bool *)&span + flag_keys[flag].offset) = get_flag(reader, FLAGS + flag);
	}
	for (uint64_t left = those_present(reader, NUMBERS, SPAN_NUMBERS); left; left &= left - 1) {
		enum span_number number = __builtin_ctzll(left);

		span_set(&span, number, get_span_number(reader, number));
	}
	for (enum span_word word = 0; word < SPAN_WORDS; word++)
		span.words[word] = get_word(reader, WORDS + word);
	deliver(reader, (struct event){ EVENT_SPAN, .span = &span });
}

/* With three decimals, as a time has. */
static double get_signed(struct reader *reader, enum field index, double most)
{
	int64_t thousandths = 0;

	if (has(reader, index) &&
	    (!json_to_ns(&reader->fields[index], &thousandths) || llabs(thousandths) > 1000 * most))
		return reject(reader, &reader->fields[index], "a number in range");
	return thousandths / 1000.0;
}

static bool read_start(struct reader *reader, struct error *error)
{
	int format = get_integer(reader, FORMAT, 1, INT_MAX);
	struct trace_start start = {
		.epoch_ns = strtoll(text_of(reader, EPOCH), NULL, 10),
		.monotonic_ns = strtoll(text_of(reader, MONOTONIC), NULL, 10),
		.detail = index_of(text_of(reader, DETAIL), detail_names, DETAILS),
		.stuck_after_ns = has(reader, STUCK_AFTER) ? get_time_ns(reader, STUCK_AFTER) : 0,
		.budget = MAX(get_signed(reader, BUDGET, 100), 0) / 100,
		.clock = reader->clock,
	};

	if (format > TRACE_FORMAT)
		return fail(error,
			    "is in format %d, and this commbpf reads up to %d; use a newer one",
			    format, TRACE_FORMAT);
	reader->started = true;
	reader->start = start;
	deliver(reader, (struct event){ EVENT_START, .start = &start });
	return true;
}

static struct clock_correction get_correction(struct reader *reader)
{
	const double most_ppm = 1e5;
	bool has_reference = has(reader, REFERENCE);

	return (struct clock_correction){
		.offset_ns = 1000 * get_signed(reader, CLOCK_OFFSET, (double)LONGEST_NS / 1e3),
		.drift = get_signed(reader, CLOCK_DRIFT, most_ppm) / 1e6,
		.has_reference = has_reference,
		.reference = has_reference ? get_input(reader, REFERENCE)->end.clock : 0,
		.error_ns = has_reference ? get_time_ns(reader, CLOCK_ERROR) : 0,
	};
}

static void read_process(struct reader *reader)
{
	struct stored_process *stored = get_stored_process(reader);

	if (has(reader, INPUT))
		stored->clock = get_input(reader, INPUT)->end.clock;

	struct trace_process process = {
		.number = stored->number,
		.pid = get_integer(reader, PID, 0, INT_MAX),
		.world_rank = get_optional(reader, WORLD_RANK, INT_MAX, UNKNOWN),
		.world_size = get_optional(reader, WORLD_SIZE, INT_MAX, UNKNOWN),
		.job = has(reader, JOB) ? get_hex(reader, JOB) : 0,
		.slurm_job = get_optional(reader, SLURM_JOB, UINT32_MAX, 0),
		.host = text_of(reader, HOST),
		.command = text_of(reader, COMMAND),
		.pod = text_of(reader, POD),
		.clock = stored->clock,
		.stored_number = get_integer(reader, PROCESS, 0, UINT32_MAX),
		.correction = get_correction(reader),
	};

	deliver(reader, (struct event){ EVENT_PROCESS, .process = &process });
}

static void read_attach(struct reader *reader)
{
	struct trace_attach attach = {
		.process = get_process(reader),
		.time_ns = get_time_ns(reader, TIME),
		.library = { text_of(reader, WORDS + SPAN_LIB), text_of(reader, VERSION),
			     text_of(reader, PATH) },
		.detail = text_of(reader, DETAIL),
		.note = text_of(reader, NOTE),
		.gap_ns = has(reader, GAP) ? get_time_ns(reader, GAP) : UNKNOWN,
	};

	deliver(reader, (struct event){ EVENT_ATTACH, .attach = &attach });
}

/* The window of the whole trace says what its end does. */
static void read_window(struct reader *reader)
{
	if (!has(reader, WORDS + SPAN_LIB))
		return;

	struct trace_window window = {
		.process = get_process(reader),
		.from_ns = get_time_ns(reader, FROM),
		.until_ns = get_time_ns(reader, UNTIL),
		.lib = text_of(reader, WORDS + SPAN_LIB),
		.detail = text_of(reader, DETAIL),
		.reason = text_of(reader, REASON),
	};

	deliver(reader, (struct event){ EVENT_WINDOW, .window = &window });
}

static void read_cost(struct reader *reader)
{
	struct trace_cost cost = {
		.process = get_process(reader),
		.lib = get_word(reader, WORDS + SPAN_LIB) ?: "",
		.from_ns = get_time_ns(reader, TIME),
		.live_ns = get_time_ns(reader, LIVE),
		.hits = get_integer(reader, HITS, 0, TRACE_MOST_COUNT),
		.cost_ns = get_time_ns(reader, COST),
	};

	cost.until_ns = cost.from_ns + get_time_ns(reader, INTERVAL);
	deliver(reader, (struct event){ EVENT_COST, .cost = &cost });
}

static void read_warning(struct reader *reader)
{
	struct trace_warning warning = { get_time_ns(reader, TIME), text_of(reader, MESSAGE) };

	deliver(reader, (struct event){ EVENT_WARNING, .warning = &warning });
}

static void read_comm(struct reader *reader)
{
	struct trace_comm comm = {
		.process = get_process(reader),
		.time_ns = get_time_ns(reader, TIME),
		.lib = get_word(reader, WORDS + SPAN_LIB) ?: "",
		.comm = get_hex(reader, NUMBERS + SPAN_COMM),
		.rank = get_integer(reader, NUMBERS + SPAN_RANK, 0, INT_MAX),
		.nranks = get_integer(reader, NUMBERS + SPAN_NRANKS, 0, INT_MAX),
		.device = get_optional(reader, DEVICE, INT_MAX, UNKNOWN),
		.node = get_optional(reader, NODE, INT_MAX, 0),
		.has_node = has(reader, NODE),
	};

	text_copy(comm.name, sizeof(comm.name), text_of(reader, COMM_NAME),
		  strlen(text_of(reader, COMM_NAME)));
	text_copy(comm.bus_id, sizeof(comm.bus_id), text_of(reader, BUS_ID),
		  strlen(text_of(reader, BUS_ID)));
	deliver(reader, (struct event){ EVENT_COMM, .comm = &comm });
}

static void read_site(struct reader *reader)
{
	struct trace_site site = {
		.process = get_process(reader),
		.time_ns = get_time_ns(reader, TIME),
		.id = get_integer(reader, NUMBERS + SPAN_SITE, 0, INT64_MAX),
		.symbol = text_of(reader, SYMBOL),
		.file = text_of(reader, FILE_NAME),
		.line = get_optional(reader, LINE, INT_MAX, UNKNOWN),
		.object = text_of(reader, OBJECT),
		.offset = get_optional(reader, OFFSET, INT64_MAX, UNKNOWN),
	};

	deliver(reader, (struct event){ EVENT_SITE, .site = &site });
}

static void read_log(struct reader *reader)
{
	if (!has(reader, WORDS + SPAN_LIB))
		return;

	struct trace_log log = {
		.process = get_process(reader),
		.time_ns = get_time_ns(reader, TIME),
		.lib = get_word(reader, WORDS + SPAN_LIB) ?: "",
		.level = text_of(reader, LEVEL),
		.subsystem = text_of(reader, SUBSYSTEM),
		.source = text_of(reader, SOURCE),
		.text = text_of(reader, NAME),
		.from_memory = get_flag(reader, FROM_MEMORY),
	};

	deliver(reader, (struct event){ EVENT_LOG, .log = &log });
}

static void read_state(struct reader *reader)
{
	struct trace_state state =
		state_new(index_of(text_of(reader, SUBJECT), subject_names, SUBJECTS));
	char *members = (char *)&state;

	if (state.subject == SUBJECTS)
		return;
	state.process = get_process(reader);
	state.time_ns = get_time_ns(reader, TIME);
	state.lib = get_word(reader, WORDS + SPAN_LIB) ?: "";
	state.has_comm = has(reader, NUMBERS + SPAN_COMM);
	state.comm = state.has_comm ? get_hex(reader, NUMBERS + SPAN_COMM) : 0;
	state.stalled_ns = has(reader, STALLED) ? get_time_ns(reader, STALLED) : UNKNOWN;
	state.complete = get_flag(reader, COMPLETE);
	state.one_host = get_flag(reader, ONE_HOST);
	state.moved = get_flag(reader, MOVED);
	for (size_t i = 0; i < STATE_NUMBERS; i++)
		*(int64_t *)(members + state_number_keys[i].offset) =
			get_optional(reader, reader->state_numbers[i], INT64_MAX, UNKNOWN);
	for (size_t i = 0; i < STATE_TEXTS; i++) {
		const char *text = text_of(reader, reader->state_texts[i]);

		text_copy(members + state_text_keys[i].offset, state_text_keys[i].bytes, text,
			  strlen(text));
	}
	for (size_t op = 0; op < COUNTED_OPS; op++)
		state.launched_by_op[op] = get_optional(reader, OP_COUNTS + op, INT64_MAX, UNKNOWN);
	deliver(reader, (struct event){ EVENT_STATE, .state = &state });
}

static struct trace_end get_end(struct reader *reader, enum field time, uint32_t clock)
{
	int64_t most = TRACE_MOST_COUNT;
	struct trace_end end = {
		.from_ns = has(reader, FROM) ? get_time_ns(reader, FROM) : 0,
		.time_ns = get_time_ns(reader, time),
		.reason = text_of(reader, REASON),
		.records = get_optional(reader, RECORDS, most, 0),
		.lost = get_integer(reader, LOST, 0, most),
		.clock = clock,
	};

	for (size_t cause = 0; cause < LOSSES; cause++)
		end.lost_by_cause[cause] = get_optional(reader, LOSS_CAUSES + cause, most, 0);
	return end;
}

static void read_end(struct reader *reader)
{
	struct trace_end end = get_end(reader, TIME, reader->clock);

	if (has(reader, INPUTS))
		reader->merge_ended = true;
	else
		deliver(reader, (struct event){ EVENT_END, .end = &end });
}

static void read_input(struct reader *reader)
{
	struct merged_input *input = get_input(reader, INPUT);

	if (!has(reader, REASON))
		return;
	input->end = get_end(reader, UNTIL, input->end.clock);
	input->end.began_ns = get_time_ns(reader, TIME);
	input->end.reason =
		text_copy(input->reason, WORD_BYTES, input->end.reason, strlen(input->end.reason));
}

static void deliver_inputs(struct reader *reader)
{
	const struct merged_input *input;

	table_for_each(&reader->inputs, input) {
		reader->start.clock = input->end.clock;
		if (input->end.clock != reader->clock)
			deliver(reader, (struct event){ EVENT_START, .start = &reader->start });
		if (input->end.reason && reader->merge_ended)
			deliver(reader, (struct event){ EVENT_END, .end = &input->end });
	}
}

static bool on_event(void *context, struct error *error)
{
	struct reader *reader = context;
	const char *phase = text_of(reader, PHASE);
	const char *instant = strcmp(phase, "i") == 0 ? text_of(reader, NAME) : "";

	if (strcmp(phase, "X") == 0)
		read_span(reader);
	/* A log's name is the target's text, which must not pass for another event's. */
	else if (strcmp(phase, "i") == 0 && strcmp(text_of(reader, CATEGORY), LOG_CATEGORY) == 0)
		read_log(reader);
	else if (strcmp(instant, TRACE_SITE) == 0)
		read_site(reader);
	else if (strcmp(instant, TRACE_PROCESS) == 0)
		read_process(reader);
	else if (strcmp(instant, TRACE_ATTACH) == 0)
		read_attach(reader);
	else if (strcmp(instant, TRACE_WINDOW) == 0)
		read_window(reader);
	else if (strcmp(instant, TRACE_COST) == 0)
		read_cost(reader);
	else if (strcmp(instant, TRACE_WARNING) == 0)
		read_warning(reader);
	else if (strcmp(instant, TRACE_COMM) == 0)
		read_comm(reader);
	else if (strcmp(instant, TRACE_STATE) == 0)
		read_state(reader);
	else if (strcmp(instant, TRACE_INPUT) == 0)
		read_input(reader);
	else if (strcmp(instant, TRACE_END) == 0)
		read_end(reader);
	else if (strcmp(instant, TRACE_START) == 0 && !read_start(reader, error))
		return false;

	const struct json_field *bad = reader->bad_field;

	if (reader->copier)
		reader->copier->on_event(reader->sink.context);
	return !bad || fail(error, "%s%s of this %.40s should be %s",
			    bad->place == JSON_IN_ARGS ? "args." : "", bad->key,
			    text_of(reader, NAME), reader->expected);
}

static bool on_trace_end(void *context, bool whole, struct error *error)
{
	struct reader *reader = context;
	bool started = reader->started;

	if (started)
		deliver_inputs(reader);
	if (reader->copier)
		reader->copier->on_trace_end(reader->sink.context, reader->clock);
	reader->started = reader->merge_ended = false;
	reader->clock = ++reader->clock_count;
	table_clear(&reader->inputs, free);
	table_clear(&reader->processes, free);
	return started ||
	       fail(error, whole ? "is not a commbpf trace: it has no " TRACE_START " event"
				 : "is cut short before any " TRACE_START " event");
}

/* Closes `fd`, which is -1 if the file could not be opened. */
static bool read_file(struct reader *reader, int fd, const char *name, struct error *error)
{
	struct json_consumer consumer = { reader->fields,
					  reader->field_count,
					  reader,
					  on_event,
					  .on_trace_end = on_trace_end,
					  .copy = reader->copier ? reader->copier->copy : NULL };

	if (fd < 0)
		return fail(error, "cannot open %s: %s", name, strerror(errno));
	return json_read_events(fd, &consumer, error) || fail(error, "%s: %s", name, error->text);
}

int trace_is_file_name(const struct dirent *entry)
{
	return fnmatch("*.json?(.gz)", entry->d_name, FNM_EXTMATCH | FNM_PERIOD) == 0;
}

/* One node that died early should not keep the others' traces from being read. */
static bool read_entry(struct reader *reader, const char *path, struct error *error)
{
	struct stat status, out;

	if (stat(path, &status) || status.st_size)
		return read_file(reader, open(path, O_RDONLY | O_CLOEXEC), path, error);
	if (!fstat(STDOUT_FILENO, &out) && out.st_dev == status.st_dev &&
	    out.st_ino == status.st_ino)
		return true;
	say("%s is empty, and counts as a trace that was cut short", path);

	struct trace_start start = { .detail = DETAILS, .clock = reader->clock };

	reader->clock = ++reader->clock_count;
	deliver(reader, (struct event){ EVENT_START, .start = &start });
	return true;
}

static bool read_path(struct reader *reader, const char *path, struct error *error)
{
	struct dirent **entries;

	if (strcmp(path, "-") == 0)
		return read_file(reader, dup(STDIN_FILENO), "stdin", error);

	int count = scandir(path, &entries, trace_is_file_name, alphasort);

	if (count < 0)
		return read_file(reader, open(path, O_RDONLY | O_CLOEXEC), path, error);

	bool read = count || fail(error, "%s has no .json or .json.gz file", path);

	for (int i = 0; i < count; i++) {
		char file[PATH_MAX];

		snprintf(file, sizeof(file), "%s/%s", path, entries[i]->d_name);
		read = read && read_entry(reader, file, error);
		free(entries[i]);
	}
	free(entries);
	return read;
}

static void want(struct reader *reader, enum field field, const char *key, bool in_args)
{
	reader->fields[field].key = key;
	reader->fields[field].place = in_args ? JSON_IN_ARGS : JSON_IN_EVENT;
	/* Only one field of a key would be filled. */
	for (size_t i = 0; i < field; i++)
		assert(reader->fields[i].place != reader->fields[field].place ||
		       strcmp(reader->fields[i].key, key) != 0);
}

/* A key can have only one field, and a state has many of a span's. */
static enum field share_or_want(struct reader *reader, const char *key)
{
	for (size_t i = 0; i < OP_COUNTS; i++)
		if (reader->fields[i].place == JSON_IN_ARGS &&
		    strcmp(reader->fields[i].key, key) == 0)
			return i;
	want(reader, reader->field_count, key, true);
	return reader->field_count++;
}

static void want_state(struct reader *reader)
{
	for (size_t op = 0; op < COUNTED_OPS; op++) {
		want(reader, OP_COUNTS + op, counted_op_names[op], true);
		reader->fields[OP_COUNTS + op].within = LAUNCHED_BY_OP;
	}
	reader->field_count = STATE_KEYS;
	for (size_t i = 0; i < STATE_NUMBERS; i++)
		reader->state_numbers[i] = share_or_want(reader, state_number_keys[i].name);
	for (size_t i = 0; i < STATE_TEXTS; i++)
		reader->state_texts[i] = share_or_want(reader, state_text_keys[i].name);
}

bool trace_read_copying(char *const *paths, size_t count, struct sink sink,
			const struct trace_copier *copier, struct error *error)
{
	struct reader *reader = NEW(struct reader);
	bool read = true;

	reader->sink = sink;
	reader->copier = copier;
	reader->processes = reader->inputs = TABLE_OF(uint64_t);
#define X(name, key, in_args) want(reader, name, key, in_args);
	OTHER_FIELDS(X)
#undef X
	for (size_t i = 0; i < SPAN_NUMBERS; i++)
		want(reader, NUMBERS + i, number_keys[i].name, true);
	for (size_t i = 0; i < SPAN_WORDS; i++)
		want(reader, WORDS + i, word_keys[i], true);
	for (size_t i = 0; i < SPAN_FLAGS; i++)
		want(reader, FLAGS + i, flag_keys[i].name, true);
	for (size_t i = 0; i < LOSSES; i++)
		want(reader, LOSS_CAUSES + i, loss_names[i], true);
	want_state(reader);

	for (size_t i = 0; i < count && read; i++)
		read = read_path(reader, paths[i], error);
	table_clear(&reader->processes, free);
	table_clear(&reader->inputs, free);
	free(reader);
	return read;
}

bool trace_read(char *const *paths, size_t count, struct sink sink, struct error *error)
{
	return trace_read_copying(paths, count, sink, NULL, error);
}
