// tcgen05.mma and tcgen05.commit [PTX 9.7.16.10, 9.7.16.12].
//
// In a pair, each block holds half of the rows of A and D, and half of B's columns. So a product has a *part*
// for each block's rows with each block's columns. A part lies in the lanes of tensor memory thus
// [PTX 9.7.16.10.5; CUTLASS mma_traits_sm100.hpp]:
//
//     rows of a block   cta_group   lane of row i          the second half of the columns
//     128               1 or 2      i                      follows the first
//     64                1           i % 16 + 32 * (i / 16)
//     64                2           i                      lies 64 lanes further, with its own copy of A
//
// The scales of a row or column i are bytes of the cell at lane i % 32 and column i / 32, with a copy in each
// quarter of the lanes [PTX 9.7.16.10.7]. Each block of a pair has those of its own rows and of all columns.
// But in the table's last row, each half of the lanes has only those of its own half of the columns.
#include "tensor_memory.h"

#include <math.h>
#include <string.h>

enum { DEPTH_BYTES = 32, DEPTH_CELLS = DEPTH_BYTES / 4, MOST_DEPTH = 64, MOST_COLUMNS = 256 };

typedef struct TensorProduct {
    Warp *warp;
    int lane;
    Block *blocks[2];
    int block_count, rows, columns, depth; // `rows` and `columns` are those of one part
    int runs, scale_bytes[2];              // the first one that A and B use of a cell
    ValueType a_type, b_type, d_type, scale_type;
    bool saturates, negates, a_transposed, b_transposed;
    bool interleaved, folded; // the second and the third row of the table above
    float d_scale;            // 0 if D is not read
} TensorProduct;

// A's rows or B's columns.
typedef struct Factor {
    float values[MOST_COLUMNS * MOST_DEPTH], scales[MOST_COLUMNS * MOST_RUNS];
    bool garbage[MOST_COLUMNS], garbage_scales[MOST_COLUMNS];
} Factor;

static uint32_t field(uint64_t bits, int low, int count) {
    return (uint32_t)(bits >> low & ((1ULL << count) - 1));
}

static uint32_t input(const TensorProduct *product, int index) {
    return emu_input(product->warp, product->warp->inst, index, product->lane);
}

#define REFUSE(product, ...) \
    EMU_FAULT((product)->warp, (product)->lane, STATUS_ILLEGAL_INSTRUCTION, __VA_ARGS__)

// ---- Descriptors [PTX 9.7.16.4]

static const char *const type_names[] = {[TYPE_U8] = "u8",     [TYPE_S8] = "s8",     [TYPE_S32] = "s32",
                                         [TYPE_F16] = "f16",   [TYPE_BF16] = "bf16", [TYPE_F32] = "f32",
                                         [TYPE_TF32] = "tf32", [TYPE_E4M3] = "e4m3", [TYPE_E5M2] = "e5m2",
                                         [TYPE_E2M3] = "e2m3", [TYPE_E3M2] = "e3m2", [TYPE_E2M1] = "e2m1"};

static ValueType factor_type(const TensorProduct *product, ProductKind kind, uint32_t code) {
    static const struct {
        unsigned codes; // a bit for each that is valid
        ValueType types[6];
    } kinds[] = {
        [KIND_F16] = {0x3, {TYPE_F16, TYPE_BF16}},
        [KIND_TF32] = {0x4, {[2] = TYPE_TF32}},
        [KIND_F8] = {0x3B, {TYPE_E4M3, TYPE_E5M2, [3] = TYPE_E2M3, TYPE_E3M2, TYPE_E2M1}},
        [KIND_I8] = {0x3, {TYPE_U8, TYPE_S8}},
        [KIND_MXF4] = {0x2, {[1] = TYPE_E2M1}},
    };
    int row = kind == KIND_MXF8 ? KIND_F8 : kind == KIND_NVF4 ? KIND_MXF4 : (int)kind;
    if (!(kinds[row].codes >> code & 1))
        REFUSE(product, "the instruction descriptor has the unknown or unsupported operand type %u", code);
    return kinds[row].types[code];
}

static void decode_scales(TensorProduct *product, uint32_t descriptor) {
    product->scale_type = field(descriptor, 23, 1) ? TYPE_E8M0 : TYPE_UE4M3;
    product->scale_bytes[0] = (int)field(descriptor, 29, 2);
    product->scale_bytes[1] = (int)field(descriptor, 4, 2);
    if (product->scale_type == TYPE_UE4M3 && product->runs != MOST_RUNS)
        REFUSE(product, "scales of ue4m3 need runs of 16");
    if ((product->scale_bytes[0] | product->scale_bytes[1]) % product->runs)
        REFUSE(product, "the scale ids must be multiples of %d", product->runs);
}

static void decode_types(TensorProduct *product, uint32_t descriptor) {
    ProductKind kind = product->warp->inst->op;
    uint32_t total = product->runs ? 1 : field(descriptor, 4, 2);
    product->a_type = factor_type(product, kind, field(descriptor, 7, 3));
    product->b_type = factor_type(product, kind, field(descriptor, 10, 3));
    product->d_type = total == 0 ? TYPE_F16 : total == 1 ? TYPE_F32 : TYPE_S32;
    product->depth = kind >= KIND_MXF4 ? MOST_DEPTH : DEPTH_BYTES / type_bytes(product->a_type);
    product->saturates = field(descriptor, 3, 1);
    product->negates = field(descriptor, 13, 1) != field(descriptor, 14, 1);
    bool narrow_total = total == 0 && (kind == KIND_F8 || product->a_type == TYPE_F16);
    bool valid = kind == KIND_I8 ? total == 2 && !field(descriptor, 13, 2)
                                 : (total == 1 || narrow_total) && !product->saturates;
    if (!valid || (kind == KIND_F16 && product->a_type != product->b_type))
        REFUSE(product, "the types of the instruction descriptor %#x do not go together", descriptor);
}

// [PTX 9.7.16.2.1, 9.7.16.10.1]
static void decode_shape(TensorProduct *product, uint32_t descriptor) {
    int m = (int)field(descriptor, 24, 5) * 16, n = (int)field(descriptor, 17, 6) * 8,
        blocks = product->block_count;
    product->a_transposed = field(descriptor, 15, 1);
    product->b_transposed = field(descriptor, 16, 1);
    bool coarse = (product->d_type == TYPE_S32 && (n > 32 || blocks == 2)) ||
                  (product->b_transposed && type_bytes(product->b_type) == 1);
    if ((m != HALF_LANES * blocks && m != TENSOR_LANES * blocks) || !n || n > MOST_COLUMNS ||
        n % ((coarse ? 16 : 8) * blocks))
        REFUSE(product, "there is no such product of %d rows by %d columns", m, n);
    if (product->depth == MOST_DEPTH && (product->a_transposed || product->b_transposed))
        REFUSE(product, "this kind of product cannot transpose");
    product->rows = m / blocks;
    product->columns = n / blocks;
    product->interleaved = product->rows == HALF_LANES && blocks == 1;
    product->folded = product->rows == HALF_LANES && blocks == 2;
}

static TensorProduct decode_product(Warp *warp, int lane) {
    enum { SPARSE_OR_RESERVED = 1U << 2 | 1U << 6 | 1U << 23 | 1U << 29 };
    const uint32_t reserved_with_scales = 0x8700004F; // with the depth of 96, which only sm_103a has
    const Inst *inst = warp->inst;
    TensorProduct product = {
        .warp = warp, .lane = lane, .blocks = {warp->block}, .block_count = inst->count, .runs = inst->from};
    if (inst->count == 2) {
        product.blocks[warp->block->rank % 2] = warp->block;
        product.blocks[1 - warp->block->rank % 2] = tensor_peer(warp);
    }
    uint32_t descriptor = input(&product, IN_DESCRIPTOR);
    if (descriptor & (product.runs ? reserved_with_scales : SPARSE_OR_RESERVED))
        REFUSE(&product, "the instruction descriptor %#x is sparse, or has a reserved bit set", descriptor);
    decode_types(&product, descriptor);
    decode_shape(&product, descriptor);
    if (product.runs) decode_scales(&product, descriptor);
    product.d_scale = input(&product, IN_ADDS) ? ldexpf(1, -(int)inst->offset) : 0;
    return product;
}

SharedOperand tensor_shared_operand(Warp *warp, int lane, int input, ValueType type, bool transposed) {
    static const int swizzles[] = {0, -1, 128, -1, 64, -1, 32, -1};
    uint64_t bits = emu_input64(warp, warp->inst, input, lane);
    int swizzle = swizzles[field(bits, 61, 3)];
    // A base offset shifts the swizzle's pattern. Triton gives one to copies that have no swizzle.
    if (field(bits, 61, 3) == 1 || (swizzle && field(bits, 49, 3)))
        EMU_FAULT(warp, lane, STATUS_LIMIT, "base offsets and 32-byte swizzle atoms are not supported");
    if (swizzle < 0 || field(bits, 46, 3) != 1 || field(bits, 52, 9))
        EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION,
                  "%#018llx is not a shared memory descriptor of tcgen05", (unsigned long long)bits);
    return ptx_shared_operand(bits, swizzle, type, transposed);
}

static SharedOperand decode_operand(const TensorProduct *product, int index, ValueType type,
                                    bool transposed) {
    SharedOperand operand = tensor_shared_operand(product->warp, product->lane, index, type, transposed);
    if (transposed && type == TYPE_TF32)
        REFUSE(product, "a transposed tf32 operand needs 32-byte swizzle atoms");
    operand.is_dense = product->depth == MOST_DEPTH;
    return operand;
}

// ---- Matrices in tensor memory

static int lane_of_row(const TensorProduct *product, int row) {
    return product->interleaved ? row % BAND_LANES + row / BAND_LANES * 2 * BAND_LANES : row;
}

// Checks and records an access to a whole matrix in each block.
static void touch_matrix(const TensorProduct *product, uint32_t address, int columns, uint16_t site,
                         uint64_t chain) {
    int first = tensor_lane(address);
    if (first && (first != BAND_LANES || !product->interleaved))
        EMU_FAULT(product->warp, product->lane, STATUS_MISALIGNED,
                  "this product's matrix cannot start at lane %d", first);
    TensorArea area = {.bands = product->interleaved ? 0x55U << first / BAND_LANES : 0xFF,
                       .column = tensor_column(address),
                       .columns = columns};
    for (int i = 0; i < product->block_count; i++) {
        area.block = product->blocks[i];
        tensor_touch(product->warp, emu_stamp(product->warp, QUEUE_PRODUCT, site, product->lane), area,
                     chain);
    }
}

static void read_tensor_factor(const TensorProduct *product, Block *block, uint32_t address, Factor *a) {
    const TensorCells *cells = tensor_cells(block);
    int bits = 8 * DEPTH_BYTES / product->depth, column = tensor_column(address);
    for (int row = 0; row < product->rows; row++) {
        int lane = tensor_lane(address) + lane_of_row(product, row);
        uint32_t elements[MOST_DEPTH], undefined = 0;
        for (int k = 0; k < product->depth; k++)
            elements[k] = field(cells->values[lane][column + k * bits / 32], k * bits % 32, bits);
        for (int i = 0; i < DEPTH_CELLS; i++) undefined |= cells->undefined[lane][column + i];
        ptx_widen(product->a_type, bits, elements, a->values + (ptrdiff_t)row * product->depth,
                  product->depth);
        a->garbage[row] = undefined != 0;
    }
}

static void read_shared_factor(const TensorProduct *product, Block *block, const SharedOperand *operand,
                               bool is_a, Factor *factor) {
    Warp *warp = product->warp;
    Dense dense = {.values = factor->values,
                   .row_step = is_a ? product->depth : 1,
                   .k_step = is_a ? 1 : product->columns,
                   .garbage = factor->garbage};
    memset(factor->garbage, 0, sizeof factor->garbage);
    ptx_read_operand(warp, emu_stamp(warp, QUEUE_PRODUCT, warp->inst->read_site, product->lane), block,
                     operand, 0, is_a ? product->rows : product->columns, &dense);
}

// ---- Scales. Side 0 is A, and side 1 is B.

// CUTLASS leaves the scale id in the top bits of the address.
static uint32_t scale_address(const TensorProduct *product, int side) {
    uint32_t address = input(product, IN_SCALES + side);
    return product->warp->launch->rules & RULE_OPERANDS ? address : field(address, 0, 30);
}

static void touch_scales(const TensorProduct *product) {
    int counts[] = {product->rows, product->columns * (product->folded ? 1 : product->block_count)};
    for (int side = 0; side < 2; side++)
        touch_matrix(product, scale_address(product, side), (int)ceil_div(counts[side], QUARTER_LANES),
                     product->warp->inst->read_site, 0);
}

// Reads those that `block` has for one part. The manual does not say which copy counts, so all must agree.
static void read_scales(const TensorProduct *product, Block *block, int side, int half, Factor *factor) {
    const TensorCells *cells = tensor_cells(block);
    bool is_split = side && product->folded;
    int count = side ? product->columns : product->rows, first = side && !is_split ? half * count : 0;
    int top = is_split ? half * HALF_LANES : 0, end = is_split ? top + HALF_LANES : TENSOR_LANES;
    int shift = 8 * product->scale_bytes[side], runs = product->runs;
    int base = tensor_column(scale_address(product, side));
    for (int i = 0; i < count; i++) {
        int lane = top + (first + i) % QUARTER_LANES, column = base + (first + i) / QUARTER_LANES;
        uint32_t word = cells->values[lane][column], undefined = 0, differing = 0;
        for (int other = lane; other < end; other += QUARTER_LANES) {
            undefined |= cells->undefined[other][column];
            differing |= cells->values[other][column] ^ word;
        }
        factor->garbage_scales[i] = field(undefined, shift, 8 * runs);
        if (!factor->garbage_scales[i] && field(differing, shift, 8 * runs) && product->warp->launch->checks)
            REFUSE(product, "the quarters of tensor memory differ in the scale at lane %d, column %d", lane,
                   column);
        for (int run = 0; run < runs; run++)
            factor->scales[side ? run * count + i : i * runs + run] =
                (float)emu_decode(product->scale_type, word >> (shift + 8 * run));
    }
}

// ---- Arithmetic

static void add_row(const TensorProduct *product, const float *restrict sums, uint32_t *restrict cells) {
    float sign = product->negates ? -1 : 1, scale = product->d_scale;
    if (!scale) memset(cells, 0, (size_t)product->columns * sizeof *cells);
    if (product->d_type == TYPE_F32) {
        float *totals = (float *)cells;
        for (int i = 0; i < product->columns; i++) totals[i] = totals[i] * scale + sign * sums[i];
        return;
    }
    for (int i = 0; i < product->columns; i++)
        cells[i] = product->d_type == TYPE_S32
                       ? emu_accumulate_integer(cells[i], isnan(sums[i]) ? 0 : sums[i], product->saturates)
                       : (uint32_t)emu_encode(TYPE_F16, emu_decode(TYPE_F16, cells[i] & 0xFFFF) * scale +
                                                            sign * sums[i]);
}

static void spread_garbage(const TensorProduct *product, bool in_row, const bool *in_columns,
                           uint32_t *undefined) {
    uint32_t unused = product->d_type == TYPE_F16 ? 0xFFFF0000 : 0, read = product->d_scale ? ~unused : 0;
    for (int i = 0; i < product->columns; i++)
        undefined[i] = (in_row | in_columns[i] | ((undefined[i] & read) != 0)) ? ~0U : unused;
}

static bool is_disabled(const TensorProduct *product, int block, int lane) {
    int index = IN_DISABLED + (block * TENSOR_LANES + lane) / 32;
    return !product->runs && index < product->warp->inst->in_count && input(product, index) >> lane % 32 & 1;
}

static void add_part(const TensorProduct *product, int block, uint32_t address, const Factor *a,
                     const Factor *b) {
    enum { STRIP_ROWS = 4 };
    TensorCells *cells = tensor_cells(product->blocks[block]);
    bool garbage[MOST_COLUMNS];
    for (int i = 0; i < product->columns; i++)
        garbage[i] = b->garbage[i] || (product->runs && b->garbage_scales[i]);
    for (int first = 0; first < product->rows; first += STRIP_ROWS) {
        float sums[STRIP_ROWS * MOST_COLUMNS] = {0};
        Scales scales = {product->runs, a->scales + (ptrdiff_t)first * product->runs, b->scales};
        emu_multiply_scaled(STRIP_ROWS, product->columns, product->depth,
                            a->values + (ptrdiff_t)first * product->depth, b->values, scales, sums);
        for (int row = first; row < first + STRIP_ROWS; row++) {
            int lane = tensor_lane(address) + lane_of_row(product, row), column = tensor_column(address);
            if (is_disabled(product, block, lane)) continue;
            add_row(product, sums + (ptrdiff_t)(row - first) * product->columns,
                    &cells->values[lane][column]);
            spread_garbage(product, a->garbage[row] || (product->runs && a->garbage_scales[row]), garbage,
                           &cells->undefined[lane][column]);
        }
    }
}

// ---- The instructions

static void note_product(const TensorProduct *product, const SharedOperand *a, const SharedOperand *b) {
    emu_note_form(product->warp, " types=%s,%s,%s m=%d a=%s a_swizzle=%d b=%s b_swizzle=%d%s%s%s%s",
                  type_names[product->a_type], type_names[product->b_type], type_names[product->d_type],
                  product->rows * product->block_count,
                  !a            ? "tmem"
                  : a->mn_major ? "mn"
                                : "k",
                  a ? a->swizzle : 0, b->mn_major ? "mn" : "k", b->swizzle,
                  product->negates ? " negated=1" : "", product->saturates ? " saturated=1" : "",
                  product->warp->inst->offset ? " scaled=1" : "",
                  !product->runs                     ? ""
                  : product->scale_type == TYPE_E8M0 ? " scales=ue8m0"
                                                     : " scales=ue4m3");
}

static void multiply(const TensorProduct *product, const SharedOperand *a_shared,
                     const SharedOperand *b_shared) {
    Factor a, b[2];
    for (int i = 0; i < product->block_count; i++)
        read_shared_factor(product, product->blocks[i], b_shared, false, &b[i]);
    for (int block = 0; block < product->block_count; block++) {
        if (a_shared) read_shared_factor(product, product->blocks[block], a_shared, true, &a);
        if (product->runs) read_scales(product, product->blocks[block], 0, 0, &a);
        for (int half = 0; half < product->block_count; half++) {
            uint32_t lanes = product->folded ? (uint32_t)half * HALF_LANES << 16 : 0;
            uint32_t columns = product->folded ? 0 : (uint32_t)(half * product->columns);
            if (!a_shared)
                read_tensor_factor(product, product->blocks[block], input(product, IN_A) + lanes, &a);
            if (product->runs) read_scales(product, product->blocks[block], 1, half, &b[half]);
            add_part(product, block, input(product, IN_D) + lanes + columns, &a, &b[half]);
        }
    }
}

static void issue_product(Warp *warp, const Inst *inst, int lane) {
    TensorProduct product = decode_product(warp, lane);
    uint32_t d_address = input(&product, IN_D);
    SharedOperand a = {0}, b = decode_operand(&product, IN_B, product.b_type, product.b_transposed);
    bool a_in_tensor = inst->mode & MODE_A_IN_TENSOR;
    if (a_in_tensor) {
        uint32_t a_address = input(&product, IN_A);
        if (product.a_transposed || tensor_lane(a_address) != tensor_lane(d_address))
            REFUSE(&product, "in tensor memory, A cannot be transposed, and must start at D's lane");
        touch_matrix(&product, a_address, DEPTH_CELLS, inst->read_site, 0);
    } else {
        a = decode_operand(&product, IN_A, product.a_type, product.a_transposed);
    }
    if (product.runs) touch_scales(&product);
    int n = product.columns * product.block_count;
    uint64_t chain = (uint64_t)(product.rows << 16 | n << 7 | product.depth) << 32 | d_address;
    touch_matrix(&product, d_address, product.folded ? product.columns : n, inst->write_site, chain);
    note_product(&product, a_in_tensor ? NULL : &a, &b);
    multiply(&product, a_in_tensor ? NULL : &a, &b);
    warp->launch->stats.matrix_flops +=
        2ULL * (uint64_t)(product.rows * product.block_count * n * product.depth);
}

Step tensor_product(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) issue_product(warp, inst, lane);
    return STEP_NEXT;
}

// A block must not exit before an arrival that another sends it.
static void arrive_when_done(Warp *warp, Stamp stamp, Place place) {
    Mbarrier *barrier = ptx_mbarrier(warp, stamp.lane, place);
    emu_visit(warp, stamp, place.region->block);
    ptx_arrive_later(warp, barrier, 1, QUEUE_PRODUCT, stamp.time, true);
}

static void commit(Warp *warp, const Inst *inst, int lane) {
    // Triton passes a shared address where a generic one belongs. The two have the same low half.
    Space space = warp->launch->rules & RULE_OPERANDS ? inst->space : SPACE_CLUSTER;
    Place place =
        emu_resolve(warp, lane, space, emu_address(warp, inst, lane), MBARRIER_BYTES, MBARRIER_BYTES);
    Stamp stamp = emu_stamp(warp, QUEUE_PRODUCT, inst->read_site, lane);
    stamp.time = tensor_commit_products(warp, lane);
    if (inst->in_count == emu_address_slots(inst)) {
        arrive_when_done(warp, stamp, place);
        return;
    }
    EACH_ACTIVE(rank, emu_input(warp, inst, inst->in_count - 1, lane) & UINT16_MAX)
        arrive_when_done(warp, stamp, ptx_place_in_rank(warp, lane, place, rank));
}

Step tensor_commit(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) commit(warp, inst, lane);
    return STEP_NEXT;
}

// ---- For the clock

// A block with 64 rows of its own uses half the unit, unless it is one of a pair.
static UnitProduct price_product(const Warp *warp, const Inst *inst, int lane) {
    uint32_t descriptor = emu_input(warp, inst, IN_DESCRIPTOR, lane);
    int m = (int)field(descriptor, 24, 5) * 16, n = (int)field(descriptor, 17, 6) * 8, units = inst->count;
    double element_bytes = inst->op == KIND_F16    ? 2
                           : inst->op == KIND_TF32 ? 4
                           : inst->op >= KIND_MXF4 ? 0.5
                                                   : 1;
    int shared_rows = ((inst->mode & MODE_A_IN_TENSOR ? 0 : m) + n) / units;
    return (UnitProduct){.flops = 2.0 * m * n * DEPTH_BYTES / element_bytes,
                         .peak_cost = element_bytes / 2.0,
                         .cost = element_bytes / (m == HALF_LANES ? 1.0 : 2.0),
                         .operand_bytes = shared_rows * DEPTH_BYTES,
                         .units = units};
}

void tensor_observe(Probe *probe, Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        if (inst->effect == tensor_product) {
            probe_product(probe, price_product(warp, inst, lane));
            continue;
        }
        // A copy takes its turn among the products, for as long as it reads shared memory.
        if (inst->effect == tensor_copy) {
            probe_product(probe,
                          (UnitProduct){.operand_bytes = tensor_copy_bytes(inst->op), .units = inst->count});
            continue;
        }
        uint32_t barrier = (uint32_t)emu_address(warp, inst, lane);
        bool is_multicast = inst->in_count > emu_address_slots(inst);
        if (!is_multicast) probe_signal(probe, barrier, 1, 0);
        EACH_ACTIVE(rank, is_multicast ? emu_input(warp, inst, inst->in_count - 1, lane) & UINT16_MAX : 0)
            probe_signal(probe, barrier % (1U << RANK_SHIFT) | (uint32_t)rank << RANK_SHIFT, 1, 0);
    }
}
