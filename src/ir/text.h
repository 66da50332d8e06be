// What the printer, the reader and the verifier share: the attribute table and the words of the text.
#ifndef HEDDLE_IR_TEXT_H
#define HEDDLE_IR_TEXT_H

#include "heddle/layout.h"

typedef enum { KIND_INT, KIND_WORD, KIND_BITS, KIND_FLAG, KIND_TEXT, KIND_LIST } AttributeKind;

typedef struct AttributeInfo {
    const char *name, *words;
    AttributeKind kind;
    size_t offset, bytes;
} AttributeInfo;

enum {
#define ATTRIBUTE(field, ...) ATTRIBUTE_##field,
#include "heddle/attributes.def"
#undef ATTRIBUTE
    ATTRIBUTE_COUNT
};

extern const AttributeInfo attribute_table[ATTRIBUTE_COUNT];

// The field of `at` that a row describes, as a `T`.
#define FIELD(T, at, info) (*(T *)((char *)(at) + (info)->offset))

bool attribute_equal(const AttributeInfo *info, const Attributes *a, const Attributes *b);

// Lists of words are separated by single spaces.
#define KIND_WORDS "data tensor handle buffer view"
#define ACCESS_WORDS "in out inout"
#define PARAM_WORDS "scalar size tensor scratch control"
#define LEVEL_WORDS "register lane warp"

typedef struct Word {
    int length;
    const char *text; // NULL for none
} Word;

Word word_at(const char *words, int index);
int word_index(const char *words, Word word); // or -1
bool word_is(Word word, const char *text);
bool is_name_character(char c);

// Reads `true`, `false`, a decimal number, or bits in hexadecimal. False if the type has no such constant.
bool constant_from_text(Element element, const char *text, uint64_t *bits);
bool bits_fit(Element element, uint64_t bits);

#endif
