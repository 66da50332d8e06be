// The backends, and the targets that they offer.
#include "heddle/backend.h"
#include "lower.h"

#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <string.h>

static const Backend *const backends[] = {&nvptx_backend, &amdgpu_backend};

int target_count(void) {
    int count = 0;
    for (int b = 0; b < COUNT_OF(backends); b++) count += backends[b]->target_count;
    return count;
}

const Target *target_at(int i) {
    for (int b = 0; b < COUNT_OF(backends); i -= backends[b++]->target_count)
        if (i < backends[b]->target_count) return &backends[b]->targets[i];
    return NULL;
}

const Target *target_find(const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < target_count(); i++) {
        const Target *target = target_at(i);
        if (strncmp(target->name, name, length) != 0) continue;
        const char *rest = target->name + length;
        if (!*rest || (target->vendor == VENDOR_NVIDIA && !strcmp(rest, "a"))) return target;
    }
    return NULL;
}

const Backend *backend_of(const Target *target) {
    for (int b = 0; b < COUNT_OF(backends); b++)
        if (backends[b]->targets[0].vendor == target->vendor) return backends[b];
    internal_error("no backend offers %s", target->name);
}

static void on_fatal_error(const char *reason) {
    internal_error("LLVM: %s", reason);
}

static void initialize_each(void) {
    LLVMInstallFatalErrorHandler(on_fatal_error);
    for (int b = 0; b < COUNT_OF(backends); b++) backends[b]->initialize();
}

// Initializes all backends at once, since LLVM's registry and options must not change while a thread
// compiles.
void initialize_backends(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_each);
}
