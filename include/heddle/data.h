// Arrays in files: NumPy's .npy, and safetensors.
#ifndef HEDDLE_DATA_H
#define HEDDLE_DATA_H

#include "heddle/support.h"

enum { MAX_ARRAY_RANK = 32 };

// Dense, row-major and little-endian. The data need not be aligned, and may point into the file's bytes.
typedef struct Array {
    const char *type; // as the language spells it; NULL where the file only gives the width
    int element_bytes;
    int rank;
    int64_t shape[MAX_ARRAY_RANK];
    const void *data;
} Array;

int64_t array_count(const Array *array); // of elements; -1 if their bytes would overflow
void array_print_shape(Text *out, int rank, const int64_t *shape); // as a Python tuple

// These return NULL, or what is wrong with the file, worded to follow its name.
const char *npy_parse(Arena *arena, const char *bytes, size_t length, Array *array);
// With a NULL key, the file must hold just one tensor.
const char *safetensors_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array);

bool npy_has_type(const char *type);
void npy_print(Text *out, const Array *array);

#endif
