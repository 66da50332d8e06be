# The workloads, and the bundle that takes them to a GPU.

.PHONY: workloads
workloads: all ## Compare every case of test/workloads with NumPy, on each of TARGETS
	$(WITH_BUILD) HEDDLE_TARGETS=$(TARGETS) $(PYTHON) -m pytest -q -n $(JOBS) test/workloads

BUNDLE_NAME := heddle-gpu-bundle
BUNDLE = $(or $(BUNDLE_FOLDER),$(BUILD))/$(BUNDLE_NAME)
BUNDLED_SOURCES := $(wildcard samples/*.tile) test/harness.py test/targets.py test/accept test/bench test/peers \
    test/samples/cases.py test/stdlib/philox.py test/calibrate/__init__.py test/calibrate/driver.py

# The vendors' drivers ask for the last three libraries, which must come from the same C library as the rest.
.PHONY: gpu-bundle
gpu-bundle: all ## Pack the checks and timings for a machine that has a GPU and PyTorch, but no network or LLVM
	rm -rf $(BUNDLE)
	install -D -s -t $(BUNDLE)/build $(BUILD)/heddle
	install -D -s -t $(BUNDLE)/build/emu $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libamdhip64.so
	install -D test/bench/gpu/run $(BUNDLE)/run
	install -D test/bench/gpu/portable $(BUNDLE)/portable/heddle
	install -D -t $(BUNDLE)/portable/lib $$(ldd $(BUILD)/heddle | grep -o '/[^ ]*') \
	    $(foreach name,libdl.so.2 libpthread.so.0 librt.so.1,$$($(CC) -print-file-name=$(name)))
	ln -s ../../build/emu $(BUNDLE)/portable/lib/emu
	ln -s ../build/emu $(BUNDLE)/portable/emu
	tar -c --exclude=__pycache__ --exclude='test_*' $(BUNDLED_SOURCES) | tar -x --no-same-owner -C $(BUNDLE)
	tar -c -C $(dir $(BUNDLE)) --owner=0 --group=0 $(BUNDLE_NAME) | gzip -1 > $(BUNDLE).tar.gz
	@echo "On the other machine: tar -xf $(BUNDLE_NAME).tar.gz && $(BUNDLE_NAME)/run"
