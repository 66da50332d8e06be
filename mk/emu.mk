# The emulator. Each vendor's driver is a shared library over the same core.

EMU_CORE_OBJECTS = $(call objects_in,src/emu/core) $(SUPPORT_OBJECTS)

# Its inner loops run over lanes, and pay for every bit of vectorization.
$(BUILD)/obj/src/emu/%.o: ALL_CFLAGS += $(if $(findstring -O2,$(CFLAGS)),-O3) -fno-math-errno -fno-strict-aliasing

all: $(EMU_CORE_OBJECTS)
