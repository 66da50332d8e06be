// The simplifier's driver: walks the kernel in order, applies the rules, merges equal ops and hoists
// invariant ones, and repeats while that finds something. Each round takes linear time.
#include "simplify.h"

#include "heddle/structure.h"

enum { MAX_ROUNDS = 8, MAX_COMPARED_OPS = 64 };

// A region that the walk is inside of. Depths index the stack of frames, where the kernel's body is 0.
typedef struct Frame {
    Region *region;
    int loop;  // depth of the innermost loop or grid that scalars may leave, or 0
    int fence; // depth of the innermost grid, role or task; tiles and loads are not shared across it
} Frame;

typedef struct OpState {
    int depth;     // of its regions
    bool is_check; // feeds a `require` or a dimension, so it may not assume that they hold
} OpState;

typedef struct Walk {
    Simplifier rules;
    Builder builder;
    Kernel *kernel;
    Arena *arena;
    FactTable *assuming, *unassuming;
    bool *written; // by parameter
    VEC(Frame) frames;
    VEC(OpState) ops; // by id
    Map numbered;     // from a hash to the latest op with it
} Walk;

// ---- Side tables

static OpState *state_of(Walk *w, const Op *op) {
    while (w->ops.count <= op->id) VEC_PUSH(w->arena, &w->ops, (OpState){0});
    return &w->ops.items[op->id];
}

static int *uses_of(Simplifier *s, const Value *value) {
    while (s->uses.count <= value->id) VEC_PUSH(&s->b->kernel->cx->scratch, &s->uses, 0);
    return &s->uses.items[value->id];
}

static void count_uses(Simplifier *s, const Op *op, int each) {
    VEC_EACH(value, &op->operands) *uses_of(s, resolved(*value)) += each;
}

bool has_one_use(const Simplifier *s, const Value *value) {
    return value->id < s->uses.count && s->uses.items[value->id] == 1;
}

void replace_value(Simplifier *s, Value *old, Value *replacement) {
    replacement = resolved(replacement);
    if (old->replacement || old == replacement) return;
    int uses = *uses_of(s, old);
    *uses_of(s, replacement) += uses;
    ir_replace(old, replacement);
    s->changed = true;
}

Value *rebuild(Simplifier *s, const Op *op, Type shape, Value *const *operands) {
    Type type = with_element(shape, result(op, 0)->type.element);
    Value *value = build_value(s->b, op->code, type, op->operands.count, operands);
    value->op->at = op->at;
    return value;
}

static void mark_check(Walk *w, const Op *op) {
    state_of(w, op)->is_check = true;
    VEC_EACH(value, &op->operands)
        if ((*value)->op) state_of(w, (*value)->op)->is_check = true;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) mark_check(w, inner);
}

static void survey(Walk *w) {
    EACH_OP_REVERSED(op, w->kernel->body)
        if (op->code == OP_REQUIRE || op->code == OP_TENSOR || state_of(w, op)->is_check) mark_check(w, op);
    EACH_OP_DEEP(op, w->kernel->body) {
        count_uses(&w->rules, op, 1);
        if (!op_is(op, WRITES | SYNCS)) continue;
        VEC_EACH(value, &op->operands)
            if ((*value)->type.kind == TYPE_TENSOR) w->written[(*value)->op->at.param] = true;
    }
}

// ---- Frames

static Frame *innermost(const Walk *w) {
    return &w->frames.items[w->frames.count - 1];
}

// The depth of a region that the walk is inside of, or -1.
static int depth_of(Walk *w, const Region *region) {
    if (!region) return -1;
    int depth = region->owner ? state_of(w, region->owner)->depth : 0;
    return depth < w->frames.count && w->frames.items[depth].region == region ? depth : -1;
}

static void enter(Walk *w, Region *region) {
    Frame frame = *innermost(w);
    Opcode code = region->owner->code;
    int depth = w->frames.count;
    frame.region = region;
    if (code == OP_FOR || code == OP_GRID) frame.loop = depth;
    if (code == OP_ROLE || code == OP_ASYNC) frame.loop = 0;
    if (code == OP_ROLE || code == OP_ASYNC || code == OP_GRID) frame.fence = depth;
    state_of(w, region->owner)->depth = depth;
    VEC_PUSH(w->arena, &w->frames, frame);
}

// ---- Merging equal ops

static bool is_steady_load(const Walk *w, const Op *op) {
    return op->code == OP_LOAD && !w->written[access_tensor(op)->at.param];
}

static bool is_pure(const Op *op) {
    if (op->code == OP_REDUCE || op->code == OP_SCAN) return !op_effects(op);
    return !op_is(op, EFFECTS) && !op->regions[0] && op->code != OP_AWAIT;
}

static bool is_pure_scalar(const Op *op) {
    if (!is_pure(op) || result(op, 0)->type.kind != TYPE_DATA || is_tile(result(op, 0))) return false;
    return !op->operands.count || !is_tile(operand(op, 0));
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

static uint64_t hash_op(const Op *op) {
    Type type = result(op, 0)->type;
    uint64_t hash = mix(mix(mix(op->code, type.element), op->at.bits), (uint64_t)op->at.param);
    hash = mix(mix(mix(hash, (uint64_t)op->at.axis), (uint64_t)op->at.width), (uint64_t)op->at.offset);
    for (int i = 0; i < type.rank; i++) hash = mix(hash, (uint64_t)type.shape[i]);
    for (int i = 0; i < op->at.axes.count; i++) hash = mix(hash, (uint64_t)op->at.axes.items[i]);
    if (op->regions[0]) hash = mix(hash, op->regions[0]->first->code);
    if (op_is(op, COMMUTES))
        return hash + mix(1, (uint64_t)operand(op, 0)->id) + mix(1, (uint64_t)operand(op, 1)->id);
    VEC_EACH(value, &op->operands) hash = mix(hash, (uint64_t)(*value)->id);
    return hash;
}

static bool same_regions(Walk *w, const Region *a, const Region *b, Map *pairs, int *budget);

// `pairs` sends the values defined in the regions of one op to those of the other.
static bool same_op(Walk *w, const Op *a, const Op *b, Map *pairs, int *budget) {
    if (a->code != b->code || a->operands.count != b->operands.count || a->results.count != b->results.count)
        return false;
    Attributes at = a->at;
    if (a->code == OP_LOAD) at.exact = b->at.exact; // the merged load is exact wherever either was
    if (!attributes_equal(&at, &b->at)) return false;
    for (int i = 0; i < a->results.count; i++)
        if (!type_equal(result(a, i)->type, result(b, i)->type)) return false;
    bool swapped = op_is(a, COMMUTES) && mapped(pairs, operand(a, 0)) != operand(b, 0);
    for (int i = 0; i < a->operands.count; i++)
        if (mapped(pairs, operand(a, i)) != operand(b, i ^ swapped)) return false;
    for (int r = 0; r < op_table[a->code].regions; r++)
        if (!same_regions(w, a->regions[r], b->regions[r], pairs, budget)) return false;
    return true;
}

static bool same_regions(Walk *w, const Region *a, const Region *b, Map *pairs, int *budget) {
    for (int i = 0; i < a->arguments.count; i++) map_value(w->kernel, pairs, argument(a, i), argument(b, i));
    for (const Op *x = a->first, *y = b->first; x; x = x->next, y = y->next) {
        if (--*budget < 0 || op_is(x, READS) || !same_op(w, x, y, pairs, budget)) return false;
        for (int i = 0; i < x->results.count; i++) map_value(w->kernel, pairs, result(x, i), result(y, i));
    }
    return true;
}

// Replaces `op` by an equal one that dominates it, or else records it.
static bool merge(Walk *w, Op *op) {
    uint64_t hash = hash_op(op);
    Op *earlier = map_get(&w->numbered, &hash, sizeof hash);
    int floor = is_pure_scalar(op) ? 0 : innermost(w)->fence, budget = MAX_COMPARED_OPS;
    if (!earlier || earlier == op || depth_of(w, earlier->parent) < floor ||
        !same_op(w, earlier, op, &(Map){0}, &budget)) {
        map_put(w->arena, &w->numbered, &hash, sizeof hash, op);
        return false;
    }
    earlier->at.exact |= op->at.exact;
    for (int i = 0; i < op->results.count; i++) replace_value(&w->rules, result(op, i), result(earlier, i));
    count_uses(&w->rules, op, -1);
    op_remove(op);
    return true;
}

// ---- Hoisting

// Pure scalars cannot trap, so they may also leave the branches inside a loop. A load leaves only loops.
static void hoist(Walk *w, Op *op) {
    int defined = 0; // the depth of its deepest operand
    int leaves = 0;  // the depth of the outermost region that it leaves
    VEC_EACH(value, &op->operands) defined = (int)max_of(defined, depth_of(w, region_of(*value)));
    const Frame *frames = w->frames.items;
    if (op->code == OP_CONST) {
        leaves = w->frames.count > 1;
    } else if (op->code == OP_LOAD) {
        for (int d = w->frames.count - 1; d > defined && is_sequential_loop(frames[d].region->owner); d--)
            leaves = d;
    } else if (is_pure_scalar(op)) {
        for (int d = innermost(w)->loop; d > defined; d = frames[d - 1].loop) leaves = d;
    }
    if (leaves) op_move_before(op, frames[leaves].region->owner);
}

// ---- The walk

static void walk(Walk *w, Op *first, const Op *stop);

// Returns whether the op changed or is gone.
static bool apply_rules(Simplifier *s, Op *op) {
    if (op->code == OP_LOAD || op->code == OP_STORE || op->code == OP_ATOMIC) return simplify_access(s, op);
    if (op->regions[0] || op->code == OP_ASSERT) return inline_control(s, op);
    Value *replacement = op_is(op, ELEMENTWISE) ? simplify_elementwise(s, op)
                         : op->code == OP_MASK  ? simplify_mask(s, op)
                                                : simplify_shape(s, op);
    if (!replacement) return false;
    if (replacement != result(op, 0)) {
        replace_value(s, result(op, 0), replacement);
        count_uses(s, op, -1);
        op_remove(op);
    }
    return true;
}

// Runs rules on `op`. Returns the first op that they put in its place or in front of it, or NULL if they
// declined.
static Op *rewrite(Walk *w, Op *op, bool (*rules)(Simplifier *, Op *)) {
    Region *region = op->parent;
    Op *previous = op->previous, *next = op->next;
    bool is_check = state_of(w, op)->is_check;
    int first_new = w->kernel->op_count;
    w->builder = builder_before(w->kernel, op);
    w->rules.facts = is_check ? w->unassuming : w->assuming;
    if (!rules(&w->rules, op) && w->kernel->op_count == first_new) return NULL;
    Op *first = previous ? previous->next : region->first;
    for (Op *built = first; built != next; built = built->next) {
        if (built->id < first_new) continue;
        state_of(w, built)->is_check = is_check;
        count_uses(&w->rules, built, 1);
    }
    return first;
}

// Returns the op to visit next.
static Op *visit(Walk *w, Op *op) {
    VEC_EACH(value, &op->operands) *value = resolved(*value);
    Op *first = rewrite(w, op, apply_rules), *next = op->next;
    if (first) return first;
    for (int r = 0; r < op_table[op->code].regions; r++) {
        enter(w, op->regions[r]);
        walk(w, op->regions[r]->first, NULL);
        w->frames.count--;
    }
    if (op->regions[0] && (first = rewrite(w, op, simplify_control))) walk(w, first, op);
    if ((is_pure(op) || is_steady_load(w, op)) && !merge(w, op)) hoist(w, op);
    return next;
}

static void walk(Walk *w, Op *first, const Op *stop) {
    for (Op *op = first; op != stop;) op = visit(w, op);
}

static bool simplify_once(Kernel *kernel) {
    // Each round has its own scratch arena, so its tables are freed and the caller's are kept.
    Arena callers = kernel->cx->scratch, *arena = &kernel->cx->scratch;
    *arena = (Arena){0};
    Walk w = {.rules.b = &w.builder,
              .builder.kernel = kernel,
              .kernel = kernel,
              .arena = arena,
              .assuming = facts_new(kernel),
              .unassuming = facts_unassuming(kernel),
              .written = NEW_ARRAY(arena, bool, kernel->params.count)};
    survey(&w);
    VEC_PUSH(arena, &w.frames, (Frame){.region = kernel->body});
    walk(&w, kernel->body->first, NULL);
    arena_free(arena);
    *arena = callers;
    return w.rules.changed;
}

void simplify(Kernel *kernel) {
    remove_dead_code(kernel);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        bool changed = simplify_once(kernel);
        remove_dead_code(kernel);
        if (!changed) break;
    }
}
