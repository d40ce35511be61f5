// Loaded by sites_mpi.c. Two builds that differ in SPACE have their calls at the same offsets.
#include <mpi.h>

#include "sites.h"

#ifndef SPACE
#define SPACE first
#endif

namespace SPACE
{
template <typename T> __attribute__((noinline)) int exchange(T &value)
{
	return 1 + NOTED(MPI_Bcast, &value, sizeof(value), MPI_BYTE, 0, MPI_COMM_SELF);
}
} // namespace SPACE

extern "C" int run()
{
	double value = 0;

	return SPACE::exchange(value);
}
