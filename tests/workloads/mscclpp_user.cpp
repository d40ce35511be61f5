/* A program's side of MSCCL++'s C++ interface, in functions that Python can call. */
#include <stdexcept>

#include "mscclpp_api.h"

using namespace mscclpp;

static char buffer[8];

/* Where TcpBootstrap has its Impl, this has numbers that would pass for a rank and a size. */
struct OwnBootstrap : Bootstrap {
	std::unique_ptr<std::array<int, 16>> decoy{ new std::array<int, 16>{ 0, 0, 0, 0, 0, 0, 0, 0,
									     0, 0, 1, 2 } };

	int getRank() const override
	{
		return 5;
	}
	int getNranks() const override
	{
		return 6;
	}
};

static TcpBootstrap &bootstrap_of(ncclComm *comm)
{
	return static_cast<TcpBootstrap &>(*comm->comm->impl->bootstrap);
}

static ExecutionPlan plan_for(const char *name, const char *collective)
{
	return { std::make_shared<ExecutionPlan::Impl>(ExecutionPlan::Impl{ name, collective }) };
}

extern "C" {
void use_own_bootstrap(ncclComm *comm)
{
	comm->comm->impl->bootstrap = std::make_shared<OwnBootstrap>();
}

void barrier(ncclComm *comm)
{
	bootstrap_of(comm).barrier();
}

void exchange(ncclComm *comm, int size, int peer, int tag)
{
	bootstrap_of(comm).allGather(buffer, size);
	bootstrap_of(comm).broadcast(buffer, size + 1, peer);
	bootstrap_of(comm).send(buffer, size + 2, peer, tag);
	bootstrap_of(comm).recv(buffer, size + 3, peer, tag + 1);
}

void run_native(ncclComm *comm, const char *name, const char *collective, int input_bytes,
		int output_bytes, int dtype)
{
	NativeAlgorithm algorithm;

	algorithm.name = name;
	algorithm.collective = collective;
	algorithm.has_met = true;
	algorithm.execute(comm->comm, buffer, buffer, input_bytes, output_bytes, DataType(dtype));
}

/* With no bytes it has no input, and throws. Returns whether it did. */
bool run_dsl(ncclComm *comm, const char *name, const char *collective, int input_bytes,
	     int output_bytes, int dtype)
{
	try {
		DslAlgorithm{ plan_for(name, collective) }.execute(
			comm->comm, input_bytes ? buffer : nullptr, buffer, input_bytes,
			output_bytes, DataType(dtype));
	} catch (const std::runtime_error &) {
		return true;
	}
	return false;
}

void run_plan(ncclComm *comm, const char *name, const char *collective, int input_bytes,
	      int output_bytes, int dtype)
{
	Executor executor{ std::unique_ptr<Executor::Impl>(
		new Executor::Impl{ { 8, 8 }, comm->comm }) };

	executor.execute(comm->comm->impl->bootstrap->getRank(), buffer, buffer, input_bytes,
			 output_bytes, DataType(dtype), plan_for(name, collective));
}

void trigger(unsigned type, unsigned size, unsigned semaphore)
{
	ProxyTrigger trigger{ { ~0ul, ~0ul } };

	trigger.fields.type = type;
	trigger.fields.size = size;
	trigger.fields.semaphore = semaphore;
	ProxyService().handleTrigger(trigger);
}
}
