// With r, the correctly rounded 1 / y, three instructions give the correctly rounded x / y:
//
//     q = x r        e = q y - x        q - e r
//
// (Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is
// known in advance", 2004). That holds while nothing overflows or underflows. So a few elements at a time are
// tested, and if one fails, they all take the target's full division.
#include "division.h"

#include <float.h>
#include <math.h>

enum { LEAST_EXACT_ELEMENTS = 4, LEAST_APPROXIMATE_ELEMENTS = 2 }; // for each divisor

static const double largest_divisor = 0x1p126; // from here on, the reciprocal is not safely normal
static const double least_dividend = 0x1p-100; // below this, `e` may underflow

// A NaN in `least` or `zero` fails every element's comparison with it.
typedef struct Divisor {
    LLVMValueRef reciprocal;
    LLVMValueRef least; // the smallest magnitude of a quotient that can be trusted
    LLVMValueRef zero;  // 0, if a dividend of 0 gives its quotient the right sign
    LLVMValueRef scale; // If approximate, `reciprocal` is that of the divisor times this.
} Divisor;

struct Divisors {
    const Op *op;
    bool is_exact;
    Map by_element;
};

Divisors *shared_divisors(Lowering *l, const Op *op) {
    if (op->code != OP_DIV || result(op, 0)->type.element != F32) return NULL;
    Divisors divisors = {op, must_round_correctly(op), {0}};
    const LLVMValueRef *y = registers_of(l, operand(op, 1));
    int count = register_count(result(op, 0));
    int spare = count / (divisors.is_exact ? LEAST_EXACT_ELEMENTS : LEAST_APPROXIMATE_ELEMENTS);
    for (int r = 0; r < count; r++) {
        if (!y[r]) return NULL; // The divisor is in the same chain, and is not yet computed.
        if (map_get_pointer(&divisors.by_element, y[r])) continue;
        if (--spare < 0) return NULL;
        map_put_pointer(l->arena, &divisors.by_element, y[r], NEW(l->arena, Divisor));
    }
    return arena_copy(l->arena, &divisors, sizeof divisors);
}

// ---- For a 16-bit float

// A power of two brings an extreme divisor into the range of the hardware's reciprocal.
static Divisor approximate_divisor(Emitter *e, LLVMValueRef y) {
    LLVMValueRef size = magnitude_of(e, y), one = real_like(y, 1);
    LLVMValueRef scale =
        emit_select(e, compare_real(e, LLVMRealOLT, size, FLT_MIN), real_like(y, 0x1p32), one);
    scale = emit_select(e, compare_real(e, LLVMRealOGE, size, largest_divisor), real_like(y, 0x1p-32), scale);
    LLVMValueRef scaled = binary(e, LLVMFMul, y, scale);
    return (Divisor){LLVMIsConstant(y) ? binary(e, LLVMFDiv, one, scaled)
                                       : lower_math(e, OP_RECIPROCAL, &scaled),
                     .scale = scale};
}

static LLVMValueRef approximate_quotient(Emitter *e, LLVMValueRef x, const Divisor *divisor) {
    return binary(e, LLVMFMul, binary(e, LLVMFMul, x, divisor->reciprocal), divisor->scale);
}

// ---- Correctly rounded

static Divisor exact_divisor(Emitter *e, LLVMValueRef y) {
    LLVMValueRef r = binary(e, LLVMFDiv, real_like(y, 1), y), nan = real_like(y, NAN);
    LLVMValueRef least =
        fused(e, magnitude_of(e, r), real_like(y, least_dividend), real_like(y, 2 * FLT_MIN));
    LLVMValueRef is_modest = compare_real(e, LLVMRealOLT, magnitude_of(e, y), largest_divisor);
    LLVMValueRef keeps_zero = emit_and(e, is_modest, compare_real(e, LLVMRealOGE, y, FLT_MIN));
    return (Divisor){r, emit_select(e, is_modest, least, nan),
                     .zero = emit_select(e, keeps_zero, real_like(y, 0), nan)};
}

// Whatever overflows on the way leaves NaN, which is not trusted.
static LLVMValueRef corrected_quotient(Emitter *e, LLVMValueRef x, LLVMValueRef y, const Divisor *divisor,
                                       LLVMValueRef *trusted) {
    LLVMValueRef q = binary(e, LLVMFMul, x, divisor->reciprocal);
    q = fused(e, negate(e, fused(e, q, y, negate(e, x))), divisor->reciprocal, q);
    *trusted = emit_and(e, *trusted,
                        binary(e, LLVMOr, compare_reals(e, LLVMRealOGE, magnitude_of(e, q), divisor->least),
                               compare_reals(e, LLVMRealOEQ, x, divisor->zero)));
    return q;
}

// This path is rare, so it is a loop with one division. Each trip divides the first element and rotates the
// quotient to the end.
static void divide_in_full(Lowering *l, int count, const LLVMValueRef *x, const LLVMValueRef *y,
                           LLVMValueRef *q) {
    LLVMValueRef *queues = new_registers(l, 2 * count), *next = new_registers(l, 2 * count);
    bool one_divisor = true;
    for (int i = 0; i < count; i++) {
        queues[i] = x[i];
        queues[count + i] = y[i];
        one_divisor &= y[i] == y[0];
    }
    int carried = one_divisor ? count : 2 * count;
    Loop loop = loop_begin(l, l->e->i32, carried, queues);
    for (int i = 0; i < count; i++) {
        q[i] = next[i] = i + 1 < count ? queues[i + 1] : binary(l->e, LLVMFDiv, queues[0], queues[count]);
        next[count + i] = queues[count + (i + 1) % count];
    }
    loop_end(l, &loop, i32_of(l->e, count), i1_of(l->e, true), carried, next);
}

void divide_registers(Lowering *l, Divisors *divisors, int first, int count) {
    Emitter *e = l->e;
    const Op *op = divisors->op;
    const LLVMValueRef *x = registers_of(l, operand(op, 0)) + first,
                       *y = registers_of(l, operand(op, 1)) + first;
    LLVMValueRef *q = registers_of(l, result(op, 0)) + first, trusted = i1_of(e, true);
    for (int i = 0; i < count; i++) {
        Divisor *divisor = map_get_pointer(&divisors->by_element, y[i]);
        if (!divisor->reciprocal)
            *divisor = (divisors->is_exact ? exact_divisor : approximate_divisor)(e, y[i]);
        q[i] = divisors->is_exact ? corrected_quotient(e, x[i], y[i], divisor, &trusted)
                                  : approximate_quotient(e, x[i], divisor);
    }
    if (is_always(trusted)) return;
    Branch branch = branch_begin(l, trusted);
    branch_else(l, &branch, count, q);
    divide_in_full(l, count, x, y, q);
    branch_end(l, &branch, count, q);
}
