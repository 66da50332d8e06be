// Places a grid's channels, tables, mbarriers and each role's areas for exchanges and stores in shared
// memory. Channels within one role share bytes when they are not live at once. A grid that does not fit is
// ruled out, but still placed, so that the search can tell what was lost. Needs: layouts and barriers.
#include "areas.h"

#include "heddle/exchange.h"

#include <limits.h>
#include <stdlib.h>

enum {
    EXCHANGE_ALIGNMENT = 128,
    MAX_OWN_BYTES = 2048, // of one op
    MAX_ALL_OWN_BYTES = 8192,
    NEXT_GRID_BYTES = 512,      // for the mbarriers of a grid that gets a head start
    MAX_EXCHANGE_BYTES = 32768, // more would save few rounds, and fit fewer blocks on an SM
};

// From a write of a channel to the last read of what it wrote.
typedef struct LiveRange {
    const Op *first, *last; // in the innermost region that holds them all
    int from, to;           // as numbers
} LiveRange;

// Among other grids, the rings that TMA fills come first, and of those the ones that can be filled early.
typedef enum { TIER_OTHER, TIER_BY_TMA, TIER_OF_INPUT } Tier;

typedef struct Lifetime {
    Op *channel;
    Tier tier;
    const Op *role; // or NULL if several use it
    VEC(LiveRange) ranges;
    bool was_read; // by its latest use
    int alignment;
    int64_t bytes;
} Lifetime;

typedef VEC(Lifetime *) Lifetimes;

// ---- Lifetimes

// The op at which a product in the background is known to have read its operands.
static const Op *end_of_reading(const Op *op) {
    if (op->code != OP_ISSUE || !op->at.asynchronous) return op;
    int younger = 0;
    for (const Op *later = op->next; later; later = later->next) {
        if (later->code == OP_FINISH && later->at.pending <= younger) return later;
        younger += later->code == OP_ISSUE && later->at.asynchronous;
    }
    return op->parent->last;
}

static void note_use(Scheduler *s, Lifetime *life, const Op *op, const Map *numbers) {
    LiveRange *range = life->ranges.count ? &life->ranges.items[life->ranges.count - 1] : NULL;
    bool writes = op->code == OP_COPY || op->code == OP_PUT;
    life->role = !range || life->role == enclosing(op, OP_ROLE) ? enclosing(op, OP_ROLE) : NULL;
    bool starts_anew = range && writes && life->was_read && life->channel->at.slots == 1 &&
                       number_of_op(numbers, op) >= number_of_op(numbers, range->last->next);
    life->was_read = !writes;
    if (op->code == OP_COPY && op->at.engine == ENGINE_TMA && s->has_several_runs)
        life->tier = max_of(life->tier, access_reads_input(s->kernel, op) ? TIER_OF_INPUT : TIER_BY_TMA);
    if (!range || starts_anew) {
        VEC_PUSH(scratch(s), &life->ranges, (LiveRange){op, .last = op});
        return;
    }
    while (!ancestor_in(range->first->parent, op)) range->first = parent_op(range->first);
    const Op *last = ancestor_in(range->first->parent, end_of_reading(op));
    if (range->last->parent != last->parent ||
        number_of_op(numbers, last) > number_of_op(numbers, range->last))
        range->last = last;
    if (last->code == OP_YIELD) range->first = range->last = parent_op(last);
}

// A slot may be acquired long before its first write. Reads since that barrier are not ordered before the
// write.
static const Op *start_of_writing(const Op *op) {
    if ((op->code != OP_COPY && op->code != OP_PUT) || follows_barrier(op)) return op;
    while (op->previous && op->previous->code != OP_SYNC) op = op->previous;
    return op;
}

static Lifetimes find_lifetimes(Scheduler *s, const Op *grid) {
    Lifetimes lives = {0};
    Map by_channel = {0}, numbers = number_ops(scratch(s), grid->regions[0]);
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code == OP_CHANNEL && !op->at.tensor_memory) {
            Lifetime *life = NEW(scratch(s), Lifetime);
            *life = (Lifetime){.channel = op, .bytes = (int64_t)op->at.slots * op->at.bytes};
            map_put_pointer(scratch(s), &by_channel, op, life);
            VEC_PUSH(scratch(s), &lives, life);
        } else if (op->code == OP_BUFFER && !channel_of(op)->at.tensor_memory) {
            Lifetime *life = map_get_pointer(&by_channel, channel_of(op));
            life->alignment = (int)max_of(life->alignment, buffer_alignment(op));
        }
        VEC_EACH(value, &op->operands)
            if ((*value)->type.kind == TYPE_VIEW && !in_tensor_memory(*value))
                note_use(s, map_get_pointer(&by_channel, viewed_channel(*value)), op, &numbers);
    }
    VEC_EACH(life, &lives) {
        VEC_EACH(range, &(*life)->ranges) {
            // Without a barrier, a trip's first write would race with the previous trip's reads of a channel
            // that shares its bytes.
            if (loop_around(range->first) && !follows_barrier(range->first))
                range->first = range->last = loop_around(range->first);
            range->from = number_of_op(&numbers, start_of_writing(range->first));
            range->to = number_of_op(&numbers, range->last->next);
        }
    }
    return lives;
}

// Channels of different roles are always live together, since roles run concurrently.
static bool live_together(const Lifetime *a, const Lifetime *b) {
    if (!a->role || a->role != b->role) return true;
    VEC_EACH(x, &a->ranges)
        VEC_EACH(y, &b->ranges)
            if (x->from < y->to && y->from < x->to) return true;
    return false;
}

static int compare_lifetimes(const void *x, const void *y) {
    const Lifetime *a = *(Lifetime *const *)x, *b = *(Lifetime *const *)y;
    if (a->tier != b->tier) return (int)b->tier - (int)a->tier;
    if (a->alignment != b->alignment) return b->alignment - a->alignment;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : a->channel->id - b->channel->id;
}

// Places the channels by first fit, and returns where they end.
static int64_t place_channels(const Scheduler *s, Lifetimes lives) {
    int64_t end = 0;
    if (lives.count) qsort((void *)lives.items, (size_t)lives.count, sizeof(Lifetime *), compare_lifetimes);
    for (int i = 0; i < lives.count; i++) {
        Lifetime *life = lives.items[i];
        int64_t offset = 0;
        for (int j = 0; j < i; j++) {
            const Lifetime *other = lives.items[j];
            int64_t other_end = other->channel->at.offset + other->bytes;
            if (offset >= other_end || other->channel->at.offset >= offset + life->bytes ||
                !live_together(life, other))
                continue;
            offset = round_up(other_end, life->alignment);
            j = -1;
        }
        end = max_of(end, offset + life->bytes);
        life->channel->at.offset = (int)min_of(offset, s->target->shared_bytes);
    }
    return end;
}

// ---- The rest

static ExchangeBytes role_exchange(const Target *target, const Op *role) {
    ExchangeBytes most = {0};
    EACH_OP_DEEP(op, role->regions[0]) {
        ExchangeBytes bytes = exchange_bytes(target, op);
        most.least = (int)max_of(most.least, round_up(bytes.least, EXCHANGE_ALIGNMENT));
        most.wanted =
            (int)max_of(most.wanted, min_of(round_up(bytes.wanted, EXCHANGE_ALIGNMENT), MAX_EXCHANGE_BYTES));
    }
    most.wanted = (int)max_of(most.wanted, most.least);
    return most;
}

// Whether the op would be spared a barrier by an area of its own, and no other role repeats it.
static bool gains_own_area(const Target *target, const Op *op) {
    if (op->code != OP_CONVERT && (op->code != OP_REDUCE || !is_anchored(op, NULL))) return false;
    int bytes = exchange_bytes(target, op).wanted;
    if (!bytes || bytes > MAX_OWN_BYTES) return false;
    EACH_OP(other, op->parent)
        if (other != op &&
            (other->code == OP_SYNC || other->code == OP_CONVERT || other->code == OP_REDUCE) &&
            (other->code == OP_SYNC || exchange_bytes(target, other).least))
            return true;
    return false;
}

// Returns how much of `room` the areas take.
static int add_own_areas(const Target *target, Op *role, int64_t room) {
    EACH_OP_DEEP(op, role->regions[0]) {
        if (room - role->at.width < EXCHANGE_ALIGNMENT || !gains_own_area(target, op)) continue;
        int bytes = (int)round_up(exchange_bytes(target, op).wanted, EXCHANGE_ALIGNMENT);
        if (role->at.width + bytes > room) continue;
        op->at.offset = role->at.bytes + role->at.width;
        role->at.width += op->at.bytes = bytes;
    }
    role->at.bytes += role->at.width;
    return role->at.width;
}

// A role's TMA stores share one staging area, with at least a box for each warp. With more boxes a warp fills
// one while TMA reads the others, and with room for a whole tile it never waits.
static ExchangeBytes role_staging(const Op *role) {
    int64_t boxes = 0, tile = 0;
    EACH_OP_DEEP(op, role->regions[0]) {
        if (op->code != OP_STORE || op->at.engine != ENGINE_TMA) continue;
        boxes = max_of(boxes, op->at.bytes);
        tile = max_of(tile, type_bytes(access_type(op)));
    }
    boxes = round_up(boxes, (int64_t)role->at.warps * WIDEST_ALIGNMENT);
    return (ExchangeBytes){(int)boxes, boxes ? (int)(boxes * max_of(next_power_of_two(tile / boxes), 2)) : 0};
}

// Returns where the areas end, and takes what it can use of `spare`.
static int64_t place_staging(const Ops *roles, int64_t end, int64_t *spare) {
    VEC_EACH(role, roles) {
        ExchangeBytes bytes = role_staging(*role);
        int taken = bytes.wanted;
        while (taken - bytes.least > *spare) taken /= 2;
        EACH_OP_DEEP(op, (*role)->regions[0]) {
            if (op->code != OP_STORE || op->at.engine != ENGINE_TMA) continue;
            op->at.offset = (int)end;
            op->at.bytes = taken;
        }
        end += taken;
        *spare -= taken - bytes.least;
    }
    return end;
}

void allocate_memory(Scheduler *s, Op *grid) {
    Region *body = grid->regions[0];
    Ops roles = ops_with(s->kernel, body, OP_ROLE);
    int budget = shared_budget(s);
    int64_t staging = 0;
    VEC_EACH(role, &roles) staging += role_staging(*role).least;
    int64_t end = round_up(place_channels(s, find_lifetimes(s, grid)), VECTOR_BYTES);
    EACH_OP_DEEP(op, body) {
        if (!has_table(op)) continue;
        op->at.offset = (int)end;
        end += op->at.bytes;
    }
    end = round_up(end, staging ? WIDEST_ALIGNMENT : EXCHANGE_ALIGNMENT);
    int64_t least = end + staging + mbarrier_bytes(grid);
    VEC_EACH(role, &roles) least += role_exchange(s->target, *role).least;
    if (least > budget)
        rule_out(s, least - staging <= budget ? MISS_STAGING : MISS_SHARED_MEMORY,
                 "it needs %lld bytes of shared memory, and %s has %d", (long long)least, s->target->name,
                 budget);
    int64_t spare = max_of(budget - least, 0) / EXCHANGE_ALIGNMENT * EXCHANGE_ALIGNMENT;
    int64_t available = spare;
    end = place_staging(&roles, end, &spare);
    if (s->has_several_runs && s->target->multicast) spare -= min_of(spare, NEXT_GRID_BYTES);
    VEC_EACH(role, &roles) {
        ExchangeBytes bytes = role_exchange(s->target, *role);
        int64_t extra = min_of(bytes.wanted - bytes.least, spare);
        (*role)->at.bytes = (int)(bytes.least + extra);
        spare -= extra;
    }
    int64_t taken = least + available - spare;
    spare = min_of(min_of(spare, room_beside_others(s->target, taken) - taken), MAX_ALL_OWN_BYTES);
    VEC_EACH(role, &roles) {
        spare -= add_own_areas(s->target, *role, spare);
        (*role)->at.offset = (*role)->at.bytes ? (int)end : 0;
        end += (*role)->at.bytes;
    }
    move_mbarriers(grid, (int)min_of(end, INT_MAX / 2));
    end += mbarrier_bytes(grid);
    Op *launch = launch_of(s->kernel);
    launch->at.bytes = (int)min_of(max_of(launch->at.bytes, end), INT_MAX);
}
