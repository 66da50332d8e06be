// Launches, and how many of their blocks fit on the device.
#include "driver.h"

#include <string.h>

typedef struct LaunchAttribute {
    int id;
    _Alignas(8) uint32_t value[16];
} LaunchAttribute;

typedef struct LaunchConfig {
    uint32_t grid[3], block[3], dynamic_bytes;
    Stream *stream;
    const LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

// The other attributes only tune scheduling and caches.
static LaunchShape shape_of(const LaunchConfig *config) {
    enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4, PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    LaunchShape shape = {.dynamic_bytes = config->dynamic_bytes};
    memcpy(shape.grid, config->grid, sizeof shape.grid);
    memcpy(shape.block, config->block, sizeof shape.block);
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++) {
        const LaunchAttribute *attribute = &config->attributes[i];
        if (attribute->id == COOPERATIVE) shape.cooperative = attribute->value[0];
        if (attribute->id == CLUSTER_DIMENSION) memcpy(shape.cluster, attribute->value, sizeof shape.cluster);
        if (attribute->id == PROGRAMMATIC_STREAM_SERIALIZATION) shape.dependent = attribute->value[0];
    }
    return shape;
}

static Result launch(const Kernel *kernel, LaunchShape shape, Stream *stream, void **params, void **extra) {
    enum { LAUNCH_PARAM_END = 0 };
    ENTER(NEEDS_CONTEXT, true);
    return cuda_result(
        emu_enqueue_launch(emu_named_stream(stream), kernel, shape, params, extra, LAUNCH_PARAM_END));
}

API cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned dynamic_bytes, Stream *stream, void **params,
                   void **extra) {
    LaunchShape shape = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, .dynamic_bytes = dynamic_bytes};
    return launch(kernel, shape, stream, params, extra);
}

API cuLaunchCooperativeKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                              unsigned block_x, unsigned block_y, unsigned block_z, unsigned dynamic_bytes,
                              Stream *stream, void **params) {
    LaunchShape shape = {{grid_x, grid_y, grid_z},
                         {block_x, block_y, block_z},
                         .dynamic_bytes = dynamic_bytes,
                         .cooperative = true};
    return launch(kernel, shape, stream, params, NULL);
}

API cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **params, void **extra) {
    return config ? launch(kernel, shape_of(config), config->stream, params, extra)
                  : CUDA_ERROR_INVALID_VALUE;
}

// ---- Occupancy

API cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel *kernel, int threads,
                                                size_t dynamic_bytes) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, blocks && threads > 0);
    *blocks = emu_blocks_per_unit(kernel, threads, dynamic_bytes);
    return CUDA_SUCCESS;
}

API cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, Kernel *kernel, int threads,
                                                         size_t dynamic_bytes, unsigned flags UNUSED) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, dynamic_bytes);
}

API cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Kernel *kernel, size_t (*bytes_for)(int),
                                     size_t dynamic_bytes, int most_threads) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, blocks && threads && most_threads >= 0);
    int limit = (int)min_of(most_threads ? most_threads : INT32_MAX,
                            kernel->max_threads ? kernel->max_threads : MAX_BLOCK_THREADS);
    *blocks = *threads = 0;
    for (int size = limit; size > 0; size = (size - 1) / kernel->gpu->lanes * kernel->gpu->lanes) {
        int fitting =
            emu_units() * emu_blocks_per_unit(kernel, size, bytes_for ? bytes_for(size) : dynamic_bytes);
        if (fitting * size <= *blocks * *threads) continue;
        *blocks = fitting;
        *threads = size;
    }
    return CUDA_SUCCESS;
}

API cuOccupancyMaxActiveClusters(int *clusters, Kernel *kernel, const LaunchConfig *config) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, clusters && config);
    LaunchShape shape = shape_of(config);
    if (!shape.cluster[0] && !kernel->required_cluster[0]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    shape.cooperative = false;
    Status status = emu_check_shape(kernel, &shape);
    if (!status) *clusters = emu_resident_clusters(kernel, &shape);
    return cuda_result(status);
}

API cuOccupancyMaxPotentialClusterSize(int *blocks, Kernel *kernel, const LaunchConfig *config) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, blocks && config);
    const int *required = kernel->required_cluster;
    *blocks = required[0] ? required[0] * required[1] * required[2] : emu_largest_cluster(kernel);
    return CUDA_SUCCESS;
}
