/* A stored trace, through all that `commbpf report` and `commbpf diagnose` do with it. */
#include "diagnosis/finding_formats.h"
#include "formats/summary_formats.h"
#include "formats/trace_reader.h"
#include "fuzz.h"
#include "views/page.h"
#include "views/printing.h"

struct output {
	char *text;
	size_t size;
	FILE *out;
};

static FILE *begin(struct output *output)
{
	return output->out = must(open_memstream(&output->text, &output->size));
}

static void end_json(struct output *output)
{
	fclose(output->out);
	require_json(output->text, output->size);
	free(output->text);
}

static void end_text(struct output *output)
{
	fclose(output->out);
	for (size_t i = 0; i < output->size; i++)
		require((unsigned char)output->text[i] >= ' ' || output->text[i] == '\n',
			"byte %d would reach the terminal", output->text[i]);
	free(output->text);
}

static void print_findings(const struct findings *findings)
{
	struct output output;
	yajl_gen json = json_new(begin(&output), false);

	json_open_object(json, NULL);
	findings_put_json(findings, json);
	json_close_object(json);
	yajl_gen_free(json);
	end_json(&output);
	findings_print_verdict(findings, begin(&output));
	end_text(&output);
}

static void print_all(const struct viewing *viewing, const sheet_list *sheets)
{
	const struct summary *summary = &viewing->summary;
	struct output output;

	summary_print_json(summary, begin(&output));
	end_json(&output);
	view_print_json(&links_view, summary, sheets, begin(&output));
	end_json(&output);
	summary_print_text(summary, begin(&output));
	view_print_text(summary, sheets, output.out);
	end_text(&output);
	page_print(viewing, sheets, begin(&output));
	fclose(output.out);
	require(!strstr(output.text, "<script"), "a name became markup");
	free(output.text);
	print_findings(&viewing->diagnosis->findings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct view *others[] = { &comms_view, &sizes_view, &timers_view, &links_view,
					&armci_view };
	struct viewing viewing = { .summary = summary_new(SELECT_ALL) };
	char *path = as_file(data, size);
	sheet_list sheets = { 0 };
	struct error error;

	page_prepare(&viewing);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		viewing_open(&viewing, others[i]);
	if (trace_read(&path, 1, (struct sink){ viewing_add, &viewing }, &error)) {
		viewing_finish(&viewing, &sheets);
		print_all(&viewing, &sheets);
	}
	sheets_free(&sheets);
	viewing_free(&viewing);
	return 0;
}
