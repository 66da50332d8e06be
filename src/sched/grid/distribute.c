// Distributes a grid's iterations to blocks. Each iteration has a number, its *ticket*. A block starts with
// its own number as the ticket, and then either strides by the number of blocks or draws the next from a
// queue.
//
// The last ranges, as far back as their counts do not depend on each other, are numbered as one. Every block
// walks the ranges before those in order, and skips the tickets that each of their trips holds:
//
//     for e { total = ...; while ticket < total { body; ticket = next }; ticket -= total }
//
// The innermost of those is walked a warp's lanes at a time, where ragged.c can.
// Needs: a launch. Leaves: code that is right for any number of blocks.
#include "../channel/copies.h"
#include "grids.h"
#include "ragged.h"
#include "reuse.h"

#include "heddle/plan.h"

enum { TILE_GROUP_ROWS = 8, CHIPLET_RUN = 32, SHARING_BLOCKS = 2 };

static const int64_t too_many = (int64_t)1 << 31; // iterations

typedef struct Distributor {
    Scheduler *s;
    Op *grid;
    Ops ranges;    // outermost first
    int flat;      // the first range that is numbered as one with those after it
    int shared;    // the range along which the blocks of a cluster share loads, or -1
    int cluster;   // blocks
    bool grouped;  // the last two ranges are walked in bands of rows
    bool uneven;   // later trips of the last range take longer
    Group group;   // of the range before the flat ones, if lanes search it
    Values counts; // of each flat range, in tickets, as u32
    Value *stride; // how many tickets are in progress at once
    Value *taken;  // the clusters that independent grids before it fill, or NULL
    Value *queue;  // the tensor that holds the number of tickets drawn, or NULL
} Distributor;

static void find_ranges(Distributor *d) {
    for (Op *range = inner_range(d->grid->regions[0]); range; range = inner_range(range->regions[0]))
        VEC_PUSH(scratch(d->s), &d->ranges, range);
    if (!d->ranges.count) internal_error("a grid has no range");
    for (d->flat = d->ranges.count - 1; d->flat > 0; d->flat--)
        for (int i = d->flat; i < d->ranges.count; i++)
            if (defined_inside(operand(d->ranges.items[i], 0), d->ranges.items[d->flat - 1])) return;
}

// ---- The order of the iterations

static bool is_that_value(const Value *value, const void *data) {
    return value == data;
}

static Map follows_range(const Distributor *d, int range) {
    return dependent_values(d->s, d->grid, is_that_value, loop_trip(d->ranges.items[range]));
}

static bool has_operand_in(const Op *op, const Map *set) {
    VEC_EACH(value, &op->operands)
        if (set_has(set, *value)) return true;
    return false;
}

// Walking in bands of rows keeps both operands in L2, where one depends only on the row and the other only on
// the column.
static void choose_order(Distributor *d) {
    int last = d->ranges.count - 1;
    if (!contains(d->grid, OP_ISSUE)) return;
    Map by_column = follows_range(d, last), by_row = last > d->flat ? follows_range(d, last - 1) : by_column;
    bool rows_only = false, columns_only = false;
    EACH_OP_DEEP(op, d->grid->regions[0]) {
        d->uneven |= is_sequential_loop(op) && set_has(&by_column, operand(op, 0));
        if (op->code != OP_COPY) continue;
        rows_only |= has_operand_in(op, &by_row) && !has_operand_in(op, &by_column);
        columns_only |= has_operand_in(op, &by_column) && !has_operand_in(op, &by_row);
    }
    d->grouped = rows_only && columns_only;
}

// Returns the quotient, and leaves the remainder.
static Value *divide(Builder *b, Value **x, Value *y) {
    Value *quotient = build_binary(b, OP_DIV, *x, y);
    *x = build_binary(b, OP_SUB, *x, build_binary(b, OP_MUL, quotient, y));
    return quotient;
}

static void split_in_bands(Builder *b, Value *ticket, Value *rows, Value *columns, Value **row,
                           Value **column) {
    Value *height = build_with_int(b, OP_MIN, rows, TILE_GROUP_ROWS);
    Value *top =
        build_binary(b, OP_MUL, divide(b, &ticket, build_binary(b, OP_MUL, height, columns)), height);
    *column = divide(b, &ticket, build_binary(b, OP_MIN, height, build_binary(b, OP_SUB, rows, top)));
    *row = build_binary(b, OP_ADD, top, ticket);
}

// The position in each flat range, the last one moving fastest.
static Value **split_ticket(const Distributor *d, Builder *b, Value *ticket) {
    Value **counts = d->counts.items, **positions = NEW_ARRAY(scratch(d->s), Value *, d->counts.count);
    for (int end = d->counts.count; end > 0;) {
        int first = end - (d->grouped && end == d->counts.count ? 2 : 1);
        Value *within = ticket;
        if (first)
            ticket = divide(b, &within,
                            end - first == 2 ? build_binary(b, OP_MUL, counts[first], counts[first + 1])
                                             : counts[first]);
        if (end - first == 2)
            split_in_bands(b, within, counts[first], counts[first + 1], &positions[first],
                           &positions[first + 1]);
        else
            positions[first] = within;
        end = first;
    }
    return positions;
}

// ---- One iteration

static Value *build_block_number(Builder *b, Opcode code) {
    return build_cast(b, build_value(b, code, scalar_type(I32), 0, NULL), U32);
}

// Blocks go to the chiplets in turn, and each chiplet has its own cache. So within each round of blocks,
// those of one chiplet take neighbouring tickets, whose tiles share operands.
static Value *follow_chiplets(Builder *b, Value *block, Value *blocks, int chiplets) {
    Value *within = build_with_int(b, OP_MOD, block, (int64_t)chiplets * CHIPLET_RUN);
    Value *start = build_binary(b, OP_SUB, block, within),
          *chiplet = build_with_int(b, OP_MOD, within, chiplets);
    Value *round =
        build_with_int(b, OP_MIN, build_binary(b, OP_SUB, blocks, start), (int64_t)chiplets * CHIPLET_RUN);
    Value *before =
        build_binary(b, OP_ADD, build_binary(b, OP_MUL, chiplet, build_with_int(b, OP_DIV, round, chiplets)),
                     build_binary(b, OP_MIN, chiplet, build_with_int(b, OP_MOD, round, chiplets)));
    return build_binary(b, OP_ADD, build_binary(b, OP_ADD, start, before),
                        build_with_int(b, OP_DIV, within, chiplets));
}

// A block that only pads its cluster repeats the last iteration with its effects masked off.
static Value *position_in_cluster(const Distributor *d, Builder *b, Value *position, Value *count) {
    position = build_binary(b, OP_ADD, build_with_int(b, OP_MUL, position, d->cluster),
                            build_block_number(b, OP_CLUSTER_RANK));
    Value *exists = build_binary(b, OP_LT, position, count);
    Ops effects = {0};
    EACH_OP_DEEP(op, d->ranges.items[d->flat]->regions[0])
        if (op_is(op, WRITES | KEPT) && op->code != OP_YIELD) VEC_PUSH(scratch(d->s), &effects, op);
    VEC_EACH(op, &effects) guard_op(b->kernel, *op, exists);
    return build_binary(b, OP_MIN, position, build_with_int(b, OP_SUB, count, 1));
}

static void build_iteration(Distributor *d, Builder *b, Value *ticket) {
    if (d->group.range) {
        ticket = enter_trip(b, &d->group, ticket);
        VEC_EACH(count, &d->counts) *count = build_cast(b, *count, U32);
    }
    Value **positions = split_ticket(d, b, ticket);
    for (int i = d->flat; i < d->ranges.count; i++) {
        Value *position = positions[i - d->flat], *count = operand(d->ranges.items[i], 0);
        if (d->uneven && i == d->ranges.count - 1) // The longest iterations go first.
            position =
                build_binary(b, OP_SUB, build_with_int(b, OP_SUB, d->counts.items[i - d->flat], 1), position);
        if (i == d->shared) position = position_in_cluster(d, b, position, build_cast(b, count, U32));
        Value *trip = build_trip(b, position, count);
        if (d->grid->operands.count) trip->op->at.axis = i + 1;
        ir_replace(loop_trip(d->ranges.items[i]), trip);
    }
    for (int i = d->flat; i < d->ranges.count; i++) {
        op_remove(d->ranges.items[i]);
        splice_before(d->ranges.items[i]->regions[0], b->before);
    }
}

// ---- Among other grids

static void record_counts(const Distributor *d) {
    bool is_known = d->s->has_several_runs && !d->flat && d->ranges.count <= MAX_RANK;
    VEC_EACH(range, &d->ranges) is_known &= !defined_inside(operand(*range, 0), d->grid);
    if (!is_known) return;
    VEC_EACH(range, &d->ranges) add_operand(d->s->kernel, d->grid, operand(*range, 0));
    d->grid->at.axis = d->shared + 1;
}

// The clusters that the grids just before this one fill, as far back as it is independent of them; or NULL.
static Value *build_clusters_taken(const Distributor *d) {
    Builder b = builder_before(d->s->kernel, d->grid);
    Value *taken = NULL;
    for (Op *op = d->grid->previous; op; op = op->previous) {
        if (op->code != OP_GRID && !contains(op, OP_GRID)) continue;
        if (op->code != OP_GRID || !op->operands.count || !are_independent(d->s, op, d->grid)) break;
        Value *iterations = build_int(&b, I64, 1);
        VEC_EACH(count, &op->operands) {
            iterations =
                build_binary(&b, OP_MUL, iterations, build_cast(&b, build_cast(&b, *count, U32), I64));
            iterations = build_with_int(&b, OP_MIN, iterations, too_many - 1);
        }
        iterations = build_with_int(&b, OP_CDIV, iterations, d->cluster);
        taken = taken ? build_with_int(&b, OP_MIN, build_binary(&b, OP_ADD, taken, iterations), too_many - 1)
                      : iterations;
    }
    return taken;
}

// What the grid just before touched last is still in L2. So if the two meet, this one goes the other way.
static bool should_go_backwards(const Distributor *d) {
    Op *before = d->grid->previous;
    while (before && before->code != OP_GRID && !contains(before, OP_GRID)) before = before->previous;
    return before && before->code == OP_GRID && !before->at.reverse && !d->flat && !d->uneven &&
           !d->grid->at.dynamic && !are_independent(d->s, before, d->grid);
}

// A launch with few iterations may wait for single tiles, and those that came first are the first to be
// ready.
static Value *build_backwards(const Distributor *d, Builder *b, Value *ticket, Value *total) {
    Value *is_long = build_binary(b, OP_LT, build_with_int(b, OP_MUL, d->stride, LONG_ROUNDS), total);
    return build_select(b, is_long, build_binary(b, OP_SUB, build_with_int(b, OP_SUB, total, 1), ticket),
                        ticket);
}

// The first ticket goes to the first cluster that those grids leave free.
static Value *build_rotated(const Distributor *d, Builder *b, Value *ticket) {
    Value *first = build_binary(b, OP_MOD, build_cast(b, d->taken, U32), d->stride);
    Value *rotated = build_binary(b, OP_SUB, ticket, first);
    return build_select(b, build_binary(b, OP_LT, ticket, first), build_binary(b, OP_ADD, rotated, d->stride),
                        rotated);
}

// ---- Tickets

static Op *build_queue_op(const Distributor *d, Builder *b, AtomicKind kind, int number) {
    Value *zero = build_int(b, I32, 0), *change = build_int(b, U32, number);
    Op *op =
        build_value(b, OP_ATOMIC, change->type, VALUES(d->queue, zero, operand(d->queue->op, 0), change))->op;
    op->at = (Attributes){.axes = {1, {-1}}, .atomic = (int)kind, .ahead = true};
    return op;
}

static void build_limit(Builder *b, Value *total, bool on_host) {
    Op *check =
        build_op(b, on_host ? OP_REQUIRE : OP_ASSERT, VALUES(build_with_int(b, OP_LT, total, too_many)));
    if (on_host) check->at.text = "a grid has fewer than 2^31 iterations";
}

// How many tickets the flat ranges hold. The launch has no more blocks than its grids can use at once.
static Value *build_total(Distributor *d, Builder *b) {
    Op *launch = launch_of(b->kernel);
    bool on_host = !d->flat && !parent_op(d->grid);
    for (int i = d->flat; i < d->ranges.count; i++) {
        const Value *count = operand(d->ranges.items[i], 0);
        on_host &= !defined_inside(count, d->grid) && is_host_value(count);
    }
    Builder place = on_host ? builder_before(b->kernel, d->grid) : *b;
    Value *total = NULL;
    for (int i = d->flat; i < d->ranges.count; i++) {
        Value *count = build_cast(&place, operand(d->ranges.items[i], 0), U32);
        if (i == d->shared) count = build_with_int(&place, OP_CDIV, count, d->cluster);
        VEC_PUSH(scratch(d->s), &d->counts, count);
        count = build_cast(&place, count, I64);
        total = total ? build_binary(&place, OP_MUL, build_with_int(&place, OP_MIN, total, too_many), count)
                      : count;
    }
    if (facts_of(d->s->facts, total).max >= too_many) build_limit(&place, total, on_host);
    if (!on_host) launch->operands.count = 0;
    if (launch->operands.count) {
        Value *clusters =
            d->shared < 0 && d->cluster > 1 ? build_with_int(&place, OP_CDIV, total, d->cluster) : total;
        if (d->taken)
            clusters = build_with_int(&place, OP_MIN, build_binary(&place, OP_ADD, clusters, d->taken),
                                      too_many - 1);
        launch->operands.items[0] = build_binary(&place, OP_MAX, operand(launch, 0), clusters);
    }
    return build_cast(&place, total, U32);
}

// Runs the block's tickets below `total`, and returns its first one beyond, less `total`. `passed` counts the
// tickets that earlier trips of the ranges before held.
static Value *build_ticket_loop(Distributor *d, Builder *b, Value *ticket, Value *total, Value *passed) {
    Op *branch = build_if(b, build_binary(b, OP_LT, ticket, total));
    Builder guarded = builder_at_end(b, branch->regions[0]);
    Op *loop = build_for(&guarded, build_int(&guarded, I64, ENDLESS));
    loop->at.parallel = true;
    loop_carry(b->kernel, loop, ticket);
    Builder body = builder_at_end(b, loop->regions[0]);
    Value *before = loop_argument(loop, 0);
    build_iteration(d, &body, d->grid->at.reverse ? build_backwards(d, &body, before, total) : before);
    if (d->queue)
        before = build_binary(&body, OP_SUB, result(build_queue_op(d, &body, ATOMIC_ADD, 1), 0), passed);
    *loop_next(loop, 0) = build_binary(&body, OP_ADD, before, d->stride);
    *loop_again(loop) = build_binary(&body, OP_LT, *loop_next(loop, 0), total);
    return build_binary(b, OP_SUB, branch_yield(b->kernel, branch, result(loop, 0), ticket), total);
}

static bool distribute_in_groups(Distributor *d, Op *range, Value *state[2]) {
    Values counts = {0};
    for (int i = d->flat; i < d->ranges.count; i++)
        VEC_PUSH(scratch(d->s), &counts, operand(d->ranges.items[i], 0));
    if (!can_count_in_lanes(d->s, range, &counts)) return false;
    Builder b = builder_after(d->s->kernel, range);
    Op *loop = build_group_loop(d->s, &b, range);
    carry_values(b.kernel, loop, state, 2);
    b = builder_at_end(&b, loop->regions[0]);
    d->group.range = range;
    d->counts = counts;
    Value *total = count_group(d->s, &b, &d->group, &counts);
    build_limit(&b, total, false);
    launch_of(b.kernel)->operands.count = 0;
    total = build_cast(&b, total, U32);
    state[0] = build_ticket_loop(d, &b, state[0], total, state[1]);
    state[1] = build_binary(&b, OP_ADD, state[1], total);
    yield_values(loop, state, 2);
    return true;
}

// Threads a ticket and the count of those passed through this range and the ones inside it.
static void distribute_range(Distributor *d, int range, Value *state[2]) {
    Op *loop = d->ranges.items[range];
    Kernel *kernel = d->s->kernel;
    if (range == d->flat) {
        Builder b = builder_after(kernel, loop);
        Value *total = build_total(d, &b);
        state[0] = build_ticket_loop(d, &b, state[0], total, state[1]);
        state[1] = build_binary(&b, OP_ADD, state[1], total);
        return;
    }
    if (range == d->flat - 1 && distribute_in_groups(d, loop, state)) return;
    carry_values(kernel, loop, state, 2);
    distribute_range(d, range + 1, state);
    yield_values(loop, state, 2);
}

// ---- Clusters

static void choose_cluster(Distributor *d) {
    Scheduler *s = d->s;
    Op *launch = launch_of(s->kernel);
    int asked = s->asked->cluster;
    d->cluster = asked ? asked : SHARING_BLOCKS;
    bool wanted = s->target->multicast && d->cluster > 1 && !d->flat && !d->grid->at.dynamic;
    d->shared = wanted ? share_loads(s, d->grid, &d->ranges, d->cluster) : -1;
    if (d->shared < 0 && d->grid->at.cluster > 1)
        diag_aside(s->kernel->cx, d->grid->loc,
                   "the hint 'cluster' changes nothing: the blocks of a cluster share no load here");
    if (d->shared < 0 && !asked) d->cluster = 1;
    if (d->cluster > 1) s->placement->cluster = d->cluster;
    d->grid->at.cluster = d->shared < 0 ? 0 : d->cluster;
    if (d->cluster > 1) launch->at.cluster = d->cluster;
}

void distribute_grid(Scheduler *s, Op *grid) {
    Distributor d = {.s = s, .grid = grid};
    find_ranges(&d);
    choose_order(&d);
    count_sharers(s, grid, &d.ranges);
    choose_cluster(&d);
    record_counts(&d);
    d.taken = build_clusters_taken(&d);
    grid->at.reverse = should_go_backwards(&d);
    Builder b = builder_before(s->kernel, d.ranges.items[0]);
    Value *ticket = build_block_number(&b, OP_CLUSTER_ID);
    d.stride = build_block_number(&b, OP_CLUSTER_COUNT);
    if (s->target->chiplets && contains(grid, OP_ISSUE))
        ticket = follow_chiplets(&b, ticket, d.stride, s->target->chiplets);
    if (d.taken) ticket = build_rotated(&d, &b, ticket);
    if (d.shared < 0 && d.cluster > 1) {
        ticket = build_binary(&b, OP_ADD, build_with_int(&b, OP_MUL, ticket, d.cluster),
                              build_block_number(&b, OP_CLUSTER_RANK));
        d.stride = build_with_int(&b, OP_MUL, d.stride, d.cluster);
    }
    if (grid->at.dynamic) d.queue = add_control_word(s->kernel, "queue");
    Value *state[2] = {ticket, build_int(&b, U32, 0)};
    distribute_range(&d, 0, state);
    if (d.queue) { // The last block to draw resets the queue, since the grid may run again.
        b = builder_at_end(&b, grid->regions[0]);
        Value *drew_last = build_binary(&b, OP_EQ, build_with_int(&b, OP_ADD, state[0], 1), d.stride);
        guard_op(s->kernel, build_queue_op(&d, &b, ATOMIC_EXCHANGE, 0), drew_last);
    }
    // The hardware balances uneven iterations better than a fixed stride does.
    Op *launch = launch_of(s->kernel);
    launch->at.persistent |=
        d.queue || !launch->operands.count || (grid->at.schedule == SCHEDULE_SPATIAL && !d.uneven);
}
