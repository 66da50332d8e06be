# `make` builds the compiler and the emulator into build/. `make help` lists the other chores.

BUILD ?= build
LLVM_CONFIG ?= llvm-config-22
RE2C ?= re2c
BISON ?= bison
CFLAGS ?= -O2 -g1

# Where `make setup` puts what the system's packages lack. Builds in other folders share it.
TOOLS ?= build
PYTHON ?= $(if $(wildcard $(TOOLS)/venv/bin/python),$(abspath $(TOOLS))/venv/bin/python,python3)
JOBS ?= $(shell nproc)

GOALS_AFTER_SETUP := $(if $(filter setup,$(MAKECMDGOALS)),$(filter-out setup,$(MAKECMDGOALS)))

.PHONY: setup
setup: ## Install what the build and the tests need and this computer lacks
	@bash tools/setup.sh $(TOOLS)

ifneq ($(GOALS_AFTER_SETUP),)
# The rules below ask the tools about themselves, so they are read anew once setup has installed them.
.PHONY: $(GOALS_AFTER_SETUP) after-setup
$(GOALS_AFTER_SETUP): after-setup ; @:
after-setup: setup
	+@$(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS)) all
	+@$(MAKE) --no-print-directory $(GOALS_AFTER_SETUP)
else

WARNINGS := -Wall -Wextra -Werror
LLVM_BIN := $(shell $(LLVM_CONFIG) --bindir 2>/dev/null)
LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir 2>/dev/null)
ALL_CPPFLAGS = -std=gnu17 -D_GNU_SOURCE -Iinclude -I$(BUILD)/gen -isystem $(LLVM_INCLUDE) $(CPPFLAGS)
ALL_CFLAGS = $(WARNINGS) -fPIC -fvisibility=hidden -ffp-contract=off $(CFLAGS)

objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(addsuffix /*.c,$(1)))))
embedded = $(patsubst %,$(BUILD)/gen/embed/%.inc,$(1))
WITH_BUILD = HEDDLE_BUILD=$(abspath $(BUILD)) OPENBLAS_NUM_THREADS=1
SUPPORT_OBJECTS := $(call objects_in,src/support)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean help
all: ## Build the compiler and the emulator

# CC may put a wrapper before the compiler, and options after it.
NEEDED := $(firstword $(CC)) $(filter-out -%,$(word 2,$(CC))) $(RE2C) $(BISON) $(LLVM_CONFIG)
MISSING := $(foreach tool,$(NEEDED),$(if $(shell command -v $(tool)),,$(tool))) \
    $(if $(LLVM_BIN),$(if $(wildcard $(LLVM_INCLUDE)/llvm-c/Core.h),,llvm-c/Core.h) $(if $(wildcard $(LLVM_BIN)/ld.lld),,ld.lld))
ifneq ($(and $(strip $(MISSING)),$(filter-out setup clean help,$(or $(MAKECMDGOALS),all))),)
$(error missing: $(strip $(MISSING)). On Debian or Ubuntu, `make setup` installs them)
endif
ifneq ($(wildcard $(TOOLS)/cuda/bin/ptxas),)
export CUDA_HOME ?= $(abspath $(TOOLS))/cuda
endif
export LLVM_CONFIG

include $(sort $(wildcard mk/*.mk))

# A depfile names its object through the variable, so it holds however the folder is spelled next time.
COMPILE = $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -MT '$$(BUILD)$(patsubst $(BUILD:./%=%)%,%,$@)' -c $< -o $@

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE)

$(BUILD)/obj/gen/%.o: $(BUILD)/gen/%.c
	@mkdir -p $(@D)
	$(COMPILE)

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' Makefile mk/*.mk | sed 's/:.*## /\t/' | sort | expand -t 18

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
endif
