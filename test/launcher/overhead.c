// Measures the host's time for one launch of the GEMM in kernels.tile, against the driver that does nothing.
#include "kernels.h"

#include <stdio.h>
#include <time.h>

enum { ROUNDS = 9, LAUNCHES = 200000 };

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

int main(void) {
    void *somewhere = (void *)256, *elsewhere = (void *)0x40000000;
    gemm_args args = {.A = somewhere, .B = somewhere, .C = elsewhere, .M = 4096, .K = 4096, .N = 4096};
    double least = 1e9, most = 0;
    int status = gemm_load();
    for (int round = 0; round < ROUNDS; round++) {
        double start = nanoseconds();
        for (int i = 0; i < LAUNCHES && !status; i++) status = gemm_launch(NULL, &args);
        double each = (nanoseconds() - start) / LAUNCHES;
        least = each < least ? each : least;
        most = each > most ? each : most;
    }
    if (status) return fprintf(stderr, "%s\n", gemm_error(status)), 1;
    printf("%s: %.0f to %.0f ns a launch, over %d rounds\n", gemm_entry(&args), least, most, ROUNDS);
    return 0;
}
