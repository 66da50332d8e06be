// Arrays in files: NumPy's .npy and .npz, and safetensors with its index of shards.
#ifndef HEDDLE_DATA_H
#define HEDDLE_DATA_H

#include "heddle/support.h"

enum { MAX_ARRAY_RANK = 32 };

// Dense, row-major and little-endian. The data need not be aligned, and may point into the file's bytes.
typedef struct Array {
    const char *type; // as the language spells it; NULL where the file only gives the width
    int element_bits;
    int rank;
    int64_t shape[MAX_ARRAY_RANK];
    const void *data;
    bool may_be_packed; // Checkpoints hold narrow types as the bits of integers.
} Array;

int64_t array_count(const Array *array); // of elements; -1 if their bytes would overflow
int64_t array_bytes(const Array *array); // needs a count
void array_print_shape(Text *out, int rank, const int64_t *shape); // as a Python tuple

bool fits_in_memory(uint64_t bytes); // whether this computer's RAM could hold them

// These return NULL, or what is wrong with the file, worded to follow its name. With a NULL key, the file
// must hold just one tensor.

// Takes FILE or FILE:KEY. Sets `path` to the file that holds the array, or that is at fault.
const char *array_load(Arena *arena, const char *word, const char **path, Array *array);
const char *array_parse(Arena *arena, const char *bytes, size_t length, const char *key,
                        Array *array); // any format
const char *npy_parse(Arena *arena, const char *bytes, size_t length, Array *array);
const char *npz_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array);
const char *safetensors_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array);
// Gives the name of the file beside the index that holds `*key`, and sets a NULL key.
const char *shard_index_parse(Arena *arena, const char *bytes, size_t length, const char **key,
                              const char **shard);

bool is_safetensors(const char *bytes, size_t length); // judges by the first bytes
bool npy_has_type(const char *type);                   // whether NumPy has the type without ml_dtypes
void npy_print(Text *out, const Array *array);

#endif
