// The parts of `heddle estimate`. An estimate travels as the JSON object that --json prints.
#ifndef HEDDLE_CLI_ESTIMATE_H
#define HEDDLE_CLI_ESTIMATE_H

#include "sweep.h"

#include <jansson.h>

// These print to standard output.
void print_estimate(Arena *arena, const json_t *estimate);
// A variant that failed has NULL for its estimate.
void print_sweep(Arena *arena, const Variants *variants, json_t *const *estimates, int fastest);

static inline double number_in(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
static inline const char *text_in(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

#endif
