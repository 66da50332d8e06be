# The workloads, and the bundle that takes them to a GPU.

.PHONY: workloads
workloads: all ## Compare every case of test/workloads with NumPy, on each of TARGETS
	$(WITH_BUILD) HEDDLE_TARGETS=$(TARGETS) $(PYTHON) -m pytest -q -n $(JOBS) test/workloads

BUNDLE_NAME := heddle-gpu-bundle
BUNDLE = $(or $(BUNDLE_FOLDER),$(BUILD))/$(BUNDLE_NAME)
BUNDLED_SOURCES := $(wildcard samples/*.tile test/*.py) samples/llama samples/serving samples/tensor_parallel samples/training \
    test/accept test/bench test/calibrate test/generator test/language test/llama test/peers test/workloads \
    test/samples/cases.py test/stdlib/philox.py
# What the Python package and its tests need beside PyTorch, for the other machine's version of Python.
BUNDLE_PYTHON ?= 3.12
BUNDLED_PACKAGES := $(TOOLS)/bundled/$(BUNDLE_PYTHON)

$(BUNDLED_PACKAGES)/installed:
	$(PYTHON) -m pip install -q --no-compile --upgrade --only-binary=:all: --python-version $(BUNDLE_PYTHON) \
	    --target $(@D) 'apache-tvm-ffi~=0.1.15' 'pytest~=9.0'
	touch $@

.SECONDEXPANSION:
.PHONY: gpu-bundle
gpu-bundle: all $$(BINDING) $(BUNDLED_PACKAGES)/installed ## Pack the checks and timings for a machine that has a GPU, but no network or LLVM
	rm -rf $(BUNDLE)
	install -D test/bench/gpu/run $(BUNDLE)/run
	-git describe --always --dirty > $(BUNDLE)/commit
	install -m 644 docs/gpu.md $(BUNDLE)/README.md
	install -D -s -t $(BUNDLE)/build $(BUILD)/heddle $(BUILD)/libheddle.so $(BINDING)
	install -D -s -t $(BUNDLE)/build/emu $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libamdhip64.so
	cp -R $(BUNDLED_PACKAGES) $(BUNDLE)/build/python
	install -D -m 644 -t $(BUNDLE)/build/python/heddle python/heddle/*.py
	cd $(BUNDLE)/build/python/heddle && ln -s ../.. bin && ln -s ../.. lib
	tar -c --exclude=__pycache__ --exclude='test_*' $(BUNDLED_SOURCES) | tar -x --no-same-owner -C $(BUNDLE)
	tar -c --exclude=__pycache__ pyproject.toml test/python | tar -x --no-same-owner -C $(BUNDLE)
	tar -c -C $(dir $(BUNDLE)) --owner=0 --group=0 $(BUNDLE_NAME) | gzip -1 > $(BUNDLE).tar.gz
	@echo "On the other machine: tar -xf $(BUNDLE_NAME).tar.gz && $(BUNDLE_NAME)/run check"

TIMINGS ?= $(wildcard test/calibrate/timings/measured/*.jsonl)
.PHONY: gpu-timings
gpu-timings: all peers ## Set an estimate beside each timing that the bundle brought back, in TIMINGS
	$(WITH_PEERS) $(PYTHON) -m bench.gpu.kept $(TIMINGS)

REHEARSAL = PYTHON=$(or $(1),$(PYTHON)) PEERS=$(abspath $(PEERS)) $(BUNDLE)/run --rehearse=$(or $(TARGET),sm_90a) \
    --seconds=36000 --time-limit=300 -o $(BUILD)/rehearsal
.PHONY: gpu-rehearsal
gpu-rehearsal: gpu-bundle peers ## Run all of the bundle on the emulator as TARGET, with the peers' Triton
	rm -rf $(BUILD)/rehearsal
	$(REHEARSAL) check
	$(REHEARSAL) time
	$(call REHEARSAL,$(TORCH_PYTHON)) python
