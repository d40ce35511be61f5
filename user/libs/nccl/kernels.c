#include "libs/nccl/kernels.h"

#include "libs/nccl/gpu_clock.h"

/* So that sums of times cannot overflow. The timer counts from 1970. */
#define LATEST_GPU_NS (INT64_MAX / 2)

struct nccl_kernel {
	struct nccl_kernel_key key;
	struct nccl_run *run;
	struct nccl_kernel *earlier, *later; /* a ring of those expected with its key */
	uint64_t event;
	int64_t start_ns, end_ns; /* on the GPU's timer */
	bool has_started, has_stopped;
};

struct nccl_kernels nccl_kernels_new(struct source *source)
{
	return (struct nccl_kernels){ source,
				      TABLE_OF(struct nccl_kernel_key),
				      TABLE_OF(uint64_t),
				      TABLE_OF(uint64_t),
				      TABLE_OF(uint64_t),
				      false };
}

void nccl_kernels_expect(struct nccl_kernels *kernels, struct nccl_run *run,
			 const struct nccl_kernel_key *key)
{
	struct nccl_kernel *kernel = *vector_push(&run->kernels, NEW(struct nccl_kernel));
	struct nccl_kernel *first = table_get(&kernels->expected, key);

	kernel->key = *key;
	kernel->run = run;
	run->is_doubtful |= table_get(&kernels->miscounted, &run->comm) != NULL;
	kernel->later = first ?: kernel;
	kernel->earlier = first ? first->earlier : kernel;
	kernel->earlier->later = kernel->later->earlier = kernel;
	if (!first)
		table_put(&kernels->expected, key, kernel);
}

void nccl_kernels_note_miscount(struct nccl_kernels *kernels, uint64_t comm)
{
	table_put(&kernels->miscounted, &comm, kernels);
}

static void stop_expecting(struct nccl_kernels *kernels, const struct nccl_kernel *kernel)
{
	kernel->earlier->later = kernel->later;
	kernel->later->earlier = kernel->earlier;
	if (kernel->later == kernel)
		table_take(&kernels->expected, &kernel->key);
	else if (table_get(&kernels->expected, &kernel->key) == kernel)
		table_put(&kernels->expected, &kernel->key, kernel->later);
}

static struct gpu_clock *clock_of(struct nccl_kernels *kernels, const struct nccl_run *run)
{
	return table_obtain(&kernels->clocks, &(uint64_t){ run->device }, sizeof(struct gpu_clock));
}

static int64_t take_timestamp(struct nccl_kernels *kernels, struct nccl_run *run,
			      const struct nccl_kernel_record *record)
{
	if (record->is_stale || record->gpu_ns > LATEST_GPU_NS) {
		run->is_doubtful = true;
		return 0;
	}
	gpu_clock_note_seen(clock_of(kernels, run), record->gpu_ns, record->header.time_ns);
	return record->gpu_ns;
}

/* A start before the task's own launch is an earlier task's. */
static void check_start(struct nccl_kernels *kernels, const struct nccl_kernel *kernel)
{
	struct nccl_run *run = kernel->run;

	if (run->is_doubtful || !run->floor_ns ||
	    gpu_clock_note_floor(clock_of(kernels, run), kernel->start_ns, run->floor_ns))
		return;
	run->is_doubtful = true;
	nccl_kernels_note_miscount(kernels, run->comm);
}

static void start(struct nccl_kernels *kernels, const struct nccl_kernel_record *record)
{
	struct nccl_kernel *kernel = table_get(&kernels->expected, &record->key);

	table_take(&kernels->running, &record->event);
	if (!kernel)
		return;

	struct nccl_run *run = kernel->run;

	stop_expecting(kernels, kernel);
	kernel->has_started = true;
	kernel->event = record->event;
	kernel->start_ns = take_timestamp(kernels, run, record);
	check_start(kernels, kernel);
	table_put(&kernels->running, &record->event, kernel);
}

struct nccl_run *nccl_kernels_add(struct nccl_kernels *kernels,
				  const struct nccl_kernel_record *record)
{
	if (record->header.kind == NCCL_RECORD_KERNEL_START) {
		start(kernels, record);
		return NULL;
	}

	struct nccl_kernel *kernel = table_take(&kernels->running, &record->event);

	if (!kernel)
		return NULL;
	kernel->has_stopped = true;
	kernel->end_ns = take_timestamp(kernels, kernel->run, record);
	kernel->run->is_doubtful |= kernel->end_ns < kernel->start_ns;
	/* An old start that was the first to be seen has set the clock, and only its end tells. */
	check_start(kernels, kernel);
	kernel->run->stopped++;
	return nccl_run_is_over(kernel->run) ? kernel->run : NULL;
}

static void warn_of_doubt(struct nccl_kernels *kernels, const struct span *task)
{
	const struct timeline *timeline = kernels->source->timeline;
	struct trace_warning warning = {
		task->start_ns - timeline->origin_ns,
		"some NCCL tasks have no GPU time, as NCCL read their timestamps too late, or lost "
		"count of them, which 2.31 puts right. If it did so before the attach, the GPU "
		"times "
		"up to here can be those of earlier tasks",
	};

	if (!kernels->has_warned)
		sink_deliver(&timeline->sink, (struct event){ EVENT_WARNING, .warning = &warning });
	kernels->has_warned = true;
}

static void deliver_kernel(struct source *source, const struct nccl_kernel *kernel,
			   const struct span *task, int64_t offset_ns, struct cut cut)
{
	struct span span =
		source_open(source, SPAN_KERNEL, "Kernel",
			    &(struct record_header){ .time_ns = kernel->start_ns + offset_ns });

	span_set(&span, SPAN_PARENT, task->numbers[SPAN_ID]);
	span_set(&span, SPAN_COMM, task->numbers[SPAN_COMM]);
	span_set(&span, SPAN_RANK, task->numbers[SPAN_RANK]);
	span_set(&span, SPAN_CHANNEL, kernel->key.channel);
	span.end_ns = kernel->has_stopped ? kernel->end_ns + offset_ns : span.start_ns;
	source_deliver_cut(source, &span, kernel->has_stopped ? (struct cut){ 0 } : cut);
}

bool nccl_kernels_time(struct nccl_kernels *kernels, const struct nccl_run *run, struct span *task,
		       struct cut cut)
{
	int64_t first_ns = INT64_MAX, last_ns = 0;

	vector_for_each(&run->kernels, kernel)
		if ((*kernel)->has_started) {
			first_ns = MIN(first_ns, (*kernel)->start_ns);
			last_ns = MAX(last_ns, MAX((*kernel)->start_ns, (*kernel)->end_ns));
		}
	if (run->is_doubtful)
		warn_of_doubt(kernels, task);
	if (run->is_doubtful || first_ns == INT64_MAX)
		return false;

	/* One offset for all, so that durations are the GPU's own. */
	const struct gpu_clock *clock = clock_of(kernels, run);
	int64_t offset_ns = gpu_clock_offset(clock, last_ns);
	int64_t error_ns = gpu_clock_error(clock, last_ns);

	if (first_ns + offset_ns < kernels->source->timeline->origin_ns)
		return false;
	task->start_ns = first_ns + offset_ns;
	task->end_ns = last_ns + offset_ns;
	if (error_ns >= 0)
		span_set(task, SPAN_CLOCK_ERROR_NS, error_ns);
	vector_for_each(&run->kernels, kernel)
		if ((*kernel)->has_started)
			deliver_kernel(kernels->source, *kernel, task, offset_ns, cut);
	return true;
}

void nccl_kernels_forget(struct nccl_kernels *kernels, struct nccl_run *run)
{
	vector_for_each(&run->kernels, each) {
		struct nccl_kernel *kernel = *each;

		if (!kernel->has_started)
			stop_expecting(kernels, kernel);
		else if (table_get(&kernels->running, &kernel->event) == kernel)
			table_take(&kernels->running, &kernel->event);
		free(kernel);
	}
	free(run->kernels.items);
}

void nccl_kernels_clear(struct nccl_kernels *kernels)
{
	table_clear(&kernels->expected, NULL);
	table_clear(&kernels->running, NULL);
	table_clear(&kernels->clocks, free);
}

void nccl_kernels_free(struct nccl_kernels *kernels)
{
	table_clear(&kernels->miscounted, NULL);
}
