# The Python package. `make python` lays it out in $(BUILD)/python, as links; a wheel is a copy of that.

PACKAGE := $(BUILD)/python/heddle
FFI_INCLUDE = $(shell $(PYTHON) -c 'import importlib.util as u; print(*u.find_spec("tvm_ffi").submodule_search_locations)')/include

.PHONY: python
python: library $(PACKAGE)/bin/heddle $(PACKAGE)/lib/libheddle_ffi.so ## Build the Python package, for PYTHONPATH=build/python
	@find $(PACKAGE) -xtype l -delete
	@ln -sf $(abspath $(wildcard python/heddle/*.py python/heddle/py.typed)) $(PACKAGE)
	@mkdir -p $(PACKAGE)/lib/heddle/emu
	@ln -sfr $(BUILD)/libheddle.so $(PACKAGE)/lib
	@ln -sfr $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libamdhip64.so $(PACKAGE)/lib/heddle/emu

# This command runs the library's code, so the package holds LLVM only once.
$(PACKAGE)/bin/heddle: $(BUILD)/obj/src/cli/main/main.o | $(BUILD)/libheddle.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< -L$(BUILD) -lheddle -Wl,-rpath,'$$ORIGIN/../lib'

$(PACKAGE)/lib/libheddle_ffi.so: python/ffi.c include/heddle.h | $(BUILD)/libheddle.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -isystem $(FFI_INCLUDE) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $< -L$(BUILD) -lheddle \
	    -Wl,-rpath,'$$ORIGIN'
