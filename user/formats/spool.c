#include "formats/spool.h"

#include <errno.h>
#include <poll.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "util/parallel.h"

/* The stream's buffer stays in the cache. A block is large, as each costs a wakeup and a write. */
enum { BUFFER_BYTES = 16 << 10, BLOCK_BYTES = 256 << 10, MOST_SPARE_BLOCKS = 16 };

struct block {
	TAILQ_ENTRY(block) link;
	size_t length;
	char bytes[BLOCK_BYTES];
};

TAILQ_HEAD(blocks, block);

struct spool {
	int fd;
	FILE *stream;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct blocks queue;
	struct blocks spares; /* freed ones would come back as new pages */
	size_t spare_count;
	struct spool_state state;
	bool closing;
	char buffer[BUFFER_BYTES];
};

static struct block *block_with_room(struct spool *spool)
{
	struct block *block = TAILQ_LAST(&spool->queue, blocks);

	if (block && block->length < BLOCK_BYTES)
		return block;
	block = TAILQ_FIRST(&spool->spares);
	if (block) {
		TAILQ_REMOVE(&spool->spares, block, link);
		spool->spare_count--;
	} else {
		block = must(malloc(sizeof(*block)));
	}
	block->length = 0;
	TAILQ_INSERT_TAIL(&spool->queue, block, link);
	return block;
}

static void retire(struct spool *spool, struct block *block)
{
	if (spool->spare_count == MOST_SPARE_BLOCKS) {
		free(block);
		return;
	}
	TAILQ_INSERT_HEAD(&spool->spares, block, link);
	spool->spare_count++;
}

static ssize_t enqueue(void *context, const char *bytes, size_t length)
{
	struct spool *spool = context;
	bool is_due = length < BUFFER_BYTES; /* the stream was flushed */

	pthread_mutex_lock(&spool->lock);
	for (size_t done = 0, part; done < length; done += part) {
		struct block *block = block_with_room(spool);

		part = MIN(length - done, BLOCK_BYTES - block->length);
		memcpy(block->bytes + block->length, bytes + done, part);
		block->length += part;
		is_due |= block->length == BLOCK_BYTES;
	}
	spool->state.accepted += length;
	pthread_mutex_unlock(&spool->lock);
	if (is_due)
		pthread_cond_broadcast(&spool->changed);
	return length;
}

static int write_all(int fd, const struct block *block)
{
	for (size_t done = 0; done < block->length;) {
		ssize_t bytes = write(fd, block->bytes + done, block->length - done);

		/* Any process that shares the descriptor can make it non-blocking. */
		if (bytes < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
		else if (bytes < 0)
			return errno;
		else
			done += bytes;
	}
	return 0;
}

/* After a failure a later write might succeed, and leave a hole in the middle of the file. */
static void *write_blocks(void *context)
{
	struct spool *spool = context;

	pthread_mutex_lock(&spool->lock);
	while (!spool->closing) {
		struct block *block = TAILQ_FIRST(&spool->queue);
		int failure = spool->state.failure;

		if (!block) {
			pthread_cond_wait(&spool->changed, &spool->lock);
			continue;
		}
		TAILQ_REMOVE(&spool->queue, block, link);
		pthread_mutex_unlock(&spool->lock);
		failure = failure ?: write_all(spool->fd, block);
		pthread_mutex_lock(&spool->lock);
		spool->state.failure = failure;
		spool->state.written += block->length;
		retire(spool, block);
		pthread_cond_broadcast(&spool->changed);
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct spool *spool_new(int fd)
{
	struct spool *spool = NEW(struct spool);

	spool->fd = fd;
	spool->stream = must(fopencookie(spool, "w", (cookie_io_functions_t){ .write = enqueue }));
	setvbuf(spool->stream, spool->buffer, _IOFBF, sizeof(spool->buffer));
	pthread_mutex_init(&spool->lock, NULL);
	pthread_cond_init(&spool->changed, NULL);
	TAILQ_INIT(&spool->queue);
	TAILQ_INIT(&spool->spares);
	return must(parallel_start(&spool->thread, write_blocks, spool) ? spool : NULL);
}

FILE *spool_stream(const struct spool *spool)
{
	return spool->stream;
}

/* Only the stream's own thread changes `accepted`. */
uint64_t spool_position(const struct spool *spool)
{
	return spool->state.accepted + __fpending(spool->stream);
}

struct spool_state spool_flush(struct spool *spool, int timeout_ms)
{
	int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ms * NS_PER_MS;
	struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };

	fflush(spool->stream);
	pthread_mutex_lock(&spool->lock);
	if (!TAILQ_EMPTY(&spool->queue))
		pthread_cond_broadcast(&spool->changed);
	while (timeout_ms && spool->state.written < spool->state.accepted &&
	       !pthread_cond_clockwait(&spool->changed, &spool->lock, CLOCK_MONOTONIC, &until))
		;

	struct spool_state state = spool->state;

	pthread_mutex_unlock(&spool->lock);
	return state;
}

void spool_free(struct spool *spool)
{
	struct spool_state state = spool_flush(spool, 0);

	if (state.written < state.accepted)
		return;
	fclose(spool->stream);
	pthread_mutex_lock(&spool->lock);
	spool->closing = true;
	pthread_cond_broadcast(&spool->changed);
	pthread_mutex_unlock(&spool->lock);
	pthread_join(spool->thread, NULL);
	for (struct block *block = TAILQ_FIRST(&spool->spares), *next; block; block = next) {
		next = TAILQ_NEXT(block, link);
		free(block);
	}
	free(spool);
}
