/* The earliest tasks so far wait in a heap. One that is pushed out of it was not warm-up. */
#include "analysis/warmup.h"

#include <string.h>

#include "util/vector.h"

struct held_task {
	struct span span;
	char texts[]; /* what the span points to */
};

typedef VECTOR(struct held_task *) task_heap; /* the latest is first */

struct stream_key {
	uint64_t process, lib, comm, rank;
};

struct warmup warmup_new(size_t calls)
{
	return (struct warmup){ .calls = calls, .streams = TABLE_OF(struct stream_key) };
}

static int64_t number_or_zero(const struct span *task, enum span_number number)
{
	return span_has(task, number) ? task->numbers[number] : 0;
}

/* By launch, since the order of execution can differ from run to run. */
static bool is_later(const struct span *a, const struct span *b)
{
	int64_t a_ns = a->start_ns - number_or_zero(a, SPAN_QUEUED_NS);
	int64_t b_ns = b->start_ns - number_or_zero(b, SPAN_QUEUED_NS);

	return a_ns != b_ns ? a_ns > b_ns : number_or_zero(a, SPAN_ID) > number_or_zero(b, SPAN_ID);
}

static struct held_task *hold(const struct span *task)
{
	struct span copy = *task;
	const char **texts[SPAN_WORDS + 2] = { [SPAN_WORDS] = &copy.name, &copy.shape };
	size_t bytes = 0;

	for (size_t i = 0; i < SPAN_WORDS; i++)
		texts[i] = &copy.words[i];
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		bytes += *texts[i] ? strlen(*texts[i]) + 1 : 0;

	struct held_task *held = must(malloc(sizeof(*held) + bytes));
	char *next = held->texts;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (*texts[i]) {
			bytes = strlen(*texts[i]) + 1;
			*texts[i] = memcpy(next, *texts[i], bytes);
			next += bytes;
		}
	held->span = copy;
	return held;
}

static void push(task_heap *heap, struct held_task *held)
{
	size_t at = heap->count;

	vector_push(heap, held);
	for (; at && is_later(&held->span, &heap->items[(at - 1) / 2]->span); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = held;
}

static struct held_task *replace_latest(task_heap *heap, struct held_task *held)
{
	struct held_task **items = heap->items, *latest = items[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		child += child + 1 < heap->count &&
			 is_later(&items[child + 1]->span, &items[child]->span);
		if (!is_later(&items[child]->span, &held->span))
			break;
		items[at] = items[child];
	}
	items[at] = held;
	return latest;
}

const struct span *warmup_pass(struct warmup *warmup, const struct span *task)
{
	if (!warmup->calls)
		return task;

	struct stream_key key = { task->process, hash_text(task->words[SPAN_LIB] ?: ""),
				  number_or_zero(task, SPAN_COMM),
				  number_or_zero(task, SPAN_RANK) };
	task_heap *heap = table_obtain(&warmup->streams, &key, sizeof(*heap));

	if (heap->count < warmup->calls) {
		push(heap, hold(task));
		return NULL;
	}
	if (!is_later(&heap->items[0]->span, task))
		return task;
	free(warmup->released);
	warmup->released = replace_latest(heap, hold(task));
	return &warmup->released->span;
}

static void release_heap(void *value)
{
	task_heap *heap = value;

	vector_for_each(heap, held)
		free(*held);
	free(heap->items);
	free(heap);
}

void warmup_free(struct warmup *warmup)
{
	table_clear(&warmup->streams, release_heap);
	free(warmup->released);
}
