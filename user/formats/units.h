/* Quantities as people read and type them. */
#ifndef FORMATS_UNITS_H
#define FORMATS_UNITS_H

#include "util/base.h"

/* Returned by value, so that several can be used in one printf. */
struct quantity {
	char text[32];
};

/* To about three digits: "812 us", "1.50 MiB", "4 KiB", "0.013". */
struct quantity units_time(double ns);
struct quantity units_bytes(double bytes);
struct quantity units_plain(double value);

/* Reads "250ms", "1.5s", "10m" or "2h"; a bare number is in seconds. */
bool units_parse_time(const char *text, int64_t *ns);

/* Reads "2G", "500M", "1.5GiB" or a number of bytes. Units are powers of 1024. */
bool units_parse_bytes(const char *text, uint64_t *bytes);

#endif
