// Suggests what an author may have meant by an unknown name.
#include "ast.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_GUESS = 48 };

// A letter added, dropped, changed or swapped with its neighbour costs two, and a change of case one.
static int edit_distance(const char *a, int m, const char *b, int n) {
    int cost[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
    for (int i = 0; i <= m; i++) cost[i][0] = 2 * i;
    for (int j = 0; j <= n; j++) cost[0][j] = 2 * j;
    for (int i = 1; i <= m; i++) {
        for (int j = 1; j <= n; j++) {
            unsigned char x = a[i - 1], y = b[j - 1];
            int change = x == y ? 0 : tolower(x) == tolower(y) ? 1 : 2;
            int64_t best = min_of(cost[i - 1][j - 1] + change, min_of(cost[i - 1][j], cost[i][j - 1]) + 2);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && b[j - 1] == a[i - 2])
                best = min_of(best, cost[i - 2][j - 2] + 2);
            cost[i][j] = (int)best;
        }
    }
    return cost[m][n];
}

void guess_offer(Guess *guess, const char *name) {
    int m = (int)strnlen(guess->wrong, LONGEST_GUESS + 1), n = (int)strnlen(name, LONGEST_GUESS + 1);
    int allowed = m < 2 ? 1 : m < 6 ? 2 : m < 10 ? 4 : 6;
    if (m > LONGEST_GUESS || n > LONGEST_GUESS || 2 * (max_of(m, n) - min_of(m, n)) > allowed) return;
    int distance = edit_distance(guess->wrong, m, name, n);
    if (distance > allowed || (guess->best && distance >= guess->distance)) return;
    guess->best = name;
    guess->distance = distance;
}

const char *guess_text(Arena *arena, const Guess *guess) {
    return guess->best ? arena_printf(arena, "; did you mean '%s'?", guess->best) : "";
}

typedef struct Habit {
    const char *names, *advice; // each name has a space on either side
} Habit;

static const char *advice_for(const Habit *habits, int count, const char *name) {
    char word[LONGEST_GUESS];
    if (snprintf(word, sizeof word, " %s ", name) >= (int)sizeof word) return NULL;
    for (int i = 0; i < count; i++)
        if (strstr(habits[i].names, word)) return habits[i].advice;
    return NULL;
}

const char *foreign_name_advice(const char *name) {
    static const Habit habits[] = {
        {" float32 float fp32 ", "write 'f32'"},
        {" float16 half fp16 __half ", "write 'f16'"},
        {" bfloat16 __nv_bfloat16 ", "write 'bf16'"},
        {" float64 double fp64 ", "write 'f64'"},
        {" float8_e4m3fn float8e4nv e4m3 fp8 f8 ", "write 'f8e4m3'"},
        {" float8_e5m2 float8e5 e5m2 ", "write 'f8e5m2'"},
        {" int8 int8_t char ", "write 'i8'"},
        {" int16 int16_t short ", "write 'i16'"},
        {" int32 int32_t int ", "write 'i32'"},
        {" int64 int64_t long ", "write 'i64'"},
        {" uint8 uint8_t ", "write 'u8'"},
        {" uint16 uint16_t ", "write 'u16'"},
        {" uint32 uint32_t unsigned uint ", "write 'u32'"},
        {" uint64 uint64_t size_t ", "write 'u64'"},
        {" True ", "write 'true'"},
        {" False ", "write 'false'"},
        {" INFINITY Inf infinity ", "write 'inf'"},
        {" None newaxis unsqueeze expand_dims ", "'new' adds an axis, as in 'x[:, new]'"},
        {" range ", "a range is written 'lo..hi', as in 'for i in 0..n'; 'tiles(n, 64)' steps by tiles"},
        {" static_range ", "write 'static for i in 0..n'"},
        {" arange iota ", "write 'index(0..n)', or 'index(k)' for a span"},
        {" tl np numpy torch math triton jnp ", "built-in functions need no prefix: write 'exp(x)'"},
        {" dot matmul mm bmm ", "a matrix product is 'a @ b'"},
        {" load ", "a load is a subscript, 'X[i]', and needs no mask"},
        {" store ", "a store is an assignment, 'X[i] = value', and needs no mask"},
        {" program_id blockIdx threadIdx blockDim ",
         "'grid i in tiles(N, 256) { ... }' is the parallel loop"},
        {" __syncthreads debug_barrier ", "the compiler places every barrier"},
        {" astype to cast ", "a type is its own cast: write 'f32(x)'"},
        {" permute trans ", "write 'x.T' or 'transpose(x, axes)'"},
        {" zeros_like ", "write 'zeros(x.shape, x.dtype)'"},
        {" cat concat ", "write 'concatenate((a, b), axis)'"},
        {" clamp ", "write 'clip(x, lo, hi)'"},
        {" round ", "'rint' rounds to the nearest integer"},
        {" power powf ", "write 'pow(x, y)'"},
        {" asin acos atan atan2 ", "write 'arcsin', 'arccos', 'arctan' or 'arctan2'"},
        {" popcount __popc ", "write 'bitwise_count(x)'"},
        {" gather ", "write 'take_along_axis(x, indices, axis)', or subscript a tensor with a tile"},
        {" top_k ", "write 'topk(x, k)'"},
        {" view narrow select ",
         "a part of a tensor is 'A.at[i, lo..hi]', and 'rearrange' splits or moves its axes"},
        {" fabs fabsf ", "write 'abs'"},
        {" printf device_print ", "write 'print(\"x is\", x)'"},
        {" static_assert ", "write 'require condition, \"why\";'"},
        {" atomicAdd ", "write 'atomic_add(X[i], value)'"},
        {" gelu relu silu sigmoid softmax ",
         "it is in the standard library: 'import nn;' and write 'nn.' before it"},
    };
    return advice_for(habits, COUNT_OF(habits), name);
}

const char *foreign_keyword_advice(const char *name) {
    static const Habit habits[] = {
        {" def func function ",
         "a function is 'fn name(a, b) { ... }', and a kernel 'kernel name(...) { ... }'"},
        {" __global__ void ", "a kernel is 'kernel name(X: f32[N]) { ... }'"},
        {" lambda ", "a closure is 'fn(a, b) => a + b'"},
        {" mut ", "'var' declares a name that can be assigned"},
        {" elif ", "write 'else if'"},
        {" and ", "write '&&'"},
        {" or ", "write '||'"},
        {" not ", "write '!'"},
        {" as ", "a cast reads 'f32(x)', and an import keeps its name"},
        {" from ", "write 'import name;', and then 'name.item'"},
        {" assert ", "write 'assert(condition, \"why\");', or 'require condition;'"},
        {" constexpr ", "write 'const NAME = value;'"},
    };
    return advice_for(habits, COUNT_OF(habits), name);
}
