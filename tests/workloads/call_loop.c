/*
 * The worst job for a tracer: nothing but the smallest MPI_Allreduce, on one rank or several.
 *
 * usage: call-loop [SECONDS]
 * It runs for that long. With no argument it runs as many calls as each line of stdin says. After
 * either, it prints the calls, and the nanoseconds of wall time and of its thread's CPU time.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long now_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static int reduce(int value)
{
	int result;

	MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	return result;
}

/* The ranks agree on the end through the value that they reduce. */
static void run(long most_calls, double seconds)
{
	long began_ns = now_ns(CLOCK_MONOTONIC), cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID),
	     calls = 0;

	for (int is_over = 0; !is_over && calls < most_calls; calls++)
		is_over = reduce(calls % 1024 == 0 &&
				 now_ns(CLOCK_MONOTONIC) - began_ns > seconds * 1e9);
	printf("%ld %ld %ld\n", calls, now_ns(CLOCK_MONOTONIC) - began_ns,
	       now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	char line[32];

	MPI_Init(&argc, &argv);
	puts("ready");
	fflush(stdout);
	if (argc > 1)
		run(__LONG_MAX__, strtod(argv[1], NULL));
	else
		while (fgets(line, sizeof(line), stdin))
			run(strtol(line, NULL, 10), 1e9);
	MPI_Finalize();
	return 0;
}
