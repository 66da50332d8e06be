// Finds and runs other programs. Their inputs and outputs are anonymous files in memory, which they open as
// /dev/fd/N. Those paths never vary, so a tool that records one still gives the same bytes every time.
#include "heddle/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// The tool's descriptors. Ours lie above them all, so that handing one over cannot close another.
enum { MESSAGES = 2, OUTPUT = 3, FIRST_INPUT = 4, MAX_DESCRIPTORS = 64 };
enum { LINES_SHOWN = 5, LINE_BYTES_SHOWN = 300 };

static const char *program_in(Arena *arena, const char *folder, int length, const char *name) {
    const char *path = arena_printf(arena, "%.*s/%s", length ? length : 1, length ? folder : ".", name);
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? path : NULL;
}

static const char *chosen_program(const Tool *tool) {
    const char *chosen = tool->variable ? getenv(tool->variable) : NULL;
    return chosen && *chosen ? chosen : NULL;
}

static const char *search(Arena *arena, const Tool *tool, const char *name) {
    const char *found = NULL;
    for (const char *at = getenv("PATH"); at && !found;) {
        const char *end = strchrnul(at, ':');
        found = program_in(arena, at, (int)(end - at), name);
        at = *end ? end + 1 : NULL;
    }
    for (const char *const *folder = tool->folders; *folder && !found; folder++)
        found = program_in(arena, *folder, (int)strlen(*folder), name);
    return found;
}

const char *tool_find(Arena *arena, const Tool *tool) {
    const char *found = chosen_program(tool);
    if (!found && tool->preferred_name) found = search(arena, tool, tool->preferred_name);
    return found ? found : search(arena, tool, tool->name);
}

const char *own_folder(Arena *arena) {
    Dl_info info;
    struct link_map *object = NULL; // The program's own has no name.
    bool in_library =
        dladdr1((void *)own_folder, &info, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name;
    char path[PATH_MAX];
    const char *slash =
        realpath(in_library ? object->l_name : "/proc/self/exe", path) ? strrchr(path, '/') : NULL;
    return slash ? arena_strndup(arena, path, (size_t)(slash - path)) : ".";
}

const char *emulator_folder(Arena *arena) {
    const char *own = own_folder(arena), *installed = arena_printf(arena, "%s/heddle/emu", own);
    return access(installed, F_OK) == 0 ? installed : arena_printf(arena, "%s/emu", own);
}

void command_add(Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    VEC_PUSH(&command->cx->arena, &command->words, arena_vprintf(&command->cx->arena, format, arguments));
    va_end(arguments);
}

const char *command_input(Command *command, Text contents) {
    int descriptor = FIRST_INPUT + command->inputs.count;
    if (descriptor == MAX_DESCRIPTORS) internal_error("too many inputs for %s", command->tool->name);
    VEC_PUSH(&command->cx->arena, &command->inputs, contents);
    return arena_printf(&command->cx->arena, "/dev/fd/%d", descriptor);
}

const char *command_output(void) {
    _Static_assert(OUTPUT == 3, "the path names the descriptor");
    return "/dev/fd/3";
}

// Returns a descriptor, or -1 with errno set.
static int memory_file(Text contents) {
    int low = memfd_create("heddle", MFD_CLOEXEC);
    if (low < 0) return -1;
    size_t done = 0;
    for (ssize_t step = 0; step >= 0 && done < contents.length; done += step > 0 ? (size_t)step : 0)
        step = pwrite(low, contents.data + done, contents.length - done, (off_t)done);
    int file = done == contents.length ? fcntl(low, F_DUPFD_CLOEXEC, MAX_DESCRIPTORS) : -1;
    int cause = errno;
    close(low);
    errno = cause;
    return file;
}

static Text contents_of(Arena *arena, int file) {
    Text text = {.arena = arena};
    char block[1 << 14];
    for (ssize_t got; (got = pread(file, block, sizeof block, (off_t)text.length)) > 0;)
        text_append(&text, block, (size_t)got);
    return text;
}

// An assembler spends a tenth of its time on the first touch of its heap, page by page. So glibc is asked for
// large steps and huge pages, unless the user has set its tunables.
static char *const *tool_environment(Arena *arena) {
    static const char tunables[] = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864:"
                                   "glibc.malloc.mmap_threshold=33554432";
    if (getenv("GLIBC_TUNABLES")) return environ;
    VEC(const char *) variables = {0};
    for (char **variable = environ; *variable; variable++) VEC_PUSH(arena, &variables, *variable);
    VEC_PUSH(arena, &variables, tunables);
    VEC_PUSH(arena, &variables, NULL);
    return (char *const *)variables.items;
}

// Returns 0 with the status from waitpid, or an errno.
static int spawn_and_wait(const Command *command, const char *program, const int *files, int end,
                          int *status) {
    const char **words = NEW_ARRAY(&command->cx->arena, const char *, command->words.count + 2);
    words[0] = program;
    for (int i = 0; i < command->words.count; i++) words[i + 1] = command->words.items[i];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, files[command->writes_to_standard_output ? OUTPUT : MESSAGES],
                                     STDOUT_FILENO);
    for (int i = MESSAGES; i < end; i++) posix_spawn_file_actions_adddup2(&actions, files[i], i);
    pid_t child;
    int cause = posix_spawnp(&child, program, &actions, NULL, (char *const *)words,
                             tool_environment(&command->cx->arena));
    posix_spawn_file_actions_destroy(&actions);
    while (!cause && waitpid(child, status, 0) < 0) cause = errno == EINTR ? 0 : errno;
    return cause;
}

bool command_run(Command *command, CommandResult *result) {
    Context *cx = command->cx;
    const Tool *tool = command->tool;
    const char *program = tool_find(&cx->arena, tool);
    if (!program) {
        diag_error(cx, (Loc){0}, "cannot find '%s'; %s", tool->name, tool->advice);
        return false;
    }
    int files[MAX_DESCRIPTORS], end = MESSAGES, cause = 0, status = 0;
    while (!cause && end < FIRST_INPUT + command->inputs.count) {
        files[end] = memory_file(end < FIRST_INPUT ? (Text){0} : command->inputs.items[end - FIRST_INPUT]);
        cause = files[end] < 0 ? errno : 0;
        end += !cause;
    }
    if (!cause) cause = spawn_and_wait(command, program, files, end, &status);
    if (!cause)
        *result = (CommandResult){WEXITSTATUS(status), contents_of(&cx->arena, files[OUTPUT]),
                                  contents_of(&cx->arena, files[MESSAGES])};
    for (int i = MESSAGES; i < end; i++) close(files[i]);

    const char *which =
        chosen_program(tool) ? arena_printf(&cx->arena, "%s=%s", tool->variable, program) : program;
    if (cause)
        diag_error(cx, (Loc){0}, "cannot run %s (%s): %s", tool->name, which, strerror(cause));
    else if (WIFSIGNALED(status))
        diag_error(cx, (Loc){0}, "%s (%s) crashed: %s", tool->name, which, strsignal(WTERMSIG(status)));
    else if (!result->status && !result->output.length)
        diag_error(cx, (Loc){0}, "%s (%s) reported success but wrote nothing", tool->name, which);
    else
        return true;
    return false;
}

void report_tool_messages(Context *cx, const Tool *tool, const CommandResult *result) {
    const char *at = text_string(&result->messages);
    for (int shown = 0; shown < LINES_SHOWN && *(at += strspn(at, "\r\n")); shown++) {
        size_t length = strcspn(at, "\r\n");
        diag_note(cx, (Loc){0}, "%s says: %.*s", tool->name, (int)min_of((int64_t)length, LINE_BYTES_SHOWN),
                  at);
        at += length;
    }
}
