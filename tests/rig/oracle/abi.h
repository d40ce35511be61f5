/*
 * The binary layout of NCCL's profiler plugin interface: v1 (2.23), v2 (2.24, 2.25), v3 (2.26)
 * and v4 (2.27 and later).
 */
#ifndef ORACLE_ABI_H
#define ORACLE_ABI_H

#include <stddef.h>
#include <stdint.h>

/* Bit numbers in the activation mask and in an event's type. */
enum kind { GROUP, COLL, P2P, PROXY_OP, PROXY_STEP, PROXY_CTRL, KERNEL_CHANNEL, KINDS };

/* The state that ends the proxy thread's intake of new ops. */
enum { APPEND_END = 18 };

struct coll {
	uint64_t sequence;
	const char *func;
	const void *input, *output;
	size_t count;
	int root;
	const char *datatype;
	uint8_t channels, warps;
	const char *algorithm, *protocol;
};

struct p2p {
	const char *func;
	const void *buffer;
	const char *datatype;
	size_t count;
	int peer;
};

struct coll_v2 {
	uint64_t sequence;
	const char *func;
	const void *input, *output;
	size_t count;
	int root;
	const char *datatype;
	size_t traffic_bytes;
	uint8_t channels, warps;
	const char *algorithm, *protocol;
};

struct coll_v1 {
	uint64_t sequence;
	uint8_t func;
	const void *input, *output;
	size_t count;
	int root;
	uint8_t datatype;
	uint32_t reduction;
	size_t traffic_bytes;
	uint8_t channels, warps, algorithm, protocol;
};

struct p2p_v1 {
	uint8_t func;
	const void *buffer;
	uint8_t datatype;
	size_t count;
	int peer;
};

struct event {
	uint8_t type;
	void *parent;
	int rank;
	union {
		struct coll coll;
		struct p2p p2p;
		struct {
			const char *comm_name;
			uint64_t comm_hash;
			union {
				struct coll coll;
				struct p2p p2p;
				struct coll_v2 coll_v2;
				struct coll_v1 coll_v1;
				struct p2p_v1 p2p_v1;
			};
		} old; /* up to v3 */
		struct {
			int pid;
			uint8_t channel;
			int peer, steps, chunk_bytes, is_send;
		} op;
		int step;
		struct {
			uint8_t channel;
			uint64_t gpu_time; /* v4 only */
		} kernel;
	};
};

union state_details {
	struct {
		size_t bytes;
		int steps;
	} op;		   /* up to v3 */
	int appended;	   /* proxy ops that the proxy thread took in */
	size_t step_bytes; /* v4 */
	uint64_t gpu_time; /* v4 */
};

struct plugin {
	const char *name;
	void *init; /* the signature depends on the version */
	int (*start)(void *context, void **handle, struct event *event);
	int (*stop)(void *handle);
	int (*record_state)(void *handle, int state, union state_details *details);
	int (*finalize)(void *context);
};

#endif
