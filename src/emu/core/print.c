// Formats what a kernel prints. The host's printf is given only conversions that were checked here.
#include "device.h"

#include <string.h>

enum { LONGEST_CONVERSION = 24 };

// Prints the conversion that starts at `format`, and returns its length; 0 if it printed nothing.
static size_t convert(FILE *out, const char *format, PrintArguments arguments) {
    size_t flags = 1 + strspn(format + 1, "#0- +.123456789"), sizes = strspn(format + flags, "hlz");
    char kind = format[flags + sizes], conversion[LONGEST_CONVERSION];
    if (flags + sizes + 2 > sizeof conversion || sizes > 2 || !kind || !strchr("diouxXcfFeEgGaAsp", kind))
        return 0;
    bool is_integer = strchr("diouxX", kind), is_long = is_integer && sizes && format[flags] != 'h';
    const char *size = is_long ? "l" : !is_integer || !sizes ? "" : sizes == 1 ? "h" : "hh";
    snprintf(conversion, sizeof conversion, "%.*s%s%c", (int)flags, format, size, kind);
    if (kind == 's') {
        const char *text = arguments.string(arguments.state);
        if (!text) return 0;
        fprintf(out, conversion, text);
        return flags + sizes + 1;
    }
    bool is_int = kind == 'c' || (is_integer && !is_long);
    uint64_t value;
    if (!arguments.number(arguments.state, is_int ? 4 : 8, &value)) return 0;
    if (is_int)
        fprintf(out, conversion, (int)value);
    else if (is_long)
        fprintf(out, conversion, (long)value);
    else if (kind == 'p')
        fprintf(out, conversion, (void *)(uintptr_t)value);
    else
        fprintf(out, conversion, emu_decode(TYPE_F64, value));
    return flags + sizes + 1;
}

int emu_print(FILE *out, const char *format, PrintArguments arguments) {
    int count = 0;
    while (*format) {
        size_t length = *format == '%' ? convert(out, format, arguments) : 0;
        if (length) {
            count++;
        } else {
            fputc(*format, out);
            length = format[0] == '%' && format[1] == '%' ? 2 : 1;
        }
        format += length;
    }
    return count;
}
