// Lets a producer load what no earlier grid writes, such as weights, while that grid still runs in other
// blocks. The copies that must wait move to a second producer, a warp of the same group. Both fill the same
// slots, each with its own bytes:
//
//     producer         for k { wait empty; arrive full {bytes of W}; copy W }
//     late producer    grid_wait; for k { wait empty; arrive full {bytes of X}; copy X }
//
// Needs: barriers, and the producer's waits.
#include "grids.h"

enum { EARLY = 1, LATE = 2 };

// A channel, as its producer sees it.
typedef struct Ring {
    unsigned writers; // EARLY, LATE or both
    bool is_counted;  // its `full` mbarriers expect the second writer
} Ring;

// What each writer's copies bring to one slot.
typedef struct Fill {
    int bytes[LATE + 1];
} Fill;

typedef struct Split {
    Scheduler *s;
    const Map *late;
    Map rings, fills; // by cursor, and by position
} Split;

static bool is_grid_wait(const Op *op) {
    return op->code == OP_GRID_WAIT || op->code == OP_TILE_WAIT;
}

static unsigned writer_of(const Split *split, const Op *copy) {
    return set_has(split->late, copy) ? LATE : EARLY;
}

static Ring *ring_of(const Split *split, const Op *op) {
    VEC_EACH(value, &op->operands)
        if (defined_by(*value, OP_CURSOR)) return map_get_pointer(&split->rings, *value);
    return NULL;
}

// An arrival that also expects a slot's bytes stands right after the slot is taken.
static Fill *fill_of(const Split *split, const Op *op) {
    return op->code == OP_ARRIVE && op->at.bytes ? map_get_pointer(&split->fills, op->previous) : NULL;
}

static const Op *expected_copy(const Op *expect) {
    const Op *op = expect->next;
    while (op && op->code != OP_COPY) op = op->next;
    return op && is_by_tma(op) && type_bytes(access_type(op)) * (op->at.pair ? 2 : 1) == expect->at.bytes
               ? op
               : NULL;
}

static bool note_copy(Split *split, const Op *copy) {
    Arena *arena = scratch(split->s);
    const Op *position = defined_by(operand(view_of(copy)->op, 1), OP_POSITION);
    if (!position) return false;
    if (!ring_of(split, position))
        map_put_pointer(arena, &split->rings, operand(position, 0), NEW(arena, Ring));
    if (!set_has(&split->fills, position)) map_put_pointer(arena, &split->fills, position, NEW(arena, Fill));
    ring_of(split, position)->writers |= writer_of(split, copy);
    Fill *fill = map_get_pointer(&split->fills, position);
    fill->bytes[writer_of(split, copy)] += (int)type_bytes(access_type(copy)) * (copy->at.pair ? 2 : 1);
    return true;
}

// Whether each of the ring's writers has bytes of its own to expect, if the arrival expects any.
static bool can_share_arrival(const Split *split, const Op *arrive) {
    const Ring *ring = ring_of(split, arrive);
    const Fill *fill = fill_of(split, arrive);
    if (!ring || !arrive->at.bytes) return ring;
    return fill && arrive->at.bytes == fill->bytes[EARLY] + fill->bytes[LATE] &&
           ring->writers == (fill->bytes[EARLY] ? EARLY : 0U) + (fill->bytes[LATE] ? LATE : 0U);
}

bool fills_rings(const Op *op) {
    switch (op->code) {
    case OP_MBARRIER_WAIT:
    case OP_POSITION:
    case OP_EXPECT:
    case OP_COPY:
    case OP_COPY_GROUP:
    case OP_COPY_WAIT:
    case OP_PROXY_FENCE:
    case OP_ARRIVE:
    case OP_ADVANCE: return true;
    default: return false;
    }
}

// The producer must do nothing but fill rings, at positions that need no wait.
static bool can_split(Split *split, const Op *producer) {
    bool has_early = false;
    EACH_OP_DEEP(op, producer->regions[0]) {
        if (op->code != OP_COPY) continue;
        if (!note_copy(split, op)) return false;
        has_early |= writer_of(split, op) == EARLY;
    }
    EACH_OP_DEEP(op, producer->regions[0]) {
        if (op->code == OP_ARRIVE && !can_share_arrival(split, op)) return false;
        if (op->code == OP_EXPECT && !expected_copy(op)) return false;
        if (!fills_rings(op) && (set_has(split->late, op) || (is_effect(op) && !is_grid_wait(op))))
            return false;
    }
    return has_early;
}

static int free_warp(const Op *producer) {
    unsigned taken = 0;
    EACH_OP(role, producer->parent)
        for (int warp = 0; role->code == OP_ROLE && warp < WARPGROUP; warp++)
            taken |= (unsigned)(warp >= role->at.first_warp && warp < role->at.first_warp + role->at.warps)
                     << warp;
    return __builtin_ctz(~taken);
}

static bool is_part_of(const Split *split, const Op *op, unsigned writer) {
    if (op->code == OP_EXPECT) op = expected_copy(op);
    if (op->code == OP_COPY) return writer_of(split, op) == writer;
    if (is_grid_wait(op)) return writer == LATE;
    return !ring_of(split, op) || op->code == OP_POSITION || ring_of(split, op)->writers & writer;
}

void split_producer(Scheduler *s, Op *producer, const Map *late) {
    Split split = {s, .late = late};
    int warp = free_warp(producer);
    bool is_lone_warp = producer->at.warps == 1 && !producer->at.issuer && !producer->at.bytes;
    if (warp >= WARPGROUP || !is_lone_warp || !can_split(&split, producer)) return;
    Builder b = builder_after(s->kernel, producer);
    Op *second = clone_op(&b, producer, &(Map){0});
    second->at.first_warp = warp;
    second->at.text = "late producer";
    Ops dropped = {0};
    Op *copy = second->regions[0]->first;
    EACH_OP_DEEP(op, producer->regions[0]) {
        if (!is_part_of(&split, op, EARLY)) VEC_PUSH(scratch(s), &dropped, op);
        if (!is_part_of(&split, op, LATE)) VEC_PUSH(scratch(s), &dropped, copy);
        Ring *ring = op->code == OP_ARRIVE ? ring_of(&split, op) : NULL;
        const Fill *fill = fill_of(&split, op);
        if (fill) op->at.bytes = fill->bytes[EARLY];
        if (fill) copy->at.bytes = fill->bytes[LATE];
        if (ring && ring->writers == (EARLY | LATE) && !ring->is_counted) operand(op, 0)->op->at.arrivals++;
        if (ring) ring->is_counted = true;
        copy = next_op_deep(copy, second->regions[0]);
    }
    VEC_EACH(op, &dropped) op_remove(*op);
}
