# The Python package. `make python` lays it out in $(BUILD)/python, as links. pyproject.toml packs it.

PACKAGE := $(BUILD)/python/heddle
# The Python that has PyTorch, from `make setup`.
export TORCH_PYTHON ?= $(abspath $(TOOLS))/torch/bin/python
WITH_PACKAGE = $(WITH_BUILD) PYTHONPATH=$(abspath $(BUILD))/python:$(CURDIR)/test
BINDING := $(BUILD)/libheddle_ffi.so
FFI_FOLDER = $(shell $(PYTHON) -c 'import importlib.util as u; print(*u.find_spec("tvm_ffi").submodule_search_locations)')

.PHONY: python package-binaries wheel test-pip
python: all $(BINDING) ## Build the Python package, for PYTHONPATH=build/python
	@mkdir -p $(PACKAGE)/bin $(PACKAGE)/lib
	@find $(PACKAGE) -xtype l -delete
	@ln -sf $(abspath $(wildcard python/heddle/*.py python/heddle/py.typed)) $(PACKAGE)
	@ln -sfr $(BUILD)/heddle $(PACKAGE)/bin
	@ln -sfr $(BUILD)/libheddle.so $(BINDING) $(PACKAGE)/lib

$(BINDING): python/ffi.c include/heddle.h $(LINKED_IN) | $(BUILD)/libheddle.so
	$(LINK_LIBRARY) $(ALL_CPPFLAGS) -isystem "$(FFI_FOLDER)/include" $(ALL_CFLAGS) -o $@ $< -L$(BUILD) -lheddle \
	    -Wl,-rpath,'$$ORIGIN'

# All of the package but its Python, under PREFIX.
package-binaries: install-binaries $(BINDING)
	install -s -m 644 -t "$(INSTALLED)/lib" $(BINDING)

wheel: all $(BINDING) ## Pack the Python package's wheel and source archive into build/dist
	HEDDLE_BUILD=$(abspath $(BUILD)) $(PYTHON) -m hatchling build -d $(DIST)

test-pip: wheel ## Install from the wheel, the source archive and a git URL, or ONLY some, and run the manual's Python
	$(WITH_BUILD) PYTHONPATH=$(CURDIR)/test $(PYTHON) -m install.from_source $(ONLY)
