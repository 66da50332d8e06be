// What the simplifier's driver offers its rules.
//
// A rule looks at one op, whose operands are already simplified. It returns NULL if it does not apply, or the
// value that replaces the op's result, or that result itself after changing the op in place. The driver then
// visits whatever the rule built, so a rule takes one step and leaves the rest to others.
#ifndef HEDDLE_IR_SIMPLIFY_H
#define HEDDLE_IR_SIMPLIFY_H

#include "facts.h"

typedef struct Simplifier {
    Builder *b;       // in front of the op at hand
    FactTable *facts; // what may be assumed of that op
    bool changed;     // since the round began
    VEC(int) uses;    // by value id; may count ops that are dead
} Simplifier;

bool has_one_use(const Simplifier *s, const Value *value);
void replace_value(Simplifier *s, Value *old, Value *replacement);
// A copy of an op with one result, on other operands and with another shape.
Value *rebuild(Simplifier *s, const Op *op, Type shape, Value *const *operands);

Value *simplify_elementwise(Simplifier *s, Op *op);
Value *narrowed(Simplifier *s, Value *value); // an i64 as an i32, where that costs nothing; or NULL

Value *simplify_shape(Simplifier *s, Op *op);
Value *sink_shape_ops(Simplifier *s, Op *op); // moves an elementwise op above its operands' shape ops
Value *splat_of(Value *value);                // the scalar that the value broadcasts, or NULL
int source_axis(const Op *op, int axis);      // the operand axis that becomes this result axis, or -1

Value *simplify_mask(Simplifier *s, Op *op);
bool simplify_access(Simplifier *s, Op *op); // in place

// These return whether they moved or removed an op. The first runs before the op's regions are simplified,
// the second after.
bool inline_control(Simplifier *s, Op *op);
bool simplify_control(Simplifier *s, Op *op);

#endif
