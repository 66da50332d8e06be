// Matrix products [CDNA 7.1]. An instruction multiplies `blocks` pairs of matrices, each n by k and k by n.
//
// With L = k * n * blocks / 64 items in a lane,
//
//     A[b][i][x] is item x % L of lane i + n * (b + blocks * (x / L))
//
// and B[b][x][j] lies likewise with j for i. The results lie in runs of four rows (one for f64), which go
// round the groups of n lanes, then round the registers, block after block.
#include "decoder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_N = 32, MOST_ITEMS = 32, NARROWEST_ROW = 8, SCALE_BLOCK = 32 };

typedef struct Product {
    int n, k, blocks, items;
    ValueType formats[2];
    ValueType result;
    int words[2];               // of A and of B; C follows them, then any scales
    int shared_blocks, a_block; // each run of so many blocks takes its A from this one of them
    bool flushes, scaled;
    int scale_bytes[2];
} Product;

// ---- Running

static void flush(float *values, ValueType type) {
    float least = (float)type_least_normal(type);
    EACH_LANE(lane, WAVE_LANES) values[lane] = fabsf(values[lane]) < least ? values[lane] * 0 : values[lane];
}

static void widen_item(const Product *p, ValueType format, const uint32_t *const *words, int item,
                       float *values) {
    uint32_t bits[WAVE_LANES];
    amd_read_field(words, item * type_bits(format), type_bits(format), bits);
    emu_widen(format, bits, values, WAVE_LANES);
    if (p->flushes) flush(values, format);
}

// A lane's 32 items of 8 bits are two runs of 16, half of k apart.
static int depth_of(const Product *p, ValueType format, int group, int item) {
    if (p->items == MOST_ITEMS && type_bits(format) == 8)
        return item / 16 * (p->k / 2) + 16 * group + item % 16;
    return group * p->items + item;
}

// Each run of 32 along k has an E8M0 scale, in the lanes of that group [CDNA 7.2.1].
static void gather_scales(const Inst *inst, const Operands *io, int side, float *dense) {
    const Product *p = inst->detail;
    const uint32_t *words = io->in[inst->in_count - 2 + side];
    EACH_LANE(lane, WAVE_LANES)
        dense[side ? lane : lane % p->n * (p->k / SCALE_BLOCK) + lane / p->n] =
            (float)emu_decode(TYPE_E8M0, words[lane] >> 8 * p->scale_bytes[side]);
}

// Fills a[block][i][x] or, with the `pitch` of its rows, b[block][x][j].
static void gather_operand(const Inst *inst, const Operands *io, int side, int pitch, float *restrict dense) {
    const Product *p = inst->detail;
    int n = p->n, k = p->k;
    for (int item = 0; item < p->items; item++) {
        float values[WAVE_LANES];
        widen_item(p, p->formats[side], io->in + (side ? p->words[0] : 0), item, values);
        for (int lane = 0, block = 0, group = 0; lane < WAVE_LANES; lane += n) {
            int x = depth_of(p, p->formats[side], group, item);
            float *from = values + lane;
            if (side)
                for (int j = 0; j < n; j += 4)
                    memcpy(dense + (block * k + x) * pitch + j, from + j, 4 * sizeof(float));
            else
                for (int i = 0; i < n; i++) dense[(block * n + i) * k + x] = from[i];
            if (++block < p->blocks) continue;
            block = 0;
            group++;
        }
    }
}

// The row, counted through all the blocks, that a register holds in one group of n lanes.
static int row_of(const Product *p, int item, int group, int run) {
    return item % run + run * (group + WAVE_LANES / p->n * (item / run));
}

static int a_block_of(const Product *p, int block) {
    return block / p->shared_blocks * p->shared_blocks + p->a_block;
}

static void multiply(const Inst *inst, const Operands *io) {
    const Product *p = inst->detail;
    int n = p->n, k = p->k, pitch = (int)max_of(n, NARROWEST_ROW);
    float a[MOST_ITEMS * WAVE_LANES], b[MOST_ITEMS * WAVE_LANES], d[LARGEST_N * WAVE_LANES];
    if (pitch > n) memset(b, 0, sizeof b);
    memset(d, 0, (size_t)(p->blocks * n * pitch) * sizeof *d);
    gather_operand(inst, io, 0, pitch, a);
    gather_operand(inst, io, 1, pitch, b);
    float scales[2][WAVE_LANES];
    for (int side = 0; p->scaled && side < 2; side++) gather_scales(inst, io, side, scales[side]);
    for (int block = 0; block < p->blocks; block++)
        emu_multiply_scaled(n, pitch, k, a + a_block_of(p, block) * n * k, b + block * k * pitch,
                            (Scales){p->scaled ? k / SCALE_BLOCK : 0, scales[0], scales[1]},
                            d + block * n * pitch);
    for (int item = 0; item < inst->out_count; item++) {
        const uint32_t *old = io->in[p->words[0] + p->words[1] + item];
        float sums[WAVE_LANES], addends[WAVE_LANES];
        for (int lane = 0, group = 0; lane < WAVE_LANES; lane += n, group++) {
            const float *row = d + row_of(p, item, group, 4) * pitch;
            for (int j = 0; j < n; j += 4) memcpy(sums + lane + j, row + j, 4 * sizeof(float));
        }
        if (p->result == TYPE_S32) {
            EACH_LANE(lane, WAVE_LANES)
                io->out[item][lane] = emu_accumulate_integer(old[lane], sums[lane], false);
            continue;
        }
        memcpy(addends, old, sizeof addends);
        EACH_LANE(lane, WAVE_LANES) sums[lane] += addends[lane];
        if (p->flushes) flush(sums, TYPE_F32);
        memcpy(io->out[item], sums, sizeof sums);
    }
}

static double double_at(const Operands *io, int input, int lane) {
    return emu_decode(TYPE_F64, read_pair(io->in + input, lane));
}

// Each lane has one item of A and of B.
static void multiply_doubles(const Inst *inst, const Operands *io) {
    const Product *p = inst->detail;
    for (int item = 0; item < inst->out_count / 2; item++) {
        EACH_LANE(lane, WAVE_LANES) {
            int row = row_of(p, item, lane / p->n, 1), column = lane % p->n;
            double sum = double_at(io, 4 + 2 * item, lane);
            for (int x = 0; x < p->k; x++)
                sum = fma(double_at(io, 0, x * p->n + row), double_at(io, 2, x * p->n + column), sum);
            write_pair(io->out + 2 * item, lane, emu_encode(TYPE_F64, sum));
        }
    }
}

int amd_product_bits(const Inst *inst) {
    const Product *p = inst->detail;
    return (int)max_of(type_bits(p->formats[0]), type_bits(p->formats[1]));
}

// ---- Decoding

// A name such as "llvm.amdgcn.mfma.f32.32x32x8bf16.1k" gives the shape, and then the types.
static const char *read_shape(Decoder *d, LLVMValueRef call, Product *p) {
    char *rest;
    p->n = (int)strtol(strchr(d->source.text, 'x') + 1, &rest, 10);
    p->k = (int)strtol(rest + 1, &rest, 10);
    Shape result = shape_of_value(d, call);
    p->result = type_is_float(result.type) ? result.type : TYPE_S32;
    p->blocks = result.count * WAVE_LANES / (p->n * p->n);
    p->items = p->k * p->n * p->blocks / WAVE_LANES;
    p->shared_blocks = 1;
    return rest + (*rest == '.');
}

static ValueType format_named(const Decoder *d, const char *name) {
    static const struct {
        const char *name;
        ValueType type, type_on_gfx942;
    } types[] = {
        {"f32", TYPE_F32, TYPE_F32},        {"xf32", TYPE_TF32, TYPE_TF32},
        {"f16", TYPE_F16, TYPE_F16},        {"bf16", TYPE_BF16, TYPE_BF16},
        {"i8", TYPE_S8, TYPE_S8},           {"fp8", TYPE_E4M3, TYPE_E4M3_FNUZ},
        {"bf8", TYPE_E5M2, TYPE_E5M2_FNUZ}, {"", TYPE_F64, TYPE_F64},
    };
    int i = 0;
    while (strncmp(name, types[i].name, strlen(types[i].name)) != 0) i++;
    return d->gpu->chip == GFX942 ? types[i].type_on_gfx942 : types[i].type;
}

// Each generation doubled the width of some operands, and dropped the narrowest forms [CDNA2-4 ch. 7].
static unsigned chips_with(const Product *p) {
    ValueType type = p->formats[0];
    int bits = p->items * type_bits(p->formats[0]);
    if (bits > 64) return GFX950;
    if (type == TYPE_TF32) return GFX942;
    if (type == TYPE_BF16 && bits == 32) return GFX90A;
    if (type_bits(p->formats[0]) == 8 && p->blocks == 1) return bits == 32 ? GFX90A : GFX942 | GFX950;
    return ALL_CHIPS;
}

static Value emit_product(Decoder *d, Product *p, Value *inputs, int input_count) {
    for (int side = 0; side < 2; side++) {
        p->words[side] = p->items * type_bits(p->formats[side]) / 32;
        if (inputs[side].size < 4 * p->words[side]) refuse(d, "an operand is too short for its format");
        inputs[side].size = 4 * p->words[side];
    }
    need_whole_wave(d);
    Inst inst = {.compute = p->result == TYPE_F64 ? multiply_doubles : multiply,
                 .flags = INST_CROSS_LANE | INST_LISTED,
                 .detail = arena_copy(&d->module->arena, p, sizeof *p),
                 .matrix_flops = 2 * p->n * p->n * p->k * p->blocks};
    return emit_list(d, inst, inputs[2].size, inputs, input_count);
}

static Value product(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Product p = {0};
    const char *types = read_shape(d, call, &p);
    p.formats[0] = p.formats[1] = format_named(d, types);
    if (type_bits(p.formats[0]) == 8 && p.result == TYPE_F32)
        p.formats[1] = format_named(d, types + strlen("fp8."));
    need_chip(d, chips_with(&p));
    p.flushes = d->gpu->chip == GFX90A && type_bits(p.formats[0]) == 16;
    // AMD's manual and its matrix instruction calculator give this one different layouts.
    if (p.result == TYPE_F64 && p.blocks > 1) refuse(d, "the intrinsic is not supported");
    uint64_t sharing = immediate(d, call, 3), chosen = immediate(d, call, 4);
    if (immediate(d, call, 5) || (sharing && p.result == TYPE_F64))
        refuse(d, "this broadcast is not supported");
    if (sharing > (uint64_t)floor_log2(p.blocks) || chosen >> sharing)
        refuse(d, "there is no such block to broadcast");
    p.shared_blocks = 1 << sharing;
    p.a_block = (int)chosen;
    Value inputs[] = {operand(d, call, 0), operand(d, call, 1), operand(d, call, 2)};
    return emit_product(d, &p, inputs, 3);
}

// LLVM takes two constant scales of 0 to ask for the instruction without scales.
static Value scaled_product(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    static const ValueType formats[] = {TYPE_E4M3, TYPE_E5M2, TYPE_E2M3, TYPE_E3M2,
                                        TYPE_E2M1}; // [CDNA 7.1.5]
    Product p = {0};
    read_shape(d, call, &p);
    Value inputs[] = {operand(d, call, 0), operand(d, call, 1), operand(d, call, 2), operand(d, call, 6),
                      operand(d, call, 8)};
    uint64_t numbers[2], scale;
    for (int side = 0; side < 2; side++) {
        numbers[side] = immediate(d, call, 3 + side);
        if (numbers[side] >= COUNT_OF(formats)) refuse(d, "there is no such format");
        p.formats[side] = formats[numbers[side]];
        p.scale_bytes[side] = (int)immediate(d, call, 5 + 2 * side) & 3;
        p.scaled |= !is_literal(inputs[3 + side], &scale) || scale;
    }
    d->source.text = arena_printf(&d->module->arena, "%s formats=%d,%d scaled=%d", d->source.text,
                                  (int)numbers[0], (int)numbers[1], p.scaled);
    return emit_product(d, &p, inputs, p.scaled ? 5 : 3);
}

const Intrinsic product_intrinsics[] = {
    {"amdgcn.mfma.scale.", scaled_product, .chips = GFX950},
    {"amdgcn.mfma.", product},
    {0},
};
