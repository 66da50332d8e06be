// Looks for a grid's best placement. It starts from the usual one, and takes each *move* in turn: a change of
// one choice, with those that depend on it opened again. A move is kept if the grid that it builds is clearly
// faster, since a search exploits every cost that its model lacks. The search ends when no move helps, when
// the time is near its floor, or when the budget is spent.
#include "heddle/search.h"

#include <math.h>
#include <string.h>

enum { MAX_STAGES = 8, MAX_BLOCKS = 4, MAX_TRANSPOSED_ALONE = 6, MAX_RETREATS = 2 };

// The model knows least of the memory system, where a streaming grid's time lies, and of how other units and
// schedules compare. Such moves must gain more.
static const double clear_gain = 0.97, large_gain = 0.85, near_floor = 1.08;
// Real sizes may have another bottleneck than the likely ones, so a busier matrix unit counts against a
// placement.
static const double price_of_matrix_load = 0.1;

typedef struct Searcher {
    const Search *search;
    Decision *decision;
    int spent;
    bool improved;
} Searcher;

static const Trial *chosen(const Searcher *s) {
    return &s->decision->trials.items[s->decision->chosen];
}

static const Placement *current(const Searcher *s) {
    return &chosen(s)->attempt.made;
}

// The index of a placement's trial, which is run only once.
static int trial_of(Searcher *s, Placement asked) {
    Decision *decision = s->decision;
    if (decision->trials.count) placement_override(&asked, &decision->trials.items[0].attempt.hinted);
    for (int i = 0; i < decision->trials.count; i++)
        if (placement_equal(&decision->trials.items[i].attempt.asked, &asked)) return i;
    s->spent++;
    VEC_PUSH(&s->search->cx->arena, &decision->trials, s->search->build(s->search->builder, asked));
    return decision->trials.count - 1;
}

static double score(const Trial *trial) {
    return trial->forecast.cycles * (1 + price_of_matrix_load * trial->forecast.load[PIPE_MATRIX]);
}

static bool is_done(const Searcher *s) {
    const Trial *best = chosen(s);
    return s->spent >= s->search->budget || best->refused || best->attempt.miss ||
           best->forecast.cycles <= near_floor * best->forecast.floor;
}

static bool keeps_fixed_choices(const Searcher *s, const Placement *p) {
    Placement fixed = *p;
    placement_override(&fixed, &s->search->fixed);
    placement_override(&fixed, &chosen(s)->attempt.hinted);
    if (p->schedule == current(s)->schedule) fixed.schedule = p->schedule; // The grid may have stepped down.
    return placement_equal(&fixed, p);
}

// A move may give up stages or room in tensor memory to fit, but nothing else.
static void try_for_gain(Searcher *s, Placement asked, double gain) {
    if (is_done(s) || !keeps_fixed_choices(s, &asked)) return;
    int index = trial_of(s, asked);
    for (int i = 0; i < MAX_RETREATS && s->decision->trials.items[index].attempt.miss; i++) {
        const Attempt *attempt = &s->decision->trials.items[index].attempt;
        Placement next, same = asked;
        if (!retreat(s->search->target, attempt, &next)) return;
        same.stages = asked.stages ? asked.stages : next.stages;
        same.stores = next.stores;
        same.tmem = next.tmem;
        if (!placement_equal(&next, &same) || !keeps_fixed_choices(s, &next)) return;
        index = trial_of(s, next);
    }
    const Trial *trial = &s->decision->trials.items[index];
    if (trial->refused || trial->attempt.miss) return;
    if (score(trial) > score(chosen(s)) * (trial->attempt.products ? gain : large_gain)) return;
    s->decision->chosen = index;
    s->improved = true;
}

static void try_move(Searcher *s, Placement asked) {
    try_for_gain(s, asked, clear_gain);
}

// ---- Moves

// The chosen placement as it was asked for, with the sizes of its rings and of tensor memory open again.
static Placement resized(const Searcher *s) {
    Placement p = chosen(s)->attempt.asked;
    p.stages = p.stores = p.tmem = 0;
    placement_override(&p, &s->search->fixed);
    placement_override(&p, &chosen(s)->attempt.hinted);
    if (p.schedule > current(s)->schedule) p.schedule = current(s)->schedule;
    return p;
}

static void try_transposing(Searcher *s, int products) {
    Placement p = resized(s);
    p.transposed ^= products;
    p.synchronous = 0;
    int warps = current(s)->warps, before = s->decision->chosen;
    if (!s->search->fixed.warps && !chosen(s)->attempt.hinted.warps) p.warps = 0;
    try_move(s, p);
    // The usual warps for the new shapes may be more than a thin product can use.
    const Placement *tried = &s->decision->trials.items[s->decision->trials.count - 1].attempt.made;
    p.warps = warps;
    if (before == s->decision->chosen && tried->transposed == p.transposed && tried->warps > warps)
        try_move(s, p);
}

static int all_products(const Searcher *s) {
    return (int)(2U * (unsigned)product_bit(chosen(s)->attempt.products - 1) - 1);
}

// Products that are too thin for the asynchronous unit may gain from the turn alone, without moving to it.
static void transpose_thin_products(Searcher *s) {
    if (!s->search->target->units[0].asynchronous || chosen(s)->attempt.has_asynchronous_product) return;
    Placement p = resized(s);
    p.transposed ^= p.synchronous = all_products(s);
    try_move(s, p);
}

static void transpose_products(Searcher *s) {
    int count = chosen(s)->attempt.products;
    if (count) try_transposing(s, all_products(s));
    if (count) transpose_thin_products(s);
    for (int i = 0; count > 1 && count <= MAX_TRANSPOSED_ALONE && i < count; i++)
        try_transposing(s, product_bit(i));
}

static void add_consumer(Searcher *s) {
    if (!s->search->target->tensor_columns || !chosen(s)->attempt.products ||
        current(s)->schedule != SCHEDULE_SPATIAL)
        return;
    for (int consumers = CONSUMERS_HALVES;
         consumers <= CONSUMERS_ITERATIONS && current(s)->consumers <= CONSUMERS_ONE; consumers++) {
        if (consumers == CONSUMERS_ITERATIONS && !current(s)->tmem)
            break; // Threads do nothing between products.
        Placement p = resized(s);
        p.consumers = consumers;
        p.warps = WARPGROUP;
        p.blocks = 0;
        try_move(s, p);
    }
}

static void change_warps(Searcher *s) {
    int most = s->search->most_warps ? s->search->most_warps : s->search->target->max_warps;
    if (chosen(s)->attempt.products) most = (int)min_of(most, 4 * WARPGROUP);
    Placement from = *current(s), base = resized(s);
    for (int i = 0; i < 2; i++) {
        Placement p = base;
        p.warps = i ? from.warps / 2 : 2 * from.warps;
        if (p.warps < (chosen(s)->attempt.products ? WARPGROUP : 1) || p.warps > most) continue;
        try_move(s, p);
        if (i || chosen(s)->attempt.products < 2) continue;
        p.rows = ROWS_SPLIT; // More warps may need to share rows.
        try_move(s, p);
    }
}

static void leave_asynchronous_unit(Searcher *s) {
    Placement p = resized(s);
    if (!chosen(s)->attempt.has_asynchronous_product || current(s)->scales == SCALES_UNIT) return;
    p.synchronous = all_products(s);
    try_for_gain(s, p, large_gain);
}

static void move_scales(Searcher *s) {
    Placement p = resized(s);
    p.scales = current(s)->scales == SCALES_SUMS ? SCALES_OPERANDS : SCALES_SUMS;
    if (current(s)->scales > SCALES_UNIT) try_move(s, p);
}

static void add_block(Searcher *s) {
    if (!chosen(s)->attempt.products || chosen(s)->forecast.resident >= MAX_BLOCKS) return;
    Placement p = resized(s);
    p.blocks = chosen(s)->forecast.resident + 1;
    try_move(s, p);
    if (current(s)->blocks == p.blocks || current(s)->warps <= WARPGROUP) return;
    p.warps = current(s)->warps / 2;
    try_move(s, p);
}

static void change_stages(Searcher *s) {
    static const int changes[] = {2, 1, -1};
    for (int i = 0, from = current(s)->stages; from && from == current(s)->stages && i < COUNT_OF(changes);
         i++) {
        Placement p = chosen(s)->attempt.asked;
        p.stages = from + changes[i];
        // A stage that makes way for more blocks is missed in a launch that has too few to fill the room.
        if (p.stages >= 1 && p.stages <= MAX_STAGES && !chosen(s)->attempt.has_hinted_stages)
            try_for_gain(s, p, changes[i] < 0 ? large_gain : clear_gain);
    }
}

static void change_schedule(Searcher *s) {
    Placement p = resized(s);
    // A streaming loop whose registers leave an SM few blocks has few loads in flight, unless they run ahead.
    bool starves = current(s)->schedule == SCHEDULE_STATIC && !chosen(s)->attempt.products &&
                   chosen(s)->forecast.resident < MAX_BLOCKS;
    if (!starves && (current(s)->schedule != SCHEDULE_SPATIAL || current(s)->tasks == TASKS_ROLES)) return;
    // With no product, a grid has a producer to load while it waits for other grids, which the model does not
    // see.
    if (current(s)->schedule == SCHEDULE_SPATIAL && !chosen(s)->attempt.products) return;
    p.schedule = SCHEDULE_TEMPORAL;
    p.consumers = 0;
    try_for_gain(s, p, large_gain);
}

static void try_staging(Searcher *s) {
    Placement p = resized(s);
    p.small_loads = SMALL_LOADS_STAGED;
    if (current(s)->small_loads == SMALL_LOADS_AHEAD) try_move(s, p);
}

// Tries each other value of a choice that mattered.
static void vary(Searcher *s, size_t field, int values) {
    int was = *(const int *)((const char *)current(s) + field);
    for (int value = 1; was && value <= values; value++) {
        Placement p = chosen(s)->attempt.asked;
        *(int *)((char *)&p + field) = value;
        if (value != was) try_move(s, p);
    }
}

static void try_every_move(Searcher *s) {
    add_consumer(s);
    transpose_products(s);
    move_scales(s);
    change_warps(s);
    vary(s, offsetof(Placement, rows), ROWS_SPLIT);
    try_staging(s);
    add_block(s);
    change_stages(s);
    vary(s, offsetof(Placement, groups), GROUPS_ALTERNATE);
    vary(s, offsetof(Placement, barriers), BARRIERS_PRODUCT);
    if (chosen(s)->forecast.cycles > chosen(s)->forecast.unspilled_cycles) { // These two only save registers.
        vary(s, offsetof(Placement, overlap), OVERLAP_TRIPS);
        vary(s, offsetof(Placement, small_loads), SMALL_LOADS_IN_PLACE);
    }
    if (current(s)->cluster > 1) vary(s, offsetof(Placement, cluster), 1);
    leave_asynchronous_unit(s);
    change_schedule(s);
}

void search_placements(const Search *search, Decision *decision) {
    Searcher s = {search, .decision = decision};
    Placement asked = search->fixed;
    for (int tried = 0; tried == decision->trials.count; tried++) { // A placement met twice ends the retreat.
        decision->chosen = trial_of(&s, asked);
        const Trial *last = chosen(&s);
        if (!last->attempt.miss || last->refused || !retreat(search->target, &last->attempt, &asked)) break;
    }
    s.spent = 0;
    do {
        s.improved = false;
        try_every_move(&s);
    } while (s.improved);
}
