/* Makes a log record's text. Its format is the target's, so printf never sees it. */
#ifndef LIBS_LOGS_FORMAT_H
#define LIBS_LOGS_FORMAT_H

#include <stddef.h>

#include "log_records.h"

/* What was not recovered is marked as <?%s>, with its conversion, or as one of these. */
#define LOG_MARK_CUT "<?cut>"
#define LOG_MARK_FORMAT "<?format>"

enum { LOG_TEXT_BYTES = 4096 };

struct log_text {
	size_t length;
	char text[LOG_TEXT_BYTES + sizeof(LOG_MARK_CUT)]; /* not cleaned */
};

/* The record is whole, and its pool ends with a null. All else in it may be wrong. */
void log_format(const struct log_record *record, struct log_text *text);

/* Returns NULL unless that value is a string. */
const char *log_string(const struct log_record *record, size_t index);

#endif
