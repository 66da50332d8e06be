// Integer arithmetic and moves, as loops over lanes that the compiler vectorizes.
#include "program.h"

static uint64_t reverse_bits(uint64_t value, int bits) {
    uint64_t reversed = 0;
    for (int i = 0; i < bits; i++) reversed |= (value >> i & 1) << (bits - 1 - i);
    return reversed;
}

// A formula sees its operands `a`, `b` and `c` as T, and `amount`, the first slot after `a`. U is T's
// unsigned form, at least as wide as an int, and Wide holds a full product.
// clang-format off
#define INTEGER_OPS(OP, ...)                                                                                 \
    OP(INT_ADD, 2, false, (U)a + (U)b, __VA_ARGS__)                                                          \
    OP(INT_SUB, 2, false, (U)a - (U)b, __VA_ARGS__)                                                          \
    OP(INT_MUL, 2, false, (U)a * (U)b, __VA_ARGS__)                                                          \
    OP(INT_MAD, 3, false, (U)a * (U)b + (U)c, __VA_ARGS__)                                                   \
    OP(INT_MUL_HIGH, 2, false, (Wide)a * (Wide)b >> BITS, __VA_ARGS__)                                       \
    OP(INT_DIV, 2, false, !b ? ~(U)0 : SIGNED && b == (T)-1 ? -(U)a : (U)(a / b), __VA_ARGS__)               \
    OP(INT_REM, 2, false, !b ? ~(U)0 : SIGNED && b == (T)-1 ? 0 : (U)(a % b), __VA_ARGS__)                   \
    OP(INT_MIN, 2, false, a < b ? a : b, __VA_ARGS__)                                                        \
    OP(INT_MAX, 2, false, a > b ? a : b, __VA_ARGS__)                                                        \
    OP(INT_ABS, 1, false, SIGNED && a < 1 ? -(U)a : (U)a, __VA_ARGS__)                                       \
    OP(INT_NEG, 1, false, -(U)a, __VA_ARGS__)                                                                \
    OP(INT_AND, 2, false, a & b, __VA_ARGS__)                                                                \
    OP(INT_OR, 2, false, a | b, __VA_ARGS__)                                                                 \
    OP(INT_XOR, 2, false, a ^ b, __VA_ARGS__)                                                                \
    OP(INT_NOT, 1, false, ~(U)a, __VA_ARGS__)                                                                \
    OP(INT_SHL, 0, false, amount < BITS ? (U)a << amount % BITS : 0, __VA_ARGS__)                            \
    OP(INT_SHR, 0, false, amount < BITS ? a >> amount % BITS : a >> (BITS - 1) >> 1, __VA_ARGS__)            \
    OP(INT_POPCOUNT, 1, true, __builtin_popcountll((uint64_t)a << (64 - BITS)), __VA_ARGS__)                 \
    OP(INT_LEADING_ZEROS, 1, true, a ? __builtin_clzll((uint64_t)a << (64 - BITS)) : BITS, __VA_ARGS__)      \
    OP(INT_COMPARE, 2, true, ((a < b ? COMPARE_LESS : a > b ? COMPARE_GREATER : COMPARE_EQUAL) & op) != 0,   \
       __VA_ARGS__)                                                                                          \
    OP(INT_REVERSE, 1, false, reverse_bits((uint64_t)a, BITS), __VA_ARGS__)

#define READ(index) (T)(io->in[(index) * SLOTS][lane] | (U)((uint64_t)io->in[(index + 1) * SLOTS - 1][lane] << 32))

#ifdef __clang__
#define INDEPENDENT_LANES
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

// An arity of 0 marks a shift.
#define DEFINE_HANDLER(name, arity, one_slot, formula, type, Type, Unsigned, WideType)                       \
    WIDE_VECTORS static void name##_##type(const Inst *inst, const Operands *io) {                           \
        typedef Type T;                                                                                      \
        typedef Unsigned U;                                                                                  \
        typedef WideType Wide UNUSED;                                                                        \
        enum { BITS = 8 * sizeof(T), SLOTS = sizeof(U) / 4, SIGNED = (T)-1 < 1 };                            \
        uint32_t *restrict low = io->out[0], *restrict high = io->out[one_slot ? 0 : SLOTS - 1];             \
        int op UNUSED = inst->op, lanes = io->lanes;                                                         \
        INDEPENDENT_LANES EACH_LANE(lane, lanes) {                                                           \
            T a = READ(0), b UNUSED = READ((arity > 1)), c UNUSED = READ(2 * (arity > 2));                   \
            uint32_t amount UNUSED = io->in[arity ? 0 : SLOTS][lane];                                        \
            U result = (U)(formula);                                                                         \
            low[lane] = (uint32_t)result;                                                                    \
            if (SLOTS == 2 && !one_slot) high[lane] = (uint32_t)((uint64_t)result >> 32);                    \
        }                                                                                                    \
    }

#define EACH_INTEGER_TYPE(OP)                                                                                \
    INTEGER_OPS(OP, TYPE_U8, uint8_t, uint32_t, uint32_t)                                                    \
    INTEGER_OPS(OP, TYPE_S8, int8_t, uint32_t, int32_t)                                                      \
    INTEGER_OPS(OP, TYPE_U16, uint16_t, uint32_t, uint32_t)                                                  \
    INTEGER_OPS(OP, TYPE_S16, int16_t, uint32_t, int32_t)                                                    \
    INTEGER_OPS(OP, TYPE_U32, uint32_t, uint32_t, uint64_t)                                                  \
    INTEGER_OPS(OP, TYPE_S32, int32_t, uint32_t, int64_t)                                                    \
    INTEGER_OPS(OP, TYPE_U64, uint64_t, uint64_t, unsigned __int128)                                         \
    INTEGER_OPS(OP, TYPE_S64, int64_t, uint64_t, __int128)

#define TABLE_ROW(name, arity, one_slot, formula, type, ...) [name][type] = name##_##type,
// clang-format on

EACH_INTEGER_TYPE(DEFINE_HANDLER)

Compute emu_integer(IntegerOp op, ValueType type) {
    static const Compute handlers[INT_OP_COUNT][TYPE_S64 + 1] = {EACH_INTEGER_TYPE(TABLE_ROW)};
    return handlers[op][type];
}

void emu_move(const Inst *inst, const Operands *io) {
    for (int i = 0; i < inst->out_count; i++) copy_lanes(io->out[i], io->in[i], io->lanes);
}

void emu_select(const Inst *inst, const Operands *io) {
    int count = inst->out_count, lanes = io->lanes;
    const uint32_t *condition = io->in[2 * count];
    for (int i = 0; i < count; i++) {
        uint32_t *restrict out = io->out[i];
        const uint32_t *yes = io->in[i], *no = io->in[count + i];
        EACH_LANE(lane, lanes) out[lane] = no[lane] ^ ((yes[lane] ^ no[lane]) & -(condition[lane] & 1));
    }
}

void emu_pack(const Inst *inst, const Operands *io) {
    int bits = 8 * type_bytes(inst->type), lanes = io->lanes;
    for (int i = 0; i < inst->count; i++) {
        uint32_t *restrict out = io->out[i * bits / 32];
        const uint32_t *in = io->in[i];
        uint32_t shift = (uint32_t)(i * bits % 32), mask = (1U << bits) - 1, below = (1U << shift) - 1;
        EACH_LANE(lane, lanes) out[lane] = (out[lane] & below) | (in[lane] & mask) << shift;
    }
}

void emu_unpack(const Inst *inst, const Operands *io) {
    int bits = 8 * type_bytes(inst->type), lanes = io->lanes;
    for (int i = 0; i < inst->count; i++) {
        uint32_t *restrict out = io->out[i];
        const uint32_t *in = io->in[i * bits / 32];
        EACH_LANE(lane, lanes) out[lane] = in[lane] >> (i * bits % 32) & ((1U << bits) - 1);
    }
}

static void extend(uint32_t *restrict low, uint32_t *restrict high, ValueType type, int lanes) {
    int spare = 32 - 8 * type_bytes(type);
    if (spare < 0) return;
    if (type_is_signed(type)) {
        EACH_LANE(lane, lanes) low[lane] = (uint32_t)((int32_t)(low[lane] << spare) >> spare);
        EACH_LANE(lane, lanes) high[lane] = (uint32_t)((int32_t)low[lane] >> 31);
    } else {
        EACH_LANE(lane, lanes) low[lane] = low[lane] << spare >> spare;
        EACH_LANE(lane, lanes) high[lane] = 0;
    }
}

static uint64_t saturate(uint64_t bits, ValueType from, ValueType to) {
    __int128 value = type_is_signed(from) ? (__int128)(int64_t)bits : (__int128)bits;
    __int128 most = ((__int128)1 << (8 * type_bytes(to) - type_is_signed(to))) - 1;
    __int128 least = type_is_signed(to) ? -most - 1 : 0;
    return (uint64_t)(value < least ? least : value > most ? most : value);
}

void emu_convert_integer(const Inst *inst, const Operands *io) {
    uint32_t spare[MAX_LANES], *low = io->out[0], *high = inst->out_count > 1 ? io->out[1] : spare;
    copy_lanes(low, io->in[0], io->lanes);
    if (type_bytes(inst->from) == 8) copy_lanes(high, io->in[1], io->lanes);
    extend(low, high, inst->from, io->lanes);
    for (int lane = 0; inst->mode & MODE_SATURATE && lane < io->lanes; lane++) {
        uint64_t value = saturate(low[lane] | (uint64_t)high[lane] << 32, inst->from, inst->type);
        low[lane] = (uint32_t)value;
        high[lane] = (uint32_t)(value >> 32);
    }
    extend(low, high, inst->type, io->lanes);
}
