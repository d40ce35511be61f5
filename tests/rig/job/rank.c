#include "rank.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "team.h"

struct rank {
	const struct options *options;
	struct board *board;
	struct stream *stream;
	struct team teams[2]; /* all ranks, then this rank's part of the split */
	struct graph *graph;  /* of one iteration, once it is captured */
	long compute_ms;
	int nteams, number;
};

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void sleep_ms(long ms)
{
	if (ms)
		nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

static void join(struct rank *self)
{
	const struct options *options = self->options;
	struct nccl_comm *world, *part;

	world = join_world(options, &self->board->meeting, self->number);
	team_init(&self->teams[self->nteams++], options, world, self->stream);
	if (!options->split)
		return;
	part = join_part(options, &self->board->meeting, self->number, world);
	team_init(&self->teams[self->nteams++], options, part, self->stream);
}

/* NCCL keeps a communicator until no graph holds its plans. */
static void destroy_graph(struct rank *self)
{
	if (self->graph)
		cpugpu_graph_destroy(self->graph);
}

static void exit_aborted(__attribute__((unused)) int signal)
{
	_exit(EXIT_ABORTED);
}

static _Noreturn void abort_teams(struct rank *self)
{
	int version;

	printf("rank %d aborting\n", self->number);
	CHECK(nccl.GetVersion(&version));
	/* These versions wait for ever for a proxy op that a missing peer holds up. */
	if (version >= 22300 && version < 22600) {
		signal(SIGALRM, exit_aborted);
		alarm(1);
	}
	destroy_graph(self);
	while (self->nteams)
		CHECK(nccl.CommAbort(self->teams[--self->nteams].comm));
	_exit(EXIT_ABORTED);
}

/* Does what a framework's watchdog does when a collective times out. */
static void synchronize(struct rank *self, double start)
{
	while (self->options->abort_ms && !cpugpu_stream_idle(self->stream)) {
		if (now_ms() - start > self->options->abort_ms)
			abort_teams(self);
		usleep(200);
	}
	cpugpu_stream_synchronize(self->stream);
}

/* Returns whether the options name an argument to get wrong. */
static bool spoil_arguments(const struct options *options, struct team *team)
{
	if (options->mismatch_size)
		team->count = options->mismatch_size / team->dtype->bytes;
	if (options->mismatch_dtype)
		team->dtype = options->mismatch_dtype;
	if (options->mismatch_root != NOBODY)
		team->root = options->mismatch_root % team->size;
	return options->mismatch_size || options->mismatch_dtype ||
	       options->mismatch_root != NOBODY;
}

static void call_ops(const struct options *options, struct team *team, bool mismatch)
{
	bool wrong_op = mismatch && !spoil_arguments(options, team);

	if (options->group)
		CHECK(nccl.GroupStart());
	for (long n = 0; n < options->count * options->nops; n++) {
		enum op op = options->ops[n % options->nops];

		if (wrong_op)
			op = op == ALL_REDUCE ? REDUCE : ALL_REDUCE;
		team_call(team, op, team->outputs[n % options->nops]);
	}
	if (options->group)
		CHECK(nccl.GroupEnd());
}

static void enqueue_iteration(struct rank *self, bool faulty, double start)
{
	const struct options *options = self->options;

	cpugpu_stream_compute(self->stream, &self->compute_ms);
	for (int i = 0; i < self->nteams; i++) {
		call_ops(options, &self->teams[i ^ (faulty && self->number == options->reorder)],
			 faulty && self->number == options->mismatch);
		if (options->sync_each)
			synchronize(self, start);
	}
}

static void capture_iteration(struct rank *self)
{
	cpugpu_begin_capture(self->stream);
	enqueue_iteration(self, !self->options->at, now_ms());
	self->graph = cpugpu_end_capture(self->stream);
}

/* Returns the milliseconds from the first call to the end of the last kernel. */
static double iterate(struct rank *self, bool faulty, bool replays)
{
	const struct options *options = self->options;
	struct team *end = self->teams + self->nteams;
	double start = now_ms();

	if (replays)
		cpugpu_graph_launch(self->graph, self->stream);
	else
		enqueue_iteration(self, faulty, start);
	synchronize(self, start);

	double elapsed = now_ms() - start;

	for (struct team *team = self->teams; options->check && team < end; team++)
		for (int i = 0; i < options->nops; i++)
			team_verify_and_clear(team, options->ops[i], team->outputs[i]);
	return elapsed;
}

static void run_iteration(struct rank *self, long iteration)
{
	const struct options *options = self->options;
	bool faulty = iteration >= options->at;

	if (faulty && self->number == options->hang) {
		printf("rank %d hangs before iteration %ld\n", self->number, iteration);
		for (;;)
			pause();
	}
	if (faulty && self->number == options->straggler)
		sleep_ms(options->delay_ms);
	self->compute_ms = options->compute_ms;
	if (faulty && self->number == options->slow_gpu)
		self->compute_ms += options->delay_ms;

	double elapsed =
		iterate(self, faulty, self->graph && !(options->graph_mixed && iteration % 2));

	if (!options->quiet)
		printf("rank %d iteration %ld %.3f ms\n", self->number, iteration, elapsed);
	sleep_ms(options->pause_ms);
}

/* Also a barrier: a rank that left early would turn a peer's stall into a socket error. */
static void wait_at_gate(const struct options *options, struct board *board, enum gate gate,
			 int ranks)
{
	board->arrivals[gate] += ranks;
	while (board->arrivals[gate] < options->ranks || !board->open[gate])
		sleep_ms(1);
}

static _Noreturn void leave_together(struct rank *self)
{
	wait_at_gate(self->options, self->board, READY, 1);
	wait_at_gate(self->options, self->board, DONE, 1);
	_exit(0);
}

static void *run_rank(void *argument)
{
	struct rank *self = argument;
	const struct options *options = self->options;

	cpugpu_set_device(self->number % options->ranks_per_host);
	self->stream = cpugpu_stream_create();
	join(self);
	/* Each of its calls would have to be polled too. */
	if (options->nonblocking)
		leave_together(self);

	for (long i = 0; i < options->warmup; i++)
		iterate(self, false, false);
	if (options->graph_early)
		capture_iteration(self);
	wait_at_gate(options, self->board, READY, 1);
	if (options->graph && !options->graph_early)
		capture_iteration(self);
	for (long i = 0; i < options->iterations || !options->iterations; i++)
		run_iteration(self, i);
	wait_at_gate(options, self->board, DONE, 1);

	destroy_graph(self);
	while (self->nteams)
		CHECK(nccl.CommDestroy(self->teams[--self->nteams].comm));
	return NULL;
}

void run_process(const struct options *options, struct board *board, int process)
{
	int count = options->ranks_per_process, first = process * count;
	struct rank ranks[CPUGPU_DEVICES];
	pthread_t threads[CPUGPU_DEVICES];

	wait_at_gate(options, board, STARTED, count);
	nccl_load(options, first);
	wait_at_gate(options, board, LOADED, count);
	/* The first rank has the main thread. */
	for (int i = count; i--;) {
		ranks[i] = (struct rank){ .options = options, .board = board, .number = first + i };
		if (!i)
			run_rank(&ranks[i]);
		else if (pthread_create(&threads[i], NULL, run_rank, &ranks[i]))
			fail("cannot start a rank's thread");
	}
	for (int i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
}
