#include "formats/preamble.h"

#include <string.h>

#include "util/vector.h"

struct part {
	uint64_t process;
	FILE *stream;
	char *text;
	size_t length;
	int attached;
	int64_t ended_ns; /* dated like its last spans: UNKNOWN until the next trim */
};

struct preamble preamble_new(void)
{
	return (struct preamble){ TABLE_OF(uint64_t) };
}

static uint64_t process_of(struct event event)
{
	switch (event.kind) {
	case EVENT_PROCESS:
		return event.process->number;
	case EVENT_ATTACH:
		return event.attach->process;
	case EVENT_WINDOW:
		return event.window->process;
	case EVENT_COST:
		return event.cost->process;
	case EVENT_COMM:
		return event.comm->process;
	case EVENT_SITE:
		return event.site->process;
	case EVENT_STATE:
		return event.state->process;
	case EVENT_SPAN:
		return event.span->process;
	default:
		return 0;
	}
}

FILE *preamble_stream(struct preamble *preamble, struct event event)
{
	uint64_t process = process_of(event);
	struct part *part = table_obtain(&preamble->parts, &process, sizeof(*part));

	if (!part->stream) {
		*part = (struct part){ .process = process, .ended_ns = INT64_MAX };
		/* It was looked up for so long that its process has been dropped. */
		if (event.kind == EVENT_SITE)
			part->ended_ns = 0;
		part->stream = must(open_memstream(&part->text, &part->length));
	}
	if (event.kind == EVENT_ATTACH) {
		part->attached++;
		part->ended_ns = INT64_MAX;
	}
	/* After a runaway, the other probes may still be there. Under a budget, they come back. */
	if (event.kind == EVENT_WINDOW && strcmp(event.window->reason, REASON_RUNAWAY) != 0 &&
	    !window_ends_for_budget(event.window) && !--part->attached)
		part->ended_ns = UNKNOWN;
	return part->stream;
}

static void release(void *value)
{
	struct part *part = value;

	fclose(part->stream);
	free(part->text);
	free(part);
}

uint64_t preamble_bytes(const struct preamble *preamble)
{
	const struct part *part;
	uint64_t bytes = 0;

	table_for_each(&preamble->parts, part)
		bytes += ftell(part->stream);
	return bytes;
}

uint64_t preamble_trim(struct preamble *preamble, int64_t from_ns, int64_t now_ns)
{
	VECTOR(uint64_t) gone = { 0 };
	struct part *part;

	table_for_each(&preamble->parts, part) {
		if (part->ended_ns == UNKNOWN)
			part->ended_ns = now_ns;
		if (part->ended_ns <= from_ns)
			vector_push(&gone, part->process);
	}
	vector_for_each(&gone, process)
		release(table_take(&preamble->parts, process));
	free(gone.items);
	return preamble_bytes(preamble);
}

static void print_part(struct part *part, FILE *out)
{
	fflush(part->stream);
	fwrite(part->text, 1, part->length, out);
}

void preamble_print(const struct preamble *preamble, FILE *out)
{
	struct part *part;

	print_part(table_get(&preamble->parts, &(uint64_t){ 0 }), out);
	table_for_each(&preamble->parts, part)
		if (part->process)
			print_part(part, out);
}

void preamble_free(struct preamble *preamble)
{
	table_clear(&preamble->parts, release);
}
