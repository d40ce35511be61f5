/*
 * Which Slurm job a process belongs to. Any user can put any job's id in an environment, so this
 * goes only by what Slurm controls: its cgroups, and descent from a slurmstepd.
 */
#ifndef TARGET_SLURM_H
#define TARGET_SLURM_H

#include "target/process.h"

struct slurm_step {
	uint32_t job;  /* or 0 */
	char name[16]; /* a number, or a word such as "batch" */
};

struct slurm_step slurm_step_of(const struct process *process);

/* Appends the eldest processes of each of the job's steps, but for the step that commbpf is in. */
bool slurm_list_roots(uint32_t job, pid_list *roots, struct error *error);

/* Returns 0 unless all of `text` is a job id. */
uint32_t slurm_parse_job(const char *text);
struct slurm_step slurm_parse_cgroups(FILE *cgroups);
struct slurm_step slurm_parse_title(const char *title);

#endif
