// Decodes a function: its blocks, branches, phis and calls. Lanes that diverge are the core's business.
#include "decoder.h"

enum { MOST_INSTRUCTIONS = 1 << 22, DEEPEST_CALL = 64 };

// ---- Labels

static void place_label(Decoder *d, int *label) {
    *label = d->builder.kernel->code.count;
    d->gathered = (Map){0};
}

static int *label_of(Decoder *d, LLVMBasicBlockRef block) {
    return map_get_pointer(&d->frame->labels, block);
}

static void jump(Decoder *d, const int *label, Slot guard, uint16_t flags) {
    VEC_PUSH(&d->arena, &d->jumps, (Jump){d->builder.kernel->code.count, label});
    emit_bare(d, (Inst){.effect = emu_branch, .flags = INST_BRANCH | INST_ENDS_PATH | flags, .guard = guard});
}

static void define(Decoder *d, LLVMValueRef name, Value value) {
    map_put_pointer(&d->arena, &d->frame->values, name, arena_copy(&d->arena, &value, sizeof value));
}

// ---- Branches

static LLVMValueRef incoming(LLVMValueRef phi, LLVMBasicBlockRef from) {
    unsigned index = 0;
    while (LLVMGetIncomingBlock(phi, index) != from) index++;
    return LLVMGetIncomingValue(phi, index);
}

#define EACH_PHI(phi, block)                                                     \
    for (LLVMValueRef phi = LLVMGetFirstInstruction(block); LLVMIsAPHINode(phi); \
         phi = LLVMGetNextInstruction(phi))

// A block's phis lie in one run of slots. They all read before any writes.
static void set_phis(Decoder *d, LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
    VEC(Slot) sources = {0};
    Slot first = NO_SLOT;
    EACH_PHI(phi, to) {
        Value value = value_of(d, incoming(phi, from));
        if (!first && value.size) first = word(d, value_of(d, phi), 0);
        for (int i = 0; i < slots_for(value.size); i++) VEC_PUSH(&d->arena, &sources, word(d, value, i));
    }
    Value values = undefined(d, 4 * sources.count);
    for (int i = 0; i < sources.count; i++) {
        Value source = in_slots(d, sources.items[i], 4), safe = source;
        bool overwritten = sources.items[i] >= first && sources.items[i] < first + (Slot)i;
        if (overwritten) emit_copy(d, safe = fresh(d, 4), source);
        if (sources.items[i] != NO_SLOT) put(values, 4 * i, safe);
    }
    emit_copy(d, in_slots(d, first, values.size), values);
}

static void take_edge(Decoder *d, LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
    set_phis(d, from, to);
    jump(d, label_of(d, to), NO_SLOT, 0);
}

static void take_edge_if(Decoder *d, Value condition, LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
    if (!LLVMIsAPHINode(LLVMGetFirstInstruction(to))) {
        jump(d, label_of(d, to), word(d, condition, 0), 0);
        return;
    }
    int *otherwise = NEW(&d->arena, int);
    jump(d, otherwise, word(d, condition, 0), INST_GUARD_NOT);
    take_edge(d, from, to);
    place_label(d, otherwise);
}

// Slot 0 would mean no guard at all, so an undefined condition gets a slot that nothing writes.
static Value as_guard(Decoder *d, Value condition) {
    return word(d, condition, 0) == NO_SLOT ? fresh(d, 4) : condition;
}

static void decode_switch(Decoder *d, LLVMValueRef branch, LLVMBasicBlockRef block) {
    Value selector = operand(d, branch, 0);
    Shape shape = shape_of_value(d, LLVMGetOperand(branch, 0));
    if (shape.bits > 64) refuse(d, "the selector is too wide");
    for (unsigned i = 1; i < LLVMGetNumSuccessors(branch); i++) {
        Value label = value_of(d, LLVMGetSwitchCaseValue(branch, i));
        take_edge_if(d, compare_integers(d, COMPARE_EQUAL, shape.type, selector, label), block,
                     LLVMGetSuccessor(branch, i));
    }
    take_edge(d, block, LLVMGetSwitchDefaultDest(branch));
}

static void decode_terminator(Decoder *d, LLVMValueRef last, LLVMBasicBlockRef block) {
    switch (LLVMGetInstructionOpcode(last)) {
    case LLVMBr:
        if (LLVMIsConditional(last))
            take_edge_if(d, as_guard(d, value_of(d, LLVMGetCondition(last))), block,
                         LLVMGetSuccessor(last, 0));
        take_edge(d, block, LLVMGetSuccessor(last, LLVMGetNumSuccessors(last) - 1));
        break;
    case LLVMSwitch: decode_switch(d, last, block); break;
    case LLVMRet:
        if (LLVMGetNumOperands(last)) emit_copy(d, d->frame->result, operand(d, last, 0));
        jump(d, d->frame->exit, NO_SLOT, 0);
        break;
    case LLVMUnreachable: emit_bare(d, (Inst){.effect = emu_trap, .flags = INST_ENDS_PATH}); break;
    default: refuse(d, "the instruction is not supported");
    }
}

// ---- Calls

static Value decode_call(Decoder *d, LLVMValueRef call) {
    LLVMValueRef callee = LLVMGetCalledValue(call);
    if (LLVMIsAInlineAsm(callee)) return decode_assembly(d, call, callee);
    if (!LLVMIsAFunction(callee) || LLVMGlobalGetValueType(callee) != LLVMGetCalledFunctionType(call))
        refuse(d, "indirect calls are not supported");
    if (LLVMIsDeclaration(callee)) return decode_intrinsic(d, call, callee);
    int count = (int)LLVMCountParams(callee);
    Value *arguments = NEW_ARRAY(&d->arena, Value, count);
    for (int i = 0; i < count; i++) {
        if (parameter_type(callee, i, "byval")) refuse(d, "byval arguments are not supported");
        arguments[i] = operand(d, call, i);
    }
    return decode_function(d, callee, arguments);
}

// ---- Instructions

typedef Value (*DecodeOpcode)(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode);

// clang-format off
static const struct {
    const char *name;
    DecodeOpcode decode;
} opcodes[] = {
    [LLVMRet] = {"ret"}, [LLVMBr] = {"br"}, [LLVMSwitch] = {"switch"}, [LLVMUnreachable] = {"unreachable"},
    [LLVMCall] = {"call"},
#define ROW(opcode, name) [LLVM##opcode] = {name, decode_arithmetic}
    ROW(Add, "add"), ROW(Sub, "sub"), ROW(Mul, "mul"), ROW(UDiv, "udiv"), ROW(SDiv, "sdiv"), ROW(URem, "urem"),
    ROW(SRem, "srem"), ROW(Shl, "shl"), ROW(LShr, "lshr"), ROW(AShr, "ashr"), ROW(And, "and"), ROW(Or, "or"),
    ROW(Xor, "xor"), ROW(FNeg, "fneg"), ROW(FAdd, "fadd"), ROW(FSub, "fsub"), ROW(FMul, "fmul"),
    ROW(FDiv, "fdiv"), ROW(FRem, "frem"), ROW(ICmp, "icmp"), ROW(FCmp, "fcmp"), ROW(Select, "select"),
#undef ROW
#define ROW(opcode, name) [LLVM##opcode] = {name, decode_cast}
    ROW(Trunc, "trunc"), ROW(ZExt, "zext"), ROW(SExt, "sext"), ROW(FPToUI, "fptoui"), ROW(FPToSI, "fptosi"),
    ROW(UIToFP, "uitofp"), ROW(SIToFP, "sitofp"), ROW(FPTrunc, "fptrunc"), ROW(FPExt, "fpext"),
    ROW(PtrToInt, "ptrtoint"), ROW(PtrToAddr, "ptrtoaddr"), ROW(IntToPtr, "inttoptr"),
    ROW(AddrSpaceCast, "addrspacecast"),
#undef ROW
#define ROW(opcode, name) [LLVM##opcode] = {name, decode_rearrangement}
    ROW(BitCast, "bitcast"), ROW(ExtractElement, "extractelement"), ROW(InsertElement, "insertelement"),
    ROW(ShuffleVector, "shufflevector"), ROW(ExtractValue, "extractvalue"), ROW(InsertValue, "insertvalue"),
    ROW(Freeze, "freeze"),
#undef ROW
#define ROW(opcode, name) [LLVM##opcode] = {name, decode_memory}
    ROW(Alloca, "alloca"), ROW(GetElementPtr, "getelementptr"), ROW(Load, "load"), ROW(Store, "store"),
    ROW(AtomicRMW, "atomicrmw"), ROW(AtomicCmpXchg, "cmpxchg"), ROW(Fence, "fence"),
#undef ROW
};
// clang-format on

Value decode_operation(Decoder *d, LLVMValueRef operation) {
    LLVMOpcode opcode =
        LLVMIsConstant(operation) ? LLVMGetConstOpcode(operation) : LLVMGetInstructionOpcode(operation);
    if (opcode == LLVMCall) return decode_call(d, operation);
    if ((int)opcode >= COUNT_OF(opcodes) || !opcodes[opcode].decode)
        refuse(d, "the instruction is not supported");
    return opcodes[opcode].decode(d, operation, opcode);
}

static const char *origin_of(Decoder *d, LLVMValueRef instruction) {
    unsigned length = 0, line = LLVMGetDebugLocLine(instruction);
    if (!line) return NULL;
    const char *file = LLVMGetDebugLocFilename(instruction, &length);
    uintptr_t key[] = {(uintptr_t)file, line};
    char *origin = map_get(&d->origins, key, sizeof key);
    if (!origin) {
        origin = arena_printf(&d->module->arena, "%.*s:%u", (int)length, file ? file : "", line);
        map_put(&d->arena, &d->origins, key, sizeof key, origin);
    }
    return origin;
}

static void locate(Decoder *d, LLVMValueRef instruction) {
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    const char *name = (int)opcode < COUNT_OF(opcodes) ? opcodes[opcode].name : NULL;
    const int *line = map_get_pointer(&d->lines, instruction);
    d->source = (Inst){
        .line = line ? *line : 0, .text = name ? name : "instruction", .origin = origin_of(d, instruction)};
    if (++d->decoded_instructions > MOST_INSTRUCTIONS) refuse(d, "the kernel is too long");
}

static void decode_block(Decoder *d, LLVMBasicBlockRef block) {
    place_label(d, label_of(d, block));
    LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
    for (LLVMValueRef it = LLVMGetFirstInstruction(block); it != last; it = LLVMGetNextInstruction(it)) {
        if (LLVMIsAPHINode(it)) continue;
        locate(d, it);
        define(d, it, decode_operation(d, it));
    }
    locate(d, last);
    decode_terminator(d, last, block);
}

// ---- Functions

typedef struct Visit {
    LLVMBasicBlockRef block;
    unsigned successors_left;
} Visit;

static Visit open_block(Decoder *d, LLVMBasicBlockRef block) {
    map_put_pointer(&d->arena, &d->frame->labels, block, NEW(&d->arena, int));
    EACH_PHI(phi, block) define(d, phi, fresh(d, value_size(d, LLVMTypeOf(phi))));
    return (Visit){block, LLVMGetNumSuccessors(LLVMGetBasicBlockTerminator(block))};
}

// In reverse postorder, every value is decoded before its uses.
static void decode_blocks(Decoder *d, LLVMValueRef function) {
    VEC(Visit) trail = {0};
    VEC(LLVMBasicBlockRef) postorder = {0};
    VEC_PUSH(&d->arena, &trail, open_block(d, LLVMGetEntryBasicBlock(function)));
    while (trail.count) {
        Visit *visit = &trail.items[trail.count - 1];
        if (!visit->successors_left) {
            VEC_PUSH(&d->arena, &postorder, trail.items[--trail.count].block);
            continue;
        }
        LLVMBasicBlockRef next =
            LLVMGetSuccessor(LLVMGetBasicBlockTerminator(visit->block), --visit->successors_left);
        if (!label_of(d, next)) VEC_PUSH(&d->arena, &trail, open_block(d, next));
    }
    while (postorder.count) decode_block(d, postorder.items[--postorder.count]);
}

Value decode_function(Decoder *d, LLVMValueRef function, const Value *arguments) {
    int depth = 0;
    for (const Frame *it = d->frame; it; it = it->caller)
        if (it->function == function || ++depth > DEEPEST_CALL) refuse(d, "recursion is not supported");
    Frame frame = {.caller = d->frame, .function = function, .exit = NEW(&d->arena, int)};
    frame.result = fresh(d, value_size(d, LLVMGetReturnType(LLVMGlobalGetValueType(function))));
    d->frame = &frame;
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        define(d, LLVMGetParam(function, i), arguments[i]);
    decode_blocks(d, function);
    place_label(d, frame.exit);
    d->frame = frame.caller;
    return frame.result;
}
