/* What reading a stack needs of the machine; each architecture's folder implements this. */
#ifndef TARGET_REGISTERS_H
#define TARGET_REGISTERS_H

#include "target/binary.h"

enum { MOST_REGISTERS = 32, MOST_ARGUMENTS = 12 };

/* As DWARF numbers them. */
struct registers {
	uint64_t values[MOST_REGISTERS];
	uint32_t known;
	uint64_t pc;
};

extern const unsigned machine_stack_register;
extern const uint32_t machine_preserved_registers; /* by a call */

/* Of a thread that is in a ptrace stop. */
bool machine_get_registers(pid_t tid, struct registers *registers);

/* Those to ask of a perf event's sample, which has a word for each. */
extern const uint64_t machine_sampled_registers;
struct registers machine_registers_of_sample(const uint64_t *words);

/* Where a function that begins by jumping to another goes, or 0. */
uint64_t machine_jump_target(const struct binary *binary, const struct symbol *function);

/* Where a function still has one of its arguments. */
struct argument_place {
	enum { NOWHERE, IN_REGISTER, ON_STACK } kind;
	int32_t at;    /* the register, or the distance from the frame's canonical address */
	uint8_t bytes; /* the low ones that are there */
};

/* Finds them as they are while the call that returns to this address is under way. */
void machine_place_arguments(const struct binary *binary, const struct symbol *function,
			     uint64_t return_address, struct argument_place places[MOST_ARGUMENTS]);

#endif
