/* The NCCL profiler plugin that commbpf carries inside it. */
#ifndef CLI_PLUGIN_FILE_H
#define CLI_PLUGIN_FILE_H

#include "util/base.h"

/* Replaces the file in one step, as writing over it would crash a job that has it mapped. */
bool plugin_install(const char *path, struct error *error);

/* Installs it, and names it in the environment of a command that has no plugin of its own. */
bool plugin_lend(struct error *error);

#endif
