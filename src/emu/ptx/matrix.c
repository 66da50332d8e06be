// Matrix fragments, and the instructions of one warp on them: mma, ldmatrix and stmatrix [PTX 9.7.14.5].
#include "decode.h"

#include <math.h>
#include <string.h>

enum { MOST_M = 16, MOST_N = 256, MOST_K = 64, MMA_N = 8, K_BYTES = 32, ROWS = 8, COARSE_BITS = 10 };
enum { MODE_TRANSPOSE = MODE_VENDOR };

// ---- Fragments

// Element j of register r, for the lane 4 * g + t, stands at k = per * (t + 4 * (r / halves)) + j of row
// g + 8 * (r % halves). B is laid out as an A of 8 rows would be.
static void gather(ValueType type, int rows, int k, int registers, const uint32_t *const *in,
                   const Dense *dense) {
    int per = rows * k / (registers * WARP_LANES), bits = 32 / per, halves = rows / ROWS;
    for (int r = 0; r < registers; r++) {
        for (int j = 0; j < per; j++) {
            uint32_t words[WARP_LANES];
            float values[WARP_LANES];
            EACH_LANE(lane, WARP_LANES) words[lane] = in[r][lane] >> bits * j;
            // Half a byte is widened as the top of a whole one.
            if (bits == 4)
                EACH_LANE(lane, WARP_LANES) words[lane] <<= 4;
            emu_widen(type, words, values, WARP_LANES);
            if (bits == 4)
                EACH_LANE(lane, WARP_LANES) values[lane] /= 16;
            float *first = dense->values + ROWS * (r % halves) * dense->row_step +
                           (4 * per * (r / halves) + j) * dense->k_step;
            for (int g = 0; g < ROWS; g++)
                for (int t = 0; t < 4; t++)
                    first[g * dense->row_step + per * t * dense->k_step] = values[4 * g + t];
        }
    }
}

void ptx_gather_a(const Product *product, const uint32_t *const *registers, float *values) {
    gather(product->a, product->m, product->k, 4, registers, &(Dense){values, product->k, 1, NULL});
}

static void accumulate_floats(const Product *product, int index, const float *sums, const uint32_t *const *c,
                              uint32_t *const *d) {
    float values[WARP_LANES] = {0};
    uint32_t words[WARP_LANES];
    int shift = index % 2 * 16;
    if (c && product->c == TYPE_F32) memcpy(values, c[index], sizeof values);
    if (c && product->c == TYPE_F16) {
        EACH_LANE(lane, WARP_LANES) words[lane] = c[index / 2][lane] >> shift;
        emu_widen(TYPE_F16, words, values, WARP_LANES);
    }
    EACH_LANE(lane, WARP_LANES) values[lane] += sums[lane];
    if (product->d == TYPE_F32) {
        memcpy(d[index], values, sizeof values);
        if (product->is_coarse)
            EACH_LANE(lane, WARP_LANES) d[index][lane] &= ~0U << COARSE_BITS;
        return;
    }
    uint32_t *out = d[index / 2];
    EACH_LANE(lane, WARP_LANES)
        out[lane] = (out[lane] & 0xFFFF0000 >> shift) | (uint32_t)emu_encode(TYPE_F16, values[lane]) << shift;
}

void ptx_multiply(const Product *product, const float *a, const float *b, const uint32_t *const *c,
                  uint32_t *const *d) {
    int n = product->n, elements = product->m * n;
    float dense[MOST_M * MOST_N], sums[WARP_LANES];
    memset(dense, 0, (size_t)elements * sizeof *dense);
    emu_multiply(product->m, n, product->k, a, b, dense);
    for (int index = 0; index < elements / WARP_LANES; index++) {
        const float *first = dense + ptx_result_element(n, 0, index);
        for (int g = 0; g < ROWS; g++)
            for (int t = 0; t < 4; t++) sums[4 * g + t] = first[g * n + 2 * t];
        if (product->d != TYPE_S32)
            accumulate_floats(product, index, sums, c, d);
        else
            EACH_LANE(lane, WARP_LANES)
                d[index][lane] =
                    emu_accumulate_integer(c ? c[index][lane] : 0, sums[lane], product->saturates);
    }
}

// ---- Operands in shared memory [PTX 9.7.15.5.1.2]

SharedOperand ptx_shared_operand(uint64_t descriptor, int swizzle, ValueType type, bool mn_major) {
    enum { FIELD = 0x3FFF };
    return (SharedOperand){.start = (descriptor & FIELD) * CHUNK_BYTES,
                           .leading_bytes = (descriptor >> 16 & FIELD) * CHUNK_BYTES,
                           .stride_bytes = (descriptor >> 32 & FIELD) * CHUNK_BYTES,
                           .swizzle = swizzle,
                           .mn_major = mn_major,
                           .type = type};
}

// `along` is the byte on the contiguous axis, and `across` the index on the other.
static uint32_t operand_address(const SharedOperand *operand, uint32_t along, uint32_t across) {
    uint32_t width = operand->swizzle ? (uint32_t)operand->swizzle : CHUNK_BYTES;
    bool swapped = operand->mn_major && !operand->swizzle;
    uint32_t along_step = swapped ? operand->stride_bytes : operand->leading_bytes;
    uint32_t across_step = swapped ? operand->leading_bytes : operand->stride_bytes;
    if (!operand->mn_major && operand->swizzle) along_step = width;
    uint32_t offset = (along & (width - 1)) + (along >> floor_log2(width)) * along_step +
                      across % ROWS * width + across / ROWS * across_step;
    return ptx_swizzle(operand->start + offset, operand->swizzle, CHUNK_BYTES);
}

static void widen_bytes(ValueType type, const uint8_t *data, float *values, int count) {
    uint32_t words[MOST_N * K_BYTES];
    int bytes = type_bytes(type);
    if (bytes == 4)
        memcpy(words, data, (size_t)count * sizeof *words);
    else if (bytes == 2)
        for (int i = 0; i < count; i++) words[i] = data[2 * i] | (uint32_t)data[2 * i + 1] << 8;
    else
        for (int i = 0; i < count; i++) words[i] = data[i];
    if (count > 0) emu_widen(type, words, values, count);
}

void ptx_read_operand(Warp *warp, Stamp stamp, Block *block, const SharedOperand *operand, int first_row,
                      int rows, const Dense *dense) {
    int bytes = type_bytes(operand->type), k = K_BYTES / bytes;
    bool mn_major = operand->mn_major, any_garbage = false;
    int lines = mn_major ? k : rows, length = mn_major ? rows : k, line_bytes = length * bytes;
    uint8_t data[MOST_N * K_BYTES], undefined[MOST_N * K_BYTES];
    for (int line = 0; line < lines; line++) {
        for (int at = 0; at < line_bytes; at += CHUNK_BYTES) {
            uint32_t address = operand_address(operand, (uint32_t)(mn_major ? first_row * bytes + at : at),
                                               (uint32_t)(mn_major ? line : first_row + line));
            size_t piece = (size_t)min_of(line_bytes - at, CHUNK_BYTES),
                   done = (size_t)line * (size_t)line_bytes + (size_t)at;
            Place place = {&block->shared, address - (uint64_t)warp->launch->gpu->shared_base};
            if (place.offset > block->shared.bytes || place.offset + piece > block->shared.bytes)
                place = emu_resolve(warp, -1, SPACE_CLUSTER, (uint32_t)block->rank << RANK_SHIFT | address,
                                    piece, 1);
            emu_touch(warp, stamp, place, piece);
            if (!dense) continue;
            bool garbage = emu_read_bytes(place, data + done, undefined + done, piece);
            if (garbage && !any_garbage) memset(undefined, 0, done);
            if (!garbage && any_garbage) memset(undefined + done, 0, piece);
            any_garbage |= garbage;
        }
    }
    if (!dense) return;
    float values[MOST_N * K_BYTES];
    widen_bytes(operand->type, data, values, rows * k);
    for (int i = 0; any_garbage && i < rows * K_BYTES; i++) {
        if (!undefined[i]) continue;
        values[i / bytes] = NAN;
        dense->garbage[mn_major ? i / bytes % rows : i / K_BYTES] = true;
    }
    int line_step = mn_major ? dense->k_step : dense->row_step,
        step = mn_major ? dense->row_step : dense->k_step;
    for (int line = 0; line < lines; line++)
        for (int i = 0; i < length; i++)
            dense->values[line * line_step + i * step] = values[line * length + i];
}

// ---- mma. Inputs: the fragments of C, A and B. `count` is how many registers B has.

static void multiply_fragments(const Inst *inst, const Operands *io) {
    const Product *product = inst->detail;
    int b_count = inst->count, a_count = b_count * product->m / ROWS;
    const uint32_t *const *b_in = io->in + inst->in_count - b_count;
    float a[MOST_M * MOST_K], b[MOST_K * MMA_N];
    gather(product->a, product->m, product->k, a_count, b_in - a_count, &(Dense){a, product->k, 1, NULL});
    gather(product->b, MMA_N, product->k, b_count, b_in, &(Dense){b, 1, MMA_N, NULL});
    ptx_multiply(product, a, b, io->in, io->out);
}

static double double_at(const uint32_t *const *fragment, int index, int lane) {
    return emu_decode(TYPE_F64, read_pair(fragment + 2 * index, lane));
}

static void multiply_doubles(const Inst *inst, const Operands *io) {
    const Product *product = inst->detail;
    int halves = product->m / ROWS;
    const uint32_t *const *a = io->in + inst->out_count;
    const uint32_t *const *b = io->in + inst->in_count - 2 * inst->count;
    for (int index = 0; index < 2 * halves; index++) {
        EACH_LANE(lane, WARP_LANES) {
            int column = ptx_result_element(MMA_N, lane, index) % MMA_N;
            double sum = double_at(io->in, index, lane);
            for (int k = 0; k < product->k; k++)
                sum = fma(double_at(a, k / 4 * halves + index / 2, (lane & ~3) + k % 4),
                          double_at(b, k / 4, 4 * column + k % 4), sum);
            write_pair(io->out + 2 * index, lane, emu_encode(TYPE_F64, sum));
        }
    }
}

// Returns the bits in an element.
static int take_factor_type(Decoder *d, ValueType *type) {
    static const ValueType types[] = {TYPE_U8,   TYPE_S8,  TYPE_U8,   TYPE_S8,   TYPE_E4M3,
                                      TYPE_E5M2, TYPE_F16, TYPE_BF16, TYPE_TF32, TYPE_F64};
    int index = ptx_need(d, "u4 s4 u8 s8 e4m3 e5m2 f16 bf16 tf32 f64");
    *type = types[index];
    return index < 2 ? 4 : 8 * type_bytes(*type);
}

static ValueType take_sum_type(Decoder *d) {
    static const ValueType types[] = {TYPE_F16, TYPE_F32, TYPE_S32, TYPE_F64};
    return types[ptx_need(d, "f16 f32 s32 f64")];
}

static bool sums_in(ValueType factor, ValueType sum) {
    if (!type_is_float(factor) || factor == TYPE_F64)
        return sum == (factor == TYPE_F64 ? TYPE_F64 : TYPE_S32);
    return sum == TYPE_F32 || (sum == TYPE_F16 && factor != TYPE_BF16 && factor != TYPE_TF32);
}

int ptx_take_product(Decoder *d, Product *product, bool names_c) {
    int shape[3];
    if (!ptx_take_numbers(d, "m#n#k#", shape)) ptx_fail(d, "the shape is missing");
    *product = (Product){.m = shape[0], .n = shape[1], .k = shape[2], .saturates = ptx_take(d, "satfinite")};
    product->d = take_sum_type(d);
    int bits = take_factor_type(d, &product->a);
    bool agree = take_factor_type(d, &product->b) == bits && (bits <= 8 || product->a == product->b);
    product->c = names_c ? take_sum_type(d) : product->d;
    if (!agree || !sums_in(product->a, product->d) || !sums_in(product->b, product->c) ||
        type_is_float(product->a) != type_is_float(product->b))
        ptx_fail(d, "there is no product of these types");
    if (product->a >= TYPE_E4M3) ptx_need_sm(d, 89);
    return bits;
}

static void decode_mma(Decoder *d, int variant UNUSED) {
    Product *product = NEW(d->builder.arena, Product);
    ptx_need_aligned(d);
    ptx_need(d, "row");
    ptx_need(d, "col");
    ptx_take(d, "kind::f8f6f4 rn");
    int bits = ptx_take_product(d, product, true), k_step = bits == 64 ? 4 : 128 / bits,
        b_count = product->k / k_step;
    bool has_short_form = (bits == 64 || !type_is_float(product->a)) && b_count == 1;
    if ((product->m != MOST_M && (product->m != ROWS || !has_short_form)) || product->n != MMA_N ||
        product->k % k_step || !is_power_of_two(b_count) || b_count > (bits == 64 ? 4 : 2))
        ptx_fail(d, "there is no product of this shape");
    if (bits == 64 && product->m == MOST_M) ptx_need_sm(d, 90);
    product->is_coarse = product->a >= TYPE_E4M3 && d->gpu->version == 89;
    PtxType word = bits == 64 ? PTX_TYPE(TYPE_F64) : PTX_B32;
    int sums = product->m * MMA_N / WARP_LANES;
    ptx_write_vector(d, word, product->d == TYPE_F16 ? sums / 2 : sums);
    const Term *a = ptx_operand(d), *b = ptx_operand(d);
    ptx_read_vector(d, word, product->c == TYPE_F16 ? sums / 2 : sums);
    ptx_input_vector(d, a, word, b_count * product->m / ROWS);
    ptx_input_vector(d, b, word, b_count);
    d->inst.detail = product;
    d->inst.count = (uint8_t)b_count;
    d->inst.matrix_flops = 2LL * product->m * product->n * product->k;
    d->inst.flags |= INST_CROSS_LANE | INST_LISTED;
    ptx_compute(d, bits == 64 ? multiply_doubles : multiply_fragments);
}

// ---- ldmatrix and stmatrix. Lane 8 * m + i gives the address of row i of matrix m.

// The 8 by 8 elements of a matrix, row after row, are the words of its fragment, lane after lane. Returns
// `to`.
static uint32_t *transpose(const uint32_t *from, uint32_t *to) {
    uint16_t in[ROWS][ROWS], out[ROWS][ROWS];
    memcpy(in, from, sizeof in);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < ROWS; column++) out[row][column] = in[column][row];
    return memcpy(to, out, sizeof out);
}

static void resolve_rows(Warp *warp, const Inst *inst, LaneMask active, Stamp stamp, Place *places) {
    LaneMask giving = ~(LaneMask)0 >> (MAX_LANES - ROWS * inst->count);
    if (active != UINT32_MAX) EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "all 32 lanes must take part");
    for (int i = 0; i < emu_address_slots(inst); i++)
        emu_need_defined(warp, inst->in[i], giving, ~0U, "an address");
    EACH_ACTIVE(lane, giving) {
        places[lane] =
            emu_resolve(warp, lane, inst->space, emu_address(warp, inst, lane), CHUNK_BYTES, CHUNK_BYTES);
        if (places[lane].region != &warp->block->shared)
            EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "the row must be in this block's shared memory");
        stamp.lane = lane;
        if (!inst->write_site) emu_touch(warp, stamp, places[lane], CHUNK_BYTES);
    }
    emu_count_access(warp->launch, places, giving, CHUNK_BYTES, NULL);
}

static Step load_matrices(Warp *warp, const Inst *inst, LaneMask active) {
    Place places[MAX_LANES];
    resolve_rows(warp, inst, active, emu_stamp(warp, QUEUE_NONE, inst->read_site, 0), places);
    for (int matrix = 0; matrix < inst->count; matrix++) {
        uint32_t words[MAX_LANES], undefined[MAX_LANES] = {0};
        bool garbage = false;
        for (int row = 0; row < ROWS; row++)
            garbage |= emu_read_bytes(places[ROWS * matrix + row], words + 4 * row, undefined + 4 * row,
                                      CHUNK_BYTES);
        if (inst->mode & MODE_TRANSPOSE) transpose(words, words);
        if (inst->mode & MODE_TRANSPOSE && garbage) transpose(undefined, undefined);
        emu_write(warp, inst->out[matrix], active, words, garbage ? undefined : NULL);
    }
    return STEP_NEXT;
}

static Step store_matrices(Warp *warp, const Inst *inst, LaneMask active) {
    Place places[MAX_LANES];
    Stamp stamp = emu_stamp(warp, QUEUE_NONE, inst->write_site, 0);
    resolve_rows(warp, inst, active, stamp, places);
    for (int matrix = 0; matrix < inst->count; matrix++) {
        Slot slot = inst->in[emu_address_slots(inst) + matrix];
        const uint32_t *undefined = emu_undefined(warp, slot, active), *words = emu_slot(warp, slot);
        uint32_t turned[2][WARP_LANES];
        if (inst->mode & MODE_TRANSPOSE) words = transpose(words, turned[0]);
        if (inst->mode & MODE_TRANSPOSE && undefined) undefined = transpose(undefined, turned[1]);
        for (int row = 0; row < ROWS; row++) {
            stamp.lane = ROWS * matrix + row;
            emu_store_bytes(warp, stamp, places[stamp.lane], words + 4 * row,
                            undefined ? undefined + 4 * row : NULL, CHUNK_BYTES);
        }
    }
    return STEP_NEXT;
}

static void move_matrix(const Inst *inst UNUSED, const Operands *io) {
    transpose(io->in[0], io->out[0]);
}

static void take_matrix_shape(Decoder *d) {
    ptx_need_aligned(d);
    ptx_need(d, "m8n8");
    ptx_need(d, "b16");
    d->inst.mode = ptx_take(d, "trans") ? MODE_TRANSPOSE : 0;
    d->inst.flags |= INST_LISTED;
}

static void decode_matrix_access(Decoder *d, int stores) {
    take_matrix_shape(d);
    d->inst.count = (uint8_t)(1 << ptx_need(d, "x1 x2 x4"));
    if (!stores) ptx_write_vector(d, PTX_B32, d->inst.count);
    ptx_read_address(d, ptx_space(d));
    d->inst.needed = 0;
    if (stores) ptx_read_vector(d, PTX_B32, d->inst.count);
    *(stores ? &d->inst.write_site : &d->inst.read_site) = ptx_site(d, (Site){.writes = stores});
    ptx_effect(d, stores ? store_matrices : load_matrices);
}

static void decode_move_matrix(Decoder *d, int variant UNUSED) {
    take_matrix_shape(d);
    ptx_write(d, PTX_B32);
    ptx_read(d, PTX_B32);
    d->inst.flags |= INST_CROSS_LANE;
    ptx_compute(d, move_matrix);
}

const Opcode ptx_matrix_opcodes[] = {
    {"mma", decode_mma, 0, 80},
    {"ldmatrix", decode_matrix_access, false, 75},
    {"stmatrix", decode_matrix_access, true, 90},
    {"movmatrix", decode_move_matrix, 0, 75},
    {0},
};
