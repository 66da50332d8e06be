// HIP's buffered printf. A kernel appends records to a buffer that a hidden argument points at, and the host
// prints them when the kernel has ended:
//
//     buffer   u32 bytes used, u32 capacity, records
//     record   u32 its bytes << 2 | 1 if for standard error; the format, padded to 8 bytes; 8 bytes a value
#include "amdgpu.h"

#include <string.h>

enum { CAPACITY = 1 << 20, HEADER_BYTES = 8, TO_ERRORS = 1, LONGEST_CONVERSION = 24 };

static void empty_buffer(Region *buffer, size_t used) {
    memset(buffer->defined + HEADER_BYTES, 0, used);
    memset(buffer->defined, 0xFF, HEADER_BYTES);
    memcpy(buffer->data, (uint32_t[]){0, CAPACITY}, HEADER_BYTES);
}

uint64_t amd_new_print_buffer(Module *module) {
    Variable buffer = {.name = "", .bytes = HEADER_BYTES + CAPACITY};
    if (emu_allocate(buffer.bytes, false, &buffer.address)) return 0;
    VEC_PUSH(&module->arena, &module->variables, buffer);
    empty_buffer(emu_find_region(buffer.address), 0);
    return buffer.address;
}

typedef struct Record {
    const char *at, *end;
    FILE *out;
} Record;

// NULL if it runs past the record's end.
static const char *take_string(Record *record) {
    const char *text = record->at, *end = memchr(text, '\0', (size_t)(record->end - text));
    if (end) record->at += min_of(round_up(end + 1 - text, 8), record->end - text);
    return end ? text : NULL;
}

// Prints the conversion that starts at `format`, and returns its length; 0 if it is malformed.
static size_t convert(Record *record, const char *format) {
    size_t flags = 1 + strspn(format + 1, "#0- +.123456789"), sizes = strspn(format + flags, "hlz");
    char kind = format[flags + sizes], conversion[LONGEST_CONVERSION];
    if (flags + sizes + 2 > sizeof conversion || sizes > 2 || !kind || !strchr("diouxXcfFeEgGaAsp", kind) ||
        record->end - record->at < 8)
        return 0;
    bool is_integer = strchr("diouxX", kind), is_long = sizes && format[flags] != 'h';
    snprintf(conversion, sizeof conversion, "%.*s%s%c", (int)(flags + (is_integer && !is_long ? sizes : 0)),
             format, is_integer && is_long ? "l" : "", kind);
    if (kind == 's') {
        const char *text = take_string(record);
        fprintf(record->out, conversion, text ? text : "");
        return flags + sizes + 1;
    }
    uint64_t value;
    memcpy(&value, record->at, sizeof value);
    record->at += sizeof value;
    if (kind == 'p')
        fprintf(record->out, conversion, (void *)(uintptr_t)value);
    else if (is_integer && is_long)
        fprintf(record->out, conversion, (long)value);
    else if (is_integer || kind == 'c')
        fprintf(record->out, conversion, (int)value);
    else
        fprintf(record->out, conversion, emu_decode(TYPE_F64, value));
    return flags + sizes + 1;
}

static void print_record(Record record) {
    for (const char *format = take_string(&record); format && *format;) {
        size_t length = *format == '%' ? convert(&record, format) : 0;
        if (!length) fputc(*format, record.out), length = 1 + (format[0] == '%' && format[1] == '%');
        format += length;
    }
}

// A fault stops threads that have reserved a record and not finished it. Their bytes are passed over.
void amd_print_records(const Kernel *kernel) {
    Region *buffer = emu_find_region(kernel->print_buffer);
    if (!buffer) return;
    uint32_t used, control;
    memcpy(&used, buffer->data, sizeof used);
    size_t end = HEADER_BYTES + (size_t)min_of(used, CAPACITY);
    for (size_t at = HEADER_BYTES, bytes; at + sizeof control <= end; at += bytes) {
        memcpy(&control, buffer->data + at, sizeof control);
        bytes = control >> 2;
        if (!buffer->defined[at] || bytes <= sizeof control || bytes > end - at) {
            bytes = sizeof control;
        } else if (!memchr(buffer->defined + at, 0, bytes)) {
            const char *start = (const char *)buffer->data + at;
            print_record(
                (Record){start + sizeof control, start + bytes, control & TO_ERRORS ? stderr : stdout});
        }
    }
    empty_buffer(buffer, end - HEADER_BYTES);
}
