// The GPUs that the emulator can be, and how their LDS serves a wave.
#include "amdgpu.h"

#include <string.h>

// A unit has four SIMDs, each with 512 registers a lane and room for eight waves [CDNA 3.6.4]. But its 800
// scalar registers hold only six waves that take the most, 112 and the trap handler's 16.
#define CDNA(text, lds_banks, lds_bytes)     \
    {.name = text,                           \
     .lanes = WAVE_LANES,                    \
     .lockstep = true,                       \
     .banks = lds_banks,                     \
     .block_shared_bytes = lds_bytes,        \
     .unit_shared_bytes = lds_bytes,         \
     .default_shared_bytes = lds_bytes,      \
     .shared_step = (lds_bytes) / 128,       \
     .sure_warps = 6,                        \
     .unit_threads = 4 * 8 * WAVE_LANES,     \
     .unit_blocks = 16,                      \
     .unit_registers = 4 * 512 * WAVE_LANES, \
     .thread_registers = 512,                \
     .cluster_blocks = 1,                    \
     .timing = &amd_timing,                  \
     .launch_ended = amd_print_records}

static const AmdGpu gpus[] = {
    {CDNA("gfx90a", 32, 64 << 10), GFX90A, .elf_machine = 0x3F, .major = 9, .minor = 0},
    {CDNA("gfx942", 32, 64 << 10), GFX942, .elf_machine = 0x4C, .major = 9, .minor = 4},
    {CDNA("gfx950", 64, 160 << 10), GFX950, .elf_machine = 0x4F, .major = 9, .minor = 5},
};

const AmdGpu *amd_gpu(const char *name) {
    for (int i = 0; i < COUNT_OF(gpus); i++)
        if (strcmp(gpus[i].gpu.name, name) == 0) return &gpus[i];
    return NULL;
}

// The upper half of a wave is grouped like the lower.
#define HALVES(mask) (mask), (LaneMask)(mask) << 32

// The manuals give only the number of banks. The groups are those that Composable Kernel documents and that
// HipKittens measured; a wide read does not take neighbouring lanes together.
const Banking *amd_banking(Chip chip, int bytes, bool writes) {
    static const Banking by_32 = {32, {HALVES(0xFFFFFFFF)}};
    static const Banking by_16 = {32, {HALVES(0xFFFF), HALVES(0xFFFF0000)}};
    static const Banking by_8 = {32, {HALVES(0xFF), HALVES(0xFF00), HALVES(0xFF0000), HALVES(0xFF000000)}};
    static const Banking crossed = {
        32, {HALVES(0x00F0000F), HALVES(0x000F00F0), HALVES(0xF0000F00), HALVES(0x0F00F000)}};
    static const Banking wide_by_64 = {64, {~(LaneMask)0}};
    static const Banking wide_by_32 = {64, {HALVES(0xFFFFFFFF)}};
    static const Banking wide_crossed = {64, {HALVES(0x0FF0F00F), HALVES(0xF00F0FF0)}};
    bool wide = chip == GFX950 && !writes;
    if (bytes <= 4) return wide ? &wide_by_64 : &by_32;
    if (bytes <= 8) return wide ? &wide_by_32 : &by_16;
    return writes ? &by_8 : wide && bytes == 16 ? &wide_crossed : &crossed;
}
