// HIP's errors, its devices and each one's context.
#include "hip.h"

#include "../timing/timing.h"

#include <string.h>

// The table of facts leaves out the fields that a row does not need.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

static _Thread_local HipError last_error;
static _Thread_local int current_device;
static const char contexts[MOST_DEVICES];

// ---- Errors

HipError hip_error(HipError error) {
    if (error) last_error = error;
    return error;
}

HipError hip_result(Status status) {
    static const HipError errors[STATUS_COUNT] = {
        [STATUS_INVALID_VALUE] = hipErrorInvalidValue,
        [STATUS_INVALID_HANDLE] = hipErrorInvalidHandle,
        [STATUS_OUT_OF_MEMORY] = hipErrorOutOfMemory,
        [STATUS_OUT_OF_RESOURCES] = hipErrorLaunchOutOfResources,
        [STATUS_NOT_RESIDENT] = hipErrorCooperativeLaunchTooLarge,
        [STATUS_ILLEGAL_STATE] = hipErrorIllegalState,
        [STATUS_CAPTURE_UNSUPPORTED] = hipErrorStreamCaptureUnsupported,
        [STATUS_CAPTURE_INVALIDATED] = hipErrorStreamCaptureInvalidated,
        [STATUS_CAPTURE_UNMATCHED] = hipErrorStreamCaptureUnmatched,
        [STATUS_CAPTURE_IMPLICIT] = hipErrorStreamCaptureImplicit,
        [STATUS_DEADLOCK] = hipErrorLaunchTimeOut,
        [STATUS_OUT_OF_BOUNDS] = hipErrorIllegalAddress,
        [STATUS_MISALIGNED] = hipErrorIllegalAddress,
        [STATUS_ASSERTION] = hipErrorAssert,
    };
    return hip_error(status && !errors[status] ? hipErrorLaunchFailure : errors[status]);
}

HIP_API hipPeekAtLastError(void) {
    return last_error;
}

HIP_API hipGetLastError(void) {
    HipError error = last_error;
    last_error = hipSuccess;
    return error;
}

#define NAME_CASE(name, number, text) \
    case name: return #name;
#define TEXT_CASE(name, number, text) \
    case name: return text;

EXPORTED const char *hipGetErrorName(HipError error) {
    switch (error) { HIP_ERRORS(NAME_CASE) }
    return "hipErrorUnknown";
}

EXPORTED const char *hipGetErrorString(HipError error) {
    switch (error) { HIP_ERRORS(TEXT_CASE) }
    return "unknown error";
}

HIP_API hipDrvGetErrorName(HipError error, const char **name) {
    REQUIRE(name, hipErrorInvalidValue);
    *name = hipGetErrorName(error);
    return hipSuccess;
}

HIP_API hipDrvGetErrorString(HipError error, const char **text) {
    REQUIRE(text, hipErrorInvalidValue);
    *text = hipGetErrorString(error);
    return hipSuccess;
}

// ---- Devices

static const Gpu *find_gpu(const char *name) {
    const AmdGpu *amd = amd_gpu(name);
    return amd ? &amd->gpu : NULL;
}

static Devices list_devices(bool complain) {
    return emu_list_devices(find_gpu, "gfx942", complain ? "sm_" : NULL);
}

static const AmdGpu *gpu_of(int device) {
    Devices devices = list_devices(false);
    return device >= 0 && device < devices.count ? amd_gpu(devices.gpus[device]->name) : NULL;
}

const AmdGpu *hip_enter(void) {
    emu_lock();
    emu_act_for((Owner){current_device, (uint64_t)current_device});
    const AmdGpu *gpu = gpu_of(current_device);
    if (gpu) emu_time_as(&gpu->gpu);
    return gpu;
}

// Opens a call about any device, and declares `asked`.
#define ENTER_DEVICE(device)                    \
    ENTER();                                    \
    const AmdGpu *const asked = gpu_of(device); \
    REQUIRE(asked, hipErrorInvalidDevice)

static HipError answer(int *to, int device, int value) {
    ENTER_DEVICE(device);
    REQUIRE(to, hipErrorInvalidValue);
    *to = value;
    return hipSuccess;
}

static HipError check_device(int device) {
    return answer(&(int){0}, device, 0);
}

HIP_API hipInit(unsigned flags) {
    REQUIRE(!flags, hipErrorInvalidValue);
    REQUIRE(list_devices(true).count, hipErrorNoDevice);
    return hipSuccess;
}

HIP_API hipRuntimeGetVersion(int *version) {
    int own = emu_driver_version(USUAL_ROCM);
    return answer(version, 0, own * 100000);
}

HIP_API hipDriverGetVersion(int *version) {
    return hipRuntimeGetVersion(version);
}

HIP_API hipGetDeviceCount(int *count) {
    if (count) *count = 0;
    return answer(count, 0, list_devices(false).count);
}

HIP_API hipGetDevice(int *device) {
    return answer(device, 0, current_device);
}

HIP_API hipDeviceGet(int *device, int ordinal) {
    return answer(device, ordinal, ordinal);
}

HIP_API hipSetDevice(int device) {
    return answer(&current_device, device, device);
}

HIP_API hipDeviceSynchronize(void) {
    ENTER();
    return hip_result(emu_synchronize_device());
}

HIP_API hipDeviceGetName(char *name, int length, int device) {
    ENTER_DEVICE(device);
    REQUIRE(name && length > 0, hipErrorInvalidValue);
    snprintf(name, (size_t)length, "Heddle emulator (%s)", asked->gpu.name);
    return hipSuccess;
}

HIP_API hipDeviceTotalMem(size_t *bytes, int device) {
    REQUIRE(bytes, hipErrorInvalidValue);
    *bytes = DEVICE_BYTES;
    return check_device(device);
}

HIP_API hipDeviceComputeCapability(int *major, int *minor, int device) {
    ENTER_DEVICE(device);
    HipError error = answer(major, device, asked->major);
    return error ? error : answer(minor, device, asked->minor);
}

// ---- Attributes and properties

// An attribute's number, and where hipDeviceProp_t has it in HIP 6 and before; 0 if it does not.
typedef struct Fact {
    int attribute, value, offsets[2], bytes;
} Fact;

enum { FACT_COUNT = 24 };

typedef struct Facts {
    Fact all[FACT_COUNT];
} Facts;

static Facts facts_of(const AmdGpu *amd) {
    const Gpu *gpu = &amd->gpu;
    return (Facts){{
        {3, 1},                                 // CanMapHostMemory
        {10, 1, {688, 656}, 4},                 // CooperativeLaunch
        {23, amd->major, {360, 328}, 4},        // ComputeCapabilityMajor
        {24, 1},                                // ManagedMemory
        {25, gpu->unit_blocks},                 // MaxBlocksPerMultiProcessor
        {26, MAX_BLOCK_THREADS, {324, 284}, 4}, // MaxBlockDimX, Y and Z
        {27, MAX_BLOCK_THREADS, {328, 288}, 4},
        {28, MAX_BLOCK_DEPTH, {332, 292}, 4},
        {29, INT32_MAX, {336, 296}, 4}, // MaxGridDimX, Y and Z
        {30, MAX_GRID_HEIGHT, {340, 300}, 4},
        {31, MAX_GRID_HEIGHT, {344, 304}, 4},
        {56, MAX_BLOCK_THREADS, {320, 280}, 4},          // MaxThreadsPerBlock
        {57, gpu->unit_threads, {624, 344}, 4},          // MaxThreadsPerMultiProcessor
        {61, amd->minor, {364, 332}, 4},                 // ComputeCapabilityMinor
        {63, emu_units(), {388, 336}, 4},                // MultiprocessorCount
        {71, gpu->unit_registers, {304, 272}, 4},        // MaxRegistersPerBlock
        {72, gpu->unit_registers},                       // MaxRegistersPerMultiprocessor
        {74, gpu->block_shared_bytes, {296, 264}, 8},    // MaxSharedMemoryPerBlock
        {75, gpu->block_shared_bytes, {696}, 8},         // SharedMemPerBlockOptin
        {76, gpu->unit_shared_bytes, {640}, 8},          // SharedMemPerMultiprocessor
        {85, 1},                                         // UnifiedAddressing
        {87, gpu->lanes, {308, 276}, 4},                 // WarpSize
        {10002, gpu->unit_shared_bytes, {1416, 376}, 8}, // MaxSharedMemoryPerMultiprocessor
        {10018, 1},                                      // NumberOfXccs
    }};
}

// Whatever else HIP can ask about, such as textures and clocks, the emulator has none of.
HIP_API hipDeviceGetAttribute(int *value, int attribute, int device) {
    enum { COMMON_ATTRIBUTES = 92, FIRST_AMD_ATTRIBUTE = 10000, LAST_AMD_ATTRIBUTE = 10018 };
    ENTER_DEVICE(device);
    Facts facts = facts_of(asked);
    for (int i = 0; i < FACT_COUNT; i++)
        if (facts.all[i].attribute == attribute) return answer(value, device, facts.all[i].value);
    bool is_amd = attribute >= FIRST_AMD_ATTRIBUTE && attribute <= LAST_AMD_ATTRIBUTE;
    REQUIRE(is_amd || (attribute >= 0 && attribute < COMMON_ATTRIBUTES), hipErrorInvalidValue);
    return answer(value, device, 0);
}

static HipError get_properties(char *properties, int device, bool old) {
    enum { NAME_BYTES = 256 };
    static const struct {
        size_t bytes, memory, architecture;
    } layouts[] = {{1472, 288, 1160}, {792, 256, 396}};
    ENTER_DEVICE(device);
    REQUIRE(properties, hipErrorInvalidValue);
    memset(properties, 0, layouts[old].bytes);
    Facts facts = facts_of(asked);
    for (const Fact *fact = facts.all; fact < facts.all + FACT_COUNT; fact++)
        if (fact->offsets[old])
            memcpy(properties + fact->offsets[old], &(int64_t){fact->value}, (size_t)fact->bytes);
    memcpy(properties + layouts[old].memory, &(uint64_t){DEVICE_BYTES}, sizeof(uint64_t));
    snprintf(properties + layouts[old].architecture, NAME_BYTES, "%s:sramecc+:xnack-", asked->gpu.name);
    return hipDeviceGetName(properties, NAME_BYTES, device);
}

HIP_API hipGetDevicePropertiesR0600(void *properties, int device) {
    return get_properties(properties, device, false);
}

HIP_API hipGetDevicePropertiesR0000(void *properties, int device) {
    return get_properties(properties, device, true);
}

HIP_API hipGetDeviceProperties(void *properties, int device) {
    return get_properties(properties, device, true);
}

// ---- Contexts, which in HIP are only names for a device

static bool is_context(const void *handle) {
    return (uintptr_t)handle - (uintptr_t)contexts < MOST_DEVICES;
}

HIP_API hipDevicePrimaryCtxRetain(const void **handle, int device) {
    ENTER_DEVICE(device);
    REQUIRE(handle, hipErrorInvalidValue);
    *handle = &contexts[device];
    return hipSuccess;
}

HIP_API hipDevicePrimaryCtxRelease(int device) {
    return check_device(device);
}

HIP_API hipCtxCreate(const void **handle, unsigned flags UNUSED, int device) {
    HipError error = hipDevicePrimaryCtxRetain(handle, device);
    return error ? error : hipSetDevice(device);
}

HIP_API hipCtxGetCurrent(const void **handle) {
    return hipDevicePrimaryCtxRetain(handle, current_device);
}

HIP_API hipCtxSetCurrent(const void *handle) {
    REQUIRE(!handle || is_context(handle), hipErrorInvalidContext);
    return hipSetDevice(handle ? (int)((const char *)handle - contexts) : current_device);
}

HIP_API hipCtxDestroy(const void *handle) {
    REQUIRE(handle, hipErrorInvalidValue);
    REQUIRE(is_context(handle), hipErrorInvalidContext);
    return hipSuccess;
}

HIP_API hipCtxGetDevice(int *device) {
    return hipGetDevice(device);
}

HIP_API hipCtxSynchronize(void) {
    return hipDeviceSynchronize();
}
