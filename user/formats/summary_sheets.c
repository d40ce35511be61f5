#include "formats/summary_sheets.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_MEMBERS = 24, LONGEST_SYMBOL = 48, SITES_SHOWN = 5 };

void sheet_members(struct sheet *sheet, const char *members, int64_t nranks)
{
	if (members && strlen(members) > LONGEST_MEMBERS)
		sheet_format(sheet, "%.*s... (%" PRId64 ")", LONGEST_MEMBERS - 10, members, nranks);
	else if (members || nranks == UNKNOWN)
		sheet_text(sheet, members);
	else
		sheet_format(sheet, "n=%" PRId64, nranks);
}

void sheet_label(struct sheet *sheet, struct label label)
{
	sheet_text(sheet, label.text);
	sheet_number(sheet, label.world_rank);
}

void sheet_process(struct sheet *sheet, const struct known_process *process)
{
	sheet_text(sheet, process ? process->host : NULL);
	sheet_number(sheet, process ? process->pid : UNKNOWN);
	sheet_number(sheet, process ? process->world_rank : UNKNOWN);
}

/* clang-format off */
static const struct column op_columns[] = {
	{ "lib", "lib", OF_TEXT }, { "op", "op", OF_TEXT },
	{ NULL, "ranks", OF_TEXT }, { "nranks", NULL, OF_COUNT }, { "members", NULL, OF_TEXT },
	{ "size_class", "size", OF_SIZE_CLASS }, { "dtype", "type", OF_TEXT },
	{ "algo", "algo", OF_TEXT }, { "proto", "proto", OF_TEXT }, { "channels", "ch", OF_COUNT },

	{ NULL, "calls", OF_COUNT }, { NULL, "bytes", OF_BYTES },
	{ "calls", NULL, OF_COUNT }, { "bytes", NULL, OF_BYTES },
	{ "unfinished", NULL, OF_COUNT }, { "partial", NULL, OF_COUNT },
	{ "failed", NULL, OF_COUNT }, { "at_most", NULL, OF_COUNT }, { "timed", NULL, OF_COUNT },

	{ "time_us", NULL, OF_TIME }, { "p50_us", "p50", OF_TIME }, { "p99_us", "p99", OF_TIME },
	{ "stddev_us", NULL, OF_TIME }, { "algbw", "algbw", OF_RATE }, { "busbw", "busbw", OF_RATE },
	{ "lower_bound", NULL, OF_FLAG }, { "timing", NULL, OF_TEXT }, { NULL, "timing", OF_TEXT },
};
/* clang-format on */

static void add_kind(struct sheet *sheet, const struct summary_row *row)
{
	const struct summary_kind *kind = &row->kind;

	sheet_text(sheet, kind->words[SPAN_LIB]);
	sheet_text(sheet, kind->words[SPAN_OP]);
	sheet_members(sheet, row->members, kind->nranks);
	sheet_number(sheet, kind->nranks);
	sheet_text(sheet, row->members);
	sheet_number(sheet, kind->size_class);
	sheet_text(sheet, kind->words[SPAN_DTYPE]);
	sheet_text(sheet, kind->words[SPAN_ALGO]);
	sheet_text(sheet, kind->words[SPAN_PROTO]);
	sheet_number(sheet, kind->channels);
}

static void add_counts(struct sheet *sheet, const struct summary_row *row)
{
	long double bytes = row->kind.size_class == UNKNOWN ? UNKNOWN : row->bytes;
	char mark = row->scale > 1 ? '~' : 0;

	sheet_marked(sheet, mark, roundl(row->calls * row->scale));
	sheet_marked(sheet, mark ?: row->at_most ? '<' : 0, roundl(bytes * row->scale));
	sheet_number(sheet, row->calls);
	sheet_number(sheet, bytes);
	sheet_number(sheet, row->unfinished);
	sheet_number(sheet, row->partial);
	sheet_number(sheet, row->failed);
	sheet_number(sheet, row->at_most);
	sheet_number(sheet, row->durations.count);
}

static void add_times(struct sheet *sheet, const struct summary_row *row)
{
	const struct histogram *durations = &row->durations;
	struct bandwidth rate = { UNKNOWN, UNKNOWN };
	bool has_rate = summary_bandwidth(row, &rate), timed = durations->count;

	sheet_number(sheet, timed ? durations->sum : UNKNOWN);
	sheet_number(sheet, timed ? histogram_percentile(durations, 50) : UNKNOWN);
	sheet_number(sheet, timed ? histogram_percentile(durations, 99) : UNKNOWN);
	sheet_number(sheet, timed ? histogram_deviation(durations) : UNKNOWN);
	sheet_marked(sheet, row->lower_bound ? '>' : 0, rate.algorithm);
	sheet_marked(sheet, row->lower_bound ? '>' : 0, rate.bus);
	sheet_number(sheet, has_rate ? row->lower_bound : UNKNOWN);
	sheet_text(sheet, row->kind.words[SPAN_TIMING]);
	sheet_format(sheet, "%s%s", row->kind.words[SPAN_TIMING],
		     row->unfinished == row->calls ? ", unfinished" : "");
}

struct sheet *summary_sheet_ops(const struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "ops", "Operations", op_columns);

	vector_for_each(&summary->rows, row) {
		add_kind(sheet, row);
		add_counts(sheet, row);
		add_times(sheet, row);
	}
	return sheet;
}

struct sheet *summary_sheet_ranks(const struct summary *summary, sheet_list *sheets)
{
	static const struct column columns[] = {
		PROCESS_COLUMNS,
		{ "traced_us", "traced", OF_TIME },
		{ "communicating_us", "communicating", OF_TIME },
		{ "share", "share", OF_SHARE },
		{ "lower_bound", NULL, OF_FLAG },
	};
	struct sheet *sheet = sheet_new(sheets, "ranks", "Time spent communicating", columns);

	vector_for_each(&summary->shares.rows, share) {
		char mark = share->lower_bound ? '>' : 0;

		sheet_process(sheet, members_process(&summary->members, share->process));
		sheet_number(sheet, share->traced_ns);
		sheet_marked(sheet, mark, share->communicating_ns);
		sheet_marked(sheet, mark, share_fraction(share));
		sheet_number(sheet, share->lower_bound);
	}
	return sheet;
}

struct sheet *summary_sheet_costs(const struct summary *summary, sheet_list *sheets)
{
	static const struct column columns[] = {
		PROCESS_COLUMNS,
		{ "traced_us", "traced", OF_TIME },
		{ "live_us", "with probes", OF_TIME },
		{ "hits", "hits", OF_COUNT },
		{ "cost_us", "cost", OF_TIME },
		{ "share", "share", OF_SHARE },
	};
	struct sheet *sheet =
		sheet_new(sheets, "overhead", "Estimated overhead of tracing", columns);

	vector_for_each(&summary->costs.rows, cost) {
		sheet_process(sheet, members_process(&summary->members, cost->process));
		sheet_number(sheet, cost->traced_ns);
		sheet_number(sheet, cost->live_ns);
		sheet_number(sheet, cost->hits);
		sheet_number(sheet, cost->cost_ns);
		sheet_number(sheet, cost_share(cost));
	}
	return sheet;
}

static void add_place(struct sheet *sheet, const struct trace_site *site)
{
	if (strlen(site->symbol) > LONGEST_SYMBOL)
		sheet_format(sheet, "%.*s...", LONGEST_SYMBOL - 3, site->symbol);
	else
		sheet_text(sheet, site->symbol);
	if (*site->file && site->line != UNKNOWN)
		sheet_format(sheet, "%s:%" PRId64, basename(site->file), site->line);
	else if (site->offset != UNKNOWN)
		sheet_format(sheet, "%s+0x%" PRIx64, basename(site->object), site->offset);
	else
		sheet_text(sheet, basename(site->object));
	sheet_text(sheet, site->symbol);
	sheet_text(sheet, site->file);
	sheet_number(sheet, site->line);
	sheet_text(sheet, site->object);
	sheet_number(sheet, site->line == UNKNOWN ? site->offset : UNKNOWN);
}

struct sheet *summary_sheet_sites(const struct summary *summary, sheet_list *sheets)
{
	/* clang-format off */
	static const struct column columns[] = {
		{ "lib", NULL, OF_TEXT }, { "function", "call", OF_TEXT },
		{ NULL, "from", OF_TEXT }, { NULL, "at", OF_TEXT },
		{ "symbol", NULL, OF_TEXT }, { "file", NULL, OF_TEXT }, { "line", NULL, OF_COUNT },
		{ "object", NULL, OF_TEXT }, { "offset", NULL, OF_COUNT },
		{ "calls", "calls", OF_COUNT }, { "time_us", "time", OF_TIME },
	};
	/* clang-format on */
	struct sheet *sheet = sheet_new(sheets, "sites", "Top call sites", columns);

	sheet->most_shown = SITES_SHOWN;
	vector_for_each(&summary->callers.rows, caller) {
		sheet_text(sheet, caller->lib);
		sheet_text(sheet, caller->function);
		add_place(sheet, caller->site);
		sheet_number(sheet, caller->calls);
		sheet_number(sheet, caller->timed ? caller->time_ns : UNKNOWN);
	}
	return sheet;
}
