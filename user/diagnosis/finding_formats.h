/* Findings, for people and for programs. */
#ifndef DIAGNOSIS_FINDING_FORMATS_H
#define DIAGNOSIS_FINDING_FORMATS_H

#include "diagnosis/findings.h"
#include "formats/json.h"

extern const char *const finding_kind_names[FINDING_KINDS];

/* The findings alone, each followed by an empty line. */
void findings_print_text(const struct findings *findings, FILE *out);

/* The same, or that there are none, and then the notes. */
void findings_print_verdict(const struct findings *findings, FILE *out);

void findings_print_html(const struct findings *findings, FILE *out);

/* The keys `findings`, `conclusive` and `notes`. */
void findings_put_json(const struct findings *findings, yajl_gen json);

#endif
