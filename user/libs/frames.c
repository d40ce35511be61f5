/*
 * A return probe would rewrite the return address, and an exception or a switch of stacks can turn
 * that into a crash. So the probes are on the function's own exits, and an exit finds its entry by
 * where the return address lies. A call that is thrown out of passes no exit. It is given up when
 * another call takes its place on the stack, and then has a start but no duration.
 */
#include "libs/frames.h"

#include <stdio.h>
#include <string.h>

#include "target/machine.h"

enum { MOST_OVERTAKEN = 64, MOST_OPEN = 4096 };

LIST_HEAD(frame_list, frame);

static bool is_entry(enum frame_event event)
{
	return event == FRAME_ENTRY || event == FRAME_ENTRY_AND_LEAVE;
}

static bool is_exit(enum frame_event event)
{
	return event != FRAME_ENTRY;
}

static bool has_site(const struct build *build, const struct binary *binary, uint64_t address,
		     bool (*is_wanted)(enum frame_event))
{
	uint64_t offset;

	if (!binary_file_offset(binary, address, &offset))
		return false;
	for (const struct probe_site *site = build->sites; site < build->sites + build->site_count;
	     site++)
		if (site->file_offset == offset && is_wanted(FRAME_EVENT(site->kind)))
			return true;
	return false;
}

static void note_missing_exit(struct build *build, const char *name)
{
	char *text = build->untimed;
	size_t length = strlen(text), room = sizeof(build->untimed) - length;

	if (!length || text[length - 1] != '.')
		snprintf(text + length, room, "%s%s", length ? ", " : "",
			 strlen(name) + 8 < room ? name : "...");
}

bool frames_add_function(struct build *build, const struct binary *binary,
			 const struct symbol *function, uint16_t number, enum detail detail)
{
	enum frame_event at_entry = FRAME_ENTRY;
	exit_site_list exits = { 0 };
	uint64_t entry;
	bool complete = machine_list_early_exits(binary, function, &entry, &exits), added = true;

	if (has_site(build, binary, entry, is_entry)) {
		free(exits.items);
		return true;
	}
	vector_for_each(&exits, exit) {
		complete &= exit->returns && exit->address != entry;
		/* Two probes on one instruction fire in no certain order. */
		if (exit->address == entry) {
			at_entry = FRAME_ENTRY_AND_LEAVE;
			continue;
		}
		if (has_site(build, binary, exit->address, is_exit))
			continue;
		if (build_add_site(build, binary, exit->address,
				   FRAME_SITE(number, exit->returns ? FRAME_RETURN : FRAME_LEAVE),
				   detail))
			build->sites[build->site_count - 1].epilogue = exit->epilogue;
		else
			added = false;
	}
	if (!complete)
		note_missing_exit(build, function->name);
	free(exits.items);
	return added && build_add_site(build, binary, entry, FRAME_SITE(number, at_entry), detail);
}

/* The process's, newest first. */
static struct frame_list *open_frames(const struct frame_owner *owner)
{
	static const char name;

	return commons_object(owner->source->commons, &name, sizeof(struct frame_list));
}

static void end(struct frame *frame, struct cut cut, const struct frame_record *exit)
{
	LIST_REMOVE(frame, by_age);
	frame->span.words[SPAN_TIMING] = cut.time_ns ? TIMING_HOST : TIMING_LAUNCH;
	frame->span.end_ns = MAX(frame->span.start_ns, cut.time_ns);
	frame->span.unfinished |= cut.unfinished;
	frame->span.partial |= cut.partial;
	frame->owner->end(frame->owner, frame, exit);
}

static void give_up(struct frame *frame)
{
	end(frame, (struct cut){ 0 }, NULL);
}

/*
 * Whether `open` has jumped to the function of `frame`, rather than called it. One that has left
 * its library has not: that is its caller's next call through the same pointer.
 */
static bool is_continued_by(const struct frame *open, const struct frame *frame)
{
	return open->stack == frame->stack && open->return_address == frame->return_address &&
	       (open->owner != frame->owner ||
		(open->function != frame->function && !open->has_left));
}

/* Both are on one thread. */
static void relate(struct frame *open, struct frame *frame, bool may_be_inner)
{
	bool continued = is_continued_by(open, frame), is_own = open->owner == frame->owner;

	if (continued)
		open->has_left = false;
	else if (open->stack < frame->stack || (is_own && !may_be_inner))
		open->overtaken = true;
	if (open->overtaken && !continued)
		return;
	if (is_own)
		frame->inner = true;
	else if (open->owner->has_children && !open->inner)
		span_set(&frame->span, SPAN_PARENT, open->span.numbers[SPAN_ID]);
}

void frames_enter(struct frame_owner *owner, struct frame *frame, const struct frame_record *entry,
		  bool may_be_inner)
{
	struct frame_list *frames = open_frames(owner);
	size_t count = 0, overtaken = 0;

	frame->owner = owner;
	frame->stack = entry->stack;
	frame->return_address = entry->return_address;
	frame->function = FRAME_FUNCTION(entry->header.cookie);
	frame->detail = COOKIE_DETAIL(entry->header.cookie);
	frame->has_left = FRAME_EVENT(entry->header.cookie) == FRAME_ENTRY_AND_LEAVE;
	frame->span.place.on_thread = true;
	for (struct frame *open = LIST_FIRST(frames), *next; open; open = next) {
		bool on_this_thread = open->span.place.tid == entry->header.tid;
		bool is_over = open->stack == frame->stack || (on_this_thread && open->has_left);

		next = LIST_NEXT(open, by_age);
		overtaken += open->overtaken;
		if ((is_over && !is_continued_by(open, frame)) || ++count >= MOST_OPEN ||
		    (open->overtaken && overtaken > MOST_OVERTAKEN))
			give_up(open);
		else if (on_this_thread)
			relate(open, frame, may_be_inner);
	}
	LIST_INSERT_HEAD(frames, frame, by_age);
	/* A phase of start-up is no call of the program's. */
	if (!frame->inner && frame->span.category != SPAN_INIT)
		source_set_site(owner->source, &frame->span, frame->return_address);
}

struct frame *frames_find(const struct frame_owner *owner, uint64_t stack)
{
	struct frame *frame;

	LIST_FOREACH(frame, open_frames(owner), by_age)
		if (frame->owner == owner && frame->stack == stack)
			break;
	return frame;
}

bool frames_exit(struct frame_owner *owner, const struct frame_record *exit)
{
	bool found = false;

	for (struct frame *open = LIST_FIRST(open_frames(owner)), *next; open; open = next) {
		next = LIST_NEXT(open, by_age);
		if (open->stack != exit->stack || open->return_address != exit->return_address)
			continue;
		found = true;
		if (exit->header.kind == FRAME_LEAVE)
			open->has_left = true;
		else
			end(open, (struct cut){ .time_ns = exit->header.time_ns },
			    open->owner == owner ? exit : NULL);
	}
	return found;
}

void frames_drop_detail(struct frame_owner *owner, enum detail detail)
{
	for (struct frame *open = LIST_FIRST(open_frames(owner)), *next; open; open = next) {
		next = LIST_NEXT(open, by_age);
		if (open->owner == owner && open->detail == detail)
			give_up(open);
	}
}

void frames_cut(struct frame_owner *owner, struct cut cut)
{
	for (struct frame *open = LIST_FIRST(open_frames(owner)), *next; open; open = next) {
		next = LIST_NEXT(open, by_age);
		if (open->owner != owner)
			continue;
		/* Nothing shows that such a call is still running. */
		if (open->overtaken || open->has_left)
			give_up(open);
		else
			end(open, cut, NULL);
	}
}
