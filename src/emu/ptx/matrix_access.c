// Moves fragments between shared memory and a warp's registers: ldmatrix, stmatrix and movmatrix
// [PTX 9.7.14.5.15]. Each lane gives the address of one row of 16 bytes, the first matrix's rows first.
#include "decode.h"

#include <string.h>

enum { ROWS = 8 }; // that fill one register of the warp
// A matrix of bytes has 16 rows, and is always transposed.
enum { MODE_TRANSPOSE = MODE_VENDOR, MODE_OF_BYTES = MODE_VENDOR << 1 };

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

// Byte j of register r, in the lane 4 * g + t, is column g + 8 * r of row 4 * t + j [CUTLASS
// copy_traits_sm100.hpp].
static void transpose_bytes(uint32_t *words) {
    uint8_t in[2 * ROWS][CHUNK_BYTES], out[CHUNK_BYTES][2 * ROWS];
    memcpy(in, words, sizeof in);
    for (int row = 0; row < 2 * ROWS; row++)
        for (int column = 0; column < CHUNK_BYTES; column++) out[column][row] = in[row][column];
    memcpy(words, out, sizeof out);
}

// Turns the rows into registers, in place. If `op` is not 0, each row's 16 elements have that many bits.
static void arrange(const Inst *inst, uint32_t *words) {
    uint8_t *bytes = (uint8_t *)words;
    for (int row = 0; inst->op && row < ROWS * inst->count; row++)
        ptx_unpack_chunk(bytes + row * CHUNK_BYTES, inst->op, CHUNK_BYTES, bytes + row * CHUNK_BYTES);
    for (int i = 0; inst->mode & MODE_TRANSPOSE && i < inst->count; i++) {
        uint32_t *matrix = words + i * WARP_LANES;
        if (!(inst->mode & MODE_OF_BYTES))
            transpose(matrix, matrix);
        else if (i % 2 == 0)
            transpose_bytes(matrix);
    }
}

static Step load_matrices(Warp *warp, const Inst *inst, LaneMask active) {
    Place places[MAX_LANES];
    uint32_t words[4 * WARP_LANES], undefined[4 * WARP_LANES] = {0};
    bool garbage = false;
    resolve_rows(warp, inst, active, emu_stamp(warp, QUEUE_NONE, inst->read_site, 0), places);
    for (int row = 0; row < ROWS * inst->count; row++)
        garbage |= emu_read_bytes(places[row], words + 4 * row, undefined + 4 * row, CHUNK_BYTES);
    arrange(inst, words);
    if (garbage) arrange(inst, undefined);
    for (int i = 0; i < inst->count; i++)
        emu_write(warp, inst->out[i], active, words + i * WARP_LANES,
                  garbage ? undefined + i * WARP_LANES : NULL);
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

static void take_matrix_shape(Decoder *d, bool loads) {
    enum { OF_HALVES, OF_BYTES, OF_NARROWER } shape = ptx_need(d, loads ? "m8n8 m16n16 m8n16" : "m8n8");
    ptx_need_aligned(d);
    d->inst.mode = (ptx_take(d, "trans") ? MODE_TRANSPOSE : 0) | (shape == OF_BYTES ? MODE_OF_BYTES : 0);
    d->inst.flags |= INST_LISTED;
    if (ptx_need(d, shape == OF_HALVES ? "b16" : "b8 b8x16"))
        d->inst.op = ptx_need(d, "b4x16_p64 b6x16_p32") ? 6 : 4;
    if (shape == OF_HALVES) return;
    ptx_need_blackwell(d);
    if (shape == OF_BYTES ? !(d->inst.mode & MODE_TRANSPOSE) : d->inst.mode || !d->inst.op)
        ptx_fail(d, "there is no such load of this shape");
}

// `count` is that of the registers.
static void decode_matrix_access(Decoder *d, int stores) {
    take_matrix_shape(d, !stores);
    d->inst.count =
        (uint8_t)(d->inst.mode & MODE_OF_BYTES ? 2 << ptx_need(d, "x1 x2") : 1 << ptx_need(d, "x1 x2 x4"));
    if (!stores) ptx_write_vector(d, PTX_B32, d->inst.count);
    ptx_read_address(d, ptx_space(d));
    d->inst.needed = 0;
    if (stores) ptx_read_vector(d, PTX_B32, d->inst.count);
    *(stores ? &d->inst.write_site : &d->inst.read_site) = ptx_site(d, (Site){.writes = stores});
    ptx_effect(d, stores ? store_matrices : load_matrices);
}

static void decode_move_matrix(Decoder *d, int variant UNUSED) {
    take_matrix_shape(d, false);
    ptx_write(d, PTX_B32);
    ptx_read(d, PTX_B32);
    d->inst.flags |= INST_CROSS_LANE;
    ptx_compute(d, move_matrix);
}

const Opcode ptx_matrix_access_opcodes[] = {
    {"ldmatrix", decode_matrix_access, false, 75},
    {"stmatrix", decode_matrix_access, true, 90},
    {"movmatrix", decode_move_matrix, 0, 75},
    {0},
};
