/* Stands in for libmscclpp.so. */
#include <cstring>
#include <stdexcept>
#include <unistd.h>

#include "mscclpp_api.h"

#define APART __attribute__((noinline))

char mscclppLastError[1024];

namespace mscclpp
{
struct TcpBootstrap::Impl {
	uint8_t id[40];
#ifdef MORE_BEFORE_THE_RANK
	int64_t more;
#endif
	int rank, nranks, socket;
	char rest[64];

	int getRank();
	int getNranks();
	void meet() const;
	void barrier() const;
};

int TcpBootstrap::Impl::getRank()
{
	return rank;
}

int TcpBootstrap::Impl::getNranks()
{
	return nranks;
}

APART void TcpBootstrap::Impl::meet() const
{
	char byte = 0;

	if (socket < 0 ? usleep(2000) : write(socket, &byte, 1) != 1 || read(socket, &byte, 1) != 1)
		throw std::runtime_error("the peer has gone");
}

APART void TcpBootstrap::Impl::barrier() const
{
	meet();
}

TcpBootstrap::TcpBootstrap(int rank, int nranks) : impl(new Impl())
{
	impl->rank = rank;
	impl->nranks = nranks;
}

TcpBootstrap::~TcpBootstrap() = default;

int TcpBootstrap::getRank() const
{
	return impl->getRank();
}

int TcpBootstrap::getNranks() const
{
	return impl->getNranks();
}

APART void TcpBootstrap::initialize(UniqueId id, int64_t socket)
{
	memcpy(impl->id, id.data(), sizeof(impl->id));
	impl->socket = socket;
	usleep(2000);
}

APART void TcpBootstrap::barrier()
{
	impl->barrier();
}

/* As in the real one, this ends by jumping to the same code as a barrier does. */
APART void TcpBootstrap::allGather(void *, int)
{
	impl->meet();
}

APART void TcpBootstrap::broadcast(void *, int, int root)
{
	impl->meet();
	impl->rest[1] = root;
}

APART void TcpBootstrap::send(void *, int, int peer, int)
{
	impl->meet();
	impl->rest[2] = peer;
}

APART void TcpBootstrap::recv(void *, int, int, int tag)
{
	impl->meet();
	impl->rest[3] = tag;
}

APART void Executor::execute(int rank, void *input, void *, size_t input_bytes, size_t output_bytes,
			     DataType dtype, const ExecutionPlan &plan)
{
	if (!input)
		throw std::runtime_error("no input");
	/* clang would not pass what is not used. */
	impl->counts[0] = rank + input_bytes + output_bytes + int(dtype) + plan.impl->name.size();
}

/* NOLINTBEGIN(performance-unnecessary-value-param): the parameters are part of the symbol. */
APART int NativeAlgorithm::execute(std::shared_ptr<Communicator> comm, const void *input, void *,
				   size_t, size_t, DataType)
{
	auto *bootstrap = dynamic_cast<TcpBootstrap *>(comm->impl->bootstrap.get());

	if (bootstrap && !has_met)
		bootstrap->barrier();
	has_met = true;
	return input ? 0 : 4;
}

APART int DslAlgorithm::execute(std::shared_ptr<Communicator> comm, const void *input, void *output,
				size_t input_bytes, size_t output_bytes, DataType dtype)
{
	Executor executor{ std::unique_ptr<Executor::Impl>(new Executor::Impl{ { 8, 8 }, comm }) };

	executor.execute(comm->impl->bootstrap->getRank(), const_cast<void *>(input), output,
			 input_bytes, output_bytes, dtype, plan);
	return 0;
}
/* NOLINTEND(performance-unnecessary-value-param) */

APART int ProxyService::handleTrigger(ProxyTrigger trigger)
{
	bytes += trigger.fields.size * trigger.fields.type;
	return 0;
}
} // namespace mscclpp
