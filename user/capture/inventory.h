/* Which of a process's mapped files are libraries that commbpf knows. Each is examined once. */
#ifndef CAPTURE_INVENTORY_H
#define CAPTURE_INVENTORY_H

#include "libs/library.h"
#include "target/process.h"
#include "util/table.h"

/* One library in one file. */
struct library_file {
	const struct library *library; /* NULL if examining it failed before that was known */
	struct build *build;	       /* NULL if it cannot be traced */
	char *refusal;		       /* why not */
	bool mentioned;		       /* for the caller, so that it warns of a file once */
};

struct library_use {
	struct library_file *file;
	char *path; /* cleaned */
	uint64_t device, inode, code_base;
	int fd; /* the probes go into this very file */
};

typedef VECTOR(struct library_use) use_list;

struct inventory {
	struct request request;
	struct table files;
};

struct inventory inventory_new(struct request request);

/*
 * Appends the process's libraries, refused ones too. Returns 0, or the errno for which some file
 * could not be looked at. ENOENT means that the mappings changed meanwhile.
 */
int inventory_list(struct inventory *inventory, const struct process *process, use_list *uses);

void use_list_free(use_list *uses);
void inventory_free(struct inventory *inventory);

#endif
