// Fuzzes the emulator's reader of PTX. A kernel that it accepts, and that has no loop, must also run to its
// end or to a report.
#include "../../src/emu/ptx/ptx.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    BLOCKS = 2,
    THREADS = 128,
    TENSOR_BYTES = 4096,
    MOST_INSTRUCTIONS = 2000,
    MOST_SLOTS = 4096,
    MOST_LOCAL_BYTES = 4096
};

static bool ends_soon(const Kernel *kernel) {
    for (int pc = 0; pc < kernel->code.count; pc++)
        if (kernel->code.items[pc].flags & INST_BRANCH && kernel->code.items[pc].target <= pc) return false;
    return kernel->code.count <= MOST_INSTRUCTIONS && kernel->slot_count <= MOST_SLOTS &&
           kernel->local_bytes <= MOST_LOCAL_BYTES;
}

// Every parameter is the address of one tensor.
static void run(const Kernel *kernel, Arena *arena) {
    LaunchShape shape = {.grid = {BLOCKS, 1, 1}, .block = {THREADS, 1, 1}, .cluster = {BLOCKS, 1, 1}};
    uint64_t tensor;
    if (emu_check_shape(kernel, &shape) || emu_allocate(TENSOR_BYTES, false, &tensor)) return;
    memset(emu_find_region(tensor)->defined, 0xFF, TENSOR_BYTES / 2);
    int words = kernel->param_bytes / (int)sizeof tensor + 1;
    uint64_t *params = NEW_ARRAY(arena, uint64_t, words);
    for (int i = 0; i < words; i++) params[i] = tensor;
    emu_run(kernel, &shape, params);
    emu_free(tensor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    const char *text = arena_strndup(&arena, (const char *)data, size);
    const Gpu *gpu = ptx_gpu(strstr(text, "sm_100") ? "sm_100a" : "sm_90a");
    Module *module;
    char message[400];
    if (ptx_load(gpu, text, &module, message, sizeof message) == STATUS_OK) {
        VEC_EACH(kernel, &module->kernels)
            if (ends_soon(*kernel)) run(*kernel, &arena);
        emu_free_module(module);
    }
    arena_free(&arena);
    return 0;
}
