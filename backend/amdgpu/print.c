// `print` and `assert`, through the buffer that the HIP runtime prints once a kernel has ended. It is the one
// that clang's -mprintf-kind=buffered fills, and needs no device library.
//
// The buffer starts with two words: the bytes used, and the bytes that there is room for. Records follow,
// each a control word, the format, and the arguments. Every string and argument is padded to eight bytes.
#include "amdgpu.h"

#include <string.h>

enum { HEADER_BYTES = 8, ITEM_BYTES = 8, CONTROL_SIZE_SHIFT = 2 };
typedef enum { STANDARD_OUTPUT, STANDARD_ERROR } Stream;
typedef VEC(LLVMValueRef) Items;

// The runtime supplies the buffer only to a module that lists a format, even if no record refers to it.
static void ask_for_buffer(Emitter *e) {
    static const char list[] = "llvm.printf.fmts";
    if (LLVMGetNamedMetadataNumOperands(e->module, list)) return;
    LLVMAddNamedMetadataOperand(e->module, list, emit_node(e, ARGS(emit_text(e, "0:0:ffffffff,unused"))));
}

static void add_text(Lowering *l, Items *items, const char *text) {
    size_t length = strlen(text);
    for (size_t at = 0; at <= length; at += ITEM_BYTES) {
        uint64_t item = 0;
        for (size_t i = 0; i < ITEM_BYTES && at + i < length; i++)
            item |= (uint64_t)(uint8_t)text[at + i] << (8 * i);
        VEC_PUSH(l->arena, items, i64_of(l->e, (int64_t)item));
    }
}

// A string argument is a constant that fits one item, or a choice between such.
static LLVMValueRef short_string(Lowering *l, LLVMValueRef pointer) {
    if (LLVMIsASelectInst(pointer)) {
        LLVMValueRef first = short_string(l, LLVMGetOperand(pointer, 1));
        return emit_select(l->e, LLVMGetOperand(pointer, 0), first,
                           short_string(l, LLVMGetOperand(pointer, 2)));
    }
    while (!LLVMIsAGlobalVariable(pointer)) pointer = LLVMGetOperand(pointer, 0);
    if (LLVMIsNull(LLVMGetInitializer(pointer))) return i64_of(l->e, 0); // how LLVM keeps an empty string
    Items items = {0};
    size_t length;
    add_text(l, &items, LLVMGetAsString(LLVMGetInitializer(pointer), &length));
    if (items.count != 1) internal_error("a string to print is too long");
    return items.items[0];
}

// Takes `bytes` of the buffer unless it is full. Returns whether it did, and sets `*start`.
static LLVMValueRef reserve(Lowering *l, LLVMValueRef buffer, int bytes, LLVMValueRef *start) {
    Emitter *e = l->e;
    LLVMValueRef room =
        LLVMBuildLoad2(e->builder, e->i32, offset_pointer(l, buffer, i32_of(e, WORD_BYTES)), "");
    LLVMValueRef used = i32_of(e, 0);
    Loop loop = loop_begin(l, e->i32, 1, &used);
    LLVMValueRef end = with_int(e, LLVMAdd, used, bytes);
    LLVMValueRef fits = emit_compare(e, LLVMIntULE, with_int(e, LLVMAdd, end, HEADER_BYTES), room);
    LLVMValueRef found = device_swap(l, buffer, used, emit_select(e, fits, end, used));
    loop_end(l, &loop, NULL, emit_and(e, fits, emit_compare(e, LLVMIntNE, found, used)), 1, &found);
    *start =
        offset_pointer(l, buffer, convert(e, LLVMZExt, with_int(e, LLVMAdd, used, HEADER_BYTES), e->i64));
    return fits;
}

static void write_record(Lowering *l, Stream stream, const char *format, int count,
                         const LLVMValueRef *arguments) {
    Emitter *e = l->e;
    Items items = {0};
    add_text(l, &items, format);
    for (int i = 0; i < count; i++) {
        bool is_string = LLVMGetTypeKind(LLVMTypeOf(arguments[i])) == LLVMPointerTypeKind;
        VEC_PUSH(l->arena, &items, is_string ? short_string(l, arguments[i]) : arguments[i]);
    }
    ask_for_buffer(e);
    int bytes = WORD_BYTES + items.count * ITEM_BYTES;
    LLVMValueRef buffer =
        amdgpu_hidden_argument(l, HIDDEN_PRINTF_BUFFER, LLVMPointerTypeInContext(e->context, GLOBAL_SPACE));
    LLVMValueRef record;
    Branch branch = branch_begin(l, reserve(l, buffer, bytes, &record));
    LLVMBuildStore(e->builder, i32_of(e, bytes << CONTROL_SIZE_SHIFT | stream), record);
    for (int i = 0; i < items.count; i++) {
        LLVMValueRef place = offset_pointer(l, record, i32_of(e, WORD_BYTES + i * ITEM_BYTES));
        LLVMSetAlignment(LLVMBuildStore(e->builder, items.items[i], place), WORD_BYTES);
    }
    branch_end(l, &branch, 0, NULL);
}

void amdgpu_print(Lowering *l, const char *format, int count, const LLVMValueRef *arguments) {
    write_record(l, STANDARD_OUTPUT, format, count, arguments);
}

void amdgpu_fail(Lowering *l, const Op *assertion) {
    Loc loc = assertion->loc;
    const char *path = loc.source ? loc.source->path : l->kernel->name;
    const char *message = arena_printf(l->arena, "%s:%d: assertion failed: %s\n", file_name(path), loc.line,
                                       assertion->at.text);
    Text format = {.arena = l->arena};
    for (const char *c = message; *c; c++) text_printf(&format, *c == '%' ? "%c%%" : "%c", *c);
    write_record(l, STANDARD_ERROR, text_string(&format), 0, NULL);
    emit_call(l->e, "llvm.trap", l->e->void_type, NO_ARGS);
}
