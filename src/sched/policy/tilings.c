// Picks the few tilings that cover a kernel's problems, where its products have free widths. Tiles that suit
// a large problem leave most SMs idle on a small or thin one, so narrower ones are candidates too, each with
// and without its sum cut into parts.
//
// A candidate's time is a formula of the kernel's sizes, built as IR in the probe. Here it is evaluated for
// sample sizes, and candidates are taken for as long as one gains clearly on those before it. The launcher
// evaluates the same formulas, and takes the quickest entry. Sizes that `-D` fixes are the same in every
// sample.
#include "widths.h"

#include "heddle/costs.h"
#include "heddle/plan.h"

#include <math.h>

enum {
    SAMPLES = 256,
    LARGE_SIZE = 1 << 15,
    LARGE_BATCH = 32,
    GROUP_ROWS = 64,
    STAGE_BYTES = 32 * 1024,   // a narrow tile's trips grow up to this
    TRIP_CYCLES = 200,         // the least that a trip's waits and signals take
    ISSUE_INTERVAL = 2,        // cycles, since few warps compute beside a product
    WIDENING_INSTRUCTIONS = 2, // for each element
    LAUNCH_CYCLES = 5000,
    PARTS_CYCLES = 7000, // to zero a barrier, cross it, and add the parts
};

// A further entry must save this share of the time, in geometric mean over the samples.
static const double worthwhile = 0.005;
static const double near_tie = 0.975;

typedef struct Coverer {
    Kernel *probe;
    const Target *target;
    Builder b;
    Op *grid, *loop; // `loop` holds the first product, or is NULL
    Ops ranges, dots;
    int axes[2]; // the free widths of ranges along the first product's rows and columns, or -1
    const int *widest;
    Value *least; // the time of any tiling
    Tilings candidates;
} Coverer;

// ---- The formula, in f64

static Value *number(Coverer *c, double x) {
    return build_bits(&c->b, F64, bits_from_double(F64, x));
}

static Value *with(Coverer *c, Opcode code, Value *x, double y) {
    return build_binary(&c->b, code, x, number(c, y));
}

static Value *combine(Coverer *c, Opcode code, Value *x, Value *y) {
    return build_binary(&c->b, code, x, y);
}

static int probe_width(const Op *loop) {
    const Op *trips = defined_by(operand(loop, 0), OP_TRIPS);
    return trips ? trips->at.width : 1;
}

// A count that only the GPU knows is taken to be the likely one.
static Value *trips_of(Coverer *c, const Op *loop, const int *widths) {
    const Op *trips = defined_by(operand(loop, 0), OP_TRIPS);
    int width = (int)width_under(widths, probe_width(loop));
    if (!trips || !is_host_value(result(trips, 0)))
        return number(c, width > 1 ? (double)ceil_div(LIKELY_SIZE, width) : LIKELY_TRIPS);
    Value *count = build_span_op(&c->b, OP_TRIPS, operand(trips, 0), operand(trips, 1), width);
    return build_cast(&c->b, build_cast(&c->b, count, U32), F64);
}

// What one trip, or the rest of one iteration, asks of an SM.
typedef struct Work {
    double cycles, bytes;
} Work;

static double product_time(const Target *target, const Op *dot, const int *widths) {
    Type a = with_element(operand(dot, 0)->type, multiplied_element(target, dot));
    const MatrixUnit *unit = unit_for(target, dot);
    double m = (double)width_under(widths, a.shape[0]), k = (double)width_under(widths, a.shape[1]);
    double n = (double)width_under(widths, result(dot, 0)->type.shape[1]);
    if (!unit) return m * n * k / target->costs->vector_rate;
    // Each warp reads its own rows and columns from shared memory, which small tiles cannot amortize.
    double reads = 2 * (m + n) * k * element_bits(a.element) / 8 / target->costs->shared_bytes;
    double arithmetic = m * n * k / unit->rate;
    double vector = must_scale_sums(target, dot) ? m * n : 0;
    for (int i = 0; i < 2; i++)
        if (widens_operand(target, dot, i) || element_bits(a.element) < element_bits(unit->element))
            vector += (i ? n : m) * k * WIDENING_INSTRUCTIONS * ISSUE_INTERVAL;
    return hypot(arithmetic, reads / 2) + vector / target->costs->vector_rate;
}

static Work work_of(const Coverer *c, const int *widths, bool in_loop) {
    const Costs *rates = c->target->costs;
    double computing = 0, bytes = 0;
    EACH_OP_DEEP(op, c->grid->regions[0]) {
        if ((loop_around(op) != NULL) != in_loop) continue;
        bool accumulates = op->code == OP_ADD && defined_by(operand(op, 1), OP_DOT);
        if (op->code == OP_DOT) computing += product_time(c->target, op, widths);
        if (op_is(op, ELEMENTWISE) && !accumulates)
            computing += (double)elements_under(widths, result(op, 0)->type) * instructions_per_element(op) *
                         ISSUE_INTERVAL / rates->vector_rate;
        if (is_access(op))
            bytes += (double)bytes_for(access_type(op).element, elements_under(widths, access_type(op)));
    }
    if (!in_loop) return (Work){computing + bytes / rates->store_bytes + 2 * rates->memory_latency, bytes};
    return (Work){fmax(fmax(computing, bytes / rates->port_bytes), TRIP_CYCLES), bytes};
}

static bool has_width(Type type, int width) {
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] == width && width > 1) return true;
    return false;
}

// The time that memory takes to deliver each element that the loop loads once, which no tiling changes.
static Value *memory_time(Coverer *c) {
    const Costs *rates = c->target->costs;
    int *ones = NEW_ARRAY(&c->probe->cx->scratch, int, c->probe->free_widths);
    Value *sum = number(c, 0);
    EACH_OP_DEEP(op, c->grid->regions[0]) {
        if (op->code != OP_LOAD || !c->loop || loop_around(op) != c->loop) continue;
        Type type = access_type(op);
        double bytes = (double)bytes_for(type.element, elements_under(ones, type));
        Value *time = with(c, OP_MUL, trips_of(c, c->loop, ones), bytes / rates->memory_bytes / rates->units);
        VEC_EACH(range, &c->ranges)
            if (has_width(type, probe_width(*range)))
                time = combine(c, OP_MUL, time, trips_of(c, *range, ones));
        sum = combine(c, OP_ADD, sum, time);
    }
    return sum;
}

// Along `paired_axis`, if that is not -1, blocks come in clusters of two.
static void build_formula(Coverer *c, Tiling *tiling, int paired_axis) {
    const Costs *rates = c->target->costs;
    Work trip = work_of(c, tiling->widths, true), rest = work_of(c, tiling->widths, false);
    Value *tiles = number(c, 1), *trips = c->loop ? trips_of(c, c->loop, tiling->widths) : number(c, 1);
    VEC_EACH(range, &c->ranges) {
        Value *count = trips_of(c, *range, tiling->widths);
        if (free_axis(probe_width(*range)) >= 0 && free_axis(probe_width(*range)) == paired_axis)
            count = with(c, OP_MUL, build_unary(&c->b, OP_CEIL, with(c, OP_DIV, count, 2)), 2);
        if (c->axes[0] >= 0 && free_axis(probe_width(*range)) == c->axes[0]) tiling->row_tiles = count;
        tiles = combine(c, OP_MUL, tiles, count);
    }
    double fixed = LAUNCH_CYCLES;
    if (tiling->narrow_widths) {
        tiling->parts = build_part_count(&c->b, build_cast(&c->b, tiles, I64), build_cast(&c->b, trips, I64),
                                         rates->units);
        Value *parts = build_cast(&c->b, tiling->parts, F64);
        tiles = combine(c, OP_MUL, tiles, parts);
        trips = build_unary(&c->b, OP_CEIL, combine(c, OP_DIV, trips, parts));
        fixed += PARTS_CYCLES;
        rest.cycles +=
            2 * 4 * (double)elements_under(tiling->widths, result(c->loop, 0)->type) / rates->store_bytes;
    }
    Value *waves = build_unary(&c->b, OP_CEIL, with(c, OP_DIV, tiles, rates->units));
    Value *alone =
        combine(c, OP_MUL, waves, with(c, OP_ADD, with(c, OP_MUL, trips, trip.cycles), rest.cycles));
    Value *cached =
        with(c, OP_MUL, combine(c, OP_MUL, tiles, trips), trip.bytes / rates->l2_bytes / rates->units);
    Value *time = with(c, OP_ADD, combine(c, OP_MAX, combine(c, OP_MAX, alone, cached), c->least), fixed);
    // A slight preference for less traffic settles ties, and a grid of 2^31 iterations is never the quickest.
    time = combine(c, OP_ADD, time, with(c, OP_MUL, combine(c, OP_ADD, alone, cached), 0.05));
    tiling->cycles = build_select(&c->b, with(c, OP_LT, tiles, INT32_MAX), time, number(c, 1e300));
}

// ---- Candidates

static int *copy_widths(const Coverer *c, const int *widths) {
    return arena_copy(&c->probe->cx->arena, widths, sizeof(int) * (size_t)c->probe->free_widths);
}

static bool computes_operand(const Coverer *c, int which) {
    const Op *dot = c->dots.items[0];
    if (widens_operand(c->target, dot, which)) return true;
    const Value *x = operand(dot, which);
    while (defined_by(x, OP_TRANSPOSE) || defined_by(x, OP_MASK)) x = operand(x->op, 0);
    return x->op && op_is(x->op, ELEMENTWISE) && !only_narrows_to_tf32(x) && loop_around(x->op);
}

// A narrower tile takes longer steps through its sum, so that it has as many bytes in flight.
static void deepen(const Coverer *c, int *widths) {
    int axis = free_axis(operand(c->dots.items[0], 0)->type.shape[1]);
    if (axis < 0 || !c->loop || probe_width(c->loop) != FIRST_PROBE_WIDTH + axis) return;
    VEC_EACH(dot, &c->dots)
        if (has_width(result(*dot, 0)->type, FIRST_PROBE_WIDTH + axis)) return;
    double most = fmin(work_of(c, c->widest, true).bytes, STAGE_BYTES);
    while (widths[axis] < WIDEST && 2 * work_of(c, widths, true).bytes <= most) widths[axis] *= 2;
}

static void add_candidate(Coverer *c, int rows, int columns, bool may_cut) {
    int *widths = copy_widths(c, c->widest);
    for (int i = 0; i < 2; i++)
        if (c->axes[i] >= 0) widths[c->axes[i]] = i ? columns : rows;
    // A warpgroup computes an operand straight into its registers only if it has that many rows of it.
    for (int i = 0; i < 2 && c->candidates.count; i++)
        if (c->axes[i] >= 0 && computes_operand(c, i) && widths[c->axes[i]] < GROUP_ROWS) return;
    deepen(c, widths);
    for (int cuts = 0; cuts <= may_cut; cuts++) {
        Tiling tiling = {widths, .narrow_widths = cuts ? copy_widths(c, widths) : NULL};
        build_formula(c, &tiling, -1);
        VEC_PUSH(&c->probe->cx->scratch, &c->candidates, tiling);
    }
}

static void add_candidates(Coverer *c, bool may_cut) {
    c->least = memory_time(c);
    int widest[2];
    for (int i = 0; i < 2; i++) widest[i] = c->axes[i] < 0 ? NARROWEST : c->widest[c->axes[i]];
    for (int m = widest[0]; m >= NARROWEST; m /= 2)
        for (int n = widest[1]; n >= NARROWEST; n /= 2) add_candidate(c, m, n, may_cut);
    // A computed operand costs less on the narrower side.
    for (int m = 2 * widest[0]; c->axes[0] >= 0 && c->axes[1] >= 0 && c->dots.count == 1 && m <= widest[1];
         m *= 2)
        if (computes_operand(c, 1)) add_candidate(c, m, widest[0] * widest[1] / m, false);
}

// ---- Samples

static bool ends_at(const Op *loop, int param) {
    const Op *trips = loop ? defined_by(operand(loop, 0), OP_TRIPS) : NULL;
    const Op *bound = trips ? defined_by(operand(trips, 1), OP_PARAM) : NULL;
    return bound && bound->at.param == param;
}

static bool bounds_axis(const Coverer *c, int param, int width) {
    VEC_EACH(range, &c->ranges)
        if (probe_width(*range) == width && ends_at(*range, param)) return true;
    return false;
}

// Rows count tokens, and may be very few. Columns and sums count features, and other sizes count batches.
static int64_t sample_size(const Coverer *c, int param, unsigned draw) {
    static const int rows[] = {1, 16, 64, 128, 256, 1024, 2304, 8192}, batches[] = {1, 4, 32};
    static const int columns[] = {256, 1024, 2048, 4096, 4096, 8192, 14336, 28672},
                     sums[] = {1024, 4096, 4096, 8192, 65536};
    const Op *dot = c->dots.items[0];
    if (bounds_axis(c, param, result(dot, 0)->type.shape[0])) return rows[draw % COUNT_OF(rows)];
    if (bounds_axis(c, param, result(dot, 0)->type.shape[1])) return columns[draw % COUNT_OF(columns)];
    if (ends_at(c->loop, param)) return sums[draw % COUNT_OF(sums)];
    return bounds_axis(c, param, 1) ? batches[draw % COUNT_OF(batches)] : LIKELY_SIZE;
}

typedef struct Sample {
    int64_t *sizes; // by parameter
    uint64_t *bits; // by value
    double best;    // the time of the quickest tiling so far
} Sample;

// With a `side`, every size but a batch is that.
static Sample take_sample(const Coverer *c, FactTable *facts, uint32_t *seed, int side) {
    Context *cx = c->probe->cx;
    Sample sample = {NEW_ARRAY(&cx->arena, int64_t, c->probe->params.count),
                     NEW_ARRAY(&cx->scratch, uint64_t, c->probe->value_count), INFINITY};
    EACH_OP(op, c->probe->body) {
        if (op->results.count != 1 || result(op, 0)->type.kind != TYPE_DATA) continue;
        Element element = result(op, 0)->type.element;
        uint64_t *bits = &sample.bits[result(op, 0)->id], operands[3] = {0};
        if (op->code == OP_CONST) *bits = op->at.bits;
        if (op->code == OP_PARAM && element_is_integer(element)) {
            int64_t *size = &sample.sizes[op->at.param];
            Facts known = facts_of(facts, result(op, 0));
            *seed = *seed * 1664525 + 1013904223;
            if (!*size)
                *size = min_of(max_of(side ? (bounds_axis(c, op->at.param, 1)
                                                  ? ceil_div((int64_t)LARGE_BATCH * side, LARGE_SIZE)
                                                  : side)
                                           : sample_size(c, op->at.param, *seed >> 16),
                                      known.min),
                               known.max);
            *bits = bits_from_int(element, *size);
        }
        if (!op_is(op, ELEMENTWISE)) continue;
        for (int i = 0; i < op->operands.count; i++) operands[i] = sample.bits[operand(op, i)->id];
        *bits = fold_element(op->code, operand(op, op->operands.count - 1)->type.element, element,
                             op->at.width, operands);
    }
    return sample;
}

static double time_in(const Sample *sample, const Tiling *tiling) {
    return bits_to_double(F64, sample->bits[tiling->cycles->id]);
}

// ---- Covering

static double gain_in(const Sample *sample, const Tiling *tiling) {
    return fmax(log(sample->best / time_in(sample, tiling)), 0);
}

// The scheduler takes the sizes from a sample in which the tiling is the quickest, the one of median time.
static void set_likely_sizes(const Coverer *c, const Sample *samples, Tiling *tiling) {
    const Sample *won[SAMPLES] = {samples};
    int count = 0;
    for (const Sample *sample = samples; sample < samples + SAMPLES; sample++) {
        if (time_in(sample, tiling) > sample->best) continue;
        int at = count++;
        for (; at && won[at - 1]->best > sample->best; at--) won[at] = won[at - 1];
        won[at] = sample;
    }
    // A cluster along the rows would double the work of those that have one row of tiles, so they speak for
    // all.
    int flat = 0;
    const Sample *flattest[SAMPLES];
    for (int i = 0; tiling->row_tiles && i < count; i++)
        if (bits_to_double(F64, won[i]->bits[tiling->row_tiles->id]) <= 1) flattest[flat++] = won[i];
    const Sample *likely = flat && 4 * flat >= count ? flattest[flat / 2] : won[count / 2];
    tiling->sizes = likely->sizes;
    if (!tiling->narrow_widths) return;
    tiling->likely_parts = (int)max_of(next_power_of_two((int64_t)likely->bits[tiling->parts->id]), 2);
    // The grid that adds the parts should have as many iterations as the one that makes them.
    for (int i = 0, left = tiling->likely_parts; i < 2; i++)
        for (; c->axes[i] >= 0 && left > 1 && tiling->narrow_widths[c->axes[i]] > (i ? NARROWEST : 1);
             left /= 2)
            tiling->narrow_widths[c->axes[i]] /= 2;
}

// Sets each sample's time to that of the quickest of the tilings, but for the one at `left_out`.
static void time_samples(Sample *samples, const Tilings *taken, int left_out) {
    for (Sample *sample = samples; sample < samples + SAMPLES; sample++) {
        sample->best = INFINITY;
        for (int i = 0; i < taken->count; i++)
            if (i != left_out) sample->best = fmin(sample->best, time_in(sample, &taken->items[i]));
    }
}

// The candidate that gains most on the samples' times, or NULL if none is worthwhile.
static const Tiling *best_addition(const Coverer *c, const Sample *samples) {
    const Tiling *best = NULL;
    double most = worthwhile * SAMPLES;
    VEC_EACH(it, &c->candidates) {
        double gain = 0;
        for (int i = 0; i < SAMPLES; i++) gain += gain_in(&samples[i], it);
        if (gain > most) best = it;
        most = fmax(most, gain);
    }
    return best;
}

// The first tiling needs no workspace, and is the best where every open size is large. Near ties go to the
// widest.
static const Tiling *first_tiling(const Coverer *c, Sample large) {
    const Tiling *first = c->candidates.items;
    large.best = time_in(&large, first) * near_tie;
    VEC_EACH(it, &c->candidates) {
        if (it->narrow_widths || time_in(&large, it) >= large.best) continue;
        large.best = time_in(&large, first = it);
    }
    return first;
}

static bool has_open_rows(const Coverer *c, FactTable *facts) {
    VEC_EACH(range, &c->ranges) {
        Facts count = facts_of(facts, operand(*range, 0));
        if (free_axis(probe_width(*range)) == c->axes[0]) return count.min != count.max;
    }
    return false;
}

static Tilings cover(Coverer *c) {
    Sample samples[SAMPLES];
    FactTable *facts = facts_new(c->probe);
    uint32_t seed = 0;
    // The first is scheduled for large sizes, so its clusters pad a problem that has one row of tiles.
    Tiling first = *first_tiling(c, take_sample(c, facts, &(uint32_t){0}, LARGE_SIZE));
    if (c->target->multicast && c->axes[0] >= 0 && has_open_rows(c, facts))
        build_formula(c, &first, c->axes[0]);
    static const int sides[] = {512, 1024, 1024, 2048}; // One sample in eight is a small cube.
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = take_sample(c, facts, &seed, i % 8 ? 0 : sides[i / 8 % COUNT_OF(sides)]);
    Tilings taken = {0};
    for (const Tiling *next = &first; next && taken.count < MAX_TILINGS;) {
        VEC_PUSH(&c->probe->cx->arena, &taken, *next);
        time_samples(samples, &taken, -1);
        next = best_addition(c, samples);
    }
    // An early choice was a compromise between problems that later ones now serve, so each is made again.
    for (int i = 1; i < taken.count; i++) {
        time_samples(samples, &taken, i);
        const Tiling *better = best_addition(c, samples);
        if (better) taken.items[i] = *better;
    }
    time_samples(samples, &taken, -1);
    for (int i = 1; i < taken.count; i++) set_likely_sizes(c, samples, &taken.items[i]);
    return taken;
}

// Whether the kernel has one grid with products, and a range of that grid gives a free width to its first.
static bool find_axes(Coverer *c) {
    c->dots = ops_with(c->probe, c->probe->body, OP_DOT);
    if (!c->dots.count) return false;
    c->grid = enclosing(c->dots.items[0], OP_GRID);
    c->loop = loop_around(c->dots.items[0]);
    if (c->grid != enclosing(c->dots.items[c->dots.count - 1], OP_GRID)) return false;
    for (Op *range = inner_range(c->grid->regions[0]); range; range = inner_range(range->regions[0])) {
        VEC_PUSH(&c->probe->cx->scratch, &c->ranges, range);
        int axis = free_axis(probe_width(range));
        for (int i = 0; i < 2; i++)
            if (axis >= 0 && axis != c->axes[!i] && c->widest[axis] >= NARROWEST &&
                is_host_value(operand(range, 0)) &&
                result(c->dots.items[0], 0)->type.shape[i] == probe_width(range))
                c->axes[i] = axis;
    }
    return c->axes[0] >= 0 || c->axes[1] >= 0;
}

Tilings choose_tilings(Kernel *probe, const Target *target, LongSum *sum) {
    remove_dead_code(probe);
    Coverer c = {probe, target, builder_before(probe, probe->body->last), .axes = {-1, -1},
                 .widest = choose_widths(probe, target)};
    if (!find_axes(&c)) {
        Tilings one = {0};
        VEC_PUSH(&probe->cx->arena, &one, (Tiling){.widths = c.widest});
        return one;
    }
    add_candidates(&c, find_long_sum(probe, sum) && match_sum_axes(sum) && sum->loop == c.loop);
    return cover(&c);
}
