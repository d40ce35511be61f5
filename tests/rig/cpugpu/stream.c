#include "stream.h"

#include <pthread.h>

#include "util.h"

struct task {
	void (*run)(void *);
	void *argument;
	struct task *next;
};

struct stream {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct task *first, *last;
	uint64_t submitted, completed;
	struct capture capture;
	bool has_worker, destroyed;
};

#define STREAM_INITIALIZER \
	{ \
		.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
	}

static struct stream *resolve(struct stream *stream)
{
	static struct stream default_stream = STREAM_INITIALIZER;

	/* 0, 1 and 2 are the null, legacy and per-thread handles. */
	return (uintptr_t)stream <= 2 ? &default_stream : stream;
}

static void *work(void *argument)
{
	struct stream *stream = argument;

	pthread_setname_np(pthread_self(), "cpugpu-stream");
	pthread_mutex_lock(&stream->lock);
	while (stream->first || !stream->destroyed) {
		struct task *task = stream->first;

		if (!task) {
			pthread_cond_wait(&stream->changed, &stream->lock);
			continue;
		}
		stream->first = task->next;
		pthread_mutex_unlock(&stream->lock);
		task->run(task->argument);
		free(task);
		pthread_mutex_lock(&stream->lock);
		stream->completed++;
		pthread_cond_broadcast(&stream->changed);
	}
	pthread_mutex_unlock(&stream->lock);
	return NULL;
}

struct stream *cpugpu_stream_create(void)
{
	struct stream *stream = must(malloc(sizeof(*stream)));

	*stream = (struct stream)STREAM_INITIALIZER;
	return stream;
}

/* Ends the worker. The struct is never freed, since marks may still point to it. */
void stream_destroy(struct stream *stream)
{
	stream = resolve(stream);
	pthread_mutex_lock(&stream->lock);
	stream->destroyed = true;
	pthread_cond_broadcast(&stream->changed);
	pthread_mutex_unlock(&stream->lock);
}

void stream_submit(struct stream *stream, void (*run)(void *), void *argument)
{
	struct task *task = must(malloc(sizeof(*task)));
	pthread_t worker;

	*task = (struct task){ run, argument, NULL };
	stream = resolve(stream);
	pthread_mutex_lock(&stream->lock);
	*(stream->first ? &stream->last->next : &stream->first) = task;
	stream->last = task;
	stream->submitted++;
	if (!stream->has_worker) {
		if (pthread_create(&worker, NULL, work, stream))
			die("cannot start a stream thread");
		pthread_detach(worker);
		stream->has_worker = true;
	}
	pthread_cond_broadcast(&stream->changed);
	pthread_mutex_unlock(&stream->lock);
}

struct mark stream_mark(struct stream *stream)
{
	stream = resolve(stream);
	pthread_mutex_lock(&stream->lock);
	struct mark mark = { stream, stream->submitted };
	pthread_mutex_unlock(&stream->lock);
	return mark;
}

struct capture *stream_capture(struct stream *stream)
{
	return &resolve(stream)->capture;
}

bool mark_reached(struct mark mark)
{
	if (!mark.stream)
		return true;
	pthread_mutex_lock(&mark.stream->lock);
	bool reached = mark.stream->completed >= mark.tasks;
	pthread_mutex_unlock(&mark.stream->lock);
	return reached;
}

void mark_await(struct mark mark)
{
	if (!mark.stream)
		return;
	pthread_mutex_lock(&mark.stream->lock);
	while (mark.stream->completed < mark.tasks)
		pthread_cond_wait(&mark.stream->changed, &mark.stream->lock);
	pthread_mutex_unlock(&mark.stream->lock);
}

static void await_task(void *mark)
{
	mark_await(*(struct mark *)mark);
	free(mark);
}

void stream_wait_for(struct stream *stream, struct mark mark)
{
	if (mark_reached(mark))
		return;
	struct mark *copy = must(malloc(sizeof(*copy)));
	*copy = mark;
	stream_submit(stream, await_task, copy);
}

void cpugpu_stream_synchronize(struct stream *stream)
{
	mark_await(stream_mark(stream));
}

bool cpugpu_stream_idle(struct stream *stream)
{
	return mark_reached(stream_mark(stream));
}
