/*
 * ARMCI's interface. Debian's header describes ARMCI-MPI, and no package has one for ComEx. Its
 * functions are the same, so only the types and constants that differ are replaced.
 */
#ifndef WORKLOADS_ARMCI_API_H
#define WORKLOADS_ARMCI_API_H

#include <armci.h>
#include <message.h>

#ifdef COMEX
struct descriptor {
	void **src_ptr_array, **dst_ptr_array;
	int ptr_array_len, bytes;
};

enum { ADD_INTS = 37, SWAP_INT = 10, SWAP_LONG, FETCH_ADD_INT, FETCH_ADD_LONG };

#define ARMCI_INIT_HANDLE(handle) (*(handle) = (armci_hdl_t){ 0 })

void ARMCI_GroupFence(ARMCI_Group *group);
int armci_notify_wait(int proc, int *value);

typedef struct descriptor descriptor;
#else
enum {
	ADD_INTS = ARMCI_ACC_INT,
	SWAP_INT = ARMCI_SWAP,
	SWAP_LONG = ARMCI_SWAP_LONG,
	FETCH_ADD_INT = ARMCI_FETCH_AND_ADD,
	FETCH_ADD_LONG = ARMCI_FETCH_AND_ADD_LONG
};

typedef armci_giov_t descriptor;
#endif

#endif
