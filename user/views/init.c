/*
 * The phases of starting a library or a communicator. Each call on each rank is one sample of its
 * phases, and calls are put together if they have the same function and number of ranks.
 */
#include <inttypes.h>

#include "views/view.h"

enum { DEEPEST = 8, MOST_STUCK_SHOWN = 8, NAME_BYTES = 64 };

/* clang-format off */
static const struct column columns[] = {
	{ "lib", NULL, OF_TEXT }, { "call", NULL, OF_TEXT }, { "nranks", NULL, OF_COUNT },
	{ "kind", NULL, OF_TEXT }, { "phase", NULL, OF_TEXT }, { "depth", NULL, OF_COUNT },
	{ NULL, "phase", OF_TEXT }, { "samples", "samples", OF_COUNT },
	{ "mean_us", "average", OF_TIME }, { "min_us", "min", OF_TIME }, { "max_us", "max", OF_TIME },
	LABEL_COLUMNS("slowest", "slowest"),
};
/* clang-format on */

struct spread {
	uint64_t samples;
	long double sum_ns, least_ns, most_ns;
	struct label slowest;
};

struct node_key {
	const struct node *parent;
	int64_t nranks; /* of a root */
	char lib[WORD_BYTES], name[NAME_BYTES];
};

/* A phase, as all the samples have it. */
struct node {
	struct node_key key;
	struct spread time, subtotal, overhead;
	long double start_sum_ns; /* from its call's start */
	VECTOR(struct node *) children;

	/* In the call that is being added: */
	const struct phase *call;
	long double call_ns, children_ns;
};

struct phase {
	uint32_t process;
	int64_t id, parent, start_ns, end_ns, overhead_ns, nranks;
	uint64_t comm;
	char lib[WORD_BYTES], name[NAME_BYTES];
	bool selected, unfinished, timed, taken;
};

struct init {
	const struct selection *selection;
	VECTOR(struct phase) phases;
	struct table nodes;
	struct node top;
	VECTOR(struct node *) touched;
};

static void *create(const struct selection *selection)
{
	struct init *init = NEW(struct init);

	init->selection = selection;
	init->nodes = TABLE_OF(struct node_key);
	return init;
}

static void add(void *state, struct event event)
{
	struct init *init = state;
	const struct span *span = event.span;

	if (event.kind != EVENT_SPAN || span->category != SPAN_INIT)
		return;

	struct phase *phase = vector_push(
		&init->phases, { span->process, span->numbers[SPAN_ID], span_get(span, SPAN_PARENT),
				 span->start_ns, span->end_ns, span_get(span, SPAN_OVERHEAD_NS),
				 span_get(span, SPAN_NRANKS), span_get(span, SPAN_COMM),
				 .selected = selection_has_span(init->selection, span),
				 .unfinished = span->unfinished, .timed = span_is_timed(span) });

	strncpy(phase->lib, span->words[SPAN_LIB] ?: "", sizeof(phase->lib) - 1);
	strncpy(phase->name, span->name, sizeof(phase->name) - 1);
}

static int compare_parents(const void *left, const void *right)
{
	const struct phase *a = left, *b = right;

	return COMPARE(a->process, b->process) ?: COMPARE(a->parent, b->parent)
	       ?: COMPARE(a->start_ns, b->start_ns);
}

/* A phase's children lie together. Each is handed out once, even if ids repeat. */
static struct phase *next_child(struct init *init, const struct phase *parent, struct phase *last)
{
	struct phase first = { parent->process, .parent = parent->id, .start_ns = INT64_MIN };
	struct phase *child = last ? last + 1
				   : init->phases.items + vector_lower_bound(&init->phases, &first,
									     compare_parents);

	if (child == init->phases.items + init->phases.count || child->process != parent->process ||
	    child->parent != parent->id || child->taken)
		return NULL;
	child->taken = true;
	return child;
}

static void spread_add(struct spread *spread, long double ns, const struct label *label)
{
	if (!spread->samples || ns > spread->most_ns ||
	    (ns == spread->most_ns && label_compare(label, &spread->slowest) < 0)) {
		spread->most_ns = ns;
		spread->slowest = *label;
	}
	spread->least_ns = spread->samples ? MIN(spread->least_ns, ns) : ns;
	spread->sum_ns += ns;
	spread->samples++;
}

static struct node *node_of(struct init *init, struct node *parent, const struct phase *phase)
{
	struct node_key key = { .parent = parent,
				.nranks = parent == &init->top ? phase->nranks : 0 };

	memcpy(key.lib, phase->lib, sizeof(key.lib));
	memcpy(key.name, phase->name, sizeof(key.name));

	struct node *node = table_obtain(&init->nodes, &key, sizeof(*node));

	if (!node->key.parent)
		vector_push(&parent->children, node);
	node->key = key;
	return node;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEEPEST */
static struct node *add_phase(struct init *init, struct node *parent, const struct phase *phase,
			      const struct phase *call, int depth)
{
	struct node *node = node_of(init, parent, phase);

	if (node->call != call) {
		node->call = call;
		node->call_ns = node->children_ns = 0;
		node->start_sum_ns += depth ? phase->start_ns - call->start_ns : phase->start_ns;
		vector_push(&init->touched, node);
	}
	node->call_ns += phase->end_ns - phase->start_ns;
	parent->children_ns += phase->end_ns - phase->start_ns;
	for (struct phase *child = NULL;
	     depth < DEEPEST && (child = next_child(init, phase, child));)
		add_phase(init, node, child, call, depth + 1);
	return node;
}

static void add_call(struct init *init, const struct phase *call, const struct label *label)
{
	struct node *root = add_phase(init, &init->top, call, call, 0);

	if (call->overhead_ns != UNKNOWN)
		spread_add(&root->overhead, call->overhead_ns, label);
	vector_for_each(&init->touched, node) {
		spread_add(&(*node)->time, (*node)->call_ns, label);
		spread_add(&(*node)->subtotal, (*node)->children_ns, label);
	}
	init->touched.count = 0;
}

static void note_stuck(struct init *init, struct sheet *sheet, const struct phase *call,
		       const struct label *label)
{
	const struct phase *last = NULL;

	for (struct phase *child = NULL; (child = next_child(init, call, child));)
		last = child->unfinished ? child : last;
	sheet_note(sheet, "%s %s had not left %s after %s%s%s.",
		   label->world_rank == UNKNOWN ? "Process" : "Rank", label->text, call->name,
		   units_time(call->end_ns - call->start_ns).text, last ? ", and was in " : "",
		   last ? last->name : "");
}

struct row {
	const struct node *root;
	const char *kind, *name;
	int depth;
};

static void add_row(struct sheet *sheet, struct row row, const struct spread *spread)
{
	const struct node_key *call = &row.root->key;

	sheet_text(sheet, call->lib);
	sheet_text(sheet, call->name);
	sheet_number(sheet, call->nranks);
	sheet_text(sheet, row.kind);
	sheet_text(sheet, row.name);
	sheet_number(sheet, row.depth);
	if (row.depth)
		sheet_format(sheet, "%*s%s", 2 * row.depth, "",
			     strcmp(row.kind, "subtotal") == 0	 ? "(subtotal)"
			     : strcmp(row.kind, "overhead") == 0 ? "(commbpf's overhead)"
								 : row.name);
	else if (call->nranks == UNKNOWN)
		sheet_format(sheet, "%s, total", call->name);
	else
		sheet_format(sheet, "%s of %" PRId64 ", total", call->name, call->nranks);
	sheet_number(sheet, spread->samples);
	sheet_number(sheet, spread->sum_ns / spread->samples);
	sheet_number(sheet, spread->least_ns);
	sheet_number(sheet, spread->most_ns);
	sheet_label(sheet, spread->slowest);
}

static int compare_starts(const void *left, const void *right)
{
	const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;

	return COMPARE(a->start_sum_ns / a->time.samples, b->start_sum_ns / b->time.samples)
		       ?: strcmp(a->key.name, b->key.name) ?: COMPARE(a->key.nranks, b->key.nranks);
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEEPEST */
static void add_rows(struct sheet *sheet, const struct node *root, struct node *node, int depth)
{
	const char *name = node->key.name;

	add_row(sheet, (struct row){ root, depth ? "phase" : "total", name, depth }, &node->time);
	vector_sort(&node->children, compare_starts);
	vector_for_each(&node->children, child)
		add_rows(sheet, root, *child, depth + 1);
	if (node->children.count)
		add_row(sheet, (struct row){ root, "subtotal", name, depth + 1 }, &node->subtotal);
	if (node->overhead.samples)
		add_row(sheet, (struct row){ root, "overhead", name, depth + 1 }, &node->overhead);
}

static void describe(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "phases", "Start-up phases", columns);
	struct init *init = state;
	size_t left_out = 0;
	bool has_others = false;

	vector_sort(&init->phases, compare_parents);
	vector_for_each(&init->phases, call) {
		if (call->parent != UNKNOWN)
			continue;
		if (!call->selected || !summary_has_comm(summary, call->comm)) {
			has_others = true;
			continue;
		}

		struct label label = members_label(&summary->members, call->process);

		if (call->timed)
			add_call(init, call, &label);
		else if (left_out++ < MOST_STUCK_SHOWN && call->unfinished)
			note_stuck(init, sheet, call, &label);
	}
	vector_sort(&init->top.children, compare_starts);
	vector_for_each(&init->top.children, root)
		add_rows(sheet, *root, *root, 0);
	if (left_out)
		sheet_note(sheet,
			   "Calls that are left out, as they failed or were not seen whole: %zu.",
			   left_out);
	if (sheet_rows(sheet))
		sheet_note(sheet, "A sample is one call on one rank. The rank that is slowest in a "
				  "phase is often one that waited there for the others.");
	else if (!left_out && has_others)
		sheet_note(sheet, "Start-up was seen, but none in the selection.");
	else if (!left_out)
		sheet_note(sheet, "No start-up was seen. To see it, start the job with "
				  "`commbpf -- COMMAND`.");
}

static void release_node(void *value)
{
	free(((struct node *)value)->children.items);
	free(value);
}

static void destroy(void *state)
{
	struct init *init = state;

	table_clear(&init->nodes, release_node);
	free(init->top.children.items);
	free(init->touched.items);
	free(init->phases.items);
	free(init);
}

const struct view init_view = { "init", create, add, destroy, describe };
