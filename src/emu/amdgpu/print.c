// HIP's buffered printf. A kernel appends records to a buffer that a hidden argument points at, and the host
// prints them when the kernel has ended:
//
//     buffer   u32 bytes used, u32 capacity, records
//     record   u32 its bytes << 2 | 1 if for standard error; the format, padded to 8 bytes; 8 bytes a value
#include "amdgpu.h"

#include <string.h>

enum { CAPACITY = 1 << 20, HEADER_BYTES = 8, TO_ERRORS = 1 };

static void empty_buffer(Region *buffer, size_t used) {
    memset(buffer->defined + HEADER_BYTES, 0, used);
    memcpy(buffer->data, (uint32_t[]){0, CAPACITY}, HEADER_BYTES);
}

uint64_t amd_new_print_buffer(Module *module) {
    Region *buffer = emu_new_variable(module, "", HEADER_BYTES + CAPACITY);
    if (!buffer) return 0;
    empty_buffer(buffer, CAPACITY);
    return buffer->base;
}

// What is left of a record.
typedef struct Record {
    const char *at, *end;
} Record;

static const char *take_string(void *state) {
    Record *record = state;
    const char *text = record->at, *end = memchr(text, '\0', (size_t)(record->end - text));
    if (end) record->at += min_of(round_up(end + 1 - text, 8), record->end - text);
    return end ? text : NULL;
}

static bool take_number(void *state, size_t bytes UNUSED, uint64_t *value) {
    Record *record = state;
    if (record->end - record->at < (ptrdiff_t)sizeof *value) return false;
    memcpy(value, record->at, sizeof *value);
    record->at += sizeof *value;
    return true;
}

static void print_record(FILE *out, Record record) {
    const char *format = take_string(&record);
    if (format) emu_print(out, format, (PrintArguments){take_number, take_string, &record});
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
            print_record(control & TO_ERRORS ? stderr : stdout,
                         (Record){start + sizeof control, start + bytes});
        }
    }
    empty_buffer(buffer, end - HEADER_BYTES);
}
