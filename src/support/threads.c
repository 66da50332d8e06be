// Runs work on threads with large stacks.
#include "heddle/system.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { STACK_BYTES = 256 << 20, MAX_THREADS = 16 };

typedef struct {
    void (*work)(void *state, int i);
    void *state;
    int count;
    atomic_int next;
} Queue;

static void *drain(void *opaque) {
    Queue *queue = opaque;
    for (int i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) queue->work(queue->state, i);
    return NULL;
}

static int processor_count(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

void run_in_parallel(int count, void (*work)(void *state, int i), void *state) {
    Queue queue = {work, state, count, 0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t threads[MAX_THREADS];
    int started = 0, wanted = (int)min_of(min_of(count, processor_count()), MAX_THREADS);
    while (started < wanted && pthread_create(&threads[started], &attributes, drain, &queue) == 0) started++;
    pthread_attr_destroy(&attributes);
    if (!started) drain(&queue); // Under a tight limit on address space, the caller's stack has to do.
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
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
