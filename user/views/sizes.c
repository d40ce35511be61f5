/* Calls and time by op and size class, whatever the communicator, type or algorithm. */
#include "views/view.h"

/* clang-format off */
static const struct column columns[] = {
	{ "lib", "lib", OF_TEXT }, { "op", "op", OF_TEXT }, { "size_class", "size", OF_SIZE_CLASS },
	{ "calls", "calls", OF_COUNT }, { "bytes", "bytes", OF_BYTES }, { "at_most", NULL, OF_COUNT },
	{ "timed", "timed", OF_COUNT }, { "time_us", "time", OF_TIME }, { "mean_us", "mean", OF_TIME },
	{ "share", "share", OF_SHARE },
};
/* clang-format on */

struct size {
	const char *lib, *op;
	int64_t size_class;
	uint64_t calls, at_most, timed;
	long double bytes, time_ns;
};

static int compare_sizes(const void *left, const void *right)
{
	const struct size *a = left, *b = right;

	return strcmp(a->lib, b->lib) ?: strcmp(a->op, b->op) ?: COMPARE(a->size_class, b->size_class);
}

static void merge_size(void *into, const void *from)
{
	struct size *sum = into;
	const struct size *more = from;

	sum->calls += more->calls;
	sum->at_most += more->at_most;
	sum->timed += more->timed;
	sum->bytes += more->bytes;
	sum->time_ns += more->time_ns;
}

static void add_row(struct sheet *sheet, const struct size *size, long double library_ns)
{
	sheet_text(sheet, size->lib);
	sheet_text(sheet, size->op);
	sheet_number(sheet, size->size_class);
	sheet_number(sheet, size->calls);
	sheet_marked(sheet, size->at_most ? '<' : 0,
		     size->size_class == UNKNOWN ? UNKNOWN : size->bytes);
	sheet_number(sheet, size->at_most);
	sheet_number(sheet, size->timed);
	sheet_number(sheet, size->timed ? size->time_ns : UNKNOWN);
	sheet_number(sheet, size->timed ? size->time_ns / size->timed : UNKNOWN);
	sheet_number(sheet, size->timed && library_ns ? size->time_ns / library_ns : UNKNOWN);
}

static void describe(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "sizes", "Sizes", columns);
	VECTOR(struct size) sizes = { 0 };

	(void)state;
	vector_for_each(&summary->rows, row)
		vector_push(&sizes, { row->kind.words[SPAN_LIB], row->kind.words[SPAN_OP],
				      row->kind.size_class, row->calls, row->at_most,
				      row->durations.count, row->bytes, row->durations.sum });
	vector_merge(&sizes, compare_sizes, merge_size);
	for (size_t first = 0, end = 0; first < sizes.count;) {
		long double library_ns = 0;

		while (end < sizes.count &&
		       strcmp(sizes.items[end].lib, sizes.items[first].lib) == 0)
			library_ns += sizes.items[end++].time_ns;
		while (first < end)
			add_row(sheet, &sizes.items[first++], library_ns);
	}
	sheet_note(sheet, sizes.count
				  ? "Each size stands for calls from that size to just under twice "
				    "it. Figures are summed over ranks, and a share is of its "
				    "library's time."
				  : "No collective or transfer was seen.");
	free(sizes.items);
}

const struct view sizes_view = { "sizes", .describe = describe };
