/*
 * A ring runs at the pace of its slowest link, so durations cannot show which that is. A link is
 * judged by how long an op's first or last step takes to cross it once both ends are ready, which a
 * late rank does not lengthen. The last shows it where sockets let a sender run ahead. Where both
 * are too short to see, a channel can still end well after the others.
 */
#include "diagnosis/slow_links.h"

#include <math.h>

#include "formats/units.h"
#include "util/text.h"

enum { FEWEST_CROSSINGS = 4, FEWEST_LAGS = 8, TIMES_SLOWER = 4, NO_CHANNEL = UINT16_MAX };
enum { MOST_PASSAGES = 512 };
enum edge { FIRST_STEP, LAST_STEP, EDGES };

#define LEAST_LAG_NS (2.0 * NS_PER_MS)

/* Links that are alike in all of `kind` are siblings. */
struct link_key {
	struct {
		uint64_t comm;
		uint16_t size_class, is_p2p, is_ring, is_local;
	} kind;
	const struct seat *from, *to;
	uint64_t channel;
};

/* One end's part in a transfer, on the common clock. */
struct passage {
	double still_ns, moved_ns; /* the step left, or came, between these */
	double bound_ns; /* when a receiver was ready; a whole message's end at the sender, or
			    INFINITY */
};

typedef VECTOR(struct passage) passage_list;

struct link {
	struct link_key key;
	passage_list sends[EDGES], receives[EDGES]; /* the latest */

	/* For the edge that is being judged. */
	enum edge edge;
	size_t crossings;
	double quick_ns, median_ns; /* the lower quartile and the median of their times */
	double siblings_ns;
	bool is_slow;
};

struct channel_key {
	const struct ledger_comm *comm;
	uint64_t channel;
};

struct channel {
	struct channel_key key;
	size_t compared, lagged;
	double time_ns, siblings_ns; /* summed over those that lagged */
	const struct seat *counted;
	rank_list ranks;
	bool is_explained;
};

struct survey {
	struct ledger *ledger;
	struct findings *findings;
	struct table links, channels;
	VECTOR(double) values;
};

typedef VECTOR(struct link *) link_list;

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static void push_passage(passage_list *list, const struct ledger_trace *trace, double still_ns,
			 double moved_ns, double bound_ns)
{
	double rate = 1 + trace->drift;

	vector_forget_if_full(list, MOST_PASSAGES);
	vector_push(list, { trace->offset_ns + rate * still_ns, trace->offset_ns + rate * moved_ns,
			    trace->offset_ns + rate * bound_ns });
}

/* A receive ends when its GPU has taken the data. Sampling can miss both ends of that wait. */
static double most_gpu_wait_ns(const struct proxy_op *op)
{
	enum { SLOTS = 8 };

	return (double)op->stall_ns * MIN(op->steps, SLOTS) + 2.0 * (op->moved_ns - op->still_ns);
}

static void add_passage(struct survey *survey, const struct seat *seat, const struct task *task,
			const struct proxy_op *op, bool has_own_end)
{
	const struct ledger_trace *trace = seat->process->trace;
	const struct seat *peer = comm_seat(seat->comm, op->peer);

	if (!peer || peer == seat)
		return;

	bool is_local =
		task->is_message && strcmp(seat->process->who->host, peer->process->who->host) == 0;
	struct link_key key = { { task->comm, task->size_class, task->is_p2p, task->is_ring,
				  is_local },
				op->sends ? seat : peer,
				op->sends ? peer : seat,
				op->channel };
	struct link *link = table_obtain(&survey->links, &key, sizeof(*link));
	passage_list *lists = op->sends ? link->sends : link->receives;

	link->key = key;
	if (op->sends) {
		push_passage(&lists[FIRST_STEP], trace, op->still_ns, op->moved_ns,
			     task->is_message ? op->end_ns : INFINITY);
		if (op->steps > 1)
			push_passage(&lists[LAST_STEP], trace, op->end_ns, op->end_ns, INFINITY);
		return;
	}
	if (op->has_wait || op->moved_ns - op->still_ns < LEAST_DELAY_NS)
		push_passage(&lists[FIRST_STEP], trace, op->still_ns, op->moved_ns, op->start_ns);
	if (op->steps > 1 && has_own_end)
		push_passage(&lists[LAST_STEP], trace, op->end_ns - most_gpu_wait_ns(op),
			     op->end_ns,
			     task->sent_ns < op->end_ns ? MAX(task->sent_ns, op->start_ns)
							: op->start_ns);
}

static void add_message(struct survey *survey, const struct seat *seat, const struct task *task)
{
	int64_t moved_ns = task->sends ? task->start_ns : task->end_ns;

	add_passage(survey, seat, task,
		    &(struct proxy_op){ .start_ns = task->start_ns,
					.end_ns = task->end_ns,
					.still_ns = moved_ns,
					.moved_ns = moved_ns,
					.peer = task->peer,
					.channel = NO_CHANNEL,
					.sends = task->sends,
					.has_wait = true },
		    true);
}

/* A ring's channels begin together, and those with as many steps have about as much to move. */
static void compare_channels(struct survey *survey, const struct seat *seat,
			     const struct proxy_op *ops, size_t count)
{
	double start_ns = -INFINITY;
	int32_t steps = 0;

	for (const struct proxy_op *op = ops; op < ops + count; op++) {
		start_ns = fmax(start_ns, op->start_ns);
		steps = MAX(steps, op->steps);
	}
	survey->values.count = 0;
	for (const struct proxy_op *op = ops; op < ops + count; op++)
		if (!op->sends && op->steps == steps && op->end_ns > start_ns)
			vector_push(&survey->values, op->end_ns - start_ns);
	vector_sort(&survey->values, compare_values);
	if (survey->values.count < 2 ||
	    survey->values.items[survey->values.count - 1] < LEAST_LAG_NS)
		return;

	double usual_ns = survey->values.items[(survey->values.count - 1) / 2];

	for (const struct proxy_op *op = ops; op < ops + count; op++) {
		if (op->sends || op->steps != steps)
			continue;

		struct channel_key key = { seat->comm, op->channel };
		struct channel *channel = table_obtain(&survey->channels, &key, sizeof(*channel));
		double time_ns = op->end_ns - start_ns;

		channel->key = key;
		channel->compared++;
		if (time_ns < 2.5 * usual_ns || time_ns - usual_ns < LEAST_LAG_NS)
			continue;
		channel->lagged++;
		channel->time_ns += time_ns;
		channel->siblings_ns += usual_ns;
		if (channel->counted != seat) {
			vector_push(&channel->ranks, seat->rank);
			if (op->peer != UNKNOWN && op->peer < seat->comm->nranks)
				vector_push(&channel->ranks, op->peer);
		}
		channel->counted = seat;
	}
}

/* Of the group that begins with `first`. The proxy ends them together, when the last is done. */
static size_t count_receives(const struct process_activity *process, const struct task *first)
{
	const struct task *end = process->tasks.items + process->tasks.count;
	size_t count = 0;

	for (const struct task *task = first; task < end && task->launch_ns == first->launch_ns;
	     task++)
		count += task->is_p2p && !task->sends && task->op_count;
	return count;
}

static void survey_process(struct survey *survey, const struct process_activity *process)
{
	size_t receives = 0;

	vector_for_each(&process->tasks, task) {
		if (task == process->tasks.items || task[-1].launch_ns != task->launch_ns)
			receives = count_receives(process, task);

		const struct seat *seat = task->op_count || task->is_message
						  ? task_seat(survey->ledger, process, task)
						  : NULL;

		if (!seat || !seat->comm->is_selected)
			continue;
		if (task->is_message)
			add_message(survey, seat, task);
		for (size_t i = 0; i < task->op_count; i++)
			add_passage(survey, seat, task, &process->ops.items[task->first_op + i],
				    !task->is_p2p || receives == 1);
		if (task->is_ring && !task->is_grouped && task->op_count > 1)
			compare_channels(survey, seat, process->ops.items + task->first_op,
					 task->op_count);
	}
}

/* Each receive is paired with the last send before it. A wrong pairing only shortens the time. */
static void time_link(struct survey *survey, struct link *link, enum edge edge)
{
	passage_list *sends = &link->sends[edge], *receives = &link->receives[edge];
	double doubt_ns = clocks_doubt_ns(link->key.from, link->key.to);
	size_t sent = 0;

	vector_sort(sends, compare_values);
	vector_sort(receives, compare_values);
	survey->values.count = 0;
	vector_for_each(receives, receive) {
		size_t before = sent;

		while (sent < sends->count &&
		       sends->items[sent].still_ns <= receive->moved_ns + doubt_ns)
			sent++;
		/* The last one fed an earlier receive, so this one's own is missing. */
		if (sent == before)
			continue;

		const struct passage *send = &sends->items[sent - 1];

		vector_push(&survey->values, fmax(fmin(receive->still_ns, send->bound_ns) -
							  fmax(send->moved_ns, receive->bound_ns),
						  0));
	}
	vector_sort(&survey->values, compare_values);
	link->edge = edge;
	link->crossings = survey->values.count;
	if (link->crossings) {
		link->quick_ns = survey->values.items[link->crossings / 4];
		link->median_ns = survey->values.items[link->crossings / 2];
	}
}

static int compare_kinds(const struct link *a, const struct link *b)
{
	return memcmp(&a->key.kind, &b->key.kind, sizeof(a->key.kind));
}

static int compare_among_siblings(const void *left, const void *right)
{
	const struct link *a = *(struct link *const *)left, *b = *(struct link *const *)right;

	return compare_kinds(a, b) ?: COMPARE(a->median_ns, b->median_ns);
}

static int compare_ends(const struct link *a, const struct link *b)
{
	return COMPARE(a->key.kind.comm, b->key.kind.comm)
		       ?: COMPARE(a->key.from->rank, b->key.from->rank)
		       ?: COMPARE(a->key.to->rank, b->key.to->rank);
}

static int compare_slow(const void *left, const void *right)
{
	const struct link *a = *(struct link *const *)left, *b = *(struct link *const *)right;

	return compare_ends(a, b) ?: COMPARE(b->median_ns, a->median_ns)
	       ?: COMPARE(a->key.channel, b->key.channel);
}

static void mark_slow(link_list *links)
{
	vector_sort(links, compare_among_siblings);
	for (size_t first = 0, end = 0; first < links->count; first = end) {
		while (end < links->count && !compare_kinds(links->items[first], links->items[end]))
			end++;

		double usual_ns = links->items[first + (end - first - 1) / 2]->median_ns;

		for (size_t i = first; i < end; i++) {
			struct link *link = links->items[i];
			double doubt_ns = clocks_doubt_ns(link->key.from, link->key.to);

			link->siblings_ns = usual_ns;
			if (link->quick_ns >= TIMES_SLOWER * usual_ns &&
			    link->quick_ns - usual_ns >= fmax(LEAST_DELAY_NS, doubt_ns))
				link->is_slow = true;
		}
	}
}

static void judge_links(struct survey *survey, enum edge edge)
{
	link_list links = { 0 };
	struct link *link;

	table_for_each(&survey->links, link) {
		if (link->is_slow)
			continue;
		time_link(survey, link, edge);
		if (link->crossings >= FEWEST_CROSSINGS)
			vector_push(&links, link);
	}
	mark_slow(&links);
	free(links.items);
}

/* `links` have the same two ends, and the slowest is first. */
static void report_link(struct survey *survey, struct link *const *links, size_t count)
{
	struct findings *findings = survey->findings;
	const struct link *worst = *links;
	const struct seat *from = worst->key.from, *to = worst->key.to;
	struct finding *finding = finding_new(findings, FOUND_SLOW_LINK, from->comm);
	rank_list channels = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct channel *channel =
			table_get(&survey->channels,
				  &(struct channel_key){ from->comm, links[i]->key.channel });

		if (channel)
			channel->is_explained = true;
		if (links[i]->key.channel != NO_CHANNEL)
			vector_push(&channels, links[i]->key.channel);
	}
	ranks_settle(&channels);

	char *numbers = ranks_describe(&channels);

	finding_blame(finding, from);
	finding_blame(finding, to);
	finding->peer = to->rank;
	finding->channel = channels.count == 1 ? *channels.items : UNKNOWN;
	finding->cost_ns = (worst->median_ns - worst->siblings_ns) * worst->crossings;
	finding->message = text_format(
		"the link from %s to %s is slow%s%s in %s. Check the network ports, cables and "
		"switches between them.",
		phrase_seat(findings, from), phrase_seat(findings, to),
		!channels.count	      ? ""
		: channels.count == 1 ? " on channel "
				      : " on channels ",
		channels.count ? numbers : "", phrase_comm(findings, survey->ledger, from->comm));
	finding_explain(finding,
			"With both ends ready, %s took %s to cross it, and %s on comparable links "
			"(medians; %zu crossings).",
			!channels.count		    ? "a message"
			: worst->edge == FIRST_STEP ? "the first step"
						    : "the last step",
			units_time(worst->median_ns).text,
			worst->siblings_ns < NS_PER_MS ? "under 1 ms"
						       : units_time(worst->siblings_ns).text,
			worst->crossings);
	vector_push(&finding->figures, { "sender", from->rank, NULL });
	vector_push(&finding->figures, { "time_us", worst->median_ns / 1e3, NULL });
	vector_push(&finding->figures, { "siblings_us", worst->siblings_ns / 1e3, NULL });
	free(numbers);
	free(channels.items);
}

static void report_channel(struct survey *survey, struct channel *channel)
{
	struct findings *findings = survey->findings;
	const struct ledger_comm *comm = channel->key.comm;
	struct finding *finding = finding_new(findings, FOUND_SLOW_LINK, comm);
	double time_ns = channel->time_ns / channel->lagged;
	double siblings_ns = channel->siblings_ns / channel->lagged;

	ranks_settle(&channel->ranks);
	vector_for_each(&channel->ranks, rank)
		vector_push(&finding->ranks, *rank);
	finding_blame_ranks(finding);
	finding->channel = channel->key.channel;
	finding->cost_ns = channel->time_ns - channel->siblings_ns;
	finding->message =
		text_format("channel %d of %s is slow. Check the network ports that %s use for it.",
			    (int)finding->channel, phrase_comm(findings, survey->ledger, comm),
			    phrase_ranks(findings, comm, &channel->ranks));
	finding_explain(finding,
			"%zu of its %zu receives lagged, taking %s on average where other channels "
			"took %s.",
			channel->lagged, channel->compared, units_time(time_ns).text,
			units_time(siblings_ns).text);
	finding_explain(finding, "A ring runs at the pace of its slowest link, and the trace does "
				 "not show which that is.");
	vector_push(&finding->figures, { "time_us", time_ns / 1e3, NULL });
	vector_push(&finding->figures, { "siblings_us", siblings_ns / 1e3, NULL });
}

static void release_link(void *value)
{
	struct link *link = value;

	for (enum edge edge = 0; edge < EDGES; edge++) {
		free(link->sends[edge].items);
		free(link->receives[edge].items);
	}
	free(link);
}

static void release_channel(void *value)
{
	free(((struct channel *)value)->ranks.items);
	free(value);
}

void find_slow_links(struct ledger *ledger, const struct activity *activity,
		     struct findings *findings)
{
	struct survey survey = { ledger, findings, TABLE_OF(struct link_key),
				 .channels = TABLE_OF(struct channel_key) };
	const struct process_activity *process;
	link_list links = { 0 };
	struct channel *channel;
	struct link *link;

	table_for_each(&activity->processes, process)
		survey_process(&survey, process);
	for (enum edge edge = 0; edge < EDGES; edge++)
		judge_links(&survey, edge);
	table_for_each(&survey.links, link)
		if (link->is_slow)
			vector_push(&links, link);
	vector_sort(&links, compare_slow);
	for (size_t first = 0, end = 0; first < links.count; first = end) {
		while (end < links.count && !compare_ends(links.items[first], links.items[end]))
			end++;
		report_link(&survey, links.items + first, end - first);
	}
	table_for_each(&survey.channels, channel)
		if (!channel->is_explained && channel->lagged >= FEWEST_LAGS &&
		    4 * channel->lagged >= 3 * channel->compared)
			report_channel(&survey, channel);
	free(links.items);
	free(survey.values.items);
	table_clear(&survey.links, release_link);
	table_clear(&survey.channels, release_channel);
}
