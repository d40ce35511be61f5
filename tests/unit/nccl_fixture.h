/* A decoder that is fed made-up records, one each microsecond, and the spans that it gives. */
#ifndef TESTS_NCCL_FIXTURE_H
#define TESTS_NCCL_FIXTURE_H

#include "libs/nccl/decoder.h"
#include "libs/nccl/tasks.h"
#include "unit.h"

/* NCCL 2.28's own numbers. */
enum { BROADCAST, REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_REDUCE, SEND = 6, RECV, ALL_TO_ALL };
enum { INT8 = 0, FLOAT32 = 7 };
enum { SEND_GPU_WAIT = 8, SEND_WAIT, RECV_WAIT, RECV_FLUSH_WAIT, RECV_GPU_WAIT };
enum { IDLE = 13, ACTIVE, SLEEP, WAKEUP, APPEND, APPEND_END, SEND_PEER_WAIT = 20 };
enum { TREE, RING };
enum { LL, LL128, SIMPLE };
enum { UNHEARD_OF = 55 };

/* Records are stamped from here; the tests, like the trace, count from 0. */
#define ORIGIN_NS (1000 * NS_PER_S)

static struct fixture {
	struct nccl_build build;
	struct timeline timeline;
	struct source source;
	void *decoder;
	int64_t now_ns;
	VECTOR(struct span) spans;
	VECTOR(struct trace_comm) comms;
} fixture;

static inline void collect(void *context __attribute__((unused)), struct event event)
{
	if (event.kind == EVENT_SPAN)
		vector_push(&fixture.spans, *event.span);
	else if (event.kind == EVENT_COMM)
		vector_push(&fixture.comms, *event.comm);
}

static inline void number_constants(enum nccl_constant first, enum nccl_constant last,
				    uint32_t value)
{
	for (enum nccl_constant constant = first; constant <= last; constant++)
		fixture.build.abi.constants[constant] = value++;
}

/* Attaches at time 0, and then lets a second pass. */
static inline int fixture_open(void **state __attribute__((unused)))
{
	fixture = (struct fixture){
		.build = { .version = 22809,
			   .algorithms = { "Tree", "Ring" },
			   .protocols = { "LL", "LL128", "Simple" } },
		.timeline = { .sink = { collect, NULL }, .origin_ns = ORIGIN_NS },
		.source = { &fixture.timeline, "nccl", .process = 1, .since_ns = ORIGIN_NS },
		.now_ns = NS_PER_S,
	};
	memset(fixture.build.abi.constants, 0xff, sizeof(fixture.build.abi.constants));
	number_constants(NCCL_BROADCAST, NCCL_ALL_REDUCE, BROADCAST);
	number_constants(NCCL_SEND, NCCL_GATHER, SEND);
	number_constants(NCCL_INT8, NCCL_FLOAT8_E5M2, INT8);
	number_constants(NCCL_SEND_GPU_WAIT, NCCL_RECV_GPU_WAIT, SEND_GPU_WAIT);
	number_constants(NCCL_SEND_PEER_WAIT, NCCL_SEND_PEER_WAIT, SEND_PEER_WAIT);
	number_constants(NCCL_IDLE, NCCL_APPEND_END, IDLE);
	fixture.decoder = nccl_decoder_new(&fixture.build.base, &fixture.source);
	return 0;
}

/* From here on, a function that makes something happen returns the time at which it did. */
static inline int64_t advance(void)
{
	return fixture.now_ns += 1000;
}

static inline int64_t tick(void)
{
	nccl_decoder_tick(fixture.decoder, ORIGIN_NS + advance());
	return fixture.now_ns;
}

static inline int64_t end_capture(void)
{
	nccl_decoder_cut(fixture.decoder,
			 (struct cut){ ORIGIN_NS + advance(), .unfinished = true });
	return fixture.now_ns;
}

static inline int64_t lose_records(void)
{
	nccl_decoder_cut(fixture.decoder, (struct cut){ ORIGIN_NS + advance(), .partial = true });
	fixture.source.since_ns = ORIGIN_NS + fixture.now_ns;
	return fixture.now_ns;
}

static inline int fixture_close(void **state __attribute__((unused)))
{
	end_capture();
	nccl_decoder_free(fixture.decoder);
	free(fixture.spans.items);
	free(fixture.comms.items);
	return 0;
}

#define DECODER_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_open, fixture_close)

/* The decoder gets a copy of just these bytes, so that a sanitizer sees a read past them. */
static inline int64_t feed(uint32_t kind, uint32_t tid, const void *record, size_t bytes)
{
	struct record_header *copy = memcpy(must(malloc(bytes)), record, bytes);

	*copy = (struct record_header){ ORIGIN_NS + advance(), .tid = tid, .kind = kind };
	nccl_decode(fixture.decoder, copy, bytes);
	free(copy);
	return fixture.now_ns;
}

/* One communicator's rank, with a launching thread and a proxy of its own. */
struct rank {
	struct nccl_comm comm;
	struct nccl_proxy_id proxy;
	uint32_t launcher_tid, proxy_tid;
};

static inline struct rank rank_of_comm(uint32_t number)
{
	return (struct rank){
		.comm = { 0x10000 * number, 0xc0de00 + number, .rank = 1, .nranks = 4 },
		.proxy = { .pthread = 0x7f0000 + number },
		.launcher_tid = 100 + number,
		.proxy_tid = 200 + number,
	};
}

static inline struct nccl_arguments floats(uint32_t func, uint64_t count)
{
	return (struct nccl_arguments){ 0x100000, 0x200000, count, func, FLOAT32, 0 };
}

static inline void plan_task(const struct rank *rank, uint64_t address,
			     struct nccl_arguments arguments)
{
	struct nccl_task_record record = { .address = address,
					   .arguments = arguments,
					   .called_func = arguments.func,
					   .algo = RING,
					   .proto = SIMPLE,
					   .channels = 2 };
	bool p2p = arguments.func == SEND || arguments.func == RECV;

	feed(p2p ? NCCL_RECORD_P2P : NCCL_RECORD_COLL, rank->launcher_tid, &record, sizeof(record));
}

/* Plans `op` for the task at this address. Only a send or a receive has an odd number. */
static inline void plan_op(const struct rank *rank, uint64_t address, struct nccl_op_record op)
{
	struct nccl_planned_op_record record = { .task = address,
						 .number = op.number,
						 .peer = op.number % 2 ? op.peer : 0,
						 .channel = op.number % 2 ? op.channel : 0,
						 .func = op.func };

	feed(NCCL_RECORD_PLANNED_OP, rank->launcher_tid, &record, sizeof(record));
}

#define PLAN(...) ((struct nccl_plan_record){ __VA_ARGS__ })

static inline int64_t launch(const struct rank *rank, struct nccl_plan_record plan)
{
	plan.comm = rank->comm;
	plan.proxy = rank->proxy;
	return feed(NCCL_RECORD_PLAN, rank->launcher_tid, &plan, sizeof(plan));
}

/* The op that the rank's all-reduce of this index has on one connection. */
static inline struct nccl_op_record op_of(const struct rank *rank, uint64_t index, int connection)
{
	uint64_t address = rank->comm.address + 0x100 * connection;

	return (struct nccl_op_record){
		.header.tid = rank->proxy_tid,
		.proxy = rank->proxy,
		.sub = address + 8 * (index % 4),
		.connection = address,
		.number = 2 * index,
		.channel = connection / 2,
		.peer = connection % 2 ? 2 : 0,
		.steps = 1,
		.slice_steps = 1,
		.func = ALL_REDUCE,
		.sends = connection % 2,
	};
}

/* The task's count is its index, by which task_of() finds it. */
static inline int64_t launch_all_reduce(const struct rank *rank, uint64_t index)
{
	plan_task(rank, 0xa0, floats(ALL_REDUCE, index));
	plan_op(rank, 0xa0, op_of(rank, index, 0));
	return launch(rank, PLAN(.items = 2, .last = true));
}

static inline int64_t start(struct nccl_op_record op)
{
	return feed(NCCL_RECORD_OP_START, op.header.tid, &op, sizeof(op));
}

static inline int64_t stop(struct nccl_op_record op)
{
	return feed(NCCL_RECORD_OP_STOP, op.header.tid, &op, sizeof(op));
}

static inline int64_t stop_awaited(struct nccl_op_record op)
{
	op.awaited = true;
	return stop(op);
}

static inline size_t delivered(enum span_category category)
{
	size_t count = 0;

	vector_for_each(&fixture.spans, span)
		count += span->category == category;
	return count;
}

/* In the order of delivery. */
static inline struct span nth(enum span_category category, size_t index)
{
	size_t seen = 0;

	vector_for_each(&fixture.spans, span)
		if (span->category == category && seen++ == index)
			return *span;
	check(false, "only %zu spans of category %d were delivered", seen, category);
}

static inline struct span task_of(const struct rank *rank, int64_t count)
{
	vector_for_each(&fixture.spans, span)
		if ((span->category == SPAN_COLL || span->category == SPAN_P2P) &&
		    span->numbers[SPAN_COUNT] == count &&
		    span->numbers[SPAN_COMM] == (int64_t)rank->comm.hash)
			return *span;
	check(false, "the task with count %ld was not delivered", count);
}

#define ABSENT INT64_MIN

static inline int64_t number(struct span span, enum span_number which)
{
	return span_has(&span, which) ? span.numbers[which] : ABSENT;
}

enum mark { WHOLE, PARTIAL, UNFINISHED };

#define assert_span(actual, from_ns, until_ns, mark) \
	do { \
		struct span span_ = (actual); \
		assert_int_equal(span_.start_ns, from_ns); \
		assert_int_equal(span_.end_ns, until_ns); \
		assert_int_equal(span_.partial | span_.unfinished << 1, mark); \
	} while (0)

#define assert_child(child, parent) \
	assert_int_equal(number(child, SPAN_PARENT), number(parent, SPAN_ID))

#define assert_word(span, which, expected) \
	assert_string_equal((span).words[which] ?: "(absent)", expected)

#endif
