// The start and end of a grid: its mbarriers, the registers that move between its warpgroups, and the
// launches around it.
#include "nvptx.h"

#include "heddle/structure.h"

void sync_cluster(Lowering *l) {
    ptx_plain(l, "barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;");
}

// Has the block's first warp initialize or invalidate all mbarriers, a slot for each lane.
static void set_mbarriers(Lowering *l, const Op *grid, bool valid) {
    Ops all = ops_with(l->kernel, grid->regions[0], OP_MBARRIERS);
    if (!all.count) return;
    Branch branch = branch_begin(l, index_test(l, LLVMIntEQ, l->block_warp, 0));
    VEC_EACH(op, &all) {
        for (int first = 0; first < (*op)->at.slots; first += WARP_SIZE) {
            LLVMValueRef slot = index_with(l, LLVMAdd, l->lane, first);
            LLVMValueRef mbarrier = mbarrier_address(l, result(*op, 0), slot);
            LLVMValueRef exists = index_test(l, LLVMIntULT, slot, (*op)->at.slots);
            if (valid)
                ptx_do(l, exists, "mbarrier.init.shared::cta.b64 [?], ?;",
                       ARGS(mbarrier, i32_of(l->e, (*op)->at.arrivals)));
            else
                ptx_do(l, exists, "mbarrier.inval.shared::cta.b64 [?];", ARGS(mbarrier));
        }
    }
    if (valid) ptx_plain(l, "fence.mbarrier_init.release.cluster;");
    branch_end(l, &branch, 0, NULL);
}

// Warpgroups that set their registers together: those of one role, or of several that share a warpgroup.
typedef struct Band {
    int first_warp, end_warp, registers;
} Band;

static Band band_from(Lowering *l, const Op *grid, int first_warp) {
    Band band = {first_warp, first_warp + GROUP_WARPS, 0};
    for (int warp = first_warp; warp < band.end_warp; warp++) {
        EACH_OP(role, grid->regions[0]) {
            if (role->code != OP_ROLE || role->at.first_warp != warp) continue;
            band.end_warp = (int)max_of(band.end_warp, round_up(warp + role->at.warps, GROUP_WARPS));
            band.registers = (int)max_of(band.registers,
                                         role->at.registers ? role->at.registers : l->launch->at.registers);
        }
    }
    if (!band.registers) band.registers = grid->at.registers ? grid->at.registers : l->launch->at.registers;
    return band;
}

static void change_registers(Lowering *l, int from, int to) {
    if (from != to) ptx_plain(l, "setmaxnreg.%s.sync.aligned.u32 %d;", to > from ? "inc" : "dec", to);
}

// A warpgroup must synchronize between two setmaxnreg instructions.
static void lower_bands(Lowering *l, const Op *grid, int first_warp) {
    Band band = band_from(l, grid, first_warp);
    bool last = band.end_warp >= l->launch->at.warps;
    Branch branch =
        branch_begin(l, last ? i1_of(l->e, true) : index_test(l, LLVMIntULT, l->block_warp, band.end_warp));
    change_registers(l, l->launch->at.registers, band.registers);
    lower_roles(l, grid, band.first_warp, band.end_warp);
    if (!is_last_work(grid)) {
        // Each band has its own copy of this barrier, and `bar.sync` would promise that there is only one.
        ptx_plain(l, "barrier.sync 0;");
        change_registers(l, band.registers, l->launch->at.registers);
    }
    if (!last) {
        branch_else(l, &branch, 0, NULL);
        lower_bands(l, grid, band.end_warp);
    }
    branch_end(l, &branch, 0, NULL);
}

static bool moves_registers(const Lowering *l, const Op *grid) {
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE && op->at.registers && l->launch->at.registers) return true;
    return false;
}

// The last warp fetches the grid's tensor maps while the first sets up the mbarriers.
static void prefetch_maps(Lowering *l, const Op *grid) {
    Map seen = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->at.engine != ENGINE_TMA) continue;
        Value *map = access_extra(op, 1);
        if (map_get_pointer(&seen, map)) continue;
        map_put_pointer(l->arena, &seen, map, map);
        LLVMValueRef fetches =
            both(l, elected_lane(l), index_test(l, LLVMIntEQ, l->block_warp, l->launch->at.warps - 1));
        ptx_do(l, fetches, "prefetch.tensormap [?];", ARGS(scalar_of(l, map)));
    }
}

void set_up_grid(Lowering *l, const Op *grid) {
    prefetch_maps(l, grid);
    set_mbarriers(l, grid, true);
}

static bool is_first_grid(Lowering *l, const Op *grid) {
    return !parent_op(grid) && ops_with(l->kernel, l->kernel->body, OP_GRID).items[0] == grid;
}

// ---- Dependent launches

// The grid with which the entry starts its work, or NULL if it starts with something else.
static const Op *opening_grid(const Lowering *l) {
    const Op *op = l->kernel->body->first;
    while (op->next && !(op->regions[0] && op_effects(op)) && !op_is(op, READS) && op->code != OP_PRINT &&
           op->code != OP_ASSERT)
        op = op->next;
    return op->code == OP_GRID ? op : NULL;
}

static void let_next_launch_start(Lowering *l) {
    ptx_plain(l, "griddepcontrol.launch_dependents;");
}

// The next launch's blocks take up room while they wait, so they are let in only near the end: once the last
// blocks have started, or once the producers are done.
static bool ends_with_producers(const Attributes *launch) {
    return launch->persistent || launch->columns;
}

// A block must not hold tensor memory while it waits, since the launch before may still ask for some.
void follow_launch(Lowering *l, const Op *grid) {
    const Attributes *launch = &l->launch->at;
    if (!launch->dependent || grid != (launch->columns ? NULL : opening_grid(l))) return;
    ptx_plain(l, "griddepcontrol.wait;");
    if (!ends_with_producers(launch)) let_next_launch_start(l);
}

void nvptx_end_role(Lowering *l) {
    const Attributes *launch = &l->launch->at;
    if (launch->dependent && ends_with_producers(launch) && l->role->at.ahead &&
        is_last_work(parent_op(l->role)))
        let_next_launch_start(l);
}

// ---- The grid

// A block's arrival is slow, so it comes after the barrier that the producer waits for.
void nvptx_lower_grid(Lowering *l, const Op *grid) {
    bool clusters = l->launch->at.cluster > 1, follows = !is_last_work(grid);
    for (const Op *op = grid->regions[0]->first; op->next; op = op->next)
        if (op->code != OP_MBARRIERS && op->code != OP_GRID_ARRIVE) lower_op(l, op);
    locate(l, grid->loc);
    bool has_mbarriers = contains(grid, OP_MBARRIERS);
    Branch afresh = branch_begin(l, index_with(l, LLVMXor, take_head_start(l, grid), 1));
    set_up_grid(l, grid);
    branch_end(l, &afresh, 0, NULL);
    prepare_head_starts(l, grid);
    locate(l, grid->loc);
    if (has_mbarriers && clusters && is_first_grid(l, grid) && !l->tensor_memory) {
        // Only the mbarriers need to be seen, and their fence serves for that.
        ptx_plain(l, "barrier.cluster.arrive.relaxed.aligned;\n\tbarrier.cluster.wait.aligned;");
    } else if (has_mbarriers) {
        (clusters ? sync_cluster : sync_block)(l);
    }
    follow_launch(l, grid);
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_GRID_ARRIVE) lower_grid_arrive(l, op, has_mbarriers && !is_first_grid(l, grid));

    if (moves_registers(l, grid))
        lower_bands(l, grid, 0);
    else
        lower_roles(l, grid, 0, l->launch->at.warps);

    // No block may exit, or invalidate its mbarriers, while others still signal them.
    locate(l, grid->loc);
    if (has_mbarriers && (clusters || follows)) (clusters ? sync_cluster : sync_block)(l);
    if (!follows) return;
    set_mbarriers(l, grid, false);
    fence_shared_proxies(l);
    sync_block(l);
}

void fence_proxies(Lowering *l) {
    if (l->target->architecture >= FIRST_WITH_TMA) ptx_plain(l, "fence.proxy.async;");
}

void fence_shared_proxies(Lowering *l) {
    if (l->target->architecture >= FIRST_WITH_TMA) ptx_plain(l, "fence.proxy.async.shared::cta;");
}
