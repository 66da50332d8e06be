// A warp's queues of background work. Copies are checked when issued, but move their bytes only when a wait
// or a signal demands it, which is as late as the hardware may.
#include "machine.h"

#include <string.h>

void emu_plan_move(Warp *warp, MoveList *moves, Move move, Stamp read, Stamp write) {
    if (move.valid_bytes) emu_touch(warp, read, move.from, move.valid_bytes);
    emu_touch(warp, write, move.to, move.bytes);
    move.inst = warp->inst;
    move.time = read.time;
    VEC_PUSH(&warp->launch->arena, moves, move);
}

static bool reduce_into(const Move *move, uint8_t *data) {
    uint8_t old[LONGEST_MOVE_BYTES], undefined[LONGEST_MOVE_BYTES];
    bool garbage = emu_read_bytes(move->to, old, undefined, move->bytes);
    size_t bytes = (size_t)type_bytes(move->type);
    for (size_t at = 0; at < move->bytes; at += bytes) {
        uint64_t before = 0, value = 0;
        memcpy(&before, old + at, bytes);
        memcpy(&value, data + at, bytes);
        value = emu_combine(move->reduce, move->type, move->type == TYPE_F32, before, value);
        memcpy(data + at, &value, bytes);
    }
    return garbage;
}

static void land(Warp *warp, const Move *move) {
    uint8_t data[LONGEST_MOVE_BYTES], undefined[LONGEST_MOVE_BYTES];
    bool garbage = move->valid_bytes && emu_read_bytes(move->from, data, undefined, move->valid_bytes);
    if (move->valid_bytes < move->bytes) {
        memset(data + move->valid_bytes, 0, move->bytes - move->valid_bytes);
        memset(undefined + move->valid_bytes, 0, move->bytes - move->valid_bytes);
    }
    if (move->reduce && reduce_into(move, data)) {
        garbage = true;
        memset(undefined, 0xFF, move->bytes);
    }
    if (garbage && warp->launch->checks && move->to.region->space == SPACE_GLOBAL) {
        warp->inst = move->inst;
        EMU_FAULT(warp, -1, STATUS_UNINITIALIZED, "data that was never written reaches %s",
                  emu_describe(warp->launch, move->to));
    }
    emu_write_bytes(warp->launch, move->to, data, garbage ? undefined : NULL, move->bytes);
}

void emu_land_moves(Warp *warp, MoveList *moves, uint32_t up_to_time) {
    int landed = 0;
    while (landed < moves->count && moves->items[landed].time <= up_to_time)
        land(warp, &moves->items[landed++]);
    moves->count -= landed;
    if (landed) memmove(moves->items, moves->items + landed, (size_t)moves->count * sizeof(Move));
}

void emu_commit(Warp *warp, QueueKind kind, LaneMask lanes) {
    Queue *queue = &warp->queues[kind];
    Group group = {.committed = lanes, .busy = queue->busy, .time = emu_tick(warp, &queue->time)};
    VEC_PUSH(&warp->launch->arena, &queue->groups, group);
    queue->busy = 0;
}

// Groups belong to threads, so each lane counts back through the ones that it committed.
void emu_wait(Warp *warp, QueueKind kind, LaneMask lanes, int pending_groups) {
    Queue *queue = &warp->queues[kind];
    Group *groups = queue->groups.items;
    int newer[MAX_LANES] = {0}, finished = 0;
    LaneMask covered = 0;
    for (int i = queue->groups.count - 1; i >= 0; i--) {
        EACH_ACTIVE(lane, groups[i].committed & lanes & ~covered)
            if (newer[lane]++ >= pending_groups) covered |= lane_bit(lane);
        groups[i].busy &= ~covered;
    }
    while (finished < queue->groups.count && !groups[finished].busy) queue->done = groups[finished++].time;
    queue->groups.count -= finished;
    if (finished) memmove(groups, groups + finished, (size_t)queue->groups.count * sizeof(Group));
    emu_land_moves(warp, &queue->moves, queue->done);
}

Step emu_commit_group(Warp *warp, const Inst *inst, LaneMask active) {
    emu_commit(warp, inst->queue, active);
    return STEP_NEXT;
}

Step emu_wait_group(Warp *warp, const Inst *inst, LaneMask active) {
    emu_wait(warp, inst->queue, active, (int)inst->offset);
    return STEP_NEXT;
}
