// Ties the branches of different roles. Two constructs may be tied if they stand in tied regions and their
// conditions, or their counts and exits, have equal numbers: they then go the same way every time, whether
// or not they were meant for each other. Which of several such to choose is a guess from the mbarriers that
// they use, and a wrong guess can only raise a false alarm.
#include "schedule.h"

typedef struct Construct Construct;
typedef VEC(Construct *) Constructs;
typedef VEC(int) Barriers;

// A role, or an `if` or `for` that uses an mbarrier.
struct Construct {
    const Op *op;
    int role;
    Constructs children[2]; // for a flipped `if`, the other way round
    Barriers waits, signals;
    bool flipped;
    bool clustered;    // holds a step that the blocks of a cluster must take alike
    Construct *leader; // of its tie
};

// The condition of an `if` without its negations.
static Value *bare_condition(const Op *op, bool *flipped) {
    Value *condition = operand(op, 0);
    for (*flipped = false; op->code == OP_IF && defined_by(condition, OP_NOT); *flipped = !*flipped)
        condition = operand(condition->op, 0);
    return condition;
}

static Value *deciding(const Op *op) {
    bool flipped;
    return bare_condition(op, &flipped);
}

// Which of its parent construct's two lists of children holds the op.
static int arm_of(const Model *model, const Op *op) {
    const Op *owner = parent_op(op);
    return (op->parent == owner->regions[1]) != notes_of(model, owner)->construct->flipped;
}

static Construct *construct_of(Model *model, const Op *op, int role, Constructs *all) {
    OpNotes *notes = notes_of(model, op);
    if (notes->construct) return notes->construct;
    Construct *construct = notes->construct = NEW(model->arena, Construct);
    *construct = (Construct){.op = op, .role = role};
    if (op->code == OP_ROLE) return construct;
    bare_condition(op, &construct->flipped);
    Construct *parent = construct_of(model, parent_op(op), role, all);
    VEC_PUSH(model->arena, &parent->children[arm_of(model, op)], construct);
    VEC_PUSH(model->arena, all, construct);
    return construct;
}

static bool holds(const Barriers *set, int barrier) {
    VEC_EACH(it, set)
        if (*it == barrier) return true;
    return false;
}

static bool is_clustered(const Model *model, const Step *step) {
    if (step->kind != STEP_OP && step->kind != STEP_ACCESS) return false;
    bool waits = step->op->code == OP_MBARRIER_WAIT && model->barriers.items[step->barrier].clustered;
    bool advances = step->op->code == OP_ADVANCE && model->cursors.items[step->cursor].clustered;
    return step->op->at.cluster > 1 || step->op->at.pair || waits || advances;
}

static Constructs find_constructs(Model *model) {
    Constructs all = {0};
    VEC_EACH(step, &model->steps) {
        bool clustered = is_clustered(model, step);
        if (step->barrier == NONE && !clustered) continue;
        for (const Op *op = parent_op(step->op); op->code != OP_ROLE; op = parent_op(op)) {
            Construct *construct = construct_of(model, op, step->role, &all);
            Barriers *set = step->op->code == OP_MBARRIER_WAIT ? &construct->waits : &construct->signals;
            if (step->barrier != NONE && !holds(set, step->barrier))
                VEC_PUSH(model->arena, set, step->barrier);
            construct->clustered |= clustered;
        }
    }
    return all;
}

// ---- Scalars that travel through a channel

static bool is_scalar_access(const Step *step, Opcode code) {
    if (step->kind != STEP_ACCESS || step->op->code != code) return false;
    return type_elements(operand(step->op, 0)->type) == 1;
}

// Assumes that each role's n-th get from a buffer returns the value of the n-th put, in another role.
static void pair_gets_with_puts(Model *model) {
    Ops *puts = NEW_ARRAY(model->arena, Ops, model->buffers.count);
    int *seen = NEW_ARRAY(model->arena, int, model->buffers.count * model->roles.count);
    VEC_EACH(step, &model->steps)
        if (is_scalar_access(step, OP_PUT)) VEC_PUSH(model->arena, &puts[step->buffer], (Op *)step->op);
    VEC_EACH(step, &model->steps) {
        if (!is_scalar_access(step, OP_GET)) continue;
        int n = seen[step->buffer * model->roles.count + step->role]++;
        if (n >= puts[step->buffer].count) continue;
        const Op *put = puts[step->buffer].items[n];
        if (enclosing(put, OP_ROLE) != enclosing(step->op, OP_ROLE))
            info_of(model, result(step->op, 0))->source = put;
    }
}

static bool in_tied_regions(const Model *model, const Op *a, const Op *b) {
    const Construct *x = notes_of(model, parent_op(a))->construct,
                    *y = notes_of(model, parent_op(b))->construct;
    return x && y && x->leader == y->leader && arm_of(model, a) == arm_of(model, b);
}

// That assumption holds if the get and the put run equally often and in step, and the search finds that each
// get sees the put with its own count.
static bool check_forwarding(Model *model) {
    bool *forwarded = NEW_ARRAY(model->arena, bool, model->buffers.count);
    int *counters = NEW_ARRAY(model->arena, int, model->buffers.count * model->roles.count * 2);
    VEC_EACH(step, &model->steps)
        if (step->kind == STEP_ACCESS && notes_of(model, step->op)->forwards) forwarded[step->buffer] = true;
    VEC_EACH(step, &model->steps) {
        if (step->kind != STEP_ACCESS || !forwarded[step->buffer]) continue;
        Buffer *buffer = &model->buffers.items[step->buffer];
        const Op *put = step->op->code == OP_GET ? info_of(model, result(step->op, 0))->source : NULL;
        if (step->op->code != OP_PUT && !(put && in_tied_regions(model, put, step->op)))
            return schedule_fault(
                model->checker, step->op,
                "this scalar steers a role, but is not read once for each time that it is written");
        int *counter = &counters[(step->buffer * model->roles.count + step->role) * 2 + step->writes];
        if (!*counter) {
            VEC_PUSH(model->arena, &model->cursors, (Cursor){.op = step->op, .ring = buffer->ring});
            *counter = model->cursors.count;
        }
        step->cursor = *counter - 1;
        buffer->optional = false;
        Ring *ring = &model->rings.items[buffer->ring];
        if (ring->reference == NONE) ring->reference = step->cursor;
    }
    return true;
}

// ---- Tying

static bool go_alike(const Model *model, const Op *a, const Op *b) {
    if (a->code != b->code || number_of(model, deciding(a)) != number_of(model, deciding(b))) return false;
    return a->code == OP_IF || number_of(model, *loop_again(a)) == number_of(model, *loop_again(b));
}

static bool signals(const Construct *from, const Construct *to) {
    VEC_EACH(barrier, &from->signals)
        if (holds(&to->waits, *barrier)) return true;
    return false;
}

// Two constructs have a link for each direction in which one signals the other.
static bool fits(const Model *model, const Construct *a, const Construct *b, int least_links) {
    return go_alike(model, a->op, b->op) && signals(a, b) + signals(b, a) >= least_links;
}

// Picks the member's partner, from `first` on. Roles run their constructs in the same order, so one candidate
// is skipped for each earlier untied construct that also fits `first`.
static Construct *partner_in_order(const Model *model, const Construct *member, Construct *const *first,
                                   const Constructs *siblings, int least_links) {
    int earlier = 0;
    for (Construct *const *it = siblings->items; *it != member; it++)
        earlier += !(*it)->leader && (*it)->role == member->role && fits(model, *it, *first, least_links);
    for (Construct *const *it = first; it < siblings->items + siblings->count; it++)
        if (!(*it)->leader && (*it)->role == (*first)->role && fits(model, member, *it, least_links) &&
            !earlier--)
            return *it;
    return *first;
}

// Adds to a tie a fitting construct of each role that it lacks.
static void grow_tie(Model *model, Constructs *tie, const Constructs *siblings, int least_links) {
    unsigned roles = 0;
    VEC_EACH(member, tie) roles |= 1u << (*member)->role;
    for (int i = 0; i < tie->count; i++) {
        const Construct *member = tie->items[i];
        VEC_EACH(it, siblings) {
            if ((*it)->leader || (roles >> (*it)->role & 1) || !fits(model, member, *it, least_links))
                continue;
            Construct *other = partner_in_order(model, member, it, siblings, least_links);
            other->leader = member->leader;
            roles |= 1u << other->role;
            VEC_PUSH(model->arena, tie, other);
        }
    }
}

static void tie_children(Model *model, const Constructs *tie, int arm);

static void close_tie(Model *model, const Constructs *tie) {
    for (int i = 0; i < tie->count; i++) {
        int branch = notes_of(model, tie->items[i]->op)->branch;
        if (branch == NONE) continue; // Its condition is a constant.
        model->steps.items[branch].next_tied = notes_of(model, tie->items[(i + 1) % tie->count]->op)->branch;
        model->steps.items[branch].flipped = tie->items[i]->flipped;
    }
    for (int arm = 0; arm < 2; arm++) tie_children(model, tie, arm);
}

// Constructs that signal each other both ways get the first choice.
static void tie_children(Model *model, const Constructs *tie, int arm) {
    Constructs siblings = {0};
    VEC_EACH(member, tie)
        VEC_EACH(child, &(*member)->children[arm]) VEC_PUSH(model->arena, &siblings, *child);
    for (int least_links = 2; least_links; least_links--) {
        VEC_EACH(it, &siblings) {
            if ((*it)->leader) continue;
            Constructs members = {0};
            VEC_PUSH(model->arena, &members, *it);
            (*it)->leader = *it;
            grow_tie(model, &members, &siblings, least_links);
            if (members.count == 1 && least_links == 2) {
                (*it)->leader = NULL;
                continue;
            }
            grow_tie(model, &members, &siblings, 1);
            close_tie(model, &members);
        }
    }
}

bool model_tie_branches(Model *model) {
    Constructs roles = {0};
    for (int role = 0; role < model->roles.count; role++) {
        VEC_PUSH(model->arena, &roles, construct_of(model, model->roles.items[role].op, role, NULL));
        roles.items[role]->leader = roles.items[0];
    }
    Constructs all = find_constructs(model);
    if (!all.count) return true;
    Values roots = {0};
    VEC_EACH(it, &all) {
        VEC_PUSH(model->arena, &roots, deciding((*it)->op));
        if ((*it)->op->code == OP_FOR) VEC_PUSH(model->arena, &roots, *loop_again((*it)->op));
    }
    pair_gets_with_puts(model);
    number_values(model, roots);
    VEC_EACH(it, &all) {
        const Op *op = (*it)->op;
        bool varies = varies_by_block(model, deciding(op)) ||
                      (op->code == OP_FOR && varies_by_block(model, *loop_again(op)));
        if ((*it)->clustered && varies)
            return schedule_fault(
                model->checker, op,
                "the blocks of a cluster signal each other here, but may branch differently");
    }
    tie_children(model, &roles, 0);
    return check_forwarding(model);
}
