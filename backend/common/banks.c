// Lays out the shared memory through which two layouts exchange elements, so that neither has bank conflicts.
//
// Shared memory serves 128 bytes at a time, one word from each of 32 banks. The lanes that are served
// together differ in a few bits of their offsets. Those of these bits that lie above the banks are made to
// flip bank bits in which the same lanes do not differ already.
#include "lower.h"

enum { BANK_BITS = 7, BANK_BYTES = 1 << BANK_BITS, BANKS = BANK_BYTES / WORD_BYTES };

static int access_bytes(const Transfer *t) {
    return (int)bytes_for(t->tile->type.element, transfer_width(t));
}

static int lanes_served(const Transfer *t) {
    return BANK_BYTES / (int)max_of(WORD_BYTES, access_bytes(t));
}

static int lane_offset(const Transfer *t, int lane) {
    int place[MAX_RANK];
    layout_place(t->layout, LEVEL_LANE, lane, place);
    return shared_offset(t->tile, place) & ((1 << OFFSET_BITS) - 1);
}

static int bank_of(const SharedTile *tile, int offset) {
    return swizzled_offset(tile, offset) / WORD_BYTES % BANKS;
}

// Returns the union of a set of banks and its image under XOR by `bank`.
static uint32_t span_with(uint32_t span, int bank) {
    uint32_t joined = span;
    for (int other = 0; other < BANKS; other++) joined |= (span >> other & 1) << (other ^ bank);
    return joined;
}

// The banks that the served lanes reach through the bits that flip something already, or lie in the banks.
static uint32_t banks_reached(const Transfer *t) {
    uint32_t span = 1;
    for (int bytes = WORD_BYTES; bytes < access_bytes(t); bytes *= 2)
        span = span_with(span, bytes / WORD_BYTES);
    for (int lane = 1; lane < lanes_served(t); lane *= 2)
        span = span_with(span, bank_of(t->tile, lane_offset(t, lane)));
    return span;
}

static bool moves_by(const Transfer *t, int offset) {
    for (int lane = 1; lane < lanes_served(t); lane *= 2)
        if (lane_offset(t, lane) == offset) return true;
    return false;
}

static void choose_flips(SharedTile *tile, Transfer *const sides[2]) {
    int step = (int)max_of(WORD_BYTES, max_of(access_bytes(sides[0]), access_bytes(sides[1])));
    for (int bit = BANK_BITS; bit < OFFSET_BITS; bit++) {
        uint32_t taken = 0;
        for (int s = 0; s < 2; s++) taken |= moves_by(sides[s], 1 << bit) ? banks_reached(sides[s]) : 0;
        for (int flip = step; taken && flip < BANK_BYTES && !tile->flips[bit]; flip += step)
            if (!(taken >> (flip / WORD_BYTES) & 1)) tile->flips[bit] = flip;
    }
}

static int64_t wavefronts(const Transfer *t) {
    int served = lanes_served(t), words[BANKS], depths[BANKS] = {0}, deepest = 1;
    for (int lane = 0; lane < served; lane++) {
        words[lane] = swizzled_offset(t->tile, lane_offset(t, lane)) / WORD_BYTES;
        int first = 0;
        while (words[first] != words[lane]) first++;
        if (first == lane) deepest = (int)max_of(deepest, ++depths[words[lane] % BANKS]);
    }
    return (int64_t)layout_size(t->layout, LEVEL_REGISTER) / transfer_width(t) * (BANKS / served) * deepest;
}

SharedTile exchange_tile(Lowering *l, int offset, Type type, Transfer write, Transfer read, int *most_bytes) {
    LLVMValueRef base = shared_pointer(l, offset);
    SharedTile tile, best = shared_tile(base, type, 0, 0);
    int64_t least = INT64_MAX;
    write.tile = read.tile = &tile;
    *most_bytes = VECTOR_BYTES;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        for (int bytes = VECTOR_BYTES; bytes >= WORD_BYTES; bytes /= 2) {
            write.most_bytes = read.most_bytes = bytes;
            // Strips whose rows are a power of two long keep the axes in bits of their own.
            int row_bytes = (int)bytes_for(type.element, type.shape[axis]);
            int strip_bytes = (int)min_of(row_bytes & -row_bytes, BANK_BYTES);
            tile =
                shared_tile(base, type, axis, type.rank > 1 && strip_bytes >= VECTOR_BYTES ? strip_bytes : 0);
            for (int bit = 0; bit < OFFSET_BITS; bit++) tile.flips[bit] = 0;
            if (type_bytes(type) % BANK_BYTES == 0) choose_flips(&tile, (Transfer *[]){&write, &read});
            int64_t cost = wavefronts(&write) + wavefronts(&read);
            if (cost >= least) continue;
            least = cost;
            best = tile;
            *most_bytes = bytes;
        }
    }
    return best;
}
