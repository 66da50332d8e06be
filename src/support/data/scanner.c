// Tokens in the headers of data files.
#include "scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void skip_spaces(Scanner *scanner) {
    while (scanner->at < scanner->end && isspace((unsigned char)*scanner->at)) scanner->at++;
}

bool scan_word(Scanner *scanner, const char *word) {
    skip_spaces(scanner);
    size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0) return false;
    scanner->at += length;
    return true;
}

static uint32_t scan_code_unit(Scanner *scanner) {
    char digits[5] = {0};
    for (int i = 0; i < 4 && scanner->at < scanner->end && isxdigit((unsigned char)*scanner->at); i++)
        digits[i] = *scanner->at++;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static void append_utf8(Text *text, uint32_t code) {
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text_printf(text, "%c", (int)((more ? 0xff80U >> more : 0) | code >> 6 * more) & 0xff);
    while (more--) text_printf(text, "%c", (int)(0x80 | (code >> 6 * more & 0x3f)));
}

static void scan_escape(Scanner *scanner, Text *text) {
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    char letter = *scanner->at++;
    if (letter != 'u') {
        const char *known = memchr(letters, letter, sizeof letters - 1);
        text_append(text, known ? &meanings[known - letters] : &letter, 1);
        return;
    }
    uint32_t code = scan_code_unit(scanner);
    bool opens_surrogate_pair = code >= 0xd800 && code < 0xdc00;
    if (opens_surrogate_pair && scan_word(scanner, "\\u"))
        code = 0x10000 + ((code & 0x3ff) << 10) + (scan_code_unit(scanner) & 0x3ff);
    append_utf8(text, code);
}

const char *scan_string(Scanner *scanner) {
    if (!scan_word(scanner, "\"") && !scan_word(scanner, "'")) return NULL;
    char quote = scanner->at[-1];
    Text text = {.arena = scanner->arena};
    while (scanner->at < scanner->end) {
        char byte = *scanner->at++;
        if (byte == quote) return text_string(&text);
        if (byte == '\\' && scanner->at < scanner->end)
            scan_escape(scanner, &text);
        else
            text_append(&text, &byte, 1);
    }
    return NULL;
}

static bool scan_count(Scanner *scanner, int64_t *count) {
    skip_spaces(scanner);
    const char *start = scanner->at;
    for (*count = 0; scanner->at < scanner->end && isdigit((unsigned char)*scanner->at); scanner->at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *scanner->at - '0', count))
            return false;
    if (scanner->at == start) return false;
    scan_word(scanner, "L"); // Python 2 wrote its long integers so.
    return true;
}

int scan_counts(Scanner *scanner, const char *open, const char *close, int64_t *counts, int capacity) {
    if (!scan_word(scanner, open)) return -1;
    int found = 0;
    for (bool more = true; !scan_word(scanner, close); more = scan_word(scanner, ","))
        if (!more || found == capacity || !scan_count(scanner, &counts[found++])) return -1;
    return found;
}
