// The operands of products, in fragments and in shared memory, and the product of one warp [PTX 9.7.14.5].
#include "decode.h"

#include <math.h>
#include <string.h>

enum { MOST_M = 16, MOST_N = 256, MOST_K = 64, MMA_N = 8, K_BYTES = 32, ROWS = 8, COARSE_BITS = 10 };

// ---- Fragments

void ptx_widen(ValueType type, int bits, uint32_t *words, float *values, int count) {
    bool is_nibble = bits == 4 && !type_is_float(type), is_padded = bits > type_bits(type);
    // An integer of half a byte is widened as the top of a whole one.
    for (int i = 0; is_nibble && i < count; i++) words[i] <<= 4;
    // The bits of e2m1 lie in the middle of their byte, where they read as the same value of e2m3.
    emu_widen(is_padded && type == TYPE_E2M1 ? TYPE_E2M3 : type, words, values, count);
    for (int i = 0; is_nibble && i < count; i++) values[i] /= 16;
    for (int i = 0; is_padded && i < count; i++)
        if (words[i] & (type == TYPE_E2M1 ? 0xC3 : 0xC0)) values[i] = NAN;
}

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
            ptx_widen(type, bits, words, values, WARP_LANES);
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

void ptx_multiply(const Product *product, const float *a, const float *b, Scales scales,
                  const uint32_t *const *c, uint32_t *const *d) {
    int n = product->n, elements = product->m * n;
    float dense[MOST_M * MOST_N], sums[WARP_LANES];
    memset(dense, 0, (size_t)elements * sizeof *dense);
    emu_multiply_scaled(product->m, n, product->k, a, b, scales, dense);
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
    uint32_t words[MOST_N * MOST_K];
    int bytes = type_bytes(type);
    if (bytes == 4)
        memcpy(words, data, (size_t)count * sizeof *words);
    else if (bytes == 2)
        for (int i = 0; i < count; i++) words[i] = data[2 * i] | (uint32_t)data[2 * i + 1] << 8;
    else
        for (int i = 0; i < count; i++) words[i] = data[i];
    if (count > 0) emu_widen(type, words, values, count);
}

void ptx_unpack_chunk(const uint8_t *chunk, int bits, int count, uint8_t *bytes) {
    unsigned __int128 stream;
    memcpy(&stream, chunk, sizeof stream);
    for (int i = 0; i < count; i++, stream >>= bits) bytes[i] = (uint8_t)stream & ((1 << bits) - 1);
}

// Gives each narrow element a byte. It goes backwards, since dense elements spread out.
static void unpack_chunks(const SharedOperand *operand, uint8_t *data, int chunks) {
    int count = operand->is_dense ? 2 * CHUNK_BYTES : CHUNK_BYTES;
    for (int i = chunks - 1; i >= 0; i--)
        ptx_unpack_chunk(data + i * CHUNK_BYTES, type_bits(operand->type), count, data + i * count);
}

static Place touch_piece(Warp *warp, Stamp stamp, Block *block, uint32_t address, size_t bytes) {
    Place place = {&block->shared, address - (uint64_t)warp->launch->gpu->shared_base};
    if (place.offset > block->shared.bytes || place.offset + bytes > block->shared.bytes)
        place = emu_resolve(warp, -1, SPACE_CLUSTER, (uint32_t)block->rank << RANK_SHIFT | address, bytes, 1);
    emu_touch(warp, stamp, place, bytes);
    return place;
}

bool ptx_read_chunk(Warp *warp, Stamp stamp, Block *block, const SharedOperand *operand, int row, int along,
                    void *data, void *undefined) {
    uint32_t address = operand_address(operand, (uint32_t)along, (uint32_t)row);
    return emu_read_bytes(touch_piece(warp, stamp, block, address, CHUNK_BYTES), data, undefined,
                          CHUNK_BYTES);
}

void ptx_read_operand(Warp *warp, Stamp stamp, Block *block, const SharedOperand *operand, int first_row,
                      int rows, const Dense *dense) {
    int bytes = type_bytes(operand->type), k = operand->is_dense ? MOST_K : K_BYTES / bytes;
    bool mn_major = operand->mn_major, any_garbage = false;
    int lines = mn_major ? k : rows, length = mn_major ? rows : k, line_bytes = rows * K_BYTES / lines;
    uint8_t data[MOST_N * MOST_K], undefined[MOST_N * MOST_K];
    for (int line = 0; line < lines; line++) {
        for (int at = 0; at < line_bytes; at += CHUNK_BYTES) {
            uint32_t address = operand_address(operand, (uint32_t)(mn_major ? first_row * bytes + at : at),
                                               (uint32_t)(mn_major ? line : first_row + line));
            size_t piece = (size_t)min_of(line_bytes - at, CHUNK_BYTES),
                   done = (size_t)line * (size_t)line_bytes + (size_t)at;
            Place place = touch_piece(warp, stamp, block, address, piece);
            if (!dense) continue;
            bool garbage = emu_read_bytes(place, data + done, undefined + done, piece);
            if (garbage && !any_garbage) memset(undefined, 0, done);
            if (!garbage && any_garbage) memset(undefined + done, 0, piece);
            any_garbage |= garbage;
        }
    }
    if (!dense) return;
    if (type_bits(operand->type) < 8) {
        unpack_chunks(operand, data, rows * K_BYTES / CHUNK_BYTES);
        if (any_garbage) unpack_chunks(operand, undefined, rows * K_BYTES / CHUNK_BYTES);
    }
    float values[MOST_N * MOST_K];
    widen_bytes(operand->type, data, values, rows * k);
    for (int i = 0; any_garbage && i < rows * k * bytes; i++) {
        if (!undefined[i]) continue;
        values[i / bytes] = NAN;
        dense->garbage[mn_major ? i / bytes % rows : i / bytes / k] = true;
    }
    int line_step = mn_major ? dense->k_step : dense->row_step,
        step = mn_major ? dense->row_step : dense->k_step;
    for (int line = 0; line < lines; line++)
        for (int i = 0; i < length; i++)
            dense->values[line * line_step + i * step] = values[line * length + i];
}

// ---- mma. Inputs: the fragments of C, A and B, then any scales. `count` is how many registers B has.

enum { IN_SCALES, IN_BYTE, IN_THREAD, SCALE_INPUTS }; // for each of A and B

// The lanes of quad g give the scales of rows g and g + 8, in turn [PTX 9.7.14.3]. B counts as 8 rows. What
// a selector that the manual does not define picks is NaN.
static void gather_scales(const Product *product, int rows, const uint32_t *const *in, const Dense *dense) {
    uint32_t halves = (uint32_t)rows / ROWS, runs = (uint32_t)product->runs;
    uint32_t byte = in[IN_BYTE][0] & UINT16_MAX, thread = in[IN_THREAD][0] & UINT16_MAX;
    bool is_defined = byte < 4 && byte % runs == 0 && thread < 4 / halves;
    for (int row = 0; row < rows; row++) {
        uint32_t word = in[IN_SCALES][row % ROWS * 4 + (thread * halves + row / ROWS) % 4];
        for (int run = 0; run < product->runs; run++)
            dense->values[row * dense->row_step + run * dense->k_step] =
                is_defined ? (float)emu_decode(product->scale, word >> 8 * (byte + run)) : NAN;
    }
}

static void multiply_fragments(const Inst *inst, const Operands *io) {
    const Product *product = inst->detail;
    int b_count = inst->count, a_count = b_count * product->m / ROWS, runs = product->runs;
    const uint32_t *const *scales_in = io->in + inst->in_count - (runs ? 2 * SCALE_INPUTS : 0);
    const uint32_t *const *b_in = scales_in - b_count;
    float a[MOST_M * MOST_K], b[MOST_K * MMA_N], a_scales[MOST_M * MOST_RUNS], b_scales[MOST_RUNS * MMA_N];
    gather(product->a, product->m, product->k, a_count, b_in - a_count, &(Dense){a, product->k, 1, NULL});
    gather(product->b, MMA_N, product->k, b_count, b_in, &(Dense){b, 1, MMA_N, NULL});
    if (runs) {
        gather_scales(product, product->m, scales_in, &(Dense){a_scales, runs, 1, NULL});
        gather_scales(product, MMA_N, scales_in + SCALE_INPUTS, &(Dense){b_scales, 1, MMA_N, NULL});
    }
    ptx_multiply(product, a, b, (Scales){runs, a_scales, b_scales}, io->in, io->out);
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

// Returns the bits in an element. A narrow float counts as a byte.
static int take_factor_type(Decoder *d, ValueType *type) {
    static const ValueType types[] = {TYPE_U8,   TYPE_S8,   TYPE_U8,   TYPE_S8,   TYPE_E4M3,
                                      TYPE_E5M2, TYPE_F16,  TYPE_BF16, TYPE_TF32, TYPE_F64,
                                      TYPE_E2M3, TYPE_E3M2, TYPE_E2M1};
    int index = ptx_need(d, "u4 s4 u8 s8 e4m3 e5m2 f16 bf16 tf32 f64 e2m3 e3m2 e2m1");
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

int ptx_take_runs(Decoder *d, ProductKind kind) {
    if (kind < KIND_MXF8) return 0;
    ptx_need(d, "block_scale");
    int usual = kind == KIND_MXF8 ? 1 : 2;
    const int by_size[] = {kind == KIND_NVF4 ? 0 : usual, 1, 2, 4, usual, 4};
    int runs = by_size[1 + ptx_choose(d, "scale_vec::1X scale_vec::2X scale_vec::4X block32 block16")];
    if (runs != usual && (kind != KIND_NVF4 || runs != MOST_RUNS))
        ptx_fail(d, "the size of the scales is missing, or does not go with the kind");
    return runs;
}

// Returns the bits in an element, which are `bits` unless the kind packs them.
static int take_kind(Decoder *d, Product *product, int bits) {
    int kind = ptx_choose(d, PTX_KINDS);
    bool is_dense = kind >= KIND_MXF4;
    if (kind < 0) {
        if (type_bits(product->a) < 8 || type_bits(product->b) < 8) ptx_fail(d, "these types need a kind");
        return bits;
    }
    if (d->sm / 10 != 12 || !d->is_specific) ptx_fail(d, "this needs sm_120a");
    if ((kind != KIND_F8 && kind < KIND_MXF8) || product->a < TYPE_E4M3 ||
        product->k != (is_dense ? MOST_K : K_BYTES) ||
        (is_dense && (product->a != TYPE_E2M1 || product->b != TYPE_E2M1)))
        ptx_fail(d, "the kind does not go with this shape and these types");
    product->runs = ptx_take_runs(d, kind);
    if (product->runs) product->scale = ptx_need(d, "ue8m0 ue4m3") ? TYPE_UE4M3 : TYPE_E8M0;
    if (product->runs && (product->d != TYPE_F32 || product->c != TYPE_F32 ||
                          (product->scale == TYPE_UE4M3 && product->runs != MOST_RUNS)))
        ptx_fail(d, "there is no product of these types");
    return is_dense ? 4 : 8;
}

// For the list of forms.
static void name_selector(Decoder *d, const char *name, const Term *term) {
    if (term->kind == TERM_INTEGER)
        d->inst.text = arena_printf(d->builder.arena, "%s %s=%d", d->inst.text, name, (int)term->value);
}

static void decode_mma(Decoder *d, int variant UNUSED) {
    Product *product = NEW(d->builder.arena, Product);
    ptx_need_aligned(d);
    ptx_need(d, "row");
    ptx_need(d, "col");
    ptx_take(d, "rn");
    int bits = take_kind(d, product, ptx_take_product(d, product, true)),
        k_step = bits == 64 ? 4 : 128 / bits, b_count = product->k / k_step;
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
    for (int side = 0; product->runs && side < 2; side++) {
        ptx_read_vector(d, PTX_B32, 1);
        const Term *selectors = ptx_operand(d);
        ptx_input_vector(d, selectors, PTX_TYPE(TYPE_U16), 2);
        name_selector(d, side ? "b_byte" : "a_byte", selectors->items.first);
        name_selector(d, side ? "b_thread" : "a_thread", selectors->items.last);
    }
    d->inst.detail = product;
    d->inst.count = (uint8_t)b_count;
    d->inst.matrix_flops = 2LL * product->m * product->n * product->k;
    d->inst.flags |= INST_CROSS_LANE | INST_LISTED;
    ptx_compute(d, bits == 64 ? multiply_doubles : multiply_fragments);
}

const Opcode ptx_matrix_opcodes[] = {
    {"mma", decode_mma, 0, 80},
    {0},
};
