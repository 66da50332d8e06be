// A program that holds the library. Its first argument names a scenario, which must end without a word.
#include <heddle.h>

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(holds)                                                             \
    do {                                                                           \
        if (holds) break;                                                          \
        fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #holds, heddle_messages()); \
        exit(1);                                                                   \
    } while (0)
#define REFUSED(call, status, words) REQUIRE((call) == (status) && strstr(heddle_messages(), words))
#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { COUNT = 300, THREADS = 4 };

static const char program[] = "const TIMES = 1;\n"
                              "kernel scale(X: f32[N], by: f32, Y: out f32[N]) {\n"
                              "    grid i in tiles(N, 128) {\n"
                              "        assert(X[i] >= 0.0, \"an input is negative\");\n"
                              "        Y[i] = X[i] * by * TIMES;\n"
                              "    }\n"
                              "}\n";

static HeddleSource source_of(const char *text, const char *const *options) {
    return (HeddleSource){"scale.tile", text, strlen(text), options};
}

static HeddleKernel *compiled(HeddlePlace place, const char *const *options) {
    HeddleKernel *kernel;
    HeddleSource source = source_of(program, options);
    REQUIRE(heddle_compile(&source, place, &kernel) == HEDDLE_OK);
    return kernel;
}

static HeddleStatus scale(HeddleKernel *kernel, float *x, double by, float *y, int64_t count) {
    HeddleArgument arguments[] = {{"f32", .data = x, .rank = 1, .shape = &count},
                                  {"f64", .real = by},
                                  {"f32", .data = y, .rank = 1, .shape = &count}};
    return heddle_launch(kernel, arguments, 3, NULL);
}

static void require_factor(HeddleKernel *kernel, float factor) {
    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)i;
    for (int count = COUNT; count > COUNT - 3; count--) {
        memset(y, 0, sizeof y);
        REQUIRE(scale(kernel, x, 0.5, y, count) == HEDDLE_OK);
        for (int i = 0; i < COUNT; i++) REQUIRE(y[i] == (i < count ? x[i] * factor / 2 : 0));
    }
}

static void mistakes(void) {
    HeddleBytes out;
    HeddleSource source = source_of("kernel k() { nothing(); }", NULL);
    REFUSED(heddle_emit(&source, "ptx", &out), HEDDLE_COMPILE_FAILED, "scale.tile:1:14: error:");
    REQUIRE(!out.data);
    source.text = NULL;
    REFUSED(heddle_emit(&source, "ptx", &out), HEDDLE_COMPILE_FAILED, "cannot read");
    REFUSED(heddle_emit(NULL, "ptx", &out), HEDDLE_WRONG_VALUE, "no path");
    const char *const wrong[] = {"--help", "--version", "--list-targets", "--nonsense", "-tsm_1",
                                 "-ox.c",  "-D"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        source = source_of(program, OPTIONS(wrong[i]));
        REQUIRE(heddle_emit(&source, "ptx", &out) == HEDDLE_WRONG_VALUE && *heddle_messages());
    }
    source = source_of(program, NULL);
    REFUSED(heddle_emit(&source, "exe", &out), HEDDLE_WRONG_VALUE, "not 'exe'");
    REQUIRE(heddle_emit(&source, "ptx", &out) == HEDDLE_OK && !*heddle_messages());
    REQUIRE(strstr(out.data, ".entry scale") && strlen(out.data) == out.length);
    free(out.data);
}

static void faults(void) {
    for (HeddlePlace place = HEDDLE_ON_REFERENCE; place <= HEDDLE_ON_EMULATOR; place++) {
        HeddleKernel *kernel = compiled(place, NULL);
        float x[] = {1, -1}, y[2];
        REFUSED(scale(kernel, x, 1, y, 2), HEDDLE_RUN_FAILED, "an input is negative");
        REFUSED(scale(kernel, x, 1, x, 2), HEDDLE_WRONG_VALUE, "Y is written, but overlaps X");
        REFUSED(scale(kernel, NULL, 1, y, 2), HEDDLE_WRONG_VALUE, "X");
        REFUSED(scale(kernel, x, 1, y, -1), HEDDLE_WRONG_VALUE, "dimension 0 of X");
        REFUSED(heddle_launch(kernel, NULL, 0, NULL), HEDDLE_WRONG_TYPE, "takes 3 arguments");
        require_factor(kernel, 1);
        heddle_free(kernel);
    }
}

static void saving(void) {
    HeddleKernel *kernel = compiled(HEDDLE_ON_EMULATOR, OPTIONS("-DTIMES=3", "-tgfx942"));
    HeddleBytes saved;
    REQUIRE(heddle_save(kernel, &saved) == HEDDLE_OK);
    heddle_free(kernel);
    for (size_t at = 0; at < saved.length; at += saved.length / 40) {
        REFUSED(heddle_restore(saved.data, at, &kernel), HEDDLE_WRONG_VALUE, "damaged");
        saved.data[at] ^= 4;
        REFUSED(heddle_restore(saved.data, saved.length, &kernel), HEDDLE_WRONG_VALUE, "damaged");
        saved.data[at] ^= 4;
    }
    REQUIRE(heddle_restore(saved.data, saved.length, &kernel) == HEDDLE_OK);
    free(saved.data);
    require_factor(kernel, 3);
    heddle_free(kernel);
}

static void *compile_and_launch(void *shared) {
    static int next;
    int own = __atomic_add_fetch(&next, 1, __ATOMIC_RELAXED);
    char times[32];
    snprintf(times, sizeof times, "-DTIMES=%d", own);
    HeddleKernel *kernel = compiled(HEDDLE_ON_EMULATOR, OPTIONS(times, own % 2 ? "-tsm_80" : "-tgfx950"));
    require_factor(kernel, (float)own);
    heddle_free(kernel);
    for (int i = 0; i < 20; i++) require_factor(shared, 1);
    return NULL;
}

static void threads(void) {
    HeddleKernel *shared = compiled(HEDDLE_ON_REFERENCE, NULL);
    pthread_t all[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&all[i], NULL, compile_and_launch, shared);
    for (int i = 0; i < THREADS; i++) pthread_join(all[i], NULL);
    heddle_free(shared);
}

static void rounding(void) {
    float x = 3, y, nearest = 3 * 0.7F;
    fesetround(FE_UPWARD);
    HeddleKernel *kernel = compiled(HEDDLE_ON_REFERENCE, NULL);
    REQUIRE(scale(kernel, &x, 0.7F, &y, 1) == HEDDLE_OK && y == nearest && fegetround() == FE_UPWARD);
    heddle_free(kernel);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"mistakes", mistakes},
                     {"faults", faults},
                     {"saving", saving},
                     {"threads", threads},
                     {"rounding", rounding}};
    for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(scenarios[i].name, words[1])) scenarios[i].run(), puts("survived");
    return 0;
}
