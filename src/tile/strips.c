// Cuts the work on tiles that no block's registers could hold into loops over strips.
//
// A large tile is not computed where it stands. Whatever needs it (a store, a reduction, a loop that carries
// it) becomes a loop, and each trip computes one strip from the ops behind the tile:
//
//     x = load X; store Y, x / sum(x)    ->    for s { total += sum(load X[s]) }
//                                              for s { store Y[s], load X[s] / total }
//
// A tile that cannot be recomputed, or only at great cost, is stored once in a *spill buffer*: the block's
// part of a scratch tensor. A loop that only accumulates a tile runs once for each strip; any other tile that
// a loop carries alternates between two spill buffers.
// Needs: a simplified kernel. Leaves: no large tile, unless it is printed.
#include "strips.h"

#include "heddle/plan.h"

enum {
    STRIP_ELEMENTS = 8192,
    MAX_BLOCKS = 256,      // the most blocks that have spill buffers
    SPILL_BYTES = 1 << 27, // the budget for all of them, unless one cluster needs more
};

static bool any_large(const Cutter *c, const Values *values) {
    VEC_EACH(value, values)
        if (is_large(c, *value)) return true;
    return false;
}

// ---- The ops that need whole tiles

// Builds a reduction or scan like `op` of these tiles, and replaces them by its results.
static void combine(Site *site, const Op *op, Value **tiles) {
    Op *copy = clone_op(&site->b, op, &(Map){0});
    for (int i = 0; i < op->results.count; i++) {
        copy->operands.items[i] = tiles[i];
        Type type = tiles[i]->type;
        if (op->code == OP_REDUCE) type.shape[op->at.axis] = 1;
        tiles[i] = result(copy, i);
        tiles[i]->type = type;
    }
}

// Reduces or scans strip by strip. The running total joins each strip, or its total, as one more element.
static void cut_combination(Cutter *c, Op *op) {
    Kernel *kernel = c->s->kernel;
    int axis = op->at.axis, count = op->results.count;
    Type type = operand(op, 0)->type;
    bool scans = op->code == OP_SCAN, reverse = op->at.reverse;
    Window w;
    Site outer = walk_strips(c, builder_before(kernel, op), type, &w, axis), site = outer;
    Window total = w;
    total.widths[axis] = 1;
    Op *loop = walk_axis(&site, &w, axis, type.shape[axis], reverse);
    Builder before = builder_before(kernel, loop), *b = &site.b;
    Value **tiles = strips_of(&site, &op->operands, &w);
    for (int i = 0; i < count; i++) {
        Value *identity = operand(op, count + i);
        loop_carry(kernel, loop, build_splat(&before, identity, seen_through(tiles[i]->type, &total)));
        tiles[i] = trimmed(b, tiles[i], &w, axis, type.shape[axis], identity);
    }
    if (!scans) combine(&site, op, tiles);
    for (int i = 0; i < count; i++)
        tiles[i] = reverse ? build_concat(b, tiles[i], loop_argument(loop, i), axis)
                           : build_concat(b, loop_argument(loop, i), tiles[i], axis);
    combine(&site, op, tiles);
    for (int i = 0; i < count; i++) {
        Value *out = result(op, i);
        *loop_next(loop, i) =
            scans ? build_slice(b, tiles[i], axis, reverse ? 0 : w.widths[axis], 1) : tiles[i];
        if (!out->uses.count) continue;
        if (!scans && is_whole(out->type, &total)) {
            ir_replace(out, result(loop, i));
            continue;
        }
        const SpillBuffer *spill = set_spill(c, out, new_spill(c, out->type, 1));
        if (scans)
            store_spill(&site, spill, out->type, &w,
                        build_slice(b, tiles[i], axis, !reverse, w.widths[axis]));
        else
            store_spill(&outer, spill, out->type, &total, result(loop, i));
        if (is_large(c, out)) continue;
        Site after = {.c = c, .b = builder_before(kernel, op)};
        Window all = whole_window(out->type);
        ir_replace(out, load_spill(&after, spill, out->type, &all));
        set_spill(c, resolved(out), *spill);
    }
}

static void cut_effect(Cutter *c, Op *op) {
    Type type = op->code == OP_ASSERT ? operand(op, 0)->type : access_type(op);
    Window w;
    Site site = walk_strips(c, builder_before(c->s->kernel, op), type, &w, -1);
    Value **operands = strips_of(&site, &op->operands, &w);
    if (op->code == OP_ASSERT) {
        for (int axis = 0; axis < type.rank; axis++)
            operands[0] =
                trimmed(&site.b, operands[0], &w, axis, type.shape[axis], build_bits(&site.b, BOOL, true));
        build_op(&site.b, OP_ASSERT, 1, operands)->at = op->at;
    } else {
        Op *access = build_access(&site, op, &w, operands);
        if (op->results.count && result(op, 0)->uses.count)
            store_spill(&site, set_spill(c, result(op, 0), new_spill(c, type, 1)), type, &w,
                        result(access, 0));
    }
    op_remove(op);
}

// Gives spill buffers to an op's large results. A loop has two for each, and carries which is current.
static void enter_control(Cutter *c, Op *op) {
    Builder b = builder_before(c->s->kernel, op);
    for (int i = 0, count = op->results.count; i < count; i++) {
        if (!is_large(c, result(op, i))) continue;
        SpillBuffer spill = new_spill(c, result(op, i)->type, op->code == OP_FOR ? 2 : 1);
        if (op->code == OP_FOR) {
            fill_spill(c, b, &spill, *loop_initial(op, i), 0, 0);
            int part = loop_carry(b.kernel, op, build_int(&b, I32, 0));
            Builder top = builder_before(b.kernel, op->regions[0]->first);
            spill.part = loop_argument(op, part);
            *loop_next(op, part) = build_with_int(&top, OP_XOR, spill.part, 1);
            set_spill(c, loop_argument(op, i), spill);
            spill.part = result(op, part);
        }
        set_spill(c, result(op, i), spill);
    }
}

static void leave_control(Cutter *c, Op *yield) {
    const Op *op = parent_op(yield);
    bool loops = op->code == OP_FOR;
    for (int i = 0; i < op->results.count; i++) {
        if (!is_large(c, result(op, i))) continue;
        SpillBuffer spill = *spill_of(c, result(op, i));
        if (loops) spill.part = *loop_next(op, spill.part->index);
        fill_spill(c, builder_before(c->s->kernel, yield), &spill, operand(yield, i + loops), 0, 0);
    }
}

static void cut_op(Cutter *c, Op *op) {
    Site here = {.c = c, .b = builder_before(c->s->kernel, op)};
    VEC_EACH(value, &op->operands) *value = resolved(*value);
    bool takes_large = any_large(c, &op->operands);
    if (only_accumulates(c, op)) {
        place_tile(c, op);
    } else if (op->code == OP_FOR || op->code == OP_IF) {
        enter_control(c, op);
        for (int r = 0; r < op_table[op->code].regions; r++) {
            cut_region(c, op->regions[r]);
            leave_control(c, op->regions[r]->last);
        }
    } else if (takes_large && op->regions[0]) {
        cut_combination(c, op);
    } else if (takes_large && op->code == OP_PRINT) {
        VEC_EACH(value, &op->operands) *value = strip_of(&here, *value, whole_window((*value)->type));
    } else if (takes_large && is_effect(op)) {
        cut_effect(c, op);
    } else if (takes_large && !any_large(c, &op->results)) {
        ir_replace(result(op, 0), compute_strip(&here, op, whole_window(result(op, 0)->type)));
    } else if (op->results.count == 1 && is_tile(result(op, 0))) {
        place_tile(c, op);
    }
}

// An op that already has a cost is part of an accumulation, and is skipped.
void cut_region(Cutter *c, Region *region) {
    Ops ops = {0};
    for (Op *op = region->first; op != region->last; op = op->next) VEC_PUSH(scratch(c->s), &ops, op);
    VEC_EACH(op, &ops)
        if (!(*op)->results.count || !set_has(&c->costs, result(*op, 0))) cut_op(c, *op);
}

// ---- The blocks

static int hinted_cluster(const Kernel *kernel) {
    int cluster = 1;
    EACH_OP_DEEP(op, kernel->body) cluster = (int)max_of(cluster, op->at.cluster);
    return cluster;
}

// Sizes the spill buffers for as many blocks as the budget allows and the grid has iterations for.
static void size_spills(Cutter *c, int cluster) {
    Kernel *kernel = c->s->kernel;
    int64_t bytes = 0;
    VEC_EACH(spill, &c->tensors) {
        int64_t size = (int64_t)spill->parts * element_bytes(spill->tensor->type.element), width;
        VEC_EACH(dimension, &spill->tensor->op->operands)
            size *= constant_int(*dimension, &width) ? width : 1;
        bytes += size;
    }
    int most = (int)max_of(min_of(SPILL_BYTES / bytes, MAX_BLOCKS), cluster);
    c->s->most_blocks = c->s->most_blocks ? (int)min_of(c->s->most_blocks, most) : most;
    Builder b = builder_before(kernel, c->tensors.items[0].tensor->op);
    Value *blocks = build_int(&b, I64, 1);
    Op *range = c->grid;
    for (Op *inner; (inner = inner_range(range->regions[0])); range = inner) {
        Value *count = operand(inner, 0);
        bool known = region_of(count) == kernel->body && is_host_value(count);
        count = known ? build_cast(&b, build_cast(&b, count, U32), I64) : build_int(&b, I64, most);
        blocks = build_with_int(&b, OP_MIN, build_binary(&b, OP_MUL, blocks, count), most);
    }
    VEC_EACH(spill, &c->tensors)
        spill->tensor->op->operands.items[0] =
            build_with_int(&b, OP_MUL, build_cast(&b, blocks, I32), (int64_t)spill->parts * spill->rows);
    // A block's next iteration reuses its spill buffers, so it starts with a barrier.
    b = builder_before(kernel, range->regions[0]->first);
    build_op(&b, OP_SYNC, 0, NULL)->at.global = true;
}

void cut_strips(Scheduler *s, Op *grid) {
    Cutter c = {.s = s, .grid = grid, .written = tensors_written(scratch(s), grid)};
    bool multiplies = c.multiplies = contains(grid, OP_DOT);
    c.strip_elements = multiplies ? 2 * STRIP_ELEMENTS : STRIP_ELEMENTS;
    Region *body = grid->regions[0];
    const Op *large = NULL;
    EACH_OP_DEEP(op, body)
        if (!large && any_large(&c, &op->results)) large = op;
    if (!large) return;
    Ops asyncs = ops_with(s->kernel, body, OP_ASYNC);
    VEC_EACH(async, &asyncs) inline_region(*async);
    ir_resolve(body);
    ir_find_uses(s->kernel, body);
    int cluster = hinted_cluster(s->kernel);
    Builder b = builder_before(s->kernel, body->first);
    c.block = build_with_int(&b, OP_MUL, build_value(&b, OP_CLUSTER_ID, scalar_type(I32), 0, NULL), cluster);
    c.block = build_binary(&b, OP_ADD, c.block, build_value(&b, OP_CLUSTER_RANK, scalar_type(I32), 0, NULL));
    c.block = build_trip(&b, c.block, build_int(&b, I32, MAX_BLOCKS));
    cut_region(&c, body);
    if (c.tensors.count) size_spills(&c, cluster);
    diag_remark(s->kernel->cx, large->loc,
                "this grid works in strips%s%s: %s has registers for tiles of at most %d elements",
                c.tensors.count ? ", through the workspace" : "",
                asyncs.count ? ", with its tasks in program order" : "", s->target->name,
                most_tile_elements(s->target, multiplies));
}
