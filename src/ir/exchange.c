// Which ops pass elements between threads through shared memory, and how much of it they need.
#include "heddle/exchange.h"

#include <string.h>

enum { ROUND_VECTORS = 2, WANTED_COMBINE_BYTES = 16384 };

// ---- Moves

// Whether the digits of a reshape's operand carry over to its result's axes.
static bool regroups(const Op *op, Layout *out) {
    const Value *in = operand(op, 0);
    return is_tile(in) && is_tile(result(op, 0)) &&
           layout_reshaped(in->layout, in->type, result(op, 0)->type, out);
}

Type move_space(const Op *op) {
    Layout regrouped;
    Type type = result(op, 0)->type;
    if (op->code == OP_SLICE) return operand(op, 0)->type;
    if (type.rank && (op->code != OP_RESHAPE || regroups(op, &regrouped))) return type;
    return (Type){.element = type.element, .rank = 1, .shape = {(int)type_elements(type)}};
}

static Layout flattened(const Value *value) {
    Layout layout = *value->layout;
    EACH_DIGIT(digit, &layout) {
        if (digit->axis == COPIES) continue;
        digit->stride *= (int)type_stride(value->type, digit->axis);
        digit->axis = 0;
    }
    return layout;
}

Embedding move_embedding(const Op *op, int i) {
    const Value *value = i < 0 ? result(op, 0) : operand(op, i);
    Embedding p = {.ends = {1}};
    if (!is_tile(value)) return p;
    Type type = value->type;
    if (op->code == OP_RESHAPE) {
        type = move_space(op);
        if (!regroups(op, &p.layout))
            p.layout = flattened(value);
        else if (i < 0)
            p.layout = *value->layout;
    } else {
        p.layout = *value->layout;
    }
    if (op->code == OP_SLICE && i < 0) p.origin[op->at.axis] = op->at.offset;
    for (int before = 0; before < i; before++)
        p.origin[op->at.axis] += operand(op, before)->type.shape[op->at.axis];
    for (int axis = 0; axis < type.rank; axis++) p.ends[axis] = p.origin[axis] + type.shape[axis];
    return p;
}

static bool lies_inside(const int place[MAX_RANK], Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (place[axis] >= type.shape[axis]) return false;
    return true;
}

// Whether each thread that holds part of the result starts at the same coordinates in both layouts.
// `farthest` receives the largest such start.
static bool threads_agree(const Op *op, const Layout *from, const Layout *to, int farthest[MAX_RANK]) {
    const Value *out = result(op, 0);
    for (Level level = LEVEL_LANE; level <= LEVEL_WARP; level++) {
        int most[MAX_RANK] = {0}, own[MAX_RANK], source[MAX_RANK], target[MAX_RANK];
        for (int number = (int)max_of(layout_size(from, level), layout_size(to, level)); number--;) {
            if (is_tile(out)) layout_place(out->layout, level, number, own);
            if (is_tile(out) && !lies_inside(own, out->type)) continue;
            layout_place(from, level, number, source);
            layout_place(to, level, number, target);
            if (memcmp(source, target, sizeof source) != 0) return false;
            for (int axis = 0; axis < MAX_RANK; axis++) most[axis] = (int)max_of(most[axis], target[axis]);
        }
        for (int axis = 0; axis < MAX_RANK; axis++) farthest[axis] += most[axis];
    }
    return true;
}

static bool has_padding(const Value *value) {
    for (int axis = 0; axis < value->type.rank; axis++)
        if (layout_reach(value->layout, axis) > value->type.shape[axis]) return true;
    return false;
}

// Finds the registers of the result that lie in one operand.
static bool rename_from(const Op *op, int i, const Embedding *to, ElementSource *sources) {
    const Value *out = result(op, 0);
    Embedding from = move_embedding(op, i);
    int farthest[MAX_RANK] = {0}, axis = op->at.axis, place[MAX_RANK], own[MAX_RANK] = {0};
    if (!threads_agree(op, &from.layout, &to->layout, farthest)) return false;
    for (int r = layout_size(&to->layout, LEVEL_REGISTER); r--;) {
        if (is_tile(out)) layout_place(out->layout, LEVEL_REGISTER, r, own);
        if (!lies_inside(own, out->type)) continue;
        layout_place(&to->layout, LEVEL_REGISTER, r, place);
        if (op->code == OP_CONCAT) {
            if (place[axis] < from.origin[axis] || place[axis] >= from.ends[axis]) continue;
            if (i < op->operands.count - 1 && place[axis] + farthest[axis] >= from.ends[axis]) return false;
        }
        for (int a = 0; a < MAX_RANK; a++) place[a] += to->origin[a] - from.origin[a];
        int number = layout_register_at(&from.layout, place);
        if (number < 0) return false;
        if (sources) sources[r] = (ElementSource){i, number};
    }
    return true;
}

bool move_renames(const Op *op, ElementSource *sources) {
    Embedding to = move_embedding(op, -1);
    Layout regrouped;
    // Flattening a padded layout would put its padding on top of real elements.
    const Value *in = operand(op, 0);
    if (op->code == OP_RESHAPE && type_elements(in->type) > 1 && !regroups(op, &regrouped) && has_padding(in))
        return false;
    for (int r = sources ? layout_size(&to.layout, LEVEL_REGISTER) : 0; r--;)
        sources[r] = (ElementSource){-1, -1};
    for (int i = 0; i < op->operands.count; i++)
        if (!rename_from(op, i, &to, sources)) return false;
    return true;
}

// ---- Reductions and scans

// How many threads hold distinct partial results when warps combine theirs, or 0 if no warp needs another's.
static int combine_threads(const Op *op) {
    const Layout *layout = operand(op, 0)->layout;
    int threads = 1, joined_below = INT32_MAX; // strides below this are combined before warps exchange
    EACH_DIGIT(digit, layout)
        if (digit->axis == op->at.axis && digit->level == LEVEL_WARP)
            joined_below = (int)min_of(joined_below, op->code == OP_SCAN ? digit->stride : INT32_MAX - 1);
    if (joined_below == INT32_MAX) return 0;
    EACH_DIGIT(digit, layout) {
        if (digit->level == LEVEL_REGISTER || digit->axis == COPIES) continue;
        if (digit->axis != op->at.axis || digit->level == LEVEL_WARP || digit->stride > joined_below)
            threads *= digit->extent;
    }
    return threads;
}

static ExchangeBytes combine_bytes(const Op *op) {
    const Layout *layout = operand(op, 0)->layout;
    Layout rest = layout_without(layout, op->at.axis);
    int64_t least = 0, registers = layout_size(op->code == OP_SCAN ? layout : &rest, LEVEL_REGISTER);
    VEC_EACH(out, &op->results)
        least += round_up((int64_t)combine_threads(op) * element_bytes((*out)->type.element), VECTOR_BYTES);
    if (op->code == OP_SCAN) registers /= layout_run(layout, op->at.axis);
    return (ExchangeBytes){(int)least, (int)max_of(least, min_of(least * registers, WANTED_COMBINE_BYTES))};
}

// ---- Any op

static int role_warps(const Op *op) {
    const Op *role = enclosing(op, OP_ROLE);
    return role ? role->at.warps : 1;
}

// Elements that change threads do not share bytes.
static ExchangeBytes tile_bytes(const Target *target, const Op *op, Type type) {
    int64_t whole = round_up(type_elements(type) * element_bytes(type.element), VECTOR_BYTES);
    int64_t round = (int64_t)ROUND_VECTORS * VECTOR_BYTES * target->warp_size * role_warps(op);
    return (ExchangeBytes){(int)min_of(whole, round), (int)min_of(whole, target->shared_bytes)};
}

static bool warps_hold_copies(const Op *op, const Value *value) {
    if (!is_tile(value)) return role_warps(op) > 1;
    EACH_DIGIT(digit, value->layout)
        if (digit->level == LEVEL_WARP && digit->axis == COPIES) return true;
    return false;
}

// Printing a tile needs no memory, but it does need the barrier at which threads print one by one.
static ExchangeBytes print_bytes(const Op *op) {
    VEC_EACH(value, &op->operands)
        if (is_tile(*value)) return (ExchangeBytes){VECTOR_BYTES, VECTOR_BYTES};
    return (ExchangeBytes){0};
}

ExchangeBytes exchange_bytes(const Target *target, const Op *op) {
    switch (op->code) {
    case OP_CONVERT:
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_CONCAT:
        return move_renames(op, NULL) ? (ExchangeBytes){0} : tile_bytes(target, op, result(op, 0)->type);
    case OP_GATHER: return tile_bytes(target, op, operand(op, 0)->type);
    case OP_REDUCE:
    case OP_SCAN: return combine_bytes(op);
    case OP_ATOMIC:
        return warps_hold_copies(op, result(op, 0)) ? tile_bytes(target, op, result(op, 0)->type)
                                                    : (ExchangeBytes){0};
    case OP_PRINT: return print_bytes(op);
    default: return (ExchangeBytes){0};
    }
}
