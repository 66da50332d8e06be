// `sort`, `argsort` and `topk`, as bitonic networks of the IR's own ops.
//
// Elements become integer *keys* whose ascending order is the wanted one. A stage compares each key with its
// partner, whose position differs in one bit. That bit is an axis of width 2 after a reshape, and a reduction
// by `xor` along it gives each the other: for nothing within a thread, by a shuffle within a warp, and
// through shared memory beyond.
//
// For the first k, blocks of k keys are sorted, upwards in one half of the axis and downwards in the other.
// The lesser of each two across the halves then form bitonic blocks that hold the k least, in half as many
// keys.
#include "elaborator.h"

// Tiles are [outer, width, inner] here, and the width is a power of two.
typedef struct Network {
    Elaborator *e;
    int outer, width, inner;
    Object keys;
    Object places; // break ties: twice the first position, plus 1 for a -0; unset if no caller can tell
                   // equals apart
} Network;

typedef struct Order {
    bool descending, has_places;
} Order;

static const Order LARGEST_FIRST = {true, true};

enum {
    PAIR_AXIS = 2,
    MOST_UNROLLED_KEYS = 1 << 15, // More exceed any block's registers.
    PART_KEYS = 1 << 12,
};

static Object compute(const Network *n, Opcode code, Object x, Object y) {
    return apply_binary(n->e, code, "sort", x, y);
}

static Shape flat_shape(const Network *n, int width) {
    return (Shape){3, {{.width = n->outer}, {.width = width}, {.width = n->inner}}};
}

static Object flat(const Network *n, Object x) {
    Shape shape = flat_shape(n, n->width);
    return reshaped(n->e, x, &shape);
}

static Object in_pairs(const Network *n, Object x, int apart) {
    Shape shape = {5,
                   {{.width = n->outer},
                    {.width = n->width / apart / 2},
                    {.width = 2},
                    {.width = apart},
                    {.width = n->inner}}};
    return reshaped(n->e, x, &shape);
}

static Object positions(const Network *n) {
    return align_axes(n->e, element_indices(n->e, (Axis){.width = n->width}), 1, 3);
}

static Object lacks_bit(const Network *n, int bit) {
    return compute(n, OP_EQ, compute(n, OP_AND, positions(n), i32_object(bit)), i32_object(0));
}

static Object joined(const Network *n, Object x, Object y) {
    return is_poison(x) || is_poison(y)
               ? POISON
               : join_parts(n->e, "sort", tuple_object(n->e, (Object[]){x, y}, 2), 1);
}

// ---- Stages

static Object partners(const Network *n, Object x, int apart) {
    x = in_pairs(n, x, apart);
    return flat(n, compute(n, OP_XOR, x, reduce_with(n->e, "sort", OP_XOR, x, 1U << PAIR_AXIS, true)));
}

// Sorts each bitonic block of `size` keys: downwards where the position has the bit `falling`, and else
// upwards.
static void merge_blocks(Network *n, int size, int falling) {
    Elaborator *e = n->e;
    for (int apart = size / 2; apart && spend(e, 1); apart /= 2) {
        Object keeps_least = compute(n, OP_EQ, lacks_bit(n, apart), lacks_bit(n, falling));
        Object keys = partners(n, n->keys, apart);
        if (n->places.kind == KIND_UNSET) {
            Object least = compute(n, OP_MIN, n->keys, keys);
            n->keys = apply_select(e, keeps_least, least, compute(n, OP_MAX, n->keys, keys));
            continue;
        }
        Object places = partners(n, n->places, apart), ties = compute(n, OP_EQ, keys, n->keys);
        Object wins_tie = compute(n, OP_AND, ties, compute(n, OP_LT, places, n->places));
        Object is_less = compute(n, OP_OR, wins_tie, compute(n, OP_LT, keys, n->keys));
        Object swaps = compute(n, OP_EQ, is_less, keeps_least);
        n->keys = apply_select(e, swaps, keys, n->keys);
        n->places = apply_select(e, swaps, places, n->places);
    }
}

static void keep_lesser_half(Network *n) {
    Elaborator *e = n->e;
    Object keys = in_pairs(n, n->keys, n->width / 2), places = in_pairs(n, n->places, n->width / 2);
    Object least = reduce_with(e, "sort", OP_MIN, keys, 1U << PAIR_AXIS, true);
    places = apply_select(e, compute(n, OP_EQ, keys, least), places, i32_object(INT32_MAX));
    n->width /= 2;
    n->keys = flat(n, least);
    n->places = flat(n, reduce_with(e, "sort", OP_MIN, places, 1U << PAIR_AXIS, true));
}

// Leaves the `kept` least keys, in order.
static void run_network(Network *n, int kept) {
    for (int size = 2; size < kept; size *= 2) merge_blocks(n, size, size);
    merge_blocks(n, kept, (int)max_of(n->width / 2, kept));
    while (n->width > kept) {
        keep_lesser_half(n);
        merge_blocks(n, kept, (int)max_of(n->width / 2, kept));
    }
}

// ---- Keys

static Element key_element(Element element) {
    if (element_is_float(element)) return element == F64 ? I64 : I32;
    return element_bits(element) < 32 ? I32 : element;
}

// Flips the magnitude of a negative float's bits, so that they order as integers. This is its own inverse.
static Object ordered_bits(const Network *n, Object bits) {
    Object sign = compute(n, OP_SHR, bits, integer_object(element_bits(bits.element) - 1));
    return compute(n, OP_XOR, bits, compute(n, OP_AND, sign, identity_of(OP_MIN, bits.element)));
}

static Object keys_of(const Network *n, Object x, bool descending) {
    Elaborator *e = n->e;
    Element element = key_element(x.element);
    Object keys = explicit_cast(e, x, !element_is_float(x.element) ? element : element == I64 ? F64 : F32);
    if (element_is_float(x.element)) {
        Object bits = ordered_bits(n, apply_bitcast(e, keys, element)), zero = integer_object(0);
        if (n->places.kind != KIND_UNSET) bits = apply_select(e, compute(n, OP_EQ, keys, zero), zero, bits);
        keys = apply_select(e, compute(n, OP_EQ, keys, keys), bits, identity_of(OP_MIN, element));
    }
    return descending ? apply_unary(e, OP_NOT, "sort", keys) : keys;
}

static Object values_of(const Network *n, Element element, bool descending) {
    Elaborator *e = n->e;
    Object x = descending ? apply_unary(e, OP_NOT, "sort", n->keys) : n->keys;
    if (!element_is_float(element)) return explicit_cast(e, x, element);
    x = apply_bitcast(e, ordered_bits(n, x), element == F64 ? F64 : F32);
    if (n->places.kind != KIND_UNSET)
        x = apply_select(e, explicit_cast(e, compute(n, OP_AND, n->places, i32_object(1)), BOOL),
                         real_object(-0.0), x);
    return explicit_cast(e, x, element);
}

// Makes the axis full and `n->width` wide, with `fill` for the elements that it lacks.
static Object padded(const Network *n, Object x, int axis, Object fill) {
    Elaborator *e = n->e;
    if (is_poison(x)) return x;
    int width = x.shape->axes[axis].width;
    Shape own = flat_shape(n, width), rest = flat_shape(n, n->width - width);
    x = reshaped(e, mask_axes(e, x, 1U << axis, fill), &own);
    return width == n->width ? x : joined(n, x, stretch(e, fill, &rest));
}

// Makes the keys of a tile, with room for `count` of them along the axis. Its first element has the position
// `start`.
static Network unsorted(Elaborator *e, Object x, int axis, int count, Order order, Object start) {
    const Shape *shape = x.shape;
    Network n = {e, 1, (int)next_power_of_two(max_of(shape->axes[axis].width, count)), 1,
                 .places = order.has_places ? x : UNSET};
    for (int i = 0; i < shape->rank; i++)
        if (i != axis) *(i < axis ? &n.outer : &n.inner) *= shape->axes[i].width;
    n.keys = padded(&n, keys_of(&n, x, order.descending), axis, identity_of(OP_MIN, key_element(x.element)));
    if (!order.has_places) return n;
    Shape whole = flat_shape(&n, n.width);
    n.places =
        stretch(e, compute(&n, OP_MUL, compute(&n, OP_ADD, positions(&n), start), i32_object(2)), &whole);
    if (!element_is_float(x.element)) return n;
    Element bits = x.element == F64 ? I64 : element_bits(x.element) == 32 ? I32 : I16;
    Object is_minus_zero = compute(&n, OP_EQ, apply_bitcast(e, x, bits), identity_of(OP_MAX, bits));
    n.places =
        compute(&n, OP_OR, n.places, padded(&n, explicit_cast(e, is_minus_zero, I32), axis, i32_object(0)));
    return n;
}

// Sorts far enough to know the first `count` elements along the axis.
static Network sorted(Elaborator *e, Object x, int axis, int count, Order order, Object start) {
    Network n = unsorted(e, x, axis, count, order, start);
    run_network(&n, (int)next_power_of_two(count));
    return n;
}

// ---- The top of a large tile, in a loop whose every trip merges one part with the best so far

static Network top_of_part(Elaborator *e, Object x, int axis, int count, Object trip, int width) {
    Object start = apply_binary(e, OP_MUL, "topk", trip, i32_object(width)), coordinates[MAX_RANK];
    Extent *extent = NEW(&e->arena, Extent);
    *extent = (Extent){.loc = e->b.loc,
                       .lo = start.value,
                       .start = start.value,
                       .hi = value_of(e, axis_size(e, x.shape->axes[axis]))};
    Shape shape = *x.shape;
    shape.axes[axis] = (Axis){width, extent};
    for (int i = 0; i < shape.rank; i++)
        coordinates[i] =
            i == axis ? apply_binary(e, OP_ADD, "topk", start, lanes_along(e, &shape, axis)) : UNSET;
    return sorted(e, gather_tile(e, x, coordinates, constant_object(BOOL, true), &shape), axis, count,
                  LARGEST_FIRST, start);
}

static Network top_in_parts(Elaborator *e, Object x, int axis, int count, int width) {
    Op *loop = build_for(&e->b, record_int(e, I32, ceil_div(x.shape->axes[axis].width, width)));
    Outside outside = enter_region(e, loop->regions[0]);
    Network n = top_of_part(e, x, axis, count, scalar_object(loop_trip(loop)), width);
    Object *own[] = {&n.keys, &n.places};
    Shape best = flat_shape(&n, n.width);
    Builder before = builder_before(e->kernel, loop);
    for (int i = 0; i < 2 && !is_poison(*own[i]); i++) {
        Value *none = build_bits(&before, own[i]->element, identity_of(OP_MIN, own[i]->element).bits);
        loop_carry(e->kernel, loop, build_splat(&before, none, own[i]->value->type));
        *own[i] = joined(&n, data_object(e, loop_argument(loop, i), &best), *own[i]);
    }
    n.width *= 2;
    run_network(&n, n.width / 2);
    for (int i = 0; i < 2 && !is_poison(*own[i]); i++) {
        *loop_next(loop, i) = own[i]->value;
        own[i]->value = result(loop, i);
    }
    leave_region(e, outside);
    return n;
}

static Network top_of(Elaborator *e, Object x, int axis, int count) {
    int64_t total = type_elements(x.value->type), width = x.shape->axes[axis].width;
    int64_t part = max_of(PART_KEYS / next_power_of_two(total / width), 4 * next_power_of_two(count));
    return total > MOST_UNROLLED_KEYS && 2 * part < width
               ? top_in_parts(e, x, axis, count, (int)part)
               : sorted(e, x, axis, count, LARGEST_FIRST, i32_object(0));
}

// ---- The built-ins

// Cuts a tile of the network down to `shape`.
static Object restored(const Network *n, Object x, const Shape *shape, int axis) {
    Object subscripts[] = {{.kind = KIND_COLON},
                           range_object(n->e, i32_object(0), i32_object(shape->axes[axis].width))};
    return is_poison(x) ? x : reshaped(n->e, subscript_tile(n->e, x, subscripts, 2), shape);
}

static bool need_sortable(Elaborator *e, const char *what, Object x, Object given, int *axis) {
    *axis = rank_of(x) - 1;
    if (!rank_of(x))
        complain_of(e, x, what, "a tile");
    else if (element_is_storage_only(x.element))
        complain_of_storage(e, x.element, what);
    else
        return given.kind == KIND_UNSET || need_axis(e, given, rank_of(x), what, axis);
    return false;
}

Object builtin_sort(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0];
    bool descending, gives_indices = self->code;
    int axis;
    if (!need_sortable(e, self->name, x, args[1], &axis) || !need_flag(e, args[2], "descending", &descending))
        return POISON;
    if (has_probe_width(e, x.shape)) return gives_indices ? explicit_cast(e, x, I32) : x;
    Network n =
        sorted(e, x, axis, x.shape->axes[axis].width, (Order){descending, gives_indices}, i32_object(0));
    return restored(&n,
                    gives_indices ? compute(&n, OP_SHR, n.places, i32_object(1))
                                  : values_of(&n, x.element, descending),
                    x.shape, axis);
}

Object builtin_topk(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0], pair[2];
    int axis, count;
    if (!need_sortable(e, self->name, x, args[2], &axis) ||
        !need_integer(e, args[1], "the 'k' of 'topk'", 1, MAX_SOURCE_ELEMENTS, &count))
        return POISON;
    Shape shape = *x.shape;
    shape.axes[axis] = (Axis){.width = count};
    if (has_probe_width(e, x.shape)) {
        pair[0] = stretch(e, reduce_with(e, self->name, OP_MAX, x, 1U << axis, true), &shape);
        pair[1] = explicit_cast(e, pair[0], I32);
        return tuple_object(e, pair, 2);
    }
    Network n = top_of(e, x, axis, count);
    Object indices = compute(&n, OP_SHR, n.places, i32_object(1));
    Object exists = compute(&n, OP_LT, indices, axis_size(e, x.shape->axes[axis]));
    pair[0] =
        restored(&n, apply_select(e, exists, values_of(&n, x.element, true), identity_of(OP_MAX, x.element)),
                 &shape, axis);
    pair[1] = restored(&n, apply_select(e, exists, indices, i32_object(-1)), &shape, axis);
    return tuple_object(e, pair, 2);
}
