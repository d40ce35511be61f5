/* Two summaries or traces, parted by a form feed, through all of `commbpf diff`. */
#include <string.h>

#include "formats/diff_formats.h"
#include "formats/diff_input.h"
#include "fuzz.h"

static void print_all(const struct diff *diff)
{
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	diff_print_json(diff, out);
	fflush(out);
	require_json(text, size);
	diff_print_text(diff, out);
	diff_print_junit(diff, out);
	diff_print_markdown(diff, out);
	fclose(out);
	for (size_t i = 0; i < size; i++)
		require((unsigned char)text[i] >= ' ' || text[i] == '\n',
			"byte %d would reach the terminal", text[i]);
	free(text);
}

static bool add_run(struct diff *diff, enum diff_side side, const uint8_t *data, size_t size)
{
	struct selection selection = SELECT_ALL;
	struct error error;

	selection.skip = *data == ' ';
	return diff_read_side(as_file(data, size), &selection, &diff->runs[side], &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	const uint8_t *end = data + size, *mark = memchr(data, '\f', size - 1);
	const uint8_t *second = mark ? mark + 1 : data;
	struct diff diff = { .paths = { diff_format("a"), diff_format("b") }, .fail_on = 0.1 };
	bool read = add_run(&diff, DIFF_BASE, data, (mark ?: end) - data) &&
		    add_run(&diff, DIFF_NEW, second, end - second);

	/* A third run brings in the spread between runs. */
	if (read && (size % 2 || add_run(&diff, DIFF_BASE, second, end - second))) {
		diff_compare(&diff);
		print_all(&diff);
		require(mark || diff.verdict == DIFF_SAME || diff.verdict == DIFF_UNUSABLE,
			"a run differs from itself");
	}
	diff_free(&diff);
	return 0;
}
