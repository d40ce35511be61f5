/*
 * The CUDA calls of gpu-check and its workload, on the simulated GPU. It stands in for both the
 * runtime and libcuda.so.1. Functions declare only the leading parameters that they use.
 */
#include <dlfcn.h>
#include <string.h>
#include <time.h>

#include "../cpugpu/cpugpu.h"
#include "../cpugpu/util.h"

enum { OK = 0, NO_DEVICE = 100 };

/* The graph that was captured, and its instance, are the same thing. */
struct shared_graph {
	struct graph *graph;
	int references;
};

int cuInit(void)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");

	return visible && !*visible ? NO_DEVICE : OK;
}

int cuDeviceGetCount(int *count)
{
	*count = 1;
	return OK;
}

int cuDeviceGet(int *device, int ordinal)
{
	*device = ordinal;
	return OK;
}

int cuDeviceGetName(char *name, int size)
{
	snprintf(name, size, "cpugpu");
	return OK;
}

/* The workload's first CUDA call, which it makes once it has loaded NCCL. */
int cudaGetDeviceCount(int *count)
{
	void *nccl = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD);

	if (!nccl)
		die("NCCL is not loaded");
	cpugpu_install(nccl, NULL);
	return cuDeviceGetCount(count);
}

int cudaSetDevice(int device)
{
	cpugpu_set_device(device);
	return OK;
}

const char *cudaGetErrorString(void)
{
	return "cpugpu error";
}

int cudaMalloc(void **memory, size_t size)
{
	*memory = must(aligned_alloc(4096, round_up(size, 4096)));
	return OK;
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, UNUSED int kind, struct stream *stream)
{
	cpugpu_stream_synchronize(stream);
	memcpy(to, from, size);
	return OK;
}

int cudaStreamCreateWithFlags(struct stream **stream)
{
	*stream = cpugpu_stream_create();
	return OK;
}

int cudaStreamSynchronize(struct stream *stream)
{
	cpugpu_stream_synchronize(stream);
	return OK;
}

int cudaEventCreate(struct timespec **event)
{
	*event = must(calloc(1, sizeof(**event)));
	return OK;
}

static void stamp(void *event)
{
	clock_gettime(CLOCK_MONOTONIC, event);
}

int cudaEventRecord(struct timespec *event, struct stream *stream)
{
	cpugpu_stream_call(stream, stamp, event);
	return OK;
}

int cudaEventElapsedTime(float *ms, const struct timespec *start, const struct timespec *end)
{
	*ms = (end->tv_sec - start->tv_sec) * 1e3 + (end->tv_nsec - start->tv_nsec) / 1e6;
	return OK;
}

int cudaStreamBeginCapture(struct stream *stream)
{
	cpugpu_begin_capture(stream);
	return OK;
}

int cudaStreamEndCapture(struct stream *stream, struct shared_graph **graph)
{
	*graph = must(malloc(sizeof(**graph)));
	**graph = (struct shared_graph){ cpugpu_end_capture(stream), 1 };
	return OK;
}

int cudaGraphInstantiateWithFlags(struct shared_graph **instance, struct shared_graph *graph)
{
	graph->references++;
	*instance = graph;
	return OK;
}

int cudaGraphLaunch(struct shared_graph *instance, struct stream *stream)
{
	cpugpu_graph_launch(instance->graph, stream);
	return OK;
}

int cudaGraphDestroy(struct shared_graph *graph)
{
	if (!--graph->references) {
		cpugpu_graph_destroy(graph->graph);
		free(graph);
	}
	return OK;
}

int cudaGraphExecDestroy(struct shared_graph *instance)
{
	return cudaGraphDestroy(instance);
}

/* nvcc adds these calls to every program. The workload has no kernel to register. */
static void *ignore(void)
{
	return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__cudaRegisterFatBinary(void) __attribute__((alias("ignore")));
void *__cudaRegisterFatBinaryEnd(void) __attribute__((alias("ignore")));
void *__cudaUnregisterFatBinary(void) __attribute__((alias("ignore")));
void *__cudaInitModule(void) __attribute__((alias("ignore")));
/* NOLINTEND(bugprone-reserved-identifier) */
