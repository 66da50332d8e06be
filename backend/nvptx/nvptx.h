// What the files of the NVIDIA backend share.
#ifndef HEDDLE_BACKEND_NVPTX_H
#define HEDDLE_BACKEND_NVPTX_H

#include "../common/lower.h"

enum { WARP_SIZE = 32, GROUP_WARPS = 4, FIRST_WITH_TMA = 90, NVPTX_TARGET_COUNT = 6 };

extern const Target nvptx_targets[NVPTX_TARGET_COUNT];
extern const ScalarHooks nvptx_scalar_hooks;

#endif
