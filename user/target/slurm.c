#include "target/slurm.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "util/table.h"

/* A bound on the work that a long chain of forks can cause. */
enum { MOST_GENERATIONS = 64 };

uint32_t slurm_parse_job(const char *text)
{
	unsigned long long job = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);

	return job <= UINT32_MAX ? job : 0;
}

/* `format` reads the job's digits and the step's name. */
static struct slurm_step parse_step(const char *text, const char *format)
{
	struct slurm_step step = { 0 };
	char job[16];

	if (sscanf(text, format, job, step.name) == 2)
		step.job = slurm_parse_job(job);
	return step;
}

struct slurm_step slurm_parse_title(const char *title)
{
	return parse_step(title, "slurmstepd: [%15[0-9].%15[0-9a-z]");
}

/* The whole path counts, since a user may name the cgroups that are delegated to them. */
static struct slurm_step parse_cgroup(const char *path)
{
	static const char *const version_1_and_2[] = {
		"/slurm*/uid_*/job_*/step_*", "/system.slice/*slurmstepd.scope/job_*/step_*"
	};

	for (size_t i = 0; i < ARRAY_SIZE(version_1_and_2); i++)
		if (fnmatch(version_1_and_2[i], path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return parse_step(strstr(path, "/job_"), "/job_%15[0-9]/step_%15[0-9a-z]");
	return (struct slurm_step){ 0 };
}

struct slurm_step slurm_parse_cgroups(FILE *cgroups)
{
	struct slurm_step step = { 0 };
	size_t capacity = 0;
	char *line = NULL;

	while (!step.job && getline(&line, &capacity, cgroups) > 0)
		step = parse_cgroup(strchrnul(line, '/'));
	free(line);
	return step;
}

/* Has no job unless the process is a slurmstepd. Anyone can take its title, but not its user. */
static struct slurm_step step_managed_by(const struct process *process)
{
	if (process_user(process) != 0)
		return (struct slurm_step){ 0 };

	char *title = process_command(process);
	struct slurm_step step = slurm_parse_title(title);

	free(title);
	return step;
}

static struct slurm_step step_by_descent(const struct process *process)
{
	pid_t parent = process_stat(process).parent;
	struct slurm_step step = { 0 };
	struct process ancestor;

	for (int i = 0; !step.job && i < MOST_GENERATIONS && process_open(&ancestor, parent); i++) {
		step = step_managed_by(&ancestor);
		parent = process_stat(&ancestor).parent;
		process_close(&ancestor);
	}
	return step;
}

struct slurm_step slurm_step_of(const struct process *process)
{
	FILE *cgroups = process_open_file(process, "cgroup");
	struct slurm_step step = { 0 };

	if (cgroups) {
		step = slurm_parse_cgroups(cgroups);
		fclose(cgroups);
	}
	return step.job ? step : step_by_descent(process);
}

static struct slurm_step own_step(void)
{
	struct slurm_step step = { 0 };
	struct process self;

	if (process_open(&self, getpid())) {
		step = slurm_step_of(&self);
		process_close(&self);
	}
	return step;
}

/* Slurm's own are each step's slurmstepd, and the child that keeps the extern step alive. */
static bool is_of_job(const struct process *process, uint32_t job, const struct slurm_step *own)
{
	struct slurm_step step = slurm_step_of(process);

	return step.job == job && (own->job != job || strcmp(step.name, own->name) != 0) &&
	       !step_managed_by(process).job &&
	       !(strcmp(step.name, "extern") == 0 && step_by_descent(process).job &&
		 process_user(process) == 0);
}

bool slurm_list_roots(uint32_t job, pid_list *roots, struct error *error)
{
	struct table members = TABLE_OF(uint64_t);
	struct slurm_step own = own_step();
	struct member {
		pid_t pid, parent;
	} * member;
	struct process process;
	pid_list pids = { 0 };

	process_list_all(&pids);
	vector_for_each(&pids, pid) {
		if (!process_open(&process, *pid))
			continue;

		struct process_stat stat = process_stat(&process);

		if (!stat.exited && is_of_job(&process, job, &own)) {
			member = table_obtain(&members, &(uint64_t){ *pid }, sizeof(*member));
			*member = (struct member){ *pid, stat.parent };
		}
		process_close(&process);
	}
	table_for_each(&members, member)
		if (!table_get(&members, &(uint64_t){ member->parent }))
			vector_push(roots, member->pid);
	table_clear(&members, free);
	free(pids.items);
	return roots->count ||
	       fail(error, "Slurm job %" PRIu32 " has no process on this node%s", job,
		    own.job == job ? ", outside the step that commbpf is in" : "");
}
