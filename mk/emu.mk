# The emulator. Each vendor's driver is a shared library over the same core.

EMU_CORE_OBJECTS = $(call objects_in,src/emu/core src/emu/timing) $(SUPPORT_OBJECTS)
PTX_GRAMMAR_OBJECTS = $(BUILD)/obj/gen/ptx_lexer.o $(BUILD)/obj/gen/ptx_parser.o
PTX_OBJECTS = $(call objects_in,src/emu/ptx) $(PTX_GRAMMAR_OBJECTS) $(EMU_CORE_OBJECTS)
FUZZ_OBJECTS_ptx = $(PTX_OBJECTS)

all: $(BUILD)/emu/libcuda.so.1 $(BUILD)/emu/libcuda.so

# Its inner loops run over lanes, and pay for every bit of vectorization.
$(BUILD)/obj/src/emu/%.o: ALL_CFLAGS += $(if $(findstring -O2,$(CFLAGS)),-O3) -fno-math-errno -fno-strict-aliasing

$(BUILD)/gen/ptx_lexer.c: grammar/ptx_lexer.re
	@mkdir -p $(@D)
	re2c -W -Werror --no-generation-date -o $@ $<

$(BUILD)/gen/ptx_parser.c $(BUILD)/gen/ptx_parser.h &: grammar/ptx_parser.y
	@mkdir -p $(@D)
	bison -Wall -Werror --defines=$(BUILD)/gen/ptx_parser.h -o $(BUILD)/gen/ptx_parser.c $<

$(PTX_GRAMMAR_OBJECTS): ALL_CPPFLAGS += -Isrc
$(PTX_GRAMMAR_OBJECTS): WARNINGS += -Wno-unused-but-set-variable
$(PTX_GRAMMAR_OBJECTS): $(BUILD)/gen/ptx_parser.h

$(BUILD)/emu/libcuda.so.1: $(call objects_in,src/emu/cuda) $(PTX_OBJECTS) $(LINKED_IN)
	@mkdir -p $(@D)
	$(LINK_LIBRARY) -o $@ $^ $(call embedding,-ljansson) $(SYSTEM_LIBS)

# For linking with -lcuda.
$(BUILD)/emu/libcuda.so: | $(BUILD)/emu/libcuda.so.1
	ln -sf libcuda.so.1 $@
