# The compiler, $(BUILD)/libheddle.so, and the command $(BUILD)/heddle, which only calls it.

# The parts that need no LLVM, which fuzzers and unit tests link too.
CORE_FOLDERS := src/support src/support/data src/ir src/front src/analysis src/tile \
    $(patsubst %/,%,$(wildcard src/sched/*/)) src/launch src/reference src/check src/driver src/explain
CORE_OBJECTS = $(call objects_in,$(CORE_FOLDERS)) $(FRONT_GENERATED_OBJECTS)
COMPILER_OBJECTS = $(CORE_OBJECTS) $(call objects_in,src/library src/cli $(wildcard backend/*))
# What src/support/data and the plan need for JSON and zip archives, and AMD's metadata for YAML and MessagePack.
FORMAT_LIBS := -ljansson -larchive -llzma -lz -lzstd -lyaml -lmsgpackc

# A static LLVM, of only these parts, starts in a fraction of the shared library's time.
LLVM_COMPONENTS := nvptxcodegen amdgpucodegen amdgpuasmparser passes irreader bitwriter
llvm_libs = $(shell $(LLVM_CONFIG) --link-static --ldflags --libs $(1)) -Wl,-Bstatic -lstdc++ -Wl,-Bdynamic \
    $(call embedding,-lz -lzstd)
COMPILER_LIBS = $(call llvm_libs,$(LLVM_COMPONENTS)) $(call embedding,$(FORMAT_LIBS)) $(SYSTEM_LIBS)

.SECONDEXPANSION:
all: $(BUILD)/heddle

# The build ID tells its saved code from another build's. Threads may outlive a dlclose, so it is never unloaded.
$(BUILD)/libheddle.so: $$(COMPILER_OBJECTS) $(LINKED_IN)
	$(LINK_LIBRARY) -Wl,--build-id,-z,nodelete -o $@ $^ $(COMPILER_LIBS)

$(BUILD)/heddle: $(BUILD)/obj/src/cli/main/main.o $(BUILD)/libheddle.so
	$(LINK) -o $@ $^ -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../lib'

LAUNCHER_TEXTS := $(call embedded,backend/host/runtime.h backend/host/arguments.h python/heddle/_arrays.py \
    $(wildcard backend/host/templates/*))
$(call objects_in,backend/host) generated: $(LAUNCHER_TEXTS)
$(BUILD)/obj/src/library/options.o generated: $(call embedded,src/library/usage.txt)
