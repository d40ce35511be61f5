/* Calls that last from a function's entry to one of its exits, for all of a process's libraries. */
#ifndef LIBS_FRAMES_H
#define LIBS_FRAMES_H

#include <sys/queue.h>

#include "frame_records.h"
#include "libs/library.h"

/*
 * Adds probes for the function's entry and exits; add those of the least detail first. If an exit
 * cannot be probed, `build->untimed` names it. Returns false if the build is full.
 *
 * An alias of an earlier function, or one that the linker folded into it, adds nothing. Its calls
 * bear the earlier one's number.
 */
bool frames_add_function(struct build *build, const struct binary *binary,
			 const struct symbol *function, uint16_t number, enum detail detail);

struct frame;

/* A decoder's part in this. */
struct frame_owner {
	struct source *source;
	bool has_children; /* other libraries' calls within its own are their children */

	/*
	 * Delivers the frame's span, whose end and timing have been set, and frees the frame.
	 * `exit` is NULL unless one of this library's own probes saw it return.
	 */
	void (*end)(struct frame_owner *owner, struct frame *frame,
		    const struct frame_record *exit);
};

/* A library extends this with members after it. */
struct frame {
	struct span span;
	bool inner; /* the library made this call itself, within another, so it has no span */

	struct frame_owner *owner;
	uint64_t stack, return_address;
	uint16_t function, detail;
	bool has_left;	/* for code without probes */
	bool overtaken; /* its thread has gone on without it, as after a throw */
	LIST_ENTRY(frame) by_age;
};

/*
 * Opens a zeroed frame whose span has been opened. `may_be_inner` is false if the caller is known
 * to be outside the library, as an error handler is.
 */
void frames_enter(struct frame_owner *owner, struct frame *frame, const struct frame_record *entry,
		  bool may_be_inner);

/* The owner's innermost open call there, or NULL. */
struct frame *frames_find(const struct frame_owner *owner, uint64_t stack);

/* Takes a return or a leave. Returns false if it is no open call's. */
bool frames_exit(struct frame_owner *owner, const struct frame_record *exit);

/* Gives up the calls whose exits have lost their probes. */
void frames_drop_detail(struct frame_owner *owner, enum detail detail);

void frames_cut(struct frame_owner *owner, struct cut cut);

#endif
