// MFMA, and the reads of shared memory that transpose its operands.
#include "amdgpu.h"

#include <string.h>

enum { PINNED_ACCUMULATORS = 64, DEEP_ELEMENTS = 32 /* in a lane, where K is 128 */ };
enum { GROUP_DIGITS = 4 }; // a transposing read works within groups of 16 lanes

// Short of registers, LLVM would sink each read to the instruction that needs it, and wait there. So where
// the fragments are small, each step's reads are pinned in front of the step before.
bool amdgpu_lower_product(Lowering *l, const Op *issue) {
    AmdgpuState *state = amdgpu_state(l);
    if (!issue->at.unit || state->staggered) return false;
    state->pins_reads = register_count(result(issue, 0)) <= PINNED_ACCUMULATORS;
    amdgpu_set_priority(l, true);
    lower_product(l, issue);
    amdgpu_set_priority(l, false);
    state->pins_reads = false;
    return true;
}

static LLVMValueRef deep_words(Lowering *l, const Fragment *x) {
    LLVMValueRef words[8];
    int run = elements_in(x->element, WORD_BYTES);
    for (int i = 0; i < DEEP_ELEMENTS / run; i++)
        words[i] = pack_elements(l, run, x->elements + (ptrdiff_t)i * run);
    return emit_vector(l->e, DEEP_ELEMENTS / run, words);
}

static LLVMValueRef format_of(Lowering *l, const Fragment *x) { // [CDNA 7.1.5]
    return i32_of(l->e, x->element == E2M1 ? 4 : x->element == E5M2);
}

// With two constant scales of 0, LLVM picks the instruction that has none. The bytes above a scale are
// ignored.
static LLVMValueRef deep_scales(Lowering *l, const Fragment *x) {
    if (!x->scales) return i32_of(l->e, 0);
    return LLVMIsConstant(x->scales) ? with_int(l->e, LLVMOr, x->scales, 1 << 8) : x->scales;
}

static LLVMValueRef multiply_deep(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                                  LLVMValueRef sum) {
    LLVMValueRef first = deep_words(l, b), second = deep_words(l, a), low_byte = i32_of(l->e, 0);
    const char *name = arena_printf(l->arena, "%s.v%di32.v%di32", unit->instruction, element_bits(b->element),
                                    element_bits(a->element));
    return emit_call(l->e, name, LLVMTypeOf(sum),
                     ARGS(first, second, sum, format_of(l, b), format_of(l, a), low_byte, deep_scales(l, b),
                          low_byte, deep_scales(l, a)));
}

static LLVMValueRef multiply_in_steps(Lowering *l, const MatrixUnit *unit, const Fragment *a,
                                      const Fragment *b, LLVMValueRef sum) {
    Emitter *e = l->e;
    unsigned id = LLVMLookupIntrinsicID(unit->instruction, strlen(unit->instruction));
    LLVMTypeRef type = LLVMTypeOf(LLVMGetParam(LLVMGetIntrinsicDeclaration(e->module, id, NULL, 0), 0));
    LLVMValueRef plain = i32_of(e, 0);
    int depth = elements_in(unit->element, bytes_of(type));
    for (int k = 0; k < layout_size(unit->a, LEVEL_REGISTER); k += depth) {
        LLVMValueRef first = emit_bitcast(e, pack_elements(l, depth, b->elements + k), type);
        LLVMValueRef second = emit_bitcast(e, pack_elements(l, depth, a->elements + k), type);
        sum = emit_call(e, unit->instruction, LLVMTypeOf(sum), ARGS(first, second, sum, plain, plain, plain));
    }
    return sum;
}

void amdgpu_multiply(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                     LLVMValueRef *c) {
    Emitter *e = l->e;
    if (amdgpu_state(l)->pins_reads && amdgpu_state(l)->has_read) amdgpu_stop_scheduler(e);
    amdgpu_state(l)->has_read = false;
    int accumulators = layout_size(unit->c, LEVEL_REGISTER);
    bool deep = layout_size(unit->a, LEVEL_REGISTER) == DEEP_ELEMENTS;
    LLVMValueRef sum =
        (deep ? multiply_deep : multiply_in_steps)(l, unit, a, b, emit_vector(e, accumulators, c));
    for (int i = 0; i < accumulators; i++) c[i] = emit_extract(e, sum, i);
}

// An accumulator, or a vector from memory, lies in neighbouring registers. Passing it as one LLVM vector
// saves LLVM the work of finding that out.
int amdgpu_tuple_width(Lowering *l, const Value *tile) {
    const Layout *layout = tile->layout;
    int count = register_count(tile), width = elements_in(tile->type.element, VECTOR_BYTES);
    for (const MatrixUnit *unit = l->target->units; unit < l->target->units + l->target->unit_count; unit++) {
        int accumulators = layout_size(unit->c, LEVEL_REGISTER), digits = floor_log2(accumulators);
        bool is_accumulator = element_bits(tile->type.element) >= WORD_BITS && count >= accumulators &&
                              !memcmp(layout->digits, unit->c->digits, (size_t)digits * sizeof(Digit));
        if (is_accumulator) width = (int)max_of(width, accumulators);
    }
    return tile->type.element == BOOL || count % width ? 1 : width;
}

// ---- Transposing reads [CDNA 11.4]
//
// With 16-bit elements, item j of lane i is element i % 4 of what lane 4 j + i / 4 names. So the lanes name
// their rows as if the digits that count 4 neighbours had made way for those that count 4 registers.

bool amdgpu_naming_layout(const Target *target, const SharedTile *tile, const Layout *layout,
                          Layout *naming) {
    int bits = element_bits(tile->type.element);
    if (target->architecture < CDNA4 || (bits != 8 && bits != 16) || tile->type.element == BOOL ||
        tile->row_bytes % TRANSPOSED_BYTES)
        return false;
    int moved = floor_log2(elements_in(tile->type.element, TRANSPOSED_BYTES)), first_lane = 0;
    while (layout->digits[first_lane].level == LEVEL_REGISTER) first_lane++;
    if (first_lane < moved) return false;
    const Digit *lanes = layout->digits + first_lane;
    for (int i = 0; i < moved; i++)
        if (layout->digits[i].extent != 2 || lanes[i].axis != tile->axis || lanes[i].stride != 1 << i)
            return false;
    *naming = *layout;
    for (int i = 0; i < GROUP_DIGITS; i++) {
        Digit *digit = &naming->digits[first_lane + i];
        *digit = i + moved < GROUP_DIGITS ? lanes[i + moved] : layout->digits[i + moved - GROUP_DIGITS];
        digit->level = LEVEL_LANE;
    }
    for (int i = 0; i < moved; i++) naming->digits[i] = (Digit){LEVEL_REGISTER, tile->axis, 2, 1 << i};
    return true;
}

bool amdgpu_transfer(Lowering *l, const Transfer *transfer) {
    Emitter *e = l->e;
    const SharedTile *tile = transfer->tile;
    int count = elements_in(tile->type.element, TRANSPOSED_BYTES);
    Layout naming;
    amdgpu_state(l)->has_read = true;
    if (transfer->writes || aligned_bytes(transfer) < TRANSPOSED_BYTES ||
        !amdgpu_naming_layout(l->target, tile, transfer->layout, &naming))
        return false;
    for (int r = 0; transfer->when && r < layout_size(&naming, LEVEL_REGISTER); r++)
        if (!is_always(transfer->when[r])) return false;
    const char *name =
        count == 4 ? "llvm.amdgcn.ds.read.tr16.b64.v4i16" : "llvm.amdgcn.ds.read.tr8.b64.v2i32";
    LLVMTypeRef type = count == 4 ? LLVMVectorType(e->i16, 4) : LLVMVectorType(e->i32, 2);
    for (int r = 0; r < layout_size(&naming, LEVEL_REGISTER); r += count) {
        int place[MAX_RANK];
        layout_place(&naming, LEVEL_REGISTER, r, place);
        for (int axis = 0; axis < MAX_RANK; axis++) place[axis] += transfer->origin[axis];
        LLVMValueRef bits = emit_call(e, name, type, ARGS(shared_address(l, tile, &naming, place)));
        unpack_elements(l, emit_bitcast(e, bits, memory_type(l, TRANSPOSED_BYTES)),
                        element_type(e, tile->type.element), count, transfer->elements + r);
    }
    return true;
}
