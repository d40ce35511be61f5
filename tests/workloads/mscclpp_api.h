/* Stand-ins for MSCCL++'s classes, with its names and the members that lie first in each. */
#ifndef MSCCLPP_API_H
#define MSCCLPP_API_H

#include <array>
#include <cstdint>
#include <memory>
#include <string>

/* 3 from MSCCL++ 0.10. */
#ifndef EXECUTOR_COUNTS
#define EXECUTOR_COUNTS 2
#endif

namespace mscclpp
{
using UniqueId = std::array<uint8_t, 128>;

enum class DataType { INT32, UINT32, FLOAT16, FLOAT32, BFLOAT16 };

struct Bootstrap {
	virtual ~Bootstrap() = default;
	virtual int getRank() const = 0;
	virtual int getNranks() const = 0;
};

/* Two ranks that share a socket meet in every call. Without one, each call takes 2 ms. */
struct TcpBootstrap : Bootstrap {
	struct Impl;
	std::unique_ptr<Impl> impl;

	TcpBootstrap(int rank, int nranks);
	~TcpBootstrap() override;
	int getRank() const override;
	int getNranks() const override;
	void initialize(UniqueId id, int64_t socket);
	void barrier();
	void allGather(void *data, int size);
	void broadcast(void *data, int size, int root);
	void send(void *data, int size, int peer, int tag);
	void recv(void *data, int size, int peer, int tag);
};

struct Communicator {
	struct Impl {
		std::shared_ptr<Bootstrap> bootstrap;
	};
	std::unique_ptr<Impl> impl;
};

struct ExecutionPlan {
	struct Impl {
		std::string name, collective;
	};
	std::shared_ptr<Impl> impl;
};

struct Executor {
	struct Impl {
		int counts[EXECUTOR_COUNTS];
		std::shared_ptr<Communicator> comm;
	};
	std::unique_ptr<Impl> impl;

	/* Throws if there is no input. */
	void execute(int rank, void *input, void *output, size_t input_bytes, size_t output_bytes,
		     DataType dtype, const ExecutionPlan &plan);
};

struct NativeAlgorithm {
	virtual ~NativeAlgorithm() = default;
	std::string name, collective;
	bool has_met = false;

	/* Its first call uses the bootstrap. Returns an error if there is no input. */
	int execute(std::shared_ptr<Communicator> comm, const void *input, void *output,
		    size_t input_bytes, size_t output_bytes, DataType dtype);
};

struct DslAlgorithm {
	ExecutionPlan plan;

	int execute(std::shared_ptr<Communicator> comm, const void *input, void *output,
		    size_t input_bytes, size_t output_bytes, DataType dtype);
};

union alignas(16) ProxyTrigger {
	uint64_t words[2];
	struct {
		uint64_t size : 32, source_offset : 32;
		uint64_t offset : 32, source : 9, destination : 9, type : 3, semaphore : 10,
			lap : 1;
	} fields;
};

struct ProxyService {
	uint64_t bytes = 0;

	int handleTrigger(ProxyTrigger trigger);
};
} // namespace mscclpp

struct ncclComm {
	std::shared_ptr<mscclpp::Communicator> comm;
	mscclpp::NativeAlgorithm allreduce;
	void *real_nccl;
};

#endif
