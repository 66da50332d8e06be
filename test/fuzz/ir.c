// Fuzzes the IR reader. Whatever it accepts must print as text that reads back and prints the same, and so
// must a clone of it.
#include "heddle/ir.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *printed(Context *cx, const Kernel *kernel) {
    Text text = {.arena = &cx->arena};
    ir_print(&text, kernel);
    return text_string(&text);
}

static void check_round_trip(Context *cx, const Kernel *kernel) {
    const char *text = printed(cx, kernel);
    const Source source = {"printed.ir", text, strlen(text)};
    Kernels again = {0};
    if (ir_read(cx, &source, &again) && again.count == 1 &&
        strcmp(text, printed(cx, kernel_clone(cx, again.items[0]))) == 0)
        return;
    diag_flush(cx, stderr, (DiagStyle){0});
    fprintf(stderr, "this does not round-trip:\n%s", text);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Context cx = {0};
    const Source source = {"input.ir", arena_strndup(&cx.arena, (const char *)data, size), size};
    Kernels kernels = {0};
    if (ir_read(&cx, &source, &kernels))
        VEC_EACH(kernel, &kernels) check_round_trip(&cx, *kernel);
    context_free(&cx);
    return 0;
}
