#include "formats/json_events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>
#include <zlib.h>

#include "formats/json_line.h"
#include "util/text.h"

enum { CHUNK_BYTES = 64 << 10 };

/* What a container is to a trace. */
enum scope { FILE_SCOPE, WRAPPER, ABOUT, EVENTS, EVENT, ARGUMENTS, INNER, FOREIGN };

struct scanner {
	const struct json_consumer *consumer;
	struct error *error;
	struct json_index *index;
	enum scope scopes[JSON_DEEPEST + 1];
	size_t depth;
	char key[JSON_KEY_BYTES]; /* the latest */
	struct json_field *field; /* that it names, or NULL */
	uint64_t within;	  /* of the keys of the inner object that is open */
	struct json_copy *copy;	  /* while an event is being copied */
	size_t key_at;		  /* in that */
	size_t lines;		  /* before the current piece */
	size_t quiet_bytes;	  /* since the last token */
	bool has_value;
	bool is_between_events; /* a comma after one was the last that yajl saw */
};

static struct json_field *store(struct scanner *scanner, enum json_type type)
{
	struct json_field *field = scanner->field;

	scanner->field = NULL;
	scanner->quiet_bytes = 0;
	if (field)
		json_index_set(scanner->index, field, type);
	return field;
}

static int on_scalar(struct scanner *scanner, enum json_type type, const char *text, size_t length)
{
	struct json_field *field = store(scanner, type);

	if (field)
		text_copy(field->text, sizeof(field->text), text, length);
	if (scanner->copy)
		(type == JSON_STRING ? json_copy_string : json_copy_token)(scanner->copy, text,
									   length);
	if (scanner->copy && field)
		field->member = (struct json_member){ scanner->key_at, scanner->copy->text.count };
	return scanner->depth || fail(scanner->error, "is not a trace: a trace begins with '['");
}

static int on_null(void *scanner)
{
	return on_scalar(scanner, JSON_ABSENT, "null", 4);
}

static int on_boolean(void *scanner, int value)
{
	return value ? on_scalar(scanner, JSON_TRUE, "true", 4)
		     : on_scalar(scanner, JSON_FALSE, "false", 5);
}

static int on_number(void *scanner, const char *text, size_t length)
{
	return on_scalar(scanner, JSON_NUMBER, text, length);
}

static int on_string(void *scanner, const unsigned char *text, size_t length)
{
	return on_scalar(scanner, JSON_STRING, (const char *)text, length);
}

static int on_key(void *context, const unsigned char *bytes, size_t length)
{
	struct scanner *scanner = context;
	const char *name = (const char *)bytes;
	enum scope scope = scanner->scopes[scanner->depth];
	enum json_place place = scope < EVENT	 ? JSON_IN_WRAPPER
				: scope == EVENT ? JSON_IN_EVENT
						 : JSON_IN_ARGS;

	scanner->quiet_bytes = 0;
	*(char *)mempcpy(scanner->key, name, length < JSON_KEY_BYTES ? length : 0) = '\0';
	if (scope != FOREIGN)
		scanner->field =
			json_index_find(scanner->index, name, length, place,
					scope == ABOUT || scope == INNER ? scanner->within : 0);
	if (scanner->copy) {
		scanner->key_at = json_copy_string(scanner->copy, name, length);
		json_copy_token(scanner->copy, ":", 1);
	}
	return true;
}

static bool is_key_of_events(const struct scanner *scanner)
{
	const char *rows_key = scanner->consumer->rows_key;

	return strcmp(scanner->key, "traceEvents") == 0 ||
	       (rows_key && strcmp(scanner->key, rows_key) == 0);
}

static enum scope scope_within(const struct scanner *scanner, bool object)
{
	switch (scanner->scopes[scanner->depth]) {
	case FILE_SCOPE:
		return object ? WRAPPER : EVENTS;
	case WRAPPER:
		return object ? ABOUT : is_key_of_events(scanner) ? EVENTS : FOREIGN;
	case EVENTS:
		return EVENT;
	case EVENT:
		return object && strcmp(scanner->key, "args") == 0 ? ARGUMENTS : FOREIGN;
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
	if (scope == ABOUT || scope == INNER)
		scanner->within = hash_text(scanner->key);
	if (scope == EVENT) {
		json_index_clear(scanner->index);
		scanner->copy = scanner->consumer->copy;
		if (scanner->copy)
			json_copy_restart(scanner->copy);
	}
	if (scanner->copy)
		json_copy_token(scanner->copy, object ? "{" : "[", 1);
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

static int leave(struct scanner *scanner, const char *token)
{
	const struct json_consumer *consumer = scanner->consumer;

	scanner->quiet_bytes = 0;
	if (scanner->copy)
		json_copy_token(scanner->copy, token, 1);
	if (scanner->scopes[scanner->depth--] == EVENT) {
		scanner->copy = NULL;
		return consumer->on_event(consumer->context, scanner->error);
	}
	return scanner->depth || consumer->on_trace_end(consumer->context, true, scanner->error);
}

static int on_object_end(void *scanner)
{
	return leave(scanner, "}");
}

static int on_array_end(void *scanner)
{
	return leave(scanner, "]");
}

static size_t count_lines(const char *text, size_t length)
{
	size_t lines = 0;

	for (const char *at = text; (at = memchr(at, '\n', text + length - at)); at++)
		lines++;
	return lines;
}

static bool parse_piece(struct scanner *scanner, yajl_handle parser, const char *chunk,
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

static bool take_line(struct scanner *scanner, const char *line, size_t length)
{
	const struct json_consumer *consumer = scanner->consumer;

	if (consumer->copy) {
		json_copy_restart(consumer->copy);
		json_copy_token(consumer->copy, line, length - strlen(",\n"));
	}
	scanner->lines++;
	return consumer->on_event(consumer->context, scanner->error) ||
	       fail(scanner->error, "line %zu: %s", scanner->lines, scanner->error->text);
}

/* An event and its comma leave yajl as they found it, so it need not see the plain ones. */
static bool parse_chunk(struct scanner *scanner, yajl_handle parser, const char *at,
			const char *end)
{
	static const char line_end[] = "},\n";

	for (size_t length; at < end; at += length) {
		length = scanner->is_between_events ? json_line_read(scanner->index, at) : 0;
		if (length) {
			if (!take_line(scanner, at, length))
				return false;
			continue;
		}

		const char *found = memmem(at, end - at, line_end, strlen(line_end));

		length = (found ? found + strlen(line_end) : end) - at;
		if (!parse_piece(scanner, parser, at, length))
			return false;
		scanner->is_between_events = found && scanner->scopes[scanner->depth] == EVENTS;
	}
	return true;
}

static bool parse_file(struct scanner *scanner, yajl_handle parser, gzFile file)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	char chunk[CHUNK_BYTES + JSON_LINE_PADDING];
	int length, status;

	for (bool first = true; (length = gzread(file, chunk, CHUNK_BYTES)) > 0; first = false) {
		int skip = first && length >= 3 && memcmp(chunk, byte_order_mark, 3) == 0 ? 3 : 0;
		/* A node that crashes can leave zeros where the rest of the file would have been.
		 */
		int used = chunk[length - 1] ? length : (int)strnlen(chunk, length);

		memset(chunk + used, 0, JSON_LINE_PADDING);
		if (!parse_chunk(scanner, parser, chunk + skip, chunk + used))
			return false;
		if (used < length)
			break;
	}
	gzerror(file, &status);
	/* Z_BUF_ERROR is a gzip file that was cut short, which is read as far as it goes. */
	if (status != Z_OK && status != Z_BUF_ERROR)
		return fail(scanner->error, "cannot be read: %s",
			    status == Z_ERRNO ? strerror(errno) : "its gzip data is damaged");
	if (!scanner->has_value && !scanner->consumer->rows_key)
		return fail(scanner->error, "is empty, or cut short before its first event");
	return (scanner->has_value && !scanner->depth) ||
	       scanner->consumer->on_trace_end(scanner->consumer->context, false, scanner->error);
}

bool json_read_events(int fd, const struct json_consumer *consumer, struct error *error)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_object_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_array_end,
	};
	struct scanner scanner = {
		consumer, error, .index = json_index_new(consumer->fields, consumer->field_count)
	};
	yajl_handle parser = must(yajl_alloc(&callbacks, NULL, &scanner));
	gzFile file = must(gzdopen(fd, "r"));

	yajl_config(parser, yajl_allow_multiple_values, true);
	yajl_config(parser, yajl_dont_validate_strings, true);

	bool read = parse_file(&scanner, parser, file);

	gzclose(file);
	yajl_free(parser);
	json_index_free(scanner.index);
	return read;
}
