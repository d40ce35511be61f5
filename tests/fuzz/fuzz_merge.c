/* Traces through `commbpf merge`. What follows a form feed is a profile for --with. */
#include <string.h>

#include "formats/trace_reader.h"
#include "fuzz.h"
#include "merge/merge.h"

struct text {
	char *bytes;
	size_t size;
};

/* Has no bytes if the merge was refused. */
static struct text merged(const char *data, size_t size, const char *profile, size_t profile_size)
{
	struct selection selection = SELECT_ALL;
	struct text result = { NULL, 0 };
	char *path = as_file(data, size);
	struct merge merge;
	struct error error;

	if (size % 4 == 0)
		selection = (struct selection){ 863 * NS_PER_MS, 870 * NS_PER_MS, .comm = "a4ee" };
	if (merge_read(&merge, &path, 1, selection, &error) &&
	    (!profile ||
	     merge_read_profile(&merge, as_file(profile, profile_size), UNKNOWN, &error)) &&
	    merge_plan(&merge, &error)) {
		FILE *out = must(open_memstream(&result.bytes, &result.size));
		FILE *nowhere = must(fopen("/dev/null", "w"));

		require(merge_write(&merge, out, &error), "%s", error.text);
		merge_print(&merge, nowhere);
		fclose(nowhere);
		fclose(out);
		require_json(result.bytes, result.size);
	}
	merge_free(&merge);
	return result;
}

/* With a tab for each line's end, the same text takes no short cut past yajl. */
static void require_same_from_yajl(const char *data, size_t size, struct text expected)
{
	char *flat = must(calloc(size + 1, 1));

	for (size_t i = 0; i < size; i++)
		flat[i] = data[i] == '\n' ? '\t' : data[i];

	struct text again = merged(flat, size, NULL, 0);

	require(again.size == expected.size &&
			(!again.size || memcmp(again.bytes, expected.bytes, again.size) == 0),
		"the short cut reads it differently");
	free(again.bytes);
	free(flat);
}

static void ignore(void *context, struct event event)
{
	(void)context;
	(void)event;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *mark = size ? memchr(text, '\f', size) : NULL;
	struct text result = mark ? merged(text, mark - text, mark + 1, text + size - mark - 1)
				  : merged(text, size, NULL, 0);
	struct error error;

	if (!mark && size && *text == '[')
		require_same_from_yajl(text, size, result);
	if (!mark && result.bytes) {
		char *path = as_file(result.bytes, result.size);

		require(trace_read(&path, 1, (struct sink){ ignore, NULL }, &error), "%s",
			error.text);
	}
	free(result.bytes);
	return 0;
}
