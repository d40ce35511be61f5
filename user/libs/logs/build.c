#include "libs/logs/build.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "logs.skel.h"
#include "target/machine.h"
#include "target/storage.h"
#include "target/variadic.h"

_Static_assert(LOG_ARGUMENTS == VARIADIC_ARGUMENTS, "a layout holds what a site does");

/* Returns 0 if there is none. */
static uint64_t find_site(const struct symbol *function, struct log_layout *layout)
{
	enum { LEVEL_AND_LINE = 1 << 0 | 1 << 3 };
	struct variadic_site site;

	if (layout->signature == LOG_WITH_LIST)
		return machine_entry_site_with_stack(function);
	if (!machine_variadic_site(function, LEVEL_AND_LINE, &site))
		return 0;
	for (size_t i = 0; i < LOG_ARGUMENTS; i++)
		layout->arguments[i] =
			(struct log_place){ site.arguments[i].on_stack, site.arguments[i].at };
	layout->doubles_at = site.doubles_at;
	layout->others_at = site.others_at;
	return site.address;
}

static void find_data(const struct binary *binary, const struct logger *logger, uint64_t site,
		      struct log_build *build)
{
	struct log_layout *layout = &build->layout;
	GElf_Shdr constants;
	struct symbol quiet;
	uint64_t module;

	if (binary_find_constants(binary, &constants)) {
		layout->constants_at = constants.sh_addr - site;
		layout->constant_bytes = MIN(constants.sh_size, LOG_COPY_BYTES - LOG_STRING_BYTES);
		build->constants_offset = constants.sh_offset;
	}
	if (logger->quiet && binary_find_symbol(binary, logger->quiet, &quiet) &&
	    binary_find_tls_module(binary, &module)) {
		layout->has_quiet = true;
		layout->quiet_offset = quiet.address;
		layout->module_at = module ? module - site : 0;
	}
}

/* A compiler's copy of the function for some callers takes its arguments in its own way. */
static bool has_clones(const struct binary *binary, const char *function)
{
	symbol_list symbols = { 0 };
	bool found = false;

	binary_list_symbols(binary, function, &symbols);
	vector_for_each(&symbols, symbol)
		found |= strstr(symbol->name, ".constprop") && !strstr(symbol->name, ".cold");
	free(symbols.items);
	return found;
}

bool log_examine(const struct binary *binary, const struct logger *logger, struct log_build *build,
		 struct error *error)
{
	struct symbol function;

	if (!binary_find_symbol(binary, logger->function, &function))
		return fail(error, "its logger has no symbol, so --logs shows none of its lines; "
				   "install its debug file, or use a build that is not stripped");
	build->dialect = logger->dialect;
	build->layout.signature = logger->signature;

	uint64_t site = find_site(&function, &build->layout);

	if (!site || !build_add_site(&build->base, binary, site, 0, DETAIL_COLL))
		return fail(error, "its logger has no safe place for a probe, so --logs shows none "
				   "of its lines; turn on its own logging");
	strcpy(build->base.basis, "code");
	if (has_clones(binary, logger->function))
		strcpy(build->base.limitation, "has copies of its logger that cannot be probed, so "
					       "--logs misses some lines");
	find_data(binary, logger, site, build);
	return true;
}

void log_select(struct log_build *build, const struct log_request *request, const char *usual)
{
	build->layout.levels = log_levels_up_to(request->level);
	build->layout.subsystems =
		log_subsystems_named(build->dialect, request->subsystems ?: usual);
}

const void *log_probes(size_t *bytes)
{
	return logs_bpf__elf_bytes(bytes);
}

bool log_is_wanted(const struct request *request)
{
	return request->logs.level;
}

/* `file` only names the file. A string that starts among the constants is read to its end. */
static bool read_constants(const struct log_build *build, int file, char *copy)
{
	size_t needed = build->layout.constant_bytes;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return false;

	ssize_t bytes = pread(fd, copy, MIN(needed + LOG_STRING_BYTES, LOG_COPY_BYTES) - 1,
			      build->constants_offset);

	close(fd);
	return bytes >= (ssize_t)needed;
}

/* Without a copy, a line whose format is not resident is marked as not recovered. */
void log_upload(struct build *base, int file, const struct bpf_object *object)
{
	static uint32_t copies;
	struct log_build *build = (struct log_build *)base;

	if (build->layout.copy || copies == LOG_COPIES)
		return;

	int map = bpf_object__find_map_fd_by_name(object, "copies");
	char *copy = must(calloc(1, LOG_COPY_BYTES));

	if (read_constants(build, file, copy) && !bpf_map_update_elem(map, &copies, copy, BPF_ANY))
		build->layout.copy = ++copies;
	free(copy);
}
