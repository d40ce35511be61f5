/* Finds what must be known before the first event is written. */
#include "formats/trace_schema.h"
#include "merge/stages.h"
#include "util/text.h"

/* Step, proxy op, task, and calls within calls. */
enum { MOST_ANCESTORS = 16 };

#define MOST_ID ((int64_t)TRACE_MOST_COUNT - 1)

/* Kept only where something is selected. */
struct kept_span {
	bool is_in_time;
	bool has_comm, is_in_comm;
	int64_t parent; /* or UNKNOWN */
};

static struct kept_span *kept_of(const struct merge *merge, size_t source, int64_t id)
{
	return table_get(&merge->kept, (uint64_t[]){ source, id });
}

static bool is_open(const struct copied *span)
{
	return span->fields[UNFINISHED].type == JSON_TRUE;
}

/* A span that never ended may be what the kept ones wait for. */
static struct kept_span judge(struct merge *merge, const struct copied *span)
{
	const struct selection *selection = &merge->selection;
	struct kept_span kept = { .is_in_time =
					  span->time_ns < selection->until_ns &&
					  (span->time_ns >= selection->from_ns || is_open(span)) };
	uint64_t comm = 0;

	kept.has_comm = selection->comm &&
			text_to_hex(json_to_text(&span->fields[NUMBERS + SPAN_COMM]), &comm);
	kept.is_in_comm =
		!selection->comm || is_open(span) ||
		(kept.has_comm &&
		 selection_has_comm(selection, comm, members_of(&merge->ledger.members, comm)));
	if (!copied_number(span, SPAN_PARENT, &kept.parent))
		kept.parent = UNKNOWN;
	return kept;
}

/* A span that names no communicator has its parent's. */
static bool is_kept(const struct merge *merge, size_t source, const struct kept_span *span)
{
	if (!span || !span->is_in_time)
		return false;
	for (int i = 0; span && !span->has_comm && !span->is_in_comm && i < MOST_ANCESTORS; i++)
		span = kept_of(merge, source, span->parent);
	return span && span->is_in_comm;
}

static bool selects_all(const struct selection *selection)
{
	return !selection->comm && !selection->from_ns && selection->until_ns == INT64_MAX;
}

bool survey_keeps_span(struct merge *merge, const struct copied *span)
{
	if (selects_all(&merge->selection))
		return true;

	struct kept_span own = judge(merge, span);

	return is_kept(merge, span->source, &own);
}

bool survey_keeps_call(const struct merge *merge, const struct copied *task)
{
	int64_t call;

	return selects_all(&merge->selection) ||
	       (copied_number(task, SPAN_CALL, &call) &&
		is_kept(merge, task->source, kept_of(merge, task->source, call)));
}

static void note_span(struct merge *merge, const struct copied *span)
{
	struct source *source = &merge->sources.items[span->source];
	int64_t id;

	for (enum span_number number = 0; number < SPAN_NUMBERS; number++)
		if (names_a_span(number) && copied_number(span, number, &id) && id >= 0) {
			source->least_id = MIN(source->least_id, id);
			source->most_id = MAX(source->most_id, id);
		}
	if (selects_all(&merge->selection) || !copied_number(span, SPAN_ID, &id))
		return;

	struct kept_span kept = judge(merge, span);

	if ((kept.is_in_comm || !kept.has_comm) && (kept.is_in_time || merge->selection.comm))
		*(struct kept_span *)table_obtain(&merge->kept, (uint64_t[]){ span->source, id },
						  sizeof(kept)) = kept;
}

static void note_event(void *context, const struct copied *event)
{
	struct merge *merge = context;
	struct owner *owner = event->owner;
	const struct profile *profile = merge->sources.items[event->source].profile;
	int64_t beside;

	if (event->kind == COPIED_LABEL)
		return;
	if (!owner->has_events)
		text_copy(owner->name, sizeof(owner->name), event->fields[PROCESS].text,
			  strlen(event->fields[PROCESS].text));
	owner->has_events = true;
	if (event->has_time && event->kind == COPIED_OTHER)
		owner->first_ns = MIN(owner->first_ns, event->time_ns);
	if (event->kind == COPIED_SPAN)
		note_span(merge, event);
	owner->is_profiled |= profile || copied_is(event, TRACE_PROFILE);
	if (profile)
		owner->beside = profile->process;
	else if (copied_is(event, TRACE_PROFILE) &&
		 json_to_integer(&event->fields[BESIDE], &beside))
		owner->beside = owner_of(merge, event->source, beside)->process;
}

bool survey(struct merge *merge, struct error *error)
{
	int64_t used = 0;

	if (!copied_for_each(merge, note_event, merge, error))
		return false;
	vector_for_each(&merge->sources, source) {
		if (source->least_id > source->most_id)
			continue;
		if (source->most_id - source->least_id >= MOST_ID - used)
			return fail(error, "the traces' span ids lie too far apart to stay below "
					   "2^53 in one file; merge fewer traces");
		source->id_shift = used + 1 - source->least_id;
		used = source->most_id + source->id_shift;
	}
	return true;
}
