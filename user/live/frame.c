#include "live/frame.h"

#include <inttypes.h>
#include <math.h>

#include "diagnosis/finding_formats.h"
#include "formats/grid.h"
#include "formats/units.h"

const char *const order_names[ORDERS] = {
	[BY_RANK] = "rank", [BY_CALLS] = "calls",   [BY_BYTES] = "bytes",
	[BY_P99] = "p99",   [BY_LATENESS] = "late", [BY_AGE] = "age",
};

/* A library of a process, or an op of a job. */
struct line {
	const struct trace_process *process;
	const struct library_count *library;
	struct summary_row row;
	double values[ORDERS]; /* or UNKNOWN; calls and bytes are for each second */
	bool is_estimate;
};

typedef VECTOR(struct line) line_list;

struct tables {
	line_list ranks, ops;
	bool has_several_jobs;
	double most_overhead, least_observed; /* or UNKNOWN */
};

static struct line line_new(const struct resident *resident, const struct library_count *library)
{
	struct line line = { &resident->process, .library = library };

	for (enum order order = 0; order < ORDERS; order++)
		line.values[order] = UNKNOWN;
	return line;
}

static void add_row(struct line *line, const struct summary_row *row, const struct slice *sum)
{
	double *calls = &line->values[BY_CALLS], *bytes = &line->values[BY_BYTES];

	summary_row_merge(&line->row, row);
	if (!sum->live_ns)
		return;
	line->is_estimate |= sum->live_ns < 0.99 * sum->length_ns;
	*calls = fmax(*calls, 0) + row->calls * 1e9 / sum->live_ns;
	if (row->kind.size_class != UNKNOWN && row->at_most < MAX(row->calls, 1))
		*bytes = fmax(*bytes, 0) + row->bytes * 1e9 / sum->live_ns;
}

static int compare_jobs(const struct trace_process *a, const struct trace_process *b)
{
	return COMPARE(a->slurm_job, b->slurm_job) ?: COMPARE(a->job, b->job);
}

static int compare_ops(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return compare_jobs(a->process, b->process)
		       ?: summary_kind_compare(&a->row.kind, NULL, &b->row.kind, NULL);
}

static struct line *op_line(line_list *ops, const struct resident *resident,
			    const struct summary_kind *kind)
{
	struct line line = line_new(resident, NULL);

	line.row.kind = *kind;

	size_t at = vector_lower_bound(ops, &line, compare_ops);

	if (at == ops->count || compare_ops(&ops->items[at], &line)) {
		vector_push(ops, line);
		memmove(&ops->items[at + 1], &ops->items[at], (ops->count - at - 1) * sizeof(line));
		ops->items[at] = line;
	}
	return &ops->items[at];
}

/* Returns the share of the process's time that its probes took, or UNKNOWN. */
static double add_library(struct tables *tables, const struct resident *resident, struct line *line,
			  const struct recent *recent)
{
	struct slice sum = recent_sum(recent, resident->process.number, line->library->lib);

	if (!sum.rows.count)
		add_row(line, &(struct summary_row){ .calls = 0 }, &sum);
	vector_for_each(&sum.rows, row) {
		add_row(line, row, &sum);
		add_row(op_line(&tables->ops, resident, &row->kind), row, &sum);
	}
	slice_free(&sum);
	if (!sum.length_ns)
		return UNKNOWN;

	double observed = (double)sum.live_ns / sum.length_ns;

	if (tables->least_observed == UNKNOWN || observed < tables->least_observed)
		tables->least_observed = observed;
	return (double)sum.cost_ns / sum.length_ns;
}

static bool is_in_use(const struct library_count *library)
{
	return library->ops.count || *library->oldest.name || library->failed_comms;
}

/* A process may well have loaded libraries that it never calls. */
static void add_process(struct tables *tables, const struct resident *resident,
			const struct monitor *monitor, const struct recent *recent)
{
	double overhead = UNKNOWN;
	bool uses_any = false;

	vector_for_each(&resident->libraries, library)
		uses_any |= is_in_use(*library);
	vector_for_each(&resident->libraries, library) {
		struct line line = line_new(resident, *library);
		double share = add_library(tables, resident, &line, recent);

		if (share != UNKNOWN)
			overhead = fmax(overhead, 0) + share;
		if (uses_any && !is_in_use(*library))
			continue;
		line.values[BY_LATENESS] = monitor_lateness_ns(monitor, resident);
		line.values[BY_AGE] =
			*(*library)->oldest.name ? (*library)->oldest.age_ns : UNKNOWN;
		vector_push(&tables->ranks, line);
		tables->has_several_jobs |=
			compare_jobs(line.process, tables->ranks.items->process) != 0;
	}
	tables->most_overhead = fmax(tables->most_overhead, overhead);
}

static int compare_lines(const void *left, const void *right, void *order)
{
	const struct line *a = left, *b = right;
	enum order by = *(enum order *)order;

	return COMPARE(b->values[by], a->values[by]) ?: compare_ops(a, b)
	       ?: COMPARE((unsigned)a->process->world_rank, (unsigned)b->process->world_rank)
	       ?: COMPARE(a->process->pid, b->process->pid);
}

static void put_in_order(line_list *lines, enum order order)
{
	vector_for_each(lines, line)
		if (line->row.durations.count)
			line->values[BY_P99] = histogram_percentile(&line->row.durations, 99);
	if (lines->count)
		qsort_r(lines->items, lines->count, sizeof(*lines->items), compare_lines, &order);
}

static void add_job(struct grid *grid, const struct tables *tables,
		    const struct trace_process *process)
{
	if (process->slurm_job)
		grid_add(grid, "%" PRIu32, process->slurm_job);
	else if (process->job && tables->has_several_jobs)
		grid_add(grid, "%04" PRIx64, process->job >> 48);
	else
		grid_add(grid, "%s", "");
}

static void add_number(struct grid *grid, int64_t number)
{
	if (number == UNKNOWN)
		grid_add(grid, "%s", "");
	else
		grid_add(grid, "%" PRId64, number);
}

static void add_quantity(struct grid *grid, const char *mark, struct quantity (*units)(double),
			 double value)
{
	if (value == UNKNOWN)
		grid_add(grid, "-");
	else
		grid_add(grid, "%s%s", value ? mark : "", value ? units(value).text : "0");
}

static void add_rates(struct grid *grid, const struct line *line)
{
	add_quantity(grid, line->is_estimate ? "~" : "", units_plain, line->values[BY_CALLS]);
	add_quantity(grid, line->is_estimate ? "~" : "", units_bytes, line->values[BY_BYTES]);
}

static void add_flight(struct grid *grid, const struct library_count *library)
{
	const struct flight *flight = &library->oldest;
	const char *absence = flight->age_ns == UNKNOWN ? "-" : "nothing";

	add_quantity(grid, ">", units_time,
		     *flight->name && flight->age_ns ? flight->age_ns : UNKNOWN);
	if (library->failed_comms)
		grid_add(grid, "failed communicator");
	else if (*flight->name && flight->seq != UNKNOWN)
		grid_add(grid, "%s #%" PRId64, flight->name, flight->seq);
	else
		grid_add(grid, "%s", *flight->name ? flight->name : absence);
}

static void print_ranks(const struct tables *tables, FILE *out)
{
	static const struct grid_column columns[] = {
		{ "job", false },    { "rank", true },	     { "pid", true }, { "lib", false },
		{ "calls/s", true }, { "bytes/s", true },    { "p99", true }, { "late", true },
		{ "age", true },     { "in flight", false },
	};
	struct grid grid = { columns, .column_count = ARRAY_SIZE(columns) };

	vector_for_each(&tables->ranks, line) {
		add_job(&grid, tables, line->process);
		add_number(&grid, line->process->world_rank);
		add_number(&grid, line->process->pid);
		grid_add(&grid, "%s", line->library->lib);
		add_rates(&grid, line);
		add_quantity(&grid, "", units_time, line->values[BY_P99]);
		add_quantity(&grid, "", units_time, line->values[BY_LATENESS]);
		add_flight(&grid, line->library);
	}
	if (tables->ranks.count)
		grid_print(&grid, out);
}

static void print_ops(const struct tables *tables, FILE *out)
{
	static const struct grid_column columns[] = {
		{ "job", false }, { "lib", false },    { "op", false },	    { "ranks", true },
		{ "size", true }, { "calls/s", true }, { "bytes/s", true }, { "p50", true },
		{ "p99", true },  { "busbw", true },
	};
	struct grid grid = { columns, .column_count = ARRAY_SIZE(columns) };

	vector_for_each(&tables->ops, line) {
		const struct summary_row *row = &line->row;
		int64_t size_class = row->kind.size_class;
		struct bandwidth rate = { UNKNOWN, UNKNOWN };

		summary_bandwidth(row, &rate);
		add_job(&grid, tables, line->process);
		grid_add(&grid, "%s", row->kind.words[SPAN_LIB]);
		grid_add(&grid, "%s", row->kind.words[SPAN_OP]);
		add_number(&grid, row->kind.nranks);
		add_quantity(&grid, row->at_most ? "<" : "", units_bytes,
			     size_class == SIZE_CLASS_EMPTY ? 0
			     : size_class == UNKNOWN	    ? UNKNOWN
							    : exp2(size_class));
		add_rates(&grid, line);
		add_quantity(&grid, "", units_time,
			     row->durations.count ? histogram_percentile(&row->durations, 50)
						  : UNKNOWN);
		add_quantity(&grid, "", units_time, line->values[BY_P99]);
		add_quantity(&grid, row->lower_bound ? ">" : "", units_plain, rate.bus);
	}
	if (tables->ops.count)
		grid_print(&grid, out);
}

static void print_heading(const struct monitor *monitor, const struct tables *tables, FILE *out)
{
	size_t running = monitor_count_running(monitor);
	time_t now = time(NULL);
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&now));
	fprintf(out, "%s  %zu process%s", clock, running, running == 1 ? "" : "es");
	if (!running) {
		fputs("; waiting for one to load a supported library\n", out);
		return;
	}
	if (tables->most_overhead != UNKNOWN)
		fprintf(out, ", overhead %.1f%%, observed %.*f%%", 100 * tables->most_overhead,
			tables->least_observed < 0.1, 100 * tables->least_observed);
	fprintf(out, ", %" PRIu64 " lost", monitor->totals.lost);
	if (monitor->read_ns != UNKNOWN)
		fprintf(out, ", read %" PRId64 " s ago",
			(monitor->totals.time_ns - monitor->read_ns) / NS_PER_S);
	fputc('\n', out);
}

static void print_findings(const struct monitor *monitor, FILE *out)
{
	standing_notices notices = monitor_notices(monitor);

	vector_for_each(&notices, notice)
		fprintf(out, "%s: %s\n", finding_kind_names[(*notice)->kind], (*notice)->message);
	free(notices.items);
}

static void free_lines(line_list *lines)
{
	vector_for_each(lines, line)
		histogram_free(&line->row.durations);
	free(lines->items);
}

struct frame frame_new(const struct monitor *monitor, const struct recent *recent, enum order order)
{
	struct tables tables = { .most_overhead = UNKNOWN, .least_observed = UNKNOWN };
	struct frame frame;
	FILE *streams[FRAME_PARTS];
	size_t sizes[FRAME_PARTS];

	vector_for_each(&monitor->roster.residents, resident)
		if (resident_is_running(*resident))
			add_process(&tables, *resident, monitor, recent);
	put_in_order(&tables.ranks, order);
	put_in_order(&tables.ops, order);
	for (size_t i = 0; i < FRAME_PARTS; i++)
		streams[i] = must(open_memstream(&frame.parts[i], &sizes[i]));
	print_heading(monitor, &tables, streams[FRAME_HEADING]);
	print_findings(monitor, streams[FRAME_FINDINGS]);
	print_ranks(&tables, streams[FRAME_RANKS]);
	print_ops(&tables, streams[FRAME_OPS]);
	for (size_t i = 0; i < FRAME_PARTS; i++)
		fclose(streams[i]);
	free_lines(&tables.ranks);
	free_lines(&tables.ops);
	return frame;
}

void frame_print(const struct frame *frame, FILE *out)
{
	for (size_t i = 0; i < FRAME_PARTS; i++)
		if (*frame->parts[i])
			fprintf(out, "%s\n", frame->parts[i]);
}

void frame_free(struct frame *frame)
{
	for (size_t i = 0; i < FRAME_PARTS; i++)
		free(frame->parts[i]);
}
