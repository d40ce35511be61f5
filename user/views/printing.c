#include "views/printing.h"

#include "formats/summary_formats.h"

void view_print_text(const struct summary *summary, const sheet_list *sheets, FILE *out)
{
	vector_for_each(sheets, sheet) {
		if (!sheet_rows(*sheet))
			continue;
		if (sheets->count > 1)
			fprintf(out, "%s\n", (*sheet)->title);
		sheet_print_text(*sheet, out);
		fputc('\n', out);
	}
	vector_for_each(sheets, sheet)
		vector_for_each(&(*sheet)->notes, note)
			fprintf(out, "%s\n", *note);
	summary_print_caveats(summary, out);
}

void view_print_json(const struct view *view, const struct summary *summary,
		     const sheet_list *sheets, FILE *out)
{
	yajl_gen json = summary_open_json(summary, out);

	json_text(json, "view", view->name);
	vector_for_each(sheets, sheet)
		sheet_put_json(*sheet, json);
	json_open_array(json, "notes");
	vector_for_each(sheets, sheet)
		vector_for_each(&(*sheet)->notes, note)
			json_text(json, NULL, *note);
	json_close_array(json);
	json_close_object(json);
	yajl_gen_free(json);
}
