// Picks the width of each `tiles(r)` that names none. The kernel has been elaborated with a different probe
// width for each, so every tile's shape shows which of them it follows, and any other widths can be costed
// without elaborating again.
//
// The axes of products get the most arithmetic for each byte loaded that leaves half of the register file to
// the accumulators and the ring room for its stages. Where products feed each other through tensor memory,
// their accumulators may fill that, and only each alone must fit those registers. Other axes grow in turn
// until a tile holds a few vectors for each thread; but where a loop can take a tile's elements, the grid's
// ranges stay narrow, so that they give all SMs work.
#include "widths.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_SEARCHED_AXES = 5,
    TRIP_BYTES = 4096,  // what a trip's barriers cost, in bytes that could be loaded meanwhile
    SCALED_DEPTH = 128, // Where warps multiply 4-bit tiles, a third stage gains more than a deeper trip.
    STREAMING_ELEMENTS = 4096,
    STREAMING_WIDTH = 2048,
    LOOPED_ROWS = 4,         // of a range, which share what the loop loads for all rows
    LOOPED_COLUMNS = 32,     // of a range that runs along memory: two sectors or more
    COLUMN_ELEMENTS = 16384, // Such ranges give few blocks, so each must have more in flight.
};

static const double tie_breaker = 1e-6;

typedef struct Model {
    const Target *target;
    const Op *grid;
    Ops dots;
    VEC(Type) tiles; // the grid's distinct shapes that follow a free axis
    bool in_tmem;    // threads then work on one accumulator at a time
    int *widths;     // 0 until chosen
} Model;

int64_t width_under(const int *widths, int width) {
    int axis = free_axis(width);
    return axis < 0 ? width : max_of(widths[axis], 1);
}

int64_t elements_under(const int *widths, Type type) {
    int64_t elements = 1;
    for (int i = 0; i < type.rank; i++)
        elements = min_of(elements * width_under(widths, type.shape[i]), INT32_MAX);
    return elements;
}

static void find_tiles(Model *m, Arena *arena, const Op *grid) {
    Map seen = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        VEC_EACH(value, &op->results) {
            const Type *type = &(*value)->type;
            bool is_free = false;
            for (int i = 0; is_tile(*value) && i < type->rank; i++) is_free |= free_axis(type->shape[i]) >= 0;
            if (!is_free || map_get(&seen, type->shape, sizeof type->shape)) continue;
            map_put(arena, &seen, type->shape, sizeof type->shape, *value);
            VEC_PUSH(arena, &m->tiles, *type);
        }
    }
}

// ---- Axes of products

static const MatrixUnit *first_unit(const Target *target, Element element) {
    for (int i = 0; i < target->unit_count; i++)
        if (unit_takes(&target->units[i], 0, element)) return &target->units[i];
    return is_minifloat(element) ? first_unit(target, F16) : NULL;
}

const MatrixUnit *unit_for(const Target *target, const Op *dot) {
    const MatrixUnit *scaled = scaled_unit(target, dot);
    return scaled ? scaled : first_unit(target, multiplied_element(target, dot));
}

static const Op *load_behind(const Value *value) {
    while (value->op && value->op->code != OP_LOAD &&
           (value->op->operands.count == 1 || value->op->code == OP_MASK))
        value = operand(value->op, 0);
    return defined_by(value, OP_LOAD);
}

// Whether a trip's sum lies beside the total, to be scaled or to keep its bits.
static bool sums_apart(const Model *m, const Op *dot) {
    bool is_fp8 = is_minifloat(operand(dot, 0)->type.element) && is_minifloat(operand(dot, 1)->type.element);
    return scales_of(dot, 0) ? must_scale_sums(m->target, dot) : is_fp8 && m->dots.count == 1;
}

// Wave groups hold a whole trip's fragments. Those of the deepest trip fit beside the largest accumulator,
// but not if one operand is also there in its narrow form.
static bool crowds_accumulator(const Model *m, const Op *dot, int which) {
    int depth = (int)width_under(m->widths, operand(dot, 0)->type.shape[1]);
    return m->target->wave_group_warps && widens_operand(m->target, dot, which) &&
           !widens_operand(m->target, dot, !which) &&
           depth >= elements_in(multiplied_element(m->target, dot), WIDEST_SWIZZLE);
}

// Multiply-adds for each byte loaded, or a negative number that rises as the tiles come closer to fitting.
static double merit(const Model *m) {
    const Target *target = m->target;
    double work = 0, streamed = 0, resident = 0, registers = 0, largest = 0, all_bytes = 0;
    int64_t most_elements = target->register_file / 2; // of any other tile
    VEC_EACH(it, &m->dots) {
        const Op *dot = *it, *loop = loop_around(dot);
        Type a = with_element(operand(dot, 0)->type, multiplied_element(target, dot));
        const MatrixUnit *unit = unit_for(target, dot);
        double elements = (double)elements_under(m->widths, result(dot, 0)->type);
        work += elements * (double)width_under(m->widths, a.shape[1]);
        double words = elements * element_bits(result(dot, 0)->type.element) / 8 /
                       (unit || element_bits(a.element) == 8 ? 4 : 2);
        if (loop && sums_apart(m, dot)) words *= 2;
        registers += words;
        largest = fmax(largest, words);
        for (int i = 0; i < 2; i++) {
            const Op *load = load_behind(operand(dot, i));
            double bytes = (double)bytes_for(a.element, elements_under(m->widths, operand(dot, i)->type));
            most_elements = max_of(most_elements, elements_under(m->widths, operand(dot, i)->type));
            all_bytes += bytes;
            if (crowds_accumulator(m, dot, i)) registers += bytes / 4;
            if (!load) continue;
            if (unit && unit->run)
                bytes += (double)elements_under(m->widths, operand(dot, i)->type) / unit->run;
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
    excess += 4 * fmax((m->in_tmem ? largest : registers) - target->register_file / 2.0, 0);
    if (m->in_tmem) excess += fmax(4 * registers - (double)target->tensor_columns * TENSOR_COLUMN_BYTES, 0);
    VEC_EACH(tile, &m->tiles)
        excess += 4.0 * (double)max_of(elements_under(m->widths, *tile) - most_elements, 0);
    return excess > 0 ? -excess : work / (streamed + TRIP_BYTES + all_bytes * tie_breaker);
}

typedef struct Search {
    int axes[MAX_SEARCHED_AXES], widest[MAX_SEARCHED_AXES], best[MAX_SEARCHED_AXES];
    int count;
    double best_merit;
} Search;

// Tries all widths. On a tie it keeps the first found, whose later axes are the wider.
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
    int axis = free_axis(width);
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
        Type a = with_element(operand(*dot, 0)->type, multiplied_element(m->target, *dot));
        const MatrixUnit *unit = unit_for(m->target, *dot);
        bool is_brief = unit && unit->run && !unit->asynchronous;
        add_axis(m, &s, a.shape[1], is_brief ? SCALED_DEPTH : elements_in(a.element, WIDEST_SWIZZLE));
    }
    search(m, &s, 0);
    for (int i = 0; i < s.count; i++) m->widths[s.axes[i]] = s.best[i];
}

// ---- Other axes

static const Op *loop_over(const Model *m, int width) {
    EACH_OP_DEEP(op, m->grid->regions[0]) {
        const Op *trips = op->code == OP_FOR ? defined_by(operand(op, 0), OP_TRIPS) : NULL;
        if (trips && trips->at.width == width && free_axis(width) >= 0) return op;
    }
    return NULL;
}

// Returns how many elements the grid's tiles may then have.
static int keep_ranges_narrow(const Model *m) {
    int elements = STREAMING_ELEMENTS;
    VEC_EACH(tile, &m->tiles) {
        if (tile->rank != 2) continue;
        const Op *loops[] = {loop_over(m, tile->shape[0]), loop_over(m, tile->shape[1])};
        if (!loops[0] || !loops[1] || loops[0]->at.parallel == loops[1]->at.parallel) continue;
        int i = loops[1]->at.parallel, axis = free_axis(tile->shape[i]);
        if (m->widths[axis]) continue;
        m->widths[axis] = i ? LOOPED_COLUMNS : LOOPED_ROWS;
        if (i) elements = COLUMN_ELEMENTS;
    }
    return elements;
}

static bool has_room(const Model *m, int axis, int elements) {
    VEC_EACH(tile, &m->tiles)
        for (int i = 0; i < tile->rank; i++)
            if (free_axis(tile->shape[i]) == axis && elements_under(m->widths, *tile) > elements)
                return false;
    return m->widths[axis] <= STREAMING_WIDTH;
}

static int compare_later_first(const void *a, const void *b) {
    return *(const int *)b - *(const int *)a;
}

static void choose_other_widths(const Model *m, Arena *arena) {
    VEC(int) growing = {0};
    int elements = m->dots.count ? STREAMING_ELEMENTS : keep_ranges_narrow(m);
    VEC_EACH(tile, &m->tiles) {
        for (int i = 0; i < tile->rank; i++) {
            int axis = free_axis(tile->shape[i]);
            if (axis < 0 || m->widths[axis]) continue;
            m->widths[axis] = 1;
            VEC_PUSH(arena, &growing, axis);
        }
    }
    // The later axes tend to run along memory.
    if (growing.count) qsort(growing.items, (size_t)growing.count, sizeof(int), compare_later_first);
    while (growing.count) {
        int kept = 0;
        VEC_EACH(axis, &growing) {
            m->widths[*axis] *= 2;
            if (has_room(m, *axis, elements))
                growing.items[kept++] = *axis;
            else
                m->widths[*axis] /= 2;
        }
        growing.count = kept;
    }
}

// An axis that a product or an earlier grid has chosen may be too wide for a tile with many other elements.
static void keep_within_limit(const Model *m, Type tile) {
    while (elements_under(m->widths, tile) > MAX_SOURCE_ELEMENTS) {
        int *widest = NULL;
        for (int i = 0; i < tile.rank; i++) {
            int axis = free_axis(tile.shape[i]);
            if (axis >= 0 && (!widest || m->widths[axis] > *widest)) widest = &m->widths[axis];
        }
        if (!widest || *widest == 1) return;
        *widest /= 2;
    }
}

// ---- Runs

static bool is_legal(const Kernel *probe, int axis, int width) {
    VEC_EACH(rule, &probe->width_rules) {
        bool fits = width % rule->run == 0 || (!rule->whole && rule->run % width == 0);
        if (rule->axis == axis && (!fits || rule->alignment % min_of(width, rule->run))) return false;
    }
    return true;
}

// A width is the better, the nearer it is to the wanted one, and the more of a vector divides it.
static double fitness(int width, int wanted) {
    return (double)(min_of(width & -width, NARROWEST) * min_of(width, wanted)) /
           (double)max_of(width, wanted);
}

// Where no width is legal, the least multiple of the runs leaves the elaborator to say what is missing.
const int *legal_widths(const Kernel *probe, const int *wanted) {
    int *widths = arena_copy(&probe->cx->arena, wanted, sizeof(int) * (size_t)probe->free_widths);
    for (int axis = 0; axis < probe->free_widths; axis++) {
        if (is_legal(probe, axis, wanted[axis])) continue;
        int64_t common = 1;
        VEC_EACH(rule, &probe->width_rules)
            if (rule->axis == axis)
                common = min_of(common / gcd_of(common, rule->run) * rule->run, MAX_SOURCE_ELEMENTS);
        widths[axis] = (int)common;
        double best = is_legal(probe, axis, widths[axis]) ? fitness(widths[axis], wanted[axis]) : 0;
        for (int width = 1; width < 2 * wanted[axis]; width++) {
            if (fitness(width, wanted[axis]) <= best || !is_legal(probe, axis, width)) continue;
            best = fitness(widths[axis] = width, wanted[axis]);
        }
    }
    return widths;
}

int *choose_widths(Kernel *probe, const Target *target) {
    Arena *arena = &probe->cx->scratch;
    int *widths = NEW_ARRAY(&probe->cx->arena, int, probe->free_widths);
    Ops grids = ops_with(probe, probe->body, OP_GRID);
    VEC_EACH(grid, &grids) {
        Model m = {.target = target,
                   .grid = *grid,
                   .dots = ops_with(probe, (*grid)->regions[0], OP_DOT),
                   .widths = widths};
        m.in_tmem = target->tensor_columns && m.dots.count > 1;
        find_tiles(&m, arena, *grid);
        choose_product_widths(&m);
        choose_other_widths(&m, arena);
        VEC_EACH(tile, &m.tiles) keep_within_limit(&m, *tile);
    }
    for (int i = 0; i < probe->free_widths; i++)
        if (!widths[i]) widths[i] = 4 * NARROWEST;
    return widths;
}
