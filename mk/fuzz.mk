# Fuzzers. Each test/fuzz/NAME.c becomes $(FUZZ_BUILD)/fuzz/NAME, under libFuzzer, ASan and UBSan. It links
# FUZZ_OBJECTS_NAME (by default the compiler's core) and FUZZ_LIBS_NAME, and starts from test/fuzz/corpus/NAME and
# the folders in FUZZ_SEEDS_NAME.

FUZZERS := $(basename $(notdir $(wildcard test/fuzz/*.c)))
FUZZ_BUILD ?= $(BUILD)/fuzzing
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS := -O1 -g1 -ffunction-sections -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_MAKE = $(MAKE) --no-print-directory BUILD=$(FUZZ_BUILD) CC="$(filter ccache,$(CC)) $(LLVM_BIN)/clang" \
    CFLAGS="$(FUZZ_CFLAGS)"

FUZZ_OBJECTS_arrays = $(call objects_in,src/support src/support/data)
FUZZ_OBJECTS_ir = $(call objects_in,src/support src/ir)
FUZZ_OBJECTS_source = $(call objects_in,src/support src/ir src/front) $(FRONT_GENERATED_OBJECTS)
FUZZ_SEEDS_ir = test/lit/checker/Inputs
FUZZ_SEEDS_source = samples test/accept/programs test/workloads/programs test/lit/front

FUZZER_OBJECTS = $(BUILD)/obj/test/fuzz/%.o $$(or $$(FUZZ_OBJECTS_$$*),$$(CORE_OBJECTS))

.SECONDEXPANSION:
$(FUZZERS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: $(FUZZER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LINK_WITH_LLD) -o $@ $^ $(FUZZ_LIBS_$*) $(FORMAT_LIBS) -lm -ldl -lpthread

# The same without libFuzzer, for the tests to replay the corpus with.
test: $(FUZZERS:%=$(BUILD)/replay/%)
$(FUZZERS:%=$(BUILD)/replay/%): $(BUILD)/replay/%: $(BUILD)/obj/test/fuzz/replay/main.o $(FUZZER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(FUZZ_LIBS_$*) $(FORMAT_LIBS) -lm -ldl -lpthread

.PHONY: fuzz
fuzz: $(FUZZERS:%=fuzz-%) ## Run each fuzzer for FUZZ_SECONDS; `make fuzz-NAME` runs one

# New inputs and crashes land in the build folder; copy the few worth keeping to test/fuzz/corpus.
fuzz-%:
	+$(FUZZ_MAKE) $(FUZZ_BUILD)/fuzz/$*
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 -close_fd_mask=3 \
	    -artifact_prefix=$(FUZZ_BUILD)/$*- $(addprefix -dict=,$(wildcard test/fuzz/$*.dict)) $(FUZZ_FLAGS) \
	    $(FUZZ_BUILD)/corpus/$* $(wildcard test/fuzz/corpus/$*) $(FUZZ_SEEDS_$*)
