// What the printers of plans share: templates and quoting.
#ifndef HEDDLE_HOST_TEXT_H
#define HEDDLE_HOST_TEXT_H

#include "heddle/support.h"

#include <jansson.h>

typedef struct Hole {
    const char *name, *text;
} Hole;

// Copies a template, with each `@name@` replaced. The list ends with a zeroed Hole.
void template_expand(Text *out, const char *template, const Hole *holes);

// Returns a quoted C literal that is safe in a comment too.
const char *c_string(Arena *arena, const char *text);
const char *python_string(Arena *arena, const char *text);

json_t *json_text(Arena *arena, const char *text); // takes any bytes
void print_json(Text *out, json_t *value);         // also frees `value`

#endif
