#include "libs/gloo/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void gloo_keep(struct table *table, uint64_t key, struct gloo_open *open,
	       const struct source *source)
{
	struct gloo_open *earlier = table_take(table, &key);

	if (earlier)
		gloo_close_as_launch(earlier, source);
	if (table->count == GLOO_MOST_OPEN)
		gloo_cut_table(table, source, (struct cut){ open->span.start_ns, .partial = true });
	table_put(table, &key, open);
}

void gloo_close(struct gloo_open *open, const struct source *source, int64_t end_ns)
{
	open->span.end_ns = MAX(open->span.start_ns, end_ns);
	if (open->span.name)
		source_deliver(source, &open->span);
	free(open);
}

void gloo_close_as_launch(struct gloo_open *open, const struct source *source)
{
	open->span.words[SPAN_TIMING] = TIMING_LAUNCH;
	gloo_close(open, source, open->span.start_ns);
}

void gloo_cut_table(struct table *table, const struct source *source, struct cut cut)
{
	struct gloo_open *open;

	table_for_each(table, open) {
		/* With no work, it may have ended where there is no probe. */
		if (!open->work) {
			gloo_close_as_launch(open, source);
			continue;
		}

		bool has_started = strcmp(open->span.words[SPAN_TIMING], TIMING_LAUNCH) != 0;

		open->span.unfinished |= cut.unfinished;
		open->span.partial |= cut.partial;
		gloo_close(open, source, has_started ? cut.time_ns : open->span.start_ns);
	}
	table_clear(table, NULL);
}

void gloo_warn_unread(struct gloo_state *state, const struct source *source, int64_t time_ns)
{
	const struct timeline *timeline = source->timeline;
	struct trace_warning warning = {
		time_ns - timeline->origin_ns,
		"some of Gloo's groups or arguments are not as commbpf knows them, so their spans "
		"lack a comm, a size or a sequence number; try a newer commbpf",
	};

	if (!state->has_warned)
		sink_deliver(&timeline->sink, (struct event){ EVENT_WARNING, .warning = &warning });
	state->has_warned = true;
}
