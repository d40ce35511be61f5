/* Finds by how much one rank's positions differ from another's. For ledger_align.c. */
#ifndef ANALYSIS_LEDGER_SHIFT_H
#define ANALYSIS_LEDGER_SHIFT_H

#include "analysis/ledger.h"

/* NTP steers each host's clock by at most half of this. */
#define MOST_DRIFT 1e-3

/* These return false unless the evidence leaves one answer. Seats must have entries. */

/* What turns the seat's positions into `seq`, by the counts that were read from its memory. */
bool shift_by_counts(const struct seat *seat, int64_t *shift);

/* What turns the seat's positions into those of `known`. */
bool shift_by_pattern(const struct seat *known, const struct seat *seat, int64_t *shift);

#endif
