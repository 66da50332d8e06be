// Barriers, wave groups, and waits for loads to LDS [CDNA 4.4].
#include "amdgpu.h"

#include <string.h>

enum { MOST_LOADS = 63, MOST_SHARED = 15, MOST_EXPORTS = 7 }; // a counter's largest value waits for nothing

// Waits until at most that many of this wave's accesses to global memory, and to shared memory, are in
// flight.
static void wait_counts(Emitter *e, int loads, int shared) {
    // The count of loads is split: its low four bits come first, and the rest last.
    int code = (loads & 15) | MOST_EXPORTS << 4 | shared << 8 | (loads >> 4) << 14;
    emit_call(e, "llvm.amdgcn.s.waitcnt", e->void_type, ARGS(i32_of(e, code)));
}

static void fence(Emitter *e, LLVMAtomicOrdering order, const char *scope, bool global_only) {
    LLVMValueRef made =
        LLVMBuildFenceSyncScope(e->builder, order, LLVMGetSyncScopeID(e->context, scope, strlen(scope)), "");
    if (global_only)
        set_metadata(e, made, "mmra",
                     emit_node(e, ARGS(emit_text(e, "amdgpu-synchronize-as"), emit_text(e, "global"))));
}

static void meet(Emitter *e) {
    emit_call(e, "llvm.amdgcn.s.barrier", e->void_type, NO_ARGS);
}

static bool has_loads_to_lds(const Lowering *l) {
    return l->target->async_sizes != 0;
}

// A fence that covers shared memory would also wait for every load to LDS, on a target that has those. And
// LLVM can drop a fence's wait where it heads a loop, but keeps one that is spelled out.
static void release(Lowering *l) {
    fence(l->e, LLVMAtomicOrderingRelease, "workgroup", has_loads_to_lds(l));
    wait_counts(l->e, MOST_LOADS, 0);
}

static void acquire(Lowering *l) {
    fence(l->e, LLVMAtomicOrderingAcquire, "workgroup", has_loads_to_lds(l));
}

void amdgpu_barrier(Lowering *l, int number, int warps) {
    (void)number;
    if (warps == 1) {
        fence(l->e, LLVMAtomicOrderingRelease, "wavefront", false);
        emit_call(l->e, "llvm.amdgcn.wave.barrier", l->e->void_type, NO_ARGS);
        fence(l->e, LLVMAtomicOrderingAcquire, "wavefront", false);
        return;
    }
    release(l);
    meet(l->e);
    // The first barrier only matched the other wave group's previous one.
    if (amdgpu_state(l)->staggered) meet(l->e);
    acquire(l);
}

void amdgpu_drain(Lowering *l) {
    wait_counts(l->e, 0, 0);
}

// ---- Two wave groups that alternate between loading and multiplying
//
// Waves w and w + 4 share a SIMD. With one of them a barrier behind, the SIMD's MFMA unit is never idle.

void amdgpu_stagger(Lowering *l, const Op *op) {
    Branch branch =
        branch_begin(l, index_test(l, op->at.edge ? LLVMIntULT : LLVMIntUGE, l->warp, l->warps / 2));
    meet(l->e);
    branch_end(l, &branch, 0, NULL);
    amdgpu_state(l)->staggered = !op->at.edge;
}

void amdgpu_set_priority(Lowering *l, bool high) {
    emit_call(l->e, "llvm.amdgcn.s.setprio", l->e->void_type, ARGS(int_of(l->e->i16, high)));
}

void amdgpu_stop_scheduler(Emitter *e) {
    emit_call(e, "llvm.amdgcn.sched.barrier", e->void_type, ARGS(i32_of(e, 0)));
}

void amdgpu_swap(Lowering *l, const Op *op) {
    if (op->at.edge) amdgpu_set_priority(l, false);
    amdgpu_stop_scheduler(l->e);
    if (!op->at.edge) release(l);
    meet(l->e);
    if (op->at.edge) acquire(l);
    amdgpu_stop_scheduler(l->e);
    if (!op->at.edge) amdgpu_set_priority(l, true);
}

// ---- Groups of copies
//
// The hardware has no copy groups, only a count of instructions that complete in order. So a wait for a group
// allows as many in flight as the fewest that can have been issued after that group, on any path to the wait.

typedef struct Search {
    Lowering *l;
    Map reached; // (op, groups) to the fewest instructions with which the search has come there
    int fewest;
} Search;

static bool improves(Search *s, const Op *op, int groups, int issued) {
    int key[] = {op->id, groups}, *best = map_get(&s->reached, key, sizeof key);
    if (best && *best <= issued) return false;
    map_put(s->l->arena, &s->reached, key, sizeof key, arena_copy(s->l->arena, &issued, sizeof issued));
    return true;
}

// Searches backwards from just before `from`, past `groups` ends of copy groups, to the next such end.
static void search_back(Search *s, const Op *from, int groups, int issued) {
    if (issued >= s->fewest || !improves(s, from, groups, issued)) return;
    for (const Op *op = from->previous; op; op = op->previous) {
        if (op->code == OP_COPY && op->at.engine == ENGINE_ASYNC)
            issued += amdgpu_copy_instructions(s->l, op);
        if (op->code == OP_COPY_GROUP && !groups--) {
            s->fewest = (int)min_of(s->fewest, issued);
            return;
        }
        if (!op->regions[0] || !(op_effects(op) & SYNCS)) continue;
        for (int r = 0; r < op_table[op->code].regions; r++)
            search_back(s, op->regions[r]->last, groups, issued);
        if (op->code != OP_FOR) return; // only a loop can be skipped
    }
    const Op *outer = parent_op(from);
    if (outer->code == OP_FOR) search_back(s, from->parent->last, groups, issued);
    if (outer->code != OP_ROLE) search_back(s, outer, groups, issued);
}

void amdgpu_copy_wait(Lowering *l, const Op *wait) {
    Search search = {l, .fewest = wait->at.pending ? MOST_LOADS : 0};
    search_back(&search, wait, wait->at.pending, 0);
    wait_counts(l->e, search.fewest, MOST_SHARED);
}
