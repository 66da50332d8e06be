// What happens on an interrupt or a crash.
#include "signals.h"

#include "heddle/system.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

sigset_t hold_interrupts(void) {
    sigset_t held, before;
    sigemptyset(&held);
    for (int i = 0; i < COUNT_OF(interrupts); i++) sigaddset(&held, interrupts[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}

bool interrupt_is_pending(void) {
    sigset_t pending;
    sigpending(&pending);
    for (int i = 0; i < COUNT_OF(interrupts); i++)
        if (sigismember(&pending, interrupts[i])) return true;
    return false;
}

// A handler may not use stdio.
static void say(const char *message) {
    while (write(STDERR_FILENO, message, strlen(message)) < 0 && errno == EINTR) continue;
}

static void on_interrupt(int number) {
    say("\nheddle: interrupted; no output was changed\n");
    raise(number);
}

static void on_crash(int number) {
    say(number == SIGABRT ? "heddle: internal error: aborted\n" : "heddle: internal error: crashed\n");
    say(PLEASE_REPORT);
    _exit(EXIT_INTERNAL);
}

// Leaves alone a signal that the parent ignores, or that a sanitizer handles.
static void handle(int number, void (*handler)(int)) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL) return;
    action = (struct sigaction){.sa_handler = handler, .sa_flags = SA_RESETHAND};
    sigaction(number, &action, NULL);
}

void handle_signals(void) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (int i = 0; i < COUNT_OF(interrupts); i++) handle(interrupts[i], on_interrupt);
    for (int i = 0; i < COUNT_OF(crashes); i++) handle(crashes[i], on_crash);
    signal(SIGCHLD, SIG_DFL); // If the parent left it ignored, a tool's status would be lost.
    signal(SIGXFSZ, SIG_IGN); // A limit on file sizes then fails a write, as a full disk does.
}
