// Decides where each scaled product applies its scales:
//
//     unit        the matrix unit takes them             dot a, b, c, sa, sb
//     operands    they are multiplied in, in 16 bits     dot a * sa, b * sb, c
//     sums        they multiply each run's partial sum   c + (dot a, b, 0) * (sa * sb)
//
// Operands are scaled only where that is exact, or where the language lets them round.
// Leaves: scales only on products that a unit of the target takes, with one for each row and each of that
// unit's runs.
#include "heddle/windows.h"

enum {
    LEAST_SUMMED_RUN = 8, // A shorter run would leave most of any matrix instruction empty.
    WORTHWHILE_RUN = 64,  // With a shorter one, scaling the sums costs more than scaling the operands.
};

typedef struct Scaler {
    Scheduler *s;
    Op *dot;
    Builder b;
    Map written;
} Scaler;

static int depth_of(const Op *dot) {
    return operand(dot, 0)->type.shape[1];
}

static int run_of(const Op *dot) {
    return (int)gcd_of(depth_of(dot) / scales_of(dot, 0)->type.shape[1],
                       depth_of(dot) / scales_of(dot, 1)->type.shape[0]);
}

static Value *build_transposed(Builder *b, Value *x) {
    Value *turned =
        build_value(b, OP_TRANSPOSE,
                    with_width(with_width(x->type, 0, x->type.shape[1]), 1, x->type.shape[0]), VALUES(x));
    turned->op->at.axes = (IntList){2, {1, 0}};
    return turned;
}

// An e4m3 scale has no sign.
static Value *scale_as(Builder *b, Value *scales, Element element) {
    Value *values = build_cast(b, scales, element);
    return scales->type.element == E4M3 ? build_unary(b, OP_ABS, values) : values;
}

// ---- On the operands

// Keeps the upper half of each f32, which is much cheaper than rounding where no instruction does that.
static Value *cut_to_bf16(Builder *b, Value *x) {
    Value *bits = build_bitcast(b, x, U32);
    bits = build_binary(b, OP_SHR, bits, build_splat(b, build_int(b, U32, 16), bits->type));
    return build_bitcast(b, build_cast(b, bits, U16), BF16);
}

// The work is done as the tile lies in memory, which leaves the transpose to the product.
static Value *scaled_operand(Scaler *sc, Value *x, Value *scales, Element to) {
    Builder *b = &sc->b;
    if (is_constant(scales, 1)) return build_cast(b, x, to);
    if (defined_by(x, OP_TRANSPOSE) && x->op->at.axes.items[0] == 1)
        return build_transposed(b, scaled_operand(sc, operand(x->op, 0), build_transposed(b, scales), to));
    bool is_packed = to == F16 || (to == BF16 && sc->s->target->packed_bf16);
    Element element =
        is_packed && holds_values(to, x->type.element) && holds_values(to, scales->type.element) ? to : F32;
    Value *product = build_binary(b, OP_MUL, build_cast(b, x, element),
                                  build_repeat(b, scale_as(b, scales, element), x->type));
    if (to == BF16 && element == F32 && holds_products(BF16, x->type.element, scales->type.element))
        return cut_to_bf16(b, product);
    return build_cast(b, product, to);
}

static void scale_operands(Scaler *sc, Element element) {
    Op *dot = sc->dot;
    for (int i = 0; i < 2; i++)
        dot->operands.items[i] = scaled_operand(sc, operand(dot, i), scales_of(dot, i), element);
    dot->operands.count = FIRST_SCALES;
    dot->at.width = 0;
}

// ---- On partial sums

// The factor of one run's sum, repeated only after its two parts have been multiplied.
static Value *run_factor(Scaler *sc, int k) {
    Value *parts[2];
    Type joint = result(sc->dot, 0)->type;
    int count = 0;
    for (int i = 0; i < 2; i++) {
        Value *scales = scales_of(sc->dot, i);
        joint.shape[i] = scales->type.shape[i];
        if (is_constant(scales, 1)) continue;
        int position = k / (depth_of(sc->dot) / scales->type.shape[!i]);
        parts[count++] =
            scale_as(&sc->b, build_tile_part(&sc->b, &sc->written, scales, !i, position, 1), F32);
    }
    if (!count) return NULL;
    Value *factor = build_repeat(&sc->b, parts[0], joint);
    if (count > 1) factor = build_binary(&sc->b, OP_MUL, factor, build_repeat(&sc->b, parts[1], joint));
    return build_repeat(&sc->b, factor, result(sc->dot, 0)->type);
}

static void scale_sums(Scaler *sc) {
    Builder *b = &sc->b;
    const Op *dot = sc->dot;
    Value *total = operand(dot, 2), *x[2];
    for (int k = 0, run = run_of(dot); k < depth_of(dot); k += run) {
        for (int i = 0; i < 2; i++)
            x[i] = build_cast(b, build_tile_part(b, &sc->written, operand(dot, i), !i, k, run),
                              summed_element(dot, i));
        Value *zeros =
            build_splat(b, build_int(b, element_is_float(x[0]->type.element) ? F32 : I32, 0), total->type);
        Value *sum = build_value(b, OP_DOT, zeros->type, VALUES(x[0], x[1], zeros)),
              *factor = run_factor(sc, k);
        sum = build_cast(b, sum, F32);
        if (factor) sum = build_binary(b, OP_MUL, sum, factor);
        total = is_constant(total, 0) ? sum : build_binary(b, OP_ADD, total, sum);
    }
    ir_replace(result(dot, 0), total);
}

// ---- On the unit

// The product may yet be transposed, so it must fit both ways round.
static bool fits_tensor_memory(const Scheduler *s, const MatrixUnit *unit, Type type) {
    int warps = s->placement->warps ? s->placement->warps : 2 * unit->warps;
    if (s->placement->synchronous || warps % unit->warps || !is_power_of_two(warps)) return false;
    for (int i = 0; i < 2; i++)
        if (ceil_div(type.shape[i], unit->m) *
                    round_up(type.shape[!i], (int64_t)unit->n * warps / unit->warps) +
                scale_columns(type) >
            s->target->tensor_columns)
            return false;
    return true;
}

static bool fits_unit(const Scaler *sc, const MatrixUnit *unit) {
    const Scheduler *s = sc->s;
    if (depth_of(sc->dot) > unit->run && depth_of(sc->dot) % unit->run) return false;
    VEC_EACH(x, &sc->dot->operands)
        if (exceeds_registers(s->target, (*x)->type, true)) return false;
    return !uses_tensor_memory(s->target, unit) || fits_tensor_memory(s, unit, result(sc->dot, 0)->type);
}

// A plain operand's scales are made once, before any loop.
static Value *unit_ones(Scaler *sc, Element element, Type shape) {
    Op *place = sc->dot;
    while (loop_around(place) && enclosing(loop_around(place), OP_ASYNC) == enclosing(sc->dot, OP_ASYNC))
        place = loop_around(place);
    Builder b = builder_before(sc->s->kernel, place);
    return build_splat(&b, build_int(&b, element, 1), shape);
}

// No thread sees the scales that go straight to tensor memory, so those with a sign lose it on the way.
static Value *without_sign(Builder *b, Value *scales) {
    Value *bits = build_bitcast(b, scales, U8);
    bits = build_binary(b, OP_AND, bits, build_splat(b, build_int(b, U8, INT8_MAX), bits->type));
    return build_bitcast(b, bits, scales->type.element);
}

static void give_to_unit(Scaler *sc, const MatrixUnit *unit) {
    Op *dot = sc->dot;
    Value *scales[2];
    for (int i = 0; i < 2; i++) {
        Value *x = operand(dot, i), *given = scales_of(dot, i);
        Type shape = with_width(x->type, !i, (int)ceil_div(depth_of(dot), unit->run));
        if (!given || is_constant(given, 1))
            scales[i] = unit_ones(sc, unit->scale, shape);
        else
            scales[i] = build_repeat(
                &sc->b, unit->scale == E4M3 && unit->asynchronous ? without_sign(&sc->b, given) : given,
                shape);
    }
    dot->operands.count = FIRST_SCALES;
    for (int i = 0; i < 2; i++) add_operand(sc->s->kernel, dot, scales[i]);
    dot->at.width = unit->run;
}

// ---- The choice

static void apply_to_product(Scaler *sc) {
    Op *dot = sc->dot;
    int *choice = &sc->s->placement->scales;
    const MatrixUnit *unit = scaled_unit(sc->s->target, dot);
    if (unit && fits_unit(sc, unit) && settle(choice, SCALES_UNIT) == SCALES_UNIT) {
        give_to_unit(sc, unit);
        return;
    }
    if (!scales_of(dot, 0)) return;
    Element element = widened_element(dot);
    bool on_sums = element == F32 && run_of(dot) >= LEAST_SUMMED_RUN;
    if (element != F32 && run_of(dot) >= WORTHWHILE_RUN && element_bits(summed_element(dot, 0)) <= 16)
        on_sums = settle(choice, SCALES_OPERANDS) == SCALES_SUMS;
    if (unit && *choice != SCALES_OPERANDS && *choice != SCALES_SUMS)
        diag_remark(sc->s->kernel->cx, dot->loc,
                    "this product does not use the scaled %s: its tiles or its warps do not fit", unit->name);
    if (on_sums)
        scale_sums(sc);
    else
        scale_operands(sc, element);
}

void apply_scales(Scheduler *s, Op *grid) {
    Ops dots = ops_with(s->kernel, grid->regions[0], OP_DOT);
    Scaler sc = {s, .written = tensors_written(scratch(s), grid)};
    VEC_EACH(dot, &dots) {
        VEC_EACH(x, &(*dot)->operands) *x = resolved(*x);
        sc.dot = *dot;
        sc.b = builder_before(s->kernel, *dot);
        apply_to_product(&sc);
    }
}
