#include "analysis/costs.h"

enum { MOST_LIBRARIES = 8 };

/* One library's. Those of a process end and begin together, so any of them stands for all. */
struct windows {
	uint64_t lib;
	double live_ns;
	int64_t first_from_ns, first_until_ns;
	size_t gaps;
	bool has_last;		/* a trace that ends early lacks the window that was open */
	double metered_live_ns; /* in the costs' intervals that had probes throughout */
};

struct tally {
	struct process_cost cost;
	uint32_t clock;
	int64_t from_ns, until_ns;
	struct windows by_library[MOST_LIBRARIES];
};

struct costs costs_new(void)
{
	return (struct costs){ .by_process = TABLE_OF(uint64_t),
			       .kept_from_ns = TABLE_OF(uint64_t) };
}

static struct tally *tally_of(struct costs *costs, uint32_t process)
{
	struct tally *tally =
		table_obtain(&costs->by_process, &(uint64_t){ process }, sizeof(*tally));

	if (!tally->cost.process)
		*tally = (struct tally){ .cost.process = process, .from_ns = INT64_MAX };
	return tally;
}

static struct tally *note_traced(struct costs *costs, uint32_t process, int64_t from_ns,
				 int64_t until_ns)
{
	struct tally *tally = tally_of(costs, process);

	tally->from_ns = MIN(tally->from_ns, from_ns);
	tally->until_ns = MAX(tally->until_ns, until_ns);
	return tally;
}

static int64_t selected_ns(const struct selection *selection, int64_t from_ns, int64_t until_ns)
{
	return MAX(MIN(until_ns, selection->until_ns) - MAX(from_ns, selection->from_ns), 0);
}

static struct windows *windows_of(struct tally *tally, const char *name)
{
	struct windows *windows = tally->by_library;
	uint64_t lib = hash_text(name) | 1;

	while (windows < tally->by_library + MOST_LIBRARIES - 1 && windows->lib &&
	       windows->lib != lib)
		windows++;
	windows->lib = lib;
	return windows;
}

static void add_window(struct costs *costs, const struct selection *selection,
		       const struct trace_window *window)
{
	struct windows *windows =
		windows_of(note_traced(costs, window->process, window->from_ns, window->until_ns),
			   window->lib);
	bool is_budgets = window_ends_for_budget(window);

	if ((!windows->gaps && !windows->has_last) || window->from_ns < windows->first_from_ns) {
		windows->first_from_ns = window->from_ns;
		windows->first_until_ns = window->until_ns;
	}
	windows->live_ns += selected_ns(selection, window->from_ns, window->until_ns);
	windows->gaps += is_budgets;
	windows->has_last |= !is_budgets;
}

static void add_cost(struct costs *costs, const struct selection *selection,
		     const struct trace_cost *cost)
{
	struct tally *tally = note_traced(costs, cost->process, cost->from_ns, cost->until_ns);
	double share = cost->until_ns > cost->from_ns
			       ? (double)selected_ns(selection, cost->from_ns, cost->until_ns) /
					 (cost->until_ns - cost->from_ns)
			       : cost->from_ns >= selection->from_ns &&
					 cost->from_ns < selection->until_ns;

	if (cost->live_ns >= cost->until_ns - cost->from_ns)
		windows_of(tally, cost->lib)->metered_live_ns += share * cost->live_ns;
	tally->cost.is_metered = true;
	tally->cost.hits += (uint64_t)(share * cost->hits);
	tally->cost.cost_ns += share * cost->cost_ns;
}

static int64_t *kept_from_ns(struct costs *costs, uint64_t clock)
{
	return table_obtain(&costs->kept_from_ns, &clock, sizeof(int64_t));
}

void costs_add(struct costs *costs, const struct selection *selection, struct event event)
{
	switch (event.kind) {
	case EVENT_START:
		costs->budget = MAX(costs->budget, event.start->budget);
		break;
	case EVENT_PROCESS:
		tally_of(costs, event.process->number)->clock = event.process->clock;
		break;
	case EVENT_ATTACH:
		note_traced(costs, event.attach->process, event.attach->time_ns,
			    event.attach->time_ns);
		break;
	case EVENT_WINDOW:
		add_window(costs, selection, event.window);
		break;
	case EVENT_COST:
		add_cost(costs, selection, event.cost);
		break;
	case EVENT_END:
		*kept_from_ns(costs, event.end->clock) = event.end->from_ns;
		break;
	default:
		break;
	}
}

static void settle(struct costs *costs, const struct selection *selection, struct tally *tally)
{
	int64_t from_ns = MAX(tally->from_ns, *kept_from_ns(costs, tally->clock));
	struct process_cost *cost = &tally->cost;
	const struct windows *windows = tally->by_library;

	for (size_t i = 1; i < MOST_LIBRARIES; i++)
		if (tally->by_library[i].gaps > windows->gaps)
			windows = &tally->by_library[i];
	cost->traced_ns = selected_ns(selection, from_ns, tally->until_ns);
	/* The recent past can have lost the window that its first gap came after. */
	cost->gaps = windows->gaps
			     ?: costs->budget && from_ns > tally->from_ns &&
					windows->first_from_ns > from_ns;
	cost->live_ns =
		!cost->gaps ? cost->traced_ns
			    : windows->live_ns - selected_ns(selection, windows->first_from_ns,
							     MIN(windows->first_until_ns, from_ns));
	if (cost->gaps && !windows->has_last)
		cost->live_ns = MIN(MAX(cost->live_ns, windows->metered_live_ns), cost->traced_ns);
}

static int compare_rows(const void *left, const void *right)
{
	const struct process_cost *a = left, *b = right;

	return label_compare(&a->label, &b->label) ?: COMPARE(a->traced_ns, b->traced_ns);
}

static void find_coverage(struct costs *costs)
{
	double live_ns = 0, traced_ns = 0;
	const struct tally *tally;

	table_for_each(&costs->by_process, tally) {
		const struct process_cost *cost = &tally->cost;

		if (!cost->gaps)
			continue;
		live_ns += cost->live_ns;
		traced_ns += cost->traced_ns;
		costs->windows_slowed |= cost->live_ns > 0 && cost->cost_ns > cost->live_ns / 4;
	}
	costs->coverage = traced_ns > 0 ? MIN(live_ns / traced_ns, 1) : 0;
}

void costs_finish(struct costs *costs, const struct selection *selection,
		  const struct members *members)
{
	struct tally *tally;

	table_for_each(&costs->by_process, tally) {
		settle(costs, selection, tally);
		tally->cost.label = members_label(members, tally->cost.process);
		costs->most_gaps = MAX(costs->most_gaps, tally->cost.gaps);
		if (tally->cost.is_metered && tally->cost.traced_ns > 0)
			vector_push(&costs->rows, tally->cost);
	}
	vector_sort(&costs->rows, compare_rows);
	vector_for_each(&costs->rows, row) {
		if (!costs->lowest || cost_share(row) < cost_share(costs->lowest))
			costs->lowest = row;
		if (!costs->highest || cost_share(row) > cost_share(costs->highest))
			costs->highest = row;
	}
	find_coverage(costs);
}

double costs_live_ns(const struct costs *costs, uint32_t process, double otherwise_ns)
{
	const struct tally *tally = table_get(&costs->by_process, &(uint64_t){ process });

	return tally && tally->cost.gaps ? tally->cost.live_ns : otherwise_ns;
}

double costs_scale(const struct costs *costs, uint32_t process)
{
	const struct tally *tally = table_get(&costs->by_process, &(uint64_t){ process });

	return tally && tally->cost.live_ns > 0
		       ? MAX(tally->cost.traced_ns / tally->cost.live_ns, 1)
		       : 1;
}

void costs_free(struct costs *costs)
{
	table_clear(&costs->by_process, free);
	table_clear(&costs->kept_from_ns, free);
	free(costs->rows.items);
}
