/* A finished summary, for people and for programs. */
#ifndef FORMATS_SUMMARY_FORMATS_H
#define FORMATS_SUMMARY_FORMATS_H

#include <stdio.h>

#include "analysis/summary.h"

void summary_print_text(const struct summary *summary, FILE *out);
void summary_print_json(const struct summary *summary, FILE *out);

#endif
