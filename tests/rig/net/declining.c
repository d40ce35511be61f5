/*
 * A net plugin (interface v6) that declines sends as InfiniBand's does: isend gives no request
 * until the receiver has posted a buffer, and then $NCCL_DECLINE_SENDS more times.
 * A connection is a Unix socket. Sized messages go one way, and a byte for each buffer the other.
 */
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { OK = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5, REMOTE_ERROR = 6 };

struct properties {
	const char *name, *pci_path;
	uint64_t guid;
	int memory_kinds, mbps, port;
	float latency;
	int max_connections, max_grouped_receives;
};

struct address {
	struct sockaddr_un name;
	socklen_t length;
};

struct endpoint {
	int fd;
	bool sends;
	long declined;
	struct request *unfinished; /* oldest first */
};

struct request {
	struct endpoint *endpoint;
	char *data;
	int capacity, size;
	size_t moved; /* of the size, then the data */
	bool finished;
	struct request *next;
};

static long declines;

static int succeed(void)
{
	return OK;
}

static int init(void)
{
	declines = atol(getenv("NCCL_DECLINE_SENDS") ?: "0");
	return OK;
}

static int count_devices(int *count)
{
	*count = 1;
	return OK;
}

static int get_properties(__attribute__((unused)) int device, struct properties *properties)
{
	enum { HOST_MEMORY = 1 };

	*properties = (struct properties){
		.name = "declining",
		.memory_kinds = HOST_MEMORY,
		.mbps = 10000,
		.max_connections = 65536,
		.max_grouped_receives = 1,
	};
	return OK;
}

static int new_endpoint(int fd, bool sends, struct endpoint **endpoint)
{
	if (fd < 0 || !(*endpoint = malloc(sizeof(**endpoint))))
		return SYSTEM_ERROR;
	**endpoint = (struct endpoint){ .fd = fd, .sends = sends };
	return OK;
}

static int close_endpoint(struct endpoint *endpoint)
{
	close(endpoint->fd);
	free(endpoint);
	return OK;
}

/* Binding to no name makes the kernel pick an abstract one. */
static int start_listening(__attribute__((unused)) int device, struct address *address,
			   struct endpoint **listener)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*address = (struct address){ { .sun_family = AF_UNIX }, sizeof(address->name) };
	if (bind(fd, &address->name, sizeof(sa_family_t)) || listen(fd, 1) ||
	    getsockname(fd, &address->name, &address->length))
		return SYSTEM_ERROR;
	return new_endpoint(fd, false, listener);
}

static int connect_sender(__attribute__((unused)) int device, const struct address *address,
			  struct endpoint **sender)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (connect(fd, &address->name, address->length))
		return SYSTEM_ERROR;
	return new_endpoint(fd, true, sender);
}

static int accept_receiver(struct endpoint *listener, struct endpoint **receiver)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

	*receiver = NULL;
	return fd < 0 && errno == EAGAIN ? OK : new_endpoint(fd, false, receiver);
}

/* Moves what it can without blocking. Returns the bytes moved, or -1 if the peer is gone. */
static ssize_t transfer(int fd, bool out, void *data, size_t size)
{
	ssize_t moved = out ? send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
			    : recv(fd, data, size, MSG_DONTWAIT);

	if (moved < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	return moved ?: -1;
}

static int enqueue(struct endpoint *endpoint, void *data, int size, struct request **request)
{
	struct request **end = &endpoint->unfinished;

	if (!(*request = malloc(sizeof(**request))))
		return SYSTEM_ERROR;
	**request = (struct request){
		.endpoint = endpoint, .data = data, .capacity = size, .size = size
	};
	while (*end)
		end = &(*end)->next;
	*end = *request;
	return OK;
}

static int post_send(struct endpoint *sender, void *data, int size, __attribute__((unused)) int tag,
		     __attribute__((unused)) void *region, struct request **request)
{
	char posted;

	*request = NULL;
	if (!sender->declined) {
		ssize_t moved = transfer(sender->fd, false, &posted, 1);

		if (moved <= 0)
			return moved ? REMOTE_ERROR : OK;
	}
	if (sender->declined++ < declines)
		return OK;
	sender->declined = 0;
	return enqueue(sender, data, size, request);
}

static int post_receive(struct endpoint *receiver, __attribute__((unused)) int count, void **data,
			const int *sizes, __attribute__((unused)) int *tags,
			__attribute__((unused)) void **regions, struct request **request)
{
	ssize_t moved = transfer(receiver->fd, true, &(char){ 0 }, 1);

	*request = NULL;
	if (moved <= 0)
		return moved ? REMOTE_ERROR : OK;
	return enqueue(receiver, data[0], sizes[0], request);
}

static int progress(struct endpoint *endpoint)
{
	for (struct request *request; (request = endpoint->unfinished);) {
		size_t header = sizeof(request->size), at = request->moved;
		ssize_t moved;

		if (at < header) {
			moved = transfer(endpoint->fd, endpoint->sends, (char *)&request->size + at,
					 header - at);
		} else if (request->size > request->capacity) {
			return INVALID_USAGE;
		} else if (at < header + request->size) {
			moved = transfer(endpoint->fd, endpoint->sends, request->data + at - header,
					 header + request->size - at);
		} else {
			request->finished = true;
			endpoint->unfinished = request->next;
			continue;
		}
		if (moved <= 0)
			return moved ? REMOTE_ERROR : OK;
		request->moved += moved;
	}
	return OK;
}

static int test(struct request *request, int *done, int *size)
{
	int error = progress(request->endpoint);

	*done = request->finished;
	if (!*done)
		return error;
	if (size)
		*size = request->size;
	free(request);
	return OK;
}

const struct {
	const char *name;
	void *init, *count_devices, *get_properties, *listen, *connect, *accept;
	void *register_memory, *register_dma_buffer, *deregister_memory;
	void *send, *receive, *flush, *test;
	void *close_sender, *close_receiver, *close_listener;
} ncclNetPlugin_v6 = {
	.name = "Declining",
	.init = init,
	.count_devices = count_devices,
	.get_properties = get_properties,
	.listen = start_listening,
	.connect = connect_sender,
	.accept = accept_receiver,
	.register_memory = succeed,
	.deregister_memory = succeed,
	.send = post_send,
	.receive = post_receive,
	.flush = succeed,
	.test = test,
	.close_sender = close_endpoint,
	.close_receiver = close_endpoint,
	.close_listener = close_endpoint,
};
