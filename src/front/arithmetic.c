// Operators and elementwise functions: exact on literals, folded on constants, and recorded otherwise.
#include "elaborator.h"

static bool needs_floats(Opcode code) {
    return op_table[code].traits & ON_REALS || code == OP_COPYSIGN;
}

static bool is_logical(Opcode code) {
    return code == OP_AND || code == OP_OR || code == OP_XOR || code == OP_NOT;
}

static bool needs_integers(Opcode code) {
    return is_logical(code) || code == OP_SHL || code == OP_SHR || code == OP_CDIV || code == OP_POPCOUNT;
}

static bool compares(Opcode code) {
    return op_table[code].traits & COMPARES;
}

static bool check_element(Elaborator *e, Opcode code, const char *what, Element element) {
    if (element_is_storage_only(element))
        complain_of_storage(e, element, what);
    else if (element == BOOL && !is_logical(code) && !compares(code) && code != OP_MIN && code != OP_MAX)
        complain(e, "'%s' takes bool only after a cast, as in 'i32(x)'", what);
    else if (element_is_float(element) && needs_integers(code))
        complain(e, "'%s' needs integers, not %s", what, element_name(element));
    else
        return true;
    return false;
}

// ---- Arithmetic on literals. Each function returns false on overflow.

static bool divide_exactly(Opcode code, Integer x, Integer y, Integer *z) {
    *z = 0;
    if (y == 0) return true;
    if (y == -1) return code == OP_MOD || !__builtin_sub_overflow(0, x, z);
    Integer quotient = x / y, rest = x % y;
    bool rounds_down = rest != 0 && (rest < 0) != (y < 0);
    *z = code == OP_MOD ? rest + (rounds_down ? y : 0)
                        : quotient - rounds_down + (code == OP_CDIV && rest != 0);
    return true;
}

static bool raise_exactly(Integer base, Integer exponent, Integer *z) {
    *z = exponent < 0 && base != 1 && base != -1 ? 0 : 1;
    if (base >= -1 && base <= 1 && exponent) exponent = 2 - (exponent & 1);
    for (; exponent > 0; exponent--)
        if (__builtin_mul_overflow(*z, base, z)) return false;
    return true;
}

static bool compute_exactly(Opcode code, Integer x, Integer y, Integer *z) {
    enum { BITS = 127 };
    switch (code) {
    case OP_ADD: return !__builtin_add_overflow(x, y, z);
    case OP_SUB: return !__builtin_sub_overflow(x, y, z);
    case OP_MUL: return !__builtin_mul_overflow(x, y, z);
    case OP_NEG: return !__builtin_sub_overflow(0, x, z);
    case OP_ABS: return !__builtin_mul_overflow(x, x < 0 ? -1 : 1, z);
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return divide_exactly(code, x, y, z);
    case OP_POW: return raise_exactly(x, y, z);
    case OP_SHL:
        *z = 0;
        return y < 0 || x == 0 || (y < BITS && !__builtin_mul_overflow(x, (Integer)1 << y, z));
    case OP_SHR: *z = x >> (y < 0 || y > BITS ? BITS : y); break;
    case OP_AND: *z = x & y; break;
    case OP_OR: *z = x | y; break;
    case OP_XOR: *z = x ^ y; break;
    case OP_NOT: *z = ~x; break;
    case OP_MIN:
    case OP_FMIN: *z = x < y ? x : y; break;
    case OP_MAX:
    case OP_FMAX: *z = x > y ? x : y; break;
    case OP_POPCOUNT:
        for (*z = 0; x; x /= 2) *z += x % 2 != 0;
        break;
    case OP_EQ: *z = x == y; break;
    case OP_NE: *z = x != y; break;
    case OP_LT: *z = x < y; break;
    case OP_LE: *z = x <= y; break;
    default: *z = x; // floor, ceil and rint
    }
    return true;
}

static Object fold_literals(Elaborator *e, Opcode code, const char *what, Object x, Object y) {
    if (x.kind == KIND_INTEGER && y.kind == KIND_INTEGER && !needs_floats(code)) {
        Integer z;
        if (!compute_exactly(code, x.integer, y.integer, &z))
            return complain(e, "this integer is too large; the limit at compile time is 2^127");
        if (compares(code)) return constant_object(BOOL, (uint64_t)z);
        bool wants_integers = needs_integers(code) || code == OP_MOD || code == OP_FLOOR;
        return wants_integers ? integer_object(z) : with_quotient_of(integer_object(z), x, y);
    }
    if (needs_integers(code)) return complain_of(e, x.kind == KIND_REAL ? x : y, what, "integers");
    if (!may_become(e, x, F64) || !may_become(e, y, F64)) return POISON;
    const uint64_t operands[] = {explicit_cast(e, x, F64).bits, explicit_cast(e, y, F64).bits};
    uint64_t bits = fold_element(code, F64, compares(code) ? BOOL : F64, 0, operands);
    return compares(code) ? constant_object(BOOL, bits) : real_object(bits_to_double(F64, bits));
}

// ---- Numbers with types

// Applies an op to each element. The caller has cast the operands to the types that the op needs.
static Object apply_elementwise(Elaborator *e, Opcode code, const char *what, Element element,
                                Object *operands, int count) {
    uint64_t bits[3] = {0};
    bool folds = true;
    for (int i = 0; i < count; i++) {
        folds = folds && operands[i].kind == KIND_CONSTANT;
        bits[i] = operands[i].bits;
    }
    if (folds)
        return constant_object(element, fold_element(code, operands[count - 1].element, element, 0, bits));
    Shape shape = *shape_of(operands[0]);
    for (int i = 1; i < count; i++)
        if (!combine_shapes(e, &shape, shape_of(operands[i]), what, &shape)) return POISON;
    Value *values[3];
    for (int i = 0; i < count; i++) {
        operands[i] = stretch(e, operands[i], &shape);
        if (is_poison(operands[i])) return POISON;
        values[i] = value_of(e, operands[i]);
    }
    return data_object(e, record_value(e, code, shaped_type(element, &shape), count, values), &shape);
}

Object apply_unary(Elaborator *e, Opcode code, const char *what, Object x) {
    if (!is_number(x)) return complain_of(e, x, what, "a number");
    if (is_literal(x)) return fold_literals(e, code, what, x, x);
    if (!check_element(e, code, what, x.element)) return POISON;
    if (needs_floats(code) && element_is_integer(x.element)) x = explicit_cast(e, x, F32);
    return is_poison(x) ? x : apply_elementwise(e, code, what, x.element, &x, 1);
}

Object apply_binary(Elaborator *e, Opcode code, const char *what, Object x, Object y) {
    if (is_literal(x) && is_literal(y)) return fold_literals(e, code, what, x, y);
    if (!unify_elements(e, &x, &y, what) || !check_element(e, code, what, x.element)) return POISON;
    if (needs_floats(code) && element_is_integer(x.element))
        return apply_binary(e, code, what, explicit_cast(e, x, F32), y);
    return apply_elementwise(e, code, what, compares(code) ? BOOL : x.element, (Object[]){x, y}, 2);
}

Object apply_select(Elaborator *e, Object condition, Object x, Object y) {
    if (!is_number(condition) || element_of(condition) != BOOL)
        return complain_of(e, condition, "where", "a bool condition");
    if (condition.kind == KIND_CONSTANT && is_literal(x) && is_literal(y)) {
        Object chosen = condition.bits ? x : y;
        if (x.kind == y.kind || chosen.kind == KIND_REAL) return chosen;
        return may_become(e, chosen, F64) ? real_object((double)chosen.integer) : POISON;
    }
    Object operands[] = {condition, x, y};
    if (!unify_elements(e, &operands[1], &operands[2], "where")) return POISON;
    Object chosen = apply_elementwise(e, OP_SELECT, "where", operands[1].element, operands, 3);
    return is_literal(x) && is_literal(y) ? with_quotient_of(chosen, x, y) : chosen;
}

Object apply_fma(Elaborator *e, Object x, Object y, Object z) {
    const char *what = "fma";
    Object terms[] = {x, y, z}, like = UNSET;
    for (int i = 0; i < 3; i++)
        if (!is_number(terms[i])) return complain_of(e, terms[i], what, "numbers");
    // The operands with types decide first, so that the literals can take theirs.
    for (int literals = 0; literals < 2; literals++) {
        for (int i = 0; i < 3; i++) {
            if (is_literal(terms[i]) != literals) continue;
            Object own = literals ? terms[i] : constant_object(terms[i].element, 0);
            if (like.kind == KIND_UNSET || (is_literal(like) && own.kind == KIND_REAL))
                like = own;
            else if (!is_literal(like) && !unify_elements(e, &like, &own, what))
                return POISON;
        }
    }
    if (is_integer_number(like)) {
        if (!is_literal(like)) x = implicit_cast(e, x, like.element, false, what);
        return apply_binary(e, OP_ADD, what, apply_binary(e, OP_MUL, what, x, y), z);
    }
    Element element = is_literal(like) ? F64 : like.element;
    if (!check_element(e, OP_FMA, what, element)) return POISON;
    for (int i = 0; i < 3; i++)
        if (is_poison(terms[i] = implicit_cast(e, terms[i], element, true, what))) return POISON;
    Object sum = apply_elementwise(e, OP_FMA, what, element, terms, 3);
    return is_literal(like) ? real_object(bits_to_double(F64, sum.bits)) : sum;
}

// ---- Products

static bool contract_axes(Elaborator *e, Object a, Object b, Axis *inner) {
    Axis left = a.shape->axes[1], right = b.shape->axes[0], unused;
    if (combine_axes(left, right, false, inner)) return true;
    const char *advice = "";
    if (combine_axes(left, b.shape->axes[1], false, &unused))
        advice = "; did you mean to transpose the right operand, with '.T'?";
    else if (combine_axes(a.shape->axes[0], right, false, &unused))
        advice = "; did you mean to transpose the left operand, with '.T'?";
    complain(e, "'@' cannot multiply %s by %s: it would contract %s with %s%s", describe_shape(e, a.shape),
             describe_shape(e, b.shape), describe_axis(e, left), describe_axis(e, right), advice);
    if (!*advice) advise_on_axes(e, left, right);
    return false;
}

Element product_element(Element operands) {
    bool keeps_type = element_bits(operands) == 64 || operands == U32;
    return keeps_type ? operands : element_is_float(operands) ? F32 : I32;
}

static Object apply_product(Elaborator *e, Object a, Object b) {
    if (rank_of(a) != 2 || rank_of(b) != 2) return multiply_batches(e, a, b);
    bool is_scaled = is_scaled_product(e, a, b);
    if (!is_scaled && !can_multiply(a.element, b.element)) {
        if (a.element != b.element)
            return complain(e, "'@' needs one element type, but has %s and %s; cast one of them",
                            element_name(a.element), element_name(b.element));
        return complain(e, "'@' takes %s only after a cast, as in '%s(x)'", element_name(a.element),
                        element_is_float(a.element) ? "bf16" : "i8");
    }
    Axis inner;
    if (!contract_axes(e, a, b, &inner)) return POISON;
    if (is_scaled) return scaled_product(e, a, b, inner);
    Shape left = {2, {a.shape->axes[0], inner}}, right = {2, {inner, b.shape->axes[1]}};
    Shape shape = {2, {left.axes[0], right.axes[1]}};
    Element sum = product_element(a.element);
    a = mask_axes(e, stretch(e, a, &left), 1U << 1, constant_object(a.element, 0));
    b = mask_axes(e, stretch(e, b, &right), 1U << 0, constant_object(b.element, 0));
    Object c = stretch(e, constant_object(sum, 0), &shape);
    if (is_poison(a) || is_poison(b) || is_poison(c)) return POISON;
    return data_object(e, record_value(e, OP_DOT, c.value->type, VALUES(a.value, b.value, c.value)), &shape);
}

// ---- Operators

// Types, strings, spans and tuples of such things are compared at compile time.
static Object compare_objects(Elaborator *e, const char *what, Object x, Object y) {
    if (x.kind == KIND_TUPLE && y.kind == KIND_TUPLE) {
        Object all = constant_object(BOOL, x.count == y.count);
        for (int i = 0; i < x.count && all.kind == KIND_CONSTANT && all.bits && spend(e, 1); i++)
            all = compare_objects(e, what, x.items[i], y.items[i]);
        return all;
    }
    if (x.kind == KIND_DATA || y.kind == KIND_DATA || x.kind == KIND_FUTURE || y.kind == KIND_FUTURE)
        return complain(e, "'%s' cannot compare %s with %s at compile time", what, describe(e, x),
                        describe(e, y));
    if (is_number(x) && is_number(y)) return apply_binary(e, OP_EQ, what, x, y);
    return constant_object(BOOL, same_object(e, x, y));
}

static Object join_tuples(Elaborator *e, Object x, Object y) {
    enum { MAX_TUPLE_ITEMS = 1 << 22 };
    if (x.count > MAX_TUPLE_ITEMS - y.count)
        return complain(e, "a tuple may have at most %d items", MAX_TUPLE_ITEMS);
    Object *items = new_items(e, x.count + y.count);
    for (int i = 0; i < x.count + y.count; i++) items[i] = i < x.count ? x.items[i] : y.items[i - x.count];
    x.count += y.count;
    return with_items(e, x, items);
}

Object apply_operator(Elaborator *e, Operator op, Object x, Object y) {
    if (is_poison(x) || is_poison(y)) return POISON;
    const char *what = operator_text(op);
    Opcode code = operator_opcode(op);
    if (op == OPERATOR_RANGE) return range_object(e, x, y);
    if (op == OPERATOR_PRODUCT) return apply_product(e, x, y);
    if (op == OPERATOR_GREATER || op == OPERATOR_AT_LEAST) return apply_binary(e, code, what, y, x);
    if (is_number(x) && is_number(y)) return apply_binary(e, code, what, x, y);

    if ((code == OP_ADD || code == OP_SUB) && may_be_span(x)) return move_span(e, x, code, y);
    if (code == OP_DIV && may_be_span(x)) return divide_span(e, x, y);
    if (code == OP_ADD && may_be_span(y)) return move_span(e, y, code, x);
    if (code == OP_ADD && x.kind == KIND_TUPLE && y.kind == KIND_TUPLE) return join_tuples(e, x, y);
    if ((code == OP_EQ || code == OP_NE) && x.kind == y.kind) {
        Object same = compare_objects(e, what, x, y);
        return code == OP_EQ ? same : apply_unary(e, OP_NOT, what, same);
    }
    return apply_binary(e, code, what, x, y);
}
