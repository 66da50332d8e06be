// Measures and moves what allocate.c has placed.
#include "areas.h"

enum {
    MOST_BLOCKS = 16,
    ALLOCATION_STEP = 1280, // the coarsest unit in which a GPU hands out shared memory
};

int64_t room_beside_others(const Target *target, int64_t bytes) {
    int reserved = target->reserved_shared_bytes, all = target->shared_bytes + reserved;
    int64_t blocks = min_of(max_of(all / max_of(bytes + reserved, 1), 1), MOST_BLOCKS);
    return blocks == 1 ? target->shared_bytes : all / blocks / ALLOCATION_STEP * ALLOCATION_STEP - reserved;
}

// How many bytes the op has from its {offset} on.
static int area_bytes(const Op *op) {
    switch (op->code) {
    case OP_CHANNEL: return op->at.tensor_memory ? 0 : op->at.slots * op->at.bytes;
    case OP_ROLE: return op->at.bytes * (int)max_of(op->at.replicas, 1);
    case OP_STORE: return op->at.bytes;
    default: return 0;
    }
}

Extent extent_without(const Scheduler *s, const Op *grid, const Ops *channels) {
    Extent extent = {s->target->shared_bytes, 0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        bool counts = area_bytes(op);
        VEC_EACH(channel, channels) counts &= *channel != op;
        if (!counts) continue;
        extent.start = (int)min_of(extent.start, op->at.offset);
        extent.end = (int)max_of(extent.end, op->at.offset + area_bytes(op));
    }
    return (Extent){extent.start, (int)max_of(extent.start, extent.end)};
}

void raise_areas(const Op *grid, int from, int bytes) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (area_bytes(op) && op->at.offset >= from) op->at.offset += bytes;
}

int mbarrier_bytes(const Op *grid) {
    int bytes = 0;
    EACH_OP(op, grid->regions[0]) bytes += op->code == OP_MBARRIERS ? op->at.slots * MBARRIER_BYTES : 0;
    return bytes;
}

void move_mbarriers(const Op *grid, int offset) {
    EACH_OP(op, grid->regions[0]) {
        if (op->code != OP_MBARRIERS) continue;
        op->at.offset = offset;
        offset += op->at.slots * MBARRIER_BYTES;
    }
}
