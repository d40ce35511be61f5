/*
 * The CUDA runtime and driver calls that NCCL makes. Replacements declare only the
 * leading parameters that they use, which the x86-64 calling convention allows.
 */
#include "runtime.h"

#include <string.h>

#include "capture.h"
#include "device.h"
#include "layout.h"
#include "util.h"
#include "work.h"

static __thread int current_device;

static int succeed(void)
{
	return OK;
}

static int refuse(void)
{
	return UNSUPPORTED;
}

static int answer_zero(int *out)
{
	*out = 0;
	return OK;
}

static int answer_same(void **out, void *in)
{
	*out = in;
	return OK;
}

static int get_version(int *version)
{
	*version = 13000;
	return OK;
}

int runtime_unsupported(const char *name)
{
	fprintf(stderr, "cpugpu: %s is not simulated\n", name);
	return UNSUPPORTED;
}

static const char *error_text(int error)
{
	return error == UNSUPPORTED ? "not simulated by cpugpu" : "cpugpu error";
}

static int get_error_text(int error, const char **text)
{
	*text = error_text(error);
	return OK;
}

/* Devices and contexts */

void cpugpu_set_device(int device)
{
	current_device = device;
}

static int get_device(int *device)
{
	*device = current_device;
	return OK;
}

static int get_device_count(int *count)
{
	*count = CPUGPU_DEVICES;
	return OK;
}

static int get_device_handle(int *handle, int device)
{
	*handle = device;
	return OK;
}

static int get_bus_id(char *text, int size, int device)
{
	device_bus_id(device, text, size);
	return OK;
}

static int get_context(intptr_t *context)
{
	*context = current_device + 1;
	return OK;
}

static int retain_context(intptr_t *context, int device)
{
	*context = device + 1;
	return OK;
}

static int set_device(int device)
{
	if (device < 0 || device >= CPUGPU_DEVICES)
		return INVALID_DEVICE;
	current_device = device;
	return OK;
}

static int set_context(intptr_t context)
{
	return context ? set_device(context - 1) : OK;
}

static int get_device_by_bus_id(int *device, const char *text)
{
	*device = device_by_bus_id(text);
	return *device < 0 ? INVALID_DEVICE : OK;
}

/* No two processes drive one device, so the pid makes the UUID unique across "hosts". */
static int get_uuid(char *uuid, int device)
{
	int words[4] = { DEVICE_PCI_DOMAIN, device, getpid() };

	memcpy(uuid, words, sizeof(words));
	return OK;
}

static int get_attribute(int *value, int attribute)
{
	enum { MULTIPROCESSORS = 16, COMPUTE_MAJOR = 75, MAX_SHARED_MEMORY = 97 };

	*value = attribute == MULTIPROCESSORS	  ? 108
		 : attribute == COMPUTE_MAJOR	  ? DEVICE_COMPUTE_MAJOR
		 : attribute == MAX_SHARED_MEMORY ? 163 << 10
						  : 0;
	return OK;
}

static int get_properties(void *properties, int device)
{
	memset(properties, 0, SIZE(prop));
	memcpy(AT(properties, prop_name), DEVICE_NAME, sizeof(DEVICE_NAME));
	*(size_t *)AT(properties, prop_memory) = 40ull << 30;
	*(int *)AT(properties, prop_major) = DEVICE_COMPUTE_MAJOR;
	return get_uuid(AT(properties, prop_uuid), device);
}

/* Memory */

static int allocate(void **memory, size_t size)
{
	return posix_memalign(memory, 4096, size) ? NO_MEMORY : OK;
}

static int release(void *memory)
{
	free(memory);
	return OK;
}

static int copy(void *to, const void *from, size_t size)
{
	memmove(to, from, size);
	return OK;
}

static int fill(void *to, int byte, size_t size)
{
	memset(to, byte, size);
	return OK;
}

/* NCCL 2.30 and 2.31 ask even without cuMem, and warn on every call that gets no answer. */
static int get_granularity(size_t *bytes)
{
	*bytes = 2 << 20;
	return OK;
}

static int create_pool(void **pool)
{
	static char the_pool;
	*pool = &the_pool;
	return OK;
}

static int release_async(void *memory, struct stream *stream)
{
	if (capture_of(stream))
		return runtime_unsupported("a captured cudaFreeAsync");
	stream_submit(stream, free, memory);
	return OK;
}

struct copy {
	void *to;
	const void *from;
	size_t size;
};

static void run_copy(void *argument)
{
	const struct copy *captured = argument;

	copy(captured->to, captured->from, captured->size);
}

/* Copies and fills that are not captured keep stream order by blocking the caller. */
static int copy_async(void *to, const void *from, size_t size, UNUSED int kind,
		      struct stream *stream)
{
	struct capture *capture = capture_of(stream);
	struct copy captured = { to, from, size };

	if (capture) {
		capture_or_submit(stream, ON_DEVICE, run_copy,
				  graph_keep(capture->graph, &captured, sizeof(captured)));
		return OK;
	}
	cpugpu_stream_synchronize(stream);
	return copy(to, from, size);
}

static int fill_async(void *to, int byte, size_t size, struct stream *stream)
{
	if (capture_of(stream))
		return runtime_unsupported("a captured cudaMemsetAsync");
	cpugpu_stream_synchronize(stream);
	return fill(to, byte, size);
}

struct pointer_attributes {
	int type, device;
	void *device_pointer, *host_pointer;
};

static int get_pointer_attributes(struct pointer_attributes *attributes, void *pointer)
{
	enum { DEVICE_MEMORY = 2 };

	*attributes = (struct pointer_attributes){ DEVICE_MEMORY, current_device, pointer, NULL };
	return OK;
}

/* Streams and events */

static int create_stream(struct stream **stream)
{
	*stream = cpugpu_stream_create();
	return OK;
}

static int destroy_stream(struct stream *stream)
{
	stream_destroy(stream);
	return OK;
}

static int synchronize_stream(struct stream *stream)
{
	if (capture_of(stream))
		return FORBIDDEN_IN_CAPTURE;
	cpugpu_stream_synchronize(stream);
	return OK;
}

static int get_stream_id(struct stream *stream, uint64_t *id)
{
	*id = (uintptr_t)stream;
	return OK;
}

static int wait_for_event(struct stream *stream, struct event *event, unsigned external)
{
	struct capture *capture = capture_of(stream);

	if (capture && external) {
		capture_append(capture, wait_action(event));
		return OK;
	}
	return event_wait(event, stream) ? OK : FORBIDDEN_IN_CAPTURE;
}

static int create_event(struct event **event)
{
	*event = must(calloc(1, sizeof(**event)));
	return OK;
}

static int destroy_event(struct event *event)
{
	if (event)
		free(event->capture.tips.items);
	return release(event);
}

static int record_event(struct event *event, struct stream *stream)
{
	event_record(event, stream);
	return OK;
}

static int query_event(struct event *event)
{
	return mark_reached(event->mark) ? OK : NOT_READY;
}

static int synchronize_event(struct event *event)
{
	mark_await(event->mark);
	return OK;
}

/* Launches */

static int launch_host_function(struct stream *stream, void (*function)(void *), void *argument)
{
	capture_or_submit(stream, ON_HOST, function, argument);
	return OK;
}

static int get_function_attributes(void *attributes)
{
	return fill(attributes, 0, SIZE(func_attributes));
}

struct launch_config {
	unsigned grid[3], block[3], shared_bytes;
	struct stream *stream;
};

static int launch_kernel(const struct launch_config *config, UNUSED void *function,
			 UNUSED void **parameters, void **extra)
{
	enum { END, BUFFER_POINTER, BUFFER_SIZE };
	const void *arguments = NULL;
	size_t size = 0;

	for (; extra && (uintptr_t)extra[0] != END; extra += 2)
		if ((uintptr_t)extra[0] == BUFFER_POINTER)
			arguments = extra[1];
		else if ((uintptr_t)extra[0] == BUFFER_SIZE)
			size = *(size_t *)extra[1];
	if (!arguments || size < SIZE(args))
		return INVALID_VALUE;
	launch_batches(config->stream, arguments, size);
	return OK;
}

struct runtime_launch_config {
	unsigned grid[3], block[3];
	size_t shared_bytes;
	struct stream *stream;
};

/* Up to 2.21 NCCL launches through the runtime instead of the driver. */
static int launch_older_kernel(const struct runtime_launch_config *config, UNUSED void *function,
			       void **parameters)
{
	if (!HAS(work))
		return runtime_unsupported("cudaLaunchKernelExC");
	launch_elements(config->stream, *(void **)parameters[0], *(uint64_t *)parameters[1],
			*(void **)parameters[2]);
	return OK;
}

struct dimensions {
	unsigned x, y, z;
};

/* What builds for CUDA 11.0 call instead. */
static int launch_without_config(void *function, UNUSED struct dimensions grid,
				 UNUSED struct dimensions block, void **parameters,
				 UNUSED size_t shared_bytes, struct stream *stream)
{
	return launch_older_kernel(&(struct runtime_launch_config){ .stream = stream }, function,
				   parameters);
}

/* NCCL resolves many driver functions that it goes on never to call. */
static int get_entry_point_by_version(const char *name, void **function, UNUSED unsigned version,
				      UNUSED uint64_t flags, int *status)
{
	*function = runtime_function(name) ?: (void *)refuse;
	return status ? answer_zero(status) : OK;
}

/* CUDA 11 has no status parameter, so the register may hold anything. */
static int get_entry_point(const char *name, void **function, uint64_t flags, int *status)
{
	return get_entry_point_by_version(name, function, 0, flags,
					  HAS(prop_cuda12) ? status : NULL);
}

static const struct {
	const char *name;
	void *function;
} functions[] = {
	{ "cuCtxGetCurrent", get_context },
	{ "cuCtxGetDevice", get_device },
	{ "cuCtxSetCurrent", set_context },
	{ "cuDeviceGet", get_device_handle },
	{ "cuDeviceGetAttribute", get_attribute },
	{ "cuDeviceGetCount", get_device_count },
	{ "cuDeviceGetUuid", get_uuid },
	{ "cuDevicePrimaryCtxRelease", succeed },
	{ "cuDevicePrimaryCtxRetain", retain_context },
	{ "cuGetErrorName", get_error_text },
	{ "cuGetErrorString", get_error_text },
	{ "cuInit", succeed },
	{ "cuLaunchKernelEx", launch_kernel },
	{ "cuMemGetAllocationGranularity", get_granularity },
	{ "cudaDeviceCanAccessPeer", answer_zero },
	{ "cudaDeviceGetAttribute", get_attribute },
	{ "cudaDeviceGetByPCIBusId", get_device_by_bus_id },
	{ "cudaDeviceGetPCIBusId", get_bus_id },
	{ "cudaDeviceSetLimit", succeed },
	{ "cudaDriverGetVersion", get_version },
	{ "cudaEventCreate", create_event },
	{ "cudaEventCreateWithFlags", create_event },
	{ "cudaEventDestroy", destroy_event },
	{ "cudaEventQuery", query_event },
	{ "cudaEventRecord", record_event },
	{ "cudaEventSynchronize", synchronize_event },
	{ "cudaFree", release },
	{ "cudaFreeAsync", release_async },
	{ "cudaFreeHost", release },
	{ "cudaFuncGetAttributes", get_function_attributes },
	{ "cudaFuncSetAttribute", succeed },
	{ "cudaGetDevice", get_device },
	{ "cudaGetDeviceCount", get_device_count },
	{ "cudaGetDeviceProperties", get_properties },
	{ "cudaGetDeviceProperties_v2", get_properties },
	{ "cudaGetDriverEntryPoint", get_entry_point },
	{ "cudaGetDriverEntryPointByVersion", get_entry_point_by_version },
	{ "cudaGetErrorString", error_text },
	{ "cudaGetFuncBySymbol", answer_same },
	{ "cudaGetLastError", succeed },
	{ "cudaHostAlloc", allocate },
	{ "cudaHostGetDevicePointer", answer_same },
	{ "cudaHostRegister", succeed },
	{ "cudaHostUnregister", succeed },
	{ "cudaLaunchHostFunc", launch_host_function },
	{ "cudaLaunchKernel", launch_without_config },
	{ "cudaLaunchKernelExC", launch_older_kernel },
	{ "cudaMalloc", allocate },
	{ "cudaMallocFromPoolAsync", allocate },
	{ "cudaMemPoolCreate", create_pool },
	{ "cudaMemPoolDestroy", succeed },
	{ "cudaMemPoolSetAttribute", succeed },
	{ "cudaMemcpy", copy },
	{ "cudaMemcpyAsync", copy_async },
	{ "cudaMemset", fill },
	{ "cudaMemsetAsync", fill_async },
	{ "cudaPointerGetAttributes", get_pointer_attributes },
	{ "cudaRuntimeGetVersion", get_version },
	{ "cudaSetDevice", set_device },
	{ "cudaStreamCreateWithFlags", create_stream },
	{ "cudaStreamDestroy", destroy_stream },
	{ "cudaStreamGetId", get_stream_id },
	{ "cudaStreamSynchronize", synchronize_stream },
	{ "cudaStreamWaitEvent", wait_for_event },
	{ "cudaThreadExchangeStreamCaptureMode", succeed },
};

void *runtime_function(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!strcmp(functions[i].name, name))
			return functions[i].function;
	return runtime_graph_function(name);
}
