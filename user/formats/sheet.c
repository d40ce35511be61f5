#include "formats/sheet.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>

#include "analysis/summary.h"
#include "formats/grid.h"
#include "util/text.h"

struct sheet *sheet_append(sheet_list *list, struct sheet sheet)
{
	struct sheet *added = *vector_push(list, NEW(struct sheet));

	*added = sheet;
	return added;
}

void sheets_free(sheet_list *list)
{
	vector_for_each(list, entry) {
		struct sheet *sheet = *entry;

		vector_for_each(&sheet->cells, cell)
			free(cell->text);
		vector_for_each(&sheet->notes, note)
			free(*note);
		free(sheet->cells.items);
		free(sheet->notes.items);
		free(sheet);
	}
	free(list->items);
}

void sheet_text(struct sheet *sheet, const char *text)
{
	vector_push(&sheet->cells,
		    { UNKNOWN, text && *text ? text_clean(must(strdup(text))) : NULL, 0 });
}

void sheet_format(struct sheet *sheet, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vector_push(&sheet->cells, { UNKNOWN, text_clean(text_vformat(format, values)), 0 });
	va_end(values);
}

void sheet_marked(struct sheet *sheet, char mark, long double number)
{
	vector_push(&sheet->cells, { isfinite(number) ? number : UNKNOWN, NULL, mark });
}

void sheet_number(struct sheet *sheet, long double number)
{
	sheet_marked(sheet, 0, number);
}

void sheet_note(struct sheet *sheet, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vector_push(&sheet->notes, text_clean(text_vformat(format, values)));
	va_end(values);
}

size_t sheet_rows(const struct sheet *sheet)
{
	return sheet->cells.count / MAX(sheet->column_count, 1);
}

size_t sheet_rows_shown(const struct sheet *sheet)
{
	return MIN(sheet_rows(sheet), sheet->most_shown ?: SIZE_MAX);
}

static const struct cell *cell_at(const struct sheet *sheet, size_t row, size_t column)
{
	return &sheet->cells.items[row * sheet->column_count + column];
}

const struct cell *sheet_cell(const struct sheet *sheet, size_t row, const char *key)
{
	size_t column = 0;

	while (strcmp(sheet->columns[column].key ?: "", key) != 0) {
		column++;
		assert(column < sheet->column_count);
	}
	return cell_at(sheet, row, column);
}

static struct quantity show_number(enum column_type type, long double number)
{
	struct quantity shown;

	switch (type) {
	case OF_BYTES:
		return units_bytes(number);
	case OF_TIME:
		return units_time(number);
	case OF_RATE:
		return units_plain(number);
	case OF_SIZE_CLASS:
		return units_bytes(exp2(number));
	case OF_SHARE:
		snprintf(shown.text, sizeof(shown.text), "%.1Lf%%", 100 * number);
		return shown;
	case OF_FLAG:
		return number ? (struct quantity){ "yes" } : (struct quantity){ "" };
	default:
		snprintf(shown.text, sizeof(shown.text), "%.0Lf", number);
		return shown;
	}
}

const char *sheet_show(const struct sheet *sheet, size_t row, size_t column, struct quantity *room)
{
	const struct cell *cell = cell_at(sheet, row, column);
	enum column_type type = sheet->columns[column].type;

	if (type == OF_SIZE_CLASS && cell->number == SIZE_CLASS_EMPTY)
		return "0 B";
	if (cell->number < 0)
		return cell->text ?: "";
	snprintf(room->text, sizeof(room->text), "%.1s%.30s", &cell->mark,
		 show_number(type, cell->number).text);
	return room->text;
}

void sheet_print_text(const struct sheet *sheet, FILE *out)
{
	VECTOR(struct grid_column) titles = { 0 };
	struct quantity room;

	for (size_t i = 0; i < sheet->column_count; i++)
		if (sheet->columns[i].title)
			vector_push(&titles,
				    { sheet->columns[i].title, sheet->columns[i].type != OF_TEXT });

	struct grid grid = { .columns = titles.items, .column_count = titles.count };

	for (size_t row = 0; row < sheet_rows_shown(sheet); row++)
		for (size_t i = 0; i < sheet->column_count; i++)
			if (sheet->columns[i].title)
				grid_add(&grid, "%s", sheet_show(sheet, row, i, &room));
	grid_print(&grid, out);
	free(titles.items);
}

struct digits {
	char text[64];
};

/* As programs get it. */
static struct digits digits_of(enum column_type type, long double number)
{
	struct digits digits;

	if (type == OF_FLAG)
		snprintf(digits.text, sizeof(digits.text), "%s", number ? "true" : "false");
	else if (type == OF_TIME)
		snprintf(digits.text, sizeof(digits.text), "%.3Lf", number / 1000);
	else if (type == OF_RATE || type == OF_SHARE)
		snprintf(digits.text, sizeof(digits.text), "%.6Lg", number);
	else
		snprintf(digits.text, sizeof(digits.text), "%.0Lf", number);
	return digits;
}

/* A spreadsheet runs a cell that begins like a formula, quoted or not. */
static void print_csv_text(const char *text, FILE *out)
{
	const char *start = text + strspn(text, " ");

	fputs(*start && strchr("=+-@", *start) ? "\"'" : "\"", out);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	fputc('"', out);
}

void sheet_print_csv(const struct sheet *sheet, FILE *out)
{
	for (size_t line = 0; line <= sheet_rows(sheet); line++) {
		const char *separator = "";

		for (size_t i = 0; i < sheet->column_count; i++) {
			const struct cell *cell = line ? cell_at(sheet, line - 1, i) : NULL;

			if (!sheet->columns[i].key)
				continue;
			fputs(separator, out);
			separator = ",";
			if (!cell)
				fputs(sheet->columns[i].key, out);
			else if (cell->text)
				print_csv_text(cell->text, out);
			else if (cell->number >= 0)
				fputs(digits_of(sheet->columns[i].type, cell->number).text, out);
		}
		fputc('\n', out);
	}
}

void sheet_put_json(const struct sheet *sheet, yajl_gen json)
{
	json_open_array(json, sheet->key);
	for (size_t row = 0; row < sheet_rows(sheet); row++) {
		json_open_object(json, NULL);
		for (size_t i = 0; i < sheet->column_count; i++) {
			const struct column *column = &sheet->columns[i];
			const struct cell *cell = cell_at(sheet, row, i);

			if (column->key && cell->text)
				json_text(json, column->key, cell->text);
			else if (column->key && cell->number >= 0)
				json_number(json, column->key, "%s",
					    digits_of(column->type, cell->number).text);
		}
		json_close_object(json);
	}
	json_close_array(json);
}
