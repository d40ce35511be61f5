#include "libs/nccl/logs.h"

#include <stdio.h>
#include <string.h>

#include "libs/logs/build.h"
#include "libs/logs/decoder.h"
#include "libs/nccl/abi.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/nccl.h"
#include "libs/nccl/rccl.h"

enum {
	SINCE_BOOTSTRAP_IS_USUAL = 22300,
	SINCE_CALLERS_TEST_LEVEL = 22800,
	SINCE_TWO_LOGGERS = 23007, /* one for plugins; both pass a va_list to a third */
};

static const struct logger variadic = {
	LOG_OF_NCCL,
	"_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z",
	LOG_VARIADIC,
	"ncclDebugNoWarn",
};

static const struct logger with_list = {
	LOG_OF_NCCL,
	"_ZL13ncclDebugLogV17ncclDebugLogLevelmPKcS1_iS1_P13__va_list_tag",
	LOG_WITH_LIST,
	"ncclDebugNoWarn",
};

struct nccl_log_build {
	struct log_build logs;
	uint32_t version;
};

static bool holds(const struct binary *binary, enum nccl_kin kin)
{
	uint32_t version;

	return nccl_kin_of(binary) == kin && nccl_read_version(binary, &version) &&
	       version / 10000 == 2;
}

static bool is_in(const struct binary *binary)
{
	return holds(binary, KIN_NCCL);
}

static bool is_in_rccl(const struct binary *binary)
{
	return holds(binary, KIN_RCCL);
}

static bool examine(const struct binary *binary, enum detail detail, struct build *base,
		    struct error *error)
{
	struct nccl_log_build *build = (struct nccl_log_build *)base;

	(void)detail;
	nccl_read_version(binary, &build->version);
	snprintf(base->version, sizeof(base->version), "2.%u.%u", build->version / 100 % 100,
		 build->version % 100);

	bool has_list =
		build->version >= SINCE_TWO_LOGGERS || binary_defines(binary, with_list.function);

	return log_examine(binary, has_list ? &with_list : &variadic, &build->logs, error);
}

static void apply(const struct request *request, struct build *base)
{
	struct nccl_log_build *build = (struct nccl_log_build *)base;

	log_select(&build->logs, &request->logs,
		   build->version >= SINCE_BOOTSTRAP_IS_USUAL ? "INIT,BOOTSTRAP,ENV" : "INIT,ENV");
	if (request->logs.level == LOG_VERSION)
		strcpy(base->limitation,
		       "logs at the level VERSION only if the job has NCCL_DEBUG set, so --logs "
		       "version may show nothing; commbpf doctor -p PID gives the version");
	else if (build->version >= SINCE_CALLERS_TEST_LEVEL &&
		 build->logs.layout.levels >> LOG_INFO & 1)
		strcpy(base->limitation,
		       "tests the level before it logs, so --logs shows its warnings but misses "
		       "the "
		       "INFO and TRACE lines that the job does not print; for those, start the job "
		       "with NCCL_DEBUG set");
}

const struct library nccl_logs_library = {
	.name = "nccl",
	.title = "NCCL",
	.companion_of = &nccl_library,
	.is_wanted = log_is_wanted,
	.is_in = is_in,
	.probes = log_probes,
	.examine = examine,
	.apply = apply,
	.upload = log_upload,
	.build_bytes = sizeof(struct nccl_log_build),
	.layout_offset = offsetof(struct nccl_log_build, logs.layout),
	.decoder_new = log_decoder_new,
	.decode = log_decode,
	.cut = log_decoder_cut,
	.decoder_free = log_decoder_free,
};

const struct library rccl_logs_library = {
	.name = "nccl",
	.title = "RCCL",
	.companion_of = &rccl_library,
	.is_wanted = log_is_wanted,
	.is_in = is_in_rccl,
	.probes = log_probes,
	.examine = examine,
	.apply = apply,
	.upload = log_upload,
	.build_bytes = sizeof(struct nccl_log_build),
	.layout_offset = offsetof(struct nccl_log_build, logs.layout),
	.decoder_new = log_decoder_new,
	.decode = log_decode,
	.cut = log_decoder_cut,
	.decoder_free = log_decoder_free,
};
