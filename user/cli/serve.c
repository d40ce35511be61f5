/* commbpf serve -p PID or --all */
#include "cli/commands.h"
#include "cli/live_options.h"
#include "live/http.h"
#include "live/metrics.h"

#define DEFAULT_ADDRESS "127.0.0.1:9465"
#define READING_SHARE 0.01

enum { POLL_MS = 200, PUBLISH_MS = 900 };

struct options {
	struct live_options live;
	const char *listen;
	union http_address address;
};

enum { LISTEN = 0x100 };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->live;
		break;
	case LISTEN:
		options->listen = text;
		break;
	case ARGP_KEY_END:
		if (!http_parse_address(options->listen, &options->address))
			argp_error(state, "--listen takes a numeric address and a port, such as "
					  "127.0.0.1:9465, 0.0.0.0:9465 or [::1]:9465");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "listen", LISTEN, "ADDRESS:PORT",
			  .doc = "Where to listen (default " DEFAULT_ADDRESS ")" },
			{ 0 } },
	.parser = parse_option,
	.doc = "Serves Prometheus metrics at /metrics, and its health at /health. It follows jobs "
	       "as they come and go.",
	.children = (const struct argp_child[]){ { .argp = &live_parser }, { 0 } },
};

static void publish(struct http *http, const struct monitor *monitor, struct durations *durations)
{
	char *page;
	size_t bytes;
	FILE *out = must(open_memstream(&page, &bytes));

	durations_forget(durations);
	metrics_print(monitor, durations, out);
	fclose(out);
	http_publish(http, page, bytes);
}

static bool serve(struct http *http, const struct options *options, struct error *error)
{
	struct monitor monitor;
	struct durations durations = durations_new(&monitor.roster);
	bool opened = monitor_open(&monitor, &options->live.monitor,
				   (struct sink){ durations_add, &durations }, error);

	if (opened) {
		publish(http, &monitor, &durations);
		say("serving http://%.*s:%u/metrics",
		    (int)(strrchr(options->listen, ':') - options->listen), options->listen,
		    http_port(http));
	}
	for (int64_t published_ns = 0; opened && monitor_poll(&monitor, POLL_MS);)
		if (monitor.totals.time_ns - published_ns >= PUBLISH_MS * NS_PER_MS) {
			publish(http, &monitor, &durations);
			published_ns = monitor.totals.time_ns;
		}
	monitor_close(&monitor);
	durations_free(&durations);
	return opened;
}

int serve_command(int argc, char **argv)
{
	struct options options = { .live.monitor.reading_share = READING_SHARE,
				   .listen = DEFAULT_ADDRESS };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	struct http *http = http_start(&options.address, options.listen, &error);
	bool done = http && serve(http, &options, &error);

	if (http)
		http_stop(http);
	free(options.live.job.roots.items);
	return command_status(done, &error);
}
