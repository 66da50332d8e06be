// Initialization, errors, devices, and looking up entry points.
#include "driver.h"

#include "../timing/timing.h"

#include "../ptx/ptx.h"

#include <dlfcn.h>
#include <string.h>

static Devices devices;

int cuda_device_count(void) {
    return devices.count;
}

const Gpu *cuda_gpu(void) {
    return devices.gpus[emu_acting_for().device];
}

API cuInit(unsigned flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    Devices listed = emu_list_devices(ptx_gpu, "sm_90a", "gfx");
    if (!listed.count) return CUDA_ERROR_NO_DEVICE;
    emu_lock();
    devices = listed;
    emu_time_as(devices.gpus[0]);
    emu_unlock();
    return CUDA_SUCCESS;
}

API cuDriverGetVersion(int *version) {
    if (!version) return CUDA_ERROR_INVALID_VALUE;
    int own = emu_driver_version(USUAL_CUDA);
    *version = own / 100 * 1000 + own % 100 * 10;
    return CUDA_SUCCESS;
}

// ---- Errors

Result cuda_result(Status status) {
    static const Result results[STATUS_COUNT] = {
        [STATUS_INVALID_VALUE] = CUDA_ERROR_INVALID_VALUE,
        [STATUS_INVALID_HANDLE] = CUDA_ERROR_INVALID_HANDLE,
        [STATUS_OUT_OF_MEMORY] = CUDA_ERROR_OUT_OF_MEMORY,
        [STATUS_OUT_OF_RESOURCES] = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
        [STATUS_INVALID_CLUSTER] = CUDA_ERROR_INVALID_CLUSTER_SIZE,
        [STATUS_NOT_RESIDENT] = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
        [STATUS_ILLEGAL_STATE] = CUDA_ERROR_ILLEGAL_STATE,
        [STATUS_CAPTURE_UNSUPPORTED] = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        [STATUS_CAPTURE_INVALIDATED] = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
        [STATUS_CAPTURE_UNMATCHED] = CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
        [STATUS_CAPTURE_IMPLICIT] = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
        [STATUS_RACE] = CUDA_ERROR_LAUNCH_FAILED,
        [STATUS_DEADLOCK] = CUDA_ERROR_LAUNCH_TIMEOUT,
        [STATUS_OUT_OF_BOUNDS] = CUDA_ERROR_ILLEGAL_ADDRESS,
        [STATUS_UNINITIALIZED] = CUDA_ERROR_LAUNCH_FAILED,
        [STATUS_MISALIGNED] = CUDA_ERROR_MISALIGNED_ADDRESS,
        [STATUS_ILLEGAL_INSTRUCTION] = CUDA_ERROR_ILLEGAL_INSTRUCTION,
        [STATUS_TRAP] = CUDA_ERROR_LAUNCH_FAILED,
        [STATUS_ASSERTION] = CUDA_ERROR_ASSERT,
        [STATUS_LIMIT] = CUDA_ERROR_NOT_SUPPORTED,
    };
    return results[status];
}

static Result describe(Result result, bool by_name, const char **text) {
#define AS_ROW(name, number, description) {CUDA_##name, "CUDA_" #name, description},
    static const struct {
        Result result;
        const char *name, *description;
    } rows[] = {CUDA_RESULTS(AS_ROW)};
    if (!text) return CUDA_ERROR_INVALID_VALUE;
    *text = NULL;
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].result == result) *text = by_name ? rows[i].name : rows[i].description;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API cuGetErrorName(Result result, const char **name) {
    return describe(result, true, name);
}

API cuGetErrorString(Result result, const char **text) {
    return describe(result, false, text);
}

// ---- Devices

API cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT, count);
    *count = devices.count;
    return CUDA_SUCCESS;
}

API cuDeviceGet(int *device, int ordinal) {
    ENTER_DEVICE(ordinal, device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

API cuDeviceGetName(char *name, int bytes, int device) {
    ENTER_DEVICE(device, name && bytes > 0);
    snprintf(name, (size_t)bytes, "Heddle emulator (%s)", devices.gpus[device]->name);
    return CUDA_SUCCESS;
}

API cuDeviceGetUuid_v2(char *uuid, int device) {
    ENTER_DEVICE(device, uuid);
    memcpy(uuid, "heddle-emulator", 16);
    uuid[15] = (char)device;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDeviceGetUuid_v2, cuDeviceGetUuid);

API cuDeviceTotalMem_v2(size_t *bytes, int device) {
    ENTER_DEVICE(device, bytes);
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

API cuDeviceComputeCapability(int *major, int *minor, int device) {
    ENTER_DEVICE(device, major && minor);
    *major = devices.gpus[device]->version / 10;
    *minor = devices.gpus[device]->version % 10;
    return CUDA_SUCCESS;
}

// The attributes left out are features that the emulator lacks.
API cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { ATTRIBUTE_COUNT = 148 };
    ENTER_DEVICE(device, value && attribute > 0 && attribute < ATTRIBUTE_COUNT);
    const Gpu *gpu = devices.gpus[device];
    const int values[ATTRIBUTE_COUNT] = {
        [1] = MAX_BLOCK_THREADS,            // MAX_THREADS_PER_BLOCK
        [2] = MAX_BLOCK_THREADS,            // MAX_BLOCK_DIM_X
        [3] = MAX_BLOCK_THREADS,            // MAX_BLOCK_DIM_Y
        [4] = MAX_BLOCK_DEPTH,              // MAX_BLOCK_DIM_Z
        [5] = INT32_MAX,                    // MAX_GRID_DIM_X
        [6] = MAX_GRID_HEIGHT,              // MAX_GRID_DIM_Y
        [7] = MAX_GRID_HEIGHT,              // MAX_GRID_DIM_Z
        [8] = gpu->default_shared_bytes,    // MAX_SHARED_MEMORY_PER_BLOCK
        [9] = 64 << 10,                     // TOTAL_CONSTANT_MEMORY
        [10] = gpu->lanes,                  // WARP_SIZE
        [12] = gpu->unit_registers,         // MAX_REGISTERS_PER_BLOCK
        [16] = emu_units(),                 // MULTIPROCESSOR_COUNT
        [19] = true,                        // CAN_MAP_HOST_MEMORY
        [39] = gpu->unit_threads,           // MAX_THREADS_PER_MULTIPROCESSOR
        [41] = true,                        // UNIFIED_ADDRESSING
        [75] = gpu->version / 10,           // COMPUTE_CAPABILITY_MAJOR
        [76] = gpu->version % 10,           // COMPUTE_CAPABILITY_MINOR
        [81] = gpu->unit_shared_bytes,      // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        [82] = gpu->unit_registers,         // MAX_REGISTERS_PER_MULTIPROCESSOR
        [83] = true,                        // MANAGED_MEMORY
        [95] = true,                        // COOPERATIVE_LAUNCH
        [97] = gpu->block_shared_bytes,     // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        [106] = gpu->unit_blocks,           // MAX_BLOCKS_PER_MULTIPROCESSOR
        [111] = gpu->reserved_shared_bytes, // RESERVED_SHARED_MEMORY_PER_BLOCK
        [120] = gpu->cluster_blocks > 1,    // CLUSTER_LAUNCH
        [127] = gpu->version >= 90,         // TENSOR_MAP_ACCESS_SUPPORTED
    };
    *value = values[attribute];
    return CUDA_SUCCESS;
}

// ---- Entry points

// A name means its newest form that the caller's version of the API has; unless listed, _v2 if there is one.
static void *find_entry(const char *name, int version) {
    static const struct {
        const char *name;
        int since;
        const char *symbol;
    } forms[] = {
        // The last row that fits wins.
        {"cuCtxCreate", 11040, "cuCtxCreate_v3"},
        {"cuCtxCreate", 12050, "cuCtxCreate_v4"},
        {"cuGetProcAddress", 0, "cuGetProcAddress"},
        {"cuGetProcAddress", 12000, "cuGetProcAddress_v2"},
        {"cuGraphInstantiate", 12000, "cuGraphInstantiateWithFlags"},
    };
    char symbol[96];
    snprintf(symbol, sizeof symbol, "%.80s_v2", name);
    for (int i = 0; i < COUNT_OF(forms); i++)
        if (!strcmp(name, forms[i].name) && version >= forms[i].since)
            snprintf(symbol, sizeof symbol, "%s", forms[i].symbol);
    Dl_info self;
    void *library = !strncmp(name, "cu", 2) && dladdr(&devices, &self)
                        ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (!library) return NULL;
    void *entry = dlsym(library, symbol);
    if (!entry) entry = dlsym(library, name);
    dlclose(library);
    return entry;
}

API cuGetProcAddress_v2(const char *name, void **entry, int version, uint64_t flags UNUSED, int *missing) {
    if (!name || !entry) return CUDA_ERROR_INVALID_VALUE;
    *entry = find_entry(name, version);
    if (missing) *missing = !*entry;
    return CUDA_SUCCESS;
}

API cuGetProcAddress(const char *name, void **entry, int version, uint64_t flags) {
    Result result = cuGetProcAddress_v2(name, entry, version, flags, NULL);
    return result || *entry ? result : CUDA_ERROR_NOT_FOUND;
}
