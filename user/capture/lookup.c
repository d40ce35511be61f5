#include "capture/lookup.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model/trace.h"
#include "target/location.h"
#include "util/confine.h"
#include "util/pretend.h"
#include "util/text.h"

enum { MOST_CPU_S = 10, START_PATIENCE_MS = 100 };

/* Symbols are given first, so that they are kept if the lines take too long or crash it. */
enum stage { STAGE_NOTHING, STAGE_SYMBOLS, STAGE_LINES };

/* In memory that the child shares. */
struct answers {
	atomic_uint stage;
	struct location locations[]; /* all of them for one stage, then for the next */
};

static size_t answers_bytes(const struct lookup *lookup)
{
	return sizeof(struct answers) +
	       STAGE_LINES * lookup->offsets.count * sizeof(struct location);
}

static struct location *locations_at(const struct lookup *lookup, enum stage stage)
{
	return lookup->answers->locations + (stage - STAGE_SYMBOLS) * lookup->offsets.count;
}

static void look_up(const struct lookup *lookup, int root, const char *path)
{
	struct location *named = locations_at(lookup, STAGE_SYMBOLS);
	struct location *placed = locations_at(lookup, STAGE_LINES);
	size_t count = lookup->offsets.count;
	struct binary binary;

	confine((int[]){ lookup->file->fd, root }, 2, MOST_CPU_S);
	if (!binary_open(&binary, "/proc/self/fd/0"))
		return;
	binary_add_debug_file_under(&binary, "/proc/self/fd/1", path);
	confine_leave_root();
	/* libdw would open the further files that DWARF names, and under the wrong root. */
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 });

	for (size_t i = 0; i < count; i++)
		named[i].offset = lookup->offsets.items[i];
	location_add_symbols(&binary, named, count);
	lookup->answers->stage = STAGE_SYMBOLS;
	while (pretending("endless-dwarf"))
		pause();
	memcpy(placed, named, count * sizeof(*named));
	location_add_lines(&binary, placed, count);
	lookup->answers->stage = STAGE_LINES;
}

static int compare_offsets(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static void sort_and_thin(offset_list *offsets)
{
	size_t kept = 0;

	qsort(offsets->items, offsets->count, sizeof(*offsets->items), compare_offsets);
	vector_for_each(offsets, offset)
		if (!kept || offsets->items[kept - 1] != *offset)
			offsets->items[kept++] = *offset;
	offsets->count = kept;
}

void lookup_start(struct lookup *lookup, struct code_file *file, int root, const char *path,
		  offset_list offsets)
{
	int started[2];

	sort_and_thin(&offsets);
	*lookup = (struct lookup){ code_file_hold(file), offsets, .child = -1 };
	lookup->answers = mmap(NULL, answers_bytes(lookup), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (lookup->answers == MAP_FAILED)
		lookup->answers = NULL;
	if (!lookup->answers || pipe2(started, O_CLOEXEC))
		return;
	lookup->child = fork();
	if (!lookup->child) {
		look_up(lookup, root, path);
		_exit(EXIT_SUCCESS);
	}
	/* Until it has closed its copies of the links, closing ours would not remove the probes. */
	close(started[1]);
	poll(&(struct pollfd){ started[0], POLLIN, 0 }, 1, START_PATIENCE_MS);
	close(started[0]);
}

bool lookup_is_over(struct lookup *lookup)
{
	if (lookup->child > 0 && waitpid(lookup->child, NULL, WNOHANG) == lookup->child)
		lookup->child = -1;
	return lookup->child < 0;
}

static struct place *place_of(const struct location *location)
{
	size_t symbol_length = strnlen(location->symbol, sizeof(location->symbol));
	size_t file_length = strnlen(location->file, sizeof(location->file));
	struct place *place = must(malloc(sizeof(*place) + symbol_length + file_length + 2));

	place->symbol = text_copy(place->text, symbol_length + 1, location->symbol, symbol_length);
	place->file = text_copy(place->text + symbol_length + 1, file_length + 1, location->file,
				file_length);
	place->line = file_length && location->line > 0 ? location->line : UNKNOWN;
	return place;
}

bool lookup_take_answers(const struct lookup *lookup, bool even_if_partial)
{
	static const struct location nowhere;
	enum stage stage = lookup->answers ? lookup->answers->stage : STAGE_NOTHING;
	bool has_any = stage == STAGE_SYMBOLS || stage == STAGE_LINES;

	if (stage != STAGE_LINES && !even_if_partial)
		return false;
	for (size_t i = 0; i < lookup->offsets.count; i++)
		if (!table_get(&lookup->file->known, &lookup->offsets.items[i]))
			table_put(&lookup->file->known, &lookup->offsets.items[i],
				  place_of(has_any ? &locations_at(lookup, stage)[i] : &nowhere));
	return true;
}

void lookup_kill(const struct lookup *lookup)
{
	if (lookup->child > 0)
		kill(lookup->child, SIGKILL);
}

void lookup_free(struct lookup *lookup)
{
	if (lookup->answers)
		munmap(lookup->answers, answers_bytes(lookup));
	code_file_release(lookup->file);
	free(lookup->offsets.items);
	*lookup = (struct lookup){ 0 };
}
