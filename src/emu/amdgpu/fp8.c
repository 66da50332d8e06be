// Conversions to and from floats of 8 bits or fewer. For 8, one opcode means fnuz on gfx942 and OCP on gfx950
// [CDNA 7.3].
#include "decoder.h"

#include <math.h>

// ---- Running. The second input is an f32 whose exponent scales the value.

static double scale_of(uint32_t bits) {
    return emu_decode(TYPE_E8M0, bits >> 23);
}

static void widen(const Inst *inst, const Operands *io) {
    EACH_LANE(lane, WAVE_LANES)
        io->out[0][lane] = (uint32_t)emu_encode(inst->type, emu_decode(inst->from, io->in[0][lane]) *
                                                                scale_of(io->in[1][lane]));
}

// Unless the mode clamps it, what rounds past the largest value becomes NaN, or infinity where there is one.
static uint32_t narrowed(ValueType type, double value, bool clamps) {
    uint64_t bits = emu_encode(type, value), largest = emu_encode(type, INFINITY);
    double top = emu_decode(type, largest), tie = top + (top - emu_decode(type, largest - 1)) / 2;
    if (clamps || fabs(value) < tie || (fabs(value) == tie && largest % 2 == 0) || isnan(value))
        return (uint32_t)bits;
    return type == TYPE_E4M3 || type == TYPE_E5M2 ? (uint32_t)bits + 1 : 0x80;
}

static void narrow(const Inst *inst, const Operands *io) {
    EACH_LANE(lane, WAVE_LANES)
        io->out[0][lane] =
            narrowed(inst->type, emu_decode(inst->from, io->in[0][lane]) / scale_of(io->in[1][lane]),
                     inst->mode & MODE_FINITE);
}

// Converts `count` packed elements, to or from 4 or 6 bits. The inputs are a word whose other bits the result
// keeps, the scale, and the elements. `offset` is the bit at which the narrow ones start.
static void convert_packed(const Inst *inst, const Operands *io) {
    int from_bits = type_bits(inst->from), to_bits = type_bits(inst->type);
    bool widens = from_bits < to_bits;
    for (int i = 0; i < inst->out_count; i++) copy_lanes(io->out[i], io->in[0], WAVE_LANES);
    for (int i = 0; i < inst->count; i++) {
        uint32_t fields[WAVE_LANES];
        amd_read_field(io->in + 2, (widens ? (int)inst->offset : 0) + i * from_bits, from_bits, fields);
        int start = (widens ? 0 : (int)inst->offset) + i * to_bits;
        uint32_t *low = io->out[start / 32], *high = io->out[(start + to_bits - 1) / 32];
        uint64_t mask = ((1ULL << to_bits) - 1) << start % 32;
        EACH_LANE(lane, WAVE_LANES) {
            double value = emu_decode(inst->from, fields[lane]), scale = scale_of(io->in[1][lane]);
            uint64_t bits = emu_encode(inst->type, widens ? value * scale : value / scale) << start % 32;
            low[lane] = (uint32_t)((low[lane] & ~mask) | bits);
            high[lane] = (uint32_t)((high[lane] & ~(mask >> 32)) | bits >> 32);
        }
    }
}

// ---- Decoding. `a` is the narrow type as gfx950 has it, and `b` whether a scale precedes the selector.

static ValueType narrow_type(const Decoder *d, const Intrinsic *row) {
    return d->gpu->chip == GFX942 ? row->a + (TYPE_E4M3_FNUZ - TYPE_E4M3) : row->a;
}

static Value scale_operand(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return row->b ? operand(d, call, (int)LLVMGetNumArgOperands(call) - 2)
                  : literal(d, emu_encode(TYPE_F32, 1), 4);
}

static int selector(Decoder *d, LLVMValueRef call, int choices) {
    uint64_t chosen = immediate(d, call, (int)LLVMGetNumArgOperands(call) - 1);
    if (chosen >= (uint64_t)choices) refuse(d, "there is no such part of a word");
    return (int)chosen;
}

// The selector picks one byte of the word, or a pair.
static Value from_bytes(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape shape = shape_of_value(d, call);
    Inst inst = {.compute = widen, .from = narrow_type(d, row), .type = shape.type, .flags = INST_LISTED};
    Value bytes = part(operand(d, call, 0), shape.count * selector(d, call, 4 / shape.count), shape.count);
    Value scale = scale_operand(d, call, row), result = undefined(d, shape.count * shape.stride);
    for (int i = 0; i < shape.count; i++)
        put(result, i * shape.stride, EMIT(d, inst, shape.stride, part(bytes, i, 1), scale));
    return result;
}

// A pair goes into one half of an old word, which stands before the pair if there is a scale.
static Value to_bytes(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    int first = row->b;
    Shape shape = shape_of_value(d, LLVMGetOperand(call, (unsigned)first));
    Value pair = operand(d, call, first), scale = scale_operand(d, call, row);
    if (shape.count == 1) pair = joined(d, pair, operand(d, call, first + 1));
    Value result = copy_of(d, operand(d, call, row->b ? 0 : 2));
    Inst inst = {.compute = narrow,
                 .mode = d->clamps_overflow ? MODE_FINITE : 0,
                 .from = shape.type,
                 .type = narrow_type(d, row),
                 .flags = INST_LISTED};
    for (int i = 0; i < 2; i++)
        put(result, 2 * selector(d, call, 2) + i, EMIT(d, inst, 1, element(pair, shape, i), scale));
    return result;
}

// The 4-bit forms convert the byte that their selector picks. The 6-bit ones convert 32 elements.
static Value from_packed(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape shape = shape_of_value(d, call);
    Inst inst = {.compute = convert_packed,
                 .from = row->a,
                 .type = shape.type,
                 .count = shape.count,
                 .offset = row->a == TYPE_E2M1 ? 8 * selector(d, call, 4) : 0,
                 .flags = INST_LISTED};
    return EMIT(d, inst, shape.count * shape.stride, literal(d, 0, 4), operand(d, call, 1),
                operand(d, call, 0));
}

// Where there are two sources, their elements take turns.
static Value to_packed(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    int first = row->a == TYPE_E2M1;
    Shape shape = shape_of_value(d, LLVMGetOperand(call, (unsigned)first));
    int sources = shape.type == TYPE_F32 ? 2 : 1, count = sources * shape.count;
    Value elements = undefined(d, count * shape.stride);
    for (int i = 0; i < count; i++)
        put(elements, i * shape.stride, element(operand(d, call, first + i % sources), shape, i / sources));
    Inst inst = {.compute = convert_packed,
                 .from = shape.type,
                 .type = row->a,
                 .count = count,
                 .offset = first ? 8 * selector(d, call, 4) : 0,
                 .flags = INST_LISTED};
    return EMIT(d, inst, value_size(d, LLVMTypeOf(call)), first ? operand(d, call, 0) : literal(d, 0, 4),
                operand(d, call, first + sources), elements);
}

// clang-format off
#define PACKED(narrow, type, pack, pack_f32)                                         \
    {"amdgcn.cvt.scalef32." pack ".f32." narrow, from_packed, type, true, GFX950},   \
    {"amdgcn.cvt.scalef32." pack ".f16." narrow, from_packed, type, true, GFX950},   \
    {"amdgcn.cvt.scalef32." pack ".bf16." narrow, from_packed, type, true, GFX950},  \
    {"amdgcn.cvt.scalef32." pack_f32 "." narrow ".f32", to_packed, type, true, GFX950}, \
    {"amdgcn.cvt.scalef32." pack "." narrow ".f16", to_packed, type, true, GFX950},  \
    {"amdgcn.cvt.scalef32." pack "." narrow ".bf16", to_packed, type, true, GFX950}
#define BOTH_FORMATS(before, after, decode, scaled)                                                   \
    {"amdgcn.cvt." before "fp8" after, decode, TYPE_E4M3, scaled, scaled ? GFX950 : GFX942 | GFX950}, \
    {"amdgcn.cvt." before "bf8" after, decode, TYPE_E5M2, scaled, scaled ? GFX950 : GFX942 | GFX950}
// clang-format on

const Intrinsic fp8_intrinsics[] = {
    BOTH_FORMATS("f32.", "", from_bytes, false),
    BOTH_FORMATS("pk.f32.", "", from_bytes, false),
    BOTH_FORMATS("pk.", ".f32", to_bytes, false),
    BOTH_FORMATS("scalef32.f32.", "", from_bytes, true),
    BOTH_FORMATS("scalef32.pk.f32.", "", from_bytes, true),
    BOTH_FORMATS("scalef32.pk.f16.", "", from_bytes, true),
    BOTH_FORMATS("scalef32.pk.bf16.", "", from_bytes, true),
    BOTH_FORMATS("scalef32.pk.", ".f32", to_bytes, true),
    BOTH_FORMATS("scalef32.pk.", ".f16", to_bytes, true),
    BOTH_FORMATS("scalef32.pk.", ".bf16", to_bytes, true),
    PACKED("fp4", TYPE_E2M1, "pk", "pk"),
    PACKED("fp6", TYPE_E2M3, "pk32", "2xpk16"),
    PACKED("bf6", TYPE_E3M2, "pk32", "2xpk16"),
    {0},
};
