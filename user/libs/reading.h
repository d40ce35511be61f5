/* One look at one library in one process, with no probe. */
#ifndef LIBS_READING_H
#define LIBS_READING_H

#include "libs/library.h"
#include "target/stacks.h"

enum { READING_MOST_ITEMS = 1 << 15 };

/* A state, and the evidence by which a later reading tells whether it has moved. 0 is none. */
struct reading_item {
	struct trace_state state;
	uint64_t identity; /* the same for the same thing, among those of its subject */
	uint64_t mark;	   /* if this differs, it has moved */
	uint64_t counter;  /* the same; and if it does not differ, it has not */
	uint64_t hint;	   /* as a mark, but only where there is no better evidence */
	uint64_t rest;	   /* if this does not differ, its thread has not run */
	bool polls;	   /* coming and going is no progress */
	bool has_moved;	   /* since the first reading */
	int64_t since_ns;  /* the end of the first reading that found it so */
};

/* Shared by all the libraries of a process, so that a thread is copied once. */
struct shared_stacks {
	struct stack_request request;
	struct stacks stacks;
	bool is_read, has_paused;
};

/* Reads them unless that has been done. What it returned before may then be gone. */
const struct stacks *shared_stacks_get(struct shared_stacks *shared, bool wants_running);

struct reading_file {
	const struct build *build;
	uint64_t code_base;
};

struct reading {
	const struct process *process;
	struct memory memory;
	/* The files that hold the library. Their landmark sets are numbered on from `first_set`. */
	const struct reading_file *files;
	size_t file_count, first_set;
	struct shared_stacks *shared;
	struct source source; /* for announcing communicators; its commons last between readings */
	int64_t search_ns;    /* the most to spend on a search of the heap */

	bool complete;
	bool lacks_counts; /* calls that came and went since an earlier reading left no trace */
	bool is_searching; /* a later reading will go on with it */
	VECTOR(struct reading_item) items;
	char warning[1024]; /* the library's last, cleaned */
};

/* A thread within the library. */
struct visit {
	const struct thread_stack *thread;
	const struct sighting *outermost;
};

typedef VECTOR(struct visit) visit_list;

enum coverage { SAW_SOME, SAW_ALL_RESTING, SAW_ALL };

/*
 * Appends the threads that are within the library. A running thread is paused only if
 * `wants_running` and the caller of the reading allow it.
 */
enum coverage reading_list_visits(const struct reading *reading, bool wants_running,
				  visit_list *visits);

/* NULL if the sighting is of another library. */
const struct landmark *reading_landmark(const struct reading *reading,
					const struct sighting *sighting);

/* A call with the thread's id and rest. The address holds until the next item is added. */
struct reading_item *reading_add_call(struct reading *reading, const struct visit *visit,
				      const char *name);

/* The stack from the thread's innermost frame to the end of the sighting's. */
struct stack_copy reading_frames(const struct reading *reading, const struct visit *visit,
				 const struct sighting *sighting);

/* Changes if the caller has run on: its preserved registers, and the start of its frame. */
uint64_t reading_caller_hint(const struct reading *reading, const struct visit *visit);

/* Copies the library's last warning from there, as one line, unless the reading has one. */
void reading_take_warning(struct reading *reading, uint64_t address);

/* Takes `comm`, `rank` and `nranks`, as a decoder would have given them to a span. */
void state_take_comm(struct trace_state *state, const struct span *span);

/* Takes the same from a communicator's own state. */
void state_join(struct trace_state *state, const struct trace_state *comm);

#define state_set_word(member, word) snprintf(member, sizeof(member), "%s", (word) ?: "")

#endif
