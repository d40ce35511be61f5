// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * NCCL's probes. One program serves every site, so that a process needs one link. Plans, tasks
 * and proxy ops are recycled at once, so all that is wanted of them is copied during the hit.
 */
#include "nccl_records.h"
#include "tap.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define COMM_MAGIC 0x0280028002800280ull
#define P2P_CONNECTOR 1

/* The longest plan is ROUNDS * ROUNDS items. Two short loops verify faster than a long one. */
#define ROUNDS 256

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct nccl_layout);
} layouts SEC(".maps");

static __always_inline void read_comm(struct hit *hit, const struct nccl_layout *at, __u64 address,
				      struct nccl_comm *comm)
{
	comm->address = address;
	READ(hit, comm->hash, address + at->comm_hash);
	READ(hit, comm->rank, address + at->comm_rank);
	READ(hit, comm->nranks, address + at->comm_nranks);
	READ(hit, comm->device, address + at->comm_device);
	READ(hit, comm->bus_id, address + at->comm_bus_id);
}

static __always_inline void on_call(struct hit *hit, const struct nccl_layout *at, __u64 info)
{
	struct nccl_call_record *record = record_open(hit, NCCL_RECORD_CALL, sizeof(*record));
	__u64 comm, magic;

	if (!record)
		return;
	READ(hit, record->arguments.func, info + at->info_func);
	READ(hit, record->arguments.input, info + at->info_input);
	READ(hit, record->arguments.output, info + at->info_output);
	READ(hit, record->arguments.count, info + at->info_count);
	READ(hit, record->arguments.dtype, info + at->info_dtype);
	READ(hit, record->arguments.root, info + at->info_root);
	READ(hit, comm, info + at->info_comm);

	/* NCCL has yet to check the caller's pointer, so a bad one is no loss of ours. */
	bpf_probe_read_user(&magic, sizeof(magic), (const void *)(comm + at->comm_magic));
	if (magic == COMM_MAGIC)
		read_comm(hit, at, comm, &record->comm);
	else
		record->comm = (struct nccl_comm){ 0 };
	record_close(hit, record, sizeof(*record));
}

/* What is left of a plan's three lists. */
struct walk {
	__u64 coll, p2p, op;
	__u64 comm, shared;
	__u64 last_task;
	__u32 rank, local_rank; /* in the communicator that owns the proxy */
	__u32 cookie;
	__u32 items;
};

enum progress { MORE, DONE, ABANDONED };

static __always_inline bool walk_coll(struct hit *hit, const struct nccl_layout *at,
				      struct walk *walk)
{
	struct nccl_task_record *record = record_open(hit, NCCL_RECORD_COLL, sizeof(*record));
	__u64 task = walk->coll;

	if (!record)
		return false;
	record->address = task;
	READ(hit, record->arguments.func, task + at->coll_func);
	READ(hit, record->arguments.input, task + at->coll_input);
	READ(hit, record->arguments.output, task + at->coll_output);
	READ(hit, record->arguments.count, task + at->coll_count);
	READ(hit, record->arguments.dtype, task + at->coll_dtype);
	READ(hit, record->arguments.root, task + at->coll_root);
	READ(hit, record->algo, task + at->coll_algo);
	READ(hit, record->proto, task + at->coll_proto);
	READ(hit, record->channels, task + at->coll_channels);
	READ(hit, walk->coll, task + at->coll_next);
	record->called_func = record->arguments.func;
	walk->items++;
	return record_close(hit, record, sizeof(*record));
}

static __always_inline bool walk_p2p(struct hit *hit, const struct nccl_layout *at,
				     struct walk *walk)
{
	struct nccl_task_record *record = record_open(hit, NCCL_RECORD_P2P, sizeof(*record));
	__u64 task = walk->p2p;

	if (!record)
		return false;
	record->address = task;
	record->arguments.input = 0;
	READ(hit, record->arguments.func, task + at->p2p_func);
	READ(hit, record->arguments.output, task + at->p2p_buffer);
	READ(hit, record->arguments.count, task + at->p2p_count);
	READ(hit, record->arguments.dtype, task + at->p2p_dtype);
	READ(hit, record->arguments.root, task + at->p2p_peer);
	READ(hit, record->called_func, task + at->p2p_called_func);
	READ(hit, walk->p2p, task + at->p2p_next);
	walk->items++;
	return record_close(hit, record, sizeof(*record));
}

/* With PXN, the proxy of whichever local rank is nearest the NIC does the sending. */
static __always_inline bool sibling_sends(struct hit *hit, const struct nccl_layout *at,
					  const struct walk *walk, __u64 channel, __u64 peer)
{
	__u64 peers, connectors;
	__u32 carrier;

	READ(hit, peers,
	     walk->comm + at->comm_channels + channel * at->channel_size + at->channel_peers);
	READ(hit, connectors, peers + peer * sizeof(__u64));
	READ(hit, carrier,
	     connectors + at->peer_send + P2P_CONNECTOR * at->connector_size + at->connector_proxy);
	return !hit->failed && carrier != walk->rank;
}

/* A plan numbers its ops from zero. This adds the base that NCCL is about to add. */
static __always_inline bool walk_op(struct hit *hit, const struct nccl_layout *at,
				    struct walk *walk)
{
	__u64 op = walk->op, task, number, base;
	__u8 pattern, channel = 0;
	__u32 peer = 0;

	READ(hit, walk->op, op + at->op_next);
	READ(hit, task, op + at->op_task);
	READ(hit, number, op + at->op_number);
	bool p2p = number & 1;

	/* All the channels of a collective share one number. */
	if (!hit->failed && !p2p && task == walk->last_task)
		return true;
	READ(hit, pattern, op + at->op_pattern);
	if (!hit->failed && at->unseen_patterns >> (pattern & 31) & 1)
		return true;
	if (p2p) {
		READ(hit, channel, op + at->op_channel);
		READ(hit, peer, op + at->op_peer);
		if (pattern == at->send_pattern && sibling_sends(hit, at, walk, channel, peer))
			return true;
		READ(hit, base, walk->shared + at->shared_p2p_bases + channel * sizeof(base));
	} else {
		READ(hit, base, walk->shared + at->shared_coll_base);
	}

	struct nccl_planned_op_record *record =
		record_open(hit, NCCL_RECORD_PLANNED_OP, sizeof(*record));

	if (!record)
		return false;
	record->task = walk->last_task = task;
	record->number = 2 * base + number;
	record->peer = peer;
	record->channel = channel;
	READ(hit, record->func, op + at->op_func);
	walk->items++;
	return record_close(hit, record, sizeof(*record));
}

/* These three are global so that the verifier checks them once, and not on each turn of a loop. */
__noinline int walk_item(struct walk *walk)
{
	struct hit hit;

	if (!walk || !hit_open(&hit, walk->cookie))
		return ABANDONED;
	const struct nccl_layout *at = bpf_map_lookup_elem(&layouts, &hit.tap);
	bool sent;

	if (!at)
		return ABANDONED;
	if (walk->coll)
		sent = walk_coll(&hit, at, walk);
	else if (walk->p2p)
		sent = walk_p2p(&hit, at, walk);
	else if (walk->op)
		sent = walk_op(&hit, at, walk);
	else
		return DONE;
	return sent ? MORE : ABANDONED;
}

__noinline int walk_round(struct walk *walk)
{
	int progress = MORE;

	for (int i = 0; i < ROUNDS && progress == MORE; i++)
		progress = walk_item(walk);
	return progress;
}

__noinline int walk_plan(struct walk *walk)
{
	int progress = MORE;

	for (int i = 0; i < ROUNDS && progress == MORE; i++)
		progress = walk_round(walk);
	return progress;
}

/* Looks up one of the communicator's ranks in one of its tables of the top parent's. */
static __always_inline __u32 top_rank(struct hit *hit, __u64 comm, __u32 table_at, __u32 rank_at)
{
	__u64 table;
	__u32 rank;

	READ(hit, table, comm + table_at);
	READ(hit, rank, comm + rank_at);
	READ(hit, rank, table + rank * sizeof(rank));
	return rank;
}

static __always_inline void on_plan(struct hit *hit, const struct nccl_layout *at, __u64 plan)
{
	__u64 time_ns = bpf_ktime_get_ns(), word;
	struct walk walk = { .cookie = hit->cookie };

	READ(hit, walk.comm, plan + at->plan_comm);
	READ(hit, walk.coll, plan + at->plan_colls);
	READ(hit, walk.p2p, plan + at->plan_p2ps);
	if (at->plan_ops != NCCL_ABSENT)
		READ(hit, walk.op, plan + at->plan_ops);
	bool has_ops = walk.op;

	if (has_ops) {
		READ(hit, walk.shared, walk.comm + at->comm_shared);
		walk.rank = top_rank(hit, walk.comm, at->comm_top_ranks, at->comm_rank);
		walk.local_rank =
			top_rank(hit, walk.comm, at->comm_top_locals, at->comm_local_rank);
	}
	if (hit->failed) {
		hit_lose(hit, LOSS_READ_FAILED);
		return;
	}

	int progress = walk_plan(&walk);

	if (progress == MORE)
		hit_lose(hit, LOSS_LIST_TOO_LONG);
	if (progress != DONE)
		return;

	struct nccl_plan_record *record = record_open(hit, NCCL_RECORD_PLAN, sizeof(*record));

	if (!record)
		return;
	record->header.time_ns = time_ns;
	record->items = walk.items;
	record->proxy = (struct nccl_proxy_id){ .local_rank = walk.local_rank };
	if (has_ops) {
		READ(hit, word, walk.comm + at->comm_proxy);
		READ(hit, record->proxy.pthread, word + at->proxy_thread);
	}
	read_comm(hit, at, walk.comm, &record->comm);
	READ(hit, record->launched, walk.comm + at->comm_launched);
	READ(hit, record->persistent, plan + at->plan_persistent);
	READ(hit, record->deferred, plan + at->plan_deferred);
	READ(hit, word, plan + at->plan_next);
	record->last = !word;
	record_close(hit, record, sizeof(*record));
}

/* The proxy's hooks all begin with (index of the sub, args). */
static __always_inline __u64 sub_address(const struct nccl_layout *at, const struct pt_regs *regs)
{
	return ARG2(regs) + at->args_subs + (__u64)(__u32)ARG1(regs) * at->sub_size;
}

static __always_inline void on_op(struct hit *hit, const struct nccl_layout *at,
				  const struct pt_regs *regs, bool stops, bool sends)
{
	struct nccl_op_record *record = record_open(
		hit, stops ? NCCL_RECORD_OP_STOP : NCCL_RECORD_OP_START, sizeof(*record));
	__u64 args = ARG2(regs), sub = sub_address(at, regs), waiter = 0;
	__u32 owner;

	if (!record)
		return;
	READ(hit, record->connection, sub + at->sub_connection);
	READ(hit, owner, record->connection + at->connection_owner);
	READ(hit, record->channel, sub + at->sub_channel);
	READ(hit, record->peer, sub + at->sub_peer);
	READ(hit, record->steps, sub + at->sub_steps);
	READ(hit, record->bytes, sub + at->sub_bytes);
	READ(hit, record->number, args + at->args_number);
	READ(hit, record->slice_steps, args + at->args_slice_steps);
	READ(hit, record->chunk_size, args + at->args_chunk_size);
	READ(hit, record->func, args + at->args_func);
	if (stops)
		READ(hit, waiter, args + at->args_waiter);
	record->proxy = (struct nccl_proxy_id){ current_pthread(), owner };
	record->sub = sub;
	record->sends = sends;
	record->awaited = waiter != 0;
	record_close(hit, record, sizeof(*record));
}

static __always_inline void on_step(struct hit *hit, const struct nccl_layout *at,
				    const struct pt_regs *regs, bool stops, bool sends)
{
	struct nccl_step_record *record = record_open(
		hit, stops ? NCCL_RECORD_STEP_STOP : NCCL_RECORD_STEP_STATE, sizeof(*record));
	__u64 sub = sub_address(at, regs);

	if (!record)
		return;
	record->sub = sub;
	record->sends = sends;
	record->step = ARG3(regs);
	record->state = ARG4(regs);
	READ(hit, record->channel, sub + at->sub_channel);
	READ(hit, record->slice_steps, ARG2(regs) + at->args_slice_steps);
	if (stops) {
		/* When several receives end at once, 2.26 passes the first one's step for all. */
		READ(hit, record->step, sub + at->sub_done);
		record->step -= record->slice_steps;
	} else {
		READ(hit, record->bytes, sub + at->sub_bytes);
	}
	record_close(hit, record, sizeof(*record));
}

static __always_inline void on_control(struct hit *hit, const struct pt_regs *regs)
{
	struct nccl_control_record *record = record_open(hit, NCCL_RECORD_CONTROL, sizeof(*record));

	if (!record)
		return;
	record->appended = ARG2(regs);
	record->state = ARG3(regs);
	record_close(hit, record, sizeof(*record));
}

SEC("uprobe")
int probe(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 site = cookie & (NCCL_SITE_SENDS - 1);
	bool sends = cookie & NCCL_SITE_SENDS;
	struct hit hit;

	if (!hit_open(&hit, cookie) || !hit.state->live)
		return 0;
	const struct nccl_layout *at = bpf_map_lookup_elem(&layouts, &hit.tap);

	if (!at)
		return 0;
	switch (site) {
	case NCCL_SITE_CALL:
		on_call(&hit, at, ARG1(regs));
		break;
	case NCCL_SITE_PLAN:
		on_plan(&hit, at, ARG1(regs));
		break;
	case NCCL_SITE_OP_START:
	case NCCL_SITE_OP_STOP:
		on_op(&hit, at, regs, site == NCCL_SITE_OP_STOP, sends);
		break;
	case NCCL_SITE_STEP_STATE:
	case NCCL_SITE_STEP_STOP:
		on_step(&hit, at, regs, site == NCCL_SITE_STEP_STOP, sends);
		break;
	case NCCL_SITE_CONTROL:
		on_control(&hit, regs);
		break;
	default:
		keep_thread_stack(regs);
	}
	return 0;
}
