// Launches ramp.tile and prints some of the result. An application would get its device memory from CUDA, HIP
// or a framework. This one asks the CUDA driver directly, so that it builds with no toolkit.
#include "ramp.h"

#include <dlfcn.h>
#include <stdio.h>

enum { N = 1000 };

static int fail(const char *why) {
    fprintf(stderr, "ramp: %s\n", why);
    return 1;
}

int main(void) {
    int status = ramp_load();
    if (status) return fail(ramp_error(status));
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*allocate)(void **, size_t) = dlsym(driver, "cuMemAlloc_v2");
    int (*download)(void *, void *, size_t) = dlsym(driver, "cuMemcpyDtoH_v2");

    float y[N];
    ramp_args args = {.step = 0.5F, .N = N};
    if (allocate(&args.Y, sizeof y)) return fail("cannot allocate");
    status = ramp_launch(NULL, &args);
    if (status) return fail(ramp_error(status));
    if (download(y, args.Y, sizeof y)) return fail("cannot copy the result");
    printf("%g %g ... %g\n", y[0], y[1], y[N - 1]);
    return 0;
}
