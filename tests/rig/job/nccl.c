#include "nccl.h"

#include <dlfcn.h>
#include <stdlib.h>

struct nccl_api nccl;

static void *open_library(const char *name)
{
	void *library = dlopen(name, RTLD_NOW);

	if (!library)
		fail("%s", dlerror());
	return library;
}

/* NCCL 2.27 takes a plugin's name but not its path, so the plugin is loaded here first. */
static void load_oracle(const char *directory)
{
	static const char plugin[] = "libnccl-oracle.so";

	open_library(plugin);
	setenv("NCCL_PROFILER_PLUGIN", plugin, 1);
	setenv("NCCL_ORACLE_DIR", directory, 1);
	cpugpu_write_account(directory);
}

static void load_declining_network(long declines)
{
	char number[32];

	open_library("libnccl-net-declining.so");
	snprintf(number, sizeof(number), "%ld", declines);
	setenv("NCCL_DECLINE_SENDS", number, 1);
	setenv("NCCL_NET_PLUGIN", "declining", 1);
	setenv("NCCL_NET", "Declining", 1);
}

static void set_environment(const struct options *options, int rank)
{
	char host[32];

	/* Ranks with different host ids talk through the proxy thread and sockets. */
	snprintf(host, sizeof(host), "host%ld", rank / options->ranks_per_host);
	setenv("NCCL_HOSTID", host, 1);
	setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
	setenv("NCCL_IB_DISABLE", "1", 1);
	setenv("NCCL_NET", "Socket", 1);
	unsetenv("NCCL_COMM_ID");
	setenv("NCCL_DEBUG", "WARN", 0);
	/* An empty value asks for a job without the variable. */
	if (!*(getenv("NCCL_DEBUG") ?: ""))
		unsetenv("NCCL_DEBUG");
	if (options->split_share)
		setenv("NCCL_COMM_SPLIT_SHARE_RESOURCES", "1", 1);
}

static void *find_function(const char *name)
{
	void *function = cpugpu_find(name);

	if (!function)
		fail("the library has no %s", name);
	return function;
}

/* Finds a function that NCCL 2.28 added, which only a job that runs `op` must have. */
static void *find_recent(const char *name, const struct options *options, enum op op)
{
	void *function = cpugpu_find(name);

	for (int i = 0; !function && i < options->nops; i++)
		if (options->ops[i] == op)
			fail("%s needs NCCL 2.28 or later: this library has no %s", op_names[op],
			     name);
	return function;
}

void nccl_load(const struct options *options, int rank)
{
	set_environment(options, rank);
	if (options->oracle_dir)
		load_oracle(options->oracle_dir);
	if (options->account_dir)
		cpugpu_write_account(options->account_dir);
	if (options->decline_sends >= 0)
		load_declining_network(options->decline_sends);
	cpugpu_install(open_library(options->library), options->symbols);
#define FIND(name) .name = find_function("nccl" #name)
	nccl = (struct nccl_api){
		FIND(GetVersion),
		FIND(GetUniqueId),
		FIND(CommInitRank),
		FIND(CommInitRankConfig),
		FIND(CommGetAsyncError),
		FIND(CommSplit),
		FIND(CommCount),
		FIND(CommUserRank),
		FIND(CommDestroy),
		FIND(CommAbort),
		FIND(GroupStart),
		FIND(GroupEnd),
		FIND(AllReduce),
		FIND(AllGather),
		FIND(ReduceScatter),
		FIND(Broadcast),
		FIND(Reduce),
		FIND(Send),
		FIND(Recv),
		FIND(GetErrorString),
		.AlltoAll = find_recent("ncclAlltoAll", options, NCCL_ALL_TO_ALL),
		.Gather = find_recent("ncclGather", options, NCCL_GATHER),
		.Scatter = find_recent("ncclScatter", options, NCCL_SCATTER),
	};
#undef FIND
	if (options->init == INIT_SCALABLE)
		nccl.CommInitRankScalable = find_function("ncclCommInitRankScalable");
}

void nccl_check(int error, const char *call)
{
	if (error)
		fail("%s: %s", call, nccl.GetErrorString(error));
}
