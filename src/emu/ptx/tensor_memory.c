// Allocates tensor memory, and finds the races in it. See tensor_memory.h.
#include "tensor_memory.h"

#include <string.h>

enum { ALLOCATION_UNIT = 32 };

typedef struct Use {
    Stamp stamp;
    Stamp fence; // the issuing warp's next fence::before_thread_sync, in that warp's own time
} Use;

// The shadow of one column of one band.
typedef struct History {
    Use write;
    uint64_t chain; // of a product; for a copy, its warp's `products`
    VEC(Use) reads; // since the write, the latest of each agent
} History;

typedef struct WarpFences {
    Clock known;                    // the warp's clock at its last fence::after_thread_sync
    uint64_t products;              // how many of its accesses to an accumulator there have been
    int unfenced_from, unfenced_to; // columns that hold all its uses with no fence yet
} WarpFences;

typedef struct TensorMemory {
    TensorCells cells;
    History history[BANDS][TENSOR_COLUMNS];
    WarpFences *warps;
    uint32_t birth;
    bool by_the_manual, relinquished;
    uint32_t allocated; // a bit for each unit
    int last_columns;
    const Inst *allocation;
    // With cta_group::2, the first warp to come waits for one of the peer's.
    Warp *waiting, *served;
    uint32_t waiting_for;
    int outcome;
} TensorMemory;

static bool has_fences(const Kernel *kernel) {
    VEC_EACH(inst, &kernel->code)
        if (inst->effect == tensor_fence_before || inst->effect == tensor_fence_after) return true;
    return false;
}

// A block that takes another's place also takes its tensor memory, which was all freed.
static TensorMemory *memory_of(Block *block) {
    Launch *launch = block->cluster->launch;
    TensorMemory **slot = &ptx_block(block)->tensor_memory;
    if (!*slot) {
        *slot = NEW(&launch->arena, TensorMemory);
        (*slot)->warps = NEW_ARRAY(&launch->arena, WarpFences, launch->block_warps);
        (*slot)->by_the_manual = launch->rules & RULE_TENSOR_FENCES || has_fences(launch->kernel);
    }
    TensorMemory *memory = *slot;
    if (memory->birth != block->cluster->birth) {
        memory->birth = block->cluster->birth;
        memory->relinquished = false;
        memory->last_columns = TENSOR_COLUMNS;
    }
    return memory;
}

TensorCells *tensor_cells(Block *block) {
    return &memory_of(block)->cells;
}

Block *tensor_peer(Warp *warp) {
    int rank = warp->block->rank ^ 1;
    if (rank >= warp->launch->cluster_blocks)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION,
                  "cta_group::2 needs a block of rank %d in the cluster", rank);
    return &warp->block->cluster->blocks[rank];
}

static uint32_t units_of(int column, int columns) {
    int first = column / ALLOCATION_UNIT, end = (int)ceil_div(column + columns, ALLOCATION_UNIT);
    return (1U << end) - (1U << first);
}

// ---- Races

typedef struct Access {
    Warp *warp;
    Stamp stamp;
    const TensorMemory *memory;
    int band, column;
    uint64_t chain;
    Use judged; // neighbouring columns mostly have the same history
} Access;

static bool writes(const Warp *warp, Stamp stamp) {
    return warp->launch->kernel->sites.items[stamp.site].writes;
}

static bool is_by(const Warp *warp, Stamp stamp, Effect effect) {
    const Kernel *kernel = warp->launch->kernel;
    return stamp.time && kernel->code.items[kernel->sites.items[stamp.site].inst].effect == effect;
}

static bool issued_by(const Warp *warp, Stamp stamp) {
    int queue = agent_in_cluster(warp->block->cluster, stamp) - warp->agent;
    return queue >= 0 && queue < warp->launch->warp_agents;
}

static bool is_over(const Warp *warp, Stamp stamp) {
    return stamp.time && emu_knows(warp, stamp.lane, stamp, PLANE_ORDER);
}

static bool known_at_fence(Warp *warp, Stamp stamp) {
    const uint32_t *known = memory_of(warp->block)->warps[warp->index].known.near;
    return known && known[agent_in_cluster(warp->block->cluster, stamp)] >= stamp.time;
}

// Returns NULL, or what is missing between the earlier use and the warp's access.
static const char *missing_order(const Access *access, Use earlier, bool chained) {
    Warp *warp = access->warp;
    bool own = issued_by(warp, earlier.stamp);
    if (chained && own && earlier.stamp.lane == access->stamp.lane) return NULL;
    // What follows an access in its chain needs only to be issued after it.
    Stamp awaited = chained && !own ? earlier.fence : earlier.stamp;
    if (!is_over(warp, awaited)) return own ? "no wait or commit covers it" : "nothing orders them";
    if (!access->memory->by_the_manual || (own && earlier.stamp.lane == SEVERAL_LANES)) return NULL;
    if (!own && !is_over(warp, earlier.fence))
        return "tcgen05.fence::before_thread_sync is missing before the signal";
    if (!known_at_fence(warp, awaited)) return "tcgen05.fence::after_thread_sync is missing after the wait";
    return NULL;
}

static _Noreturn void report_race(const Access *access, const char *what, Stamp earlier, const char *why) {
    Warp *warp = access->warp;
    emu_report(warp, access->stamp.lane, STATUS_RACE,
               "%s tensor memory at lane %d, column %d meets an earlier %s: %s", what,
               access->band * BAND_LANES, access->column, writes(warp, earlier) ? "write" : "read", why);
    emu_report_stamp(warp->launch, "earlier:", earlier);
    emu_abort(warp->launch);
}

static void judge(Access *access, Use earlier, bool chained) {
    if (!earlier.stamp.time || (!chained && !memcmp(&earlier, &access->judged, sizeof earlier))) return;
    const char *why = missing_order(access, earlier, chained);
    if (why)
        report_race(access, writes(access->warp, access->stamp) ? "a write of" : "a read of", earlier.stamp,
                    why);
    if (!chained) access->judged = earlier;
}

static void record_write(Access *access, History *history) {
    const Warp *warp = access->warp;
    bool copies = warp->inst->effect == tensor_copy,
         was_copied = is_by(warp, history->write.stamp, tensor_copy);
    // Two copies are in order only by way of a product between them.
    bool chained = copies ? was_copied && access->chain != history->chain
                          : access->chain && (was_copied || access->chain == history->chain);
    judge(access, history->write, chained);
    VEC_EACH(read, &history->reads) judge(access, *read, copies && is_by(warp, read->stamp, tensor_product));
    history->reads.count = 0;
    history->write = (Use){.stamp = access->stamp};
    history->chain = access->chain;
}

static void record_read(Access *access, History *history) {
    Use use = {.stamp = access->stamp};
    const Warp *warp = access->warp;
    judge(access, history->write,
          warp->inst->effect == tensor_product && is_by(warp, history->write.stamp, tensor_copy));
    VEC_EACH(read, &history->reads) {
        if (read->stamp.agent != use.stamp.agent) continue;
        *read = use;
        return;
    }
    VEC_PUSH(&access->warp->launch->arena, &history->reads, use);
}

static void note_unfenced(WarpFences *fences, TensorArea area) {
    fences->unfenced_from =
        fences->unfenced_to ? (int)min_of(fences->unfenced_from, area.column) : area.column;
    fences->unfenced_to = (int)max_of(fences->unfenced_to, area.column + area.columns);
}

void tensor_touch(Warp *warp, Stamp stamp, TensorArea area, uint64_t chain) {
    TensorMemory *memory = memory_of(area.block);
    if (area.column + area.columns > TENSOR_COLUMNS ||
        units_of(area.column, area.columns) & ~memory->allocated)
        EMU_FAULT(warp, stamp.lane, STATUS_OUT_OF_BOUNDS,
                  "columns %d to %d of tensor memory are not all allocated", area.column,
                  area.column + area.columns - 1);
    if (!warp->launch->checks) return;
    if (stamp.lane != SEVERAL_LANES) warp->queues[QUEUE_PRODUCT].busy |= lane_bit(stamp.lane);
    WarpFences *fences = &memory_of(warp->block)->warps[warp->index];
    note_unfenced(fences, area);
    fences->products += chain != 0;
    if (warp->inst->effect == tensor_copy) chain = fences->products;
    Access access = {.warp = warp, .stamp = stamp, .memory = memory, .chain = chain};
    void (*record)(Access *, History *) = writes(warp, stamp) ? record_write : record_read;
    EACH_ACTIVE(band, area.bands) {
        access.band = band;
        for (access.column = area.column; access.column < area.column + area.columns; access.column++)
            record(&access, &memory->history[band][access.column]);
    }
}

// ---- Fences

static void fence_use(const Warp *warp, Use *use, Stamp fence, bool only_products) {
    if (!use->fence.time && issued_by(warp, use->stamp) &&
        !(only_products && use->stamp.lane == SEVERAL_LANES))
        use->fence = fence;
}

static void fence_uses(Warp *warp, bool only_products) {
    WarpFences *fences = &memory_of(warp->block)->warps[warp->index];
    Stamp fence = emu_stamp(warp, QUEUE_NONE, 0, SEVERAL_LANES);
    int pair = warp->block->rank & ~1, end = (int)min_of(pair + 2, warp->launch->cluster_blocks);
    for (int rank = pair; rank < end; rank++) {
        TensorMemory *memory = memory_of(&warp->block->cluster->blocks[rank]);
        for (int band = 0; band < BANDS; band++) {
            for (int column = fences->unfenced_from; column < fences->unfenced_to; column++) {
                History *history = &memory->history[band][column];
                fence_use(warp, &history->write, fence, only_products);
                VEC_EACH(read, &history->reads) fence_use(warp, read, fence, only_products);
            }
        }
    }
    if (!only_products) fences->unfenced_to = 0;
}

Step tensor_fence_before(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    if (warp->launch->checks) fence_uses(warp, false);
    return STEP_NEXT;
}

Step tensor_fence_after(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    if (warp->launch->checks)
        clock_join(warp->launch, &memory_of(warp->block)->warps[warp->index].known, &warp->clock);
    return STEP_NEXT;
}

// A commit tracks only its own thread's products. The queue's `done` stays behind, since a commit waits for
// nothing.
uint32_t tensor_commit_products(Warp *warp, int lane) {
    Queue *queue = &warp->queues[QUEUE_PRODUCT];
    if (!(queue->busy & ~lane_bit(lane))) {
        if (queue->busy) fence_uses(warp, true);
        queue->busy = 0;
        emu_tick(warp, &queue->time);
    }
    return queue->time - 1;
}

// ---- Allocation

static int column_count(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t columns = emu_uniform_input(warp, inst, inst->in_count - 1, active);
    if (!is_power_of_two(columns) || columns < ALLOCATION_UNIT || columns > TENSOR_COLUMNS)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "%u columns are not a power of two from 32 to 512",
                  columns);
    return (int)columns;
}

// The blocks that are resident on one SM share its columns.
static uint32_t taken_on_unit(const Block *block) {
    const Launch *launch = block->cluster->launch;
    uint32_t taken = 0;
    for (Cluster *cluster = launch->clusters; cluster < launch->clusters + launch->cluster_count; cluster++)
        for (Block *other = cluster->blocks; other < cluster->blocks + launch->cluster_blocks; other++)
            if (other == block ||
                (other->unit == block->unit && other->live_warps && cluster != block->cluster))
                taken |= memory_of(other)->allocated;
    return taken;
}

static void claim(Block *block, int column, int columns) {
    TensorMemory *memory = memory_of(block);
    memory->allocated |= units_of(column, columns);
    memory->last_columns = columns;
    for (int lane = 0; lane < TENSOR_LANES; lane++) {
        emu_fill_garbage((uint8_t *)&memory->cells.values[lane][column], (size_t)columns * sizeof(uint32_t));
        memset(&memory->cells.undefined[lane][column], 0xFF, (size_t)columns * sizeof(uint32_t));
    }
    for (int band = 0; band < BANDS; band++) {
        for (int i = column; i < column + columns; i++) {
            memory->history[band][i].write = (Use){0};
            memory->history[band][i].reads.count = 0;
        }
    }
}

static void check_idle(Warp *warp, Block *block, int column, int columns) {
    Access access = {.warp = warp, .stamp = {.lane = SEVERAL_LANES}};
    for (access.band = 0; access.band < BANDS; access.band++) {
        for (access.column = column; access.column < column + columns; access.column++) {
            const History *history = &memory_of(block)->history[access.band][access.column];
            for (int i = -1; i < history->reads.count; i++) {
                Stamp stamp = i < 0 ? history->write.stamp : history->reads.items[i].stamp;
                if (stamp.time && !is_over(warp, stamp))
                    report_race(&access, block == warp->block ? "freeing" : "freeing the peer's", stamp,
                                "nothing orders them");
            }
        }
    }
}

// These do the work for a warp and its `partner` in the peer, which with cta_group::1 is the same warp. They
// return the first column, or -1 if there is no room yet.
typedef int (*Collective)(Warp *warp, Warp *partner, int column, int columns);

static int claim_together(Warp *warp, Warp *partner, int column, int columns) {
    uint32_t taken = taken_on_unit(warp->block) | taken_on_unit(partner->block);
    while (column < TENSOR_COLUMNS && taken & units_of(column, columns)) column += columns;
    if (column == TENSOR_COLUMNS) return -1;
    claim(warp->block, column, columns);
    if (partner != warp) claim(partner->block, column, columns);
    return column;
}

static int free_together(Warp *warp, Warp *partner, int column, int columns) {
    Warp *warps[] = {warp, partner};
    for (int i = 0; i <= (partner != warp); i++) {
        TensorMemory *memory = memory_of(warps[i]->block);
        check_idle(warps[i], warps[i]->block, column, columns);
        if (partner != warp && memory->by_the_manual)
            check_idle(warps[i], warps[1 - i]->block, column, columns);
        memory->allocated &= ~units_of(column, columns);
    }
    return column;
}

// The manual lets either block wait for the other [PTX 9.7.16.5]. Always waiting finds every hang that this
// allows. Returns -1 if the warp was put to sleep.
static int take_part(Warp *warp, Collective collective, int column, int columns) {
    TensorMemory *own = memory_of(warp->block);
    TensorMemory *other = warp->inst->count == 2 ? memory_of(tensor_peer(warp)) : own;
    if (own->served == warp) {
        own->served = NULL;
        return own->outcome;
    }
    own->waiting = warp;
    own->waiting_for = units_of(column, columns);
    bool matched = other->waiting && other->waiting->inst->effect == warp->inst->effect &&
                   other->waiting_for == own->waiting_for;
    int outcome = matched ? collective(warp, other->waiting, column, columns) : -1;
    if (outcome < 0) {
        emu_sleep(warp, &warp->launch->progress,
                  matched ? "free tensor memory" : "the same request from its peer", false);
        return outcome;
    }
    other->served = other == own ? NULL : other->waiting;
    other->outcome = outcome;
    own->waiting = other->waiting = NULL;
    warp->launch->progress++;
    return outcome;
}

Step tensor_allocate(Warp *warp, const Inst *inst, LaneMask active) {
    TensorMemory *memory = memory_of(warp->block);
    int columns = column_count(warp, inst, active), lane = first_lane(active);
    if (memory->relinquished)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "the block has relinquished its permit to allocate");
    if (columns > memory->last_columns)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "%d columns are more than the last allocation's %d",
                  columns, memory->last_columns);
    ptx_check_allocation_is_early(warp);
    int32_t address = take_part(warp, claim_together, 0, columns);
    if (address < 0) return STEP_RETRY;
    memory->allocation = inst;
    Place place =
        emu_resolve(warp, lane, inst->space, emu_address(warp, inst, lane), sizeof address, sizeof address);
    if (place.region != &warp->block->shared)
        EMU_FAULT(warp, -1, STATUS_OUT_OF_BOUNDS, "the result must go to this block's shared memory");
    // The whole warp makes this store, so any lane may read the address at once.
    emu_converge(warp);
    emu_touch(warp, emu_stamp(warp, QUEUE_NONE, inst->write_site, lane), place, sizeof address);
    emu_write_bytes(warp->launch, place, &address, NULL, sizeof address);
    emu_converge(warp);
    return STEP_NEXT;
}

Step tensor_free(Warp *warp, const Inst *inst, LaneMask active) {
    TensorMemory *memory = memory_of(warp->block);
    uint32_t address = emu_uniform_input(warp, inst, 0, active);
    int columns = column_count(warp, inst, active);
    if (address >= TENSOR_COLUMNS || address % columns ||
        (memory->served != warp && units_of((int)address, columns) & ~memory->allocated))
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "no allocation of %d columns starts at %#x", columns,
                  address);
    return take_part(warp, free_together, (int)address, columns) < 0 ? STEP_RETRY : STEP_NEXT;
}

// After this, Triton lets TMA overwrite the word that received the address, with no proxy fence.
Step tensor_relinquish(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    TensorMemory *memory = memory_of(warp->block);
    if (!memory->by_the_manual) emu_proxy_fence(warp, PLANE_FENCED_SHARED);
    memory->relinquished = true;
    return STEP_NEXT;
}

void tensor_memory_check_freed(Warp *last) {
    const TensorMemory *memory = ptx_block(last->block)->tensor_memory;
    if (!memory || !memory->allocated) return;
    emu_report(last, -1, STATUS_ILLEGAL_INSTRUCTION, "the block exits with tensor memory still allocated");
    emu_report_inst("allocated at", memory->allocation);
    emu_abort(last->launch);
}
