#include <inttypes.h>
#include <string.h>

#include "formats/json.h"
#include "formats/summary_formats.h"
#include "formats/summary_sheets.h"
#include "formats/trace_schema.h"
#include "util/text.h"

static void put_word(yajl_gen json, const struct summary_kind *kind, enum span_word word)
{
	if (*kind->words[word])
		json_text(json, word_keys[word], kind->words[word]);
}

static void put_if_known(yajl_gen json, const char *key, int64_t value)
{
	if (value >= 0)
		json_integer(json, key, value);
}

static void put_key_of_row(yajl_gen json, const struct summary_row *row)
{
	put_word(json, &row->kind, SPAN_LIB);
	put_word(json, &row->kind, SPAN_OP);
	put_if_known(json, "nranks", row->kind.nranks);
	if (row->members)
		json_text(json, "members", row->members);
	put_if_known(json, "size_class", row->kind.size_class);
	put_word(json, &row->kind, SPAN_DTYPE);
	put_word(json, &row->kind, SPAN_ALGO);
	put_word(json, &row->kind, SPAN_PROTO);
	put_if_known(json, "channels", row->kind.channels);
	put_word(json, &row->kind, SPAN_TIMING);
}

static void put_variation(yajl_gen json, const struct variation *variation)
{
	json_number(json, "edge_calls", "%.4g", variation->edge_calls);
	if (variation->least_bytes != variation->most_bytes) {
		char hash[24];

		snprintf(hash, sizeof(hash), "0x%016" PRIx64, variation->sizes_hash);
		json_text(json, "sizes_hash", hash);
		json_number(json, "edge_bytes", "%.4g", variation->edge_bytes);
	}
	if (variation->batches) {
		json_integer(json, "batches", variation->batches);
		json_time(json, "steady_us", variation->steady_ns);
	}
	if (variation->batches > 1)
		json_time(json, "steady_error_us", variation->error_ns);
}

static void put_estimates(yajl_gen json, const struct summary_row *row)
{
	json_number(json, "estimated_calls", "%.0f", row->calls * row->scale);
	if (row->kind.size_class != UNKNOWN)
		json_number(json, "estimated_bytes", "%.0Lf", row->bytes * row->scale);
}

static void put_row(yajl_gen json, const struct summary_row *row, const struct costs *costs)
{
	const struct histogram *durations = &row->durations;
	struct bandwidth rate;

	json_open_object(json, NULL);
	put_key_of_row(json, row);
	json_integer(json, "calls", row->calls);
	if (row->kind.size_class != UNKNOWN)
		json_number(json, "bytes", "%.0Lf", row->bytes);
	if (costs->most_gaps)
		put_estimates(json, row);
	json_integer(json, "unfinished", row->unfinished);
	json_integer(json, "partial", row->partial);
	if (row->failed)
		json_integer(json, "failed", row->failed);
	if (row->at_most)
		json_integer(json, "at_most", row->at_most);
	json_integer(json, "timed", durations->count);
	if (durations->count) {
		json_time(json, "time_us", durations->sum);
		json_time(json, "p50_us", histogram_percentile(durations, 50));
		json_time(json, "p99_us", histogram_percentile(durations, 99));
		json_time(json, "stddev_us", histogram_deviation(durations));
	}
	if (summary_bandwidth(row, &rate)) {
		json_number(json, "algbw", "%.6g", rate.algorithm);
		json_number(json, "busbw", "%.6g", rate.bus);
		json_flag(json, "lower_bound", row->lower_bound);
	}
	put_variation(json, &row->variation);
	json_close_object(json);
}

static void put_alignment(yajl_gen json, const struct aligned_comm *comm)
{
	char id[24];

	snprintf(id, sizeof(id), "0x%016" PRIx64, comm->comm);
	json_open_object(json, NULL);
	json_text(json, "lib", comm->lib);
	json_text(json, "comm", id);
	json_flag(json, "aligned", comm->is_aligned);
	json_open_array(json, "ranks");
	vector_for_each(&comm->ranks, rank) {
		json_open_object(json, NULL);
		json_integer(json, "rank", (*rank)->rank);
		if (comm->is_aligned)
			json_integer(json, "shift", (*rank)->shift);
		json_close_object(json);
	}
	json_close_array(json);
	json_close_object(json);
}

static void put_extent(yajl_gen json, const struct summary *summary)
{
	const struct run_extent *extent = &summary->extent;

	json_flag(json, "whole", summary->complete && extent->whole);
	json_flag(json, "capture_failed", extent->failed);
	json_integer(json, "removed_probes", extent->removed_probes);
	json_integer(json, "missing_ranks", extent->missing_ranks);
	json_integer(json, "repeated_ranks", extent->repeated_ranks);
}

static void put_selection(yajl_gen json, const struct selection *selection)
{
	if (selection->from_ns)
		json_time(json, "from_us", selection->from_ns);
	if (selection->until_ns != INT64_MAX)
		json_time(json, "until_us", selection->until_ns);
	if (selection->skip)
		json_integer(json, "skip", selection->skip);
	if (selection->comm) {
		char *comm = must(strdup(selection->comm));

		json_text(json, "comm", text_clean(comm));
		free(comm);
	}
}

yajl_gen summary_open_json(const struct summary *summary, FILE *out)
{
	yajl_gen json = json_new(out, true);

	json_open_object(json, NULL);
	json_integer(json, "format", SUMMARY_FORMAT);
	json_flag(json, "complete", summary->complete);
	if (summary->complete || summary->lost)
		json_number(json, "lost", "%" PRIu64, summary->lost);
	else
		json_null(json, "lost");
	if (summary->complete)
		json_time(json, "duration_us", summary->duration_ns);
	if (summary->detail < DETAILS)
		json_text(json, "detail", detail_names[summary->detail]);
	json_flag(json, "truncated", summary->truncated);
	json_integer(json, "processes", summary->processes);
	json_integer(json, "warnings", summary->warnings);
	if (summary->costs.budget)
		json_number(json, "budget", "%.6g", summary->costs.budget);
	if (summary->costs.most_gaps) {
		json_flag(json, "estimated", true);
		json_integer(json, "gaps", summary->costs.most_gaps);
		json_number(json, "coverage", "%.6g", summary->costs.coverage);
	}
	return json;
}

static void put_shares_and_sites(yajl_gen json, const struct summary *summary)
{
	const struct shares *shares = &summary->shares;
	sheet_list sheets = { 0 };

	if (shares->rows.count) {
		json_open_object(json, "share");
		json_number(json, "lowest", "%.6g", share_fraction(shares->lowest));
		json_integer_if_known(json, "lowest_rank", shares->lowest->label.world_rank);
		json_number(json, "mean", "%.6g", shares->mean);
		json_number(json, "highest", "%.6g", share_fraction(shares->highest));
		json_integer_if_known(json, "highest_rank", shares->highest->label.world_rank);
		json_close_object(json);
	}
	sheet_put_json(summary_sheet_ranks(summary, &sheets), json);
	if (summary->costs.rows.count)
		sheet_put_json(summary_sheet_costs(summary, &sheets), json);
	sheet_put_json(summary_sheet_sites(summary, &sheets), json);
	sheets_free(&sheets);
}

void summary_print_json(const struct summary *summary, FILE *out)
{
	yajl_gen json = summary_open_json(summary, out);

	put_extent(json, summary);
	put_selection(json, &summary->selection);
	json_open_array(json, "ops");
	vector_for_each(&summary->rows, row)
		put_row(json, row, &summary->costs);
	json_close_array(json);
	put_shares_and_sites(json, summary);
	if (summary->graph_users.count) {
		json_open_object(json, "graphs");
		json_integer(json, "captured", summary->captured);
		json_integer(json, "replays", summary->replays);
		json_flag(json, "may_lack_replays", summary_may_lack_replays(summary));
		json_close_object(json);
	}
	json_open_array(json, "alignment");
	vector_for_each(&summary->alignment.comms, comm)
		put_alignment(json, *comm);
	json_close_array(json);
	json_close_object(json);
	yajl_gen_free(json);
}
