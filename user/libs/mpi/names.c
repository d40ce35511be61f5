#include "libs/mpi/names.h"

#include <ctype.h>
#include <stdio.h>

static const struct {
	const char *name, *op;
} rows[] = {
#define X(name, op, ...) { #name, op },
	MPI_FUNCTIONS(X)
#undef X
};

const char *mpi_name(uint16_t number)
{
	static char names[MPI_NUMBER(MPI_ROWS, 0, 0)][40];
	const char *stem = rows[MPI_ROW(number)].name, *large = MPI_IS_LARGE(number) ? "_c" : "";
	char *name = names[number];

	if (*name)
		return name;
	if (MPI_FORM(number) == MPI_IMMEDIATE)
		snprintf(name, sizeof(*names), "MPI_%c%c%s%s",
			 mpi_functions[MPI_ROW(number)].kind == MPI_KIND_ONE_SIDED ? 'R' : 'I',
			 tolower(*stem), stem + 1, large);
	else
		snprintf(name, sizeof(*names), "MPI_%s%s%s", stem,
			 MPI_FORM(number) == MPI_PERSISTENT ? "_init" : "", large);
	return name;
}

const char *mpi_op(uint16_t number)
{
	return rows[MPI_ROW(number)].op;
}
