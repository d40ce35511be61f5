/* The calls that code makes, as places for probes that fire only on that code's own path. */
#ifndef TARGET_MACHINE_CALLS_H
#define TARGET_MACHINE_CALLS_H

#include "target/machine.h"

/* Each is 0 if the function is not reached that way; all, if through a register. */
struct callee {
	uint64_t address; /* in this file */
	uint64_t slot;	  /* a pointer that the loader fills in */
	uint64_t other_slot;
};

static inline bool callee_is(struct callee called, struct callee function)
{
	return (called.address && called.address == function.address) ||
	       (called.slot &&
		(called.slot == function.slot || called.slot == function.other_slot));
}

struct call {
	uint64_t address;
	uint64_t after; /* the cheapest place that is passed just after it returns, or 0 */
	struct callee callee;
	bool follows; /* the code of the call before it in the list runs on to it */
};

typedef VECTOR(struct call) call_list;

/* Appends all of the function's calls by address, but no tail call. */
void machine_list_every_call(const struct binary *binary, const struct symbol *function,
			     call_list *calls);

/*
 * Appends the functions that seem to call one of these, which need no symbols. It goes by bytes
 * and not by instructions, so only machine_list_every_call() says where a probe may go.
 */
void machine_list_callers(const struct binary *binary, const struct callee *callees, size_t count,
			  symbol_list *callers);

/* Appends the emulated instructions with which the function saves registers as it starts. */
void machine_list_prologue(const struct symbol *function, address_list *sites);

#endif
