#include "libs/mscclpp/logs.h"

#include <string.h>

#include "libs/logs/build.h"
#include "libs/logs/decoder.h"
#include "libs/mscclpp/mscclpp.h"

/* mscclpp::logger(), whose callers test the level and build the line themselves. */
#define NEWER_LOGGER "_ZN7mscclpp6loggerE"

/* It has a mscclppDebugNoWarn too, but never sets it. */
static const struct logger logger = {
	LOG_OF_MSCCLPP,
	"_Z15mscclppDebugLog20mscclppDebugLogLevelmPKciS1_z",
	LOG_VARIADIC,
	NULL,
};

static bool is_in(const struct binary *binary)
{
	return binary_defines(binary, logger.function);
}

static bool examine(const struct binary *binary, enum detail detail, struct build *build,
		    struct error *error)
{
	symbol_list newer = { 0 };

	if (!log_examine(binary, &logger, (struct log_build *)build, error))
		return false;
	build->detail = detail;
	binary_list_symbols(binary, NEWER_LOGGER, &newer);
	if (newer.count)
		strcpy(build->limitation,
		       "has a second logger that tests the level before it logs, so --logs misses "
		       "its lines, warnings too; for those, start the job with MSCCLPP_LOG_LEVEL "
		       "set");
	free(newer.items);
	return true;
}

static void apply(const struct request *request, struct build *build)
{
	log_select((struct log_build *)build, &request->logs, "INIT");
}

const struct library mscclpp_logs_library = {
	.name = "mscclpp",
	.title = "MSCCL++",
	.companion_of = &mscclpp_library,
	.is_wanted = log_is_wanted,
	.is_in = is_in,
	.probes = log_probes,
	.examine = examine,
	.apply = apply,
	.upload = log_upload,
	.build_bytes = sizeof(struct log_build),
	.layout_offset = offsetof(struct log_build, layout),
	.decoder_new = log_decoder_new,
	.decode = log_decode,
	.cut = log_decoder_cut,
	.decoder_free = log_decoder_free,
};
