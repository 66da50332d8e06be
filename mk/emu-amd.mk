# The emulator as AMD's driver. It alone of the two reads LLVM IR.

HIP_OBJECTS = $(call objects_in,src/emu/amdgpu src/emu/hip)

all: $(BUILD)/emu/libamdhip64.so

# A private copy of the little that it needs of LLVM loads in a fraction of the shared library's time.
.SECONDEXPANSION:
$(BUILD)/emu/libamdhip64.so: $(HIP_OBJECTS) $$(EMU_CORE_OBJECTS) $(LINKED_IN)
	@mkdir -p $(@D)
	$(LINK_LIBRARY) -o $@ $^ $(call llvm_libs,irreader bitreader analysis target) $(call embedding,-ljansson) \
	    $(SYSTEM_LIBS)
