#include "libs/phase_plan.h"

#include <stdio.h>
#include <string.h>

#include "target/machine_calls.h"

enum { ECHOES = 2, MOST_ANCHORS = 16 };

struct placing {
	const struct phase_plan *plan;
	const struct binary *binary;
	struct phase_build *build;
	symbol_list symbols;
	struct callee callees[MOST_PHASE_RULES][2];
	bool overflowed;
};

/* A compiler's clone of a function will do, but not the unlikely paths that it moved out. */
static bool is_named(const struct symbol *symbol, const char *name)
{
	const char *its = symbol->name;
	char *rest;

	if (strncmp(its, "_Z", 2) != 0)
		return strcmp(its, name) == 0;

	size_t length = strtoul(its + 2 + (its[2] == 'L'), &rest, 10);

	return length == strlen(name) && strncmp(rest, name, length) == 0 && !strstr(rest, ".cold");
}

/* NULL unless one function has the name. */
static const struct symbol *find(const struct placing *placing, const char *name)
{
	const struct symbol *found = NULL;

	vector_for_each(&placing->symbols, symbol) {
		if (!is_named(symbol, name) || strstr(symbol->name, ".part"))
			continue;
		if (found && found->address != symbol->address)
			return NULL;
		found = symbol;
	}
	return found;
}

static struct callee find_callee(const struct placing *placing, const char *name)
{
	const struct symbol *symbol = find(placing, name);
	bool is_cpp = symbol && strcmp(symbol->name, name) != 0;
	uint64_t slot = is_cpp ? 0 : binary_slot_for(placing->binary, name);

	return (struct callee){ symbol ? symbol->address : 0, slot,
				slot ? binary_other_slot_for(placing->binary, name, slot) : 0 };
}

/* Two probes on one instruction fire in no certain order, so one site can have several uses. */
static struct phase_site *site_at(struct placing *placing, uint64_t address, uint16_t reads)
{
	static struct phase_site nowhere;
	struct build *base = &placing->build->base;
	uint64_t offset = 0;
	size_t index = 0;

	binary_file_offset(placing->binary, address, &offset);
	while (index < base->site_count && base->sites[index].file_offset != offset)
		index++;
	if (index == PHASE_SITES ||
	    (index == base->site_count &&
	     !build_add_site(base, placing->binary, address, index, DETAIL_COLL))) {
		placing->overflowed = true;
		return &nowhere;
	}
	base->sites[index].kind |= reads;
	return &placing->build->sites[index];
}

static void add_echoes(struct placing *placing, const struct symbol *function, uint64_t entry)
{
	address_list prologue = { 0 };

	machine_list_prologue(function, &prologue);
	if (prologue.count > ECHOES && prologue.items[0] == entry)
		for (size_t i = 1; i <= ECHOES; i++)
			site_at(placing, prologue.items[i], 0)->is_echo = true;
	free(prologue.items);
}

/* Returns the entry's site, or NULL if the function can end unseen, which would look like a hang.
 */
static struct phase_site *add_function(struct placing *placing, const struct symbol *function,
				       bool is_job, bool with_echoes)
{
	uint16_t reads = !is_job && placing->build->layout.world ? PHASE_COMM_IS_WORLD : 0;
	uint64_t entry = machine_entry_site_with_stack(function);
	exit_site_list exits = { 0 };
	bool complete = machine_list_exits(placing->binary, function, &exits) && exits.count;

	vector_for_each(&exits, exit)
		complete &= exit->returns && exit->address != entry;
	for (size_t i = 0; complete && i < exits.count; i++)
		site_at(placing, exits.items[i].address, reads)->role =
			is_job ? PHASE_JOB_EXIT : PHASE_EXIT;
	free(exits.items);
	if (!complete)
		return NULL;
	if (with_echoes)
		add_echoes(placing, function, entry);

	struct phase_site *site = site_at(placing, entry, 0);

	site->role = is_job ? PHASE_JOB_ENTRY : PHASE_ENTRY;
	return site;
}

static void mark_call(struct placing *placing, size_t number, const struct call *call,
		      const struct call *next)
{
	const struct phase_rule *rule = &placing->plan->rules[number];
	bool before = rule->start != PHASE_AFTER && rule->start != PHASE_AFTER_NEXT;
	bool after = !before || rule->start == PHASE_AROUND;
	uint64_t bit = UINT64_C(1) << number;

	if (rule->start == PHASE_AFTER_NEXT) {
		if (!next || !next->follows || next->callee.address || next->callee.slot)
			return;
		call = next;
	}
	if (after && !call->after)
		return;
	if (before)
		site_at(placing, call->address, rule->passes_comm ? PHASE_COMM_IS_ARGUMENT : 0)
			->before |= bit;
	if (after)
		site_at(placing, call->after, 0)->after |= bit;
	placing->build->found |= bit;
}

static void mark_calls_in(struct placing *placing, const struct symbol *function)
{
	const struct phase_rule *rules = placing->plan->rules;
	call_list calls = { 0 };

	machine_list_every_call(placing->binary, function, &calls);
	for (size_t number = 0; rules[number].name; number++) {
		const struct callee *callees = placing->callees[number];

		if (rules[number].caller && !is_named(function, rules[number].caller))
			continue;
		vector_for_each(&calls, call)
			if (callee_is(call->callee, callees[0]) ||
			    callee_is(call->callee, callees[1]))
				mark_call(placing, number, call,
					  call + 1 < calls.items + calls.count ? call + 1 : NULL);
	}
	free(calls.items);
}

static void mark_calls(struct placing *placing)
{
	const struct phase_plan *plan = placing->plan;
	struct callee anchors[MOST_ANCHORS];
	symbol_list functions = { 0 };
	size_t count = 0;

	for (size_t number = 0; plan->rules[number].name; number++)
		for (size_t i = 0; i < 2 && plan->rules[number].callees[i]; i++)
			placing->callees[number][i] =
				find_callee(placing, plan->rules[number].callees[i]);
	for (; plan->anchors && plan->anchors[count] && count < MOST_ANCHORS; count++)
		anchors[count] = find_callee(placing, plan->anchors[count]);
	if (count)
		machine_list_callers(placing->binary, anchors, count, &functions);
	for (const char *const *name = plan->functions; *name; name++) {
		const struct symbol *function = find(placing, *name);

		if (function)
			vector_push(&functions, *function);
	}
	vector_for_each(&functions, function)
		mark_calls_in(placing, function);
	free(functions.items);
}

static uint64_t rules_that_start(const struct phase_plan *plan, enum phase_start start)
{
	uint64_t rules = 0;

	for (size_t number = 0; plan->rules[number].name; number++)
		rules |= (uint64_t)(plan->rules[number].start == start) << number;
	return rules;
}

/* Returns whether there is a job, and it can be followed from its root. */
static bool add_job(struct placing *placing)
{
	const struct phase_plan *plan = placing->plan;
	const struct symbol *job = find(placing, plan->job);
	bool is_handed_off = placing->build->found & rules_that_start(plan, PHASE_AT_JOB_HANDOFF);
	struct phase_site *site =
		job && is_handed_off ? add_function(placing, job, true, true) : NULL;

	if (!site)
		return false;
	site->before = rules_that_start(plan, PHASE_AT_JOB);
	placing->build->found |= site->before;
	return true;
}

static void forget_sites(struct phase_build *build)
{
	build->base.site_count = build->found = 0;
	memset(build->sites, 0, sizeof(build->sites));
}

bool phase_plan_place(const struct phase_plan *plan, const struct binary *binary,
		      struct phase_build *build, struct error *error)
{
	struct placing placing = { .plan = plan, .binary = binary, .build = build };
	bool has_root = false;

	binary_list_symbols(binary, "", &placing.symbols);
	mark_calls(&placing);

	bool has_job = plan->job && add_job(&placing);

	if (plan->job && !has_job)
		forget_sites(build);

	/* If nothing can end the first phase, it is no phase. */
	uint64_t first = build->found & ~rules_that_start(plan, PHASE_AROUND)
				 ? rules_that_start(plan, PHASE_AT_ENTRY)
				 : 0;

	build->found |= first;
	for (const struct phase_root *root = plan->roots; root->name; root++) {
		const struct symbol *function = find(&placing, root->symbol);
		struct phase_site *site =
			function ? add_function(&placing, function, false, !has_job) : NULL;

		if (!site)
			continue;
		site->root = root - plan->roots;
		site->before = first;
		has_root = true;
	}
	free(placing.symbols.items);
	return (has_root && !placing.overflowed) ||
	       fail(error, "its start-up has no safe place for probes, so that alone is left out");
}
