// Copies in the background: cp.async, bulk copies and TMA [PTX 9.7.9.25, 9.7.9.27].
#include "decode.h"
#include "tensor_map.h"

#include <string.h>

enum { BOX_ALIGNMENT = 128 };
enum {
    MODE_TENSOR = MODE_VENDOR << 0,
    MODE_SIGNALS = MODE_VENDOR << 1,
    MODE_MULTICAST = MODE_VENDOR << 2,
    MODE_PAIR = MODE_VENDOR << 3
};

// ---- cp.async. Inputs: the destination, the generic source, and how many bytes to read.

static Step copy_small(Warp *warp, const Inst *inst, LaneMask active) {
    Queue *queue = &warp->queues[QUEUE_COPY];
    Place to[MAX_LANES], from[MAX_LANES];
    LaneMask reading = 0;
    EACH_ACTIVE(lane, active) {
        uint32_t valid = emu_input(warp, inst, 3, lane);
        if (valid > inst->count)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "a copy of %d bytes cannot read %u",
                      inst->count, valid);
        to[lane] =
            emu_resolve(warp, lane, SPACE_SHARED, emu_address(warp, inst, lane), inst->count, inst->count);
        from[lane] = (Place){0};
        if (valid) {
            from[lane] =
                emu_resolve(warp, lane, SPACE_GLOBAL, emu_input64(warp, inst, 1, lane), valid, inst->count);
            reading |= lane_bit(lane);
        }
        Move move = {
            .to = to[lane], .from = from[lane], .bytes = inst->count, .valid_bytes = (uint16_t)valid};
        emu_plan_move(warp, &queue->moves, move, emu_stamp(warp, QUEUE_COPY, inst->read_site, lane),
                      emu_stamp(warp, QUEUE_COPY, inst->write_site, lane));
    }
    queue->busy |= active;
    emu_count_access(warp->launch, to, active, inst->count, NULL);
    emu_count_access(warp->launch, from, reading, inst->count, NULL);
    return STEP_NEXT;
}

// ---- Bulk copies

// A bulk copy's inputs. The addresses are generic; for TMA, the one on the global side is the map's.
enum { IN_TO = 0, IN_FROM = 2, IN_BARRIER = 4, IN_MASK = 6, IN_SIZE = 7, IN_COORDINATES = 7 };

// One lane's copy to one destination.
typedef struct Transfer {
    Warp *warp;
    int lane;
    const TensorMap *map;
    uint64_t bytes; // on the side of global memory, which is what a barrier counts
    Place shared;   // the destination if it signals, else the source
    MoveList *moves;
    Stamp read, write;
    bool counts;  // a multicast reads global memory once
    Probe *probe; // if set, it only hears what the copy would do
} Transfer;

static bool signals(const Transfer *transfer) {
    return transfer->warp->inst->mode & MODE_SIGNALS;
}

static uint64_t input_address(const Transfer *transfer, int input) {
    return emu_input64(transfer->warp, transfer->warp->inst, input, transfer->lane);
}

static Place resolve_far(const Transfer *transfer, uint64_t address, uint64_t bytes) {
    Place place = emu_resolve(transfer->warp, transfer->lane, SPACE_GENERIC, address, bytes, CHUNK_BYTES);
    if (transfer->counts && place.region->space == SPACE_GLOBAL)
        emu_count_run(transfer->warp->launch, address, bytes);
    return place;
}

static void plan(const Transfer *transfer, Place shared, Place far, int bytes, int valid_bytes) {
    const Inst *inst = transfer->warp->inst;
    Move move = {.to = signals(transfer) ? shared : far,
                 .from = signals(transfer) ? far : shared,
                 .bytes = (uint16_t)bytes,
                 .valid_bytes = (uint16_t)valid_bytes,
                 .reduce = inst->op,
                 .type = transfer->map ? tensor_map_type(transfer->map) : inst->type};
    emu_plan_move(transfer->warp, transfer->moves, move, transfer->read, transfer->write);
}

static void plan_run(const Transfer *transfer) {
    if (transfer->probe) {
        uint64_t address = input_address(transfer, signals(transfer) ? IN_FROM : IN_TO);
        if (space_of_generic(address) == SPACE_GLOBAL)
            probe_run(transfer->probe, address, transfer->bytes, !signals(transfer));
    }
    if (!transfer->bytes || transfer->probe) return;
    Place far =
        resolve_far(transfer, input_address(transfer, signals(transfer) ? IN_FROM : IN_TO), transfer->bytes);
    for (uint64_t at = 0; at < transfer->bytes; at += LONGEST_MOVE_BYTES) {
        int bytes = (int)min_of((int64_t)(transfer->bytes - at), LONGEST_MOVE_BYTES);
        plan(transfer, place_plus(transfer->shared, at), place_plus(far, at), bytes, bytes);
    }
}

// Padding counts as written, with garbage [PTX 5.5.1.1].
static void spoil_padding(const Transfer *transfer, Place padding, size_t bytes) {
    uint8_t garbage[CHUNK_BYTES], undefined[CHUNK_BYTES];
    emu_fill_garbage(garbage, sizeof garbage);
    memset(undefined, 0xFF, sizeof undefined);
    emu_touch(transfer->warp, transfer->write, padding, bytes);
    emu_write_bytes(transfer->warp->launch, padding, garbage, undefined, bytes);
}

static void plan_loaded_chunk(const Transfer *transfer, Place shared, Place far, int valid_bytes) {
    static uint16_t nans[CHUNK_BYTES / 2] = {0x7FF7, 0x7FF7, 0x7FF7, 0x7FF7, 0x7FF7, 0x7FF7, 0x7FF7, 0x7FF7};
    static Region fill = {.space = SPACE_PARAM, .bytes = sizeof nans, .data = (uint8_t *)nans};
    int bytes = tensor_map_chunk_bytes(transfer->map),
        rest = transfer->map->fills_nan ? bytes - valid_bytes : 0;
    if (bytes < CHUNK_BYTES)
        spoil_padding(transfer, place_plus(shared, (uint64_t)bytes), (size_t)(CHUNK_BYTES - bytes));
    if (rest < bytes) plan(transfer, shared, far, bytes - rest, valid_bytes);
    if (rest) plan(transfer, place_plus(shared, (uint64_t)valid_bytes), (Place){&fill, 0}, rest, rest);
}

// `first` is where the box's row starts in the tensor's row at `address`, which has `length` bytes. A store
// clips only in whole chunks, so it can write past the end of the row. What it clips still counts as read, so
// that a race does not depend on the tensor's size.
static void plan_row(const Transfer *transfer, uint32_t offset, uint64_t address, int64_t first,
                     int64_t length) {
    const TensorMap *map = transfer->map;
    int64_t row_bytes = tensor_map_bytes(map, map->box[0]), step = tensor_map_chunk_bytes(map);
    if (!signals(transfer)) length = round_up(length, CHUNK_BYTES);
    int64_t begin = max_of(first, 0), end = min_of(first + row_bytes, length);
    if (transfer->probe) {
        if (begin < end)
            probe_run(transfer->probe, address + (uint64_t)begin, (uint64_t)(end - begin),
                      !signals(transfer));
        return;
    }
    Place far =
        begin < end ? resolve_far(transfer, address + (uint64_t)begin, (uint64_t)(end - begin)) : (Place){0};
    int width = tensor_map_swizzle_bytes(map),
        atom = map->atomicity ? CHUNK_BYTES << (map->atomicity + 1) / 2 : CHUNK_BYTES;
    uint32_t start = ptx_shared_address(transfer->shared) + offset;
    for (int64_t at = first; at < first + row_bytes; at += step, start += CHUNK_BYTES) {
        int valid = at < begin || at >= end ? 0 : (int)min_of(end - at, step);
        Place shared = {transfer->shared.region,
                        ptx_swizzle(start, width, atom) - transfer->shared.region->base};
        if (shared.offset + CHUNK_BYTES > shared.region->bytes)
            EMU_FAULT(transfer->warp, transfer->lane, STATUS_OUT_OF_BOUNDS,
                      "the swizzled box passes the end of shared memory");
        if (signals(transfer))
            plan_loaded_chunk(transfer, shared, place_plus(far, (uint64_t)(at - begin)), valid);
        else if (valid)
            plan(transfer, shared, place_plus(far, (uint64_t)(at - begin)), valid, valid);
        else
            emu_touch(transfer->warp, transfer->read, shared, CHUNK_BYTES);
    }
}

static uint32_t box_extent(const TensorMap *map, int axis) {
    return axis ? (uint32_t)ceil_div(map->box[axis], map->steps[axis]) : map->box[0];
}

static int64_t coordinate(const Transfer *transfer, int axis) {
    return (int32_t)emu_input(transfer->warp, transfer->warp->inst, IN_COORDINATES + axis, transfer->lane);
}

static void plan_box(const Transfer *transfer) {
    const TensorMap *map = transfer->map;
    uint64_t rows = transfer->bytes / (uint64_t)tensor_map_bytes(map, map->box[0]);
    for (uint32_t row = 0; row < rows; row++) {
        uint64_t address = map->address;
        bool inside = true;
        for (uint32_t axis = 1, rest = row; axis <= map->last_axis; rest /= box_extent(map, (int)axis++)) {
            int64_t index = coordinate(transfer, (int)axis) +
                            (int64_t)(rest % box_extent(map, (int)axis)) * map->steps[axis];
            inside &= index >= 0 && index <= map->last[axis];
            address += (uint64_t)index * map->stride_bytes[axis - 1];
        }
        plan_row(transfer, row * (uint32_t)tensor_map_row_bytes(map), address,
                 tensor_map_bytes(map, coordinate(transfer, 0)),
                 inside ? tensor_map_bytes(map, map->last[0] + 1LL) : 0);
    }
}

// [PTX 9.7.9.25.5.1]
static void check_packed_box(const Transfer *transfer) {
    Warp *warp = transfer->warp;
    const TensorMap *map = transfer->map;
    if (map->element == MAP_U6_PADDED && !signals(transfer) && !warp->inst->op)
        EMU_FAULT(warp, transfer->lane, STATUS_LIMIT, "stores of 6-bit elements are not supported");
    if (warp->inst->op || (tensor_map_pads(map) && !signals(transfer)) || warp->launch->gpu->version < 100)
        EMU_FAULT(warp, transfer->lane, STATUS_ILLEGAL_INSTRUCTION,
                  "there is no such copy of packed elements");
    int step = tensor_map_pads(map) ? PADDED_ROW : 2 * CHUNK_BYTES;
    if (coordinate(transfer, 0) % step)
        EMU_FAULT(warp, transfer->lane, STATUS_ILLEGAL_INSTRUCTION,
                  "the box does not start at a multiple of %d elements", step);
}

// Returns the size of the box.
static uint64_t check_box(const Transfer *transfer) {
    Warp *warp = transfer->warp;
    const TensorMap *map = transfer->map;
    int rank = warp->inst->count;
    uint64_t elements = 1;
    if (map->element >= MAP_U4) check_packed_box(transfer);
    if (rank != map->last_axis + 1)
        EMU_FAULT(warp, transfer->lane, STATUS_ILLEGAL_INSTRUCTION, "the tensor map has %d axes, not %d",
                  map->last_axis + 1, rank);
    if (tensor_map_bytes(map, coordinate(transfer, 0)) % CHUNK_BYTES)
        EMU_FAULT(warp, transfer->lane, STATUS_ILLEGAL_INSTRUCTION,
                  "the box does not start at a multiple of 16 bytes");
    for (int axis = 0; axis < rank; axis++) {
        if (!signals(transfer) && coordinate(transfer, axis) < 0)
            EMU_FAULT(warp, transfer->lane, STATUS_ILLEGAL_INSTRUCTION,
                      "a store cannot start at a negative coordinate");
        elements *= box_extent(map, axis);
    }
    static const char *const packings[] = {" packed=b4x16", " packed=b4x16_p64", " packed=b6x16_p32"};
    if (warp->inst->op)
        emu_note_form(warp, " swizzle=%d element=%d", tensor_map_swizzle_bytes(map), map->element);
    else
        emu_note_form(warp, " swizzle=%d%s", tensor_map_swizzle_bytes(map),
                      map->element >= MAP_U4 ? packings[map->element - MAP_U4] : "");
    return (uint64_t)tensor_map_bytes(map, (int64_t)elements);
}

// A store has no barrier.
static void observe_transfer(const Transfer *transfer, uint32_t barrier) {
    const TensorMap *map = transfer->map;
    if (transfer->counts) (map ? plan_box : plan_run)(transfer);
    int64_t row_bytes = map ? tensor_map_bytes(map, map->box[0]) : LONGEST_MOVE_BYTES;
    probe_bulk(transfer->probe, (Bulk){.shared = ptx_shared_address(transfer->shared),
                                       .barrier = barrier,
                                       .bytes = (int)transfer->bytes,
                                       .rows = (int)ceil_div((int64_t)transfer->bytes, row_bytes),
                                       .reduces = transfer->warp->inst->op != ATOMIC_NONE,
                                       .is_shared = !transfer->counts});
}

static void load_into(Transfer transfer, Place barrier_place) {
    Warp *warp = transfer.warp;
    if (transfer.probe) {
        observe_transfer(&transfer, ptx_shared_address(barrier_place));
        return;
    }
    Mbarrier *barrier = ptx_mbarrier(warp, transfer.lane, barrier_place);
    int ranks_apart = barrier_place.region->block->rank ^ transfer.shared.region->block->rank;
    if (ranks_apart > (warp->inst->mode & MODE_PAIR ? 1 : 0))
        EMU_FAULT(warp, transfer.lane, STATUS_ILLEGAL_INSTRUCTION,
                  "the mbarrier is not in the block that gets the data");
    transfer.read = transfer.write = ptx_signal_stamp(warp, transfer.lane, barrier);
    transfer.read.site = warp->inst->read_site;
    transfer.moves = &ptx_complete_later(warp, barrier, transfer.write, (int64_t)transfer.bytes)->moves;
    if (warp->inst->flags & INST_HOLLOW) return;
    (transfer.map ? plan_box : plan_run)(&transfer);
}

// With cta_group::2, each receiver's signal goes to the block of its pair that has the given barrier's
// parity.
static void load(Transfer transfer) {
    Warp *warp = transfer.warp;
    const Inst *inst = warp->inst;
    int lane = transfer.lane;
    Place shared = transfer.shared,
          barrier = emu_resolve(warp, lane, SPACE_GENERIC, input_address(&transfer, IN_BARRIER),
                                MBARRIER_BYTES, MBARRIER_BYTES);
    if (!(inst->mode & MODE_MULTICAST)) {
        load_into(transfer, barrier);
        return;
    }
    EACH_ACTIVE(rank, emu_input(warp, inst, IN_MASK, lane) & UINT16_MAX) {
        int signalled = inst->mode & MODE_PAIR ? (rank & ~1) | (barrier.region->block->rank & 1) : rank;
        transfer.shared = ptx_place_in_rank(warp, lane, shared, rank);
        load_into(transfer, ptx_place_in_rank(warp, lane, barrier, signalled));
        transfer.counts = false;
    }
}

static void store(Transfer transfer) {
    Warp *warp = transfer.warp;
    if (transfer.probe) {
        observe_transfer(&transfer, 0);
        return;
    }
    transfer.read = emu_stamp(warp, QUEUE_BULK_READ, warp->inst->read_site, transfer.lane);
    transfer.write = emu_stamp(warp, QUEUE_BULK_WRITE, warp->inst->write_site, transfer.lane);
    transfer.moves = &warp->queues[QUEUE_BULK_READ].moves;
    (transfer.map ? plan_box : plan_run)(&transfer);
}

static bool same_inputs(const Warp *warp, const Inst *inst, int lane, int other) {
    for (int i = 0; i < inst->in_count; i++)
        if (emu_input(warp, inst, i, lane) != emu_input(warp, inst, i, other)) return false;
    return true;
}

// `offset` holds the site of the map's read. Lanes may all ask for the same store, as CUTLASS's do.
static void transfer_each(Warp *warp, const Inst *inst, LaneMask active, Probe *probe) {
    bool stores = !(inst->mode & MODE_SIGNALS);
    EACH_ACTIVE(lane, active) {
        if (stores && !inst->op && lane != first_lane(active) &&
            same_inputs(warp, inst, lane, first_lane(active)))
            continue;
        Transfer transfer = {.warp = warp, .lane = lane, .counts = true, .probe = probe};
        TensorMap map;
        if (inst->mode & MODE_TENSOR) {
            map = tensor_map_fetch(warp, lane, input_address(&transfer, signals(&transfer) ? IN_FROM : IN_TO),
                                   (uint16_t)inst->offset);
            transfer.map = &map;
        }
        transfer.bytes = transfer.map ? check_box(&transfer) : emu_input(warp, inst, IN_SIZE, lane);
        if (transfer.bytes % CHUNK_BYTES)
            EMU_FAULT(warp, lane, STATUS_MISALIGNED, "the size is not a multiple of 16 bytes");
        transfer.shared = emu_resolve(warp, lane, SPACE_GENERIC,
                                      input_address(&transfer, signals(&transfer) ? IN_TO : IN_FROM),
                                      transfer.bytes, transfer.map ? BOX_ALIGNMENT : CHUNK_BYTES);
        (signals(&transfer) ? load : store)(transfer);
    }
}

static Step copy_bulk(Warp *warp, const Inst *inst, LaneMask active) {
    if (!(inst->mode & MODE_SIGNALS)) {
        warp->queues[QUEUE_BULK_READ].busy |= active;
        warp->queues[QUEUE_BULK_WRITE].busy |= active;
    }
    transfer_each(warp, inst, active, NULL);
    return STEP_NEXT;
}

static Step commit_stores(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    emu_commit(warp, QUEUE_BULK_READ, active);
    emu_commit(warp, QUEUE_BULK_WRITE, active);
    return STEP_NEXT;
}

static Step wait_for_stores(Warp *warp, const Inst *inst, LaneMask active) {
    emu_wait(warp, QUEUE_BULK_READ, active, (int)inst->offset);
    if (inst->queue == QUEUE_BULK_WRITE) emu_wait(warp, QUEUE_BULK_WRITE, active, (int)inst->offset);
    return STEP_NEXT;
}

void ptx_check_stores_over(Warp *last) {
    for (int i = 0; i < last->launch->block_warps; i++) {
        Warp *warp = &last->block->warps[i];
        MoveList *moves = &warp->queues[QUEUE_BULK_READ].moves;
        if (moves->count && last->launch->checks) {
            warp->inst = moves->items[0].inst;
            EMU_FAULT(warp, -1, STATUS_RACE,
                      "the block exits while a store may still read its shared memory");
        }
        emu_land_moves(warp, moves, UINT32_MAX);
    }
}

// ---- st.async. Inputs: the generic addresses of the destination and the barrier, then the data.

static Step store_and_signal(Warp *warp, const Inst *inst, LaneMask active) {
    int words = inst->in_count - 4;
    size_t bytes = (size_t)words * sizeof(uint32_t);
    EACH_ACTIVE(lane, active) {
        uint32_t data[MAX_OPERANDS];
        for (int i = 0; i < words; i++) data[i] = emu_input(warp, inst, 4 + i, lane);
        Place to = emu_resolve(warp, lane, SPACE_GENERIC, emu_input64(warp, inst, 0, lane), bytes, bytes);
        Place signalled = emu_resolve(warp, lane, SPACE_GENERIC, emu_input64(warp, inst, 2, lane),
                                      MBARRIER_BYTES, MBARRIER_BYTES);
        if (to.region != signalled.region)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION,
                      "the mbarrier is not in the block that gets the data");
        Mbarrier *barrier = ptx_mbarrier(warp, lane, signalled);
        Stamp stamp = ptx_signal_stamp(warp, lane, barrier);
        emu_touch(warp, stamp, to, bytes);
        emu_write_bytes(warp->launch, to, data, NULL, bytes);
        ptx_complete_later(warp, barrier, stamp, (int64_t)bytes);
    }
    return STEP_NEXT;
}

// ---- For the clock

static void observe_small(Probe *probe, const Warp *warp, const Inst *inst, LaneMask active) {
    uint64_t to[WARP_LANES], from[WARP_LANES];
    EACH_LANE(lane, WARP_LANES) {
        to[lane] = emu_address(warp, inst, lane);
        from[lane] = emu_input64(warp, inst, 1, lane);
    }
    LaneMask reading = active & emu_nonzero_lanes(emu_slot(warp, inst->in[3]), WARP_LANES);
    probe_lanes(probe, SPACE_GLOBAL, reading, from, inst->count, false);
    probe_lanes(probe, SPACE_SHARED, active, to, inst->count, true);
}

void ptx_observe_copy(Probe *probe, Warp *warp, const Inst *inst, LaneMask active) {
    if (inst->effect == copy_small) observe_small(probe, warp, inst, active);
    if (inst->effect == copy_bulk) transfer_each(warp, inst, active, probe);
    EACH_ACTIVE(lane, inst->effect == store_and_signal ? active : 0)
        probe_signal(probe, emu_input(warp, inst, 2, lane), 0, (4 - inst->in_count) * (int)sizeof(uint32_t));
}

// ---- Decoding

static void decode_copy_small(Decoder *d, int only_whole_chunks) {
    ptx_need(d, "shared shared::cta");
    ptx_need(d, "global");
    ptx_take(d, "L2::64B L2::128B L2::256B");
    bool has_policy = ptx_take(d, "L2::cache_hint");
    ptx_read_address(d, SPACE_SHARED);
    ptx_read_generic(d, SPACE_GLOBAL);
    int64_t bytes = ptx_immediate(d, only_whole_chunks ? CHUNK_BYTES : 4, CHUNK_BYTES);
    if (!is_power_of_two(bytes)) ptx_fail(d, "the size must be 4, 8 or 16");
    Value valid = ptx_constant(d, (uint64_t)bytes, 1);
    if (ptx_is_predicate(d, d->operand)) {
        Value reads =
            ptx_helper(d, INT_XOR, TYPE_U32, ptx_next_source(d, PTX_PREDICATE), ptx_constant(d, 1, 1));
        valid = ptx_helper(d, INT_MUL, TYPE_U32, reads, valid);
    } else if (d->operand && (!has_policy || d->operand->next)) {
        valid = ptx_next_source(d, PTX_B32);
    }
    ptx_input(d, valid);
    if (has_policy) ptx_operand(d);
    d->inst.count = (uint8_t)bytes;
    d->inst.queue = QUEUE_COPY;
    d->inst.read_site = ptx_site(d, (Site){0});
    // Triton hands these copies to products with no proxy fence.
    d->inst.write_site = ptx_site(d, (Site){.writes = true, .feeds_async = true});
    ptx_protocol(d, copy_small);
}

// Returns the coordinates, if the operand is a tensor's.
static const Term *read_side(Decoder *d, Space space) {
    if (space != SPACE_GLOBAL || !(d->inst.mode & MODE_TENSOR)) {
        ptx_read_generic(d, space);
        return NULL;
    }
    const Term *tensor = ptx_operand_of(d, TERM_ADDRESS);
    if (tensor->items.count != 2) ptx_fail(d, "a tensor operand is [map, {coordinates}]");
    ptx_input_generic(d, tensor->items.first, SPACE_GENERIC);
    return ptx_elements(d, tensor->items.last, d->inst.count);
}

static void take_bulk_modifiers(Decoder *d, Space to, Space from, bool reduces) {
    Inst *inst = &d->inst;
    bool is_tensor = ptx_take(d, "tensor");
    bool loads = (to == SPACE_SHARED || to == SPACE_CLUSTER) &&
                 (from == SPACE_GLOBAL ? !reduces : from == SPACE_SHARED && !is_tensor);
    if (!loads && (to != SPACE_GLOBAL || from != SPACE_SHARED))
        ptx_fail(d, "there is no such copy between these state spaces");
    ptx_need(d, loads ? "mbarrier::complete_tx::bytes" : "bulk_group");
    inst->mode = (is_tensor ? MODE_TENSOR : 0) | (loads ? MODE_SIGNALS : 0);
    if (loads && ptx_take(d, "multicast::cluster")) inst->mode |= MODE_MULTICAST;
    if (loads && ptx_choose(d, "cta_group::1 cta_group::2") == 1) inst->mode |= MODE_PAIR;
    if (is_tensor) {
        inst->count = (uint8_t)(1 + ptx_need(d, "1d 2d 3d 4d 5d"));
        ptx_take(d, "tile");
    }
    if (reduces) inst->op = ptx_take_reduction(d);
    if (reduces && !is_tensor) inst->type = ptx_type(d).element;
    if (!is_tensor) inst->flags |= INST_LISTED;
}

static void decode_copy_bulk(Decoder *d, int reduces) {
    Space to = ptx_space(d), from = ptx_space(d);
    take_bulk_modifiers(d, to, from, reduces);
    uint32_t mode = d->inst.mode;
    const Term *stored = read_side(d, to), *loaded = read_side(d, from),
               *coordinates = stored ? stored : loaded;
    Value size = coordinates ? (Value){0} : ptx_next_source(d, PTX_B32);
    if (mode & MODE_SIGNALS)
        ptx_read_generic(d, to);
    else
        ptx_input(d, ptx_constant(d, 0, 2));
    if (mode & MODE_MULTICAST)
        ptx_read(d, PTX_TYPE(TYPE_U16));
    else
        ptx_input(d, ptx_constant(d, 0, 1));
    ptx_input(d, size);
    for (int axis = 0; coordinates && axis < d->inst.count; axis++, coordinates = coordinates->next)
        ptx_input(d, ptx_source(d, coordinates, PTX_B32));
    if (ptx_take(d, "L2::cache_hint")) ptx_operand(d);
    if (mode & MODE_SIGNALS)
        d->builder.kernel->uses_signals = true;
    else
        d->builder.kernel->queues |= 1U << QUEUE_BULK_READ | 1U << QUEUE_BULK_WRITE;
    d->inst.needed = d->inst.in_count;
    d->inst.offset = ptx_site(d, (Site){0});
    d->inst.read_site = ptx_site(d, (Site){.async_proxy = true});
    d->inst.write_site = ptx_site(
        d, (Site){.async_proxy = true, .writes = true, .scope = reduces ? SCOPE_DEVICE : SCOPE_NONE});
    ptx_effect(d, copy_bulk);
}

static void decode_store_and_signal(Decoder *d, int variant UNUSED) {
    int count = 1 << (1 + ptx_choose(d, "v2 v4"));
    ptx_take(d, "weak cluster");
    ptx_need(d, "mbarrier::complete_tx::bytes");
    Space space = ptx_space(d);
    PtxType type = ptx_type(d);
    if (ptx_bytes(type) < 4) ptx_wrong_type(d);
    ptx_read_generic(d, space);
    const Term *data = ptx_operand(d);
    ptx_read_generic(d, space);
    ptx_input_vector(d, data, type, count);
    d->builder.kernel->uses_signals = true;
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    ptx_protocol(d, store_and_signal);
}

static void decode_commit(Decoder *d, int queue) {
    d->inst.queue = (uint8_t)queue;
    ptx_protocol(d, queue == QUEUE_COPY ? emu_commit_group : commit_stores);
}

static void decode_wait(Decoder *d, int queue) {
    d->inst.queue = queue == QUEUE_BULK_WRITE && ptx_take(d, "read") ? QUEUE_BULK_READ : (uint8_t)queue;
    d->inst.offset = ptx_immediate(d, 0, INT32_MAX);
    ptx_protocol(d, queue == QUEUE_COPY ? emu_wait_group : wait_for_stores);
}

static void decode_wait_all(Decoder *d, int queue) {
    decode_commit(d, queue);
    d->inst.queue = (uint8_t)queue;
    ptx_effect(d, emu_wait_group);
}

const Opcode ptx_copy_opcodes[] = {
    {"cp.async.ca", decode_copy_small, false, 80},
    {"cp.async.cg", decode_copy_small, true, 80},
    {"cp.async.commit_group", decode_commit, QUEUE_COPY, 80},
    {"cp.async.wait_group", decode_wait, QUEUE_COPY, 80},
    {"cp.async.wait_all", decode_wait_all, QUEUE_COPY, 80},
    {"cp.async.bulk", decode_copy_bulk, false, 90},
    {"cp.reduce.async.bulk", decode_copy_bulk, true, 90},
    {"cp.async.bulk.commit_group", decode_commit, QUEUE_BULK_WRITE, 90},
    {"cp.async.bulk.wait_group", decode_wait, QUEUE_BULK_WRITE, 90},
    {"st.async", decode_store_and_signal, 0, 90},
    {0},
};
