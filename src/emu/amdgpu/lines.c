// Finds each instruction's line in the module's text, which LLVM's parser does not keep. It relies on the
// usual layout: one instruction a line, but for the cases of a switch.
#include "decoder.h"

#include <string.h>

typedef struct Scanner {
    const char *at;
    int line;
} Scanner;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// The next line without its indentation, or NULL at the end.
static const char *next_line(Scanner *scanner) {
    if (!*scanner->at) return NULL;
    const char *start = scanner->at + strspn(scanner->at, " \t"), *end = strchrnul(start, '\n');
    scanner->at = *end ? end + 1 : end;
    scanner->line++;
    return start;
}

static bool holds_instruction(const char *line) {
    if (strchr(";#]}\r\n", *line)) return false; // A comment, a debug record, the end of a list, or nothing.
    size_t word = *line == '"' ? 1 + strcspn(line + 1, "\"\n") + 1 : strcspn(line, " \t\n:");
    bool is_label = strnlen(line, word) == word && line[word] == ':';
    bool is_case = *line == 'i' && line[1] >= '0' && line[1] <= '9';
    return !is_label && !is_case;
}

static void number_function(Decoder *d, LLVMValueRef function, Scanner *scanner) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef it = LLVMGetFirstInstruction(block); it; it = LLVMGetNextInstruction(it)) {
            const char *line = next_line(scanner);
            while (line && *line != '}' && !holds_instruction(line)) line = next_line(scanner);
            if (!line || *line == '}') return;
            map_put_pointer(&d->arena, &d->lines, it, arena_copy(&d->arena, &scanner->line, sizeof(int)));
        }
    }
}

void number_lines(Decoder *d, const char *text) {
    Scanner scanner = {text, 0};
    for (const char *line; (line = next_line(&scanner));) {
        const char *name =
            starts_with(line, "define ") ? memchr(line, '@', (size_t)(scanner.at - line)) : NULL;
        if (!name) continue;
        name += name[1] == '"' ? 2 : 1;
        LLVMValueRef function = LLVMGetNamedFunctionWithLength(d->ir, name, strcspn(name, "\"("));
        if (function) number_function(d, function, &scanner);
    }
}
