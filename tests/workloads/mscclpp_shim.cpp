/* Stands in for libmscclpp_nccl.so. RCCL builds it in, with a prefix on each name. */
#include <cstring>
#include <dlfcn.h>

#include "mscclpp_api.h"

#ifndef SHIM
#define SHIM(name) name
#endif

using namespace mscclpp;

enum { INTERNAL_ERROR = 3, FLOAT32 = 7 };

static int (*real_broadcast)(const void *, void *, size_t, int, int, void *, void *);
static int (*real_send)(const void *, size_t, int, int, void *, void *);
static volatile int broadcasts;

extern "C" {
int SHIM(ncclGetVersion)(int *version)
{
	*version = 900;
	return 0;
}

ncclComm *shim_join(int rank, int nranks, uint64_t magic, int socket)
{
	auto bootstrap = std::make_shared<TcpBootstrap>(rank, nranks);
	auto *comm = new ncclComm{ std::make_shared<Communicator>(), {}, nullptr };
	UniqueId id;

	/* Only the magic and the port are the same in every rank. */
	id.fill(rank);
	memset(id.data(), 0, 12);
	memcpy(id.data(), &magic, sizeof(magic));
	bootstrap->initialize(id, socket);
	comm->comm->impl.reset(new Communicator::Impl{ bootstrap });
	comm->allreduce.name = "default_allreduce_nvls_block_pipeline";
	comm->allreduce.collective = "allreduce";
	return comm;
}

void shim_fall_back_on(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);

	real_broadcast =
		reinterpret_cast<decltype(real_broadcast)>(dlsym(library, "ncclBroadcast"));
	real_send = reinterpret_cast<decltype(real_send)>(dlsym(library, "ncclSend"));
}

int SHIM(ncclAllReduce)(const void *input, void *output, size_t count, int, int, ncclComm *comm,
			void *)
{
	return comm->allreduce.execute(comm->comm, input, output, count * 4, count * 4,
				       DataType::FLOAT32);
}

int SHIM(ncclAllGather)(const void *input, void *output, size_t count, int, ncclComm *comm, void *)
{
	DslAlgorithm algorithm{ { std::make_shared<ExecutionPlan::Impl>(
		ExecutionPlan::Impl{ "ring v2", "allgather" }) } };

	return algorithm.execute(comm->comm, input, output, count * 4,
				 count * 4 * comm->comm->impl->bootstrap->getNranks(),
				 DataType::FLOAT32);
}

/* This one calls the real library, and the next jumps to it. */
int SHIM(ncclBroadcast)(const void *input, void *output, size_t count, int dtype, int root,
			ncclComm *comm, void *stream)
{
	int result = real_broadcast ? real_broadcast(input, output, count, dtype, root,
						     comm->real_nccl, stream)
				    : INTERNAL_ERROR;

	broadcasts = broadcasts + 1;
	return result;
}

int SHIM(ncclSend)(const void *input, size_t count, int dtype, int peer, ncclComm *comm,
		   void *stream)
{
	return real_send ? real_send(input, count, dtype, peer, comm->real_nccl, stream)
			 : INTERNAL_ERROR;
}

int SHIM(ncclReduce)(const void *, void *, size_t, int dtype, int, int, ncclComm *, void *)
{
	return dtype == FLOAT32 ? 0 : INTERNAL_ERROR;
}
}
