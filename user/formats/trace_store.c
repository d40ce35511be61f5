#include "formats/trace_store.h"

#include <stdlib.h>

enum {
	/* For the longest event, a process's, and then the end. */
	RESERVE_BYTES = STORE_LEAST_BYTES / 2,
	USUAL_SITE_BYTES = 512,
	MOST_UNWRITTEN_BYTES = 8 << 20,
	WAIT_MS = 50,
	PATIENCE_MS = 2000,
};

bool store_open(struct trace_store *store, struct store_options options, struct error *error)
{
	*store = (struct trace_store){ .options = options };
	return output_open(&store->output, options.pattern, options.last_ns, error);
}

bool store_begin(struct trace_store *store, struct error *error)
{
	if (store->options.last_ns) {
		/* A file is made when there is something to put in it. */
		output_abandon(&store->output);
		output_free(&store->output);
		history_open(&store->history, store->options.last_ns);
		store->writer = trace_writer_new(store->history.stream);
		store->preamble = preamble_new();
		return true;
	}
	if (!output_begin(&store->output, error))
		return false;
	store->spool = spool_new(store->output.fd);
	store->writer = trace_writer_new(spool_stream(store->spool));
	return true;
}

/* Sites do not age, and may come when a trace is full, so they have limits of their own. */
static bool has_room_for_site(const struct trace_store *store)
{
	uint64_t room = store->options.most_bytes - RESERVE_BYTES;

	return store->options.last_ns ? preamble_bytes(&store->preamble) < room / 2
				      : spool_position(store->spool) < room + RESERVE_BYTES / 2;
}

void store_add(void *context, struct event event)
{
	struct trace_store *store = context;

	if (store->ended || (event.kind == EVENT_SITE && !has_room_for_site(store)))
		return;
	store->ended = event.kind == EVENT_END;
	if (store->ended && store->options.last_ns) {
		store->end = *event.end;
		return;
	}
	if (store->options.last_ns)
		store->writer.preamble = preamble_stream(&store->preamble, event);
	trace_writer_add(&store->writer, event);
}

bool store_is_full(const struct trace_store *store, size_t sites_owed)
{
	return store->spool && !store->ended &&
	       spool_position(store->spool) + sites_owed * USUAL_SITE_BYTES >
		       store->options.most_bytes - RESERVE_BYTES;
}

static void age(struct trace_store *store, int64_t now_ns)
{
	uint64_t room = store->options.most_bytes - RESERVE_BYTES;

	room -= MIN(room, preamble_trim(&store->preamble, store->history.from_ns, now_ns));
	history_advance(&store->history, now_ns, room);
	preamble_trim(&store->preamble, store->history.from_ns, now_ns);
}

enum store_state store_tick(struct trace_store *store, int64_t now_ns, struct error *error)
{
	if (!store->spool) {
		age(store, now_ns);
		return STORE_READY;
	}

	struct spool_state state = spool_flush(store->spool, 0);

	if (state.accepted - state.written > MOST_UNWRITTEN_BYTES)
		state = spool_flush(store->spool, WAIT_MS);
	if (state.failure) {
		output_fail(&store->output, state.failure, error);
		return STORE_FAILED;
	}
	return state.accepted - state.written > MOST_UNWRITTEN_BYTES ? STORE_CONGESTED
								     : STORE_READY;
}

static bool wait_for_output(struct trace_store *store, const volatile sig_atomic_t *impatient,
			    struct error *error)
{
	struct spool_state state = spool_flush(store->spool, 0);

	for (int idle_ms = 0; state.written < state.accepted;) {
		uint64_t before = state.written;

		state = spool_flush(store->spool, WAIT_MS);
		idle_ms = state.written == before && *impatient ? idle_ms + WAIT_MS : 0;
		if (idle_ms >= PATIENCE_MS)
			return fail(error,
				    "%s is taking no data, so the trace is cut short; give "
				    "another place with -o",
				    store->output.name);
	}
	return !state.failure || output_fail(&store->output, state.failure, error);
}

static bool write_history(struct trace_store *store, struct error *error)
{
	struct trace_writer ending;

	if (!output_open(&store->output, store->options.pattern, true, error))
		return false;
	store->spool = spool_new(store->output.fd);
	ending = trace_writer_new(spool_stream(store->spool));
	age(store, store->end.time_ns);
	store->end.from_ns = store->history.from_ns;

	preamble_print(&store->preamble, ending.out);
	history_move(&store->history, ending.out);
	trace_writer_add(&ending, (struct event){ EVENT_END, .end = &store->end });
	return true;
}

bool store_finish(struct trace_store *store, const volatile sig_atomic_t *impatient,
		  struct error *error)
{
	return (!store->options.last_ns || write_history(store, error)) &&
	       wait_for_output(store, impatient, error) && output_finish(&store->output, error);
}

void store_free(struct trace_store *store)
{
	if (!store->writer.out)
		output_abandon(&store->output);
	if (store->history.stream) {
		history_free(&store->history);
		preamble_free(&store->preamble);
	}
	if (store->spool)
		spool_free(store->spool);
	output_free(&store->output);
	trace_writer_free(&store->writer);
}
