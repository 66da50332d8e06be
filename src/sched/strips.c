// Cuts the work on tiles that no block's registers could hold into loops over strips.
//
// A large tile is not computed where it stands. Whatever needs it (a store, a reduction, a loop that carries
// it) becomes a loop, and each trip computes one strip from the ops behind the tile:
//
//     x = load X; store Y, x / sum(x)    ->    for s { total += sum(load X[s]) }
//                                              for s { store Y[s], load X[s] / total }
//
// A tile that cannot be computed again, or only at great cost, is stored once in a *home*: the block's part
// of a scratch tensor. A loop that only accumulates a tile runs once for each strip; any other tile that a
// loop carries alternates between two homes. Needs: a simplified kernel. Leaves: no large tile, unless it is
// printed.
#include "common.h"

#include "heddle/plan.h"

enum {
    STRIP_LANES = 8192,
    STRIP_DEPTH = 64,      // of a product
    MAX_REPEATED = 48,     // ops that are computed again rather than stored
    ROW_LANES = 16,        // keeps a home's rows aligned
    MAX_BLOCKS = 256,      // that have homes,
    HOMES_BYTES = 1 << 27, // and what they may take together, unless one cluster needs more
};

// A part of a tile. It may reach past the tile's end, where its lanes mean nothing.
typedef struct Window {
    Value *origin[MAX_RANK]; // i32, or NULL for 0
    int widths[MAX_RANK];
} Window;

typedef struct Home {
    Value *tensor; // has the tile's rank, and the blocks' parts along its first dimension
    int rows;      // of one part
    int parts;     // for each block
    Value *part;   // which of two holds the tile, or NULL
} Home;

typedef struct Cutter {
    Scheduler *s;
    Op *grid;
    int most_lanes; // of a tile that is not large
    int strip_lanes;
    Map written;
    Map costs; // from each tile that can be computed again to the ops that takes
    Map homes;
    VEC(Home) tensors;
    Value *block;
} Cutter;

typedef struct Key {
    const Value *tile;
    Window w;
} Key;

// Where strips are computed.
typedef struct Site {
    Cutter *c;
    Builder b;
    Map made; // by tile and window
} Site;

static bool is_large(const Cutter *c, const Value *value) {
    return is_tile(value) && type_lanes(value->type) > c->most_lanes;
}

static bool any_large(const Cutter *c, const Values *values) {
    VEC_EACH(value, values)
        if (is_large(c, *value)) return true;
    return false;
}

// ---- Windows

static Window whole(Type type) {
    Window w = {0};
    for (int axis = 0; axis < type.rank; axis++) w.widths[axis] = type.shape[axis];
    return w;
}

static Type seen_through(Type type, const Window *w) {
    for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = w->widths[axis];
    return type;
}

static bool is_whole(Type type, const Window *w) {
    for (int axis = 0; axis < type.rank; axis++)
        if (w->origin[axis] || w->widths[axis] != type.shape[axis]) return false;
    return true;
}

// Nearly square, which suits products and transposes alike.
static Window strip_for(const Cutter *c, Type type) {
    while (type_lanes(type) > c->strip_lanes) {
        int widest = 0;
        for (int axis = 1; axis < type.rank; axis++)
            if (type.shape[axis] > type.shape[widest]) widest = axis;
        type.shape[widest] = (int)next_power_of_two(type.shape[widest]) / 2;
    }
    return whole(type);
}

static Value *origin_of(Builder *b, const Window *w, int axis) {
    return w->origin[axis] ? w->origin[axis] : build_int(b, I32, 0);
}

static Value *moved(Builder *b, Value *index, Value *by) {
    return by ? build_binary(b, OP_ADD, build_cast(b, index, I64), build_cast(b, by, I64)) : index;
}

// Enters a loop that moves the window along an axis.
static Op *walk_axis(Site *site, Window *w, int axis, int width, bool reverse) {
    int64_t trips = ceil_div(width, w->widths[axis]);
    Op *loop = build_for(&site->b, build_int(&site->b, I32, trips));
    *site = (Site){.c = site->c, .b = builder_at_end(&site->b, loop->regions[0])};
    Value *trip = loop_trip(loop);
    if (reverse) trip = build_binary(&site->b, OP_SUB, build_int(&site->b, I32, trips - 1), trip);
    w->origin[axis] = build_span_op(&site->b, OP_STEP, build_int(&site->b, I32, 0), trip, w->widths[axis]);
    return loop;
}

// Enters loops over all axes but one, which may be -1.
static Site walk_strips(Cutter *c, Builder b, Type type, Window *w, int skipped) {
    Site site = {.c = c, .b = b};
    *w = strip_for(c, type);
    for (int axis = 0; axis < type.rank; axis++)
        if (axis != skipped && w->widths[axis] < type.shape[axis])
            walk_axis(&site, w, axis, type.shape[axis], false);
    return site;
}

// Fills the lanes of a strip that lie past its tile's `width`.
static Value *trimmed(Builder *b, Value *strip, const Window *w, int axis, int width, Value *fill) {
    if (!w->origin[axis]) return strip;
    strip =
        build_value(b, OP_MASK, strip->type, VALUES(strip, w->origin[axis], build_int(b, I32, width), fill));
    strip->op->at.axis = axis;
    return strip;
}

static Value *positions(Builder *b, Type strip, const Window *w, int axis) {
    Type line = {.element = I32, .rank = 1, .shape = {w->widths[axis]}}, turned = with_element(strip, I32);
    for (int other = 0; other < strip.rank; other++) turned.shape[other] = other == axis ? line.shape[0] : 1;
    Value *x = build_value(b, OP_IOTA, line, 0, NULL);
    x = build_binary(b, OP_ADD, x, build_splat(b, origin_of(b, w, axis), line));
    return build_value(b, OP_BROADCAST, with_element(strip, I32),
                       VALUES(build_value(b, OP_RESHAPE, turned, VALUES(x))));
}

// ---- Homes

static Value *strip_of(Site *site, Value *tile, Window w);
static Value *compute(Site *site, const Op *op, Window w);
static void cut_region(Cutter *c, Region *region);

static const Home *set_home(Cutter *c, const Value *tile, Home home) {
    Home *kept = arena_copy(scratch(c->s), &home, sizeof home);
    map_put_pointer(scratch(c->s), &c->homes, tile, kept);
    return kept;
}

// The tensor's first dimension is set once the number of blocks is known.
static Home new_home(Cutter *c, Type type, int parts) {
    Kernel *kernel = c->s->kernel;
    Builder b = builder_before(kernel, ancestor_in(kernel->body, c->grid));
    Value *dimensions[MAX_RANK];
    type.shape[type.rank - 1] = (int)round_up(type.shape[type.rank - 1], ROW_LANES);
    for (int d = 0; d < type.rank; d++) dimensions[d] = build_int(&b, I32, type.shape[d]);
    Home home = {add_workspace_tensor(&b, "strips", PARAM_SCRATCH, type.element, type.rank, dimensions),
                 type.shape[0], parts, NULL};
    home.tensor->op->at.aligned = true;
    VEC_PUSH(scratch(c->s), &c->tensors, home);
    return home;
}

static Value *first_row(const Cutter *c, Builder *b, const Home *home) {
    Value *part = build_with_int(b, OP_MUL, c->block, home->parts);
    if (home->part) part = build_binary(b, OP_ADD, part, home->part);
    return build_with_int(b, OP_MUL, part, home->rows);
}

// A load or store, still without its data, of a window of the lanes before the end of `type`.
static Op *visit_home(Site *site, Opcode code, const Home *home, Type type, const Window *w) {
    Builder *b = &site->b;
    Value *operands[1 + 2 * MAX_RANK] = {home->tensor}, *first = first_row(site->c, b, home);
    IntList axes = {.count = type.rank};
    for (int d = 0; d < type.rank; d++) {
        Value *index = origin_of(b, w, d), *end = build_int(b, I32, type.shape[d]);
        operands[1 + 2 * d] = d ? index : build_binary(b, OP_ADD, first, index);
        operands[2 + 2 * d] = d ? end : build_binary(b, OP_ADD, first, end);
        axes.items[d] = d;
    }
    Op *op = build_op(b, code, 1 + 2 * type.rank, operands);
    op->at.axes = axes;
    return op;
}

static void store_home(Site *site, const Home *home, Type type, const Window *w, Value *strip) {
    add_operand(site->b.kernel, visit_home(site, OP_STORE, home, type, w), strip);
}

// Stores a tile in the home of one that is `offset` wider along an axis, at that one's end.
static void fill_home(Cutter *c, Builder b, const Home *home, Value *tile, int axis, int offset) {
    Window w = whole(tile->type);
    Site site = is_large(c, tile) ? walk_strips(c, b, tile->type, &w, -1) : (Site){.c = c, .b = b};
    bool has_source = !is_large(c, tile) || set_has(&c->costs, tile) || set_has(&c->homes, tile);
    Value *strip = has_source ? strip_of(&site, tile, w) : compute(&site, tile->op, w);
    Type type = tile->type;
    type.shape[axis] += offset;
    if (offset) w.origin[axis] = build_with_int(&site.b, OP_ADD, origin_of(&site.b, &w, axis), offset);
    store_home(&site, home, type, &w, strip);
}

static const Home *home_of(Cutter *c, Value *tile) {
    const Home *known = map_get_pointer(&c->homes, tile);
    if (known) return known;
    Kernel *kernel = c->s->kernel;
    Builder b = tile->op ? builder_after(kernel, tile->op) : builder_before(kernel, tile->region->first);
    Home home = new_home(c, tile->type, 1);
    const Op *concat = is_large(c, tile) ? defined_by(tile, OP_CONCAT) : NULL;
    for (int i = 0, offset = 0; concat && i < concat->operands.count; i++) {
        fill_home(c, b, &home, resolved(operand(concat, i)), concat->at.axis, offset);
        offset += operand(concat, i)->type.shape[concat->at.axis];
    }
    if (!concat) fill_home(c, b, &home, tile, 0, 0);
    return set_home(c, tile, home);
}

// ---- One strip of one op

static bool is_read_only(const Cutter *c, const Op *access) {
    const Param *param = &c->s->kernel->params.items[access_tensor(access)->at.param];
    return param->kind == PARAM_TENSOR && param->access == ACCESS_IN;
}

// `operands` are the op's own, with strips for tiles.
static Op *build_access(Site *site, const Op *op, const Window *w, Value **operands) {
    Builder *b = &site->b;
    Type type = access_type(op);
    bool stays_inside = !is_read_only(site->c, op);
    for (int d = 0; d < access_rank(op); d++) {
        Value **index = &operands[1 + 2 * d], **end = index + 1;
        int axis = op->at.axes.items[d];
        for (int a = 0; stays_inside && is_tile(*index) && a < type.rank; a++)
            *index = trimmed(b, *index, w, a, type.shape[a], build_int(b, (*index)->type.element, -1));
        if (axis < 0 || !w->origin[axis]) continue;
        if (stays_inside)
            *end = build_binary(b, OP_MIN, build_cast(b, *end, I64),
                                moved(b, *index, build_int(b, I32, type.shape[axis])));
        *index = moved(b, *index, w->origin[axis]);
    }
    Op *access = build_op(b, op->code, op->operands.count, operands);
    access->at = op->at;
    if (op->results.count) add_result(b->kernel, access, seen_through(type, w));
    return access;
}

static Value **strips_of(Site *site, const Values *values, const Window *w) {
    Value **strips = NEW_ARRAY(scratch(site->c->s), Value *, values->count + 1);
    for (int i = 0; i < values->count; i++) strips[i] = strip_of(site, values->items[i], *w);
    return strips;
}

// The operand's window, if the reshape only adds or drops axes of width 1.
static bool reshape_window(const Op *op, const Window *w, Window *out) {
    Type from = operand(op, 0)->type, to = result(op, 0)->type;
    *out = whole(from);
    for (int axis = 0, source = 0; axis < to.rank; axis++) {
        if (to.shape[axis] == 1) continue;
        while (from.shape[source] == 1) source++;
        if (from.shape[source] != to.shape[axis]) return false;
        out->origin[source] = w->origin[axis];
        out->widths[source++] = w->widths[axis];
    }
    return true;
}

// Any other reshape gathers from its operand's home.
static Value *gather_reshaped(Site *site, const Op *op, const Window *w) {
    Builder *b = &site->b;
    Type from = operand(op, 0)->type, to = result(op, 0)->type, strip = seen_through(to, w),
         indices = with_element(strip, I32);
    const Home *home = home_of(site->c, resolved(operand(op, 0)));
    Value *lane = positions(b, strip, w, 0), *operands[1 + 2 * MAX_RANK] = {home->tensor};
    for (int axis = 1; axis < to.rank; axis++) {
        lane = build_binary(b, OP_MUL, lane, build_splat(b, build_int(b, I32, to.shape[axis]), indices));
        lane = build_binary(b, OP_ADD, lane, positions(b, strip, w, axis));
    }
    IntList axes = {.count = from.rank};
    for (int d = from.rank - 1; d >= 0; d--) {
        Value *width = build_splat(b, build_int(b, I32, from.shape[d]), indices);
        operands[1 + 2 * d] = build_binary(b, OP_MOD, lane, width);
        operands[2 + 2 * d] = build_int(b, I32, INT32_MAX);
        lane = build_binary(b, OP_DIV, lane, width);
        axes.items[d] = -1;
    }
    operands[1] = build_binary(b, OP_ADD, operands[1], build_splat(b, first_row(site->c, b, home), indices));
    Value *gathered = build_value(b, OP_LOAD, strip, 1 + 2 * from.rank, operands);
    gathered->op->at.axes = axes;
    return gathered;
}

static Value *multiply_strips(Site *site, const Op *dot, const Window *w) {
    Kernel *kernel = site->b.kernel;
    int depth = operand(dot, 0)->type.shape[1];
    Value *sum = strip_of(site, operand(dot, 2), *w), *factors[2];
    Window k = {.widths = {(int)min_of(depth, STRIP_DEPTH)}};
    Site inner = *site;
    Op *loop = depth > STRIP_DEPTH ? walk_axis(&inner, &k, 0, depth, false) : NULL;
    if (loop) sum = loop_argument(loop, loop_carry(kernel, loop, sum));
    for (int i = 0; i < 2; i++) {
        Window part = *w;
        part.origin[!i] = k.origin[0];
        part.widths[!i] = k.widths[0];
        factors[i] = strip_of(loop ? &inner : site, operand(dot, i), part);
        if (depth % k.widths[0])
            factors[i] = trimmed(&inner.b, factors[i], &part, !i, depth,
                                 build_bits(&inner.b, factors[i]->type.element, 0));
    }
    sum = build_value(&inner.b, OP_DOT, sum->type, VALUES(factors[0], factors[1], sum));
    if (!loop) return sum;
    *loop_next(loop, 0) = sum;
    return result(loop, 0);
}

static void set_cost(Cutter *c, const Value *tile, int cost) {
    map_put_pointer(scratch(c->s), &c->costs, tile, arena_copy(scratch(c->s), &cost, sizeof cost));
}

// Whether a loop does nothing but update one large tile, lane by lane. It can then run once for each strip.
static bool only_accumulates(const Cutter *c, const Op *loop) {
    if (loop->code != OP_FOR || loop->results.count != 1 || !is_large(c, result(loop, 0))) return false;
    EACH_OP_DEEP(op, loop->regions[0])
        if (is_effect(op) || (op->code == OP_LOAD && set_has(&c->written, operand(op, 0)))) return false;
    const Value *sums = loop_argument(loop, 0);
    for (int links = 0; sums->uses.count == 1 && links < MAX_REPEATED; links++) {
        Use use = sums->uses.items[0];
        if (use.op->parent != loop->regions[0]) return false;
        if (use.op->code == OP_YIELD) return true;
        bool adds = use.op->code == OP_DOT && use.operand == 2;
        if (!adds && !op_is(use.op, ELEMENTWISE) && !only_accumulates(c, use.op)) return false;
        sums = result(use.op, 0);
    }
    return false;
}

static Value *accumulate_strip(Site *site, const Op *original, const Window *w) {
    Cutter *c = site->c;
    Value *initial = strip_of(site, *loop_initial(original, 0), *w);
    Op *loop = clone_op(&site->b, original, &(Map){0});
    Region *body = loop->regions[0];
    ir_resolve(body);
    ir_find_uses(site->b.kernel, body);
    for (const Value *sums = loop_argument(loop, 0); sums != *loop_next(loop, 0);)
        set_cost(c, sums = result(sums->uses.items[0].op, 0), 1);
    Site inner = {.c = c, .b = builder_at_end(&site->b, body)};
    Key key = {loop_argument(loop, 0), *w};
    Value *next = *loop_next(loop, 0);
    int carried = loop_carry(site->b.kernel, loop, initial);
    map_put(scratch(c->s), &inner.made, &key, sizeof key, loop_argument(loop, carried));
    cut_region(c, body);
    *loop_next(loop, carried) = strip_of(&inner, next, *w);
    return result(loop, carried);
}

static Value *compute(Site *site, const Op *op, Window w) {
    Builder *b = &site->b;
    Type type = seen_through(result(op, 0)->type, &w);
    Window from = w;
    switch (op->code) {
    case OP_IOTA: return positions(b, type, &w, 0);
    case OP_DOT: return multiply_strips(site, op, &w);
    case OP_FOR: return accumulate_strip(site, op, &w);
    case OP_SLICE:
        from.origin[op->at.axis] = build_with_int(b, OP_ADD, origin_of(b, &w, op->at.axis), op->at.offset);
        return strip_of(site, operand(op, 0), from);
    case OP_RESHAPE:
        if (!reshape_window(op, &w, &from)) return gather_reshaped(site, op, &w);
        break;
    case OP_TRANSPOSE:
        for (int axis = 0; axis < type.rank; axis++) {
            from.origin[op->at.axes.items[axis]] = w.origin[axis];
            from.widths[op->at.axes.items[axis]] = w.widths[axis];
        }
        break;
    case OP_BROADCAST:
        for (int axis = 0; axis < type.rank; axis++) {
            if (operand(op, 0)->type.shape[axis] != 1) continue;
            from.origin[axis] = NULL;
            from.widths[axis] = 1;
        }
        break;
    default: break;
    }
    Value **operands = strips_of(site, &op->operands, &from);
    if (is_access(op)) return result(build_access(site, op, &w, operands), 0);
    if (op->code == OP_MASK) operands[1] = moved(b, operands[1], w.origin[op->at.axis]);
    Value *strip = build_value(b, op->code, type, op->operands.count, operands);
    strip->op->at = op->at;
    return strip;
}

static Value *strip_of(Site *site, Value *tile, Window w) {
    Cutter *c = site->c;
    tile = resolved(tile);
    if (!is_tile(tile) || (!is_large(c, tile) && is_whole(tile->type, &w))) return tile;
    Key key = {tile, w};
    Value *strip = map_get(&site->made, &key, sizeof key);
    if (strip) return strip;
    Loc loc = site->b.loc;
    if (set_has(&c->costs, tile)) {
        site->b.loc = tile->op->loc;
        strip = compute(site, tile->op, w);
    } else {
        Op *load = visit_home(site, OP_LOAD, home_of(c, tile), tile->type, &w);
        strip = add_result(site->b.kernel, load, seen_through(tile->type, &w));
    }
    site->b.loc = loc;
    map_put(scratch(c->s), &site->made, &key, sizeof key, strip);
    return strip;
}

// ---- Which tiles are computed again

static bool can_repeat(const Cutter *c, const Op *op) {
    bool large = is_large(c, result(op, 0));
    switch (op->code) {
    case OP_LOAD: return !set_has(&c->written, operand(op, 0));
    case OP_RESHAPE: return large || reshape_window(op, &(Window){0}, &(Window){0});
    case OP_FOR:
    case OP_DOT: return large;
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_MASK: return true;
    default: return op_is(op, ELEMENTWISE);
    }
}

// Whether each of the tile's lanes is asked for just once.
static bool is_needed_once(const Value *tile) {
    if (tile->uses.count != 1) return false;
    Use use = tile->uses.items[0];
    bool spreads = use.op->code == OP_BROADCAST || (use.op->code == OP_DOT && use.operand < 2);
    return !spreads && use.op->parent == tile->op->parent;
}

static void place_tile(Cutter *c, const Op *op) {
    Value *tile = result(op, 0);
    int cost = op->code == OP_DOT || op->code == OP_FOR ? MAX_REPEATED + 1 : 1;
    for (int i = 0; i < op->operands.count; i++) {
        const int *part = map_get_pointer(&c->costs, operand(op, i));
        if (part && (!i || operand(op, i) != operand(op, i - 1))) cost += *part;
    }
    bool cheap = cost <= MAX_REPEATED ||
                 (is_large(c, tile) && is_needed_once(tile) && cost <= MAX_REPEATED * MAX_REPEATED);
    if (cheap && can_repeat(c, op))
        set_cost(c, tile, cost);
    else if (is_large(c, tile))
        home_of(c, tile);
}

// ---- The ops that need whole tiles

// A reduction or scan like `op`, of these tiles. Its results replace them.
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

// The total of the strips so far joins each strip, or that strip's total, as one more lane.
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
        const Home *home = set_home(c, out, new_home(c, out->type, 1));
        if (scans)
            store_home(&site, home, out->type, &w, build_slice(b, tiles[i], axis, !reverse, w.widths[axis]));
        else
            store_home(&outer, home, out->type, &total, result(loop, i));
        if (is_large(c, out)) continue;
        Site after = {.c = c, .b = builder_before(kernel, op)};
        Window all = whole(out->type);
        ir_replace(out, add_result(kernel, visit_home(&after, OP_LOAD, home, out->type, &all), out->type));
        set_home(c, resolved(out), *home);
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
            store_home(&site, set_home(c, result(op, 0), new_home(c, type, 1)), type, &w, result(access, 0));
    }
    op_remove(op);
}

// The loop carries which of its two homes holds the tile.
static void enter_control(Cutter *c, Op *op) {
    Builder b = builder_before(c->s->kernel, op);
    for (int i = 0, count = op->results.count; i < count; i++) {
        if (!is_large(c, result(op, i))) continue;
        Home home = new_home(c, result(op, i)->type, op->code == OP_FOR ? 2 : 1);
        if (op->code == OP_FOR) {
            fill_home(c, b, &home, *loop_initial(op, i), 0, 0);
            int part = loop_carry(b.kernel, op, build_int(&b, I32, 0));
            Builder top = builder_before(b.kernel, op->regions[0]->first);
            home.part = loop_argument(op, part);
            *loop_next(op, part) = build_with_int(&top, OP_XOR, home.part, 1);
            set_home(c, loop_argument(op, i), home);
            home.part = result(op, part);
        }
        set_home(c, result(op, i), home);
    }
}

static void leave_control(Cutter *c, Op *yield) {
    const Op *op = parent_op(yield);
    bool loops = op->code == OP_FOR;
    for (int i = 0; i < op->results.count; i++) {
        if (!is_large(c, result(op, i))) continue;
        Home home = *home_of(c, result(op, i));
        if (loops) home.part = *loop_next(op, home.part->index);
        fill_home(c, builder_before(c->s->kernel, yield), &home, operand(yield, i + loops), 0, 0);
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
        VEC_EACH(value, &op->operands) *value = strip_of(&here, *value, whole((*value)->type));
    } else if (takes_large && is_effect(op)) {
        cut_effect(c, op);
    } else if (takes_large && !any_large(c, &op->results)) {
        ir_replace(result(op, 0), compute(&here, op, whole(result(op, 0)->type)));
    } else if (op->results.count == 1 && is_tile(result(op, 0))) {
        place_tile(c, op);
    }
}

// An op that has a cost already is a link in an accumulation.
static void cut_region(Cutter *c, Region *region) {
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

// Gives homes to as many blocks as the budget allows, and as the launcher knows to have an iteration.
static void size_homes(Cutter *c, int cluster) {
    Kernel *kernel = c->s->kernel;
    int64_t bytes = 0;
    VEC_EACH(home, &c->tensors) {
        int64_t size = (int64_t)home->parts * element_bytes(home->tensor->type.element), width;
        VEC_EACH(dimension, &home->tensor->op->operands) size *= constant_int(*dimension, &width) ? width : 1;
        bytes += size;
    }
    int most = (int)max_of(min_of(HOMES_BYTES / bytes, MAX_BLOCKS), cluster);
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
    VEC_EACH(home, &c->tensors)
        home->tensor->op->operands.items[0] =
            build_with_int(&b, OP_MUL, build_cast(&b, blocks, I32), (int64_t)home->parts * home->rows);
    // A block's next iteration has the same homes.
    b = builder_before(kernel, range->regions[0]->first);
    build_op(&b, OP_SYNC, 0, NULL)->at.global = true;
}

void cut_strips(Scheduler *s, Op *grid) {
    Cutter c = {.s = s, .grid = grid, .written = tensors_written(s, grid)};
    // An accumulator may fill most of the registers, or lie in memory of its own.
    bool multiplies = contains(grid, OP_DOT);
    c.most_lanes = s->target->register_file / 4 * (!multiplies ? 2 : s->target->tensor_columns ? 4 : 3);
    c.strip_lanes = multiplies ? 2 * STRIP_LANES : STRIP_LANES;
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
    if (c.tensors.count) size_homes(&c, cluster);
    diag_remark(s->kernel->cx, large->loc,
                "this grid works in strips%s%s: %s has registers for tiles of at most %d lanes",
                c.tensors.count ? ", through the workspace" : "",
                asyncs.count ? ", with its tasks in program order" : "", s->target->name, c.most_lanes);
}
