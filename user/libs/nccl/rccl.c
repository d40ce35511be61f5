/*
 * RCCL calls its own public functions: an all-to-all becomes sends and receives, and MSCCL makes
 * a call again if it has no algorithm for it. Where the public functions are all that is probed,
 * those inner calls would be counted as launches of their own, so they are left out.
 */
#include "libs/nccl/rccl.h"

#include <stdio.h>
#include <string.h>

#include "libs/nccl/decoder.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/nccl.h"
#include "libs/nccl/state.h"
#include "target/machine.h"

enum {
	RCCL_API_ALL_TO_ALL_V = NCCL_API_FORMS - 1, /* the probe does not know its parameters */
	RCCL_API_BCAST = NCCL_API_FORMS + NCCL_API_SEND,
};

_Static_assert((int)RCCL_API_ALL_TO_ALL_V >= NCCL_APIS, "the number is none of NCCL's");

struct decoder {
	void *nccl;
	const struct rccl_build *build;
	struct source *source;
};

static bool is_in(const struct binary *binary)
{
	return nccl_kin_of(binary) == KIN_RCCL;
}

static const void *probes(size_t *bytes)
{
	return nccl_library.probes(bytes);
}

static bool is_rccl_alone(const struct binary *binary)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(binary_next_section(binary, NULL, SHT_DYNAMIC, &header), NULL);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_SONAME)
			return strstr(elf_strptr(binary->elf, header.sh_link, entry.d_un.d_val)
					      ?: "",
				      "rccl");
	return false;
}

static void add_function(const struct binary *binary, const char *name, unsigned api,
			 struct build *build)
{
	struct symbol function;

	if (binary_find_symbol(binary, name, &function))
		build_add_site(build, binary, machine_entry_site_with_stack(&function),
			       NCCL_SITE_API | api << NCCL_SITE_SHIFT, DETAIL_COLL);
}

/* Otherwise the probe on ncclBroadcast sees its calls. */
static bool bcast_has_broadcast_inlined(const struct binary *binary)
{
	struct symbol bcast, broadcast;
	address_list calls = { 0 };

	if (binary_find_symbol(binary, "ncclBcast", &bcast) &&
	    binary_find_symbol(binary, "ncclBroadcast", &broadcast))
		machine_list_linked_calls(binary, &bcast, broadcast.address, &calls);
	free(calls.items);
	return !calls.count;
}

static bool examine(const struct binary *binary, enum detail detail, struct build *base,
		    struct error *error)
{
	struct rccl_build *build = (struct rccl_build *)base;

	if (!nccl_examine(binary, detail, base, error))
		return false;
	if (!base->calls_only) {
		strcpy(base->note, "RCCL's start-up is not traced, nor are the collectives that it "
				   "gives to MSCCL; RCCL_MSCCL_ENABLE=0 turns that off");
		return true;
	}
	/* NCCL spells it ncclAlltoAll. */
	add_function(binary, "ncclAllToAll", NCCL_API_ALL_TO_ALL, base);
	add_function(binary, "ncclAllToAllv", RCCL_API_ALL_TO_ALL_V, base);
	if (bcast_has_broadcast_inlined(binary))
		add_function(binary, "ncclBcast", RCCL_API_BCAST, base);
	if (is_rccl_alone(binary))
		build->own_code_bytes = binary_image_end(binary) - binary_code_shift(binary);
	snprintf(base->note, sizeof(base->note), "RCCL's start-up is not traced%s%s",
		 build->nccl.abi.layout.comm_rank == NCCL_ABSENT ? ", and its calls have no rank"
								 : "",
		 build->own_code_bytes ? ""
				       : "; it is linked into another file, so the calls that it "
					 "makes itself are counted with the program's");
	return true;
}

static bool *counts_calls(struct commons *commons)
{
	static const char name;

	return commons_object(commons, &name, sizeof(bool));
}

bool rccl_counts_calls(struct commons *commons)
{
	return *counts_calls(commons);
}

static void *decoder_new(const struct build *build, struct source *source)
{
	struct decoder *decoder = NEW(struct decoder);

	*decoder = (struct decoder){ nccl_decoder_new(build, source),
				     (const struct rccl_build *)build, source };
	*counts_calls(source->commons) |= build->calls_only;
	return decoder;
}

static void add_all_to_all_v(struct source *source, const struct nccl_call_record *call)
{
	struct span span = source_open(source, SPAN_API, "ncclAllToAllv", &call->header);

	span.words[SPAN_OP] = "alltoall";
	span.words[SPAN_TIMING] = TIMING_LAUNCH;
	source_set_site(source, &span, call->return_address);
	source_deliver(source, &span);
}

static bool decode(void *opaque, const struct record_header *header, size_t bytes)
{
	const struct decoder *decoder = opaque;
	struct nccl_call_record call;

	if (!decoder->build->nccl.base.calls_only || header->kind != NCCL_RECORD_CALL ||
	    bytes < sizeof(call))
		return nccl_decode(decoder->nccl, header, bytes);
	memcpy(&call, header, sizeof(call));
	if (call.return_address - decoder->source->code_base < decoder->build->own_code_bytes)
		return true;
	if (call.arguments.func == RCCL_API_BCAST)
		call.arguments.func = NCCL_API_BROADCAST;
	if (call.arguments.func != RCCL_API_ALL_TO_ALL_V)
		return nccl_decode(decoder->nccl, &call.header, sizeof(call));
	add_all_to_all_v(decoder->source, &call);
	return true;
}

static void tick(void *opaque, int64_t now_ns)
{
	nccl_decoder_tick(((struct decoder *)opaque)->nccl, now_ns);
}

static struct sampled sample(void *opaque, const struct memory *memory)
{
	return nccl_decoder_sample(((struct decoder *)opaque)->nccl, memory);
}

static void cut(void *opaque, struct cut how)
{
	nccl_decoder_cut(((struct decoder *)opaque)->nccl, how);
}

static void decoder_free(void *opaque)
{
	nccl_decoder_free(((struct decoder *)opaque)->nccl);
	free(opaque);
}

const struct library rccl_library = {
	.name = "nccl",
	.title = "RCCL",
	.is_in = is_in,
	.probes = probes,
	.examine = examine,
	.build_bytes = sizeof(struct rccl_build),
	.layout_offset = offsetof(struct rccl_build, nccl.abi.layout),
	.read_state = nccl_read_state,
	.decoder_new = decoder_new,
	.decode = decode,
	.tick = tick,
	.sample = sample,
	.cut = cut,
	.decoder_free = decoder_free,
};
