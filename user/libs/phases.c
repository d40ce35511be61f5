/*
 * A start-up lasts from its root's entry until both the root and its job, if it has one, have
 * returned. The job can run within the root, on another thread, or after the root's return.
 */
#include "libs/phases.h"

#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "phases.skel.h"

enum { DEEPEST = 3, MOST_OPEN = 1024, NO_RULE = -1 };

enum job_state { NO_JOB, JOB_QUEUED, JOB_RUNS, JOB_OVER };

struct phase {
	struct span span;
	int rule;
};

struct startup {
	struct span root; /* its end is the time of its latest hit */
	struct phase open[DEEPEST];
	int depth;
	int reached; /* the latest rule that lasts until another, or NO_RULE */

	uint64_t stack, job;
	enum job_state job_state;
	uint32_t job_tid;
	bool has_returned, was_held;
	int64_t hits;
	TAILQ_ENTRY(startup) by_age;
};

struct decoder {
	const struct phase_plan *plan;
	const struct phase_build *build;
	struct source *source;
	TAILQ_HEAD(startups, startup) open; /* newest first */
	size_t count;
	int64_t hit_ns; /* the least time that one was seen to take, or 0 */
};

const void *phases_probes(size_t *bytes)
{
	return phases_bpf__elf_bytes(bytes);
}

void *phases_decoder_new(const struct phase_plan *plan, const struct phase_build *build,
			 struct source *source)
{
	struct decoder *decoder = NEW(struct decoder);

	*decoder = (struct decoder){ .plan = plan, .build = build, .source = source };
	TAILQ_INIT(&decoder->open);
	return decoder;
}

void phases_decoder_free(void *decoder)
{
	free(decoder);
}

/* A phase whose start has no probe in this build lies in the one before it, as the name says. */
static void name_phase(const struct decoder *decoder, int number, char *name, size_t size)
{
	const struct phase_rule *rules = decoder->plan->rules;

	snprintf(name, size, "%s", rules[number].name);
	if (rules[number].start == PHASE_AROUND)
		return;
	while (rules[++number].name) {
		size_t length = strlen(name);

		if (rules[number].start == PHASE_AROUND)
			continue;
		if (decoder->build->found >> number & 1)
			break;
		snprintf(name + length, size - length, "+%s", rules[number].name);
	}
}

static void close_phases(const struct decoder *decoder, struct startup *startup, int depth,
			 struct cut cut)
{
	while (startup->depth > depth) {
		struct phase phase = startup->open[--startup->depth];
		char name[256];

		name_phase(decoder, phase.rule, name, sizeof(name));
		phase.span.name = name;
		source_deliver_cut(decoder->source, &phase.span, cut);
	}
}

static void open_phase(const struct decoder *decoder, struct startup *startup, int rule,
		       const struct record_header *header)
{
	if (startup->depth == DEEPEST)
		return;

	struct phase *phase = &startup->open[startup->depth];
	const struct span *parent = startup->depth ? &phase[-1].span : &startup->root;

	*phase = (struct phase){ source_open(decoder->source, SPAN_INIT, "", header), rule };
	phase->span.start_ns = phase->span.end_ns = startup->root.end_ns;
	phase->span.place = startup->root.place;
	phase->span.place.slot = ++startup->depth;
	span_set(&phase->span, SPAN_PARENT, parent->numbers[SPAN_ID]);
}

static void finish(struct decoder *decoder, struct startup *startup, struct cut cut)
{
	struct span *root = &startup->root;

	cut.time_ns = MAX(cut.time_ns, root->end_ns);
	close_phases(decoder, startup, 0, cut);
	/* What a hold added is not known. */
	if (decoder->hit_ns && !startup->was_held && !cut.partial &&
	    decoder->hit_ns <= (cut.time_ns - root->start_ns) / startup->hits)
		span_set(root, SPAN_OVERHEAD_NS, startup->hits * decoder->hit_ns);
	source_deliver_cut(decoder->source, root, cut);
	TAILQ_REMOVE(&decoder->open, startup, by_age);
	decoder->count--;
	free(startup);
}

/* Its end will not be seen. */
static void give_up(struct decoder *decoder, struct startup *startup)
{
	finish(decoder, startup, (struct cut){ .partial = true });
}

static void note_ranks(struct span *root, int32_t rank, int32_t nranks, uint64_t comm)
{
	if (rank < 0 || rank >= nranks)
		return;
	span_set(root, SPAN_RANK, rank);
	span_set(root, SPAN_NRANKS, nranks);
	if (comm)
		span_set(root, SPAN_COMM, comm);
}

static bool is_in_root(const struct startup *startup, uint32_t tid)
{
	return !startup->has_returned && startup->root.place.tid == tid;
}

/* Other jobs run on a root's thread too, and pass the same markers. */
static bool is_hit_by(const struct startup *startup, const struct phase_site *site,
		      const struct phase_record *record)
{
	uint32_t tid = record->header.tid;

	if (site->role == PHASE_ENTRY)
		return is_in_root(startup, tid);
	if (site->role == PHASE_EXIT)
		return is_in_root(startup, tid) && startup->stack == record->stack;
	if (site->role == PHASE_JOB_ENTRY)
		return startup->job_state == JOB_QUEUED && startup->job == record->first;
	if (startup->job_state == JOB_RUNS)
		return startup->job_tid == tid;
	return site->role == PHASE_MARKER && startup->job_state == NO_JOB &&
	       is_in_root(startup, tid);
}

static struct startup *find(struct decoder *decoder, const struct phase_site *site,
			    const struct phase_record *record)
{
	struct startup *startup;

	TAILQ_FOREACH(startup, &decoder->open, by_age)
		if (is_hit_by(startup, site, record))
			break;
	return startup;
}

/* Returns NULL if the root was called by `outer`, the one that its thread is in. */
static struct startup *begin(struct decoder *decoder, struct startup *outer,
			     const struct phase_site *site, const struct phase_record *record)
{
	const struct phase_root *root = &decoder->plan->roots[site->root];

	if (outer && record->stack < outer->stack)
		return NULL;
	if (outer || decoder->count == MOST_OPEN)
		give_up(decoder, outer ?: TAILQ_LAST(&decoder->open, startups));

	struct startup *startup = NEW(struct startup);

	startup->root = source_open(decoder->source, SPAN_INIT, root->name, &record->header);
	startup->stack = record->stack;
	startup->reached = NO_RULE;
	if (root->passes_ranks)
		note_ranks(&startup->root, record->third, record->second, 0);
	TAILQ_INSERT_HEAD(&decoder->open, startup, by_age);
	decoder->count++;
	return startup;
}

/* Of the rules that last until another, only the next in the plan counts. */
static void advance(const struct decoder *decoder, struct startup *startup, uint64_t marked,
		    const struct phase_record *record)
{
	const struct phase_rule *rules = decoder->plan->rules;

	for (int number = startup->reached + 1; rules[number].name; number++) {
		if (!(marked >> number & 1) || rules[number].start == PHASE_AROUND)
			continue;
		close_phases(decoder, startup, 0, (struct cut){ .time_ns = startup->root.end_ns });
		open_phase(decoder, startup, number, &record->header);
		startup->reached = number;
		if (rules[number].start == PHASE_AT_JOB_HANDOFF) {
			startup->job = record->first;
			startup->job_state = JOB_QUEUED;
		}
		return;
	}
}

static void pass_markers(const struct decoder *decoder, struct startup *startup,
			 const struct phase_site *site, const struct phase_record *record)
{
	const struct phase_rule *rules = decoder->plan->rules;

	for (int depth = 0; depth < startup->depth; depth++) {
		int number = startup->open[depth].rule;

		if (rules[number].start == PHASE_AROUND && site->after >> number & 1)
			close_phases(decoder, startup, depth,
				     (struct cut){ .time_ns = startup->root.end_ns });
	}
	advance(decoder, startup, site->after, record);
	advance(decoder, startup, site->before, record);
	for (int number = 0; rules[number].name; number++)
		if (rules[number].start == PHASE_AROUND && site->before >> number & 1)
			open_phase(decoder, startup, number, &record->header);
}

static void count_hit(struct decoder *decoder, struct startup *startup,
		      const struct phase_site *site, const struct phase_record *record)
{
	int64_t since_ns = (int64_t)record->header.time_ns - startup->root.end_ns;

	if (site->is_echo && since_ns > 0 && (!decoder->hit_ns || since_ns < decoder->hit_ns))
		decoder->hit_ns = since_ns;
	startup->root.end_ns += MAX(since_ns, 0);
	startup->was_held |= record->is_held;
	startup->hits++;
}

static void leave(struct decoder *decoder, struct startup *startup, enum phase_role role,
		  int32_t result)
{
	bool goes_on = result && result == decoder->plan->in_progress;

	startup->root.failed |= result && !goes_on;
	if (role == PHASE_JOB_EXIT)
		startup->job_state = JOB_OVER;
	else
		startup->has_returned = true;
	if (!startup->has_returned || startup->job_state == JOB_RUNS ||
	    (startup->job_state == JOB_QUEUED && !startup->root.failed))
		return;
	finish(decoder, startup, (struct cut){ .partial = goes_on && !startup->job_state });
}

bool phases_decode(void *context, const struct record_header *header, size_t bytes)
{
	struct decoder *decoder = context;
	const struct phase_record *record = (const struct phase_record *)header;
	const struct phase_site *site = &decoder->build->sites[PHASE_SITE(header->cookie)];

	if (bytes < sizeof(*record))
		return false;

	struct startup *startup = find(decoder, site, record);

	if (site->role == PHASE_ENTRY)
		startup = begin(decoder, startup, site, record);
	if (!startup)
		return false;
	count_hit(decoder, startup, site, record);
	if (site->role != PHASE_EXIT || !record->result)
		note_ranks(&startup->root, record->rank, record->nranks, record->comm);
	if (site->role == PHASE_JOB_ENTRY) {
		startup->job_state = JOB_RUNS;
		startup->job_tid = header->tid;
	}
	pass_markers(decoder, startup, site, record);
	if (site->role == PHASE_EXIT || site->role == PHASE_JOB_EXIT)
		leave(decoder, startup, site->role, record->result);
	return true;
}

void phases_cut(void *context, struct cut cut)
{
	struct decoder *decoder = context;

	for (struct startup *startup = TAILQ_FIRST(&decoder->open), *next; startup;
	     startup = next) {
		next = TAILQ_NEXT(startup, by_age);
		finish(decoder, startup, cut);
	}
}
