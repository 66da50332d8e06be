// Places grids that share one launch. Its blocks on an SM, and on AMD its warps, are those that suit them
// all. The slowest grid then chooses first, and the others take its cluster size.
#include "placing.h"

#include <limits.h>
#include <math.h>

static bool goes_before(const Trial *a, const Trial *b) {
    if (!a->attempt.products != !b->attempt.products) return a->attempt.products;
    return a->forecast.cycles > b->forecast.cycles;
}

// The block that products need is larger than a streaming grid's role, which is repeated to fill it. One
// warpgroup divides any block, if the registers that each thread then gets are ample; the general entry needs
// more.
static void fit_role_to_block(Placer *p, int grid, Placement fixed, int block_warps) {
    const Target *target = p->whole.target;
    const Attempt *attempt = &chosen(p, grid)->attempt;
    if (attempt->products || attempt->made.schedule != SCHEDULE_STATIC || fixed.warps ||
        block_warps % attempt->made.warps == 0 || attempt->made.warps < WARPGROUP)
        return;
    Decision wide = p->decisions[grid];
    fixed.warps = WARPGROUP;
    decide(p, grid, fixed, WARPGROUP, 0);
    const Trial *narrow = chosen(p, grid);
    int room = target->register_file / (block_warps * fixed.blocks * target->warp_size);
    if (narrow->attempt.miss || narrow->refused || 4 * narrow->forecast.registers > 3 * room)
        p->decisions[grid] = wide;
}

// A leader that shares no loads runs as well in clusters, so it leaves their size to a grid of some weight
// that does.
static int cluster_of_others(const Placer *p, int leader) {
    static const double least_weight = 0.25;
    int cluster = 0;
    for (int i = 0; i < p->grids.count && chosen(p, leader)->attempt.made.cluster <= 1; i++)
        if (chosen(p, i)->forecast.cycles >= least_weight * chosen(p, leader)->forecast.cycles)
            cluster = (int)max_of(cluster, chosen(p, i)->attempt.made.cluster);
    return cluster > 1 ? cluster : 0;
}

// Searches in earnest. A grid that had to narrow for a second block stays narrow.
static void decide_again(Placer *p, int grid, Placement fixed, int most_warps) {
    if (p->most_resident > 1) {
        if (chosen(p, grid)->attempt.asked.warps) fixed.warps = chosen(p, grid)->attempt.asked.warps;
        most_warps = (int)max_of(chosen(p, grid)->attempt.made.warps, WARPGROUP);
    }
    decide(p, grid, fixed, most_warps, p->budget);
}

static double weighted_cycles(const Placer *p, int grid) {
    static const double likely_trips = 8; // of a loop around grids
    const Trial *trial = chosen(p, grid);
    if (trial->refused || trial->attempt.miss) return INFINITY;
    return trial->forecast.cycles * (enclosing(p->grids.items[grid], OP_FOR) ? likely_trips : 1);
}

// The time of all grids at their usual placements for that many warps, or infinity once it passes `limit`.
static double cycles_with_warps(Placer *p, Placement fixed, int warps, double limit) {
    double cycles = 0;
    fixed.warps = warps;
    for (int i = 0; i < p->grids.count && cycles < limit; i++) {
        Decision own = p->decisions[i];
        if (chosen(p, i)->attempt.made.warps != warps) decide(p, i, fixed, 0, 0);
        cycles += chosen(p, i)->attempt.made.warps == warps ? weighted_cycles(p, i) : INFINITY;
        p->decisions[i] = own;
    }
    return cycles < limit ? cycles : INFINITY;
}

// Where one barrier serves the whole block, all grids have the same warps. Fewer than the most that any asks
// for must be clearly better.
static int common_warps(Placer *p, Placement fixed) {
    static const double clear_gain = 0.9;
    int most = 1, least = INT_MAX;
    for (int i = 0; i < p->grids.count; i++) {
        most = (int)max_of(most, chosen(p, i)->attempt.made.warps);
        least = (int)min_of(least, max_of(chosen(p, i)->attempt.made.warps, 1));
    }
    if (most == least || !p->budget) return most;
    double best = cycles_with_warps(p, fixed, most, INFINITY);
    for (; most % 2 == 0 && most / 2 >= least; most /= 2)
        if ((best = cycles_with_warps(p, fixed, most / 2, clear_gain * best)) == INFINITY) break;
    return most;
}

// The time of all grids at their usual placements with that many blocks on an SM, or infinity. Two blocks
// need grids of one warpgroup beside the producer's, since all share the launch's registers.
static double cycles_with_blocks(Placer *p, Placement fixed, int blocks) {
    double cycles = 0;
    p->most_resident = fixed.blocks = blocks;
    for (int i = 0; i < p->grids.count && cycles < INFINITY; i++) {
        Placement narrow = fixed;
        if (blocks > 1 && chosen(p, i)->forecast.warps > 2 * WARPGROUP && !fixed.warps)
            narrow.warps = WARPGROUP;
        decide(p, i, narrow, 0, 0);
        const Trial *trial = chosen(p, i);
        bool fits =
            trial->attempt.made.blocks == blocks && (blocks == 1 || trial->forecast.warps <= 2 * WARPGROUP);
        cycles += fits ? weighted_cycles(p, i) : INFINITY;
    }
    return cycles;
}

// One grid that fills an SM leaves the others no second block to hide their waits, so all may do better with
// half.
static int common_blocks(Placer *p, Placement fixed) {
    static const double clear_gain = 0.97;
    bool is_full = false;
    for (int i = 0; i < p->grids.count; i++) is_full |= chosen(p, i)->forecast.resident == 1;
    if (!is_full || !p->budget || !p->whole.target->spatial) return 1;
    Decision *own =
        arena_copy(&p->whole.kernel->cx->arena, p->decisions, sizeof *own * (size_t)p->grids.count);
    double one = cycles_with_blocks(p, fixed, 1), two = cycles_with_blocks(p, fixed, 2);
    if (two < clear_gain * one) return 2;
    p->decisions = own;
    p->most_resident = 1;
    return 1;
}

void decide_together(Placer *p, Placement fixed) {
    bool share_warps = p->whole.target->named_barriers == 1;
    int leader = 0;
    bool share_blocks = p->whole.multiplying_grids > 1 && !fixed.blocks;
    if (share_blocks) fixed.blocks = 1;
    for (int i = 0; i < p->grids.count; i++) {
        decide(p, i, fixed, 0, 0);
        if (goes_before(chosen(p, i), chosen(p, leader))) leader = i;
    }
    if (share_blocks) fixed.blocks = common_blocks(p, fixed);
    if (!fixed.cluster) fixed.cluster = cluster_of_others(p, leader);
    decide_again(p, leader, fixed, 0);
    if (share_warps && !fixed.warps) {
        fixed.warps = common_warps(p, fixed);
        if (fixed.warps != chosen(p, leader)->attempt.made.warps) decide(p, leader, fixed, 0, p->budget);
    }
    Placement first = chosen(p, leader)->attempt.made;
    fixed.cluster = (int)max_of(first.cluster, 1);
    fixed.blocks = (int)max_of(first.blocks, 1);
    if (share_warps) fixed.warps = first.warps;
    int block_warps = 0;
    for (int i = 0; i < p->grids.count; i++) {
        if (i != leader) decide_again(p, i, fixed, first.warps);
        if (chosen(p, i)->attempt.made.schedule == SCHEDULE_SPATIAL)
            block_warps = (int)max_of(block_warps, round_up(chosen(p, i)->forecast.warps, WARPGROUP));
    }
    for (int i = 0; i < p->grids.count && block_warps && p->whole.multiplying_grids; i++)
        fit_role_to_block(p, i, fixed, block_warps);
}
