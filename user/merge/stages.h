/* What the stages of a merge share. */
#ifndef MERGE_STAGES_H
#define MERGE_STAGES_H

#include "formats/json_events.h"
#include "merge/merge.h"

/* Appends the event that was just read to the temporary file, and ends a source there. */
void intake_keep_event(struct merge *merge);
void intake_end_source(struct merge *merge, struct source source);

struct input *input_of(const struct merge *merge, uint32_t clock);

/* `pid` is the number, or the hash of a text. */
struct owner *owner_of(struct merge *merge, size_t source, uint64_t pid);

/* The input whose clock an owner's times are on. A profile has none. */
const struct input *owner_input(const struct merge *merge, const struct owner *owner);

void profile_find_lanes(struct profile *profile);

/* Finds its process and its times, on the ledger's clock. */
bool profile_place(struct merge *merge, struct profile *profile, struct error *error);

/* Sets the process and the offset from its trace's times to the profile's, if only one fits. */
bool profile_match(const struct ledger *ledger, struct profile *profile, int64_t *ahead_ns);

static inline long double retime_exactly(const struct retiming *retiming, long double time_ns)
{
	return retiming->to_ns + (time_ns - retiming->from_ns) * retiming->rate;
}

/* Never reverses two times, so spans that did not overlap still do not. */
int64_t retime(const struct retiming *retiming, long double time_ns);

/* clang-format off */
#define COPIED_FIELDS(X) \
	X(PHASE, "ph", EVENT) X(NAME, "name", EVENT) X(CATEGORY, "cat", EVENT) \
	X(PROCESS, "pid", EVENT) X(THREAD, "tid", EVENT) X(TIME, "ts", EVENT) \
	X(DURATION, "dur", EVENT) X(FLOW_ID, "id", EVENT) X(BIND_ID, "bind_id", EVENT) \
	X(FLOW_IN, "flow_in", EVENT) X(LIB, "lib", ARGS) X(UNFINISHED, "unfinished", ARGS) \
	X(FROM, "from_us", ARGS) X(UNTIL, "until_us", ARGS) X(REASON, "reason", ARGS) \
	X(INTERVAL, "interval_us", ARGS) X(LIVE, "live_us", ARGS) X(COST, "cost_us", ARGS) \
	X(HITS, "hits", ARGS) \
	X(SORT_INDEX, "sort_index", ARGS) X(BESIDE, "beside", ARGS) X(REAL_PID, "pid", ARGS) \
	X(INPUT, "input", ARGS) X(CLOCK_OFFSET, "clock_offset_us", ARGS) \
	X(CLOCK_DRIFT, "clock_drift_ppm", ARGS) X(CLOCK_ERROR, "clock_error_us", ARGS) \
	X(CLOCK_REFERENCE, "clock_reference", ARGS)

enum copied_field {
#define X(name, key, place) name,
	COPIED_FIELDS(X)
#undef X
	NUMBERS,
	FIELDS = NUMBERS + SPAN_NUMBERS
};
/* clang-format on */

enum copied_kind {
	COPIED_SPAN,	/* commbpf's */
	COPIED_INSTANT, /* commbpf's, other than a log line */
	COPIED_LABEL,
	COPIED_OTHER,
};

/* An event of the temporary file. Its text is in the merge's copy. */
struct copied {
	struct json_field fields[FIELDS];
	enum copied_kind kind;
	const char *name;
	size_t source;
	struct owner *owner;
	size_t spans_before; /* its source's, of any tool */
	bool has_time;
	int64_t time_ns;
};

/* Leaves out what has no phase or no pid, which no viewer shows. */
bool copied_for_each(struct merge *merge, void (*visit)(void *context, const struct copied *event),
		     void *context, struct error *error);

/* A pid, a tid or a flow's id: the number, or the hash of a text. */
uint64_t copied_key(const struct json_field *field);

static inline bool copied_is(const struct copied *event, const char *instant)
{
	return event->kind == COPIED_INSTANT && strcmp(event->name, instant) == 0;
}

static inline bool copied_number(const struct copied *event, enum span_number number,
				 int64_t *value)
{
	return json_to_integer(&event->fields[NUMBERS + number], value);
}

static inline bool names_a_span(enum span_number number)
{
	return number == SPAN_ID || number == SPAN_PARENT || number == SPAN_CALL ||
	       number == SPAN_COMPLETED_BY;
}

bool survey(struct merge *merge, struct error *error);

/* These hold after survey(). The second is about the call that an arrow comes from. */
bool survey_keeps_span(struct merge *merge, const struct copied *span);
bool survey_keeps_call(const struct merge *merge, const struct copied *task);

#endif
