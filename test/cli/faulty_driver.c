// The idle driver, but a launch of three blocks faults, one of five hangs, and a process's first launch, if
// it has four, spoils the first float of its output.
#define cuCtxSynchronize idle_synchronize
#define cuMemcpyDtoH_v2 idle_download
#include "../launcher/idle_driver.c"
#undef cuCtxSynchronize
#undef cuMemcpyDtoH_v2

#include <unistd.h>

enum { FAULTS = 3, SPOILS = 4, HANGS = 5, ILLEGAL_ADDRESS = 700 };

int cuCtxSynchronize(void) {
    while (last_blocks == HANGS) pause();
    return last_blocks == FAULTS ? ILLEGAL_ADDRESS : 0;
}

int cuMemcpyDtoH_v2(float *to) {
    static int downloads;
    if (!downloads++ && last_blocks == SPOILS) *to += 100;
    return 0;
}
