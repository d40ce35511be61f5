#include "live/monitor.h"

#include <signal.h>

#include "live/standing.h"

/* With fewer collectives than this, the short period's average says little. */
enum { ENOUGH_COLLECTIVES = 16 };

static const int64_t review_periods_ns[REVIEWS] = { 5 * NS_PER_S, 60 * NS_PER_S };

static volatile sig_atomic_t stop_asked;

static void ask_to_stop(int number)
{
	stop_asked = number;
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = ask_to_stop, .sa_flags = SA_RESTART };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (signal(SIGHUP, ask_to_stop) == SIG_IGN)
		signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
}

static void deliver(void *context, struct event event)
{
	struct monitor *monitor = context;
	struct trace_cost cost;

	if (event.kind == EVENT_COST) {
		cost = roster_trim_cost(&monitor->roster, *event.cost);
		event.cost = &cost;
	}
	roster_add(&monitor->roster, event);
	for (size_t i = 0; i < REVIEWS; i++)
		review_add(&monitor->reviews[i], event);
	sink_deliver(&monitor->listener, event);
}

/* A reading knows a communicator's name and device, and its counts help to line ranks up. */
static void deliver_comms(void *context, struct event event)
{
	if (event.kind == EVENT_COMM ||
	    (event.kind == EVENT_STATE && event.state->launched != UNKNOWN))
		deliver(context, event);
}

bool monitor_open(struct monitor *monitor, const struct monitor_options *options,
		  struct sink listener, struct error *error)
{
	struct request request = { DETAIL_PROXY, .budget = options->budget,
				   .budget_is_optional = options->budget_is_optional };

	*monitor = (struct monitor){ .read_ns = UNKNOWN, .hold.socket = -1, .listener = listener };
	for (size_t i = 0; i < REVIEWS; i++)
		monitor->reviews[i] = review_new(review_periods_ns[i]);
	catch_signals();
	monitor->capture = capture_new(options->roots, request, &monitor->hold, error);
	if (!monitor->capture ||
	    (capture_search(monitor->capture, error) == SEARCH_HOPELESS && options->roots->count) ||
	    !capture_attach(monitor->capture, error))
		return false;
	monitor->rounds = rounds_new(capture_leave_readings(monitor->capture),
				     options->stuck_after_ns, options->reading_share);
	capture_start(monitor->capture, (struct sink){ deliver, monitor });
	return true;
}

bool monitor_poll(struct monitor *monitor, int timeout_ms)
{
	bool goes_on = !stop_asked && capture_poll(monitor->capture, timeout_ms, true);

	monitor->totals = capture_totals(monitor->capture, REASON_DURATION);
	vector_for_each(&monitor->roster.residents, resident)
		if (resident_is_running(*resident) &&
		    !rounds_follow(monitor->rounds, &(*resident)->process))
			(*resident)->ended_ns = monitor->totals.time_ns;
	roster_forget(&monitor->roster, monitor->totals.time_ns);
	if (goes_on && rounds_step(monitor->rounds)) {
		rounds_deliver(monitor->rounds, (struct sink){ deliver_comms, monitor });
		standing_take(monitor->rounds, &monitor->roster, &monitor->stoppages);
		monitor->read_ns = monitor->totals.time_ns;
	}
	for (size_t i = 0; i < REVIEWS; i++)
		review_tick(&monitor->reviews[i], &monitor->roster, monitor->totals);
	return goes_on;
}

size_t monitor_count_running(const struct monitor *monitor)
{
	size_t count = 0;

	vector_for_each(&monitor->roster.residents, resident)
		count += resident_is_running(*resident);
	return count;
}

static bool have_a_suspect_in_common(const struct notice *a, const struct notice *b)
{
	vector_for_each(&a->suspects, one)
		vector_for_each(&b->suspects, other)
			if (*one == *other)
				return true;
	return a->witness == b->witness;
}

/* Leaves out what an earlier list has said already. */
static void gather(standing_notices *all, const notice_list *notices, enum finding_kind kind,
		   const struct roster *roster)
{
	size_t earlier = all->count;

	vector_for_each(notices, notice) {
		bool is_news = notice->kind == kind && notice_stands(notice, roster);

		for (size_t i = 0; is_news && i < earlier; i++)
			is_news = all->items[i]->kind != kind ||
				  !have_a_suspect_in_common(all->items[i], notice);
		if (is_news)
			vector_push(all, notice);
	}
}

standing_notices monitor_notices(const struct monitor *monitor)
{
	standing_notices all = { 0 };

	for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
		gather(&all, &monitor->stoppages, kind, &monitor->roster);
		for (size_t i = 0; i < REVIEWS; i++)
			gather(&all, &monitor->reviews[i].notices, kind, &monitor->roster);
	}
	return all;
}

double monitor_lateness_ns(const struct monitor *monitor, const struct resident *resident)
{
	uint32_t number = resident->process.number;
	struct punctuality sum = review_punctuality(&monitor->reviews[REVIEW_SHORT], number);
	struct punctuality longer = review_punctuality(&monitor->reviews[REVIEW_LONG], number);

	if (sum.collectives < MIN(ENOUGH_COLLECTIVES, longer.collectives))
		sum = longer;
	return sum.collectives && resident_is_running(resident) ? sum.late_ns / sum.collectives
								: UNKNOWN;
}

void monitor_close(struct monitor *monitor)
{
	if (monitor->rounds) {
		capture_stop(monitor->capture, "signal");
		rounds_free(monitor->rounds);
	}
	if (monitor->capture)
		capture_free(monitor->capture);
	for (size_t i = 0; i < REVIEWS; i++)
		review_free(&monitor->reviews[i]);
	notices_clear(&monitor->stoppages);
	roster_free(&monitor->roster);
}
