# `make` builds the compiler and the emulator into build/. `make help` lists the other chores.

BUILD ?= build
LLVM_CONFIG ?= llvm-config-22
CFLAGS ?= -O2 -g1

WARNINGS := -Wall -Wextra -Werror
LLVM_BIN := $(shell $(LLVM_CONFIG) --bindir 2>/dev/null)
LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir 2>/dev/null)
ALL_CPPFLAGS = -std=gnu17 -D_GNU_SOURCE -Iinclude -I$(BUILD)/gen -isystem $(LLVM_INCLUDE) $(CPPFLAGS)
ALL_CFLAGS = $(WARNINGS) -fPIC -fvisibility=hidden -ffp-contract=off $(CFLAGS)

objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(addsuffix /*.c,$(1)))))
embedded = $(patsubst %,$(BUILD)/gen/embed/%.inc,$(1))
SUPPORT_OBJECTS := $(call objects_in,src/support)

.DELETE_ON_ERROR:
.PHONY: all clean help
all: ## Build the compiler and the emulator

include $(sort $(wildcard mk/*.mk))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/gen/%.o: $(BUILD)/gen/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' Makefile mk/*.mk | sed 's/:.*## /\t/' | sort | expand -t 16

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
