#include "target/launcher.h"
#include "target/slurm.h"
#include "unit.h"

static struct slurm_step step_in(const char *cgroups)
{
	FILE *file = must(fmemopen((char *)cgroups, strlen(cgroups), "r"));
	struct slurm_step step = slurm_parse_cgroups(file);

	fclose(file);
	return step;
}

/* Spaces part the variables. */
static struct launch launch_in(const char *variables, bool has_own_hostname)
{
	char *text = must(strdup(variables));

	for (char *space = text; (space = strchr(space, ' '));)
		*space++ = '\0';

	FILE *file = must(fmemopen(text, strlen(variables) + 1, "r"));
	struct launch launch = launcher_parse(file, has_own_hostname);

	fclose(file);
	free(text);
	return launch;
}

TEST(a_step_is_known_by_its_cgroup_in_either_version)
{
	static const char *const cases[][2] = {
		{ "8:pids:/system.slice/slurmd.service\n6:freezer:/slurm/uid_1000/job_81/step_3\n",
		  "3" },
		{ "4:memory:/slurm_node2/uid_0/job_81/step_batch/task_0\n0::/\n", "batch" },
		{ "0::/system.slice/slurmstepd.scope/job_81/step_12/user/task_5\n", "12" },
		{ "0::/system.slice/node2_slurmstepd.scope/job_81/step_extern/user\n", "extern" },
		{ "0::/system.slice/slurmstepd.scope/job_81/step_0/user/job_9/step_1\n", "0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct slurm_step step = step_in(cases[i][0]);

		assert_int_equal(step.job, 81);
		assert_string_equal(step.name, cases[i][1]);
	}
}

TEST(other_cgroups_name_no_job)
{
	static const char *const cases[] = {
		"0::/\n",
		"no path\n",
		"0::/system.slice/slurmstepd.scope/system\n",
		"0::/system.slice/slurmstepd.scope/job_4294967377/step_0\n",
		"0::/system.slice/slurmstepd.scope/job_81x/step_0\n",
		"0::/user.slice/user@1000.service/system.slice/slurmstepd.scope/job_81/step_0\n",
		"1:name=systemd:/user.slice/user@1000.service/slurm/uid_1000/job_81/step_0\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(!step_in(cases[i]).job, "%s", cases[i]);
}

TEST(a_title_gives_the_job_and_step)
{
	struct slurm_step step = slurm_parse_title("slurmstepd: [81.batch]");

	assert_int_equal(step.job, 81);
	assert_string_equal(step.name, "batch");
	assert_int_equal(slurm_parse_title("slurmstepd infinity").job, 0);
	assert_int_equal(slurm_parse_title("grep slurmstepd: [81.0]").job, 0);
}

TEST(a_job_id_is_a_whole_number_of_32_bits)
{
	static const char *const bad[] = { "", "-1", " 1", "1.0", "1_2", "1+0", "4294967297" };

	assert_int_equal(launch_in("SLURM_JOB_ID=4294967295", false).slurm_job, UINT32_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		check(!slurm_parse_job(bad[i]), "'%s' was accepted", bad[i]);
}

#define IN_POD " KUBERNETES_SERVICE_HOST=kubernetes"

TEST(a_pod_is_named_by_its_variable_or_else_its_own_hostname)
{
	static const struct {
		const char *variables;
		bool has_own_hostname;
		const char *pod;
	} cases[] = {
		{ "HOSTNAME=worker-1" IN_POD, true, "worker-1" },
		{ "HOSTNAME=worker-1 POD_NAME=worker-1-x7" IN_POD, true, "worker-1-x7" },
		{ "POD_NAME=worker-1-x7 HOSTNAME=worker-1" IN_POD, true, "worker-1-x7" },
		{ "POD_NAME=\x1b[2J HOSTNAME=worker-1" IN_POD, true, "worker-1" },
		{ "HOSTNAME=node POD_NAME=worker-1-x7" IN_POD, false, "worker-1-x7" },
		{ "HOSTNAME=node" IN_POD, false, "" },
		{ "HOSTNAME=worker-1 POD_NAME=worker-1", true, "" },
	};
	char variables[400];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct launch launch = launch_in(cases[i].variables, cases[i].has_own_hostname);

		assert_string_equal(launch.pod, cases[i].pod);
	}
	for (int length = 253; length <= 254; length++) {
		snprintf(variables, sizeof(variables), "POD_NAME=%0*d" IN_POD, length, 0);

		struct launch launch = launch_in(variables, true);

		assert_int_equal(strlen(launch.pod), length == 253 ? length : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_step_is_known_by_its_cgroup_in_either_version),
		cmocka_unit_test(other_cgroups_name_no_job),
		cmocka_unit_test(a_title_gives_the_job_and_step),
		cmocka_unit_test(a_job_id_is_a_whole_number_of_32_bits),
		cmocka_unit_test(a_pod_is_named_by_its_variable_or_else_its_own_hostname),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
