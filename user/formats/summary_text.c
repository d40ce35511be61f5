#include <inttypes.h>
#include <string.h>

#include "formats/summary_formats.h"
#include "formats/summary_sheets.h"

static void print_launch_note(const struct summary *summary, FILE *out)
{
	const char *separator = ": ";

	fprintf(out, "Only the launch was seen, not how long it ran, for %" PRIu64 " of the calls",
		summary->launch_only);
	if (summary->detail == DETAIL_COLL) {
		fprintf(out, "%s--detail coll leaves out the proxy ops that time them", separator);
		separator = "; or ";
	}
	if (summary->calls_only) {
		fprintf(out, "%stheir library shows only its calls", separator);
		separator = "; or ";
	}
	if (summary->most_detail > DETAIL_COLL && summary->calls_only < summary->processes)
		fprintf(out,
			"%sthey had no proxy op, as within a rank or between ranks that share "
			"memory or NVLink, which --gpu-time can time",
			separator);
	fputs(".\n", out);
}

/* The sender is done once its buffers have taken the data, and a late receiver finds it there. */
static bool is_one_way(const struct summary_row *row)
{
	return strncmp(row->kind.words[SPAN_OP], "all", 3) != 0 &&
	       strcmp(row->kind.words[SPAN_OP], "reducescatter") != 0;
}

static void print_legend(const struct summary *summary, FILE *out)
{
	struct bandwidth rate;
	uint64_t unfinished = 0, partial = 0, failed = 0, at_most = 0;
	bool lower_bound = false, one_way = false;

	vector_for_each(&summary->rows, row) {
		lower_bound |= row->lower_bound && summary_bandwidth(row, &rate);
		one_way |= row->durations.count && is_one_way(row);
		unfinished += row->unfinished;
		partial += row->partial;
		failed += row->failed;
		at_most += row->at_most;
	}

	fputs("Each size stands for calls from that size to just under twice it. Calls and bytes "
	      "are summed over ranks.\n",
	      out);
	if (lower_bound)
		fputs("Bandwidth is in GB/s; > marks a lower bound, as the time includes waiting "
		      "for GPUs and peers.\n",
		      out);
	if (one_way)
		fputs("A send, receive, broadcast or reduce that fits in buffers can seem faster "
		      "than its link.\n",
		      out);
	if (at_most)
		fputs("< marks the room that receives offered, where nothing showed how much "
		      "came.\n",
		      out);
	if (failed)
		fprintf(out, "Failed, so counted but not timed: %" PRIu64 ".\n", failed);
	if (summary->launch_only)
		print_launch_note(summary, out);
	if (unfinished)
		fprintf(out, "Unfinished at the end, so counted but not timed: %" PRIu64 ".\n",
			unfinished);
	if (partial)
		fprintf(out, "Seen only in part, so counted but not timed: %" PRIu64 ".\n",
			partial);
}

static void print_absence(const struct summary *summary, FILE *out)
{
	const struct selection *selection = &summary->selection;

	fputs("No collective, send or receive was seen being launched", out);
	if (selection->comm || selection->skip || selection->from_ns ||
	    selection->until_ns != INT64_MAX)
		fputs(" in the selection.\n", out);
	else if (summary->calls || summary->stray_ops)
		fprintf(out,
			", only %" PRIu64 " calls that made none and %" PRIu64
			" proxy ops of earlier launches.\n",
			summary->calls, summary->stray_ops);
	else
		fputs(summary->processes ? ": the job may be idle or stalled.\n"
					 : ": no process used a supported library.\n",
		      out);
}

static void print_alignment(const struct alignment *alignment, FILE *out)
{
	size_t unaligned = 0;

	if (!alignment->comms.count)
		return;
	vector_for_each(&alignment->comms, comm)
		unaligned += !(*comm)->is_aligned;
	fprintf(out,
		"Communicators whose collectives were counted from the attach: %zu aligned across "
		"ranks, %zu unaligned.\n",
		alignment->comms.count - unaligned, unaligned);
}

static void print_graphs(const struct summary *summary, FILE *out)
{
	if (summary->captured || summary->replays)
		fprintf(out,
			"CUDA graphs: %" PRIu64
			" calls were captured, which are not counted as runs, and %" PRIu64
			" replayed ones were seen.\n",
			summary->captured, summary->replays);
	if (summary_may_lack_replays(summary))
		fputs("The job has CUDA graphs. Their replays are invisible on a rank with no "
		      "network "
		      "traffic, unless it was started with --gpu-time.\n",
		      out);
}

static void print_gaps(const struct summary *summary, FILE *out)
{
	vector_for_each(&summary->notes, note) {
		/* A job that uses one library may well have loaded others. */
		if (note->has_rows || !summary->rows.count)
			fprintf(out, "%s.\n", note->text.text);
		if (note->untimed)
			fprintf(out, "Only the start was seen for %" PRIu64 " of the %s calls.\n",
				note->untimed, note->lib);
	}
	if (summary->late)
		fprintf(out, "Libraries loaded during the capture: %zu, each probed within %s.\n",
			summary->late, units_time(summary->longest_gap_ns).text);
	if (summary->runaways)
		fprintf(out, "Probes removed for firing without progress: %zu.\n",
			summary->runaways);
	if (summary->warnings)
		fprintf(out, "Warnings: %zu; the first: %s.\n", summary->warnings,
			summary->first_warning.text);
	if (summary->extent.repeated_ranks)
		fprintf(out,
			"Ranks that are in more than one trace, so that calls count twice where "
			"the "
			"traces overlap: %zu.\n",
			summary->extent.repeated_ranks);
	if (summary->truncated)
		fputs("The capture went on after the trace had reached its --max-size.\n", out);
}

static void print_losses(const struct summary *summary, FILE *out)
{
	const char *separator = " (";

	if (!summary->complete && !summary->lost) {
		fputs("Events lost: unknown, because the trace is cut short.\n", out);
		return;
	}
	fprintf(out, "Events lost: %" PRIu64, summary->lost);
	for (size_t cause = 0; cause < LOSSES; cause++)
		if (summary->lost_by_cause[cause]) {
			fprintf(out, "%s%s %" PRIu64, separator, loss_names[cause],
				summary->lost_by_cause[cause]);
			separator = ", ";
		}
	fprintf(out, "%s%s.\n", *separator == ',' ? ")" : "",
		summary->complete ? "" : " or more, because a trace is cut short");
}

static void print_cost(const char *before, const struct process_cost *cost, FILE *out)
{
	fprintf(out, "%s%s%% (%s%s)", before, units_plain(100 * cost_share(cost)).text,
		cost->label.world_rank == UNKNOWN ? "" : "rank ", cost->label.text);
}

static void print_overhead(const struct summary *summary, FILE *out)
{
	enum { MOST_LISTED = 8 };
	const struct costs *costs = &summary->costs;

	fputs("Estimated overhead:", out);
	if (costs->rows.count <= MOST_LISTED) {
		vector_for_each(&costs->rows, cost)
			print_cost(cost == costs->rows.items ? " " : ", ", cost, out);
	} else {
		print_cost(" from ", costs->lowest, out);
		print_cost(" to ", costs->highest, out);
	}
	fputs(".\n", out);
	if (cost_share(costs->highest) > MAX(HIGH_OVERHEAD, costs->budget))
		fprintf(out, "Warning: tracing slowed the job, and the times include that. %s\n",
			costs->budget ? "A budget needs a capture of several seconds to even out."
			: summary->most_detail == DETAIL_STEP
				? "Leave out --detail step, or give --budget 1%."
				: "--budget 1% holds the cost down.");
	else if (costs->budget && cost_share(costs->highest) > costs->budget)
		fputs("That is over the budget, which takes several seconds of a process to even "
		      "out.\n",
		      out);
}

static void print_sampling(const struct costs *costs, FILE *out)
{
	fprintf(out,
		"Under a budget of %g%%, the probes were live for %s%% of the time. "
		"Totals marked ~ are estimates, scaled up from those windows, and are low%s. "
		"All else is of the windows alone.\n",
		100 * costs->budget, units_plain(100 * costs->coverage).text,
		costs->windows_slowed ? ", as the probes slowed the job within them"
				      : " if the calls came in bursts");
}

static void print_share(const char *which, const struct share *share, FILE *out)
{
	fprintf(out, "%s %s%.1f%% (%s%s)", which, share->lower_bound ? ">" : "",
		100 * share_fraction(share), share->label.world_rank == UNKNOWN ? "" : "rank ",
		share->label.text);
}

void summary_print_shares(const struct summary *summary, FILE *out)
{
	const struct shares *shares = &summary->shares;

	print_share("Time spent communicating: lowest", shares->lowest, out);
	fprintf(out, ", mean %.1f%%", 100 * shares->mean);
	print_share(", highest", shares->highest, out);
	fputs(".\n", out);
}

void summary_print_heading(const struct summary *summary, FILE *out)
{
	fprintf(out, "%zu process%s", summary->processes, summary->processes == 1 ? "" : "es");
	if (summary->complete)
		fprintf(out, ", traced for %s", units_time(summary->duration_ns).text);
}

void summary_print_notes(const struct summary *summary, FILE *out)
{
	if (summary->rows.count)
		print_legend(summary, out);
	else
		print_absence(summary, out);
	print_graphs(summary, out);
	print_alignment(&summary->alignment, out);
}

void summary_print_caveats(const struct summary *summary, FILE *out)
{
	print_gaps(summary, out);
	if (summary->costs.most_gaps)
		print_sampling(&summary->costs, out);
	if (summary->costs.rows.count)
		print_overhead(summary, out);
	print_losses(summary, out);
}

void summary_print_text(const struct summary *summary, FILE *out)
{
	sheet_list sheets = { 0 };

	summary_print_heading(summary, out);
	fputs("\n\n", out);
	summary_sheet_ops(summary, &sheets);
	summary_sheet_sites(summary, &sheets);
	vector_for_each(&sheets, sheet)
		if (sheet_rows(*sheet)) {
			sheet_print_text(*sheet, out);
			fputc('\n', out);
		}
	sheets_free(&sheets);
	if (summary->shares.rows.count)
		summary_print_shares(summary, out);
	summary_print_notes(summary, out);
	summary_print_caveats(summary, out);
}
