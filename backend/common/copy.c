// Copies from global to shared memory by a role's threads, through their registers or asynchronously.
#include "access.h"

// A producer has few registers, and needs some for each load in flight.
enum { LOADS_IN_FLIGHT = 8, FEW_REGISTERS = 64, UNROLLED_ASYNC_COPIES = 16 };

typedef struct Copy {
    const Op *op;
    SharedTile tile;
    bool asynchronous;
    int sure;  // the elements in a vector whose alignment is proven
    int loads; // how many loads may be in flight
} Copy;

static void start_vectors(Lowering *l, const Copy *c, const TileAccess *a) {
    const LLVMValueRef *owned = elements_owned(l, a->layout, a->type);
    const int *order = vector_order(l, a->layout, a->axis, a->vector_width);
    for (int i = 0, count = layout_size(a->layout, LEVEL_REGISTER); i < count; i += a->vector_width) {
        if (is_never(owned[order[i]])) continue;
        int place[MAX_RANK];
        layout_place(a->layout, LEVEL_REGISTER, order[i], place);
        LLVMValueRef to = shared_address(l, &c->tile, a->layout, place),
                     present = access_present(l, a, order[i]);
        GlobalAddress from = access_address(l, a, order[i]);
        LLVMValueRef when = l->copies_when ? both(l, l->copies_when, owned[order[i]]) : owned[order[i]];
        l->backend->copy_async(l, to, &from, (int)bytes_for(a->type.element, a->vector_width), present, when);
    }
}

// Copies through registers, in batches: all of a batch's loads, and then its stores.
static void pass_vectors(Lowering *l, const Copy *c, const TileAccess *a) {
    int count = layout_size(a->layout, LEVEL_REGISTER), batch = c->loads * a->vector_width;
    const LLVMValueRef *owned = elements_owned(l, a->layout, a->type);
    const int *order = vector_order(l, a->layout, a->axis, a->vector_width);
    LLVMValueRef *elements = new_registers(l, count), *when = new_registers(l, count);
    for (int first = 0; first < count; first += batch) {
        for (int i = 0; i < count; i++)
            when[order[i]] = i / batch == first / batch ? owned[order[i]] : i1_of(l->e, false);
        for (int i = first; i < min_of(first + batch, count); i += a->vector_width)
            unpack_registers(l, access_load(l, a, order[i], owned[order[i]]), a->type.element, elements,
                             a->vector_width, order + i);
        shared_transfer(
            l,
            &(Transfer){
                .tile = &c->tile, .layout = a->layout, .elements = elements, .when = when, .writes = true});
    }
}

// Copies the tile, in a loop if a thread has many vectors. A gather is always unrolled, since a loop cannot
// index the registers that hold its indices.
static void copy_vectors(Lowering *l, const Copy *c, const Layout *whole, int vector_width) {
    int most =
        vector_width *
        (c->asynchronous && vector_width == c->sure && !c->tile.is_spread ? UNROLLED_ASYNC_COPIES : c->loads);
    Layout layout = access_gathers(c->op) ? *whole : layout_rolled(whole, most);
    int trips = layout_size(&layout, LEVEL_WARP) / l->warps;
    LLVMValueRef warp = l->warp;
    Loop loop = {0};
    if (trips > 1) {
        loop = loop_begin(l, l->e->i32, 0, NULL);
        l->warp = trip_warp(l, loop.trip);
    }
    TileAccess a = access_in_vectors(l, c->op, &layout, vector_width);
    (c->asynchronous ? start_vectors : pass_vectors)(l, c, &a);
    if (trips > 1) loop_end(l, &loop, i32_of(l->e, trips), i1_of(l->e, true), 0, NULL);
    l->warp = warp;
}

Layout copy_layout(Lowering *l, const Op *copy, int vector_width) {
    for (int d = 0; d < access_rank(copy); d++)
        if (is_tile(access_index(copy, d))) return *access_index(copy, d)->layout;
    Type type = access_type(copy);
    if (!type.rank) return *layout_of(l, access_extra(copy, 0));
    int axis = access_contiguous_axis(copy), in_buffer = operand(access_extra(copy, 0)->op, 0)->op->at.axis;
    if (axis >= 0 && axis != in_buffer && type.rank == 2)
        return layout_transposing(type, axis, vector_width, l->target->warp_size, l->warps);
    return layout_blocked(type, axis < 0 ? in_buffer : axis, vector_width, l->target->warp_size, l->warps);
}

static bool can_start(Lowering *l, const Copy *c, const TileAccess *a) {
    int bytes = (int)bytes_for(a->type.element, a->vector_width);
    return c->op->at.engine == ENGINE_ASYNC && l->backend->copy_async &&
           l->target->async_sizes & (unsigned)bytes && (a->vector_width == 1 || a->axis == c->tile.axis) &&
           aligned_bytes(&(Transfer){.tile = &c->tile}) >= bytes;
}

// Copies by the vectors whose alignment is proven.
static void copy_surely(Lowering *l, Copy c) {
    Layout layout = copy_layout(l, c.op, c.sure);
    TileAccess a = access_in_vectors(l, c.op, &layout, c.sure);
    c.asynchronous = can_start(l, &c, &a);
    int registers = l->role->at.registers;
    if (registers && registers < FEW_REGISTERS && bytes_for(a.type.element, a.vector_width) > WORD_BYTES)
        c.loads /= 2;

    Branch guard = branch_begin(l, l->copies_when && !c.asynchronous ? l->copies_when : i1_of(l->e, true));
    Branch branch = branch_begin(l, c.asynchronous ? i1_of(l->e, true) : access_is_uncut(l, &a));
    copy_vectors(l, &c, &layout, a.vector_width);
    if (!is_always(branch.condition)) {
        branch_else(l, &branch, 0, NULL);
        layout = copy_layout(l, c.op, least_elements(a.type.element));
        copy_vectors(l, &c, &layout, least_elements(a.type.element));
        branch_end(l, &branch, 0, NULL);
    }
    branch_end(l, &guard, 0, NULL);
}

// Tests alignment at run time. Most tensors that are not known to be aligned still are, to a whole vector or
// to a word. Then the copy need not pass through registers, and its thread need not wait.
static void copy_if_aligned(Lowering *l, Copy c, int vector_width) {
    int in_word = elements_in(access_type(c.op).element, WORD_BYTES);
    if (vector_width <= c.sure) {
        copy_surely(l, c);
        return;
    }
    Layout layout = copy_layout(l, c.op, vector_width);
    TileAccess a = access_in_vectors(l, c.op, &layout, vector_width);
    int fewer = vector_width > in_word && !access_gathers(c.op) ? in_word : 0;
    c.asynchronous = a.vector_width > c.sure && can_start(l, &c, &a);
    if (!c.asynchronous) {
        copy_if_aligned(l, c, fewer);
        return;
    }
    Branch branch = branch_begin(l, access_is_aligned(l, c.op, a.vector_width));
    copy_vectors(l, &c, &layout, a.vector_width);
    branch_else(l, &branch, 0, NULL);
    copy_if_aligned(l, c, fewer);
    branch_end(l, &branch, 0, NULL);
}

void lower_copy(Lowering *l, const Op *op) {
    Copy c = {.op = op, .tile = view_tile(l, access_extra(op, 0)), .loads = LOADS_IN_FLIGHT};
    int most = access_possible_elements(op);
    if (op->at.engine == ENGINE_ASYNC) // Such a vector must be whole in the buffer too.
        most =
            (int)min_of(most, elements_in(c.tile.type.element, aligned_bytes(&(Transfer){.tile = &c.tile})));
    c.sure = (int)min_of(most, access_vector_elements(l->facts, op));
    copy_if_aligned(l, c, most);
}
