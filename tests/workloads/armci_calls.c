/*
 * Makes ARMCI calls, and writes an account of them to calls.RANK: a line for each, with its name,
 * the time before and after it, its target, its bytes and its shape. -1 and "-" stand for none.
 * usage: armci_calls every|long|cold|held|notify
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "armci_api.h"

enum { NONE = -1, INTS = 1 << 20, MOST_RANKS = 8, MOST_ARRAYS = 4096 };

static FILE *account;
static int rank, peer, one = 1;
static int *local, *remote;
static armci_hdl_t handle;

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define CALL(target, bytes, shape, function, ...) \
	do { \
		long long before_ns = now_ns(); \
\
		function(__VA_ARGS__); \
		fprintf(account, "%s %lld %lld %d %ld %s\n", #function, before_ns, now_ns(), \
			target, (long)(bytes), shape); \
	} while (0)

#define SYNC(target, ...) CALL(target, NONE, "-", __VA_ARGS__)

#define START(bytes, shape, ...) \
	do { \
		ARMCI_INIT_HANDLE(&handle); \
		CALL(peer, bytes, shape, __VA_ARGS__, peer, &handle); \
		SYNC(NONE, ARMCI_Wait, &handle); \
	} while (0)

static void contiguous(int bytes)
{
	CALL(peer, bytes, "-", ARMCI_Put, local, remote, bytes, peer);
	CALL(peer, bytes, "-", ARMCI_Get, remote, local, bytes, peer);
	CALL(peer, bytes, "-", ARMCI_Acc, ADD_INTS, &one, local, remote, bytes, peer);
	START(bytes, "-", ARMCI_NbPut, local, remote, bytes);
	START(bytes, "-", ARMCI_NbGet, remote, local, bytes);
#ifndef COMEX
	START(bytes, "-", ARMCI_NbAcc, ADD_INTS, &one, local, remote, bytes);
#endif
}

static void strided(int *counts, int levels, int bytes, const char *shape)
{
	int strides[8] = { 0 };

	for (int level = 0; level < levels; level++)
		strides[level] = level ? strides[level - 1] * counts[level] : 2 * counts[0];

#define OUT local, strides, remote, strides, counts, levels
#define IN remote, strides, local, strides, counts, levels
	CALL(peer, bytes, shape, ARMCI_PutS, OUT, peer);
	CALL(peer, bytes, shape, ARMCI_GetS, IN, peer);
	CALL(peer, bytes, shape, ARMCI_AccS, ADD_INTS, &one, OUT, peer);
	START(bytes, shape, ARMCI_NbPutS, OUT);
	START(bytes, shape, ARMCI_NbGetS, IN);
	START(bytes, shape, ARMCI_NbAccS, ADD_INTS, &one, OUT);
#ifndef COMEX
	CALL(peer, bytes, shape, ARMCI_PutS_flag, OUT, remote + INTS - 1, 7, peer);
#endif
}

/* Each of `sizes` is a number of arrays and the bytes in each. Returns the ints that they span. */
static int describe(descriptor *list, int count, int (*sizes)[2], int *from, int *to)
{
	static void *sources[MOST_ARRAYS], *destinations[MOST_ARRAYS];
	int used = 0, offset = 0;

	for (int i = 0; i < count; i++) {
		list[i] = (descriptor){ sources + used, destinations + used,
					.ptr_array_len = sizes[i][0], .bytes = sizes[i][1] };
		for (int array = 0; array < sizes[i][0]; array++, used++) {
			sources[used] = from + offset;
			destinations[used] = to + offset;
			offset += sizes[i][1] / sizeof(int);
		}
	}
	return offset;
}

static void vectors(int count, int (*sizes)[2], int bytes, const char *shape)
{
	descriptor *descriptors = calloc(count, sizeof(*descriptors));
	armci_giov_t *list = (armci_giov_t *)descriptors;
	int ints = describe(descriptors, count, sizes, local, remote);

	for (int i = 0; i < ints; i++)
		local[i] = i;
	CALL(peer, bytes, shape, ARMCI_PutV, list, count, peer);
	START(bytes, shape, ARMCI_NbPutV, list, count);
	SYNC(peer, ARMCI_Fence, peer);
	CALL(peer, bytes, shape, ARMCI_AccV, ADD_INTS, &one, list, count, peer);
	START(bytes, shape, ARMCI_NbAccV, ADD_INTS, &one, list, count);
	SYNC(peer, ARMCI_Fence, peer);
	describe(descriptors, count, sizes, remote, local);
	CALL(peer, bytes, shape, ARMCI_GetV, list, count, peer);
	START(bytes, shape, ARMCI_NbGetV, list, count);
	/* This shows that the library reads a descriptor as the account does. */
	for (int i = 0; i < ints; i++)
		assert(local[i] == 3 * i);
	free(descriptors);
}

#define VALUES(Type, type) \
	do { \
		CALL(peer, sizeof(type), "-", ARMCI_PutValue##Type, 9, remote, peer); \
		CALL(peer, sizeof(type), "-", ARMCI_GetValue##Type, remote, peer); \
		START(sizeof(type), "-", ARMCI_NbPutValue##Type, 9, remote); \
	} while (0)

static void single_values(void)
{
	VALUES(Int, int);
	VALUES(Long, long);
	VALUES(Float, float);
	VALUES(Double, double);
	CALL(peer, sizeof(int), "-", ARMCI_Rmw, FETCH_ADD_INT, local, remote, 5, peer);
	CALL(peer, sizeof(long), "-", ARMCI_Rmw, FETCH_ADD_LONG, local, remote, 5, peer);
	CALL(peer, sizeof(int), "-", ARMCI_Rmw, SWAP_INT, local, remote, 0, peer);
	CALL(peer, sizeof(long), "-", ARMCI_Rmw, SWAP_LONG, local, remote, 0, peer);
}

static void every_kind(void)
{
	ARMCI_Group world;

	contiguous(4);
	contiguous(3 << 20);
	strided((int[]){ 24 }, 0, 24, "24");
	strided((int[]){ 8, 4, 2 }, 2, 64, "8x4x2");
	strided((int[]){ 4, 2, 1, 2, 1, 3, 1, 2 }, 7, 96, "4x2x1x2x1x3x1x2");
	vectors(1, (int[][2]){ { 3, 16 } }, 48, "3x16");
	vectors(2, (int[][2]){ { 25, 4 }, { 10, 8 } }, 180, "25x4,10x8");
	single_values();
	ARMCI_Group_get_world(&world);
#ifdef COMEX
	SYNC(NONE, ARMCI_GroupFence, &world);
#else
	CALL(peer, 40, "-", ARMCI_Put_flag, local, remote, 40, remote + INTS - 1, 7, peer);
#endif
	SYNC(peer, ARMCI_WaitProc, peer);
	SYNC(NONE, ARMCI_WaitAll);
	SYNC(NONE, ARMCI_AllFence);
	SYNC(NONE, armci_msg_barrier);
	SYNC(NONE, armci_msg_group_barrier, &world);
}

static void long_vectors(void)
{
	static int sizes[1025][2];

	for (int i = 0; i < 1025; i++)
		sizes[i][0] = 1, sizes[i][1] = 8;
	vectors(1024, sizes, 1024 * 8, "long");
	vectors(1025, sizes, 1025 * 8, "longer");
}

/* Its counts are in a page that it has yet to touch, and that a probe cannot bring in. */
static void cold_counts(void)
{
	int counts[] = { 8, 4 }, strides[] = { 16 };
	FILE *file = tmpfile();

	fwrite(counts, sizeof(counts), 1, file);
	fflush(file);

	int *cold = mmap(NULL, sizeof(counts), PROT_READ, MAP_PRIVATE, fileno(file), 0);

	CALL(peer, 32, "cold", ARMCI_PutS, local, strides, remote, strides, cold, 1, peer);
	CALL(peer, 32, "8x4", ARMCI_PutS, local, strides, remote, strides, cold, 1, peer);
}

static void held_until_released(void)
{
	puts("held");
	fflush(stdout);
	while (access("released", F_OK))
		usleep(10000);
	every_kind();
}

#ifndef COMEX
/* The linker sends ARMCI-MPI's own calls here. It ends in a jump, so no trace of it remains. */
static int nested_puts;

int __real_PARMCI_PutV(armci_giov_t *list, int count, int target);

int __wrap_PARMCI_PutV(armci_giov_t *list, int count, int target)
{
	nested_puts++;
	return __real_PARMCI_PutV(list, count, target);
}
#endif

int main(int argc, char **argv)
{
	void *windows[MOST_RANKS];
	char path[32];
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	assert(argc == 2 && ranks <= MOST_RANKS);
	ARMCI_Init();
	ARMCI_Malloc(windows, INTS * sizeof(int));
	local = calloc(INTS, sizeof(int));
	peer = (rank + 1) % ranks;
	remote = windows[peer];
	sprintf(path, "calls.%d", rank);
	account = fopen(path, "w");

	if (strcmp(argv[1], "every") == 0)
		every_kind();
	else if (strcmp(argv[1], "long") == 0)
		long_vectors();
	else if (strcmp(argv[1], "cold") == 0)
		cold_counts();
	else if (strcmp(argv[1], "held") == 0)
		held_until_released();
#ifdef COMEX
	else if (strcmp(argv[1], "notify") == 0 && rank == 0)
		armci_notify_wait(peer, &one);
#else
	printf("%d nested puts\n", nested_puts);
#endif
	SYNC(NONE, ARMCI_Barrier);
	fclose(account);
	MPI_Barrier(MPI_COMM_WORLD);
	ARMCI_Free(windows[rank]);
	ARMCI_Finalize();
	MPI_Finalize();
	return 0;
}
