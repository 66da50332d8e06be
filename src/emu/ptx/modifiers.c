// Takes the modifiers of an opcode, in whatever order they were written.
#include "decode.h"

#include <stdlib.h>
#include <string.h>

static void remove_modifier(Decoder *d, int index) {
    d->modifier_count--;
    memmove(d->modifiers + index, d->modifiers + index + 1,
            (size_t)(d->modifier_count - index) * sizeof(Modifier));
}

static int position_among(Modifier modifier, const char *choices) {
    for (int index = 0; *choices; index++) {
        int length = 0;
        while (choices[length] > ' ') length++;
        if (length == modifier.length && !memcmp(choices, modifier.text, (size_t)length)) return index;
        choices += length + (choices[length] == ' ');
    }
    return -1;
}

int ptx_choose(Decoder *d, const char *choices) {
    for (int i = 0; i < d->modifier_count; i++) {
        int index = position_among(d->modifiers[i], choices);
        if (index < 0) continue;
        remove_modifier(d, i);
        return index;
    }
    return -1;
}

int ptx_need(Decoder *d, const char *choices) {
    int index = ptx_choose(d, choices);
    if (index < 0) ptx_fail(d, "a modifier is missing: %s", choices);
    return index;
}

bool ptx_take(Decoder *d, const char *choices) {
    return ptx_choose(d, choices) >= 0;
}

static bool fits_pattern(Modifier modifier, const char *pattern, int *numbers) {
    const char *at = modifier.text;
    for (; *pattern; pattern++) {
        if (*pattern != '#') {
            if (*at++ != *pattern) return false;
            continue;
        }
        size_t digits = strspn(at, "0123456789");
        if (digits < 1 || digits > 4) return false;
        *numbers++ = (int)strtol(at, NULL, 10);
        at += digits;
    }
    return at == modifier.text + modifier.length;
}

bool ptx_take_numbers(Decoder *d, const char *pattern, int *numbers) {
    for (int i = 0; i < d->modifier_count; i++) {
        if (!fits_pattern(d->modifiers[i], pattern, numbers)) continue;
        remove_modifier(d, i);
        return true;
    }
    return false;
}

static bool find_type(Modifier modifier, PtxType *type) {
    // clang-format off
    static const struct {
        char name[8];
        PtxType type;
    } types[] = {
        {"b32", {TYPE_U32, 1, false}},     {"f32", {TYPE_F32, 1, false}},     {"s32", {TYPE_S32, 1, false}},
        {"u32", {TYPE_U32, 1, false}},     {"b64", {TYPE_U64, 1, false}},     {"s64", {TYPE_S64, 1, false}},
        {"u64", {TYPE_U64, 1, false}},     {"pred", {TYPE_U32, 1, true}},     {"b16", {TYPE_U16, 1, false}},
        {"s16", {TYPE_S16, 1, false}},     {"u16", {TYPE_U16, 1, false}},     {"b8", {TYPE_U8, 1, false}},
        {"s8", {TYPE_S8, 1, false}},       {"u8", {TYPE_U8, 1, false}},       {"f16", {TYPE_F16, 1, false}},
        {"bf16", {TYPE_BF16, 1, false}},   {"f64", {TYPE_F64, 1, false}},     {"tf32", {TYPE_TF32, 1, false}},
        {"e4m3", {TYPE_E4M3, 1, false}},   {"e5m2", {TYPE_E5M2, 1, false}},   {"f16x2", {TYPE_F16, 2, false}},
        {"bf16x2", {TYPE_BF16, 2, false}}, {"f32x2", {TYPE_F32, 2, false}},   {"e4m3x2", {TYPE_E4M3, 2, false}},
        {"e5m2x2", {TYPE_E5M2, 2, false}}, {"s16x2", {TYPE_S16, 2, false}},   {"u16x2", {TYPE_U16, 2, false}},
        {"b128", {TYPE_U64, 2, false}},    {"e2m1x2", {TYPE_E2M1, 2, false}}, {"e2m3x2", {TYPE_E2M3, 2, false}},
        {"e3m2x2", {TYPE_E3M2, 2, false}}, {"ue8m0x2", {TYPE_E8M0, 2, false}},
    };
    // clang-format on
    char name[sizeof types[0].name] = {0};
    if (modifier.length >= (int)sizeof name) return false;
    memcpy(name, modifier.text, (size_t)modifier.length);
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (memcmp(name, types[i].name, sizeof name) != 0) continue;
        *type = types[i].type;
        return true;
    }
    return false;
}

bool ptx_type_named(const char *name, PtxType *type) {
    return find_type((Modifier){name, (int)strlen(name)}, type);
}

bool ptx_has_float_type(const Decoder *d) {
    PtxType type;
    return d->modifier_count && find_type(d->modifiers[d->modifier_count - 1], &type) &&
           type_is_float(type.element);
}

PtxType ptx_type(Decoder *d) {
    for (int i = 0; i < d->modifier_count; i++) {
        PtxType type;
        if (!find_type(d->modifiers[i], &type)) continue;
        remove_modifier(d, i);
        return type;
    }
    ptx_fail(d, "a type is missing, or is one that the emulator lacks");
}

void ptx_wrong_type(Decoder *d) {
    ptx_fail(d, "the type is wrong for this instruction");
}

Space ptx_space(Decoder *d) {
    static const Space spaces[] = {SPACE_GENERIC, SPACE_GLOBAL, SPACE_GLOBAL, SPACE_SHARED, SPACE_SHARED,
                                   SPACE_CLUSTER, SPACE_LOCAL,  SPACE_PARAM,  SPACE_PARAM,  SPACE_PARAM};
    Space space = spaces[1 + ptx_choose(d, "global const shared shared::cta shared::cluster local param "
                                           "param::entry param::func")];
    if (space == SPACE_CLUSTER) ptx_need_sm(d, 90);
    return space;
}

Scope ptx_scope(Decoder *d, Scope otherwise) {
    static const Scope scopes[] = {SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_DEVICE, SCOPE_DEVICE, SCOPE_DEVICE};
    int index = ptx_choose(d, "cta cluster gpu gl sys");
    return index < 0 ? otherwise : scopes[index];
}

void ptx_need_aligned(Decoder *d) {
    ptx_need(d, "sync");
    ptx_need(d, "aligned");
    d->inst.flags |= INST_ALIGNED;
}

void ptx_need_blackwell(Decoder *d) {
    ptx_need_sm(d, 100);
    if (!d->is_specific) ptx_fail(d, "this needs a target with a suffix, such as sm_%da", d->sm);
}
