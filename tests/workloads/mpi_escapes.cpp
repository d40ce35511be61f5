// Leaves MPI calls by way of an error handler: `throw`, `longjmp` or `switch` to another stack.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include "mpi_workload.h"

enum { ROUNDS = 3, NOBODY = 99 };

static const char *way = "";
static bool handled_error_fails;
static jmp_buf landing;
static ucontext_t in_handler, in_fiber;
static double data[8];

static void reduce(int count)
{
	expect(MPI_COMM_WORLD, "coll MPI_Allreduce op=allreduce dtype=float64 count=%d bytes=%d",
	       count, 8 * count);
	MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

// Its array leaves the return address of the abandoned call as it was.
__attribute__((noinline)) static void reduce_from_deeper(int count)
{
	char room[4096];

	asm volatile("" : : "r"(room) : "memory");
	reduce(count);
	asm volatile("" : : "r"(room) : "memory");
}

static void run_fiber()
{
	reduce(4);
}

static void on_error(MPI_Comm *, int *, ...)
{
	if (!strcmp(way, "throw"))
		throw 1;
	if (!strcmp(way, "longjmp"))
		longjmp(landing, 1);
	if (!strcmp(way, "switch"))
		swapcontext(&in_handler, &in_fiber);
}

__attribute__((noinline)) static void send_to_nobody()
{
	expect(MPI_COMM_WORLD,
	       "p2p MPI_Send op=send peer=%d tag=1 dtype=float64 count=1 bytes=8 %s", NOBODY,
	       strcmp(way, "switch") ? "timing=launch"
	       : handled_error_fails ? "failed=True"
				     : "");
	MPI_Send(data, 1, MPI_DOUBLE, NOBODY, 1, MPI_COMM_WORLD);
	asm volatile("");
}

static void escape(char *stack, size_t bytes)
{
	getcontext(&in_fiber);
	in_fiber.uc_stack = { stack, 0, bytes };
	in_fiber.uc_link = &in_handler;
	makecontext(&in_fiber, run_fiber, 0);
	try {
		if (!setjmp(landing))
			send_to_nobody();
	} catch (int) {
		return;
	}
}

int main(int count, char **arguments)
{
	static char below[1 << 19];
	char above[sizeof(below)];
	MPI_Errhandler handler;

	MPI_Init(&count, &arguments);
	open_account();
	MPI_Comm_create_errhandler(on_error, &handler);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
	handled_error_fails = MPI_Send(data, 1, MPI_DOUBLE, NOBODY, 1, MPI_COMM_WORLD);
	way = arguments[1];
	wait_at("start");
	for (int round = 0; round < ROUNDS; round++) {
		escape(round % 2 ? above : below, sizeof(below));
		reduce_from_deeper(2);
		reduce(3);
	}
	expect(MPI_COMM_NULL, "api MPI_Finalize");
	MPI_Finalize();
	return 0;
}
