#include "libs/logs/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SUBSYSTEMS = 19 };

const char *const log_level_names[LOG_LEVELS] = { "NONE",  "VERSION", "WARN", "INFO",
						  "ABORT", "TRACE",   "ATTN" };

#define COMMON "INIT", "COLL", "P2P", "SHM", "NET", "GRAPH", "TUNING", "ENV", "ALLOC", "CALL"

/* By bit. Releases have only added to the ends. */
static const char *const subsystem_names[LOG_DIALECTS][MOST_SUBSYSTEMS + 1] = {
	[LOG_OF_NCCL] = { COMMON, "PROXY", "NVLS", "BOOTSTRAP", "REG", "PROFILE", "RAS", "DESTROY",
			  "ALLOC_HOST", "DIAG" },
	[LOG_OF_MSCCLPP] = { COMMON, "EXECUTOR", "NCCL" },
};

static bool is_named(const char *word, size_t length, const char *name)
{
	return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

static uint64_t subsystem_bits(enum log_dialect dialect, const char *word, size_t length)
{
	for (unsigned bit = 0; subsystem_names[dialect][bit]; bit++)
		if (is_named(word, length, subsystem_names[dialect][bit]))
			return UINT64_C(1) << bit;
	return is_named(word, length, "ALL") ? UINT64_MAX : 0;
}

static bool check_subsystems(const char *list, struct error *error)
{
	for (const char *word = list + (*list == '^');; word++) {
		size_t length = strcspn(word, ",");

		if (!subsystem_bits(LOG_OF_NCCL, word, length) &&
		    !subsystem_bits(LOG_OF_MSCCLPP, word, length))
			return fail(
				error,
				"'%.*s' is not a subsystem; NCCL has ALL,%s, and MSCCL++ also "
				"has EXECUTOR,NCCL",
				(int)length, word,
				log_name_subsystems(LOG_OF_NCCL, (1 << MOST_SUBSYSTEMS) - 1).text);
		word += length;
		if (!*word)
			return true;
	}
}

bool log_parse_request(const char *text, struct log_request *request, struct error *error)
{
	size_t length = strcspn(text, ":");

	*request = (struct log_request){ .subsystems = text[length] ? text + length + 1 : NULL };
	for (enum log_level level = LOG_VERSION; level < LOG_LEVELS; level++)
		if (is_named(text, length, log_level_names[level]))
			request->level = level;
	if (!request->level)
		return fail(error,
			    "the level is version, warn, attn, info, abort or trace, not '%.*s'",
			    (int)length, text);
	return !request->subsystems || check_subsystems(request->subsystems, error);
}

uint32_t log_levels_up_to(enum log_level level)
{
	/* ATTN came last, and stands between WARN and INFO. */
	uint32_t older = (2u << (level == LOG_ATTN ? LOG_WARN : level)) - (1u << LOG_VERSION);

	return older | (level > LOG_WARN ? 1u << LOG_ATTN : 0);
}

uint64_t log_subsystems_named(enum log_dialect dialect, const char *list)
{
	bool inverted = *list == '^';
	uint64_t subsystems = 0;

	for (const char *word = list + inverted; *word; word += *word == ',') {
		size_t length = strcspn(word, ",");

		subsystems |= subsystem_bits(dialect, word, length);
		word += length;
	}
	return inverted ? ~subsystems : subsystems;
}

struct log_subsystem_text log_name_subsystems(enum log_dialect dialect, uint64_t subsystems)
{
	struct log_subsystem_text names = { "" };
	size_t length = 0;

	/* A plugin's constant can have 32 bits. */
	if ((uint32_t)subsystems == UINT32_MAX)
		return (struct log_subsystem_text){ "ALL" };
	for (unsigned bit = 0; subsystem_names[dialect][bit]; bit++)
		if (subsystems >> bit & 1) {
			length += snprintf(names.text + length, sizeof(names.text) - length, "%s%s",
					   length ? "," : "", subsystem_names[dialect][bit]);
			subsystems ^= UINT64_C(1) << bit;
		}
	if (subsystems)
		snprintf(names.text + length, sizeof(names.text) - length, "%s%#" PRIx64,
			 length ? "," : "", subsystems);
	return names;
}
