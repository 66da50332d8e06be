# Rules for GNU make that turn NAME.tile into a launcher. With this file included,
#
#     app: app.o gemm.o
#     app.o: gemm.h
#
# builds gemm.c and gemm.h from gemm.tile, and `make gemm.py` builds the Python wrapper and its library.
# An edit of an imported file rebuilds what imports it.

HEDDLE ?= $(or $(abspath $(wildcard $(HEDDLE_MK_FOLDER)../bin/heddle)),heddle)
HEDDLE_MK_FOLDER := $(dir $(lastword $(MAKEFILE_LIST)))
HEDDLE_TARGETS ?= sm_90a
HEDDLE_FLAGS ?=
HEDDLE_LIBS := -ldl -lpthread

HEDDLE_GOAL := $(.DEFAULT_GOAL)
HEDDLE_COMPILE = $(HEDDLE) $< -t $(HEDDLE_TARGETS) $(HEDDLE_FLAGS)

%.c %.h: %.tile
	$(HEDDLE_COMPILE) -o $*.c -o $*.h -MD -MP -MF $*.tile.d

%.py: %.tile lib%.so
	$(HEDDLE_COMPILE) -o $@

lib%.so: %.c
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LDFLAGS) $(HEDDLE_LIBS)

define HEDDLE_SINGLE_OUTPUT
%.$(1): %.tile
	$$(HEDDLE_COMPILE) -o $$@ -MD -MP -MF $$@.tile.d
endef
$(foreach kind,ptx cubin fatbin hsaco json,$(eval $(call HEDDLE_SINGLE_OUTPUT,$(kind))))

.PRECIOUS: %.c %.h lib%.so

include $(shell find . -name '*.tile.d')
.DEFAULT_GOAL := $(HEDDLE_GOAL)
