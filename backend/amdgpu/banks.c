// Picks each buffer's swizzle, so that none of the accesses to it meets a bank conflict.
//
// LDS serves a wave in groups of lanes. A group is closed under XOR, and so are its offsets: it is free of
// conflicts if the offsets that generate it still differ, once swizzled, in the bits that name a bank. Only
// threads touch a buffer here, so any linear swizzle will do, and a short search finds one for all accesses.
#include "../common/access.h"
#include "amdgpu.h"

#include <string.h>

enum { FIRST_SOURCE_BIT = 7, NARROW_BANK_BYTES = 1 << FIRST_SOURCE_BIT, MAX_GENERATORS = 5, RESTARTS = 40 };

typedef struct Group {
    int offsets[MAX_GENERATORS], count;
    int bank_bits; // the offset bits that pick a bank, except those within one lane's access
    int weight;    // how many such groups a wave's accesses have
} Group;

typedef VEC(Group) Groups;

// The lanes that generate a group of 16-byte reads, which are not neighbours.
static const int spread_of_8[] = {1, 2, 20}, spread_of_16[] = {1, 2, 12, 20}, neighbours[] = {1, 2, 4, 8, 16};

static void add_group(Lowering *l, Groups *groups, const Transfer *t, int bytes, int bank_bytes,
                      const int *lanes) {
    int width = (int)max_of(bytes, WORD_BYTES);
    Group group = {.bank_bits = bank_bytes - width,
                   .weight = (int)bytes_for(t->tile->type.element, layout_size(t->layout, LEVEL_REGISTER)) /
                             bytes * width};
    for (int i = 0; i < min_of(floor_log2(bank_bytes / width), MAX_GENERATORS); i++) {
        int place[MAX_RANK];
        layout_place(t->layout, LEVEL_LANE, lanes[i], place);
        group.offsets[group.count++] = shared_offset(t->tile, place) & ((1 << OFFSET_BITS) - width);
    }
    VEC_PUSH(l->arena, groups, group);
}

// gfx950 has twice the banks, which only its wider reads use.
static void add_access(Lowering *l, Groups *groups, const SharedTile *tile, Layout layout, bool writes) {
    Layout naming;
    bool transposes = !writes && amdgpu_naming_layout(l->target, tile, &layout, &naming);
    Transfer t = {.tile = tile, .layout = transposes ? &naming : &layout};
    int bytes = transposes ? TRANSPOSED_BYTES : (int)bytes_for(tile->type.element, transfer_width(&t));
    bool wide = !writes && bytes > WORD_BYTES && l->target->architecture >= CDNA4;
    int bank_bytes = wide ? 2 * NARROW_BANK_BYTES : NARROW_BANK_BYTES;
    add_group(l, groups, &t, bytes, bank_bytes, neighbours);
    if (!writes && bytes == VECTOR_BYTES)
        add_group(l, groups, &t, bytes, bank_bytes, wide ? spread_of_16 : spread_of_8);
}

static Groups find_groups(Lowering *l, const Op *buffer, const SharedTile *tile) {
    Groups groups = {0};
    VEC_EACH(view, &result(buffer, 0)->uses) {
        SharedTile seen = view->op->at.transposed ? transposed_tile(tile) : *tile;
        VEC_EACH(use, &result(view->op, 0)->uses) {
            const Op *op = use->op;
            const MatrixUnit *unit = op->code == OP_ISSUE ? product_unit(l->target, op) : NULL;
            if (unit)
                add_access(l, &groups, &seen,
                           layout_operand(unit, result(op, 0)->layout, use->operand, unit->k), false);
            if (op->code == OP_GET) add_access(l, &groups, &seen, *result(op, 0)->layout, false);
            if (op->code == OP_PUT) add_access(l, &groups, &seen, *operand(op, 1)->layout, true);
            if (op->code == OP_COPY && op->at.engine != ENGINE_ASYNC)
                add_access(l, &groups, &seen, copy_layout(l, op, access_vector_elements(l->facts, op)), true);
        }
    }
    return groups;
}

// Returns the rank of the vectors over GF(2).
static int rank_of(const int *vectors, int count) {
    int basis[MAX_GENERATORS], rank = 0;
    for (int i = 0; i < count; i++) {
        int vector = vectors[i];
        for (int j = 0; j < rank; j++) vector = (int)min_of(vector, vector ^ basis[j]);
        if (vector) basis[rank++] = vector;
    }
    return rank;
}

static int64_t conflicts(const Groups *groups, const SharedTile *tile) {
    int64_t sum = 0;
    VEC_EACH(group, groups) {
        int banks[MAX_GENERATORS];
        for (int i = 0; i < group->count; i++)
            banks[i] = swizzled_offset(tile, group->offsets[i]) & group->bank_bits;
        sum += (int64_t)group->weight *
               ((1 << (rank_of(group->offsets, group->count) - rank_of(banks, group->count))) - 1);
    }
    return sum;
}

// Changes one bit's flips at a time, for as long as that helps.
static int64_t descend(const Groups *groups, SharedTile *tile, int sources) {
    int64_t least = conflicts(groups, tile);
    for (int64_t before = INT64_MAX; least && least < before;) {
        before = least;
        for (int bit = FIRST_SOURCE_BIT; bit < OFFSET_BITS; bit++) {
            for (int flip = 0; sources >> bit & 1 && flip < NARROW_BANK_BYTES; flip += VECTOR_BYTES) {
                int kept = tile->flips[bit];
                tile->flips[bit] = flip;
                int64_t now = conflicts(groups, tile);
                if (now >= least) tile->flips[bit] = kept;
                least = min_of(least, now);
            }
        }
    }
    return least;
}

// Picks one of the eight vectors that span the narrow banks, by a linear congruential generator.
static int random_flip(uint32_t *noise) {
    *noise = *noise * 1664525 + 1013904223;
    return (int)(*noise >> 29) * VECTOR_BYTES;
}

// The first descent starts from no swizzle, since each bit that flips others may cost address registers.
static SharedTile search(Lowering *l, const Op *buffer, SharedTile tile) {
    memset(tile.flips, 0, sizeof tile.flips);
    Groups groups = find_groups(l, buffer, &tile);
    int sources = 0;
    VEC_EACH(group, &groups)
        for (int i = 0; i < group->count; i++) sources |= group->offsets[i];
    SharedTile best = tile;
    int64_t least = descend(&groups, &best, sources);
    for (uint32_t restart = 0, noise = 1; least && restart < RESTARTS; restart++) {
        for (int bit = FIRST_SOURCE_BIT; bit < OFFSET_BITS; bit++) {
            int flip = random_flip(&noise);
            tile.flips[bit] = sources >> bit & 1 ? flip : 0;
        }
        int64_t found = descend(&groups, &tile, sources);
        if (found < least) best = tile;
        least = min_of(least, found);
    }
    return best;
}

void amdgpu_swizzle(Lowering *l, const Op *buffer, SharedTile *tile) {
    Map *swizzles = &amdgpu_state(l)->swizzles;
    SharedTile *chosen = map_get_pointer(swizzles, buffer);
    if (!chosen) {
        chosen = NEW(l->arena, SharedTile);
        *chosen = search(l, buffer, *tile);
        map_put_pointer(l->arena, swizzles, buffer, chosen);
    }
    memcpy(tile->flips, chosen->flips, sizeof tile->flips);
}
