/* The result's times are the ledger's, less those before the earliest input began. */
#include <math.h>

#include "formats/trace_schema.h"
#include "merge/stages.h"

int64_t retime(const struct retiming *retiming, long double time_ns)
{
	long double new_ns = retime_exactly(retiming, time_ns);

	return new_ns <= 0 ? 0 : new_ns >= LONGEST_NS ? LONGEST_NS : (int64_t)(new_ns + 0.5L);
}

static const struct ledger_process *subject_of(const struct owner *owner)
{
	return owner->process ?: owner->beside;
}

static int compare_processes(const struct ledger_process *a, const struct ledger_process *b)
{
	return COMPARE(a->job, b->job)
		       ?: COMPARE((unsigned)a->who->world_rank, (unsigned)b->who->world_rank)
		       ?: strverscmp(a->who->host, b->who->host) ?: COMPARE(a->who->pid, b->who->pid)
		       ?: COMPARE(ledger_time(a->trace, a->from_ns), ledger_time(b->trace, b->from_ns))
		       ?: COMPARE(a->number, b->number);
}

/* Job by job, each rank and then its profiles. What is about no process comes last. */
static int compare_owners(const void *left, const void *right)
{
	const struct owner *a = *(struct owner *const *)left, *b = *(struct owner *const *)right;

	return COMPARE(!subject_of(a), !subject_of(b))
		       ?: (subject_of(a) ? compare_processes(subject_of(a), subject_of(b)) : 0)
		       ?: COMPARE(!a->process, !b->process) ?: COMPARE(a->order, b->order);
}

static void enlist(struct merge *merge, struct input *input)
{
	if (input->number)
		return;
	vector_push(&merge->inputs, input);
	input->number = merge->inputs.count;
}

static void number_all(struct merge *merge)
{
	uint32_t count = 0;

	vector_sort(&merge->owners, compare_owners);
	vector_for_each(&merge->owners, each) {
		struct owner *owner = *each;
		/* A trace's own events have pid 0, and keep it. */
		bool is_global =
			!owner->process && !owner->is_profiled && strcmp(owner->name, "0") == 0;

		if (owner->has_events && !is_global)
			owner->number = ++count;
		if (owner->process)
			enlist(merge, input_of(merge, owner->process->trace->clock));
	}
	vector_for_each(&merge->ledger.traces, trace)
		enlist(merge, input_of(merge, (*trace)->clock));
}

static long double earliest_ns(const struct merge *merge)
{
	long double first_ns = INFINITY;

	vector_for_each(&merge->inputs, input)
		first_ns =
			MIN(first_ns, retime_exactly(&(*input)->retiming, (*input)->end.began_ns));
	vector_for_each(&merge->profiles, profile)
		first_ns =
			MIN(first_ns, retime_exactly(&(*profile)->retiming, (*profile)->first_ns));
	vector_for_each(&merge->owners, owner)
		if ((*owner)->is_profiled && owner_input(merge, *owner))
			first_ns =
				MIN(first_ns, retime_exactly(&owner_input(merge, *owner)->retiming,
							     (*owner)->first_ns));
	return floorl(first_ns);
}

/* Its host's wall clock showed the same, whichever epoch and correction describe that. */
static void state_correction(const struct merge *merge, struct input *input)
{
	const struct ledger_trace *trace = input->trace;
	long double rate = (1 + trace->earlier.drift) / input->retiming.rate;
	long double offset_ns = (trace->epoch_ns - merge->epoch_ns) + trace->earlier.offset_ns -
				input->retiming.to_ns * rate;
	const double most_ns = (double)LONGEST_NS / 2;

	input->correction = (struct clock_correction){
		.offset_ns = MAX(-most_ns, MIN(offset_ns, most_ns)),
		.drift = rate - 1,
		.has_reference = trace->reference,
		.reference = trace->reference ? trace->reference->clock : 0,
		.error_ns = ceil(MIN(trace->error_ns, most_ns)),
	};
}

static void set_origin(struct merge *merge)
{
	long double origin_ns = earliest_ns(merge);

	if (merge->epoch_ns)
		merge->epoch_ns = MAX(1, MIN(merge->epoch_ns + origin_ns, INT64_MAX));
	vector_for_each(&merge->profiles, profile)
		(*profile)->retiming.to_ns -= origin_ns;
	vector_for_each(&merge->inputs, input) {
		(*input)->retiming.to_ns -= origin_ns;
		state_correction(merge, *input);
	}
}

bool merge_plan(struct merge *merge, struct error *error)
{
	ledger_finish(&merge->ledger);
	ledger_align(&merge->ledger);
	vector_for_each(&merge->ledger.traces, each) {
		const struct ledger_trace *trace = *each;
		struct input *input = input_of(merge, trace->clock);

		input->trace = trace;
		input->retiming = (struct retiming){ 0, trace->offset_ns, 1.0L + trace->drift };
		/* The ledger counts from the earliest. */
		if (trace->epoch_ns && (!merge->epoch_ns || trace->epoch_ns < merge->epoch_ns))
			merge->epoch_ns = trace->epoch_ns;
	}
	vector_for_each(&merge->profiles, profile)
		if (!profile_place(merge, *profile, error))
			return false;
	if (!survey(merge, error))
		return false;
	number_all(merge);
	set_origin(merge);
	return true;
}
