// What every call of the library shares: its messages, its guard, and the bytes that it returns.
#include "kernel.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

static pthread_key_t messages_key;

static void create_key(void) {
    pthread_key_create(&messages_key, free);
}

static pthread_key_t key(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return messages_key;
}

const char *heddle_messages(void) {
    const char *messages = pthread_getspecific(key());
    return messages ? messages : "";
}

const char *heddle_version(void) {
    return HEDDLE_VERSION;
}

HeddleStatus fail(HeddleStatus status, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) text = NULL;
    va_end(arguments);
    free(pthread_getspecific(key()));
    pthread_setspecific(key(), text);
    return status;
}

typedef struct {
    HeddleStatus (*work)(void *state, FILE *messages);
    void *state;
    FILE *messages;
    HeddleStatus status;
} Attempted;

static void work_once(void *opaque, int unused) {
    Attempted *attempted = opaque;
    (void)unused;
    attempted->status = attempted->work(attempted->state, attempted->messages);
}

static void work_on_large_stack(void *attempted) {
    run_in_parallel(1, work_once, attempted);
}

HeddleStatus attempt(HeddleStatus (*work)(void *state, FILE *messages), void *state) {
    char *text = NULL;
    size_t length;
    Attempted attempted = {work, state, .messages = open_memstream(&text, &length)};
    if (!attempted.messages) return fail(HEDDLE_COMPILE_FAILED, "heddle: error: out of memory");
    Failure failure;
    if (!run_guarded(work_on_large_stack, &attempted, &failure)) {
        fputs(failure.text, attempted.messages);
        attempted.status = failure.status == EXIT_USAGE      ? HEDDLE_WRONG_VALUE
                           : failure.status == EXIT_INTERNAL ? HEDDLE_INTERNAL_ERROR
                                                             : HEDDLE_COMPILE_FAILED;
    }
    fclose(attempted.messages);
    fail(attempted.status, "%s", text ? text : "");
    free(text);
    return attempted.status;
}

void hand_over(Text text, HeddleBytes *out) {
    char *copy = calloc(text.length + 1, 1);
    if (!copy) abandon(EXIT_FAULT, "heddle: error: out of memory\n");
    *out = (HeddleBytes){memcpy(copy, text_string(&text), text.length), text.length};
}

// Hashes the notes of the object that holds this code. The linker's build ID is among them.
static int hash_own_notes(struct dl_phdr_info *object, size_t bytes, void *identity) {
    uintptr_t own = (uintptr_t)hash_own_notes - object->dlpi_addr;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    bool is_own = false;
    (void)bytes;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < end; part++)
        is_own |= part->p_type == PT_LOAD && own - part->p_vaddr < part->p_memsz;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; is_own && part < end; part++)
        if (part->p_type == PT_NOTE)
            *(uint64_t *)identity +=
                hash_bytes((const void *)(object->dlpi_addr + part->p_vaddr), part->p_memsz);
    return is_own;
}

uint64_t build_identity(void) {
    uint64_t identity = 0;
    dl_iterate_phdr(hash_own_notes, &identity);
    return identity;
}
