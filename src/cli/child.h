// Runs work in a child process. A driver is tied to one GPU for the life of a process, refuses all calls
// after a kernel's fault, and cannot stop a kernel that hangs. A command that must survive any of these forks
// first.
#ifndef HEDDLE_CLI_CHILD_H
#define HEDDLE_CLI_CHILD_H

#include "commands.h"

#include <sys/types.h>

typedef struct Child {
    pid_t pid;
    int messages; // an in-memory file that is the child's standard error
    void *answer; // zeroed memory that both processes see, however the child ends
    size_t answer_bytes;
} Child;

typedef enum { CHILD_SUCCEEDED, CHILD_FAILED, CHILD_OUT_OF_TIME } ChildEnd;

// The child's work gets a fresh build, and leaves its last diagnostics there. It may set an `alarm` as a
// timeout.
typedef bool ChildWork(Build *build, const void *state, void *answer);

// What the child writes to standard output, as a kernel's `print` does, is dropped.
Child child_start(const Options *options, ChildWork *work, const void *state, size_t answer_bytes);
// Waits for the child, copies out its answer, and prints its messages, unless it ran out of time or an
// earlier child had the same. Wrong usage in the child ends this process too.
ChildEnd child_finish(const Child *child, void *answer);
// Ends the process with the status of an internal error if any child has had one. A sweep calls it last.
void exit_if_a_child_crashed(void);

#endif
