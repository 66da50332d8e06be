// Elements as bits: packed into words for memory, shuffles and matrix instructions. Packing what was just
// unpacked gives the words back, so a tile that is only moved is never taken apart.
#include "lower.h"

enum { MAX_VECTOR_ELEMENTS = 32 };

int type_bits(LLVMTypeRef type) {
    switch (LLVMGetTypeKind(type)) {
    case LLVMIntegerTypeKind: return (int)LLVMGetIntTypeWidth(type);
    case LLVMVectorTypeKind: return (int)LLVMGetVectorSize(type) * type_bits(LLVMGetElementType(type));
    case LLVMFloatTypeKind: return 32;
    case LLVMDoubleTypeKind: return 64;
    default: return 16;
    }
}

int bytes_of(LLVMTypeRef type) {
    return (int)ceil_div(type_bits(type), 8);
}

LLVMTypeRef memory_type(Lowering *l, int bytes) {
    if (bytes > WORD_BYTES) return LLVMVectorType(l->e->i32, (unsigned)(bytes / WORD_BYTES));
    return LLVMIntTypeInContext(l->e->context, 8 * (unsigned)bytes);
}

static LLVMValueRef reinterpret(Lowering *l, LLVMValueRef x, LLVMTypeRef type) {
    while (LLVMIsABitCastInst(x)) x = LLVMGetOperand(x, 0);
    return emit_bitcast(l->e, x, type);
}

static LLVMValueRef join(Lowering *l, int count, const LLVMValueRef *elements, LLVMTypeRef type) {
    return reinterpret(l, count == 1 ? elements[0] : emit_vector(l->e, count, elements), type);
}

LLVMValueRef word_of(Lowering *l, LLVMValueRef bits, int i) {
    if (LLVMGetTypeKind(LLVMTypeOf(bits)) != LLVMVectorTypeKind) return bits;
    for (; LLVMIsAInsertElementInst(bits); bits = LLVMGetOperand(bits, 0))
        if (LLVMGetOperand(bits, 2) == i32_of(l->e, i)) return LLVMGetOperand(bits, 1);
    return emit_extract(l->e, bits, i);
}

// ---- LLVM has no good code for vectors of less than bytes, so such elements are fields of an integer.

// The shift that brought this element down from its word, or NULL.
static LLVMValueRef shift_behind(LLVMValueRef element) {
    LLVMValueRef shift = LLVMIsATruncInst(element) ? LLVMGetOperand(element, 0) : NULL;
    bool is_shift = shift && LLVMIsAInstruction(shift) && LLVMGetInstructionOpcode(shift) == LLVMLShr;
    return is_shift && LLVMIsAConstantInt(LLVMGetOperand(shift, 1)) ? shift : NULL;
}

// How many elements, from the first on, lie side by side in one integer. `bits` receives that, with the first
// lowest.
static int fields_in_a_row(int count, const LLVMValueRef *elements, LLVMValueRef *bits) {
    LLVMValueRef first = shift_behind(elements[0]);
    int64_t offset = first ? LLVMConstIntGetSExtValue(LLVMGetOperand(first, 1)) : 0;
    int kept = 1;
    for (LLVMValueRef shift; first && kept < count && (shift = shift_behind(elements[kept])); kept++)
        if (LLVMGetOperand(shift, 0) != LLVMGetOperand(first, 0) ||
            !is_number(LLVMGetOperand(shift, 1), offset + (int64_t)kept * type_bits(LLVMTypeOf(elements[0]))))
            break;
    *bits = !first ? elements[0] : offset ? first : LLVMGetOperand(first, 0);
    return kept;
}

static LLVMValueRef join_fields(Lowering *l, int count, const LLVMValueRef *elements, LLVMTypeRef type) {
    int each = type_bits(LLVMTypeOf(elements[0]));
    LLVMValueRef joined = NULL, bits;
    for (int i = 0, kept; i < count; i += kept) {
        kept = fields_in_a_row(count - i, elements + i, &bits);
        bits = convert(l->e, LLVMTrunc, bits, LLVMIntTypeInContext(l->e->context, (unsigned)(kept * each)));
        bits = convert(l->e, LLVMZExt, bits, type);
        joined = i ? binary(l->e, LLVMOr, with_int(l->e, LLVMShl, bits, (int64_t)i * each), joined) : bits;
    }
    return joined;
}

LLVMValueRef shift_down(Lowering *l, LLVMValueRef bits, Element element, LLVMValueRef position) {
    if (least_elements(element) == 1) return bits;
    LLVMValueRef below = index_with(l, LLVMMul, index_with(l, LLVMAnd, position, least_elements(element) - 1),
                                    element_bits(element));
    return binary(l->e, LLVMLShr, bits, convert(l->e, LLVMTrunc, below, LLVMTypeOf(bits)));
}

// ---- Any elements

LLVMValueRef pack_elements(Lowering *l, int count, const LLVMValueRef *elements) {
    LLVMValueRef parts[VECTOR_BYTES] = {0};
    if (LLVMTypeOf(elements[0]) == l->e->i1) {
        for (int i = 0; i < count; i++) parts[i] = convert(l->e, LLVMZExt, elements[i], l->e->i8);
        return pack_elements(l, count, parts);
    }
    int bits = type_bits(LLVMTypeOf(elements[0])), bytes = (int)ceil_div((int64_t)count * bits, 8);
    // Conversions to 8-bit floats come in pairs.
    bool pairs = bytes == WORD_BYTES && count == 4 && source_vector(l->e, 2, elements) &&
                 source_vector(l->e, 2, elements + 2);
    if (bits >= WORD_BITS || (bytes <= WORD_BYTES && !pairs))
        return (bits < 8 ? join_fields : join)(l, count, elements, memory_type(l, bytes));
    int each = pairs ? 2 : WORD_BITS / bits;
    for (int i = 0; i < count; i += each) parts[i / each] = pack_elements(l, each, elements + i);
    return join(l, count / each, parts, memory_type(l, bytes));
}

void unpack_elements(Lowering *l, LLVMValueRef bits, LLVMTypeRef type, int count, LLVMValueRef *elements) {
    int each = WORD_BITS / type_bits(type);
    if (type == l->e->i1) {
        unpack_elements(l, bits, l->e->i8, count, elements);
        for (int i = 0; i < count; i++) elements[i] = compare_int(l->e, LLVMIntNE, elements[i], 0);
    } else if (type_bits(type) < 8 && count <= each) {
        for (int i = 0; i < count; i++)
            elements[i] =
                convert(l->e, LLVMTrunc, with_int(l->e, LLVMLShr, bits, (int64_t)i * type_bits(type)), type);
    } else if (count == 1) {
        elements[0] = reinterpret(l, bits, type);
    } else if (each && count > each) {
        for (int i = 0; i < count; i += each)
            unpack_elements(l, word_of(l, bits, i / each), type, each, elements + i);
    } else {
        LLVMValueRef vector = reinterpret(l, bits, LLVMVectorType(type, (unsigned)count));
        for (int i = 0; i < count; i++) elements[i] = emit_extract(l->e, vector, i);
    }
}

LLVMValueRef pack_registers(Lowering *l, const LLVMValueRef *registers, int count, const int *numbers) {
    LLVMValueRef elements[MAX_VECTOR_ELEMENTS] = {registers[numbers[0]]};
    for (int i = 1; i < count; i++) elements[i] = registers[numbers[i]];
    return pack_elements(l, count, elements);
}

void unpack_registers(Lowering *l, LLVMValueRef bits, Element element, LLVMValueRef *registers, int count,
                      const int *numbers) {
    LLVMValueRef elements[MAX_VECTOR_ELEMENTS] = {0};
    unpack_elements(l, bits, element_type(l->e, element), count, elements);
    for (int i = 0; i < count; i++) registers[numbers[i]] = elements[i];
}

LLVMValueRef load_bits(Lowering *l, LLVMValueRef pointer, int bytes) {
    LLVMValueRef bits = LLVMBuildLoad2(l->e->builder, memory_type(l, bytes), pointer, "");
    LLVMSetAlignment(bits, (unsigned)bytes);
    return bits;
}

LLVMValueRef store_bits(Lowering *l, LLVMValueRef pointer, LLVMValueRef bits) {
    LLVMValueRef store = LLVMBuildStore(l->e->builder, bits, pointer);
    LLVMSetAlignment(store, (unsigned)bytes_of(LLVMTypeOf(bits)));
    return store;
}

// ---- Between the lanes of a warp

typedef enum { SHUFFLE, BUTTERFLY, UNIFORM } Crossing;

static LLVMValueRef cross_word(Lowering *l, Crossing how, LLVMValueRef word, LLVMValueRef lane, int mask) {
    if (how == UNIFORM) return l->backend->uniform(l, word);
    return how == SHUFFLE ? l->backend->shuffle(l, word, lane) : l->backend->butterfly(l, word, mask);
}

static LLVMValueRef cross(Lowering *l, Crossing how, LLVMValueRef x, LLVMValueRef lane, int mask) {
    if (LLVMIsConstant(x)) return x;
    LLVMValueRef bits = pack_elements(l, 1, &x);
    if (bytes_of(LLVMTypeOf(x)) > WORD_BYTES) {
        LLVMValueRef low = cross_word(l, how, word_of(l, bits, 0), lane, mask);
        bits = emit_vector(l->e, ARGS(low, cross_word(l, how, word_of(l, bits, 1), lane, mask)));
    } else {
        LLVMValueRef word = cross_word(l, how, convert(l->e, LLVMZExt, bits, l->e->i32), lane, mask);
        bits = convert(l->e, LLVMTrunc, word, LLVMTypeOf(bits));
    }
    unpack_elements(l, bits, LLVMTypeOf(x), 1, &x);
    return x;
}

LLVMValueRef shuffle_element(Lowering *l, LLVMValueRef x, LLVMValueRef lane) {
    return cross(l, SHUFFLE, x, lane, 0);
}

LLVMValueRef butterfly_element(Lowering *l, LLVMValueRef x, int mask) {
    return cross(l, BUTTERFLY, x, NULL, mask);
}

void make_uniform(Lowering *l, const Value *value) {
    if (is_tile(value) || element_is_float(value->type.element)) return;
    registers_of(l, value)[0] = cross(l, UNIFORM, scalar_of(l, value), NULL, 0);
}
