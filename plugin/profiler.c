/*
 * An NCCL profiler plugin that does nothing but ask for kernel events. NCCL's kernels then write
 * their timestamps, and it passes them through the hooks that commbpf probes.
 *
 * NCCL loads one plugin, and naming this one keeps it from looking for the job's own. So the
 * symbols that NCCL asks for are resolved at run time, to that plugin's if there is one.
 */
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <string.h>

enum { KERNEL_EVENTS = 1 << 6, SERVED_VERSION = 4, NEWEST_VERSION = 9 };

/* These declare only the leading parameters that they use. */

static int init(void **context, int *events)
{
	*context = events;
	*events = KERNEL_EVENTS;
	return 0;
}

/* With no handle, NCCL reports nothing more of an event. */
static int start_event(__attribute__((unused)) void *context, void **handle)
{
	*handle = NULL;
	return 0;
}

static int succeed(void)
{
	return 0;
}

/* ncclProfiler_v4_t, which every NCCL that has timestamps accepts. */
static const struct {
	const char *name;
	int (*init)(void **context, int *events);
	int (*start_event)(void *context, void **handle);
	int (*stop_event)(void), (*record_event_state)(void), (*finalize)(void);
} profiler = { "commbpf", init, start_event, succeed, succeed, succeed };

static void *find_version(void *library, int version)
{
	char name[] = "ncclProfiler_v0";

	name[sizeof(name) - 2] += version;
	return dlsym(library, name);
}

static int find_network(struct dl_phdr_info *info, __attribute__((unused)) size_t bytes,
			void *found)
{
	*(const char **)found = strstr(info->dlpi_name, "libnccl-net") ? info->dlpi_name : NULL;
	return *(const char **)found != NULL;
}

/* By its default name, or else within the network plugin. NULL if there is none. */
static void *open_jobs_own(void)
{
	void *library = dlopen("libnccl-profiler.so", RTLD_NOW);
	const char *network = NULL;

	/* This file can have been installed under that name. */
	if (library)
		return dlsym(library, "commbpf_plugin") ? NULL : library;
	dl_iterate_phdr(find_network, &network);
	library = network ? dlopen(network, RTLD_NOW | RTLD_NOLOAD) : NULL;
	for (int version = 1; library && version <= NEWEST_VERSION; version++)
		if (find_version(library, version))
			return library;
	if (library)
		dlclose(library);
	return NULL;
}

const char commbpf_plugin = 1;

static void *resolve(int version)
{
	void *own = open_jobs_own();

	if (own)
		return find_version(own, version);
	return version == SERVED_VERSION ? (void *)&profiler : NULL;
}

#define EXPORT(version) \
	static void (*resolve_##version(void))(void) \
	{ \
		return (void (*)(void))resolve(version); \
	} \
	void ncclProfiler_v##version(void) __attribute__((ifunc("resolve_" #version)));

EXPORT(1)
EXPORT(2)
EXPORT(3)
EXPORT(4)
EXPORT(5)
EXPORT(6)
EXPORT(7)
EXPORT(8)
EXPORT(9)
