#include "formats/export_output.h"

#include <ctype.h>
#include <errno.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct export_name export_name_of(const char *prefix, const char *host, const char *between,
				  int pid, const char *ending)
{
	struct export_name name = { .ending = ending };
	char digits[16] = "unknown";

	if (pid >= 0)
		snprintf(digits, sizeof(digits), "%d", pid);
	snprintf(name.stem, sizeof(name.stem), "%s%.64s%s%s", prefix, *host ? host : "unknown",
		 between, digits);
	return name;
}

struct export_output export_output_new(const char *path)
{
	return (struct export_output){ .path = path,
				       .row = must(yajl_gen_alloc(NULL)),
				       .uses = TABLE_OF(uint64_t) };
}

/* Unlike a plain stream, this keeps the cause of the first failure, and stops there. */
static ssize_t write_all(void *context, const char *data, size_t bytes)
{
	struct export_output *output = context;

	for (size_t done = 0; done < bytes && !output->failure;) {
		ssize_t written = write(output->file.fd, data + done, bytes - done);

		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			output->failure = errno;
	}
	return bytes;
}

static bool begin(struct export_output *output, const char *pattern, struct error *error)
{
	if (!output_open(&output->file, pattern, false, error) ||
	    !output_begin(&output->file, error))
		return false;
	output->stream =
		must(fopencookie(output, "w", (cookie_io_functions_t){ .write = write_all }));
	__fsetlocking(output->stream, FSETLOCKING_BYCALLER);
	return true;
}

bool export_begin(struct export_output *output, struct error *error)
{
	return begin(output, output->path, error);
}

/* The result is one name, which is not hidden and does not pass for an option. */
static void make_harmless(char *stem)
{
	for (char *at = stem; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == stem || !strchr(".-", *at)))
			*at = '_';
}

bool export_begin_in(struct export_output *output, struct export_name name, struct error *error)
{
	char *pattern = NULL;

	if (!output->files && !output_make_directory(output->path, error))
		return false;
	make_harmless(name.stem);

	unsigned *uses =
		table_obtain(&output->uses, &(uint64_t){ hash_text(name.stem) }, sizeof(*uses));
	unsigned number = ++*uses > 1 ? *uses : 0;

	/* With no precision, zero prints as nothing. */
	if (asprintf(&pattern, "%s/%s%s%.0u%s", output->path, name.stem, number ? "~" : "", number,
		     name.ending) < 0)
		pattern = NULL;

	bool begun = begin(output, must(pattern), error);

	free(pattern);
	return begun;
}

yajl_gen export_row_begin(struct export_output *output)
{
	json_open_object(output->row, NULL);
	return output->row;
}

/* One write for a row is much faster than json_new()'s for each token. */
void export_row_finish(struct export_output *output)
{
	const unsigned char *text;
	size_t bytes;

	json_close_object(output->row);
	yajl_gen_reset(output->row, "\n");
	yajl_gen_get_buf(output->row, &text, &bytes);
	fwrite(text, 1, bytes, output->stream);
	yajl_gen_clear(output->row);
}

bool export_finish(struct export_output *output, struct error *error)
{
	fclose(output->stream);
	output->stream = NULL;
	if (output->failure) {
		output_abandon(&output->file);
		return output_fail(&output->file, output->failure, error);
	}

	bool finished = output_finish(&output->file, error);

	output->files++;
	output_free(&output->file);
	return finished;
}

void export_output_free(struct export_output *output)
{
	output_free(&output->file);
	yajl_gen_free(output->row);
	table_clear(&output->uses, free);
}
