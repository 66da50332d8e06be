// Integer arithmetic, logic and selection [PTX 9.7.1, 9.7.2, 9.7.8].
#include "decode.h"

enum {
    MODE_WRAP = MODE_VENDOR << 0,
    MODE_LEFT = MODE_VENDOR << 1,
    MODE_HIGH = MODE_VENDOR << 2,
    MODE_SUBTRACT = MODE_VENDOR << 3,
};

// ---- Handlers that the core lacks

// The formula sees the first three input slots as a, b and c.
#define ON_WORDS(name, formula)                                                                   \
    static void name(const Inst *inst, const Operands *io) {                                      \
        uint32_t *restrict out = io->out[0];                                                      \
        const uint32_t *second = io->in[inst->in_count > 1], *third = io->in[inst->in_count - 1]; \
        EACH_LANE(lane, WARP_LANES) {                                                             \
            uint32_t a = io->in[0][lane], b UNUSED = second[lane], c UNUSED = third[lane];        \
            out[lane] = (uint32_t)(formula);                                                      \
        }                                                                                         \
    }

static inline int64_t extend(uint64_t bits, int width, bool is_signed) {
    return (int64_t)extend_bits(bits, width, is_signed);
}

static inline uint64_t low_bits(uint32_t count) {
    return count < 64 ? ((uint64_t)1 << count) - 1 : ~(uint64_t)0;
}

static inline uint64_t wide_input(const Operands *io, int first, int slots, int lane) {
    return io->in[first][lane] | (slots == 2 ? (uint64_t)io->in[first + 1][lane] << 32 : 0);
}

static inline void wide_output(const Operands *io, int slots, int lane, uint64_t value) {
    io->out[0][lane] = (uint32_t)value;
    if (slots == 2) io->out[1][lane] = (uint32_t)(value >> 32);
}

static inline uint32_t limited(const Inst *inst, uint32_t amount) {
    return inst->mode & MODE_WRAP ? amount & 31 : amount < 32 ? amount : 32;
}

static inline int64_t clamp(int64_t value, int width, bool is_signed) {
    int64_t most = (int64_t)low_bits((uint32_t)(width - is_signed));
    return max_of(min_of(value, most), is_signed ? -most - 1 : 0);
}

static inline uint32_t permute_bytes(uint64_t bytes, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
        result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
}

static inline uint32_t look_up_bits(uint32_t table, uint32_t a, uint32_t b, uint32_t c) {
    uint32_t result = 0;
    for (int row = 0; row < 8; row++)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
    return result;
}

// `count` elements of a, of `type`, times as many bytes of b, of type `from`.
static inline uint32_t dot(const Inst *inst, uint32_t a, uint32_t b) {
    int width = 32 / inst->count;
    int64_t sum = 0;
    if (inst->mode & MODE_HIGH) b >>= 16;
    for (int i = 0; i < inst->count; i++)
        sum += extend(a >> width * i, width, type_is_signed(inst->type)) *
               extend(b >> 8 * i, 8, type_is_signed(inst->from));
    return (uint32_t)sum;
}

static inline int64_t word(const Inst *inst, uint32_t bits, int width) {
    return extend(bits, width, type_is_signed(inst->type));
}

static inline uint32_t narrowed(const Inst *inst, uint32_t bits) {
    return (uint32_t)((uint64_t)clamp((int32_t)bits, inst->count, type_is_signed(inst->type)) &
                      low_bits(inst->count));
}

#define JOINED ((uint64_t)b << 32 | a)
ON_WORDS(funnel_shift,
         (inst->mode & MODE_LEFT) ? JOINED << limited(inst, c) >> 32 : JOINED >> limited(inst, c))
ON_WORDS(permute, permute_bytes(JOINED, c))
// In the named modes, the low bits of c pick one of four sets of selectors from `offset`.
ON_WORDS(permute_by_mode, permute_bytes(JOINED, (uint32_t)((uint64_t)inst->offset >> 16 * (c & 3))))
ON_WORDS(look_up, look_up_bits(inst->op, a, b, c))
ON_WORDS(dot_product, dot(inst, a, b) + c)
ON_WORDS(multiply_24, (word(inst, a, 24) * word(inst, b, 24) >> (inst->mode & MODE_HIGH ? 16 : 0)) + c)
ON_WORDS(add_saturating,
         clamp((int64_t)(int32_t)a + (int32_t)b * (inst->mode & MODE_SUBTRACT ? -1LL : 1LL), 32, true))
ON_WORDS(extend_field, limited(inst, b) ? word(inst, a, (int)limited(inst, b)) : 0)
ON_WORDS(make_mask, low_bits(limited(inst, b)) << limited(inst, a))
ON_WORDS(pack_saturating,
         (uint64_t)c << 2 * inst->count | narrowed(inst, a) << inst->count | narrowed(inst, b))
ON_WORDS(multiply_wide_16, word(inst, a, 16) * word(inst, b, 16) + c)

static void multiply_wide_32(const Inst *inst, const Operands *io) {
    uint32_t *restrict low = io->out[0], *restrict high = io->out[1],
                       sign = type_is_signed(inst->type) ? ~0U : 0;
    EACH_LANE(lane, WARP_LANES) {
        uint32_t a = io->in[0][lane], b = io->in[1][lane];
        uint64_t sum = (uint64_t)a * b + wide_input(io, 2, 2, lane);
        low[lane] = (uint32_t)sum;
        high[lane] = (uint32_t)(sum >> 32) - (sign & ((-(a >> 31) & b) + (-(b >> 31) & a)));
    }
}

static void extract_field(const Inst *inst, const Operands *io) {
    int slots = inst->out_count;
    bool is_signed = type_is_signed(inst->type);
    EACH_LANE(lane, WARP_LANES) {
        int64_t value = extend(wide_input(io, 0, slots, lane), 32 * slots, is_signed);
        uint32_t position = io->in[slots][lane] & 0xFF, length = io->in[slots + 1][lane] & 0xFF;
        uint64_t shifted = is_signed       ? (uint64_t)(value >> min_of(position, 63))
                           : position < 64 ? (uint64_t)value >> position
                                           : 0;
        wide_output(io, slots, lane,
                    length ? (uint64_t)extend(shifted, (int)min_of(length, 64), is_signed) : 0);
    }
}

static void insert_field(const Inst *inst, const Operands *io) {
    int slots = inst->out_count, last = inst->in_count - 1;
    EACH_LANE(lane, WARP_LANES) {
        uint32_t position = io->in[last - 1][lane] & 0xFF, length = io->in[last][lane] & 0xFF;
        uint64_t mask = position < 64 ? low_bits(length) << position : 0;
        wide_output(io, slots, lane,
                    (wide_input(io, 0, slots, lane) << position % 64 & mask) |
                        (wide_input(io, slots, slots, lane) & ~mask));
    }
}

static void find_top_bit(const Inst *inst, const Operands *io) {
    int slots = inst->in_count;
    bool is_signed = type_is_signed(inst->type);
    EACH_LANE(lane, WARP_LANES) {
        int64_t value = extend(wide_input(io, 0, slots, lane), 32 * slots, is_signed);
        if (is_signed && value < 0) value = ~value;
        int top = value ? floor_log2(value) : -1;
        io->out[0][lane] = (uint32_t)(value && inst->mode & MODE_LEFT ? 32 * slots - 1 - top : top);
    }
}

// The last input and the last result are the carry, or the borrow.
static void add_with_carry(const Inst *inst, const Operands *io) {
    int slots = inst->out_count - 1;
    EACH_LANE(lane, WARP_LANES) {
        unsigned __int128 a = wide_input(io, 0, slots, lane), b = wide_input(io, slots, slots, lane);
        b += io->in[inst->in_count - 1][lane];
        unsigned __int128 sum = inst->mode & MODE_SUBTRACT ? a - b : a + b;
        wide_output(io, slots, lane, (uint64_t)sum);
        io->out[slots][lane] = sum >> 32 * slots & 1;
    }
}

static void on_halves(const Inst *inst, const Operands *io) {
    uint32_t a[WARP_LANES], b[WARP_LANES], high[WARP_LANES];
    EACH_LANE(lane, WARP_LANES) a[lane] = io->in[0][lane] >> 16, b[lane] = io->in[1][lane] >> 16;
    Compute compute = emu_integer(inst->op, inst->type);
    compute(inst, io);
    compute(inst, &(Operands){.lanes = WARP_LANES, .in = {a, b}, .out = {high}});
    EACH_LANE(lane, WARP_LANES) io->out[0][lane] = (io->out[0][lane] & 0xFFFF) | high[lane] << 16;
}

// ---- Decoding

static PtxType integer_type(Decoder *d, int least_bytes, int most_bytes) {
    PtxType type = ptx_type(d);
    if (type_is_float(type.element) || type.count > 1 || type.is_predicate || ptx_bytes(type) < least_bytes ||
        ptx_bytes(type) > most_bytes)
        ptx_wrong_type(d);
    d->inst.type = type.element;
    return type;
}

// One result and `count` operands, all of one type.
static void read_alike(Decoder *d, PtxType type, int count) {
    ptx_write(d, type);
    for (int i = 0; i < count; i++) ptx_read(d, type);
}

static void finish_with_carry(Decoder *d, bool takes_carry, bool gives_carry) {
    if (d->carry == NO_SLOT) d->carry = emu_new_slots(&d->builder, 1);
    ptx_input(d, takes_carry ? (Value){{d->carry}, 1} : ptx_constant(d, 0, 1));
    ptx_output(d, (Value){{gives_carry ? d->carry : NO_SLOT}, 1});
    ptx_compute(d, add_with_carry);
}

static void decode_sum(Decoder *d, IntegerOp op, bool takes_carry) {
    bool gives_carry = ptx_take(d, "cc"), saturates = ptx_take(d, "sat");
    PtxType type = integer_type(d, takes_carry || gives_carry || saturates ? 4 : 2, saturates ? 4 : 8);
    read_alike(d, type, 2);
    d->inst.mode = op == INT_SUB ? MODE_SUBTRACT : 0;
    if (takes_carry || gives_carry)
        finish_with_carry(d, takes_carry, gives_carry);
    else
        ptx_compute(d, saturates ? add_saturating : emu_integer(op, type.element));
}

static void decode_carrying(Decoder *d, int op) {
    decode_sum(d, op, true);
}

static void decode_wide_product(Decoder *d, bool adds) {
    PtxType type = integer_type(d, 2, 4), wide = ptx_bytes(type) == 4 ? PTX_B64 : PTX_B32;
    ptx_write(d, wide);
    ptx_read(d, type);
    ptx_read(d, type);
    ptx_input(d, adds ? ptx_next_source(d, wide) : ptx_constant(d, 0, slots_for(ptx_bytes(wide))));
    ptx_compute(d, ptx_bytes(type) == 4 ? multiply_wide_32 : multiply_wide_16);
}

static void decode_product(Decoder *d, bool adds, bool takes_carry) {
    if (!takes_carry && ptx_take(d, "wide")) {
        decode_wide_product(d, adds);
        return;
    }
    IntegerOp op = ptx_need(d, "lo hi") ? INT_MUL_HIGH : INT_MUL;
    bool gives_carry = adds && ptx_take(d, "cc"), carries = takes_carry || gives_carry;
    PtxType type = integer_type(d, carries ? 4 : 2, 8);
    if (!adds || (op == INT_MUL && !carries)) {
        read_alike(d, type, adds ? 3 : 2);
        ptx_compute(d, emu_integer(adds ? INT_MAD : op, type.element));
        return;
    }
    ptx_write(d, type);
    Value a = ptx_next_source(d, type), b = ptx_next_source(d, type);
    ptx_input(d, ptx_helper(d, op, type.element, a, b));
    ptx_read(d, type);
    if (carries)
        finish_with_carry(d, takes_carry, gives_carry);
    else
        ptx_compute(d, emu_integer(INT_ADD, type.element));
}

static void decode_carrying_product(Decoder *d, int variant UNUSED) {
    decode_product(d, true, true);
}

static void finish_binary(Decoder *d, IntegerOp op, PtxType type) {
    d->inst.op = op;
    d->inst.type = type.element;
    ptx_compute(d, type.count > 1 ? on_halves : emu_integer(op, type.element));
}

static void decode_binary(Decoder *d, IntegerOp op) {
    int packed = ptx_choose(d, "u16x2 s16x2");
    bool relu = (op == INT_MIN || op == INT_MAX) && ptx_take(d, "relu");
    if (packed < 0 && (op == INT_ADD || op == INT_SUB)) {
        decode_sum(d, op, false);
        return;
    }
    PtxType type = packed < 0 ? integer_type(d, 2, 8) : (PtxType){packed ? TYPE_S16 : TYPE_U16, 2, false};
    read_alike(d, type, 2);
    Value result = {{d->out[0], d->out[1]}, d->inst.out_count};
    finish_binary(d, op, type);
    if (!relu) return;
    ptx_output(d, result);
    ptx_input(d, result);
    ptx_input(d, ptx_constant(d, 0, result.count));
    finish_binary(d, INT_MAX, type);
}

void ptx_decode_integer(Decoder *d, IntegerOp op) {
    if (op == INT_MUL || op == INT_MAD) {
        decode_product(d, op == INT_MAD, false);
    } else if (op == INT_ABS || op == INT_NEG || op == INT_REVERSE) {
        read_alike(d, integer_type(d, 2, 8), 1);
        ptx_compute(d, emu_integer(op, d->inst.type));
    } else {
        decode_binary(d, op);
    }
}

static void decode_plain(Decoder *d, int op) {
    ptx_decode_integer(d, op);
}

static void decode_logic(Decoder *d, int op) {
    PtxType type = ptx_take(d, "pred") ? PTX_PREDICATE : integer_type(d, 2, 8);
    read_alike(d, type, op == INT_NOT ? 1 : 2);
    bool flips = op == INT_NOT && type.is_predicate;
    if (flips) ptx_input(d, ptx_constant(d, 1, 1));
    ptx_compute(d, emu_integer(flips ? INT_XOR : op, type.element));
}

static void decode_is_zero(Decoder *d, int variant UNUSED) {
    PtxType type = integer_type(d, 2, 4);
    read_alike(d, type, 1);
    ptx_input(d, ptx_constant(d, 0, 1));
    d->inst.op = COMPARE_EQUAL;
    ptx_compute(d, emu_integer(INT_COMPARE, type.element));
}

static void decode_shift(Decoder *d, int op) {
    read_alike(d, integer_type(d, 2, 8), 1);
    ptx_read(d, PTX_B32);
    ptx_compute(d, emu_integer(op, d->inst.type));
}

static void decode_count(Decoder *d, int op) {
    PtxType type = integer_type(d, 4, 8);
    ptx_write(d, PTX_B32);
    ptx_read(d, type);
    ptx_compute(d, emu_integer(op, type.element));
}

static void decode_top_bit(Decoder *d, int variant UNUSED) {
    if (ptx_take(d, "shiftamt")) d->inst.mode = MODE_LEFT;
    ptx_write(d, PTX_B32);
    ptx_read(d, integer_type(d, 4, 8));
    ptx_compute(d, find_top_bit);
}

static void decode_field(Decoder *d, int inserts) {
    read_alike(d, integer_type(d, 4, 8), 1 + inserts);
    ptx_read(d, PTX_B32);
    ptx_read(d, PTX_B32);
    ptx_compute(d, inserts ? insert_field : extract_field);
}

static void decode_distance(Decoder *d, int variant UNUSED) {
    PtxType type = integer_type(d, 2, 8);
    ptx_write(d, type);
    Value a = ptx_next_source(d, type), b = ptx_next_source(d, type);
    Value most = ptx_helper(d, INT_MAX, type.element, a, b),
          least = ptx_helper(d, INT_MIN, type.element, a, b);
    ptx_input(d, ptx_helper(d, INT_SUB, type.element, most, least));
    ptx_read(d, type);
    ptx_compute(d, emu_integer(INT_ADD, type.element));
}

enum { FUNNEL, EXTEND, MASK };

static void decode_limited(Decoder *d, int variant) {
    if (variant == FUNNEL && ptx_need(d, "r l")) d->inst.mode |= MODE_LEFT;
    if (ptx_need(d, "clamp wrap")) d->inst.mode |= MODE_WRAP;
    read_alike(d, integer_type(d, 4, 4), variant == FUNNEL ? 3 : 2);
    ptx_compute(d, variant == FUNNEL ? funnel_shift : variant == EXTEND ? extend_field : make_mask);
}

static void decode_permute(Decoder *d, int variant UNUSED) {
    static const int64_t selectors[] = {0x6543543243213210, 0x0123701267015670, 0x3333222211110000,
                                        0x3333322232113210, 0x3210221011100000, 0x3232101032321010};
    int mode = ptx_choose(d, "f4e b4e rc8 ecl ecr rc16");
    read_alike(d, integer_type(d, 4, 4), 3);
    if (mode >= 0) d->inst.offset = selectors[mode];
    ptx_compute(d, mode < 0 ? permute : permute_by_mode);
}

static void decode_look_up(Decoder *d, int variant UNUSED) {
    read_alike(d, integer_type(d, 4, 4), 3);
    d->inst.op = (uint8_t)ptx_immediate(d, 0, UINT8_MAX);
    ptx_compute(d, look_up);
}

static void decode_dot(Decoder *d, int count) {
    if (count == 2 && ptx_need(d, "lo hi")) d->inst.mode = MODE_HIGH;
    d->inst.type = ptx_need(d, "u32 s32") ? TYPE_S32 : TYPE_U32;
    d->inst.from = ptx_need(d, "u32 s32") ? TYPE_S32 : TYPE_U32;
    d->inst.count = (uint8_t)count;
    read_alike(d, PTX_B32, 3);
    ptx_compute(d, dot_product);
}

static void decode_product_24(Decoder *d, int adds) {
    if (ptx_need(d, "lo hi")) d->inst.mode = MODE_HIGH;
    read_alike(d, integer_type(d, 4, 4), 2 + adds);
    if (!adds) ptx_input(d, ptx_constant(d, 0, 1));
    ptx_compute(d, multiply_24);
}

static void decode_pack(Decoder *d, int variant UNUSED) {
    int index = ptx_need(d, "u2 s2 u4 s4 u8 s8 u16 s16");
    ptx_need(d, "sat");
    ptx_need(d, "s32");
    d->inst.type = index % 2 ? TYPE_S32 : TYPE_U32;
    d->inst.count = (uint8_t)(2 << index / 2);
    read_alike(d, PTX_B32, ptx_take(d, "b32") ? 3 : 2);
    ptx_compute(d, pack_saturating);
}

static void decode_select(Decoder *d, int variant UNUSED) {
    read_alike(d, ptx_type(d), 2);
    ptx_read(d, PTX_PREDICATE);
    ptx_compute(d, emu_select);
}

const Opcode ptx_integer_opcodes[] = {
    {"addc", decode_carrying, INT_ADD, 0},
    {"subc", decode_carrying, INT_SUB, 0},
    {"madc", decode_carrying_product, 0, 0},
    {"rem", decode_plain, INT_REM, 0},
    {"brev", decode_plain, INT_REVERSE, 0},
    {"and", decode_logic, INT_AND, 0},
    {"or", decode_logic, INT_OR, 0},
    {"xor", decode_logic, INT_XOR, 0},
    {"not", decode_logic, INT_NOT, 0},
    {"cnot", decode_is_zero, 0, 0},
    {"shl", decode_shift, INT_SHL, 0},
    {"shr", decode_shift, INT_SHR, 0},
    {"popc", decode_count, INT_POPCOUNT, 0},
    {"clz", decode_count, INT_LEADING_ZEROS, 0},
    {"bfind", decode_top_bit, 0, 0},
    {"bfe", decode_field, false, 0},
    {"bfi", decode_field, true, 0},
    {"sad", decode_distance, 0, 0},
    {"shf", decode_limited, FUNNEL, 0},
    {"szext", decode_limited, EXTEND, 0},
    {"bmsk", decode_limited, MASK, 0},
    {"prmt", decode_permute, 0, 0},
    {"lop3", decode_look_up, 0, 0},
    {"dp2a", decode_dot, 2, 0},
    {"dp4a", decode_dot, 4, 0},
    {"mul24", decode_product_24, false, 0},
    {"mad24", decode_product_24, true, 0},
    {"cvt.pack", decode_pack, 0, 0},
    {"selp", decode_select, 0, 0},
    {0},
};
