// Makes up the tensors that `check` and `bench` are not given. The same command always gets the same values.
#include "inputs.h"

#include <math.h>

enum { SMALL_INTEGERS = 64 }; // Random integers are small, since they may be indices or trip counts.
enum { JUNK_INTEGER = 85 };

// This generator is SplitMix64.
static uint64_t next_bits(uint64_t *state) {
    return mix_bits(*state += 0x9e3779b97f4a7c15);
}

// Returns a nearly normal number: the sum of four uniform numbers, scaled to a variance of 1.
static double next_float(uint64_t *state) {
    uint64_t bits = next_bits(state), sum = 0;
    for (int i = 0; i < 4; i++) sum += bits >> 16 * i & 0xffff;
    return ((double)sum / 0xffff - 2) * sqrt(3);
}

static bool depends_on(Arena *arena, Map *seen, const Value *value, int param) {
    const Op *op = value->op;
    if (!op || map_get_pointer(seen, op) || op->code == OP_TENSOR) return false;
    map_put_pointer(arena, seen, op, seen);
    if (op->code == OP_LOAD && access_tensor(op)->at.param == param) return true;
    VEC_EACH(x, &op->operands) {
        if (depends_on(arena, seen, *x, param)) return true;
    }
    return false;
}

// Whether the tensor says where stores go, as offsets and scatter indices do.
static bool steers_stores(const Kernel *kernel, int param) {
    Arena arena = {0};
    Map seen = {0};
    bool steers = false;
    EACH_OP_DEEP(op, kernel->body) {
        for (int d = 0; op->code == OP_STORE && d < access_rank(op); d++)
            steers = steers || depends_on(&arena, &seen, access_index(op, d), param);
    }
    arena_free(&arena);
    return steers;
}

static int64_t longest_written_axis(const Inputs *inputs) {
    int64_t longest = 0;
    for (int i = 0; i < inputs->count; i++)
        if (is_written(&inputs->params[i])) longest = max_of(longest, inputs->tensors[i].shape[0]);
    return longest;
}

void fill_randomly(const Kernel *kernel, Inputs *inputs, int param) {
    Element element = inputs->params[param].element;
    HostTensor *tensor = &inputs->tensors[param];
    if (is_blank(inputs,
                 param)) { // Zeros would hide a store that is missing, or a read that comes before it.
        uint64_t junk =
            bits_from_double(element, element_is_float(element) && element != E2M1 ? NAN : JUNK_INTEGER);
        for (int64_t i = 0; i < tensor->count; i++) set_element(tensor->data, element, i, junk);
        return;
    }
    uint64_t state = (uint64_t)param << 40;
    // Offsets and indices rise, since repeated or crossing ones would make iterations race.
    bool rises = element_is_integer(element) && element_bits(element) > 8 && steers_stores(kernel, param);
    int64_t step = max_of(longest_written_axis(inputs) / max_of(tensor->count, 1), 1);
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t number = (int64_t)(next_bits(&state) >> 1);
        if (rises)
            number = i * step + number % step;
        else if (element_bits(element) > 8 || element == BOOL)
            number %= element == BOOL ? 2 : SMALL_INTEGERS;
        uint64_t bits = element_is_float(element) ? bits_from_double(element, next_float(&state))
                                                  : bits_from_int(element, number);
        set_element(tensor->data, element, i, bits);
    }
}
