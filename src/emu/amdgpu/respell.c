// Rewrites the text of a later LLVM's IR, as Triton prints it, so that this LLVM parses it. Lines stay where
// they are.
#include "decoder.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *hex_prefix; // of a literal that gives 16 bits
    int precision, least_exponent; // as frexp counts it
} FloatType;

static const FloatType float_types[] = {
    {"double", "", 53, -1021}, {"float", "", 24, -125}, {"half", "0xH", 11, -13}, {"bfloat", "0xR", 8, -125}};

static bool is_word(const char *word, size_t length, const char *text) {
    return length == strlen(text) && !strncmp(word, text, length);
}

static double rounded(double value, const FloatType *type) {
    int exponent;
    frexp(value, &exponent);
    int last_place = (exponent < type->least_exponent ? type->least_exponent : exponent) - type->precision;
    return ldexp(round(ldexp(value, -last_place)), last_place);
}

// A later LLVM writes -inf, +qnan, +nan(PAYLOAD), f0x and the type's own bits, or the shortest decimal that
// rounds to the value. This one takes the bits of the equal double. Returns false if the word is no such
// literal.
static bool respell_float(FILE *out, const char *word, size_t length, const FloatType *type) {
    bool is_signed = *word == '-' || *word == '+', is_bits = !strncmp(word, "f0x", 3);
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } value = {is_bits ? strtoull(word + 3, NULL, 16) : 0};
    if (is_bits && *type->hex_prefix) return fprintf(out, "%s%04" PRIX64, type->hex_prefix, value.bits) > 0;
    if (is_bits)
        value.wide = type == float_types ? value.wide : value.narrow;
    else if (is_signed && is_word(word + 1, length - 1, "qnan"))
        value.wide = copysign(NAN, *word == '-' ? -1 : 1);
    else if (is_signed && !strncmp(word + 1, "nan(", 4))
        value.bits = (uint64_t)(*word == '-') << 63 | 0xFFFull << 51 |
                     strtoull(word + 5, NULL, 16) << (53 - type->precision);
    else if (is_signed && is_word(word + 1, length - 1, "inf"))
        value.wide = *word == '-' ? -INFINITY : INFINITY;
    else if (isdigit((unsigned char)word[is_signed]) && memchr(word, '.', length))
        value.wide = rounded(strtod(word, NULL), type);
    else
        return false;
    return fprintf(out, "0x%016" PRIX64, value.bits) > 0;
}

// A literal has the last float type named before it.
static void respell_floats(FILE *out, const char *text) {
    const FloatType *type = float_types;
    while (*text) {
        size_t length = *text == '"'   ? 1 + strcspn(text + 1, "\"")
                        : *text == ';' ? strcspn(text, "\n")
                                       : strcspn(text, " \t\n,()[]<>{}\";");
        if (is_word(text, length, "+nan") || is_word(text, length, "-nan")) { // A payload follows.
            length = strcspn(text, ")");
            length += text[length] == ')';
        }
        length += !length || (*text == '"' && text[length]);
        for (size_t i = 0; i < sizeof float_types / sizeof *float_types; i++)
            if (is_word(text, length, float_types[i].name)) type = &float_types[i];
        if (!respell_float(out, text, length, type)) fwrite(text, 1, length, out);
        text += length;
    }
}

char *respell_later_ir(Arena *arena, char *text) {
    // This LLVM would take buffer.load.async.lds for an overload of buffer.load, and reject its type.
    static const char stem[] = "buffer.load", name[] = "buffer.load.async.lds";
    for (char *at = text; (at = strstr(at, name));) at[strlen(stem)] = '_';
    if (!strstr(text, "target triple = \"amdgpu")) return text;

    char *respelled;
    size_t length;
    FILE *out = open_memstream(&respelled, &length);
    if (!out) return text;
    respell_floats(out, text);
    fclose(out);
    text = arena_strndup(arena, respelled, length);
    free(respelled);
    return text;
}
