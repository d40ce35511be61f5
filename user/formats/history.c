#include "formats/history.h"

#include <stdlib.h>
#include <string.h>

/* The pieces of one date end between lines, so they are dropped together. */
struct piece {
	STAILQ_ENTRY(piece) link;
	int64_t date_ns; /* it was written by then */
	size_t length;
	char bytes[];
};

static ssize_t append(void *context, const char *bytes, size_t length)
{
	struct history *history = context;
	struct piece *piece = must(malloc(sizeof(*piece) + length));

	*piece = (struct piece){ .date_ns = INT64_MAX, .length = length };
	memcpy(piece->bytes, bytes, length);
	STAILQ_INSERT_TAIL(&history->pieces, piece, link);
	history->undated = history->undated ?: piece;
	history->bytes += length;
	return length;
}

void history_open(struct history *history, int64_t length_ns)
{
	*history = (struct history){
		.length_ns = length_ns,
		.stream =
			must(fopencookie(history, "w", (cookie_io_functions_t){ .write = append })),
	};
	STAILQ_INIT(&history->pieces);
}

/* Writes them to `out` first, unless that is NULL. */
static void drop_until(struct history *history, int64_t date_ns, FILE *out)
{
	for (struct piece *piece;
	     (piece = STAILQ_FIRST(&history->pieces)) && piece->date_ns <= date_ns;) {
		if (out)
			fwrite(piece->bytes, 1, piece->length, out);
		STAILQ_REMOVE_HEAD(&history->pieces, link);
		history->bytes -= piece->length;
		free(piece);
	}
}

void history_advance(struct history *history, int64_t now_ns, uint64_t most_bytes)
{
	fflush(history->stream);
	for (; history->undated; history->undated = STAILQ_NEXT(history->undated, link))
		history->undated->date_ns = now_ns;
	if (now_ns - history->length_ns > history->from_ns) {
		history->from_ns = now_ns - history->length_ns;
		history->shortened = false;
		drop_until(history, history->from_ns, NULL);
	}
	while (history->bytes > most_bytes) {
		history->from_ns = STAILQ_FIRST(&history->pieces)->date_ns;
		history->shortened = true;
		drop_until(history, history->from_ns, NULL);
	}
}

void history_move(struct history *history, FILE *out)
{
	fflush(history->stream);
	drop_until(history, INT64_MAX, out);
	history->undated = NULL;
}

void history_free(struct history *history)
{
	history_move(history, NULL);
	fclose(history->stream);
}
