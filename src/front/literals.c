// Parses literals, and reports characters that belong to no token.
#include "syntax.h"

#include "front/parser.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

Node *integer_literal(Parser *parser, Loc loc, const char *text, int base) {
    Node *node = node_new(parser->loader, NODE_INTEGER, loc, NULL, NULL, NULL);
    for (int i = base == 16 ? 2 : 0; i < loc.length; i++) {
        if (text[i] == '_') continue;
        int digit = text[i] <= '9' ? text[i] - '0' : (text[i] | 0x20) - 'a' + 10;
        if (__builtin_mul_overflow(node->integer, base, &node->integer) ||
            __builtin_add_overflow(node->integer, digit, &node->integer)) {
            load_error(parser->loader, loc, "this integer is too large; the limit is 2^127");
            break;
        }
    }
    return node;
}

Node *real_literal(Parser *parser, Loc loc, const char *text) {
    Node *node = node_new(parser->loader, NODE_REAL, loc, NULL, NULL, NULL);
    char *digits = arena_alloc(&parser->loader->cx->arena, (size_t)loc.length + 1), *next = digits;
    for (int i = 0; i < loc.length; i++)
        if (text[i] != '_') *next++ = text[i];
    errno = 0;
    node->real = strtod(digits, NULL);
    if (errno == ERANGE && (node->real == 0 || isinf(node->real)))
        load_error(parser->loader, loc, "this number would round to %s, even in f64",
                   node->real == 0 ? "0" : "infinity");
    return node;
}

// The length of the well-formed UTF-8 character at the start of `text`, or 0.
static int decode_character(const char *text, size_t available, unsigned *code) {
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)text[0];
    int length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
    *code = length > 1 ? lead & (0x7fU >> length) : lead;
    if ((size_t)length > available) return 0;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = *code >> 11 == 0x1b;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

Node *string_literal(Parser *parser, Loc loc, const char *text, size_t length) {
    static const char escapes[] = "nt\"'\\", meanings[] = "\n\t\"'\\";
    Node *node = node_new(parser->loader, NODE_STRING, loc, NULL, NULL, NULL);
    char *next = arena_alloc(&parser->loader->cx->arena, length + 1);
    node->string = next;
    for (size_t at = 0; at < length;) {
        unsigned code;
        int bytes = decode_character(text + at, length - at, &code);
        const char *escape = code == '\\' ? memchr(escapes, text[at + 1], sizeof escapes - 1) : NULL;
        if (!bytes || !code || (code == '\\' && !escape)) {
            Loc here = {loc.source, loc.line, loc.column + 1 + (int)at, 1};
            load_error(parser->loader, here,
                       code == '\\' ? "unknown escape; a string may hold \\n, \\t, \\\" and \\\\"
                                    : "this byte is not UTF-8 text; save the file as UTF-8");
            break;
        }
        next = mempcpy(next, escape ? &meanings[escape - escapes] : text + at, (size_t)bytes);
        at += escape ? 2 : (size_t)bytes;
    }
    return node;
}

static const struct {
    unsigned code;
    int token;
    const char *name, *advice;
} lookalikes[] = {
    {0x00a0, -1, "a no-break space", "write a plain space"},
    {0x00b7, TOKEN_STAR, "a middle dot", "write '*'"},
    {0x00d7, TOKEN_STAR, "the multiplication sign '\u00d7'", "write '*', or '@' for a matrix product"},
    {0x00f7, TOKEN_SLASH, "the division sign", "write '/'"},
    {0x200b, -1, "a zero-width space", "delete it"},
    {0x2013, TOKEN_MINUS, "an en dash", "write '-'"},
    {0x2014, TOKEN_MINUS, "an em dash", "write '-'"},
    {0x2026, TOKEN_DOTS, "an ellipsis", "write '..'"},
    {0x2212, TOKEN_MINUS, "the minus sign", "write '-'"},
    {0x2260, TOKEN_UNEQUAL, "the not-equal sign", "write '!='"},
    {0x2264, TOKEN_AT_MOST, "the less-or-equal sign", "write '<='"},
    {0x2265, TOKEN_AT_LEAST, "the greater-or-equal sign", "write '>='"},
    {0xfeff, -1, "a byte order mark in the middle of the file", "delete it"},
    {0xff0c, TOKEN_COMMA, "a full-width comma", "write ','"},
    {0xff1b, TOKEN_SEMICOLON, "a full-width semicolon", "write ';'"},
};

int foreign_character(Parser *parser, Loc loc, const char *text) {
    unsigned code;
    int bytes = decode_character(text, (size_t)loc.length, &code);
    for (int i = 0; i < COUNT_OF(lookalikes) && bytes; i++) {
        if (lookalikes[i].code != code) continue;
        load_error(parser->loader, loc, "this is %s (U+%04X); %s", lookalikes[i].name, code,
                   lookalikes[i].advice);
        return lookalikes[i].token;
    }
    if (!bytes)
        load_error(parser->loader, loc, "the byte 0x%02x is not UTF-8 text; save the file as UTF-8",
                   (unsigned char)*text);
    else if (bytes > 1)
        load_error(parser->loader, loc,
                   "'%.*s' (U+%04X) is not ASCII, and may stand only in a comment or a string", bytes, text,
                   code);
    else if (code < ' ' || code == 0x7f)
        load_error(parser->loader, loc, "stray control character 0x%02x", code);
    else
        load_error(parser->loader, loc, "stray '%c'", *text);
    return TOKEN_TILE_error; // This token makes the parser recover without a second error.
}
