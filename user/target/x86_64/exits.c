/*
 * A function is rarely one piece of code: its unlikely paths lie apart, and it may end by jumping
 * to another. Each piece's extent comes from the unwinding tables, never from guessing.
 */
#include "target/x86_64/instructions.h"

enum { MOST_PIECES = 16 };

struct search {
	const struct binary *binary;
	struct symbol pieces[MOST_PIECES];
	size_t count;
};

/* Returns false if the code there cannot be searched. */
static bool follow(struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->count; i++)
		if (address - search->pieces[i].address < search->pieces[i].size)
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
static bool may_leave(const instruction_list *code, const struct instruction *jump)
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
		if (instruction->returns)
			vector_push(sites, { instruction->address, .returns = true });
		if (!instruction->jumps || !may_leave(&code, instruction) ||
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

bool machine_list_exits(const struct binary *binary, const struct symbol *function,
			exit_site_list *sites)
{
	struct search search = { binary, { *function }, 1 };
	bool complete = true;

	for (size_t i = 0; i < search.count; i++)
		complete &= search_piece(&search, &search.pieces[i], sites);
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
