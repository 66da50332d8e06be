// Moves each reduction up to where its tile is made. A large tile then leaves the registers as early as it
// can, whatever the order of the source's lines.
// Needs: products that are still `dot`.
#include "heddle/sched.h"

enum { MAX_MOVED_OPS = 8 };

typedef struct Mover {
    Scheduler *s;
    const Map *numbers;
    Ops moved;  // the reduction and what only serves it, operands first
    Op *latest; // of the other ops of its region that those need
} Mover;

static void gather(Mover *m, Op *op, int depth) {
    VEC_EACH(value, &op->operands) {
        Op *source = (*value)->op;
        if (!source || source->parent != op->parent) continue;
        bool is_light = op_is(source, ELEMENTWISE) || source->code == OP_MASK || source->code == OP_BROADCAST;
        if (is_light && (*value)->uses.count == 1 && depth < MAX_MOVED_OPS)
            gather(m, source, depth + 1);
        else if (!m->latest || number_of_op(m->numbers, source) > number_of_op(m->numbers, m->latest))
            m->latest = source;
    }
    VEC_PUSH(scratch(m->s), &m->moved, op);
}

void hoist_reductions(Scheduler *s, Op *grid) {
    Ops reductions = contains(grid, OP_DOT) ? ops_with(s->kernel, grid->regions[0], OP_REDUCE) : (Ops){0};
    if (!reductions.count) return;
    Map numbers = number_ops(scratch(s), grid->regions[0]);
    ir_find_uses(s->kernel, grid->regions[0]);
    VEC_EACH(it, &reductions) {
        Mover m = {s, .numbers = &numbers};
        bool is_plain = true; // whether the combiner uses only constants from outside
        EACH_OP(op, (*it)->regions[0])
            VEC_EACH(value, &op->operands) is_plain &= region_of(*value) != (*it)->parent;
        gather(&m, *it, 0);
        if (!m.latest || !is_plain) continue;
        Op *place = m.latest->next;
        while (number_of_op(&numbers, place) == number_of_op(&numbers, m.latest)) place = place->next;
        VEC_EACH(op, &m.moved) {
            if (*op == place) place = place->next;
            op_move_before(*op, place);
        }
        // The moved ops take the number of `latest`, so that ops which move there later go after them.
        VEC_EACH(op, &m.moved)
            map_put_pointer(scratch(s), &numbers, *op, map_get_pointer(&numbers, m.latest));
    }
}
