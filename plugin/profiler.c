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

#include "nccl_conf.h"

enum { KERNEL_EVENTS = 1 << 6, SERVED_VERSION = 4, NEWEST_VERSION = 9 };

/* An NCCL that knows this version also looks for a profiler in its network plugin. */
enum { BUNDLED_SINCE_VERSION = 5 };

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
	const char *name = info->dlpi_name, *chosen = getenv("NCCL_NET_PLUGIN");
	bool is_chosen = chosen && strstr(chosen, ".so") && strstr(name, chosen);

	*(const char **)found = is_chosen || strstr(name, "libnccl-net") ? name : NULL;
	return *(const char **)found != NULL;
}

static void *open_bundled(void)
{
	const char *network = NULL;

	dl_iterate_phdr(find_network, &network);

	void *library = network ? dlopen(network, RTLD_NOW | RTLD_NOLOAD) : NULL;

	for (int version = 1; library && version <= NEWEST_VERSION; version++)
		if (find_version(library, version))
			return library;
	if (library)
		dlclose(library);
	return NULL;
}

/* As a configuration file names it, in full or by its suffix, or else by its default name. */
static void *open_named(void)
{
	struct nccl_plugin_setting setting;
	char name[sizeof(setting.value) + sizeof("libnccl-profiler-.so")];

	if (!nccl_find_plugin_setting(getenv("HOME"), &setting) || !*setting.value)
		return dlopen("libnccl-profiler.so", RTLD_NOW);
	snprintf(name, sizeof(name), "libnccl-profiler-%s.so", setting.value);
	return dlopen(setting.value, RTLD_NOW) ?: dlopen(name, RTLD_NOW);
}

/* NULL if there is none. */
static void *open_jobs_own(bool may_be_bundled)
{
	void *library = open_named();

	/* This file can have been installed under that name. */
	if (library)
		return dlsym(library, "commbpf_plugin") ? NULL : library;
	return may_be_bundled ? open_bundled() : NULL;
}

const char commbpf_plugin = 1;

static void *resolve(int version)
{
	/* NCCL asks for its newest version first. */
	static bool may_be_bundled;

	may_be_bundled |= version >= BUNDLED_SINCE_VERSION;

	void *own = open_jobs_own(may_be_bundled);

	if (own)
		return find_version(own, version);
	return version == SERVED_VERSION ? (void *)&profiler : NULL;
}

/* clang does not count an ifunc as a use of its resolver. */
#define EXPORT(version) \
	__attribute__((used)) static void (*resolve_##version(void))(void) \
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
