// What every part needs: arenas, vectors, maps, text, source files, diagnostics and small floats.
#ifndef HEDDLE_SUPPORT_H
#define HEDDLE_SUPPORT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(at, first) __attribute__((format(printf, at, first)))

enum { EXIT_FAULT = 1, EXIT_USAGE = 2, EXIT_INTERNAL = 70 };

// ---- Work that cannot go on

enum { FAILURE_BYTES = 4096 };

typedef struct Failure {
    int status; // as of a process
    char text[FAILURE_BYTES];
} Failure;

// Prints the text and exits; or on a guarded thread, returns both to the guard. What the work held may leak.
_Noreturn void abandon(int status, const char *format, ...) PRINTF_LIKE(2, 3);
// Gives up over a broken invariant, which is Heddle's own fault.
_Noreturn void internal_error(const char *format, ...) PRINTF_LIKE(1, 2);
// Returns false if the work gave up, here or on a thread that it started.
bool run_guarded(void (*work)(void *state), void *state, Failure *failure);
bool is_guarded(void);

// ---- Integers

static inline int64_t min_of(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t max_of(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
static inline int64_t round_up(int64_t a, int64_t b) {
    return ceil_div(a, b) * b;
}
static inline int64_t gcd_of(int64_t a, int64_t b) {
    return b ? gcd_of(b, a % b) : a < 0 ? -a : a;
}
static inline bool is_power_of_two(int64_t a) {
    return a > 0 && (a & (a - 1)) == 0;
}
static inline int floor_log2(int64_t a) {
    return 63 - __builtin_clzll((uint64_t)a);
}
static inline int64_t next_power_of_two(int64_t a) {
    return a <= 1 ? 1 : (int64_t)2 << floor_log2(a - 1);
}

// ---- Arenas. A zeroed Arena is empty. Memory comes zeroed and 16-aligned, and is freed all at once.

typedef struct Arena {
    struct ArenaChunk *chunks;
    char *next, *end;
    size_t total_bytes;
} Arena;

void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vprintf(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void arena_free(Arena *arena);

#define NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))

// ---- Vectors, which grow in an arena. A zeroed vector is empty.

#define VEC(T)               \
    struct {                 \
        T *items;            \
        int count, capacity; \
    }

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

#define VEC_PUSH(arena, vec, ...)                                                                            \
    do {                                                                                                     \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                                     \
        (vec)->items = (__typeof__((vec)->items))vec_reserve(arena, (void *)(vec)->items, (vec)->count,      \
                                                             &(vec)->capacity, sizeof(__typeof__(pushed_))); \
        (vec)->items[(vec)->count++] = pushed_;                                                              \
    } while (0)

// `it` points at each item in turn. The vector must not grow meanwhile.
#define VEC_EACH(it, vec) \
    for (__typeof__(&*(vec)->items) it = (vec)->items; it && it < (vec)->items + (vec)->count; it++)

// ---- Maps from byte strings (which are copied) to pointers. A zeroed Map is empty. They cannot be
// iterated, so no output can depend on an address.

typedef struct Map {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

uint64_t hash_bytes(const void *data, size_t length);
void *map_get(const Map *map, const void *key, size_t key_bytes); // NULL if absent
void map_put(Arena *arena, Map *map, const void *key, size_t key_bytes, void *value);
void *map_get_text(const Map *map, const char *key);
void map_put_text(Arena *arena, Map *map, const char *key, void *value);
void *map_get_pointer(const Map *map, const void *key);
void map_put_pointer(Arena *arena, Map *map, const void *key, void *value);

// ---- Growing text or bytes, always followed by a NUL once written to. Start with `Text t = {.arena = a}`.

typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_puts(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
const char *text_string(const Text *text); // never NULL

// ---- Source files and locations

const char *file_name(const char *path); // without its folders

typedef struct Source {
    const char *path; // as the user spelled it
    const char *text; // followed by a NUL
    size_t length;
} Source;

// Lines and columns count from 1; a column counts bytes. A zeroed Loc is nowhere.
typedef struct Loc {
    const Source *source;
    int line, column, length;
} Loc;

// Reads a whole file of at most 255 MiB, followed by a NUL. Returns NULL and sets errno on failure.
char *read_file(Arena *arena, const char *path, size_t *length);
// The same, but a longer file, or a pipe that never ends, is cut off somewhere past the limit.
char *read_file_until(Arena *arena, const char *path, size_t limit_bytes, size_t *length);

// ---- Diagnostics. They collect in the context, so that parallel compiles report in a fixed order and a
// failed attempt can be taken back by truncating the list.

typedef enum { DIAG_ERROR, DIAG_WARNING, DIAG_REMARK, DIAG_ASIDE, DIAG_NOTE } DiagKind;

typedef struct Diagnostic {
    DiagKind kind;
    Loc loc;
    const char *message;
} Diagnostic;

// The state of one compile, used by one thread. The arena owns its AST, IR and diagnostics.
typedef struct Context {
    Arena arena;
    Arena scratch; // a pass's own; the pass runner frees it when the pass returns
    VEC(Diagnostic) diagnostics;
    bool gave_up; // the compile hit a limit, which other kernels and targets would only meet again
} Context;

void diag_error(Context *cx, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4);
void diag_warning(Context *cx, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4);
void diag_remark(Context *cx, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4); // a fast path given up
void diag_aside(Context *cx, Loc loc, const char *format, ...)
    PRINTF_LIKE(3, 4); // a remark that costs nothing
void diag_note(Context *cx, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4); // adds to the one before
void diag_report(Context *cx, DiagKind kind, Loc loc, const char *format, va_list arguments)
    PRINTF_LIKE(4, 0);
int diag_count(const Context *cx, DiagKind kind);
void diag_copy(Context *into, const Context *from);

typedef struct DiagStyle {
    bool colour, remarks, warnings_are_errors;
} DiagStyle;

// Prints each distinct diagnostic with its source line and a caret, and empties the list.
// Returns how many counted as errors.
int diag_flush(Context *cx, FILE *out, DiagStyle style);
void context_free(Context *cx);

// ---- Floats narrower than f64, as bit patterns

typedef enum {
    FLOAT_F32,
    FLOAT_TF32, // in the top 19 bits of 32
    FLOAT_F16,
    FLOAT_BF16,
    FLOAT_E4M3,
    FLOAT_E5M2,
    FLOAT_E4M3_FNUZ,
    FLOAT_E5M2_FNUZ,
    FLOAT_E2M1,
    FLOAT_E8M0,
} FloatFormat;

double float_decode(FloatFormat format, uint32_t bits);
// Rounds once, to nearest even. Formats of 8 bits or fewer saturate, infinities included; NaN stays NaN, or
// else is 0. E8M0 rounds the magnitude up.
uint32_t float_encode(FloatFormat format, double value);
int float_precision(FloatFormat format); // the bits of its significand

#endif
