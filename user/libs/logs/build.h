/* What is known of one file's logger. A library whose lines are recovered extends this. */
#ifndef LIBS_LOGS_BUILD_H
#define LIBS_LOGS_BUILD_H

#include "libs/library.h"
#include "libs/logs/names.h"

struct log_build {
	struct build base;
	struct log_layout layout;
	enum log_dialect dialect;
	uint64_t constants_offset; /* in the file */
};

struct logger {
	enum log_dialect dialect;
	const char *function;
	enum log_signature signature;
	const char *quiet; /* the variable of log_layout.has_quiet, or NULL */
};

bool log_examine(const struct binary *binary, const struct logger *logger, struct log_build *build,
		 struct error *error);

/* `usual` names the subsystems that the library prints by default. */
void log_select(struct log_build *build, const struct log_request *request, const char *usual);

/* For struct library. */
const void *log_probes(size_t *bytes);
bool log_is_wanted(const struct request *request);
void log_upload(struct build *base, int file, const struct bpf_object *object);

#endif
