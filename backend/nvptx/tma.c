// Copies and stores by the tensor memory accelerator [PTX 9.7.9.27].
#include "nvptx.h"

enum { FIRST_WITH_LOCAL_TMA = 120 };

// One box of a tile: where it starts along each of the tensor's dimensions, and in shared memory.
typedef struct Box {
    int starts[MAX_RANK], offset;
} Box;

static int boxes_along(const Op *op, const Op *map, int d) {
    return (int)ceil_div(access_width(op, d), map->at.box.items[d]);
}

static Box box_at(const Op *op, const Op *map, const SharedTile *tile, int number) {
    Box box = {0};
    int place[MAX_RANK] = {0};
    for (int d = access_rank(op) - 1; d >= 0; d--) {
        box.starts[d] = number % boxes_along(op, map, d) * map->at.box.items[d];
        number /= boxes_along(op, map, d);
        if (op->at.axes.items[d] >= 0) place[op->at.axes.items[d]] = box.starts[d];
    }
    box.offset = shared_offset(tile, place);
    return box;
}

// Returns `own` in the block of that cluster rank, and `others` elsewhere.
static LLVMValueRef by_rank(Lowering *l, int rank, int own, LLVMValueRef others) {
    if (!rank) return i32_of(l->e, own);
    static const char key[] = "rank";
    LLVMValueRef actual = recall(l, key, sizeof key);
    if (!actual) actual = remember(l, key, sizeof key, l->backend->special(l, SPECIAL_CLUSTER_RANK));
    return index_select(l, index_test(l, LLVMIntEQ, actual, rank), i32_of(l->e, own), others);
}

static LLVMValueRef coordinate(Lowering *l, const Op *op, int d, LLVMValueRef start) {
    const Value *index = access_index(op, d);
    return index_op(l, LLVMAdd, index_of(l, index, scalar_of(l, index)), start);
}

// Lists a box's coordinates, innermost first. A map of elements that share bytes counts bytes.
static void coordinates(Lowering *l, const Op *op, const LLVMValueRef *starts, LLVMValueRef *list) {
    int rank = access_rank(op);
    for (int d = 0; d < rank; d++) list[rank - 1 - d] = coordinate(l, op, d, starts[d]);
    list[0] = index_with(l, LLVMAShr, list[0], floor_log2(least_elements(access_type(op).element)));
}

// For sm_120a, ptxas turns a copy that could reach another block into a call, and then ignores setmaxnreg.
static const char *destination(const Lowering *l, const Op *copy) {
    bool is_local = copy->at.cluster <= 1 && !copy->at.pair;
    return is_local && l->target->architecture >= FIRST_WITH_LOCAL_TMA ? "cta" : "cluster";
}

// What all the boxes of one copy share.
typedef struct Fetch {
    const Op *op;
    SharedTile tile;
    LLVMValueRef mbarrier, issues;
    LLVMValueRef policy; // of L2, or NULL
} Fetch;

// `at` holds the box's coordinates, innermost first.
static void fetch_box(Lowering *l, const Fetch *f, const Value *map, const LLVMValueRef *at,
                      LLVMValueRef offset) {
    const Op *op = f->op;
    int blocks = (int)max_of(1, op->at.cluster);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, f->issues),
               *to = ptx_operand(&p, offset_pointer(l, f->tile.base, offset));
    const char *from = ptx_operand(&p, scalar_of(l, map)), *list = ptx_list(&p, access_rank(op), at);
    Text modifiers = {.arena = l->arena}, rest = {.arena = l->arena};
    text_printf(&rest, "[%s]", ptx_operand(&p, f->mbarrier));
    if (op->at.pair) text_puts(&modifiers, ".cta_group::2");
    if (blocks > 1) {
        text_puts(&modifiers, op->at.pair ? "" : ".multicast::cluster");
        text_printf(&rest, ", %s", ptx_operand(&p, int_of(l->e->i16, (1 << blocks) - 1)));
    }
    if (f->policy) {
        text_puts(&modifiers, ".L2::cache_hint");
        text_printf(&rest, ", %s", ptx_operand(&p, f->policy));
    }
    ptx_end(&p, ASM_ORDERED, NULL,
            "%scp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes%s [%s], [%s, %s], %s;",
            guard, access_rank(op), destination(l, op), text_string(&modifiers), to, from, list,
            text_string(&rest));
}

static void fetch_boxes(Lowering *l, const Fetch *f) {
    const Op *op = f->op;
    const Value *map = access_extra(op, 1);
    int blocks = (int)max_of(1, op->at.cluster), boxes = 1;
    for (int d = 0; d < access_rank(op); d++) boxes *= boxes_along(op, map->op, d);
    if (boxes % blocks) internal_error("the blocks of a cluster cannot share %d boxes", boxes);
    for (int i = 0, share = boxes / blocks; i < share; i++) {
        LLVMValueRef starts[MAX_RANK] = {0}, at[MAX_RANK], offset = NULL;
        for (int rank = 0; rank < blocks; rank++) {
            Box box = box_at(op, map->op, &f->tile, rank * share + i);
            for (int d = 0; d < access_rank(op); d++) starts[d] = by_rank(l, rank, box.starts[d], starts[d]);
            offset = by_rank(l, rank, box.offset, offset);
        }
        coordinates(l, op, starts, at);
        fetch_box(l, f, map, at, offset);
    }
}

// Fetches each strip of the box that starts at `row` of the view. Unless it `exists`, it comes from before
// the tensor, and so reads as 0. `along` is the position in `first` of the coordinate that counts rows.
static void fetch_rows(Lowering *l, const Fetch *f, const Value *map, const LLVMValueRef *first, int along,
                       LLVMValueRef row, LLVMValueRef exists) {
    LLVMValueRef at[MAX_RANK];
    for (int d = 0; d < access_rank(f->op); d++) at[d] = first[d];
    at[along] = index_select(l, exists, at[along], i32_of(l->e, -f->op->at.width));
    for (int strip = 0; strip * f->tile.strip_width < access_type(f->op).shape[COLUMNS]; strip++) {
        at[0] = index_with(l, LLVMAdd, first[0], (int64_t)strip * f->tile.strip_width);
        LLVMValueRef offset = index_with(l, LLVMMul, row, f->tile.row_bytes);
        fetch_box(l, f, map, at, index_with(l, LLVMAdd, offset, (int64_t)strip * f->tile.strip_bytes));
    }
}

// Lane r holds the indices of run r.
static void first_of_run(Lowering *l, const Op *op, LLVMValueRef run, LLVMValueRef *first) {
    for (int d = 0, rank = access_rank(op); d < rank; d++) {
        const Value *index = access_index(op, d);
        LLVMValueRef own = index_of(l, index, scalar_of(l, index));
        first[rank - 1 - d] = is_tile(index) ? shuffle_element(l, own, run) : own;
    }
}

// The run in which the rows end is fetched row by row.
static void fetch_cut_runs(Lowering *l, const Fetch *f, int along, LLVMValueRef existing) {
    const Value *map = access_extra(f->op, 1);
    int width = f->op->at.width;
    Loop runs = loop_begin(l, l->e->i32, 0, NULL);
    LLVMValueRef first[MAX_RANK], row = index_with(l, LLVMMul, runs.trip, width);
    LLVMValueRef left = index_op(l, LLVMSub, existing, row);
    first_of_run(l, f->op, runs.trip, first);
    Branch uncut = branch_begin(l, index_test(l, LLVMIntUGE, index_with(l, LLVMSub, left, 1), width - 1));
    fetch_rows(l, f, map, first, along, row, index_test(l, LLVMIntSGT, left, 0));
    branch_else(l, &uncut, 0, NULL);
    Loop rows = loop_begin(l, l->e->i32, 0, NULL);
    first[along] = index_op(l, LLVMAdd, first[along], rows.trip);
    fetch_rows(l, f, operand(map->op, 1), first, along, index_op(l, LLVMAdd, row, rows.trip),
               index_compare(l, LLVMIntSLT, rows.trip, left));
    loop_end(l, &rows, i32_of(l->e, width), i1_of(l->e, true), 0, NULL);
    branch_end(l, &uncut, 0, NULL);
    loop_end(l, &runs, i32_of(l->e, access_type(f->op).shape[ROWS] / width), i1_of(l->e, true), 0, NULL);
}

static void fetch_runs(Lowering *l, const Fetch *f) {
    const Op *op = f->op;
    int counting = 0, all = access_type(op).shape[ROWS];
    while (op->at.axes.items[counting] != ROWS) counting++;
    int along = access_rank(op) - 1 - counting;
    LLVMValueRef existing = scalar_of(l, access_end(op, counting)), first[MAX_RANK];
    Branch whole = branch_begin(l, index_test(l, LLVMIntEQ, existing, all));
    for (int row = 0; row < all; row += op->at.width) {
        first_of_run(l, op, i32_of(l->e, row / op->at.width), first);
        fetch_rows(l, f, access_extra(op, 1), first, along, i32_of(l->e, row), i1_of(l->e, true));
    }
    if (is_always(whole.condition)) return;
    branch_else(l, &whole, 0, NULL);
    fetch_cut_runs(l, f, along, existing);
    branch_end(l, &whole, 0, NULL);
}

static LLVMValueRef evict_first(Lowering *l) {
    Ptx p = ptx_begin(l);
    LLVMValueRef policy;
    ptx_results(&p, l->e->i64, 1);
    ptx_end(&p, ASM_PURE, &policy, "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;");
    return policy;
}

void lower_tma_copy(Lowering *l, const Op *op) {
    const Value *view = access_extra(op, 0);
    LLVMValueRef slot = index_cast(l, LLVMTrunc, scalar_of(l, operand(view->op, 1)), l->e->i32);
    Fetch f = {op, .tile = view_tile(l, view)};
    f.mbarrier = (op->at.pair ? first_blocks_mbarrier : mbarrier_address)(l, access_extra(op, 2), slot);
    f.policy = op->at.once && op->at.cluster <= 1 && !op->at.pair ? evict_first(l) : NULL;
    f.issues = elected_thread(l);
    (op->at.width ? fetch_runs : fetch_boxes)(l, &f);
}

// ---- Stores. A warp stages its boxes in a ring of slots, in its share of the store's memory.

// The layout within one box, in which all warps are alike.
static Layout box_layout(const Layout *layout, Type box) {
    Layout inner = {0};
    EACH_DIGIT(digit, layout)
        if (digit->stride < box.shape[digit->axis]) inner.digits[inner.count++] = *digit;
    return inner;
}

static LLVMValueRef warp_coordinate(Lowering *l, const Layout *layout, int axis) {
    int weights[MAX_DIGITS];
    for (int d = 0; d < layout->count; d++)
        weights[d] = layout->digits[d].level == LEVEL_WARP && layout->digits[d].axis == axis
                         ? layout->digits[d].stride
                         : 0;
    return thread_sum(l, layout, weights);
}

static void stage_box(Lowering *l, const Value *data, const SharedTile *tile, const int corner[MAX_RANK]) {
    Layout inner = box_layout(data->layout, tile->type);
    int count = layout_size(&inner, LEVEL_REGISTER), place[MAX_RANK];
    Transfer transfer = {.tile = tile, .layout = &inner, .elements = new_registers(l, count), .writes = true};
    for (int r = 0; r < count; r++) {
        layout_place(&inner, LEVEL_REGISTER, r, place);
        for (int axis = 0; axis < data->type.rank; axis++) place[axis] += corner[axis];
        transfer.elements[r] = registers_of(l, data)[layout_register_at(data->layout, place)];
    }
    shared_transfer(l, &transfer);
}

// Stores one box by TMA. It skips a box of padding, and a box that starts outside the tensor, where its
// coordinates could be negative.
static void send_box(Lowering *l, const Op *op, LLVMValueRef from, const int corner[MAX_RANK]) {
    const Value *data = access_extra(op, 0);
    LLVMValueRef starts[MAX_RANK], list[MAX_RANK], sends = elected_lane(l);
    for (int d = 0; d < access_rank(op); d++) {
        int axis = op->at.axes.items[d];
        starts[d] = axis < 0 ? i32_of(l->e, 0)
                             : index_with(l, LLVMAdd, warp_coordinate(l, data->layout, axis), corner[axis]);
        if (axis >= 0 && layout_reach(data->layout, axis) > data->type.shape[axis])
            sends = both(l, sends, index_test(l, LLVMIntULT, starts[d], data->type.shape[axis]));
        LLVMValueRef size = index_cast(l, LLVMTrunc, scalar_of(l, operand(access_tensor(op), d)), l->e->i32);
        sends = both(l, sends, index_compare(l, LLVMIntULT, coordinate(l, op, d, starts[d]), size));
    }
    coordinates(l, op, starts, list);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, sends), *to = ptx_operand(&p, scalar_of(l, access_extra(op, 1)));
    const char *at = ptx_list(&p, access_rank(op), list), *source = ptx_operand(&p, from);
    ptx_end(&p, ASM_ORDERED, NULL,
            "%scp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [%s, %s], [%s];", guard,
            op->at.adds ? ".reduce" : "", access_rank(op), op->at.adds ? ".add" : "", to, at, source);
    ptx_plain(l, "cp.async.bulk.commit_group;");
}

void lower_tma_store(Lowering *l, const Op *op) {
    const Value *data = access_extra(op, 0);
    const Op *map = access_extra(op, 1)->op;
    Type box = data->type;
    for (int d = 0; d < access_rank(op); d++)
        if (op->at.axes.items[d] >= 0) box.shape[op->at.axes.items[d]] = map->at.box.items[d];
    int share = op->at.bytes / l->warps, box_bytes = (int)type_bytes(box), slots = share / box_bytes,
        corner[MAX_RANK];
    LLVMValueRef own = offset_pointer(l, l->shared, index_with(l, LLVMMul, l->warp, share));
    for (int r = 0, sent = 0, count = register_count(data); r < count; r++) {
        layout_place(data->layout, LEVEL_REGISTER, r, corner);
        if (corner[0] % box.shape[0] || corner[1] % box.shape[1]) continue;
        if (!sent || sent >= slots) {
            ptx_plain(l, "cp.async.bulk.wait_group.read %d;", sent ? slots - 1 : 0);
            nvptx_barrier(l, 0, 1);
        }
        LLVMValueRef staged =
            offset_pointer(l, own, i32_of(l->e, op->at.offset + sent++ % slots * box_bytes));
        SharedTile tile = shared_tile(staged, box, 1, map->at.swizzle);
        stage_box(l, data, &tile, corner);
        ptx_plain(l, "fence.proxy.async.shared::cta;");
        nvptx_barrier(l, 0, 1);
        send_box(l, op, staged, corner);
    }
}

void await_tma_stores(Lowering *l) {
    EACH_OP_DEEP(op, l->role->regions[0]) {
        if (op->code != OP_STORE || op->at.engine != ENGINE_TMA) continue;
        ptx_plain(l, "cp.async.bulk.wait_group 0;");
        return;
    }
}
