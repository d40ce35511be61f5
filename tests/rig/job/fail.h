#ifndef JOB_FAIL_H
#define JOB_FAIL_H

#include <stdio.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_ABORTED = 3 };

/* Skips exit handlers, since NCCL's threads may still be running. */
#define fail(format, ...) (fprintf(stderr, "nccl-job: " format "\n", ##__VA_ARGS__), _exit(1))

#endif
