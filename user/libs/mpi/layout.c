/*
 * Distributions strip MPI, and its structs move from one release to the next. But MPI_Comm_rank and
 * its like must know where things are, so the layout is learnt from their code.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "libs/mpi/abi.h"
#include "libs/mpi/build.h"
#include "target/machine.h"

#define COMM_RANK "PMPI_Comm_rank"
#define COMM_SIZE "PMPI_Comm_size"
#define COMM_IS_INTER "PMPI_Comm_test_inter"
#define TYPE_SIZE "PMPI_Type_size_x"

#define BUILTIN_COMM 0x44000000u
#define DIRECT_COMM 0x84000000u
#define INDIRECT_COMM 0xc4000000u
#define DIRECT_TYPE 0x8c000000u
#define INDIRECT_TYPE 0xcc000000u

enum { FIRST_DERIVED_TYPE = 6, LARGEST_OBJECT = 1 << 16 };

struct survey {
	const struct binary *binary;
	struct getter_call call;
	bool failed;
};

static struct way ask(struct survey *survey, const char *getter, uint32_t code)
{
	struct way way = { .steps = 1 };
	struct symbol symbol;

	survey->call.code = code;
	if (survey->failed || !binary_find_symbol(survey->binary, getter, &symbol) ||
	    !machine_follow_getter(survey->binary, &symbol, survey->call, &way)) {
		survey->failed = true;
		return (struct way){ .steps = 1 };
	}
	if (way.in_file)
		way.offsets[0] -= binary_code_shift(survey->binary);
	return way;
}

static int64_t last_offset(struct way way)
{
	return way.offsets[way.steps - 1];
}

static uint32_t ask_member(struct survey *survey, const char *getter, uint32_t code, unsigned steps)
{
	struct way way = ask(survey, getter, code);

	survey->failed |= way.steps != steps || way.in_file != !!code ||
			  (uint64_t)last_offset(way) >= LARGEST_OBJECT;
	return last_offset(way);
}

/* A program that names the object gets its own copy, and the library's is left empty. */
static struct mpi_place place_of(const struct binary *binary, const char *name)
{
	uint64_t slot = binary_slot_for(binary, name);
	struct symbol symbol = { 0 };

	binary_find_symbol(binary, name, &symbol);
	return (struct mpi_place){ (slot ?: symbol.address) - binary_code_shift(binary), 0,
				   slot != 0 };
}

static bool learn_open_mpi(const struct binary *binary, const char *version, struct mpi_layout *at)
{
	/* From 5.0 a context has 16 bytes, and its block of 32 and an index lie before the rank. */
	enum { CONTEXT_BEFORE_RANK = 4, WIDE_CONTEXT_BEFORE_RANK = 52 };
	struct survey survey = { binary, .call.handle = HANDLE_POINTS_TO_OBJECT };
	struct survey optional = { binary,
				   .call = { HANDLE_POINTS_TO_OBJECT, .returns_result = true } };
	struct way size = ask(&survey, COMM_SIZE, 0);
	bool is_wide = strverscmp(version, "5") >= 0;

	*at = (struct mpi_layout){
		.flavor = MPI_OPEN_MPI,
		.world = place_of(binary, "ompi_mpi_comm_world"),
		.self = place_of(binary, "ompi_mpi_comm_self"),
		.comm_group = size.offsets[0],
		.size = size.offsets[1],
		.roster = MPI_PROCESS_LIST,
		.context_mask = { is_wide ? UINT64_MAX : UINT32_MAX, is_wide ? UINT64_MAX : 0 },
	};
	at->comm_rank = ask_member(&survey, COMM_RANK, 0, 1);
	at->comm_inter = ask_member(&survey, COMM_IS_INTER, 0, 1);
	at->comm_context =
		at->comm_rank - (is_wide ? WIDE_CONTEXT_BEFORE_RANK : CONTEXT_BEFORE_RANK);
	at->type_size = ask_member(&survey, TYPE_SIZE, 0, 1);
	at->type_index = ask_member(&optional, "PMPI_Type_c2f", 0, 1);
	if (optional.failed)
		at->type_index = 0;
	return !survey.failed && size.steps == 2 && !size.in_file;
}

/* The way to a member of the pool's first object, less that member's offset. */
static struct mpi_place start_of(struct survey *survey, struct way way, int64_t member)
{
	survey->failed |= !way.in_file || way.steps > 2;
	if (way.steps == 2)
		return (struct mpi_place){ way.offsets[0], way.offsets[1] - member, true };
	return (struct mpi_place){ way.offsets[0], -member, false };
}

/* Returns the offset of the getter's member. Neighbouring handles show an object's size. */
static uint32_t learn_pool(struct survey *survey, const char *getter, uint32_t direct,
			   uint32_t indirect, struct mpi_pool *pool)
{
	uint32_t index = direct == DIRECT_TYPE ? FIRST_DERIVED_TYPE : 0;
	struct way first = ask(survey, getter, direct + index), far = ask(survey, getter, indirect);

	pool->object_bytes =
		(uint64_t)last_offset(ask(survey, getter, direct + index + 1)) - last_offset(first);
	pool->blocks = far.offsets[0];
	survey->failed |= !far.in_file || far.steps != 3 || far.offsets[1] ||
			  pool->object_bytes > LARGEST_OBJECT ||
			  (uint64_t)last_offset(far) >= pool->object_bytes;
	if (!survey->failed)
		pool->direct =
			start_of(survey, first, last_offset(far) + index * pool->object_bytes);
	return last_offset(far);
}

static bool learn_mpich(const struct binary *binary, enum mpi_flavor flavor, struct mpi_layout *at)
{
	enum { CONTEXT_BEFORE_RANK = 8 };
	struct survey survey = { binary, .call.handle = flavor == MPI_MPICH
								? HANDLE_IS_CODE
								: HANDLE_POINTS_TO_CODE };

	*at = (struct mpi_layout){ .flavor = flavor };
	at->comm_rank = learn_pool(&survey, COMM_RANK, DIRECT_COMM, INDIRECT_COMM, &at->comms);
	at->comms.builtin = start_of(&survey, ask(&survey, COMM_RANK, BUILTIN_COMM), at->comm_rank);
	at->type_size = learn_pool(&survey, TYPE_SIZE, DIRECT_TYPE, INDIRECT_TYPE, &at->types);
	at->size = ask_member(&survey, COMM_SIZE, INDIRECT_COMM, 3);
	at->comm_inter = ask_member(&survey, COMM_IS_INTER, INDIRECT_COMM, 3);
	at->comm_context = at->comm_rank - CONTEXT_BEFORE_RANK;

	/* From 5.0 the rank, the size and the group lie together, and a context has 32 bits. */
	bool has_group = at->size == at->comm_rank + sizeof(int32_t);

	at->context_mask[0] = has_group ? UINT32_MAX : UINT16_MAX;
	at->roster = has_group ? MPI_GROUP_MAP : MPI_RANK_MAP;
	at->roster_at = roundup(at->size + sizeof(int32_t), sizeof(uint64_t));
	return !survey.failed;
}

static bool is_version(const char *text)
{
	return text && isdigit((unsigned char)*text) && strchr(text, '.') &&
	       strlen(text) < WORD_BYTES && !text[strspn(text, "0123456789.abrc")];
}

/* MPICH's wheels export no such string, but MPI_Get_library_version prints it. */
static const char *version_of(const struct binary *binary)
{
	address_list addresses = { 0 };
	const char *version = "";
	struct symbol symbol;

	if (binary_find_symbol(binary, "ompi_version_string", &symbol) ||
	    binary_find_symbol(binary, "MPII_Version_string", &symbol))
		vector_push(&addresses, symbol.address);
	else if (binary_find_symbol(binary, "PMPI_Get_library_version", &symbol))
		machine_list_references(binary, &symbol, &addresses);
	vector_for_each(&addresses, address)
		if (!*version && is_version(binary_string_at(binary, *address)))
			version = binary_string_at(binary, *address);
	free(addresses.items);
	return version;
}

void mpi_learn_layout(const struct binary *binary, struct mpi_build *build)
{
	struct mpi_layout *at = &build->layout;

	snprintf(build->base.version, sizeof(build->base.version), "%s", version_of(binary));
	if (binary_defines(binary, "ompi_mpi_comm_world")
		    ? !learn_open_mpi(binary, build->base.version, at)
		    : !learn_mpich(binary, MPI_MPICH, at) &&
			      !learn_mpich(binary, MPI_MPICH_ABI, at))
		*at = (struct mpi_layout){ .flavor = MPI_UNFAMILIAR };
	if (at->flavor == MPI_OPEN_MPI)
		build->comm_table = place_of(binary, "ompi_mpi_communicators");
	at->image_end = binary_image_end(binary) - binary_code_shift(binary);
	mpi_add_constants(at);
}
