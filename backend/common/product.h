// What the two kinds of synchronous product share: those on a matrix unit, and those by multiply-adds.
#ifndef HEDDLE_BACKEND_PRODUCT_H
#define HEDDLE_BACKEND_PRODUCT_H

#include "lower.h"

// An operand's registers for one step along K.
typedef struct Operand {
    const Layout *layout;
    LLVMValueRef *elements;
    int k; // where the step starts along K, in the layout
} Operand;

Operand read_view(Lowering *l, const Value *view, const Layout *layout, int k_axis, int k);
void multiply_and_add(Lowering *l, const Op *op); // accumulates into the registers of the op's result

#endif
