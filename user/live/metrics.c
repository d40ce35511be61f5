/* A label holds a number, one of commbpf's own words or a pod's name, so none needs escaping. */
#include "live/metrics.h"

#include <inttypes.h>

#include "diagnosis/finding_formats.h"
#include "util/cpu_time.h"
#include "util/text.h"
#include "util/version.h"

struct labels {
	char text[512];
};

struct page {
	FILE *out;
	const char *name; /* of the metric that is being written */
};

PRINTF_LIKE(3)
static struct labels with(struct labels labels, const char *name, const char *format, ...)
{
	size_t length = strlen(labels.text);
	char value[256];
	va_list values;

	va_start(values, format);
	vsnprintf(value, sizeof(value), format, values);
	va_end(values);
	snprintf(labels.text + length, sizeof(labels.text) - length, "%s%s=\"%s\"",
		 length ? "," : "", name, value);
	return labels;
}

static const struct labels no_labels;

static struct labels of_job(uint64_t job, uint32_t slurm_job)
{
	struct labels labels = job ? with(no_labels, "job_id", "0x%016" PRIx64, job) : no_labels;

	return slurm_job ? with(labels, "slurm_job", "%" PRIu32, slurm_job) : labels;
}

static struct labels of_process(const struct resident *resident)
{
	const struct trace_process *process = &resident->process;
	struct labels labels =
		with(of_job(process->job, process->slurm_job), "pid", "%d", process->pid);

	if (*process->pod)
		labels = with(labels, "job_pod", "%s", process->pod);
	return process->world_rank == UNKNOWN ? labels
					      : with(labels, "rank", "%d", process->world_rank);
}

static void begin(struct page *page, const char *name, const char *type, const char *help)
{
	page->name = name;
	fprintf(page->out, "# HELP commbpf_%s %s\n# TYPE commbpf_%s %s\n", name, help, name, type);
}

static void put_part(const struct page *page, const char *suffix, struct labels labels,
		     double value)
{
	fprintf(page->out, "commbpf_%s%s%s%s%s %.16g\n", page->name, suffix,
		*labels.text ? "{" : "", labels.text, *labels.text ? "}" : "", value);
}

static void put(const struct page *page, struct labels labels, double value)
{
	put_part(page, "", labels, value);
}

typedef void library_printer(const struct page *page, struct labels labels,
			     const struct library_count *library);

static void put_calls(const struct page *page, struct labels labels,
		      const struct library_count *library)
{
	vector_for_each(&library->ops, count)
		put(page, with(labels, "op", "%s", count->op), count->calls);
}

static void put_bytes(const struct page *page, struct labels labels,
		      const struct library_count *library)
{
	vector_for_each(&library->ops, count)
		if (count->has_bytes)
			put(page, with(labels, "op", "%s", count->op), count->bytes);
}

static void put_time(const struct page *page, struct labels labels,
		     const struct library_count *library)
{
	if (library->cost.process)
		put(page, labels, library->cost.live_ns / 1e9);
}

static void put_overhead(const struct page *page, struct labels labels,
			 const struct library_count *library)
{
	if (library->cost.process)
		put(page, labels, library->cost.cost_ns / 1e9);
}

static void put_age(const struct page *page, struct labels labels,
		    const struct library_count *library)
{
	if (library->oldest.age_ns != UNKNOWN)
		put(page, labels, library->oldest.age_ns / 1e9);
}

static void put_failures(const struct page *page, struct labels labels,
			 const struct library_count *library)
{
	if (library->failed_comms)
		put(page, labels, library->failed_comms);
}

static const struct library_metric {
	const char *name;
	bool is_counter; /* and so is still given for a while after its process has ended */
	library_printer *print;
	const char *help;
} library_metrics[] = {
	{ "observed_calls_total", true, put_calls,
	  "Collectives and transfers seen while probes were live." },
	{ "observed_bytes_total", true, put_bytes, "The bytes that were passed to those calls." },
	{ "observed_seconds_total", true, put_time,
	  "Time in which probes were live. Divide by its rate to get true rates." },
	{ "probe_overhead_seconds_total", true, put_overhead,
	  "An estimate of the time that probes took from the process's threads." },
	{ "oldest_unfinished_age_seconds", false, put_age,
	  "The least age of the oldest collective or call under way, as read from memory." },
	{ "failed_communicators", false, put_failures,
	  "Communicators that hold an error, such as the loss of a peer." },
};

static void put_libraries(struct page *page, const struct library_metric *metric,
			  const struct roster *roster)
{
	begin(page, metric->name, metric->is_counter ? "counter" : "gauge", metric->help);
	vector_for_each(&roster->residents, resident)
		vector_for_each(&(*resident)->libraries, library)
			if (metric->is_counter || (*resident)->ended_ns == UNKNOWN)
				metric->print(
					page,
					with(of_process(*resident), "lib", "%s", (*library)->lib),
					*library);
}

static void put_histogram(const struct page *page, const struct duration_series *series)
{
	const struct duration_key *key = &series->key;
	struct labels labels = with(with(of_job(key->job, key->slurm_job), "lib", "%s", key->lib),
				    "op", "%s", key->op);
	uint64_t count = 0;

	if (key->size)
		labels = with(labels, "size", "%s", key->size);
	for (size_t i = 0; i < DURATION_BOUNDS; i++)
		put_part(page, "_bucket", with(labels, "le", "%g", duration_bounds_s[i]),
			 count += series->counts[i]);
	count += series->counts[DURATION_BOUNDS];
	put_part(page, "_bucket", with(labels, "le", "+Inf"), count);
	put_part(page, "_sum", labels, series->sum_s);
	put_part(page, "_count", labels, count);
}

static void put_lateness(struct page *page, const struct monitor *monitor)
{
	begin(page, "lateness_seconds", "gauge",
	      "How late the process has lately come to a collective on average, against the node's "
	      "other ranks.");
	vector_for_each(&monitor->roster.residents, resident) {
		double late_ns = monitor_lateness_ns(monitor, *resident);

		if (late_ns != UNKNOWN)
			put(page, of_process(*resident), late_ns / 1e9);
	}
}

struct tally {
	struct labels labels;
	size_t count;
};

typedef VECTOR(struct tally) tally_list;

static int compare_tallies(const void *a, const void *b)
{
	return strcmp(((const struct tally *)a)->labels.text,
		      ((const struct tally *)b)->labels.text);
}

static void merge_tallies(void *into, const void *from)
{
	((struct tally *)into)->count += ((const struct tally *)from)->count;
}

static void put_findings(struct page *page, const struct monitor *monitor)
{
	standing_notices notices = monitor_notices(monitor);
	tally_list jobs = { 0 }, suspects = { 0 };

	vector_for_each(&notices, notice) {
		const struct resident *resident = roster_find(&monitor->roster, (*notice)->witness);
		const char *kind = finding_kind_names[(*notice)->kind];
		struct labels job =
			resident ? of_job(resident->process.job, resident->process.slurm_job)
				 : no_labels;

		vector_push(&jobs, { with(job, "kind", "%s", kind), 1 });
		vector_for_each(&(*notice)->suspects, number)
			if (resident_is_running(resident = roster_find(&monitor->roster, *number)))
				vector_push(&suspects,
					    { with(of_process(resident), "kind", "%s", kind), 1 });
	}
	vector_merge(&jobs, compare_tallies, merge_tallies);
	vector_merge(&suspects, compare_tallies, NULL);
	begin(page, "findings", "gauge", "Findings that stand now.");
	vector_for_each(&jobs, job)
		put(page, job->labels, job->count);
	begin(page, "suspect", "gauge",
	      "1 for a process that a finding names as a culprit or a candidate.");
	vector_for_each(&suspects, suspect)
		put(page, suspect->labels, suspect->count);
	free(jobs.items);
	free(suspects.items);
	free(notices.items);
}

static void put_own(struct page *page, const struct monitor *monitor)
{
	begin(page, "build_info", "gauge", "1, with commbpf's version as a label.");
	put(page, with(no_labels, "version", COMMBPF_VERSION), 1);
	begin(page, "processes", "gauge",
	      "Running processes that have loaded a supported library.");
	put(page, no_labels, monitor_count_running(monitor));
	begin(page, "events_total", "counter", "Events that came from the probes.");
	put(page, no_labels, monitor->totals.records);
	begin(page, "lost_events_total", "counter", "Events that the probes could not pass on.");
	for (size_t cause = 0; cause < LOSSES; cause++)
		put(page, with(no_labels, "cause", "%s", loss_names[cause]),
		    monitor->totals.lost_by_cause[cause]);
	begin(page, "cpu_seconds_total", "counter", "CPU time of commbpf and its children.");
	put(page, no_labels, (clock_ns(CLOCK_PROCESS_CPUTIME_ID) + children_cpu_ns()) / 1e9);
	begin(page, "last_reading_timestamp_seconds", "gauge",
	      "When memory was last read for hangs and ages.");
	if (monitor->read_ns != UNKNOWN)
		put(page, no_labels,
		    (clock_ns(CLOCK_REALTIME) - monitor->totals.time_ns + monitor->read_ns) / 1e9);
}

void metrics_print(const struct monitor *monitor, const struct durations *durations, FILE *out)
{
	struct page page = { out, NULL };
	const struct duration_series *series;

	put_own(&page, monitor);
	put_findings(&page, monitor);
	put_lateness(&page, monitor);
	for (size_t i = 0; i < ARRAY_SIZE(library_metrics); i++)
		put_libraries(&page, &library_metrics[i], &monitor->roster);
	begin(&page, "call_duration_seconds", "histogram",
	      "Collectives and transfers that were seen from start to end.");
	table_for_each(&durations->series, series)
		put_histogram(&page, series);
}
