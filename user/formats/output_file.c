#include "formats/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "util/caller.h"
#include "util/host.h"

enum { BUFFER_BYTES = 64 << 10 };

static char *expand_host(const char *pattern)
{
	char *name;
	size_t length;
	FILE *out = must(open_memstream(&name, &length));

	for (const char *mark; (mark = strstr(pattern, "%h")); pattern = mark + 2)
		fprintf(out, "%.*s%s", (int)(mark - pattern), pattern, host_name().text);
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

/* Counts from `number`, where 0 stands for none. */
static int create_numbered(struct output_file *output, const char *pattern, int number)
{
	const char *base = strrchr(pattern, '/') ?: pattern;
	const char *ending = strstr(base, ".json") ?: strrchr(base, '.') ?: strchr(base, '\0');
	int fd;

	do {
		char numbered[PATH_MAX];

		/* With no precision, zero prints as nothing. */
		snprintf(numbered, sizeof(numbered), "%.*s%s%.0d%s", (int)(ending - pattern),
			 pattern, number ? "-" : "", number, ending);
		fd = create(output, numbered);
	} while (fd < 0 && errno == EEXIST && ++number < INT_MAX);
	return fd;
}

static int open_named(struct output_file *output, const char *pattern)
{
	int fd = create(output, pattern);

	if (fd < 0 && errno == EEXIST)
		fd = open(output->name, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
	return fd;
}

bool output_fail(const struct output_file *output, int cause, struct error *error)
{
	if (caller_name() && (cause == EACCES || cause == EPERM))
		return fail(error,
			    "cannot write to %s as %s, who ran sudo: %s; give another place, "
			    "or unset SUDO_UID to write as root",
			    output->name, caller_name(), strerror(cause));
	return fail(error, "cannot write to %s: %s; give another place", output->name,
		    strerror(cause));
}

bool output_open(struct output_file *output, const char *pattern, bool numbered,
		 struct error *error)
{
	char stamped[64];
	struct stat status;

	*output = (struct output_file){ .fd = -1 };
	if (pattern && strcmp(pattern, "-") == 0) {
		output->name = must(strdup("stdout"));
		output->fd = dup(STDOUT_FILENO);
		return output->fd >= 0 || output_fail(output, errno, error);
	}
	strftime(stamped, sizeof(stamped), "commbpf-%%h-%Y%m%d-%H%M%S.json",
		 localtime(&(time_t){ time(NULL) }));
	caller_become();
	output->fd = numbered || !pattern ? create_numbered(output, pattern ?: stamped, numbered)
					  : open_named(output, pattern);
	caller_return();
	if (output->fd < 0)
		return output_fail(output, errno, error);
	output->regular = !fstat(output->fd, &status) && S_ISREG(status.st_mode);
	return true;
}

bool output_make_directory(const char *pattern, struct error *error)
{
	struct output_file directory = { .name = expand_host(pattern) };

	caller_become();

	bool made = !mkdir(directory.name, 0777) || errno == EEXIST;

	caller_return();
	made = made || output_fail(&directory, errno, error);
	free(directory.name);
	return made;
}

bool output_begin(const struct output_file *output, struct error *error)
{
	return !output->regular || !ftruncate(output->fd, 0) || output_fail(output, errno, error);
}

/* Closes `to`. */
static bool deflate_file(const char *path, int to)
{
	char buffer[BUFFER_BYTES];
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
static bool compress_in_place(const char *name)
{
	char path[PATH_MAX], temporary[PATH_MAX + 8];

	if (!realpath(name, path))
		return false;
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);

	int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return false;
	if (deflate_file(path, fd) && !rename(temporary, path))
		return true;

	int cause = errno;

	unlink(temporary);
	errno = cause;
	return false;
}

bool output_finish(struct output_file *output, struct error *error)
{
	/* A network file system may report a failure only here. */
	bool written = !close(output->fd) || output_fail(output, errno, error);

	output->fd = -1;
	if (!written || !output->regular || fnmatch("*.gz", output->name, 0) != 0)
		return written;

	caller_become();
	written = compress_in_place(output->name) ||
		  fail(error, "cannot compress %s: %s; it holds the whole trace, uncompressed",
		       output->name, strerror(errno));
	caller_return();
	return written;
}

void output_abandon(const struct output_file *output)
{
	if (!output->created)
		return;
	caller_become();
	unlink(output->name);
	caller_return();
}

void output_free(struct output_file *output)
{
	if (output->name && output->fd >= 0)
		close(output->fd);
	free(output->name);
	*output = (struct output_file){ .fd = -1 };
}

FILE *output_open_stream(struct output_file *output, const char *pattern, struct error *error)
{
	FILE *stream = NULL;

	if (output_open(output, pattern, false, error) && output_begin(output, error) &&
	    !(stream = fdopen(dup(output->fd), "w")))
		output_fail(output, errno, error);
	if (!stream)
		output_free(output);
	return stream;
}

bool output_close_stream(struct output_file *output, FILE *stream, struct error *error)
{
	bool failed = ferror(stream);
	bool done = fclose(stream) || failed ? output_fail(output, errno, error)
					     : output_finish(output, error);

	output_free(output);
	return done;
}
