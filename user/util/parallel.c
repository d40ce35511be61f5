#include "util/parallel.h"

#include <signal.h>
#include <stdlib.h>

#include "util/base.h"

struct job {
	void (*action)(void *item);
	void *item;
	pthread_t thread;
	bool threaded;
};

bool parallel_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	pthread_attr_setsigmask_np(&attributes, &all);

	bool started = !pthread_create(thread, &attributes, run, argument);

	pthread_attr_destroy(&attributes);
	return started;
}

static void *run_job(void *argument)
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
		job->threaded = parallel_start(&job->thread, run_job, job);
		if (!job->threaded)
			run_job(job);
	}
	for (size_t i = 0; i < count; i++)
		if (jobs[i].threaded)
			pthread_join(jobs[i].thread, NULL);
	free(jobs);
}
