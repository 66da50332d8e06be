// The attribute table, lists of words, and the spelling of constants.
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

const AttributeInfo attribute_table[ATTRIBUTE_COUNT] = {
#define ATTRIBUTE(field, kind, words) \
    {#field, words, KIND_##kind, offsetof(Attributes, field), sizeof(Attribute##kind)},
#include "heddle/attributes.def"
#undef ATTRIBUTE
};

bool attribute_equal(const AttributeInfo *info, const Attributes *a, const Attributes *b) {
    size_t bytes = info->bytes;
    if (info->kind == KIND_TEXT) {
        const char *x = FIELD(AttributeTEXT, a, info), *y = FIELD(AttributeTEXT, b, info);
        return x == y || (x && y && strcmp(x, y) == 0);
    }
    if (info->kind == KIND_LIST) bytes = sizeof(int) * (size_t)(1 + FIELD(IntList, a, info).count);
    return memcmp(&FIELD(char, a, info), &FIELD(char, b, info), bytes) == 0;
}

bool attributes_equal(const Attributes *a, const Attributes *b) {
    for (int i = 0; i < ATTRIBUTE_COUNT; i++)
        if (!attribute_equal(&attribute_table[i], a, b)) return false;
    return true;
}

Word word_at(const char *words, int index) {
    for (int i = 0; *words; i++) {
        Word word = {(int)strcspn(words, " "), words};
        if (i == index) return word;
        words += word.length + (words[word.length] == ' ');
    }
    return (Word){0};
}

int word_index(const char *words, Word word) {
    for (int i = 0;; i++) {
        Word each = word_at(words, i);
        if (!each.text) return -1;
        if (each.length == word.length && memcmp(each.text, word.text, (size_t)word.length) == 0) return i;
    }
}

bool word_is(Word word, const char *text) {
    return strlen(text) == (size_t)word.length && memcmp(word.text, text, (size_t)word.length) == 0;
}

bool is_name_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

bool bits_fit(Element element, uint64_t bits) {
    return value_bits(element) == 64 || !(bits >> value_bits(element));
}

bool constant_from_text(Element element, const char *text, uint64_t *bits) {
    if (element == BOOL) {
        *bits = strcmp(text, "true") == 0;
        return *bits || strcmp(text, "false") == 0;
    }
    char *end = NULL;
    bool raw = strncmp(text, "0x", 2) == 0;
    if (element_is_float(element) && !raw) {
        *bits = bits_from_double(element, strtod(text, &end));
        return end != text && !*end;
    }
    errno = 0;
    bool fits = false;
    if (element_is_signed(element) && !raw) {
        int64_t number = strtoll(text, &end, 10);
        *bits = bits_from_int(element, number);
        fits = bits_to_int(element, *bits) == number;
    } else {
        *bits = strtoull(text, &end, raw ? 16 : 10);
        fits = *text != '-' && bits_fit(element, *bits);
    }
    return fits && !errno && end != text && !*end;
}
