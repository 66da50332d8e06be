// The addresses and predicates of a load, store, atomic or copy, register by register.
#ifndef HEDDLE_BACKEND_ACCESS_H
#define HEDDLE_BACKEND_ACCESS_H

#include "lower.h"

typedef struct TileAccess {
    const Op *op;
    const Layout *layout;
    Type type;
    int axis;                          // the contiguous one, or -1
    int lanes;                         // in a vector
    bool cut;                          // the tensor's edge or the access's end may pass through a vector
    LLVMValueRef base, thread, extent; // as in a GlobalAddress
    LLVMValueRef limits[MAX_RANK];     // for each dimension, as an i32: no position from there on counts
} TileAccess;

bool access_is_bounded(Lowering *l, const Op *op); // its addresses have an extent
bool access_may_cut(Lowering *l, const Op *op, int lanes);
TileAccess access_begin(Lowering *l, const Op *op, const Layout *layout);
// The same, where vectors of up to `most` lanes are known to be aligned.
TileAccess access_in_vectors(Lowering *l, const Op *op, const Layout *layout, int most);
// Whether, this time, vectors of that many lanes are aligned. All threads agree.
LLVMValueRef access_is_aligned(Lowering *l, const Op *op, int lanes);
GlobalAddress access_address(Lowering *l, const TileAccess *access, int r);
// Whether register r's position counts. It may still be padding, or lie past the extent.
LLVMValueRef access_inside(Lowering *l, const TileAccess *access, int r);
// How many bytes of the vector that starts there count, as an i32.
LLVMValueRef access_present(Lowering *l, const TileAccess *access, int r);
// Whether, this time, no vector is cut. All threads agree.
LLVMValueRef access_is_uncut(Lowering *l, const TileAccess *access);
// Loads the vector that starts at register r, or gives 0.
LLVMValueRef access_load(Lowering *l, const TileAccess *access, int r, LLVMValueRef exists);

#endif
