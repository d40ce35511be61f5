/* The phases of making a communicator, named as in NCCL's own "Init timings" where it has them. */
#include "libs/nccl/startup.h"

#include "libs/nccl/abi.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/nccl.h"
#include "libs/nccl/public.h"
#include "libs/phases.h"

#define JOB "ncclCommInitRankFunc"

enum { NCCL_IN_PROGRESS = 7 };

static const struct phase_root roots[] = {
	{ "ncclCommInitRank", "ncclCommInitRank", .passes_ranks = true },
	{ "ncclCommInitRankConfig", "ncclCommInitRankConfig", .passes_ranks = true },
	{ "ncclCommInitRankScalable", "ncclCommInitRankScalable", .passes_ranks = true },
	{ "ncclCommSplit", "ncclCommSplit", .passes_ranks = false },
	{ 0 },
};

static const struct phase_rule rules[] = {
	{ "setup", .start = PHASE_AT_ENTRY },
	{ "queued", PHASE_AT_JOB_HANDOFF, .callees = { "ncclAsyncLaunch" } },
	{ "kernels", .start = PHASE_AT_JOB },
	/* The first is usually inlined. */
	{ "split", PHASE_BEFORE, .callees = { "commGetSplitInfo", "bootstrapAllGather" },
	  .caller = JOB },
	{ "alloc", PHASE_BEFORE, .callees = { "commAlloc" } },
	{ "bootstrap", PHASE_BEFORE, .callees = { "bootstrapInit", "bootstrapSplit" } },
	{ "allgathers", PHASE_AFTER, .callees = { "bootstrapInit", "bootstrapSplit" } },
	{ "topo", PHASE_BEFORE, .callees = { "ncclTopoGetSystem" }, .passes_comm = true },
	{ "graphs", PHASE_AFTER, .callees = { "ncclNvlsInit" } },
	{ "allgathers", PHASE_BEFORE, .callees = { "ncclTopoPreset" } },
	{ "connections", PHASE_AFTER, .callees = { "ncclTopoPostset" } },
	{ "barrier", PHASE_BEFORE, .callees = { "bootstrapIntraNodeBarrier", "bootstrapBarrier" } },
	{ "finish", PHASE_AFTER, .callees = { "bootstrapIntraNodeBarrier", "bootstrapBarrier" } },
	{ "ncclTopoGetSystem", PHASE_AROUND, .callees = { "ncclTopoGetSystem" } },
	{ 0 },
};

static const struct phase_plan plan = {
	.roots = roots,
	.rules = rules,
	.functions =
		(const char *const[]){ "ncclCommInitRankDev", "ncclCommSplit",
				       "ncclCommInitChildComm", JOB, "initTransportsRank", NULL },
	.job = JOB,
	.in_progress = NCCL_IN_PROGRESS,
};

static bool is_in(const struct binary *binary)
{
	uint32_t version;

	return nccl_kin_of(binary) == KIN_NCCL && nccl_read_version(binary, &version) &&
	       version >= NCCL_SINCE_SHARED_RESOURCES && version / 10000 == 2 &&
	       binary_defines(binary, roots->symbol);
}

/* The getters show all that is needed, so DWARF is not read a second time. */
static struct phase_layout find_comm(const struct binary *binary)
{
	struct nccl_build *build = NEW(struct nccl_build);
	const struct nccl_layout *at = &build->abi.layout;
	struct phase_layout layout = { 0 };

	if (nccl_read_version(binary, &build->version) && nccl_examine_public(binary, build) &&
	    at->comm_rank != NCCL_ABSENT)
		layout = (struct phase_layout){
			.rank = at->comm_rank,
			.size = at->comm_nranks,
			.id = at->comm_hash == NCCL_ABSENT ? 0 : at->comm_hash,
		};
	free(build);
	return layout;
}

static bool examine(const struct binary *binary, enum detail detail, struct build *base,
		    struct error *error)
{
	struct phase_build *build = (struct phase_build *)base;

	base->detail = detail;
	build->layout = find_comm(binary);
	return phase_plan_place(&plan, binary, build, error);
}

static void *decoder_new(const struct build *build, struct source *source)
{
	return phases_decoder_new(&plan, (const struct phase_build *)build, source);
}

const struct library nccl_startup_library = {
	.name = "nccl",
	.title = "NCCL start-up",
	.companion_of = &nccl_library,
	.is_for_startup = true,
	.probes = phases_probes,
	.is_in = is_in,
	.examine = examine,
	.build_bytes = sizeof(struct phase_build),
	.layout_offset = offsetof(struct phase_build, layout),
	.decoder_new = decoder_new,
	.decode = phases_decode,
	.cut = phases_cut,
	.decoder_free = phases_decoder_free,
};
