/* What this kernel, these privileges and a job's libraries allow. It places no probe. */
#ifndef CAPTURE_CHECKUP_H
#define CAPTURE_CHECKUP_H

#include "libs/library.h"
#include "target/process.h"

enum verdict { VERDICT_OK, VERDICT_LIMITED, VERDICT_MISSING, VERDICT_UNKNOWN };

struct check {
	const char *area, *name;
	enum verdict verdict;
	char *note; /* unless it is ok: the effect and the remedy */
};

/* One file, and the processes that have it mapped. */
struct library_check {
	const char *name;
	char *path;
	pid_list pids;
	struct build *build; /* NULL if it cannot be traced */
	char *note;	     /* NULL if it allows every detail */
};

struct checkup {
	char release[65];
	const char *mechanism; /* "uprobe_multi", "classic", or NULL if there is none or it is
				  unknown */
	VECTOR(struct check) checks;
	VECTOR(struct library_check) libraries;
	bool ready; /* a capture would start */
};

/* With no roots, only the kernel and the privileges are checked. Free it even if this fails. */
bool checkup_run(struct checkup *checkup, const pid_list *roots, struct error *error);
void checkup_free(struct checkup *checkup);

#endif
