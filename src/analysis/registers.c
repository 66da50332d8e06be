// The one estimate of the registers that a thread needs, and the number that it can have. Both count 32 bits.
#include "heddle/analysis.h"

enum { WORD_BYTES = 4 };

int register_budget(const Scheduler *s, int warps) {
    const Target *target = s->target;
    const Placement *placement = s->placement;
    int groups = (int)ceil_div(warps, WARPGROUP) * (placement->consumers > CONSUMERS_ONE ? MAX_CONSUMERS : 1);
    int all = target->register_file / (WARPGROUP * target->warp_size * (int)max_of(placement->blocks, 1));
    int share = all / groups;
    if (placement->schedule == SCHEDULE_SPATIAL) // A producer gives up most of its even share.
        share =
            (all / (groups + 1) / REGISTER_STEP * REGISTER_STEP * (groups + 1) - PRODUCER_REGISTERS) / groups;
    return (int)min_of(share / REGISTER_STEP * REGISTER_STEP, target->thread_registers);
}

// ---- One tile

// An accumulator may fill most of the registers, or lie in memory of its own.
int most_tile_elements(const Target *target, bool multiplies) {
    return target->register_file / 4 * (!multiplies ? 2 : target->tensor_columns ? 4 : 3);
}

bool exceeds_registers(const Target *target, Type type, bool multiplies) {
    return type_elements(type) / least_elements(type.element) > most_tile_elements(target, multiplies);
}

// Indices and constants are folded into the instructions that use them, and a broadcast stands for its
// source.
static bool is_free(const Value *value, int depth) {
    if (!is_tile(value) || value->type.element == BOOL || defined_by(value, OP_IOTA)) return true;
    const Op *op = value->op;
    if (!op || !depth || !(op_is(op, ELEMENTWISE) || op->code == OP_BROADCAST || op->code == OP_RESHAPE))
        return false;
    if (op_is(op, ELEMENTWISE) && element_is_float(value->type.element)) return false;
    VEC_EACH(x, &op->operands)
        if (!is_free(*x, depth - 1)) return false;
    return true;
}

int tile_registers(const Target *target, const Value *value) {
    if (is_free(value, 4)) return 0;
    const Value *like = defined_by(value, OP_FINISH) ? operand(value->op, value->index) : value;
    int64_t threads = (int64_t)warps_at(region_of(value)->last) * target->warp_size;
    int64_t elements = like->layout ? layout_size(like->layout, LEVEL_REGISTER)
                                    : ceil_div(type_elements(value->type), threads);
    return (int)ceil_div(bytes_for(value->type.element, elements), WORD_BYTES);
}

int fragment_registers_for(const Target *target, const Op *issue, int depth) {
    int64_t bytes = 0;
    const MatrixUnit *unit = product_unit(target, issue);
    EACH_FACTOR(i, issue) {
        if (is_tile(operand(issue, i))) continue;
        Layout layout = layout_operand(unit, result(issue, 0)->layout, i, depth);
        int elements = layout_size(&layout, LEVEL_REGISTER);
        // One instruction's scales take a register, however few they are.
        bytes += i < FIRST_SCALES
                     ? bytes_for(operand(issue, i)->type.element, elements)
                     : WORD_BYTES * elements / layout_size(unit->scales[outer_axis(i)], LEVEL_REGISTER);
    }
    return (int)ceil_div(bytes, WORD_BYTES);
}

int staging_registers(const Scheduler *s, const Op *copy) {
    Type type = access_type(copy);
    int run = access_vector_elements(s->facts, copy);
    int64_t vectors = ceil_div(type_elements(type), (int64_t)run * warps_at(copy) * s->target->warp_size);
    int address = access_tensor(copy)->at.loose ? 2 : 0; // Each vector has its own 64-bit address.
    return (int)(vectors * (ceil_div(bytes_for(type.element, run), WORD_BYTES) + address));
}

// ---- The tiles that are live at once, found backwards

typedef struct Liveness {
    const Target *target;
    Arena *arena;
    bool *live;   // by value id
    Values trail; // values in the order in which they became live
    int registers;
    int loops; // how many loops surround the current op
    Pressure peak;
} Liveness;

// Whether the assembler makes each element only as it is used, so that the operands stand for the tile.
static bool is_transient(const Value *value) {
    const Op *op = value->op;
    if (!op || !is_tile(value)) return false;
    if (op->code == OP_BROADCAST || op->code == OP_TRANSPOSE || op->code == OP_RESHAPE) return true;
    if (!(op_is(op, ELEMENTWISE) || op->code == OP_MASK) || value->uses.count != 1) return false;
    const Op *user = value->uses.items[0].op;
    return user->parent == op->parent && (op_is(user, ELEMENTWISE | WRITES) || user->code == OP_MASK ||
                                          user->code == OP_REDUCE || user->code == OP_PUT);
}

static void set_live(Liveness *l, const Value *value, bool live) {
    if (l->live[value->id] == live) return;
    l->live[value->id] = live;
    l->registers += (live ? 1 : -1) * tile_registers(l->target, value);
    if (live) VEC_PUSH(l->arena, &l->trail, (Value *)value);
}

// Whether the tile is only sliced, so that its slices use its registers.
static bool is_cut_up(const Value *value) {
    VEC_EACH(use, &value->uses)
        if (use->op->code != OP_SLICE || use->op->parent != region_of(value)) return false;
    return true;
}

static void define(Liveness *l, const Value *value) {
    set_live(l, value, false);
    if (is_cut_up(value))
        VEC_EACH(use, &value->uses) define(l, result(use->op, 0));
}

static void use(Liveness *l, const Value *value) {
    while (is_transient(value)) { // Chains are long and narrow, so only the other operands recurse.
        for (int i = 1; i < value->op->operands.count; i++) use(l, operand(value->op, i));
        value = operand(value->op, 0);
    }
    if (is_tile(value)) set_live(l, value, true);
}

static void note_peak(Liveness *l, int extra) {
    int registers = l->registers + extra + SPARE_REGISTERS;
    l->peak.most = (int)max_of(l->peak.most, registers);
    if (l->loops) l->peak.in_loops = (int)max_of(l->peak.in_loops, registers);
}

static void walk_back(Liveness *l, const Op *op);

static void walk_region(Liveness *l, const Region *region) {
    EACH_OP_REVERSED(op, region) walk_back(l, op);
    VEC_EACH(value, &region->arguments) define(l, *value);
}

// Values that only the second arm needs are not live in the first.
static void walk_branch(Liveness *l, const Op *branch) {
    int start = l->trail.count;
    walk_region(l, branch->regions[1]);
    Values second = {0};
    for (int i = start; i < l->trail.count; i++)
        if (l->live[l->trail.items[i]->id]) VEC_PUSH(l->arena, &second, l->trail.items[i]);
    VEC_EACH(value, &second) set_live(l, *value, false);
    walk_region(l, branch->regions[0]);
    VEC_EACH(value, &second) set_live(l, *value, true);
}

static void walk_loop(Liveness *l, const Op *loop) {
    EACH_OP_DEEP(op, loop->regions[0])
        VEC_EACH(value, &op->operands)
            if (is_tile(*value) && !defined_inside(*value, loop)) use(l, *value);
    l->loops += is_sequential_loop(loop);
    walk_region(l, loop->regions[0]);
    l->loops -= is_sequential_loop(loop);
}

static void walk_back(Liveness *l, const Op *op) {
    bool reads_fragments = op->code == OP_ISSUE && op->at.unit && !op->at.asynchronous;
    note_peak(l, reads_fragments ? fragment_registers_for(l->target, op, product_unit(l->target, op)->k) : 0);
    if (op->results.count == 1 && is_transient(result(op, 0))) return;
    if (op->code == OP_SLICE && is_cut_up(operand(op, 0)) && !is_transient(operand(op, 0))) return;
    VEC_EACH(value, &op->results) define(l, *value);
    if (op->code == OP_IF) walk_branch(l, op);
    if (op->code == OP_FOR) walk_loop(l, op);
    if (op->code == OP_ROLE || op->code == OP_GRID) walk_region(l, op->regions[0]);
    VEC_EACH(value, &op->operands) {
        use(l, *value);
        const Op *product = op->code == OP_FINISH ? defined_by(*value, OP_ISSUE) : NULL;
        if (product) use(l, operand(product, 0));
    }
    // A product's operand needs neighbouring registers, and so cannot be made in those of its source.
    const Use *user = op_is(op, ELEMENTWISE) && result(op, 0)->uses.count ? result(op, 0)->uses.items : NULL;
    if (user && user->op->at.asynchronous && !user->operand)
        note_peak(l, tile_registers(l->target, result(op, 0)));
}

Pressure registers_needed(Kernel *kernel, const Target *target, const Op *scope) {
    Arena *arena = &kernel->cx->scratch;
    Liveness l = {target, arena, .live = NEW_ARRAY(arena, bool, kernel->value_count)};
    walk_back(&l, scope);
    return l.peak;
}
