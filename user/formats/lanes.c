/*
 * Spans of one kind share a bundle of lanes, which widens only while they overlap. A viewer
 * orders lanes by tid, so tids are chosen to make a process read from cause to effect:
 *
 *   calls                 for each calling thread and library; then those made within another
 *   start-up, its phases  for each calling thread and library, level by level
 *   groups, tasks         for each communicator
 *   ch0 kernel            for each communicator and channel
 *   ch0 send, its steps   for each proxy thread, channel and direction; then the same for p2p
 *   idle, sleep, append   for each proxy thread
 *
 * A lane whose tid is taken gets the next free one, so the spacing below affects only the order.
 */
#include "formats/lanes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"
#include "util/vector.h"

enum {
	PROCESS_TIDS = 1000000,
	FIRST_INNER_TID = 500,
	FIRST_STARTUP_TID = 900,
	FIRST_COMM_TID = 1000,
	COMM_TIDS = 300,
	FIRST_PROXY_TID = 10000,
	PROXY_TIDS = 21000,
	DIRECTION_TIDS = 80,
	SLOT_TIDS = 8,
	CHANNELS = 64,
	PROCESSES = 2000, /* a tid must stay below 2^31 */
	COMMS = (FIRST_PROXY_TID - FIRST_COMM_TID) / COMM_TIDS,
	PROXIES = (PROCESS_TIDS - FIRST_PROXY_TID) / PROXY_TIDS,
};

/* In a wider bundle, the search for a free lane starts at the last that was used. */
enum { MOST_LANES_TRIED = 64 };

enum role {
	CALLS,
	GROUPS,
	LAUNCHED_GROUPS,
	TASKS,
	LAUNCHES,
	KERNELS,
	OPS,
	STEPS,
	CONTROL,
	STARTUP
};

struct bundle_key {
	uint64_t owner; /* a thread or a communicator */
	uint32_t process;
	uint32_t part; /* a channel, a rank or the start of a library's name */
	uint32_t role;
	uint8_t sends, p2p;
	uint16_t slot;
};

struct lane {
	uint32_t tid;
	int64_t free_from_ns;
};

struct bundle {
	VECTOR(struct lane) lanes;
	size_t latest;
};

struct lanes lanes_new(void)
{
	return (struct lanes){ TABLE_OF(struct bundle_key), TABLE_OF(struct bundle_key),
			       TABLE_OF(uint64_t) };
}

static bool belongs_to_comm(enum role role)
{
	return role >= GROUPS && role <= KERNELS;
}

static enum role role_of(const struct span *span)
{
	/* Launches run ahead of what is executing; among it they would widen the bundle. */
	bool launch = span->start_ns == span->end_ns;

	if (span->place.on_thread)
		return CALLS;
	switch (span->category) {
	case SPAN_GROUP:
		return launch ? LAUNCHED_GROUPS : GROUPS;
	case SPAN_COLL:
	case SPAN_P2P:
	case SPAN_RMA:
		return launch ? LAUNCHES : TASKS;
	case SPAN_KERNEL:
		return KERNELS;
	case SPAN_PROXY:
		return OPS;
	case SPAN_STEP:
		return STEPS;
	case SPAN_CTRL:
		return CONTROL;
	case SPAN_INIT:
		return STARTUP;
	default:
		return CALLS;
	}
}

static const char *lib_of(const struct span *span)
{
	return span->words[SPAN_LIB] ?: "";
}

static struct bundle_key key_of(const struct span *span)
{
	enum role role = role_of(span);
	struct bundle_key key = { .process = span->process, .role = role };

	if (belongs_to_comm(role)) {
		key.owner = span->numbers[SPAN_COMM];
		key.part = span->numbers[SPAN_RANK];
		key.slot = role == KERNELS ? (uint64_t)span->numbers[SPAN_CHANNEL] % CHANNELS : 0;
	} else if (span->place.on_thread || role == STARTUP) {
		key.owner = span->place.tid;
		key.part = text_start(lib_of(span));
		key.slot = role == STARTUP ? span->place.slot : span_has(span, SPAN_PARENT);
	} else {
		key.owner = span->place.tid;
		key.part = span->numbers[SPAN_CHANNEL];
		key.sends = span->place.sends;
		key.p2p = span->place.p2p;
		key.slot = span->place.slot;
	}
	return key;
}

/* Numbers a process's communicators, or its proxy threads, as they appear. */
static uint32_t ordinal_of(struct lanes *lanes, const struct bundle_key *key)
{
	bool comm = belongs_to_comm(key->role);
	struct bundle_key all = { .process = key->process, .role = comm };
	struct bundle_key one = { key->owner, key->process, comm ? key->part : 0, comm, .slot = 1 };
	uint32_t *count = table_obtain(&lanes->ordinals, &all, sizeof(*count));
	uint32_t *from_one = table_obtain(&lanes->ordinals, &one, sizeof(*from_one));

	if (!*from_one)
		*from_one = ++*count;
	return *from_one - 1;
}

static uint32_t place_in_process(struct lanes *lanes, const struct bundle_key *key)
{
	static const uint32_t in_comm[] = { [GROUPS] = 0,
					    [TASKS] = 50,
					    [KERNELS] = 150,
					    [LAUNCHED_GROUPS] = 280,
					    [LAUNCHES] = 290 };

	if (key->role == CALLS)
		return key->slot ? FIRST_INNER_TID : 1;
	if (key->role == STARTUP)
		return FIRST_STARTUP_TID + key->slot * SLOT_TIDS;
	if (belongs_to_comm(key->role))
		return FIRST_COMM_TID + ordinal_of(lanes, key) % COMMS * COMM_TIDS +
		       in_comm[key->role] + 2 * key->slot;

	uint32_t proxy = FIRST_PROXY_TID + ordinal_of(lanes, key) % PROXIES * PROXY_TIDS;
	uint32_t channel =
		key->role == CONTROL ? 2 * CHANNELS : key->p2p * CHANNELS + key->part % CHANNELS;
	uint32_t direction = 2 * channel + !key->sends;

	return proxy + direction * DIRECTION_TIDS +
	       (key->role == OPS ? 0 : 2 + key->slot) * SLOT_TIDS;
}

static void name_lane(const struct bundle_key *key, const struct span *span, size_t index,
		      char *name)
{
	static const char *const comm_roles[] = { [GROUPS] = "groups",
						  [TASKS] = "coll, p2p",
						  [LAUNCHED_GROUPS] = "launched groups",
						  [LAUNCHES] = "launches" };
	static const char *const levels[] = { "start-up", "phases", "sub-phases" };
	const char *direction = key->sends ? "send" : "recv", *kind = key->p2p ? " p2p" : "";
	char role[40], more[24] = "", thread[THREAD_NAME_BYTES];

	if (index)
		snprintf(more, sizeof(more), " #%zu", index + 1);
	if (key->role == KERNELS) {
		snprintf(name, LANE_NAME_BYTES, "ch%u kernel%s [comm %04" PRIx64 "]", key->slot,
			 more, key->owner >> 48);
		return;
	}
	if (belongs_to_comm(key->role) && !span_has(span, SPAN_COMM)) {
		snprintf(name, LANE_NAME_BYTES, "%s%s", comm_roles[key->role], more);
		return;
	}
	if (belongs_to_comm(key->role)) {
		snprintf(name, LANE_NAME_BYTES, "%s%s [comm %04" PRIx64 "]", comm_roles[key->role],
			 more, key->owner >> 48);
		return;
	}
	if (key->role == OPS)
		snprintf(role, sizeof(role), "ch%u%s %s", key->part, kind, direction);
	else if (key->role == STEPS)
		snprintf(role, sizeof(role), "ch%u%s %s steps", key->part, kind, direction);
	else if (key->role == STARTUP)
		snprintf(role, sizeof(role), "%s %s", lib_of(span), levels[MIN(key->slot, 2)]);
	else if (span->place.on_thread)
		snprintf(role, sizeof(role), "%s%s calls", key->slot ? "inner " : "", lib_of(span));
	else
		snprintf(role, sizeof(role), "%s",
			 key->role == CALLS ? "calls"
			 : key->slot	    ? "sleep, append"
					    : "idle");
	text_copy(thread, sizeof(thread), span->place.thread_name, sizeof(thread));
	/* Steps lie under their op, whose lane already tells the thread from others of its name. */
	if (key->role == STEPS)
		snprintf(name, LANE_NAME_BYTES, "%s%s [%s]", role, more, thread);
	else
		snprintf(name, LANE_NAME_BYTES, "%s%s [%s/%u]", role, more, thread,
			 span->place.tid);
}

/* Each taken tid leads to a later one, so a long run of them is not walked twice. */
static uint32_t take_tid(struct lanes *lanes, uint64_t wanted)
{
	uint64_t tid = wanted;

	for (void *later; (later = table_get(&lanes->taken, &tid));)
		tid = (uintptr_t)later;
	table_put(&lanes->taken, &tid, (void *)(tid + 1));
	table_put(&lanes->taken, &wanted, (void *)(tid + 1));
	return tid;
}

static struct lane *free_lane(struct bundle *alike, int64_t from_ns)
{
	size_t count = alike->lanes.count, first = count > MOST_LANES_TRIED ? alike->latest : 0;

	for (size_t i = first; i < first + MIN(count, MOST_LANES_TRIED); i++) {
		alike->latest = i < count ? i : i - count;
		if (alike->lanes.items[alike->latest].free_from_ns <= from_ns)
			return &alike->lanes.items[alike->latest];
	}
	alike->latest = count;
	return NULL;
}

uint32_t lanes_place(struct lanes *lanes, const struct span *span, char name[LANE_NAME_BYTES])
{
	struct bundle_key key = key_of(span);
	struct bundle *alike = table_obtain(&lanes->bundles, &key, sizeof(*alike));
	bool instant = key.role == LAUNCHED_GROUPS || key.role == LAUNCHES;
	struct lane *lane = free_lane(alike, instant ? INT64_MAX : span->start_ns);
	size_t count = alike->lanes.count;

	*name = '\0';
	if (lane) {
		lane->free_from_ns = span->end_ns;
		return lane->tid;
	}

	uint32_t wanted =
		count ? alike->lanes.items[count - 1].tid
		      : key.process % PROCESSES * PROCESS_TIDS + place_in_process(lanes, &key);

	name_lane(&key, span, count, name);
	return vector_push(&alike->lanes, { take_tid(lanes, wanted), span->end_ns })->tid;
}

uint32_t lanes_adopt(struct lanes *lanes, uint32_t process, uint64_t tid)
{
	return take_tid(lanes, process % PROCESSES * PROCESS_TIDS + (tid % PROCESS_TIDS ?: 1));
}

static void release_bundle(void *value)
{
	struct bundle *alike = value;

	free(alike->lanes.items);
	free(alike);
}

void lanes_free(struct lanes *lanes)
{
	table_clear(&lanes->bundles, release_bundle);
	table_clear(&lanes->ordinals, free);
	table_clear(&lanes->taken, NULL);
}
