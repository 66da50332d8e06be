// What the two ways to multiply in the foreground share.
#ifndef HEDDLE_BACKEND_PRODUCT_H
#define HEDDLE_BACKEND_PRODUCT_H

#include "lower.h"

// An operand's registers for one step along K.
typedef struct Operand {
    const Layout *layout;
    LLVMValueRef *lanes;
    int k; // of the step, in the layout
} Operand;

Operand read_view(Lowering *l, const Value *view, const Layout *layout, int k_axis, int k);
void multiply_and_add(Lowering *l, const Op *op); // onto the registers of its result

#endif
