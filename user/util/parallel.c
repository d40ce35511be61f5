#include "util/parallel.h"

#include <pthread.h>
#include <stdlib.h>

#include "util/base.h"

struct job {
	void (*action)(void *item);
	void *item;
	pthread_t thread;
	bool threaded;
};

static void *run(void *argument)
{
	struct job *job = argument;

	job->action(job->item);
	return NULL;
}

void parallel_for_each(void *items, size_t count, size_t item_bytes, void (*action)(void *item))
{
	struct job *jobs = must(calloc(count + 1, sizeof(*jobs)));

	for (size_t i = 0; i < count; i++) {
		struct job *job = &jobs[i];

		job->action = action;
		job->item = (char *)items + i * item_bytes;
		job->threaded = !pthread_create(&job->thread, NULL, run, job);
		if (!job->threaded)
			run(job);
	}
	for (size_t i = 0; i < count; i++)
		if (jobs[i].threaded)
			pthread_join(jobs[i].thread, NULL);
	free(jobs);
}
