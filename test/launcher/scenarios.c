// Uses the launcher of kernels.tile as an application would. It is both C99 and C++.
// usage: scenarios cuda|hip|none SCENARIO. It prints what a test needs to see, and exits 1 if anything is
// wrong.
#include "kernels.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                       \
    do {                                                        \
        if (condition) break;                                   \
        fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
        exit(1);                                                \
    } while (0)

// ---- The driver, whose functions here all take a few words

static int is_hip;
static void *library;

typedef int (*Function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static void call(const char *cuda, const char *hip, uintptr_t a, uintptr_t b, uintptr_t c) {
    Function function;
    void *symbol = dlsym(library, is_hip ? hip : cuda);
    EXPECT(symbol);
    memcpy(&function, &symbol, sizeof symbol);
    EXPECT(function(a, b, c, 0) == 0);
}
#define CALL(cuda, hip, a, b, c) call(cuda, hip, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

static void *allocate(size_t bytes) {
    void *address;
    CALL("cuMemAlloc_v2", "hipMalloc", &address, bytes, 0);
    return address;
}

static void *upload(const void *data, size_t bytes) {
    void *address = allocate(bytes);
    CALL("cuMemcpyHtoD_v2", "hipMemcpyHtoD", address, data, bytes);
    return address;
}

static void download(void *data, const void *address, size_t bytes) {
    CALL("cuCtxSynchronize", "hipDeviceSynchronize", 0, 0, 0);
    CALL("cuMemcpyDtoH_v2", "hipMemcpyDtoH", data, address, bytes);
}

static void *new_stream(void) {
    void *stream;
    CALL("cuStreamCreate", "hipStreamCreateWithFlags", &stream, 1, 0);
    return stream;
}

// ---- Scenarios

// Scales a view whose rows are narrower than its buffer's, which starts `skip` elements in.
static const char *scale_view(void *stream, int skip, int stride, float by) {
    enum { M = 11, N = 70, ROOM = 1000 };
    float x[ROOM], y[ROOM];
    for (int i = 0; i < ROOM; i++) x[i] = (float)i, y[i] = -1;
    float *X = (float *)upload(x, sizeof x), *Y = (float *)upload(y, sizeof y);
    scale_args args = {X + skip, {stride}, by, Y + skip, {stride}, M, N, NULL, 0};
    EXPECT(scale_workspace(&args) == 0);
    EXPECT(scale_launch(stream, &args) == 0);
    download(y, Y, sizeof y);
    for (int i = 0; i < ROOM; i++) {
        int inside = i >= skip && (i - skip) / stride < M && (i - skip) % stride < N;
        EXPECT(y[i] == (inside ? x[i] * by : -1));
    }
    return scale_entry(&args);
}

static void views(void) {
    puts(scale_view(NULL, 0, 80, 2));
    puts(scale_view(NULL, 1, 80, 3));
    puts(scale_view(new_stream(), 0, 71, 0.5F));
}

static void *scale_on_own_stream(void *number) {
    EXPECT(scale_load() == 0); // which also gives a new thread its context
    scale_view(new_stream(), 0, 80, (float)(uintptr_t)number);
    return NULL;
}

static void threads(void) {
    pthread_t all[6];
    for (uintptr_t i = 0; i < 6; i++)
        EXPECT(!pthread_create(&all[i], NULL, scale_on_own_stream, (void *)(i + 1)));
    for (int i = 0; i < 6; i++) EXPECT(!pthread_join(all[i], NULL));
}

// Multiplies matrices of ones.
static void multiply(int M, int K, int N, int skip, int max_units) {
    static uint16_t ones[200 * 200];
    static float c[200 * 200];
    for (int i = 0; i < 200 * 200; i++) ones[i] = 0x3c00, c[i] = -1;
    const uint16_t *A = K ? (uint16_t *)upload(ones, sizeof ones) + skip : NULL;
    gemm_args args = {A, A, upload(c, sizeof c), M, K, N, NULL, max_units};
    EXPECT(gemm_launch(NULL, &args) == 0);
    download(c, args.C, sizeof c);
    for (int i = 0; i < 200 * 200; i++) EXPECT(c[i] == (i < M * N ? (float)K : -1));
    puts(gemm_entry(&args));
}

static void products(void) {
    multiply(130, 72, 136, 0, 0);
    multiply(130, 72, 136, 0, 2);
    multiply(70, 72, 64, 1, 0);
    multiply(70, 33, 64, 0, 0);
    multiply(70, 0, 64, 0, 0);
    multiply(0, 64, 64, 0, 0);
}

// Captures a launch with several grids, and replays it on new data with the workspace as the last replay left
// it.
static void graph(void) {
    enum { N = 1000 };
    int32_t x[N] = {0}, y[N + 1];
    mirror_args args = {allocate(sizeof x), allocate(sizeof y), N, NULL, 2};
    EXPECT(mirror_workspace(&args) >= sizeof x);
    EXPECT(strstr(mirror_error(mirror_launch(NULL, &args)), "workspace is a null pointer"));
    args.workspace = allocate(mirror_workspace(&args));

    void *stream = new_stream(), *captured, *executable;
    CALL("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0, 0);
    EXPECT(mirror_launch(stream, &args) == 0);
    CALL("cuStreamEndCapture", "hipStreamEndCapture", stream, &captured, 0);
    CALL("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &executable, captured, 0);
    for (int replay = 0; replay < 3; replay++) {
        for (int i = 0; i < N; i++) x[i] = i + replay;
        CALL("cuMemcpyHtoD_v2", "hipMemcpyHtoD", args.X, x, sizeof x);
        CALL("cuGraphLaunch", "hipGraphLaunch", executable, stream, 0);
        download(y, args.Y, sizeof y);
        for (int i = 0; i <= N; i++) EXPECT(y[i] == (i < N ? 2 * x[N - 1 - i] : 0));
    }
}

// Each device gets the code that fits it, and going back finds the first's still loaded.
static void devices(void) {
    for (int turn = 1; turn <= 3; turn++) {
        void *context = NULL;
        if (!is_hip) CALL("cuDevicePrimaryCtxRetain", "", &context, turn % 2, 0);
        CALL("cuCtxSetCurrent", "hipSetDevice", is_hip ? (uintptr_t)(turn % 2) : (uintptr_t)context, 0, 0);
        scale_view(new_stream(), 0, 80, 2);
        multiply(70, 72, 64, 0, 0);
    }
}

static void contexts(void) {
    for (int turn = 0; turn < 2; turn++) {
        void *context;
        CALL("cuCtxCreate_v2", "", &context, 0, 0);
        scale_view(NULL, 0, 80, 2);
        CALL("cuCtxDestroy_v2", "", context, 0, 0);
    }
}

// The first launch, which loads the code, is under capture. The last breaks the kernel's assertion.
static void cooperative(void) {
    enum { N = 40 };
    int32_t x[N] = {5}, y[N];
    checked_args args = {upload(x, sizeof x), allocate(sizeof y), N, NULL, 0};
    args.workspace = allocate(checked_workspace(&args));
    void *stream = new_stream(), *captured;
    size_t nodes = 0;
    CALL("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0, 0);
    puts(checked_error(checked_launch(stream, &args)));
    CALL("cuStreamEndCapture", "hipStreamEndCapture", stream, &captured, 0);
    CALL("cuGraphGetNodes", "hipGraphGetNodes", captured, NULL, &nodes);
    printf("%d nodes\n", (int)nodes);

    EXPECT(checked_launch(stream, &args) == 0);
    download(y, args.Y, sizeof y);
    EXPECT(y[0] == 1 && y[N - 1] == 6);
    x[3] = -1;
    args.X = upload(x, sizeof x);
    puts(checked_error(checked_launch(stream, &args)));
}

// The last is right, so it fails only for want of a GPU.
static void refusals(void) {
    char *somewhere = (char *)256;
    const scale_args good = {somewhere, {8}, 1, somewhere, {8}, 0, 8, NULL, 0};
    scale_args args[9] = {good, good, good, good, good, good, good, good, good};
    args[0].by = 1e-9F;
    args[1].N = -1;
    args[2].Y_strides[0] = -8;
    args[3].X = somewhere + 2;
    args[4].Y = NULL, args[4].M = 1;
    args[5].M = args[5].N = INT32_MAX;
    args[6].M = 1, args[6].Y = somewhere + 28;
    args[7].M = 2, args[7].Y = somewhere + 64, args[7].Y_strides[0] = 7;
    EXPECT(!scale_entry(&args[0]) && scale_entry(&good));
    puts(scale_error(scale_launch(NULL, NULL)));
    for (int i = 0; i < 9; i++) puts(scale_error(scale_launch(NULL, &args[i])));
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"views", views},     {"threads", threads},   {"products", products},       {"graph", graph},
        {"devices", devices}, {"contexts", contexts}, {"cooperative", cooperative}, {"refusals", refusals}};
    EXPECT(count == 3);
    is_hip = strcmp(words[1], "hip") == 0;
    if (strcmp(words[1], "none") != 0) {
        EXPECT(gemm_load() == 0);
        library = dlopen(is_hip ? "libamdhip64.so" : "libcuda.so.1", RTLD_NOW);
    }
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(words[2], scenarios[i].name) != 0) continue;
        scenarios[i].run();
        return 0;
    }
    return 1;
}
