/*
 * Moves patches and single elements of a Global Array, and writes to patches.RANK what each call
 * must send to each owner, going by the array's distribution alone: an op, the owner and the bytes.
 */
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { SIDE = 600, ROUNDS = 40, ELEMENTS = 50 };

static FILE *account;
static double buffer[SIDE * SIDE];

static void note_patch(int array, const char *op, const int *low, const int *high)
{
	for (int owner = 0; owner < GA_Nnodes(); owner++) {
		int first[2], last[2];
		long bytes = sizeof(double);

		NGA_Distribution(array, owner, first, last);
		for (int i = 0; i < 2; i++)
			bytes *= MAX(0, MIN(high[i], last[i]) - MAX(low[i], first[i]) + 1);
		if (bytes)
			fprintf(account, "%s %d %ld\n", op, owner, bytes);
	}
}

static void move_patch(int array, int longest)
{
	int low[2], high[2], width = SIDE;
	double scale = 2;
	ga_nbhdl_t handle;

	for (int i = 0; i < 2; i++) {
		int length = 1 + rand() % longest;

		low[i] = rand() % (SIDE - length + 1);
		high[i] = low[i] + length - 1;
	}
	NGA_Put(array, low, high, buffer, &width);
	note_patch(array, "put", low, high);
	NGA_Acc(array, low, high, buffer, &width, &scale);
	note_patch(array, "acc", low, high);
	NGA_Get(array, low, high, buffer, &width);
	note_patch(array, "get", low, high);
	NGA_NbGet(array, low, high, buffer, &width, &handle);
	NGA_NbWait(&handle);
	note_patch(array, "get", low, high);
}

static void move_elements(int array)
{
	int places[ELEMENTS][2], *list[ELEMENTS];

	for (int i = 0; i < ELEMENTS; i++) {
		places[i][0] = i * (SIDE / ELEMENTS);
		places[i][1] = rand() % SIDE;
		list[i] = places[i];
	}
	NGA_Scatter(array, buffer, list, ELEMENTS);
	NGA_Gather(array, buffer, list, ELEMENTS);
	for (int owner = 0; owner < GA_Nnodes(); owner++) {
		long bytes = 0;

		for (int i = 0; i < ELEMENTS; i++)
			bytes += NGA_Locate(array, places[i]) == owner ? sizeof(double) : 0;
		if (bytes)
			fprintf(account, "put %d %ld\nget %d %ld\n", owner, bytes, owner, bytes);
	}
}

int main(int argc, char **argv)
{
	char path[32];

	MPI_Init(&argc, &argv);
	GA_Initialize();
	MA_init(C_DBL, 1 << 20, 1 << 20);
	srand(1 + GA_Nodeid());
	sprintf(path, "patches.%d", GA_Nodeid());
	account = fopen(path, "w");

	int array = NGA_Create(C_DBL, 2, (int[]){ SIDE, SIDE }, "array", NULL);
	int counters = NGA_Create(C_LONG, 1, (int[]){ ROUNDS }, "counters", NULL);

	for (int round = 0; round < ROUNDS; round++) {
		move_patch(array, MIN(SIDE, 1 << round % 11));
		NGA_Read_inc(counters, &round, 1);
		fprintf(account, "rmw %d %zu\n", NGA_Locate(counters, &round), sizeof(long));
	}
	move_elements(array);
	GA_Sync();
	fclose(account);
	GA_Terminate();
	MPI_Finalize();
	return 0;
}
