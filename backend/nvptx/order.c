// Holds ptxas to the schedule's order of products, waits, signals and vector work.
//
// ptxas orders a basic block by its registers' dependences alone. So it hoists a wait for products above the
// vector work that was to run under them, and sinks a signal or a product below the work that follows it. It
// moves none of these across the end of a block.
#include "nvptx.h"

enum { LEAST_WORK = 16 }; // in result registers; a signal or product that sinks past fewer loses little

// Ends the basic block with a loop that never repeats, since ptxas would turn a plain branch into a
// predicate. The loop names the results that nothing has used yet, or LLVM could sink their work past it.
void nvptx_cut_block(Lowering *l) {
    Emitter *e = l->e;
    Ptx p = ptx_begin(l);
    LLVMValueRef x = LLVMGetLastInstruction(LLVMGetInsertBlock(e->builder));
    for (; x && !(LLVMIsACallInst(x) && LLVMTypeOf(x) == e->void_type); x = LLVMGetPreviousInstruction(x)) {
        LLVMTypeRef type = LLVMTypeOf(x);
        bool has_class =
            type == e->f32 || type == e->i32 || type == e->i64 || type == e->f16 || type == e->bf16;
        if (has_class && !LLVMGetFirstUse(x)) ptx_register(&p, x);
    }
    ptx_end(&p, ASM_ORDERED, NULL,
            "{\n\t.reg .pred none;\n\t.reg .b32 blocks;\n\tagain:\n\tmov.u32 blocks, %%nctaid.x;\n"
            "\tsetp.eq.u32 none, blocks, 0;\n\t@none bra again;\n\t}");
    l->block_elements = 0;
}

static bool starts_product(const Op *op) {
    return op->code == OP_ISSUE && op->at.asynchronous;
}

static bool is_signal(const Op *op) {
    return op->code == OP_ARRIVE || op->code == OP_PASS_TURN;
}

static int work_of(const Op *op) {
    int work = 0;
    for (int i = 0; i < op_table[op->code].regions; i++)
        EACH_OP(inner, op->regions[i]) work += work_of(inner);
    if (op->code == OP_REDUCE || op->code == OP_SCAN) return work + register_count(operand(op, 0));
    return op_is(op, ELEMENTWISE) && is_tile(result(op, 0)) ? register_count(result(op, 0)) : work;
}

// A loop, and so a wait for an mbarrier, ends a block anyway.
static bool ends_work(const Op *op) {
    return !op || op->code == OP_FOR || op->code == OP_MBARRIER_WAIT || op->code == OP_FINISH ||
           starts_product(op);
}

// Ends the basic block before a wait. Even work on two registers can be a long chain, as a row's `tanh` is.
void cut_before_wait(Lowering *l, const Op *finish) {
    int work = 0;
    for (const Op *op = finish->previous; !ends_work(op); op = op->previous) work += work_of(op);
    if (work) nvptx_cut_block(l);
}

static bool multiplies_in_background(const Lowering *l) {
    EACH_OP_DEEP(op, l->role->regions[0])
        if (starts_product(op)) return true;
    return l->tensor_memory;
}

void cut_after_start(Lowering *l, const Op *start) {
    int work = 0;
    for (const Op *op = start->next; !ends_work(op) && !is_signal(op); op = op->next) work += work_of(op);
    if (work >= LEAST_WORK && multiplies_in_background(l)) nvptx_cut_block(l);
}
