// Keeps program order between grids, and between them and the scalar loads around them, with no more waiting
// than their dependences ask for. The barrier over the launch is split in two: a block *arrives* as it starts
// a grid, and only the roles that need something *wait*, for the oldest arrival that covers it.
//
//     grid { store U }   grid { arrive; store V }   grid { arrive; role { wait {pending = 1}; load U } }
//
// The pass follows the *age* of each grid: how many arrivals the block has made since. A wait that leaves
// `pending` arrivals open covers all that is older. Every wait is for work that comes earlier in the program,
// and all blocks are resident, so none can deadlock. Needs: a launch, and roles. Leaves: the launch
// cooperative, if anything waits.
#include "grids.h"

#include <string.h>

enum { COMPLETE = INT8_MAX }; // the age of what has not run, or is known to be over in every block
enum { MAX_COUNTINGS = 32 };  // each takes an argument, and words that the launcher zeroes

// What other blocks may still be doing, over all paths to a point.
typedef struct Backlog {
    int8_t *ages; // by activity
    int open;     // arrivals that may not be complete
} Backlog;

typedef struct Attempted {
    Counting *counting;
    const char *why; // there is none
} Attempted;

// A role, and those of its accesses that need its waits.
typedef struct Waiter {
    Op *role;
    Map late;
} Waiter;

typedef struct Orderer {
    Scheduler *s;
    VEC(Activity *) activities;
    VEC(Waiter) waiters;
    Map by_op, at_loop_start, attempted;
    int countings;
    bool changed, builds;
    Value *words;
} Orderer;

// ---- Activities and their dependences

static void find_activities(Orderer *o, const Region *region, const Map *written) {
    EACH_OP(op, region) {
        if (contains(op, OP_GRID)) {
            for (int r = 0; r < op_table[op->code].regions; r++) find_activities(o, op->regions[r], written);
            continue;
        }
        Ops accesses = ordered_accesses(o->s, op, written);
        if (!accesses.count) continue;
        Activity *activity = NEW(scratch(o->s), Activity);
        *activity = (Activity){op, o->activities.count, accesses, .has_roles = true};
        VEC_EACH(access, &accesses) activity->has_roles &= enclosing(*access, OP_ROLE) != NULL;
        VEC_PUSH(scratch(o->s), &o->activities, activity);
        map_put_pointer(scratch(o->s), &o->by_op, op, activity);
    }
}

static Dependence *add_dependence(Orderer *o, Activity *waiter, Activity *source, Op *scope,
                                  const Op *access) {
    source->is_awaited = true;
    for (int i = waiter->dependences.count - 1; i >= 0; i--) {
        Dependence *known = &waiter->dependences.items[i];
        if (known->source == source && known->scope == scope) return known;
    }
    VEC_PUSH(scratch(o->s), &waiter->dependences, (Dependence){source, scope, .access = access});
    return &waiter->dependences.items[waiter->dependences.count - 1];
}

static void find_dependences(Orderer *o, Activity *waiter, Activity *source) {
    const Op *loop = outermost_loop(waiter->op);
    if (source->index >= waiter->index && (!loop || loop != outermost_loop(source->op))) return;
    VEC_EACH(b, &waiter->accesses) {
        VEC_EACH(a, &source->accesses) {
            if (!may_meet(o->s, *a, *b)) continue;
            Op *scope = waiter->has_roles ? enclosing(*b, OP_ROLE) : waiter->op;
            bool crosses = is_by_tma(*b) && !is_by_tma(*a);
            add_dependence(o, waiter, source, scope, *b)->crosses_proxies |= crosses;
            source->owes_fence |= crosses;
        }
    }
}

// A counter cannot tell the runs of a grid apart, so each run's signals depend on the last run.
static const Attempted *try_counting(Orderer *o, Activity *source, Activity *waiter) {
    int key[] = {source->index, waiter->index};
    Attempted *attempted = map_get(&o->attempted, key, sizeof key);
    if (attempted) return attempted;
    attempted = NEW(scratch(o->s), Attempted);
    attempted->why = "the kernel has no room for more counters";
    if (o->countings < MAX_COUNTINGS)
        attempted->counting = plan_counting(o->s, source, waiter, &attempted->why);
    o->countings += attempted->counting != NULL;
    map_put(scratch(o->s), &o->attempted, key, sizeof key, attempted);
    if (attempted->counting && outermost_loop(source->op)) {
        EACH_OP(role, source->op->regions[0])
            if (signals_iterations(role)) add_dependence(o, source, source, role, source->accesses.items[0]);
        o->changed = true;
    }
    return attempted;
}

// ---- Backlogs

static Backlog copy_of(Orderer *o, Backlog backlog) {
    backlog.ages = arena_copy(scratch(o->s), backlog.ages, (size_t)o->activities.count);
    return backlog;
}

static bool join(const Orderer *o, Backlog *into, const Backlog *other) {
    bool grew = other->open > into->open;
    if (grew) into->open = other->open;
    for (int i = 0; i < o->activities.count; i++) {
        if (other->ages[i] >= into->ages[i]) continue;
        into->ages[i] = other->ages[i];
        grew = true;
    }
    return grew;
}

static void learn(const Orderer *o, Backlog *backlog, int pending) {
    backlog->open = (int)min_of(backlog->open, pending);
    for (int i = 0; i < o->activities.count; i++)
        if (backlog->ages[i] > pending) backlog->ages[i] = COMPLETE;
}

static int age_of(const Backlog *backlog, const Dependence *dependence) {
    return backlog->ages[dependence->source->index];
}

// ---- Building

static Op *build_on_words(Orderer *o, Builder *b, Opcode code) {
    if (!o->words) {
        Builder top = builder_before(b->kernel, b->kernel->body->first);
        o->words = add_workspace_tensor(&top, "arrivals", PARAM_CONTROL, U32,
                                        VALUES(build_int(&top, I32, ARRIVAL_WORDS)));
    }
    return build_op(b, code, VALUES(o->words));
}

static Op *build_wait(Orderer *o, Builder *b, const Backlog *backlog, const Dependence *dependence) {
    Op *wait = build_on_words(o, b, OP_GRID_WAIT);
    const Op *source = dependence->source->op, *access = dependence->access;
    wait->at.pending = age_of(backlog, dependence) - 1;
    wait->at.number = source->code == OP_GRID ? source->at.number + 1 : 0;
    wait->at.text = is_access(access) ? tensor_name(b->kernel, access) : "messages";
    return wait;
}

static void arrive(Orderer *o, Backlog *backlog, const Activity *activity) {
    Builder b = builder_before(o->s->kernel, activity->op);
    if (backlog->open == ARRIVAL_WORDS) {
        if (o->builds) build_on_words(o, &b, OP_GRID_WAIT)->at.pending = ARRIVAL_WORDS - 1;
        learn(o, backlog, ARRIVAL_WORDS - 1);
    }
    if (activity->has_roles) b.before = activity->op->regions[0]->first;
    if (o->builds) build_on_words(o, &b, OP_GRID_ARRIVE);
    backlog->open++;
    for (int i = 0; i < o->activities.count; i++) backlog->ages[i] += backlog->ages[i] < ARRIVAL_WORDS;
}

// The dependence of a scope that asks for the latest arrival, or NULL. With `counts`, counters serve those on
// the last arrival.
static const Dependence *youngest(const Backlog *backlog, const Activity *activity, const Op *scope,
                                  bool counts) {
    const Dependence *found = NULL;
    VEC_EACH(it, &activity->dependences) {
        int age = age_of(backlog, it);
        if (it->scope != scope || age == COMPLETE || (counts && age == 1)) continue;
        if (!found || age <= age_of(backlog, found)) found = it;
    }
    return found;
}

static bool needs_wait(Orderer *o, const Backlog *backlog, const Activity *activity, const Op *access) {
    VEC_EACH(it, &activity->dependences) {
        if (age_of(backlog, it) == COMPLETE) continue;
        VEC_EACH(earlier, &it->source->accesses)
            if (may_meet(o->s, *earlier, access)) return true;
    }
    return false;
}

// `conditions` holds, by activity, when a launch counts its iterations; or is NULL.
static void build_role_waits(Orderer *o, const Backlog *backlog, const Activity *activity, Op *role,
                             Value *const *conditions) {
    Builder b = builder_before(o->s->kernel, role->regions[0]->first);
    b.loc = activity->op->loc;
    const Dependence *whole = youngest(backlog, activity, role, conditions);
    bool crosses = false;
    if (whole) build_wait(o, &b, backlog, whole);
    VEC_EACH(it, &activity->dependences) {
        if (it->scope != role) continue;
        crosses |= it->crosses_proxies;
        if (conditions && age_of(backlog, it) == 1)
            add_operand(b.kernel, build_wait(o, &b, backlog, it), conditions[it->source->index]);
    }
    if (crosses) build_op(&b, OP_PROXY_FENCE, 0, NULL)->at.global = true;
    Map late = {0};
    VEC_EACH(access, &activity->accesses)
        if (enclosing(*access, OP_ROLE) == role && needs_wait(o, backlog, activity, *access))
            set_add(o->s, &late, *access);
    if (late.count) VEC_PUSH(scratch(o->s), &o->waiters, (Waiter){role, late});
}

static void build_waits(Orderer *o, const Backlog *backlog, Activity *activity, bool counts) {
    Value **conditions = counts ? NEW_ARRAY(scratch(o->s), Value *, o->activities.count) : NULL;
    VEC_EACH(it, &activity->dependences) {
        if (!counts || age_of(backlog, it) != 1 || conditions[it->source->index]) continue;
        conditions[it->source->index] = build_counting(o->s, try_counting(o, it->source, activity)->counting);
    }
    Builder before = builder_before(o->s->kernel, activity->op),
            after = builder_after(o->s->kernel, activity->op);
    const Dependence *whole = youngest(backlog, activity, activity->op, false);
    if (whole) build_wait(o, &before, backlog, whole);
    if (activity->owes_fence) build_op(&after, OP_PROXY_FENCE, 0, NULL)->at.global = true;
    if (!activity->has_roles) return;
    Ops roles = ops_with(o->s->kernel, activity->op->regions[0], OP_ROLE);
    VEC_EACH(role, &roles) build_role_waits(o, backlog, activity, *role, conditions);
}

// ---- The walk

// Counters serve only the work since the last arrival. What is older has had a whole grid's time to end.
static bool can_count(Orderer *o, const Backlog *backlog, Activity *activity) {
    for (int i = 0; i < activity->dependences.count; i++) {
        Dependence dependence = activity->dependences.items[i];
        if (age_of(backlog, &dependence) != 1) continue;
        const Attempted *attempted = try_counting(o, dependence.source, activity);
        if (attempted->counting) continue;
        const Op *source = dependence.source->op;
        if (o->builds && activity->op->code == OP_GRID)
            diag_remark(o->s->kernel->cx, activity->op->loc,
                        "this grid waits for all of the %s on line %d: %s",
                        source->code == OP_GRID ? "grid" : "code", source->loc.line, attempted->why);
        return false;
    }
    return true;
}

// A grid arrives for whatever may be awaited later, and so gives it a head start. Scalar code is too short
// for that.
static bool must_arrive(const Orderer *o, const Backlog *backlog, const Activity *activity) {
    VEC_EACH(it, &activity->dependences)
        if (!age_of(backlog, it)) return true;
    VEC_EACH(it, &o->activities)
        if (activity->op->code == OP_GRID && (*it)->is_awaited && !backlog->ages[(*it)->index]) return true;
    return false;
}

static void order_activity(Orderer *o, Backlog *backlog, Activity *activity) {
    if (must_arrive(o, backlog, activity)) arrive(o, backlog, activity);
    bool counts = can_count(o, backlog, activity);
    VEC_EACH(it, &activity->dependences)
        activity->overlaps_itself |= counts && it->source == activity && age_of(backlog, it) == 1;
    if (o->builds) build_waits(o, backlog, activity, counts);
    // The roles meet at the grid's end, so the block then knows what any of them waited for.
    int pending = ARRIVAL_WORDS;
    VEC_EACH(it, &activity->dependences)
        if (!it->scope->at.pair && !(counts && age_of(backlog, it) == 1))
            pending = (int)min_of(pending, age_of(backlog, it) - 1);
    learn(o, backlog, pending);
    backlog->ages[activity->index] = activity->is_awaited ? 0 : COMPLETE;
}

static void order_region(Orderer *o, Backlog *backlog, const Region *region) {
    EACH_OP(op, region) {
        Activity *activity = map_get_pointer(&o->by_op, op);
        if (activity) order_activity(o, backlog, activity);
        if (activity || !contains(op, OP_GRID)) continue;
        if (op->code == OP_FOR) {
            Backlog *start = map_get_pointer(&o->at_loop_start, op);
            if (!start) {
                start = NEW(scratch(o->s), Backlog);
                *start = copy_of(o, *backlog);
                map_put_pointer(scratch(o->s), &o->at_loop_start, op, start);
            }
            join(o, start, backlog);
            Backlog inside = copy_of(o, *start);
            order_region(o, &inside, op->regions[0]);
            o->changed |= join(o, start, &inside);
            join(o, backlog, &inside);
            continue;
        }
        Backlog other = copy_of(o, *backlog);
        order_region(o, backlog, op->regions[0]);
        if (op->regions[1]) order_region(o, &other, op->regions[1]);
        join(o, backlog, &other);
    }
}

static void order_kernel(Orderer *o) {
    Backlog backlog = {.ages = NEW_ARRAY(scratch(o->s), int8_t, o->activities.count)};
    memset(backlog.ages, COMPLETE, (size_t)o->activities.count);
    o->changed = false;
    order_region(o, &backlog, o->s->kernel->body);
}

void order_grids(Scheduler *s) {
    Orderer o = {.s = s};
    Map written = {0};
    EACH_OP_DEEP(op, s->kernel->body)
        if (op_is(op, WRITES)) set_add(s, &written, access_owner(op));
    find_activities(&o, s->kernel->body, &written);
    if (!o.activities.count) return;
    VEC_EACH(waiter, &o.activities)
        VEC_EACH(source, &o.activities) find_dependences(&o, *waiter, *source);
    do order_kernel(&o);
    while (o.changed);
    o.builds = true;
    order_kernel(&o);
    VEC_EACH(it, &o.waiters) {
        if (it->role->at.ahead) split_producer(s, it->role, &it->late);
        if (parent_op(it->role)->at.schedule != SCHEDULE_SPATIAL) load_before_waiting(s, it->role, &it->late);
    }
    launch_of(s->kernel)->at.cooperative = o.words;
}
