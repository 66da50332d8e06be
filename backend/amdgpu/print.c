// `print` and `assert`. Lines go through the buffer that the HIP runtime prints once a kernel has ended. It
// is the one that clang's -mprintf-kind=buffered fills, and needs no device library.
//
// The buffer starts with two words: the bytes used, and the bytes that there is room for. Records follow,
// each a control word, the number under which the module lists the format, and eight bytes for each argument.
// A record could also hold its format, but the runtime overruns its own heap when it copies such a one.
#include "amdgpu.h"
#include "heddle/plan.h"

#include <string.h>

enum { HEADER_BYTES = 8, ITEM_BYTES = 8, CONTROL_LISTED = 2, CONTROL_SIZE_SHIFT = 2 };
typedef VEC(LLVMValueRef) Items;

// Adds a format to the module's list, and returns its number. The runtime calls that a hash, but needs only
// that no two be the same.
static int list_format(Lowering *l, const char *format) {
    static const char list[] = "llvm.printf.fmts";
    Emitter *e = l->e;
    int number = (int)LLVMGetNamedMetadataNumOperands(e->module, list) + 1;
    LLVMAddNamedMetadataOperand(
        e->module, list,
        emit_node(e, ARGS(emit_text(e, arena_printf(l->arena, "0:0:%x,%s", number, format)))));
    return number;
}

static LLVMValueRef text_item(Lowering *l, const char *text) {
    uint64_t item = 0;
    if (strlen(text) >= ITEM_BYTES) internal_error("a string to print is too long");
    for (int i = 0; text[i]; i++) item |= (uint64_t)(uint8_t)text[i] << (8 * i);
    return i64_of(l->e, (int64_t)item);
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
    size_t length;
    return text_item(l, LLVMGetAsString(LLVMGetInitializer(pointer), &length));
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

// The format goes through the code object's metadata, which is UTF-8, and in which the runtime reads escapes.
// So a backslash, and any byte that is not plain ASCII, travels as an argument.
static Items record_items(Lowering *l, const char *format, int count, const LLVMValueRef *arguments) {
    Items items = {0};
    Text listed = {.arena = l->arena};
    VEC_PUSH(l->arena, &items, NULL);
    for (const char *c = format; *c; c++) {
        if (*c == '\n') {
            text_puts(&listed, "\\n");
        } else if (*c == '\\' || *c < ' ' || *c > '~') {
            text_puts(&listed, "%s");
            VEC_PUSH(l->arena, &items, text_item(l, (char[]){*c, 0}));
        } else if (*c == '%' && c[1] == '%') {
            text_append(&listed, c++, 2);
        } else {
            text_append(&listed, c, 1);
            if (*c != '%' || !count--) continue;
            bool is_string = LLVMGetTypeKind(LLVMTypeOf(*arguments)) == LLVMPointerTypeKind;
            VEC_PUSH(l->arena, &items, is_string ? short_string(l, *arguments) : *arguments);
            arguments++;
        }
    }
    // The runtime pads a format that fills its last item with seven bytes too many, so a spare item must
    // follow.
    if (items.count == 1) VEC_PUSH(l->arena, &items, i64_of(l->e, 0));
    items.items[0] = i64_of(l->e, list_format(l, text_string(&listed)));
    return items;
}

void amdgpu_print(Lowering *l, const char *format, int count, const LLVMValueRef *arguments) {
    Emitter *e = l->e;
    Items items = record_items(l, format, count, arguments);
    int bytes = WORD_BYTES + items.count * ITEM_BYTES;
    LLVMValueRef buffer =
        amdgpu_hidden_argument(l, HIDDEN_PRINTF_BUFFER, LLVMPointerTypeInContext(e->context, GLOBAL_SPACE));
    LLVMValueRef record;
    Branch branch = branch_begin(l, reserve(l, buffer, bytes, &record));
    LLVMBuildStore(e->builder, i32_of(e, bytes << CONTROL_SIZE_SHIFT | CONTROL_LISTED), record);
    for (int i = 0; i < items.count; i++) {
        LLVMValueRef place = offset_pointer(l, record, i32_of(e, WORD_BYTES + i * ITEM_BYTES));
        LLVMSetAlignment(LLVMBuildStore(e->builder, items.items[i], place), WORD_BYTES);
    }
    branch_end(l, &branch, 0, NULL);
}

// The entry's last argument is its report; see `entry_reports_assertions`.
void amdgpu_fail(Lowering *l, const Op *assertion) {
    Emitter *e = l->e;
    LLVMValueRef report = LLVMGetLastParam(l->function);
    Branch branch = branch_begin(l, LLVMBuildIsNotNull(e->builder, report, ""));
    LLVMValueRef store = store_bits(l, report, i32_of(e, (int32_t)assertion_code(assertion)));
    LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic); // The store has system scope.
    amdgpu_drain(l);
    branch_end(l, &branch, 0, NULL);
    emit_call(e, "llvm.trap", e->void_type, NO_ARGS);
}
