// Follows a role through its loops and branches, by the likely values of its scalars. Roles compute the same
// scalars, so their traces take the same paths.
#include "trace.h"

#include <math.h>

enum { MAX_STEPS = 8192 }; // past this many, each loop gets the fewest trips

typedef struct Tracer {
    const Target *target;
    Arena *arena;
    Guesses *guesses;
    TraceLimits limits;
    Trace trace;
    Cost **costs; // by op id
    int *loads;   // by value id: 1 + the step of a load whose result has had no use yet
    Step run;
    int trip;
    double outer_trips; // trips of the grid's outer ranges, which multiply the iterations
} Tracer;

static void end_run(Tracer *t) {
    if (t->run.op) VEC_PUSH(t->arena, &t->trace.steps, t->run);
    t->run = (Step){0};
}

static void add_step(Tracer *t, Step step) {
    end_run(t);
    step.trip = t->trip;
    VEC_PUSH(t->arena, &t->trace.steps, step);
}

static void pass_on(Tracer *t, Value *const *from, Value *const *to, int count) {
    Guess guesses[count + 1];
    int loads[count + 1];
    for (int i = 0; i < count; i++) {
        guesses[i] = *guess_of(t->guesses, from[i]);
        loads[i] = t->loads[from[i]->id];
    }
    for (int i = 0; i < count; i++) {
        *guess_of(t->guesses, to[i]) = guesses[i];
        t->loads[to[i]->id] = loads[i];
    }
}

static double useful_cycles(const Target *target, const Op *product) {
    Type a = operand(product, 0)->type;
    for (const MatrixUnit *unit = target->units; unit < target->units + target->unit_count; unit++)
        if (unit_takes(unit, 0, a.element) && unit_takes(unit, 1, operand(product, 1)->type.element))
            return (double)type_elements(a) * operand(product, 2)->type.shape[1] / unit->rate;
    return 0;
}

static void trace_op(Tracer *t, const Op *op) {
    guess_op(t->guesses, op);
    VEC_EACH(value, &op->operands) {
        if (t->loads[(*value)->id]) add_step(t, (Step){STEP_AWAIT, op, .load = t->loads[(*value)->id] - 1});
        t->loads[(*value)->id] = 0;
    }
    if (!t->costs[op->id]) {
        t->costs[op->id] = NEW(t->arena, Cost);
        *t->costs[op->id] = op_cost(t->target, op);
    }
    Cost cost = *t->costs[op->id];
    cost_add(&t->trace.total, cost);
    if (op->code == OP_ISSUE || op->code == OP_MULTIPLY) t->trace.useful += useful_cycles(t->target, op);
    if ((is_access(op) && !has_table(op)) || op->at.asynchronous ||
        (op_is(op, SYNCS) && op->code != OP_POSITION)) {
        add_step(t, (Step){STEP_OP, op, .cost = cost});
        if (is_access(op) && op->results.count) t->loads[result(op, 0)->id] = t->trace.steps.count;
        return;
    }
    if (!t->run.op) t->run = (Step){STEP_RUN, op, .trip = t->trip};
    if (op->code == OP_ISSUE) t->run.op = op;
    cost_add(&t->run.cost, cost);
}

static void trace_region(Tracer *t, const Region *region);

static int weight_of(const Region *region) {
    int weight = 0;
    EACH_OP_DEEP(op, region) weight = (int)max_of(weight, op_is(op, SYNCS) ? 2 : op->code != OP_YIELD);
    return weight;
}

// A data-dependent branch takes the arm that synchronizes, or else the arm that is not empty.
static void trace_branch(Tracer *t, const Op *branch) {
    const Guess *condition = guess_of(t->guesses, operand(branch, 0));
    int arm =
        condition->known ? !condition->number : weight_of(branch->regions[1]) > weight_of(branch->regions[0]);
    trace_region(t, branch->regions[arm]);
    pass_on(t, branch->regions[arm]->last->operands.items, branch->results.items, branch->results.count);
}

// The loop over a block's iterations goes on while its ticket is below their number.
static double count_rounds(Tracer *t, const Op *loop) {
    const Op *test = defined_by(*loop_again(loop), OP_LT);
    const Guess *total = test ? guess_of(t->guesses, operand(test, 1)) : &(Guess){0};
    t->trace.iterations = t->outer_trips * (total->known ? fmax((double)total->number, 1) : LIKELY_SIZE);
    t->trace.rounds = t->limits.clusters ? ceil(t->trace.iterations / t->limits.clusters) : 1;
    return t->trace.rounds;
}

static double count_trips(Tracer *t, const Op *loop) {
    const Guess *count = guess_of(t->guesses, operand(loop, 0));
    double trips = count->known ? fmax((double)count->number, 0) : LIKELY_TRIPS;
    if (!is_constant(operand(loop, 0), ENDLESS)) {
        if (loop->at.parallel) t->outer_trips *= fmax(trips, 1);
        return loop->at.parallel ? 1 : trips;
    }
    if (loop->at.parallel) return count_rounds(t, loop);
    return contains(loop, OP_FOR) ? 2 : LIKELY_TRIPS;
}

static void repeat_since(Tracer *t, const Trace *halfway, double times) {
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        t->trace.total.busy[pipe] += times * (t->trace.total.busy[pipe] - halfway->total.busy[pipe]);
    t->trace.useful += times * (t->trace.useful - halfway->useful);
}

// Returns whether the loop goes on.
static bool trace_trip(Tracer *t, const Op *loop, int trip) {
    const Region *body = loop->regions[0];
    *guess_of(t->guesses, loop_trip(loop)) = (Guess){true, trip};
    trace_region(t, body);
    Guess again = *guess_of(t->guesses, *loop_again(loop));
    pass_on(t, body->last->operands.items + 1, body->arguments.items + 1, loop->results.count);
    return !again.known || again.number;
}

static void trace_loop(Tracer *t, const Op *loop) {
    double count = count_trips(t, loop);
    bool is_outer = loop->at.parallel || contains(loop, OP_FOR);
    int limit = t->trace.steps.count > MAX_STEPS ? 2 : is_outer ? t->limits.iterations : t->limits.trips;
    int traced = (int)fmin(count, limit), outer_trip = t->trip, trip = 0, carried = loop->results.count;
    Value *const *arguments = loop->regions[0]->arguments.items + 1;
    Trace halfway = t->trace;
    Guess before[carried + 1];
    pass_on(t, loop->operands.items + 1, arguments, carried);
    for (bool again = true; again && trip < traced; trip++) {
        if (!is_outer) t->trip = trip;
        if (count > traced && trip == traced / 2) {
            add_step(t, (Step){STEP_HALFWAY, .op = loop});
            halfway = t->trace;
        }
        for (int i = 0; i < carried; i++) before[i] = *guess_of(t->guesses, arguments[i]);
        again = trace_trip(t, loop, trip) || loop->at.parallel;
        if (!again) count = trip + 1;
    }
    t->trip = outer_trip;
    if (trip > traced / 2 && halfway.steps.count && halfway.steps.items[halfway.steps.count - 1].op == loop) {
        int measured = traced - traced / 2;
        add_step(t, (Step){STEP_REST, loop, .repeat = (count - trip) / measured});
        repeat_since(t, &halfway, (count - trip) / measured);
    }
    for (int i = 0; trip && i < carried; i++) { // Counters are extrapolated over the untraced trips.
        Guess *counter = guess_of(t->guesses, arguments[i]);
        double last =
            (double)counter->number + (count - trip) * ((double)counter->number - (double)before[i].number);
        *counter = fabs(last) < INT32_MAX ? (Guess){counter->known, (int64_t)last} : (Guess){0};
    }
    pass_on(t, arguments, loop->results.items, carried);
}

static void trace_region(Tracer *t, const Region *region) {
    for (const Op *op = region->first; op != region->last; op = op->next)
        (op->code == OP_IF ? trace_branch : op->code == OP_FOR ? trace_loop : trace_op)(t, op);
}

Trace trace_role(Kernel *kernel, const Target *target, Guesses *guesses, const Op *role, TraceLimits limits) {
    Arena *arena = &kernel->cx->scratch;
    Tracer t = {target,
                arena,
                guesses,
                limits,
                .costs = NEW_ARRAY(arena, Cost *, kernel->op_count),
                .loads = NEW_ARRAY(arena, int, kernel->value_count),
                .trip = -1,
                .outer_trips = 1};
    trace_region(&t, role->regions[0]);
    end_run(&t);
    return t.trace;
}
