// The NVIDIA backend's table of hooks, and the short ones among them.
#include "nvptx.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <string.h>

enum { LAST_LANE = WARP_SIZE - 1, SMALL_ARGUMENT_BYTES = 4096 };

static void initialize(void) {
    static const char *const options[] = {
        "heddle",
        "--nvptx-short-ptr",
        // Addresses need no more optimizing, and these two passes take up to a fifth of LLVM's time.
        "--opt-disable=slsr,nary-reassociate",
    };
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

static bool is_ocp_fp8(Element element) {
    return element == E4M3 || element == E5M2;
}

// Returns the lowest PTX version, in tenths, that has all that the entry uses [PTX 13]. Every CUDA 12 driver
// takes 8.0.
static int ptx_version(const Target *target, const Kernel *entry) {
    int architecture = target->architecture;
    int version = target->ptx_version;
    if (argument_bytes(entry) > SMALL_ARGUMENT_BYTES) version = (int)max_of(version, 81);
    EACH_OP_DEEP(op, entry->body) {
        const MatrixUnit *unit = op->code == OP_ISSUE ? product_unit(target, op) : NULL;
        if (unit && !unit->asynchronous && is_ocp_fp8(unit->element)) version = (int)max_of(version, 84);
        if (op->code == OP_MULTIPLY && scales_of(op, 0)) version = (int)max_of(version, 87);
        if (op->at.adds && takes_vectors(target, op)) version = (int)max_of(version, 81);
        VEC_EACH(value, &op->results)
            if (architecture == 89 && is_ocp_fp8((*value)->type.element)) version = (int)max_of(version, 81);
    }
    return version;
}

static const char *features(Arena *arena, const Target *target, Kernel *const *entries, int entry_count) {
    int version = 0;
    for (int i = 0; i < entry_count; i++) version = (int)max_of(version, ptx_version(target, entries[i]));
    return arena_printf(arena, "+ptx%d", version);
}

static void pass_by_value(Lowering *l, int parameter) {
    static const char name[] = "byval";
    LLVMAttributeRef by_value =
        LLVMCreateTypeAttribute(l->e->context, LLVMGetEnumAttributeKindForName(name, strlen(name)),
                                LLVMArrayType2(l->e->i8, MAP_BYTES));
    LLVMAddAttributeAtIndex(l->function, (unsigned)parameter + 1, by_value);
    add_attribute(l, parameter, "align", arena_printf(l->arena, "%d", MAP_ALIGNMENT));
    add_attribute(l, parameter, "nvvm.grid_constant", "");
}

static LLVMValueRef dynamic_shared_memory(Emitter *e) {
    static const char name[] = "heddle$shared";
    LLVMValueRef memory = LLVMGetNamedGlobal(e->module, name);
    if (memory) return memory;
    memory = LLVMAddGlobalInAddressSpace(e->module, LLVMArrayType2(e->i8, 0), name, SHARED_SPACE);
    LLVMSetAlignment(memory, SHARED_ALIGNMENT);
    return memory;
}

static void begin_entry(Lowering *l) {
    const Attributes *launch = &l->launch->at;
    LLVMSetFunctionCallConv(l->function, LLVMPTXKernelCallConv);
    add_attribute(l, -1, "nvvm.maxntid", arena_printf(l->arena, "%d", launch->warps * WARP_SIZE));
    if (launch->registers)
        add_attribute(l, -1, "nvvm.maxnreg", arena_printf(l->arena, "%d", launch->registers));
    // Left to itself, ptxas spills a few registers to fit one more block, which products gain little from.
    if (!launch->registers && ops_with(l->kernel, l->kernel->body, OP_ISSUE).count)
        add_attribute(l, -1, "nvvm.minctasm", "1");
    if (launch->cluster > 1)
        add_attribute(l, -1, "nvvm.cluster_dim", arena_printf(l->arena, "%d,1,1", launch->cluster));
    for (int i = 0; i < l->arguments.count; i++)
        if (l->arguments.items[i].kind == ARGUMENT_MAP) pass_by_value(l, i);
    l->shared = dynamic_shared_memory(l->e);
}

static void begin_work(Lowering *l) {
    begin_head_starts(l);
    follow_launch(l, NULL);
    if (l->launch->at.columns) allocate_tensor_memory(l);
}

static bool lower_tensor_op(Lowering *l, const Op *op) {
    if (op->code == OP_VIEW && in_tensor_memory(result(op, 0)))
        lower_tensor_view(l, op);
    else if ((op->code == OP_GET || op->code == OP_PUT) && in_tensor_memory(operand(op, 0)))
        lower_tensor_access(l, op);
    else if (op->code == OP_SCALE)
        lower_scale(l, op);
    else if (op->code == OP_MULTIPLY)
        lower_multiply(l, op);
    else if (op->code == OP_LAUNCH) // It stands last.
        free_tensor_memory(l);
    else
        return false;
    return true;
}

static bool has_asynchronous_unit(const Target *target) {
    return target->units[0].asynchronous;
}

static bool lower_own_op(Lowering *l, const Op *op) {
    if (lower_head_start_op(l, op) || (l->tensor_memory && lower_tensor_op(l, op))) return true;
    switch (op->code) {
    case OP_GRID: nvptx_lower_grid(l, op); return true;
    case OP_MBARRIER_WAIT:
    case OP_EXPECT: lower_mbarrier_op(l, op); return true;
    case OP_TAKE_TURN: lower_ping_pong(l, op); return true;
    case OP_ARRIVE:
    case OP_PASS_TURN:
        (op->code == OP_ARRIVE ? lower_mbarrier_op : lower_ping_pong)(l, op);
        cut_after_start(l, op);
        return true;
    case OP_FOR: pack_lasting_operands(l, op); return false;
    case OP_COPY_GROUP: ptx_plain(l, "cp.async.commit_group;"); return true;
    case OP_COPY_WAIT: ptx_plain(l, "cp.async.wait_group %d;", op->at.pending); return true;
    case OP_PROXY_FENCE: (op->at.global ? fence_proxies : fence_shared_proxies)(l); return true;
    case OP_COPY:
        if (op->at.engine == ENGINE_TMA) lower_tma_copy(l, op);
        return op->at.engine == ENGINE_TMA;
    case OP_STORE:
        if (op->at.engine == ENGINE_TMA) lower_tma_store(l, op);
        return op->at.engine == ENGINE_TMA;
    case OP_ISSUE:
        if (!op->at.unit || !product_unit(l->target, op)->asynchronous) return false;
        lower_wgmma(l, op);
        cut_after_start(l, op);
        return true;
    case OP_FINISH:
        if (!has_asynchronous_unit(l->target) || l->warps % GROUP_WARPS) return false;
        cut_before_wait(l, op);
        lower_finish(l, op);
        return true;
    default: return false;
    }
}

static LLVMValueRef opaque(Lowering *l, LLVMValueRef word) {
    return emit_asm(l->e, ASM_ORDERED, l->e->i32, "", "=r,0", ARGS(word));
}

// ---- Threads

static LLVMValueRef special(Lowering *l, Special which) {
    static const char *const names[] = {
        [SPECIAL_THREAD] = "tid.x",
        [SPECIAL_BLOCK] = "ctaid.x",
        [SPECIAL_BLOCK_COUNT] = "nctaid.x",
        [SPECIAL_CLUSTER] = "clusterid.x",
        [SPECIAL_CLUSTER_COUNT] = "nclusterid.x",
        [SPECIAL_CLUSTER_RANK] = "cluster.ctarank",
    };
    return emit_call(l->e, arena_printf(l->arena, "llvm.nvvm.read.ptx.sreg.%s", names[which]), l->e->i32,
                     NO_ARGS);
}

static LLVMValueRef shuffle(Lowering *l, LLVMValueRef word, LLVMValueRef lane) {
    return emit_call(l->e, "llvm.nvvm.shfl.sync.idx.i32", l->e->i32,
                     ARGS(i32_of(l->e, -1), word, lane, i32_of(l->e, LAST_LANE)));
}

static LLVMValueRef butterfly(Lowering *l, LLVMValueRef word, int mask) {
    return emit_call(l->e, "llvm.nvvm.shfl.sync.bfly.i32", l->e->i32,
                     ARGS(i32_of(l->e, -1), word, i32_of(l->e, mask), i32_of(l->e, LAST_LANE)));
}

static LLVMValueRef uniform(Lowering *l, LLVMValueRef word) {
    return shuffle(l, word, i32_of(l->e, 0));
}

// ---- The driver's functions

static void print(Lowering *l, const char *format, int count, const LLVMValueRef *arguments) {
    LLVMValueRef list = new_variable(l, LLVMArrayType2(l->e->i64, (uint64_t)max_of(1, count)));
    for (int i = 0; i < count; i++)
        LLVMBuildStore(l->e->builder, arguments[i],
                       offset_pointer(l, list, i64_of(l->e, i * (int64_t)sizeof(int64_t))));
    emit_call(l->e, "vprintf", l->e->i32, ARGS(constant_string(l, format), list));
}

static void fail(Lowering *l, const Op *assertion) {
    Loc loc = assertion->loc;
    LLVMValueRef text = constant_string(l, assertion->at.text);
    LLVMValueRef file = constant_string(l, loc.source ? loc.source->path : "");
    emit_call(l->e, "__assertfail", l->e->void_type,
              ARGS(text, file, i32_of(l->e, loc.line), constant_string(l, l->kernel->name), i64_of(l->e, 1)));
}

const Backend nvptx_backend = {
    .targets = nvptx_targets,
    .target_count = NVPTX_TARGET_COUNT,
    .scalar = &nvptx_scalar_hooks,
    .triple = "nvptx64-nvidia-cuda",
    .device_scope = "device",
    .passes = "function(sroa,early-cse,adce,simplifycfg,loop-mssa(licm))",
    .initialize = initialize,
    .features = features,
    .begin_entry = begin_entry,
    .begin_work = begin_work,
    .end_role = nvptx_end_role,
    .await_stores = await_tma_stores,
    .cut_block = nvptx_cut_block,
    .opaque = opaque,
    .lower_op = lower_own_op,
    .special = special,
    .uniform = uniform,
    .shuffle = shuffle,
    .butterfly = butterfly,
    .barrier = nvptx_barrier,
    .fence_proxies = fence_proxies,
    .load = nvptx_load,
    .store = nvptx_store,
    .add = nvptx_add,
    .copy_async = nvptx_copy_async,
    .transfer = nvptx_transfer,
    .atomic = nvptx_atomic,
    .multiply = nvptx_multiply,
    .print = print,
    .fail = fail,
};
