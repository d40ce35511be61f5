/* commbpf top -p PID or --all */
#include <errno.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/live_options.h"
#include "formats/spool.h"
#include "live/screen.h"

#define READING_SHARE 0.05
#define LEAST_INTERVAL_NS (100 * NS_PER_MS)

enum { POLL_MS = 100, LAST_WRITE_MS = 5000 };

struct options {
	struct live_options live;
	enum order order;
	int64_t interval_ns;
	long frames; /* or 0 */
};

enum { SORT = 0x100, INTERVAL };

static enum order parse_order(const struct argp_state *state, const char *text)
{
	for (enum order order = 0; order < ORDERS; order++)
		if (strcmp(text, order_names[order]) == 0)
			return order;
	argp_error(state, "--sort is one of rank, calls, bytes, p99, late and age");
	return BY_RANK;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;
	char *end;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->live;
		break;
	case SORT:
		options->order = parse_order(state, text);
		break;
	case INTERVAL:
		options->interval_ns = option_time_ns(state, text);
		if (options->interval_ns < LEAST_INTERVAL_NS)
			argp_error(state, "--interval is at least 100ms");
		break;
	case 'n':
		options->frames = strtol(text, &end, 10);
		if (*end || options->frames < 1)
			argp_error(state, "--frames takes a number, from 1");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "sort", SORT, "COLUMN",
			  .doc = "rank (the default), calls, bytes, p99, late or age" },
			{ "interval", INTERVAL, "TIME", .doc = "Between frames (default 2s)" },
			{ "frames", 'n', "COUNT", .doc = "Exit after this many" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Shows findings, ranks and ops as they happen. Into a pipe or a file it prints "
	       "plain "
	       "frames.\vRates and times cover the last 10 s. ~ marks an estimate from the part of "
	       "the time that was observed, > a lower bound, and - what is not known.",
	.children = (const struct argp_child[]){ { .argp = &live_parser }, { 0 } },
};

struct top {
	struct monitor monitor;
	struct recent recent;
	enum order order;
	struct screen_state *screen; /* or else: */
	struct spool *spool;
};

static void show(struct top *top)
{
	recent_forget(&top->recent);

	struct frame frame = frame_new(&top->monitor, &top->recent, top->order);

	if (top->screen)
		screen_draw(top->screen, &frame, top->order);
	else
		frame_print(&frame, spool_stream(top->spool));
	frame_free(&frame);
}

/* Frames are left out while the reader of a pipe is behind. */
static void follow(struct top *top, const struct options *options)
{
	int64_t due_ns = options->interval_ns;
	long shown = 0;

	if (top->screen)
		show(top);
	while ((!options->frames || shown < options->frames) &&
	       monitor_poll(&top->monitor, POLL_MS)) {
		enum screen_wish wish = top->screen ? screen_take_keys(&top->order) : WISH_NOTHING;
		struct spool_state output =
			top->spool ? spool_flush(top->spool, 0) : (struct spool_state){ 0 };
		int64_t now_ns = top->monitor.totals.time_ns;
		bool is_due = now_ns >= due_ns && output.written == output.accepted;

		if (wish == WISH_QUIT || output.failure)
			return;
		if (is_due || wish == WISH_REDRAW)
			show(top);
		shown += is_due;
		if (now_ns >= due_ns)
			due_ns = now_ns + options->interval_ns - now_ns % options->interval_ns;
	}
}

/* A reader that has had enough, as `head` does, is no failure. */
static bool finish_output(struct spool *spool, struct error *error)
{
	struct spool_state output = spool_flush(spool, LAST_WRITE_MS);

	spool_free(spool);
	return !output.failure || output.failure == EPIPE ||
	       fail(error, "cannot write to stdout: %s", strerror(output.failure));
}

static void run(struct top *top, const struct options *options)
{
	if (isatty(STDOUT_FILENO) && !(top->screen = screen_open()))
		say("no terminfo entry for TERM=%s can move the cursor, so the frames are plain",
		    getenv("TERM") ?: "");
	if (!top->screen)
		top->spool = spool_new(STDOUT_FILENO);
	follow(top, options);
	if (top->screen)
		screen_close(top->screen);
}

int top_command(int argc, char **argv)
{
	struct options options = { .live.monitor.reading_share = READING_SHARE,
				   .interval_ns = 2 * NS_PER_S };
	struct top top = { .recent = recent_new(&top.monitor.roster) };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	top.order = options.order;

	bool done = monitor_open(&top.monitor, &options.live.monitor,
				 (struct sink){ recent_add, &top.recent }, &error);

	if (done)
		run(&top, &options);
	monitor_close(&top.monitor);
	if (top.spool)
		done = finish_output(top.spool, &error);
	recent_free(&top.recent);
	free(options.live.job.roots.items);
	return command_status(done, &error);
}
