/* The NCCL profiler plugin that commbpf carries inside it. */
#ifndef CLI_PLUGIN_FILE_H
#define CLI_PLUGIN_FILE_H

#include <limits.h>

#include "util/base.h"

extern const char plugin_bytes[], plugin_bytes_end[];

struct lent_plugin {
	char path[PATH_MAX]; /* empty if the job has its own */
};

/* Puts it in a temporary file, and names that in the environment that a command will inherit. */
bool plugin_lend(struct lent_plugin *plugin, struct error *error);

void plugin_take_back(const struct lent_plugin *plugin);

#endif
