/* The two forms in which NCCL hands work to its kernel. Each of these queues the kernel. */
#ifndef CPUGPU_WORK_H
#define CPUGPU_WORK_H

#include <stddef.h>

#include "stream.h"

/* From 2.22. `arguments` is an ncclDevKernelArgs and is copied. */
void launch_batches(struct stream *stream, const void *arguments, size_t size);

/* Up to 2.21. `head` is the first channel's first ncclWork. */
void launch_elements(struct stream *stream, void *comm, uint64_t channel_mask, void *head);

#endif
