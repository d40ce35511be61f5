/* The levels and subsystems of NCCL's and MSCCL++'s logs. */
#ifndef LIBS_LOGS_NAMES_H
#define LIBS_LOGS_NAMES_H

#include "libs/source.h"
#include "log_records.h"
#include "util/base.h"

enum log_dialect { LOG_OF_NCCL, LOG_OF_MSCCLPP, LOG_DIALECTS };

extern const char *const log_level_names[LOG_LEVELS];

/* Reads LEVEL[:SUBSYS,...]. The request points into `text`. */
bool log_parse_request(const char *text, struct log_request *request, struct error *error);

/* A bit for each level that is printed at this one. */
uint32_t log_levels_up_to(enum log_level level);

/* As the library reads the list, so a name that only the other has selects nothing. */
uint64_t log_subsystems_named(enum log_dialect dialect, const char *list);

struct log_subsystem_text {
	char text[192];
};

/* Names with commas between them, and then in hex the bits that have none. */
struct log_subsystem_text log_name_subsystems(enum log_dialect dialect, uint64_t subsystems);

#endif
