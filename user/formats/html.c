#include "formats/html.h"

#include "util/text.h"

void html_text(FILE *out, const char *text)
{
	for (; *text; text++)
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
}

void html_element(FILE *out, const char *tag, const char *format, ...)
{
	va_list values;

	va_start(values, format);

	char *text = text_vformat(format, values);

	va_end(values);
	fprintf(out, "<%s>", tag);
	html_text(out, text_clean(text));
	fprintf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag);
	free(text);
}

void html_notes(FILE *out, const char *lines)
{
	for (int length; *lines; lines += length + (lines[length] != '\0')) {
		length = strcspn(lines, "\n");
		html_element(out, "p class=note", "%.*s", length, lines);
	}
}

static bool is_shown(const struct sheet *sheet, size_t column)
{
	struct quantity room;

	for (size_t row = 0; sheet->columns[column].title && row < sheet_rows_shown(sheet); row++)
		if (*sheet_show(sheet, row, column, &room))
			return true;
	return false;
}

static void print_bar(FILE *out, const struct sheet *sheet, size_t row, const char *key,
		      long double most)
{
	fprintf(out, "<td class=bar><div style=\"width:%.1Lf%%\"></div></td>",
		most > 0 ? 100 * MAX(sheet_cell(sheet, row, key)->number, 0) / most : 0);
}

void html_table(FILE *out, const struct sheet *sheet, const char *bar_key)
{
	VECTOR(size_t) shown = { 0 };
	size_t rows = sheet_rows_shown(sheet);
	struct quantity room;
	long double most = 0;

	for (size_t row = 0; bar_key && row < rows; row++)
		most = MAX(most, sheet_cell(sheet, row, bar_key)->number);
	fprintf(out, "<div class=wide><table id=%s-table>\n<tr>", sheet->key);
	for (size_t i = 0; i < sheet->column_count; i++)
		if (is_shown(sheet, i)) {
			vector_push(&shown, i);
			html_element(out, sheet->columns[i].type == OF_TEXT ? "th" : "th class=n",
				     "%s", sheet->columns[i].title);
		}
	fputs(bar_key ? "<th></th></tr>\n" : "</tr>\n", out);
	for (size_t row = 0; row < rows; row++) {
		fputs("<tr>", out);
		vector_for_each(&shown, i)
			html_element(out, sheet->columns[*i].type == OF_TEXT ? "td" : "td class=n",
				     "%s", sheet_show(sheet, row, *i, &room));
		if (bar_key)
			print_bar(out, sheet, row, bar_key, most);
		fputs("</tr>\n", out);
	}
	fputs("</table></div>\n", out);
	if (rows < sheet_rows(sheet))
		html_element(out, "p class=note", "These are the first %zu of %zu rows.", rows,
			     sheet_rows(sheet));
	free(shown.items);
}
