#include "account.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <time.h>

#include "cpugpu.h"
#include "layout.h"
#include "util.h"

static int log_fd = -1;

void cpugpu_write_account(const char *directory)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/fifo.%d.jsonl", directory, getpid());
	log_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
	if (log_fd < 0)
		die("%s: %m", path);
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static const char *boolean(bool value)
{
	return value ? "true" : "false";
}

void account_open(struct account *account, const void *comm, uint64_t channel_mask, bool replay)
{
	static atomic_ulong launches;

	*account = (struct account){ .launch = ++launches };
	if (log_fd >= 0)
		dprintf(log_fd,
			"{\"ns\":%lld,\"kind\":\"launch\",\"launch\":%lu,\"tid\":%d,\"comm\":\"%"
			"p\","
			"\"rank\":%d,\"ranks\":%d,\"channel_mask\":%" PRIu64 ",\"replay\":%s}\n",
			now_ns(), account->launch, gettid(), comm, (int)GET(comm, comm_rank),
			(int)GET(comm, comm_nranks), channel_mask, boolean(replay));
}

void account_begin(struct account *account)
{
	account->began_ns = now_ns();
}

struct part *account_add(struct account *account, struct part part)
{
	struct part *copy = must(malloc(sizeof(*copy)));

	*copy = part;
	*(account->first ? &account->last->next : &account->first) = copy;
	return account->last = copy;
}

static bool precedes(const struct part *a, const struct part *b)
{
	return a->func == b->func && a->rank == b->rank && a->place.input == b->place.input &&
	       a->place.output == b->place.output && a->place.bytes == b->place.bytes &&
	       a->place.from < a->place.to && a->place.to == b->place.from;
}

static struct part *neighbour(const struct account *account, const struct part *part, bool after)
{
	for (struct part *other = account->first; other; other = other->next)
		if (!other->taken && (after ? precedes(part, other) : precedes(other, part)))
			return other;
	return NULL;
}

static void print_channel(FILE *out, const struct part *part)
{
	fprintf(out, "{\"channel\":%u,\"links\":[", part->channel);
	for (int i = 0; i < part->nlinks; i++) {
		const struct traffic *link = &part->traffic[i];

		fprintf(out,
			"%s{\"peer\":%d,\"send\":%s,\"proxy\":%s,\"steps\":%zu,\"slices\":%zu,"
			"\"bytes\":%zu,\"wire_bytes\":%zu}",
			i ? "," : "", link->peer, boolean(link->direction == SEND),
			boolean(link->proxied), link->steps, link->slices, link->bytes,
			link->wire_bytes);
	}
	fputs("]}", out);
}

/* Takes the parts of the item that begins with `first`. */
static void print_item(FILE *out, const struct account *account, struct part *first)
{
	static const char *const protocols[] = {
		[LL] = "LL", [LL128] = "LL128", [SIMPLE] = "SIMPLE"
	};
	size_t bytes = first->place.bytes, end = 0;

	fprintf(out, "{\"func\":\"%s\",\"proto\":\"%s\",", first->func, protocols[first->protocol]);
	if (first->algorithm)
		fprintf(out, "\"algo\":\"%s\",\"root\":%d", first->algorithm, first->rank);
	else
		fprintf(out, "\"peer\":%d", first->rank);
	fputs(",\"channels\":[", out);
	for (struct part *part = first; part; part = neighbour(account, part, true)) {
		fputs(part == first ? "" : ",", out);
		print_channel(out, part);
		part->taken = true;
		end = part->place.to;
	}
	fprintf(out, "],\"bytes\":%zu}", bytes ?: end - first->place.from);
}

/* One write, so that the lines of several streams never mix. */
static void write_items(const struct account *account, bool aborted)
{
	const char *separator = "";
	char *line;
	size_t length;
	FILE *out = must(open_memstream(&line, &length));

	fprintf(out,
		"{\"ns\":%lld,\"kind\":\"finish\",\"launch\":%lu,\"began_ns\":%lld,"
		"\"aborted\":%s,\"work\":[",
		now_ns(), account->launch, account->began_ns, boolean(aborted));
	for (struct part *part = account->first; part; part = part->next)
		while (!part->taken) {
			struct part *first = part;

			for (struct part *earlier; (earlier = neighbour(account, first, false));)
				first = earlier;
			fputs(separator, out);
			print_item(out, account, first);
			separator = ",";
		}
	fputs("]}\n", out);
	if (fclose(out) || write(log_fd, line, length) != (ssize_t)length)
		die("cannot write the account: %m");
	free(line);
}

void account_close(struct account *account, bool aborted)
{
	if (log_fd >= 0)
		write_items(account, aborted);
	for (struct part *part; (part = account->first); free(part))
		account->first = part->next;
}
