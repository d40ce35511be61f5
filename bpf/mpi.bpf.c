// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * MPI's probes. Handles are resolved during the hit, since a program may free a type as soon as it
 * has passed it. What a call gives back is read at its exit, through pointers kept from its entry.
 */
#include "frame.bpf.h"
#include "meter.bpf.h"
#include "mpi_functions.h"
#include "mpi_objects.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define MOST_CHUNKS 2048

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct mpi_layout);
} layouts SEC(".maps");

struct call_key {
	__u64 tap, stack;
};

/* Where an open call will put its results. */
struct outputs {
	__u64 return_address;
	__u64 made, statuses, flag, index, indices;
	__u32 status_count, makes_request;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct call_key);
	__type(value, struct outputs);
} open_calls SEC(".maps");

/*
 * A program may call MPI_Waitany once for each of thousands of requests. To send them all each time
 * would overflow the ring, so they are kept here, and only the one that ended is sent.
 */
struct long_list {
	__u8 bytes[1 << 15];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 128);
	__type(key, struct call_key);
	__type(value, struct long_list);
} long_lists SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct long_list);
} empty_list SEC(".maps");

struct call {
	union {
		__u64 arguments[16]; /* from 1, so that a parameter which the function lacks is 0 */
		struct {
			__u64 used[1 + MPI_MOST_PARAMETERS], return_address;
		};
	};
	__u64 stack;
	__u32 cookie, number;
	struct mpi_function function; /* a global function cannot be given the constant one */
};

static __always_inline __u64 argument(const struct call *call, __u64 position)
{
	return call->arguments[position % 16];
}

static __always_inline __s64 count_at(const struct call *call, __u64 counts, __u64 index)
{
	__s64 large;
	__s32 small;

	if (MPI_IS_LARGE(call->number))
		return bpf_probe_read_user(&large, sizeof(large), (const __s64 *)counts + index)
			       ? -1
			       : large;
	return bpf_probe_read_user(&small, sizeof(small), (const __s32 *)counts + index) ? -1
											 : small;
}

static __always_inline __s64 bytes_of(__s64 count, __s64 size)
{
	if (!count)
		return 0;
	if (count < 0 || size < 0 || (size && (__u64)count > (__u64)__INT64_MAX__ / (__u64)size))
		return -1;
	return count * size;
}

/* Adds one rank's count to the part, and with `types` its bytes. Returns whether all is well. */
__noinline int add_count(const struct mpi_layout *at, __s64 count, __u64 type_at,
			 struct mpi_part *part)
{
	if (!at || !part)
		return false;

	__s64 bytes = type_at ? bytes_of(count, type_size(at, peek_handle(at, type_at))) : 0;

	part->count += count;
	part->bytes += bytes;
	if ((count | bytes | part->count | part->bytes) >= 0)
		return true;
	part->count = part->bytes = -1;
	return false;
}

struct sum {
	__u64 counts, types;
	__u32 next, end;
};

/* Returns whether there is more to add. */
__noinline int add_round(const struct mpi_layout *at, const struct call *call, struct sum *sum,
			 struct mpi_part *part)
{
	if (!at || !call || !sum)
		return false;
	for (int i = 0; i < ROUNDS; i++, sum->next++)
		if (sum->next >= sum->end ||
		    !add_count(at, count_at(call, sum->counts, sum->next),
			       sum->types ? sum->types + (__u64)sum->next * at->handle_bytes : 0,
			       part))
			return false;
	return true;
}

static __always_inline void sum_counts(const struct mpi_layout *at, const struct call *call,
				       struct sum *sum, struct mpi_part *part)
{
	part->is_summed = true;
	if (!sum->end || sum->end > ROUNDS * ROUNDS)
		return;
	part->count = part->bytes = 0;
	for (int i = 0; i < ROUNDS && add_round(at, call, sum, part); i++)
		continue;
}

__noinline int read_part(const struct mpi_layout *at, const struct call *call,
			 const struct mpi_part_parameters *from, const struct mpi_comm *comm,
			 struct mpi_part *part)
{
	if (!at || !call || !from || !comm || !part)
		return 0;

	__u64 count = argument(call, from->count), type = argument(call, from->type);
	struct sum sum = { count, from->counts == MPI_TYPED_COUNTS ? type : 0, 0, comm->nranks };

	*part = (struct mpi_part){ -1, -1, argument(call, from->peer), argument(call, from->tag),
				   0,  0 };
	if (!from->type)
		return 0;
	if (from->counts >= MPI_ALL_COUNTS)
		sum_counts(at, call, &sum, part);
	else if (from->counts == MPI_OWN_COUNT)
		part->count = comm->nranks ? count_at(call, count, comm->rank) : -1;
	else
		part->count = !from->count		   ? 1
			      : MPI_IS_LARGE(call->number) ? (__s64)count
							   : (__s32)count;
	if (from->counts == MPI_TYPED_COUNTS)
		return 0;
	part->bytes = bytes_of(part->count, type_size(at, type));
	if (at->flavor == MPI_OPEN_MPI)
		part->type = at->type_index ? PEEK(__u32, type + at->type_index) : 0;
	else if (at->flavor == MPI_MPICH || type < ABI_CONSTANTS)
		part->type = type;
	return 0;
}

struct array {
	__u64 stack, address, bytes;
	__u32 cookie, which;
};

/* Returns whether there is more. */
__noinline int send_chunk(const struct array *array, __u64 offset)
{
	struct mpi_array_record *record;
	struct hit hit;

	if (!array || offset >= array->bytes || !hit_open(&hit, array->cookie))
		return false;
	/* It goes on past a record that does not fit, so that all of them are counted. */
	if (!(record = record_open(&hit, MPI_RECORD_ARRAY, sizeof(*record))))
		return true;

	__u64 bytes = array->bytes - offset;

	PIN(bytes);
	if (bytes > MPI_CHUNK_BYTES)
		bytes = MPI_CHUNK_BYTES;
	if (bpf_probe_read_user(record->data, bytes, (const void *)(array->address + offset)))
		bytes = 0;
	record->stack = array->stack;
	record->array = array->which;
	record->offset = offset;
	record->bytes = bytes;
	record_close(&hit, record, sizeof(*record));
	return bytes != 0;
}

__noinline int send_array(const struct array *array, __u64 offset)
{
	for (int i = 0; i < MOST_CHUNKS && send_chunk(array, offset); i++)
		offset += MPI_CHUNK_BYTES;
	return 0;
}

static __always_inline void read_head(const struct array *array, struct mpi_head *head)
{
	__u64 bytes = array->bytes;

	PIN(bytes);
	if (bytes > MPI_HEAD_BYTES)
		bytes = MPI_HEAD_BYTES;
	head->bytes = !bytes || bpf_probe_read_user(head->data, bytes, (const void *)array->address)
			      ? 0
			      : bytes;
}

static __always_inline __u32 length_of(const struct call *call, const struct mpi_function *function)
{
	__s32 length = function->length ? argument(call, function->length) : 1;

	return length > 0 ? length : 0;
}

__noinline int keep_outputs(struct mpi_layout *at, const struct call *call,
			    const struct mpi_function *function)
{
	if (!at || !call || !function)
		return 0;

	__u32 form = MPI_FORM(call->number);
	/* A persistent collective has an info before its request. */
	__u32 request = function->shared + 1 +
			(form == MPI_PERSISTENT && function->kind == MPI_KIND_COLLECTIVE);
	__u64 statuses = argument(call, form == MPI_BLOCKING ? function->status : 0);
	struct call_key key = { COOKIE_TAP(call->cookie), call->stack };
	struct outputs outputs = {
		.return_address = call->return_address,
		.made = argument(call, form == MPI_BLOCKING ? function->makes : request),
		.statuses = statuses == at->no_status ? 0 : statuses,
		.flag = argument(call, function->flag),
		.index = argument(call, function->index),
		.indices = argument(call, function->indices),
		.status_count = function->index ? 1 : length_of(call, function),
		.makes_request = form == MPI_IMMEDIATE,
	};

	/* One that was thrown out of has left its own behind, for a later call to replace. */
	bpf_map_update_elem(&open_calls, &key, &outputs, BPF_ANY);
	__sync_fetch_and_add(&at->calls_kept, 1);
	return 0;
}

static __always_inline void read_passed(struct mpi_layout *at, const struct call *call,
					const struct mpi_function *function,
					struct mpi_entry_record *record)
{
	__u64 comm = argument(call, function->comm), window = argument(call, function->window);
	bool frees = function->kind == MPI_KIND_FREE_COMM;
	bool in_place = function->in_place && argument(call, function->in_place) == at->in_place;

	if (function->comm)
		read_comm(at, frees ? peek_handle(at, comm) : comm, frees, &record->comm);
	read_part(at, call, in_place ? &function->parts[1] : &function->parts[0], &record->comm,
		  &record->parts[0]);
	if (function->kind == MPI_KIND_EXCHANGE)
		read_part(at, call, &function->parts[1], &record->comm, &record->parts[1]);
	record->object = function->message ? peek_handle(at, argument(call, function->message))
			 : at->handle_bytes == sizeof(__u32) ? (__u32)window
							     : window;
}

static __always_inline bool is_in_library(const struct mpi_layout *at, __u64 address)
{
	return address - at->code_base < (__u64)at->image_end;
}

__noinline int keep_long_list(const struct array *array)
{
	struct long_list *list = bpf_map_lookup_elem(&empty_list, &(__u32){ 0 });

	if (!array || !list)
		return 0;

	struct call_key key = { COOKIE_TAP(array->cookie), array->stack };
	__u64 bytes = array->bytes;

	bpf_map_update_elem(&long_lists, &key, list, BPF_ANY);
	PIN(bytes);
	if (bytes > sizeof(*list))
		bytes = sizeof(*list);
	if ((list = bpf_map_lookup_elem(&long_lists, &key)))
		bpf_probe_read_user(list, bytes, (const void *)array->address);
	return 0;
}

/* Returns 0 if the call kept no such list, or it did not reach that far. */
__noinline long take_from_long_list(const struct mpi_layout *at, __u32 cookie, __u64 stack,
				    __u32 index)
{
	struct call_key key = { COOKIE_TAP(cookie), stack };
	const struct long_list *list = bpf_map_lookup_elem(&long_lists, &key);
	__u64 handle = 0;

	if (!at || !list)
		return 0;

	__u64 offset = (__u64)index * at->handle_bytes;

	PIN(offset);
	if (offset <= sizeof(*list) - sizeof(handle))
		bpf_probe_read_kernel(&handle, sizeof(handle), list->bytes + offset);
	bpf_map_delete_elem(&long_lists, &key);
	return at->handle_bytes == sizeof(__u32) ? (__u32)handle : handle;
}

__noinline int on_entry(struct mpi_layout *at, const struct call *call)
{
	struct mpi_entry_record *record;
	struct hit hit;

	if (!at || !call || !hit_open(&hit, call->cookie))
		return 0;

	const struct mpi_function *function = &call->function;
	struct array requests = { call->stack, argument(call, function->requests),
				  function->requests
					  ? (__u64)length_of(call, function) * at->handle_bytes
					  : 0,
				  call->cookie, MPI_REQUESTS };

	if (function->index && !function->indices &&
	    requests.bytes > MPI_HEAD_BYTES + MPI_CHUNK_BYTES) {
		keep_long_list(&requests);
		requests.bytes = 0;
	}
	if ((record = record_open(&hit, FRAME_ENTRY, sizeof(*record)))) {
		__builtin_memset(&record->comm, 0, sizeof(record->comm));
		record->frame.stack = call->stack;
		record->frame.return_address = call->return_address;
		hit.failed = !call->return_address;
		record->is_from_library = is_in_library(at, record->frame.return_address);
		read_passed(at, call, function, record);
		read_head(&requests, &record->requests);
		record_close(&hit, record, sizeof(*record));
	}
	if (requests.bytes > MPI_HEAD_BYTES)
		send_array(&requests, MPI_HEAD_BYTES);
	if (at->flavor != MPI_UNFAMILIAR && (MPI_FORM(call->number) != MPI_BLOCKING ||
					     function->status || function->makes || function->flag))
		keep_outputs(at, call, function);
	return 0;
}

/* Every MPI has one static request for all the sends that are over as soon as they are posted. */
static __always_inline bool is_complete(const struct mpi_layout *at, __u64 request)
{
	if (at->flavor == MPI_OPEN_MPI)
		return is_in_library(at, request);
	return MPICH_STORAGE(at->flavor == MPI_MPICH ? request : PEEK(__u32, request)) ==
	       MPICH_BUILTIN;
}

__noinline int on_exit(struct mpi_layout *at, __u32 cookie, __u64 stack, __s32 result)
{
	struct call_key key = { COOKIE_TAP(cookie), stack };
	struct outputs *kept = at && at->calls_kept ? bpf_map_lookup_elem(&open_calls, &key) : NULL,
		       outputs = { 0 };
	struct array array = { stack, 0, 0, cookie, MPI_INDICES };
	struct mpi_exit_record *record;
	bool has_index = false;
	struct hit hit;

	if (!at || !stack || !hit_open(&hit, cookie))
		return 0;
	if (kept && FRAME_EVENT(cookie) == FRAME_RETURN) {
		has_index = kept->index;
		if (!result && kept->return_address == PEEK(__u64, stack))
			outputs = *kept;
		bpf_map_delete_elem(&open_calls, &key);
		__sync_fetch_and_add(&at->calls_kept, -1);
	}

	__s32 index = outputs.index ? PEEK(__s32, outputs.index) : 0;

	__u64 made = outputs.made ? peek_handle(at, outputs.made) : 0;

	if (has_index)
		made = take_from_long_list(at, cookie, stack, outputs.index ? index : -1);
	if (outputs.indices) {
		outputs.status_count = index > 0 ? index : 0;
		array.address = outputs.indices;
		array.bytes = outputs.status_count * sizeof(__s32);
		send_array(&array, 0);
	}
	array.which = MPI_STATUSES;
	array.address = outputs.statuses;
	array.bytes = outputs.statuses ? (__u64)outputs.status_count * at->status_bytes : 0;
	if (array.bytes > MPI_HEAD_BYTES)
		send_array(&array, MPI_HEAD_BYTES);

	if (!(record = record_open(&hit, FRAME_EVENT(cookie), sizeof(*record))))
		return 0;
	read_frame(&hit, stack, &record->frame);
	read_head(&array, &record->statuses);
	record->result = result;
	record->has_outputs = outputs.return_address != 0;
	record->index = index;
	record->flag = outputs.flag ? PEEK(__s32, outputs.flag) : 1;
	record->made = made;
	record->is_complete = outputs.makes_request && is_complete(at, record->made);
	record_close(&hit, record, sizeof(*record));
	return 0;
}

/* Older kernels allow a chain of calls 512 bytes of stack, and count 32 or more for each. */
static __always_inline void enter(const struct pt_regs *regs, struct mpi_layout *at, __u32 cookie)
{
	struct call call = { .stack = RETURN_SLOT(regs),
			     .cookie = cookie,
			     .number = FRAME_FUNCTION(cookie) };

	__u64 row = MPI_ROW(call.number);

	PIN(row);
	if (row >= MPI_ROWS)
		return;
	call.function = mpi_functions[row];
	call.return_address = read_arguments(regs, call.arguments + 1, MPI_MOST_PARAMETERS);
	on_entry(at, &call);
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	struct mpi_layout *at = bpf_map_lookup_elem(&layouts, &tap);
	const struct tap_state *state = bpf_map_lookup_elem(&taps, &tap);

	if (!at || !state)
		return;
	at->code_base = state->code_base;
	at->gaps = state->gaps;
	if (is_entry(cookie))
		enter(regs, at, cookie);
	else
		on_exit(at, cookie, exit_stack(regs, cookie), exit_result(regs, cookie));
}
