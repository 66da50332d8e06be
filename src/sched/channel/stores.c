// Uses TMA for stores whose tiles would otherwise need a layout conversion, as an accumulator does. Each warp
// writes its own elements to shared memory, box by box, and goes on while TMA stores them: no warp waits for
// another, and the next tile's products start at once.
// Needs: layouts. Leaves: stores with a tensor map, and in {bytes} the size of one box for each warp.
#include "copies.h"

#include "heddle/exchange.h"

enum { BOX_BYTES = 2048 };

// Whether boxes this wide divide the tile along an axis, and each lies in one warp and has all its elements.
static bool cuts_cleanly(const Value *tile, int axis, int width) {
    const Layout *layout = tile->layout;
    EACH_DIGIT(digit, layout) {
        if (digit->axis != axis) continue;
        bool inside = width % (digit->stride * digit->extent) == 0, outside = digit->stride % width == 0;
        if (!(inside && digit->level != LEVEL_WARP) && !(outside && digit->level != LEVEL_LANE)) return false;
    }
    return tile->type.shape[axis] % width == 0;
}

// Chooses a box with rows as long as the swizzle allows, and enough of them to be worth an instruction.
// Returns false if no box fits.
static bool choose_box(const Value *tile, int widths[2]) {
    Element element = tile->type.element;
    int row_bytes = WIDEST_SWIZZLE;
    while (row_bytes >= LEAST_SWIZZLE && !cuts_cleanly(tile, 1, elements_in(element, row_bytes)))
        row_bytes /= 2;
    widths[0] = 0;
    widths[1] = elements_in(element, row_bytes);
    for (int rows = SWIZZLE_ROWS; rows * row_bytes <= (widths[0] ? 1 : 2) * BOX_BYTES; rows *= 2)
        if (cuts_cleanly(tile, 0, rows)) widths[0] = rows;
    return row_bytes >= LEAST_SWIZZLE && widths[0] && !layout_has_copies(tile->layout);
}

// Why TMA cannot make the store, or else NULL and the map.
static const char *find_map(Scheduler *s, const Op *store, const Value *tile, Value **map) {
    int rank = access_rank(store), widths[2], axes = 0;
    IntList box = {.count = rank};
    if (access_gathers(store)) return "it scatters";
    if (least_elements(tile->type.element) > 1) return "its elements share bytes";
    if (store->at.adds && tile->type.element == F64) return "TMA does not add f64";
    if (!access_tensor(store)->at.aligned) return "its rows are not known to be aligned to 16 bytes";
    if (rank > MAX_TMA_RANK) return "the tensor has more than 5 dimensions";
    if (tile->type.rank != 2 || !choose_box(tile, widths)) return "a warp does not hold 8 rows of 32 bytes";
    for (int d = 0; d < rank; d++) {
        int axis = store->at.axes.items[d];
        if (axis >= 0 && axis != axes++) return "its axes are not in the tensor's order";
        box.items[d] = axis < 0 ? 1 : widths[axis];
    }
    if (axes != 2 || access_contiguous_axis(store) != 1)
        return "it does not run along the tensor's last dimension";
    *map = tensor_map_for(s, operand(store, 0), box, (int)bytes_for(tile->type.element, widths[1]));
    return *map ? NULL : "the entry has no room for another tensor map";
}

// Makes the store a TMA store. Where TMA's conditions fail at run time, threads store from their registers.
static void hand_over(Scheduler *s, Op *store, Value *tile, Value *map) {
    Builder b = builder_before(s->kernel, store);
    store->operands.items[store->operands.count - 1] = tile;
    Value *condition = tma_condition(s, &b, store);
    if (condition) {
        diag_remark(
            s->kernel->cx, store->loc,
            "this store to '%s' uses TMA only for tiles that start at a multiple of 16 bytes and do not end "
            "inside the tensor",
            tensor_name(s->kernel, store));
        Op *branch = build_if(&b, condition);
        b = builder_at_end(&b, branch->regions[1]);
        clone_op(&b, store, &(Map){0});
        op_move_before(store, branch->regions[0]->last);
    }
    int elements = warps_at(store);
    for (int d = 0; d < access_rank(store); d++) elements *= map->op->at.box.items[d];
    add_operand(s->kernel, store, map);
    store->at.engine = ENGINE_TMA;
    store->at.bytes = (int)bytes_for(tile->type.element, elements);
}

// TMA's stores are ordered neither with the threads' accesses nor with each other, so each must be
// {disjoint}.
static void overlap_in_role(Scheduler *s, const Op *role) {
    Ops stores = ops_with(s->kernel, role->regions[0], OP_STORE);
    VEC_EACH(it, &stores) {
        const Op *convert = defined_by(access_extra(*it, 0), OP_CONVERT);
        if (!convert || !exchange_bytes(s->target, convert).least) continue;
        Value *map = NULL;
        const char *why = !(*it)->at.disjoint ? "the grid may touch its elements again"
                                              : find_map(s, *it, operand(convert, 0), &map);
        if (why)
            diag_remark(s->kernel->cx, (*it)->loc, "this store to '%s' does not use TMA: %s",
                        tensor_name(s->kernel, *it), why);
        else if (settle(&s->placement->stores, STORES_TMA) == STORES_TMA)
            hand_over(s, *it, operand(convert, 0), map);
    }
}

void overlap_stores(Scheduler *s, Op *grid) {
    EACH_OP(role, grid->regions[0])
        if (role->code == OP_ROLE && grid->at.schedule == SCHEDULE_SPATIAL) overlap_in_role(s, role);
}
