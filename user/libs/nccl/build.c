/* Chooses how much of a build can be traced, and from what knowledge. */
#include "libs/nccl/build.h"

#include <stdio.h>
#include <string.h>

#include "libs/nccl/abi.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/public.h"
#include "libs/nccl/sites.h"
#include "libs/nccl/state.h"
#include "util/text.h"

#define CALLS_ONLY ", so only its calls are traced; "
#define USE_FULL_BUILD "install its debug file, or use a build that has DWARF"

static const char *better_build(const struct binary *binary)
{
	return nccl_kin_of(binary) == KIN_RCCL ? "another build of RCCL"
					       : "NVIDIA's or conda-forge's build";
}

static bool find_abi(const struct binary *binary, struct nccl_build *build, struct error *why)
{
	const struct binary *source = binary->debug_file;
	struct error what;

	if (!source || !binary_has_section(source, "debug_info"))
		source = binary;
	switch (nccl_abi_from_dwarf(source, build->version, &build->abi, &what)) {
	case NCCL_DWARF_READ:
		snprintf(build->base.basis, WORD_BYTES, source == binary ? "dwarf" : "debug_file");
		return true;
	case NCCL_DWARF_UNFAMILIAR:
		return fail(why, "has an unfamiliar %s" CALLS_ONLY "use a newer commbpf",
			    what.text);
	case NCCL_DWARF_MISSING:
		break;
	}
	/* RCCL has NCCL's version numbers but structs of its own. */
	if (nccl_kin_of(binary) == KIN_RCCL)
		return fail(why, "has no usable DWARF" CALLS_ONLY USE_FULL_BUILD);
	if (!nccl_abi_from_table(build->version, &build->abi))
		return fail(why, "has no usable DWARF and is not in commbpf's table" CALLS_ONLY
					 USE_FULL_BUILD);
	strcpy(build->base.basis, "table");
	build->abi.layout.trust = NCCL_UNCHECKED;
	return true;
}

/* Settles what the probes would otherwise have to decide on every hit. */
static void complete_layout(struct nccl_build *build)
{
	/* CollNet, which also carries NVLS between nodes, and the profiler's ops have no hooks. */
	static const enum nccl_constant unseen[] = { NCCL_PATTERN_CHAIN, NCCL_PATTERN_DIRECT,
						     NCCL_PATTERN_NVLS, NCCL_PATTERN_PROFILER };
	const uint32_t *constants = build->abi.constants;
	struct nccl_layout *layout = &build->abi.layout;

	layout->version = build->version;
	for (size_t i = 0; i < ARRAY_SIZE(unseen); i++)
		if (constants[unseen[i]] < 32)
			layout->unseen_patterns |= 1u << constants[unseen[i]];
	layout->send_pattern = constants[NCCL_PATTERN_SEND];
	if (build->base.detail == DETAIL_COLL)
		layout->plan_ops = NCCL_ABSENT;
}

/* Algorithms and protocols are macros, which DWARF lacks, but NCCL has tables of their names. */
static void read_words(const struct binary *binary, const char *table, char (*words)[WORD_BYTES],
		       size_t count)
{
	struct symbol array;

	if (!binary_find_symbol(binary, table, &array))
		return;
	for (size_t i = 0; i < count; i++) {
		const char *word = binary_string_in(binary, &array, i);

		if (word && strnlen(word, WORD_BYTES) < WORD_BYTES && text_is_word(word))
			snprintf(words[i], WORD_BYTES, "%s", word);
	}
}

/* Fails if only the calls can be traced. It may also succeed with a limitation. */
static bool examine_internals(const struct binary *binary, enum detail detail,
			      struct nccl_build *build, struct error *limitation)
{
	if (build->version < NCCL_SINCE_SHARED_RESOURCES)
		return fail(limitation, "is too old" CALLS_ONLY "use 2.18 or later");
	if (!binary_has_symtab(binary))
		return fail(limitation, "is stripped" CALLS_ONLY USE_FULL_BUILD);
	if (!find_abi(binary, build, limitation))
		return false;
	if (!nccl_find_sites(binary, detail, build))
		return fail(limitation,
			    "lacks the functions that commbpf probes" CALLS_ONLY "use %s",
			    better_build(binary));
	if (build->base.detail < detail)
		fail(limitation,
		     "has no safe place for the %s probes, so it is traced at --detail %s; use %s",
		     detail_names[build->base.detail + 1], detail_names[build->base.detail],
		     better_build(binary));
	complete_layout(build);
	read_words(binary, "ncclAlgoStr", build->algorithms, NCCL_ALGORITHMS);
	read_words(binary, "ncclProtoStr", build->protocols, NCCL_PROTOCOLS);
	return true;
}

bool nccl_examine(const struct binary *binary, enum detail detail, struct build *base,
		  struct error *error)
{
	struct nccl_build *build = (struct nccl_build *)base;
	struct error limitation = { "" };

	/* Libraries that only borrow NCCL's names give their own version, or ask for NCCL's. */
	if (!nccl_read_version(binary, &build->version) || build->version / 10000 != 2)
		return fail(error, "its NCCL does not show a version of NCCL 2; use %s",
			    better_build(binary));
	snprintf(base->version, sizeof(base->version), "2.%u.%u", build->version / 100 % 100,
		 build->version % 100);
	if (!examine_internals(binary, detail, build, &limitation) &&
	    !nccl_examine_public(binary, build))
		return fail(error,
			    "its NCCL %s shows neither its layouts nor its public "
			    "functions; " USE_FULL_BUILD,
			    base->version);
	nccl_examine_state(binary, build);
	snprintf(base->limitation, sizeof(base->limitation), "%.*s",
		 (int)sizeof(base->limitation) - 1, limitation.text);
	return true;
}
