/* NCCL refuses these for their null communicator, but only after commbpf has seen them. */
#include "sites.h"

int ncclBcast(void *buffer, size_t count, int type, int root, void *comm, void *stream);
int ncclBroadcast(const void *input, void *output, size_t count, int type, int root, void *comm,
		  void *stream);

int main(void)
{
	NOTED(ncclBcast, NULL, 1, 0, 0, NULL, NULL);
	NOTED(ncclBroadcast, NULL, NULL, 1, 0, 0, NULL, NULL);
	return 0;
}
