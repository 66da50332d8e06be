// Integer arithmetic for addresses and predicates. A tile's registers mostly need the same few values, so
// each is emitted once; that keeps the IR small, and lets callers tell equal values by their pointers.
#include "lower.h"

typedef struct Known {
    LLVMValueRef value;
    int scope;
} Known;

LLVMValueRef recall(Lowering *l, const void *key, size_t key_bytes) {
    const Known *known = map_get(&l->known, key, key_bytes);
    return known && l->scope_is_open.items[known->scope] ? known->value : NULL;
}

LLVMValueRef remember(Lowering *l, const void *key, size_t key_bytes, LLVMValueRef value) {
    map_put(l->arena, &l->known, key, key_bytes,
            arena_copy(l->arena, &(Known){value, l->scope}, sizeof(Known)));
    return value;
}

typedef struct Key {
    int code, predicate;
    const void *x, *y;
} Key;

static LLVMValueRef simplified(LLVMOpcode code, LLVMValueRef x, LLVMValueRef y) {
    switch (code) {
    case LLVMMul: return is_number(y, 1) ? x : is_number(y, 0) ? y : NULL;
    case LLVMAnd: return is_number(y, -1) || x == y ? x : is_number(y, 0) ? y : NULL;
    case LLVMOr: return is_number(y, 0) || x == y ? x : is_number(y, -1) ? y : NULL;
    case LLVMUDiv: return is_number(y, 1) ? x : NULL;
    case LLVMURem: return is_number(y, 1) ? int_like(x, 0) : NULL;
    default: return is_number(y, 0) ? x : NULL;
    }
}

LLVMValueRef index_op(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMValueRef y) {
    bool commutes =
        code == LLVMAdd || code == LLVMMul || code == LLVMAnd || code == LLVMOr || code == LLVMXor;
    if (commutes && LLVMIsAConstantInt(x) && !LLVMIsAConstantInt(y)) return index_op(l, code, y, x);
    Key key = {(int)code, 0, x, y};
    LLVMValueRef value = simplified(code, x, y);
    if (!value) value = recall(l, &key, sizeof key);
    return value ? value : remember(l, &key, sizeof key, binary(l->e, code, x, y));
}

LLVMValueRef index_with(Lowering *l, LLVMOpcode code, LLVMValueRef x, int64_t number) {
    if (number > 1 && is_power_of_two(number)) {
        if (code == LLVMMul) return index_with(l, LLVMShl, x, floor_log2(number));
        if (code == LLVMUDiv) return index_with(l, LLVMLShr, x, floor_log2(number));
        if (code == LLVMURem) return index_with(l, LLVMAnd, x, number - 1);
    }
    return index_op(l, code, x, int_like(x, number));
}

LLVMValueRef index_compare(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y) {
    Key key = {LLVMICmp, (int)predicate, x, y};
    LLVMValueRef value = recall(l, &key, sizeof key);
    return value ? value : remember(l, &key, sizeof key, emit_compare(l->e, predicate, x, y));
}

LLVMValueRef index_test(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, int64_t number) {
    return index_compare(l, predicate, x, int_like(x, number));
}

LLVMValueRef index_cast(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMTypeRef type) {
    if (LLVMTypeOf(x) == type) return x;
    Key key = {(int)code, 0, x, type};
    LLVMValueRef value = recall(l, &key, sizeof key);
    return value ? value : remember(l, &key, sizeof key, convert(l->e, code, x, type));
}

LLVMValueRef index_select(Lowering *l, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y) {
    if (x == y) return x;
    const void *key[] = {condition, x, y};
    LLVMValueRef value = recall(l, (const void *)key, sizeof key);
    return value ? value : remember(l, (const void *)key, sizeof key, emit_select(l->e, condition, x, y));
}

LLVMValueRef index_clamp(Lowering *l, LLVMValueRef x, int64_t low, int64_t high) {
    x = index_select(l, index_test(l, LLVMIntSGT, x, low), x, int_like(x, low));
    return index_select(l, index_test(l, LLVMIntSLT, x, high), x, int_like(x, high));
}

bool fits_i32(Lowering *l, const Value *value) {
    Facts facts = facts_of(l->facts, value);
    return facts.min >= INT32_MIN && facts.max <= INT32_MAX;
}

LLVMValueRef index_of(Lowering *l, const Value *value, LLVMValueRef x) {
    LLVMValueRef low = index_cast(l, LLVMTrunc, x, l->e->i32);
    if (low == x || fits_i32(l, value)) return low;
    LLVMValueRef fits = index_compare(l, LLVMIntEQ, index_cast(l, LLVMSExt, low, l->e->i64), x);
    return index_select(l, fits, low, i32_of(l->e, INT32_MIN));
}

LLVMValueRef offset_pointer(Lowering *l, LLVMValueRef pointer, LLVMValueRef bytes) {
    if (is_number(bytes, 0)) return pointer;
    Key key = {LLVMGetElementPtr, 0, pointer, bytes};
    LLVMValueRef value = recall(l, &key, sizeof key);
    if (value) return value;
    return remember(l, &key, sizeof key, LLVMBuildGEP2(l->e->builder, l->e->i8, pointer, &bytes, 1, ""));
}

LLVMValueRef shared_pointer(Lowering *l, int offset) {
    return offset_pointer(l, l->shared, i32_of(l->e, offset));
}

// ---- Threads

// Neighbouring digits whose weights continue one another are read as one.
LLVMValueRef thread_sum(Lowering *l, const Layout *layout, const int weights[MAX_DIGITS]) {
    LLVMValueRef sum = i32_of(l->e, 0);
    int below[LEVEL_COUNT] = {1, 1, 1};
    for (int d = 0; d < layout->count;) {
        Level level = layout->digits[d].level;
        int weight = weights[d], extent = 1, divisor = below[level];
        while (d < layout->count && layout->digits[d].level == level &&
               weights[d] == (int64_t)weight * extent)
            extent *= layout->digits[d++].extent;
        below[level] *= extent;
        if (level == LEVEL_REGISTER || !weight) continue;
        LLVMValueRef digit = index_with(l, LLVMUDiv, level == LEVEL_LANE ? l->lane : l->warp, divisor);
        if (below[level] < layout_size(layout, level)) digit = index_with(l, LLVMURem, digit, extent);
        sum = index_op(l, LLVMAdd, sum, index_with(l, LLVMMul, digit, weight));
    }
    return sum;
}

LLVMValueRef thread_coordinate(Lowering *l, const Layout *layout, int axis) {
    int weights[MAX_DIGITS];
    for (int d = 0; d < layout->count; d++)
        weights[d] = layout->digits[d].axis == axis ? layout->digits[d].stride : 0;
    return thread_sum(l, layout, weights);
}

// Returns the largest thread coordinate below the positive `bound`, or INT32_MAX if all are below it. Returns
// `bound - 1` where digits overlap, as those of a flattened layout with padding do.
static int last_below(const Layout *layout, int axis, int bound) {
    const Digit *sorted[MAX_DIGITS];
    int count = 0;
    int64_t largest = 0, last = 0;
    EACH_DIGIT(digit, layout) {
        if (digit->level == LEVEL_REGISTER || digit->axis != axis) continue;
        int at = count++;
        for (; at && sorted[at - 1]->stride < digit->stride; at--) sorted[at] = sorted[at - 1];
        sorted[at] = digit;
        largest += (int64_t)(digit->extent - 1) * digit->stride;
    }
    if (largest < bound) return INT32_MAX;
    for (int i = 0; i < count; i++) {
        largest -= (int64_t)(sorted[i]->extent - 1) * sorted[i]->stride;
        if (largest >= sorted[i]->stride) return bound - 1;
        last += min_of(sorted[i]->extent - 1, (bound - 1 - last) / sorted[i]->stride) * sorted[i]->stride;
    }
    return (int)last;
}

LLVMValueRef thread_within(Lowering *l, const Layout *layout, int axis, int low, int high) {
    int before = low > 0 ? last_below(layout, axis, low) : -1;
    int last = high > 0 ? last_below(layout, axis, high) : -1;
    LLVMValueRef within = i1_of(l->e, before < last);
    if (before >= last) return within;
    if (before >= 0) within = index_test(l, LLVMIntUGT, thread_coordinate(l, layout, axis), before);
    if (last == INT32_MAX) return within;
    return both(l, within, index_test(l, LLVMIntULE, thread_coordinate(l, layout, axis), last));
}

LLVMValueRef trip_warp(Lowering *l, LLVMValueRef trip) {
    return index_op(l, LLVMAdd, l->warp, index_with(l, LLVMMul, trip, l->warps));
}

static LLVMValueRef is_first_copy(Lowering *l, const Layout *layout) {
    int weights[MAX_DIGITS], next = 1;
    for (int d = 0; d < layout->count; d++) {
        weights[d] = layout->digits[d].axis == COPIES ? next : 0;
        if (weights[d]) next *= layout->digits[d].extent;
    }
    return index_test(l, LLVMIntEQ, thread_sum(l, layout, weights), 0);
}

LLVMValueRef is_first_thread(Lowering *l) {
    return index_test(l, LLVMIntEQ, index_op(l, LLVMOr, l->lane, l->warp), 0);
}

LLVMValueRef *elements_exist(Lowering *l, const Layout *layout, Type type) {
    int count = layout_size(layout, LEVEL_REGISTER), place[MAX_RANK];
    LLVMValueRef *exist = new_registers(l, count);
    for (int r = 0; r < count; r++) exist[r] = i1_of(l->e, true);
    for (int axis = 0; axis < type.rank; axis++) {
        if (layout_reach(layout, axis) <= type.shape[axis]) continue;
        for (int r = 0; r < count; r++) {
            layout_place(layout, LEVEL_REGISTER, r, place);
            exist[r] = both(l, exist[r], thread_within(l, layout, axis, 0, type.shape[axis] - place[axis]));
        }
    }
    return exist;
}

LLVMValueRef *elements_owned(Lowering *l, const Layout *layout, Type type) {
    LLVMValueRef *owned = elements_exist(l, layout, type), first = is_first_copy(l, layout);
    for (int r = layout_size(layout, LEVEL_REGISTER); r--;) owned[r] = both(l, owned[r], first);
    return owned;
}
