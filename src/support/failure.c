// Abandons work that cannot go on: by ending the process, or by returning to whoever guards the thread.
#include "signals.h"

#include "heddle/support.h"

#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct Guard {
    jmp_buf resume;
    Failure *failure;
} Guard;

static _Thread_local Guard *guard;

bool is_guarded(void) {
    return guard;
}

bool run_guarded(void (*work)(void *state), void *state, Failure *failure) {
    Guard own = {.failure = failure}, *outer = guard;
    if (setjmp(own.resume)) {
        guard = outer;
        return false;
    }
    guard = &own;
    work(state);
    guard = outer;
    return true;
}

void abandon(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (guard)
        vsnprintf(guard->failure->text, sizeof guard->failure->text, format, arguments);
    else
        vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (!guard) (status == EXIT_USAGE ? _exit : exit)(status);
    guard->failure->status = status;
    longjmp(guard->resume, 1);
}

void internal_error(const char *format, ...) {
    char text[FAILURE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    abandon(EXIT_INTERNAL, "heddle: internal error: %s\n" PLEASE_REPORT, text);
}
