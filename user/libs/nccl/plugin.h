/* What NCCL's profiler plugin means for GPU time. */
#ifndef LIBS_NCCL_PLUGIN_H
#define LIBS_NCCL_PLUGIN_H

#include "libs/library.h"

/* A process that has made no communicator yet passes, as its plugin is still to be loaded. */
bool nccl_check_gpu_time(const struct build *build, const struct memory *memory, uint64_t code_base,
			 struct error *error);

extern const char nccl_gpu_time_advice[];

#endif
