/* MPI_X is an alias of PMPI_X, which is also what Fortran calls. So only the second is probed. */
#include "libs/mpi/build.h"

#include <stdio.h>
#include <string.h>

#include "libs/frames.h"
#include "libs/mpi/names.h"
#include "libs/mpi/state.h"

/* Open MPI 4 has its persistent collectives as an extension. */
static const struct symbol *find(const symbol_list *symbols, const char *name)
{
	const char *rest = name + strlen("MPI");

	vector_for_each(symbols, symbol) {
		const char *its_rest = symbol->name + strlen("PMPI");

		if (strcmp(its_rest + (*its_rest == 'X'), rest) == 0)
			return symbol;
	}
	return NULL;
}

static bool add_functions(const struct binary *binary, enum detail detail, struct build *build)
{
	symbol_list symbols = { 0 };
	bool fits = true;

	binary_list_symbols(binary, "PMPI", &symbols);
	for (uint16_t number = 0; fits && number < MPI_NUMBER(MPI_ROWS, 0, 0); number++) {
		const struct mpi_function *function = &mpi_functions[MPI_ROW(number)];
		enum detail least = function->polls ? DETAIL_STEP : DETAIL_COLL;

		if (MPI_FORM(number) >= function->forms || least > detail)
			continue;

		const struct symbol *symbol = find(&symbols, mpi_name(number));

		if (symbol)
			fits = frames_add_function(build, binary, symbol, number, least);
	}
	free(symbols.items);
	return fits && build->site_count;
}

bool mpi_examine(const struct binary *binary, enum detail detail, struct build *base,
		 struct error *error)
{
	struct mpi_build *build = (struct mpi_build *)base;

	base->detail = detail;
	snprintf(base->basis, sizeof(base->basis), "code");
	mpi_learn_layout(binary, build);
	mpi_add_landmarks(binary, base);
	if (build->layout.flavor == MPI_UNFAMILIAR)
		snprintf(
			base->limitation, sizeof(base->limitation),
			"is not laid out as Open MPI or MPICH is, so its calls have only names and "
			"times; use one of those for sizes and ranks");
	snprintf(base->note, sizeof(base->note), "%s",
		 detail < DETAIL_STEP ? "MPI's polling calls (Test, Iprobe, Win_flush and the "
					"like) were not traced, "
					"so time spent in them is missing and requests that they "
					"complete have no "
					"end; --detail step adds them"
				      : "An MPI request that no traced call completed has no end");
	return add_functions(binary, detail, base) ||
	       fail(error, "its MPI functions cannot be probed; use Open MPI or MPICH");
}
