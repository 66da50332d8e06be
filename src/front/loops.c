// Executes `while`, `for`, `static for` and `grid`, and reads their hints.
#include "elaborator.h"

#include <string.h>

// ---- Hints

// The position of a string among `words`, which end in NULL; or -1.
static int need_word(Elaborator *e, Object x, const char *hint, const char *const *words) {
    Text all = {.arena = &e->arena};
    for (int i = 0; words[i]; i++) {
        if (x.kind == KIND_STRING && strcmp(x.string, words[i]) == 0) return i;
        text_printf(&all, "%s\"%s\"", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    if (x.kind == KIND_STRING)
        complain(e, "'%s' needs %s, not \"%s\"", hint, text_string(&all), x.string);
    else
        complain_of(e, x, hint, text_string(&all));
    return -1;
}

static void read_hint(Elaborator *e, const Node *loop, const Node *hint, Attributes *at, unsigned *seen) {
    enum { SCHEDULE, ORDER, STAGES, WARPS, CLUSTER, HINT_COUNT, MOST = 1 << 16 };
    static const char *const names[] = {"schedule", "order", "stages", "warps", "cluster"};
    static const char *const schedules[] = {"auto", "static", "temporal", "spatial", NULL}; // as in Schedule
    static const char *const orders[] = {"fixed", "dynamic", NULL};
    const char *name = hint->name->text;
    Guess guess = {.wrong = strncmp(name, "num_", 4) == 0 ? name + 4 : name};
    int which = 0;
    for (; which < HINT_COUNT && strcmp(names[which], name) != 0; which++) guess_offer(&guess, names[which]);
    Object x = evaluate(e, hint->a);
    locate(e, hint->loc);
    if (which == HINT_COUNT)
        complain(e, "unknown hint '%s'%s", name,
                 guess.best ? guess_text(&e->arena, &guess)
                            : "; the hints are schedule, stages, warps, cluster and order");
    else if (*seen >> which & 1)
        complain(e, "the hint '%s' is given twice", name);
    else if (which == ORDER && loop->kind != NODE_GRID)
        complain(e, "'order' is a hint for a grid; a 'for' runs in order");
    else if (which == ORDER)
        at->dynamic = need_word(e, x, name, orders) == 1;
    else if (which == SCHEDULE)
        at->schedule = need_word(e, x, name, schedules);
    else
        need_integer(e, x, quoted_name(e, "the hint", name), 1, MOST,
                     which == STAGES  ? &at->stages
                     : which == WARPS ? &at->warps
                                      : &at->cluster);
    *seen |= 1U << which;
}

static const Attributes *read_hints(Elaborator *e, const Node *loop) {
    Attributes *at = NEW(&e->arena, Attributes);
    unsigned seen = 0;
    for (int i = 0; loop->a && i < loop->a->list.count; i++) {
        const Node *hint = loop->a->list.items[i];
        locate(e, hint->loc);
        if (hint->kind == NODE_NAMED)
            read_hint(e, loop, hint, at, &seen);
        else
            complain(e, "a hint has a name, as in 'stages = 4'");
    }
    return at;
}

// ---- Loops at run time

// Returns whether the body holds a `break` of its own.
static bool execute_loop_body(Elaborator *e, const Node *body) {
    Setting setting = e->setting;
    bool breaks = false;
    e->setting.barrier[JUMP_CONTINUE] = e->setting.barrier[JUMP_BREAK] = NULL;
    e->setting.breaks = &breaks;
    execute_block(e, body);
    e->setting = setting;
    return breaks;
}

void execute_while(Elaborator *e, const Node *node) {
    Loop loop = open_loop(e, record_int(e, I64, ENDLESS));
    Object condition = evaluate_condition(e, node->a, "while");
    bool never_ends = false;
    locate(e, node->loc);
    if (condition.kind == KIND_DATA) {
        Branch *branch = open_branch(e, condition.value);
        execute_loop_body(e, node->b);
        switch_arm(e, branch);
        take_jump(e, JUMP_BREAK);
        close_statement_branch(e, branch);
    } else if (condition.kind == KIND_CONSTANT && condition.bits) {
        never_ends = !execute_loop_body(e, node->b);
    } else {
        take_jump(e, JUMP_BREAK);
    }
    locate(e, node->loc);
    close_loop(e, &loop);
    if (never_ends && e->flow.result.kind != KIND_UNSET) take_jump(e, JUMP_RETURN);
    if (is_poison(condition) && e->flow.clear[JUMP_CONTINUE] == e->yes) skip_statement(e);
}

static Object evaluate_range(Elaborator *e, const Node *loop, const Node *range) {
    Object x = evaluate(e, range->a);
    locate(e, range->a->loc);
    if (x.kind == KIND_SEQUENCE || (x.kind == KIND_TUPLE && loop->kind == NODE_STATIC_FOR)) return x;
    if (x.kind == KIND_TUPLE) return complain(e, "a loop over a tuple is unrolled; write 'static for'");
    if (x.kind == KIND_SPAN) return complain(e, "a loop cannot run over a span; write 'k.start..k.end'");
    return complain_of(e, x, "a loop", "a range such as '0..n', or 'tiles(n, 64)'");
}

// Opens the loop even after an error in its range, so that its body is still checked.
static Loop open_range(Elaborator *e, const Node *range, Object over, Value *trips) {
    Loop loop = open_loop(e, trips);
    locate(e, range->loc);
    bind_name(e, range->declaration,
              is_poison(over) ? over : sequence_item(e, over.sequence, loop_trip(loop.op), trips));
    return loop;
}

static Value *trips_of(Elaborator *e, Object over) {
    return is_poison(over) ? record_int(e, I32, 0) : sequence_trips(e, over.sequence);
}

void execute_for(Elaborator *e, const Node *node) {
    const Node *range = node->list.items[0];
    Object over = evaluate_range(e, node, range);
    Value *trips = trips_of(e, over);
    const Attributes *hints = read_hints(e, node);
    locate(e, node->loc);
    Loop loop = open_range(e, range, over, trips);
    loop.op->at = *hints;
    execute_loop_body(e, node->b);
    locate(e, node->loc);
    close_loop(e, &loop);
}

// ---- Grids

// Each range is evaluated inside the loops of those before it, and the first before the grid begins.
static void open_grid_range(Elaborator *e, const Node *node, int i, Object over, Value *trips) {
    locate(e, node->loc);
    Loop loop = open_range(e, node->list.items[i], over, trips);
    loop.op->at.parallel = true;
    if (i + 1 == node->list.count) {
        e->setting.barrier[JUMP_CONTINUE] = NULL;
        execute_block(e, node->b);
    } else if (!e->stopped) {
        e->setting.in_range = true;
        over = evaluate_range(e, node, node->list.items[i + 1]);
        e->setting.in_range = false;
        open_grid_range(e, node, i + 1, over, trips_of(e, over));
    }
    close_loop(e, &loop);
}

void execute_grid(Elaborator *e, const Node *node) {
    if (e->setting.in_grid) {
        complain(e, "grids do not nest; add a range to the outer grid, or use 'for'");
        return;
    }
    Object over = evaluate_range(e, node, node->list.items[0]);
    Value *trips = trips_of(e, over);
    const Attributes *hints = read_hints(e, node);
    locate(e, node->loc);
    Op *grid = build_op(&e->b, OP_GRID, 0, NULL);
    grid->at = *hints;
    Setting setting = e->setting;
    e->setting = fenced_setting(e, "a grid");
    e->setting.in_grid = true;
    e->grid_count++;
    Outside outside = enter_region(e, grid->regions[0]);
    open_grid_range(e, node, 0, over, trips);
    leave_region(e, outside);
    e->setting = setting;
}

// ---- Loops at compile time

static int64_t static_count(Object over) {
    if (over.kind == KIND_TUPLE) return over.count;
    const uint64_t bounds[] = {over.sequence->lo.bits, over.sequence->hi.bits};
    return (int64_t)fold_element(OP_TRIPS, I32, I32, (int)max_of(over.sequence->width, 1), bounds);
}

static Object static_item(Elaborator *e, Object over, int64_t trip, int64_t trips) {
    if (over.kind == KIND_TUPLE) return over.items[trip];
    const Sequence *sequence = over.sequence;
    if (sequence->width)
        return sequence_item(e, sequence, record_int(e, I32, trip), record_int(e, I32, trips));
    return i32_object(
        (int)(bits_to_int(I32, sequence->lo.bits) + (sequence->reversed ? trips - 1 - trip : trip)));
}

void execute_static_for(Elaborator *e, const Node *node) {
    const Node *range = node->list.items[0];
    Object over = evaluate_range(e, node, range);
    if (over.kind == KIND_SEQUENCE && !known_at_compile_time(e, over))
        over = complain(e, "'static for' needs bounds that are known at compile time; use 'for'");
    if (over.kind == KIND_SEQUENCE && over.sequence->free)
        over = complain(e, "'static for' would show a width that the compiler picks");
    if (node->a) {
        locate(e, node->loc);
        complain(e, "'static for' takes no hints, since no loop is left of it");
    }
    if (is_poison(over)) return;
    int guards = e->guards.count;
    for (int64_t trip = 0, trips = static_count(over); trip < trips; trip++) {
        locate(e, node->loc);
        if (!spend(e, 1) || !reach_statement(e)) break;
        bind_name(e, range->declaration, static_item(e, over, trip, trips));
        execute_loop_body(e, node->b);
        e->flow.clear[JUMP_CONTINUE] = e->flow.clear[JUMP_BREAK];
        close_guards(e, guards);
    }
    e->flow.clear[JUMP_CONTINUE] = e->flow.clear[JUMP_BREAK] = e->flow.clear[JUMP_RETURN];
}
