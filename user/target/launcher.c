#include "target/launcher.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "model/trace.h"
#include "target/slurm.h"

/* Shells and wrappers may stand between a launcher and its ranks. */
enum { MOST_GENERATIONS = 8 };

/* Innermost launcher first: torchrun under srun leaves all its ranks one SLURM_PROCID. */
static const char *const rank_variables[] = { "RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=",
					      "PMIX_RANK=", "SLURM_PROCID=" };

/* What the launcher that sets each of those gives for the size. PMIx has no such variable. */
static const char *const size_variables[ARRAY_SIZE(rank_variables)] = {
	"WORLD_SIZE=",		 "OMPI_COMM_WORLD_SIZE=", "PMI_SIZE=",
	"SLURM_STEP_NUM_TASKS=", "SLURM_STEP_NUM_TASKS=",
};

/* SLURM_STEP_ID is not here: a launcher may start one job's ranks in several steps. */
static const char *const job_variables[] = { "PMIX_NAMESPACE=", "PMI_JOBID=", "MASTER_PORT=",
					     "SLURM_JOB_ID=" };

#define INITIAL_UTS_NAMESPACE 0xeffffffeu

static int parse_rank(const char *text)
{
	char *end;
	long rank = strtol(text, &end, 10);

	return end != text && !*end && rank >= 0 && rank <= INT_MAX ? (int)rank : UNKNOWN;
}

/* Returns NULL if the entry sets another variable. */
static const char *value_of(const char *entry, const char *variable)
{
	return strncmp(entry, variable, strlen(variable)) == 0 ? entry + strlen(variable) : NULL;
}

/* Returns `count` if the entry sets none of them. */
static size_t position_among(const char *entry, const char *const *variables, size_t count)
{
	size_t i = 0;

	while (i < count && !value_of(entry, variables[i]))
		i++;
	return i;
}

/* Takes only what Kubernetes allows as a name. */
static bool take_pod(struct launch *launch, const char *name)
{
	size_t length = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") : 0;

	return length && length < sizeof(launch->pod) && !name[length] &&
	       memcpy(launch->pod, name, length + 1);
}

struct launch launcher_parse(FILE *environment, bool has_own_hostname)
{
	size_t best = ARRAY_SIZE(rank_variables), jobs = ARRAY_SIZE(job_variables), capacity = 0;
	struct launch launch = { .world_rank = UNKNOWN };
	int sizes[ARRAY_SIZE(size_variables) + 1] = { 0 };
	bool in_kubernetes = false, has_pod_name = false;
	char *entry = NULL;
	const char *value;

	while (getdelim(&entry, &capacity, '\0', environment) > 0) {
		size_t position = position_among(entry, rank_variables, best);

		if (position < best)
			launch.world_rank = parse_rank(entry + strlen(rank_variables[position]));
		best = position;
		for (size_t i = 0; i < ARRAY_SIZE(size_variables); i++)
			if ((value = value_of(entry, size_variables[i])))
				sizes[i] = parse_rank(value);
		if (position_among(entry, job_variables, jobs) < jobs)
			launch.job ^= hash_text(entry);
		if ((value = value_of(entry, "SLURM_JOB_ID=")))
			launch.slurm_job = slurm_parse_job(value);
		in_kubernetes |= !!value_of(entry, "KUBERNETES_SERVICE_HOST=");
		has_pod_name |= take_pod(&launch, value_of(entry, "POD_NAME="));
		if (has_own_hostname && !has_pod_name)
			take_pod(&launch, value_of(entry, "HOSTNAME="));
	}
	free(entry);
	if (!in_kubernetes)
		*launch.pod = '\0';
	launch.world_size = sizes[best] > MAX(launch.world_rank, 0) ? sizes[best] : UNKNOWN;
	return launch;
}

/* MPICH's Hydra names its job to no rank, but gives the proxy on each node the same address. */
static uint64_t hydra_job(const struct process *process)
{
	FILE *file = process_open_file(process, "cmdline");
	size_t capacity = 0;
	char *word = NULL;
	uint64_t job = 0;

	if (!file)
		return 0;
	if (getdelim(&word, &capacity, '\0', file) > 0 && strstr(word, "pmi_proxy"))
		for (bool is_next = false; !job && getdelim(&word, &capacity, '\0', file) > 0;) {
			job = is_next ? hash_text(word) : 0;
			is_next = strcmp(word, "--control-port") == 0;
		}
	free(word);
	fclose(file);
	return job;
}

/* A pod on the node's network goes by the node's name. */
static bool has_own_hostname(const struct process *process)
{
	struct stat namespace;

	return !fstatat(process->directory, "ns/uts", &namespace, 0) &&
	       namespace.st_ino != INITIAL_UTS_NAMESPACE;
}

struct launch launcher_describe(const struct process *process)
{
	FILE *file = process_open_file(process, "environ");
	struct launch launch = file ? launcher_parse(file, has_own_hostname(process))
				    : (struct launch){ UNKNOWN, .world_size = UNKNOWN };
	pid_t parent = process_stat(process).parent;
	struct process ancestor;
	uint64_t job = 0;

	if (file)
		fclose(file);
	for (int i = 0; !job && i < MOST_GENERATIONS && process_open(&ancestor, parent); i++) {
		job = hydra_job(&ancestor);
		parent = process_stat(&ancestor).parent;
		process_close(&ancestor);
	}
	launch.job ^= job;
	/* From inside a container, the environment may be all there is to go by. */
	launch.slurm_job = slurm_step_of(process).job ?: launch.slurm_job;
	return launch;
}
