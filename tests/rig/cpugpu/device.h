/* The simulated devices, as both CUDA and NVML must describe them. */
#ifndef CPUGPU_DEVICE_H
#define CPUGPU_DEVICE_H

#include <stdio.h>

#include "cpugpu.h"

#define DEVICE_NAME "cpugpu"
#define DEVICE_COMPUTE_MAJOR 8 /* predates NVLS, which is not simulated */

/* An unusual PCI domain, so that NCCL finds no real hardware there in sysfs. */
#define DEVICE_PCI_DOMAIN 0xc0de

static inline void device_bus_id(int device, char *text, size_t size)
{
	snprintf(text, size, "%04x:%02x:00.0", DEVICE_PCI_DOMAIN, device + 1);
}

/* Returns -1 if no device has this bus id. */
static inline int device_by_bus_id(const char *text)
{
	unsigned domain, bus;

	if (sscanf(text, "%x:%x", &domain, &bus) != 2 || domain != DEVICE_PCI_DOMAIN ||
	    bus > CPUGPU_DEVICES)
		return -1;
	return (int)bus - 1;
}

#endif
