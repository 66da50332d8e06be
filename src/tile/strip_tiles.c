// Produces one strip of a large tile, by recomputing it or by loading it from the tile's spill buffer.
#include "strips.h"

enum {
    STRIP_DEPTH = 64,  // along K, of each step of a product
    MAX_REPEATED = 48, // the most ops that are recomputed to avoid a spill
    ROW_ELEMENTS = 16, // keeps a spill buffer's rows aligned
};

// ---- Walking over strips

// Chooses a strip that is nearly square, which suits products and transposes alike.
static Window strip_for(const Cutter *c, Type type) {
    while (type_elements(type) > c->strip_elements) {
        int widest = 0;
        for (int axis = 1; axis < type.rank; axis++)
            if (type.shape[axis] > type.shape[widest]) widest = axis;
        type.shape[widest] = (int)next_power_of_two(type.shape[widest]) / 2;
    }
    return whole_window(type);
}

Op *walk_axis(Site *site, Window *w, int axis, int width, bool reverse) {
    int64_t trips = ceil_div(width, w->widths[axis]);
    Op *loop = build_for(&site->b, build_int(&site->b, I32, trips));
    *site = (Site){.c = site->c, .b = builder_at_end(&site->b, loop->regions[0])};
    Value *trip = loop_trip(loop);
    if (reverse) trip = build_binary(&site->b, OP_SUB, build_int(&site->b, I32, trips - 1), trip);
    w->origin[axis] = build_span_op(&site->b, OP_STEP, build_int(&site->b, I32, 0), trip, w->widths[axis]);
    return loop;
}

Site walk_strips(Cutter *c, Builder b, Type type, Window *w, int skipped) {
    Site site = {.c = c, .b = b};
    *w = strip_for(c, type);
    for (int axis = 0; axis < type.rank; axis++)
        if (axis != skipped && w->widths[axis] < type.shape[axis])
            walk_axis(&site, w, axis, type.shape[axis], false);
    return site;
}

Value *trimmed(Builder *b, Value *strip, const Window *w, int axis, int width, Value *fill) {
    if (!w->origin[axis]) return strip;
    strip =
        build_value(b, OP_MASK, strip->type, VALUES(strip, w->origin[axis], build_int(b, I32, width), fill));
    strip->op->at.axis = axis;
    return strip;
}

// ---- Spill buffers

const SpillBuffer *set_spill(Cutter *c, const Value *tile, SpillBuffer spill) {
    SpillBuffer *kept = arena_copy(scratch(c->s), &spill, sizeof spill);
    map_put_pointer(scratch(c->s), &c->spills, tile, kept);
    return kept;
}

SpillBuffer new_spill(Cutter *c, Type type, int parts) {
    Kernel *kernel = c->s->kernel;
    Builder b = builder_before(kernel, ancestor_in(kernel->body, c->grid));
    Value *dimensions[MAX_RANK];
    type.shape[type.rank - 1] = (int)round_up(type.shape[type.rank - 1], ROW_ELEMENTS);
    for (int d = 0; d < type.rank; d++) dimensions[d] = build_int(&b, I32, type.shape[d]);
    SpillBuffer spill = {add_workspace_tensor(&b, "strips", PARAM_SCRATCH, own_byte_element(type.element),
                                              type.rank, dimensions),
                         type.shape[0], parts, NULL};
    spill.tensor->op->at.aligned = true;
    VEC_PUSH(scratch(c->s), &c->tensors, spill);
    return spill;
}

static Value *first_row(const Cutter *c, Builder *b, const SpillBuffer *spill) {
    Value *part = build_with_int(b, OP_MUL, c->block, spill->parts);
    if (spill->part) part = build_binary(b, OP_ADD, part, spill->part);
    return build_with_int(b, OP_MUL, part, spill->rows);
}

static Op *access_spill(Site *site, Opcode code, const SpillBuffer *spill, Type type, const Window *w) {
    Builder *b = &site->b;
    Value *operands[1 + 2 * MAX_RANK] = {spill->tensor}, *first = first_row(site->c, b, spill);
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

void store_spill(Site *site, const SpillBuffer *spill, Type type, const Window *w, Value *strip) {
    strip = build_own_bytes(&site->b, strip);
    add_operand(site->b.kernel, access_spill(site, OP_STORE, spill, type, w), strip);
}

Value *load_spill(Site *site, const SpillBuffer *spill, Type type, const Window *w) {
    Type strip = with_element(seen_through(type, w), spill->tensor->type.element);
    Value *loaded = add_result(site->b.kernel, access_spill(site, OP_LOAD, spill, type, w), strip);
    return build_from_own_bytes(&site->b, loaded, type.element);
}

void fill_spill(Cutter *c, Builder b, const SpillBuffer *spill, Value *tile, int axis, int offset) {
    Window w = whole_window(tile->type);
    Site site = is_large(c, tile) ? walk_strips(c, b, tile->type, &w, -1) : (Site){.c = c, .b = b};
    bool has_source = !is_large(c, tile) || set_has(&c->costs, tile) || set_has(&c->spills, tile);
    Value *strip = has_source ? strip_of(&site, tile, w) : compute_strip(&site, tile->op, w);
    Type type = tile->type;
    type.shape[axis] += offset;
    if (offset) w.origin[axis] = build_with_int(&site.b, OP_ADD, origin_of(&site.b, &w, axis), offset);
    store_spill(&site, spill, type, &w, strip);
}

const SpillBuffer *spill_of(Cutter *c, Value *tile) {
    const SpillBuffer *known = map_get_pointer(&c->spills, tile);
    if (known) return known;
    Kernel *kernel = c->s->kernel;
    Builder b = tile->op ? builder_after(kernel, tile->op) : builder_before(kernel, tile->region->first);
    SpillBuffer spill = new_spill(c, tile->type, 1);
    const Op *concat = is_large(c, tile) ? defined_by(tile, OP_CONCAT) : NULL;
    for (int i = 0, offset = 0; concat && i < concat->operands.count; i++) {
        fill_spill(c, b, &spill, resolved(operand(concat, i)), concat->at.axis, offset);
        offset += operand(concat, i)->type.shape[concat->at.axis];
    }
    if (!concat) fill_spill(c, b, &spill, tile, 0, 0);
    return set_spill(c, tile, spill);
}

// ---- One strip of one op

Op *build_access(Site *site, const Op *op, const Window *w, Value **operands) {
    Builder *b = &site->b;
    Type type = access_type(op);
    for (int d = 0; !access_reads_input(b->kernel, op) && d < access_rank(op); d++) {
        Value **index = &operands[1 + 2 * d], **end = index + 1;
        int axis = op->at.axes.items[d];
        for (int a = 0; is_tile(*index) && a < type.rank; a++)
            *index = trimmed(b, *index, w, a, type.shape[a], build_int(b, (*index)->type.element, -1));
        if (axis < 0 || !w->origin[axis]) continue;
        Value *past = build_with_int(b, OP_ADD, build_cast(b, *index, I64), type.shape[axis]);
        *end = build_binary(b, OP_MIN, build_cast(b, *end, I64), past);
    }
    return build_in_window(b, op, w, operands);
}

Value **strips_of(Site *site, const Values *values, const Window *w) {
    Value **strips = NEW_ARRAY(scratch(site->c->s), Value *, values->count + 1);
    for (int i = 0; i < values->count; i++) strips[i] = strip_of(site, values->items[i], *w);
    return strips;
}

// Loads the elements of a tile that lie at these places in row-major order, from its spill buffer.
static Value *gather_spilled(Site *site, Value *tile, Value *position) {
    Builder *b = &site->b;
    Type from = tile->type, indices = position->type;
    const SpillBuffer *spill = spill_of(site->c, resolved(tile));
    Value *operands[1 + 2 * MAX_RANK] = {spill->tensor};
    Value *count = build_splat(b, build_int(b, U32, type_elements(from)), indices);
    Value *inside = build_binary(b, OP_LT, build_cast(b, position, U32), count);
    IntList axes = {.count = from.rank};
    for (int d = from.rank - 1; d >= 0; d--) {
        Value *width = build_splat(b, build_int(b, I32, from.shape[d]), indices);
        operands[1 + 2 * d] = build_binary(b, OP_MOD, position, width);
        operands[2 + 2 * d] = build_int(b, I32, INT32_MAX);
        position = build_binary(b, OP_DIV, position, width);
        axes.items[d] = -1;
    }
    Value *row = build_binary(b, OP_ADD, operands[1], build_splat(b, first_row(site->c, b, spill), indices));
    operands[1] = build_select(b, inside, row, build_splat(b, build_int(b, I32, -1), indices));
    Value *gathered = build_value(b, OP_LOAD, with_element(indices, spill->tensor->type.element),
                                  1 + 2 * from.rank, operands);
    gathered->op->at.axes = axes;
    return build_from_own_bytes(b, gathered, from.element);
}

// A reshape that passes no windows gathers from its operand.
static Value *gather_reshaped(Site *site, const Op *op, const Window *w) {
    Builder *b = &site->b;
    Type to = result(op, 0)->type;
    Value *position = build_positions(b, to, w, 0);
    for (int axis = 1; axis < to.rank; axis++) {
        position = build_binary(b, OP_MUL, position,
                                build_splat(b, build_int(b, I32, to.shape[axis]), position->type));
        position = build_binary(b, OP_ADD, position, build_positions(b, to, w, axis));
    }
    return gather_spilled(site, operand(op, 0), position);
}

static Value *multiply_strips(Site *site, const Op *dot, const Window *w) {
    Kernel *kernel = site->b.kernel;
    int depth = operand(dot, 0)->type.shape[1];
    Value *accumulator = strip_of(site, operand(dot, 2), *w), *inputs[2];
    Window k = {.widths = {(int)min_of(depth, STRIP_DEPTH)}};
    Site inner = *site;
    Op *loop = depth > STRIP_DEPTH ? walk_axis(&inner, &k, 0, depth, false) : NULL;
    if (loop) accumulator = loop_argument(loop, loop_carry(kernel, loop, accumulator));
    for (int i = 0; i < 2; i++) {
        Window part = *w;
        part.origin[!i] = k.origin[0];
        part.widths[!i] = k.widths[0];
        inputs[i] = strip_of(loop ? &inner : site, operand(dot, i), part);
        if (depth % k.widths[0])
            inputs[i] = trimmed(&inner.b, inputs[i], &part, !i, depth,
                                build_bits(&inner.b, inputs[i]->type.element, 0));
    }
    accumulator = build_value(&inner.b, OP_DOT, accumulator->type, VALUES(inputs[0], inputs[1], accumulator));
    if (!loop) return accumulator;
    *loop_next(loop, 0) = accumulator;
    return result(loop, 0);
}

static void set_cost(Cutter *c, const Value *tile, int cost) {
    map_put_pointer(scratch(c->s), &c->costs, tile, arena_copy(scratch(c->s), &cost, sizeof cost));
}

bool only_accumulates(const Cutter *c, const Op *loop) {
    if (loop->code != OP_FOR || loop->results.count != 1 || !is_large(c, result(loop, 0))) return false;
    EACH_OP_DEEP(op, loop->regions[0])
        if (is_effect(op) || (op->code == OP_LOAD && set_has(&c->written, access_owner(op)))) return false;
    const Value *accumulator = loop_argument(loop, 0);
    for (int links = 0; accumulator->uses.count == 1 && links < MAX_REPEATED; links++) {
        Use use = accumulator->uses.items[0];
        if (use.op->parent != loop->regions[0]) return false;
        if (use.op->code == OP_YIELD) return true;
        bool adds = use.op->code == OP_DOT && use.operand == 2;
        if (!adds && !op_is(use.op, ELEMENTWISE) && !only_accumulates(c, use.op)) return false;
        accumulator = result(use.op, 0);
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
    for (const Value *accumulator = loop_argument(loop, 0); accumulator != *loop_next(loop, 0);)
        set_cost(c, accumulator = result(accumulator->uses.items[0].op, 0), 1);
    Site inner = {.c = c, .b = builder_at_end(&site->b, body)};
    Value *next = *loop_next(loop, 0);
    int carried = loop_carry(site->b.kernel, loop, initial);
    remember_window(c->s, &inner.made, loop_argument(loop, 0), w, loop_argument(loop, carried));
    cut_region(c, body);
    *loop_next(loop, carried) = strip_of(&inner, next, *w);
    return result(loop, carried);
}

Value *compute_strip(Site *site, const Op *op, Window w) {
    Builder *b = &site->b;
    if (op->code == OP_DOT) return multiply_strips(site, op, &w);
    if (op->code == OP_FOR) return accumulate_strip(site, op, &w);
    if (op->code == OP_SLICE) {
        w.origin[op->at.axis] = build_with_int(b, OP_ADD, origin_of(b, &w, op->at.axis), op->at.offset);
        return strip_of(site, operand(op, 0), w);
    }
    if (op->code == OP_RESHAPE && !passes_windows(op)) return gather_reshaped(site, op, &w);
    if (op->code == OP_GATHER) return gather_spilled(site, operand(op, 0), strip_of(site, operand(op, 1), w));
    Window from = operand_window(op, &w);
    Value **operands = strips_of(site, &op->operands, &from);
    return result(is_access(op) ? build_access(site, op, &w, operands) : build_in_window(b, op, &w, operands),
                  0);
}

Value *strip_of(Site *site, Value *tile, Window w) {
    Cutter *c = site->c;
    tile = resolved(tile);
    if (!is_tile(tile) || (!is_large(c, tile) && is_whole(tile->type, &w))) return tile;
    Value *strip = recall_window(&site->made, tile, &w);
    if (strip) return strip;
    Loc loc = site->b.loc;
    if (set_has(&c->costs, tile)) {
        site->b.loc = tile->op->loc;
        strip = compute_strip(site, tile->op, w);
    } else {
        strip = load_spill(site, spill_of(c, tile), tile->type, &w);
    }
    site->b.loc = loc;
    return remember_window(c->s, &site->made, tile, &w, strip);
}

// ---- Which tiles are computed again

static bool can_repeat(const Cutter *c, const Op *op) {
    bool only_if_large = op->code == OP_RESHAPE || op->code == OP_FOR || op->code == OP_DOT;
    return repeats_windows(op, &c->written) || op->code == OP_SLICE ||
           (only_if_large && is_large(c, result(op, 0)));
}

// Whether each of the tile's elements is asked for just once.
static bool is_needed_once(const Value *tile) {
    if (tile->uses.count != 1) return false;
    Use use = tile->uses.items[0];
    bool spreads = use.op->code == OP_BROADCAST || (use.op->code == OP_DOT && use.operand < 2);
    return !spreads && use.op->parent == tile->op->parent;
}

void place_tile(Cutter *c, const Op *op) {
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
        spill_of(c, tile);
}
