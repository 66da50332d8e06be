// The GPUs that the emulator can be, and what they do when a block starts and ends.
#include "tensor_memory.h"

#include <string.h>

static void block_started(Block *block) {
    if (!block->vendor) block->vendor = NEW(&block->cluster->launch->arena, PtxBlock);
    ptx_reset_mbarriers(block);
    ptx_reset_warpgroups(block);
    ptx_block(block)->acquired_maps = (Map){0};
    ptx_block(block)->trigger = NULL;
}

static void block_finished(Warp *last) {
    ptx_check_signals_over(last);
    ptx_check_stores_over(last);
    ptx_check_warpgroups(last);
    tensor_memory_check_freed(last);
    ptx_check_someone_waited(last);
}

// The driver keeps the first KiB of each block's shared memory.
#define GPU(target, sm, shared_kib, threads, blocks, cluster) \
    {.name = (target),                                        \
     .version = (sm),                                         \
     .lanes = WARP_LANES,                                     \
     .banks = 32,                                             \
     .block_shared_bytes = (shared_kib) << 10,                \
     .unit_shared_bytes = ((shared_kib) + 1) << 10,           \
     .shared_step = 128,                                      \
     .reserved_shared_bytes = 1024,                           \
     .shared_base = 1024,                                     \
     .default_shared_bytes = 48 << 10,                        \
     .unit_threads = (threads),                               \
     .unit_blocks = (blocks),                                 \
     .unit_registers = 65536,                                 \
     .thread_registers = 255,                                 \
     .cluster_blocks = (cluster),                             \
     .timing = &ptx_timing,                                   \
     .block_started = block_started,                          \
     .block_finished = block_finished}

static const Gpu gpus[] = {
    GPU("sm_80", 80, 163, 2048, 32, 1),     GPU("sm_86", 86, 99, 1536, 16, 1),
    GPU("sm_89", 89, 99, 1536, 24, 1),      GPU("sm_90a", 90, 227, 2048, 32, 16),
    GPU("sm_100a", 100, 227, 2048, 32, 16), GPU("sm_103a", 103, 227, 2048, 32, 16),
    GPU("sm_120a", 120, 99, 1536, 24, 8),   GPU("sm_121a", 121, 99, 1536, 24, 8),
};

const Gpu *ptx_gpu(const char *target) {
    for (const Gpu *gpu = gpus; gpu < gpus + COUNT_OF(gpus); gpu++) {
        size_t stem = strcspn(gpu->name, "a");
        if (!strcmp(target, gpu->name) || (!strncmp(target, gpu->name, stem) && !target[stem])) return gpu;
    }
    return NULL;
}
