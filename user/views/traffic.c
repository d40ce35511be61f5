/* Two views of who sent what to whom: link by link, and rank by rank. */
#include <inttypes.h>

#include "analysis/flows.h"
#include "views/view.h"

/* clang-format off */
static const struct column link_columns[] = {
	{ "lib", "lib", OF_TEXT }, LABEL_COLUMNS("process", "rank"),
	{ "direction", "way", OF_TEXT }, LABEL_COLUMNS("peer", "peer"), { "channel", "ch", OF_COUNT },
	{ "count", "count", OF_COUNT }, { "bytes", "bytes", OF_BYTES },
	{ "unsized", NULL, OF_COUNT }, { "estimated", NULL, OF_COUNT },
	{ "time_us", "time", OF_TIME }, { "wait_us", "wait", OF_TIME },
	{ "rate", "GB/s", OF_RATE }, { "steps", "steps", OF_COUNT },
	{ "gpu_wait_us", "GPU wait", OF_TIME }, { "network_wait_us", "network wait", OF_TIME },
};

static const struct column matrix_columns[] = {
	{ "lib", "lib", OF_TEXT }, LABEL_COLUMNS("from", "from"), LABEL_COLUMNS("to", "to"),
	{ "count", "count", OF_COUNT }, { "bytes", "bytes", OF_BYTES },
	{ "unsized", NULL, OF_COUNT }, { "estimated", NULL, OF_COUNT },
};
/* clang-format on */

typedef VECTOR(struct flow) flow_list;

static void *create(const struct selection *selection)
{
	struct flows *flows = NEW(struct flows);

	*flows = flows_new(selection);
	return flows;
}

static void add(void *flows, struct event event)
{
	if (event.kind == EVENT_SPAN)
		flows_add(flows, event.span);
}

static void destroy(void *flows)
{
	flows_free(flows);
	free(flows);
}

static int compare_flows(const void *left, const void *right)
{
	const struct flow *a = left, *b = right;

	return strcmp(a->key.lib, b->key.lib) ?: label_compare(&a->here, &b->here)
	       ?: COMPARE(b->key.outgoing, a->key.outgoing) ?: label_compare(&a->there, &b->there)
	       ?: COMPARE(a->key.channel, b->key.channel);
}

static void merge_flow(void *into, const void *from)
{
	flow_figures_add(&((struct flow *)into)->figures, &((const struct flow *)from)->figures);
}

static char mark_of(const struct flow_figures *figures)
{
	return figures->unsized ? '>' : figures->estimated ? '~' : 0;
}

static void add_volume(struct sheet *sheet, const struct flow_figures *figures)
{
	sheet_number(sheet, figures->count);
	sheet_marked(sheet, mark_of(figures),
		     figures->unsized < figures->count ? figures->bytes : UNKNOWN);
	sheet_number(sheet, figures->unsized);
	sheet_number(sheet, figures->estimated);
}

static void add_notes(struct sheet *sheet, const struct flows *flows,
		      const struct flow_figures *all)
{
	if (!all->count)
		sheet_note(sheet, "No transfer to or from a known peer was seen.");
	if (all->estimated)
		sheet_note(sheet,
			   "~ marks bytes worked out from a call's size and algorithm, where "
			   "its proxy ops do not show them; --detail step measures them.");
	if (all->unsized)
		sheet_note(sheet, "> marks bytes that leave out transfers of unknown size.");
	if (flows->selection->comm)
		return;
	if (flows->unattributed)
		sheet_note(sheet,
			   "Collectives that are left out, as nothing shows their traffic by peer: "
			   "%" PRIu64 ".",
			   flows->unattributed);
	if (flows->strays)
		sheet_note(sheet,
			   "Transfers that are left out, as their peer is not known: %" PRIu64 ".",
			   flows->strays);
}

static void add_link(struct sheet *sheet, const struct flow *link)
{
	const struct flow_figures *figures = &link->figures;
	long double moving_ns = figures->time_ns - figures->wait_ns;

	sheet_text(sheet, link->key.lib);
	sheet_label(sheet, link->here);
	sheet_text(sheet, link->key.outgoing ? "send" : "recv");
	sheet_label(sheet, link->there);
	sheet_number(sheet, link->key.channel);
	add_volume(sheet, figures);
	sheet_number(sheet, figures->time_ns ?: UNKNOWN);
	sheet_number(sheet, figures->waits ? figures->wait_ns : UNKNOWN);
	sheet_marked(sheet, figures->estimated ? '~' : 0,
		     moving_ns > 0 ? figures->timed_bytes / moving_ns : UNKNOWN);
	sheet_number(sheet, figures->steps ? (long double)figures->steps : UNKNOWN);
	sheet_number(sheet, figures->steps ? figures->gpu_wait_ns : UNKNOWN);
	sheet_number(sheet, figures->steps ? figures->network_wait_ns : UNKNOWN);
}

static void describe_links(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "links", "Links", link_columns);
	struct flows *flows = state;
	struct flow_figures all = { 0 };
	flow_list links = { 0 };

	flows_finish(flows, &summary->members);
	vector_for_each(&flows->rows, flow)
		if (flow->key.source != FLOW_TASKS_WITH_OPS)
			vector_push(&links, *flow);
	vector_merge(&links, compare_flows, merge_flow);
	vector_for_each(&links, link) {
		add_link(sheet, link);
		flow_figures_add(&all, &link->figures);
	}
	if (all.time_ns)
		sheet_note(sheet, "A rate is bytes over time, less any wait that was seen before "
				  "data first moved.");
	if (all.steps)
		sheet_note(sheet,
			   "Waits are summed over steps, of which several run side by side.");
	else if (flows->ops.count)
		sheet_note(sheet,
			   "Capture with --detail step to tell waits for the GPU from waits for "
			   "the network.");
	add_notes(sheet, flows, &all);
	free(links.items);
}

/* Each transfer counts once: at its sender if that was traced, or at whoever asked for it. */
static bool counts_in_matrix(const struct flow *flow)
{
	return flow->key.source != FLOW_OPS_OF_TASKS &&
	       (flow->key.outgoing || flow->key.one_sided || !flow->peer_is_traced);
}

static void describe_matrix(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "matrix", "Bytes between ranks", matrix_columns);
	struct flows *flows = state;
	struct flow_figures all = { 0 };
	flow_list pairs = { 0 };

	flows_finish(flows, &summary->members);
	vector_for_each(&flows->rows, flow) {
		if (!counts_in_matrix(flow))
			continue;

		struct flow *pair = vector_push(&pairs, *flow);

		pair->here = flow->key.outgoing ? flow->here : flow->there;
		pair->there = flow->key.outgoing ? flow->there : flow->here;
		pair->key.outgoing = true;
		pair->key.channel = UNKNOWN;
	}
	vector_merge(&pairs, compare_flows, merge_flow);
	vector_for_each(&pairs, pair) {
		sheet_text(sheet, pair->key.lib);
		sheet_label(sheet, pair->here);
		sheet_label(sheet, pair->there);
		add_volume(sheet, &pair->figures);
		flow_figures_add(&all, &pair->figures);
	}
	if (flows->ops.count)
		sheet_note(sheet,
			   "A collective's traffic is seen only where it crosses the network.");
	add_notes(sheet, flows, &all);
	free(pairs.items);
}

const struct view links_view = { "links", create, add, destroy, describe_links };
const struct view matrix_view = { "matrix", create, add, destroy, describe_matrix };
