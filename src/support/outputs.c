// Writes outputs whole or not at all. Each goes to a temporary file beside its place, and only when all are
// complete are they renamed. Interrupts are held off meanwhile, so no temporary file outlives the process.
#include "signals.h"

#include "heddle/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *place;     // the path, with symbolic links followed
    const char *temporary; // NULL for a device or pipe, which cannot be replaced and is written directly
} Staged;

static bool write_all(int file, Text contents) {
    for (size_t done = 0; done < contents.length;) {
        ssize_t step = write(file, contents.data + done, contents.length - done);
        if (step < 0 && errno != EINTR) return false;
        done += step > 0 ? (size_t)step : 0;
    }
    return true;
}

// These return false with errno set.
static bool write_and_close(int file, Text contents) {
    if (file < 0) return false;
    int cause = write_all(file, contents) ? 0 : errno;
    if (close(file) != 0 && !cause) cause = errno;
    errno = cause;
    return !cause;
}

static bool is_standard_output(const OutputFile *output) {
    return strcmp(output->path, "-") == 0 || strcmp(output->path, "/dev/stdout") == 0;
}

static bool is_stream(const OutputFile *output) {
    struct stat status;
    return is_standard_output(output) || (stat(output->path, &status) == 0 && !S_ISREG(status.st_mode));
}

static bool write_stream(const OutputFile *output) {
    if (is_standard_output(output)) return fflush(stdout) == 0 && write_all(STDOUT_FILENO, output->contents);
    return write_and_close(open(output->path, O_WRONLY | O_CLOEXEC), output->contents);
}

static bool stage(Arena *arena, const OutputFile *output, Staged *staged) {
    char *real = realpath(output->path, NULL);
    staged->place = real ? arena_printf(arena, "%s", real) : output->path;
    free(real);
    const char *slash = strrchr(staged->place, '/');
    int folder_length = slash ? (int)(slash + 1 - staged->place) : 0;
    for (int attempt = 0;; attempt++) {
        const char *path =
            arena_printf(arena, "%.*s.heddle-%d-%d", folder_length, staged->place, getpid(), attempt);
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file < 0 && errno == EEXIST) continue;
        if (file >= 0) staged->temporary = path;
        return write_and_close(file, output->contents);
    }
}

static bool report_failure(Context *cx, const OutputFile *output) {
    if (is_standard_output(output))
        diag_error(cx, (Loc){0}, "cannot write to standard output: %s", strerror(errno));
    else
        diag_error(cx, (Loc){0}, "cannot write '%s': %s", output->path, strerror(errno));
    return false;
}

bool outputs_write(Context *cx, const OutputFiles *files) {
    // Streams go first: writing to one may block for ever, so it has to stay open to interrupts.
    VEC_EACH(output, files) {
        if (is_stream(output) && !write_stream(output)) return report_failure(cx, output);
    }
    sigset_t before = hold_interrupts();
    Staged *staged = NEW_ARRAY(&cx->arena, Staged, files->count);
    bool ok = true;
    for (int i = 0; ok && i < files->count; i++)
        if (!is_stream(&files->items[i]) && !stage(&cx->arena, &files->items[i], &staged[i]))
            ok = report_failure(cx, &files->items[i]);
    ok = ok && !interrupt_is_pending();
    for (int i = 0; i < files->count; i++) {
        if (!staged[i].temporary) continue;
        if (ok && rename(staged[i].temporary, staged[i].place) != 0)
            ok = report_failure(cx, &files->items[i]);
        if (!ok) unlink(staged[i].temporary);
    }
    // Once the outputs are in place the work is done, and an interrupt must not claim otherwise.
    if (!ok) pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && S_ISREG(x.st_mode) && x.st_dev == y.st_dev &&
           x.st_ino == y.st_ino;
}

bool make_folders(Context *cx, const char *path) {
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        const char *folder = arena_strndup(&cx->arena, path, (size_t)(end - path));
        struct stat status;
        if (stat(folder, &status) == 0 && S_ISDIR(status.st_mode)) continue;
        if (mkdir(folder, 0777) == 0) continue;
        int cause = errno;
        if (stat(folder, &status) == 0 && S_ISDIR(status.st_mode)) continue; // Another process made it.
        diag_error(cx, (Loc){0}, "cannot make the folder '%s': %s", folder, strerror(cause));
        return false;
    }
    return true;
}
