#include "live/durations.h"

const double duration_bounds_s[DURATION_BOUNDS] = {
	1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100,
};

struct durations durations_new(const struct roster *roster)
{
	return (struct durations){ roster, TABLE_OF(struct duration_key) };
}

static const char *size_range(const struct span *task)
{
	int64_t bytes = span_get(task, SPAN_BYTES);

	return bytes < 0 || task->at_most ? NULL
	       : bytes < 4 << 10	  ? "0-4KiB"
	       : bytes < 256 << 10	  ? "4KiB-256KiB"
	       : bytes < 16 << 20	  ? "256KiB-16MiB"
					  : "16MiB+";
}

void durations_add(void *context, struct event event)
{
	struct durations *durations = context;
	const struct resident *resident;

	if (event.kind != EVENT_SPAN || !span_is_task(event.span) || !span_is_timed(event.span) ||
	    !(resident = roster_find(durations->roster, event.span->process)))
		return;

	const struct span *task = event.span;
	struct duration_key key = { resident->process.job, resident->process.slurm_job,
				    .size = size_range(task) };
	double time_s = (task->end_ns - task->start_ns) / 1e9;
	size_t bucket = 0;

	strncpy(key.lib, task->words[SPAN_LIB], sizeof(key.lib) - 1);
	strncpy(key.op, task->words[SPAN_OP], sizeof(key.op) - 1);

	struct duration_series *series = table_obtain(&durations->series, &key, sizeof(*series));

	while (bucket < DURATION_BOUNDS && time_s > duration_bounds_s[bucket])
		bucket++;
	series->key = key;
	series->counts[bucket]++;
	series->sum_s += time_s;
}

void durations_forget(struct durations *durations)
{
	struct table jobs = TABLE_OF(uint64_t[2]), kept = TABLE_OF(struct duration_key);
	struct duration_series *series;

	vector_for_each(&durations->roster->residents, resident)
		table_put(&jobs,
			  (uint64_t[]){ (*resident)->process.job, (*resident)->process.slurm_job },
			  *resident);
	table_for_each(&durations->series, series)
		if (table_get(&jobs, (uint64_t[]){ series->key.job, series->key.slurm_job }))
			table_put(&kept, &series->key, series);
		else
			free(series);
	table_clear(&jobs, NULL);
	table_clear(&durations->series, NULL);
	durations->series = kept;
}

void durations_free(struct durations *durations)
{
	table_clear(&durations->series, free);
}
