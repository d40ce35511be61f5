/* Reads the temporary file back. */
#include <errno.h>
#include <unistd.h>

#include "formats/scratch.h"
#include "formats/trace_schema.h"
#include "merge/stages.h"

struct pass {
	struct merge *merge;
	void (*visit)(void *context, const struct copied *event);
	void *context;
	struct copied event;
};

uint64_t copied_key(const struct json_field *field)
{
	int64_t number;

	return json_to_integer(field, &number) ? (uint64_t)number : hash_text(json_to_text(field));
}

static enum copied_kind kind_of(const struct pass *pass)
{
	const struct copied *event = &pass->event;
	const char *phase = json_to_text(&event->fields[PHASE]);
	const char *category = json_to_text(&event->fields[CATEGORY]);

	if (strcmp(phase, "M") == 0)
		return COPIED_LABEL;
	if (pass->merge->sources.items[event->source].profile)
		return COPIED_OTHER;
	if (strcmp(phase, "X") == 0 && event->fields[LIB].type != JSON_ABSENT)
		return COPIED_SPAN;
	return strcmp(phase, "i") == 0 && strcmp(category, LOG_CATEGORY) != 0 &&
			       strncmp(event->name, TRACE_PREFIX, strlen(TRACE_PREFIX)) == 0
		       ? COPIED_INSTANT
		       : COPIED_OTHER;
}

static bool on_event(void *context, struct error *error)
{
	struct pass *pass = context;
	struct copied *event = &pass->event;
	const struct json_field *pid = &event->fields[PROCESS];

	(void)error;
	if (event->fields[PHASE].type != JSON_STRING)
		return true;
	event->name = json_to_text(&event->fields[NAME]);
	event->kind = kind_of(pass);
	event->owner = pid->type == JSON_NUMBER || pid->type == JSON_STRING
			       ? owner_of(pass->merge, event->source, copied_key(pid))
			       : NULL;
	event->has_time = json_to_ns(&event->fields[TIME], &event->time_ns);
	if (event->owner)
		pass->visit(pass->context, event);
	event->spans_before += strcmp(event->fields[PHASE].text, "X") == 0;
	return true;
}

static bool on_source_end(void *context, bool whole, struct error *error)
{
	struct copied *event = &((struct pass *)context)->event;

	(void)whole;
	(void)error;
	event->source++;
	event->spans_before = 0;
	return true;
}

bool copied_for_each(struct merge *merge, void (*visit)(void *context, const struct copied *event),
		     void *context, struct error *error)
{
	if (fflush(merge->scratch) || ferror(merge->scratch) ||
	    lseek(fileno(merge->scratch), 0, SEEK_SET))
		return scratch_fail(errno, error);

	int fd = dup(fileno(merge->scratch));

	if (fd < 0)
		return scratch_fail(errno, error);

	struct pass *pass = NEW(struct pass);
	struct json_field *fields = pass->event.fields;
	struct json_consumer consumer = { fields,   FIELDS,	   pass,
					  on_event, on_source_end, .copy = &merge->copy };

	pass->merge = merge;
	pass->visit = visit;
	pass->context = context;
#define X(name, text, where) fields[name] = (struct json_field){ text, .place = JSON_IN_##where };
	COPIED_FIELDS(X)
#undef X
	for (size_t i = 0; i < SPAN_NUMBERS; i++)
		fields[NUMBERS + i] =
			(struct json_field){ number_keys[i].name, .place = JSON_IN_ARGS };

	bool read = json_read_events(fd, &consumer, error) ||
		    fail(error, "the temporary copy of the traces %s", error->text);

	free(pass);
	return read;
}
