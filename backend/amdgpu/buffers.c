// Global memory through buffer instructions, which need no branch at a tensor's edge, and their loads
// straight into LDS [CDNA 9.1].
//
// Each access has a resource of its own that starts at the tile's first element, so 32-bit offsets serve
// tensors of any size. A masked element is given an offset past the resource's end.
#include "../common/access.h"
#include "amdgpu.h"

enum { RESOURCE_SPACE = 8, WAVE_BYTES = WAVE_SIZE * VECTOR_BYTES };
enum { RAW_WORDS = 0x27000 }; // a resource's last word: 32-bit data, and no flags

static LLVMValueRef resource(Lowering *l, const GlobalAddress *address) {
    Emitter *e = l->e;
    const void *key[] = {address->base, address->extent, l};
    LLVMValueRef made = recall(l, (const void *)key, sizeof key);
    if (made) return made;
    LLVMValueRef base = amdgpu_uniform(l, address->base), extent = amdgpu_uniform(l, address->extent);
    made = emit_call(
        e, "llvm.amdgcn.make.buffer.rsrc.p8.p1", LLVMPointerTypeInContext(e->context, RESOURCE_SPACE),
        ARGS(base, int_of(e->i16, 0), index_cast(l, LLVMZExt, extent, e->i64), i32_of(e, RAW_WORDS)));
    return remember(l, (const void *)key, sizeof key, made);
}

// The constant comes last, where LLVM folds it into the instruction. The scalar offset stays 0, since GPUs
// differ in whether their range check includes it.
static LLVMValueRef offset_when(Lowering *l, const GlobalAddress *address, LLVMValueRef when) {
    Emitter *e = l->e;
    LLVMValueRef offset = index_op(l, LLVMAdd, index_cast(l, LLVMTrunc, address->thread, e->i32),
                                   index_cast(l, LLVMTrunc, address->step, e->i32));
    return index_with(l, LLVMAdd, index_select(l, when, offset, i32_of(e, INT32_MIN)), address->bytes);
}

static const char *buffer_intrinsic(Lowering *l, const char *verb, int bytes) {
    if (bytes <= WORD_BYTES)
        return arena_printf(l->arena, "llvm.amdgcn.raw.ptr.buffer.%s.i%d", verb, 8 * bytes);
    return arena_printf(l->arena, "llvm.amdgcn.raw.ptr.buffer.%s.v%di32", verb, bytes / WORD_BYTES);
}

// Returns the zeros that an access without a buffer resource reads in place of a masked position.
static LLVMValueRef zeros(Lowering *l) {
    static const char name[] = "heddle.zeros";
    LLVMValueRef global = LLVMGetNamedGlobal(l->e->module, name);
    if (global) return global;
    LLVMTypeRef type = memory_type(l, VECTOR_BYTES);
    global = LLVMAddGlobalInAddressSpace(l->e->module, type, name, GLOBAL_SPACE);
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetLinkage(global, LLVMInternalLinkage);
    LLVMSetAlignment(global, VECTOR_BYTES);
    return global;
}

LLVMValueRef amdgpu_load(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when) {
    LLVMValueRef none = i32_of(l->e, 0);
    if (from->extent)
        return emit_call(l->e, buffer_intrinsic(l, "load", bytes), memory_type(l, bytes),
                         ARGS(resource(l, from), offset_when(l, from, when), none, none));
    LLVMValueRef bits = load_bits(l, emit_select(l->e, when, global_pointer(l, from), zeros(l)), bytes);
    state_alignment(bits, from->access);
    if (access_reads_input(l->kernel, from->access))
        set_metadata(l->e, bits, "invariant.load", emit_node(l->e, NO_ARGS));
    return bits;
}

void amdgpu_store(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    LLVMValueRef none = i32_of(l->e, 0);
    if (!to->extent) {
        store_portably(l, to, bits, when);
        return;
    }
    emit_call(l->e, buffer_intrinsic(l, "store", bytes_of(LLVMTypeOf(bits))), l->e->void_type,
              ARGS(bits, resource(l, to), offset_when(l, to, when), none, none));
}

// ---- Loads to LDS
//
// A wave writes 1 KiB in the order of its lanes, so the buffer is distributed to waves in such chunks, and
// each lane fetches the vector that the swizzle puts in its place.

static const Op *buffer_of(const Op *copy) {
    return operand(access_extra(copy, 0)->op, 0)->op;
}

static int chunks_of(Lowering *l, const Op *copy) {
    int vector_width = elements_in(access_type(copy).element, VECTOR_BYTES);
    if (copy->at.engine != ENGINE_ASYNC || !(access_is_bounded(l, copy) || access_gathers(copy)) ||
        access_may_cut(l, copy, vector_width))
        return 0;
    return (int)(type_bytes(result(buffer_of(copy), 0)->type) / WAVE_BYTES);
}

int amdgpu_copy_instructions(Lowering *l, const Op *copy) {
    return chunks_of(l, copy) / l->warps;
}

// Returns a layout in the order of the buffer's bytes before the swizzle, with one warp for each chunk.
static Layout chunk_layout(const SharedTile *tile) {
    int along = tile->axis, across = !along, vectors = tile->row_bytes / VECTOR_BYTES;
    Layout layout = {0};
    layout_extend(&layout, LEVEL_REGISTER, along, tile->strip_width / vectors);
    layout_extend(&layout, LEVEL_LANE, along, vectors);
    layout_extend(&layout, LEVEL_LANE, across, WAVE_SIZE / vectors);
    layout_extend(&layout, LEVEL_WARP, across, tile->strip_bytes / WAVE_BYTES);
    layout_extend(&layout, LEVEL_WARP, along, tile->type.shape[along] / tile->strip_width);
    return layout;
}

// The swizzle is its own inverse, and moves no vector out of its chunk.
static LLVMValueRef swizzled_lane(Lowering *l, const SharedTile *tile, int first_chunk) {
    int apart = is_power_of_two(l->warps) ? first_chunk : 0;
    LLVMValueRef start =
        index_with(l, LLVMMul, index_with(l, LLVMAdd, l->warp, first_chunk - apart), WAVE_BYTES);
    LLVMValueRef offset =
        swizzle_offset(l, tile, index_op(l, LLVMAdd, start, index_with(l, LLVMMul, l->lane, VECTOR_BYTES)));
    offset = index_with(l, LLVMXor, offset, swizzled_offset(tile, apart * WAVE_BYTES) % WAVE_BYTES);
    return index_with(l, LLVMURem, index_with(l, LLVMUDiv, offset, VECTOR_BYTES), WAVE_SIZE);
}

// Each lane has an address of its own. The layout of the indices gives each warp whole chunks.
static void gather_directly(Lowering *l, const Op *copy) {
    Emitter *e = l->e;
    SharedTile tile = view_tile(l, access_extra(copy, 0));
    int run = elements_in(tile.type.element, VECTOR_BYTES), place[MAX_RANK];
    Layout layout = copy_layout(l, copy, run);
    const int *order = vector_order(l, &layout, tile.axis, run);
    LLVMValueRef lane = l->lane, none = i32_of(e, 0);
    LLVMValueRef own = offset_pointer(l, tile.base, index_with(l, LLVMMul, l->warp, WAVE_BYTES));
    for (int i = 0; i < layout_size(&layout, LEVEL_REGISTER); i += run) {
        layout_place(&layout, LEVEL_REGISTER, order[i], place);
        int offset = shared_offset(&tile, place);
        l->lane = swizzled_lane(l, &tile, offset / WAVE_BYTES);
        TileAccess a = access_begin(l, copy, &layout);
        GlobalAddress from = access_address(l, &a, order[i]);
        LLVMValueRef source =
            emit_select(e, access_inside(l, &a, order[i]), global_pointer(l, &from), zeros(l));
        emit_call(
            e, "llvm.amdgcn.global.load.lds", e->void_type,
            ARGS(source, offset_pointer(l, own, i32_of(e, offset)), i32_of(e, VECTOR_BYTES), none, none));
        l->lane = lane;
    }
}

bool amdgpu_copy_directly(Lowering *l, const Op *copy) {
    int chunks = chunks_of(l, copy);
    if (chunks && access_gathers(copy)) gather_directly(l, copy);
    if (!chunks || access_gathers(copy)) return chunks;
    Emitter *e = l->e;
    SharedTile tile = view_tile(l, access_extra(copy, 0));
    Layout layout = chunk_layout(&tile);
    LLVMValueRef lane = l->lane, warp = l->warp, none = i32_of(e, 0);
    for (int first = 0; first < chunks; first += l->warps) {
        l->lane = swizzled_lane(l, &tile, first);
        l->warp = index_with(l, LLVMAdd, warp, first);
        TileAccess a = access_begin(l, copy, &layout);
        GlobalAddress from = access_address(l, &a, 0);
        LLVMValueRef offset =
            offset_when(l, &from, both(l, access_inside(l, &a, 0), elements_exist(l, &layout, a.type)[0]));
        LLVMValueRef to = offset_pointer(l, tile.base, index_with(l, LLVMMul, warp, WAVE_BYTES)),
                     source = resource(l, &from);
        Branch branch = branch_begin(
            l, first + l->warps <= chunks ? i1_of(e, true) : index_test(l, LLVMIntULT, warp, chunks - first));
        emit_call(e, "llvm.amdgcn.raw.ptr.buffer.load.lds", e->void_type,
                  ARGS(source, offset_pointer(l, to, i32_of(e, (int64_t)first * WAVE_BYTES)),
                       i32_of(e, VECTOR_BYTES), offset, none, none, none));
        branch_end(l, &branch, 0, NULL);
        l->lane = lane;
        l->warp = warp;
    }
    return true;
}
