#include "capture/guard.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/parallel.h"

struct guard {
	int alarm, farewell;
	struct ring_buffer *reader;
	pthread_t thread;
	bool is_running;
	pthread_mutex_t lock;
	struct tap *taps[MAX_TAPS];
};

static int on_alarm(void *context, void *record, size_t bytes)
{
	struct guard *guard = context;
	uint32_t number = bytes == sizeof(number) ? *(const uint32_t *)record : MAX_TAPS;

	pthread_mutex_lock(&guard->lock);

	const struct tap *spender = number < MAX_TAPS ? guard->taps[number] : NULL;

	/* One library's calls lie within another's, so a process's windows end together. */
	for (size_t i = 0; spender && tap_state(spender)->overspent && i < MAX_TAPS; i++)
		if (guard->taps[i] && guard->taps[i]->pid == spender->pid)
			tap_cut_off(guard->taps[i]);
	pthread_mutex_unlock(&guard->lock);
	return 0;
}

static void *keep_watch(void *context)
{
	struct guard *guard = context;
	struct pollfd sources[] = { { guard->alarm, POLLIN, 0 }, { guard->farewell, POLLIN, 0 } };

	/*
	 * A job pays for each millisecond that this waits for a core, as do the threads that it
	 * starts. If the priority is refused, the next window comes later to make up for that.
	 */
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 });
	while (!sources[1].revents)
		if (poll(sources, ARRAY_SIZE(sources), -1) > 0)
			ring_buffer__consume(guard->reader);
	return NULL;
}

struct guard *guard_new(void)
{
	/* Each tap raises it once in a window, with a record of 16 bytes. */
	const uint32_t bytes = 4 * 16 * MAX_TAPS;
	struct guard *guard = NEW(struct guard);

	guard->alarm = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "commbpf_alarm", 0, 0, bytes, NULL);
	guard->farewell = eventfd(0, EFD_CLOEXEC);
	pthread_mutex_init(&guard->lock, NULL);
	if (guard->alarm >= 0 && guard->farewell >= 0)
		guard->reader = ring_buffer__new(guard->alarm, on_alarm, guard, NULL);
	if (guard->reader &&
	    (guard->is_running = parallel_start(&guard->thread, keep_watch, guard)))
		return guard;

	int cause = errno;

	guard_free(guard);
	errno = cause;
	return NULL;
}

int guard_alarm_ring(const struct guard *guard)
{
	return guard->alarm;
}

static void set(struct guard *guard, uint32_t number, struct tap *tap)
{
	pthread_mutex_lock(&guard->lock);
	guard->taps[number] = tap;
	pthread_mutex_unlock(&guard->lock);
}

void guard_watch(struct guard *guard, struct tap *tap)
{
	set(guard, tap->number, tap);
}

void guard_forget(struct guard *guard, const struct tap *tap)
{
	set(guard, tap->number, NULL);
}

void guard_free(struct guard *guard)
{
	if (guard->is_running && !eventfd_write(guard->farewell, 1))
		pthread_join(guard->thread, NULL);
	ring_buffer__free(guard->reader);
	close(guard->alarm);
	close(guard->farewell);
	pthread_mutex_destroy(&guard->lock);
	free(guard);
}
