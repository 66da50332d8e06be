// Loads, stores and atomics. Where an edge may cut a vector, one branch picks between vectors and single
// elements.
#include "access.h"

enum { MOST_UNROLLED_ELEMENTS = 64 };

void state_alignment(LLVMValueRef instruction, const Op *access) {
    if (access_tensor(access)->at.loose)
        LLVMSetAlignment(instruction, (unsigned)element_bytes(access_type(access).element));
}

bool reads_constant_memory(const Lowering *l, const Op *access) {
    return access_reads_input(l->kernel, access) && !l->launch->at.dependent;
}

LLVMValueRef load_portably(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when) {
    LLVMValueRef pointer = global_pointer(l, from);
    Branch branch = branch_begin(l, when);
    LLVMValueRef bits = load_bits(l, pointer, bytes);
    if (reads_constant_memory(l, from->access))
        set_metadata(l->e, bits, "invariant.load", emit_node(l->e, NO_ARGS));
    return branch_or_zero(l, &branch, bits);
}

void store_portably(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    LLVMValueRef pointer = global_pointer(l, to);
    Branch branch = branch_begin(l, when);
    state_alignment(store_bits(l, pointer, bits), to->access);
    branch_end(l, &branch, 0, NULL);
}

static void load_vectors(Lowering *l, const TileAccess *a, LLVMValueRef *elements) {
    const LLVMValueRef *exist = elements_exist(l, a->layout, a->type);
    const int *order = vector_order(l, a->layout, a->axis, a->vector_width);
    for (int i = 0, count = layout_size(a->layout, LEVEL_REGISTER); i < count; i += a->vector_width)
        unpack_registers(l, access_load(l, a, order[i], exist[order[i]]), a->type.element, elements,
                         a->vector_width, order + i);
}

// Moves a vector's words down by one element, and makes `bits` its last.
static void shift_in(Lowering *l, LLVMValueRef *words, int count, LLVMValueRef bits) {
    Emitter *e = l->e;
    int bytes = bytes_of(LLVMTypeOf(bits)), whole = bytes / WORD_BYTES;
    for (int i = 0; i < count; i++) {
        int from = i + (int)max_of(whole, 1);
        LLVMValueRef next =
            from < count ? words[from] : convert(e, LLVMZExt, word_of(l, bits, from - count), e->i32);
        words[i] = whole ? next
                         : index_op(l, LLVMOr, with_int(e, LLVMLShr, words[i], 8LL * bytes),
                                    with_int(e, LLVMShl, next, 8LL * (WORD_BYTES - bytes)));
    }
}

// Each trip loads one element of every vector. Unrolled, a large tile's elements and their addresses would
// all be live at once, and an assembler would spend seconds on them.
static void load_elements_in_loop(Lowering *l, const TileAccess *a, LLVMValueRef *elements) {
    const LLVMValueRef *exist = elements_exist(l, a->layout, a->type);
    const int *order = vector_order(l, a->layout, a->axis, a->vector_width);
    int bytes = element_bytes(a->type.element),
        each = (int)bytes_for(a->type.element, a->vector_width) / WORD_BYTES,
        vectors = layout_size(a->layout, LEVEL_REGISTER) / a->vector_width;
    LLVMValueRef *words = new_registers(l, vectors * each);
    for (int i = 0; i < vectors * each; i++) words[i] = i32_of(l->e, 0);
    Loop loop = loop_begin(l, l->e->i32, vectors * each, words);
    LLVMValueRef offset = index_with(l, LLVMMul, loop.trip, bytes), *vector = words;
    for (int i = 0; i < vectors * a->vector_width; i += a->vector_width, vector += each) {
        if (is_never(exist[order[i]])) continue;
        GlobalAddress from = access_address(l, a, order[i]);
        from.step = index_op(l, LLVMAdd, from.step, index_cast(l, LLVMZExt, offset, l->e->i64));
        LLVMValueRef when =
            both(l, exist[order[i]], index_compare(l, LLVMIntULT, offset, access_present(l, a, order[i])));
        shift_in(l, vector, each,
                 (l->backend->load ? l->backend->load : load_portably)(l, &from, bytes, when));
    }
    loop_end(l, &loop, i32_of(l->e, a->vector_width / least_elements(a->type.element)), i1_of(l->e, true),
             vectors * each, words);
    for (int i = 0; i < vectors * a->vector_width; i += a->vector_width, words += each)
        unpack_registers(l, pack_elements(l, each, words), a->type.element, elements, a->vector_width,
                         order + i);
}

void lower_load(Lowering *l, const Op *op) {
    TileAccess a = access_begin(l, op, layout_of(l, result(op, 0)));
    LLVMValueRef *elements = define(l, result(op, 0));
    int count = register_count(result(op, 0));
    Branch branch = branch_begin(l, access_is_uncut(l, &a));
    load_vectors(l, &a, elements);
    if (is_always(branch.condition)) return;
    branch_else(l, &branch, count, elements);
    bool cuts_bytes = access_may_cut(l, op, least_elements(a.type.element));
    if (count > MOST_UNROLLED_ELEMENTS && bytes_for(a.type.element, a.vector_width) >= WORD_BYTES &&
        !cuts_bytes) {
        load_elements_in_loop(l, &a, elements);
    } else {
        a.vector_width = cuts_bytes ? 1 : least_elements(a.type.element);
        load_vectors(l, &a, elements);
    }
    branch_end(l, &branch, count, elements);
}

static void store_vectors(Lowering *l, const TileAccess *a) {
    const LLVMValueRef *owned = elements_owned(l, a->layout, a->type),
                       *elements = registers_of(l, access_extra(a->op, 0));
    const int *order = vector_order(l, a->layout, a->axis, a->vector_width);
    for (int i = 0, count = layout_size(a->layout, LEVEL_REGISTER); i < count; i += a->vector_width) {
        LLVMValueRef when = both(l, access_inside(l, a, order[i]), owned[order[i]]);
        if (is_never(when)) continue;
        GlobalAddress to = access_address(l, a, order[i]);
        LLVMValueRef bits = pack_registers(l, elements, a->vector_width, order + i);
        if (a->op->at.adds)
            (has_table(a->op) ? add_to_table : add_to_tensor)(l, &to, bits, when);
        else
            (l->backend->store ? l->backend->store : store_portably)(l, &to, bits, when);
    }
}

void lower_store(Lowering *l, const Op *op) {
    TileAccess a = access_begin(l, op, layout_of(l, access_extra(op, 0)));
    Branch branch = branch_begin(l, access_is_uncut(l, &a));
    store_vectors(l, &a);
    if (is_always(branch.condition)) return;
    branch_else(l, &branch, 0, NULL);
    a.vector_width = least_elements(a.type.element);
    store_vectors(l, &a);
    branch_end(l, &branch, 0, NULL);
}

// ---- Atomics

static LLVMAtomicRMWBinOp atomic_operation(AtomicKind kind, Element element) {
    bool real = element_is_float(element), sign = element_is_signed(element);
    switch (kind) {
    case ATOMIC_ADD: return real ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    case ATOMIC_MAX: return sign ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    case ATOMIC_MIN: return sign ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    case ATOMIC_AND: return LLVMAtomicRMWBinOpAnd;
    case ATOMIC_OR: return LLVMAtomicRMWBinOpOr;
    case ATOMIC_XOR: return LLVMAtomicRMWBinOpXor;
    default: return LLVMAtomicRMWBinOpXchg;
    }
}

LLVMValueRef device_atomic(Lowering *l, LLVMAtomicRMWBinOp operation, LLVMValueRef pointer,
                           LLVMValueRef value) {
    return on_device(
        l, LLVMBuildAtomicRMW(l->e->builder, operation, pointer, value, LLVMAtomicOrderingMonotonic, false));
}

LLVMValueRef device_swap(Lowering *l, LLVMValueRef pointer, LLVMValueRef expected, LLVMValueRef value) {
    LLVMValueRef pair =
        LLVMBuildAtomicCmpXchg(l->e->builder, pointer, expected, value, LLVMAtomicOrderingMonotonic,
                               LLVMAtomicOrderingMonotonic, false);
    return LLVMBuildExtractValue(l->e->builder, on_device(l, pair), 0, "");
}

static LLVMValueRef update_element(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value) {
    LLVMValueRef old = l->backend->atomic ? l->backend->atomic(l, op, pointer, value) : NULL;
    if (old) return old;
    return device_atomic(l, atomic_operation((AtomicKind)op->at.atomic, access_type(op).element), pointer,
                         value);
}

void add_to_tensor(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    if (l->backend->add && l->backend->add(l, to, bits, when)) return;
    LLVMValueRef pointer = global_pointer(l, to), value;
    unpack_elements(l, bits, element_type(l->e, access_type(to->access).element), 1, &value);
    Branch branch = branch_begin(l, when);
    update_element(l, to->access, pointer, value);
    branch_end(l, &branch, 0, NULL);
}

void lower_atomic(Lowering *l, const Op *op) {
    const Value *out = result(op, 0);
    TileAccess a = access_begin(l, op, layout_of(l, out));
    LLVMValueRef *old = define(l, out), *owned = elements_owned(l, a.layout, a.type);
    for (int r = 0, count = register_count(out); r < count; r++) {
        old[r] = element_constant(l->e, a.type.element, 0);
        if (is_never(owned[r])) continue;
        GlobalAddress address = access_address(l, &a, r);
        LLVMValueRef pointer = global_pointer(l, &address);
        Branch branch = branch_begin(l, both(l, access_inside(l, &a, r), owned[r]));
        LLVMValueRef first = registers_of(l, access_extra(op, 0))[r];
        LLVMValueRef seen = op->at.atomic == ATOMIC_CAS
                                ? device_swap(l, pointer, first, registers_of(l, access_extra(op, 1))[r])
                                : update_element(l, op, pointer, first);
        old[r] = branch_or_zero(l, &branch, seen);
    }
    if (out->uses.count) spread_to_copies(l, out);
}
