/* nccl-job's command line. */
#ifndef JOB_OPTIONS_H
#define JOB_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum op {
	ALL_REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	BROADCAST,
	REDUCE,
	SEND_RECV,
	ALL_TO_ALL,
	NCCL_ALL_TO_ALL,
	NCCL_GATHER,
	NCCL_SCATTER,
	OPS
};

enum init { INIT_RANK, INIT_CONFIG, INIT_SCALABLE, INITS };

enum { MAX_OPS = 32, NOBODY = -1 };

extern const char *const op_names[OPS];

struct dtype {
	const char *name;
	int nccl_type;
	size_t bytes;
};

struct options {
	const char *library, *symbols, *oracle_dir, *account_dir, *board_file;
	const struct dtype *dtype, *mismatch_dtype;
	enum op ops[MAX_OPS];
	int nops;
	enum init init;
	long size, count, root, iterations, warmup, pause_ms, compute_ms;
	long ranks, ranks_per_host, ranks_per_process, split;
	long straggler, slow_gpu, delay_ms, hang, mismatch, mismatch_size, at, abort_ms;
	long mismatch_root, reorder, late_init, late_split, skip_init;
	long decline_sends; /* negative for NCCL's own sockets */
	bool group, split_share, sync_each, check, load_late, join_late, gate, quiet;
	bool nonblocking, group_init, time_init, graph, graph_early, graph_mixed;
};

/* Exits on --help and on a command line that makes no sense. */
struct options parse_options(int argc, char **argv);

#endif
