#include "formats/json_copy.h"

#include "util/text.h"

static void append(json_bytes *bytes, const char *text, size_t length)
{
	if (!bytes->items || bytes->count + length > bytes->capacity) {
		bytes->capacity = 2 * (bytes->count + length) + 1;
		bytes->items = must(realloc(bytes->items, bytes->capacity));
	}
	memcpy(bytes->items + bytes->count, text, length);
	bytes->count += length;
}

static bool ends_in(const json_bytes *bytes, const char *marks)
{
	return bytes->count && strchr(marks, bytes->items[bytes->count - 1]);
}

void json_copy_restart(struct json_copy *copy)
{
	copy->text.count = copy->replacements.count = copy->edits.count = 0;
}

size_t json_copy_token(struct json_copy *copy, const char *token, size_t length)
{
	if (copy->text.count && !ends_in(&copy->text, "{[:") && !strchr("}]:", *token))
		append(&copy->text, ",", 1);
	append(&copy->text, token, length);
	return copy->text.count - length;
}

size_t json_copy_string(struct json_copy *copy, const char *text, size_t length)
{
	size_t from = json_copy_token(copy, "\"", 1);
	char *clean = text_clean(must(strndup(text, length)));

	for (const char *at = clean; *at;) {
		size_t plain = 1 + strcspn(at + 1, "\"\\");

		append(&copy->text, "\\", *at == '"' || *at == '\\');
		append(&copy->text, at, plain);
		at += plain;
	}
	append(&copy->text, "\"", 1);
	free(clean);
	return from;
}

void json_copy_replace(struct json_copy *copy, struct json_member member, const char *members)
{
	struct json_edit edit = { member, copy->replacements.count, 0 };

	append(&copy->replacements, members, strlen(members));
	edit.until = copy->replacements.count;

	struct json_edit *place = vector_push(&copy->edits, edit);

	for (; place > copy->edits.items && place[-1].member.from > member.from; place--)
		place[0] = place[-1];
	*place = edit;
}

/* A member that was removed leaves a comma too many. */
static void append_kept(json_bytes *line, const char *text, size_t length)
{
	size_t skipped = length && *text == ',' && ends_in(line, "{,");

	line->count -= length && *text == '}' && ends_in(line, ",");
	append(line, text + skipped, length - skipped);
}

void json_copy_print(struct json_copy *copy, FILE *out)
{
	size_t done = 0;

	copy->line.count = 0;
	vector_for_each(&copy->edits, edit) {
		append_kept(&copy->line, copy->text.items + done, edit->member.from - done);
		append(&copy->line, copy->replacements.items + edit->from,
		       edit->until - edit->from);
		done = edit->member.until;
	}
	append_kept(&copy->line, copy->text.items + done, copy->text.count - done);
	append(&copy->line, ",\n", 2);
	fwrite_unlocked(copy->line.items, 1, copy->line.count, out);
}

void json_copy_free(struct json_copy *copy)
{
	free(copy->text.items);
	free(copy->replacements.items);
	free(copy->line.items);
	free(copy->edits.items);
}
