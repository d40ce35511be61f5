#include "formats/json.h"

#include <stdarg.h>
#include <string.h>

static void print(void *out, const char *text, size_t length)
{
	fwrite(text, 1, length, out);
}

yajl_gen json_new(FILE *out, bool indented)
{
	yajl_gen json = must(yajl_gen_alloc(NULL));

	yajl_gen_config(json, yajl_gen_print_callback, print, out);
	yajl_gen_config(json, yajl_gen_beautify, (int)indented);
	yajl_gen_config(json, yajl_gen_indent_string, "  ");
	return json;
}

static yajl_gen with_text(yajl_gen json, const char *text)
{
	if (text)
		yajl_gen_string(json, (const unsigned char *)text, strlen(text));
	return json;
}

void json_open_object(yajl_gen json, const char *key)
{
	yajl_gen_map_open(with_text(json, key));
}

void json_close_object(yajl_gen json)
{
	yajl_gen_map_close(json);
}

void json_open_array(yajl_gen json, const char *key)
{
	yajl_gen_array_open(with_text(json, key));
}

void json_close_array(yajl_gen json)
{
	yajl_gen_array_close(json);
}

void json_text(yajl_gen json, const char *key, const char *text)
{
	with_text(with_text(json, key), text);
}

void json_integer(yajl_gen json, const char *key, int64_t value)
{
	yajl_gen_integer(with_text(json, key), value);
}

void json_flag(yajl_gen json, const char *key, bool value)
{
	yajl_gen_bool(with_text(json, key), value);
}

void json_null(yajl_gen json, const char *key)
{
	yajl_gen_null(with_text(json, key));
}

void json_text_if_any(yajl_gen json, const char *key, const char *text)
{
	if (text && *text)
		json_text(json, key, text);
}

void json_integer_if_known(yajl_gen json, const char *key, int64_t value)
{
	if (value >= 0)
		json_integer(json, key, value);
}

void json_number(yajl_gen json, const char *key, const char *format, ...)
{
	char digits[64];
	va_list values;

	va_start(values, format);
	vsnprintf(digits, sizeof(digits), format, values);
	va_end(values);
	yajl_gen_number(with_text(json, key), digits, strlen(digits));
}

void json_time(yajl_gen json, const char *key, long double ns)
{
	json_number(json, key, "%.3Lf", ns / 1000);
}
