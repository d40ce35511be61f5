# Builds the test rig into $(BUILD)/rig. Paths are relative to the repository's root.
BUILD ?= build

RIG        := tests/rig
RIG_OUT    := $(BUILD)/rig
RIG_CFLAGS := -std=gnu11 -D_GNU_SOURCE -O2 -g -pthread -Wall -Wextra -Werror
RIG_SHARED  = -shared -fPIC -Wl,-soname,$(@F)
RIG_NEARBY := -Wl,-rpath,'$$ORIGIN'

RIG_CPUGPU_HEADERS := $(wildcard $(RIG)/cpugpu/*.h)
RIG_CPUGPU_SOURCES := $(filter-out %/nvml.c,$(wildcard $(RIG)/cpugpu/*.c))

.PHONY: rig
rig: $(RIG_OUT)/nccl-job $(RIG_OUT)/libnccl-oracle.so $(RIG_OUT)/libnccl-net-declining.so \
	$(RIG_OUT)/cuda/libcuda.so.1

$(RIG_OUT)/libnvidia-ml.so.1: $(RIG)/cpugpu/nvml.c $(RIG_CPUGPU_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(RIG_CFLAGS) $(RIG_SHARED) -o $@ $<

# Depending on the NVML stand-in makes NCCL's dlopen() find it already loaded.
$(RIG_OUT)/libcpugpu.so: $(RIG_CPUGPU_SOURCES) $(RIG_CPUGPU_HEADERS) $(RIG_OUT)/libnvidia-ml.so.1
	$(CC) $(RIG_CFLAGS) $(RIG_SHARED) -fvisibility=hidden -o $@ $(filter %.c,$^) \
		-Wl,--no-as-needed $(RIG_OUT)/libnvidia-ml.so.1 $(RIG_NEARBY) -ldw -lelf -ldl

$(RIG_OUT)/nccl-job: $(wildcard $(RIG)/job/*.[ch]) $(RIG_OUT)/libcpugpu.so
	$(CC) $(RIG_CFLAGS) -o $@ $(filter %.c %.so,$^) $(RIG_NEARBY) -ldl

$(RIG_OUT)/libnccl-oracle.so: $(wildcard $(RIG)/oracle/*.[ch])
	@mkdir -p $(@D)
	$(CC) $(RIG_CFLAGS) $(RIG_SHARED) -o $@ $(filter %.c,$^)

$(RIG_OUT)/libnccl-net-declining.so: $(RIG)/net/declining.c
	@mkdir -p $(@D)
	$(CC) $(RIG_CFLAGS) $(RIG_SHARED) -o $@ $<

# In a directory of its own, so that only a job that asks for it finds a driver.
$(RIG_OUT)/cuda/libcuda.so.1: $(RIG)/cudart/cudart.c $(RIG_OUT)/libcpugpu.so
	@mkdir -p $(@D)
	$(CC) $(RIG_CFLAGS) $(RIG_SHARED) -o $@ $^ -Wl,-rpath,'$$ORIGIN/..' -ldl

# Not part of `rig`, as the demo needs no MPI.
$(RIG_OUT)/call-loop: tests/workloads/call_loop.c
	@mkdir -p $(@D)
	mpicc.mpich $(RIG_CFLAGS) -o $@ $<

test-programs: $(RIG_OUT)/call-loop
