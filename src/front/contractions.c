// `einsum`, and `@` on tiles that are not matrices. Both give each axis a *label*, and sum over the labels
// that the result lacks.
//
// A label of the result is a *row* if only the first operand has it, a *column* if only the second does, and
// otherwise part of the *batch*. The rows merge into one axis, and so do the columns and the summed labels.
// Each position in the batch is then one product of matrices, whose operands are cut from their loads where
// they can be.
#include "elaborator.h"

#include "heddle/rewrite.h"

#include <ctype.h>
#include <string.h>

enum {
    LABEL_COUNT = 128,
    LEAST_MATRIX_WORK =
        2048, // multiply-adds in each product of a batch, below which the matrix units are mostly idle
};

typedef enum { ROLE_BATCH, ROLE_ROW, ROLE_COLUMN, ROLE_SUMMED, ROLE_DROPPED } Role;

// A tile with a label on each axis. Labels are letters, and small numbers for those that `...` stands for.
typedef struct Labelled {
    Object x;
    IntList labels;
} Labelled;

typedef struct Contraction {
    Elaborator *e;
    const char *what;
    Labelled in[2];
    IntList out;
    bool is_scaled;         // The operands may then differ in type.
    Axis axes[LABEL_COUNT]; // by label; a width of 0 marks one that nothing has
    Role roles[LABEL_COUNT];
} Contraction;

static int find_label(const IntList *labels, int label) {
    for (int i = 0; i < labels->count; i++)
        if (labels->items[i] == label) return i;
    return -1;
}

static void push_label(IntList *labels, int label) {
    labels->items[labels->count++] = label;
}

static void remove_at(IntList *list, int at) {
    for (list->count--; at < list->count; at++) list->items[at] = list->items[at + 1];
    list->items[list->count] = 0;
}

static Shape shape_with(const Contraction *c, IntList labels) {
    Shape shape = {.rank = labels.count};
    for (int i = 0; i < labels.count; i++) shape.axes[i] = c->axes[labels.items[i]];
    return shape;
}

static Shape without_position(const Shape *shape, int axis) {
    Shape rest = *shape;
    for (rest.rank--; axis < rest.rank; axis++) rest.axes[axis] = rest.axes[axis + 1];
    return rest;
}

static Object arranged(Elaborator *e, Labelled tile, IntList labels) {
    IntList order = labels;
    for (int i = 0; i < labels.count; i++) order.items[i] = find_label(&tile.labels, labels.items[i]);
    return permuted(e, tile.x, order);
}

// ---- Cutting one position of a batch from an operand

static Object cut_position(Elaborator *e, Object x, int axis, int position) {
    Shape shape = without_position(x.shape, axis);
    int before = e->kernel->op_count;
    Value *part = build_position(&e->b, x.value, axis, position);
    return spend(e, e->kernel->op_count - before) ? data_object(e, part, &shape) : POISON;
}

// A part of a scaled tile is a scaled tile.
static Labelled cut_label(const Contraction *c, Labelled tile, int label, int position) {
    Elaborator *e = c->e;
    int axis = find_label(&tile.labels, label);
    Scaled x;
    if (axis < 0 || is_poison(tile.x)) return tile;
    remove_at(&tile.labels, axis);
    if (!find_factors(e, tile.x, &x)) return (Labelled){cut_position(e, tile.x, axis, position), tile.labels};
    int run = run_between(x.scales.shape->axes[axis], x.elements.shape->axes[axis]);
    x.elements = cut_position(e, x.elements, axis, position);
    return (Labelled){scaled_tile(e, x.elements, cut_position(e, x.scales, axis, run ? position / run : 0)),
                      tile.labels};
}

// ---- Products

static IntList labels_in(const Contraction *c, Role role) {
    IntList all = role >= ROLE_SUMMED ? c->in[0].labels : c->out, found = {0};
    for (int i = 0; i < all.count; i++)
        if (c->roles[all.items[i]] == role) push_label(&found, all.items[i]);
    return found;
}

static IntList joined(IntList first, IntList second) {
    for (int i = 0; i < second.count; i++) push_label(&first, second.items[i]);
    return first;
}

static Axis merged_axis(const Contraction *c, Role role) {
    IntList labels = labels_in(c, role);
    Axis axis = {.width = 1};
    for (int i = 0; i < labels.count; i++) axis.width *= c->axes[labels.items[i]].width;
    return labels.count == 1 ? c->axes[labels.items[0]] : axis;
}

// Gives a tile one axis for each role. A summed axis that merges with another is masked first.
static Object grouped(const Contraction *c, Labelled tile, int count, const Role *roles) {
    IntList labels = {0}, summed = labels_in(c, ROLE_SUMMED);
    Shape shape = {.rank = count};
    if (is_poison(tile.x)) return POISON;
    for (int i = 0; i < summed.count && summed.count > 1; i++)
        tile.x = mask_axes(c->e, tile.x, 1U << find_label(&tile.labels, summed.items[i]),
                           constant_object(tile.x.element, 0));
    for (int i = 0; i < count; i++) {
        labels = joined(labels, labels_in(c, roles[i]));
        shape.axes[i] = merged_axis(c, roles[i]);
    }
    return reshaped(c->e, arranged(c->e, tile, labels), &shape);
}

// Returns the products as [batch, rows, columns], by multiplying elements and summing.
static Object multiply_elements(const Contraction *c) {
    Elaborator *e = c->e;
    Object factors[2];
    for (int i = 0; i < 2; i++) {
        Labelled tile = {explicit_cast(e, c->in[i].x, product_element(c->in[i].x.element)), c->in[i].labels};
        Role roles[] = {ROLE_BATCH, i ? ROLE_DROPPED : ROLE_ROW, i ? ROLE_COLUMN : ROLE_DROPPED, ROLE_SUMMED};
        factors[i] = grouped(c, tile, COUNT_OF(roles), roles);
    }
    return reduce_with(e, c->what, OP_ADD, apply_binary(e, OP_MUL, c->what, factors[0], factors[1]), 1U << 3,
                       false);
}

static Object multiply_at(const Contraction *c, IntList batch, int position) {
    Object matrices[2];
    for (int i = 0; i < 2; i++) {
        Labelled tile = c->in[i];
        for (int b = batch.count - 1, rest = position; b >= 0; rest /= c->axes[batch.items[b--]].width)
            tile = cut_label(c, tile, batch.items[b], rest % c->axes[batch.items[b]].width);
        matrices[i] =
            grouped(c, tile, 2, i ? (Role[]){ROLE_SUMMED, ROLE_COLUMN} : (Role[]){ROLE_ROW, ROLE_SUMMED});
    }
    if (is_poison(matrices[0]) || is_poison(matrices[1])) return POISON;
    // Merging axes parts a tile from its scales.
    if (c->is_scaled && !is_scaled_product(c->e, matrices[0], matrices[1]))
        for (int i = 0; i < 2; i++) matrices[i] = explicit_cast(c->e, matrices[i], F32);
    return apply_operator(c->e, OPERATOR_PRODUCT, matrices[0], matrices[1]);
}

// Returns the products as [batch, rows, columns], from the matrix units.
static Object multiply_matrices(const Contraction *c) {
    Elaborator *e = c->e;
    int count = merged_axis(c, ROLE_BATCH).width;
    Object *products = new_items(e, count);
    for (int i = 0; i < count; i++) {
        products[i] = multiply_at(c, labels_in(c, ROLE_BATCH), i);
        if (is_poison(products[i]) || e->stopped) return POISON;
        if (count == 1) return products[0];
        products[i] = align_axes(e, products[i], 1, 3);
    }
    return join_parts(e, c->what, tuple_object(e, products, count), 0);
}

// Widths that are still to be chosen can neither merge nor count a batch. One product then stands for all,
// with the last label of each role.
static Object multiply_one(Contraction *c) {
    IntList cut_labels = labels_in(c, ROLE_BATCH);
    for (Role role = ROLE_ROW; role <= ROLE_SUMMED; role++) {
        IntList labels = labels_in(c, role);
        for (int i = 0; i < labels.count - 1; i++) {
            for (int side = 0; side < 2; side++) c->in[side] = cut_label(c, c->in[side], labels.items[i], 0);
            c->roles[labels.items[i]] = ROLE_DROPPED;
        }
    }
    IntList own = joined(labels_in(c, ROLE_ROW), labels_in(c, ROLE_COLUMN)), kept = {0};
    Shape shape = shape_with(c, own), whole = shape_with(c, c->out), thin = whole;
    for (int i = 0; i < c->out.count; i++) {
        if (find_label(&own, c->out.items[i]) >= 0)
            push_label(&kept, c->out.items[i]);
        else
            thin.axes[i] = (Axis){.width = 1};
    }
    Labelled product = {reshaped(c->e, multiply_at(c, cut_labels, 0), &shape), own};
    return stretch(c->e, reshaped(c->e, arranged(c->e, product, kept), &thin), &whole);
}

// ---- Labels

static bool note_axis(Contraction *c, int label, Axis axis) {
    Axis known = c->axes[label].width ? c->axes[label] : axis;
    if (combine_axes(known, axis, true, &c->axes[label])) return true;
    complain(c->e, "'%s' cannot combine %s with %s%s", c->what, describe_axis(c->e, known),
             describe_axis(c->e, axis),
             isalpha(label) && *c->what != '@' ? arena_printf(&c->e->arena, " as '%c'", label)
                                               : " in a batch");
    advise_on_axes(c->e, known, axis);
    return false;
}

static void drop_axis(Elaborator *e, Labelled *tile, int axis) {
    Shape shape = without_position(tile->x.shape, axis);
    tile->x = reshaped(e, tile->x, &shape);
    remove_at(&tile->labels, axis);
}

// Takes the diagonal where a label repeats, drops the axes that would stretch, and gives the rest their
// label's axis.
static bool normalize(const Contraction *c, Labelled *tile) {
    Elaborator *e = c->e;
    Shape spread = *tile->x.shape;
    for (int i = 0; i < spread.rank; i++)
        if (stands_for_runs(spread.axes[i], c->axes[tile->labels.items[i]]))
            spread.axes[i] = c->axes[tile->labels.items[i]];
    tile->x = stretch(e, tile->x, &spread);
    for (int i = tile->labels.count - 1; i >= 0 && !is_poison(tile->x); i--) {
        int first = find_label(&tile->labels, tile->labels.items[i]);
        Shape shape = *tile->x.shape;
        Axis axis = c->axes[tile->labels.items[i]];
        bool stretches = shape.axes[i].width != axis.width;
        if (first < i && !stretches) {
            Object coordinates[MAX_RANK];
            shape.axes[first] = axis;
            shape.axes[i] = (Axis){.width = 1};
            for (int a = 0; a < shape.rank; a++)
                coordinates[a] = a == i ? lanes_along(e, &shape, first) : UNSET;
            if (is_poison(tile->x =
                              gather_tile(e, tile->x, coordinates, constant_object(BOOL, true), &shape)))
                return false;
        }
        if (first < i || stretches) drop_axis(e, tile, i);
    }
    Shape shape = shape_with(c, tile->labels);
    return !is_poison(tile->x = reshaped(e, tile->x, &shape));
}

// A label that only the other operand sums over is repeated in this one.
static bool share_sums(Contraction *c, int side) {
    Labelled *tile = &c->in[side];
    const IntList *others = &c->in[!side].labels;
    for (int i = 0; i < others->count; i++) {
        int label = others->items[i];
        if (find_label(&c->out, label) >= 0 || find_label(&tile->labels, label) >= 0) continue;
        Shape shape = shape_with(c, tile->labels);
        if (!push_axis(c->e, &shape, c->axes[label])) return false;
        push_label(&tile->labels, label);
        if (is_poison(tile->x = stretch(c->e, align_axes(c->e, tile->x, 0, shape.rank), &shape)))
            return false;
    }
    return true;
}

static Object sum_one(const Contraction *c) {
    Labelled tile = c->in[0];
    unsigned axes = 0;
    for (int i = tile.labels.count - 1; i >= 0; i--) {
        if (find_label(&c->out, tile.labels.items[i]) >= 0) continue;
        axes |= 1U << i;
        remove_at(&tile.labels, i);
    }
    if (axes)
        tile.x = reduce_with(c->e, c->what, OP_ADD, reducible(c->e, c->what, OP_ADD, tile.x), axes, false);
    return arranged(c->e, tile, c->out);
}

static Object contract(Contraction *c, int count) {
    Elaborator *e = c->e;
    for (int side = 0; side < count; side++)
        for (int i = 0; i < c->in[side].labels.count; i++)
            if (!note_axis(c, c->in[side].labels.items[i], c->in[side].x.shape->axes[i])) return POISON;
    c->is_scaled = count == 2 && is_scaled_product(e, c->in[0].x, c->in[1].x);
    for (int side = 0; side < count; side++)
        if (!normalize(c, &c->in[side])) return POISON;
    if (count == 1) return sum_one(c);
    Shape whole = shape_with(c, c->out);
    if (!share_sums(c, 0) || !share_sums(c, 1) || (whole.rank && !may_make_tile(e, &whole))) return POISON;
    for (int label = 0; label < COUNT_OF(c->roles); label++) {
        bool left = find_label(&c->in[0].labels, label) >= 0,
             right = find_label(&c->in[1].labels, label) >= 0;
        c->roles[label] = find_label(&c->out, label) < 0 ? ROLE_SUMMED
                          : left && right                ? ROLE_BATCH
                          : left                         ? ROLE_ROW
                                                         : ROLE_COLUMN;
    }
    if (has_probe_width(e, shape_of(c->in[0].x)) || has_probe_width(e, shape_of(c->in[1].x)))
        return multiply_one(c);

    int64_t batch = merged_axis(c, ROLE_BATCH).width, rows = merged_axis(c, ROLE_ROW).width;
    int64_t columns = merged_axis(c, ROLE_COLUMN).width, depth = merged_axis(c, ROLE_SUMMED).width;
    bool is_thin = batch > 1 ? rows == 1 || columns == 1 || rows * columns * depth < LEAST_MATRIX_WORK
                             : rows * columns == 1;
    Element element = element_of(c->in[0].x);
    bool by_elements = (is_thin || depth == 1) && batch * rows * columns * depth <= MAX_SOURCE_ELEMENTS &&
                       element == element_of(c->in[1].x) && can_multiply(element, element);
    IntList labels =
        joined(joined(labels_in(c, ROLE_BATCH), labels_in(c, ROLE_ROW)), labels_in(c, ROLE_COLUMN));
    Shape shape = shape_with(c, labels);
    Labelled products = {reshaped(e, by_elements ? multiply_elements(c) : multiply_matrices(c), &shape),
                         labels};
    return arranged(e, products, c->out);
}

// ---- `@`

Object multiply_batches(Elaborator *e, Object a, Object b) {
    if (!rank_of(a) || !rank_of(b)) return complain_of(e, rank_of(a) ? b : a, "@", "tiles");
    Axis left = a.shape->axes[rank_of(a) - 1], right = b.shape->axes[max_of(rank_of(b) - 2, 0)], inner;
    if (!combine_axes(left, right, false, &inner)) {
        complain(e, "'@' cannot multiply %s by %s: it would contract %s with %s%s",
                 describe_shape(e, a.shape), describe_shape(e, b.shape), describe_axis(e, left),
                 describe_axis(e, right),
                 rank_of(b) > 2 ? "; '.T' reverses every axis, and 'einsum' names them" : "");
        advise_on_axes(e, left, right);
        return POISON;
    }
    Contraction c = {e, "@", .in = {{.x = a}, {.x = b}}};
    for (int label = (int)max_of(rank_of(a), rank_of(b)) - 2; label > 0; label--) push_label(&c.out, label);
    for (int side = 0; side < 2; side++) {
        int rank = rank_of(c.in[side].x);
        for (int label = rank - 2; label > 0; label--) push_label(&c.in[side].labels, label);
        for (const char *at = rank == 1 ? "k" : side ? "kn" : "mk"; *at; at++)
            push_label(&c.in[side].labels, *at);
        if (rank > 1) push_label(&c.out, side ? 'n' : 'm');
    }
    return contract(&c, 2);
}

// ---- `einsum`

static bool refuse(Elaborator *e, const char *text, const char *why) {
    complain(e, "the subscripts \"%.200s\" %s", text, why);
    return false;
}

// Reads up to a comma, an arrow or the end. `...` stands for the last `dots` of the batch's axes; or, if that
// is -1, for as many as make `rank` labels.
static bool read_labels(Elaborator *e, const char *text, const char **at, int rank, int dots,
                        IntList *labels) {
    const char *end = *at + strcspn(*at, ",-");
    if (dots < 0) {
        dots = rank;
        for (const char *letter = *at; letter < end; letter++) dots -= isalpha((unsigned char)*letter) != 0;
    }
    for (bool has_dots = false; *at < end; ++*at) {
        bool is_dots = strncmp(*at, "...", 3) == 0 && !has_dots;
        if (**at == ' ') continue;
        if (!is_dots && ((unsigned char)**at > 'z' || !isalpha(**at)))
            return refuse(e, text, "may hold only letters, commas, one '...' for each tile, and one '->'");
        if (labels->count + (is_dots ? dots : 1) > MAX_RANK)
            return refuse(e, text, "name too many axes; a tile may have 8");
        for (int label = dots; is_dots && label > 0; label--) push_label(labels, label);
        if (!is_dots) push_label(labels, **at);
        has_dots |= is_dots;
        *at += is_dots ? 2 : 0;
    }
    return true;
}

static bool read_result(Contraction *c, const char *text, const char *at, const int uses[LABEL_COUNT]) {
    int dots = 0;
    while (uses[dots + 1]) dots++;
    if (!*at) { // NumPy's rule: the batch, and then the letters that stand once, in alphabetical order.
        for (int label = dots; label > 0; label--) push_label(&c->out, label);
        for (int label = 'A'; label <= 'z'; label++) {
            if (uses[label] == 1 && c->out.count == MAX_RANK)
                return refuse(c->e, text, "name too many axes; a tile may have 8");
            if (uses[label] == 1) push_label(&c->out, label);
        }
        return true;
    }
    bool has_arrow = strncmp(at, "->", 2) == 0;
    at += has_arrow ? 2 : 0;
    if (has_arrow && !read_labels(c->e, text, &at, 0, dots, &c->out)) return false;
    if (*at) return refuse(c->e, text, "must end in one result, as in \"mk,kn->mn\"");
    if (dots && find_label(&c->out, 1) < 0) return refuse(c->e, text, "need '...' in the result too");
    for (int i = 0; i < c->out.count; i++) {
        int label = c->out.items[i];
        if (!uses[label] || find_label(&c->out, label) < i)
            return refuse(c->e, text,
                          arena_printf(&c->e->arena, "have '%c' %s in the result", label,
                                       uses[label] ? "twice" : "only"));
    }
    return true;
}

Object builtin_einsum(Elaborator *e, const Builtin *self, const Object *args) {
    if (args[0].kind != KIND_STRING)
        return complain_of(e, args[0], self->name, "subscripts, such as \"mk,kn->mn\"");
    const char *text = args[0].string, *at = text;
    int count = args[2].kind == KIND_UNSET ? 1 : 2, uses[LABEL_COUNT] = {0}, commas = 0;
    for (const char *letter = text; *letter && *letter != '-' && spend(e, 1); letter++)
        commas += *letter == ',';
    if (commas + 1 != count)
        return complain(
            e, "the subscripts \"%.200s\" are for %d %s, but there %s %d; 'einsum' takes one or two", text,
            commas + 1, plural(commas + 1, "tile", "tiles"), plural(count, "is", "are"), count);
    Contraction c = {e, .what = self->name};
    for (int side = 0; side < count; side++) {
        Labelled *tile = &c.in[side];
        tile->x = args[1 + side];
        at += side;
        if (!rank_of(tile->x)) return complain_of(e, tile->x, self->name, "tiles");
        if (!read_labels(e, text, &at, rank_of(tile->x), -1, &tile->labels)) return POISON;
        if (tile->labels.count != rank_of(tile->x))
            return complain(e, "the subscripts \"%.200s\" name %d %s of %s", text, tile->labels.count,
                            plural(tile->labels.count, "axis", "axes"), describe(e, tile->x));
        for (int i = 0; i < tile->labels.count; i++) uses[tile->labels.items[i]]++;
    }
    return read_result(&c, text, at, uses) ? contract(&c, count) : POISON;
}
