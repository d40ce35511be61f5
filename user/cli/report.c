/* commbpf report TRACE... */
#include "cli/commands.h"
#include "formats/output_file.h"
#include "formats/summary_formats.h"
#include "formats/trace_reader.h"
#include "views/page.h"
#include "views/printing.h"

#define VIEW_NAMES "summary, comms, sizes, timers, init, links, matrix or armci"

enum { TEXT = 0x100, JSON, CSV, HTML, VIEW, TABLE };

struct options {
	struct input_options input;
	const struct view *view;
	int form;
	const char *page, *table;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->input;
		state->child_inputs[1] = &options->input.selection;
		break;
	case JSON:
	case CSV:
	case HTML:
		if (options->form != TEXT && options->form != key)
			argp_error(state, "give only one of --json, --csv and --html");
		options->form = key;
		options->page = text;
		break;
	case VIEW:
		options->view = view_named(text);
		if (!options->view)
			argp_error(state, "--view is " VIEW_NAMES ", not '%s'", text);
		break;
	case TABLE:
		options->table = text;
		break;
	case ARGP_KEY_SUCCESS:
		if (options->table && options->form != CSV)
			argp_error(state, "--table goes with --csv");
		if (options->input.selection.skip &&
		    (options->page || options->view != &summary_view))
			argp_error(state,
				   "--skip goes with the summary's table; otherwise use --from");
		if (options->page && options->view != &summary_view)
			argp_error(state,
				   "--html writes a page of several views, so it takes no --view");
		if (options->page && strcmp(options->page, "-") != 0 &&
		    is_an_input(&options->input, options->page))
			argp_error(state, "%s is one of the traces; give another place with --html",
				   options->page);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "view", VIEW, "VIEW", .doc = VIEW_NAMES },
			{ "json", JSON, .doc = "Print JSON instead of a table" },
			{ "csv", CSV, .doc = "Print CSV instead" },
			{ "table", TABLE, "NAME",
			  .doc = "With --csv: another of the view's tables than its first" },
			{ "html", HTML, "FILE",
			  .doc = "Write one self-contained page, with charts" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Reports on stored traces, with no need for root.",
	.children = (const struct argp_child[]){ { .argp = &input_parser },
						 { .argp = &skip_parser },
						 { 0 } },
};

/* CSV has no place for what a table leaves out, so that goes to stderr. */
static bool print_csv(const struct options *options, const struct summary *summary,
		      const sheet_list *sheets, struct error *error)
{
	struct error names = { "" };

	vector_for_each(sheets, sheet) {
		fail(&names, "%s%s%s", names.text, *names.text ? ", " : "", (*sheet)->key);
		if (options->table && strcmp(options->table, (*sheet)->key) != 0)
			continue;
		sheet_print_csv(*sheet, stdout);
		if (!summary->complete || summary->lost || summary->truncated ||
		    summary->extent.repeated_ranks)
			summary_print_caveats(summary, stderr);
		return true;
	}
	return fail(error, "this view has no table '%s', only %s", options->table, names.text);
}

static bool write_page(const char *path, const struct viewing *viewing, const sheet_list *sheets,
		       struct error *error)
{
	struct output_file output;
	FILE *out = output_open_stream(&output, path, error);

	if (!out)
		return false;
	page_print(viewing, sheets, out);
	return output_close_stream(&output, out, error);
}

static bool print(const struct options *options, const struct viewing *viewing,
		  const sheet_list *sheets, struct error *error)
{
	const struct summary *summary = &viewing->summary;
	bool is_summary = options->view == &summary_view;

	if (options->input.selection.comm && !summary->rows.count)
		say("nothing matches --comm %s; give an id from the trace, or ranks as the summary "
		    "shows them",
		    options->input.selection.comm);
	if (options->form == HTML)
		return write_page(options->page, viewing, sheets, error);
	if (options->form == CSV)
		return print_csv(options, summary, sheets, error);
	if (is_summary)
		(options->form == JSON ? summary_print_json : summary_print_text)(summary, stdout);
	else if (options->form == JSON)
		view_print_json(options->view, summary, sheets, stdout);
	else
		view_print_text(summary, sheets, stdout);
	return true;
}

int report_command(int argc, char **argv)
{
	struct options options = { .view = &summary_view, .form = TEXT };
	sheet_list sheets = { 0 };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	struct viewing viewing = { .summary = summary_new(options.input.selection) };

	if (options.page)
		page_prepare(&viewing);
	else
		viewing_open(&viewing, options.view);

	bool done = trace_read(options.input.paths, options.input.path_count,
			       (struct sink){ viewing_add, &viewing }, &error);

	if (done) {
		viewing_finish(&viewing, &sheets);
		done = print(&options, &viewing, &sheets, &error);
	}
	sheets_free(&sheets);
	viewing_free(&viewing);
	return command_status(done, &error);
}
