// The library's way to a driver, through the generated launchers' own runtime.
#include "../../backend/host/dispatch.h"
#include "kernel.h"

_Static_assert((int)HEDDLE_NVIDIA == HD_NVIDIA && (int)HEDDLE_AMD == HD_AMD,
               "the vendors are numbered alike");

// What the thread used before a call that names another device.
typedef struct {
    bool has_moved;
    void *context;
    int device;
} Visit;

// A CUDA context that is already on the device is kept, and a thread that had none keeps the primary one.
static int enter(int vendor, int device, Visit *visit) {
    HD_TRY(hd_open_once(vendor));
    if (device == HEDDLE_CURRENT_DEVICE) return HD_OK;
    HD_TRY(vendor == HD_AMD ? HD_HIP(hipGetDevice, &visit->device)
                            : HD_CUDA(cuCtxGetCurrent, &visit->context));
    bool had_one = vendor == HD_AMD || visit->context;
    if (visit->context) HD_TRY(HD_CUDA(cuCtxGetDevice, &visit->device));
    if (had_one && visit->device == device) return HD_OK;
    visit->has_moved = had_one;
    return hd_use_device(vendor, device);
}

static int leave(int vendor, const Visit *visit) {
    if (!visit->has_moved) return HD_OK;
    return vendor == HD_AMD ? HD_HIP(hipSetDevice, visit->device) : HD_CUDA(cuCtxSetCurrent, visit->context);
}

static int find_target(int vendor, const char **name) {
    hd_target *targets = calloc((size_t)target_count(), sizeof *targets);
    if (!targets) return HD_NO_MEMORY;
    for (int i = 0; i < target_count(); i++) {
        const Target *own = target_at(i);
        targets[i] = (hd_target){own->vendor, own->name, own->architecture, own->portable, own->shared_bytes};
    }
    int status = hd_find_target(vendor, targets, target_count(), name);
    free(targets);
    return status;
}

HeddleStatus heddle_target_of(HeddleVendor vendor, int device, const char **target) {
    if ((unsigned)vendor >= HD_VENDORS) return fail(HEDDLE_WRONG_VALUE, "there is no vendor %d", vendor);
    Visit visit = {0};
    int status = enter(vendor, device, &visit);
    if (!status) status = find_target(vendor, target);
    leave(vendor, &visit);
    if (!status) return HEDDLE_OK;
    return fail(HEDDLE_RUN_FAILED, "%s",
                status == HD_NO_CODE ? "none of Heddle's targets fits this GPU" : hd_describe(status));
}

void *heddle_driver(HeddleVendor vendor) {
    return (unsigned)vendor >= HD_VENDORS || hd_open_once(vendor) ? NULL : hd_drivers[vendor].library;
}

void *gpu_prepare(HeddleKernel *kernel) {
    const Plan *plan = kernel->plan;
    hd_code *code = NEW(&kernel->arena, hd_code);
    *code = code_for(plan->target);
    VEC_EACH(entry, &plan->entries) {
        const HostImage *image = &kernel->images[code->entry_count];
        code->entries[code->entry_count++] = function_for(
            &kernel->arena, entry, image->binary.length ? image->binary.data : NULL, image->fallback.data);
    }
    return arena_copy(&kernel->arena, &(hd_kernel){code, 1, NULL}, sizeof(hd_kernel));
}

void gpu_free(void *loadable) {
    for (hd_loaded *loaded = loadable ? ((hd_kernel *)loadable)->loaded : NULL, *next; loaded;
         loaded = next) {
        next = loaded->next;
        free(loaded);
    }
}

static int enqueue(const Call *call, const HeddleLaunch *launch) {
    const Plan *plan = call->kernel->plan;
    const hd_loaded *loaded;
    HD_TRY(hd_prepare(call->kernel->loadable, &loaded));
    const PlanEntry *entry = &plan->entries.items[call->terms[plan->entry]];
    void *arguments[entry->arguments.count + entry->maps.count + 1];
    hd_map maps[entry->maps.count + 1];
    hd_descriptor descriptors[entry->maps.count + 1];
    hd_dispatch dispatch =
        dispatch_for(entry, call->terms, (uintptr_t)launch->workspace, arguments, maps, descriptors);
    dispatch.entry = (int)call->terms[plan->entry];
    return hd_enqueue(loaded, &dispatch, launch->max_units, launch->stream);
}

HeddleStatus gpu_launch(const Call *call, const HeddleLaunch *launch) {
    const Plan *plan = call->kernel->plan;
    Visit visit = {0};
    int status = enter(plan->target->vendor, launch->device, &visit);
    if (!status) status = enqueue(call, launch);
    leave(plan->target->vendor, &visit);
    if (!status) return HEDDLE_OK;
    return fail(HEDDLE_RUN_FAILED, "%s: %s", plan->kernel->name, hd_explain(call->kernel->loadable, status));
}

void *gpu_become_emulator(HeddleKernel *kernel) {
    const Target *target = kernel->plan->target;
    pthread_mutex_init(&hd_mutex, NULL); // Another of the parent's threads may have held it.
    void *driver = load_emulator(&kernel->arena, target);
    int status = driver ? hd_use_device(target->vendor, 0) : HD_NO_DRIVER;
    if (status)
        fail(HEDDLE_RUN_FAILED, "cannot start the emulator: %s", driver ? hd_describe(status) : dlerror());
    return status ? NULL : driver;
}
