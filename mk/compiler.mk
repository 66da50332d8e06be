# The compiler, $(BUILD)/heddle.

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

.SECONDEXPANSION:
all: $(BUILD)/heddle

$(BUILD)/heddle: $(BUILD)/obj/src/cli/main/main.o $$(COMPILER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINK_WITH_LLD) -no-pie -o $@ $^ $(LLVM_STATIC_LIBS) \
	    -Wl,-Bstatic -lstdc++ -Wl,-Bdynamic -static-libgcc $(FORMAT_LIBS) -lz -lzstd -lm -ldl -lpthread

LAUNCHER_TEXTS := $(call embedded,backend/host/runtime.h $(wildcard backend/host/templates/*))
$(call objects_in,backend/host) generated: $(LAUNCHER_TEXTS)
$(BUILD)/obj/src/library/options.o generated: $(call embedded,src/library/usage.txt)
