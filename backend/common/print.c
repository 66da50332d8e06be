// `print` and `assert`. A line of scalars is one call. A tile's elements are printed one by one, each by the
// thread that holds it, so a kernel that prints tiles takes a lock for each line.
#include "lower.h"

#include <math.h>
#include <string.h>

enum { MAX_ARGUMENTS = 32 }; // the limit of the device's printf

LLVMValueRef constant_string(Lowering *l, const char *text) {
    LLVMValueRef bytes = LLVMConstStringInContext2(l->e->context, text, strlen(text), false);
    LLVMValueRef global =
        LLVMAddGlobalInAddressSpace(l->e->module, LLVMTypeOf(bytes), "heddle$text", GLOBAL_SPACE);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    return LLVMConstAddrSpaceCast(global, LLVMPointerTypeInContext(l->e->context, 0));
}

// The format and arguments that have not been printed yet.
typedef struct Pending {
    Text format;
    LLVMValueRef arguments[MAX_ARGUMENTS];
    int count;
} Pending;

static void flush(Lowering *l, Pending *p, LLVMValueRef prints) {
    if (!p->format.length) return;
    Branch branch = branch_begin(l, prints);
    l->backend->print(l, text_string(&p->format), p->count, p->arguments);
    branch_end(l, &branch, 0, NULL);
    *p = (Pending){.format = {.arena = l->arena}};
}

static void add_choice(Lowering *l, Pending *p, LLVMValueRef condition, const char *yes, const char *no) {
    text_puts(&p->format, "%s");
    LLVMValueRef first = constant_string(l, yes);
    p->arguments[p->count++] = emit_select(l->e, condition, first, constant_string(l, no));
}

static void add_element(Lowering *l, Pending *p, Element element, LLVMValueRef x) {
    if (element == BOOL) {
        add_choice(l, p, x, "true", "false");
    } else if (element_is_float(element)) {
        text_puts(&p->format, "%g");
        x = element_cast(l->e, x, element, F64);
        p->arguments[p->count++] = emit_select(l->e, is_nan(l->e, x), real_like(x, NAN), x);
    } else {
        text_puts(&p->format, element_is_signed(element) ? "%lld" : "%llu");
        p->arguments[p->count++] = element_cast(l->e, x, element, element_is_signed(element) ? I64 : U64);
    }
}

// ---- Tiles

typedef struct PrintedTile {
    Value *const *data;  // the tile, then its lengths
    LLVMValueRef memory; // a copy of the thread's registers, indexable at run time
    LLVMValueRef coordinates[MAX_RANK];
} PrintedTile;

static LLVMValueRef register_pointer(Lowering *l, const PrintedTile *t, LLVMValueRef number) {
    return offset_pointer(l, t->memory,
                          index_with(l, LLVMMul, number, element_bytes(t->data[0]->type.element)));
}

static void print_element(Lowering *l, const PrintedTile *t, Pending *p) {
    const Layout *layout = t->data[0]->layout;
    Element element = t->data[0]->type.element;
    LLVMValueRef zero = i32_of(l->e, 0), numbers[LEVEL_COUNT] = {zero, zero, zero}, printed;
    int weights[LEVEL_COUNT] = {1, 1, 1};
    EACH_DIGIT(digit, layout) {
        LLVMValueRef x = digit->axis == COPIES
                             ? zero
                             : index_with(l, LLVMUDiv, t->coordinates[digit->axis], digit->stride);
        x = index_with(l, LLVMMul, index_with(l, LLVMURem, x, digit->extent), weights[digit->level]);
        numbers[digit->level] = index_op(l, LLVMAdd, numbers[digit->level], x);
        weights[digit->level] *= digit->extent;
    }
    LLVMValueRef bits = load_bits(l, register_pointer(l, t, numbers[LEVEL_REGISTER]), element_bytes(element));
    unpack_elements(l, bits, element_type(l->e, element), 1, &printed);
    add_element(l, p, element, printed);
    LLVMValueRef in_warp = index_compare(l, LLVMIntEQ, l->warp, numbers[LEVEL_WARP]);
    sync_role(l);
    flush(l, p, both(l, in_warp, index_compare(l, LLVMIntEQ, l->lane, numbers[LEVEL_LANE])));
    sync_role(l);
}

static void print_elements(Lowering *l, PrintedTile *t, int axis, Pending *p) {
    Type type = t->data[0]->type;
    if (axis == type.rank) {
        print_element(l, t, p);
        return;
    }
    text_puts(&p->format, "[");
    flush(l, p, is_first_thread(l));
    LLVMValueRef length = index_clamp(l, scalar_of(l, t->data[1 + axis]), 0, type.shape[axis]);
    Branch any = branch_begin(l, index_test(l, LLVMIntNE, length, 0));
    Loop loop = loop_begin(l, l->e->i32, 0, NULL);
    t->coordinates[axis] = loop.trip;
    add_choice(l, p, index_test(l, LLVMIntEQ, loop.trip, 0), "", ", ");
    print_elements(l, t, axis + 1, p);
    flush(l, p, is_first_thread(l));
    loop_end(l, &loop, length, i1_of(l->e, true), 0, NULL);
    branch_end(l, &any, 0, NULL);
    text_puts(&p->format, "]");
}

static void print_tile(Lowering *l, Value *const *data, Pending *p) {
    int count = register_count(data[0]);
    LLVMTypeRef bits = memory_type(l, element_bytes(data[0]->type.element));
    PrintedTile t = {.data = data, .memory = new_variable(l, LLVMArrayType2(bits, (uint64_t)count))};
    for (int r = 0; r < count; r++)
        store_bits(l, register_pointer(l, &t, i32_of(l->e, r)),
                   pack_elements(l, 1, &registers_of(l, data[0])[r]));
    print_elements(l, &t, 0, p);
}

// ---- Lines

static bool prints_tiles(const Kernel *kernel) {
    EACH_OP_DEEP(op, kernel->body) {
        for (int i = 0; op->code == OP_PRINT && i < op->operands.count; i++)
            if (is_tile(operand(op, i))) return true;
    }
    return false;
}

static void set_lock(Lowering *l, LLVMValueRef prints, bool held) {
    static const char name[] = "heddle$printing";
    LLVMValueRef lock = LLVMGetNamedGlobal(l->e->module, name);
    if (!lock) {
        lock = LLVMAddGlobalInAddressSpace(l->e->module, l->e->i32, name, GLOBAL_SPACE);
        LLVMSetInitializer(lock, i32_of(l->e, 0));
        LLVMSetLinkage(lock, LLVMInternalLinkage);
    }
    Branch branch = branch_begin(l, prints);
    Loop loop = loop_begin(l, l->e->i32, 0, NULL);
    LLVMValueRef was = device_atomic(l, LLVMAtomicRMWBinOpXchg, lock, i32_of(l->e, held));
    loop_end(l, &loop, NULL, both(l, i1_of(l->e, held), index_test(l, LLVMIntNE, was, 0)), 0, NULL);
    branch_end(l, &branch, 0, NULL);
}

void lower_print(Lowering *l, const Op *op) {
    LLVMValueRef prints = is_first_thread(l);
    if (!l->role)
        prints = both(l, prints, index_test(l, LLVMIntEQ, l->backend->special(l, SPECIAL_BLOCK), 0));
    bool locks = prints_tiles(l->kernel) || op->operands.count > MAX_ARGUMENTS;
    if (locks) set_lock(l, prints, true);
    Pending p = {.format = {.arena = l->arena}};
    Value *const *next = op->operands.items;
    for (const char *c = op->at.text; *c; c++) {
        if (*c != '%' || c[1] == '%') {
            text_append(&p.format, c, *c == '%' ? 2 : 1);
            c += *c == '%';
            continue;
        }
        if (p.count == MAX_ARGUMENTS) flush(l, &p, prints);
        if (is_tile(*next))
            print_tile(l, next, &p);
        else
            add_element(l, &p, (*next)->type.element, scalar_of(l, *next));
        next += 1 + (*next)->type.rank;
    }
    text_puts(&p.format, "\n");
    flush(l, &p, prints);
    if (locks) set_lock(l, prints, false);
}

void lower_assert(Lowering *l, const Op *op) {
    const Value *holds = operand(op, 0);
    const LLVMValueRef *owned = elements_owned(l, layout_of(l, holds), holds->type);
    LLVMValueRef fails = i1_of(l->e, false);
    for (int r = 0, count = register_count(holds); r < count; r++)
        fails = index_op(l, LLVMOr, fails,
                         both(l, owned[r], index_with(l, LLVMXor, registers_of(l, holds)[r], 1)));
    Branch branch = branch_begin(l, fails);
    if (op->at.text)
        l->backend->fail(l, op);
    else
        emit_call(l->e, "llvm.trap", l->e->void_type, NO_ARGS);
    branch_end(l, &branch, 0, NULL);
}
