/* Reads one process's state again and again, and tells what has moved in between. */
#ifndef CAPTURE_WATCH_H
#define CAPTURE_WATCH_H

#include "capture/inventory.h"
#include "libs/reading.h"

struct watched_library {
	const struct library *library;
	VECTOR(struct reading_file) files;

	/* The latest reading. */
	VECTOR(struct reading_item) items;
	VECTOR(struct trace_comm) comms;
	char warning[sizeof((struct reading){ .complete = true }.warning)];
	bool complete, is_searching, saw_every_thread;
	uint64_t rest; /* of all the threads together, or 0 */

	bool moved, has_polled; /* at any reading */
	bool ran_unseen;  /* it can have made calls between two readings, with nothing to show */
	int64_t since_ns; /* the end of the first that was not searching; 0 before that */

	/* For watch_read_recent(): the end of the last reading that set each of those, or 0. */
	int64_t moved_ns, polled_ns, ran_unseen_ns;
};

struct watch {
	pid_t pid;
	struct process_stat stat; /* as it was at first */
	uint32_t number;	  /* in the trace */
	bool is_fork; /* of a process with the same libraries, whose objects it has copies of */
	struct commons commons;
	VECTOR(struct watched_library) libraries;

	const char *phase;
	bool is_denied;
	bool is_dormant;	   /* a fork with no thread in any library */
	int64_t first_ns, read_ns; /* the starts of the first reading and of the latest */

	/* For the next reading. */
	bool may_pause, may_sample;
	int64_t search_ns;
};

struct watch watch_new(pid_t pid, struct process_stat stat, uint64_t job);

/* Ignores a library whose state cannot be read. The build must outlast the watch. */
void watch_add(struct watch *watch, const struct library_use *use);

/* Takes a pointer to a pointer to the watch, and can run on any thread. */
void watch_read(void *argument);

/* The same for a watch with no end, which forgets the movement that is older than `memory_ns`. */
void watch_read_recent(struct watch *watch, int64_t memory_ns);

/* Of such a watch: since when it has been read, with no movement that it has forgotten. */
int64_t watch_quiet_since_ns(const struct watch *watch);

bool watch_is_searching(const struct watch *watch);

/* Whether some op or call has not been seen to move since the first reading. */
bool watch_is_waiting(const struct watch *watch);

/* Delivers the latest reading, as of `time_ns` on the monotonic clock. */
void watch_deliver(const struct watch *watch, const struct timeline *timeline, int64_t time_ns);

/* Its active ops, as unfinished spans. */
void watch_deliver_spans(const struct watch *watch, struct timeline *timeline, int64_t time_ns);

void watch_free(struct watch *watch);

#endif
