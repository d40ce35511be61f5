/* What commbpf needs from each library that it can trace. */
#ifndef LIBS_LIBRARY_H
#define LIBS_LIBRARY_H

#include "epilogue.h"
#include "libs/source.h"
#include "target/landmarks.h"

enum { MOST_SITES = 2048 };

struct probe_site {
	uint64_t file_offset;
	uint16_t kind;	/* the library's own numbering, which its probes find in the cookie */
	uint8_t detail; /* the least that needs it */
	bool is_stepped;
	union epilogue epilogue; /* of an exit */
};

/*
 * One file of a library, examined. A library extends this with members after it. Examining is
 * done in another process, so none of it may be a pointer.
 */
struct build {
	char version[WORD_BYTES]; /* or "" */
	char basis[WORD_BYTES];	  /* of its layouts: "dwarf", "debug_file", "table" or "code" */
	enum detail detail;	  /* the most that it allows, up to what was asked */
	bool calls_only;	  /* less than any detail */
	char limitation[256];	  /* if it allows less than was asked: the cause and the remedy */
	char note[256];		  /* for the summary: what this library's spans leave out, or "" */
	char untimed[256];	  /* the functions that can end where no probe can go */
	size_t site_count;
	struct probe_site sites[MOST_SITES];
	struct landmarks landmarks; /* for reading its state */
};

static inline const char *build_detail_name(const struct build *build)
{
	return build->calls_only ? DETAIL_CALLS : detail_names[build->detail];
}

/* Returns false if the build is full or the file has no such address. */
bool build_add_site(struct build *build, const struct binary *binary, uint64_t address,
		    uint16_t kind, enum detail detail);

struct sampled {
	size_t reads;
	int64_t changed_ns; /* when something that is sampled last began or ended, or 0 */
};

struct bpf_object;
struct reading;
struct memory;

struct library {
	const char *name;
	const char *title; /* as people write it */

	/*
	 * Set for a companion: further probes for that library, such as those of its start-up,
	 * which can lie in other files. It is placed only beside the library, and is not shown
	 * apart.
	 */
	const struct library *companion_of;
	bool is_for_startup;

	/* The BPF object: a program `probe`, the maps of tap.bpf.h and a map `layouts`. */
	const void *(*probes)(size_t *bytes);

	/* Whether the file holds the library. It may hold others too. */
	bool (*is_in)(const struct binary *binary);

	/* Fills in a zeroed build of `build_bytes`. Fails if nothing of it can be traced. */
	bool (*examine)(const struct binary *binary, enum detail detail, struct build *build,
			struct error *error);
	size_t build_bytes;
	size_t layout_offset; /* in the build, of the value for the `layouts` map */

	/* These three are optional. A library that is not wanted is neither looked for nor loaded.
	 */
	bool (*is_wanted)(const struct request *request);
	/* Completes an examined build with the rest of what was asked. */
	void (*apply)(const struct request *request, struct build *build);
	/* Fills the BPF object's own maps from the build's open file, before each attach. */
	void (*upload)(struct build *build, int file, const struct bpf_object *object);

	/* Fails, with the remedy, if the process cannot give times from its GPU. Optional. */
	bool (*check_gpu_time)(const struct build *build, const struct memory *memory,
			       uint64_t code_base, struct error *error);
	const char *gpu_time_advice; /* for a capture that passed that check, yet got no time */

	/* Adds what memory and stacks show, with no probe. Optional. */
	void (*read_state)(struct reading *reading);

	/* A decoder turns one process's records into spans. It needs no privilege. */
	void *(*decoder_new)(const struct build *build, struct source *source);
	/* Returns false if the record shows no progress, as one from a polling loop would. */
	bool (*decode)(void *decoder, const struct record_header *record, size_t bytes);
	/* Called several times a second, once all the records so far have been decoded. Optional.
	 */
	void (*tick)(void *decoder, int64_t now_ns);
	/* At DETAIL_PROXY, reads how far the open spans have got. Optional. */
	struct sampled (*sample)(void *decoder, const struct memory *memory);
	/* Delivers every open span and forgets it. */
	void (*cut)(void *decoder, struct cut cut);
	/* No more records of DETAIL_STEP will come. Without this, that is taken as a loss. */
	void (*drop_steps)(void *decoder);
	/* Only after a cut. */
	void (*decoder_free)(void *decoder);
};

static inline bool library_is_wanted(const struct library *library, const struct request *request)
{
	return !library->is_wanted || library->is_wanted(request);
}

extern const struct library *const libraries[];
extern const size_t library_count;

#endif
