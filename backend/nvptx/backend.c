// The NVIDIA backend's table of hooks.
#include "nvptx.h"

const Backend nvptx_backend = {
    .targets = nvptx_targets,
    .target_count = NVPTX_TARGET_COUNT,
    .scalar = &nvptx_scalar_hooks,
};
