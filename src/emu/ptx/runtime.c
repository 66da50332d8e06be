// The functions that the driver supplies to kernels: vprintf and __assertfail.
#include "decode.h"

#include <string.h>

enum { LONGEST_STRING = 1 << 16, LONGEST_CONVERSION = 16, MOST_ARGUMENTS = 5 };

// One lane's call. Its strings and output lie in the arena.
typedef struct Call {
    Warp *warp;
    int lane;
    Arena *arena;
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
    Text text = {.arena = call.arena};
    while (address && text.length < LONGEST_STRING) {
        char byte = (char)load(call, SPACE_GENERIC, address++, 1);
        if (!byte) break;
        text_append(&text, &byte, 1);
    }
    return text_string(&text);
}

// Arguments lie one after another, each aligned to its size.
static uint64_t next_value(Call call, uint64_t *values, size_t bytes) {
    *values = (*values + bytes - 1) / bytes * bytes + bytes;
    return load(call, SPACE_GENERIC, *values - bytes, bytes);
}

// Prints the conversion that starts at `format`, and returns its length; 0 if it is malformed.
static size_t convert(Call call, const char *format, uint64_t *values) {
    size_t flags = 1 + strspn(format + 1, "#0- +.123456789"), sizes = strspn(format + flags, "hlz");
    char kind = format[flags + sizes], conversion[LONGEST_CONVERSION];
    if (flags + sizes + 2 > sizeof conversion || sizes > 2 || !kind || !strchr("diouxXcfFeEgGaAsp", kind))
        return 0;
    bool is_integer = strchr("diouxX", kind), is_long = sizes && format[flags] != 'h';
    snprintf(conversion, sizeof conversion, "%.*s%s%c", (int)flags, format,
             !is_integer || !sizes ? ""
             : is_long             ? "l"
             : sizes == 1          ? "h"
                                   : "hh",
             kind);
    uint64_t value = next_value(call, values, kind == 'c' || (is_integer && !is_long) ? 4 : 8);
    if (kind == 's')
        printf(conversion, value ? load_string(call, value) : "(null)");
    else if (kind == 'p')
        printf(conversion, (void *)(uintptr_t)value);
    else if (is_integer && is_long)
        printf(conversion, (long)value);
    else if (is_integer || kind == 'c')
        printf(conversion, (int)value);
    else
        printf(conversion, emu_decode(TYPE_F64, value));
    return flags + sizes + 1;
}

static Step print(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Call call = {warp, lane, &warp->launch->arena};
        const char *format = load_string(call, argument(call, 0, 8));
        uint64_t values = argument(call, 1, 8);
        uint32_t count = 0;
        while (*format) {
            size_t length = *format == '%' ? convert(call, format, &values) : 0;
            count += length > 0;
            if (!length) putchar(*format), length = 1 + (format[0] == '%' && format[1] == '%');
            format += length;
        }
        if (inst->in_count < 3) continue;
        Place result =
            emu_resolve(warp, lane, SPACE_LOCAL, emu_input(warp, inst, 2, lane), sizeof count, sizeof count);
        emu_write_bytes(warp->launch, result, &count, NULL, sizeof count);
    }
    return STEP_NEXT;
}

static Step fail_assertion(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    Call call = {warp, first_lane(active), &warp->launch->arena};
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
    if (arguments.count != (prints ? 2 : MOST_ARGUMENTS))
        ptx_fail(d, "the function has another number of parameters");
    input_addresses(d, arguments);
    input_addresses(d, results);
    ptx_effect(d, prints ? print : fail_assertion);
    return true;
}
