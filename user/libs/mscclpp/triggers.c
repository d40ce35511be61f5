#include "libs/mscclpp/triggers.h"

/* The size is the first word's low half. These are in the second, in every release. */
enum { TYPE_AT = 50, TYPE_BITS = 3, CHANNEL_AT = 53, CHANNEL_BITS = 10 };

enum { DATA = 1 };

/* By the bits for data, a signal and a flush. */
static const char *const names[1 << TYPE_BITS] = {
	"Trigger", "Put",      "Signal",      "PutSignal",
	"Flush",   "PutFlush", "SignalFlush", "PutSignalFlush",
};

void mscclpp_add_trigger(struct source *source, const struct mscclpp_trigger *trigger)
{
	unsigned type = (trigger->words[1] >> TYPE_AT) % (1 << TYPE_BITS);
	struct span span = source_open(source, type & DATA ? SPAN_RMA : SPAN_API, names[type],
				       &trigger->header);

	span.place.on_thread = true;
	span.words[SPAN_TIMING] = TIMING_LAUNCH;
	span_set(&span, SPAN_CHANNEL, (trigger->words[1] >> CHANNEL_AT) % (1 << CHANNEL_BITS));
	if (type & DATA) {
		span.words[SPAN_OP] = "put";
		span_set(&span, SPAN_BYTES, (uint32_t)trigger->words[0]);
	}
	source_deliver(source, &span);
}
