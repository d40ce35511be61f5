/* A stand-in libnvidia-ml.so.1: devices with neither NVLink nor peer access. */
#include <stdint.h>

#include "device.h"
#include "util.h"

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, P2P_NOT_SUPPORTED = 5 };

int nvmlInit_v2(void)
{
	return OK;
}

int nvmlShutdown(void)
{
	return OK;
}

const char *nvmlErrorString(void)
{
	return "not simulated by cpugpu";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = CPUGPU_DEVICES;
	return OK;
}

/* A handle is the device's index plus one. */
int nvmlDeviceGetIndex(intptr_t handle, unsigned *index)
{
	*index = handle - 1;
	return OK;
}

int nvmlDeviceGetHandleByIndex(unsigned index, intptr_t *handle)
{
	*handle = index + 1;
	return index < CPUGPU_DEVICES ? OK : NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId(const char *bus_id, intptr_t *handle)
{
	return nvmlDeviceGetHandleByIndex(device_by_bus_id(bus_id), handle);
}

int nvmlDeviceGetName(UNUSED intptr_t handle, char *name, unsigned size)
{
	snprintf(name, size, DEVICE_NAME);
	return OK;
}

int nvmlDeviceGetCudaComputeCapability(UNUSED intptr_t handle, int *major, int *minor)
{
	*major = DEVICE_COMPUTE_MAJOR;
	*minor = 0;
	return OK;
}

int nvmlDeviceGetP2PStatus(UNUSED intptr_t a, UNUSED intptr_t b, UNUSED int capability, int *status)
{
	*status = P2P_NOT_SUPPORTED;
	return OK;
}

struct pci_info {
	char short_bus_id[16];
	unsigned domain, bus, device, device_and_vendor, subsystem;
	char bus_id[32];
};

int nvmlDeviceGetPciInfo_v3(intptr_t handle, struct pci_info *info)
{
	*info = (struct pci_info){ .domain = DEVICE_PCI_DOMAIN, .bus = handle };
	device_bus_id(handle - 1, info->short_bus_id, sizeof(info->short_bus_id));
	device_bus_id(handle - 1, info->bus_id, sizeof(info->bus_id));
	return OK;
}

int nvmlDeviceGetCurrPcieLinkGeneration(UNUSED intptr_t handle, unsigned *generation)
{
	*generation = 4;
	return OK;
}

int nvmlDeviceGetCurrPcieLinkWidth(UNUSED intptr_t handle, unsigned *lanes)
{
	*lanes = 16;
	return OK;
}

int nvmlDeviceGetNvLinkCapability(void)
{
	return NOT_SUPPORTED;
}

int nvmlDeviceGetFieldValues(void)
{
	return NOT_SUPPORTED;
}
