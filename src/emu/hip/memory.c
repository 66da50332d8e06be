// HIP's allocations, copies and fills.
#include "hip.h"

typedef enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, EITHER_WAY } CopyKind;

// ---- Allocations

static HipError allocate(uint64_t *address, size_t bytes, bool on_host) {
    ENTER();
    REQUIRE(address, hipErrorInvalidValue);
    TRY(emu_refuse_in_capture());
    *address = 0;
    return bytes ? hip_result(emu_allocate(bytes, on_host, address)) : hipSuccess;
}

HIP_API hipMalloc(uint64_t *address, size_t bytes) {
    return allocate(address, bytes, false);
}

HIP_API hipHostMalloc(uint64_t *address, size_t bytes, unsigned flags UNUSED) {
    return allocate(address, bytes, true);
}

HIP_API hipHostAlloc(uint64_t *address, size_t bytes, unsigned flags UNUSED) {
    return allocate(address, bytes, true);
}

HIP_API hipMallocManaged(uint64_t *address, size_t bytes, unsigned flags UNUSED) {
    return allocate(address, bytes, true);
}

HIP_API hipFree(uint64_t address) {
    ENTER();
    TRY(emu_refuse_in_capture());
    return address ? hip_result(emu_free(address)) : hipSuccess;
}

HIP_API hipHostFree(uint64_t address) {
    return hipFree(address);
}

HIP_API hipHostGetDevicePointer(uint64_t *address, uint64_t pointer, unsigned flags) {
    ENTER();
    const Region *region = emu_find_region(pointer);
    REQUIRE(address && region && region->on_host && !flags, hipErrorInvalidValue);
    *address = pointer;
    return hipSuccess;
}

HIP_API hipMemGetAddressRange(uint64_t *base, size_t *bytes, uint64_t address) {
    ENTER();
    const Region *region = emu_find_region(address);
    REQUIRE(region, hipErrorNotFound);
    if (base) *base = region->base;
    if (bytes) *bytes = region->bytes;
    return hipSuccess;
}

HIP_API hipPointerGetAttribute(void *value, int attribute, uint64_t address) {
    ENTER();
    return hip_result(emu_pointer_attribute(value, attribute, address));
}

HIP_API hipMemGetInfo(size_t *available, size_t *total) {
    ENTER();
    if (available) *available = DEVICE_BYTES - emu_allocated_bytes();
    if (total) *total = DEVICE_BYTES;
    return hipSuccess;
}

// ---- Copies and fills

static HipError enqueue(Stream *stream, Work work) {
    ENTER();
    return hip_result(emu_enqueue(emu_named_stream(stream), work));
}

// A call that waits for its work also reports the fault of an earlier kernel.
static HipError and_wait(HipError error) {
    return error ? error : hipDeviceSynchronize();
}

static HipError copy(uint64_t to, Side to_side, uint64_t from, Side from_side, size_t bytes, Stream *stream) {
    return enqueue(stream, (Work){.kind = WORK_COPY,
                                  .to = to,
                                  .to_side = to_side,
                                  .from = from,
                                  .from_side = from_side,
                                  .bytes = bytes});
}

// HIP goes by what the pointers are, whatever the kind says.
HIP_API hipMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, CopyKind kind, Stream *stream) {
    REQUIRE(kind <= EITHER_WAY, hipErrorInvalidMemcpyDirection);
    return copy(to, SIDE_EITHER, from, SIDE_EITHER, bytes, stream);
}

HIP_API hipMemcpy(uint64_t to, uint64_t from, size_t bytes, CopyKind kind) {
    return and_wait(hipMemcpyAsync(to, from, bytes, kind, NULL));
}

#define DEFINE_COPY(name, to_side, from_side)                                       \
    HIP_API name##Async(uint64_t to, uint64_t from, size_t bytes, Stream *stream) { \
        return copy(to, to_side, from, from_side, bytes, stream);                   \
    }                                                                               \
    HIP_API name(uint64_t to, uint64_t from, size_t bytes) {                        \
        return and_wait(name##Async(to, from, bytes, NULL));                        \
    }

DEFINE_COPY(hipMemcpyHtoD, SIDE_DEVICE, SIDE_HOST)
DEFINE_COPY(hipMemcpyDtoH, SIDE_HOST, SIDE_DEVICE)
DEFINE_COPY(hipMemcpyDtoD, SIDE_DEVICE, SIDE_DEVICE)

static HipError fill(uint64_t to, uint32_t pattern, int width, size_t count, Stream *stream) {
    REQUIRE(count <= DEVICE_BYTES, hipErrorInvalidValue);
    Work work = {.kind = WORK_FILL,
                 .to = to,
                 .to_side = SIDE_DEVICE,
                 .bytes = count * (size_t)width,
                 .pattern = pattern,
                 .pattern_bytes = width};
    return enqueue(stream, work);
}

#define DEFINE_FILL(name, Pattern, width)                                             \
    HIP_API name##Async(uint64_t to, Pattern pattern, size_t count, Stream *stream) { \
        return fill(to, (uint32_t)pattern, width, count, stream);                     \
    }                                                                                 \
    HIP_API name(uint64_t to, Pattern pattern, size_t count) {                        \
        return name##Async(to, pattern, count, NULL);                                 \
    }

DEFINE_FILL(hipMemset, int, 1)
DEFINE_FILL(hipMemsetD8, uint8_t, 1)
DEFINE_FILL(hipMemsetD16, uint16_t, 2)
DEFINE_FILL(hipMemsetD32, int, 4)
