// Convert, reshape, slice and concat: by renaming registers, or through the role's shared memory. If the
// result does not fit there, it passes in rounds, one window at a time.
#include "heddle/exchange.h"
#include "lower.h"

// An operand or the result, in the op's space.
typedef struct Side {
    Embedding at;
    LLVMValueRef *elements;
    const LLVMValueRef *takes_part; // for each register
} Side;

static int thread_extent(const Layout *layout, int axis) {
    int extent = 1;
    EACH_DIGIT(digit, layout)
        if (digit->axis == axis && digit->level != LEVEL_REGISTER)
            extent += (digit->extent - 1) * digit->stride;
    return extent;
}

// Halves the window until it fits. A cut between the threads of a side makes that side repeat its code in
// each round, so the axis with the fewest such cuts goes first.
static Type choose_window(Type window, int64_t bytes, const Side *write, const Side *read) {
    while (type_bytes(window) > bytes) {
        int best = 0, fewest = INT32_MAX;
        for (int axis = 0; axis < window.rank; axis++) {
            int half = (int)next_power_of_two(window.shape[axis]) / 2;
            int cuts = (half < thread_extent(&write->at.layout, axis)) +
                       (half < thread_extent(&read->at.layout, axis));
            if (axis == window.rank - 1 && bytes_for(window.element, half) < VECTOR_BYTES) cuts += 2;
            if (!half || cuts >= fewest) continue;
            best = axis;
            fewest = cuts;
        }
        window.shape[best] = (int)next_power_of_two(window.shape[best]) / 2;
    }
    return window;
}

static Transfer side_transfer(const Side *side, const int corner[MAX_RANK], bool writes) {
    Transfer t = {.layout = &side->at.layout, .elements = side->elements, .writes = writes};
    for (int axis = 0; axis < MAX_RANK; axis++) t.origin[axis] = side->at.origin[axis] - corner[axis];
    return t;
}

// Moves the side's elements that lie in the window. A side that ends within the window has only padding
// beyond.
static void move_window(Lowering *l, const Side *side, Transfer t) {
    int count = layout_size(t.layout, LEVEL_REGISTER), place[MAX_RANK];
    LLVMValueRef *when = new_registers(l, count);
    for (int r = 0; r < count; r++) {
        layout_place(t.layout, LEVEL_REGISTER, r, place);
        when[r] = side->takes_part[r];
        for (int axis = 0; axis < t.tile->type.rank && !is_never(when[r]); axis++) {
            int low = -t.origin[axis] - place[axis], width = t.tile->type.shape[axis];
            bool ends = t.origin[axis] + side->at.ends[axis] - side->at.origin[axis] <= width;
            when[r] = both(l, when[r], thread_within(l, t.layout, axis, low, ends ? INT32_MAX : low + width));
        }
    }
    t.when = when;
    shared_transfer(l, &t);
}

static bool next_window(int corner[MAX_RANK], Type window, const Embedding *range) {
    for (int axis = window.rank - 1; axis >= 0; axis--) {
        corner[axis] += window.shape[axis];
        if (corner[axis] < range->ends[axis]) return true;
        corner[axis] = range->origin[axis];
    }
    return false;
}

static void pass_windows(Lowering *l, Area area, Type space, const Side *writers, int count,
                         const Side *reader) {
    if (area.bytes < element_bytes(space.element))
        internal_error("a role has no shared memory for its threads to exchange elements");
    int corner[MAX_RANK], most_bytes;
    for (int axis = 0; axis < MAX_RANK; axis++) corner[axis] = reader->at.origin[axis];
    for (int axis = 0; axis < space.rank; axis++) space.shape[axis] = reader->at.ends[axis] - corner[axis];
    Type window = choose_window(space, area.bytes, writers, reader);
    SharedTile tile = exchange_tile(l, area.offset, window, side_transfer(writers, corner, true),
                                    side_transfer(reader, corner, false), &most_bytes);
    do {
        for (int i = 0; i <= count; i++) {
            const Side *side = i < count ? &writers[i] : reader;
            Transfer t = side_transfer(side, corner, i < count);
            t.tile = &tile;
            t.most_bytes = most_bytes;
            if (!i) claim_area(l, &area);
            if (i == count) sync_role(l);
            move_window(l, side, t);
        }
    } while (next_window(corner, window, &reader->at));
}

// Two threads must not write one byte, so each element takes at least a whole one.
static void pass_through_shared(Lowering *l, Area area, Type space, Side *writers, int count,
                                const Side *reader) {
    if (least_elements(space.element) == 1) {
        pass_windows(l, area, space, writers, count, reader);
        return;
    }
    for (Side *side = writers; side < writers + count; side++) {
        int registers = layout_size(&side->at.layout, LEVEL_REGISTER);
        LLVMValueRef *bytes = new_registers(l, registers);
        for (int r = 0; r < registers; r++) bytes[r] = pack_elements(l, 1, &side->elements[r]);
        side->elements = bytes;
    }
    pass_windows(l, area, with_element(space, U8), writers, count, reader);
    for (int r = layout_size(&reader->at.layout, LEVEL_REGISTER); r--;)
        unpack_elements(l, reader->elements[r], element_type(l->e, space.element), 1, &reader->elements[r]);
}

static Side side_of(Lowering *l, const Value *value, Embedding at, bool writes) {
    const Layout *layout = layout_of(l, value);
    if (!is_tile(value)) at.layout = *layout;
    return (Side){at, registers_of(l, value),
                  (writes ? elements_owned : elements_exist)(l, layout, value->type)};
}

void lower_move(Lowering *l, const Op *op) {
    const Value *out = result(op, 0);
    int count = register_count(out);
    LLVMValueRef *elements = define(l, out);
    ElementSource *sources = NEW_ARRAY(l->arena, ElementSource, count);
    if (move_renames(op, sources)) {
        for (int r = 0; r < count; r++)
            elements[r] = sources[r].operand < 0
                              ? element_constant(l->e, out->type.element, 0)
                              : registers_of(l, operand(op, sources[r].operand))[sources[r].number];
    } else {
        Side *writers = NEW_ARRAY(l->arena, Side, op->operands.count);
        for (int i = 0; i < op->operands.count; i++)
            writers[i] = side_of(l, operand(op, i), move_embedding(op, i), true);
        Side reader = side_of(l, out, move_embedding(op, -1), false);
        pass_through_shared(l, exchange_area(l, op), move_space(op), writers, op->operands.count, &reader);
    }
    make_uniform(l, out);
}

void spread_to_copies(Lowering *l, const Value *value) {
    const Layout *layout = layout_of(l, value);
    int copy_bits = 0, lane_bit = 1;
    bool across_warps = false;
    EACH_DIGIT(digit, layout) {
        across_warps |= digit->level == LEVEL_WARP && digit->axis == COPIES;
        if (digit->level != LEVEL_LANE) continue;
        copy_bits |= digit->axis == COPIES ? lane_bit : 0;
        lane_bit *= 2;
    }
    if (across_warps) {
        Type space =
            is_tile(value) ? value->type : (Type){.element = value->type.element, .rank = 1, .shape = {1}};
        Embedding at = {.layout = *layout};
        for (int axis = 0; axis < space.rank; axis++) at.ends[axis] = space.shape[axis];
        Side writer = side_of(l, value, at, true);
        define(l, value);
        Side reader = side_of(l, value, at, false);
        pass_through_shared(l, exchange_area(l, NULL), space, &writer, 1, &reader);
        make_uniform(l, value);
    } else if (copy_bits) {
        LLVMValueRef *elements = registers_of(l, value);
        LLVMValueRef first = index_with(l, LLVMAnd, l->lane, (l->target->warp_size - 1) & ~copy_bits);
        for (int r = register_count(value); r--;)
            elements[r] = shuffle_element(l, elements[r], is_tile(value) ? first : i32_of(l->e, 0));
    }
}
