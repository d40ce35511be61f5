# `make` builds build/commbpf. See README.md for the other targets.
BUILD   ?= build
ARCH    := $(shell uname -m)
CLANG   ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin"; command -v bpftool || echo bpftool)
CFLAGS  ?= -O2 -g
FUZZ_SECONDS ?= 60
# How far clang's analyzer follows each function. `make soak` has time for its default.
ANALYZER_NODES ?= 75000

# gcc copies a span with `rep movs`, which takes several times as long as memcpy().
TUNING     := $(shell $(CC) -mstringop-strategy=libcall -E - </dev/null >/dev/null 2>&1 && \
		echo -mstringop-strategy=libcall)
WARNINGS   := -Wall -Wextra -Werror
PLUGIN     := $(BUILD)/libnccl-profiler-commbpf.so
PLUGIN_FLAGS := -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -Iinclude $(WARNINGS)
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE -pthread -Iuser -Iinclude -isystem $(BUILD)/bpf $(WARNINGS) \
	      -DPLUGIN_PATH=\"$(PLUGIN)\"
BPF_FLAGS  := -target bpf -O2 -g $(WARNINGS) -Iinclude -Ivmlinux -DVMLINUX_H='"$(ARCH).h"' \
	      -idirafter /usr/include/$(ARCH)-linux-gnu
# libsupc++ has the demangler.
LIBRARIES  := -lbpf -ldw -lelf -lZydis -lyajl -lmicrohttpd -lncursesw -ltinfo -lsupc++ -lz -lm
# Debian's libdw.a needs the two decompressors.
STATIC_LIBRARIES := -lbpf -ldw -lelf -lyajl_s -lncursesw -ltinfo -lsupc++ -lz -llzma -lbz2 -lm
# Where the kernel randomises addresses most, clang 14's ASan crashes some starts of a PIE.
SANITIZED := BUILD=$(BUILD)/sanitized CC=$(CLANG) LDFLAGS=-no-pie CPPFLAGS=-DSANITIZED \
	     CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
WORKLOAD_FLAGS := -D_GNU_SOURCE -DMPICH_SKIP_MPICXX -isystem /usr/include/$(ARCH)-linux-gnu/mpich
QUIETLY   := --no-print-directory --silent -j$$(nproc)

BPF_SOURCES  := $(wildcard bpf/*.bpf.c)
SKELETONS    := $(BPF_SOURCES:%.bpf.c=$(BUILD)/%.skel.h)
USER_SOURCES := $(wildcard user/*/*.c user/libs/*/*.c user/target/$(ARCH)/*.c)
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_TESTS   := $(UNIT_SOURCES:%.c=$(BUILD)/%)
FUZZ_SOURCES := $(wildcard tests/fuzz/fuzz_*.c)
FUZZERS      := $(FUZZ_SOURCES:%.c=$(BUILD)/%)
FUZZ_SEED    := $(BUILD)/tests/fuzz/seed
ALL_BUT_MAIN := $(filter-out $(BUILD)/user/cli/main.o,$(USER_OBJECTS))

.PHONY: all static demo bench units fuzzers fuzz guests test test-programs test-matrix soak lint clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/commbpf

# It names no C library, so that it loads beside any. The job's own supplies what it calls.
$(PLUGIN): plugin/profiler.c include/nccl_conf.h
	@mkdir -p $(@D)
	gcc $(PLUGIN_FLAGS) -O2 -fPIC -fno-stack-protector -shared -nostdlib -s -o $@ $<

$(BUILD)/user/cli/plugin_file.o: $(PLUGIN)

$(BUILD)/commbpf: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES)

$(BUILD)/static/commbpf: $(USER_OBJECTS)
	@mkdir -p $(@D)
	zydis=$$(scripts/fetch-zydis) && httpd=$$(scripts/fetch-microhttpd) && \
		$(CC) $(CFLAGS) $(LDFLAGS) -static -pthread -o $@ $^ "$$zydis" "$$httpd" $(STATIC_LIBRARIES)

$(BUILD)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(TUNING) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h include/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@.debug $<
	$(BPFTOOL) gen object $@ $@.debug

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(UNIT_TESTS): %: %.o $(ALL_BUT_MAIN)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(LIBRARIES) -lcmocka

$(FUZZERS): %: %.o $(ALL_BUT_MAIN)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -pthread -o $@ $^ $(LIBRARIES)

$(FUZZ_SEED)_types.h: tests/fuzz/seed_types.py $(wildcard include/nccl_*.h user/libs/nccl/*.h)
	@mkdir -p $(@D)
	python3 $< > $@

# With no padding, most mutations land on something that is read.
$(FUZZ_SEED).so: tests/fuzz/seed.c $(FUZZ_SEED)_types.h
	gcc $(WARNINGS) -Iinclude -I$(@D) -O1 -g -fPIC -fvisibility=hidden -fno-var-tracking \
		-shared -nostdlib \
		-Wl,-z,noseparate-code,-z,norelro -o $@ $<

include tests/rig/rig.mk
-include packaging/packaging.mk
-include $(USER_OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(FUZZERS:=.d)

units: $(UNIT_TESTS)
fuzzers: $(FUZZERS) $(FUZZ_SEED).so

test-programs: all rig
	@$(MAKE) $(SANITIZED) all units fuzzers

static:
	@scripts/setup static
	@$(MAKE) $(QUIETLY) $(BUILD)/static/commbpf

demo:
	@scripts/setup demo
	@$(MAKE) $(QUIETLY) all rig
	@scripts/demo

bench:
	@scripts/setup bench
	@$(MAKE) $(QUIETLY) all rig $(RIG_OUT)/call-loop
	@scripts/bench $(ARGS)

fuzz:
	@scripts/setup test
	@$(MAKE) $(QUIETLY) all
	@$(MAKE) $(QUIETLY) $(SANITIZED) fuzzers
	@for name in $(FUZZ_SOURCES:tests/fuzz/fuzz_%.c=%); do \
		out=$(BUILD)/fuzz/$$name && mkdir -p $$out && printf 'fuzz_%s: ' $$name && \
		tests/fuzz/run $$name $$out -max_total_time=$(FUZZ_SECONDS) 2>$$out/log && \
		tail -n 1 $$out/log || { grep -v "^#[0-9]" $$out/log | tail -n 60; exit 1; }; \
	done

GUEST_PACKAGES := busybox-static linux-image-cloud-amd64 linux-image-6.12-cloud-amd64

guests: static
	@scripts/setup guests
	@mkdir -p $(BUILD)/guest
	@for package in $(GUEST_PACKAGES); do \
		unpacked=$$(scripts/fetch-guest $$package) && \
		ln -sfn "$$unpacked" $(BUILD)/guest/$$package || exit; \
	done

test-matrix: guests
soak: ANALYZER_NODES = 225000
soak: lint fuzz

test test-matrix soak:
	@scripts/setup test
	@$(MAKE) $(QUIETLY) test-programs
	@scripts/test $@ $(ARGS)

tidy = printf '%s\n' $(1) | xargs -P "$$(nproc)" -I {} clang-tidy --quiet {} -- $(2) \
	-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint:
	@scripts/setup lint
	@$(MAKE) $(QUIETLY) $(SKELETONS) $(FUZZ_SEED)_types.h
	@scripts/lint
	@$(call tidy,$(USER_SOURCES) $(UNIT_SOURCES) $(FUZZ_SOURCES) packaging/static/accounts.c,$(USER_FLAGS))
	@$(call tidy,tests/fuzz/seed.c,-Iinclude -isystem $(dir $(FUZZ_SEED)))
	@$(call tidy,plugin/profiler.c,$(PLUGIN_FLAGS))
	@$(call tidy,scripts/print-nccl-layout.c,$(USER_FLAGS))
	@$(call tidy,$(wildcard tests/workloads/*.c tests/workloads/*.cpp),$(WORKLOAD_FLAGS))
	@$(call tidy,$(BPF_SOURCES),$(BPF_FLAGS))
	@$(call tidy,$(wildcard $(RIG)/*/*.c),$(RIG_CFLAGS))

clean:
	rm -rf $(BUILD)
