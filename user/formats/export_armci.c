/* The text of Global Arrays' ARMCI profiler. Scripts parse it, so even its spacing is kept. */
#include <inttypes.h>
#include <string.h>

#include "analysis/armci_profile.h"
#include "formats/export.h"

static const char *const table_titles[PROFILE_TABLES] = {
	"************** TOTAL DATA TRANSFERS **************",
	"************ CONTIGUOUS DATA TRANSFER ************",
	"********** NON-CONTIGUOUS DATA TRANSFER **********",
	"****** NON-BLOCKING CONTIGUOUS DATA TRANSFER *****",
	"*** NON-BLOCKING NON-CONTIGUOUS DATA TRANSFER ****",
};

static double seconds(double ns)
{
	return ns == UNKNOWN ? UNKNOWN : ns / NS_PER_S;
}

static void write_table(FILE *out, const struct profile_process *process, enum profile_table table)
{
	fprintf(out, "\n\n%s\n\n", table_titles[table]);
	fputs("#gets\t #puts\t #accs\t get_time   put_time   acc_time   RANGE(bytes)\n\n", out);
	for (int size = 0; size < PROFILE_SIZE_CLASSES; size++) {
		struct profile_tally cells[PROFILE_OPS];

		for (enum profile_op op = 0; op < PROFILE_OPS; op++) {
			cells[op] = armci_profile_cell(process, table, op, size);
			fprintf(out, "%" PRIu64 "\t ", cells[op].calls);
		}
		for (enum profile_op op = 0; op < PROFILE_OPS; op++)
			fprintf(out, "%s%.2e  ", op ? " " : "", seconds(cells[op].time_ns));
		if (size < PROFILE_SIZE_CLASSES - 1)
			fprintf(out, "(%d-%d)\n", 1 << size, (2 << size) - 1);
		else
			fprintf(out, "(>=%d)\n", 1 << size);
	}
}

static void write_others(FILE *out, const struct profile_process *process)
{
	fputs("\n\n******************* ARMCI MISC *******************\n\n"
	      "#calls\t time\t   EVENT\n\n",
	      out);
	for (enum profile_other other = 0; other < PROFILE_OTHERS; other++)
		fprintf(out, "%" PRIu64 "\t %.2e  %s()\n", process->others[other].calls,
			seconds(process->others[other].time_ns),
			other == PROFILE_ALL_FENCE ? "ARMCI_Allfence" : profile_other_names[other]);
}

/* Moves past a number that fits an int, or returns UNKNOWN. */
static int take_number(const char **at)
{
	size_t digits = strspn(*at, "0123456789");
	long long value = digits ? strtoll(*at, NULL, 10) : UNKNOWN;

	*at += digits;
	return value <= INT_MAX ? (int)value : UNKNOWN;
}

static bool take_mark(const char **at, char mark)
{
	return **at == mark && ++*at;
}

/* Of a shape such as "8x4x2", or UNKNOWN if it is anything else. */
static int count_levels(const char *shape)
{
	for (int levels = 0; shape && take_number(&shape) != UNKNOWN; levels++)
		if (!take_mark(&shape, 'x'))
			return *shape ? UNKNOWN : levels;
	return UNKNOWN;
}

static void write_strided(FILE *out, const struct profile_call *call)
{
	int levels = count_levels(call->shape);

	fprintf(out, "%d\t %d\t %.2e  (%s)\n", levels, call->peer, seconds(call->time_ns),
		levels == UNKNOWN ? "-1" : call->shape);
}

struct descriptor {
	int arrays, bytes;
};

static bool take_descriptor(const char **at, struct descriptor *descriptor)
{
	return (descriptor->arrays = take_number(at)) != UNKNOWN && take_mark(at, 'x') &&
	       (descriptor->bytes = take_number(at)) != UNKNOWN;
}

/* A last pair of -1 stands for the descriptors that the trace does not list. */
static void write_vector(FILE *out, const struct profile_call *call)
{
	struct descriptor listed[SHAPE_BYTES / 4 + 1];
	const char *at = call->shape ?: "";
	size_t count = 0;
	bool whole = false;

	while (count < ARRAY_SIZE(listed) - 1 && take_descriptor(&at, &listed[count])) {
		count++;
		whole = !*at;
		if (!take_mark(&at, ','))
			break;
	}
	fprintf(out, "%d\t %d\t %.2e   ", whole ? (int)count : UNKNOWN, call->peer,
		seconds(call->time_ns));
	if (!whole)
		listed[count++] = (struct descriptor){ UNKNOWN, UNKNOWN };
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s[  %-9d %d\t]\n", i ? "\t\t\t\t    " : "", listed[i].arrays,
			listed[i].bytes);
}

static const struct listing {
	enum profile_form blocking, nonblocking;
	const char *banner, *title, *kind, *columns;
	void (*write_call)(FILE *out, const struct profile_call *call);
} listings[] = {
	{ PROFILE_STRIDED, PROFILE_NB_STRIDED,
	  "***************************************************\n"
	  " STRIDE INFORMATION for all strided data transfers\n"
	  "***************************************************\n",
	  "STRIDE", "STRIDED", "SL#\tndim\t proc\t time      stride_info\n\n", write_strided },
	{ PROFILE_VECTOR, PROFILE_NB_VECTOR,
	  "**************************************************\n"
	  " VECTOR INFORMATION for all vector data transfers\n"
	  "**************************************************\n",
	  "VECTOR", "VECTOR", "SL#\tnvec\t proc\t time\t    [ #arrays\t bytes\t]\n", write_vector },
};

/* The `tally.calls` calls from `first` on have one kind and size class. */
static void write_calls(FILE *out, const struct listing *listing, const struct profile_call *first,
			struct profile_tally tally)
{
	static const char *const ops[PROFILE_OPS] = { "GET", "PUT", "ACC" };

	fprintf(out, "\n\n%s INFORMATION FOR MSG_RANGE %d-%d for EVENT: %s %s%s\n%s",
		listing->title, 1 << first->size_class, (2 << first->size_class) - 1, listing->kind,
		first->form == listing->nonblocking ? "NB" : "", ops[first->op], listing->columns);
	for (size_t i = 0; i < tally.calls; i++) {
		fprintf(out, "%zu\t", i);
		listing->write_call(out, &first[i]);
	}
	fprintf(out, "**** STRIDE_COUNT = %" PRIu64 " ; TOTAL TIME = %.2e\n", tally.calls,
		seconds(tally.time_ns));
}

static void write_listing(FILE *out, const struct profile_process *process,
			  const struct listing *listing)
{
	fprintf(out, "\n\n%s", listing->banner);
	for (size_t i = 0; i < process->calls.count;) {
		const struct profile_call *first = &process->calls.items[i];
		struct profile_tally tally =
			armci_profile_kind(process, first->form, first->op, first->size_class);

		if (first->form == listing->blocking || first->form == listing->nonblocking)
			write_calls(out, listing, first, tally);
		i += tally.calls;
	}
}

static bool write_process(struct export_output *output, struct export_process known,
			  const struct profile_process *process, struct error *error)
{
	struct export_name name =
		export_name_of("armci_profile.", known.host, "-pid", known.pid, "");

	if (known.world_rank != UNKNOWN)
		snprintf(name.stem, sizeof(name.stem), "armci_profile.%d", known.world_rank);
	if (!export_begin_in(output, name, error))
		return false;
	for (enum profile_table table = 0; table < PROFILE_TABLES; table++)
		write_table(output->stream, process, table);
	write_others(output->stream, process);
	for (size_t i = 0; i < ARRAY_SIZE(listings); i++)
		write_listing(output->stream, process, &listings[i]);
	return export_finish(output, error);
}

bool export_armci_profile(struct export_input *input, struct export_output *output,
			  struct error *error)
{
	struct armci_profile profile = armci_profile_new(input->selection, true);
	struct shelved item;

	for (size_t position = 0; shelf_next(&input->shelf, &position, &item);)
		if (item.kind == EVENT_SPAN)
			armci_profile_add(&profile,
					  (struct event){ EVENT_SPAN, .span = &item.span });
	armci_profile_finish(&profile);

	bool written = profile.processes.count ||
		       export_fail_empty(input, "ARMCI call that the profiler counts", error);

	vector_for_each(&profile.processes, process)
		written = written &&
			  write_process(output, export_process_of(input, (*process)->number),
					*process, error);
	if (profile.unsized)
		say("transfers left out because their size was not seen: %" PRIu64,
		    profile.unsized);
	if (profile.untimed)
		say("calls counted without a time, because their start or end was not seen: "
		    "%" PRIu64,
		    profile.untimed);
	armci_profile_free(&profile);
	return written;
}
