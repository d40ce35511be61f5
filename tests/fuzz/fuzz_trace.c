/* A stored trace, through all that `commbpf report` does with it. */
#include "formats/summary_formats.h"
#include "formats/trace_reader.h"
#include "fuzz.h"

static void print_both(const struct summary *summary)
{
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	summary_print_json(summary, out);
	fflush(out);
	require_json(text, size);
	summary_print_text(summary, out);
	fclose(out);
	for (size_t i = 0; i < size; i++)
		require((unsigned char)text[i] >= ' ' || text[i] == '\n',
			"byte %d would reach the terminal", text[i]);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct summary summary = summary_new(SELECT_ALL);
	char *path = as_file(data, size);
	struct error error;

	if (trace_read(&path, 1, (struct sink){ summary_add, &summary }, &error)) {
		summary_finish(&summary);
		print_both(&summary);
	}
	summary_free(&summary);
	return 0;
}
