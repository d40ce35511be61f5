#include "libs/nccl/abi.h"

#include <stdio.h>
#include <string.h>

#include "libs/nccl/kin.h"
#include "target/debuginfo.h"
#include "target/machine.h"
#include "target/storage.h"

enum { ANY = 0, NOW = 99 };

/* RCCL packs an op's peer with its connector, and the probes take the two apart. */
enum { RCCL_PEER_BITS = 30 };

struct versions {
	uint32_t first, last; /* minor */
};

static const struct field {
	size_t position; /* in struct nccl_layout */
	const char *type, *path;
	unsigned bytes;
	struct versions versions;
} fields[] = {
#define X(name, type, path, bytes, first, last) \
	{ offsetof(struct nccl_layout, name), type, path, bytes, { first, last } },
	NCCL_FIELDS(X) NCCL_OLDER_FIELDS(X)
#undef X
};

/* What RCCL calls some of the constants. */
#define RCCL_CONSTANTS(X) \
	X(NCCL_FLOAT8_E4M3, "ncclFp8E4M3", ANY, ANY) X(NCCL_FLOAT8_E5M2, "ncclFp8E5M2", ANY, ANY)

static const struct constant {
	enum nccl_constant name;
	const char *enumerator;
	struct versions versions;
} constants[] = {
#define X(name, enumerator, first, last) { name, enumerator, { first, last } },
	NCCL_CONSTANTS(X) NCCL_OLDER_CONSTANTS(X) RCCL_CONSTANTS(X)
#undef X
};

/* "RCCL version 2.13.4+hip5.7" or "RCCL version : 2.21.5". */
static bool read_rccl_banner(const struct binary *binary, uint32_t *version)
{
	static const char start[] = "RCCL version ";
	GElf_Shdr constants;
	uint64_t available;

	if (!binary_find_constants(binary, &constants))
		return false;

	const char *bytes = (const char *)binary_bytes_at(binary, constants.sh_addr, &available);
	const char *end = bytes ? bytes + MIN(available, constants.sh_size) : NULL;

	for (const char *at = bytes; at && (at = memmem(at, end - at, start, strlen(start)));
	     at++) {
		char banner[32] = "", minor[3], patch[3];

		memcpy(banner, at, MIN(sizeof(banner) - 1, (size_t)(end - at)));
		if (sscanf(banner, "RCCL version%*[ :]2.%2[0-9].%2[0-9]", minor, patch) == 2) {
			*version =
				20000 + strtoul(minor, NULL, 10) * 100 + strtoul(patch, NULL, 10);
			return true;
		}
	}
	return false;
}

bool nccl_read_version(const struct binary *binary, uint32_t *version)
{
	struct symbol function;

	if (!binary_find_symbol(binary, NCCL_VERSION_FUNCTION, &function))
		return false;
	/* From 2.21 RCCL's public functions only jump through a table. */
	if (nccl_kin_of(binary) == KIN_RCCL && read_rccl_banner(binary, version))
		return true;
	if (!machine_stored_constant(&function, version))
		return false;
	/* Up to 2.8 the minor version had one digit. */
	if (*version < 10000)
		*version = *version / 1000 * 10000 + *version % 1000;
	return true;
}

void nccl_abi_clear(struct nccl_abi *abi)
{
	abi->layout = (struct nccl_layout){
#define X(name, ...) .name = NCCL_ABSENT,
		NCCL_FIELDS(X)
#undef X
	};
	memset(abi->constants, 0xff, sizeof(abi->constants));
}

static bool includes(struct versions versions, uint32_t version)
{
	uint32_t minor = version / 100 % 100;

	return versions.first <= minor && minor <= versions.last;
}

static bool take_field(const struct field *field, const struct member_query *answer,
		       struct nccl_layout *layout)
{
	uint64_t bits = field->bytes ? answer->bit_offset : answer->bits;
	bool is_packed_peer = field->position == offsetof(struct nccl_layout, op_peer) &&
			      answer->bits == RCCL_PEER_BITS;

	/* A wider field is read by its low bytes. */
	if (!answer->bits || (answer->bits < 8 * field->bytes && !is_packed_peer) || bits % 8 ||
	    bits / 8 >= NCCL_ABSENT)
		return false;
	*(uint32_t *)((char *)layout + field->position) = bits / 8;
	return true;
}

/* What one version is asked, and which field or constant each question is for. */
struct questions {
	struct member_query members[ARRAY_SIZE(fields)];
	const struct field *fields[ARRAY_SIZE(fields)];
	struct enumerator_query enumerators[ARRAY_SIZE(constants)];
	enum nccl_constant constants[ARRAY_SIZE(constants)];
};

static struct debuginfo_queries prepare(struct questions *asked, uint32_t version)
{
	size_t members = 0, enumerators = 0;

	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
		if (!includes(field->versions, version))
			continue;
		asked->fields[members] = field;
		asked->members[members++] =
			(struct member_query){ .type = field->type, .path = field->path };
	}
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		bool required = includes(constants[i].versions, version);

		if (!required && constants[i].versions.first != ANY)
			continue;
		asked->constants[enumerators] = constants[i].name;
		asked->enumerators[enumerators++] =
			(struct enumerator_query){ constants[i].enumerator, .required = required };
	}
	return (struct debuginfo_queries){ asked->members, members, asked->enumerators,
					   enumerators };
}

enum nccl_dwarf nccl_abi_from_dwarf(const struct binary *binary, uint32_t version,
				    struct nccl_abi *abi, struct error *what)
{
	struct questions asked;
	struct debuginfo_queries queries = prepare(&asked, version);
	bool complete = true;

	debuginfo_answer(binary, &queries);
	nccl_abi_clear(abi);
	for (size_t i = 0; i < queries.member_count; i++) {
		const struct member_query *answer = &asked.members[i];

		/* The fields for a process's state come last, and tracing does without them. */
		if (asked.fields[i]->position >= offsetof(struct nccl_layout, comm_init_result)) {
			take_field(asked.fields[i], answer, &abi->layout);
			continue;
		}
		complete &= answer->answered;
		if (answer->answered && !take_field(asked.fields[i], answer, &abi->layout)) {
			fail(what, "struct %s (%s)", answer->type,
			     *answer->path ? answer->path : "size");
			return NCCL_DWARF_UNFAMILIAR;
		}
	}
	if (!complete)
		return NCCL_DWARF_MISSING;
	for (size_t i = 0; i < queries.enumerator_count; i++) {
		const struct enumerator_query *answer = &asked.enumerators[i];

		if (answer->found ? answer->value >= 64 : answer->required) {
			fail(what, "%s", answer->name);
			return NCCL_DWARF_UNFAMILIAR;
		}
		if (answer->found)
			abi->constants[asked.constants[i]] = answer->value;
	}
	return NCCL_DWARF_READ;
}
