// What the library's files share: a compiled kernel, and how a call fails.
#ifndef HEDDLE_LIBRARY_KERNEL_H
#define HEDDLE_LIBRARY_KERNEL_H

#include "heddle.h"
#include "heddle/build.h"
#include "heddle/host.h"

#include <pthread.h>

// One compile, with all that it owns.
typedef struct Job {
    const HeddleSource *source;
    Source text;
    Options options;
    Build build;
} Job;

enum { TERM_CACHE_SLOTS = 64 };

// The values of a plan's terms in recent launches, by their sizes and strides.
typedef struct TermCache {
    pthread_mutex_t lock;
    VEC(int)
    fixed_inputs, moving; // the terms that are sizes and strides; all that follow addresses or scalars
    uint64_t *slots[TERM_CACHE_SLOTS];
} TermCache;

struct HeddleKernel {
    Arena arena;
    HeddlePlace place;
    Plan *plan;        // in restored code, its kernel has only a name and parameters
    bool *filled;      // for each parameter: every launch stores all of its elements
    HostImage *images; // for each entry
    Job *job;          // holds the IR, for the reference

    int declared_count; // the parameters before the sizes
    void *parameters;   // as arguments.h wants them
    void *loadable;     // as runtime.h wants it
    TermCache cache;
};

// A launch whose arguments have passed the checks.
typedef struct Call {
    HeddleKernel *kernel;
    PlanArgument *arguments;
    uint64_t *terms;
} Call;

// ---- calls.c

// Sets the thread's messages, and returns the status.
HeddleStatus fail(HeddleStatus status, const char *format, ...) PRINTF_LIKE(2, 3);
// Runs the work on a large stack, and survives its failures. What it writes to `messages` becomes the
// thread's.
HeddleStatus attempt(HeddleStatus (*work)(void *state, FILE *messages), void *state);
void hand_over(Text text, HeddleBytes *out);
uint64_t build_identity(void); // of this library

// ---- The rest

void free_job(Job *job);
bool stores_every_element(const Kernel *kernel, int param);
void print_description(Text *out, const Build *build, const HeddleSource *source);

Text save_kernel(Arena *arena, const HeddleKernel *kernel);
HeddleKernel *restore_kernel(const char *data, size_t length); // NULL if it is damaged or another build's
HeddleKernel *new_kernel(void);
void prepare_kernel(HeddleKernel *kernel); // fills in what launches need

void term_cache_prepare(Arena *arena, TermCache *cache, const Plan *plan);
// Does what `plan_evaluate` does, but works out again only what has changed since a like launch.
void term_cache_evaluate(TermCache *cache, const Plan *plan, const PlanArgument *arguments,
                         uint64_t workspace, uint64_t *terms);
void term_cache_free(TermCache *cache);

void *gpu_prepare(HeddleKernel *kernel);
void gpu_free(void *loadable);
HeddleStatus gpu_launch(const Call *call, const HeddleLaunch *launch);
void *gpu_become_emulator(HeddleKernel *kernel); // in a child process; returns the driver, or NULL
HeddleStatus emulate(const Call *call, const HeddleArgument *given, int32_t max_units);

#endif
