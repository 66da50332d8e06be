// Decodes the operations that only rearrange bytes.
#include "decoder.h"

static int packed_size(Shape shape) {
    return (int)ceil_div((int64_t)shape.count * shape.bits, 8);
}

// Moves the bits of one shape into another. Bits that `from` lacks become zeros.
static Value repack(Decoder *d, Value value, Shape from, Shape to) {
    if (is_packed(from) && is_packed(to)) return value;
    Value result = literal(d, 0, to.count * to.stride);
    if (from.bits % 8 == 0 && to.bits % 8 == 0) {
        int from_bytes = from.bits / 8, to_bytes = to.bits / 8;
        for (int i = 0; i < packed_size(to); i++)
            result.bytes[i / to_bytes * to.stride + i % to_bytes] =
                value.bytes[i / from_bytes * from.stride + i % from_bytes];
        return result;
    }
    Repacking how = {(int)min_of(from.count * from.bits, to.count * to.bits), from.bits, from.stride, to.bits,
                     to.stride};
    Inst inst = {.compute = amd_repack_bits, .detail = arena_copy(&d->module->arena, &how, sizeof how)};
    return EMIT(d, inst, result.size, value);
}

static Shape bytes_of(Shape shape) {
    return (Shape){packed_size(shape), 8, 1, TYPE_U8};
}

Value packed(Decoder *d, Value value, Shape shape) {
    return shape.count == 1 ? part(value, 0, packed_size(shape)) : repack(d, value, shape, bytes_of(shape));
}

Value unpacked(Decoder *d, Value bytes, Shape shape) {
    return repack(d, bytes, bytes_of(shape), shape);
}

// ---- Vectors

static Value is_index(Decoder *d, Value index, int wanted) {
    Value wide = resized(d, index, 8);
    return compare_integers(d, COMPARE_EQUAL, TYPE_U64, wide, literal(d, (uint64_t)wanted, 8));
}

static Value extract_element(Decoder *d, Value vector, Shape shape, Value index) {
    uint64_t at;
    if (is_literal(index, &at))
        return at < (uint64_t)shape.count ? element(vector, shape, (int)at) : undefined(d, shape.stride);
    Value result = element(vector, shape, 0);
    for (int i = 1; i < shape.count; i++)
        result = select_value(d, is_index(d, index, i), element(vector, shape, i), result);
    return result;
}

static Value insert_element(Decoder *d, Value vector, Shape shape, Value item, Value index) {
    Value result = copy_of(d, vector);
    uint64_t at;
    if (is_literal(index, &at)) {
        if (at < (uint64_t)shape.count) put(result, (int)at * shape.stride, item);
        return result;
    }
    for (int i = 0; i < shape.count; i++)
        put(result, i * shape.stride,
            select_value(d, is_index(d, index, i), item, element(vector, shape, i)));
    return result;
}

static Value shuffle(Decoder *d, LLVMValueRef operation) {
    Shape shape = shape_of_value(d, operation);
    Value both = joined(d, operand(d, operation, 0), operand(d, operation, 1));
    Value result = undefined(d, shape.count * shape.stride);
    if (LLVMIsConstant(operation)) refuse(d, "a constant shuffle is not supported");
    for (int i = 0; i < shape.count; i++) {
        int from = LLVMGetMaskValue(operation, (unsigned)i);
        if (from != LLVMGetUndefMaskElem()) put(result, i * shape.stride, element(both, shape, from));
    }
    return result;
}

// ---- Structs and arrays

static int member_start(Decoder *d, LLVMValueRef operation) {
    LLVMTypeRef type = LLVMTypeOf(LLVMGetOperand(operation, 0));
    int start = 0;
    for (unsigned depth = 0; depth < LLVMGetNumIndices(operation); depth++) {
        int index = (int)LLVMGetIndices(operation)[depth];
        for (int i = 0; i < index; i++) start += value_size(d, member_type(type, i));
        type = member_type(type, index);
    }
    return start;
}

// Garbage from memory stays garbage, since a result must not depend on it. What the compiler itself left
// undefined it has shown not to matter.
static Value freeze(Decoder *d, Value value) {
    Value result = copy_of(d, value), zero = literal(d, 0, 1);
    for (int i = 0; i < value.size; i++)
        if (value.bytes[i] == UNDEFINED_BYTE) put(result, i, zero);
    return result;
}

Value decode_rearrangement(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode) {
    LLVMValueRef first = LLVMGetOperand(operation, 0);
    if (opcode == LLVMShuffleVector) return shuffle(d, operation);
    Value value = value_of(d, first);
    switch (opcode) {
    case LLVMBitCast: return repack(d, value, shape_of_value(d, first), shape_of_value(d, operation));
    case LLVMExtractElement:
        return extract_element(d, value, shape_of_value(d, first), operand(d, operation, 1));
    case LLVMInsertElement:
        return insert_element(d, value, shape_of_value(d, first), operand(d, operation, 1),
                              operand(d, operation, 2));
    case LLVMExtractValue:
        return part(value, member_start(d, operation), value_size(d, LLVMTypeOf(operation)));
    case LLVMInsertValue:
        value = copy_of(d, value);
        put(value, member_start(d, operation), operand(d, operation, 1));
        return value;
    default: return freeze(d, value);
    }
}
