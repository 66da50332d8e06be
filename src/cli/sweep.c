#include "sweep.h"

#include <string.h>

static Variant with_value(Arena *arena, const Variant *base, Define chosen) {
    Variant variant = {base->options,
                       arena_printf(arena, "%s -D%s=%s", base->label, chosen.name, chosen.value)};
    FrontOptions *front = &variant.options.front;
    front->defines = (__typeof__(front->defines)){0};
    VEC_EACH(define, &base->options.front.defines) {
        if (strcmp(define->name, chosen.name) != 0) VEC_PUSH(arena, &front->defines, *define);
    }
    VEC_PUSH(arena, &front->defines, chosen);
    return variant;
}

Variants sweep_variants(Arena *arena, const Options *options) {
    Variants variants = {0};
    VEC_PUSH(arena, &variants, {*options, ""});
    VEC_EACH(sweep, &options->sweeps) {
        Variants more = {0};
        VEC_EACH(base, &variants) {
            VEC_EACH(value, &sweep->values)
                VEC_PUSH(arena, &more, with_value(arena, base, (Define){sweep->name, *value}));
        }
        variants = more;
    }
    return variants;
}
