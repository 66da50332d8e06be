// Moves data between tensor memory and a warp's registers [PTX 9.7.16.8], and from shared memory
// [PTX 9.7.16.9]. The manual gives the shapes only as pictures; these formulas are those of CUTLASS's
// copy_traits_sm100.hpp.
#include "tensor_memory.h"

#include <string.h>

enum { QUARTERS = TENSOR_LANES / QUARTER_LANES };

typedef struct Position {
    int lane, column;
} Position;

static Position position_in(TensorShape shape, int thread, int reg) {
    int row = thread / 4, place = thread % 4;
    switch (shape) {
    case SHAPE_16X64: return (Position){row + 8 * (place % 2), place / 2 + 2 * reg};
    case SHAPE_16X128: return (Position){row + 8 * (reg % 2), place + 4 * (reg / 2)};
    case SHAPE_16X256: return (Position){row + 8 * (reg / 2 % 2), 2 * place + reg % 2 + 8 * (reg / 4)};
    case SHAPE_16X32_TWICE: return (Position){thread % BAND_LANES, reg};
    default: return (Position){thread, reg};
    }
}

typedef struct Fragment {
    TensorShape shape;
    Position origin;
    int spread; // the columns that a register takes: two if it holds a half of each
    int split;  // how many columns further the upper 16 threads start
} Fragment;

static Position cell_of(const Fragment *fragment, int thread, int reg) {
    Position at = position_in(fragment->shape, thread, reg);
    int column = at.column * fragment->spread + thread / BAND_LANES * fragment->split;
    return (Position){fragment->origin.lane + at.lane, fragment->origin.column + column};
}

// Checks the access, and puts it in the instruction's queue.
static Fragment issue(Warp *warp, const Inst *inst, LaneMask active, int registers) {
    uint32_t address = emu_uniform_input(warp, inst, 0, active);
    Fragment fragment = {.shape = inst->op,
                         .origin = {tensor_lane(address), tensor_column(address)},
                         .spread = inst->mode & MODE_PACKED ? 2 : 1,
                         .split = (int)inst->offset};
    // The second block of a pair may count its lanes from 128, a bit that the hardware seems to ignore.
    if (warp->block->rank % 2 && !(warp->launch->rules & RULE_OPERANDS))
        fragment.origin.lane &= ~TENSOR_LANES;
    int lanes = inst->op == SHAPE_32X32 ? QUARTER_LANES : BAND_LANES;
    int first = fragment.origin.lane, own = warp->index % QUARTERS * QUARTER_LANES;
    if (first % lanes || first / QUARTER_LANES * QUARTER_LANES != own)
        EMU_FAULT(warp, -1, STATUS_OUT_OF_BOUNDS,
                  "lanes %d to %d of tensor memory: this warp reaches only aligned runs within %d to %d",
                  first, first + lanes - 1, own, own + QUARTER_LANES - 1);

    Stamp stamp =
        emu_stamp(warp, inst->queue, inst->out_count ? inst->read_site : inst->write_site, SEVERAL_LANES);
    TensorArea area = {.block = warp->block,
                       .bands = tensor_bands(first, lanes),
                       .column = fragment.origin.column,
                       .columns = (position_in(inst->op, 31, registers - 1).column + 1) * fragment.spread};
    if (inst->write_site && inst->op == SHAPE_16X32_TWICE && fragment.split < area.columns)
        EMU_FAULT(warp, -1, STATUS_RACE, "the two halves of the store overlap");
    tensor_touch(warp, stamp, area, 0);
    area.column += fragment.split;
    if (fragment.split) tensor_touch(warp, stamp, area, 0);
    warp->queues[inst->queue].busy |= active;
    return fragment;
}

static uint32_t read_register(const uint32_t *cell, int spread) {
    return spread == 1 ? cell[0] : (cell[0] & 0xFFFF) | cell[1] << 16;
}

// What an unpacking store leaves in the upper halves is not documented.
static void write_register(uint32_t *cell, int spread, uint32_t value, uint32_t upper) {
    cell[0] = spread == 1 ? value : (value & 0xFFFF) | upper;
    if (spread == 2) cell[1] = value >> 16 | upper;
}

// The registers are not put in flight: their users wait for them by themselves [PTX 9.7.16.6.4.5].
Step tensor_load(Warp *warp, const Inst *inst, LaneMask active) {
    Fragment fragment = issue(warp, inst, active, inst->out_count);
    const TensorCells *cells = tensor_cells(warp->block);
    for (int reg = 0; reg < inst->out_count; reg++) {
        uint32_t values[MAX_LANES], undefined[MAX_LANES], any_undefined = 0;
        EACH_LANE(thread, warp->lanes) {
            Position at = cell_of(&fragment, thread, reg);
            values[thread] = read_register(&cells->values[at.lane][at.column], fragment.spread);
            undefined[thread] = read_register(&cells->undefined[at.lane][at.column], fragment.spread);
            any_undefined |= undefined[thread];
        }
        emu_write(warp, inst->out[reg], active, values, any_undefined ? undefined : NULL);
    }
    return STEP_NEXT;
}

Step tensor_store(Warp *warp, const Inst *inst, LaneMask active) {
    int registers = inst->in_count - 1;
    Fragment fragment = issue(warp, inst, active, registers);
    TensorCells *cells = tensor_cells(warp->block);
    for (int reg = 0; reg < registers; reg++) {
        const uint32_t *values = emu_slot(warp, inst->in[1 + reg]);
        const uint32_t *undefined = emu_undefined(warp, inst->in[1 + reg], active);
        EACH_LANE(thread, warp->lanes) {
            Position at = cell_of(&fragment, thread, reg);
            write_register(&cells->values[at.lane][at.column], fragment.spread, values[thread], 0);
            write_register(&cells->undefined[at.lane][at.column], fragment.spread,
                           undefined ? undefined[thread] : 0, 0xFFFF0000);
        }
    }
    return STEP_NEXT;
}

// The instruction is aligned, so every thread learns that the whole warp's accesses are over.
Step tensor_wait(Warp *warp, const Inst *inst, LaneMask active) {
    emu_commit(warp, inst->queue, active);
    emu_wait(warp, inst->queue, active, 0);
    return STEP_NEXT;
}

// ---- Copies from shared memory

static int copied_rows(CopyShape shape) {
    return shape == COPY_TO_ALL ? QUARTER_LANES : shape >= COPY_TO_02_13 ? HALF_LANES : TENSOR_LANES;
}

int tensor_copy_bytes(CopyShape shape) {
    return copied_rows(shape) * (shape == COPY_WIDE ? 2 : 1) * CHUNK_BYTES;
}

static int row_in_lane(CopyShape shape, int lane) {
    return shape == COPY_TO_01_23 ? lane % QUARTER_LANES + lane / HALF_LANES * QUARTER_LANES
                                  : lane % copied_rows(shape);
}

// Each block of a pair copies its own shared memory.
static void copy_within(Warp *warp, int lane, Block *block) {
    enum { CHUNK_CELLS = CHUNK_BYTES / sizeof(uint32_t) };
    const Inst *inst = warp->inst;
    uint32_t address = emu_input(warp, inst, 0, lane);
    SharedOperand source = tensor_shared_operand(warp, lane, 1, TYPE_U8, false);
    int chunks = inst->op == COPY_WIDE ? 2 : 1;
    if (tensor_lane(address)) EMU_FAULT(warp, lane, STATUS_MISALIGNED, "a copy must start at lane 0");
    TensorArea area = {block, tensor_bands(0, TENSOR_LANES), tensor_column(address), chunks * CHUNK_CELLS};
    tensor_touch(warp, emu_stamp(warp, QUEUE_PRODUCT, inst->write_site, lane), area, 0);
    emu_note_form(warp, " swizzle=%d", source.swizzle);

    TensorCells *cells = tensor_cells(block);
    Stamp stamp = emu_stamp(warp, QUEUE_PRODUCT, inst->read_site, lane);
    for (int i = 0; i < TENSOR_LANES * chunks; i++) {
        int to = i / chunks, column = area.column + i % chunks * CHUNK_CELLS;
        uint32_t *undefined = &cells->undefined[to][column];
        if (!ptx_read_chunk(warp, stamp, block, &source, row_in_lane(inst->op, to), i % chunks * CHUNK_BYTES,
                            &cells->values[to][column], undefined))
            memset(undefined, 0, CHUNK_BYTES);
    }
}

Step tensor_copy(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        copy_within(warp, lane, warp->block);
        if (inst->count == 2) copy_within(warp, lane, tensor_peer(warp));
    }
    return STEP_NEXT;
}
