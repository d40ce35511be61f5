/* The records of NCCL Inspector's JSON output, version 4.0. */
#include <inttypes.h>

#include "formats/export.h"
#include "formats/json.h"
#include "util/version.h"

/* Bandwidth is by Inspector's rules, which are nccl-tests'. */
static const struct function {
	const char *op, *name;
	bool sized_by_rank;
	int ring_passes; /* each adds (n-1)/n to the bus factor, which is 1 without any */
} functions[] = {
	{ "allreduce", "AllReduce", false, 2 },
	{ "allgather", "AllGather", true, 1 },
	{ "reducescatter", "ReduceScatter", true, 1 },
	{ "broadcast", "Broadcast", false, 0 },
	{ "reduce", "Reduce", false, 0 },
	{ "send", "Send", false, 0 },
	{ "recv", "Recv", false, 0 },
};

struct task {
	uint32_t process;
	int64_t launch_ns, id;
	size_t position;
};

typedef VECTOR(struct task) task_list;

static const struct function *function_of(const struct span *span)
{
	if ((span->category != SPAN_COLL && span->category != SPAN_P2P) ||
	    !span_says(span, SPAN_LIB, "nccl"))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (span_says(span, SPAN_OP, functions[i].op))
			return &functions[i];
	return NULL;
}

/* None of Inspector's own words fits a time that was taken at the proxy. */
static const char *timing_source(const struct span *span)
{
	if (span_says(span, SPAN_TIMING, TIMING_NETWORK))
		return "proxy_cpu";
	return span_says(span, SPAN_TIMING, TIMING_GPU) ? "kernel_gpu" : NULL;
}

static int64_t time_us(const struct span *span)
{
	return (span->end_ns - span->start_ns) / 1000;
}

static bool is_measured(const struct span *span)
{
	return timing_source(span) && time_us(span) && span_is_timed(span) &&
	       span_has(span, SPAN_BYTES);
}

static void write_header(yajl_gen json, struct export_input *input, const struct span *span)
{
	struct export_comm comm = export_comm_of(input, span);
	char id[sizeof("0x") + 16];

	snprintf(id, sizeof(id), "0x%" PRIx64, span->numbers[SPAN_COMM]);
	json_open_object(json, "header");
	json_text_if_any(json, "id", span_has(span, SPAN_COMM) ? id : NULL);
	json_text(json, "comm_name", *comm.name ? comm.name : "unknown");
	json_integer_if_known(json, "rank", span_get(span, SPAN_RANK));
	json_integer_if_known(json, "n_ranks", span_get(span, SPAN_NRANKS));
	json_integer_if_known(json, "nnodes", comm.hosts);
	json_close_object(json);
}

static void write_metadata(yajl_gen json, const struct export_input *input, const struct span *span)
{
	struct export_process process = export_process_of(input, span->process);

	json_open_object(json, "metadata");
	json_text(json, "inspector_output_format_version", "v4.0");
	json_text(json, "git_rev", "commbpf " COMMBPF_VERSION);
	json_text(json, "rec_mechanism", "commbpf_uprobes");
	json_integer_if_known(json, "dump_timestamp_us",
			      export_epoch_us(input, span->clock, span->end_ns));
	json_text_if_any(json, "hostname", process.host);
	json_integer_if_known(json, "pid", process.pid);
	json_close_object(json);
}

static void write_performance(yajl_gen json, const struct span *span, int64_t sequence)
{
#define KEY(ending) (span->category == SPAN_P2P ? "p2p" ending : "coll" ending)
	const struct function *function = function_of(span);
	double nranks = span_get(span, SPAN_NRANKS);
	double size = span->numbers[SPAN_BYTES] * (function->sized_by_rank ? nranks : 1);
	double gigabytes_a_second = size / time_us(span) / 1000;

	json_open_object(json, KEY("_perf"));
	json_text(json, KEY(""), function->name);
	json_integer_if_known(json, KEY("_sn"), sequence);
	if (span->category == SPAN_P2P)
		json_integer_if_known(json, "p2p_peer", span_get(span, SPAN_PEER));
	json_integer(json, KEY("_msg_size_bytes"), span->numbers[SPAN_BYTES]);
	json_integer(json, KEY("_exec_time_us"), time_us(span));
	json_text(json, KEY("_timing_source"), timing_source(span));
	if (nranks > 0 || !function->ring_passes) {
		double factor =
			function->ring_passes ? function->ring_passes * (nranks - 1) / nranks : 1;

		json_number(json, KEY("_algobw_gbs"), "%f", gigabytes_a_second);
		json_number(json, KEY("_busbw_gbs"), "%f", gigabytes_a_second * factor);
	}
	json_close_object(json);
#undef KEY
}

static void write_record(struct export_output *output, struct export_input *input,
			 const struct span *span, int64_t sequence)
{
	yajl_gen json = export_row_begin(output);

	write_header(json, input, span);
	write_metadata(json, input, span);
	write_performance(json, span, sequence);
	export_row_finish(output);
}

struct member_key {
	uint64_t process, comm, rank;
};

/* Inspector itself numbers each rank's sends and receives, from 1. */
static int64_t next_sequence(struct table *p2p_counts, const struct span *span)
{
	struct member_key key = { span->process, span->numbers[SPAN_COMM],
				  span->numbers[SPAN_RANK] };

	if (span->category == SPAN_COLL)
		return span_get(span, SPAN_OP_SEQ);
	return ++*(int64_t *)table_obtain(p2p_counts, &key, sizeof(int64_t));
}

static int compare_tasks(const void *left, const void *right)
{
	const struct task *a = left, *b = right;

	if (a->process != b->process)
		return a->process < b->process ? -1 : 1;
	if (a->launch_ns != b->launch_ns)
		return a->launch_ns < b->launch_ns ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

static task_list list_tasks(const struct export_input *input)
{
	task_list tasks = { 0 };
	struct shelved item;
	const struct span *span = &item.span;

	for (size_t at = 0, next = 0; shelf_next(&input->shelf, &next, &item); at = next)
		if (item.kind == EVENT_SPAN && function_of(span))
			vector_push(&tasks,
				    { span->process, span->start_ns - span->numbers[SPAN_QUEUED_NS],
				      span->numbers[SPAN_ID], at });
	vector_sort(&tasks, compare_tasks);
	return tasks;
}

struct writer {
	struct export_input *input;
	struct export_output *output;
	struct table p2p_counts;
	uint64_t unmeasured;
};

static bool write_task(struct writer *writer, const struct task *task, struct error *error)
{
	struct export_input *input = writer->input;
	struct shelved item;
	const struct span *span = &item.span;

	shelf_next(&input->shelf, &(size_t){ task->position }, &item);

	int64_t sequence = next_sequence(&writer->p2p_counts, span);
	struct export_process process = export_process_of(input, span->process);

	if (!selection_has_span(&input->selection, span) || !export_has_comm(input, span))
		return true;
	if (!is_measured(span)) {
		writer->unmeasured++;
		return true;
	}
	if (!writer->output->stream &&
	    !export_begin_in(writer->output,
			     export_name_of("", process.host, "-pid", process.pid, ".log"), error))
		return false;
	write_record(writer->output, input, span, sequence);
	return true;
}

bool export_inspector(struct export_input *input, struct export_output *output, struct error *error)
{
	struct writer writer = { input, output, .p2p_counts = TABLE_OF(struct member_key) };
	task_list tasks = list_tasks(input);
	bool written = true;

	for (size_t i = 0; written && i < tasks.count; i++) {
		const struct task *task = &tasks.items[i];

		written = write_task(&writer, task, error);
		if (output->stream && (i + 1 == tasks.count || task[1].process != task->process))
			written = export_finish(output, error);
	}
	free(tasks.items);
	table_clear(&writer.p2p_counts, free);
	if (writer.unmeasured)
		say("tasks left out because their whole execution was not seen, as within a host "
		    "or at --detail coll: %" PRIu64,
		    writer.unmeasured);
	return written && (output->files ||
			   export_fail_empty(input, "NCCL task with an observed time", error));
}
