#include "formats/shelf.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "formats/scratch.h"
#include "formats/trace_schema.h"

/* After it come the numbers that are known, and then the texts, each with its NUL. */
struct header {
	int64_t start_ns, end_ns;
	uint64_t known;
	uint32_t process, clock;
	uint8_t kind, category;
	uint16_t flags;
};

_Static_assert(SPAN_FLAGS <= 16, "a header must hold a span's flags");

bool shelf_open(struct shelf *shelf, struct error *error)
{
	*shelf = (struct shelf){ .file = scratch_open(error) };
	return shelf->file;
}

static void put(struct shelf *shelf, const void *data, size_t bytes)
{
	if (!shelf->failure && fwrite_unlocked(data, 1, bytes, shelf->file) != bytes)
		shelf->failure = errno;
	shelf->bytes += bytes;
}

static void put_text(struct shelf *shelf, const char *text)
{
	put(shelf, text ?: "", strlen(text ?: "") + 1);
}

void shelf_put_span(struct shelf *shelf, const struct span *span)
{
	struct header header = { span->start_ns, span->end_ns, span->known,    span->process,
				 span->clock,	 EVENT_SPAN,   span->category, 0 };

	for (size_t flag = 0; flag < SPAN_FLAGS; flag++)
		header.flags |= *((const bool *)span + flag_keys[flag].offset) << flag;
	put(shelf, &header, sizeof(header));
	for (enum span_number number = 0; number < SPAN_NUMBERS; number++)
		if (span_has(span, number))
			put(shelf, &span->numbers[number], sizeof(int64_t));
	put_text(shelf, span->name);
	put_text(shelf, span->shape);
	for (enum span_word word = 0; word < SPAN_WORDS; word++)
		put_text(shelf, span->words[word]);
}

void shelf_put_log(struct shelf *shelf, const struct trace_log *log)
{
	struct header header = { .start_ns = log->time_ns,
				 .process = log->process,
				 .kind = EVENT_LOG,
				 .flags = log->from_memory };

	put(shelf, &header, sizeof(header));
	put_text(shelf, log->lib);
	put_text(shelf, log->level);
	put_text(shelf, log->subsystem);
	put_text(shelf, log->source);
	put_text(shelf, log->text);
}

bool shelf_seal(struct shelf *shelf, struct error *error)
{
	if (shelf->failure || fflush(shelf->file))
		return scratch_fail(shelf->failure ?: errno, error);
	if (!shelf->bytes)
		return true;

	void *mapped = mmap(NULL, shelf->bytes, PROT_READ, MAP_SHARED, fileno(shelf->file), 0);

	if (mapped == MAP_FAILED)
		return scratch_fail(errno, error);
	shelf->mapped = mapped;
	return true;
}

static void take(const char **at, void *data, size_t bytes)
{
	memcpy(data, *at, bytes);
	*at += bytes;
}

static const char *take_text(const char **at)
{
	const char *text = *at;

	*at += strlen(text) + 1;
	return text;
}

static const char *take_text_if_any(const char **at)
{
	const char *text = take_text(at);

	return *text ? text : NULL;
}

static void take_span(const char **at, const struct header *header, struct span *span)
{
	*span = (struct span){ .category = header->category,
			       .process = header->process,
			       .clock = header->clock,
			       .start_ns = header->start_ns,
			       .end_ns = header->end_ns,
			       .known = header->known };
	for (size_t flag = 0; flag < SPAN_FLAGS; flag++)
		*((bool *)span + flag_keys[flag].offset) = header->flags >> flag & 1;
	for (enum span_number number = 0; number < SPAN_NUMBERS; number++)
		if (span_has(span, number))
			take(at, &span->numbers[number], sizeof(int64_t));
	span->name = take_text(at);
	span->shape = take_text_if_any(at);
	for (enum span_word word = 0; word < SPAN_WORDS; word++)
		span->words[word] = take_text_if_any(at);
}

static void take_log(const char **at, const struct header *header, struct trace_log *log)
{
	*log = (struct trace_log){ .process = header->process,
				   .time_ns = header->start_ns,
				   .from_memory = header->flags };
	log->lib = take_text(at);
	log->level = take_text(at);
	log->subsystem = take_text(at);
	log->source = take_text(at);
	log->text = take_text(at);
}

bool shelf_next(const struct shelf *shelf, size_t *position, struct shelved *item)
{
	if (*position >= shelf->bytes)
		return false;

	const char *at = shelf->mapped + *position;
	struct header header;

	take(&at, &header, sizeof(header));
	item->kind = header.kind;
	if (item->kind == EVENT_SPAN)
		take_span(&at, &header, &item->span);
	else
		take_log(&at, &header, &item->log);
	*position = at - shelf->mapped;
	return true;
}

void shelf_free(struct shelf *shelf)
{
	if (shelf->mapped)
		munmap((void *)shelf->mapped, shelf->bytes);
	if (shelf->file)
		fclose(shelf->file);
}
