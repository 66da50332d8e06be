// HIP's buffered printf. A kernel appends records to a buffer that a hidden argument points at, and the host
// prints them when the kernel has ended:
//
//     buffer   u32 bytes used, u32 capacity, records
//     record   u32 its bytes << 2 | flags; the format; 8 bytes a value, or a string padded to 8 bytes
//
// The format is the u64 hash under which the module lists it, or else inline like any string. HIP copies
// a record of that kind into a buffer that is 4 bytes too short.
#include "../core/machine.h"
#include "decoder.h"

#include <stdlib.h>
#include <string.h>

enum { CAPACITY = 1 << 20, HEADER_BYTES = 8, TO_ERRORS = 1, HASHED = 2 };

static void empty_buffer(Region *buffer, size_t used) {
    memset(buffer->defined + HEADER_BYTES, 0, used);
    memcpy(buffer->data, (uint32_t[]){0, CAPACITY}, HEADER_BYTES);
}

// The runtime reads these escapes, and leaves any other backslash as it is.
static const char *unescaped(Arena *arena, const char *text) {
    static const char letters[] = "abfnrv", meanings[] = "\a\b\f\n\r\v";
    char *plain = arena_printf(arena, "%s", text), *end = plain;
    while (*text) {
        const char *letter = text[0] == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        bool colon = strncmp(text, "\\72", 3) == 0;
        *end++ = (char)(letter ? meanings[letter - letters] : colon ? ':' : *text);
        text += letter ? 2 : colon ? 3 : 1;
    }
    *end = '\0';
    return plain;
}

// A node reads "0:0:HASH,FORMAT".
static void add_format(Decoder *d, Printer *printer, LLVMValueRef node) {
    LLVMValueRef string = NULL;
    unsigned length = 0;
    if (LLVMGetMDNodeNumOperands(node) == 1) LLVMGetMDNodeOperands(node, &string);
    const char *text = string ? LLVMGetMDString(string, &length) : NULL;
    if (length < 4 || strncmp(text, "0:0:", 4) != 0) refuse(d, "a printf format does not start with 0:0:");
    char *comma;
    uint64_t hash = strtoull(arena_strndup(&d->arena, text + 4, length - 4), &comma, 16);
    if (map_get(&printer->formats, &hash, sizeof hash))
        refuse(d, "two printf formats have one hash, so HIP would print neither");
    map_put(&d->module->arena, &printer->formats, &hash, sizeof hash,
            (void *)unescaped(&d->module->arena, comma + (*comma == ',')));
}

const Printer *decode_printer(Decoder *d) {
    static const char list[] = "llvm.printf.fmts";
    if (!LLVMGetNamedMetadata(d->ir, list, sizeof list - 1)) return NULL;
    Region *buffer = emu_new_variable(d->module, "", HEADER_BYTES + CAPACITY);
    if (!buffer) refuse(d, "there is no memory for printf's buffer");
    empty_buffer(buffer, CAPACITY);
    Printer *printer = NEW(&d->module->arena, Printer);
    printer->buffer = buffer->base;
    int count = (int)LLVMGetNamedMetadataNumOperands(d->ir, list);
    LLVMValueRef *nodes = NEW_ARRAY(&d->arena, LLVMValueRef, count);
    LLVMGetNamedMetadataOperands(d->ir, list, nodes);
    for (int i = 0; i < count; i++) add_format(d, printer, nodes[i]);
    return printer;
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

static void print_record(const Kernel *kernel, uint32_t control, Record record) {
    uint64_t hash = 0;
    if (control & HASHED) take_number(&record, sizeof hash, &hash);
    const char *format =
        control & HASHED ? map_get(&kernel->printer->formats, &hash, sizeof hash) : take_string(&record);
    if (format)
        emu_print(control & TO_ERRORS ? stderr : stdout, format,
                  (PrintArguments){take_number, take_string, &record});
}

static void report_overrun(Launch *launch) {
    fprintf(stderr,
            "heddle-emu: out of bounds in '%s': a printf record has its format inline, so HIP would overrun "
            "the host's heap\n",
            launch->kernel->name);
    launch->status = STATUS_OUT_OF_BOUNDS;
}

// A fault stops threads that have reserved a record and not finished it. Their bytes are passed over.
void amd_print_records(Launch *launch) {
    const Kernel *kernel = launch->kernel;
    Region *buffer = kernel->printer ? emu_find_region(kernel->printer->buffer) : NULL;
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
            print_record(kernel, control, (Record){start + sizeof control, start + bytes});
            if (!(control & HASHED) && launch->rules & RULE_HASHED_FORMATS && !launch->status)
                report_overrun(launch);
        }
    }
    empty_buffer(buffer, end - HEADER_BYTES);
}
