// Widens small integers to 16-bit floats, two at a time, from the words that they are packed in.
//
// An integer that was unpacked by shifts and masks is a *field* of a word. One permute brings the bytes of
// two fields to the halves of a register, and one logical instruction puts each under an exponent that makes
// the field's lowest bit worth 1. Subtracting that power of two leaves the integers, exactly:
//
//     byte 0xA3, as two nibbles  ->  0x54A0 0x6403  =  (64 + 10, 1024 + 3)  ->  (10, 3)
#include "real.h"

typedef struct Field {
    LLVMValueRef word; // an integer of up to 32 bits
    LLVMValueRef byte; // an i32 that counts the bytes below `offset`
    int offset, width;
    bool is_signed; // the value's bits above the field repeat its top one, and are otherwise 0
} Field;

static int bits_in(LLVMValueRef x) {
    return (int)LLVMGetIntTypeWidth(LLVMTypeOf(x));
}

// The constant second operand of such an instruction, or -1.
static int64_t constant_of(LLVMValueRef x, LLVMOpcode code) {
    if (!LLVMIsAInstruction(x) || LLVMGetInstructionOpcode(x) != code ||
        !LLVMIsAConstantInt(LLVMGetOperand(x, 1)))
        return -1;
    return (int64_t)LLVMConstIntGetZExtValue(LLVMGetOperand(x, 1));
}

static Field whole(Emitter *e, LLVMValueRef x) {
    Field field = {x, i32_of(e, 0), .width = bits_in(x)};
    LLVMValueRef vector = LLVMIsAExtractElementInst(x) ? LLVMGetOperand(x, 0) : NULL;
    LLVMValueRef word = vector && LLVMIsABitCastInst(vector) ? LLVMGetOperand(vector, 0) : NULL;
    if (!word || (LLVMTypeOf(word) != e->i32 && LLVMTypeOf(word) != e->i16)) return field;
    return (Field){word, emit_mul(e, LLVMGetOperand(x, 1), i32_of(e, field.width / 8)), .width = field.width};
}

// Bits `low` to `high` of the value that the field spells, if they all come from the field or are 0.
static bool narrow(Field *field, int low, int high) {
    if (low >= field->width || (field->is_signed && high > field->width)) return false;
    *field =
        (Field){field->word, field->byte, field->offset + low, (int)min_of(high, field->width) - low, false};
    return true;
}

static Field field_of(Emitter *e, LLVMValueRef x) {
    LLVMOpcode code = LLVMIsAInstruction(x) ? LLVMGetInstructionOpcode(x) : LLVMRet;
    bool resizes = code == LLVMTrunc || code == LLVMZExt || code == LLVMSExt;
    int64_t number = code == LLVMAnd || code == LLVMLShr || code == LLVMAShr ? constant_of(x, code) : -1;
    if ((!resizes && number < 0) || bits_in(LLVMGetOperand(x, 0)) > 32) return whole(e, x);
    LLVMValueRef from = LLVMGetOperand(x, 0);
    int bits = (int)min_of(bits_in(x), bits_in(from)), low = 0, high = bits;
    if (code == LLVMAnd) {
        if (!number || number & (number + 1)) return whole(e, x);
        high = floor_log2(number + 1);
    } else if (!resizes) {
        int64_t raised = constant_of(from, LLVMShl);
        if (raised < 0 || raised > number) raised = 0;
        if (raised) from = LLVMGetOperand(from, 0);
        low = (int)(number - raised);
        high = bits - (int)raised;
    }
    Field field = field_of(e, from);
    bool has_top = field.width >= high;
    if (code == LLVMSExt && field.is_signed) return field;
    if (!narrow(&field, low, high)) return whole(e, x);
    field.is_signed = has_top && (code == LLVMAShr || code == LLVMSExt);
    return field;
}

// Moves the field's offset into one byte, and under the float's `fraction_bits`.
static void align(Emitter *e, Field *field, int fraction_bits) {
    field->word = convert(e, LLVMZExt, field->word, e->i32);
    field->byte = emit_add(e, field->byte, i32_of(e, field->offset / 8));
    field->offset %= 8;
    if (field->offset + field->width <= min_of(fraction_bits, 8)) return;
    field->word = with_int(e, LLVMLShr, field->word, field->offset);
    field->offset = 0;
}

// Returns the word whose halves hold the two fields, under these exponents and with these bits flipped.
static LLVMValueRef place_fields(Emitter *e, const Field *f, uint32_t mask, uint32_t exponents,
                                 uint32_t signs) {
    LLVMValueRef first = f[0].byte, second = f[1].byte, word = f[0].word;
    if (mask == 0x00ff00ff && word == f[1].word && (!signs || signs == 0x00800080)) {
        if (signs) word = with_int(e, LLVMXor, word, (int32_t)0x80808080);
        return e->scalar->permute(e, word, i32_of(e, (int32_t)exponents),
                                  (LLVMValueRef[]){first, i32_of(e, 5), second, i32_of(e, 7)});
    }
    if (word != f[1].word || !is_number(first, 0) || !is_number(second, 2)) {
        second = emit_add(e, second, i32_of(e, 4));
        word = e->scalar->permute(e, word, f[1].word, (LLVMValueRef[]){first, first, second, second});
    }
    if (!exponents) return with_int(e, LLVMAnd, word, (int32_t)mask);
    if (e->scalar->mask_and_flip) return e->scalar->mask_and_flip(e, word, mask, exponents | signs);
    return with_int(e, signs ? LLVMXor : LLVMOr, with_int(e, LLVMAnd, word, (int32_t)mask),
                    (int32_t)(exponents | signs));
}

static int fraction_bits_of(Element element) {
    return element == F16 ? 10 : 7;
}

// A 4-bit float's sign goes to the top, and its other bits either side of the point. Its exponent is then 1 -
// bias too small, and a product mends that, for subnormals too.
static LLVMValueRef widen_floats(Emitter *e, const LLVMValueRef *x, Element to) {
    enum { SIGN_SHIFT = 12 };
    Field fields[2];
    for (int i = 0; i < 2; i++) {
        fields[i] = field_of(e, x[i]);
        if (LLVMIsConstant(x[i]) || fields[i].width != bits_in(x[i])) fields[i] = whole(e, x[i]);
        align(e, &fields[i], fields[i].width);
    }
    int shift = fraction_bits_of(to) - 1;
    LLVMValueRef codes = place_fields(e, fields, 0x000f000f, 0, 0);
    // Where the two shifted copies do not overlap, one product makes both.
    LLVMValueRef spread =
        shift + fields[0].width <= SIGN_SHIFT
            ? with_int(e, LLVMMul, codes, 1 << shift | 1 << SIGN_SHIFT)
            : binary(e, LLVMOr, with_int(e, LLVMShl, codes, shift), with_int(e, LLVMShl, codes, SIGN_SHIFT));
    uint32_t kept = 0x8000 | 7U << shift;
    LLVMValueRef factor = element_constant(e, to, bits_from_double(to, to == F16 ? 0x1p14 : 0x1p126));
    LLVMValueRef factors = LLVMConstVector((LLVMValueRef[]){factor, factor}, 2);
    return binary(
        e, LLVMFMul,
        emit_bitcast(e, with_int(e, LLVMAnd, spread, (int32_t)(kept << 16 | kept)), LLVMTypeOf(factors)),
        factors);
}

// A whole byte is one bit more than a bf16's fraction holds. So its low bits go under 128, and its sign makes
// the subtrahend 256 in place of 128. An unsigned byte is a signed one with its top bit flipped, plus 128.
static LLVMValueRef widen_bytes(Emitter *e, Field *fields) {
    enum { SIGNS = 0x00800080, POWERS = 0x43004300 };
    LLVMValueRef power = element_constant(e, BF16, POWERS & 0xffff),
                 powers = LLVMConstVector((LLVMValueRef[]){power, power}, 2);
    for (int i = 0; i < 2; i++) align(e, &fields[i], 8);
    LLVMValueRef low = place_fields(e, fields, 0x007f007f, POWERS, 0);
    LLVMValueRef top = place_fields(e, fields, SIGNS, POWERS, fields->is_signed ? 0 : SIGNS);
    LLVMValueRef pair = binary(e, LLVMFSub, emit_bitcast(e, low, LLVMTypeOf(powers)),
                               emit_bitcast(e, top, LLVMTypeOf(powers)));
    return fields->is_signed ? pair : binary(e, LLVMFAdd, pair, powers);
}

// Has the target widen two 4-bit floats that share a byte.
static LLVMValueRef widen_byte(Emitter *e, const LLVMValueRef *x, Element to) {
    Field low = field_of(e, x[0]), high = field_of(e, x[1]);
    if (LLVMIsConstant(x[0]) || low.word != high.word || low.byte != high.byte || low.offset % 8 ||
        low.width != bits_in(x[0]) || high.width != low.width || high.offset != low.offset + low.width)
        return NULL;
    LLVMValueRef word = convert(e, LLVMZExt, low.word, e->i32);
    if (LLVMIsAConstantInt(low.byte))
        return e->scalar->widen_byte(e, word, (int)LLVMConstIntGetZExtValue(low.byte) + low.offset / 8, to);
    return e->scalar->widen_byte(e, binary(e, LLVMLShr, word, emit_mul(e, low.byte, i32_of(e, 8))), 0, to);
}

LLVMValueRef widen_fields(Emitter *e, const LLVMValueRef *x, Element from, Element to) {
    LLVMValueRef pair = from == E2M1 ? widen_byte(e, x, to) : NULL;
    if (pair) return pair;
    if (from == E2M1 && e->scalar->has_pairs(e, to)) return widen_floats(e, x, to);
    if (!element_is_integer(from) || element_bits(from) > 32 || !e->scalar->has_pairs(e, to)) return NULL;
    Field fields[2];
    for (int i = 0; i < 2; i++) {
        Field *field = &fields[i];
        *field = field_of(e, x[i]);
        if (field->is_signed && !element_is_signed(from)) *field = whole(e, x[i]);
        if (field->width == bits_in(x[i])) field->is_signed = element_is_signed(from);
        if (LLVMIsConstant(x[i]) || field->width > 8) return NULL;
    }
    if (max_of(fields[0].width, fields[1].width) > fraction_bits_of(to))
        return fields[0].width == fields[1].width && fields[0].is_signed == fields[1].is_signed
                   ? widen_bytes(e, fields)
                   : NULL;
    uint32_t mask = 0, exponents = 0, signs = 0;
    LLVMValueRef excess[2];
    for (int i = 0; i < 2; i++) {
        Field *field = &fields[i];
        align(e, field, fraction_bits_of(to));
        int power = 1 << (fraction_bits_of(to) - field->offset), top = field->is_signed << (field->width - 1);
        mask |= ((1U << field->width) - 1) << field->offset << 16 * i;
        exponents |= (uint32_t)bits_from_double(to, power) << 16 * i;
        signs |= (uint32_t)top << field->offset << 16 * i;
        excess[i] = element_constant(e, to, bits_from_double(to, power + top));
    }
    LLVMValueRef subtrahend = LLVMConstVector(excess, 2);
    return binary(e, LLVMFSub,
                  emit_bitcast(e, place_fields(e, fields, mask, exponents, signs), LLVMTypeOf(subtrahend)),
                  subtrahend);
}

// ---- Zero points

static bool is_small_integer(FactTable *facts, const Value *value, int limit) {
    uint64_t bits;
    if (constant_bits(value, &bits)) {
        double number = bits_to_double(value->type.element, bits);
        return number >= -limit && number <= limit && number == (int)number;
    }
    while (defined_by(value, OP_BROADCAST) || defined_by(value, OP_RESHAPE) ||
           defined_by(value, OP_CONVERT) || defined_by(value, OP_TRANSPOSE))
        value = operand(value->op, 0);
    if (!defined_by(value, OP_CAST) || !element_is_integer(operand(value->op, 0)->type.element)) return false;
    Facts known = facts_of(facts, operand(value->op, 0));
    return known.min >= -limit && known.max <= limit;
}

// Every step is exact, so the two subtractions may be one.
LLVMValueRef subtract_from_fields(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *pairs) {
    const Op *cast = op->code == OP_SUB ? defined_by(operand(op, 0), OP_CAST) : NULL;
    if (!cast || !element_is_integer(operand(cast, 0)->type.element) || !LLVMIsAInstruction(pairs[0]) ||
        LLVMGetInstructionOpcode(pairs[0]) != LLVMFSub || !LLVMIsConstant(LLVMGetOperand(pairs[0], 1)) ||
        !is_small_integer(facts, operand(op, 1), 1 << (fraction_bits_of(result(op, 0)->type.element) - 1)))
        return NULL;
    return binary(e, LLVMFSub, LLVMGetOperand(pairs[0], 0),
                  binary(e, LLVMFAdd, LLVMGetOperand(pairs[0], 1), pairs[1]));
}
