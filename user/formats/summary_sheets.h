/* The tables of a finished summary. */
#ifndef FORMATS_SUMMARY_SHEETS_H
#define FORMATS_SUMMARY_SHEETS_H

#include "analysis/summary.h"
#include "formats/sheet.h"

struct sheet *summary_sheet_ops(const struct summary *summary, sheet_list *sheets);
struct sheet *summary_sheet_ranks(const struct summary *summary, sheet_list *sheets);
struct sheet *summary_sheet_costs(const struct summary *summary, sheet_list *sheets);
struct sheet *summary_sheet_sites(const struct summary *summary, sheet_list *sheets);

/* A communicator's world ranks, cut short if they are many, or else its size. */
void sheet_members(struct sheet *sheet, const char *members, int64_t nranks);

/* Two cells: the label, and the world rank. */
void sheet_label(struct sheet *sheet, struct label label);

/* Three cells: the host, the pid and the world rank. `process` may be NULL. */
void sheet_process(struct sheet *sheet, const struct known_process *process);

/* clang-format off */
#define LABEL_COLUMNS(key, title) { key, title, OF_TEXT }, { key "_rank", NULL, OF_COUNT }
#define PROCESS_COLUMNS \
	{ "host", "host", OF_TEXT }, { "pid", "pid", OF_COUNT }, { "world_rank", "rank", OF_COUNT }
/* clang-format on */

#endif
