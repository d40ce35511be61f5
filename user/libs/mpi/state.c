/*
 * A healthy loop can be within the same call, with the same arguments, at every look. So a call
 * counts as stalled only if it waits for the very same message, or its thread has not run.
 */
#include "libs/mpi/state.h"

#include <string.h>

#include "libs/mpi/comms.h"
#include "libs/mpi/names.h"
#include "libs/mpi/objects.h"
#include "libs/mpi/open_mpi.h"

enum { UNLISTED = UINT16_MAX, MOST_REQUESTS = 256, MOST_ARRAYS = 512, WORD = sizeof(uint64_t) };

/* Handle conversions and the tool interface never wait. */
static bool may_wait(const char *name)
{
	return strncmp(name, "MPI_T_", strlen("MPI_T_")) != 0 && !strstr(name, "2f") &&
	       !strstr(name, "2c") && !strstr(name, "toint") && !strstr(name, "fromint") &&
	       !strchr(name, '.');
}

void mpi_add_landmarks(const struct binary *binary, struct build *build)
{
	struct table numbers = TABLE_OF(uint64_t);
	symbol_list symbols = { 0 };

	for (int number = 0; number < MPI_NUMBER(MPI_ROWS, 0, 0); number++)
		if (MPI_FORM(number) < mpi_functions[MPI_ROW(number)].forms)
			*(uint16_t *)table_obtain(&numbers,
						  &(uint64_t){ hash_text(mpi_name(number)) },
						  sizeof(uint16_t)) = number;
	binary_list_symbols(binary, "PMPI_", &symbols);
	vector_for_each(&symbols, symbol) {
		const char *name = symbol->name + 1;
		const uint16_t *number = table_get(&numbers, &(uint64_t){ hash_text(name) });

		if (number || may_wait(name))
			landmarks_add(&build->landmarks, binary, symbol, name,
				      number ? *number : UNLISTED);
	}
	table_clear(&numbers, free);
	free(symbols.items);
}

struct reader {
	struct reading *reading;
	struct mpi_objects objects;
	struct mpi_comms comms;
	address_list handles; /* of the live communicators */
};

static void take_comm(struct reader *reader, uint64_t handle, struct trace_state *state)
{
	struct mpi_comm comm = mpi_objects_comm(&reader->objects, handle);
	struct span span = { .known = 0 };

	mpi_comms_describe(&reader->comms, &comm, &span);
	state_take_comm(state, &span);
}

static void add_comms(struct reader *reader)
{
	bool has_counts = false;

	mpi_objects_list_comms(&reader->objects, &reader->handles);
	vector_for_each(&reader->handles, handle) {
		struct reading_item item = { state_new(SUBJECT_COMM), .identity = *handle };

		take_comm(reader, *handle, &item.state);
		/* One of a single rank is of interest only if it is the world. */
		if (!item.state.has_comm ||
		    (item.state.nranks == 1 && handle > reader->handles.items))
			continue;
		if (reader->objects.layout.flavor == MPI_OPEN_MPI)
			item.mark = open_mpi_count_receives(&reader->reading->memory, *handle);
		has_counts |= item.mark != 0;
		vector_push(&reader->reading->items, item);
	}
	reader->reading->lacks_counts |= reader->objects.layout.flavor == MPI_UNFAMILIAR ||
					 (reader->handles.count && !has_counts);
}

/* Parameters count from 1. Fails if the function lacks it, or no longer has it. */
static bool get_argument(const struct sighting *call, unsigned parameter, size_t bytes,
			 uint64_t *value)
{
	if (!parameter || parameter > MOST_ARGUMENTS || call->argument_bytes[parameter - 1] < bytes)
		return false;
	*value = 0;
	memcpy(value, &call->arguments[parameter - 1], bytes);
	return true;
}

/* A wildcard is UNKNOWN too. */
static int64_t get_integer(const struct sighting *call, unsigned parameter, size_t bytes)
{
	uint64_t value;

	return get_argument(call, parameter, bytes, &value) && !(value >> (8 * bytes - 1))
		       ? (int64_t)value
		       : UNKNOWN;
}

static int64_t bytes_of(const struct reader *reader, int64_t count, uint64_t type)
{
	int64_t size = mpi_objects_type_size(&reader->objects, type), bytes;

	return count < 0 || size < 0 || __builtin_mul_overflow(count, size, &bytes) ? UNKNOWN
										    : bytes;
}

static void take_arguments(struct reader *reader, const struct sighting *call, uint16_t number,
			   struct trace_state *state)
{
	const struct mpi_function *function = &mpi_functions[MPI_ROW(number)];
	const struct mpi_part_parameters *part = function->parts;
	size_t handle_bytes = reader->objects.layout.handle_bytes;
	uint64_t handle;

	if (!handle_bytes)
		return;
	if (function->kind != MPI_KIND_FREE_COMM &&
	    get_argument(call, function->comm, handle_bytes, &handle))
		take_comm(reader, handle, state);
	/* An exchange may be waiting for either half, and so may a call that works in place. */
	if (function->kind == MPI_KIND_EXCHANGE || function->in_place)
		return;
	if (function->kind != MPI_KIND_COLLECTIVE) {
		state->peer = get_integer(call, part->peer, sizeof(int32_t));
		state->tag = get_integer(call, part->tag, sizeof(int32_t));
		if (state->peer >= state->nranks)
			state->peer = UNKNOWN;
	}
	if (part->counts == MPI_ONE_COUNT && get_argument(call, part->type, handle_bytes, &handle))
		state->bytes = bytes_of(
			reader, get_integer(call, part->count, MPI_IS_LARGE(number) ? 8 : 4),
			handle);
}

struct pending {
	struct open_mpi_request requests[MOST_REQUESTS];
	size_t count;
};

/* With `stack`, it must be one that this very thread has said it waits for. */
static bool add_pending(const struct reader *reader, struct pending *pending, uint64_t address,
			const struct stack_copy *stack)
{
	struct open_mpi_request request;

	if (!open_mpi_read_pending(&reader->reading->memory, address, &request) ||
	    (stack && request.waiter - stack->address >= stack->bytes))
		return false;
	for (size_t i = 0; i < pending->count; i++)
		if (pending->requests[i].counter == request.counter)
			return true;
	if (pending->count < MOST_REQUESTS)
		pending->requests[pending->count++] = request;
	return true;
}

static bool is_callers(const struct sighting *call, uint64_t value)
{
	for (uint32_t left = call->caller.known & machine_preserved_registers; left;
	     left &= left - 1)
		if (call->caller.values[__builtin_ctz(left)] == value)
			return true;
	return false;
}

/* A wait for several keeps them in an array, some of whose requests may have completed. */
static void add_array(const struct reader *reader, struct pending *pending, uint64_t array,
		      size_t count, const struct stack_copy *stack)
{
	uint64_t requests[MOST_REQUESTS];

	count = MIN(count, MOST_REQUESTS);
	memory_read(&reader->reading->memory, array, requests, count * WORD);
	for (size_t i = 0; i < count; i++)
		if (requests[i] > UINT16_MAX && requests[i] % WORD == 0 && !(requests[i] >> 56))
			add_pending(reader, pending, requests[i], stack);
}

static void find_pending(const struct reader *reader, const struct visit *visit,
			 const struct mpi_function *function, struct pending *pending)
{
	enum { ARRAY_HEAD = 8 };
	const struct sighting *call = visit->outermost;
	struct stack_copy stack = reading_frames(reader->reading, visit, call);
	int64_t length = function->length ? get_integer(call, function->length, 4) : 1;
	uint64_t value;

	if (function->kind == MPI_KIND_COMPLETE && length != UNKNOWN &&
	    get_argument(call, function->requests, WORD, &value)) {
		add_array(reader, pending, value, length, NULL);
		return;
	}
	for (size_t i = 0; i < call->held_count; i++)
		if (!is_callers(call, visit->thread->held[i]))
			add_pending(reader, pending, visit->thread->held[i], NULL);
	for (size_t i = 0; !pending->count && i < call->held_count; i++)
		add_array(reader, pending, visit->thread->held[i], MOST_REQUESTS, &stack);
	for (size_t i = 0; !pending->count && i < MOST_ARRAYS; i++)
		if (stack_copy_read(&stack, stack.address + i * WORD, WORD, &value) &&
		    value > UINT16_MAX && !add_pending(reader, pending, value, &stack))
			add_array(reader, pending, value, ARRAY_HEAD, &stack);
}

static void take_request(struct reader *reader, const struct open_mpi_request *request,
			 struct trace_state *state)
{
	take_comm(reader, request->comm, state);
	/* Collectives use negative tags, and -1 is the wildcard. */
	if (request->tag < -1)
		return;
	state_set_word(state->op, request->receives ? "recv" : "send");
	state->peer = request->peer >= 0 && request->peer < state->nranks ? request->peer : UNKNOWN;
	state->tag = request->tag;
	state->bytes = bytes_of(reader, request->count, request->type);
}

static void take_pending(struct reader *reader, const struct visit *visit,
			 const struct mpi_function *function, struct reading_item *item)
{
	struct pending *pending = NEW(struct pending);
	bool is_own = function->kind == MPI_KIND_SEND || function->kind == MPI_KIND_RECV ||
		      function->kind == MPI_KIND_EXCHANGE || function->kind == MPI_KIND_COMPLETE;

	find_pending(reader, visit, function, pending);
	for (size_t i = 0; i < pending->count; i++)
		item->counter += pending->requests[i].counter;
	if (is_own && pending->count == 1)
		take_request(reader, pending->requests, &item->state);
	free(pending);
}

static void add_call(struct reader *reader, const struct visit *visit)
{
	static const struct mpi_function unlisted;
	const struct landmark *landmark = reading_landmark(reader->reading, visit->outermost);
	bool is_listed = landmark->kind < MPI_NUMBER(MPI_ROWS, 0, 0);
	const struct mpi_function *function =
		is_listed ? &mpi_functions[MPI_ROW(landmark->kind)] : &unlisted;
	struct reading_item *item = reading_add_call(reader->reading, visit, landmark->name);

	/* A loop of polls also reads the clock, asks for its rank and so on. */
	item->polls = function->polls || (!is_listed && !strstr(item->state.call, "MPI_File_"));
	if (is_listed) {
		state_set_word(item->state.op, mpi_op(landmark->kind));
		take_arguments(reader, visit->outermost, landmark->kind, &item->state);
	}
	if (item->polls)
		return;
	item->hint = reading_caller_hint(reader->reading, visit);
	/* A process makes these calls once. */
	if (function->kind == MPI_KIND_INIT || strcmp(item->state.call, "MPI_Finalize") == 0)
		item->counter = 1;
	else if (reader->objects.layout.flavor == MPI_OPEN_MPI)
		take_pending(reader, visit, function, item);
}

void mpi_read_state(struct reading *reading)
{
	visit_list visits = { 0 };

	reading->complete &= reading_list_visits(reading, true, &visits) == SAW_ALL;
	for (size_t i = 0; i < reading->file_count; i++) {
		const struct reading_file *file = &reading->files[i];
		struct reader reader = {
			reading,
			mpi_objects_new((const struct mpi_build *)file->build, &reading->memory,
					file->code_base),
			mpi_comms_new(&reading->source),
			{ 0 },
		};

		add_comms(&reader);
		vector_for_each(&visits, visit)
			if (visit->outermost->set == reading->first_set + i)
				add_call(&reader, visit);
		mpi_comms_free(&reader.comms);
		free(reader.handles.items);
	}
	free(visits.items);
}
