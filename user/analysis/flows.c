#include "analysis/flows.h"

#include <stdio.h>

struct span_key {
	uint64_t process, id;
};

/* One that has proxy ops, or may have. */
struct task {
	uint64_t comm;
	const char *lib;
	double link_bytes; /* what each op should carry, or for a transfer all of them; or UNKNOWN
			    */
	int64_t moved_ns;  /* when its wait ended, or UNKNOWN */
	uint32_t ops;
	bool is_collective;
};

struct waits {
	uint64_t steps;
	long double gpu_ns, network_ns;
};

struct flows flows_new(const struct selection *selection)
{
	return (struct flows){ .selection = selection,
			       .by_key = TABLE_OF(struct flow_key),
			       .tasks = TABLE_OF(struct span_key),
			       .waits = TABLE_OF(struct span_key) };
}

void flow_figures_add(struct flow_figures *sum, const struct flow_figures *more)
{
	sum->count += more->count;
	sum->unsized += more->unsized;
	sum->estimated += more->estimated;
	sum->bytes += more->bytes;
	sum->timed_bytes += more->timed_bytes;
	sum->time_ns += more->time_ns;
	sum->wait_ns += more->wait_ns;
	sum->waits += more->waits;
	sum->steps += more->steps;
	sum->gpu_wait_ns += more->gpu_wait_ns;
	sum->network_wait_ns += more->network_wait_ns;
}

static struct flow *flow_of(struct flows *flows, struct flow_key key, const char *lib)
{
	strncpy(key.lib, lib ?: "", sizeof(key.lib) - 1);

	struct flow *flow = table_obtain(&flows->by_key, &key, sizeof(*flow));

	flow->key = key;
	return flow;
}

static void count(struct flow_figures *figures, double bytes, int64_t time_ns)
{
	figures->count++;
	figures->unsized += bytes < 0;
	figures->bytes += MAX(bytes, 0);
	if (bytes >= 0 && time_ns != UNKNOWN) {
		figures->timed_bytes += bytes;
		figures->time_ns += time_ns;
	}
}

static int64_t time_of(const struct span *span)
{
	return span_is_timed(span) ? span->end_ns - span->start_ns : UNKNOWN;
}

static void add_transfer(struct flows *flows, const struct span *span)
{
	/* ARMCI has no communicators, and names its peers by their world ranks. */
	bool names_peer = span_has(span, SPAN_COMM) || span_says(span, SPAN_LIB, "armci");
	int64_t peer = span_get(span, SPAN_PEER);

	if (!names_peer || !span_has(span, SPAN_PEER))
		flows->strays++;
	if (!names_peer || peer < 0 || peer > INT32_MAX || span->failed)
		return;

	struct flow_key key = {
		.comm = span_get(span, SPAN_COMM),
		.process = span->process,
		.peer = peer,
		.channel = UNKNOWN,
		.source = span_has_proxy_ops(span) ? FLOW_TASKS_WITH_OPS : FLOW_TASKS,
		.outgoing = !span_says(span, SPAN_OP, "recv") && !span_says(span, SPAN_OP, "get"),
		.one_sided = span->category == SPAN_RMA,
		.has_comm = span_has(span, SPAN_COMM),
	};

	count(&flow_of(flows, key, span->words[SPAN_LIB])->figures,
	      span->at_most || span->unfinished ? UNKNOWN : span_get(span, SPAN_BYTES),
	      time_of(span));
}

/* How many times its `bytes` a collective sends over each link that it uses. */
static double passes_of(const struct span *task)
{
	double others = span_get(task, SPAN_NRANKS) - 1;
	bool is_allreduce = span_says(task, SPAN_OP, "allreduce");

	if (span_says(task, SPAN_ALGO, "Tree") && is_allreduce)
		return 1;
	if (!span_says(task, SPAN_ALGO, "Ring") || others < 1)
		return UNKNOWN;
	if (is_allreduce)
		return 2 * others / (others + 1);
	return span_has(task, SPAN_ROOT) ? 1 : others;
}

/* For proxy ops that do not show their bytes. The low-latency protocols add flags to the data. */
static double expected_bytes(const struct span *task)
{
	double bytes = span_get(task, SPAN_BYTES), channels = span_get(task, SPAN_CHANNELS);
	double flagged = span_says(task, SPAN_PROTO, "LL")	? 2
			 : span_says(task, SPAN_PROTO, "LL128") ? 16.0 / 15
								: 1;

	if (task->category != SPAN_COLL)
		return bytes;
	if (bytes < 0 || channels < 1 || passes_of(task) < 0)
		return UNKNOWN;
	return bytes * passes_of(task) * flagged / channels;
}

static int64_t moved_at(const struct span *task)
{
	int64_t wait_ns = span_get(task, SPAN_WAIT_NS);

	return wait_ns < 0 || wait_ns > task->end_ns - task->start_ns ? UNKNOWN
								      : task->start_ns + wait_ns;
}

static void add_task(struct flows *flows, const struct span *span)
{
	bool is_collective = span->category == SPAN_COLL ||
			     (span->category == SPAN_API && !span_has(span, SPAN_PEER));

	if (!is_collective)
		add_transfer(flows, span);
	if (!span_has_proxy_ops(span) || !span_has(span, SPAN_COMM)) {
		flows->unattributed += is_collective;
		return;
	}

	struct span_key key = { span->process, span->numbers[SPAN_ID] };
	/* A flow with nothing in it keeps the library's name. */
	const char *lib = flow_of(flows, (struct flow_key){ 0 }, span->words[SPAN_LIB])->key.lib;

	*(struct task *)table_obtain(&flows->tasks, &key, sizeof(struct task)) =
		(struct task){ span->numbers[SPAN_COMM], lib, expected_bytes(span),
			       moved_at(span),		 0,   is_collective };
}

static void add_op(struct flows *flows, const struct span *op)
{
	int64_t peer = span_get(op, SPAN_PEER), channel = span_get(op, SPAN_CHANNEL);

	if (!span_has(op, SPAN_PARENT) || peer < 0 || peer > INT32_MAX || channel > INT32_MAX)
		flows->strays += selection_has_span(flows->selection, op);
	else
		vector_push(&flows->ops,
			    { op->numbers[SPAN_ID], op->numbers[SPAN_PARENT],
			      span_get(op, SPAN_BYTES), time_of(op), op->start_ns, op->process,
			      peer, channel, strcmp(op->name, "Send") == 0 });
}

static void add_step(struct flows *flows, const struct span *step)
{
	struct span_key key = { step->process, step->numbers[SPAN_PARENT] };
	struct waits *waits = table_obtain(&flows->waits, &key, sizeof(*waits));
	bool on_network =
		strcmp(step->name, "SendWait") == 0 || strcmp(step->name, "RecvWait") == 0;

	waits->steps += on_network;
	*(on_network ? &waits->network_ns : &waits->gpu_ns) += step->end_ns - step->start_ns;
}

/* Ops and steps are selected with their task. */
void flows_add(struct flows *flows, const struct span *span)
{
	if (span->category == SPAN_PROXY)
		add_op(flows, span);
	else if (span->category == SPAN_STEP && span_has(span, SPAN_PARENT))
		add_step(flows, span);
	else if (span_is_task(span) && selection_has_span(flows->selection, span))
		add_task(flows, span);
}

static struct task *task_of(const struct flows *flows, const struct flow_op *op)
{
	return table_get(&flows->tasks, &(struct span_key){ op->process, op->task });
}

static void count_op(struct flows *flows, const struct flow_op *op, const struct task *task)
{
	struct flow_key key = {
		.comm = task->comm,
		.process = op->process,
		.peer = op->peer,
		.channel = op->channel,
		.source = task->is_collective ? FLOW_OPS_OF_COLLECTIVES : FLOW_OPS_OF_TASKS,
		.outgoing = op->sends,
		.has_comm = true,
	};
	struct flow_figures *figures = &flow_of(flows, key, task->lib)->figures;
	const struct waits *waits =
		table_get(&flows->waits, &(struct span_key){ op->process, op->id });
	bool estimates = op->bytes == UNKNOWN && op->time_ns != UNKNOWN && task->link_bytes >= 0;

	count(figures,
	      estimates ? task->link_bytes / (task->is_collective ? 1 : task->ops) : op->bytes,
	      op->time_ns);
	figures->estimated += estimates;
	/* A receive's own wait would hide its first step's crossing, so an op takes its task's. */
	if (task->moved_ns != UNKNOWN && (estimates || op->bytes >= 0) && op->time_ns != UNKNOWN &&
	    task->moved_ns < op->start_ns + op->time_ns) {
		figures->waits++;
		figures->wait_ns += MAX(task->moved_ns, op->start_ns) - op->start_ns;
	}
	if (waits)
		flow_figures_add(figures,
				 &(struct flow_figures){ .steps = waits->steps,
							 .gpu_wait_ns = waits->gpu_ns,
							 .network_wait_ns = waits->network_ns });
}

void flows_finish(struct flows *flows, struct members *members)
{
	struct flow *flow;
	struct task *task;

	vector_for_each(&flows->ops, op)
		if ((task = task_of(flows, op)))
			task->ops++;
	vector_for_each(&flows->ops, op)
		if ((task = task_of(flows, op)))
			count_op(flows, op, task);
	table_for_each(&flows->by_key, flow) {
		const struct flow_key *key = &flow->key;

		if (!flow->figures.count || !selection_has_comm(flows->selection, key->comm,
								members_of(members, key->comm)))
			continue;
		flow->here = members_label(members, key->process);
		flow->there = key->has_comm ? members_label_at(members, key->comm, key->peer)
					    : label_of_world_rank(key->peer);
		flow->peer_is_traced = key->has_comm && members_at(members, key->comm, key->peer);
		vector_push(&flows->rows, *flow);
	}
}

void flows_free(struct flows *flows)
{
	table_clear(&flows->by_key, free);
	table_clear(&flows->tasks, free);
	table_clear(&flows->waits, free);
	free(flows->ops.items);
	free(flows->rows.items);
}
