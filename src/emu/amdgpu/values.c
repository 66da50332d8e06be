// IR values as lists of bytes, and instructions on them. decoder.h explains the idea.
#include "decoder.h"

#include <string.h>

enum { LARGEST_VALUE = 1 << 20, COPY_WORDS = 32 };

// ---- Types

static ValueType unsigned_type(int bytes) {
    return bytes == 1 ? TYPE_U8 : bytes == 2 ? TYPE_U16 : bytes == 4 ? TYPE_U32 : TYPE_U64;
}

static Shape integer_shape(int bits) {
    int stride = bits == 8 || bits == 16 ? bits / 8 : (int)round_up(bits, 32) / 8;
    return (Shape){1, bits, stride, unsigned_type(stride)};
}

Shape shape_of(Decoder *d, LLVMTypeRef type) {
    switch (LLVMGetTypeKind(type)) {
    case LLVMHalfTypeKind: return (Shape){1, 16, 2, TYPE_F16};
    case LLVMBFloatTypeKind: return (Shape){1, 16, 2, TYPE_BF16};
    case LLVMFloatTypeKind: return (Shape){1, 32, 4, TYPE_F32};
    case LLVMDoubleTypeKind: return (Shape){1, 64, 8, TYPE_F64};
    case LLVMIntegerTypeKind: return integer_shape((int)LLVMGetIntTypeWidth(type));
    case LLVMPointerTypeKind: return integer_shape((int)LLVMSizeOfTypeInBits(d->layout, type));
    case LLVMVectorTypeKind: {
        Shape shape = shape_of(d, LLVMGetElementType(type));
        if ((uint64_t)LLVMGetVectorSize(type) * (uint64_t)shape.stride > LARGEST_VALUE)
            refuse(d, "a vector is too long");
        shape.count = (int)LLVMGetVectorSize(type);
        return shape;
    }
    default: refuse(d, "a type is not supported");
    }
}

Shape shape_of_value(Decoder *d, LLVMValueRef value) {
    return shape_of(d, LLVMTypeOf(value));
}

int member_count(LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind) return (int)LLVMCountStructElementTypes(type);
    if (LLVMGetTypeKind(type) != LLVMArrayTypeKind) return -1;
    return LLVMGetArrayLength2(type) < INT32_MAX ? (int)LLVMGetArrayLength2(type) : INT32_MAX;
}

LLVMTypeRef member_type(LLVMTypeRef type, int index) {
    bool is_struct = LLVMGetTypeKind(type) == LLVMStructTypeKind;
    return is_struct ? LLVMStructGetTypeAtIndex(type, (unsigned)index) : LLVMGetElementType(type);
}

uint64_t member_offset(Decoder *d, LLVMTypeRef type, int index) {
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind)
        return LLVMOffsetOfElement(d->layout, type, (unsigned)index);
    return (uint64_t)index * LLVMABISizeOfType(d->layout, LLVMGetElementType(type));
}

int value_size(Decoder *d, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMVoidTypeKind) return 0;
    int count = member_count(type), size = 0;
    if (count < 0) {
        Shape shape = shape_of(d, type);
        return shape.count * shape.stride;
    }
    for (int i = 0; i < count; i++)
        if (count > LARGEST_VALUE || (size += value_size(d, member_type(type, i))) > LARGEST_VALUE)
            refuse(d, "a value is too large");
    return size;
}

unsigned address_space(LLVMValueRef pointer) {
    LLVMTypeRef type = LLVMTypeOf(pointer);
    return LLVMGetPointerAddressSpace(LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type)
                                                                                  : type);
}

const char *name_of(LLVMValueRef value) {
    size_t length;
    const char *name = LLVMGetValueName2(value, &length);
    return length ? name : "";
}

// ---- Bytes

static Slot slot_of(Byte byte) {
    return byte >> 8;
}

static Byte literal_byte(uint8_t bits) {
    return (Byte)LITERAL_SLOT << 8 | bits;
}

Value undefined(Decoder *d, int size) {
    return (Value){NEW_ARRAY(&d->arena, Byte, size), size};
}

Value literal(Decoder *d, uint64_t bits, int size) {
    Value value = undefined(d, size);
    for (int i = 0; i < size; i++, bits >>= 8) value.bytes[i] = literal_byte((uint8_t)bits);
    return value;
}

bool is_literal(Value value, uint64_t *bits) {
    *bits = 0;
    for (int i = value.size - 1; i >= 0; i--) {
        if (slot_of(value.bytes[i]) != LITERAL_SLOT) return false;
        *bits = *bits << 8 | (uint8_t)value.bytes[i];
    }
    return true;
}

Value in_slots(Decoder *d, Slot first, int size) {
    Value value = undefined(d, size);
    for (int i = 0; i < size; i++) value.bytes[i] = (first + (Slot)i / 4) << 8 | (Byte)i % 4;
    return value;
}

Value fresh(Decoder *d, int size) {
    Slot first = emu_new_slots(&d->builder, slots_for(size));
    if (d->builder.kernel->slot_count > MAX_SLOTS) refuse(d, "the kernel has too many values");
    return in_slots(d, first, size);
}

Value preset(Decoder *d, PresetKind kind, uint32_t value) {
    return in_slots(d, emu_preset(&d->builder, kind, value), 4);
}

Value part(Value value, int start, int size) {
    return (Value){value.bytes + start, size};
}

Value element(Value value, Shape shape, int index) {
    return part(value, index * shape.stride, shape.stride);
}

void put(Value into, int start, Value value) {
    if (value.size) memcpy(into.bytes + start, value.bytes, (size_t)value.size * sizeof(Byte));
}

Value joined(Decoder *d, Value low, Value high) {
    Value value = undefined(d, low.size + high.size);
    put(value, 0, low);
    put(value, low.size, high);
    return value;
}

Value copy_of(Decoder *d, Value value) {
    return joined(d, value, (Value){0});
}

Value resized(Decoder *d, Value value, int size) {
    return size <= value.size ? part(value, 0, size) : joined(d, value, literal(d, 0, size - value.size));
}

// ---- Constants

// The C API reads only 64 bits of an integer, so a wider one goes by its decimal text.
static Value integer_constant(Decoder *d, LLVMValueRef constant, Shape shape) {
    if (shape.bits <= 64) return literal(d, LLVMConstIntGetZExtValue(constant), shape.stride);
    if (shape.bits % 8) refuse(d, "a constant of %d bits is not supported", shape.bits);
    char *text = LLVMPrintValueToString(constant);
    const char *digits = strchr(text, ' ') + 1;
    bool negative = *digits == '-';
    Value value = literal(d, 0, shape.stride);
    for (digits += negative; *digits; digits++) {
        int carry = negative ? '0' - *digits : *digits - '0';
        for (int i = 0; i < shape.bits / 8; i++, carry >>= 8) {
            carry += 10 * (uint8_t)value.bytes[i];
            value.bytes[i] = literal_byte((uint8_t)carry);
        }
    }
    LLVMDisposeMessage(text);
    return value;
}

static Value constant_value(Decoder *d, LLVMValueRef constant) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    if (LLVMIsUndef(constant)) return undefined(d, value_size(d, type));
    if (LLVMIsNull(constant)) return literal(d, 0, value_size(d, type));
    if (LLVMIsAGlobalVariable(constant)) return global_address(d, constant);
    if (LLVMIsAConstantExpr(constant)) return decode_operation(d, constant);
    int count = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? shape_of(d, type).count : member_count(type);
    if (count >= 0) {
        Value value = undefined(d, value_size(d, type));
        for (int i = 0, at = 0; i < count; i++) {
            Value member = constant_value(d, LLVMGetAggregateElement(constant, (unsigned)i));
            put(value, at, member);
            at += member.size;
        }
        return value;
    }
    Shape shape = shape_of(d, type);
    if (LLVMIsAConstantFP(constant)) // As bits, so that a NaN keeps its payload.
        constant =
            LLVMConstBitCast(constant, LLVMIntTypeInContext(LLVMGetTypeContext(type), (unsigned)shape.bits));
    if (!LLVMIsAConstantInt(constant)) refuse(d, "the address of '%s' cannot be taken", name_of(constant));
    return integer_constant(d, constant, shape);
}

Value value_of(Decoder *d, LLVMValueRef value) {
    if (LLVMIsConstant(value)) return constant_value(d, value);
    const Value *known = map_get_pointer(&d->frame->values, value);
    if (!known) refuse(d, "an operand is not supported");
    return *known;
}

Value operand(Decoder *d, LLVMValueRef user, int index) {
    return value_of(d, LLVMGetOperand(user, (unsigned)index));
}

uint64_t immediate(Decoder *d, LLVMValueRef user, int index) {
    uint64_t bits;
    if (!is_literal(operand(d, user, index), &bits)) refuse(d, "operand %d must be a constant", index + 1);
    return bits;
}

// ---- Instructions

static void append(Decoder *d, Inst inst) {
    inst.line = d->source.line;
    inst.text = d->source.text;
    inst.origin = d->source.origin;
    // Only one of those that make up an IR instruction counts.
    uint16_t helper = inst.flags & INST_HELPER;
    inst.flags |= d->source.flags;
    if (!helper) d->source.flags = INST_HELPER;
    emu_append(&d->builder, inst);
}

static Slot gather(Decoder *d, const Byte bytes[4]) {
    const Slot *known = map_get(&d->gathered, bytes, 4 * sizeof(Byte));
    if (known) return *known;
    Slot in[4], *out = NEW(&d->arena, Slot);
    Inst inst = {.compute = amd_gather_bytes,
                 .in = in,
                 .in_count = 4,
                 .out = out,
                 .out_count = 1,
                 .flags = INST_HELPER};
    for (int i = 0; i < 4; i++) {
        bool is_constant = slot_of(bytes[i]) == LITERAL_SLOT;
        in[i] = is_constant ? emu_constant(&d->builder, (uint8_t)bytes[i]) : slot_of(bytes[i]);
        if (!is_constant) inst.offset |= (int64_t)(bytes[i] % 4) << 8 * i;
    }
    *out = slot_of(fresh(d, 4).bytes[0]);
    append(d, inst);
    map_put(&d->arena, &d->gathered, bytes, 4 * sizeof(Byte), out);
    return *out;
}

Slot word(Decoder *d, Value value, int index) {
    Value piece = part(value, 4 * index, (int)min_of(4, value.size - 4 * index));
    uint64_t bits;
    if (is_literal(piece, &bits)) return emu_constant(&d->builder, (uint32_t)bits);
    Byte bytes[4];
    Slot slot = slot_of(piece.bytes[0]);
    bool in_place = slot != LITERAL_SLOT;
    for (int i = 0; i < 4; i++) {
        bytes[i] = i < piece.size ? piece.bytes[i] : literal_byte(0);
        if (i < piece.size) in_place &= bytes[i] == (slot ? slot << 8 | (Byte)i : UNDEFINED_BYTE);
    }
    return in_place ? slot : gather(d, bytes);
}

void emit_into(Decoder *d, Inst inst, Value result, const Value *inputs, int input_count) {
    Slot in[MAX_OPERANDS], out[MAX_OPERANDS];
    inst.in = in;
    inst.out = out;
    int words = 0;
    for (int i = 0; i < input_count; i++) words += slots_for(inputs[i].size);
    if (max_of(words, slots_for(result.size)) > MAX_OPERANDS) refuse(d, "an operand is too large");
    for (int i = 0; i < input_count; i++)
        for (int j = 0; j < slots_for(inputs[i].size); j++) in[inst.in_count++] = word(d, inputs[i], j);
    for (int at = 0; at < result.size; at += 4) out[inst.out_count++] = slot_of(result.bytes[at]);
    // Sites come last, since they belong to the next instruction.
    Site site = {.scope = inst.scope, .read_only = inst.mode & MODE_INVARIANT};
    if (inst.read_site) inst.read_site = emu_site(&d->builder, site);
    site.writes = true;
    if (inst.write_site) inst.write_site = emu_site(&d->builder, site);
    append(d, inst);
}

Value emit_list(Decoder *d, Inst inst, int result_size, const Value *inputs, int input_count) {
    Value result = fresh(d, result_size);
    emit_into(d, inst, result, inputs, input_count);
    return result;
}

void emit_bare(Decoder *d, Inst inst) {
    emit_into(d, inst, (Value){0}, NULL, 0);
}

void emit_copy(Decoder *d, Value to, Value from) {
    for (int at = 0; at < to.size; at += 4 * COPY_WORDS) {
        int size = (int)min_of(4 * COPY_WORDS, to.size - at);
        emit_into(d, (Inst){.compute = emu_move, .flags = INST_HELPER}, part(to, at, size),
                  LIST(part(from, at, size)));
    }
}
