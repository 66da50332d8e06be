# The emulator as AMD's driver. It alone of the two reads LLVM IR.

HIP_OBJECTS = $(call objects_in,src/emu/amdgpu src/emu/hip)
HIP_LLVM_LIBS = $(shell $(LLVM_CONFIG) --link-static --ldflags --libs irreader bitreader analysis target)

all: $(BUILD)/emu/libamdhip64.so

# A private copy of the little that it needs of LLVM loads in a fraction of the shared library's time, and
# cannot clash with the program's own.
.SECONDEXPANSION:
$(BUILD)/emu/libamdhip64.so: $(HIP_OBJECTS) $$(EMU_CORE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINK_WITH_LLD) -shared -o $@ $^ $(HIP_LLVM_LIBS) \
	    -Wl,-soname,libamdhip64.so,--exclude-libs,ALL,-Bsymbolic \
	    -Wl,-Bstatic -lstdc++ -Wl,-Bdynamic -static-libgcc -ljansson -lz -lzstd -lm -lpthread
