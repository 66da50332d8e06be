// HIP's modules, functions and launches.
#include "hip.h"

#include <stdlib.h>

// ---- Modules

static HipError load(Module **handle, const char *image, size_t bytes) {
    ENTER();
    REQUIRE(handle && image, hipErrorInvalidValue);
    Module *module = emu_new_module();
    Arena arena = {0};
    const char *text = emu_stand_in(&arena);
    ImageStatus status = amd_load(module, gpu, text ? text : image, text ? SIZE_MAX : bytes);
    arena_free(&arena);
    if (status) {
        emu_free_module(module);
        return hip_error(status == IMAGE_INVALID ? hipErrorInvalidImage : hipErrorNoBinaryForGpu);
    }
    *handle = module;
    return hipSuccess;
}

HIP_API hipModuleLoadData(Module **module, const void *image) {
    return load(module, image, SIZE_MAX);
}

HIP_API hipModuleLoadDataEx(Module **module, const void *image, unsigned option_count UNUSED,
                            void *options UNUSED, void **values UNUSED) {
    return load(module, image, SIZE_MAX);
}

HIP_API hipModuleLoad(Module **module, const char *path) {
    REQUIRE(path, hipErrorInvalidValue);
    Arena arena = {0};
    size_t bytes;
    const char *image = read_file(&arena, path, &bytes);
    HipError error = image ? load(module, image, bytes) : hip_error(hipErrorFileNotFound);
    arena_free(&arena);
    return error;
}

HIP_API hipModuleUnload(Module *module) {
    ENTER();
    REQUIRE(emu_is(module, HANDLE_MODULE), hipErrorInvalidHandle);
    emu_free_module(module);
    return hipSuccess;
}

HIP_API hipModuleGetFunction(Kernel **kernel, Module *module, const char *name) {
    ENTER();
    REQUIRE(kernel && name, hipErrorInvalidValue);
    REQUIRE(emu_is(module, HANDLE_MODULE), hipErrorInvalidHandle);
    REQUIRE(*kernel = emu_find_kernel(module, name), hipErrorNotFound);
    return hipSuccess;
}

HIP_API hipModuleGetGlobal(uint64_t *address, size_t *bytes, Module *module, const char *name) {
    ENTER();
    REQUIRE(name, hipErrorInvalidValue);
    REQUIRE(emu_is(module, HANDLE_MODULE), hipErrorInvalidHandle);
    REQUIRE(emu_find_variable(module, name, address, bytes), hipErrorNotFound);
    return hipSuccess;
}

// ---- Functions

// hipFunction_attribute
enum {
    MAX_THREADS,
    SHARED_BYTES,
    CONSTANT_BYTES,
    LOCAL_BYTES,
    REGISTERS,
    ISA_VERSION,
    BINARY_VERSION,
    CACHE_MODE,
    MAX_DYNAMIC_BYTES,
    CARVEOUT,
    ATTRIBUTE_COUNT,
};

HIP_API hipFuncGetAttribute(int *value, int attribute, const Kernel *kernel) {
    ENTER();
    REQUIRE(emu_is(kernel, HANDLE_KERNEL), hipErrorInvalidHandle);
    REQUIRE(value && attribute >= 0 && attribute < ATTRIBUTE_COUNT, hipErrorInvalidValue);
    int version = 10 * gpu->major + gpu->minor;
    const int values[ATTRIBUTE_COUNT] = {
        [MAX_THREADS] = kernel->max_threads,
        [SHARED_BYTES] = kernel->shared_bytes,
        [LOCAL_BYTES] = kernel->local_bytes,
        [REGISTERS] = emu_registers(kernel, kernel->max_threads),
        [ISA_VERSION] = version,
        [BINARY_VERSION] = version,
        [MAX_DYNAMIC_BYTES] = kernel->max_dynamic_bytes,
    };
    *value = values[attribute];
    return hipSuccess;
}

// A kernel may have all of LDS without asking, so this only checks the request.
HIP_API hipFuncSetAttribute(const Kernel *kernel, int attribute, int value) {
    ENTER();
    REQUIRE(emu_is(kernel, HANDLE_KERNEL), hipErrorInvalidHandle);
    bool fits = attribute == MAX_DYNAMIC_BYTES && value >= 0 && value <= kernel->max_dynamic_bytes;
    REQUIRE(fits || attribute == CARVEOUT, hipErrorInvalidValue);
    return hipSuccess;
}

HIP_API hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const Kernel *kernel, int threads,
                                                           size_t dynamic_bytes) {
    ENTER();
    REQUIRE(emu_is(kernel, HANDLE_KERNEL), hipErrorInvalidHandle);
    REQUIRE(blocks && threads > 0, hipErrorInvalidValue);
    *blocks = emu_blocks_per_unit(kernel, threads, dynamic_bytes);
    return hipSuccess;
}

HIP_API hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const Kernel *kernel,
                                                                    int threads, size_t dynamic_bytes,
                                                                    unsigned flags UNUSED) {
    return hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, dynamic_bytes);
}

HIP_API hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, const Kernel *kernel,
                                                size_t dynamic_bytes, int most_threads) {
    ENTER();
    REQUIRE(emu_is(kernel, HANDLE_KERNEL), hipErrorInvalidHandle);
    REQUIRE(grid && block && most_threads >= 0, hipErrorInvalidValue);
    *block = (int)min_of(kernel->max_threads, most_threads ? most_threads : INT32_MAX);
    *grid = emu_blocks_per_unit(kernel, *block, dynamic_bytes) * emu_units();
    return hipSuccess;
}

// ---- Launches

static HipError launch(const Kernel *kernel, LaunchShape shape, Stream *stream, void **each, void **extra) {
    enum { LAUNCH_PARAM_END = 3 };
    ENTER();
    REQUIRE(emu_is(kernel, HANDLE_KERNEL), hipErrorInvalidHandle);
    for (int axis = 0; axis < 3; axis++) {
        if ((uint64_t)shape.grid[axis] * shape.block[axis] <= UINT32_MAX) continue;
        fprintf(stderr, "heddle-emu: cannot launch '%s': an axis has 2^32 threads or more\n", kernel->name);
        return hip_error(hipErrorInvalidConfiguration);
    }
    // Through ROCm 6.3 a capture misses a cooperative launch, which runs at once.
    int version = emu_driver_version(USUAL_ROCM);
    shape.escapes_capture = shape.cooperative && version <= DRIVER_VERSION(6, 3);
    Status status =
        emu_enqueue_launch(emu_named_stream(stream), kernel, shape, each, extra, LAUNCH_PARAM_END);
    if (status == STATUS_TRAP && version <= DRIVER_VERSION(6, 2)) abort();
    return hip_result(status);
}

#define SHAPE_PARAMETERS                                                                                     \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
        unsigned dynamic_bytes
#define SHAPE(is_cooperative)                                                   \
    (LaunchShape) {                                                             \
        .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z}, \
        .dynamic_bytes = dynamic_bytes, .cooperative = is_cooperative           \
    }

HIP_API hipModuleLaunchKernel(const Kernel *kernel, SHAPE_PARAMETERS, Stream *stream, void **each,
                              void **extra) {
    return launch(kernel, SHAPE(false), stream, each, extra);
}

HIP_API hipModuleLaunchCooperativeKernel(const Kernel *kernel, SHAPE_PARAMETERS, Stream *stream,
                                         void **each) {
    return launch(kernel, SHAPE(true), stream, each, NULL);
}
