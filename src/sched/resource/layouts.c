// Gives every tile in registers a layout. Layouts spread along the dataflow, first from products and then
// from the largest accesses, and from large tiles to small but never the other way. Where two meet, the tile
// is converted; or made again in the other layout, if it comes from indices and scalars alone.
// Needs: roles, and the layouts of the products' accumulators.
#include "heddle/sched.h"

#include <stdlib.h>

enum {
    MAX_REMADE_OPS = 24,
    MAX_GATHERED_ROWS = 8, // in each thread
    SECTOR_BYTES = 32,
    MOST_UNPACKED = 8, // the most elements that are unpacked from one
    PLAIN_RUN = 4,     // consecutive elements in a thread, where no access or product decides
};

typedef struct Flood {
    Scheduler *s;
    int warps;
    Map remade;    // from a tile that is made afresh for each layout to the number of its ops
    Map converted; // from a value and a layout to the value in that layout
    Values reached;
    int spread; // how many of `reached` have propagated their layouts
} Flood;

// ---- Tiles that cost less to make than to move

static void note_if_remade(Flood *f, const Op *op) {
    bool cheap = op_is(op, ELEMENTWISE) || op->code == OP_IOTA || op->code == OP_BROADCAST ||
                 op->code == OP_RESHAPE || op->code == OP_TRANSPOSE || op->code == OP_MASK;
    if (!cheap || !is_tile(result(op, 0))) return;
    int ops = 1;
    VEC_EACH(value, &op->operands) {
        const int *part = map_get_pointer(&f->remade, *value);
        if (is_tile(*value) && !part) return;
        ops += part ? *part : 0;
    }
    if (ops <= MAX_REMADE_OPS)
        map_put_pointer(scratch(f->s), &f->remade, result(op, 0),
                        arena_copy(scratch(f->s), &ops, sizeof ops));
}

static bool takes_layout(const Flood *f, const Value *value) {
    return is_tile(value) && !set_has(&f->remade, value);
}

// ---- How an op relates the layouts of its tiles

static IntList inverse(IntList axes) {
    IntList out = axes;
    for (int i = 0; i < axes.count; i++) out.items[axes.items[i]] = i;
    return out;
}

// The layout for `to` that lets the op keep each element in its thread, given one for `from`. Returns false
// if the op has no preference, or if `to` is larger and would inherit replicated elements.
static bool derive(const Op *op, const Value *from, const Layout *layout, const Value *to, Layout *out) {
    bool forwards = to->op == op, backwards = from->op == op;
    *out = *layout;
    switch (op->code) {
    case OP_BROADCAST:
        for (int axis = 0; backwards && axis < to->type.rank; axis++)
            if (to->type.shape[axis] != from->type.shape[axis]) *out = layout_without(out, axis);
        return backwards;
    case OP_REDUCE:
        if (forwards && !backwards) *out = layout_without(layout, op->at.axis);
        return forwards || !backwards;
    case OP_TRANSPOSE:
        *out = layout_transposed(layout, forwards ? op->at.axes : inverse(op->at.axes));
        return true;
    case OP_GATHER: return shape_equal(from->type, to->type);
    case OP_RESHAPE: return layout_reshaped(layout, from->type, to->type, out);
    case OP_SLICE:
    case OP_CONCAT:
        *out = layout_resized(layout, op->at.axis, to->type.shape[op->at.axis]);
        return type_elements(to->type) <= type_elements(from->type) || !layout_has_copies(layout);
    default: return op_is(op, ELEMENTWISE) || is_access(op) || op->code == OP_MASK || op->code == OP_SCAN;
    }
}

// ---- Spreading

static void assign(Flood *f, Value *value, const Layout *layout) {
    if (!takes_layout(f, value) || value->layout) return;
    value->layout = layout;
    VEC_PUSH(scratch(f->s), &f->reached, value);
    const Op *owner = value->op ? value->op : value->region->owner;
    if (owner->code == OP_FOR)
        assign(f, value->op ? loop_argument(owner, value->index) : result(owner, value->index - 1), layout);
}

static void assign_derived(Flood *f, const Op *op, const Value *from, const Values *others) {
    VEC_EACH(it, others) {
        Layout layout;
        if (!takes_layout(f, *it) || (*it)->layout || !derive(op, from, from->layout, *it, &layout)) continue;
        assign(f, *it,
               layout_equal(&layout, from->layout) ? from->layout : layout_keep(f->s->kernel, layout));
    }
}

// The result that an operand becomes, or NULL.
static Value *passed_to(const Op *op, int i) {
    const Op *owner = op->code == OP_YIELD ? parent_op(op) : op;
    if (owner->code == OP_FOR) return i ? result(owner, i - 1) : NULL;
    if (op->code == OP_FINISH || (op->code == OP_YIELD && owner->code == OP_IF)) return result(owner, i);
    return op->code == OP_ISSUE && i == 2 ? result(op, 0) : NULL;
}

static void spread_backwards(Flood *f, const Value *value) {
    const Op *op = value->op;
    const Layout *layout = value->layout;
    int i = value->index;
    if (op->code == OP_FOR) {
        assign(f, *loop_next(op, i), layout);
        assign(f, *loop_initial(op, i), layout);
    } else if (op->code == OP_IF) {
        for (int arm = 0; arm < 2; arm++) assign(f, operand(op->regions[arm]->last, i), layout);
    } else if (op->code == OP_FINISH) {
        assign(f, operand(op, i), layout);
    } else {
        assign_derived(f, op, value, &op->operands);
        assign_derived(f, op, value, &op->results);
    }
}

static void spread(Flood *f) {
    for (; f->spread < f->reached.count; f->spread++) {
        const Value *value = f->reached.items[f->spread];
        if (value->op) spread_backwards(f, value);
        VEC_EACH(use, &value->uses) {
            Value *passed = passed_to(use->op, use->operand);
            if (passed) assign(f, passed, value->layout);
            assign_derived(f, use->op, value, &use->op->results);
            assign_derived(f, use->op, value, &use->op->operands);
        }
    }
}

// ---- Where layouts start

static Layout blocked(const Flood *f, Type type, int axis, int run) {
    int warp_size = f->s->target->warp_size;
    while (run > least_elements(type.element) &&
           (type.shape[axis] % run || type_elements(type) < (int64_t)run * warp_size * f->warps))
        run /= 2;
    return layout_blocked(type, axis, run, warp_size, f->warps);
}

static int widest_late_axis(Type type) {
    int axis = type.rank - 1;
    while (axis && type.shape[axis] == 1) axis--;
    return axis;
}

static Layout plain_layout(const Flood *f, Type type) {
    return blocked(f, type, widest_late_axis(type), PLAIN_RUN);
}

static Layout access_layout(const Flood *f, const Op *op) {
    Type type = access_type(op);
    if (op->at.width) // Each lane holds the indices of one run.
        return blocked(f, (Type){.rank = 1, .shape = {type.shape[0] / op->at.width}}, 0, 1);
    bool vectors = takes_vectors(f->s->target, op);
    int axis = access_contiguous_axis(op), run = vectors ? access_vector_elements(f->s->facts, op) : 1;
    // Each row of a gather costs a thread an address, so it holds few rows, even if it has no vectors.
    int64_t share = type_elements(type) / ((int64_t)f->warps * f->s->target->warp_size);
    while (axis >= 0 && access_gathers(op) && vectors && share > (int64_t)run * MAX_GATHERED_ROWS &&
           bytes_for(type.element, run) < SECTOR_BYTES / 2)
        run *= 2;
    if (op->code == OP_COPY && op->at.engine == ENGINE_ASYNC) run = access_possible_elements(op);
    if (op->code == OP_COPY && op->at.engine == ENGINE_ASYNC && f->s->target->async_chunk &&
        access_gathers(op)) {
        // A warp writes whole rows of one strip, in the order of its lanes.
        int strip = buffer_strip_elements(operand(view_of(op)->op, 0)->op);
        Layout layout = blocked(f, with_width(type, axis, strip), axis, run);
        layout_extend(&layout, LEVEL_REGISTER, axis, type.shape[axis] / strip);
        return layout;
    }
    if (op->at.transposed) return layout_transposing(type, axis, run, f->s->target->warp_size, f->warps);
    return blocked(f, type, axis < 0 ? widest_late_axis(type) : axis, run);
}

// The contiguous axis of what a get or put moves.
static int viewed_axis(const Op *op) {
    const Op *view = operand(op, 0)->op;
    return operand(view, 0)->op->at.axis ^ view->at.transposed;
}

static Layout get_layout(const Flood *f, const Op *get) {
    Type type = get->code == OP_GET ? result(get, 0)->type : operand(get, 1)->type;
    return blocked(f, type, viewed_axis(get), elements_in(type.element, VECTOR_BYTES));
}

static Layout operand_layout(const Flood *f, const Op *issue, int which) {
    return layout_operand(product_unit(f->s->target, issue), result(issue, 0)->layout, which,
                          operand(issue, 0)->type.shape[1]);
}

static bool accesses_tensor_memory(const Op *op) {
    return op->code == OP_SCALE ||
           ((op->code == OP_GET || op->code == OP_PUT) && in_tensor_memory(operand(op, 0)));
}

// The layout of the tile that an op reads from or writes to tensor memory.
static const Layout *tensor_memory_layout(const Flood *f, const Op *op) {
    const Value *view = operand(op, 0);
    Layout layout = layout_in_tensor_memory(product_unit(f->s->target, view->op), view->type, f->warps);
    return layout_keep(f->s->kernel, op->code == OP_SCALE ? layout_without(&layout, 1) : layout);
}

static void start_at_tensor_memory(Flood *f, const Ops *ops, bool gets) {
    VEC_EACH(it, ops)
        if (accesses_tensor_memory(*it) && ((*it)->code == OP_GET) == gets)
            assign(f, gets ? result(*it, 0) : operand(*it, 1), tensor_memory_layout(f, *it));
}

// An operand is replicated across warps, so a tile that it is sliced from is loaded replicated too.
static void start_at_operand(Flood *f, Value *value, Layout layout) {
    assign(f, value, layout_keep(f->s->kernel, layout));
    if (defined_by(value, OP_TRANSPOSE) && defined_by(operand(value->op, 0), OP_SLICE))
        start_at_operand(f, operand(value->op, 0), layout_transposed(&layout, inverse(value->op->at.axes)));
    const Op *slice = defined_by(value, OP_SLICE);
    if (!slice) return;
    Value *whole = operand(slice, 0), *source = whole;
    while (defined_by(source, OP_RESHAPE) || defined_by(source, OP_TRANSPOSE))
        source = operand(source->op, 0);
    if (!defined_by(source, OP_GET) && !defined_by(source, OP_LOAD)) return;
    start_at_operand(f, whole, layout_resized(&layout, slice->at.axis, whole->type.shape[slice->at.axis]));
}

// A product cannot change its layout before the finish that covers it.
static void hold_in_flight(Flood *f, const Value *value) {
    VEC_EACH(use, &value->uses) {
        Value *passed = passed_to(use->op, use->operand);
        if (!passed || passed->layout) continue;
        assign(f, passed, value->layout);
        if (passed->op->code == OP_FOR) hold_in_flight(f, loop_argument(passed->op, passed->index));
        if (passed->op->code != OP_FINISH) hold_in_flight(f, passed);
    }
}

static void start_at_products(Flood *f, const Ops *issues) {
    VEC_EACH(it, issues)
        if ((*it)->at.asynchronous) hold_in_flight(f, result(*it, 0));
    VEC_EACH(it, issues) {
        VEC_PUSH(scratch(f->s), &f->reached, result(*it, 0));
        assign(f, operand(*it, 2), result(*it, 0)->layout);
    }
    spread(f);
    VEC_EACH(it, issues) EACH_FACTOR(i, *it)
    if (is_tile(operand(*it, i))) start_at_operand(f, operand(*it, i), operand_layout(f, *it, i));
    spread(f);
}

typedef struct Seed {
    Value *value;
    const Op *access; // or get; or NULL
    int order;
} Seed;

// Sorts the largest tiles first, but a load before the tiles that it is unpacked into. On a tie, an access
// in a loop goes first, and then the one with the widest elements, since narrower ones stay coalesced in its
// layout.
static int compare_seeds(const void *x, const void *y) {
    const Seed *seeds[2] = {x, y};
    int64_t ranks[2];
    for (int i = 0; i < 2; i++) {
        const Op *access = seeds[i]->access;
        Type type = seeds[i]->value->type;
        int weight = !access ? 0
                     : access->code == OP_GET || access_contiguous_axis(access) < 0
                         ? 1
                         : 1 + element_bytes(access_type(access).element);
        if (weight > 1 && loop_around(access)) weight += VECTOR_BYTES;
        ranks[i] = 32 * type_elements(type) * (access ? MOST_UNPACKED : 1) + weight;
    }
    return ranks[0] != ranks[1] ? (ranks[0] < ranks[1]) - (ranks[0] > ranks[1])
                                : seeds[0]->order - seeds[1]->order;
}

static void start_elsewhere(Flood *f, const Region *body) {
    VEC(Seed) seeds = {0};
    EACH_OP_DEEP(op, body) {
        const Op *access = is_access(op) || op->code == OP_GET ? op : NULL;
        for (int i = 0; i < op->results.count + (access ? op->operands.count : 0); i++) {
            Value *value = i < op->results.count ? result(op, i) : operand(op, i - op->results.count);
            if (takes_layout(f, value) && !value->layout)
                VEC_PUSH(scratch(f->s), &seeds, (Seed){value, access, seeds.count});
        }
    }
    if (seeds.count) qsort(seeds.items, (size_t)seeds.count, sizeof(Seed), compare_seeds);
    VEC_EACH(seed, &seeds) {
        if (seed->value->layout) continue;
        Layout layout = !seed->access                  ? plain_layout(f, seed->value->type)
                        : seed->access->code == OP_GET ? get_layout(f, seed->access)
                                                       : access_layout(f, seed->access);
        assign(f, seed->value, layout_keep(f->s->kernel, layout));
        spread(f);
    }
}

// ---- Converting

static void fit_operands(Flood *f, Op *op);

static bool is_fixed_in(const Value *value, const Op *loop, int *budget) {
    if (!defined_inside(value, loop)) return true;
    const Op *op = value->op;
    if (!op || op->regions[0] || op_is(op, EFFECTS) || --*budget < 0) return false;
    VEC_EACH(input, &op->operands)
        if (!is_fixed_in(*input, loop, budget)) return false;
    return true;
}

static void move_out_of(const Value *value, Op *loop) {
    if (!defined_inside(value, loop)) return;
    VEC_EACH(input, &value->op->operands) move_out_of(*input, loop);
    op_move_before(value->op, loop);
}

// What a loop does not change is computed before it, if it would otherwise change layout on every trip.
static void leave_loops(const Value *value) {
    for (Op *loop;
         value->op && (loop = loop_around(value->op)) && is_fixed_in(value, loop, &(int){MAX_REMADE_OPS});)
        move_out_of(value, loop);
}

static Value *in_layout(Flood *f, Value *value, const Layout *layout) {
    if (value->layout && layout_equal(value->layout, layout)) return value;
    Kernel *kernel = f->s->kernel;
    Map *known = map_get_pointer(&f->converted, value);
    if (!known) map_put_pointer(scratch(f->s), &f->converted, value, known = NEW(scratch(f->s), Map));
    size_t key_bytes = offsetof(Layout, digits) + (size_t)layout->count * sizeof(Digit);
    Value *other = map_get(known, layout, key_bytes);
    if (other) return other;
    // A broadcast is made again too, so that only its source moves.
    Layout unmerged;
    bool repeats =
        repeated_tile(value) && layout_reshaped(layout, value->type, operand(value->op, 0)->type, &unmerged);
    bool remade = !value->layout || defined_by(value, OP_BROADCAST) || repeats;
    if (!remade) leave_loops(value);
    Builder b = value->op ? builder_after(kernel, value->op) : builder_before(kernel, value->region->first);
    other = remade ? result(clone_op(&b, value->op, &(Map){0}), 0) : build_unary(&b, OP_CONVERT, value);
    other->layout = layout_keep(kernel, *layout);
    if (repeats) other->op->operands.items[0] = in_layout(f, operand(other->op, 0), &unmerged);
    if (remade) fit_operands(f, other->op);
    map_put(scratch(f->s), known, layout, key_bytes, other);
    return other;
}

static void fit(Flood *f, Op *op, int i, const Layout *layout) {
    if (is_tile(operand(op, i))) op->operands.items[i] = in_layout(f, operand(op, i), layout);
}

static void fit_all(Flood *f, Op *op, const Layout *layout) {
    for (int i = 0; i < op->operands.count; i++) fit(f, op, i, layout);
}

static const Layout *first_layout(const Op *op) {
    for (int i = op->operands.count - 1; i >= 0; i--)
        if (operand(op, i)->layout) return operand(op, i)->layout;
    return NULL;
}

// The neighbouring bytes that one warp touches together. No cache merges the atomics of a thread.
static int64_t coalesced_bytes(const Flood *f, const Layout *layout, const Op *access) {
    int axis = access_contiguous_axis(access);
    int reach = takes_vectors(f->s->target, access) ? layout_run(layout, axis) : 1;
    for (int i = 0; i < layout->count; i++) {
        const Digit *digit = &layout->digits[i];
        if (digit->level == LEVEL_LANE && digit->axis == axis && digit->stride == reach)
            reach *= digit->extent;
    }
    return bytes_for(access_type(access).element, reach);
}

// Whether a layout coalesces well enough. A load needs only half a sector, since the cache has the other
// half. An addition takes a turn at each line that it touches.
static bool suits_access(const Flood *f, const Op *op, const Layout *layout, const Layout *own) {
    if (op->code == OP_COPY) return layout_equal(layout, own);
    if (op->code == OP_STORE &&
        !layout_holds_bytes(layout, access_contiguous_axis(op), access_type(op).element))
        return false;
    if (access_contiguous_axis(op) < 0 || layout_size(own, LEVEL_REGISTER) < PLAIN_RUN) return true;
    int enough = op->code == OP_LOAD ? SECTOR_BYTES / 2 : op->at.adds ? 2 * SECTOR_BYTES : SECTOR_BYTES;
    return coalesced_bytes(f, layout, op) >= min_of(coalesced_bytes(f, own, op), enough);
}

static void fit_access(Flood *f, Op *op) {
    if (!access_type(op).rank) return;
    Layout own = access_layout(f, op);
    const Layout *layout = op->results.count ? result(op, 0)->layout : first_layout(op);
    if (!layout || !suits_access(f, op, layout, &own)) layout = layout_keep(f->s->kernel, own);
    if (op->results.count) result(op, 0)->layout = layout;
    fit_all(f, op, layout);
}

// Whether one binary digit tells the two elements of each byte apart, which is all that reading them needs.
static bool finds_halves(const Layout *layout, int axis) {
    EACH_DIGIT(digit, layout)
        if (digit->axis == axis && digit->stride == 1) return digit->extent == 2;
    return true;
}

// A thread writes whole bytes of shared memory. In a spread buffer, only a blocked layout's offsets add up.
static void fit_packed_view(Flood *f, Op *op) {
    Value *tile = op->code == OP_GET ? result(op, 0) : operand(op, 1);
    const Layout *layout = tile->layout;
    bool suits =
        layout && (op->code == OP_GET ? finds_halves(layout, viewed_axis(op))
                                      : layout_holds_bytes(layout, viewed_axis(op), tile->type.element));
    if (!suits || operand(operand(op, 0)->op, 0)->op->at.spread)
        layout = layout_keep(f->s->kernel, get_layout(f, op));
    if (op->code == OP_GET) tile->layout = layout;
    fit_all(f, op, layout);
}

static void fit_reduction(Flood *f, Op *op) {
    Layout layout = first_layout(op) ? *first_layout(op) : plain_layout(f, operand(op, 0)->type);
    fit_all(f, op, &layout);
    VEC_EACH(value, &op->results)
        (*value)->layout = layout_keep(f->s->kernel, layout_without(&layout, op->at.axis));
}

static void fit_operands(Flood *f, Op *op) {
    bool takes_any = op->code == OP_RESHAPE || op->code == OP_SLICE || op->code == OP_CONCAT;
    const Value *made = op->results.count && is_tile(result(op, 0)) ? result(op, 0) : NULL;
    for (int i = 0; i < op->operands.count; i++) {
        const Value *x = operand(op, i), *passed = passed_to(op, i);
        Layout layout;
        if (!is_tile(x)) continue;
        if (passed)
            layout = *passed->layout;
        else if (op->code == OP_ISSUE)
            layout = operand_layout(f, op, i);
        else if (((takes_any || (op->code == OP_GATHER && !i)) && x->layout) || !made ||
                 !derive(op, made, made->layout, x, &layout))
            layout = x->layout ? *x->layout : plain_layout(f, x->type);
        fit(f, op, i, &layout);
    }
}

static void lay_out_role(Scheduler *s, const Op *role) {
    Region *body = role->regions[0];
    Flood f = {.s = s, .warps = role->at.warps};
    Ops ops = {0}, issues = ops_with(s->kernel, body, OP_ISSUE);
    EACH_OP_DEEP(op, body) {
        note_if_remade(&f, op);
        VEC_PUSH(scratch(s), &ops, op);
        // Only products keep their layouts. A loop or branch may have copied one from a product too early.
        for (int i = 0; i < op->results.count && op->code != OP_ISSUE; i++) {
            result(op, i)->layout = NULL;
            if (op->code == OP_FOR) loop_argument(op, i)->layout = NULL;
        }
    }
    ir_find_uses(s->kernel, body);
    start_at_tensor_memory(&f, &ops, true);
    start_at_products(&f, &issues);
    start_at_tensor_memory(&f, &ops, false);
    spread(&f);
    start_elsewhere(&f, body);
    VEC_EACH(it, &ops) {
        Op *op = *it;
        if (is_access(op))
            fit_access(&f, op);
        else if (accesses_tensor_memory(op) && op->code != OP_GET)
            fit_all(&f, op, tensor_memory_layout(&f, op));
        else if ((op->code == OP_GET || op->code == OP_PUT) &&
                 least_elements(operand(op, 0)->type.element) > 1)
            fit_packed_view(&f, op);
        else if (op->code == OP_REDUCE)
            fit_reduction(&f, op);
        else if (!op->results.count || !set_has(&f.remade, result(op, 0)))
            fit_operands(&f, op);
    }
}

void assign_layouts(Scheduler *s, Op *grid) {
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE) lay_out_role(s, op);
}
