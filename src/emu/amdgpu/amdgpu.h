// AMD's GPUs, and their modules: AMDGPU LLVM IR, decoded to the core's instructions.
#ifndef HEDDLE_EMU_AMDGPU_H
#define HEDDLE_EMU_AMDGPU_H

#include "../timing/action.h"

typedef enum { GFX90A = 1, GFX942 = 2, GFX950 = 4, ALL_CHIPS = GFX90A | GFX942 | GFX950 } Chip;

enum { WAVE_LANES = 64, USUAL_ROCM = DRIVER_VERSION(6, 4) };

typedef struct AmdGpu {
    Gpu gpu;
    Chip chip;
    int elf_machine; // the low byte of a code object's flags
    int major, minor;
} AmdGpu;

const AmdGpu *amd_gpu(const char *name); // NULL if there is none
extern const Timing amd_timing;
const Banking *amd_banking(Chip chip, int bytes, bool writes);

typedef enum { IMAGE_LOADED, IMAGE_INVALID, IMAGE_FOR_OTHER_GPU } ImageStatus;

// Takes IR as text, a code object with a .llvmbc section, or a bundle of those. `bytes` is SIZE_MAX if only
// the image itself can tell. Standard error says why an image is refused.
ImageStatus amd_load(Module *module, const AmdGpu *gpu, const char *image, size_t bytes);

typedef struct Printer {
    uint64_t buffer;
    Map formats; // text, by hash
} Printer;

void amd_print_records(struct Launch *launch);

#endif
