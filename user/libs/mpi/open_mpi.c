#include "libs/mpi/open_mpi.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), DEEPEST_CLASS = 12, LARGEST_OBJECT = 2048, MOST_COMM_WORDS = 64 };

struct class
{
	uint64_t name, parent, constructor, destructor;
	int32_t is_initialized, depth;
	uint64_t constructors, destructors, bytes;
};

/* The end of an opal_pointer_array_t. */
struct pointer_array {
	int32_t lowest_free, free_count, size, most_size, block_size;
	uint64_t free_bits, items;
};

/* What follows the free list's item in an ompi_request_t. */
struct request_start {
	int32_t type;
	struct {
		int32_t source, tag, error, cancelled;
		uint64_t bytes;
	} status;
	uint64_t complete; /* 1 if it is, or else a waiter or 0 */
	int32_t state;
};

enum { REQUEST_COMPLETE = 1, REQUEST_ACTIVE = 2 };

/* What follows that in an mca_pml_base_request_t, and what it ends with. */
struct message_start {
	int32_t is_complete, is_freed, kind;
	uint64_t comm, type;
};

struct message_end {
	uint64_t buffer, count;
	int32_t peer, tag;
	uint64_t process, sequence;
};

/* The size of the object's class or ancestor of this name, or 0. NULL is its own. */
static uint64_t size_as(const struct memory *memory, uint64_t object, const char *wanted)
{
	struct class class = { .parent = object % WORD ? 0 : memory_word(memory, object) };
	char name[40];

	for (int i = 0; i < DEEPEST_CLASS; i++) {
		if (!memory_read(memory, class.parent, &class, sizeof(class)) ||
		    class.bytes > LARGEST_OBJECT)
			break;
		if (!wanted ||
		    strcmp(memory_string(memory, class.name, name, sizeof(name)), wanted) == 0)
			return class.bytes;
	}
	return 0;
}

static bool is_comm(const struct memory *memory, uint64_t object)
{
	return size_as(memory, object, "ompi_communicator_t");
}

void open_mpi_list_comms(const struct memory *memory, uint64_t table, size_t most,
			 address_list *comms)
{
	uint64_t bytes = size_as(memory, table, "opal_pointer_array_t");
	struct pointer_array array;

	if (!bytes || !memory_read(memory, table + bytes - sizeof(array), &array, sizeof(array)))
		return;
	for (size_t i = 0; i < MIN((size_t)array.size, most); i++) {
		uint64_t comm = memory_word(memory, array.items + i * WORD);

		if (is_comm(memory, comm))
			vector_push(comms, comm);
	}
}

uint64_t open_mpi_count_receives(const struct memory *memory, uint64_t comm)
{
	uint64_t words[MOST_COMM_WORDS];
	size_t count = MIN(size_as(memory, comm, "ompi_communicator_t") / WORD, MOST_COMM_WORDS);

	memory_read(memory, comm, words, count * WORD);
	while (count--)
		if (size_as(memory, words[count], "mca_pml_ob1_comm_t"))
			return memory_half_word(memory, words[count] + size_as(memory, comm,
									       "opal_object_t")) +
			       UINT64_C(1);
	return 0;
}

static uint64_t hash_range(const uint8_t *data, size_t from, size_t until, uint64_t hash)
{
	for (uint64_t word; from + WORD <= until; from += WORD) {
		memcpy(&word, data + from, WORD);
		hash = hash_more(hash, word);
	}
	return hash;
}

bool open_mpi_read_pending(const struct memory *memory, uint64_t address,
			   struct open_mpi_request *request)
{
	size_t message_bytes = size_as(memory, address, "mca_pml_base_request_t");
	struct request_start start;
	struct message_start message;
	struct message_end end;
	uint8_t data[LARGEST_OBJECT];

	if (!message_bytes)
		return false;

	size_t item_bytes = size_as(memory, address, "opal_free_list_item_t");
	size_t request_bytes = size_as(memory, address, "ompi_request_t");
	size_t bytes = size_as(memory, address, NULL);

	request->receives = size_as(memory, address, "mca_pml_ob1_recv_request_t");
	if ((!request->receives && !size_as(memory, address, "mca_pml_ob1_send_request_t")) ||
	    item_bytes + sizeof(start) > request_bytes ||
	    request_bytes + sizeof(message) + sizeof(end) > message_bytes ||
	    message_bytes > bytes || !memory_read(memory, address, data, bytes))
		return false;
	memcpy(&start, data + item_bytes, sizeof(start));
	memcpy(&message, data + request_bytes, sizeof(message));
	memcpy(&end, data + message_bytes - sizeof(end), sizeof(end));
	*request = (struct open_mpi_request){
		message.comm,
		message.type,
		end.count,
		end.peer,
		end.tag,
		request->receives,
		start.complete,
		/* From its sequence number on, through ob1's counts of bytes. */
		hash_range(data, message_bytes - sizeof(end), bytes, address) | 1,
	};
	return start.complete != REQUEST_COMPLETE && start.state == REQUEST_ACTIVE &&
	       is_comm(memory, message.comm);
}
