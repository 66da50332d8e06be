// The addresses and predicates of a load, store, atomic or copy, register by register.
#ifndef HEDDLE_BACKEND_ACCESS_H
#define HEDDLE_BACKEND_ACCESS_H

#include "lower.h"

typedef struct TileAccess {
    const Op *op;
    const Layout *layout;
    Type type;
    int axis;                          // the contiguous axis, or -1
    int vector_width;                  // the elements in a vector
    bool cut;                          // the tensor's edge or the access's end may pass through a vector
    LLVMValueRef base, thread, extent; // as in a GlobalAddress
    LLVMValueRef limits[MAX_RANK];     // for each dimension, the first position out of bounds, as an i32
} TileAccess;

bool access_is_bounded(Lowering *l, const Op *op); // whether its addresses have an extent
bool access_may_cut(Lowering *l, const Op *op, int vector_width);
TileAccess access_begin(Lowering *l, const Op *op, const Layout *layout);
// Like `access_begin`, where vectors of up to `most` elements are known to be aligned.
TileAccess access_in_vectors(Lowering *l, const Op *op, const Layout *layout, int most);
// Tests at run time whether vectors of that width are aligned. All threads agree.
LLVMValueRef access_is_aligned(Lowering *l, const Op *op, int vector_width);
GlobalAddress access_address(Lowering *l, const TileAccess *access, int r);
// Tests whether register r's position is in bounds. It may still be padding, or lie past the extent.
LLVMValueRef access_inside(Lowering *l, const TileAccess *access, int r);
// Returns how many bytes of the vector that starts at register r are in bounds, as an i32.
LLVMValueRef access_present(Lowering *l, const TileAccess *access, int r);
// Tests at run time that no vector is cut. All threads agree.
LLVMValueRef access_is_uncut(Lowering *l, const TileAccess *access);
// Loads the vector that starts at register r, or gives 0.
LLVMValueRef access_load(Lowering *l, const TileAccess *access, int r, LLVMValueRef exists);

#endif
