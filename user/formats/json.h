/* Writes JSON through yajl. Each value takes the key it stands under, or NULL if it has none. */
#ifndef FORMATS_JSON_H
#define FORMATS_JSON_H

#include <stdio.h>
#include <yajl/yajl_gen.h>

#include "util/base.h"

/* For one document. Release it with yajl_gen_free(). */
yajl_gen json_new(FILE *out, bool indented);

void json_open_object(yajl_gen json, const char *key);
void json_close_object(yajl_gen json);
void json_open_array(yajl_gen json, const char *key);
void json_close_array(yajl_gen json);

/* `text` must be valid UTF-8, which text_clean() ensures. */
void json_text(yajl_gen json, const char *key, const char *text);
void json_integer(yajl_gen json, const char *key, int64_t value);
void json_flag(yajl_gen json, const char *key, bool value);
void json_null(yajl_gen json, const char *key);

/* These write nothing for "" or NULL, and for a negative value. */
void json_text_if_any(yajl_gen json, const char *key, const char *text);
void json_integer_if_known(yajl_gen json, const char *key, int64_t value);

/* `format` must give a JSON number. */
PRINTF_LIKE(3) void json_number(yajl_gen json, const char *key, const char *format, ...);

/* Writes nanoseconds as microseconds. */
void json_time(yajl_gen json, const char *key, long double ns);

#endif
