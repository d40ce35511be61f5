/*
 * The static binary's own getpwuid(), getpwnam() and initgroups(). glibc's would load the host's
 * NSS modules, which fit only the host's glibc. These ask the host's getent, so that a user of
 * LDAP or SSSD is known too, and read the files in /etc where it is absent or has no answer.
 */
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/vector.h"

/* It runs as root, so neither the caller's PATH nor the rest of the environment has a say. */
#define GETENT "/usr/bin/getent"

typedef VECTOR(gid_t) group_list;

/* Returns its line, to be freed, or NULL. */
static char *ask_getent(const char *database, const char *key)
{
	const char *arguments[] = { GETENT, "--", database, key, NULL };
	char *environment[] = { NULL }, *line = NULL;
	posix_spawn_file_actions_t actions;
	size_t size = 0;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

	bool started =
		!posix_spawn(&child, GETENT, &actions, NULL, (char **)arguments, environment);
	FILE *answer = must(fdopen(ends[0], "r"));

	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);

	ssize_t length = getline(&line, &size, answer);

	fclose(answer);
	if (started)
		waitpid(child, NULL, 0);
	if (length > 0 && line[length - 1] == '\n')
		return line;
	free(line);
	return NULL;
}

/* By `uid` if `name` is NULL. */
static struct passwd *find_account(const char *name, uid_t uid)
{
	char number[16];

	snprintf(number, sizeof(number), "%u", uid);

	char *line = ask_getent("passwd", name ?: number);
	FILE *accounts =
		line ? must(fmemopen(line, strlen(line), "r")) : fopen("/etc/passwd", "re");
	struct passwd *account;

	if (!accounts)
		return NULL;
	while ((account = fgetpwent(accounts)))
		if (name ? strcmp(account->pw_name, name) == 0 : account->pw_uid == uid)
			break;
	fclose(accounts);
	free(line);
	return account;
}

struct passwd *getpwuid(uid_t uid)
{
	return find_account(NULL, uid);
}

struct passwd *getpwnam(const char *name)
{
	return find_account(name, 0);
}

/* The answer is the user's name, which may hold spaces, and then the numbers. */
static bool add_groups_from_getent(const char *user, group_list *groups)
{
	char *line = ask_getent("initgroups", user), *rest;
	bool answered = line && strncmp(line, user, strlen(user)) == 0;

	if (answered)
		for (char *word = strtok_r(line + strlen(user), " \n", &rest); word;
		     word = strtok_r(NULL, " \n", &rest)) {
			char *end;
			gid_t group = strtoul(word, &end, 10);

			if (!*end)
				vector_push(groups, group);
		}
	free(line);
	return answered;
}

static void add_groups_from_file(const char *user, group_list *groups)
{
	FILE *file = fopen("/etc/group", "re");

	if (!file)
		return;
	for (const struct group *group; (group = fgetgrent(file));)
		for (char **member = group->gr_mem; *member; member++)
			if (strcmp(*member, user) == 0)
				vector_push(groups, group->gr_gid);
	fclose(file);
}

static int compare_groups(const void *a, const void *b)
{
	return COMPARE(*(const gid_t *)a, *(const gid_t *)b);
}

/* Each file that commbpf opens for the caller brings it here, so the last answer is kept. */
int initgroups(const char *user, gid_t group)
{
	static char *last_user;
	static gid_t last_group;
	static group_list groups;

	if (!last_user || strcmp(user, last_user) != 0 || group != last_group) {
		free(last_user);
		last_user = must(strdup(user));
		last_group = group;
		groups.count = 0;
		vector_push(&groups, group);
		if (!add_groups_from_getent(user, &groups))
			add_groups_from_file(user, &groups);
		vector_merge(&groups, compare_groups, NULL);
	}
	return setgroups(MIN(groups.count, NGROUPS_MAX), groups.items);
}
