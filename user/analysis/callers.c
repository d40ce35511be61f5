#include "analysis/callers.h"

#include <stdio.h>

#include "analysis/shares.h"
#include "model/site_table.h"
#include "util/text.h"

struct tally_key {
	struct {
		uint64_t process, id;
	} site;
	uint64_t comm; /* only if one was asked for */
};

struct tally {
	struct tally_key key;
	struct caller caller;
};

struct callers callers_new(void)
{
	return (struct callers){ .sites = site_table_new(), .tallies = TABLE_OF(struct tally_key) };
}

void callers_add_site(struct callers *callers, const struct trace_site *site)
{
	site_table_add(&callers->sites, site);
}

/* A call through a pointer can reach several functions, and then has no one name. */
static void name_function(struct caller *caller, const char *name)
{
	char text[CALLER_NAME_BYTES];

	text_copy(text, sizeof(text), name, strlen(name));
	if (caller->calls && strcmp(caller->function, text) != 0)
		snprintf(text, sizeof(text), "several");
	memcpy(caller->function, text, sizeof(text));
}

void callers_add_span(struct callers *callers, const struct selection *selection,
		      const struct span *span)
{
	bool is_call = !span_has(span, SPAN_CALL);

	/* One library's calls within another's are not the program's. */
	if (!span_has(span, SPAN_SITE) || (is_call && span_has(span, SPAN_PARENT)) ||
	    span_is_setup(span))
		return;

	struct tally_key key = { { span->process, span->numbers[SPAN_SITE] },
				 selection->comm ? span_get(span, SPAN_COMM) : 0 };
	struct tally *tally = table_obtain(&callers->tallies, &key, sizeof(*tally));
	struct caller *caller = &tally->caller;

	tally->key = key;
	if (!*caller->lib)
		snprintf(caller->lib, sizeof(caller->lib), "%s", span->words[SPAN_LIB] ?: "");
	if (is_call && (!caller->calls || strcmp(caller->function, span->name) != 0))
		name_function(caller, span->name);
	caller->calls += is_call;
	if (span_has(span, SPAN_POST_NS) || (span->words[SPAN_TIMING] && span_is_timed(span))) {
		caller->timed++;
		caller->time_ns += span_busy_ns(span);
	}
}

/* A compiler can make several calls of one line. */
static int compare_places(const void *left, const void *right)
{
	const struct caller *one = left, *other = right;
	const struct trace_site *a = one->site, *b = other->site;

	return strcmp(a->object, b->object) ?: strcmp(a->file, b->file) ?: COMPARE(a->line, b->line)
	       ?: strcmp(a->symbol, b->symbol) ?: strcmp(one->function, other->function)
	       ?: (a->line == UNKNOWN ? COMPARE(a->offset, b->offset) : 0);
}

static void merge_caller(void *into, const void *from)
{
	struct caller *sum = into;
	const struct caller *more = from;

	sum->calls += more->calls;
	sum->timed += more->timed;
	sum->time_ns += more->time_ns;
}

static int compare_costs(const void *left, const void *right)
{
	const struct caller *a = left, *b = right;

	return COMPARE(b->time_ns, a->time_ns) ?: COMPARE(b->calls, a->calls) ?: compare_places(a, b);
}

void callers_finish(struct callers *callers, const struct selection *selection,
		    struct members *members)
{
	struct tally *tally;

	table_for_each(&callers->tallies, tally) {
		uint64_t comm = tally->key.comm;

		tally->caller.site = site_table_get(&callers->sites, tally->key.site.process,
						    tally->key.site.id);
		if (tally->caller.site && tally->caller.calls &&
		    selection_has_comm(selection, comm, members_of(members, comm)))
			vector_push(&callers->rows, tally->caller);
	}
	vector_merge(&callers->rows, compare_places, merge_caller);
	vector_sort(&callers->rows, compare_costs);
}

void callers_free(struct callers *callers)
{
	site_table_free(&callers->sites);
	table_clear(&callers->tallies, free);
	free(callers->rows.items);
}
