#include "target/launcher.h"

#include <limits.h>
#include <string.h>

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

static const char *const slurm_variable = "SLURM_JOB_ID=";

static int parse_rank(const char *text)
{
	char *end;
	long rank = strtol(text, &end, 10);

	return end != text && !*end && rank >= 0 && rank <= INT_MAX ? (int)rank : UNKNOWN;
}

/* Returns `count` if the entry sets none of them. */
static size_t position_among(const char *entry, const char *const *variables, size_t count)
{
	size_t i = 0;

	while (i < count && strncmp(entry, variables[i], strlen(variables[i])) != 0)
		i++;
	return i;
}

struct launch launcher_parse(FILE *environment)
{
	size_t best = ARRAY_SIZE(rank_variables), jobs = ARRAY_SIZE(job_variables), capacity = 0;
	struct launch launch = { .world_rank = UNKNOWN };
	int sizes[ARRAY_SIZE(size_variables) + 1] = { 0 };
	char *entry = NULL;

	while (getdelim(&entry, &capacity, '\0', environment) > 0) {
		size_t position = position_among(entry, rank_variables, best);

		if (position < best)
			launch.world_rank = parse_rank(entry + strlen(rank_variables[position]));
		best = position;
		for (size_t i = 0; i < ARRAY_SIZE(size_variables); i++)
			if (position_among(entry, &size_variables[i], 1) == 0)
				sizes[i] = parse_rank(entry + strlen(size_variables[i]));
		if (position_among(entry, job_variables, jobs) < jobs)
			launch.job ^= hash_text(entry);
		if (position_among(entry, &slurm_variable, 1) == 0)
			launch.slurm_job = slurm_parse_job(entry + strlen(slurm_variable));
	}
	free(entry);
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

struct launch launcher_describe(const struct process *process)
{
	FILE *file = process_open_file(process, "environ");
	struct launch launch =
		file ? launcher_parse(file) : (struct launch){ UNKNOWN, .world_size = UNKNOWN };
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
