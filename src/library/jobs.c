// The library's compiles: to an output, to a description, or to a kernel that can be launched.
#include "kernel.h"

#include <stdlib.h>

typedef struct Request {
    Job *job;
    bool (*work)(struct Request *request);
    const char *kind; // of output, or NULL
    HeddlePlace place;
    HeddleBytes *bytes;
    HeddleKernel *kernel;
} Request;

// Copies all that the caller gave, since a kernel for the reference outlives it.
static void start(Job *job, const char *kind) {
    const HeddleSource *source = job->source;
    Arena *arena = &job->build.cx.arena;
    if (!source || !source->path) usage_error("the source has no path");
    VEC(char *) words = {0};
    VEC_PUSH(arena, &words, "heddle");
    VEC_PUSH(arena, &words, arena_printf(arena, "--emit=%s", kind ? kind : "json"));
    for (const char *const *word = source->options; word && *word; word++)
        VEC_PUSH(arena, &words, arena_printf(arena, "%s", *word));
    VEC_PUSH(arena, &words, "--");
    VEC_PUSH(arena, &words, arena_printf(arena, "%s", source->path));
    VEC_PUSH(arena, &words, NULL);
    job->options = options_parse(arena, words.count - 1, words.items);
    job->options.style.colour = false;
    job->build.options = &job->options;
    if (job->options.outputs.count) usage_error("the library writes no files, so it takes no -o");
    if (reads_ir(&job->options)) usage_error("the library compiles source, not IR");
    if (!source->text) return;
    job->text =
        (Source){job->options.path, arena_strndup(arena, source->text, source->length), source->length};
    job->build.source = &job->text;
}

static HeddleStatus serve(void *state, FILE *messages) {
    Request *request = state;
    Build *build = &request->job->build;
    build->messages = messages;
    start(request->job, request->kind);
    bool done = request->work(request);
    return build_report(build) && done ? HEDDLE_OK : HEDDLE_COMPILE_FAILED;
}

void free_job(Job *job) {
    if (job) build_free(&job->build);
    free(job);
}

static HeddleStatus submit(const HeddleSource *source, Request *request) {
    if (request->bytes) *request->bytes = (HeddleBytes){0};
    if (!(request->job = calloc(1, sizeof(Job))))
        return fail(HEDDLE_COMPILE_FAILED, "heddle: error: out of memory");
    request->job->source = source;
    HeddleStatus status = attempt(serve, request);
    free_job(request->job);
    return status;
}

static bool emit(Request *request) {
    OutputFiles files = {0};
    if (!build_outputs(&request->job->build, &files) || !build_report(&request->job->build)) return false;
    hand_over(files.items[0].contents, request->bytes);
    return true;
}

HeddleStatus heddle_emit(const HeddleSource *source, const char *kind, HeddleBytes *out) {
    return submit(source, &(Request){.work = emit, .kind = kind, .bytes = out});
}

static bool describe(Request *request) {
    Build *build = &request->job->build;
    if (!build_load(build) || !build_report(build)) return false;
    Text text = {.arena = &build->cx.arena};
    print_description(&text, build, request->job->source);
    hand_over(text, request->bytes);
    return true;
}

HeddleStatus heddle_describe(const HeddleSource *source, HeddleBytes *out) {
    return submit(source, &(Request){.work = describe, .bytes = out});
}

// ---- Kernels

// The emulator reads text, and so does NVIDIA's driver if there is no ptxas. Returns NULL after errors.
static HostImage *make_images(Build *build, const Unit *unit, HeddlePlace place) {
    Arena *arena = &build->cx.arena;
    bool is_ptx = unit->target->vendor == VENDOR_NVIDIA;
    for (int i = 0; i < unit->entries.count; i++) {
        Module *module = build_module(build, unit->target, &unit->entries.items[i], 1);
        if (place == HEDDLE_ON_GPU && (!is_ptx || has_ptxas(arena)))
            module_want_binary(module);
        else
            *(is_ptx ? &module->wanted.assembly : &module->wanted.llvm_ir) = true;
    }
    if (!build_emit(build)) return NULL;
    HostImage *images = NEW_ARRAY(arena, HostImage, unit->entries.count);
    for (int i = 0; i < unit->entries.count; i++) {
        const Assembly *made = &build->modules.items[i]->assembly;
        images[i] = (HostImage){made->binary, is_ptx ? made->emitted.assembly : made->emitted.llvm_ir};
    }
    return images;
}

static bool compile(Request *request) {
    Build *build = &request->job->build;
    Arena *arena = &build->cx.arena;
    if ((unsigned)request->place > HEDDLE_ON_GPU) usage_error("there is no place %d", request->place);
    if (!build_load(build)) return false;
    if (build->units.count > 1) usage_error("choose one kernel with -k, and one target with -t");
    if (!build_elaborate(build)) return false;
    Unit *unit = build_unit(build, 0, 0);
    HeddleKernel made = {.place = request->place};
    if (made.place == HEDDLE_ON_REFERENCE)
        made.plan = plan_make(unit->kernel, unit->target, NULL, 0);
    else if (build_schedule(build) && (made.images = make_images(build, unit, made.place)))
        made.plan = unit->plan;
    if (!build_report(build) || !made.plan) return false;
    made.filled = NEW_ARRAY(arena, bool, made.plan->param_count);
    for (int i = 0; i < made.plan->param_count; i++) made.filled[i] = stores_every_element(unit->kernel, i);

    if (made.place != HEDDLE_ON_REFERENCE) { // A saved copy holds only what launches need.
        Text saved = save_kernel(arena, &made);
        request->kernel = restore_kernel(saved.data, saved.length);
        return request->kernel;
    }
    HeddleKernel *kernel = request->kernel = new_kernel();
    kernel->plan = made.plan, kernel->filled = made.filled;
    prepare_kernel(kernel);
    kernel->job = request->job;
    request->job = NULL;
    return true;
}

HeddleStatus heddle_compile(const HeddleSource *source, HeddlePlace place, HeddleKernel **out) {
    Request request = {.work = compile, .place = place};
    HeddleStatus status = submit(source, &request);
    if (status) heddle_free(request.kernel);
    *out = status ? NULL : request.kernel;
    return status;
}

HeddleKernel *new_kernel(void) {
    HeddleKernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) abandon(EXIT_FAULT, "heddle: error: out of memory\n");
    return kernel;
}

void heddle_free(HeddleKernel *kernel) {
    if (!kernel) return;
    gpu_free(kernel->loadable);
    term_cache_free(&kernel->cache);
    free_job(kernel->job);
    arena_free(&kernel->arena);
    free(kernel);
}
