#include "formats/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "util/caller.h"

enum { BUFFER_BYTES = 256 << 10, NAMES_TO_TRY = 100 };

static char *expand_host(const char *pattern)
{
	struct utsname system;
	char *name;
	size_t length;
	FILE *out = must(open_memstream(&name, &length));

	uname(&system);
	for (const char *mark; (mark = strstr(pattern, "%h")); pattern = mark + 2)
		fprintf(out, "%.*s%s", (int)(mark - pattern), pattern, system.nodename);
	fputs(pattern, out);
	fclose(out);
	return must(name);
}

static int create(struct output_file *output, const char *pattern)
{
	free(output->name);
	output->name = expand_host(pattern);

	int fd = open(output->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	output->created = fd >= 0;
	return fd;
}

static int create_default(struct output_file *output)
{
	char stamp[32], pattern[64], suffix[16] = "";
	int fd = -1;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime(&(time_t){ time(NULL) }));
	for (int tries = 1; tries <= NAMES_TO_TRY; tries++) {
		snprintf(pattern, sizeof(pattern), "commbpf-%%h-%s%s.json", stamp, suffix);
		fd = create(output, pattern);
		if (fd >= 0 || errno != EEXIST)
			break;
		snprintf(suffix, sizeof(suffix), "-%d", tries + 1);
	}
	return fd;
}

static int open_named(struct output_file *output, const char *pattern)
{
	int fd = create(output, pattern);

	if (fd < 0 && errno == EEXIST)
		fd = open(output->name, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
	return fd;
}

static bool fail_to_write(const struct output_file *output, struct error *error)
{
	return fail(error, "cannot write to %s: %s; give another place with -o", output->name,
		    strerror(errno));
}

bool output_open(struct output_file *output, const char *pattern, struct error *error)
{
	struct stat status;
	int fd;

	*output = (struct output_file){ 0 };
	if (pattern && strcmp(pattern, "-") == 0) {
		output->name = must(strdup("stdout"));
		fd = dup(STDOUT_FILENO);
	} else {
		caller_become();
		fd = pattern ? open_named(output, pattern) : create_default(output);
		caller_return();
		output->regular = fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode);
	}
	output->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (!output->stream)
		return fail_to_write(output, error);
	output->buffer = must(malloc(BUFFER_BYTES));
	setvbuf(output->stream, output->buffer, _IOFBF, BUFFER_BYTES);
	return true;
}

bool output_begin(struct output_file *output, struct error *error)
{
	return !output->regular || !ftruncate(fileno(output->stream), 0) ||
	       fail_to_write(output, error);
}

bool output_flush(struct output_file *output, struct error *error)
{
	if (fflush(output->stream))
		return fail_to_write(output, error);
	return !ferror(output->stream) ||
	       fail(error, "a write to %s failed; give another place with -o", output->name);
}

/* Closes `to`. */
static bool deflate_file(const char *path, int to, char *buffer)
{
	gzFile packed = must(gzdopen(to, "w3"));
	int from = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	ssize_t bytes = -1;

	if (from >= 0 && !fstat(from, &status) && !fchmod(to, status.st_mode & 0777))
		while ((bytes = read(from, buffer, BUFFER_BYTES)) > 0 &&
		       gzwrite(packed, buffer, bytes) == bytes)
			;
	if (from >= 0)
		close(from);
	return gzclose(packed) == Z_OK && bytes == 0;
}

/* The plain trace stays in place until the compressed one is whole. */
static bool compress_in_place(const char *name, char *buffer)
{
	char path[PATH_MAX], temporary[PATH_MAX + 8];

	if (!realpath(name, path))
		return false;
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);

	int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return false;
	if (deflate_file(path, fd, buffer) && !rename(temporary, path))
		return true;

	int cause = errno;

	unlink(temporary);
	errno = cause;
	return false;
}

bool output_finish(struct output_file *output, struct error *error)
{
	bool written = output_flush(output, error);

	/* A network file system may report a failure only here. */
	if (fclose(output->stream) && written)
		written = fail_to_write(output, error);
	output->stream = NULL;
	if (!written || !output->regular || fnmatch("*.gz", output->name, 0) != 0)
		return written;

	caller_become();
	written = compress_in_place(output->name, output->buffer) ||
		  fail(error, "cannot compress %s: %s; it holds the whole trace, uncompressed",
		       output->name, strerror(errno));
	caller_return();
	return written;
}

void output_abandon(struct output_file *output)
{
	if (!output->created)
		return;
	caller_become();
	unlink(output->name);
	caller_return();
}

void output_free(struct output_file *output)
{
	if (output->stream)
		fclose(output->stream);
	free(output->buffer);
	free(output->name);
}
