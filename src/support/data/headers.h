// What the readers share: finding an array by its key, and its shape in a header.
#ifndef HEDDLE_SUPPORT_HEADERS_H
#define HEDDLE_SUPPORT_HEADERS_H

#include "heddle/data.h"

#include <jansson.h>

typedef VEC(const char *) Keys;

// Finds `key`, or the only key if it is NULL. Returns NULL, or what is wrong with the file, worded to follow
// its name.
const char *keys_find(Arena *arena, const Keys *keys, const char *key, int *found);
bool shape_from_json(const json_t *shape, Array *array); // false if it is not a list of widths

#endif
