// Finds the range of a grid along which neighbouring iterations load the same tiles, so that each block of a
// cluster can load a share and multicast it. Blocks that fill each other's slots must take the same path
// through every channel op, so no branch around those may depend on the range.
#include "../channel/copies.h"

#include "heddle/costs.h"

enum { LEAST_SHARED_BYTES = 16384 }; // below this, waiting for the other block costs more than it saves

typedef struct Variation {
    const Value *trip;
    const Map *written;
} Variation;

static bool may_vary(const Value *value, const void *data) {
    const Variation *variation = data;
    const Op *op = value->op;
    bool is_slot = op && (op->code == OP_ACQUIRE || op->code == OP_WAIT);
    return value == variation->trip || (op && !is_slot && is_anchored(op, variation->written));
}

// A block without an iteration repeats its partner's without the effects, so no iteration may read those
// back.
static bool can_repeat_iterations(const Op *grid, const Map *written) {
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code == OP_ASYNC || (op->code == OP_ATOMIC && result(op, 0)->uses.count)) return false;
        if (op_is(op, READS) && !op_is(op, WRITES) && set_has(written, access_owner(op))) return false;
        if (op->code == OP_COPY && viewed_channel(view_of(op))->at.ahead && op->at.engine != ENGINE_TMA)
            return false;
    }
    return true;
}

// Keeps the copies whose channels are multicast in every fill. A block may release a slot in its partner only
// after the partner has released the previous contents, and it learns that from the partner's copy.
static Ops in_every_fill(Scheduler *s, const Op *grid, const Ops *copies) {
    Map slots = {0}, unshared = {0};
    Ops kept = {0};
    VEC_EACH(copy, copies) set_add(s, &slots, operand(view_of(*copy)->op, 1));
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_ACQUIRE && !set_has(&slots, result(op, 0))) set_add(s, &unshared, channel_of(op));
    VEC_EACH(copy, copies)
        if (!set_has(&unshared, viewed_channel(view_of(*copy)))) VEC_PUSH(scratch(s), &kept, *copy);
    return kept;
}

// The copies that the blocks could share, or none if their control flow may diverge.
static Ops common_copies(Scheduler *s, const Op *grid, const Op *range, const Map *written) {
    Map varying = dependent_values(s, grid, may_vary, &(Variation){loop_trip(range), written});
    Ops copies = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        bool steers = op->code == OP_IF || is_sequential_loop(op), varies = false;
        if (steers && (op_effects(op) & SYNCS) &&
            (set_has(&varying, operand(op, 0)) || (op->code == OP_FOR && set_has(&varying, *loop_again(op)))))
            return (Ops){0};
        if (op->code != OP_COPY || op->at.engine != ENGINE_TMA || access_gathers(op) || !loop_around(op))
            continue;
        VEC_EACH(value, &op->operands) varies |= set_has(&varying, *value);
        if (!varies) VEC_PUSH(scratch(s), &copies, op);
    }
    return in_every_fill(s, grid, &copies);
}

// The benefit of sharing a copy. A B operand that two blocks can split also saves shared memory and reads.
static int64_t worth_of(const Scheduler *s, const Op *copy) {
    int64_t bytes = type_bytes(access_type(copy));
    VEC_EACH(view, &operand(view_of(copy)->op, 0)->uses)
        VEC_EACH(use, &result(view->op, 0)->uses)
            if (use->op->code == OP_ISSUE && use->operand == 1 &&
                uses_tensor_memory(s->target, product_unit(s->target, use->op)))
                return 4 * bytes;
    return bytes;
}

int share_loads(Scheduler *s, Op *grid, const Ops *ranges, int blocks) {
    Map written = tensors_written(scratch(s), grid);
    ir_find_uses(s->kernel, grid->regions[0]);
    if (!can_repeat_iterations(grid, &written)) return -1;
    int best = -1;
    int64_t most = grid->at.cluster > 1 ? 1 : LEAST_SHARED_BYTES;
    Ops chosen = {0};
    Guesses guesses = guess_values(s->kernel);
    for (int i = 0; i < ranges->count; i++) {
        const Guess *likely = guess_of(&guesses, operand(ranges->items[i], 0));
        if (facts_of(s->facts, operand(ranges->items[i], 0)).max < blocks ||
            (s->kernel->is_extra && likely->known && likely->number < blocks))
            continue;
        Ops copies = common_copies(s, grid, ranges->items[i], &written);
        int64_t bytes = 0;
        VEC_EACH(copy, &copies) bytes += worth_of(s, *copy);
        if (bytes < most) continue;
        best = i;
        most = bytes;
        chosen = copies;
    }
    Ops divided = {0};
    VEC_EACH(copy, &chosen)
        if (divide_boxes(s, *copy, blocks)) VEC_PUSH(scratch(s), &divided, *copy);
    chosen = in_every_fill(s, grid, &divided);
    VEC_EACH(copy, &chosen) (*copy)->at.cluster = viewed_channel(view_of(*copy))->at.cluster = blocks;
    return chosen.count ? best : -1;
}
