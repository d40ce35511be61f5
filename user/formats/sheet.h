/* A table of typed values, which reads the same as text, CSV, JSON or HTML. */
#ifndef FORMATS_SHEET_H
#define FORMATS_SHEET_H

#include "formats/json.h"
#include "formats/units.h"
#include "util/vector.h"

/* Times are given in nanoseconds, and programs get microseconds. A share is a fraction. */
enum column_type {
	OF_TEXT,
	OF_COUNT,
	OF_BYTES,
	OF_TIME,
	OF_RATE,
	OF_SHARE,
	OF_FLAG,
	OF_SIZE_CLASS
};

struct column {
	const char *key;   /* NULL if only people are shown it */
	const char *title; /* NULL if only programs are */
	enum column_type type;
};

struct cell {
	long double number; /* negative if it is not known */
	char *text;	    /* NULL if it is not known */
	char mark;	    /* put before it for people, as '>' is before a lower bound */
};

struct sheet {
	const char *key, *title;
	const struct column *columns;
	size_t column_count;
	size_t most_shown;	   /* rows, to people; 0 for all */
	VECTOR(struct cell) cells; /* row by row */
	VECTOR(char *) notes;	   /* sentences */
};

typedef VECTOR(struct sheet *) sheet_list;

#define sheet_new(list, key, title, columns) \
	sheet_append(list, \
		     (struct sheet){ key, title, columns, .column_count = ARRAY_SIZE(columns) })

struct sheet *sheet_append(sheet_list *list, struct sheet sheet);
void sheets_free(sheet_list *list);

/* These add the next cell. Text that is NULL or "" is not known, nor is a negative number. */
void sheet_text(struct sheet *sheet, const char *text);
PRINTF_LIKE(2) void sheet_format(struct sheet *sheet, const char *format, ...);
void sheet_number(struct sheet *sheet, long double number);
void sheet_marked(struct sheet *sheet, char mark, long double number);

PRINTF_LIKE(2) void sheet_note(struct sheet *sheet, const char *format, ...);

size_t sheet_rows(const struct sheet *sheet);
size_t sheet_rows_shown(const struct sheet *sheet);

/* The sheet must have a column with this key. */
const struct cell *sheet_cell(const struct sheet *sheet, size_t row, const char *key);

/* As people see it, or "". The result may lie in `room`. */
const char *sheet_show(const struct sheet *sheet, size_t row, size_t column, struct quantity *room);

/* Prints the rows that people are shown. */
void sheet_print_text(const struct sheet *sheet, FILE *out);
void sheet_print_csv(const struct sheet *sheet, FILE *out);

/* An array of objects, under the sheet's key. */
void sheet_put_json(const struct sheet *sheet, yajl_gen json);

#endif
