/* Parts of a web page. All text that is passed in stays text. */
#ifndef FORMATS_HTML_H
#define FORMATS_HTML_H

#include "formats/sheet.h"

/* Also safe in a quoted attribute, and in SVG. */
void html_text(FILE *out, const char *text);

/* `tag` is a constant. */
PRINTF_LIKE(3) void html_element(FILE *out, const char *tag, const char *format, ...);

/* Each line becomes a paragraph of small print. */
void html_notes(FILE *out, const char *lines);

/* The rows that people are shown, with a bar for the column `bar_key` unless that is NULL. */
void html_table(FILE *out, const struct sheet *sheet, const char *bar_key);

#endif
