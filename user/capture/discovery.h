/* Finds the processes that use a library that commbpf can trace. */
#ifndef CAPTURE_DISCOVERY_H
#define CAPTURE_DISCOVERY_H

#include "libs/library.h"
#include "target/process.h"
#include "util/table.h"

/* A mapped file, examined once however many processes map it. */
struct library_file {
	const struct library *library; /* NULL if it is none of them */
	struct build *build;	       /* NULL if it cannot be traced */
	char *refusal;		       /* why not */
	int fd;			       /* with a build: the probes go into this very file */
};

struct library_use {
	const struct library_file *file;
	char *path;
};

struct target {
	pid_t pid;
	int pidfd;
	int world_rank;
	char *command;
	VECTOR(struct library_use) uses;
};

struct discovery {
	VECTOR(struct target) targets; /* in order of world rank */
	struct table files;
};

/* Fails unless each is a process. This needs no privilege. */
bool discovery_check_roots(const pid_list *roots, struct error *error);

/*
 * Searches the roots and their descendants. Fails if nothing can be traced; otherwise it says on
 * stderr what was left out. Call discovery_free() either way.
 */
bool discover(struct discovery *discovery, const pid_list *roots, enum detail detail,
	      struct error *error);
void discovery_free(struct discovery *discovery);

#endif
