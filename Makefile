# `make` builds build/commbpf. See README.md for the other targets.
BUILD   ?= build
ARCH    := $(shell uname -m)
CLANG   ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin"; command -v bpftool || echo bpftool)
CFLAGS  ?= -O2 -g

WARNINGS   := -Wall -Wextra -Werror
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -pthread -Iuser -Iinclude -isystem $(BUILD)/bpf $(WARNINGS)
BPF_FLAGS  := -target bpf -O2 -g $(WARNINGS) -Iinclude -Ivmlinux -DVMLINUX_H='"$(ARCH).h"' \
	      -idirafter /usr/include/$(ARCH)-linux-gnu
LIBRARIES  := -lbpf -ldw -lelf -lZydis -lyajl -lz -lm
# Debian's libdw.a needs the two decompressors.
STATIC_LIBRARIES := -lbpf -ldw -lelf -lyajl_s -lz -llzma -lbz2 -lm
# Where the kernel randomises addresses most, clang 14's ASan crashes some starts of a PIE.
SANITIZED := BUILD=$(BUILD)/sanitized CC=$(CLANG) LDFLAGS=-no-pie \
	     CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
QUIETLY   := --no-print-directory --silent -j$$(nproc)

BPF_SOURCES  := $(wildcard bpf/*.bpf.c)
SKELETONS    := $(BPF_SOURCES:%.bpf.c=$(BUILD)/%.skel.h)
USER_SOURCES := $(filter-out user/target/machine_%,$(wildcard user/*/*.c user/libs/*/*.c)) \
		user/target/machine_$(ARCH).c
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_TESTS   := $(UNIT_SOURCES:%.c=$(BUILD)/%)

.PHONY: all static demo units test test-programs test-matrix soak lint clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/commbpf

$(BUILD)/commbpf: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES)

$(BUILD)/static/commbpf: $(USER_OBJECTS)
	@mkdir -p $(@D)
	zydis=$$(scripts/fetch-zydis) && \
		$(CC) $(CFLAGS) $(LDFLAGS) -static -pthread -o $@ $^ "$$zydis" $(STATIC_LIBRARIES)

$(BUILD)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h include/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@.debug $<
	$(BPFTOOL) gen object $@ $@.debug

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(UNIT_TESTS): %: %.o $(filter-out $(BUILD)/user/cli/main.o,$(USER_OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES) -lcmocka

include tests/rig/rig.mk
-include $(USER_OBJECTS:.o=.d) $(UNIT_TESTS:=.d)

units: $(UNIT_TESTS)

test-programs: all rig
	@$(MAKE) $(SANITIZED) units

static:
	@scripts/setup static
	@$(MAKE) $(QUIETLY) $(BUILD)/static/commbpf

demo:
	@scripts/setup demo
	@$(MAKE) $(QUIETLY) all rig
	@scripts/demo

test test-matrix soak:
	@scripts/setup test
	@$(MAKE) $(QUIETLY) test-programs
	@scripts/test $@ $(ARGS)

tidy = printf '%s\n' $(1) | xargs -P "$$(nproc)" -I {} clang-tidy --quiet {} -- $(2) \
	-fno-caret-diagnostics

lint:
	@scripts/setup lint
	@$(MAKE) $(QUIETLY) $(SKELETONS)
	@scripts/lint
	@$(call tidy,$(USER_SOURCES) $(UNIT_SOURCES),$(USER_FLAGS))
	@$(call tidy,$(BPF_SOURCES),$(BPF_FLAGS))
	@$(call tidy,$(wildcard $(RIG)/*/*.c),$(RIG_CFLAGS))

clean:
	rm -rf $(BUILD)
