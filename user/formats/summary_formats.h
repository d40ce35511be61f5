/* A finished summary, for people and for programs. */
#ifndef FORMATS_SUMMARY_FORMATS_H
#define FORMATS_SUMMARY_FORMATS_H

#include "analysis/summary.h"
#include "formats/json.h"

enum { SUMMARY_FORMAT = 1 };

void summary_print_text(const struct summary *summary, FILE *out);
void summary_print_json(const struct summary *summary, FILE *out);

/* Parts of the text. Each but the heading is whole lines. There must be shares to print them. */
void summary_print_heading(const struct summary *summary, FILE *out);
void summary_print_shares(const struct summary *summary, FILE *out);
void summary_print_notes(const struct summary *summary, FILE *out);
void summary_print_caveats(const struct summary *summary, FILE *out);

/* Opens the object of any view's JSON, with what all of them say of the traces. */
yajl_gen summary_open_json(const struct summary *summary, FILE *out);

#endif
