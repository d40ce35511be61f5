#include "libs/nccl/control.h"

#include "libs/nccl/names.h"

/* In the order of their constants, where each has a beginning and then an end. */
static const char *const activity_names[] = { "Idle", "Sleep", "Append" };

enum { ACTIVITIES = ARRAY_SIZE(activity_names) };

struct thread {
	struct span open[ACTIVITIES]; /* one with no name is not open */
};

struct nccl_control nccl_control_new(const struct nccl_build *build, struct source *source)
{
	return (struct nccl_control){ build, source, TABLE_OF(uint64_t) };
}

void nccl_control_add(struct nccl_control *control, const struct nccl_control_record *record)
{
	enum nccl_constant state =
		nccl_constant_of(control->build, record->state, NCCL_IDLE, NCCL_APPEND_END);

	if (state == NCCL_CONSTANT_COUNT)
		return;

	size_t activity = (state - NCCL_IDLE) / 2;
	bool ends = (state - NCCL_IDLE) % 2;
	struct thread *thread =
		table_obtain(&control->threads, &(uint64_t){ record->header.tid }, sizeof(*thread));
	struct span *span = &thread->open[activity];
	bool was_open = span->name;

	if (!ends || !was_open) {
		*span = source_open(control->source, SPAN_CTRL, activity_names[activity],
				    &record->header);
		/* A proxy can sleep and append while it is idle. */
		span->place.slot = state > NCCL_ACTIVE;
	}
	if (!ends)
		return;
	if (!was_open)
		source_backdate(control->source, span);
	if (state == NCCL_APPEND_END)
		span_set(span, SPAN_APPENDED, record->appended);
	span->end_ns = record->header.time_ns;
	source_deliver(control->source, span);
	span->name = NULL;
}

void nccl_control_cut(struct nccl_control *control, struct cut cut)
{
	struct thread *thread;

	table_for_each(&control->threads, thread)
		for (size_t i = 0; i < ACTIVITIES; i++)
			if (thread->open[i].name)
				source_deliver_cut(control->source, &thread->open[i], cut);
	table_clear(&control->threads, free);
}
