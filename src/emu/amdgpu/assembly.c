// The little inline assembly that compilers put into IR: waits, barriers, and empty statements that only pin
// values for the code generator.
#include "decoder.h"

#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t";

static bool take(const char **text, const char *word) {
    if (strncmp(*text, word, strlen(word)) != 0) return false;
    *text += strlen(word);
    *text += strspn(*text, blanks);
    return true;
}

// Either a number, or counters as in "vmcnt(3) lgkmcnt(0)".
static int64_t read_counts(Decoder *d, const char *text) {
    char *end;
    long bits = strtol(text, &end, 0), vm = ANY_VM, lgkm = ANY_LGKM, ignored;
    if (end != text) return bits;
    do {
        long *count = take(&text, "vmcnt(")     ? &vm
                      : take(&text, "lgkmcnt(") ? &lgkm
                      : take(&text, "expcnt(")  ? &ignored
                                                : NULL;
        if (count) *count = strtol(text, &end, 10);
        if (!count || end == text || *end != ')' || vm < 0 || vm > ANY_VM || lgkm < 0 || lgkm > ANY_LGKM)
            refuse(d, "the counts are malformed");
        text = end + 1 + strspn(end + 1, " \t&,");
    } while (*text);
    return (vm & 15) | lgkm << 8 | vm >> 4 << 14;
}

static void decode_statement(Decoder *d, const char *text) {
    text += strspn(text, blanks);
    if (take(&text, "s_waitcnt"))
        emit_wait(d, read_counts(d, text));
    else if (take(&text, "s_barrier") && !*text)
        emit_barrier(d);
    else if (*text && !take(&text, "s_nop") && !take(&text, "s_setprio"))
        refuse(d, "'%s' is not supported", text);
}

// Each result is the input that is tied to it.
static Value tied_inputs(Decoder *d, LLVMValueRef call, char *constraints) {
    LLVMTypeRef type = LLVMTypeOf(call);
    Value result = undefined(d, value_size(d, type));
    int input = 0;
    for (const char *it; (it = strsep(&constraints, ","));) {
        if (!*it || *it == '~' || (*it == '=' && it[1] != '*')) continue;
        Value value = operand(d, call, input++);
        if (*it < '0' || *it > '9') continue;
        int at = 0;
        for (int i = 0; i < min_of(strtol(it, NULL, 10), member_count(type)); i++)
            at += value_size(d, member_type(type, i));
        put(result, at, part(value, 0, (int)min_of(value.size, result.size - at)));
    }
    return result;
}

Value decode_assembly(Decoder *d, LLVMValueRef call, LLVMValueRef assembly) {
    d->source.text = "asm";
    size_t length;
    const char *text = LLVMGetInlineAsmAsmString(assembly, &length);
    char *lines = arena_strndup(&d->arena, text, length);
    for (char *line; (line = strsep(&lines, "\n"));) decode_statement(d, strsep(&line, ";"));
    text = LLVMGetInlineAsmConstraintString(assembly, &length);
    return tied_inputs(d, call, arena_strndup(&d->arena, text, length));
}
