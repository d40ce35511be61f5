/*
 * Stands in for librccl.so: NCCL's names and version numbers, a communicator of its own, public
 * functions that jump through a table, and calls that it makes of those itself.
 */
#include <cstddef>
#include <cstdint>
#include <cstdio>

#define HIDDEN __attribute__((visibility("hidden"), noinline))

struct ncclComm {
	char channels[3000];
	uint64_t hash;
	int rank, nranks, device;
	void *mscclpp;
};

struct ncclInfo {
	size_t count;
};

__attribute__((section(".hip_fatbin"), used)) static const char kernels[] = "none";
static volatile size_t enqueued;
static bool is_falling_back;

extern "C" {
int ncclAllReduce(const void *, void *, size_t, int, int, ncclComm *, void *);
int ncclSend(const void *, size_t, int, int, ncclComm *, void *);
__attribute__((weak)) int mscclpp_ncclAllReduce(const void *, void *, size_t, int, int, void *,
						void *);
}

HIDDEN int ncclEnqueueCheck(ncclInfo *info)
{
	enqueued = enqueued + info->count;
	return 0;
}

static int enqueue(size_t count)
{
	ncclInfo info{ count };

	return ncclEnqueueCheck(&info);
}

HIDDEN int ncclGetVersion_impl(int *version)
{
	*version = 22105;
	return 0;
}

#define GETTER(name, member) \
	HIDDEN int name##_impl(ncclComm *comm, int *result) \
	{ \
		*result = comm->member; \
		return 0; \
	} \
	extern "C" int name(ncclComm *comm, int *result) \
	{ \
		static auto *volatile entry = name##_impl; \
		return entry(comm, result); \
	}

GETTER(ncclCommUserRank, rank)
GETTER(ncclCommCount, nranks)
GETTER(ncclCommCuDevice, device)

extern "C" {
ncclComm *rccl_join(int rank, int nranks, uint64_t hash, void *mscclpp)
{
	return new ncclComm{ {}, hash, rank, nranks, 0, mscclpp };
}

void rccl_show_version()
{
	puts("RCCL version : 2.21.5");
}

int ncclGetVersion(int *version)
{
	static auto *volatile entry = ncclGetVersion_impl;

	return entry(version);
}

/* As when MSCCL has no algorithm for it, the call is made again. */
int ncclAllReduce(const void *input, void *output, size_t count, int dtype, int op, ncclComm *comm,
		  void *stream)
{
	static auto *volatile again = ncclAllReduce;

	if (comm->mscclpp)
		return mscclpp_ncclAllReduce(input, output, count, dtype, op, comm->mscclpp,
					     stream);
	if (is_falling_back)
		return enqueue(count);
	is_falling_back = true;

	int result = again(input, output, count, dtype, op, comm, stream);

	is_falling_back = false;
	return result;
}

int ncclBroadcast(const void *, void *, size_t count, int, int, ncclComm *, void *)
{
	return enqueue(count + 1);
}

int ncclBcast(void *data, size_t count, int dtype, int root, ncclComm *comm, void *stream)
{
#ifdef BROADCAST_IS_INLINED
	return enqueue(count + 2);
#else
	return ncclBroadcast(data, data, count, dtype, root, comm, stream) != 0;
#endif
}

int ncclSend(const void *, size_t count, int, int, ncclComm *, void *)
{
	return enqueue(count);
}

int ncclAllToAll(const void *input, void *, size_t count, int dtype, ncclComm *comm, void *stream)
{
	for (int peer = 0; peer < comm->nranks; peer++)
		ncclSend(input, count, dtype, peer, comm, stream);
	return 0;
}

int ncclAllToAllv(const void *input, const size_t *counts, const size_t *, void *, const size_t *,
		  const size_t *, int dtype, ncclComm *comm, void *stream)
{
	for (int peer = 0; peer < comm->nranks; peer++)
		ncclSend(input, counts[peer], dtype, peer, comm, stream);
	return 0;
}
}
