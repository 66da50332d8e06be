// Allocating, copying and filling memory, and describing it in tensor maps.
#include "driver.h"

#include "../ptx/tensor_map.h"

#include <string.h>

// ---- Allocation

static Result allocate(void *address, size_t bytes, bool on_host) {
    ENTER(NEEDS_CONTEXT, address);
    Status status = emu_refuse_in_capture();
    uint64_t allocated = 0;
    if (!status) status = emu_allocate(bytes, on_host, &allocated);
    memcpy(address, &allocated, sizeof allocated);
    return cuda_result(status);
}

API cuMemAlloc_v2(DeviceAddress *address, size_t bytes) {
    return allocate(address, bytes, false);
}

API cuMemAllocAsync(DeviceAddress *address, size_t bytes, Stream *stream UNUSED) {
    return allocate(address, bytes, false);
}

API cuMemAllocManaged(DeviceAddress *address, size_t bytes, unsigned flags UNUSED) {
    return allocate(address, bytes, true);
}

API cuMemAllocHost_v2(void **pointer, size_t bytes) {
    return allocate((void *)pointer, bytes, true);
}

API cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags UNUSED) {
    return allocate((void *)pointer, bytes, true);
}

API cuMemFree_v2(DeviceAddress address) {
    ENTER(NEEDS_CONTEXT, true);
    Status status = emu_refuse_in_capture();
    return cuda_result(status || !address ? status : emu_free(address));
}

API cuMemFreeAsync(DeviceAddress address, Stream *stream UNUSED) {
    return cuMemFree_v2(address);
}

API cuMemFreeHost(void *pointer) {
    return cuMemFree_v2((uintptr_t)pointer);
}

API cuMemHostGetDevicePointer_v2(DeviceAddress *address, void *pointer, unsigned flags UNUSED) {
    ENTER(NEEDS_CONTEXT, address && emu_find_region((uintptr_t)pointer));
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

API cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT, true);
    if (free_bytes) *free_bytes = DEVICE_BYTES - emu_allocated_bytes();
    if (total_bytes) *total_bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

API cuMemGetAddressRange_v2(DeviceAddress *base, size_t *bytes, DeviceAddress address) {
    ENTER(NEEDS_CONTEXT, true);
    const Region *region = emu_find_region(address);
    if (!region) return CUDA_ERROR_NOT_FOUND;
    if (base) *base = region->base;
    if (bytes) *bytes = region->bytes;
    return CUDA_SUCCESS;
}

API cuPointerGetAttribute(void *value, int attribute, DeviceAddress address) {
    enum { CONTEXT = 1 };
    ENTER(NEEDS_INIT, value && emu_find_region(address));
    if (attribute != CONTEXT) return cuda_result(emu_pointer_attribute(value, attribute, address));
    *(void **)value = cuda_context_of(emu_find_region(address)->owner);
    return CUDA_SUCCESS;
}

// ---- Copies and fills. Each has a form that takes a stream, and one for the default stream.

static Result enqueue(Stream *stream, Work work) {
    ENTER(NEEDS_CONTEXT, true);
    return cuda_result(emu_enqueue(emu_named_stream(stream), work));
}

#define DEFINE_COPY(name, suffix, To, side_to, From, side_from)               \
    API name##Async##suffix(To to, From from, size_t bytes, Stream *stream) { \
        return enqueue(stream, (Work){.kind = WORK_COPY,                      \
                                      .to = (uintptr_t)to,                    \
                                      .from = (uintptr_t)from,                \
                                      .bytes = bytes,                         \
                                      .to_side = (side_to),                   \
                                      .from_side = (side_from)});             \
    }                                                                         \
    API name##suffix(To to, From from, size_t bytes) {                        \
        return name##Async##suffix(to, from, bytes, NULL);                    \
    }

DEFINE_COPY(cuMemcpy, , DeviceAddress, SIDE_EITHER, DeviceAddress, SIDE_EITHER)
DEFINE_COPY(cuMemcpyHtoD, _v2, DeviceAddress, SIDE_DEVICE, const void *, SIDE_HOST)
DEFINE_COPY(cuMemcpyDtoH, _v2, void *, SIDE_HOST, DeviceAddress, SIDE_DEVICE)
DEFINE_COPY(cuMemcpyDtoD, _v2, DeviceAddress, SIDE_DEVICE, DeviceAddress, SIDE_DEVICE)

#define DEFINE_FILL(bits)                                                                              \
    API cuMemsetD##bits##Async(DeviceAddress to, uint##bits##_t value, size_t count, Stream *stream) { \
        if (count > DEVICE_BYTES) return CUDA_ERROR_INVALID_VALUE;                                     \
        return enqueue(stream, (Work){.kind = WORK_FILL,                                               \
                                      .to = to,                                                        \
                                      .bytes = count * sizeof value,                                   \
                                      .to_side = SIDE_DEVICE,                                          \
                                      .pattern = value,                                                \
                                      .pattern_bytes = sizeof value});                                 \
    }                                                                                                  \
    API cuMemsetD##bits##_v2(DeviceAddress to, uint##bits##_t value, size_t count) {                   \
        return cuMemsetD##bits##Async(to, value, count, NULL);                                         \
    }

DEFINE_FILL(8)
DEFINE_FILL(16)
DEFINE_FILL(32)

// ---- Tensor maps

static Result store_map(void *to, const TensorMap *map, const char *problem) {
    if (!problem)
        problem = (uintptr_t)to % TENSOR_MAP_ALIGNMENT ? "the map itself is not aligned to 64 bytes"
                                                       : tensor_map_problem(map);
    if (problem) {
        fprintf(stderr, "heddle-emu: cannot encode a tensor map: %s\n", problem);
        return CUDA_ERROR_INVALID_VALUE;
    }
    memset(to, 0, TENSOR_MAP_BYTES);
    memcpy(to, map, sizeof *map);
    return CUDA_SUCCESS;
}

API cuTensorMapEncodeTiled(void *to, unsigned type, unsigned rank, void *address, const uint64_t *sizes,
                           const uint64_t *stride_bytes, const uint32_t *box, const uint32_t *steps,
                           unsigned interleave, unsigned swizzle, unsigned promotion, unsigned fill) {
    enum { LAST_SWIZZLE = SWIZZLE_128 + ATOM_64, LAST_PROMOTION = 3 };
    static const MapElement elements[] = {MAP_U8,           MAP_U16,  MAP_U32,         MAP_S32,
                                          MAP_U64,          MAP_S64,  MAP_F16,         MAP_F32,
                                          MAP_F64,          MAP_BF16, MAP_F32_FLUSHED, MAP_TF32,
                                          MAP_TF32_FLUSHED, MAP_U4,   MAP_U4_PADDED,   MAP_U6_PADDED};
    ENTER(NEEDS_CONTEXT, to && sizes && box && steps && (stride_bytes || rank < 2));
    int version = cuda_gpu()->version;
    if (version < 90) return CUDA_ERROR_NOT_SUPPORTED;
    if (type >= (version >= 100 ? COUNT_OF(elements) : MAP_U4) || (interleave | fill) > 3 ||
        promotion > LAST_PROMOTION || swizzle > (version / 10 == 10 ? LAST_SWIZZLE : SWIZZLE_128))
        return store_map(to, NULL, "the element type, interleave, swizzle, promotion or fill is unknown");
    if (rank < 1 || rank > MOST_RANK) return store_map(to, NULL, "the rank is not from 1 to 5");
    TensorMap map = {.address = (uintptr_t)address,
                     .last_axis = (uint16_t)(rank - 1),
                     .element = elements[type],
                     .interleave = (uint16_t)interleave,
                     .fills_nan = (uint16_t)fill,
                     .swizzle = (uint16_t)min_of(swizzle, SWIZZLE_128),
                     .atomicity = (uint16_t)max_of((int)swizzle - SWIZZLE_128, 0)};
    if (version >= 100 && emu_driver_version(USUAL_CUDA) <= DRIVER_VERSION(13, 1)) map.flags = MAP_IS_LARGE;
    for (unsigned axis = 0; axis < rank; axis++) {
        if (sizes[axis] - 1 > UINT32_MAX) return store_map(to, NULL, "a size is not from 1 to 2^32");
        map.last[axis] = (uint32_t)(sizes[axis] - 1);
        map.box[axis] = box[axis];
        map.steps[axis] = steps[axis];
        if (axis) map.stride_bytes[axis - 1] = stride_bytes[axis - 1];
    }
    return store_map(to, &map, NULL);
}

API cuTensorMapReplaceAddress(void *old, void *address) {
    ENTER(NEEDS_CONTEXT, old);
    TensorMap map;
    memcpy(&map, old, sizeof map);
    map.address = (uintptr_t)address;
    return store_map(old, &map, NULL);
}
