#include "cli/log_echo.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/spool.h"
#include "util/table.h"

enum { MOST_UNWRITTEN_BYTES = 1 << 20, PATIENCE_MS = 1000 };

struct label {
	char text[24];
};

struct log_echo {
	struct spool *spool;
	FILE *direct;
	const char *lead;
	struct table labels; /* by process */
	uint64_t skipped;
};

struct log_echo *log_echo_new(const char *lead)
{
	struct log_echo *echo = NEW(struct log_echo);

	*echo = (struct log_echo){ spool_new(STDERR_FILENO), stderr, lead, TABLE_OF(uint64_t), 0 };
	stderr = spool_stream(echo->spool);
	/* One write for each line, so that the job's own output cannot split it. */
	setvbuf(stderr, NULL, _IONBF, 0);
	return echo;
}

static struct label *label_of(struct log_echo *echo, uint64_t process)
{
	return table_obtain(&echo->labels, &process, sizeof(struct label));
}

static void name_process(struct log_echo *echo, const struct trace_process *process)
{
	bool ranked = process->world_rank != UNKNOWN;

	snprintf(label_of(echo, process->number)->text, sizeof(struct label), "%s %d",
		 ranked ? "rank" : "pid", ranked ? process->world_rank : process->pid);
}

static void show(struct log_echo *echo, const struct trace_log *log)
{
	struct spool_state state = spool_flush(echo->spool, 0);
	char lib[WORD_BYTES] = "";
	char *line;

	if (state.accepted - state.written > MOST_UNWRITTEN_BYTES) {
		echo->skipped++;
		return;
	}
	for (size_t i = 0; i < sizeof(lib) - 1 && log->lib[i]; i++)
		lib[i] = toupper((unsigned char)log->lib[i]);
	if (asprintf(&line, "%s[%s] %s%s%s %s %s\n", echo->lead, label_of(echo, log->process)->text,
		     log->source, *log->source ? " " : "", lib, log->level, log->text) < 0)
		line = NULL;
	fputs(must(line), stderr);
	free(line);
}

void log_echo_add(struct log_echo *echo, struct event event)
{
	if (event.kind == EVENT_PROCESS)
		name_process(echo, event.process);
	else if (event.kind == EVENT_LOG && !event.log->from_memory)
		show(echo, event.log);
}

void log_echo_leave(const struct log_echo *echo)
{
	stderr = echo->direct;
}

void log_echo_finish(struct log_echo *echo, const volatile sig_atomic_t *impatient)
{
	if (echo->skipped)
		say("stderr fell behind, so %" PRIu64 " log lines went only to the trace",
		    echo->skipped);

	for (struct spool_state state = spool_flush(echo->spool, 0);
	     state.written < state.accepted;) {
		uint64_t before = state.written;

		state = spool_flush(echo->spool, PATIENCE_MS);
		if (state.written == before && *impatient)
			break;
	}
	log_echo_leave(echo);
	spool_free(echo->spool);
	table_clear(&echo->labels, free);
	free(echo);
}
