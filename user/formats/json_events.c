#include "formats/json_events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>
#include <zlib.h>

#include "util/table.h"
#include "util/text.h"

enum { CHUNK_BYTES = 64 << 10 };

/* What a container is to a trace. */
enum scope { FILE_SCOPE, WRAPPER, EVENTS, EVENT, ARGUMENTS, INNER, FOREIGN };

struct field_key {
	char name[JSON_KEY_BYTES];
	uint64_t scope;
	uint64_t within; /* a hash, or 0 */
};

struct scanner {
	const struct json_consumer *consumer;
	const struct json_outline *outline; /* or NULL */
	struct error *error;
	struct table fields;
	enum scope scopes[JSON_DEEPEST + 1];
	size_t depth;
	struct field_key key; /* the latest */
	uint64_t within;      /* of the keys of the inner object that is open */
	size_t lines;	      /* before the current chunk */
	size_t quiet_bytes;   /* since the last token */
	bool has_value;
};

static struct json_field *store(struct scanner *scanner, enum json_type type)
{
	enum scope scope = scanner->scopes[scanner->depth];
	struct json_field *field = scope == WRAPPER || scope == EVENT || scope == ARGUMENTS || scope == INNER
					   ? table_get(&scanner->fields, &scanner->key)
					   : NULL;

	scanner->quiet_bytes = 0;
	if (field)
		field->type = type;
	return field;
}

static int on_scalar(struct scanner *scanner, enum json_type type, const char *text, size_t length)
{
	struct json_field *field = store(scanner, type);

	if (field)
		text_copy(field->text, sizeof(field->text), text, length);
	return scanner->depth || fail(scanner->error, "is not a trace: a trace begins with '['");
}

static int on_null(void *scanner)
{
	return on_scalar(scanner, JSON_ABSENT, "", 0);
}

static int on_boolean(void *scanner, int value)
{
	return on_scalar(scanner, value ? JSON_TRUE : JSON_FALSE, "", 0);
}

static int on_number(void *scanner, const char *text, size_t length)
{
	return on_scalar(scanner, JSON_NUMBER, text, length);
}

static int on_string(void *scanner, const unsigned char *text, size_t length)
{
	return on_scalar(scanner, JSON_STRING, (const char *)text, length);
}

static int on_key(void *context, const unsigned char *name, size_t length)
{
	struct scanner *scanner = context;
	enum scope scope = scanner->scopes[scanner->depth];

	scanner->quiet_bytes = 0;
	scanner->key = (struct field_key){ .scope = scope, .within = scope == INNER ? scanner->within : 0 };
	if (length < JSON_KEY_BYTES)
		memcpy(scanner->key.name, name, length);
	return true;
}

static bool is_key_of_events(const struct scanner *scanner)
{
	return strcmp(scanner->key.name, "traceEvents") == 0 ||
	       (scanner->outline && strcmp(scanner->key.name, scanner->outline->rows_key) == 0);
}

static enum scope scope_within(const struct scanner *scanner, bool object)
{
	switch (scanner->scopes[scanner->depth]) {
	case FILE_SCOPE:
		return object ? WRAPPER : EVENTS;
	case WRAPPER:
		return !object && is_key_of_events(scanner) ? EVENTS : FOREIGN;
	case EVENTS:
		return EVENT;
	case EVENT:
		return object && strcmp(scanner->key.name, "args") == 0 ? ARGUMENTS : FOREIGN;
	case ARGUMENTS:
		return object ? INNER : FOREIGN;
	default:
		return FOREIGN;
	}
}

static int enter(struct scanner *scanner, bool object)
{
	enum scope scope = scope_within(scanner, object);

	store(scanner, JSON_CONTAINER);
	scanner->has_value = true;
	if (scope == EVENT && !object)
		return fail(scanner->error,
			    "has an array among its events; if it is a trace that was cut short "
			    "with another appended, give them as separate files");
	if (scanner->depth == JSON_DEEPEST)
		return fail(scanner->error, "nests more than %d deep, which no trace does",
			    JSON_DEEPEST);
	scanner->scopes[++scanner->depth] = scope;
	if (scope == INNER)
		scanner->within = hash_text(scanner->key.name);
	for (size_t i = 0; scope == EVENT && i < scanner->consumer->field_count; i++)
		scanner->consumer->fields[i].type = JSON_ABSENT;
	return true;
}

static int on_object(void *scanner)
{
	return enter(scanner, true);
}

static int on_array(void *scanner)
{
	return enter(scanner, false);
}

static int on_close(void *context)
{
	struct scanner *scanner = context;
	const struct json_consumer *consumer = scanner->consumer;

	scanner->quiet_bytes = 0;
	if (scanner->scopes[scanner->depth--] == EVENT)
		return consumer->on_event(consumer->context, scanner->error);
	return scanner->depth || consumer->on_trace_end(consumer->context, true, scanner->error);
}

static size_t count_lines(const char *text, size_t length)
{
	size_t lines = 0;

	for (const char *at = text; (at = memchr(at, '\n', text + length - at)); at++)
		lines++;
	return lines;
}

static bool parse_chunk(struct scanner *scanner, yajl_handle parser, const char *chunk,
			size_t length)
{
	scanner->quiet_bytes += length;

	yajl_status status = yajl_parse(parser, (const unsigned char *)chunk, length);

	if (status == yajl_status_ok) {
		scanner->lines += count_lines(chunk, length);
		/* yajl would keep the token and scan it afresh with each chunk. */
		return scanner->quiet_bytes <= JSON_LONGEST_TOKEN ||
		       fail(scanner->error,
			    "line %zu: has a value of over 1 MiB, which no trace does",
			    scanner->lines + 1);
	}
	if (status == yajl_status_error) {
		char *cause = (char *)yajl_get_error(parser, false, NULL, 0);

		fail(scanner->error, "is not valid JSON in UTF-8 (%.*s)", (int)strcspn(cause, "\n"),
		     cause);
		yajl_free_error(parser, (unsigned char *)cause);
	}
	scanner->lines += count_lines(chunk, MIN(yajl_get_bytes_consumed(parser), length));
	return fail(scanner->error, "line %zu: %s", scanner->lines + 1, scanner->error->text);
}

static bool parse_file(struct scanner *scanner, yajl_handle parser, gzFile file)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	char chunk[CHUNK_BYTES];
	int length, status;

	for (bool first = true; (length = gzread(file, chunk, sizeof(chunk))) > 0; first = false) {
		int skip = first && length >= 3 && memcmp(chunk, byte_order_mark, 3) == 0 ? 3 : 0;
		/* A node that crashes can leave zeros where the rest of the file would have been.
		 */
		int used = chunk[length - 1] ? length : (int)strnlen(chunk, length);

		if (!parse_chunk(scanner, parser, chunk + skip, used - skip))
			return false;
		if (used < length)
			break;
	}
	gzerror(file, &status);
	/* Z_BUF_ERROR is a gzip file that was cut short, which is read as far as it goes. */
	if (status != Z_OK && status != Z_BUF_ERROR)
		return fail(scanner->error, "cannot be read: %s",
			    status == Z_ERRNO ? strerror(errno) : "its gzip data is damaged");
	if (!scanner->has_value && !scanner->outline)
		return fail(scanner->error, "is empty, or cut short before its first event");
	return (scanner->has_value && !scanner->depth) ||
	       scanner->consumer->on_trace_end(scanner->consumer->context, false, scanner->error);
}

static void want(struct scanner *scanner, struct json_field *field, enum scope scope)
{
	struct field_key key = { .scope = field->within ? INNER : field->in_args ? ARGUMENTS : scope,
 .within = field->within ? hash_text(field->within) : 0 };

	memcpy(key.name, field->key, strnlen(field->key, JSON_KEY_BYTES));
	table_put(&scanner->fields, &key, field);
}

bool json_read_rows(int fd, const struct json_consumer *consumer,
		    const struct json_outline *outline, struct error *error)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_array,
		.yajl_end_array = on_close,
	};
	struct scanner scanner = { consumer, outline, error, .fields = TABLE_OF(struct field_key) };
	yajl_handle parser = must(yajl_alloc(&callbacks, NULL, &scanner));
	gzFile file = must(gzdopen(fd, "r"));

	for (size_t i = 0; i < consumer->field_count; i++)
		want(&scanner, &consumer->fields[i], EVENT);
	for (size_t i = 0; outline && i < outline->field_count; i++)
		want(&scanner, &outline->fields[i], WRAPPER);
	yajl_config(parser, yajl_allow_multiple_values, true);
	yajl_config(parser, yajl_dont_validate_strings, true);

	bool read = parse_file(&scanner, parser, file);

	gzclose(file);
	yajl_free(parser);
	table_clear(&scanner.fields, NULL);
	return read;
}

bool json_read_events(int fd, const struct json_consumer *consumer, struct error *error)
{
	return json_read_rows(fd, consumer, NULL, error);
}
