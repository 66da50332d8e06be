# The compiler: the command $(BUILD)/heddle, and the same code as $(BUILD)/libheddle.so.

# The parts that need no LLVM, which fuzzers and unit tests link too.
CORE_FOLDERS := src/support src/support/data src/ir src/front src/analysis src/tile \
    $(patsubst %/,%,$(wildcard src/sched/*/)) src/launch src/reference src/check src/driver src/explain
CORE_OBJECTS = $(call objects_in,$(CORE_FOLDERS)) $(FRONT_GENERATED_OBJECTS)
COMPILER_OBJECTS = $(CORE_OBJECTS) $(call objects_in,src/library src/cli $(wildcard backend/*))
# What src/support/data and the plan need for JSON and zip archives, and AMD's metadata for YAML and MessagePack.
FORMAT_LIBS := -ljansson -lzip -lyaml -lmsgpackc

# A static LLVM in a binary that needs no relocation starts in a fraction of the shared library's time.
LLVM_COMPONENTS := nvptxcodegen amdgpucodegen amdgpuasmparser passes irreader bitwriter
LLVM_STATIC_LIBS = $(shell $(LLVM_CONFIG) --link-static --ldflags --libs $(LLVM_COMPONENTS))
LINK_WITH_LLD = -B$(LLVM_BIN) -fuse-ld=lld -Wl,--gc-sections,--as-needed

COMPILER_LIBS = $(LLVM_STATIC_LIBS) -Wl,-Bstatic -lstdc++ -Wl,-Bdynamic -static-libgcc $(FORMAT_LIBS) \
    -lz -lzstd -lm -ldl -lpthread
MAIN_OBJECT := $(BUILD)/obj/src/cli/main/main.o

.SECONDEXPANSION:
all: $(BUILD)/heddle

$(BUILD)/heddle: $(MAIN_OBJECT) $$(COMPILER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINK_WITH_LLD) -no-pie -o $@ $^ $(COMPILER_LIBS)

# Its LLVM is private, and so cannot clash with the program's own. The build ID tells its saved code from another
# build's. Threads may outlive a dlclose, so it is never unloaded.
.PHONY: library
library: all $(BUILD)/libheddle.so ## Build the compiler as a C library
$(BUILD)/libheddle.so: $$(COMPILER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINK_WITH_LLD) -shared -o $@ $^ $(COMPILER_LIBS) \
	    -Wl,-soname,libheddle.so,--exclude-libs,ALL,-Bsymbolic,--build-id,-z,nodelete

LAUNCHER_TEXTS := $(call embedded,backend/host/runtime.h backend/host/arguments.h python/heddle/_arrays.py \
    $(wildcard backend/host/templates/*))
$(call objects_in,backend/host) generated: $(LAUNCHER_TEXTS)
$(BUILD)/obj/src/library/options.o generated: $(call embedded,src/library/usage.txt)
