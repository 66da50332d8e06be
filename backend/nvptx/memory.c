// Global accesses under a predicate, asynchronous copies, and atomics.
#include "nvptx.h"

enum { FIRST_WITH_BF16_ATOMICS = 90 };

static const char *global_operand(Ptx *p, const GlobalAddress *address) {
    GlobalAddress varying = *address;
    varying.bytes = 0;
    const char *pointer = ptx_operand(p, global_pointer(p->l, &varying));
    return arena_printf(p->l->arena, "[%s+%d]", pointer, (int)address->bytes);
}

static const char *vector_suffix(int bytes) {
    static const char *const suffixes[] = {"b8", "b16", "b32", "v2.b32", "v4.b32"};
    return suffixes[floor_log2(bytes)];
}

LLVMValueRef nvptx_load(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when) {
    if (is_always(when)) return load_portably(l, from, bytes, when);
    LLVMValueRef words[VECTOR_BYTES / WORD_BYTES];
    int count = (int)ceil_div(bytes, WORD_BYTES);
    for (int i = 0; i < count; i++) words[i] = int_of(bytes < WORD_BYTES ? l->e->i16 : l->e->i32, 0);
    bool read_only = access_reads_input(l->kernel, from->access);
    Ptx p = ptx_begin(l);
    const char *out = ptx_updates(&p, count, words), *guard = ptx_guard(&p, when);
    const char *address = global_operand(&p, from);
    ptx_end(&p, read_only ? ASM_PURE : ASM_ORDERED, words, "%sld.global%s.%s %s, %s;", guard,
            reads_constant_memory(l, from->access) ? ".nc" : "", vector_suffix(bytes), out, address);
    return count > 1 ? emit_vector(l->e, count, words)
                     : convert(l->e, LLVMTrunc, words[0], memory_type(l, bytes));
}

// Elements of a scatter may name the same position, which is a race unless their stores are relaxed.
void nvptx_store(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    LLVMValueRef words[VECTOR_BYTES / WORD_BYTES];
    int bytes = bytes_of(LLVMTypeOf(bits)), count = (int)ceil_div(bytes, WORD_BYTES);
    if (bytes == 1) bits = convert(l->e, LLVMZExt, bits, l->e->i16);
    for (int i = 0; i < count; i++) words[i] = word_of(l, bits, i);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, when), *address = global_operand(&p, to),
               *in = ptx_list(&p, count, words);
    ptx_end(&p, ASM_ORDERED, NULL, "%sst%s.global.%s %s, %s;", guard,
            access_gathers(to->access) ? ".relaxed.gpu" : "", vector_suffix(bytes), address, in);
}

// ptxas makes a reduction of an unused atomic only in a kernel that has no fence.
bool nvptx_add(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    static const char *const types[ELEMENT_COUNT] = {[I32] = "u32",       [U32] = "u32",        [I64] = "u64",
                                                     [U64] = "u64",       [F32] = "f32",        [F64] = "f64",
                                                     [F16] = "noftz.f16", [BF16] = "noftz.bf16"};
    Element element = access_type(to->access).element;
    if (element == BF16 && l->target->architecture < FIRST_WITH_BF16_ATOMICS) return false;
    int bytes = bytes_of(LLVMTypeOf(bits)), size = element_bytes(element);
    bool in_pairs = size < WORD_BYTES && bytes > size;
    int count = in_pairs ? bytes / WORD_BYTES : bytes / size;
    LLVMValueRef parts[VECTOR_BYTES / WORD_BYTES];
    unpack_elements(l, bits, LLVMIntTypeInContext(l->e->context, 8 * (unsigned)(bytes / count)), count,
                    parts);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, when), *address = global_operand(&p, to);
    const char *in = count > 1 ? ptx_list(&p, count, parts) : ptx_register(&p, parts[0]);
    ptx_end(&p, ASM_ORDERED, NULL, "%sred.relaxed.gpu.global.add%s.%s%s %s, %s;", guard,
            count > 1 ? arena_printf(l->arena, ".v%d", count) : "", types[element], in_pairs ? "x2" : "",
            address, in);
    return true;
}

void nvptx_copy_async(Lowering *l, LLVMValueRef to, const GlobalAddress *from, int bytes,
                      LLVMValueRef present, LLVMValueRef when) {
    // A copy of all bytes or none uses the ignore-src predicate in place of a size.
    if (LLVMIsASelectInst(present) && LLVMGetOperand(present, 1) == i32_of(l->e, bytes) &&
        LLVMGetOperand(present, 2) == i32_of(l->e, 0))
        present = index_with(l, LLVMXor, LLVMGetOperand(present, 0), 1);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, when), *target = ptx_operand(&p, to),
               *source = global_operand(&p, from), *size = ptx_operand(&p, present);
    ptx_end(&p, ASM_ORDERED, NULL, "%scp.async.%s.shared.global [%s], %s, %d, %s;", guard,
            bytes == VECTOR_BYTES ? "cg" : "ca", target, source, bytes, size);
}

// Emits a compare-and-swap loop for an atomic that has no instruction. LLVM's own loop would start from a
// load that races with other updates, and would swap a whole word, half of which may lie outside the tensor.
// An update that changes nothing, like most updates of a running maximum, needs only the atomic load.
static LLVMValueRef update_by_swapping(Lowering *l, const char *combine, LLVMValueRef pointer,
                                       LLVMValueRef value) {
    Emitter *e = l->e;
    LLVMTypeRef type = LLVMTypeOf(value), word = memory_type(l, bytes_of(type));
    int bits = 8 * bytes_of(type);
    LLVMValueRef old, seen;
    Ptx load = ptx_begin(l), swap = ptx_begin(l);
    ptx_results(&load, word, 1);
    ptx_operand(&load, pointer);
    ptx_end(&load, ASM_ORDERED, &old, "ld.relaxed.gpu.global.b%d $0, [$1];", bits);
    Loop loop = loop_begin(l, e->i32, 1, &old);
    LLVMValueRef before = emit_bitcast(e, old, type);
    LLVMValueRef after =
        combine ? emit_overloaded(e, combine, ARGS(before, value)) : binary(e, LLVMFAdd, before, value);
    after = emit_bitcast(e, after, word);
    Branch changes = branch_begin(l, emit_compare(e, LLVMIntNE, after, old));
    ptx_results(&swap, word, 1);
    ptx_list(&swap, ARGS(pointer, old, after));
    ptx_end(&swap, ASM_ORDERED, &seen, "atom.relaxed.gpu.global.cas.b%d $0, [$1], $2, $3;", bits);
    branch_else(l, &changes, 1, &seen);
    seen = old;
    branch_end(l, &changes, 1, &seen);
    loop_end(l, &loop, NULL, emit_compare(e, LLVMIntNE, seen, old), 1, &seen);
    return emit_bitcast(e, seen, type);
}

LLVMValueRef nvptx_atomic(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value) {
    Element element = access_type(op).element;
    if (element == BF16 && l->target->architecture < FIRST_WITH_BF16_ATOMICS)
        return update_by_swapping(l, NULL, pointer, value);
    if (!element_is_float(element) || op->at.atomic == ATOMIC_ADD) return NULL;
    return update_by_swapping(l, op->at.atomic == ATOMIC_MAX ? "llvm.maximum" : "llvm.minimum", pointer,
                              value);
}
