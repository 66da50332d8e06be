// The rules of tensor maps, and the instructions that make them on the device [PTX 9.7.9.28, 9.7.13.16].
#include "tensor_map.h"

#include "decode.h"

#include <string.h>

enum { MOST_BOX = 256, MOST_STEP = 8 };

_Static_assert(sizeof(TensorMap) <= TENSOR_MAP_BYTES, "a map must fit in the driver's type");

ValueType tensor_map_type(const TensorMap *map) {
    static const ValueType types[MAP_ELEMENT_COUNT] = {
        TYPE_U8,  TYPE_U16, TYPE_U32,  TYPE_S32, TYPE_U64, TYPE_S64, TYPE_F16, TYPE_F32,
        TYPE_F32, TYPE_F64, TYPE_BF16, TYPE_F32, TYPE_F32, TYPE_U8,  TYPE_U8,  TYPE_U8};
    return types[map->element];
}

int64_t tensor_map_bytes(const TensorMap *map, int64_t elements) {
    if (map->element < MAP_U4) return elements * type_bytes(tensor_map_type(map));
    return elements * (map->element == MAP_U6_PADDED ? 6 : 4) / 8;
}

static const char *packing_problem(const TensorMap *map) {
    if (map->element == MAP_U4 && (map->last[0] % 2 == 0 || map->box[0] % 2))
        return "a row of 4-bit elements is not whole bytes";
    if (!tensor_map_pads(map)) return NULL;
    uint64_t places = map->address;
    for (int axis = 0; axis < map->last_axis; axis++) places |= map->stride_bytes[axis];
    if (places / CHUNK_BYTES % 2) return "padded elements need an address and strides aligned to 32 bytes";
    if (map->box[0] != PADDED_ROW || (map->last[0] + 1) % PADDED_ROW)
        return "padded elements need a box of 128, in rows that are a multiple of 128";
    bool swizzles_well = !map->swizzle || (map->swizzle == SWIZZLE_128 && map->atomicity != ATOM_FLIPPED);
    return swizzles_well ? NULL : "padded elements need the 128-byte swizzle, or none";
}

const char *tensor_map_problem(const TensorMap *map) {
    if (map->element >= MAP_ELEMENT_COUNT) return "the element type is unknown";
    if (map->last_axis >= MOST_RANK) return "the rank is not from 1 to 5";
    if (map->interleave > INTERLEAVE_32 || map->swizzle > SWIZZLE_128 || map->atomicity > ATOM_64 ||
        map->fills_nan > 1)
        return "the interleave, swizzle or fill is unknown";
    uint64_t alignment = map->interleave == INTERLEAVE_32 ? 2 * CHUNK_BYTES : CHUNK_BYTES;
    if (map->address % alignment) return "the address is not aligned to 16 bytes";
    for (int axis = 0; axis <= map->last_axis; axis++) {
        if (map->box[axis] < 1 || map->box[axis] > MOST_BOX) return "a box size is not from 1 to 256";
        if (map->steps[axis] < 1 || map->steps[axis] > MOST_STEP)
            return "an element stride is not from 1 to 8";
        if (axis && (map->stride_bytes[axis - 1] % alignment || map->stride_bytes[axis - 1] >> 40))
            return "a stride is not a multiple of 16 bytes below 2^40";
    }
    const char *problem = packing_problem(map);
    if (problem) return problem;
    if (map->fills_nan && !type_is_float(tensor_map_type(map))) return "only floats can be filled with NaN";
    if (map->interleave && map->last_axis < 2) return "an interleaved tensor needs three axes";
    if (map->interleave)
        return map->interleave == INTERLEAVE_32 && map->swizzle != SWIZZLE_32
                   ? "this interleave needs the 32-byte swizzle"
                   : NULL;
    int row_bytes = tensor_map_row_bytes(map);
    if (row_bytes % CHUNK_BYTES) return "the box's rows are not a multiple of 16 bytes";
    return map->swizzle && row_bytes > tensor_map_swizzle_bytes(map)
               ? "the box's rows are wider than the swizzle"
               : NULL;
}

// What the driver accepts, but the manuals do not define or the emulator lacks.
static const char *copy_problem(const TensorMap *map) {
    if (map->interleave || map->atomicity == ATOM_FLIPPED) return "the emulator lacks its layout";
    bool is_narrow = tensor_map_row_bytes(map) < tensor_map_swizzle_bytes(map);
    return is_narrow ? "the layout of rows narrower than the swizzle is not documented" : NULL;
}

static bool is_small_with_gaps(const TensorMap *map) {
    double dense = (double)tensor_map_bytes(map, map->last[0] + 1LL), span = dense;
    for (int axis = 1; axis <= map->last_axis; axis++) {
        dense *= map->last[axis] + 1.0;
        span += (double)map->last[axis] * (double)map->stride_bytes[axis - 1];
    }
    return span < LARGE_TENSOR_BYTES && span != dense;
}

static Place resolve_map(Warp *warp, int lane, uint64_t address) {
    return emu_resolve(warp, lane, SPACE_GENERIC, address, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT);
}

static void check_acquired(Warp *warp, int lane, Place place) {
    Stamp write = emu_last_write(place);
    const Stamp *acquired = map_get_pointer(&ptx_block(warp->block)->acquired_maps, place_data(place));
    if (!write.time || (acquired && !memcmp(acquired, &write, sizeof write))) return;
    emu_report(warp, lane, STATUS_RACE,
               "a tensor map was written in this launch, and a proxy fence is missing before its use");
    emu_report_stamp(warp->launch, "written by", write);
    emu_abort(warp->launch);
}

TensorMap tensor_map_fetch(Warp *warp, int lane, uint64_t address, uint16_t site) {
    Place place = resolve_map(warp, lane, address);
    if (place.region->space != SPACE_GLOBAL && place.region->space != SPACE_PARAM)
        EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION,
                  "a tensor map must be a parameter or in global memory");
    TensorMap map, undefined;
    emu_touch(warp, emu_stamp(warp, QUEUE_NONE, site, lane), place, TENSOR_MAP_BYTES);
    check_acquired(warp, lane, place);
    if (emu_read_bytes(place, &map, &undefined, sizeof map) && warp->launch->checks)
        EMU_FAULT(warp, lane, STATUS_UNINITIALIZED, "the tensor map was never written");
    const char *problem = tensor_map_problem(&map);
    if (!problem) problem = copy_problem(&map);
    if (problem)
        EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "the tensor map is not valid: %s", problem);
    if (map.flags & MAP_IS_LARGE && is_small_with_gaps(&map))
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS,
                  "the tensor is under 128 KiB and not dense, so with this driver bit 21 of its map's second "
                  "word must be cleared");
    return map;
}

// ---- Instructions. Their inputs start with generic addresses.

// Writes the `count` bytes at `offset`. A value too large for them stays too large.
static Step replace(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Place place =
            place_plus(resolve_map(warp, lane, emu_input64(warp, inst, 0, lane)), (uint64_t)inst->offset);
        uint64_t value = inst->count == 8 ? emu_input64(warp, inst, 2, lane) : emu_input(warp, inst, 2, lane);
        if (inst->count == 2) value = (uint64_t)min_of((int64_t)value, UINT16_MAX);
        emu_touch(warp, emu_stamp(warp, QUEUE_NONE, inst->write_site, lane), place, inst->count);
        emu_write_bytes(warp->launch, place, &value, NULL, inst->count);
    }
    return STEP_NEXT;
}

static Step copy_map(Warp *warp, const Inst *inst, LaneMask active) {
    int lane = first_lane(active);
    Place to = resolve_map(warp, lane, emu_input64(warp, inst, 0, lane)),
          from = resolve_map(warp, lane, emu_input64(warp, inst, 2, lane));
    uint8_t data[TENSOR_MAP_BYTES], undefined[TENSOR_MAP_BYTES];
    emu_converge(warp);
    emu_touch(warp, emu_stamp(warp, QUEUE_NONE, inst->read_site, lane), from, sizeof data);
    emu_touch(warp, emu_stamp(warp, QUEUE_NONE, inst->write_site, lane), to, sizeof data);
    emu_write_bytes(warp->launch, to, data,
                    emu_read_bytes(from, data, undefined, sizeof data) ? undefined : NULL, sizeof data);
    emu_converge(warp);
    // Triton lets TMA overwrite the source with no further fence.
    if (!(warp->launch->rules & RULE_EVERY_FENCE)) emu_proxy_fence(warp, PLANE_FENCED_SHARED);
    return STEP_NEXT;
}

static Step acquire_map(Warp *warp, const Inst *inst, LaneMask active) {
    Arena *arena = &warp->launch->arena;
    Map *acquired = &ptx_block(warp->block)->acquired_maps;
    EACH_ACTIVE(lane, active) {
        Place place = resolve_map(warp, lane, emu_input64(warp, inst, 0, lane));
        Stamp *stamp = map_get_pointer(acquired, place_data(place));
        if (!stamp) map_put_pointer(arena, acquired, place_data(place), stamp = NEW(arena, Stamp));
        *stamp = emu_last_write(place);
    }
    return STEP_NEXT;
}

static void decode_replace(Decoder *d, int variant UNUSED) {
#define FIELD(name, axes)                                                     \
    {                                                                         \
        offsetof(TensorMap, name), sizeof((TensorMap){0}.name) / (axes), axes \
    }
    static const struct {
        int offset, bytes, axes;
    } fields[] = {
        FIELD(address, 1),       FIELD(stride_bytes, MOST_RANK - 1),
        FIELD(last, MOST_RANK),  FIELD(box, MOST_RANK),
        FIELD(steps, MOST_RANK), FIELD(last_axis, 1),
        FIELD(element, 1),       FIELD(interleave, 1),
        FIELD(fills_nan, 1),     FIELD(swizzle, 1),
        FIELD(atomicity, 1),
    };
    int index = ptx_need(d, "global_address global_stride global_dim box_dim element_stride rank elemtype "
                            "interleave_layout fill_mode swizzle_mode swizzle_atomicity");
    int bytes = fields[index].bytes, axes = fields[index].axes;
    ptx_need(d, "b1024");
    ptx_need(d, bytes == 8 ? "b64" : "b32");
    ptx_read_generic(d, ptx_space(d));
    d->inst.offset = fields[index].offset + (axes > 1 ? bytes * ptx_immediate(d, 0, axes - 1) : 0);
    d->inst.count = (uint8_t)bytes;
    Value value = ptx_next_source(d, bytes == 8 ? PTX_B64 : PTX_B32);
    bool is_size = fields[index].offset == offsetof(TensorMap, last);
    ptx_input(d, is_size ? ptx_helper(d, INT_SUB, TYPE_U32, value, ptx_constant(d, 1, 1)) : value);
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    ptx_protocol(d, replace);
}

static void decode_copy(Decoder *d, int variant UNUSED) {
    ptx_need(d, "tensormap::generic");
    ptx_need(d, "release");
    ptx_scope(d, SCOPE_NONE);
    ptx_need_aligned(d);
    ptx_read_generic(d, ptx_space(d));
    ptx_read_generic(d, ptx_space(d));
    ptx_immediate(d, TENSOR_MAP_BYTES, TENSOR_MAP_BYTES);
    d->inst.read_site = ptx_site(d, (Site){0});
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    ptx_protocol(d, copy_map);
}

static void decode_fence(Decoder *d, int variant UNUSED) {
    bool acquires = ptx_need(d, "release acquire");
    ptx_scope(d, SCOPE_NONE);
    if (acquires) {
        ptx_read_generic(d, SPACE_GENERIC);
        ptx_immediate(d, TENSOR_MAP_BYTES, TENSOR_MAP_BYTES);
    }
    ptx_protocol(d, acquires ? acquire_map : emu_nothing);
}

const Opcode ptx_tensor_map_opcodes[] = {
    {"tensormap.replace.tile", decode_replace, 0, 90},
    {"tensormap.cp_fenceproxy", decode_copy, 0, 90},
    {"fence.proxy.tensormap::generic", decode_fence, 0, 90},
    {0},
};
