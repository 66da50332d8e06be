// The idle driver, but what is copied back from it is the next bytes of the file that PLANTED names.
#define cuMemcpyDtoH_v2 copy_nothing_back // NOLINT(readability-identifier-naming)
#include "../launcher/idle_driver.c"      // NOLINT(bugprone-suspicious-include)
#undef cuMemcpyDtoH_v2

#include <stdio.h>

int cuMemcpyDtoH_v2(void *to, unsigned long long from, size_t bytes) {
    static FILE *planted;
    const char *path = getenv("PLANTED");
    (void)from;
    if (!planted && path) planted = fopen(path, "rb");
    return !planted || fread(to, 1, bytes, planted) != bytes;
}
