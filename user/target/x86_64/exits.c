/*
 * A function is rarely one piece of code: its unlikely paths lie apart, and it may end by jumping
 * to another. Each piece's extent comes from the unwinding tables, never from guessing.
 */
#include "target/x86_64/epilogues.h"

enum { MOST_PIECES = 16 };

struct search {
	const struct binary *binary;
	struct symbol pieces[MOST_PIECES];
	size_t count;
	instruction_list code; /* of them all, in order of address */
};

static bool holds(const struct symbol *piece, uint64_t address)
{
	return address - piece->address < piece->size;
}

static bool is_searched(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->count; i++)
		if (holds(&search->pieces[i], address))
			return true;
	return false;
}

/* Returns false if the code there cannot be searched. */
static bool follow(struct search *search, uint64_t address)
{
	if (is_searched(search, address))
		return true;
	if (!address || search->count == MOST_PIECES ||
	    !binary_function_around(search->binary, address, &search->pieces[search->count]))
		return false;
	search->count++;
	return true;
}

static uint64_t destination(const struct binary *binary, const struct instruction *jump)
{
	if (jump->slot)
		return binary_slot_target(binary, jump->slot);
	return jump->target ? x86_past_stub(binary, jump->target) : 0;
}

/* A jump through a register is a switch's, unless the function has just given up its frame. */
bool x86_may_leave(const instruction_list *code, const struct instruction *jump)
{
	bool has_frame = false;

	if (jump->target || jump->slot)
		return !x86_landing(code, jump);
	for (const struct instruction *before = code->items; before < jump; before++) {
		if (before->moves_stack && !before->calls && !before->returns && jump - before <= 4)
			return true;
		has_frame |= before->moves_stack;
	}
	return !has_frame;
}

static bool search_piece(struct search *search, const struct symbol *piece, exit_site_list *sites)
{
	instruction_list code = x86_decode(piece);
	bool complete = code.count;

	vector_for_each(&code, instruction) {
		vector_push(&search->code, *instruction);
		if (instruction->returns)
			vector_push(sites, { instruction->address, .returns = true });
		if (!instruction->jumps || !x86_may_leave(&code, instruction) ||
		    follow(search, destination(search->binary, instruction)))
			continue;
		/* A probe on a conditional jump would fire whether or not it is taken. */
		if (instruction->falls_through)
			complete = false;
		else
			vector_push(sites, { instruction->address, .returns = false });
	}
	free(code.items);
	return complete;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct instruction *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

/* The caller frees the search's code. */
static bool search_all(struct search *search, exit_site_list *sites)
{
	bool complete = true;

	for (size_t i = 0; i < search->count; i++)
		complete &= search_piece(search, &search->pieces[i], sites);
	if (search->count > 1 && search->code.count)
		qsort(search->code.items, search->code.count, sizeof(*search->code.items),
		      compare_addresses);
	return complete;
}

bool machine_list_exits(const struct binary *binary, const struct symbol *function,
			exit_site_list *sites)
{
	struct search search = { binary, { *function }, .count = 1 };
	bool complete = search_all(&search, sites);

	free(search.code.items);
	return complete;
}

/*
 * A function that others jump to must have the same sites for each of them, or it would seem to
 * return twice. So its sites depend on no code but that which it reaches itself.
 */
static void list_returns_of_piece(const struct search *outer, const struct symbol *piece,
				  exit_site_list *sites)
{
	struct search own = { outer->binary, { *piece }, .count = 1 };
	exit_site_list plain = { 0 };
	bool is_function = true;

	search_all(&own, &plain);
	vector_for_each(&outer->code, jump)
		if (jump->jumps && jump->target != piece->address && holds(piece, jump->target))
			is_function &= is_searched(&own, jump->address);
	if (is_function && !is_searched(&own, outer->pieces[0].address))
		x86_list_early_exits(own.binary, piece, &own.code, sites);
	else
		vector_for_each(&plain, site)
			if (site->returns && holds(piece, site->address))
				vector_push(sites, *site);
	free(plain.items);
	free(own.code.items);
}

bool machine_list_early_exits(const struct binary *binary, const struct symbol *function,
			      uint64_t *entry, exit_site_list *sites)
{
	struct search search = { binary, { *function }, .count = 1 };
	exit_site_list plain = { 0 };
	bool complete = search_all(&search, &plain), returns[MOST_PIECES] = { false };

	*entry = x86_entry_site(&search.code, function, true);
	vector_for_each(&plain, site) {
		if (!site->returns)
			vector_push(sites, *site);
		for (size_t i = 0; i < search.count; i++)
			returns[i] |= site->returns && holds(&search.pieces[i], site->address);
	}
	if (returns[0])
		x86_list_early_exits(binary, function, &search.code, sites);
	for (size_t i = 1; i < search.count; i++)
		if (returns[i])
			list_returns_of_piece(&search, &search.pieces[i], sites);
	free(plain.items);
	free(search.code.items);
	return complete;
}

static void list_references(const struct binary *binary, const struct symbol *function, int depth,
			    address_list *addresses)
{
	instruction_list code = x86_decode(function);
	struct symbol callee;

	vector_for_each(&code, instruction) {
		if (instruction->reference)
			vector_push(addresses, instruction->reference);
		if (depth && instruction->calls &&
		    binary_function_around(binary, destination(binary, instruction), &callee))
			list_references(binary, &callee, depth - 1, addresses);
	}
	free(code.items);
}

void machine_list_references(const struct binary *binary, const struct symbol *function,
			     address_list *addresses)
{
	list_references(binary, function, 1, addresses);
}

void machine_list_linked_calls(const struct binary *binary, const struct symbol *caller,
			       uint64_t callee, address_list *sites)
{
	instruction_list code = x86_decode(caller);

	vector_for_each(&code, instruction)
		if ((instruction->calls || (instruction->jumps && !instruction->falls_through)) &&
		    !x86_landing(&code, instruction) && destination(binary, instruction) == callee)
			vector_push(sites, instruction->address);
	free(code.items);
}
