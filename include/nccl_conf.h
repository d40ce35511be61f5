/* The profiler plugin that NCCL's configuration files name. commbpf and its plugin both ask. */
#ifndef NCCL_CONF_H
#define NCCL_CONF_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NCCL_PLUGIN_VARIABLE "NCCL_PROFILER_PLUGIN"

struct nccl_plugin_setting {
	char file[PATH_MAX], value[1024];
};

static inline bool nccl_read_plugin_setting(struct nccl_plugin_setting *setting)
{
	FILE *file = fopen(setting->file, "re");
	char line[sizeof(NCCL_PLUGIN_VARIABLE) + sizeof(setting->value)];
	bool is_set = false;

	while (file && !is_set && fgets(line, sizeof(line), file))
		is_set = strncmp(line, NCCL_PLUGIN_VARIABLE "=", sizeof(NCCL_PLUGIN_VARIABLE)) == 0;
	if (file)
		fclose(file);
	if (is_set) {
		line[strcspn(line, "\r\n")] = '\0';
		memcpy(setting->value, line + sizeof(NCCL_PLUGIN_VARIABLE), sizeof(setting->value));
	}
	return is_set;
}

/* Looks where NCCL would, given this environment and home. */
static inline bool nccl_find_plugin_setting(const char *home, struct nccl_plugin_setting *setting)
{
	const char *named = getenv("NCCL_CONF_FILE");

	if (named && *named)
		snprintf(setting->file, sizeof(setting->file), "%s", named);
	else
		snprintf(setting->file, sizeof(setting->file), "%s/.nccl.conf", home ?: "");
	if (nccl_read_plugin_setting(setting))
		return true;
	snprintf(setting->file, sizeof(setting->file), "/etc/nccl.conf");
	return nccl_read_plugin_setting(setting);
}

#endif
