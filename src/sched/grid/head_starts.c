// Lets a producer run ahead across its grid's end. Once the *host* has filled its last slot, the same warp
// starts on the rings of the next grid that has a producer, the *guest*, while the consumers are still at
// work:
//
//     grid { producer { for k { copy U }; head_start }  consumer { ... } }     the first slots of V fill here
//     grid { producer { for k { copy V } }              consumer { ... } }     and the others here
//
// The guest's slots take over the bytes of the host's as those come free. A host has one head start for each
// path to a guest, round a loop too. Needs: the launch's size, and the waits between grids. Leaves: shared
// memory planned across the grids.
#include "../resource/areas.h"
#include "grids.h"

enum { MAX_FORKS = 8, MAX_GUESTS = 3 }; // of a path, and of a host; each guest is another copy of a producer

// This much from every block keeps memory busy until the guest starts. More would hold up the host's end, for
// which the block waits, and the loads that follow it.
enum { LEAD_BYTES = 32768 };

typedef struct Path {
    Op *host, *guest;
    Ops passed; // the grids on the way
    uint64_t turns;
    int forks;
} Path;

typedef struct Planner {
    Scheduler *s;
    Map written;
    VEC(Path) paths;
    int guests; // of the current host
} Planner;

// ---- Hosts and guests

static bool reads_inputs_only(const Planner *p, const Op *op) {
    if (is_access(op) && set_has(&p->written, access_owner(op))) return false;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r])
            if (!reads_inputs_only(p, inner)) return false;
    return true;
}

static bool has_copy(const Op *scope, const Op *channel, bool (*test)(const Op *copy)) {
    EACH_OP_DEEP(op, scope->regions[0])
        if (op->code == OP_COPY && viewed_channel(view_of(op)) == channel && test(op)) return true;
    return false;
}

static bool multicasts(const Op *copy) {
    return copy->at.cluster > 1;
}

static bool is_by_late_threads(const Op *copy) {
    return !is_by_tma(copy) && enclosing(copy, OP_ROLE)->at.first_warp;
}

// The waits with which a grid's first role takes the slots of the rings that TMA fills, one for each ring.
// The readers of any other ring issue no proxy fence, and nor does this role after another's threads.
static Ops acquisitions(const Planner *p, const Op *grid) {
    const Op *role = first_role(grid);
    Ops waits = {0};
    Map seen = {0};
    EACH_OP_DEEP(op, role->regions[0]) {
        if (op->code != OP_MBARRIER_WAIT || !op->at.inverted || !set_add(p->s, &seen, cursor_of(op)))
            continue;
        const Op *channel = channel_filled(cursor_of(op));
        if (channel && has_copy(role, channel, is_by_tma) && !has_copy(grid, channel, is_by_late_threads))
            VEC_PUSH(scratch(p->s), &waits, op);
    }
    return waits;
}

static Op *ring_of(const Op *acquisition) {
    return channel_filled(cursor_of(acquisition));
}

static bool is_producer(const Op *role) {
    return role && role->at.ahead && !role->at.issuer;
}

// A guest's producer waits for nothing but its slots, and leaves no trace but in them.
static bool can_be_guest(const Planner *p, const Op *grid) {
    const Op *role = first_role(grid);
    if (!is_producer(role) || role->at.warps > 1 || role->at.bytes || !reads_inputs_only(p, role))
        return false;
    EACH_OP_DEEP(op, role->regions[0]) {
        if (op->code == OP_COPY && !cursor_of(op)) return false;
        if (op->code == OP_MBARRIER_WAIT ? !op->at.inverted : is_effect(op) && !fills_rings(op)) return false;
    }
    return acquisitions(p, grid).count;
}

// ---- Paths

static void follow(Planner *p, Path path, Op *op);

static void turn(Planner *p, Path path, bool enters, Op *op) {
    path.turns |= (uint64_t)enters << path.forks++;
    if (path.forks <= MAX_FORKS) follow(p, path, op);
}

static bool pass_by(const Planner *p, Path *path, Op *grid) {
    Ops passed = {0};
    VEC_EACH(it, &path->passed) {
        if (*it == grid) return false;
        VEC_PUSH(scratch(p->s), &passed, *it);
    }
    VEC_PUSH(scratch(p->s), &passed, grid);
    path->passed = passed;
    return true;
}

// The producer works out for itself the scalars on the way. A loop of no trips gets no head start.
static void follow(Planner *p, Path path, Op *op) {
    for (; op->code != OP_GRID || !mbarrier_bytes(op); op = op->next) {
        Op *around = parent_op(op);
        if (op->code == OP_GRID) {
            if (!pass_by(p, &path, op)) return;
        } else if (op->code == OP_YIELD) {
            if (!around) return;
            if (around->code == OP_FOR) turn(p, path, true, around->regions[0]->first);
            if (around->code == OP_FOR && ++path.forks > MAX_FORKS) return;
            op = around;
        } else if (contains(op, OP_GRID)) {
            turn(p, path, true, op->regions[0]->first);
            if (op->code == OP_IF) turn(p, path, false, op->regions[1]->first);
            return;
        } else if (!orders_grids(op) && op->code != OP_TENSOR && op->code != OP_REQUIRE &&
                   (op_effects(op) & ~READS || !reads_inputs_only(p, op))) {
            return;
        }
    }
    path.guest = op;
    if (can_be_guest(p, op) && p->guests++ < MAX_GUESTS) VEC_PUSH(scratch(p->s), &p->paths, path);
}

// ---- Memory

// The rings that a grid gives up: those of its producer, from the bottom as far as nothing else lies between.
// Other blocks may write only into those that they share.
static Ops rings_given_up(const Planner *p, const Op *grid, bool to_cluster) {
    Ops waits = is_producer(first_role(grid)) ? acquisitions(p, grid) : (Ops){0}, rings = {0}, below = {0};
    VEC_EACH(wait, &waits) {
        Op *ring = ring_of(*wait);
        if (!to_cluster || (ring->at.cluster > 1 && !ring->at.pair)) VEC_PUSH(scratch(p->s), &rings, ring);
    }
    int others = extent_without(p->s, grid, &rings).start;
    VEC_EACH(ring, &rings)
        if ((*ring)->at.offset < others) VEC_PUSH(scratch(p->s), &below, *ring);
    return below;
}

static Extent kept_extent(const Planner *p, const Op *grid) {
    Ops rings = rings_given_up(p, grid, false);
    return extent_without(p->s, grid, &rings);
}

static int ring_end(const Op *ring, int slots) {
    return ring->at.offset + slots * ring->at.bytes;
}

static int bytes_wanted(const Planner *p, const Op *guest) {
    Ops rings = rings_given_up(p, guest, false);
    int end = 0;
    VEC_EACH(ring, &rings) {
        int slots = (int)min_of((*ring)->at.slots, ceil_div(LEAD_BYTES, (*ring)->at.bytes));
        end = (int)max_of(end, ring_end(*ring, slots));
    }
    return end;
}

// The grids that run during a head start, with the most bytes that a guest would like of each.
static Map find_overtaken(const Planner *p) {
    Map wanted = {0};
    VEC_EACH(path, &p->paths) {
        for (int i = -1; i < path->passed.count; i++) {
            const Op *grid = i < 0 ? path->host : path->passed.items[i];
            if (!set_has(&wanted, grid))
                map_put_pointer(scratch(p->s), &wanted, grid, NEW(scratch(p->s), int));
            int *bytes = map_get_pointer(&wanted, grid);
            *bytes = (int)max_of(*bytes, bytes_wanted(p, path->guest));
        }
    }
    return wanted;
}

// Raises what the overtaken grids keep as far as the guests ask and the SM has room. Returns where all that
// ends, or -1 if the mbarriers have no room above it.
static int raise_out_of_the_way(const Planner *p, const Ops *grids, int mbarriers) {
    Scheduler *s = p->s;
    int bytes = launch_of(s->kernel)->at.bytes, top = 0;
    int room = (int)max_of(room_beside_others(s->target, bytes), bytes) - 2 * mbarriers;
    room = room / MBARRIER_BYTES * MBARRIER_BYTES;
    Map wanted = find_overtaken(p);
    VEC_EACH(grid, grids) {
        Extent whole = extent_without(s, *grid, &(Ops){0});
        if (whole.start < whole.end && whole.end > room) return -1;
    }
    VEC_EACH(grid, grids) {
        const int *below = map_get_pointer(&wanted, *grid);
        Extent kept = kept_extent(p, *grid);
        if (below && *below > kept.start && kept.start < kept.end)
            raise_areas(*grid, kept.start,
                        (int)min_of(round_up(*below - kept.start, WIDEST_ALIGNMENT),
                                    (room - kept.end) / WIDEST_ALIGNMENT * WIDEST_ALIGNMENT));
        Extent whole = extent_without(s, *grid, &(Ops){0});
        if (whole.start < whole.end) top = (int)max_of(top, whole.end);
    }
    return (int)round_up(top, MBARRIER_BYTES);
}

// ---- Building

// After the last fill. The cursors move on from there if the producer waits for its rings to drain, and it
// need not wait for its threads' copies first.
static Op *place_of_head_start(Op *role) {
    Op *place = role->regions[0]->last;
    while (!place->previous->regions[0] && place->previous->code != OP_ARRIVE) place = place->previous;
    if (place->code == OP_ADVANCE) place = place->next;
    Op *group = place;
    while (group && group->code != OP_COPY_GROUP) group = group->next;
    if (group && group != place) op_move_before(group, place);
    return group == place ? place->next : place;
}

static bool build_head_start(const Planner *p, const Path *path) {
    Scheduler *s = p->s;
    Ops filled = rings_given_up(p, path->guest, false);
    bool to_cluster = false;
    VEC_EACH(ring, &filled) to_cluster |= has_copy(first_role(path->guest), *ring, multicasts);
    Ops rings = rings_given_up(p, path->host, to_cluster);
    int bytes = (int)min_of(bytes_wanted(p, path->guest), extent_without(s, path->host, &rings).start);
    VEC_EACH(grid, &path->passed) bytes = (int)min_of(bytes, extent_without(s, *grid, &(Ops){0}).start);
    if (!filled.count || ring_end(filled.items[0], 1) > bytes) return false;

    Builder b = builder_before(s->kernel, place_of_head_start(first_role(path->host)));
    b.loc = path->guest->loc;
    Op *op = build_op(&b, OP_HEAD_START, 0, NULL);
    op->at = (Attributes){.bits = path->turns,
                          .bytes = bytes,
                          .cluster = to_cluster ? launch_of(s->kernel)->at.cluster : 0,
                          .number = path->guest->at.number + 1};
    Ops waits = acquisitions(p, path->host);
    VEC_EACH(wait, &waits) {
        if (ring_of(*wait)->at.offset >= bytes) continue;
        add_operand(s->kernel, op, result(ring_of(*wait), 0));
        VEC_EACH(value, &(*wait)->operands) add_operand(s->kernel, op, *value);
    }
    waits = acquisitions(p, path->guest);
    VEC_EACH(wait, &waits)
        VEC_EACH(ring, &filled) cursor_of(*wait)->op->at.eager |= ring_of(*wait) == *ring;
    return true;
}

void give_head_starts(Scheduler *s) {
    Planner p = {.s = s};
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    EACH_OP_DEEP(op, s->kernel->body)
        if (op_is(op, WRITES)) set_add(s, &p.written, access_owner(op));
    int mbarriers = 0;
    VEC_EACH(grid, &grids) {
        mbarriers = (int)max_of(mbarriers, mbarrier_bytes(*grid));
        p.guests = 0;
        if (mbarrier_bytes(*grid) && is_producer(first_role(*grid)))
            follow(&p, (Path){.host = *grid}, (*grid)->next);
    }
    int top = p.paths.count ? raise_out_of_the_way(&p, &grids, mbarriers) : -1;
    if (top < 0) return;
    bool any = false;
    VEC_EACH(path, &p.paths) any |= build_head_start(&p, path);
    Op *launch = launch_of(s->kernel);
    top = (int)max_of(top, round_up(launch->at.bytes - 2 * mbarriers, MBARRIER_BYTES));
    VEC_EACH(grid, &grids) move_mbarriers(*grid, top);
    launch->at.width = any ? mbarriers : 0;
    launch->at.bytes = top + 2 * mbarriers;
}
