// Places a grid's channels, mbarriers and each role's areas for exchanges and stores in shared memory.
// Channels within one role share bytes when they are not live at once. A grid that does not fit gives up
// stages, then tasks, then its schedule. Needs: layouts and barriers.
#include "heddle/sched.h"

#include "heddle/exchange.h"

#include <limits.h>
#include <stdlib.h>

enum {
    MBARRIER_BYTES = 8,
    EXCHANGE_ALIGNMENT = 128,
    STAGING_ALIGNMENT = 1024,
    MAX_EXCHANGE_BYTES = 32768, // more would save few rounds, and cost blocks their place on the SM
};

typedef struct Lifetime {
    Op *channel;
    const Op *first, *last; // in the innermost region that holds every use
    int from, to;           // as numbers
    int alignment;
    int64_t bytes;
} Lifetime;

typedef VEC(Lifetime *) Lifetimes;

// ---- Lifetimes

static void extend(Lifetime *life, const Op *op) {
    if (!life->first) life->first = op;
    while (!ancestor_in(life->first->parent, op)) life->first = parent_op(life->first);
    life->last = ancestor_in(life->first->parent, op);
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
                extend(map_get_pointer(&by_channel, viewed_channel((*value))), op);
    }
    VEC_EACH(it, &lives) {
        Lifetime *life = *it;
        bool between_roles = life->first->code == OP_ROLE;
        // A trip's first write would race with the last trip's reads of whatever shared its bytes.
        if (loop_around(life->first) && !follows_barrier(life->first))
            life->first = life->last = loop_around(life->first);
        life->from = between_roles ? 0 : number_of_op(&numbers, life->first);
        life->to = between_roles ? INT_MAX : number_of_op(&numbers, life->last->next);
    }
    return lives;
}

// Channels of different roles run side by side.
static bool live_together(const Lifetime *a, const Lifetime *b) {
    if (enclosing(a->first, OP_ROLE) != enclosing(b->first, OP_ROLE)) return true;
    return a->from < b->to && b->from < a->to;
}

static int compare_lifetimes(const void *x, const void *y) {
    const Lifetime *a = *(Lifetime *const *)x, *b = *(Lifetime *const *)y;
    if (a->alignment != b->alignment) return b->alignment - a->alignment;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : a->channel->id - b->channel->id;
}

// First fit. Returns where the channels end.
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

// A role's TMA stores have one area. With two boxes for each warp, it fills one while the other leaves.
static ExchangeBytes role_staging(const Op *role) {
    int most = 0;
    EACH_OP_DEEP(op, role->regions[0])
        if (op->code == OP_STORE) most = (int)max_of(most, op->at.bytes);
    most = (int)round_up(most, (int64_t)role->at.warps * STAGING_ALIGNMENT);
    return (ExchangeBytes){most, 2 * most};
}

// Returns where the areas end, and takes what it can use of `spare`.
static int64_t place_staging(const Ops *roles, int64_t end, int64_t *spare) {
    VEC_EACH(role, roles) {
        ExchangeBytes bytes = role_staging(*role);
        int taken = bytes.wanted - bytes.least <= *spare ? bytes.wanted : bytes.least;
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

static bool has_hinted_stages(const Scheduler *s, const Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_FOR && op->at.stages > 1) return true;
    return s->limits->hinted_stages > 1;
}

static void give_way(Scheduler *s, const Op *grid, int64_t bytes) {
    Limits *limits = s->limits;
    Context *cx = s->kernel->cx;
    const char *need = arena_printf(&cx->arena, "it needs %lld bytes of shared memory, and %s has %d",
                                    (long long)bytes, s->target->name, s->target->shared_bytes);
    int fewest = grid->at.schedule == SCHEDULE_SPATIAL ? 1 : 2;
    bool has_tasks = false;
    EACH_OP(op, grid->regions[0]) has_tasks |= op->code == OP_ROLE && op->at.asynchronous;
    if (grid->at.stages > 1 && has_hinted_stages(s, grid)) {
        diag_error(cx, grid->loc, "this grid cannot have %d stages: %s", grid->at.stages, need);
    } else if (has_tasks && grid->at.stages <= 2) {
        s->restart = limits->no_tasks = true;
        limits->stages = 0;
    } else if (grid->at.stages > fewest) {
        limits->stages = grid->at.stages - 1;
        s->restart = true;
    } else if (s->target->phase_warps && grid->at.schedule == SCHEDULE_TEMPORAL && !limits->one_slot) {
        s->restart = limits->one_slot = true;
    } else if (limits->hinted_schedule > SCHEDULE_STATIC) {
        diag_error(cx, grid->loc, "this grid cannot have the %s schedule: %s",
                   schedule_name(limits->hinted_schedule), need);
    } else if (!step_down(s, grid, need)) {
        diag_error(cx, grid->loc, "this grid's tiles are too large: %s", need);
    }
}

void allocate_memory(Scheduler *s, Op *grid) {
    Region *body = grid->regions[0];
    Ops roles = ops_with(s->kernel, body, OP_ROLE);
    int64_t staging = 0;
    VEC_EACH(role, &roles) staging += role_staging(*role).least;
    int64_t end = round_up(place_channels(s, find_lifetimes(s, grid)),
                           staging ? STAGING_ALIGNMENT : EXCHANGE_ALIGNMENT);
    int64_t least = end + staging;
    EACH_OP(op, body) least += op->code == OP_MBARRIERS ? op->at.slots * MBARRIER_BYTES : 0;
    VEC_EACH(role, &roles) least += role_exchange(s->target, *role).least;
    if (least > s->target->shared_bytes) {
        s->restart |= s->limits->plain_stores = staging && least - staging <= s->target->shared_bytes;
        if (!s->limits->plain_stores) give_way(s, grid, least);
        return;
    }
    int64_t spare = (s->target->shared_bytes - least) / EXCHANGE_ALIGNMENT * EXCHANGE_ALIGNMENT;
    end = place_staging(&roles, end, &spare);
    VEC_EACH(role, &roles) {
        ExchangeBytes bytes = role_exchange(s->target, *role);
        int64_t extra = min_of(bytes.wanted - bytes.least, spare);
        (*role)->at.bytes = (int)(bytes.least + extra);
        (*role)->at.offset = bytes.least ? (int)end : 0;
        end += (*role)->at.bytes;
        spare -= extra;
    }
    EACH_OP(op, body) {
        if (op->code != OP_MBARRIERS) continue;
        op->at.offset = (int)end;
        end += (int64_t)op->at.slots * MBARRIER_BYTES;
    }
    Op *launch = launch_of(s->kernel);
    launch->at.bytes = (int)max_of(launch->at.bytes, end);
}
