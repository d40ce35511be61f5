#include "capture/taps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "capture/uprobes.h"

struct tap_state *tap_state(const struct tap *tap)
{
	return &tap->probes->taps[tap->number];
}

void tap_attach(void *argument)
{
	struct tap *tap = argument;
	const struct probes *probes = tap->probes;
	const struct build *build = tap->file->build;

	tap_state(tap)->ring = tap->ring;
	if (!bpf_map_update_elem(probes->layouts, &tap->number,
				 (const char *)build + tap->file->library->layout_offset,
				 BPF_ANY) &&
	    !bpf_map_update_elem(probes->rings, &tap->ring, &tap->ring_fd, BPF_ANY))
		tap->link = uprobes_attach(probes->program, tap->file->fd, build, tap->pid,
					   tap->number);
	tap->failure = tap->link < 0 ? errno : 0;
}

void tap_detach(void *argument)
{
	struct tap *tap = argument;

	if (tap->link >= 0)
		close(tap->link);
	tap->link = -1;
}

void tap_start(struct tap *tap)
{
	tap->decoder = tap->file->library->decoder_new(tap->file->build, &tap->source);
	__atomic_store_n(&tap_state(tap)->live, 1, __ATOMIC_SEQ_CST);
	tap->source.since_ns = tap->latest_ns = clock_ns(CLOCK_MONOTONIC);
}

void tap_mute(struct tap *tap)
{
	__atomic_store_n(&tap_state(tap)->live, 0, __ATOMIC_SEQ_CST);
}

/* After a gap nothing that was open can be trusted, so decoding starts as after an attach. */
static void skip_gap(struct tap *tap, uint32_t lost, int64_t resumed_ns)
{
	if ((int32_t)(lost - tap->lost_seen) <= 0)
		return;
	tap->file->library->cut(tap->decoder,
				(struct cut){ .time_ns = tap->latest_ns, .partial = true });
	tap->lost_seen = lost;
	tap->source.since_ns = resumed_ns;
}

void tap_decode(struct tap *tap, const struct record_header *record, size_t bytes)
{
	skip_gap(tap, record->lost, record->time_ns);
	tap->latest_ns = MAX(tap->latest_ns, (int64_t)record->time_ns);
	tap->file->library->decode(tap->decoder, record, bytes);
}

void tap_tick(struct tap *tap, int64_t now_ns)
{
	tap->file->library->tick(tap->decoder, now_ns);
}

void tap_end(struct tap *tap, int64_t time_ns)
{
	skip_gap(tap, tap_state(tap)->lost_total, time_ns);
	tap->file->library->cut(tap->decoder,
				(struct cut){ .time_ns = time_ns, .unfinished = true });
}

void tap_free(struct tap *tap)
{
	if (tap->decoder)
		tap->file->library->decoder_free(tap->decoder);
}
