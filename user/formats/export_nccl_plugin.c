/*
 * The file of NCCL 2.23's example profiler plugin. It is printed directly, since scripts may rely
 * on its spacing, and all its text is either fixed or checked to be a word.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "formats/export.h"
#include "formats/span_tree.h"
#include "util/text.h"

/* Microseconds as "%f" prints them, from nanoseconds that are not negative. */
#define TIME "%" PRId64 ".%03" PRId64 "000"
#define TIME_OF(ns) (ns) / 1000, (ns) % 1000

/* Indexed by ncclDataType_t. */
static const char *const datatypes[] = {
	"int8",	   "uint8",   "int32",	 "uint32",   "int64",	   "uint64",
	"float16", "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2",
};

/* The plugin's spelling, where NCCL's own differs in case. */
static const char *const algorithms[] = { "CollnetDirect", "CollnetChain", "Nvls", "NvlsTree" };

/* Each kind of event counts its own ids. */
static const char *const categories[SPAN_CATEGORIES] = {
	[SPAN_GROUP] = "GROUP", [SPAN_COLL] = "COLL", [SPAN_P2P] = "P2P",
	[SPAN_PROXY] = "PROXY", [SPAN_STEP] = "NET",  [SPAN_CTRL] = "PROXY",
};

enum { STATES = 4 };

/* An op reaches each state but the last as one of its steps begins `phase`. */
static const struct direction {
	const char *buffer_wait;
	struct {
		const char *name, *phase;
	} states[STATES];
} sending = { "SendBufferWait",
	      { { "POSTED", "SendGpuWait" },
		{ "REM_FIFO_WAIT", "SendWait" },
		{ "TRANSMITTED", "SendWait" },
		{ "DONE", NULL } } },
  receiving = { "RecvBufferWait",
		{ { "POSTED", "RecvWait" },
		  { "RECEIVED", "RecvFlushWait" },
		  { "TRANSMITTED", "RecvGpuWait" },
		  { "DONE", NULL } } };

struct counter_key {
	uint64_t comm, rank, name;
};

struct writer {
	struct export_input *input;
	struct export_output *output;
	span_tree tree;
	struct error *error;
	bool failed;
	uint64_t unfinished, stray_steps;

	/* Of the process that is being written: */
	struct export_process process;
	uint64_t ids[SPAN_CATEGORIES];
	struct table counters;
};

static struct span span_of(const struct writer *writer, const struct span_node *node)
{
	struct shelved item;

	shelf_next(&writer->input->shelf, &(size_t){ node->position }, &item);
	return item.span;
}

static int64_t launch_ns(const struct span *span)
{
	return MAX(span->start_ns - span->numbers[SPAN_QUEUED_NS], 0);
}

static bool is_task(enum span_category category)
{
	return category == SPAN_COLL || category == SPAN_P2P;
}

static bool is_selected(struct writer *writer, const struct span *span)
{
	return selection_has_span(&writer->input->selection, span) &&
	       export_has_comm(writer->input, span);
}

/* How many spans of this name came before it on its communicator. */
static int64_t count_off(struct writer *writer, const struct span *span)
{
	struct counter_key key = { span->numbers[SPAN_COMM], span->numbers[SPAN_RANK],
				   hash_text(span->name) };
	int64_t *count = table_obtain(&writer->counters, &key, sizeof(*count));

	return (*count)++;
}

/* Begins the process's file if need be, so that one with nothing selected has none. */
static bool can_write(struct writer *writer)
{
	if (writer->failed || writer->output->stream)
		return !writer->failed;

	struct export_name name = export_name_of("nccl-profile-", writer->process.host, "-",
						 writer->process.pid, ".txt");

	writer->failed = !export_begin_in(writer->output, name, writer->error);
	if (!writer->failed)
		fputs("[\n", writer->output->stream);
	return !writer->failed;
}

PRINTF_LIKE(2) static void print(const struct writer *writer, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vfprintf(writer->output->stream, format, values);
	va_end(values);
}

/* Leaves the object open. */
static void print_event(const struct writer *writer, enum span_category category, const char *name,
			char phase, int64_t time_ns)
{
	print(writer,
	      "{\"name\": \"%s\", \"cat\": \"%s\", \"ph\": \"%c\", \"id\": %" PRIu64
	      ", \"pid\": %d, \"tid\": 1, \"ts\": " TIME,
	      text_is_word(name) ? name : "unknown", categories[category], phase,
	      writer->ids[category], writer->process.pid, TIME_OF(time_ns));
}

static void print_begin(const struct writer *writer, const struct span *span, int64_t time_ns)
{
	print_event(writer, span->category, span->name, 'b', time_ns);
}

static void print_end(struct writer *writer, const struct span *span)
{
	print_event(writer, span->category, span->name, 'e', span->end_ns);
	print(writer, "},\n");
	writer->unfinished += span->unfinished;
}

static void write_phase(struct writer *writer, const struct span *phase)
{
	print_begin(writer, phase, phase->start_ns);
	print(writer, ", \"args\": {\"Step\": %" PRId64 "}},\n", span_get(phase, SPAN_STEP_INDEX));
	print_end(writer, phase);
}

/* A step's phases share an id. Its wait for a buffer is not probed, and is given no length. */
static void write_steps(struct writer *writer, const struct direction *direction,
			struct span_range steps)
{
	for (struct span_node *node = steps.first; node < steps.end; node++) {
		if (node->category != SPAN_STEP)
			continue;

		struct span phase = span_of(writer, node);

		if (strcmp(phase.name, direction->states[0].phase) == 0) {
			struct span wait = phase;

			wait.name = direction->buffer_wait;
			wait.end_ns = wait.start_ns;
			wait.unfinished = false;
			write_phase(writer, &wait);
		}
		write_phase(writer, &phase);
		if (node + 1 == steps.end || node[1].order != node->order)
			writer->ids[SPAN_STEP]++;
	}
}

/* How many steps have reached a state, and when the latest did. */
struct progress {
	int64_t steps, time_ns;
};

static void find_progress(const struct writer *writer, const struct direction *direction,
			  const struct span *op, struct span_range steps, struct progress *reached)
{
	struct progress *done = &reached[STATES - 1];

	for (size_t state = 0; state < STATES; state++)
		reached[state] = (struct progress){ UNKNOWN, UNKNOWN };
	for (struct span_node *node = steps.first; node < steps.end; node++) {
		struct span phase = span_of(writer, node);

		if (!span_has(&phase, SPAN_STEP_INDEX) || phase.numbers[SPAN_STEP_INDEX] >= INT_MAX)
			continue;

		int64_t count = phase.numbers[SPAN_STEP_INDEX] + 1;

		for (size_t state = 0; state < STATES - 1; state++)
			if (!phase.partial &&
			    strcmp(phase.name, direction->states[state].phase) == 0)
				reached[state] = (struct progress){ count, phase.start_ns };
		if (!phase.unfinished &&
		    strcmp(phase.name, direction->states[STATES - 2].phase) == 0)
			*done = (struct progress){ count, phase.end_ns };
	}
	if (done->steps == UNKNOWN && span_is_timed(op))
		*done = (struct progress){ span_get(op, SPAN_STEPS), op->end_ns };
}

static void write_op(struct writer *writer, const struct span *op, struct span_range steps)
{
	const struct direction *direction = strcmp(op->name, "Send") == 0 ? &sending : &receiving;
	struct progress reached[STATES];

	find_progress(writer, direction, op, steps, reached);
	print_begin(writer, op, op->start_ns);
	print(writer,
	      ", \"args\": {\"Channel\": %" PRId64 ", \"Peer\": %" PRId64 ", \"Steps\": %" PRId64
	      ", \"ChunkSize\": %" PRId64 ", \"transSize\": %" PRId64,
	      span_get(op, SPAN_CHANNEL), span_get(op, SPAN_PEER), span_get(op, SPAN_STEPS),
	      span_get(op, SPAN_CHUNK_SIZE), span_get(op, SPAN_BYTES));
	for (size_t state = 0; state < STATES; state++) {
		print(writer,
		      ", \"%s\": {\"step\": %" PRId64 ", \"ts\": ", direction->states[state].name,
		      reached[state].steps);
		if (reached[state].time_ns == UNKNOWN)
			print(writer, "-1.000000}");
		else
			print(writer, TIME "}", TIME_OF(reached[state].time_ns));
	}
	print(writer, "}},\n");
	write_steps(writer, direction, steps);
	print_end(writer, op);
	writer->ids[SPAN_PROXY]++;
}

static int datatype_of(const struct span *task)
{
	for (size_t i = 0; i < ARRAY_SIZE(datatypes); i++)
		if (span_says(task, SPAN_DTYPE, datatypes[i]))
			return i;
	return UNKNOWN;
}

static const char *algorithm_of(const struct span *task)
{
	const char *name = task->words[SPAN_ALGO] ?: "unknown";

	for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++)
		if (strcasecmp(name, algorithms[i]) == 0)
			return algorithms[i];
	return name;
}

static void print_member(const struct writer *writer, const struct span *task)
{
	if (span_has(task, SPAN_COMM))
		print(writer, "\"CommHash\": %" PRIu64, (uint64_t)task->numbers[SPAN_COMM]);
	else
		print(writer, "\"CommHash\": -1");
	print(writer, ", \"Rank\": %" PRId64, span_get(task, SPAN_RANK));
}

static void print_collective(const struct writer *writer, const struct span *task, int64_t earlier)
{
	/* NCCL has turned these two into bytes by the time that it tells a plugin. */
	bool in_bytes = strcmp(task->name, "ncclAllGather") == 0 ||
			strcmp(task->name, "ncclBroadcast") == 0;

	print(writer, "\"SeqNum\": %" PRId64 ", ",
	      span_has(task, SPAN_OP_SEQ) ? task->numbers[SPAN_OP_SEQ] : earlier);
	print_member(writer, task);
	print(writer,
	      ", \"Count\": %" PRId64
	      ", \"Datatype\": %d, \"Algorithm\": \"%s\", \"Protocol\": \"%s\""
	      ", \"nMaxChannels\": %" PRId64,
	      span_get(task, in_bytes ? SPAN_BYTES : SPAN_COUNT), in_bytes ? 0 : datatype_of(task),
	      algorithm_of(task), task->words[SPAN_PROTO] ?: "unknown",
	      span_get(task, SPAN_CHANNELS));
}

static void print_task(const struct writer *writer, const struct span *task, int64_t earlier)
{
	print_begin(writer, task, launch_ns(task));
	print(writer, ", \"args\": {");
	if (task->category == SPAN_COLL) {
		print_collective(writer, task, earlier);
	} else {
		print_member(writer, task);
		print(writer, ", \"Peer\": %" PRId64 ", \"Count\": %" PRId64 ", \"Datatype\": %d",
		      span_get(task, SPAN_PEER), span_get(task, SPAN_COUNT), datatype_of(task));
	}
	print(writer, "}},\n");
}

/* One that is not selected is still counted, and takes its children with it. */
static void write_task(struct writer *writer, const struct span *task)
{
	struct span_range ops = span_tree_take_children(&writer->tree, task);
	int64_t earlier = count_off(writer, task);
	bool wanted = is_selected(writer, task) && can_write(writer);

	if (wanted)
		print_task(writer, task, earlier);
	for (struct span_node *node = ops.first; node < ops.end; node++) {
		if (node->category != SPAN_PROXY)
			continue;

		struct span op = span_of(writer, node);
		struct span_range steps = span_tree_take_children(&writer->tree, &op);

		if (wanted)
			write_op(writer, &op, steps);
	}
	if (wanted) {
		print_end(writer, task);
		writer->ids[task->category]++;
	}
}

static void write_group(struct writer *writer, const struct span *group)
{
	struct span_range tasks = span_tree_take_children(&writer->tree, group);
	int64_t earlier = count_off(writer, group), start_ns = group->start_ns;
	bool wanted = false;

	for (struct span_node *node = tasks.first; node < tasks.end; node++) {
		struct span task = span_of(writer, node);

		wanted |= is_task(task.category) && is_selected(writer, &task);
		start_ns = MIN(start_ns, launch_ns(&task));
	}
	wanted = wanted && can_write(writer);
	if (wanted) {
		print_begin(writer, group, start_ns);
		print(writer, ", \"args\": {\"groupId\": %" PRId64 "}},\n", earlier);
	}
	for (struct span_node *node = tasks.first; node < tasks.end; node++)
		if (is_task(node->category)) {
			struct span task = span_of(writer, node);

			write_task(writer, &task);
		}
	if (wanted) {
		print_end(writer, group);
		writer->ids[SPAN_GROUP]++;
	}
}

static void write_activity(struct writer *writer, const struct span *activity)
{
	print_begin(writer, activity, activity->start_ns);
	if (strcmp(activity->name, "Append") == 0)
		print(writer, ", \"args\": {\"appended\": %" PRId64 "}",
		      span_get(activity, SPAN_APPENDED));
	print(writer, "},\n");
	print_end(writer, activity);
	writer->ids[SPAN_CTRL]++;
}

static void write_root(struct writer *writer, const struct span *span)
{
	if (span->category == SPAN_GROUP) {
		write_group(writer, span);
	} else if (is_task(span->category)) {
		write_task(writer, span);
	} else if (span->category == SPAN_PROXY) {
		struct span_range steps = span_tree_take_children(&writer->tree, span);

		if (is_selected(writer, span) && can_write(writer))
			write_op(writer, span, steps);
	} else if (span->category == SPAN_STEP) {
		writer->stray_steps += is_selected(writer, span);
	} else if (is_selected(writer, span) && can_write(writer)) {
		write_activity(writer, span);
	}
}

/* As in the original, ops that have no task come last. Each pass takes the next ones' children. */
static void write_process(struct writer *writer, struct span_range nodes)
{
	static const enum span_category passes[] = { SPAN_GROUP, SPAN_COLL,  SPAN_P2P,
						     SPAN_CTRL,	 SPAN_PROXY, SPAN_STEP };

	writer->process = export_process_of(writer->input, nodes.first->process);
	memset(writer->ids, 0, sizeof(writer->ids));
	for (size_t pass = 0; pass < ARRAY_SIZE(passes); pass++)
		for (struct span_node *node = nodes.first; node < nodes.end; node++)
			if (node->category == passes[pass] && !node->taken) {
				struct span span = span_of(writer, node);

				write_root(writer, &span);
			}
	table_clear(&writer->counters, free);
	if (writer->output->stream) {
		print(writer, "{}]\n");
		writer->failed = !export_finish(writer->output, writer->error);
	}
}

/* Groups and tasks get their ids at their launch, so those give the order of launching. */
static void add_node(span_tree *tree, const struct span *span, size_t position)
{
	int64_t id = span->numbers[SPAN_ID];

	if (span->category == SPAN_STEP)
		span_tree_add(tree, span, position, span->numbers[SPAN_STEP_INDEX], id);
	else if (span->category == SPAN_PROXY && span_has(span, SPAN_PARENT))
		span_tree_add(tree, span, position,
			      2 * MIN(span->numbers[SPAN_CHANNEL], INT_MAX) +
				      (strcmp(span->name, "Send") != 0),
			      id);
	else
		span_tree_add(tree, span, position, id, span->start_ns);
}

bool export_nccl_plugin(struct export_input *input, struct export_output *output,
			struct error *error)
{
	struct writer writer = { input, output, .error = error,
				 .counters = TABLE_OF(struct counter_key) };
	span_tree *tree = &writer.tree;
	struct shelved item;

	for (size_t at = 0, next = 0; shelf_next(&input->shelf, &next, &item); at = next)
		if (item.kind == EVENT_SPAN && categories[item.span.category] &&
		    span_says(&item.span, SPAN_LIB, "nccl"))
			add_node(tree, &item.span, at);
	span_tree_sort(tree);
	for (size_t first = 0, end = 0; first < tree->count && !writer.failed; first = end) {
		while (end < tree->count && tree->items[end].process == tree->items[first].process)
			end++;
		write_process(&writer,
			      (struct span_range){ tree->items + first, tree->items + end });
	}
	free(tree->items);
	if (writer.unfinished)
		say("events that were still open, and end where the capture did: %" PRIu64,
		    writer.unfinished);
	if (writer.stray_steps)
		say("step phases left out because the input lacks their proxy op: %" PRIu64,
		    writer.stray_steps);
	return !writer.failed &&
	       (output->files || export_fail_empty(input, "NCCL task or proxy op", error));
}
