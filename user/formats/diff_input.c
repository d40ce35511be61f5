#include "formats/diff_input.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/summary_formats.h"
#include "formats/summary_reader.h"
#include "formats/trace_reader.h"
#include "util/text.h"

typedef VECTOR(char *) path_list;

/* The files of one run. */
struct source {
	char *name;
	path_list paths;
	uint64_t lacking_comm; /* once read: one of which they hold only some ranks, or 0 */
};

static void free_paths(path_list *paths)
{
	vector_for_each(paths, path)
		free(*path);
	free(paths->items);
}

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

/* With `subdirectories`, those too. */
static bool list_directory(const char *directory, bool subdirectories, path_list *paths,
			   struct error *error)
{
	struct dirent **entries;
	int count = scandir(directory, &entries, NULL, versionsort);

	if (count < 0)
		return fail(error, "cannot open %s: %s", directory, strerror(errno));
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/";
		char *path = text_format("%s%s%s", directory, slash, name);

		if (*name != '.' &&
		    (is_directory(path) ? subdirectories : trace_is_file_name(entries[i])))
			vector_push(paths, path);
		else
			free(path);
		free(entries[i]);
	}
	free(entries);
	return true;
}

/* A trace goes through its summary's JSON, so that a stored summary cannot give another result. */
static bool restate(const struct summary *summary, struct diff_run *run, struct error *error)
{
	int fd = memfd_create("summary", MFD_CLOEXEC);

	if (fd < 0)
		return fail(error, "cannot make a temporary file: %s", strerror(errno));

	FILE *out = must(fdopen(fd, "w"));

	summary_print_json(summary, out);

	bool read = !fflush(out) && !lseek(fd, 0, SEEK_SET)
			    ? summary_read(dup(fd), run, error) == FILE_IS_SUMMARY
			    : fail(error, "cannot write a temporary file: %s", strerror(errno));

	fclose(out);
	return read;
}

static bool read_traces(struct source *source, const struct selection *selection,
			struct diff_run *run, struct error *error)
{
	struct summary summary = summary_new(*selection);
	bool read = trace_read(source->paths.items, source->paths.count,
			       (struct sink){ summary_add, &summary }, error);

	if (read) {
		summary_finish(&summary);
		source->lacking_comm = summary.extent.lacking_comm;
		read = restate(&summary, run, error);
	}
	summary_free(&summary);
	return read;
}

static void keep_members(struct diff_run *run, const char *members)
{
	size_t kept = 0;

	vector_for_each(&run->rows, row)
		if (row->members && strcmp(row->members, members) == 0)
			run->rows.items[kept++] = *row;
		else
			free(row->members);
	run->rows.count = kept;
	run->selection.comm = must(strdup(members));
}

/* A summary's rows have their members, and neither the times nor the order of their calls. */
static bool apply_selection(struct diff_run *run, const struct selection *wanted,
			    struct error *error)
{
	const struct selection *made = &run->selection;
	const char *option = NULL;

	if (run->problem)
		return true;
	if (wanted->comm && !made->comm && !wanted->comm[strspn(wanted->comm, "0123456789,:-")])
		keep_members(run, wanted->comm);
	if (wanted->comm && strcmp(wanted->comm, made->comm ?: "") != 0)
		option = "--comm";
	if (wanted->until_ns != INT64_MAX && wanted->until_ns != made->until_ns)
		option = "--until";
	if (wanted->from_ns && wanted->from_ns != made->from_ns)
		option = "--from";
	if (wanted->skip && wanted->skip != made->skip)
		option = "--skip";
	return !option || fail(error,
			       "%s is a summary that was not made with this %s, which cannot be "
			       "applied to it now; give its trace, or make it again with `commbpf "
			       "report --json %s ...`",
			       run->name, option, option);
}

static void check_not_empty(struct diff_run *run)
{
	const struct selection *selection = &run->selection;
	double unfinished = 0;

	vector_for_each(&run->rows, row)
		unfinished += row->unfinished;
	if (!run->rows.count && selection->comm)
		diff_run_reject(run,
				"nothing matches --comm %s; ids differ between runs, so give ranks "
				"as the summary shows them",
				selection->comm);
	if (!run->rows.count)
		diff_run_reject(run, "it holds no collective, send or receive%s",
				selection->skip || selection->from_ns ||
						selection->until_ns != INT64_MAX
					? " in the selection"
					: "");
	if (unfinished >= diff_run_calls(run))
		diff_run_reject(run, "none of its calls finished");
}

/* Leaves the run as it is if all the files are traces. */
static enum summary_file read_summary(const struct source *source, struct diff_run *run,
				      struct error *error)
{
	vector_for_each(&source->paths, path) {
		int fd = open(*path, O_RDONLY | O_CLOEXEC);

		if (fd < 0) {
			fail(error, "cannot open %s: %s", *path, strerror(errno));
			return FILE_IS_BAD;
		}

		enum summary_file file = summary_read(fd, run, error);

		if (file == FILE_IS_SUMMARY && !run->problem && source->paths.count > 1) {
			fail(error, "is a summary, which is a whole run, so it cannot share a "
				    "subdirectory with other files");
			file = FILE_IS_BAD;
		}
		if (file == FILE_IS_BAD)
			fail(error, "%s: %s", *path, error->text);
		if (file != FILE_IS_TRACE)
			return file;
	}
	return FILE_IS_TRACE;
}

static bool read_run(struct source *source, const struct selection *selection, diff_runs *runs,
		     struct error *error)
{
	struct diff_run *run = vector_push(runs, { .name = diff_format("%s", source->name) });

	if (!source->paths.count) {
		diff_run_reject(run, "it has no .json or .json.gz file");
		return true;
	}

	enum summary_file file = read_summary(source, run, error);

	if (file == FILE_IS_BAD ||
	    !(file == FILE_IS_TRACE ? read_traces(source, selection, run, error)
				    : apply_selection(run, selection, error)))
		return false;
	check_not_empty(run);
	return true;
}

/* A file is opened twice, first to see what it is, which a pipe does not allow. */
static FILE *copy_of_pipe(const char *path, struct error *error)
{
	FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	FILE *copy = in ? tmpfile() : NULL;
	char buffer[1 << 16];

	for (size_t bytes; copy && (bytes = fread(buffer, 1, sizeof(buffer), in));)
		fwrite(buffer, 1, bytes, copy);
	if (!copy || fflush(copy) || ferror(copy) || ferror(in)) {
		fail(error, "cannot copy %s to a temporary file: %s", path, strerror(errno));
		if (copy)
			fclose(copy);
		copy = NULL;
	}
	if (in && in != stdin)
		fclose(in);
	return copy;
}

static bool read_pipe(const char *path, const struct selection *selection, diff_runs *runs,
		      struct error *error)
{
	FILE *copy = copy_of_pipe(path, error);

	if (!copy)
		return false;

	char *alias = diff_format("/proc/self/fd/%d", fileno(copy));
	struct source source = { .name = strcmp(path, "-") == 0 ? "stdin" : (char *)path,
				 .paths = { &alias, 1, 1 } };
	bool read = read_run(&source, selection, runs, error);

	if (!read && strncmp(error->text, alias, strlen(alias)) == 0)
		fail(error, "%s%s", source.name, error->text + strlen(alias));
	free(alias);
	fclose(copy);
	return read;
}

static bool read_file(char *path, const struct selection *selection, diff_runs *runs,
		      uint64_t *lacking_comm, struct error *error)
{
	struct source source = { .name = path, .paths = { &path, 1, 1 } };
	bool read = read_run(&source, selection, runs, error);

	*lacking_comm = source.lacking_comm;
	return read;
}

static bool read_subdirectory(char *path, const struct selection *selection, diff_runs *runs,
			      struct error *error)
{
	struct source source = { .name = path };
	bool read = list_directory(path, false, &source.paths, error) &&
		    read_run(&source, selection, runs, error);

	free_paths(&source.paths);
	return read;
}

/* A trace that lacks some of a communicator's ranks is set aside, with those that do the same. */
static bool read_entry(char *path, const struct selection *selection, diff_runs *runs,
		       struct table *nodes, struct error *error)
{
	uint64_t comm;

	if (is_directory(path))
		return read_subdirectory(path, selection, runs, error);
	if (!read_file(path, selection, runs, &comm, error))
		return false;
	if (comm) {
		diff_run_free(&runs->items[--runs->count]);
		vector_push((path_list *)table_obtain(nodes, &comm, sizeof(path_list)), path);
	}
	return true;
}

static bool read_directory(const char *directory, const struct selection *selection,
			   diff_runs *runs, struct error *error)
{
	struct table nodes = TABLE_OF(uint64_t);
	path_list entries = { 0 }, *paths;
	bool read = list_directory(directory, true, &entries, error);

	if (read && !entries.count)
		read = read_run(&(struct source){ .name = (char *)directory }, selection, runs,
				error);
	vector_for_each(&entries, path)
		read = read && read_entry(*path, selection, runs, &nodes, error);
	table_for_each(&nodes, paths) {
		struct source source = { .paths = *paths };

		source.name = paths->count > 1 ? diff_format("%s and %zu more", paths->items[0],
							     paths->count - 1)
					       : diff_format("%s", paths->items[0]);
		read = read && read_run(&source, selection, runs, error);
		free(source.name);
		free(paths->items);
	}
	table_clear(&nodes, free);
	free_paths(&entries);
	return read;
}

bool diff_read_side(const char *path, const struct selection *selection, diff_runs *runs,
		    struct error *error)
{
	struct stat status;

	if (strcmp(path, "-") == 0)
		return read_pipe(path, selection, runs, error);
	if (stat(path, &status))
		return fail(error, "cannot open %s: %s", path, strerror(errno));
	if (S_ISDIR(status.st_mode))
		return read_directory(path, selection, runs, error);
	if (!S_ISREG(status.st_mode))
		return read_pipe(path, selection, runs, error);
	return read_file((char *)path, selection, runs, &(uint64_t){ 0 }, error);
}

/* Windows may differ, as their calls are compared as proportions, and so may two runs' ids. */
static bool leaves_out_more(const struct diff_run *run, const struct diff_run *other,
			    struct error *error)
{
	const struct selection *made = &run->selection;

	if (made->skip > other->selection.skip)
		return !fail(error,
			     "%s was made with --skip %zu and %s was not; give the same to both",
			     run->name, made->skip, other->name);
	if (made->comm && !other->selection.comm)
		return !fail(error, "%s was made with --comm %s and %s was not; give it to both",
			     run->name, made->comm, other->name);
	return false;
}

bool diff_check_selections(const diff_runs *base, const diff_runs *new, struct error *error)
{
	const struct diff_run *first = NULL;

	for (size_t i = 0; i < base->count + new->count; i++) {
		const struct diff_run *run =
			i < base->count ? &base->items[i] : &new->items[i - base->count];

		if (run->problem)
			continue;
		first = first ?: run;
		if (leaves_out_more(run, first, error) || leaves_out_more(first, run, error))
			return false;
	}
	return true;
}
