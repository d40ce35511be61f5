/*
 * A process whose memory is the input, read as each library, and then as a function's code. Every
 * address leads somewhere into it, so that lists loop and pointers dangle.
 */
#include <string.h>

#include "formats/trace_writer.h"
#include "fuzz.h"
#include "libs/gloo/objects.h"
#include "libs/mpi/build.h"
#include "libs/mpi/open_mpi.h"
#include "libs/mpi/state.h"
#include "libs/mscclpp/build.h"
#include "libs/mscclpp/state.h"
#include "libs/nccl/abi.h"
#include "libs/nccl/state.h"

enum { CODE_BASE = 1 << 20, MOST_READS = 20000 };

static const uint8_t *image;
static size_t image_bytes, reads;

/* The walks' own bounds are generous, and a fuzzer needs speed. */
static size_t read_image(const struct memory *memory, uint64_t address, void *to, size_t bytes)
{
	(void)memory;
	if (address >> 60 || ++reads > MOST_READS)
		return 0;
	for (size_t i = 0; i < bytes; i++)
		((uint8_t *)to)[i] = image[(address + i) % image_bytes];
	return bytes;
}

static void ignore(void *context, struct event event)
{
	(void)context, (void)event;
}

static void check(const struct reading *reading)
{
	vector_for_each(&reading->items, item) {
		char *text;
		size_t size;
		FILE *out = must(open_memstream(&text, &size));
		yajl_gen json = json_new(out, false);

		require(item->state.peer < item->state.nranks || item->state.peer == UNKNOWN,
			"a peer is no member");
		json_open_object(json, NULL);
		trace_put_state(json, &item->state);
		json_text(json, "warning", reading->warning);
		json_close_object(json);
		yajl_gen_free(json);
		fclose(out);
		require_json(text, size);
		free(text);
	}
}

static void read_as(const struct build *build, void (*read_state)(struct reading *))
{
	struct shared_stacks shared = { .is_read = true, .has_paused = true };
	struct timeline timeline = { .sink = { ignore, NULL } };
	struct commons commons = commons_new(0);
	struct reading reading = {
		.process = &(struct process){ .directory = -1 },
		.memory = { .read = read_image },
		.files = &(struct reading_file){ build, CODE_BASE },
		.file_count = 1,
		.shared = &shared,
		.source = { &timeline, "fuzz", .commons = &commons },
	};

	reads = 0;
	read_state(&reading);
	check(&reading);
	free(reading.items.items);
	commons_free(&commons);
}

static void read_as_nccl(void)
{
	static const uint32_t versions[] = { 21803, 22203, 22403, 22809 };
	static struct nccl_build build = {
		.globals = { .comms = 8, .comm_count = 16, .last_warning = 24 }
	};
	struct nccl_layout *at = &build.abi.layout;

	build.version = versions[*image % ARRAY_SIZE(versions)];
	require(nccl_abi_from_table(build.version, &build.abi), "the table lacks a version");
	/* Otherwise hardly an input would pass for a communicator. */
	at->comm_magic = at->comm_end_magic = NCCL_ABSENT;
	read_as(&build.base, nccl_read_state);
}

static void read_as_mpi(void)
{
	static struct mpi_build build;
	struct open_mpi_request request;

	build.layout = (struct mpi_layout){
		.flavor = MPI_OPEN_MPI + *image % 3,
		.comms = { .direct = { 64, 0, false }, .blocks = 8, .object_bytes = 48 },
		.comm_rank = 8,
		.size = 12,
		.comm_inter = 16,
		.comm_context = 20,
		.roster_at = 24,
		.roster = *image / 3 % 4,
		.context_mask = { UINT16_MAX },
	};
	read_as(&build.base, mpi_read_state);
	reads = 0;
	open_mpi_read_pending(&(struct memory){ .read = read_image }, CODE_BASE, &request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct gloo_build gloo;
	static const struct mscclpp_build mscclpp = { .last_error = 8 };
	struct argument_place places[MOST_ARGUMENTS];
	struct gloo_live_group group;

	if (!size)
		return 0;
	image = data;
	image_bytes = size;
	read_as_nccl();
	read_as_mpi();
	read_as(&mscclpp.base, mscclpp_read_state);
	reads = 0;
	gloo_read_group(&gloo, &(struct memory){ .read = read_image }, CODE_BASE, &group);
	machine_place_arguments(&(struct binary){ .fd = -1 },
				&(struct symbol){ "", 0, MIN(size, 256) - 1, data + 1 }, *data,
				places);
	return 0;
}
