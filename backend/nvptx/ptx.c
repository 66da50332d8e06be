// Instructions that LLVM lacks, or cannot predicate, as inline assembly.
#include "nvptx.h"

#include <string.h>

Ptx ptx_begin(Lowering *l) {
    return (Ptx){.l = l, .constraints = {.arena = l->arena}};
}

static void constrain(Ptx *p, const char *prefix, const char *constraint) {
    text_printf(&p->constraints, "%s%s%s", p->constraints.length ? "," : "", prefix, constraint);
}

static const char *register_class(const Emitter *e, LLVMTypeRef type) {
    if (type == e->i1) return "b";
    if (type == e->f32) return "f";
    return bytes_of(type) == 2 ? "h" : bytes_of(type) == WORD_BYTES ? "r" : "l";
}

static const char *numbered(Ptx *p, int first, int count) {
    Text list = {.arena = p->l->arena};
    for (int i = 0; i < count; i++) text_printf(&list, "%s$%d", i ? ", " : "{", first + i);
    text_puts(&list, "}");
    return text_string(&list);
}

const char *ptx_results(Ptx *p, LLVMTypeRef type, int count) {
    for (int i = 0; i < count; i++) {
        constrain(p, "=", register_class(p->l->e, type));
        VEC_PUSH(p->l->arena, &p->results, type);
    }
    return numbered(p, p->results.count - count, count);
}

const char *ptx_updates(Ptx *p, int count, const LLVMValueRef *values) {
    for (int i = 0; i < count; i++) {
        constrain(p, "=", register_class(p->l->e, LLVMTypeOf(values[i])));
        VEC_PUSH(p->l->arena, &p->results, LLVMTypeOf(values[i]));
    }
    for (int i = 0; i < count; i++) {
        text_printf(&p->constraints, ",%d", i);
        VEC_PUSH(p->l->arena, &p->arguments, values[i]);
    }
    return numbered(p, 0, count);
}

const char *ptx_register(Ptx *p, LLVMValueRef value) {
    Emitter *e = p->l->e;
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
        value = index_cast(p->l, LLVMPtrToInt, value,
                           LLVMGetPointerAddressSpace(type) == SHARED_SPACE ? e->i32 : e->i64);
    constrain(p, "", register_class(e, LLVMTypeOf(value)));
    VEC_PUSH(p->l->arena, &p->arguments, value);
    return arena_printf(p->l->arena, "$%d", p->results.count + p->arguments.count - 1);
}

const char *ptx_operand(Ptx *p, LLVMValueRef value) {
    if (!LLVMIsAConstantInt(value) || LLVMTypeOf(value) != p->l->e->i32) return ptx_register(p, value);
    return arena_printf(p->l->arena, "%lld", LLVMConstIntGetSExtValue(value));
}

const char *ptx_list(Ptx *p, int count, const LLVMValueRef *values) {
    int first = p->results.count + p->arguments.count;
    for (int i = 0; i < count; i++) ptx_register(p, values[i]);
    return numbered(p, first, count);
}

const char *ptx_guard(Ptx *p, LLVMValueRef condition) {
    return !condition || is_always(condition) ? ""
                                              : arena_printf(p->l->arena, "@%s ", ptx_register(p, condition));
}

void ptx_end(Ptx *p, AsmKind kind, LLVMValueRef *results, const char *format, ...) {
    Emitter *e = p->l->e;
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(e->arena, format, arguments);
    va_end(arguments);
    int count = p->results.count;
    LLVMTypeRef returns = !count ? e->void_type
                          : count == 1
                              ? p->results.items[0]
                              : LLVMStructTypeInContext(e->context, p->results.items, (unsigned)count, false);
    LLVMValueRef call = emit_asm(e, kind, returns, text, text_string(&p->constraints), p->arguments.count,
                                 p->arguments.items);
    for (int i = 0; i < count; i++)
        results[i] = count == 1 ? call : LLVMBuildExtractValue(e->builder, call, (unsigned)i, "");
}

void ptx_do(Lowering *l, LLVMValueRef condition, const char *text, int count, const LLVMValueRef *operands) {
    Ptx p = ptx_begin(l);
    Text line = {.arena = l->arena};
    text_puts(&line, ptx_guard(&p, condition));
    for (int i = 0; i < count; i++) {
        size_t length = strcspn(text, "?");
        text_append(&line, text, length);
        text_puts(&line, ptx_operand(&p, operands[i]));
        text += length + 1;
    }
    ptx_end(&p, ASM_ORDERED, NULL, "%s%s", text_string(&line), text);
}

void ptx_plain(Lowering *l, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(l->arena, format, arguments);
    va_end(arguments);
    ptx_do(l, NULL, text, NO_ARGS);
}
