/* What commbpf needs from each library that it can trace. */
#ifndef LIBS_LIBRARY_H
#define LIBS_LIBRARY_H

#include "libs/source.h"
#include "target/binary.h"

struct probe_site {
	uint64_t file_offset;
	uint8_t kind; /* the library's own numbering, which its probes find in the cookie */
};

/* One file of a library, examined. A library may extend this with members after it. */
struct build {
	char version[WORD_BYTES];
	VECTOR(struct probe_site) sites;
	const void *layout; /* the value for the probes' `layouts` map */
};

struct library {
	const char *name;
	const char *title;  /* as people write it */
	const char *marker; /* a symbol that only this library defines */

	/* The BPF object: a program `probe`, the maps of tap.bpf.h and a map `layouts`. */
	const void *(*probes)(size_t *bytes);

	/* Returns NULL if the build cannot be traced at this detail. Use build_free(). */
	struct build *(*examine)(const struct binary *binary, enum detail detail,
				 struct error *error);

	/* A decoder turns one process's records into spans. It needs no privilege. */
	void *(*decoder_new)(const struct build *build, struct source *source);
	void (*decode)(void *decoder, const struct record_header *record, size_t bytes);
	/* Called several times a second, once all the records so far have been decoded. */
	void (*tick)(void *decoder, int64_t now_ns);
	/* Delivers every open span and forgets it. */
	void (*cut)(void *decoder, struct cut cut);
	/* Only after a cut. */
	void (*decoder_free)(void *decoder);
};

extern const struct library *const libraries[];
extern const size_t library_count;

void build_free(struct build *build);

#endif
