/* What `top` shows at one moment, as text. */
#ifndef LIVE_FRAME_H
#define LIVE_FRAME_H

#include <stdio.h>

#include "live/monitor.h"
#include "live/recent.h"

/* But for the first, the greatest comes first. Each has a different first letter. */
enum order { BY_RANK, BY_CALLS, BY_BYTES, BY_P99, BY_LATENESS, BY_AGE, ORDERS };

extern const char *const order_names[ORDERS];

enum frame_part { FRAME_HEADING, FRAME_FINDINGS, FRAME_RANKS, FRAME_OPS, FRAME_PARTS };

/* Each part is whole lines, or "". A table's first line has its titles. */
struct frame {
	char *parts[FRAME_PARTS];
};

struct frame frame_new(const struct monitor *monitor, const struct recent *recent,
		       enum order order);

/* With an empty line after each part. */
void frame_print(const struct frame *frame, FILE *out);

void frame_free(struct frame *frame);

#endif
