/* Writes the result: a new start, each event with its new times and numbers, and a new end. */
#include <inttypes.h>

#include "formats/trace_schema.h"
#include "formats/trace_writer.h"
#include "merge/stages.h"

/* Perfetto numbers a profile's arrows from 0, among those that bind_id names. */
#define ARROW_MARK (UINT64_C(1) << 56)

enum { MEMBERS_BYTES = 256 };

struct rewriter {
	struct merge *merge;
	struct trace_writer writer;
	struct table lanes, flows, numbers; /* to new tids, flow ids and pids */

	/* Of the current event: */
	const struct copied *event;
	const struct retiming *retiming;
};

static bool has(const struct rewriter *rewriter, enum copied_field field)
{
	enum json_type type = rewriter->event->fields[field].type;

	return type != JSON_ABSENT && type != JSON_CONTAINER;
}

static void drop(struct rewriter *rewriter, enum copied_field field)
{
	if (has(rewriter, field))
		json_copy_replace(&rewriter->merge->copy, rewriter->event->fields[field].member,
				  "");
}

/* What follows `value` can be further members. Does nothing if the event lacks the field. */
static void set(struct rewriter *rewriter, enum copied_field index, const char *value)
{
	const struct json_field *field = &rewriter->event->fields[index];
	char members[JSON_KEY_BYTES + MEMBERS_BYTES] = "\"";

	if (!has(rewriter, index))
		return;
	stpcpy(stpcpy(stpcpy(members + 1, field->key), "\":"), value);
	json_copy_replace(&rewriter->merge->copy, field->member, members);
}

static void set_integer(struct rewriter *rewriter, enum copied_field field, int64_t value)
{
	char text[TRACE_NUMBER_BYTES];

	*trace_put_integer(text, value) = '\0';
	set(rewriter, field, text);
}

static void set_time(struct rewriter *rewriter, enum copied_field field, int64_t ns)
{
	char text[TRACE_NUMBER_BYTES];

	*trace_put_time(text, ns) = '\0';
	set(rewriter, field, text);
}

static int64_t new_time_ns(struct rewriter *rewriter, long double time_ns)
{
	int64_t new_ns = retime(rewriter->retiming, time_ns);

	rewriter->writer.latest_ns = MAX(rewriter->writer.latest_ns, new_ns);
	return new_ns;
}

/* A length is on the same clock as the times, and so changes with the drift. */
static void stretch(struct rewriter *rewriter, enum copied_field field)
{
	long double from_ns = rewriter->event->time_ns;
	int64_t length_ns;

	if (json_to_ns(&rewriter->event->fields[field], &length_ns))
		set_time(rewriter, field,
			 (field == DURATION ? new_time_ns(rewriter, from_ns + length_ns)
					    : retime(rewriter->retiming, from_ns + length_ns)) -
				 retime(rewriter->retiming, from_ns));
}

/* PyTorch names only some, and a viewer would show the new tid for the others. */
static void name_lane(struct rewriter *rewriter, uint32_t tid, int further)
{
	const struct copied *event = rewriter->event;
	char name[JSON_TEXT_BYTES + 32];

	if (!rewriter->merge->sources.items[event->source].profile || event->kind == COPIED_LABEL)
		return;
	snprintf(name, sizeof(name), "thread %s%s%.0d", event->fields[THREAD].text,
		 further ? " #" : "", further ? further + 1 : 0);
	trace_write_lane(&rewriter->writer, event->owner->number, tid, name);
}

static void renumber_lane(struct rewriter *rewriter)
{
	const struct copied *event = rewriter->event;

	if (!has(rewriter, THREAD))
		return;

	const struct profile *profile = rewriter->merge->sources.items[event->source].profile;
	int further = profile && strcmp(event->fields[PHASE].text, "X") == 0
			      ? profile->lanes[event->spans_before]
			      : 0;
	uint64_t key[] = { event->owner->order, copied_key(&event->fields[THREAD]), further };
	uintptr_t tid = (uintptr_t)table_get(&rewriter->lanes, key);

	/* An instant of a whole process is on no lane, but a GPU has a stream 0. */
	if (!key[1] && (!event->owner->is_profiled || event->kind == COPIED_INSTANT ||
			strncmp(event->name, "process_", 8) == 0))
		return;
	if (!tid) {
		tid = lanes_adopt(&rewriter->writer.lanes, event->owner->number, key[1]);
		table_put(&rewriter->lanes, key, (void *)tid);
		name_lane(rewriter, tid, further);
	}
	set_integer(rewriter, THREAD, tid);
}

static uintptr_t new_flow(struct rewriter *rewriter, enum copied_field field)
{
	uint64_t key[] = { rewriter->event->source, copied_key(&rewriter->event->fields[field]) };

	if (!table_get(&rewriter->flows, key))
		table_put(&rewriter->flows, key, (void *)(rewriter->flows.count + 1));
	return (uintptr_t)table_get(&rewriter->flows, key);
}

static void set_arrow(struct rewriter *rewriter, uint64_t id)
{
	char text[TRACE_NUMBER_BYTES];

	snprintf(text, sizeof(text), "\"0x%" PRIx64 "\"", id);
	set(rewriter, BIND_ID, text);
}

static void edit_span(struct rewriter *rewriter)
{
	const struct copied *span = rewriter->event;
	int64_t shift = rewriter->merge->sources.items[span->source].id_shift, id;
	bool has_arrow_in = span->fields[FLOW_IN].type == JSON_TRUE;

	for (enum span_number number = 0; number < SPAN_NUMBERS; number++)
		if (number_keys[number].encoding == AS_MICROSECONDS)
			stretch(rewriter, NUMBERS + number);
		else if (names_a_span(number) && copied_number(span, number, &id) && id >= 0)
			set_integer(rewriter, NUMBERS + number, id + shift);
	if (!has(rewriter, BIND_ID))
		return;
	if (copied_number(span, has_arrow_in ? SPAN_CALL : SPAN_ID, &id) && id >= 0 &&
	    (!has_arrow_in || survey_keeps_call(rewriter->merge, span))) {
		set_arrow(rewriter, ARROW_MARK | (id + shift));
	} else {
		drop(rewriter, FLOW_IN);
		drop(rewriter, BIND_ID);
	}
}

static void edit_process(struct rewriter *rewriter)
{
	const struct input *input = owner_input(rewriter->merge, rewriter->event->owner);
	const struct clock_correction *clock = &input->correction;
	char members[MEMBERS_BYTES];
	FILE *out = must(fmemopen(members, sizeof(members), "w"));

	for (enum copied_field field = INPUT; field <= CLOCK_REFERENCE; field++)
		drop(rewriter, field);
	fprintf(out, "%d,\"input\":%zu", rewriter->event->owner->process->who->pid, input->number);
	if (input->trace->epoch_ns)
		fprintf(out, ",\"clock_offset_us\":%.3f", clock->offset_ns / 1e3);
	if (clock->error_ns != UNKNOWN)
		fprintf(out, ",\"clock_drift_ppm\":%.3f,\"clock_error_us\":%.3f",
			clock->drift * 1e6, clock->error_ns / 1e3);
	if (clock->has_reference)
		fprintf(out, ",\"clock_reference\":%zu",
			input_of(rewriter->merge, clock->reference)->number);
	fclose(out);
	set(rewriter, REAL_PID, members);
}

/* A window that stayed as long would make the part that was left out look idle. */
static bool edit_window(struct rewriter *rewriter, int64_t *time_ns)
{
	const struct selection *selection = &rewriter->merge->selection;
	const struct json_field *fields = rewriter->event->fields;
	int64_t from_ns, until_ns;

	if (!has(rewriter, LIB) || !json_to_ns(&fields[FROM], &from_ns) ||
	    !json_to_ns(&fields[UNTIL], &until_ns) || from_ns >= selection->until_ns)
		return false;
	if (until_ns > selection->until_ns)
		set(rewriter, REASON, "\"" REASON_DURATION "\"");
	until_ns = MIN(until_ns, selection->until_ns);
	*time_ns = MIN(MAX(from_ns, selection->from_ns), until_ns);
	set_time(rewriter, FROM, new_time_ns(rewriter, *time_ns));
	set_time(rewriter, UNTIL, new_time_ns(rewriter, until_ns));
	return true;
}

/* One that reached past the selection would make a budget's last gap look longer. */
static bool edit_cost(struct rewriter *rewriter, int64_t *time_ns)
{
	const struct selection *selection = &rewriter->merge->selection;
	const struct json_field *fields = rewriter->event->fields;
	int64_t length_ns, value;

	if (!json_to_ns(&fields[INTERVAL], &length_ns) || length_ns <= 0)
		return *time_ns >= selection->from_ns && *time_ns < selection->until_ns;

	int64_t from_ns = MAX(*time_ns, selection->from_ns);
	int64_t kept_ns = MIN(length_ns - (from_ns - *time_ns), selection->until_ns - from_ns);
	long double share = (long double)kept_ns / length_ns;

	if (kept_ns <= 0 || kept_ns == length_ns)
		return kept_ns > 0;
	*time_ns = from_ns;
	set_time(rewriter, INTERVAL, kept_ns);
	for (enum copied_field field = LIVE; field <= COST; field++)
		if (json_to_ns(&fields[field], &value))
			set_time(rewriter, field, share * value);
	if (json_to_integer(&fields[HITS], &value))
		set_integer(rewriter, HITS, share * value);
	return true;
}

static uint32_t number_of(const struct rewriter *rewriter, const struct ledger_process *process)
{
	return (uintptr_t)table_get(&rewriter->numbers, &process);
}

/* Returns whether it is kept. */
static bool edit_instant(struct rewriter *rewriter, int64_t *time_ns)
{
	const struct copied *event = rewriter->event;
	int64_t until_ns = rewriter->merge->selection.until_ns;

	if (copied_is(event, TRACE_START) || copied_is(event, TRACE_END) ||
	    copied_is(event, TRACE_INPUT))
		return false;
	if (copied_is(event, TRACE_WINDOW))
		return edit_window(rewriter, time_ns);
	if (copied_is(event, TRACE_COST))
		return edit_cost(rewriter, time_ns);
	if (copied_is(event, TRACE_STATE) || copied_is(event, TRACE_ATTACH))
		return *time_ns < until_ns;
	if (copied_is(event, TRACE_PROCESS) && event->owner->process)
		edit_process(rewriter);
	if (copied_is(event, TRACE_PROFILE))
		set_integer(rewriter, BESIDE, number_of(rewriter, event->owner->beside));
	*time_ns = MIN(*time_ns, until_ns);
	return true;
}

static bool edit_label(struct rewriter *rewriter)
{
	const struct copied *event = rewriter->event;
	bool is_order = strcmp(event->name, "process_sort_index") == 0;

	if (is_order)
		set_integer(rewriter, SORT_INDEX, event->owner->number);
	return event->owner->number && !(rewriter->merge->sources.items[event->source].profile &&
					 (is_order || strcmp(event->name, "process_name") == 0));
}

/* A profile is kept whole, since an arrow without its ends would be an error to a viewer. */
static bool edit_other(struct rewriter *rewriter)
{
	const struct selection *selection = &rewriter->merge->selection;
	const struct copied *event = rewriter->event;

	if (has(rewriter, FLOW_ID))
		set_integer(rewriter, FLOW_ID, new_flow(rewriter, FLOW_ID));
	if (has(rewriter, BIND_ID))
		set_arrow(rewriter, 2 * ARROW_MARK | new_flow(rewriter, BIND_ID));
	return event->owner->is_profiled ||
	       (event->time_ns >= selection->from_ns && event->time_ns < selection->until_ns);
}

static bool edit(struct rewriter *rewriter, int64_t *time_ns)
{
	switch (rewriter->event->kind) {
	case COPIED_SPAN:
		edit_span(rewriter);
		return survey_keeps_span(rewriter->merge, rewriter->event);
	case COPIED_INSTANT:
		return edit_instant(rewriter, time_ns);
	case COPIED_LABEL:
		return edit_label(rewriter);
	default:
		return edit_other(rewriter);
	}
}

static void write_event(void *context, const struct copied *event)
{
	struct rewriter *rewriter = context;
	const struct profile *profile = rewriter->merge->sources.items[event->source].profile;
	int64_t time_ns = event->time_ns;

	rewriter->event = event;
	rewriter->retiming = profile ? &profile->retiming
				     : &owner_input(rewriter->merge, event->owner)->retiming;
	if (!edit(rewriter, &time_ns))
		return;
	set_integer(rewriter, PROCESS, event->owner->number);
	renumber_lane(rewriter);
	if (event->has_time) {
		set_time(rewriter, TIME,
			 event->kind == COPIED_LABEL ? 0 : new_time_ns(rewriter, time_ns));
		stretch(rewriter, DURATION);
	}
	json_copy_print(&rewriter->merge->copy, rewriter->writer.out);
}

static void write_start(struct rewriter *rewriter)
{
	const struct merge *merge = rewriter->merge;
	const struct input *first = merge->inputs.items[0];
	struct trace_start start = { .epoch_ns = merge->epoch_ns, .detail = DETAILS };

	if (first->start.monotonic_ns > 0)
		start.monotonic_ns =
			MAX(first->start.monotonic_ns - MAX(first->retiming.to_ns, 0), 0);
	vector_for_each(&merge->inputs, input) {
		int64_t stuck_after_ns = (*input)->start.stuck_after_ns;

		start.budget = MAX(start.budget, (*input)->start.budget);
		start.detail = MIN(start.detail, (*input)->start.detail);
		if (stuck_after_ns &&
		    (!start.stuck_after_ns || stuck_after_ns < start.stuck_after_ns))
			start.stuck_after_ns = stuck_after_ns;
	}
	trace_writer_add(&rewriter->writer, (struct event){ EVENT_START, .start = &start });
}

static void add_saturating(uint64_t *sum, uint64_t count)
{
	*sum = MIN(*sum + count, TRACE_MOST_COUNT);
}

static void write_input(struct rewriter *rewriter, const struct input *input, struct trace_end *all)
{
	const struct selection *selection = &rewriter->merge->selection;
	struct trace_end end = input->end;
	int64_t until_ns = MIN(end.time_ns, selection->until_ns);
	int64_t from_ns = MIN(MAX(end.from_ns, selection->from_ns), until_ns);

	if (end.reason && until_ns < end.time_ns)
		end.reason = REASON_DURATION;
	rewriter->retiming = &input->retiming;
	end.began_ns = new_time_ns(rewriter, MIN(end.began_ns, until_ns));
	end.from_ns = from_ns ? new_time_ns(rewriter, from_ns) : 0;
	end.time_ns = new_time_ns(rewriter, until_ns);
	trace_write_input(&rewriter->writer, input->number, &end);

	all->inputs++;
	all->cut_short += !end.reason;
	if (end.reason && strcmp(end.reason, REASON_MAX_SIZE) == 0)
		all->reason = REASON_MAX_SIZE;
	add_saturating(&all->records, end.records);
	add_saturating(&all->lost, end.lost);
	for (size_t cause = 0; cause < LOSSES; cause++)
		add_saturating(&all->lost_by_cause[cause], end.lost_by_cause[cause]);
}

/* Each process comes just before its profiles. */
static void introduce(struct rewriter *rewriter, const struct owner *owner)
{
	const struct merge *merge = rewriter->merge;
	char label[256];

	if (owner->process)
		table_put(&rewriter->numbers, &owner->process, (void *)(uintptr_t)owner->number);
	if (!owner->number || !merge->sources.items[owner->source].profile)
		return;
	if (!owner->beside)
		snprintf(label, sizeof(label), "torch.profiler [%s]", owner->name);
	else
		snprintf(label, sizeof(label), "%s%s torch.profiler [%s]",
			 owner->beside->who->world_rank == UNKNOWN ? "" : "rank ",
			 members_label(&merge->ledger.members, owner->beside->number).text,
			 owner->name);
	trace_write_profile(&rewriter->writer, owner->number, number_of(rewriter, owner->beside),
			    label);
}

bool merge_write(struct merge *merge, FILE *out, struct error *error)
{
	struct rewriter rewriter = { merge, trace_writer_new(out), .lanes = TABLE_OF(uint64_t[3]),
				     .flows = TABLE_OF(uint64_t[2]), .numbers = TABLE_OF(void *) };
	struct trace_end end = { .reason = "merge" };

	write_start(&rewriter);
	vector_for_each(&merge->inputs, input)
		write_input(&rewriter, *input, &end);
	vector_for_each(&merge->owners, owner)
		introduce(&rewriter, *owner);

	bool copied = copied_for_each(merge, write_event, &rewriter, error);

	end.time_ns = rewriter.writer.latest_ns;
	if (copied)
		trace_writer_add(&rewriter.writer, (struct event){ EVENT_END, .end = &end });
	trace_writer_free(&rewriter.writer);
	table_clear(&rewriter.lanes, NULL);
	table_clear(&rewriter.flows, NULL);
	table_clear(&rewriter.numbers, NULL);
	return copied;
}
