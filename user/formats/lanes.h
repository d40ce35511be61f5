/* Gives each span a lane, which a viewer draws as a thread, on which it overlaps no other. */
#ifndef FORMATS_LANES_H
#define FORMATS_LANES_H

#include "model/span.h"
#include "util/table.h"

enum { LANE_NAME_BYTES = 96 };

struct lanes {
	struct table bundles, ordinals, taken;
};

struct lanes lanes_new(void);

/* Returns the lane's tid. `name` is set to its name if the lane is new, and to "" otherwise. */
uint32_t lanes_place(struct lanes *lanes, const struct span *span, char name[LANE_NAME_BYTES]);

/* For a lane of another trace: a new tid, in the same order among its process's. */
uint32_t lanes_adopt(struct lanes *lanes, uint32_t process, uint64_t tid);

void lanes_free(struct lanes *lanes);

#endif
