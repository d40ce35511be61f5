/*
 * Follows processes and their descendants as they start, load code, exec and exit. It polls /proc,
 * which places nothing in them and needs no hook in the rest of the node.
 */
#ifndef TARGET_FAMILY_H
#define TARGET_FAMILY_H

#include "target/process.h"
#include "util/table.h"

enum { FAMILY_HISTORY = 32 };

struct relative {
	struct process process;
	struct process_stat stat;
	void *data; /* the observer's */

	/* Whatever it has loaded since it was last reported, it had not at this monotonic time. */
	int64_t unchanged_ns;
	int64_t changed_ns;
	uint64_t code_kib;
	bool unreported;
};

struct family_observer {
	/* It is new, or has loaded code. Return false to be called again at the next scan. */
	bool (*on_change)(void *context, struct relative *relative);
	/* It has exited, or has called exec and will be reported as changed. */
	void (*on_end)(void *context, struct relative *relative, bool exited);
	void *context;
};

struct family {
	struct family_observer observer;
	bool everyone;
	struct table members; /* relatives by pid */
	int load_average;     /* the file that gives the newest pid */
	pid_t newest_pids[FAMILY_HISTORY];
	size_t scans;
};

/* With no roots, it takes in every process. Call family_free() even if it fails. */
bool family_open(struct family *family, const pid_list *roots, struct family_observer observer,
		 struct error *error);

/* Reports what has happened since the last scan; the first reports every member as changed. */
void family_scan(struct family *family);

/* Does so at once for one process that is known to belong. Returns NULL if it has gone. */
struct relative *family_visit(struct family *family, pid_t pid);

const struct relative *family_find(const struct family *family, pid_t pid);

void family_free(struct family *family);

#endif
