/*
 * A process earns credit as time passes, and pays for its hits and for the time that it takes to
 * place and remove its probes. While it has credit they stay, so a cheap job is never left. Once
 * it has none, the guard removes them. What they cost beyond that is a debt.
 *
 * A new process starts with no more credit than the poorest of those before it, or a job of many
 * short ones would spend an advance in each.
 *
 * Probes come back at the next multiple of the period on the wall clock. That is a power of two
 * seconds, so nodes that choose different periods still share the longer one's windows.
 */
#include "capture/budget.h"

#include "util/parallel.h"

/* The rest allows for the estimate's error, and for commbpf's own use of a core. */
#define USABLE_SHARE 0.75

/* A capture starts with the credit of the first, and can save up that of the second. */
#define ADVANCE_NS NS_PER_S
#define MOST_SAVED_NS (4 * NS_PER_S)

#define LONGEST_PERIOD_NS (4096 * NS_PER_S)

/* Placing probes begins with a wait for an RCU grace period. */
#define FIRST_LEAD_NS (25 * NS_PER_MS)
#define LONGEST_LEAD_NS (500 * NS_PER_MS)

/* A window that starts any later has missed those of other nodes. */
#define MOST_LATENESS_NS (100 * NS_PER_MS)

struct budget budget_new(void)
{
	return (struct budget){ .period_ns = NS_PER_S, .lead_ns = FIRST_LEAD_NS };
}

bool budget_check(const struct targets *targets, struct error *error)
{
	if (!kernel_uses_multi(&targets->kernel))
		return fail(error, "this kernel takes seconds to remove its classic uprobes, so it "
				   "cannot hold a budget; use Linux 6.10 or later");
	return targets->traps.are_known ||
	       fail(error, "cannot measure what a probe costs here, so cannot hold a budget");
}

static double rate_of(const struct targets *targets)
{
	return USABLE_SHARE * targets->timeline->request.budget;
}

static void earn(struct purse *purse, double rate, int64_t most_saved_ns, int64_t now_ns)
{
	purse->credit_ns = MIN(purse->credit_ns + rate * (now_ns - purse->earned_until_ns),
			       rate * most_saved_ns);
	purse->earned_until_ns = now_ns;
	purse->waste_ns = purse->taps = 0;
}

/* Returns the most that any process wastes on a window. */
static int64_t settle(const struct budget *budget, struct targets *targets)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), most_waste_ns = 0;
	struct purse *advance = &targets->advance;
	struct tap *tap;

	earn(advance, rate_of(targets), ADVANCE_NS, now_ns);
	targets_for_each_tap(targets, tap) {
		struct purse *purse = &targets->owners[tap->number]->purse;

		if (tap->phase != TAP_LIVE && tap->phase != TAP_ENDING)
			continue;
		if (!purse->earned_until_ns)
			*purse = *advance;
		if (purse->earned_until_ns != now_ns)
			earn(purse, rate_of(targets), MAX(MOST_SAVED_NS, 2 * budget->period_ns),
			     now_ns);

		int64_t spent_ns = tap_spent_ns(tap);

		purse->credit_ns -= spent_ns - tap->charged_ns;
		tap->charged_ns = spent_ns;
		advance->credit_ns = MIN(advance->credit_ns, purse->credit_ns);
		if (tap->phase != TAP_LIVE)
			continue;
		purse->waste_ns += tap->opening_waste_ns + tap->closing_waste_ns;
		purse->taps++;
		most_waste_ns = MAX(most_waste_ns, purse->waste_ns);
	}
	return most_waste_ns;
}

static void set_limits(struct targets *targets)
{
	struct tap *tap;

	targets_for_each_tap(targets, tap) {
		const struct purse *purse = &targets->owners[tap->number]->purse;

		if (tap->phase == TAP_LIVE)
			tap_allow(tap, purse->credit_ns / purse->taps - tap->closing_waste_ns);
	}
}

/* A process's taps come back together, once they can pay for a window. */
static tap_list list_due(const struct targets *targets)
{
	struct table unready = TABLE_OF(void *);
	tap_list due = { 0 };
	struct tap *tap;

	targets_for_each_tap(targets, tap)
		if (tap->phase == TAP_LIVE && tap->cut_off_ns && !tap->is_resting)
			table_put(&unready, &targets->owners[tap->number], tap);
	targets_for_each_tap(targets, tap) {
		struct target *const *owner = &targets->owners[tap->number];

		if (tap->phase == TAP_LIVE && tap->is_resting && !table_get(&unready, owner) &&
		    (*owner)->purse.credit_ns > (*owner)->purse.waste_ns)
			vector_push(&due, tap);
	}
	table_clear(&unready, NULL);
	return due;
}

static void open_windows(struct budget *budget, struct targets *targets)
{
	tap_list due = list_due(targets);
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	if (!due.count)
		return;
	parallel_for_each(due.items, due.count, sizeof(*due.items), tap_replace_probes);

	int64_t taken_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
	int64_t early_ns = MIN(budget->due_ns - clock_ns(CLOCK_REALTIME), budget->lead_ns);

	budget->lead_ns = MIN(MAX(taken_ns, (7 * budget->lead_ns + taken_ns) / 8), LONGEST_LEAD_NS);
	if (early_ns > 0)
		nanosleep(&(struct timespec){ .tv_nsec = early_ns }, NULL);
	settle(budget, targets);
	set_limits(targets);
	vector_for_each(&due, tap)
		targets_resume(targets, *tap);
	free(due.items);
}

static bool any_is_cut_off(const struct targets *targets)
{
	const struct tap *tap;

	targets_for_each_tap(targets, tap)
		if (tap->phase == TAP_LIVE && tap->cut_off_ns)
			return true;
	return false;
}

void budget_step(struct budget *budget, struct targets *targets)
{
	int64_t waste_ns = settle(budget, targets), now_ns = clock_ns(CLOCK_REALTIME);
	struct tap *tap;

	set_limits(targets);
	/* Start-up is most likely over, and its probes would add to the cost of every window. */
	targets_for_each_tap(targets, tap)
		if (tap->is_resting && tap->use.file->library->is_for_startup)
			tap_stop(tap, REASON_BUDGET);
	if (budget->due_ns && budget_patience_ns(budget) <= 0 &&
	    now_ns < budget->due_ns + MOST_LATENESS_NS)
		open_windows(budget, targets);

	/* At least half of what a window costs is to be spent on hits that are recorded. */
	budget->period_ns = NS_PER_S;
	while (rate_of(targets) * budget->period_ns < 2 * waste_ns &&
	       budget->period_ns < LONGEST_PERIOD_NS)
		budget->period_ns *= 2;
	now_ns = clock_ns(CLOCK_REALTIME) + budget->lead_ns;
	budget->due_ns =
		any_is_cut_off(targets) ? (now_ns / budget->period_ns + 1) * budget->period_ns : 0;
}

int64_t budget_patience_ns(const struct budget *budget)
{
	return budget->due_ns ? budget->due_ns - budget->lead_ns - clock_ns(CLOCK_REALTIME)
			      : INT64_MAX;
}
