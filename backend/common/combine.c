// Reductions and scans, for any layout and any combining function.
//
// Both take the axis's digits in *stages*: runs of digits of one level. A stage combines blocks into fewer,
// larger ones, whose totals all threads that held a part then know. A reduction may take the digits in any
// order, and is done when one block is left. A scan takes them by stride, and notes what comes before each
// block within the larger one; on the way back, those notes add up to what comes before each element.
#include "lower.h"

typedef const LLVMValueRef *Item; // one element of each of the op's tiles; NULL for the identity

typedef struct Combiner {
    Lowering *l;
    const Op *op;
    Area *area;
    const Layout *layout;
    int width; // the number of elements in an item
    bool scans;
    bool symmetric;                      // swapping its operands changes no bit
    int digits[MAX_DIGITS], digit_count; // the digits along the axis, in the order that they are taken
} Combiner;

// The blocks before a stage, and for a scan what comes before each within the block that it joins.
typedef struct Blocks {
    int count;
    Item *totals, *before;
} Blocks;

static Item identity(const Combiner *c) {
    LLVMValueRef *item = new_registers(c->l, c->width);
    for (int i = 0; i < c->width; i++) item[i] = scalar_of(c->l, operand(c->op, c->width + i));
    return item;
}

static Item combine(const Combiner *c, Item earlier, Item later) {
    if (!earlier || !later) return earlier ? earlier : later;
    const Region *region = c->op->regions[0];
    for (int i = 0; i < 2 * c->width; i++)
        *define(c->l, argument(region, i)) = i < c->width ? earlier[i] : later[i - c->width];
    lower_body(c->l, region);
    LLVMValueRef *item = new_registers(c->l, c->width);
    for (int i = 0; i < c->width; i++) item[i] = scalar_of(c->l, operand(region->last, i));
    return item;
}

static Item choose(const Combiner *c, LLVMValueRef condition, Item x, Item y) {
    if (is_always(condition)) return x;
    if (!x) x = identity(c);
    if (!y) y = identity(c);
    LLVMValueRef *item = new_registers(c->l, c->width);
    for (int i = 0; i < c->width; i++) item[i] = emit_select(c->l->e, condition, x[i], y[i]);
    return item;
}

static Item combine_all(const Combiner *c, const Item *items, int count) {
    if (count == 1) return items[0];
    Item earlier = combine_all(c, items, count / 2);
    return combine(c, earlier, combine_all(c, items + count / 2, count - count / 2));
}

// Which of `count` parts is the i-th in the order of the scan.
static int nth(const Combiner *c, int i, int count) {
    return c->op->at.reverse ? count - 1 - i : i;
}

// ---- Stages. Each fills `before`, and returns the larger blocks' totals.

static Item *join_registers(const Combiner *c, Blocks *blocks, int extent) {
    Item *totals = NEW_ARRAY(c->l->arena, Item, blocks->count / extent);
    for (int first = 0; first < blocks->count; first += extent) {
        Item total = c->scans ? NULL : combine_all(c, blocks->totals + first, extent);
        for (int i = 0; c->scans && i < extent; i++) {
            int block = first + nth(c, i, extent);
            blocks->before[block] = total;
            total = combine(c, total, blocks->totals[block]);
        }
        totals[first / extent] = total;
    }
    return totals;
}

// Threads that hold copies must agree to the last bit, so none may fuse its own product into the sum.
static Item combine_alike(const Combiner *c, Item x, Item y) {
    Item item = combine(c, x, y);
    if (LLVMIsAInstruction(item[0]) && LLVMCanValueUseFastMathFlags(item[0]))
        LLVMSetFastMathFlags(item[0], LLVMFastMathNone);
    return item;
}

static void join_lane_bit(const Combiner *c, int mask, Item *total, Item *before) {
    Lowering *l = c->l;
    LLVMValueRef *other = new_registers(l, c->width);
    for (int i = 0; i < c->width; i++) other[i] = butterfly_element(l, (*total)[i], mask);
    LLVMValueRef is_later =
        index_test(l, c->op->at.reverse ? LLVMIntEQ : LLVMIntNE, index_with(l, LLVMAnd, l->lane, mask), 0);
    if (c->scans) *before = choose(c, is_later, combine(c, other, *before), *before);
    if (c->symmetric) {
        *total = combine_alike(c, *total, other);
    } else {
        Item earlier = choose(c, is_later, other, *total);
        *total = combine(c, earlier, choose(c, is_later, *total, other));
    }
}

static Item *join_lanes(const Combiner *c, Blocks *blocks, const int *digits, int count) {
    Item *totals =
        arena_copy(c->l->arena, (const void *)blocks->totals, (size_t)blocks->count * sizeof(Item));
    int first_lane_digit = 0;
    while (c->layout->digits[first_lane_digit].level != LEVEL_LANE) first_lane_digit++;
    for (int d = 0; d < count; d++)
        for (int b = 0; b < blocks->count; b++)
            join_lane_bit(c, 1 << (digits[d] - first_lane_digit), &totals[b], &blocks->before[b]);
    return totals;
}

// The shared memory through which warps combine their totals. A round has a row for each of its blocks and
// each element of an item, and a row has a slot for each thread that holds a distinct value.
typedef struct Meeting {
    LLVMValueRef writes; // true in just one of the threads that hold the same value
    LLVMValueRef part;   // this warp's index among the warps that combine
    LLVMValueRef group;  // the index of this group of combining threads
    int parts, groups, item_bytes;
} Meeting;

static Meeting plan_meeting(const Combiner *c, int first, int count) {
    int part[MAX_DIGITS] = {0}, group[MAX_DIGITS] = {0}, copy[MAX_DIGITS] = {0}, copies = 1;
    Meeting m = {.parts = 1, .groups = 1};
    for (int i = 0; i < first + count; i++) {
        int *weights = i < first ? copy : part, *next = i < first ? &copies : &m.parts;
        weights[c->digits[i]] = *next;
        if (c->layout->digits[c->digits[i]].level != LEVEL_REGISTER)
            *next *= c->layout->digits[c->digits[i]].extent;
    }
    for (int d = 0; d < c->layout->count; d++) {
        const Digit *digit = &c->layout->digits[d];
        if (digit->level == LEVEL_REGISTER || part[d] || copy[d]) continue;
        int *weights = digit->axis == COPIES ? copy : group,
            *next = digit->axis == COPIES ? &copies : &m.groups;
        weights[d] = *next;
        *next *= digit->extent;
    }
    m.writes = index_test(c->l, LLVMIntEQ, thread_sum(c->l, c->layout, copy), 0);
    m.part = thread_sum(c->l, c->layout, part);
    m.group = thread_sum(c->l, c->layout, group);
    VEC_EACH(out, &c->op->results)
        m.item_bytes +=
            (int)round_up((int64_t)m.parts * m.groups * element_bytes((*out)->type.element), VECTOR_BYTES);
    return m;
}

// Writes `item` at a place in the rows of the round's `slot`-th block; or reads that place, if `item` is
// NULL.
static Item visit_place(const Combiner *c, const Meeting *m, int slot, LLVMValueRef place, int further,
                        Item item) {
    Lowering *l = c->l;
    LLVMValueRef *read = new_registers(l, c->width);
    int row = c->area->offset + slot * m->item_bytes;
    for (int i = 0; i < c->width; i++) {
        Element element = result(c->op, i)->type.element;
        int bytes = element_bytes(element);
        LLVMValueRef pointer = offset_pointer(l, l->shared, index_with(l, LLVMMul, place, bytes));
        pointer = offset_pointer(l, pointer, i32_of(l->e, row + further * bytes));
        if (item)
            store_bits(l, pointer, pack_elements(l, 1, &item[i]));
        else
            unpack_elements(l, load_bits(l, pointer, bytes), element_type(l->e, element), 1, &read[i]);
        row += (int)round_up((int64_t)m->parts * m->groups * bytes, VECTOR_BYTES);
    }
    return read;
}

static Item read_parts(const Combiner *c, const Meeting *m, int slot, Item *before) {
    Item *parts = NEW_ARRAY(c->l->arena, Item, m->parts), total = NULL;
    for (int p = 0; p < m->parts; p++) parts[p] = visit_place(c, m, slot, m->group, p * m->groups, NULL);
    if (!c->scans) return combine_all(c, parts, m->parts);
    for (int i = 0; i < m->parts; i++) {
        int p = nth(c, i, m->parts);
        if (i) *before = choose(c, index_test(c->l, LLVMIntEQ, m->part, p), total, *before);
        total = combine(c, total, parts[p]);
    }
    return total;
}

static Item *join_warps(const Combiner *c, Blocks *blocks, int first_digit, int count) {
    Lowering *l = c->l;
    Meeting m = plan_meeting(c, first_digit, count);
    int round = c->area->bytes / m.item_bytes;
    if (!round) internal_error("a role has too little shared memory for a '%s'", op_table[c->op->code].text);
    Item *totals = NEW_ARRAY(l->arena, Item, blocks->count);
    LLVMValueRef own = index_op(l, LLVMAdd, index_with(l, LLVMMul, m.part, m.groups), m.group);
    for (int first = 0; first < blocks->count; first += round) {
        int end = (int)min_of(first + round, blocks->count);
        claim_area(l, c->area);
        Branch branch = branch_begin(l, m.writes);
        for (int b = first; b < end; b++) visit_place(c, &m, b - first, own, 0, blocks->totals[b]);
        branch_end(l, &branch, 0, NULL);
        sync_role(l);
        for (int b = first; b < end; b++) totals[b] = read_parts(c, &m, b - first, &blocks->before[b]);
    }
    return totals;
}

// Combines along the digits from `first` on. Returns the totals of a reduction, or the prefix of each block
// of a scan.
static Item *take_digits(const Combiner *c, int first, Item *totals, int count) {
    if (first == c->digit_count) return c->scans ? NEW_ARRAY(c->l->arena, Item, count) : totals;
    Level level = c->layout->digits[c->digits[first]].level;
    int end = first, extent = 1;
    for (; end < c->digit_count && c->layout->digits[c->digits[end]].level == level; end++)
        extent *= level == LEVEL_REGISTER ? c->layout->digits[c->digits[end]].extent : 1;
    Blocks blocks = {count, totals, NEW_ARRAY(c->l->arena, Item, count)};
    totals = level == LEVEL_REGISTER ? join_registers(c, &blocks, extent)
             : level == LEVEL_LANE   ? join_lanes(c, &blocks, c->digits + first, end - first)
                                     : join_warps(c, &blocks, first, end - first);
    Item *outer = take_digits(c, end, totals, count / extent);
    if (!c->scans) return outer;
    for (int b = 0; b < count; b++) blocks.before[b] = combine(c, outer[b / extent], blocks.before[b]);
    return blocks.before;
}

// ---- The op

static bool is_symmetric(const Region *region) {
    const Op *op = region->first;
    return op->next == region->last && op_is(op, COMMUTES) && region->arguments.count == 2 &&
           operand(op, 0) != operand(op, 1) && operand(op, 0)->region == region &&
           operand(op, 1)->region == region && operand(region->last, 0) == result(op, 0);
}

static void sort_digits(Combiner *c) {
    for (int d = 0; d < c->layout->count; d++) {
        if (c->layout->digits[d].axis != c->op->at.axis) continue;
        int at = c->digit_count++;
        for (; c->scans && at && c->layout->digits[c->digits[at - 1]].stride > c->layout->digits[d].stride;
             at--)
            c->digits[at] = c->digits[at - 1];
        c->digits[at] = d;
    }
}

// Returns the thread's elements in `order`, with the identity in place of padding along the axis.
static Item *read_items(const Combiner *c, const int *order, int count) {
    Item *items = NEW_ARRAY(c->l->arena, Item, count);
    int axis = c->op->at.axis, place[MAX_RANK];
    for (int r = 0; r < count; r++) {
        LLVMValueRef *item = new_registers(c->l, c->width);
        for (int i = 0; i < c->width; i++) item[i] = registers_of(c->l, operand(c->op, i))[order[r]];
        layout_place(c->layout, LEVEL_REGISTER, order[r], place);
        int left = operand(c->op, 0)->type.shape[axis] - place[axis];
        items[r] = choose(c, thread_within(c->l, c->layout, axis, 0, left), item, NULL);
    }
    return items;
}

void lower_combine(Lowering *l, const Op *op) {
    Area area = exchange_area(l, op);
    Combiner c = {.l = l,
                  .op = op,
                  .area = &area,
                  .layout = operand(op, 0)->layout,
                  .width = op->results.count,
                  .scans = op->code == OP_SCAN,
                  .symmetric = is_symmetric(op->regions[0])};
    sort_digits(&c);
    int register_digits[MAX_DIGITS], found = 0, count = register_count(operand(op, 0));
    for (int i = 0; i < c.digit_count; i++)
        if (c.layout->digits[c.digits[i]].level == LEVEL_REGISTER) register_digits[found++] = c.digits[i];
    const int *order = register_order(l, c.layout, found, register_digits);
    Item *items = read_items(&c, order, count), *joined = take_digits(&c, 0, items, count);

    for (int i = 0; i < c.width; i++) define(l, result(op, i));
    for (int r = 0, results = register_count(result(op, 0)); r < results; r++) {
        Item item = c.scans ? combine(&c, joined[r], items[r]) : joined[r];
        for (int i = 0; i < c.width; i++) registers_of(l, result(op, i))[c.scans ? order[r] : r] = item[i];
    }
}
