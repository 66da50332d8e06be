// Modules, and the attributes of their functions.
#include "driver.h"

#include "../ptx/ptx.h"

#include <stdlib.h>
#include <string.h>

// ---- Modules

// The emulator is no GPU that a cubin was built for, so a caller that also has PTX falls back to it.
static bool is_binary(const char *image) {
    static const char elf[] = "\177ELF", fatbin[] = "\x50\xED\x55\xBA", fatbin_wrapper[] = "\xB1\x43\x62\x46";
    return !strncmp(image, elf, 4) || !strncmp(image, fatbin, 4) || !strncmp(image, fatbin_wrapper, 4);
}

// PTX 8.0 came with CUDA 12.0, and each later version with the next release, except that 12.6 brought none.
// Unless HEDDLE_EMU_DRIVER is set, no version is too new.
static bool is_too_new(const char *text) {
    static const char directive[] = ".version";
    int driver = emu_driver_version(0);
    const char *at = strstr(text, directive);
    if (!driver || !at) return false;
    char *dot;
    long major = strtol(at + strlen(directive), &dot, 10),
         minor = *dot == '.' ? strtol(dot + 1, NULL, 10) : 0;
    if (major < 1 || major > 99 || minor < 0 || minor > 99) return false;
    return DRIVER_VERSION(major + 4, minor + (major == 8 && minor >= 6)) > driver;
}

API cuModuleLoadDataEx(Module **module, const char *image, unsigned count, const int *options,
                       void **values) {
    enum { ERROR_LOG = 5, ERROR_LOG_BYTES = 6 };
    ENTER(NEEDS_CONTEXT, module && image && (!count || (options && values)));
    if (is_binary(image)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (is_too_new(image)) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    char message[400] = "", *log = NULL;
    size_t log_bytes = 0;
    Arena arena = {0};
    const char *text = emu_stand_in(&arena);
    Status status = ptx_load(cuda_gpu(), text ? text : image, module, message, sizeof message);
    arena_free(&arena);
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == ERROR_LOG) log = values[i];
        if (options[i] == ERROR_LOG_BYTES) log_bytes = (unsigned)(uintptr_t)values[i];
    }
    if (log) snprintf(log, log_bytes, "%s", message);
    if (!status) return CUDA_SUCCESS;
    fprintf(stderr, "heddle-emu: cannot load a module: %s\n", message);
    return status == STATUS_ILLEGAL_INSTRUCTION ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_ERROR_INVALID_PTX;
}

API cuModuleLoadData(Module **module, const char *image) {
    return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}
ALSO_NAMED(cuModuleLoadData, cuModuleLoadFatBinary);

API cuModuleLoad(Module **module, const char *path) {
    ENTER(NEEDS_CONTEXT, path);
    Arena arena = {0};
    const char *image = read_file(&arena, path, &(size_t){0});
    Result result = image ? cuModuleLoadData(module, image) : CUDA_ERROR_FILE_NOT_FOUND;
    arena_free(&arena);
    return result;
}

API cuModuleUnload(Module *module) {
    ENTER_HANDLE(module, HANDLE_MODULE, true);
    emu_free_module(module);
    return CUDA_SUCCESS;
}

API cuModuleGetFunction(Kernel **kernel, Module *module, const char *name) {
    ENTER_HANDLE(module, HANDLE_MODULE, kernel && name);
    *kernel = emu_find_kernel(module, name);
    return *kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

API cuModuleGetGlobal_v2(DeviceAddress *address, size_t *bytes, Module *module, const char *name) {
    ENTER_HANDLE(module, HANDLE_MODULE, name);
    return emu_find_variable(module, name, address, bytes) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// ---- Functions

enum {
    MAX_THREADS,
    SHARED_BYTES,
    CONSTANT_BYTES,
    LOCAL_BYTES,
    REGISTERS,
    PTX_VERSION,
    BINARY_VERSION,
    CACHE_MODE,
    MAX_DYNAMIC_BYTES,
    CARVEOUT,
    NEEDS_CLUSTER,
    CLUSTER_X,
    CLUSTER_Y,
    CLUSTER_Z,
    LARGE_CLUSTERS,
    CLUSTER_POLICY,
    ATTRIBUTE_COUNT,
};

API cuFuncGetAttribute(int *value, int attribute, Kernel *kernel) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, value && attribute >= 0 && attribute < ATTRIBUTE_COUNT);
    int threads = kernel->max_threads ? kernel->max_threads : MAX_BLOCK_THREADS;
    const int values[ATTRIBUTE_COUNT] = {
        [MAX_THREADS] = threads,
        [SHARED_BYTES] = kernel->shared_bytes,
        [LOCAL_BYTES] = kernel->local_bytes,
        [REGISTERS] = emu_registers(kernel, threads),
        [PTX_VERSION] = kernel->gpu->version,
        [BINARY_VERSION] = kernel->gpu->version,
        [MAX_DYNAMIC_BYTES] = kernel->max_dynamic_bytes,
        [CARVEOUT] = -1,
        [NEEDS_CLUSTER] = kernel->needs_cluster,
        [CLUSTER_X] = kernel->required_cluster[0],
        [CLUSTER_Y] = kernel->required_cluster[1],
        [CLUSTER_Z] = kernel->required_cluster[2],
        [LARGE_CLUSTERS] = kernel->large_clusters,
    };
    *value = values[attribute];
    return CUDA_SUCCESS;
}

API cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, value >= (attribute == CARVEOUT ? -1 : 0));
    switch (attribute) {
    case MAX_DYNAMIC_BYTES:
        if (value > kernel->gpu->block_shared_bytes - kernel->shared_bytes) return CUDA_ERROR_INVALID_VALUE;
        kernel->max_dynamic_bytes = value;
        return CUDA_SUCCESS;
    case CLUSTER_X:
    case CLUSTER_Y:
    case CLUSTER_Z: kernel->required_cluster[attribute - CLUSTER_X] = value; return CUDA_SUCCESS;
    case LARGE_CLUSTERS: kernel->large_clusters = value; return CUDA_SUCCESS;
    case CARVEOUT:
    case CLUSTER_POLICY: return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

API cuFuncSetCacheConfig(Kernel *kernel, int preference UNUSED) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, true);
    return CUDA_SUCCESS;
}

API cuFuncGetName(const char **name, Kernel *kernel) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, name);
    *name = kernel->name;
    return CUDA_SUCCESS;
}

API cuFuncGetParamInfo(Kernel *kernel, size_t index, size_t *offset, size_t *bytes) {
    ENTER_HANDLE(kernel, HANDLE_KERNEL, offset);
    if (index >= (size_t)kernel->params.count) return CUDA_ERROR_INVALID_VALUE;
    *offset = (size_t)kernel->params.items[index].offset;
    if (bytes) *bytes = (size_t)kernel->params.items[index].bytes;
    return CUDA_SUCCESS;
}
