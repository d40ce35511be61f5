/*
 * One rank of a loop of all-reduces, each timed with CUDA events. jobs.py describes its files.
 * NCCL is loaded at run time, so that the toolkit alone builds this.
 */
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#define FAIL(format, ...) (fprintf(stderr, "allreduce: " format "\n", ##__VA_ARGS__), _exit(1))
#define CUDA(call) check_cuda(call, #call)
#define NCCL(call) check_nccl(nccl.call, #call)

enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7 };

struct Options {
	std::string directory, library;
	long bytes = 1024, warmup = 3;
	long iterations = 0; /* 0 runs until it is killed */
	long hang_at = -1;   /* the last rank makes no call from this iteration on */
	bool graph = false;
};

struct UniqueId {
	char bytes[128];
};

static struct {
	int (*GetUniqueId)(UniqueId *id);
	int (*CommInitRank)(void **comm, int ranks, UniqueId id, int rank);
	int (*AllReduce)(const void *input, void *output, size_t count, int type, int reduction,
			 void *comm, cudaStream_t stream);
	int (*CommDestroy)(void *comm);
	const char *(*GetErrorString)(int error);
} nccl;

struct Rank {
	int number, ranks;
	size_t count;
	void *comm, *input, *output;
	cudaStream_t stream;
	cudaEvent_t before, after;
	cudaGraphExec_t replay;
};

static void check_cuda(cudaError_t error, const char *call)
{
	if (error != cudaSuccess)
		FAIL("%s: %s", call, cudaGetErrorString(error));
}

static void check_nccl(int error, const char *call)
{
	if (error)
		FAIL("nccl%s: %s", call, nccl.GetErrorString(error));
}

static Options parse_options(int argc, char **argv)
{
	static const option known[] = {
		{ "directory", 1, nullptr, 'd' },  { "nccl", 1, nullptr, 'n' },
		{ "bytes", 1, nullptr, 'b' },	   { "warmup", 1, nullptr, 'w' },
		{ "iterations", 1, nullptr, 'i' }, { "hang-at", 1, nullptr, 'h' },
		{ "graph", 0, nullptr, 'g' },	   {},
	};
	Options options;

	for (int key; (key = getopt_long(argc, argv, "", known, nullptr)) != -1;)
		switch (key) {
		case 'd':
			options.directory = optarg;
			break;
		case 'n':
			options.library = optarg;
			break;
		case 'b':
			options.bytes = atol(optarg);
			break;
		case 'w':
			options.warmup = atol(optarg);
			break;
		case 'i':
			options.iterations = atol(optarg);
			break;
		case 'h':
			options.hang_at = atol(optarg);
			break;
		case 'g':
			options.graph = true;
			break;
		default:
			exit(2);
		}
	return options;
}

template <typename Function> static void find(void *library, const char *name, Function &function)
{
	function = reinterpret_cast<Function>(dlsym(library, name));
	if (!function)
		FAIL("the library has no %s", name);
}

static void load_nccl(const std::string &path)
{
	void *library = dlopen(path.c_str(), RTLD_NOW);

	if (!library)
		FAIL("%s; give --nccl", dlerror());
	find(library, "ncclGetUniqueId", nccl.GetUniqueId);
	find(library, "ncclCommInitRank", nccl.CommInitRank);
	find(library, "ncclAllReduce", nccl.AllReduce);
	find(library, "ncclCommDestroy", nccl.CommDestroy);
	find(library, "ncclGetErrorString", nccl.GetErrorString);
}

static int number_in(const char *variable)
{
	const char *text = getenv(variable);

	if (!text)
		FAIL("%s is not set", variable);
	return atoi(text);
}

static long long now_ns()
{
	timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void wait_for(const std::string &path)
{
	while (access(path.c_str(), F_OK))
		usleep(10000);
}

static FILE *open_file(const std::string &path, const char *mode)
{
	FILE *file = fopen(path.c_str(), mode);

	if (!file)
		FAIL("%s: %m", path.c_str());
	return file;
}

static UniqueId share_id(const std::string &path, int rank)
{
	UniqueId id;

	if (rank == 0) {
		/* Renamed into place, so that no rank reads half of it. */
		std::string draft = path + ".draft";
		FILE *file = open_file(draft, "w");

		NCCL(GetUniqueId(&id));
		if (fwrite(&id, sizeof(id), 1, file) != 1 || fclose(file) ||
		    rename(draft.c_str(), path.c_str()))
			FAIL("cannot write %s: %m", path.c_str());
		return id;
	}
	wait_for(path);

	FILE *file = open_file(path, "r");

	if (fread(&id, sizeof(id), 1, file) != 1)
		FAIL("cannot read %s", path.c_str());
	fclose(file);
	return id;
}

static void fill(const Rank &rank, void *buffer, float value)
{
	std::vector<float> values(rank.count, value);

	CUDA(cudaMemcpyAsync(buffer, values.data(), rank.count * sizeof(float),
			     cudaMemcpyHostToDevice, rank.stream));
	CUDA(cudaStreamSynchronize(rank.stream));
}

static Rank join(const Options &options)
{
	Rank rank = {};
	int devices;

	rank.number = number_in("RANK");
	rank.ranks = number_in("WORLD_SIZE");
	rank.count = options.bytes / sizeof(float);
	CUDA(cudaGetDeviceCount(&devices));
	CUDA(cudaSetDevice(rank.number % devices));
	CUDA(cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking));
	CUDA(cudaEventCreate(&rank.before));
	CUDA(cudaEventCreate(&rank.after));
	CUDA(cudaMalloc(&rank.input, options.bytes));
	CUDA(cudaMalloc(&rank.output, options.bytes));
	fill(rank, rank.input, rank.number + 1);

	UniqueId id = share_id(options.directory + "/id", rank.number);

	NCCL(CommInitRank(&rank.comm, rank.ranks, id, rank.number));
	return rank;
}

static void call_nccl(const Rank &rank)
{
	NCCL(AllReduce(rank.input, rank.output, rank.count, NCCL_FLOAT32, NCCL_SUM, rank.comm,
		       rank.stream));
}

static void capture(Rank &rank)
{
	cudaGraph_t graph;

	CUDA(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
	call_nccl(rank);
	CUDA(cudaStreamEndCapture(rank.stream, &graph));
	CUDA(cudaGraphInstantiateWithFlags(&rank.replay, graph, 0));
	CUDA(cudaGraphDestroy(graph));
}

static void iterate(const Rank &rank, FILE *account)
{
	long long begin_ns = now_ns();
	float event_ms;

	CUDA(cudaEventRecord(rank.before, rank.stream));

	long long call_ns = now_ns();

	if (rank.replay)
		CUDA(cudaGraphLaunch(rank.replay, rank.stream));
	else
		call_nccl(rank);
	call_ns = now_ns() - call_ns;
	CUDA(cudaEventRecord(rank.after, rank.stream));
	CUDA(cudaStreamSynchronize(rank.stream));

	long long end_ns = now_ns();

	CUDA(cudaEventElapsedTime(&event_ms, rank.before, rank.after));
	if (account)
		fprintf(account,
			"{\"begin_ns\":%lld,\"end_ns\":%lld,\"bytes\":[%zu],\"call_ns\":%lld,"
			"\"event_ns\":%.0f}\n",
			begin_ns, end_ns, rank.count * sizeof(float), call_ns, event_ms * 1e6);
}

static void verify(const Rank &rank)
{
	std::vector<float> sums(rank.count);
	float expected = rank.ranks * (rank.ranks + 1) / 2.0f;

	CUDA(cudaMemcpyAsync(sums.data(), rank.output, rank.count * sizeof(float),
			     cudaMemcpyDeviceToHost, rank.stream));
	CUDA(cudaStreamSynchronize(rank.stream));
	if (size_t(std::count(sums.begin(), sums.end(), expected)) != rank.count)
		FAIL("rank %d has a wrong sum", rank.number);
}

int main(int argc, char **argv)
{
	Options options = parse_options(argc, argv);

	load_nccl(options.library);

	Rank rank = join(options);

	for (long i = 0; i < options.warmup; i++)
		iterate(rank, nullptr);
	/* So that the warm-up's result cannot pass for the loop's. */
	fill(rank, rank.output, 0);

	FILE *account =
		open_file(options.directory + "/account." + std::to_string(rank.number), "w");

	setlinebuf(account);
	wait_for(options.directory + "/go");
	if (options.graph)
		capture(rank);
	for (long i = 0; i < options.iterations || !options.iterations; i++) {
		while (i == options.hang_at && rank.number == rank.ranks - 1)
			pause();
		iterate(rank, account);
	}
	verify(rank);
	/* NCCL keeps a communicator until no graph holds its plans. */
	if (rank.replay)
		CUDA(cudaGraphExecDestroy(rank.replay));
	NCCL(CommDestroy(rank.comm));
	return fclose(account) != 0;
}
