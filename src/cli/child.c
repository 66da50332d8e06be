#include "child.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool a_child_crashed;

static void require_system(bool succeeded) {
    if (succeeded) return;
    fprintf(stderr, "heddle: error: cannot run a second process: %s\n", strerror(errno));
    _exit(EXIT_FAULT);
}

Child child_start(const Options *options, ChildWork *work, const void *state, size_t answer_bytes) {
    Child child = {.messages = memfd_create("messages", MFD_CLOEXEC), .answer_bytes = answer_bytes};
    require_system(child.messages >= 0);
    child.answer = mmap(NULL, answer_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require_system(child.answer != MAP_FAILED);
    fflush(stdout);
    child.pid = fork();
    require_system(child.pid >= 0);
    if (child.pid) return child;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGALRM, SIG_DFL);
    require_system(dup2(child.messages, STDERR_FILENO) >= 0 && freopen("/dev/null", "w", stdout));
    Build build = {.options = options};
    _exit(build_exit_status(&build, work(&build, state, child.answer)));
}

// Prints a child's messages. An error that all of a sweep's children report is printed once.
static void print_messages(const Child *child) {
    static Arena arena;
    static Map printed;
    size_t length;
    const char *text = read_file(&arena, arena_printf(&arena, "/proc/self/fd/%d", child->messages), &length);
    if (!text || !length || map_get(&printed, text, length)) return;
    map_put(&arena, &printed, text, length, &printed);
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr); // A meter may be on this line.
    fwrite(text, 1, length, stderr);
}

static ChildEnd wait_for(const Child *child) {
    int status;
    require_system(waitpid(child->pid, &status, 0) >= 0);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) return CHILD_OUT_OF_TIME;
    print_messages(child);
    if (WIFSIGNALED(status))
        fprintf(stderr, "heddle: error: a second process was stopped: %s\n", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) == EXIT_USAGE)
        _exit(EXIT_USAGE);
    else if (WEXITSTATUS(status) == EXIT_INTERNAL)
        a_child_crashed = true;
    return status ? CHILD_FAILED : CHILD_SUCCEEDED;
}

ChildEnd child_finish(const Child *child, void *answer) {
    ChildEnd end = wait_for(child);
    memcpy(answer, child->answer, child->answer_bytes);
    munmap(child->answer, child->answer_bytes);
    close(child->messages);
    return end;
}

void exit_if_a_child_crashed(void) {
    fflush(stdout);
    if (a_child_crashed) _exit(EXIT_INTERNAL);
}
