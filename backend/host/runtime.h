// The launcher's runtime: it opens a GPU driver, loads the code that fits the current device, and launches
// it. Every generated launcher holds a copy, and `heddle run` includes it. It is both C99 and C++, and
// declares for itself the little that it needs of CUDA and HIP.
#ifndef HEDDLE_RUNTIME_H
#define HEDDLE_RUNTIME_H

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HD_FUNCTION static inline __attribute__((unused))

// A status is one of these, or HD_FIRST_CHECK plus the number of a failed check, or a driver's own, negated.
enum {
    HD_OK,
    HD_NO_DRIVER,
    HD_NO_DEVICE,
    HD_STUB_DRIVER,
    HD_MISMATCHED_DRIVER,
    HD_NOT_READY,
    HD_OLD_DRIVER,
    HD_NO_CODE,
    HD_NEWER_CODE,
    HD_CANNOT_CAPTURE,
    HD_NO_ROOM,
    HD_NO_MEMORY,
    HD_NO_ARGUMENTS,
    HD_NEGATIVE_UNITS,
    HD_FIRST_CHECK = 100,
    HD_HIP_STATUSES = 1 << 16, // added to HIP's, to tell them from CUDA's
};

enum { HD_NVIDIA, HD_AMD, HD_VENDORS };
enum { HD_MAX_ENTRIES = 7, HD_MAX_MAP_RANK = 5 };

// Versions, as each driver numbers them.
enum {
    HD_OLDEST_CUDA = 12000,
    HD_FIRST_CUDA_TO_CAPTURE_DEPENDENT = 12030,
    HD_LAST_CUDA_WITH_WRONG_MAPS = 13010,
    HD_OLDEST_ROCM = 60000000,
    HD_FIRST_ROCM_TO_CAPTURE_COOPERATIVE = 60400000,
};

// ---- What the compiler supplies

typedef struct {
    uint32_t code;
    const char *message;
} hd_assertion;

typedef struct {
    const char *name;
    const void *binary; // a cubin or a code object; NULL if there is only text
    const void *text;   // PTX, for a driver that refuses the binary; or NULL
    unsigned threads, shared_bytes, cluster;
    int persistent, cooperative, dependent;
    const hd_assertion *assertions; // AMD: those that it reports, through its last argument
    int assertion_count;
} hd_function;

typedef struct {
    int vendor;
    const char *target;
    int architecture, portable; // NVIDIA: 10 * major + minor, and whether later ones can run it
    int entry_count;
    hd_function entries[HD_MAX_ENTRIES];
} hd_code;

// One of the compiler's targets, whether or not there is code for it.
typedef struct {
    int vendor;
    const char *name;
    int architecture, portable, shared_bytes;
} hd_target;

// A kernel's code on one context or device. It never changes once it is in the list.
typedef struct hd_loaded {
    struct hd_loaded *next;
    int vendor;
    unsigned long long context;
    const hd_code *code; // NULL if none fits
    int units;
    void *functions[HD_MAX_ENTRIES];
    int blocks_per_unit[HD_MAX_ENTRIES], resident_clusters[HD_MAX_ENTRIES];
    uint32_t *report; // pinned memory for the code of a failed assertion, or NULL
} hd_loaded;

typedef struct {
    const hd_code *codes;
    int code_count;
    hd_loaded *loaded;
} hd_kernel;

// The arguments of cuTensorMapEncodeTiled, innermost dimension first.
typedef struct {
    int type, swizzle;
    uint32_t rank;
    uint64_t address, dimensions[HD_MAX_MAP_RANK], stride_bytes[HD_MAX_MAP_RANK];
    uint32_t box[HD_MAX_MAP_RANK];
} hd_map;

typedef struct {
    uint64_t opaque[16];
} __attribute__((aligned(128))) hd_descriptor;

typedef struct {
    int entry;
    int64_t iterations, zeroed_bytes;
    uint64_t workspace;
    void **arguments; // a pointer to each, and then to each descriptor
    int argument_count, map_count;
    const hd_map *maps;
    hd_descriptor *descriptors; // are filled in from the maps
} hd_dispatch;

// ---- The drivers

typedef struct {
    int id, padding;
    unsigned value[16];
} __attribute__((aligned(8))) hd_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    hd_attribute *attributes;
    unsigned attribute_count;
} hd_config;

enum {
    HD_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    HD_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    HD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    HD_CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
    HD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    HD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    HD_CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
    HD_CUDA_ERROR_STUB_LIBRARY = 34,
    HD_CUDA_ERROR_NO_DEVICE = 100,
    HD_CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    HD_CUDA_ERROR_SYSTEM_NOT_READY = 802,
    HD_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
    HD_hipDeviceAttributeMultiprocessorCount = 63,
    HD_hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
    HD_hipHostMallocCoherent = 0x40000000,
    HD_hipStreamCaptureModeRelaxed = 2,
    HD_HIP_PROPERTIES_BYTES = 4096, // more than any version of hipDeviceProp_t
};

// clang-format off
#define HD_GRID_AND_BLOCK unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
#define HD_CUDA_FUNCTIONS(F)                                                                                  \
    F(int, cuInit, unsigned)                                                                                  \
    F(int, cuDriverGetVersion, int *)                                                                         \
    F(int, cuGetErrorString, int, const char **)                                                              \
    F(int, cuDeviceGet, int *, int)                                                                           \
    F(int, cuDeviceGetAttribute, int *, int, int)                                                             \
    F(int, cuDevicePrimaryCtxRetain, void **, int)                                                            \
    F(int, cuCtxGetCurrent, void **)                                                                          \
    F(int, cuCtxSetCurrent, void *)                                                                           \
    F(int, cuCtxGetId, void *, unsigned long long *)                                                          \
    F(int, cuCtxGetDevice, int *)                                                                             \
    F(int, cuModuleLoadData, void **, const void *)                                                           \
    F(int, cuModuleGetFunction, void **, void *, const char *)                                                \
    F(int, cuFuncSetAttribute, void *, int, int)                                                              \
    F(int, cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                           \
    F(int, cuOccupancyMaxActiveClusters, int *, void *, const hd_config *)                                    \
    F(int, cuTensorMapEncodeTiled, hd_descriptor *, int, uint32_t, void *, const uint64_t *,                  \
      const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)                               \
    F(int, cuMemsetD8Async, uint64_t, unsigned char, size_t, void *)                                          \
    F(int, cuLaunchKernel, void *, HD_GRID_AND_BLOCK, unsigned, void *, void **, void **)                     \
    F(int, cuLaunchKernelEx, const hd_config *, void *, void **, void **)
#define HD_HIP_FUNCTIONS(F)                                                                                   \
    F(int, hipInit, unsigned)                                                                                 \
    F(const char *, hipGetErrorString, int)                                                                   \
    F(int, hipRuntimeGetVersion, int *)                                                                       \
    F(int, hipSetDevice, int)                                                                                 \
    F(int, hipGetDevice, int *)                                                                               \
    F(int, hipGetDevicePropertiesR0600, void *, int)                                                          \
    F(int, hipDeviceGetAttribute, int *, int, int)                                                            \
    F(int, hipModuleLoadData, void **, const void *)                                                          \
    F(int, hipModuleGetFunction, void **, void *, const char *)                                               \
    F(int, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                    \
    F(int, hipHostMalloc, void **, size_t, unsigned)                                                          \
    F(int, hipThreadExchangeStreamCaptureMode, int *)                                                         \
    F(int, hipStreamIsCapturing, void *, int *)                                                               \
    F(int, hipMemsetAsync, void *, int, size_t, void *)                                                       \
    F(int, hipModuleLaunchKernel, void *, HD_GRID_AND_BLOCK, unsigned, void *, void **, void **)              \
    F(int, hipModuleLaunchCooperativeKernel, void *, HD_GRID_AND_BLOCK, unsigned, void *, void **)
// clang-format on

#define HD_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
    HD_CUDA_FUNCTIONS(HD_POINTER)
    HD_HIP_FUNCTIONS(HD_POINTER)
} hd_api;

static struct {
    int opened, status, version;
    void *library; // may be set beforehand, to choose the driver
} hd_drivers[HD_VENDORS];

static pthread_mutex_t hd_mutex = PTHREAD_MUTEX_INITIALIZER;

#define HD_CUDA(name, ...) (hd_api.name ? -hd_api.name(__VA_ARGS__) : (int)HD_OLD_DRIVER)
#define HD_HIP(name, ...) (hd_api.name ? hd_hip_status(hd_api.name(__VA_ARGS__)) : (int)HD_OLD_DRIVER)
#define HD_TRY(call)                   \
    do {                               \
        int failure_ = (call);         \
        if (failure_) return failure_; \
    } while (0)

HD_FUNCTION int hd_hip_status(int status) {
    return status ? -(HD_HIP_STATUSES + status) : 0;
}

HD_FUNCTION void hd_look_up(void *library, const char *name, void *pointer) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
}

// A second copy of a driver would reject the streams of the first, so one that is loaded wins under any name.
HD_FUNCTION void *hd_find_library(int vendor) {
    static const char *const names[HD_VENDORS][5] = {
        {"libcuda.so.1"}, {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}};
    void *library = NULL;
    for (int may_load = 0; may_load < 2; may_load++)
        for (const char *const *name = names[vendor]; !library && *name; name++)
            library = dlopen(*name, may_load ? RTLD_NOW : RTLD_NOW | RTLD_NOLOAD);
    return library;
}

HD_FUNCTION int hd_start_cuda(int *version) {
    int status = HD_CUDA(cuInit, 0);
    switch (-status) {
    case 0: return !HD_CUDA(cuDriverGetVersion, version) && *version < HD_OLDEST_CUDA ? HD_OLD_DRIVER : HD_OK;
    case HD_CUDA_ERROR_NO_DEVICE: return HD_NO_DEVICE;
    case HD_CUDA_ERROR_STUB_LIBRARY: return HD_STUB_DRIVER;
    case HD_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: return HD_MISMATCHED_DRIVER;
    case HD_CUDA_ERROR_SYSTEM_NOT_READY: return HD_NOT_READY;
    default: return status;
    }
}

HD_FUNCTION int hd_start_hip(int *version) {
    if (HD_HIP(hipInit, 0)) return HD_NO_DEVICE;
    HD_TRY(HD_HIP(hipRuntimeGetVersion, version));
    return *version < HD_OLDEST_ROCM ? HD_OLD_DRIVER : HD_OK;
}

HD_FUNCTION int hd_open(int vendor) {
    void *library = hd_drivers[vendor].library ? hd_drivers[vendor].library : hd_find_library(vendor);
    if (!library) return HD_NO_DRIVER;
    hd_drivers[vendor].library = library;
#define HD_LOOK_UP(result, name, ...) hd_look_up(library, #name, (void *)&hd_api.name);
    if (vendor == HD_NVIDIA) {
        HD_CUDA_FUNCTIONS(HD_LOOK_UP)
        return hd_start_cuda(&hd_drivers[vendor].version);
    }
    HD_HIP_FUNCTIONS(HD_LOOK_UP)
    return hd_start_hip(&hd_drivers[vendor].version);
}

HD_FUNCTION int hd_open_once(int vendor) {
    if (!__atomic_load_n(&hd_drivers[vendor].opened, __ATOMIC_ACQUIRE)) {
        pthread_mutex_lock(&hd_mutex);
        if (!hd_drivers[vendor].opened) hd_drivers[vendor].status = hd_open(vendor);
        __atomic_store_n(&hd_drivers[vendor].opened, 1, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&hd_mutex);
    }
    return hd_drivers[vendor].status;
}

HD_FUNCTION int hd_use_device(int vendor, int ordinal) {
    int device = 0;
    void *context = NULL;
    HD_TRY(hd_open_once(vendor));
    if (vendor == HD_AMD) return HD_HIP(hipSetDevice, ordinal);
    HD_TRY(HD_CUDA(cuDeviceGet, &device, ordinal));
    HD_TRY(HD_CUDA(cuDevicePrimaryCtxRetain, &context, device));
    return HD_CUDA(cuCtxSetCurrent, context);
}

// Names what code is loaded into. A thread with no CUDA context gets the first device's primary one, as it
// would from the CUDA runtime.
HD_FUNCTION int hd_current_context(int vendor, unsigned long long *id) {
    int device = 0;
    void *context = NULL;
    HD_TRY(hd_open_once(vendor));
    if (vendor == HD_AMD) {
        HD_TRY(HD_HIP(hipGetDevice, &device));
        *id = (unsigned long long)device;
        return HD_OK;
    }
    HD_TRY(HD_CUDA(cuCtxGetCurrent, &context));
    if (!context) {
        HD_TRY(hd_use_device(vendor, 0));
        HD_TRY(HD_CUDA(cuCtxGetCurrent, &context));
    }
    // A new context may get the address of one that was destroyed, but never its id.
    *id = (uintptr_t)context;
    return hd_api.cuCtxGetId ? HD_CUDA(cuCtxGetId, context, id) : 0;
}

// ---- Choosing and loading code

typedef struct {
    int vendor, units, shared_bytes;
    int architecture;                             // NVIDIA
    char properties[HD_HIP_PROPERTIES_BYTES + 1]; // AMD
} __attribute__((aligned(8))) hd_device;

HD_FUNCTION int hd_describe_device(int vendor, hd_device *device) {
    int id = 0, major = 0, minor = 0;
    memset(device, 0, sizeof *device);
    device->vendor = vendor;
    if (vendor == HD_AMD) {
        HD_TRY(HD_HIP(hipGetDevice, &id));
        HD_TRY(HD_HIP(hipDeviceGetAttribute, &device->units, HD_hipDeviceAttributeMultiprocessorCount, id));
        HD_TRY(HD_HIP(hipDeviceGetAttribute, &device->shared_bytes,
                      HD_hipDeviceAttributeMaxSharedMemoryPerBlock, id));
        return HD_HIP(hipGetDevicePropertiesR0600, device->properties, id);
    }
    HD_TRY(HD_CUDA(cuCtxGetDevice, &id));
    HD_TRY(HD_CUDA(cuDeviceGetAttribute, &device->units, HD_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, id));
    HD_TRY(HD_CUDA(cuDeviceGetAttribute, &major, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, id));
    HD_TRY(HD_CUDA(cuDeviceGetAttribute, &minor, HD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, id));
    device->architecture = 10 * major + minor;
    return HD_CUDA(cuDeviceGetAttribute, &device->shared_bytes,
                   HD_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, id);
}

HD_FUNCTION int hd_fits(const hd_code *code, const hd_device *device) {
    if (code->vendor != device->vendor) return 0;
    if (code->vendor == HD_AMD) {
        // gcnArchName reads like "gfx942:sramecc+:xnack-". Where it lies depends on HIP's version.
        size_t length = strlen(code->target);
        for (const char *at = device->properties; at + length <= device->properties + HD_HIP_PROPERTIES_BYTES;
             at++)
            if (memcmp(at, code->target, length) == 0 && (at[length] == ':' || !at[length])) return 1;
        return 0;
    }
    for (int i = 0; i < code->entry_count; i++)
        if (code->entries[i].shared_bytes > (unsigned)device->shared_bytes) return 0;
    return code->architecture == device->architecture ||
           (code->portable && code->architecture < device->architecture);
}

// Finds the target that suits a vendor's current device best.
HD_FUNCTION int hd_find_target(int vendor, const hd_target *targets, int count, const char **name) {
    unsigned long long context = 0;
    hd_device device;
    HD_TRY(hd_current_context(vendor, &context));
    HD_TRY(hd_describe_device(vendor, &device));
    const hd_target *best = NULL;
    for (const hd_target *target = targets; target < targets + count; target++) {
        hd_code code;
        memset(&code, 0, sizeof code);
        code.vendor = target->vendor;
        code.target = target->name;
        code.architecture = target->architecture;
        code.portable = target->portable;
        int has_room =
            target->architecture == device.architecture || target->shared_bytes <= device.shared_bytes;
        if (hd_fits(&code, &device) && has_room && (!best || best->architecture < target->architecture))
            best = target;
    }
    if (best) *name = best->name;
    return best ? HD_OK : HD_NO_CODE;
}

// `attributes` has room for two. `flag` is an attribute to switch on, or 0.
HD_FUNCTION hd_config hd_configure(const hd_function *entry, unsigned blocks, int flag, void *stream,
                                   hd_attribute *attributes) {
    hd_config config = {{blocks, 1, 1}, {entry->threads, 1, 1}, entry->shared_bytes, stream, attributes, 0};
    hd_attribute clustered = {HD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 0, {entry->cluster, 1, 1}};
    hd_attribute flagged = {flag, 0, {1}};
    if (entry->cluster > 1) attributes[config.attribute_count++] = clustered;
    if (flag) attributes[config.attribute_count++] = flagged;
    return config;
}

HD_FUNCTION int64_t hd_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// HIP may promise more blocks than a CU holds, and a cooperative launch of that many never ends. It forgets
// that LDS is given out in 128ths, and that the trap handler adds 16 scalar registers to a wave's 112 at
// most. Each of the four SIMDs has 800.
HD_FUNCTION int hd_sure_blocks(const hd_function *entry, const hd_device *device, int promised) {
    enum { LANES = 64, SIMDS = 4, SIMD_WAVES = 800 / (112 + 16), LDS_PARTS = 128 };
    unsigned waves = entry->threads / LANES, part = (unsigned)device->shared_bytes / LDS_PARTS;
    int64_t most = waves < SIMDS ? SIMDS / waves * SIMD_WAVES : SIMD_WAVES / ((waves + SIMDS - 1) / SIMDS);
    if (entry->shared_bytes && part)
        most = hd_least(most, LDS_PARTS / ((entry->shared_bytes + part - 1) / part));
    return (int)hd_least(most, promised);
}

// The first launch may be under capture, which forbids allocating unless the thread relaxes that.
HD_FUNCTION int hd_allocate_report(hd_loaded *loaded) {
    int mode = HD_hipStreamCaptureModeRelaxed;
    void *word = NULL;
    HD_TRY(HD_HIP(hipThreadExchangeStreamCaptureMode, &mode));
    int status = HD_HIP(hipHostMalloc, &word, sizeof *loaded->report, HD_hipHostMallocCoherent);
    HD_TRY(HD_HIP(hipThreadExchangeStreamCaptureMode, &mode));
    if (!status) *(loaded->report = (uint32_t *)word) = 0;
    return status;
}

HD_FUNCTION int hd_load_cuda_module(const hd_function *entry, void **module) {
    if (entry->binary && !HD_CUDA(cuModuleLoadData, module, entry->binary)) return HD_OK;
    int status = HD_CUDA(cuModuleLoadData, module, entry->text);
    return status == -HD_CUDA_ERROR_UNSUPPORTED_PTX_VERSION ? (int)HD_NEWER_CODE : status;
}

HD_FUNCTION int hd_load_function(hd_loaded *loaded, const hd_device *device, int i) {
    const hd_function *entry = &loaded->code->entries[i];
    void *module = NULL, **function = &loaded->functions[i];
    int *per_unit = &loaded->blocks_per_unit[i], threads = (int)entry->threads;
    if (loaded->vendor == HD_AMD) {
        HD_TRY(HD_HIP(hipModuleLoadData, &module, entry->binary ? entry->binary : entry->text));
        HD_TRY(HD_HIP(hipModuleGetFunction, function, module, entry->name));
        HD_TRY(HD_HIP(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, per_unit, *function, threads,
                      entry->shared_bytes));
        *per_unit = hd_sure_blocks(entry, device, *per_unit);
        if (entry->assertion_count && !loaded->report) HD_TRY(hd_allocate_report(loaded));
    } else {
        HD_TRY(hd_load_cuda_module(entry, &module));
        HD_TRY(HD_CUDA(cuModuleGetFunction, function, module, entry->name));
        HD_TRY(HD_CUDA(cuFuncSetAttribute, *function, HD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       (int)entry->shared_bytes));
        HD_TRY(HD_CUDA(cuOccupancyMaxActiveBlocksPerMultiprocessor, per_unit, *function, threads,
                       entry->shared_bytes));
    }
    loaded->resident_clusters[i] = *per_unit * loaded->units;
    if (entry->cluster > 1) {
        hd_attribute attributes[2];
        hd_config config = hd_configure(entry, entry->cluster, 0, NULL, attributes);
        HD_TRY(HD_CUDA(cuOccupancyMaxActiveClusters, &loaded->resident_clusters[i], *function, &config));
    }
    return loaded->resident_clusters[i] > 0 ? HD_OK : HD_NO_ROOM;
}

HD_FUNCTION int hd_load_code(hd_kernel *kernel, hd_loaded fresh) {
    hd_device device;
    HD_TRY(hd_describe_device(fresh.vendor, &device));
    fresh.units = device.units;
    for (const hd_code *code = kernel->codes; code < kernel->codes + kernel->code_count; code++)
        if (hd_fits(code, &device) && (!fresh.code || code->architecture > fresh.code->architecture))
            fresh.code = code;
    for (int i = 0; fresh.code && i < fresh.code->entry_count; i++)
        HD_TRY(hd_load_function(&fresh, &device, i));

    hd_loaded *kept = (hd_loaded *)malloc(sizeof *kept);
    if (!kept) return HD_NO_MEMORY;
    *kept = fresh;
    kept->next = kernel->loaded;
    __atomic_store_n(&kernel->loaded, kept, __ATOMIC_RELEASE);
    return HD_OK;
}

HD_FUNCTION const hd_loaded *hd_find_loaded(hd_kernel *kernel, int vendor, unsigned long long context) {
    const hd_loaded *loaded = __atomic_load_n(&kernel->loaded, __ATOMIC_ACQUIRE);
    while (loaded && (loaded->vendor != vendor || loaded->context != context)) loaded = loaded->next;
    return loaded;
}

HD_FUNCTION int hd_prepare_vendor(hd_kernel *kernel, int vendor, const hd_loaded **loaded) {
    unsigned long long context = 0;
    HD_TRY(hd_current_context(vendor, &context));
    if (!(*loaded = hd_find_loaded(kernel, vendor, context))) {
        hd_loaded fresh = {NULL, vendor, context, NULL, 0, {NULL}, {0}, {0}, NULL};
        pthread_mutex_lock(&hd_mutex);
        int status = hd_find_loaded(kernel, vendor, context) ? (int)HD_OK : hd_load_code(kernel, fresh);
        pthread_mutex_unlock(&hd_mutex);
        HD_TRY(status);
        *loaded = hd_find_loaded(kernel, vendor, context);
    }
    return (*loaded)->code ? HD_OK : HD_NO_CODE;
}

// Finds the code for the current device, and loads it the first time. A failure is that of the vendor that
// came furthest.
HD_FUNCTION int hd_prepare(hd_kernel *kernel, const hd_loaded **loaded) {
    int failure = HD_NO_DRIVER, tried = 0;
    for (const hd_code *code = kernel->codes; code < kernel->codes + kernel->code_count; code++) {
        if (tried >> code->vendor & 1) continue;
        tried |= 1 << code->vendor;
        int status = hd_prepare_vendor(kernel, code->vendor, loaded);
        if (!status) return HD_OK;
        if ((unsigned)status > (unsigned)failure) failure = status;
    }
    return failure;
}

// ---- Launching

// The code is right for any number of blocks, so each limit only makes a block take more iterations.
HD_FUNCTION unsigned hd_count_blocks(const hd_loaded *loaded, const hd_dispatch *launch, int32_t max_units) {
    const hd_function *entry = &loaded->code->entries[launch->entry];
    int64_t most = (loaded->vendor == HD_AMD ? UINT32_MAX / entry->threads : INT32_MAX) / entry->cluster;
    if (entry->persistent) most = loaded->resident_clusters[launch->entry];
    if (entry->persistent && max_units)
        most = hd_least(most, (int64_t)max_units * loaded->blocks_per_unit[launch->entry] / entry->cluster);
    return (unsigned)hd_least(launch->iterations, most ? most : 1) * entry->cluster;
}

HD_FUNCTION int hd_encode(const hd_map *map, hd_descriptor *descriptor) {
    static const uint32_t every_element[HD_MAX_MAP_RANK] = {1, 1, 1, 1, 1};
    HD_TRY(HD_CUDA(cuTensorMapEncodeTiled, descriptor, map->type, map->rank, (void *)(uintptr_t)map->address,
                   map->dimensions, map->stride_bytes, map->box, every_element, 0, map->swizzle,
                   HD_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 0));
    // Older drivers mark every tensor as large. On Blackwell, copies of a small one then fault now and then.
    enum { IS_LARGE = 1 << 21, LARGE_BYTES = 128 << 10 };
    if (hd_drivers[HD_NVIDIA].version > HD_LAST_CUDA_WITH_WRONG_MAPS) return HD_OK;
    static const unsigned char type_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    double bytes = (double)(map->dimensions[0] * type_bytes[map->type]);
    for (uint32_t d = 1; d < map->rank; d++)
        bytes += (double)(map->dimensions[d] - 1) * (double)map->stride_bytes[d - 1];
    if (bytes < LARGE_BYTES) descriptor->opaque[1] &= ~(uint64_t)IS_LARGE;
    return HD_OK;
}

// An older ROCm would capture the memset, and run the kernel at once.
HD_FUNCTION int hd_refuse_lost_capture(void *stream) {
    int capturing = 0;
    if (hd_drivers[HD_AMD].version >= HD_FIRST_ROCM_TO_CAPTURE_COOPERATIVE) return HD_OK;
    HD_TRY(HD_HIP(hipStreamIsCapturing, stream, &capturing));
    return capturing ? HD_CANNOT_CAPTURE : HD_OK;
}

HD_FUNCTION int hd_enqueue(const hd_loaded *loaded, const hd_dispatch *launch, int32_t max_units,
                           void *stream) {
    if (max_units < 0) return HD_NEGATIVE_UNITS;
    if (!launch->iterations) return HD_OK;
    const hd_function *entry = &loaded->code->entries[launch->entry];
    void *function = loaded->functions[launch->entry], **arguments = launch->arguments;
    unsigned blocks = hd_count_blocks(loaded, launch, max_units), threads = entry->threads,
             bytes = entry->shared_bytes;
    size_t zeroed = (size_t)launch->zeroed_bytes;
    if (loaded->vendor == HD_AMD) {
        if (entry->cooperative) HD_TRY(hd_refuse_lost_capture(stream));
        if (entry->assertion_count) arguments[launch->argument_count - 1] = (void *)&loaded->report;
        if (zeroed) HD_TRY(HD_HIP(hipMemsetAsync, (void *)(uintptr_t)launch->workspace, 0, zeroed, stream));
        if (entry->cooperative)
            return HD_HIP(hipModuleLaunchCooperativeKernel, function, blocks, 1, 1, threads, 1, 1, bytes,
                          stream, arguments);
        return HD_HIP(hipModuleLaunchKernel, function, blocks, 1, 1, threads, 1, 1, bytes, stream, arguments,
                      NULL);
    }
    for (int i = 0; i < launch->map_count; i++) HD_TRY(hd_encode(&launch->maps[i], &launch->descriptors[i]));
    if (zeroed) HD_TRY(HD_CUDA(cuMemsetD8Async, launch->workspace, 0, zeroed, stream));
    int flag = entry->cooperative ? HD_CU_LAUNCH_ATTRIBUTE_COOPERATIVE : 0;
    if (entry->dependent && !zeroed && hd_drivers[HD_NVIDIA].version >= HD_FIRST_CUDA_TO_CAPTURE_DEPENDENT)
        flag = HD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    if (entry->cluster == 1 && !flag)
        return HD_CUDA(cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, bytes, stream, arguments, NULL);
    hd_attribute attributes[2];
    hd_config config = hd_configure(entry, blocks, flag, stream, attributes);
    return HD_CUDA(cuLaunchKernelEx, &config, function, arguments, NULL);
}

// For any status but that of a check.
HD_FUNCTION const char *hd_describe(int status) {
    const char *text = NULL;
    switch (status) {
    case HD_OK: return "success";
    case HD_NO_DRIVER:
        return "cannot open the GPU's driver (libcuda.so.1 for NVIDIA, libamdhip64.so for AMD)";
    case HD_NO_DEVICE: return "the driver found no GPU that it can use";
    case HD_STUB_DRIVER:
        return "libcuda.so.1 is the toolkit's stub, not the driver; take its folder off LD_LIBRARY_PATH";
    case HD_MISMATCHED_DRIVER:
        return "libcuda.so.1 and NVIDIA's kernel module differ in version, as after an update with no "
               "restart";
    case HD_NOT_READY:
        return "the system is not ready for CUDA; check that NVIDIA's fabric manager is running";
    case HD_OLD_DRIVER: return "the GPU's driver is too old: the launcher needs CUDA 12.0 or ROCm 6.0";
    case HD_NEWER_CODE:
        return "the GPU's driver is too old for this kernel: it takes neither the cubin nor the PTX's "
               "version";
    case HD_CANNOT_CAPTURE: return "the kernel is cooperative, and capturing one into a graph needs ROCm 6.4";
    case HD_NO_CODE: return "no target that the kernel was compiled for fits this GPU";
    case HD_NO_ROOM: return "the GPU has no room for one block of the kernel";
    case HD_NO_MEMORY: return "the host is out of memory";
    case HD_NO_ARGUMENTS: return "args is a null pointer";
    case HD_NEGATIVE_UNITS: return "max_units is negative";
    default: break;
    }
    if (status < -HD_HIP_STATUSES && hd_api.hipGetErrorString)
        text = hd_api.hipGetErrorString(-(status + HD_HIP_STATUSES));
    else if (status < 0 && status > -HD_HIP_STATUSES && hd_api.cuGetErrorString)
        hd_api.cuGetErrorString(-status, &text);
    return text ? text : "unknown status";
}

// Says what to rebuild with, for HD_NO_CODE. The text lasts until this thread's next call.
HD_FUNCTION const char *hd_advise(const char *kernel, const char *built, const hd_target *targets,
                                  int count) {
    static __thread char text[1024];
    const char *name = NULL;
    for (int vendor = 0; vendor < HD_VENDORS && !name; vendor++)
        if (hd_drivers[vendor].library) hd_find_target(vendor, targets, count, &name);
    snprintf(text, sizeof text, "no target that %.200s was compiled for (%.400s) fits this GPU%s%s", kernel,
             built, name ? "; rebuild it with -t " : ", nor does any other of Heddle's", name ? name : "");
    return text;
}

// A failed assertion ends in a trap, after which the driver fails every call with no word of why.
HD_FUNCTION const char *hd_explain(hd_kernel *kernel, int status) {
    const hd_loaded *loaded = status < 0 ? __atomic_load_n(&kernel->loaded, __ATOMIC_ACQUIRE) : NULL;
    for (; loaded; loaded = loaded->next) {
        uint32_t code = loaded->report ? __atomic_load_n(loaded->report, __ATOMIC_RELAXED) : 0;
        for (int i = 0; code && i < loaded->code->entry_count; i++) {
            const hd_function *entry = &loaded->code->entries[i];
            for (int j = 0; j < entry->assertion_count; j++)
                if (entry->assertions[j].code == code) return entry->assertions[j].message;
        }
    }
    return hd_describe(status);
}

#endif
