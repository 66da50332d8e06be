// Launches go through the generated launchers' own runtime; this file adds memory, timing and the emulator.
#include "device.h"

#include "../../backend/host/dispatch.h"
#include "progress.h"
#include "steering.h"

#include "heddle/host.h"
#include "heddle/system.h"

#include <signal.h>
#include <unistd.h>

enum { CACHE_BYTES = 512 << 20 }; // more than any GPU's last cache

// The two drivers give these functions the same parameters.
// clang-format off
#define FUNCTIONS(F)                                                                                          \
    F(name,        "cuDeviceGetName",     "hipDeviceGetName",     char *, int, int)                           \
    F(allocate,    "cuMemAlloc_v2",       "hipMalloc",            uint64_t *, size_t)                         \
    F(release,     "cuMemFree_v2",        "hipFree",              uint64_t)                                   \
    F(upload,      "cuMemcpyHtoD_v2",     "hipMemcpyHtoD",        uint64_t, const void *, size_t)             \
    F(download,    "cuMemcpyDtoH_v2",     "hipMemcpyDtoH",        void *, uint64_t, size_t)                   \
    F(fill,        "cuMemsetD8Async",     "hipMemsetAsync",       uint64_t, int, size_t, void *)              \
    F(synchronize, "cuCtxSynchronize",    "hipDeviceSynchronize", void)                                       \
    F(new_event,   "cuEventCreate",       "hipEventCreateWithFlags", void **, unsigned)                       \
    F(record,      "cuEventRecord",       "hipEventRecord",       void *, void *)                             \
    F(elapsed,     "cuEventElapsedTime",  "hipEventElapsedTime",  float *, void *, void *)
// clang-format on
static const char progress_symbol[] = "heddle_emu_progress"; // Only the emulator has this symbol.

#define POINTER(field, cuda, hip, ...) int (*field)(__VA_ARGS__);
static struct {
    int vendor;
    FUNCTIONS(POINTER)
    void (*progress)(void (*report)(void *, int64_t, int64_t), void *state);
} driver;

static int status_of(int own) {
    return driver.vendor == HD_AMD ? hd_hip_status(own) : -own;
}

#define CALL(field, ...) (driver.field ? status_of(driver.field(__VA_ARGS__)) : HD_OLD_DRIVER)

// ---- Opening

static const char *const library_names[HD_VENDORS] = {"libcuda.so.1", "libamdhip64.so"};

static int fit(const Target *target, int ordinal) {
    hd_code code = code_for(target);
    hd_device device;
    HD_TRY(hd_use_device(code.vendor, ordinal));
    HD_TRY(hd_describe_device(code.vendor, &device));
    return hd_fits(&code, &device) ? HD_OK : HD_NO_CODE;
}

static bool library_is_emulator(Vendor vendor) {
    void *library = dlopen(library_names[vendor], RTLD_NOW);
    return library && dlsym(library, progress_symbol);
}

// Without -t, a GPU that was asked for gets whichever target suits it.
static const Target *find_gpu(const Options *options, Place place, int *failure) {
    bool any = place == ON_GPU && !options->targets_given;
    const Target *best = NULL;
    for (int i = 0; i < (any ? target_count() : options->targets.count); i++) {
        const Target *target = any ? target_at(i) : options->targets.items[i];
        if (place == ON_ANY && library_is_emulator(target->vendor)) continue;
        if (best && (best->vendor != target->vendor || best->architecture >= target->architecture)) continue;
        int status = fit(target, options->gpu);
        if (!status) best = target;
        // The most telling failure wins: a driver's own error, which is negative, or else our highest status.
        if ((unsigned)status > (unsigned)*failure) *failure = status;
    }
    return best;
}

static bool open_emulator(Context *cx, const Target *target) {
    void *library = load_emulator(&cx->arena, target);
    int status = library ? fit(target, 0) : HD_NO_DRIVER;
    if (status)
        diag_error(cx, (Loc){0}, "cannot start the emulator as %s: %s", target->name,
                   library ? hd_describe(status) : dlerror());
    return !status;
}

bool device_open(Build *build, Place place, Device *device) {
    int failure = HD_NO_DRIVER;
    const Target *target = place == ON_EMULATOR ? NULL : find_gpu(build->options, place, &failure);
    if (!target && place == ON_GPU) {
        diag_error(&build->cx, (Loc){0}, "cannot use a GPU: %s", hd_describe(failure));
        return false;
    }
    if (!target && !open_emulator(&build->cx, target = build->options->targets.items[0])) return false;
    build_narrow(build, target);

    void *library = hd_drivers[driver.vendor = target->vendor].library;
#define LOOK_UP(field, cuda, hip, ...) \
    hd_look_up(library, driver.vendor == HD_AMD ? hip : cuda, (void *)&driver.field);
    FUNCTIONS(LOOK_UP)
    hd_look_up(library, progress_symbol, (void *)&driver.progress);
    *device = (Device){.target = target, driver.progress, "the emulator"};
    if (!device->is_emulator && CALL(name, device->name, sizeof device->name, build->options->gpu))
        strcpy(device->name, "a GPU");
    return true;
}

bool device_open_clock(Build *build, Device *device) {
    const char *timing = getenv("HEDDLE_EMU_TIMING");
    if (!timing || strcmp(timing, "whole") != 0) setenv("HEDDLE_EMU_TIMING", "1", true);
    return device->has_clock = device_open(build, ON_EMULATOR, device);
}

// ---- Jobs

struct Job {
    Context *cx;
    const Options *options;
    const Plan *plan;
    const PlanEntry *entry;
    hd_code code;
    hd_kernel kernel;
    const hd_loaded *loaded;
    PlanArgument *arguments;
    VEC(uint64_t) allocations;
    hd_dispatch launch;
};

static bool succeeded(Job *job, int status, const char *doing) {
    if (status)
        diag_error(job->cx, job->plan->kernel->loc, "%s %s failed: %s", doing, job->entry->name,
                   hd_explain(&job->kernel, status));
    return !status;
}

static int allocate(Job *job, size_t bytes, uint64_t *address) {
    *address = 0;
    if (!bytes) return HD_OK;
    HD_TRY(CALL(allocate, address, bytes));
    VEC_PUSH(&job->cx->arena, &job->allocations, *address);
    return HD_OK;
}

static hd_dispatch evaluate_launch(Job *job, uint64_t workspace) {
    Arena *arena = &job->cx->arena;
    const PlanEntry *entry = job->entry;
    uint64_t *terms = plan_evaluate(arena, job->plan, job->arguments, workspace);
    void **arguments = NEW_ARRAY(arena, void *, entry->arguments.count + entry->maps.count);
    hd_map *maps = NEW_ARRAY(arena, hd_map, entry->maps.count);
    char *room = (char *)NEW_ARRAY(arena, hd_descriptor, entry->maps.count + 1);
    hd_descriptor *descriptors = (hd_descriptor *)(room + -(uintptr_t)room % _Alignof(hd_descriptor));
    return dispatch_for(entry, terms, workspace, arguments, maps, descriptors);
}

static int allocate_all(Job *job, const Inputs *inputs, size_t workspace_bytes) {
    uint64_t workspace;
    for (int i = 0; i < inputs->count; i++)
        if (inputs->params[i].kind == PARAM_TENSOR)
            HD_TRY(allocate(job, inputs->tensors[i].bytes, &job->arguments[i].bits));
    HD_TRY(allocate(job, workspace_bytes, &workspace));
    job->launch = evaluate_launch(job, workspace);
    return HD_OK;
}

static void tell_clock_of_registers(Arena *arena, const Usage *usage) {
    if (!usage) return;
    setenv("HEDDLE_EMU_REGISTERS",
           arena_printf(arena, "*=%d:%d:%d", usage->registers, usage->spill_bytes, usage->reload_bytes),
           true);
}

// The emulator reads text, which saves assembling unless its clock has to know the registers.
static bool compile_entry(Build *build, const Device *device, Job *job, Kernel *const *entry) {
    const Target *target = device->target;
    bool is_ptx = target->vendor == VENDOR_NVIDIA;
    Module *module = build_module(build, target, entry, 1);
    if (device->is_emulator)
        *(is_ptx ? &module->wanted.assembly : &module->wanted.llvm_ir) = true;
    else
        module_want_binary(module);
    if (device->has_clock && !is_ptx) module->wanted.object = true;
    if (device->has_clock && is_ptx && has_ptxas(&build->cx.arena)) module_want_binary(module);
    if (!build_emit(build) || !build_report(build)) return false;
    const Emitted *emitted = &module->assembly.emitted;
    if (device->has_clock) tell_clock_of_registers(&build->cx.arena, emitted->usage);
    job->code = code_for(target);
    job->code.entries[job->code.entry_count++] =
        function_for(&job->cx->arena, job->entry, device->is_emulator ? NULL : module->assembly.binary.data,
                     is_ptx ? emitted->assembly.data : emitted->llvm_ir.data);
    job->kernel = (hd_kernel){&job->code, 1, NULL};
    return true;
}

Job *job_create(Build *build, const Device *device, bool make_up, Inputs *inputs) {
    Arena *arena = &build->cx.arena;
    if (!build_load(build) || !build_elaborate(build) || !build_schedule(build)) return NULL;
    Unit *unit = build_unit(build, 0, 0);
    const bool *needs_data = device->has_clock ? find_steering_params(arena, unit->kernel) : NULL;
    if (!inputs_bind(build, unit->plan, make_up, needs_data, inputs)) return NULL;
    const uint64_t *terms = plan_evaluate(arena, unit->plan, inputs->arguments, MADE_UP_ADDRESS);
    int entry = build_choose_entry(unit, terms);

    Job *job = NEW(arena, Job);
    *job = (Job){.cx = &build->cx, .plan = unit->plan, .entry = &unit->plan->entries.items[entry]};
    job->options = build->options;
    job->arguments = arena_copy(arena, inputs->arguments, sizeof(PlanArgument) * (size_t)inputs->count);
    if (compile_entry(build, device, job, &unit->entries.items[entry]) &&
        succeeded(job, hd_prepare(&job->kernel, &job->loaded), "loading") &&
        succeeded(job, allocate_all(job, inputs, terms[unit->plan->workspace_bytes]), "allocating for"))
        return job;
    job_free(job);
    return NULL;
}

const char *job_entry(const Job *job) {
    return job->entry->name;
}

// A driver cannot stop a kernel, and its other calls would wait for it too, so the process has to end.
static void on_time_limit(int number) {
    static const char message[] = "heddle: error: the launch hung: it did not end within the time limit\n";
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)number, (void)written;
    _exit(EXIT_FAULT);
}

// `stop` is an event to record after the launch, or NULL. The emulator runs a launch as it is enqueued.
static int launch(const Job *job, void *stop) {
    signal(SIGALRM, on_time_limit);
    alarm((unsigned)job->options->time_limit_seconds);
    int status = hd_enqueue(job->loaded, &job->launch, job->options->max_units, NULL);
    if (!status && stop) status = CALL(record, stop, NULL);
    if (!status) status = CALL(synchronize, );
    alarm(0);
    return status;
}

static int launch_and_wait(Job *job, const Inputs *inputs) {
    for (int i = 0; i < inputs->count; i++)
        if (inputs->tensors[i].bytes && inputs->tensors[i].data)
            HD_TRY(CALL(upload, job->arguments[i].bits, inputs->tensors[i].data, inputs->tensors[i].bytes));
    HD_TRY(launch(job, NULL));
    for (int i = 0; i < inputs->count; i++)
        if (inputs->tensors[i].bytes && inputs->tensors[i].data && is_written(&inputs->params[i]))
            HD_TRY(CALL(download, inputs->tensors[i].data, job->arguments[i].bits, inputs->tensors[i].bytes));
    return HD_OK;
}

bool job_run(Job *job, const Inputs *inputs) {
    Meter meter;
    Progress progress = meter_start(&meter, "emulating");
    if (driver.progress) driver.progress(progress.report, progress.state);
    int status = launch_and_wait(job, inputs);
    if (driver.progress) driver.progress(NULL, NULL);
    meter_stop(&meter);
    return succeeded(job, status, "running");
}

// Times launches with cold caches. Flushing the cache also keeps the GPU busy while a launch is enqueued,
// which hides the host's time.
static int time_launches(Job *job, int count, float *milliseconds) {
    static void *start, *stop;
    uint64_t cache;
    HD_TRY(allocate(job, CACHE_BYTES, &cache));
    if (!start) HD_TRY(CALL(new_event, &start, 0));
    if (!stop) HD_TRY(CALL(new_event, &stop, 0));
    for (int i = 0; i < count; i++) {
        HD_TRY(CALL(fill, cache, 0, CACHE_BYTES, NULL));
        HD_TRY(CALL(record, start, NULL));
        HD_TRY(launch(job, stop));
        HD_TRY(CALL(elapsed, &milliseconds[i], start, stop));
    }
    return HD_OK;
}

bool job_time(Job *job, int count, float *milliseconds) {
    return succeeded(job, time_launches(job, count, milliseconds), "timing");
}

void job_free(Job *job) {
    if (!job) return;
    VEC_EACH(address, &job->allocations) CALL(release, *address);
    free(job->kernel.loaded);
}
