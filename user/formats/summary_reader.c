#include "formats/summary_reader.h"

#include <math.h>
#include <string.h>

#include "formats/json_events.h"
#include "formats/summary_formats.h"
#include "formats/trace_schema.h"
#include "util/text.h"

/* Far above any real total, and far below where its square would overflow. */
#define MOST_AMOUNT 0x1p100L

/* clang-format off */
#define TOP_FIELDS(X) \
	X(FORMAT, "format") X(OPS, "ops") X(COMPLETE, "complete") X(LOST, "lost") \
	X(WARNINGS, "warnings") X(WHOLE, "whole") X(TRUNCATED, "truncated") \
	X(CAPTURE_FAILED, "capture_failed") X(REMOVED_PROBES, "removed_probes") \
	X(MISSING_RANKS, "missing_ranks") X(REPEATED_RANKS, "repeated_ranks") \
	X(FROM, "from_us") X(UNTIL, "until_us") X(SKIP, "skip") X(COMM, "comm") \
	X(GAPS, "gaps")
#define ROW_FIELDS(X) \
	X(EVENT_NAME, "name") X(NRANKS, "nranks") X(MEMBERS, "members") \
	X(SIZE_CLASS, "size_class") X(CHANNELS, "channels") X(CALLS, "calls") X(BYTES, "bytes") \
	X(UNFINISHED, "unfinished") X(FAILED, "failed") X(TIMED, "timed") X(TIME, "time_us") \
	X(DEVIATION, "stddev_us") X(SIZES_HASH, "sizes_hash") X(EDGE_CALLS, "edge_calls") \
	X(EDGE_BYTES, "edge_bytes") X(BATCHES, "batches") X(STEADY, "steady_us") \
	X(STEADY_ERROR, "steady_error_us")

enum field {
#define X(name, key) name,
	TOP_FIELDS(X) ROW_FIELDS(X)
#undef X
	WORDS,
	FIELDS = WORDS + SPAN_WORDS,
	FIRST_OF_ROW = EVENT_NAME
};
/* clang-format on */

struct reader {
	struct json_field fields[FIELDS];
	struct diff_run *run;
	bool is_trace, ended;

	/* The getters below note the first bad field here, and go on. */
	const char *bad_key, *expected;
};

static int reject(struct reader *reader, enum field field, const char *expected)
{
	if (!reader->bad_key) {
		reader->bad_key = reader->fields[field].key;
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
	return reader->fields[field].type == JSON_STRING ? reader->fields[field].text : "";
}

static long double get_amount(struct reader *reader, enum field index, long double most)
{
	const struct json_field *field = &reader->fields[index];
	long double value = field->type == JSON_NUMBER ? strtold(field->text, NULL) : NAN;

	if (value >= 0 && value <= most)
		return value;
	return has(reader, index) ? reject(reader, index, "a number in range") : 0;
}

static int64_t get_count(struct reader *reader, enum field field, int64_t most, int64_t absent)
{
	long double value = get_amount(reader, field, most);

	if (value != floorl(value))
		return reject(reader, field, "a whole number");
	return has(reader, field) ? (int64_t)value : absent;
}

static double get_time_ns(struct reader *reader, enum field field)
{
	return roundl(1000 * get_amount(reader, field, MOST_AMOUNT));
}

static bool get_flag(struct reader *reader, enum field field)
{
	enum json_type type = reader->fields[field].type;

	if (type != JSON_ABSENT && type != JSON_TRUE && type != JSON_FALSE)
		reject(reader, field, "true or false");
	return type == JSON_TRUE;
}

static void require(struct reader *reader, enum field field)
{
	if (!has(reader, field))
		reject(reader, field, "present");
}

static void read_kind(struct reader *reader, struct diff_row *row)
{
	struct summary_kind *kind = &row->kind;
	const char *members = text_of(reader, MEMBERS);

	require(reader, WORDS + SPAN_OP);
	for (size_t i = 0; i < SPAN_WORDS; i++) {
		const char *word = text_of(reader, WORDS + i);

		if (*word && strlen(word) < WORD_BYTES && text_is_word(word))
			memcpy(kind->words[i], word, strlen(word));
		else if (has(reader, WORDS + i))
			reject(reader, WORDS + i, "a short word");
	}
	kind->nranks = get_count(reader, NRANKS, INT64_MAX, UNKNOWN);
	kind->channels = get_count(reader, CHANNELS, INT64_MAX, UNKNOWN);
	kind->size_class =
		get_count(reader, SIZE_CLASS, 63, has(reader, BYTES) ? SIZE_CLASS_EMPTY : UNKNOWN);
	if (*members && !members[strspn(members, "0123456789,:-")])
		row->members = must(strdup(members));
	else if (has(reader, MEMBERS))
		reject(reader, MEMBERS, "a list of ranks such as \"0-7\"");
}

static void read_row(struct reader *reader)
{
	struct diff_row row = { .calls = get_count(reader, CALLS, INT64_MAX, 0) };

	if (!row.calls)
		reject(reader, CALLS, "a number above 0");
	read_kind(reader, &row);
	if (has(reader, SIZE_CLASS))
		require(reader, BYTES);
	row.bytes = get_amount(reader, BYTES, MOST_AMOUNT);
	row.unfinished = get_count(reader, UNFINISHED, INT64_MAX, 0);
	row.failed = get_count(reader, FAILED, INT64_MAX, 0);
	row.timed = get_count(reader, TIMED, INT64_MAX, 0);
	if (row.timed || has(reader, TIME)) {
		require(reader, TIMED);
		require(reader, TIME);
		require(reader, DEVIATION);
	}
	row.time_ns = get_time_ns(reader, TIME);
	row.deviation_ns = get_time_ns(reader, DEVIATION);
	if (has(reader, SIZES_HASH) && !text_to_hex(text_of(reader, SIZES_HASH), &row.sizes_hash))
		reject(reader, SIZES_HASH, "a hex string such as \"0x1f\"");
	row.edge_calls = get_amount(reader, EDGE_CALLS, MOST_AMOUNT);
	row.edge_bytes = get_amount(reader, EDGE_BYTES, MOST_AMOUNT);
	row.batches = get_count(reader, BATCHES, INT32_MAX, 0);
	if (row.batches)
		require(reader, STEADY);
	if (row.batches > 1)
		require(reader, STEADY_ERROR);
	row.steady_ns = get_time_ns(reader, STEADY);
	row.error_ns = get_time_ns(reader, STEADY_ERROR);
	vector_push(&reader->run->rows, row);
}

static bool is_readable(struct reader *reader, struct error *error)
{
	int64_t format = get_count(reader, FORMAT, INT32_MAX, SUMMARY_FORMAT);

	if (reader->ended)
		return fail(error, "goes on after its summary; give each run as a file of its own, "
				   "in a directory");
	if (format > SUMMARY_FORMAT)
		return fail(error,
			    "is in format %d, and this commbpf reads up to %d; use a newer one",
			    (int)format, SUMMARY_FORMAT);
	return !reader->bad_key ||
	       fail(error, "is not a summary as `commbpf report --json` writes it: %s should be %s",
		    reader->bad_key, reader->expected);
}

static bool on_event(void *context, struct error *error)
{
	struct reader *reader = context;

	if (!has(reader, OPS)) {
		reader->is_trace = strcmp(text_of(reader, EVENT_NAME), TRACE_START) == 0;
		return !reader->is_trace;
	}
	read_row(reader);
	return is_readable(reader, error);
}

static void read_selection(struct reader *reader, struct selection *selection)
{
	long double most_us = INT64_MAX / 2000;

	selection->from_ns = llroundl(1000 * get_amount(reader, FROM, most_us));
	if (has(reader, UNTIL))
		selection->until_ns = llroundl(1000 * get_amount(reader, UNTIL, most_us));
	selection->skip = get_count(reader, SKIP, INT32_MAX, 0);
	if (has(reader, COMM))
		selection->comm = must(strdup(text_of(reader, COMM)));
}

static void read_flaws(struct reader *reader, struct diff_run *run)
{
	double lost = get_amount(reader, LOST, MOST_AMOUNT);
	double removed = get_count(reader, REMOVED_PROBES, INT64_MAX, 0);
	double missing = get_count(reader, MISSING_RANKS, INT64_MAX, 0);

	require(reader, COMPLETE);
	if (get_flag(reader, COMPLETE))
		require(reader, LOST);
	else
		diff_run_reject(run, "the trace is cut short");
	if (get_flag(reader, TRUNCATED))
		diff_run_reject(run, "the trace ended at its size limit; raise --max-size");
	if (get_flag(reader, CAPTURE_FAILED))
		diff_run_reject(run, "the capture ended with an error");
	if (lost)
		diff_run_reject(run, "the capture lost events (%.0f)", lost);
	if (removed)
		diff_run_reject(run, "probes were removed while the job ran (%.0f)", removed);
	if (missing)
		diff_run_reject(
			run,
			"ranks of a communicator are missing (%.0f); give the traces of all "
			"of a run's nodes, in one subdirectory",
			missing);
	if (get_count(reader, REPEATED_RANKS, INT64_MAX, 0))
		diff_run_reject(run, "several of its traces hold the same rank; give each run a "
				     "subdirectory of its own");
}

static bool on_end(void *context, bool whole, struct error *error)
{
	struct reader *reader = context;
	struct diff_run *run = reader->run;

	if (!is_readable(reader, error))
		return false;
	if (!whole) {
		diff_run_reject(run, "the file is empty or cut short");
		return true;
	}
	if (reader->fields[OPS].type != JSON_CONTAINER || !has(reader, FORMAT))
		return fail(error, "is neither a commbpf trace nor a summary from `commbpf report "
				   "--json`");
	run->whole = get_flag(reader, WHOLE);
	run->early = !has(reader, WHOLE);
	run->warnings = get_count(reader, WARNINGS, INT64_MAX, 0);
	run->gaps = get_count(reader, GAPS, INT64_MAX, 0);
	read_selection(reader, &run->selection);
	read_flaws(reader, run);

	bool readable = is_readable(reader, error);

	reader->ended = true;
	return readable;
}

enum summary_file summary_read(int fd, struct diff_run *run, struct error *error)
{
	struct reader *reader = NEW(struct reader);
	struct json_consumer consumer = { .fields = reader->fields,
					  .field_count = FIELDS,
					  .rows_key = "ops",
					  .context = reader,
					  .on_event = on_event,
					  .on_trace_end = on_end };

#define X(name, text) reader->fields[name].key = text;
	TOP_FIELDS(X)
	ROW_FIELDS(X)
#undef X
	for (size_t i = 0; i < SPAN_WORDS; i++)
		reader->fields[WORDS + i].key = word_keys[i];
	for (size_t i = 0; i < FIRST_OF_ROW; i++)
		reader->fields[i].place = JSON_IN_WRAPPER;
	reader->run = run;
	run->selection = SELECT_ALL;

	bool read = json_read_events(fd, &consumer, error), is_trace = reader->is_trace;

	free(reader);
	return is_trace ? FILE_IS_TRACE : read ? FILE_IS_SUMMARY : FILE_IS_BAD;
}
