/* A finished diff, for people, for programs and for CI systems. */
#ifndef FORMATS_DIFF_FORMATS_H
#define FORMATS_DIFF_FORMATS_H

#include <stdio.h>

#include "analysis/diff.h"

void diff_print_text(const struct diff *diff, FILE *out);
void diff_print_json(const struct diff *diff, FILE *out);
void diff_print_junit(const struct diff *diff, FILE *out);
void diff_print_markdown(const struct diff *diff, FILE *out);

#endif
