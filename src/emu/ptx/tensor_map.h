// A tensor map: 128 bytes that the driver or a kernel fills in, and that bulk copies read [PTX 5.5].
#ifndef HEDDLE_EMU_TENSOR_MAP_H
#define HEDDLE_EMU_TENSOR_MAP_H

#include "ptx.h"

enum { MOST_RANK = 5, TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };

// In the order of tensormap.replace. The driver's own order differs.
typedef enum {
    MAP_U8,
    MAP_U16,
    MAP_U32,
    MAP_S32,
    MAP_U64,
    MAP_S64,
    MAP_F16,
    MAP_F32,
    MAP_F32_FLUSHED,
    MAP_F64,
    MAP_BF16,
    MAP_TF32,
    MAP_TF32_FLUSHED,
    MAP_U4,
    MAP_U4_PADDED, // in shared memory, each 16 elements take a chunk
    MAP_U6_PADDED,
    MAP_ELEMENT_COUNT,
} MapElement;

enum { PADDED_ROW = 128 }; // elements

// Values of the fields below.
enum { INTERLEAVE_32 = 2, SWIZZLE_32 = 1, SWIZZLE_128 = 3, ATOM_FLIPPED = 2, ATOM_64 = 3 };

// Drivers through 13.1 set this whatever the tensor's size. On Blackwell, copies of a tensor that is small
// and not dense then fault now and then [release notes of driver 595.71.05].
enum { MAP_IS_LARGE = 1 << 21, LARGE_TENSOR_BYTES = 128 << 10 };

// Axes go from the innermost out. Programs must not rely on this layout.
typedef struct TensorMap {
    uint64_t address;
    uint64_t flags; // MAP_IS_LARGE, in the place where programs clear it
    uint64_t stride_bytes[MOST_RANK - 1];
    uint32_t last[MOST_RANK]; // each size less one
    uint32_t box[MOST_RANK];
    uint32_t steps[MOST_RANK];
    uint16_t last_axis, element, interleave, fills_nan;
    uint16_t swizzle;   // none, or 32, 64 or 128 bytes wide
    uint16_t atomicity; // 16 bytes, 32, 32 with a flip, or 64
} TensorMap;

ValueType tensor_map_type(const TensorMap *map); // TYPE_U8 for narrower elements
// What so many elements take in global memory.
int64_t tensor_map_bytes(const TensorMap *map, int64_t elements);
static inline bool tensor_map_pads(const TensorMap *map) {
    return map->element >= MAP_U4_PADDED;
}
// The bytes of global memory that go to one chunk of shared memory.
static inline int tensor_map_chunk_bytes(const TensorMap *map) {
    return tensor_map_pads(map) ? (int)tensor_map_bytes(map, CHUNK_BYTES) : CHUNK_BYTES;
}
// Of the box, in shared memory.
static inline int tensor_map_row_bytes(const TensorMap *map) {
    return tensor_map_pads(map) ? (int)map->box[0] : (int)tensor_map_bytes(map, map->box[0]);
}
static inline int tensor_map_swizzle_bytes(const TensorMap *map) {
    return map->swizzle ? CHUNK_BYTES << map->swizzle : 0;
}
// NULL, or the rule of cuTensorMapEncodeTiled that the map breaks.
const char *tensor_map_problem(const TensorMap *map);
// Reads a valid map for a copy, or faults. `site` is a plain read.
TensorMap tensor_map_fetch(Warp *warp, int lane, uint64_t address, uint16_t site);

#endif
