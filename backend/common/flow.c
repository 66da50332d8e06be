// Branches and loops. Narrow elements cross them packed into words, or each would take a register of its own.
#include "lower.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

static LLVMBasicBlockRef new_block(Lowering *l) {
    return LLVMCreateBasicBlockInContext(l->e->context, "");
}

static LLVMBasicBlockRef current_block(Lowering *l) {
    return LLVMGetInsertBlock(l->e->builder);
}

static void enter_block(Lowering *l, LLVMBasicBlockRef block) {
    LLVMAppendExistingBasicBlock(l->function, block);
    LLVMPositionBuilderAtEnd(l->e->builder, block);
    l->block_elements = 0;
}

static void open_scope(Lowering *l) {
    l->scope = l->scope_is_open.count;
    VEC_PUSH(l->arena, &l->scope_is_open, true);
}

static void close_scope(Lowering *l, int outer) {
    l->scope_is_open.items[l->scope] = false;
    l->scope = outer;
}

// Returns how many of the values, from the first on, are packed into one word.
static int elements_in_word(Lowering *l, const LLVMValueRef *values, int count) {
    LLVMTypeRef type = LLVMTypeOf(values[0]);
    int per_word = type == l->e->i1 ? 1 : (int)max_of(1, WORD_BITS / type_bits(type));
    for (int i = 1; i < per_word; i++)
        if (i == count || LLVMTypeOf(values[i]) != type) return 1;
    return per_word;
}

// Packs narrow values into words. Each word is stored at the index of its first element.
static LLVMValueRef *packed(Lowering *l, int count, const LLVMValueRef *values) {
    LLVMValueRef *words = new_registers(l, count);
    for (int i = 0, per_word; i < count; i += per_word) {
        per_word = elements_in_word(l, values + i, count - i);
        words[i] = per_word > 1 ? pack_elements(l, per_word, values + i) : values[i];
    }
    return words;
}

// Unpacks words into `values`, whose old contents give the types.
static void unpack(Lowering *l, const LLVMValueRef *words, int count, LLVMValueRef *values) {
    for (int i = 0, per_word; i < count; i += per_word) {
        per_word = elements_in_word(l, values + i, count - i);
        if (per_word > 1)
            unpack_elements(l, words[i], LLVMTypeOf(values[i]), per_word, values + i);
        else
            values[i] = words[i];
    }
}

static LLVMValueRef new_phi(Lowering *l, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMValueRef phi = LLVMBuildPhi(l->e->builder, LLVMTypeOf(value), "");
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

Branch branch_begin(Lowering *l, LLVMValueRef condition) {
    Branch branch = {.condition = condition, .outer_scope = l->scope};
    if (is_always(condition)) return branch;
    LLVMBasicBlockRef first = new_block(l);
    branch.other = new_block(l);
    LLVMBuildCondBr(l->e->builder, condition, first, branch.other);
    enter_block(l, first);
    open_scope(l);
    return branch;
}

void branch_else(Lowering *l, Branch *branch, int count, const LLVMValueRef *values) {
    branch->first_values = packed(l, count, values);
    branch->first_end = current_block(l);
    branch->join = new_block(l);
    if (is_always(branch->condition)) {
        branch->other = new_block(l);
        LLVMBuildCondBr(l->e->builder, branch->condition, branch->join, branch->other);
    } else {
        LLVMBuildBr(l->e->builder, branch->join);
        close_scope(l, branch->outer_scope);
    }
    enter_block(l, branch->other);
    open_scope(l);
}

void branch_end(Lowering *l, Branch *branch, int count, LLVMValueRef *values) {
    if (!branch->other) return;
    LLVMValueRef *words = packed(l, count, values);
    LLVMBasicBlockRef end = current_block(l), join = branch->join ? branch->join : branch->other;
    LLVMBuildBr(l->e->builder, join);
    close_scope(l, branch->outer_scope);
    enter_block(l, join);
    for (int i = 0; i < count; i++) {
        if (words[i] == branch->first_values[i]) continue;
        words[i] = new_phi(l, words[i], end);
        LLVMAddIncoming(words[i], &branch->first_values[i], &branch->first_end, 1);
    }
    unpack(l, words, count, values);
}

LLVMValueRef branch_or_zero(Lowering *l, Branch *branch, LLVMValueRef value) {
    if (is_always(branch->condition)) return value;
    branch_else(l, branch, 1, &value);
    value = LLVMConstNull(LLVMTypeOf(value));
    branch_end(l, branch, 1, &value);
    return value;
}

Loop loop_begin(Lowering *l, LLVMTypeRef trip_type, int count, LLVMValueRef *values) {
    Loop loop = {.head = new_block(l), .phis = packed(l, count, values), .outer_scope = l->scope};
    LLVMBasicBlockRef before = current_block(l);
    LLVMBuildBr(l->e->builder, loop.head);
    enter_block(l, loop.head);
    open_scope(l);
    loop.trip = new_phi(l, int_of(trip_type, 0), before);
    for (int i = 0; i < count; i++)
        if (loop.phis[i]) loop.phis[i] = new_phi(l, loop.phis[i], before);
    unpack(l, loop.phis, count, values);
    return loop;
}

static LLVMMetadataRef loop_option(LLVMContextRef c, const char *option) {
    LLVMMetadataRef text = LLVMMDStringInContext2(c, option, strlen(option));
    return LLVMMDNodeInContext2(c, &text, 1);
}

// The schedule has fixed the loop's shape and its registers, so no later tool may unroll it.
static void keep_shape(Lowering *l, const Loop *loop, LLVMValueRef back_edge) {
    LLVMContextRef c = l->e->context;
    LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(c, NULL, 0), loop_option(c, "llvm.loop.unroll.disable"),
                               loop_option(c, "llvm.licm.disable")};
    LLVMMetadataRef node = LLVMMDNodeInContext2(c, parts, COUNT_OF(parts) - !loop->keeps_invariants);
    LLVMMetadataReplaceAllUsesWith(parts[0], node);
    set_metadata(l->e, back_edge, "llvm.loop", LLVMMetadataAsValue(c, node));
}

void loop_end(Lowering *l, Loop *loop, LLVMValueRef trips, LLVMValueRef again, int count,
              const LLVMValueRef *values) {
    LLVMValueRef *words = packed(l, count, values), next = with_int(l->e, LLVMAdd, loop->trip, 1);
    if (trips) again = both(l, again, emit_compare(l->e, LLVMIntNE, next, trips));
    LLVMBasicBlockRef end = current_block(l), after = new_block(l);
    LLVMAddIncoming(loop->trip, &next, &end, 1);
    for (int i = 0; i < count; i++)
        if (words[i]) LLVMAddIncoming(loop->phis[i], &words[i], &end, 1);
    LLVMValueRef back = LLVMBuildCondBr(l->e->builder, again, loop->head, after);
    keep_shape(l, loop, back);
    close_scope(l, loop->outer_scope);
    enter_block(l, after);
}

Escape escape_begin(Lowering *l) {
    Escape escape = {new_block(l), l->scope};
    open_scope(l);
    return escape;
}

void escape_if(Lowering *l, const Escape *escape, LLVMValueRef condition) {
    LLVMBasicBlockRef rest = new_block(l);
    LLVMBuildCondBr(l->e->builder, condition, escape->after, rest);
    enter_block(l, rest);
}

void escape_end(Lowering *l, const Escape *escape) {
    LLVMBuildBr(l->e->builder, escape->after);
    close_scope(l, escape->outer_scope);
    enter_block(l, escape->after);
}

LLVMValueRef new_variable(Lowering *l, LLVMTypeRef type) {
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(l->e->context);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(l->function);
    LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef variable = LLVMBuildAlloca(builder, type, "");
    LLVMDisposeBuilder(builder);
    return variable;
}
