/* In assembly, as all that matters is the first instruction. */
#include "target/machine.h"

__asm__(".pushsection .text\n"
	".globl machine_emulated_specimen, machine_stepped_specimen\n"
	"machine_emulated_specimen:\n"
	"	jmp 1f\n"
	"1:	ret\n"
	"machine_stepped_specimen:\n"
	"	ret\n"
	".popsection");
