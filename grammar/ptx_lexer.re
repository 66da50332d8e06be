// PTX's tokens. An opcode with all its modifiers is one word, and so is a register such as %tid.x.
#include "ptx_parser.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Whatever walks the tree may recurse on brackets.
enum { DEEPEST_NESTING = 200 };

static int refuse(PtxSource *source, const char *why) {
    source->error = why;
    return PTX_TOKEN_PTX_error;
}

static int number(PtxSource *source, uint64_t *value, const char *digits, int base, int token) {
    errno = 0;
    *value = strtoull(digits, NULL, base);
    return errno ? refuse(source, "the number does not fit in 64 bits") : token;
}

static int decimal_float(uint64_t *bits, const char *digits) {
    double value = strtod(digits, NULL);
    memcpy(bits, &value, sizeof value);
    return PTX_TOKEN_F64;
}

static int text(PtxSource *source, const char **value, const char *start, const char *end, int token) {
    *value = arena_strndup(source->arena, start, (size_t)(end - start));
    return token;
}

static void count_lines(PtxSource *source, const char *start) {
    for (; start < source->cursor; start++) source->line += *start == '\n';
}

int ptx_lex(PTX_STYPE *value, int *line, PtxSource *source) {
    for (;;) {
        const char *start = source->cursor, *marker;
        *line = source->line;
        /*!re2c
        re2c:api:style = free-form;
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = "source->cursor";
        re2c:define:YYMARKER = "marker";
        re2c:yyfill:enable = 0;

        hex = [0-9a-fA-F];
        letter = [a-zA-Z0-9_$];
        modifier = "." letter+ ("::" letter+)*;
        name = [a-zA-Z_$%] letter*;
        exponent = [eE] [+-]? [0-9]+;
        comment = "//" [^\n\x00]*;

        "\x00"                                        { source->cursor = start; return PTX_TOKEN_YYEOF; }
        [ \t\r]+ | comment                            { continue; }
        "\n"                                          { source->line++; continue; }
        "/*" ([^*\x00] | "*"+ [^*/\x00])* "*"+ "/"    { count_lines(source, start); continue; }

        // Sections hold only data for debuggers.
        ".section" [^{\x00]* "{" ([^}/\x00] | comment "\n")* "}" { count_lines(source, start); return PTX_TOKEN_SECTION; }

        ".version"       { return PTX_TOKEN_VERSION; }
        ".target"        { return PTX_TOKEN_TARGET; }
        ".address_size"  { return PTX_TOKEN_ADDRESS_SIZE; }
        ".entry"         { return PTX_TOKEN_ENTRY; }
        ".func"          { return PTX_TOKEN_FUNC; }
        ".file"          { return PTX_TOKEN_FILE; }
        ".loc"           { return PTX_TOKEN_LOC; }
        ".pragma"        { return PTX_TOKEN_PRAGMA; }
        ".branchtargets" { return PTX_TOKEN_BRANCH_TARGETS; }
        "generic("       { source->depth++; return PTX_TOKEN_GENERIC; }
        "function_name"  { return PTX_TOKEN_FUNCTION_NAME; }
        "inlined_at"     { return PTX_TOKEN_INLINED_AT; }

        name modifier*   { return text(source, &value->PTX_TOKEN_WORD, start, source->cursor, PTX_TOKEN_WORD); }
        "." name         { return text(source, &value->PTX_TOKEN_WORD, start + 1, source->cursor, PTX_TOKEN_DIRECTIVE); }
        ["] ([^"\\\n\x00] | "\\" [^\n\x00])* ["] {
            return text(source, &value->PTX_TOKEN_STRING, start + 1, source->cursor - 1, PTX_TOKEN_STRING);
        }

        ([1-9] [0-9]* | "0" [0-7]* | '0x' hex+) "U"? { return number(source, &value->PTX_TOKEN_INTEGER, start, 0, PTX_TOKEN_INTEGER); }
        '0b' [01]+ "U"?  { return number(source, &value->PTX_TOKEN_INTEGER, start + 2, 2, PTX_TOKEN_INTEGER); }
        '0f' hex{8}      { return number(source, &value->PTX_TOKEN_F32, start + 2, 16, PTX_TOKEN_F32); }
        '0d' hex{16}     { return number(source, &value->PTX_TOKEN_F64, start + 2, 16, PTX_TOKEN_F64); }
        [0-9]+ ("." [0-9]* exponent? | exponent) { return decimal_float(&value->PTX_TOKEN_F64, start); }

        [[({]            { return ++source->depth > DEEPEST_NESTING ? refuse(source, "brackets nest too deeply") : *start; }
        [\])}]           { source->depth--; return *start; }
        [,;:@!|<>=+~-]   { return *start; }
        *                { return refuse(source, "syntax error, unexpected character"); }
        */
    }
}
