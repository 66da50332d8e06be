// The functions that the driver supplies to kernels: vprintf and __assertfail.
#include "decode.h"

#include <string.h>

enum { LONGEST_STRING = 1 << 16, PRINT_ARGUMENTS = 2, ASSERTION_ARGUMENTS = 5 };

// One lane's call.
typedef struct Call {
    Warp *warp;
    int lane;
} Call;

static uint64_t load(Call call, Space space, uint64_t address, size_t bytes) {
    uint64_t value = 0, undefined = 0;
    Place place = emu_resolve(call.warp, call.lane, space, address, bytes, bytes);
    if (emu_read_bytes(place, &value, &undefined, bytes) && call.warp->launch->checks)
        EMU_FAULT(call.warp, call.lane, STATUS_UNINITIALIZED,
                  "data that was never written reaches a message");
    return value;
}

// The instruction's inputs are the local addresses of the arguments, and then of the result.
static uint64_t argument(Call call, int index, size_t bytes) {
    return load(call, SPACE_LOCAL, emu_input(call.warp, call.warp->inst, index, call.lane), bytes);
}

static const char *load_string(Call call, uint64_t address) {
    Text text = {.arena = &call.warp->launch->arena};
    while (address && text.length < LONGEST_STRING) {
        char byte = (char)load(call, SPACE_GENERIC, address++, 1);
        if (!byte) break;
        text_append(&text, &byte, 1);
    }
    return text_string(&text);
}

// The values that one lane prints lie one after another, each aligned to its size.
typedef struct Values {
    Call call;
    uint64_t next;
} Values;

static bool take_number(void *state, size_t bytes, uint64_t *value) {
    Values *values = state;
    uint64_t address = (values->next + bytes - 1) / bytes * bytes;
    values->next = address + bytes;
    *value = load(values->call, SPACE_GENERIC, address, bytes);
    return true;
}

static const char *take_string(void *state) {
    const Values *values = state;
    uint64_t address;
    take_number(state, sizeof address, &address);
    return address ? load_string(values->call, address) : "(null)";
}

static Step print(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Call call = {warp, lane};
        const char *format = load_string(call, argument(call, 0, 8));
        Values values = {call, argument(call, 1, 8)};
        int32_t count = emu_print(stdout, format, (PrintArguments){take_number, take_string, &values});
        if (inst->in_count == PRINT_ARGUMENTS) continue;
        uint32_t address = emu_input(warp, inst, PRINT_ARGUMENTS, lane);
        Place result = emu_resolve(warp, lane, SPACE_LOCAL, address, sizeof count, sizeof count);
        emu_write_bytes(warp->launch, result, &count, NULL, sizeof count);
    }
    return STEP_NEXT;
}

static Step fail_assertion(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    Call call = {warp, first_lane(active)};
    const char *message = load_string(call, argument(call, 0, 8)),
               *file = load_string(call, argument(call, 1, 8));
    unsigned line = (unsigned)argument(call, 2, 4);
    EMU_FAULT(warp, call.lane, STATUS_ASSERTION, "%s:%u: Assertion `%s` failed", file, line, message);
}

static void input_addresses(Decoder *d, TermList variables) {
    for (const Term *term = variables.first; term; term = term->next)
        ptx_input(d, ptx_constant(d, ptx_lookup(d, term, SYMBOL_MEMORY)->address, 1));
}

bool ptx_call_runtime(Decoder *d, const char *name, TermList results, TermList arguments) {
    bool prints = !strcmp(name, "vprintf");
    if (!prints && strcmp(name, "__assertfail") != 0) return false;
    if (arguments.count != (prints ? PRINT_ARGUMENTS : ASSERTION_ARGUMENTS))
        ptx_fail(d, "the function has another number of parameters");
    input_addresses(d, arguments);
    input_addresses(d, results);
    ptx_effect(d, prints ? print : fail_assertion);
    return true;
}
