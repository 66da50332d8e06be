# The workloads, and the bundle that takes them to a GPU.

.PHONY: workloads
workloads: all ## Compare every case of test/workloads with NumPy, on each of TARGETS
	$(WITH_BUILD) HEDDLE_TARGETS=$(TARGETS) $(PYTHON) -m pytest -q -n $(JOBS) test/workloads

BUNDLE_NAME := heddle-gpu-bundle
BUNDLE = $(or $(BUNDLE_FOLDER),$(BUILD))/$(BUNDLE_NAME)
BUNDLED_SOURCES := $(wildcard samples/*.tile test/*.py) samples/llama test/accept test/bench test/calibrate \
    test/generator test/language test/llama test/peers test/workloads test/samples/cases.py test/stdlib/philox.py
# The vendors' drivers ask for the last three, which must come from the same C library as the others.
C_LIBRARY := libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1

.PHONY: gpu-bundle
gpu-bundle: all ## Pack the checks and timings for a machine that has a GPU, but no network or LLVM
	rm -rf $(BUNDLE)
	install -D test/bench/gpu/run $(BUNDLE)/run
	-git describe --always --dirty > $(BUNDLE)/commit
	install -m 644 docs/gpu.md $(BUNDLE)/README.md
	install -D test/bench/gpu/heddle $(BUNDLE)/build/heddle
	install -s $(BUILD)/heddle $(BUNDLE)/build/compiler
	install -D -s -t $(BUNDLE)/build/emu $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libamdhip64.so
	install -D -t $(BUNDLE)/build/lib $$(ldd $(BUILD)/heddle | grep -o '/[^ ]*')
	install -D -t $(BUNDLE)/build/libc $(foreach name,$(C_LIBRARY),$$($(CC) -print-file-name=$(name)))
	cd $(BUNDLE)/build/lib && rm -f $(C_LIBRARY) && mv ld-*.so.* ../libc && ln -s ../emu ../libc/emu
	tar -c --exclude=__pycache__ --exclude='test_*' $(BUNDLED_SOURCES) | tar -x --no-same-owner -C $(BUNDLE)
	tar -c -C $(dir $(BUNDLE)) --owner=0 --group=0 $(BUNDLE_NAME) | gzip -1 > $(BUNDLE).tar.gz
	@echo "On the other machine: tar -xf $(BUNDLE_NAME).tar.gz && $(BUNDLE_NAME)/run check"

TIMINGS ?= $(wildcard test/calibrate/timings/measured/*.jsonl)
.PHONY: gpu-timings
gpu-timings: all peers ## Set an estimate beside each timing that the bundle brought back, in TIMINGS
	$(WITH_PEERS) $(PYTHON) -m bench.gpu.kept $(TIMINGS)

REHEARSAL = PYTHON=$(PYTHON) PEERS=$(abspath $(PEERS)) $(BUNDLE)/run --rehearse=$(or $(TARGET),sm_90a) \
    --seconds=36000 --time-limit=300 -o $(BUILD)/rehearsal
.PHONY: gpu-rehearsal
gpu-rehearsal: gpu-bundle peers ## Run all of the bundle on the emulator as TARGET, with the peers' Triton
	rm -rf $(BUILD)/rehearsal
	$(REHEARSAL) check
	$(REHEARSAL) time
