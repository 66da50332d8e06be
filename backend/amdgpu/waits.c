// Barriers, and waits for loads to LDS [CDNA 4.4].
#include "amdgpu.h"

#include <string.h>

enum { MOST_LOADS = 63, MOST_SHARED = 15, MOST_EXPORTS = 7 }; // a counter's largest value waits for nothing

// Until only that many of this wave's accesses to global memory, and to shared memory, are in flight.
static void wait_counts(Emitter *e, int loads, int shared) {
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

// A fence that covers shared memory would also wait for every load to LDS, so a target that has those orders
// its other accesses by a wait of its own.
void amdgpu_barrier(Lowering *l, int number, int warps) {
    (void)number;
    Emitter *e = l->e;
    const char *scope = warps == 1 ? "wavefront" : "workgroup";
    bool own_wait = warps > 1 && l->target->async_sizes;
    fence(e, LLVMAtomicOrderingRelease, scope, own_wait);
    if (own_wait) wait_counts(e, MOST_LOADS, 0);
    emit_call(e, warps == 1 ? "llvm.amdgcn.wave.barrier" : "llvm.amdgcn.s.barrier", e->void_type, NO_ARGS);
    fence(e, LLVMAtomicOrderingAcquire, scope, own_wait);
}

// ---- Groups of copies
//
// The hardware has no groups, only a count of instructions that end in order. To wait for a group is to let
// no more be in flight than the fewest that can have been issued since, on any path to the wait.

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

// Goes backwards from just before `from`, past `groups` ends of groups, to the next.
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
