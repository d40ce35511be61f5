/* The phases of MPI_Init. Open MPI's have the labels and limits that its own timing build gives. */
#include "libs/mpi/startup.h"

#include "libs/mpi/build.h"
#include "libs/mpi/mpi.h"
#include "libs/phases.h"

#define CALL_OF(function) \
	{ \
		function, PHASE_AROUND, .callees = { function } \
	}
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define OMPI_INIT "ompi_mpi_init"
#define OMPI_INSTANCE_INIT "ompi_mpi_instance_init"
#define OMPI_DEBUGGER_WAIT "ompi_rte_wait_for_debugger"
#define OMPI_LEAVE_BARRIER "opal_progress_set_event_flag"

static const struct phase_root roots[] = {
	{ "MPI_Init", .symbol = "PMPI_Init" },
	{ "MPI_Init_thread", .symbol = "PMPI_Init_thread" },
	{ 0 },
};

static const struct phase_rule open_mpi_4[] = {
	{ "initialization", .start = PHASE_AT_ENTRY },
	{ "rte_init", PHASE_AFTER, .callees = { "ompi_hook_base_mpi_init_top_post_opal" } },
	{ "rte_init-commit", PHASE_AFTER, .callees = { "orte_init" } },
	{ "commit", PHASE_AFTER, .callees = { "mca_pml_base_select" } },
	{ "modex", PHASE_AFTER_NEXT, .callees = { "mca_pml_base_select" } },
	{ "modex-barrier", PHASE_BEFORE, .callees = { "mca_pml_base_bsend_init" } },
	{ "barrier", PHASE_AFTER, .callees = { OMPI_DEBUGGER_WAIT } },
	{ "barrier-finish", PHASE_BEFORE, .callees = { OMPI_LEAVE_BARRIER } },
	CALL_OF("opal_init_util"),
	CALL_OF("orte_init"),
	CALL_OF("mca_base_framework_open"),
	CALL_OF("mca_bml_base_init"),
	CALL_OF("mca_pml_base_select"),
	CALL_OF("mca_coll_base_find_available"),
	CALL_OF("ompi_osc_base_find_available"),
	CALL_OF("ompi_init_preconnect_mpi"),
	CALL_OF("mca_coll_base_comm_select"),
	{ 0 },
};

/* It starts an instance, as a session does, and then meets the other ranks a second time. */
static const struct phase_rule open_mpi_5[] = {
	{ "initialization", .start = PHASE_AT_ENTRY },
	{ "rte_init", PHASE_BEFORE, .callees = { "ompi_rte_init" } },
	{ "rte_init-commit", PHASE_BEFORE, .callees = { "PMIx_Register_event_handler" } },
	{ "commit", PHASE_BEFORE, .callees = { "PMIx_Commit" } },
	{ "modex", PHASE_AFTER, .callees = { "PMIx_Commit" } },
	{ "modex-barrier", PHASE_BEFORE, .callees = { "mca_pml_base_bsend_init" } },
	{ "barrier", PHASE_AFTER, .callees = { OMPI_DEBUGGER_WAIT } },
	{ "barrier-finish", PHASE_BEFORE, .callees = { OMPI_LEAVE_BARRIER } },
	{ "modex", PHASE_AFTER, .callees = { OMPI_INSTANCE_INIT }, .caller = OMPI_INIT },
	{ "modex-barrier", PHASE_BEFORE, .callees = { OMPI_DEBUGGER_WAIT }, .caller = OMPI_INIT },
	{ "barrier", PHASE_AFTER, .callees = { OMPI_DEBUGGER_WAIT }, .caller = OMPI_INIT },
	{ "barrier-finish", PHASE_BEFORE, .callees = { OMPI_LEAVE_BARRIER }, .caller = OMPI_INIT },
	CALL_OF("ompi_rte_init"),
	CALL_OF("mca_base_framework_open"),
	CALL_OF("mca_pml_base_select"),
	CALL_OF("mca_coll_base_find_available"),
	CALL_OF("ompi_osc_base_find_available"),
	CALL_OF("ompi_init_preconnect_mpi"),
	CALL_OF("mca_coll_base_comm_select"),
	{ 0 },
};

/* A stripped build shows only its calls of other libraries, which come last here. */
static const struct phase_rule mpich[] = {
	CALL_OF("MPIR_T_env_init"),
	CALL_OF("MPIR_Typerep_init"),
	CALL_OF("MPIR_pmi_init"),
	CALL_OF("MPII_hwtopo_init"),
	CALL_OF("MPII_init_gpu"),
	CALL_OF("MPII_Coll_init"),
	CALL_OF("MPID_Init"),
	{ "MPIR_pmi_barrier", PHASE_AROUND,
	  .callees = { "MPIR_pmi_barrier", "MPIR_pmi_barrier_only" },
	  .caller = "MPII_Init_thread" },
	CALL_OF("MPIR_init_comm_world"),
	CALL_OF("MPIR_init_comm_self"),
	CALL_OF("MPID_InitCompleted"),
	CALL_OF("hwloc_topology_init"),
	CALL_OF("hwloc_topology_load"),
	CALL_OF("ucp_init_version"),
	CALL_OF("ucp_worker_create"),
	CALL_OF("fi_getinfo"),
	CALL_OF("fi_fabric"),
	{ 0 },
};

enum { OPEN_MPI_4, OPEN_MPI_5, MPICH, PLANS };

static const struct phase_plan plans[PLANS] = {
	[OPEN_MPI_4] = { roots, open_mpi_4, .functions = NAMES(OMPI_INIT) },
	[OPEN_MPI_5] = { roots, open_mpi_5, NAMES(OMPI_INIT), .anchors = NAMES("ompi_rte_init") },
	[MPICH] = { roots, mpich, NAMES("MPII_Init_thread"),
		    .anchors = NAMES("hwloc_topology_load", "ucp_init_version", "ucp_worker_create",
				     "fi_getinfo", "fi_fabric") },
};

/* A profiling wrapper has no PMPI_Init of its own. */
static bool is_in(const struct binary *binary)
{
	return binary_defines(binary, roots->symbol);
}

static struct phase_layout find_world(const struct binary *binary)
{
	struct mpi_build *build = NEW(struct mpi_build);
	const struct mpi_layout *at = &build->layout;

	mpi_learn_layout(binary, build);

	struct mpi_place world = at->flavor == MPI_OPEN_MPI ? at->world : at->comms.builtin;
	struct phase_layout layout = {
		.rank = at->comm_rank,
		.group = at->comm_group,
		.size = at->size,
		.world = world.address,
		.world_then = world.then,
		.world_is_loaded = world.loaded,
	};

	free(build);
	return layout;
}

static bool examine(const struct binary *binary, enum detail detail, struct build *base,
		    struct error *error)
{
	struct phase_build *build = (struct phase_build *)base;

	base->detail = detail;
	build->layout = find_world(binary);
	build->plan = binary_defines(binary, OMPI_INSTANCE_INIT) ? OPEN_MPI_5
		      : binary_defines(binary, OMPI_INIT)	 ? OPEN_MPI_4
								 : MPICH;
	return phase_plan_place(&plans[build->plan], binary, build, error);
}

static void *decoder_new(const struct build *base, struct source *source)
{
	const struct phase_build *build = (const struct phase_build *)base;

	return phases_decoder_new(&plans[build->plan % PLANS], build, source);
}

const struct library mpi_startup_library = {
	.name = "mpi",
	.title = "MPI start-up",
	.companion_of = &mpi_library,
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
