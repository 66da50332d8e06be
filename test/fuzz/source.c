// Fuzzes the lexer, the parser and the elaborator. A program is either refused with a message, or gives IR
// that verifies, before the simplifier and after it.
#include "heddle/front.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { STACK_BYTES = 100 << 20 };

int LLVMFuzzerInitialize(void);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static void check_ir(const Kernel *kernel, const char *after) {
    const Op *where;
    const char *fault = ir_verify(kernel, &where);
    if (!fault) return;
    fprintf(stderr, "after %s, on line %d: %s\n", after, where->loc.line, fault);
    abort();
}

// The compiler runs on a large stack. A new thread for each input would take most of the fuzzer's time.
int LLVMFuzzerInitialize(void) {
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    if (stack.rlim_cur < STACK_BYTES) stack.rlim_cur = STACK_BYTES;
    return setrlimit(RLIMIT_STACK, &stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const Target target = {.name = "fuzz", .warp_size = 32, .shared_bytes = 1 << 16};
    static const FrontOptions options = {0};
    Context cx = {0};
    const Source source = {"/nonexistent/input.tile", arena_strndup(&cx.arena, (const char *)data, size),
                           size};
    const Program *program = program_parse(&cx, &source, &options);
    bool refused = !program;
    for (int i = 0; program && i < program_kernel_count(program); i++) {
        Kernel *kernel = elaborate(&cx, program, i, &target, (const int[]){48, 64}, 2);
        refused |= !kernel;
        if (!kernel) continue;
        check_ir(kernel, "elaboration");
        simplify(kernel);
        check_ir(kernel, "the simplifier");
    }
    FILE *sink = fopen("/dev/null", "w");
    if (!sink || refused != (diag_flush(&cx, sink, (DiagStyle){0}) > 0)) abort();
    fclose(sink);
    context_free(&cx);
    return 0;
}

// ---- Mutations. Changed bytes seldom get past the parser, so most mutations move whole terms and lines.

typedef struct Piece {
    const char *text;
    int length;
} Piece;

static bool in_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

// The word at or after `at`, and if `whole`, the arguments and subscripts that follow it.
static Piece term_at(Piece all, int at, bool whole) {
    while (at < all.length && !in_word(all.text[at])) at++;
    while (at > 0 && in_word(all.text[at - 1])) at--;
    int end = at;
    while (end < all.length && in_word(all.text[end])) end++;
    for (int depth = 0; whole && end < all.length; end++) {
        char c = all.text[end];
        if (!depth && c != '(' && c != '[') break;
        depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    }
    return (Piece){all.text + at, end - at};
}

static Piece line_at(Piece all, int at) {
    int end = at;
    while (at > 0 && all.text[at - 1] != '\n') at--;
    while (end < all.length && all.text[end++] != '\n') {
    }
    return (Piece){all.text + at, end - at};
}

// In these, `$` stands for what is replaced, and `#` for any term of the program.
// clang-format off
static const char *const term_forms[] = {
    "#", "#", "#", "#", "0", "1", "-1", "64", "0.5", "nan", "true", "2147483647", "(1 << 64)", "()", "new", "f16",
    "u64", "bool", "f8e4m3", "($, #)", "($,)", "($ + #)", "($ - #)", "($ / #)", "($ @ #)", "($ < #)", "($ == #)",
    "($ && #)", "($ >> #)", "(#..$)", "(# < # ? $ : #)", "(async $)", "(await $)", "(await async $)", "$.T",
    "$.shape", "$.start", "$.size", "$[#]", "$[:, new]", "$[0]", "$(#)", "(fn() => $)", "(fn(x) => x)($)",
    "fn() { if # > 0 { return $; } return #; }()", "fn() { for i in # { return $; } }()", "i8($)", "sum($, 0)",
    "argmax($)", "cumsum($, 0)", "take($, #, 0)", "pad($, #)", "stack(($, #))", "concatenate(($, #))",
    "reshape($, (#, -1))", "where(# > 0, $, #)", "span($, 8)", "tiles($)", "reversed($)", "index($)", "zeros($)",
    "scratch($)", "atomic_add($, #)", "reduce($, 0, 0, fn(a, b) => #)", "scan(($, #), 0, (0, 0), fn(a, b) => a)",
};
static const char *const line_forms[] = {
    "", "$break;\n", "$continue;\n", "$return;\n", "$return #;\n", "$if # > 0 { break; }\n",
    "$if # > 0 { continue; }\n", "$if # > 0 { return #; }\n", "if # > 0 {\n$}\n", "while # > 0 {\n$}\n",
    "while true {\n$}\n", "for i in 0..# {\n$}\n", "static for i in 0..2 {\n$}\n", "grid g in # {\n$}\n",
    "async {\n$};\n", "fn() {\n$}();\n", "$var v = #;\n", "$v = #;\n", "$# = #;\n", "$print(#);\n",
    "$require # > 0;\n", "$assert(# > 0);\n",
};
// clang-format on

static int below(unsigned *seed, int count) {
    return rand_r(seed) % count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    enum { BYTES, TERM, WORD, LINE, COPIED_LINE };
    static const int kinds[] = {BYTES, TERM, TERM, TERM, TERM, WORD, LINE, LINE, COPIED_LINE};
    int kind = kinds[below(&seed, COUNT_OF(kinds))];
    if (kind == BYTES || !size) return LLVMFuzzerMutate(data, size, max_size);

    Piece all = {(const char *)data, (int)size};
    int at = below(&seed, all.length);
    Piece old = kind >= LINE ? line_at(all, at) : term_at(all, at, kind == TERM);
    const char *form = kind == TERM   ? term_forms[below(&seed, COUNT_OF(term_forms))]
                       : kind == LINE ? line_forms[below(&seed, COUNT_OF(line_forms))]
                       : kind == WORD ? "#"
                                      : "$#";
    Arena arena = {0};
    Text text = {.arena = &arena};
    text_append(&text, all.text, (size_t)(old.text - all.text));
    for (; *form; form++) {
        Piece piece = *form == '$' ? old : (Piece){form, 1};
        at = below(&seed, all.length);
        if (*form == '#') piece = kind == COPIED_LINE ? line_at(all, at) : term_at(all, at, kind != WORD);
        text_append(&text, piece.text, (size_t)piece.length);
    }
    text_append(&text, old.text + old.length, (size_t)(all.text + size - old.text - old.length));
    if (text.length <= max_size) memcpy(data, text_string(&text), size = text.length);
    arena_free(&arena);
    return size;
}
