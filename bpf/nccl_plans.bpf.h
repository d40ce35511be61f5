/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * Launch plans. A walk goes on past a record that does not fit, so that all of them are counted.
 */
#ifndef NCCL_PLANS_BPF_H
#define NCCL_PLANS_BPF_H

#include "nccl_comm.bpf.h"

#define P2P_CONNECTOR 1

/* RCCL keeps an op's connector in the top two bits of its peer, where NCCL has zeros. */
#define PEER_OF(word) ((word) % (1u << 30))
#define CONNECTOR_OF(word) ((word) >> 30 ?: P2P_CONNECTOR)

/* The longest plan is ROUNDS * ROUNDS items. Two short loops verify faster than a long one. */
#define ROUNDS 256

/* What is left of a plan's lists. Its size counts against the 256 bytes of a call chain. */
struct walk {
	__u64 task; /* in the list of collectives and then in that of sends and receives */
	__u64 op;
	__u64 plan, comm;
	__u64 last_task;
	__u64 landmark; /* a node that has been passed, so meeting it again shows a cycle */
	__u32 cookie;
	__u32 rank; /* in the communicator that owns the proxy */
	__u32 nodes, items;
	__u8 kind;		/* of the records that `task` gives */
	__u8 op_list, op_lists; /* up to 2.21 each channel has its own */
	bool has_kernels;	/* a plugin has asked for the timestamps of some task */
};

enum progress { MORE, DONE, CYCLIC };

static __always_inline void read_coll(struct hit *hit, const struct nccl_layout *at, __u64 task,
				      const struct glance *glance, struct nccl_task_record *record)
{
	TAKE(hit, record->arguments.func, *glance, task + at->coll_func);
	TAKE(hit, record->arguments.input, *glance, task + at->coll_input);
	TAKE(hit, record->arguments.output, *glance, task + at->coll_output);
	TAKE(hit, record->arguments.count, *glance, task + at->coll_count);
	TAKE(hit, record->arguments.dtype, *glance, task + at->coll_dtype);
	TAKE(hit, record->arguments.root, *glance, task + at->coll_root);
	TAKE_OR(hit, record->algo, *glance, task, at->coll_algo, NCCL_UNKNOWN_CHOICE);
	TAKE_OR(hit, record->proto, *glance, task, at->coll_proto, NCCL_UNKNOWN_CHOICE);
	TAKE_OR(hit, record->channels, *glance, task, at->coll_channels, 0);
	record->called_func = record->arguments.func;
}

static __always_inline void read_p2p(struct hit *hit, const struct nccl_layout *at, __u64 task,
				     const struct glance *glance, struct nccl_task_record *record)
{
	record->arguments.input = 0;
	TAKE(hit, record->arguments.func, *glance, task + at->p2p_func);
	TAKE(hit, record->arguments.output, *glance, task + at->p2p_buffer);
	TAKE(hit, record->arguments.count, *glance, task + at->p2p_count);
	TAKE(hit, record->arguments.dtype, *glance, task + at->p2p_dtype);
	TAKE(hit, record->arguments.root, *glance, task + at->p2p_peer);
	TAKE(hit, record->called_func, *glance, task + at->p2p_called_func);
}

static __always_inline void read_stamping(struct hit *hit, const struct nccl_layout *at, __u64 task,
					  struct walk *walk, struct nccl_task_record *record)
{
	bool is_p2p = walk->kind == NCCL_RECORD_P2P;
	__u8 first, last, is_symmetric;
	__u32 events;

	record->stamped_channels = record->pair = 0;
	if (!at->kernel_hooks)
		return;
	READ(hit, events, task + (is_p2p ? at->p2p_events : at->coll_events));
	if (!(events & NCCL_KERNEL_EVENTS))
		return;
	walk->has_kernels = true;
	if (at->kernel_hooks != NCCL_KERNELS_BY_THREAD)
		return;
	if (is_p2p) {
		READ(hit, record->stamped_channels, task + at->p2p_channel_mask);
		READ(hit, record->pair, task + at->p2p_pair);
		return;
	}
	READ(hit, first, task + at->coll_first_channel);
	READ(hit, last, task + at->coll_last_channel);
	READ(hit, is_symmetric, walk->plan + at->plan_symmetric);
	/* Symmetric kernels have rings of their own. */
	if (!is_symmetric && first <= last && last < NCCL_CHANNELS)
		record->stamped_channels = (2ull << last) - (1ull << first);
}

static __always_inline void walk_task(struct hit *hit, const struct nccl_layout *at,
				      struct walk *walk, struct glance *glance)
{
	__u64 task = walk->task;

	GLANCE(*glance, task);
	TAKE(hit, walk->task, *glance,
	     task + (walk->kind == NCCL_RECORD_P2P ? at->p2p_next : at->coll_next));
	walk->items++;

	struct nccl_task_record *record = record_open(hit, walk->kind, sizeof(*record));

	if (!record)
		return;
	record->address = walk->kind == NCCL_RECORD_STAGED_COLL ? walk->comm : task;
	record->position = walk->items - 1;
	if (walk->kind == NCCL_RECORD_P2P)
		read_p2p(hit, at, task, glance, record);
	else
		read_coll(hit, at, task, glance, record);
	read_stamping(hit, at, task, walk, record);
	record_close(hit, record, sizeof(*record));
}

/* With PXN, the proxy of whichever local rank is nearest the NIC does the sending. */
static __always_inline bool sibling_sends(struct hit *hit, const struct nccl_layout *at,
					  const struct walk *walk, __u64 channel, __u64 peer)
{
	__u64 next;
	__u32 carrier;

	READ(hit, next,
	     walk->comm + at->comm_channels + channel * at->channel_size + at->channel_peers);
	READ(hit, next, next + PEER_OF(peer) * sizeof(__u64));
	READ(hit, carrier,
	     next + at->peer_send + CONNECTOR_OF(peer) * at->connector_size + at->connector_proxy);
	return !hit->failed && carrier != walk->rank;
}

/* A plan numbers its ops from zero. This adds the base that NCCL is about to add. */
static __always_inline void walk_op(struct hit *hit, const struct nccl_layout *at,
				    struct walk *walk, struct glance *glance)
{
	__u64 op = walk->op, task, number;
	__u8 pattern, channel;
	__u32 peer = 0;

	READ(hit, walk->op, op + at->op_next);
	GLANCE(*glance, op);
	TAKE(hit, number, *glance, op + at->op_number);
	READ_OR(hit, task, op, at->op_task, NCCL_NTH_TASK(number / 2));

	/* All the channels of a collective share one number. */
	bool is_repeat = !hit->failed && !(number & 1) && task == walk->last_task;

	if (is_repeat && !walk->has_kernels)
		return;
	TAKE(hit, pattern, *glance, op + at->op_pattern);

	bool is_kernel = at->kernel_hooks == NCCL_KERNELS_BY_PROXY && pattern == at->kernel_pattern;

	if (!hit->failed && !is_kernel && (is_repeat || at->unseen_patterns >> (pattern & 31) & 1))
		return;
	TAKE(hit, channel, *glance, op + at->op_channel);
	if (number & 1)
		TAKE(hit, peer, *glance, op + at->op_peer);
	if (!is_kernel)
		walk->last_task = task;
	walk->items++;

	struct nccl_planned_op_record *record =
		record_open(hit, NCCL_RECORD_PLANNED_OP, sizeof(*record));

	if (!record)
		return;
	READ(hit, record->number, walk->comm + at->comm_shared);
	READ(hit, record->number,
	     record->number + (number & 1 ? at->shared_p2p_bases + channel * sizeof(__u64)
					  : at->shared_coll_base));
	record->number = 2 * record->number + number;
	record->task = task;
	record->is_kernel = is_kernel;
	record->by_sibling = number & 1 && pattern == at->send_pattern &&
			     sibling_sends(hit, at, walk, channel, peer);
	record->peer = PEER_OF(peer);
	record->channel = channel;
	record->pattern = pattern;
	TAKE_OR(hit, record->func, *glance, op, at->op_func, 0);
	TAKE_OR(hit, record->proto, *glance, op, at->op_proto, NCCL_UNKNOWN_CHOICE);
	record_close(hit, record, sizeof(*record));
}

/* Returns false if there is no further list. */
static __always_inline bool begin_next_list(struct hit *hit, const struct nccl_layout *at,
					    struct walk *walk)
{
	if (walk->kind == NCCL_RECORD_COLL) {
		walk->kind = NCCL_RECORD_P2P;
		READ_OR(hit, walk->task, walk->plan, at->plan_p2ps, 0);
	} else if (walk->op_list < walk->op_lists) {
		READ(hit, walk->op,
		     walk->plan + at->plan_ops + (__u64)walk->op_list++ * at->plan_channel_size);
		walk->last_task = 0;
	} else {
		return false;
	}
	if (hit->failed) {
		hit_lose(hit, LOSS_READ_FAILED);
		walk->items++;
	}
	return true;
}

/* This and the next are global so that the verifier checks them once, not on each turn. */
__noinline int walk_item(struct walk *walk)
{
	struct hit hit;
	struct glance glance;
	const struct nccl_layout *at;

	if (!walk || !(at = open_with_layout(&hit, walk->cookie)))
		return DONE;

	__u64 node = walk->task ?: walk->op;

	if (!node)
		return begin_next_list(&hit, at, walk) ? MORE : DONE;
	if (node == walk->landmark)
		return CYCLIC;
	/* Brent's method: the landmark moves on after 1, 2, 4... nodes. */
	if (!(walk->nodes & (walk->nodes + 1)))
		walk->landmark = node;
	walk->nodes++;
	if (walk->task)
		walk_task(&hit, at, walk, &glance);
	else
		walk_op(&hit, at, walk, &glance);
	return MORE;
}

__noinline int walk_round(struct walk *walk)
{
	int progress = MORE;

	for (int i = 0; i < ROUNDS && progress == MORE; i++)
		progress = walk_item(walk);
	return progress;
}

/* Returns whether it came to the end. */
static __always_inline bool walk_all(struct walk *walk)
{
	int progress = MORE;

	for (int i = 0; i < ROUNDS && progress == MORE; i++)
		progress = walk_round(walk);
	return progress == DONE;
}

/* Whether a CUDA callback uploads the plan's ops, rather than the thread that launches it. */
static __always_inline bool is_deferred(struct hit *hit, const struct nccl_layout *at,
					const struct walk *walk, __u64 site)
{
	__u8 flag, blocking = 0;
	__u32 graphs;

	if (at->plan_deferred != NCCL_ABSENT) {
		READ(hit, flag, walk->plan + at->plan_deferred);
		return flag;
	}
	READ(hit, flag, walk->plan + at->plan_persistent);
	READ(hit, graphs, walk->comm + at->comm_graphs);
	if (at->launch_blocking)
		READ(hit, blocking, site + at->launch_blocking);
	return flag | graphs | blocking;
}

static __always_inline bool is_capture(__u32 cookie)
{
	return (cookie & NCCL_SITE_MASK) == NCCL_SITE_CAPTURE;
}

/* A capture passes a graph by value first, which some versions have room for in registers. */
__noinline __u64 plan_argument(__u32 cookie, __u64 first, __u64 second, __u64 fourth)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);

	if (!at)
		return 0;
	if (is_capture(cookie))
		return is_comm(at, PEEK(__u64, second + at->plan_comm)) ? second : fourth;
	return at->version < NCCL_SINCE_PROFILER ? second : first;
}

/* Returns false, with the loss counted, if the plan cannot be read. */
__noinline int begin_plan(struct walk *walk, __u64 site)
{
	struct hit hit;
	const struct nccl_layout *at;

	if (!walk || !(at = open_with_layout(&hit, walk->cookie)))
		return false;
	walk->kind = NCCL_RECORD_COLL;
	READ(&hit, walk->comm, walk->plan + at->plan_comm);
	READ_OR(&hit, walk->task, walk->plan, at->plan_colls, 0);
	/* Before the profiler the probe is on the launcher, and a callback may be ahead of it. */
	if (at->plan_ops != NCCL_ABSENT && !is_capture(walk->cookie) &&
	    (at->version >= NCCL_SINCE_PROFILER || !is_deferred(&hit, at, walk, site))) {
		READ_OR(&hit, walk->op_lists, walk->plan, at->plan_channel_count, 1);
		walk->rank = top_rank(&hit, walk->comm, at->comm_top_ranks, at->comm_rank);
	}
	if (hit.failed)
		hit_lose(&hit, LOSS_READ_FAILED);
	return !hit.failed;
}

static __always_inline void describe_early_plan(struct hit *hit, const struct nccl_layout *at,
						const struct walk *walk,
						struct nccl_plan_record *record)
{
	__u64 owner;

	if (record->deferred && at->plan_ops != NCCL_ABSENT)
		READ(hit, record->ops_hidden, walk->plan + at->plan_has_ops);
	record->deferred = false;
	READ(hit, record->collectives, walk->plan + at->plan_coll_count);
	READ(hit, owner, walk->comm + at->comm_shared);
	READ(hit, owner, owner + at->shared_owner);
	record->borrows = owner != walk->comm;
}

/* Before 2.26, as state.c reads it: good only with no graph, and a counter that is not shared. */
static __always_inline void count_uploads(struct hit *hit, const struct nccl_layout *at, __u64 comm,
					  struct nccl_plan_record *record)
{
	__u32 graphs, users, shares;
	__u64 shared;

	READ_OR(hit, graphs, comm, at->comm_captures, 1);
	if (graphs || record->deferred || record->persistent)
		return;
	if (at->comm_uploaded != NCCL_ABSENT) {
		READ(hit, record->launched[0], comm + at->comm_uploaded);
		record->has_uploads = true;
		return;
	}
	READ(hit, shared, comm + at->comm_shared);
	READ(hit, record->launched[0], shared + at->shared_coll_base);
	READ_OR(hit, users, shared, at->shared_users, 0);
	READ_OR(hit, shares, comm, at->comm_shares, 0);
	record->has_uploads = users == 1 && shares != 1;
}

__noinline int end_plan(struct walk *walk, __u64 site, __u64 time_ns)
{
	struct hit hit;
	const struct nccl_layout *at;
	struct nccl_plan_record *record;
	struct glance glance;
	__u64 word;

	if (!walk || !(at = open_with_layout(&hit, walk->cookie)) ||
	    !(record = record_open(&hit, NCCL_RECORD_PLAN, sizeof(*record))))
		return 0;
	__builtin_memset(&record->proxy, 0,
			 sizeof(*record) - __builtin_offsetof(struct nccl_plan_record, proxy));
	record->header.time_ns = time_ns;
	record->address = walk->plan;
	record->items = walk->items;
	if (walk->op_lists) {
		READ(&hit, word, walk->comm + at->comm_proxy);
		record->proxy_state = word;
		READ(&hit, record->proxy.pthread, word + at->proxy_thread);
		record->proxy.local_rank =
			top_rank(&hit, walk->comm, at->comm_top_locals, at->comm_local_rank);
	}
	read_comm(&hit, at, walk->comm, &glance, &record->comm);
	if (at->comm_launched != NCCL_ABSENT)
		READ(&hit, record->launched, walk->comm + at->comm_launched);
	READ(&hit, record->persistent, walk->plan + at->plan_persistent);
	READ(&hit, word, walk->plan + at->plan_next);
	record->last = !word;
	record->captured = is_capture(walk->cookie) ||
			   (record->persistent && at->version < NCCL_SINCE_PROFILER);
	record->deferred = is_deferred(&hit, at, walk, site);
	if (at->comm_launched == NCCL_ABSENT)
		count_uploads(&hit, at, walk->comm, record);
	if (at->version < NCCL_SINCE_PROFILER)
		describe_early_plan(&hit, at, walk, record);
	record_close(&hit, record, sizeof(*record));
	return 0;
}

__noinline int count_work(struct walk *walk)
{
	struct hit hit;
	const struct nccl_layout *at;
	struct nccl_work_counters_record *record;

	if (!walk || !walk->has_kernels || !(at = open_with_layout(&hit, walk->cookie)) ||
	    at->kernel_hooks != NCCL_KERNELS_BY_THREAD ||
	    !(record = record_open(&hit, NCCL_RECORD_WORK_COUNTERS, sizeof(*record))))
		return 0;
	READ(&hit, record->rings, walk->comm + at->comm_starts);
	READ(&hit, record->counters, walk->comm + at->comm_work_counters);
	record_close(&hit, record, sizeof(*record));
	return 0;
}

__noinline int lose_list(__u32 cookie)
{
	struct hit hit;

	if (hit_open(&hit, cookie))
		hit_lose(&hit, LOSS_LIST_TOO_LONG);
	return 0;
}

static __always_inline void on_plan(__u32 cookie, __u64 plan, __u64 site)
{
	__u64 time_ns = bpf_ktime_get_ns();
	struct walk walk = { .plan = plan, .cookie = cookie };

	if (!begin_plan(&walk, site))
		return;
	if (!walk_all(&walk)) {
		lose_list(cookie);
		return;
	}
	count_work(&walk);
	end_plan(&walk, site, time_ns);
}

/* If the list's head cannot be read, neither can the plans, which count the loss. */
static __always_inline void on_stage_all(__u32 cookie, __u64 comm, __u32 list_at)
{
	struct walk walk = { .comm = comm, .cookie = cookie, .kind = NCCL_RECORD_STAGED_COLL };

	bpf_probe_read_user(&walk.task, sizeof(walk.task), (const void *)(comm + list_at));
	if (!walk_all(&walk))
		lose_list(cookie);
}

__noinline int on_stage_one(__u32 cookie, __u64 plan, __u64 task)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_task_record *record;
	struct glance glance;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_STAGED_COLL, sizeof(*record))))
		return 0;
	record->address = plan;
	READ(&hit, record->position, plan + at->plan_coll_count);
	GLANCE(glance, task);
	read_coll(&hit, at, task, &glance, record);
	record->stamped_channels = record->pair = 0;
	record_close(&hit, record, sizeof(*record));
	return 0;
}

#endif
