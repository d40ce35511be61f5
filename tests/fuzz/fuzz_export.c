/* A stored trace, through every format of `commbpf export`. */
#include <glob.h>
#include <string.h>

#include "formats/export.h"
#include "fuzz.h"

typedef bool exporter(struct export_input *, struct export_output *, struct error *);

static void check_and_remove(const char *path, exporter *write)
{
	FILE *file = must(fopen(path, "r"));
	char *text = NULL;
	size_t room = 0;
	int separator = write == export_nccl_plugin ? '\0' : '\n';

	for (ssize_t size; (size = getdelim(&text, &room, separator, file)) > 0;)
		if (write != export_armci_profile)
			require_json(text, size);
	free(text);
	fclose(file);
	unlink(path);
}

static void check_format(struct export_input *input, exporter *write)
{
	char directory[] = "/tmp/commbpf-fuzz-XXXXXX", path[sizeof(directory) + 8];
	struct error error;
	glob_t found = { 0 };

	snprintf(path, sizeof(path), "%s%s", (char *)must(mkdtemp(directory)),
		 write == export_ndjson ? "/rows" : "");

	struct export_output output = export_output_new(path);

	require(write(input, &output, &error) || strstr(error.text, "nothing to export"), "%s",
		error.text);
	snprintf(path, sizeof(path), "%s/*", directory);
	glob(path, 0, NULL, &found);
	require(found.gl_pathc == output.files, "a file is not where it belongs");
	for (size_t i = 0; i < found.gl_pathc; i++)
		check_and_remove(found.gl_pathv[i], write);
	globfree(&found);
	export_output_free(&output);
	rmdir(directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static exporter *const formats[] = { export_nccl_plugin, export_armci_profile,
					     export_inspector, export_ndjson };
	struct selection selection = SELECT_ALL;
	char *path = as_file(data, size);
	struct export_input input;
	struct error error;

	selection.comm = size % 4 ? NULL : "a4ee";
	if (export_input_read(&input, &path, 1, selection, &error))
		for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
			check_format(&input, formats[i]);
	export_input_free(&input);
	return 0;
}
