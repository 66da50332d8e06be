// Picks the width of each `tiles(r)` that names none. The kernel has been elaborated with a different prime
// for each, so every tile's shape shows which of them it follows, and any other widths can be costed without
// elaborating again.
//
// The axes of products get the most arithmetic for each byte loaded that leaves half of the register file to
// the accumulators and the ring room for its stages. Where products feed each other through tensor memory,
// their accumulators may fill that, and only each alone must fit those registers. Other axes grow in turn
// until a tile holds a few vectors for each thread.
#include "copies.h"
#include "products.h"

#include <math.h>

enum {
    NARROWEST = 16,
    WIDEST = 256,
    MAX_SEARCHED_AXES = 5,
    TRIP_BYTES = 4096, // what a trip's barriers cost, in bytes that could be loaded meanwhile
    STREAMING_LANES = 4096,
    STREAMING_WIDTH = 2048,
};

const int probe_widths[PROBE_COUNT] = {11, 13, 17, 19, 23, 29, 31, 37, 41, 43,  47,  53,
                                       59, 61, 67, 71, 73, 79, 83, 89, 97, 101, 103, 107};

typedef struct Model {
    const Target *target;
    const Op *grid;
    Ops dots;
    bool sums_stay; // in tensor memory, while threads work on one accumulator at a time
    int *widths;    // 0 until chosen
    int count;
} Model;

static int free_axis(const Model *m, int width) {
    for (int i = 0; i < m->count; i++)
        if (probe_widths[i] == width) return i;
    return -1;
}

static int64_t width_now(const Model *m, int width) {
    int axis = free_axis(m, width);
    return axis < 0 ? width : max_of(m->widths[axis], 1);
}

static int64_t lanes_now(const Model *m, Type type) {
    int64_t lanes = 1;
    for (int i = 0; i < type.rank; i++) lanes = min_of(lanes * width_now(m, type.shape[i]), INT32_MAX);
    return lanes;
}

// ---- Axes of products

static const MatrixUnit *unit_for(const Target *target, Element element) {
    for (int i = 0; i < target->unit_count; i++)
        if (target->units[i].element == element) return &target->units[i];
    return NULL;
}

static const Op *load_behind(const Value *value) {
    while (value->op && value->op->code != OP_LOAD && value->op->operands.count == 1)
        value = operand(value->op, 0);
    return defined_by(value, OP_LOAD);
}

// Multiply-adds for each byte loaded, or a negative number that rises as the tiles come closer to fitting.
static double merit(const Model *m) {
    const Target *target = m->target;
    double work = 0, streamed = 0, resident = 0, registers = 0, largest = 0;
    VEC_EACH(it, &m->dots) {
        const Op *dot = *it, *loop = loop_around(dot);
        Type a = operand(dot, 0)->type;
        const MatrixUnit *unit = unit_for(target, a.element);
        double lanes = (double)lanes_now(m, result(dot, 0)->type);
        work += lanes * (double)width_now(m, a.shape[1]);
        double words = lanes * element_bytes(result(dot, 0)->type.element) /
                       (unit || element_bytes(a.element) == 1 ? 4 : 2);
        registers += words;
        largest = fmax(largest, words);
        for (int i = 0; i < 2; i++) {
            const Op *load = load_behind(operand(dot, i));
            double bytes = (double)lanes_now(m, operand(dot, i)->type) * element_bytes(a.element);
            if (!load) continue;
            if (!loop || ancestor_in(loop->regions[0], load))
                streamed += bytes;
            else if (!i && unit && !unit->asynchronous)
                registers += bytes / 4;
            else
                resident += bytes;
        }
    }
    // Without asynchronous copies, registers stand in for the second stage.
    double shared = target->async_sizes ? resident + 2 * streamed + RESERVED_BYTES : resident + streamed;
    double excess = fmax(shared - target->shared_bytes, 0);
    excess += 4 * fmax((m->sums_stay ? largest : registers) - target->register_file / 2.0, 0);
    if (m->sums_stay) excess += fmax(4 * registers - (double)target->tensor_columns * TENSOR_COLUMN_BYTES, 0);
    return excess > 0 ? -excess : work / (streamed + TRIP_BYTES);
}

typedef struct Search {
    int axes[MAX_SEARCHED_AXES], widest[MAX_SEARCHED_AXES], best[MAX_SEARCHED_AXES];
    int count;
    double best_merit;
} Search;

// Of equals it keeps the first, whose later axes are the wider.
static void search(const Model *m, Search *s, int depth) {
    if (depth < s->count) {
        for (int width = NARROWEST; width <= s->widest[depth]; width *= 2) {
            m->widths[s->axes[depth]] = width;
            search(m, s, depth + 1);
        }
        return;
    }
    double candidate = merit(m);
    if (s->best[0] && candidate <= s->best_merit) return;
    s->best_merit = candidate;
    for (int i = 0; i < s->count; i++) s->best[i] = m->widths[s->axes[i]];
}

static void add_axis(const Model *m, Search *s, int width, int widest) {
    int axis = free_axis(m, width);
    if (axis < 0 || m->widths[axis]) return;
    m->widths[axis] = 2 * NARROWEST;
    if (s->count == MAX_SEARCHED_AXES) return;
    s->axes[s->count] = axis;
    s->widest[s->count++] = widest;
}

static void choose_product_widths(const Model *m) {
    Search s = {0};
    for (int i = 0; i < 2; i++)
        VEC_EACH(dot, &m->dots) add_axis(m, &s, result(*dot, 0)->type.shape[i], WIDEST);
    VEC_EACH(dot, &m->dots) {
        Type a = operand(*dot, 0)->type;
        add_axis(m, &s, a.shape[1], WIDEST_SWIZZLE / element_bytes(a.element));
    }
    search(m, &s, 0);
    for (int i = 0; i < s.count; i++) m->widths[s.axes[i]] = s.best[i];
}

// ---- Other axes

static bool has_room(const Model *m, int axis) {
    EACH_OP_DEEP(op, m->grid->regions[0]) {
        if (!op->results.count) continue;
        Type type = result(op, 0)->type;
        for (int i = 0; i < type.rank; i++)
            if (type.shape[i] == probe_widths[axis] && lanes_now(m, type) > STREAMING_LANES) return false;
    }
    return m->widths[axis] <= STREAMING_WIDTH;
}

static void choose_other_widths(const Model *m) {
    bool grows[PROBE_COUNT] = {0};
    EACH_OP_DEEP(op, m->grid->regions[0]) {
        int axis = op->code == OP_TRIPS || op->code == OP_STEP ? free_axis(m, op->at.width) : -1;
        if (axis < 0 || m->widths[axis]) continue;
        m->widths[axis] = 1;
        grows[axis] = true;
    }
    for (bool any = true; any;) {
        any = false;
        for (int axis = m->count - 1; axis >= 0; axis--) { // The later ones tend to run along memory.
            if (!grows[axis]) continue;
            m->widths[axis] *= 2;
            grows[axis] = has_room(m, axis);
            m->widths[axis] /= grows[axis] ? 1 : 2;
            any = true;
        }
    }
}

void choose_widths(Kernel *probe, const Target *target, int widths[PROBE_COUNT]) {
    Model m = {.target = target, .widths = widths, .count = (int)min_of(probe->free_widths, PROBE_COUNT)};
    for (int i = 0; i < PROBE_COUNT; i++) widths[i] = 0;
    Ops grids = ops_with(probe, probe->body, OP_GRID);
    VEC_EACH(grid, &grids) {
        m.grid = *grid;
        m.dots = ops_with(probe, (*grid)->regions[0], OP_DOT);
        m.sums_stay = target->tensor_columns && needs_whole_rows(&(Scheduler){.kernel = probe}, *grid);
        choose_product_widths(&m);
        choose_other_widths(&m);
    }
    for (int i = 0; i < PROBE_COUNT; i++)
        if (!widths[i]) widths[i] = 4 * NARROWEST;
}
