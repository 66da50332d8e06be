// The arithmetic that the core lacks: integers of any width, and rare functions of floats. None is hot.
#include "amdgpu.h"
#include "handlers.h"

#include <math.h>
#include <string.h>

typedef unsigned __int128 Wide;
typedef __int128 SignedWide;

// ---- Bits

void amd_gather_bytes(const Inst *inst, const Operands *io) {
    const uint32_t *a = io->in[0], *b = io->in[1], *c = io->in[2], *d = io->in[3];
    uint32_t *restrict out = io->out[0], picks = (uint32_t)inst->offset;
    uint32_t from_a = 8 * (picks & 3), from_b = 8 * (picks >> 8 & 3), from_c = 8 * (picks >> 16 & 3),
             from_d = 8 * (picks >> 24);
    EACH_LANE(lane, WAVE_LANES)
        out[lane] = (a[lane] >> from_a & 0xFF) | (b[lane] >> from_b & 0xFF) << 8 |
                    (c[lane] >> from_c & 0xFF) << 16 | d[lane] >> from_d << 24;
}

void amd_repack_bits(const Inst *inst, const Operands *io) {
    const Repacking *how = inst->detail;
    for (int i = 0; i < inst->out_count; i++) memset(io->out[i], 0, WAVE_LANES * sizeof(uint32_t));
    for (int bit = 0; bit < how->total_bits; bit++) {
        int from = bit / how->from_bits * 8 * how->from_stride + bit % how->from_bits;
        int to = bit / how->to_bits * 8 * how->to_stride + bit % how->to_bits;
        const uint32_t *in = io->in[from / 32];
        uint32_t *restrict out = io->out[to / 32];
        EACH_LANE(lane, WAVE_LANES) out[lane] |= (in[lane] >> from % 32 & 1) << to % 32;
    }
}

// ---- Integers

static Wide read_words(const Operands *io, int first, int count, int lane) {
    Wide value = 0;
    for (int i = 0; i < count; i++) value |= (Wide)io->in[first + i][lane] << 32 * i;
    return value;
}

static void write_words(const Inst *inst, const Operands *io, int lane, Wide value) {
    for (int i = 0; i < inst->out_count; i++) io->out[i][lane] = (uint32_t)(value >> 32 * i);
}

static Wide extend(Wide value, int bits, bool is_signed) {
    int spare = WIDEST_INTEGER - bits;
    return is_signed ? (Wide)((SignedWide)(value << spare) >> spare) : value << spare >> spare;
}

static bool overflows(WideOp op, Wide a, Wide b, int bits, bool is_signed) {
    Wide exact;
    SignedWide x = (SignedWide)a, y = (SignedWide)b, *result = (SignedWide *)&exact;
    bool lost =
        op == WIDE_ADD_OVERFLOWS
            ? (is_signed ? __builtin_add_overflow(x, y, result) : __builtin_add_overflow(a, b, &exact))
        : op == WIDE_SUB_OVERFLOWS
            ? (is_signed ? __builtin_sub_overflow(x, y, result) : __builtin_sub_overflow(a, b, &exact))
            : (is_signed ? __builtin_mul_overflow(x, y, result) : __builtin_mul_overflow(a, b, &exact));
    return lost || exact != extend(exact, bits, is_signed);
}

static Wide saturated(bool adds, Wide a, Wide b, int bits, bool is_signed) {
    if (!overflows(adds ? WIDE_ADD_OVERFLOWS : WIDE_SUB_OVERFLOWS, a, b, bits, is_signed))
        return adds ? a + b : a - b;
    if (!is_signed) return adds ? ~(Wide)0 : 0;
    return ((Wide)1 << (bits - 1)) - ((SignedWide)a >= 0);
}

static Wide divide(bool quotient, Wide a, Wide b, bool is_signed) {
    if (!b) return ~(Wide)0;
    if (!is_signed) return quotient ? a / b : a % b;
    if (b == ~(Wide)0) return quotient ? -a : 0;
    return (Wide)(quotient ? (SignedWide)a / (SignedWide)b : (SignedWide)a % (SignedWide)b);
}

static Wide walk_bits(WideOp op, Wide a, int bits) {
    Wide result = op == WIDE_LEADING_ZEROS || op == WIDE_TRAILING_ZEROS ? (Wide)bits : 0;
    for (int i = 0; i < bits; i++) {
        if (!(a >> i & 1)) continue;
        switch (op) {
        case WIDE_POPCOUNT: result++; break;
        case WIDE_LEADING_ZEROS: result = (Wide)(bits - 1 - i); break;
        case WIDE_TRAILING_ZEROS: return (Wide)i;
        case WIDE_REVERSE_BITS: result |= (Wide)1 << (bits - 1 - i); break;
        default: result |= (Wide)1 << (bits - 8 - i / 8 * 8 + i % 8);
        }
    }
    return result;
}

static Wide operate(const Inst *inst, Wide a, Wide b, Wide c) {
    int bits = (int)inst->offset, turn = (int)(c % (Wide)bits);
    bool is_signed = inst->mode & MODE_SIGNED, less = is_signed ? (SignedWide)a < (SignedWide)b : a < b;
    switch ((WideOp)inst->op) {
    case WIDE_ADD: return a + b;
    case WIDE_SUB: return a - b;
    case WIDE_MUL: return a * b;
    case WIDE_DIV:
    case WIDE_REM: return divide(inst->op == WIDE_DIV, a, b, is_signed);
    case WIDE_AND: return a & b;
    case WIDE_OR: return a | b;
    case WIDE_XOR: return a ^ b;
    case WIDE_SHL: return a << b % WIDEST_INTEGER;
    case WIDE_SHR: return is_signed ? (Wide)((SignedWide)a >> b % WIDEST_INTEGER) : a >> b % WIDEST_INTEGER;
    case WIDE_MIN: return less ? a : b;
    case WIDE_MAX: return less ? b : a;
    case WIDE_ABS: return (SignedWide)a < 0 ? -a : a;
    case WIDE_COMPARE:
        return (inst->count & (less ? COMPARE_LESS : a == b ? COMPARE_EQUAL : COMPARE_GREATER)) != 0;
    case WIDE_THREE_WAY: return less ? ~(Wide)0 : a != b;
    case WIDE_RESIZE: return a;
    case WIDE_ADD_SATURATED:
    case WIDE_SUB_SATURATED: return saturated(inst->op == WIDE_ADD_SATURATED, a, b, bits, is_signed);
    case WIDE_ADD_OVERFLOWS:
    case WIDE_SUB_OVERFLOWS:
    case WIDE_MUL_OVERFLOWS: return overflows(inst->op, a, b, bits, is_signed);
    case WIDE_FUNNEL_LEFT: return turn ? a << turn | b >> (bits - turn) : a;
    case WIDE_FUNNEL_RIGHT: return turn ? a << (bits - turn) | b >> turn : b;
    default: return walk_bits(inst->op, a, bits);
    }
}

void amd_wide_integer(const Inst *inst, const Operands *io) {
    int bits = (int)inst->offset, words = (int)ceil_div(bits, 32);
    EACH_LANE(lane, WAVE_LANES) {
        Wide x[3] = {0};
        for (int i = 0; i < inst->in_count / words; i++)
            x[i] = extend(read_words(io, i * words, words, lane), bits, inst->mode & MODE_SIGNED);
        write_words(inst, io, lane, extend(operate(inst, x[0], x[1], x[2]), inst->target, false));
    }
}

// ---- Floats

void amd_read_field(const uint32_t *const *words, int start, int bits, uint32_t *fields) {
    const uint32_t *low = words[start / 32], *high = words[(start + bits - 1) / 32];
    int shift = start % 32;
    if (shift + bits <= 32)
        EACH_LANE(lane, WAVE_LANES) fields[lane] = low[lane] >> shift;
    else
        EACH_LANE(lane, WAVE_LANES) fields[lane] = low[lane] >> shift | high[lane] << (32 - shift);
}

void amd_apply_formula(const Inst *inst, const Operands *io) {
    const Formula *formula = inst->detail;
    int words = slots_for(type_bytes(inst->from));
    EACH_LANE(lane, WAVE_LANES) {
        double x[3] = {0};
        for (int i = 0; (i + 1) * words <= inst->in_count; i++)
            x[i] = emu_decode(inst->from, (uint64_t)read_words(io, i * words, words, lane));
        if (formula->second_is_integer) x[1] = (int32_t)io->in[words][lane];
        double result = formula->apply(x[0], x[1], x[2]);
        write_words(inst, io, lane,
                    type_is_float(inst->type) ? emu_encode(inst->type, result) : (uint64_t)(int64_t)result);
    }
}

// The bit of is.fpclass's mask: two for NaNs, then four for each sign, from -inf up to +inf.
static int class_of(ValueType type, uint64_t bits) {
    static const int fraction_bits[] = {[TYPE_F16] = 10, [TYPE_BF16] = 7, [TYPE_F32] = 23, [TYPE_F64] = 52};
    int width = 8 * type_bytes(type), fraction = fraction_bits[type];
    uint64_t magnitude = bits & ~0ULL >> (65 - width), infinity = emu_encode(type, INFINITY);
    if (magnitude > infinity) return magnitude >> (fraction - 1) & 1;
    int size = magnitude == infinity ? 3 : magnitude >> fraction ? 2 : magnitude != 0;
    return bits >> (width - 1) & 1 ? 5 - size : 6 + size;
}

void amd_classify(const Inst *inst, const Operands *io) {
    int words = slots_for(type_bytes(inst->from));
    EACH_LANE(lane, WAVE_LANES)
        io->out[0][lane] =
            io->in[words][lane] >> class_of(inst->from, (uint64_t)read_words(io, 0, words, lane)) & 1;
}
