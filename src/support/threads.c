// Runs work on threads with large stacks.
#include "heddle/system.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { STACK_BYTES = 256 << 20, MAX_THREADS = 16 };

typedef struct {
    void (*work)(void *state, int i);
    void *state;
    int count;
    bool guarded; // as the caller is
    atomic_int next;
    atomic_flag has_failed;
    Failure failure; // the first
} Queue;

static void take_work(void *opaque) {
    Queue *queue = opaque;
    for (int i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) queue->work(queue->state, i);
}

static void *drain(void *opaque) {
    Queue *queue = opaque;
    Failure failure;
    if (!queue->guarded)
        take_work(queue);
    else if (!run_guarded(take_work, queue, &failure) && !atomic_flag_test_and_set(&queue->has_failed))
        queue->failure = failure;
    return NULL;
}

// The program that holds the library may have set a locale, or a mode of rounding or of flushing subnormals.
static void *start_thread(void *queue) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    uselocale(plain);
    fesetenv(FE_DFL_ENV);
    drain(queue);
    uselocale(LC_GLOBAL_LOCALE);
    if (plain) freelocale(plain);
    return NULL;
}

static int processor_count(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

void run_in_parallel(int count, void (*work)(void *state, int i), void *state) {
    Queue queue = {work, state, count, .guarded = is_guarded()};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t threads[MAX_THREADS];
    int started = 0, wanted = (int)min_of(min_of(count, processor_count()), MAX_THREADS);
    while (started < wanted && pthread_create(&threads[started], &attributes, start_thread, &queue) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    if (!started) drain(&queue); // Under a tight limit on address space, the caller's stack has to do.
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    if (queue.failure.status) abandon(queue.failure.status, "%s", queue.failure.text);
}

typedef struct {
    void (*work)(void *state, int i);
    void *state;
    sigset_t signals; // that the caller had blocked
} Handover;

static void take_over(void *opaque, int i) {
    Handover *handover = opaque;
    pthread_sigmask(SIG_SETMASK, &handover->signals, NULL);
    handover->work(handover->state, i);
}

void run_on_large_stack(void (*work)(void *state, int i), void *state) {
    Handover handover = {.work = work, .state = state};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &handover.signals);
    run_in_parallel(1, take_over, &handover);
}
