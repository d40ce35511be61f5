#include "analysis/run_extent.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

#define MOST_OFFSET_NS (24 * 3600 * NS_PER_S)

/* One library in one process. */
struct probed {
	bool has_tasks, probed_at_load, exited;
	size_t sequences, sequences_from_zero;
};

struct comm_seen {
	uint64_t id, collectives;
	size_t nranks, ranks;
};

struct rank_seen {
	struct probed *probed;
	uint32_t clock;
	bool has_seq, has_first, repeated;
};

struct run_extent run_extent_new(void)
{
	return (struct run_extent){ .taps = TABLE_OF(uint64_t[2]),
				    .comms = TABLE_OF(uint64_t),
				    .ranks = TABLE_OF(uint64_t[2]),
				    .orphaned_ns = INT64_MAX };
}

static struct probed *probed_of(struct run_extent *extent, uint32_t process, const char *lib)
{
	return table_obtain(&extent->taps, (uint64_t[]){ process, hash_text(lib ?: "") },
			    sizeof(struct probed));
}

static void add_rank(struct run_extent *extent, const struct span *task, struct probed *probed)
{
	uint64_t key[] = { task->numbers[SPAN_COMM], task->numbers[SPAN_RANK] };
	struct comm_seen *comm = table_obtain(&extent->comms, key, sizeof(*comm));
	struct rank_seen *rank = table_obtain(&extent->ranks, key, sizeof(*rank));

	if (!rank->probed) {
		*rank = (struct rank_seen){ probed, .clock = task->clock };
		comm->id = key[0];
		comm->ranks++;
	}
	if (span_has(task, SPAN_NRANKS))
		comm->nranks = MAX(comm->nranks, (size_t)task->numbers[SPAN_NRANKS]);
	comm->collectives += task->category == SPAN_COLL;
	rank->repeated |= rank->clock != task->clock;
	rank->has_seq |= span_has(task, SPAN_SEQ);
	rank->has_first |= span_has(task, SPAN_SEQ) && !task->numbers[SPAN_SEQ];
}

static void add_task(struct run_extent *extent, const struct span *task,
		     const struct selection *selection)
{
	struct probed *probed = probed_of(extent, task->process, task->words[SPAN_LIB]);

	probed->has_tasks = true;
	extent->clipped |= !selection_has_span(selection, task);
	extent->latest_task_ns = MAX(extent->latest_task_ns, task->start_ns + extent->offset_ns);
	if (span_has(task, SPAN_COMM) && span_has(task, SPAN_RANK))
		add_rank(extent, task, probed);
}

static void add_window(struct run_extent *extent, const struct trace_window *window)
{
	if (strcmp(window->reason, "exit") == 0 || strcmp(window->reason, "exec") == 0)
		probed_of(extent, window->process, window->lib)->exited = true;
	extent->clipped |= window_ends_for_budget(window);
	extent->removed_probes += strcmp(window->reason, REASON_RUNAWAY) == 0;
	if (strcmp(window->reason, "main_thread_exit") == 0) {
		extent->orphaned++;
		extent->orphaned_ns =
			MIN(extent->orphaned_ns, window->until_ns + extent->offset_ns);
	}
}

static void add_start(struct run_extent *extent, int64_t epoch_ns)
{
	extent->offset_ns = 0;
	if (epoch_ns <= 0)
		return;
	extent->first_epoch_ns = extent->first_epoch_ns ?: epoch_ns;
	if (llabs(epoch_ns - extent->first_epoch_ns) < MOST_OFFSET_NS)
		extent->offset_ns = epoch_ns - extent->first_epoch_ns;
}

void run_extent_add(struct run_extent *extent, struct event event,
		    const struct selection *selection)
{
	switch (event.kind) {
	case EVENT_START:
		add_start(extent, event.start->epoch_ns);
		break;
	case EVENT_PROCESS:
		extent->processes++;
		break;
	case EVENT_ATTACH:
		if (!event.attach->gap_ns)
			probed_of(extent, event.attach->process, event.attach->library.name)
				->probed_at_load = true;
		break;
	case EVENT_WINDOW:
		add_window(extent, event.window);
		break;
	case EVENT_SPAN:
		if (span_is_task(event.span))
			add_task(extent, event.span, selection);
		break;
	case EVENT_END:
		extent->clipped |= event.end->from_ns > 0;
		extent->stopped_early |= strcmp(event.end->reason, "exit") != 0;
		extent->failed |= strcmp(event.end->reason, "error") == 0;
		break;
	default:
		break;
	}
}

/* A library that was probed late still missed nothing if it numbers its first collectives 0. */
static bool is_whole(const struct run_extent *extent)
{
	const struct rank_seen *rank;
	const struct probed *probed;

	table_for_each(&extent->ranks, rank) {
		rank->probed->sequences += rank->has_seq;
		rank->probed->sequences_from_zero += rank->has_first;
	}
	table_for_each(&extent->taps, probed) {
		bool from_start =
			probed->probed_at_load ||
			(probed->sequences && probed->sequences == probed->sequences_from_zero);

		if (probed->has_tasks &&
		    (!from_start || (extent->stopped_early && !probed->exited)))
			return false;
	}
	return !extent->clipped;
}

/* A rank need not send or receive, and a window can end before it reaches a lone collective. */
static bool lacks_ranks(const struct run_extent *extent, const struct comm_seen *comm)
{
	return comm->ranks < comm->nranks &&
	       (comm->collectives > comm->ranks || extent->processes < comm->nranks);
}

void run_extent_finish(struct run_extent *extent, const struct selection *selection,
		       struct members *members)
{
	const struct comm_seen *comm, *lacking = NULL;
	const struct rank_seen *rank;

	extent->whole = is_whole(extent);
	/* The main thread also goes first when a process exits, and then the job is soon over. */
	if (extent->latest_task_ns - NS_PER_S > extent->orphaned_ns)
		extent->removed_probes += extent->orphaned;
	table_for_each(&extent->ranks, rank)
		extent->repeated_ranks += rank->repeated;
	table_for_each(&extent->comms, comm)
		if (lacks_ranks(extent, comm) &&
		    selection_has_comm(selection, comm->id, members_of(members, comm->id)) &&
		    (!lacking || comm->nranks > lacking->nranks ||
		     (comm->nranks == lacking->nranks && comm->id < lacking->id)))
			lacking = comm;
	if (lacking) {
		extent->missing_ranks = lacking->nranks - lacking->ranks;
		extent->lacking_comm = lacking->id;
	}
}

void run_extent_free(struct run_extent *extent)
{
	table_clear(&extent->taps, free);
	table_clear(&extent->comms, free);
	table_clear(&extent->ranks, free);
}
