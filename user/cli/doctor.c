/* commbpf doctor [-p PID] */
#include <bpf/libbpf.h>

#include "capture/checkup.h"
#include "cli/commands.h"
#include "formats/grid.h"
#include "formats/json.h"

enum { DOCTOR_FORMAT = 1 };

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_MISSING] = "missing",
	[VERDICT_UNKNOWN] = "unknown",
};

struct options {
	pid_list roots;
	bool json;
};

enum { JSON = 0x100 };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	if (key == 'p')
		option_pids(state, text, &options->roots);
	else if (key == JSON)
		options->json = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp_option option_list[] = {
	{ "pid", 'p', "PID[,PID...]", .doc = "Also check these processes and their descendants" },
	{ "json", JSON, .doc = "Print JSON" },
	{ 0 },
};

static const struct argp parser = {
	.options = option_list,
	.parser = parse_option,
	.doc = "Shows what this kernel, these privileges and a job's libraries allow, and what to "
	       "do about the rest. It places no probe.",
};

static const char *detail_of(const struct library_check *library)
{
	return library->build ? build_detail_name(library->build) : "none";
}

static void print_library(const struct library_check *library)
{
	const struct build *build = library->build;

	printf("\n%s\n  process", library->path);
	vector_for_each(&library->pids, pid)
		printf("%s%d", pid == library->pids.items ? " " : ", ", *pid);
	printf("\n  %s", library->name ?: "unknown");
	if (build)
		printf(" %s\n  layouts from: %s",
		       *build->version ? build->version : "of unknown version", build->basis);
	printf("\n  most detail: %s\n", detail_of(library));
	if (build && *build->untimed)
		printf("  calls that may have no duration, as their end cannot be probed: %s\n",
		       build->untimed);
	if (library->note)
		printf("  %s\n", library->note);
}

static void print_text(const struct checkup *checkup)
{
	static const struct grid_column columns[] = {
		{ "area", false }, { "check", false }, { "status", false }, { "note", false }
	};
	struct grid grid = { .columns = columns, .column_count = ARRAY_SIZE(columns) };

	printf("Linux %s\n\n", checkup->release);
	vector_for_each(&checkup->checks, check) {
		grid_add(&grid, "%s", check->area);
		grid_add(&grid, "%s", check->name);
		grid_add(&grid, "%s", verdict_names[check->verdict]);
		grid_add(&grid, "%s", check->note ?: "");
	}
	grid_print(&grid, stdout);
	vector_for_each(&checkup->libraries, library)
		print_library(library);
	puts(checkup->ready ? "\nReady to trace." : "\nNot ready: see what is missing above.");
}

static void put_if_known(yajl_gen json, const char *key, const char *text)
{
	if (text && *text)
		json_text(json, key, text);
}

static void put_library(yajl_gen json, const struct library_check *library)
{
	json_open_object(json, NULL);
	put_if_known(json, "name", library->name);
	put_if_known(json, "version", library->build ? library->build->version : NULL);
	json_text(json, "path", library->path);
	json_open_array(json, "pids");
	vector_for_each(&library->pids, pid)
		json_integer(json, NULL, *pid);
	json_close_array(json);
	json_text(json, "detail", detail_of(library));
	put_if_known(json, "untimed", library->build ? library->build->untimed : NULL);
	put_if_known(json, "basis", library->build ? library->build->basis : NULL);
	put_if_known(json, "remedy", library->note);
	json_close_object(json);
}

static void print_json(const struct checkup *checkup)
{
	yajl_gen json = json_new(stdout, true);

	json_open_object(json, NULL);
	json_integer(json, "format", DOCTOR_FORMAT);
	json_flag(json, "ready", checkup->ready);
	json_text(json, "kernel", checkup->release);
	put_if_known(json, "uprobes", checkup->mechanism);
	json_open_array(json, "checks");
	vector_for_each(&checkup->checks, check) {
		json_open_object(json, NULL);
		json_text(json, "area", check->area);
		json_text(json, "name", check->name);
		json_text(json, "status", verdict_names[check->verdict]);
		put_if_known(json, "remedy", check->note);
		json_close_object(json);
	}
	json_close_array(json);
	json_open_array(json, "libraries");
	vector_for_each(&checkup->libraries, library)
		put_library(json, library);
	json_close_array(json);
	json_close_object(json);
	yajl_gen_free(json);
}

int doctor_command(int argc, char **argv)
{
	struct options options = { .json = false };
	struct checkup checkup;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	libbpf_set_print(NULL);

	bool done = checkup_run(&checkup, &options.roots, &error);

	if (done)
		(options.json ? print_json : print_text)(&checkup);
	checkup_free(&checkup);
	free(options.roots.items);
	return command_status(done, &error);
}
