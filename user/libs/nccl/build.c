#include "libs/nccl/build.h"

#include <stdio.h>
#include <string.h>

#include "libs/nccl/known_builds.h"
#include "libs/nccl/sites.h"
#include "target/debuginfo.h"
#include "target/machine.h"
#include "util/text.h"

/* Before this, collectives have no sequence number and proxy ops no task. */
enum { OLDEST_VERSION = 22600 };

#define USE_FULL_BUILD "use a build with symbols and debug information, such as conda-forge's"

static const struct field {
	size_t position; /* in struct nccl_layout */
	const char *type, *path;
	unsigned bytes;
	bool required;
} fields[] = {
#define X(name, type, path, bytes, required) \
	{ offsetof(struct nccl_layout, name), type, path, bytes, required },
	NCCL_FIELDS(X)
#undef X
};

static bool take_field(const struct field *field, const struct member_query *answer,
		       struct nccl_layout *layout, struct error *error)
{
	uint32_t *value = (uint32_t *)((char *)layout + field->position);
	uint64_t bits = *field->path ? answer->bit_offset : answer->bits;

	*value = NCCL_ABSENT;
	if (!answer->bits && !field->required)
		return true;
	/* A wider field is read by its low bytes. */
	if (!answer->bits || answer->bits < 8 * field->bytes || bits % 8 || bits / 8 >= NCCL_ABSENT)
		return fail(error, "has an unfamiliar struct %s (%s); use a newer commbpf",
			    field->type, *field->path ? field->path : "size");
	*value = bits / 8;
	return true;
}

static bool read_abi(const struct binary *binary, struct nccl_build *build, struct error *error)
{
	struct member_query members[ARRAY_SIZE(fields)];
	struct enumerator_query enumerators[] = {
#define X(name, enumerator, needed) { enumerator, .required = (needed) },
		NCCL_CONSTANTS(X)
#undef X
	};
	struct debuginfo_queries queries = { members, ARRAY_SIZE(members), enumerators,
					     ARRAY_SIZE(enumerators) };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		members[i] =
			(struct member_query){ .type = fields[i].type, .path = fields[i].path };
	if (!debuginfo_answer(binary, &queries))
		return nccl_known_abi(binary, &build->abi) ||
		       fail(error, "has no debug information; " USE_FULL_BUILD);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!take_field(&fields[i], &members[i], &build->abi.layout, error))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(enumerators); i++) {
		const struct enumerator_query *answer = &enumerators[i];

		if (answer->found ? answer->value >= 64 : answer->required)
			return fail(error, "has an unfamiliar %s; use a newer commbpf",
				    answer->name);
		build->abi.constants[i] = answer->found ? answer->value : NCCL_ABSENT;
	}
	return true;
}

/* Settles what the probes would otherwise have to decide on every hit. */
static void complete_layout(struct nccl_abi *abi, enum detail detail)
{
	/* CollNet, which also carries NVLS between nodes, and the profiler's ops have no hooks. */
	static const enum nccl_constant unseen[] = { NCCL_PATTERN_CHAIN, NCCL_PATTERN_DIRECT,
						     NCCL_PATTERN_NVLS, NCCL_PATTERN_PROFILER };
	struct nccl_layout *layout = &abi->layout;

	for (size_t i = 0; i < ARRAY_SIZE(unseen); i++)
		if (abi->constants[unseen[i]] < 32)
			layout->unseen_patterns |= 1u << abi->constants[unseen[i]];
	layout->send_pattern = abi->constants[NCCL_PATTERN_SEND];
	if (layout->coll_channels == NCCL_ABSENT)
		layout->coll_channels = layout->coll_max_channels;
	if (layout->p2p_called_func == NCCL_ABSENT)
		layout->p2p_called_func = layout->p2p_func;
	if (detail == DETAIL_COLL)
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

static bool read_version(const struct binary *binary, struct nccl_build *build)
{
	struct symbol function;

	if (!binary_find_symbol(binary, NCCL_VERSION_FUNCTION, &function) ||
	    !machine_stored_constant(&function, &build->version))
		return false;
	snprintf(build->base.version, sizeof(build->base.version), "%u.%u.%u",
		 build->version / 10000, build->version / 100 % 100, build->version % 100);
	return true;
}

static bool examine(const struct binary *binary, enum detail detail, struct nccl_build *build,
		    struct error *error)
{
	if (build->version < OLDEST_VERSION)
		return fail(error, "is too old; use 2.26 or later");
	if (!binary_has_symtab(binary))
		return fail(error, "is stripped; " USE_FULL_BUILD);
	if (!read_abi(binary, build, error) || !nccl_find_sites(binary, detail, build, error))
		return false;
	complete_layout(&build->abi, detail);
	build->base.detail = detail;
	strcpy(build->base.basis, "dwarf");
	read_words(binary, "ncclAlgoStr", build->algorithms, NCCL_ALGORITHMS);
	read_words(binary, "ncclProtoStr", build->protocols, NCCL_PROTOCOLS);
	return true;
}

bool nccl_examine(const struct binary *binary, enum detail detail, struct build *base,
		  struct error *error)
{
	struct nccl_build *build = (struct nccl_build *)base;

	if (!read_version(binary, build))
		return fail(error, "its NCCL does not show its version; " USE_FULL_BUILD);
	return examine(binary, detail, build, error) ||
	       fail(error, "its NCCL %s %s", base->version, error->text);
}
