#include "views/page.h"

#include "diagnosis/finding_formats.h"
#include "formats/html.h"
#include "formats/summary_formats.h"
#include "views/charts.h"

enum { MOST_ROWS = 500, MOST_SITES = 20, MOST_RANKS = 64 };

static const char head[] =
	"<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n"
	"<meta http-equiv=Content-Security-Policy "
	"content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
	"<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
	"<link rel=icon href=\"data:,\"><title>commbpf report</title>\n<style>\n"
	":root{color-scheme:light dark;--paper:#fff;--ink:#1c2128;--faint:#59636e;--rule:#d8dee4;"
	"--accent:#0072b2}\n"
	"@media(prefers-color-scheme:dark){:root{--paper:#14181d;--ink:#e6edf3;--faint:#9aa5b1;"
	"--rule:#343c45;--accent:#56b4e9}}\n"
	"body{font:15px/1.45 system-ui,sans-serif;max-width:72rem;margin:2rem auto;padding:0 1rem;"
	"background:var(--paper);color:var(--ink);overflow-wrap:anywhere}\n"
	"h1{margin-bottom:0}h2{margin:2.2rem 0 .6rem;font-size:1.2rem}h3{margin:.6rem "
	"0;font-size:1rem}\n"
	".note{color:var(--faint);font-size:.87rem;margin:.25rem 0}\n"
	".wide{overflow-x:auto;margin-bottom:.6rem}\n"
	"table{border-collapse:collapse;font-size:.87rem;font-variant-numeric:tabular-nums}\n"
	"th,td{padding:.2rem .55rem;text-align:left;white-space:pre;"
	"border-bottom:1px solid var(--rule)}\n"
	".n{text-align:right}.bar{min-width:12rem}.bar div{height:.7rem;background:var(--accent)}\n"
	".finding{border-left:4px solid #d55e00;padding-left:.8rem;margin:.8rem 0}\n"
	".finding p{margin:.2rem 0}\n"
	"text{font-size:12px;fill:var(--faint);stroke:none}.end{text-anchor:end}"
	".mid{text-anchor:middle}\n"
	".rule,.frame{stroke:var(--rule);fill:none}.heat,.key{fill:var(--accent)}\n"
	".series{stroke:currentColor;stroke-width:2;fill:none}.exact{fill:currentColor}"
	".bound{fill:var(--paper)}\n"
	"</style></head><body>\n<h1>commbpf report</h1>\n";

void page_prepare(struct viewing *viewing)
{
	viewing->diagnosis = NEW(struct diagnosis);
	*viewing->diagnosis = diagnosis_new(viewing->summary.selection, SIZE_MAX);
	viewing_open(viewing, &summary_view);
	viewing_open(viewing, &matrix_view);
	viewing_open(viewing, &init_view);
}

static const struct sheet *sheet_named(const sheet_list *sheets, const char *key)
{
	size_t i = 0;

	while (strcmp(sheets->items[i]->key, key) != 0)
		i++;
	return sheets->items[i];
}

static void print_part(FILE *out, const struct summary *summary,
		       void (*part)(const struct summary *, FILE *))
{
	char *text;
	size_t length;
	FILE *stream = must(open_memstream(&text, &length));

	part(summary, stream);
	fclose(stream);
	html_notes(out, must(text));
	free(text);
}

static void print_sheet_notes(FILE *out, const struct sheet *sheet)
{
	vector_for_each(&sheet->notes, note)
		html_notes(out, *note);
}

static void print_table(FILE *out, struct sheet sheet, size_t most_rows, const char *bar_key)
{
	if (!sheet_rows(&sheet) && !sheet.notes.count)
		return;
	sheet.most_shown = most_rows;
	html_element(out, "h2", "%s", sheet.title);
	if (sheet_rows(&sheet))
		html_table(out, &sheet, bar_key);
	print_sheet_notes(out, &sheet);
}

void page_print(const struct viewing *viewing, const sheet_list *sheets, FILE *out)
{
	const struct summary *summary = &viewing->summary;
	const struct sheet *matrix = sheet_named(sheets, "matrix");

	fputs(head, out);
	print_part(out, summary, summary_print_heading);
	print_part(out, summary, summary_print_caveats);
	html_element(out, "h2", "Findings");
	findings_print_html(&viewing->diagnosis->findings, out);

	print_table(out, *sheet_named(sheets, "ops"), MOST_ROWS, NULL);
	print_part(out, summary, summary_print_notes);
	print_table(out, *sheet_named(sheets, "ranks"), MOST_RANKS, "share");
	if (summary->shares.rows.count)
		print_part(out, summary, summary_print_shares);
	print_table(out, *sheet_named(sheets, "sites"), MOST_SITES, "time_us");

	html_element(out, "h2", "Bandwidth against size");
	chart_bandwidth(out, summary);
	html_element(out, "h2", "%s", matrix->title);
	chart_heat_maps(out, matrix);
	print_sheet_notes(out, matrix);
	print_table(out, *sheet_named(sheets, "phases"), MOST_ROWS, "mean_us");
	fputs("</body></html>\n", out);
}
