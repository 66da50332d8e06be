// Contexts. Each owns its memory, modules, streams and events, and takes them with it when it is destroyed.
#include "driver.h"

#include "../timing/timing.h"

enum { MOST_CONTEXTS = 256, DEEPEST_CONTEXT_STACK = 64 };

typedef struct CudaContext {
    Owner owner;
    int retained;
} CudaContext;

// A new context takes the first free place, and so the address of one that was destroyed.
static CudaContext primaries[MOST_DEVICES], created[MOST_CONTEXTS];

static _Thread_local struct {
    CudaContext *items[DEEPEST_CONTEXT_STACK];
    int count;
} stack;

static CudaContext *current_context(void) {
    return stack.count ? stack.items[stack.count - 1] : NULL;
}

Result cuda_enter(Needs needs) {
    emu_lock();
    if (!cuda_device_count()) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs == NEEDS_INIT) return CUDA_SUCCESS;
    const CudaContext *context = current_context();
    if (!emu_is(context, HANDLE_CONTEXT) || context->owner.device >= cuda_device_count())
        return CUDA_ERROR_INVALID_CONTEXT;
    emu_act_for(context->owner);
    emu_time_as(cuda_gpu());
    return cuda_result(emu_sticky_fault());
}

void cuda_leave(const Result *entered UNUSED) {
    emu_unlock();
}

static void open_context(CudaContext *context, int device) {
    static uint64_t opened;
    context->owner = (Owner){device, ++opened};
    emu_register(context, HANDLE_CONTEXT);
}

static void close_context(CudaContext *context) {
    emu_free_all_of(context->owner);
    emu_unregister(context);
}

API cuDevicePrimaryCtxRetain(CudaContext **context, int device) {
    ENTER_DEVICE(device, context);
    *context = &primaries[device];
    if (!primaries[device].retained++) open_context(*context, device);
    return CUDA_SUCCESS;
}

API cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER_DEVICE(device, true);
    if (!primaries[device].retained) return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primaries[device].retained) close_context(&primaries[device]);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease);

API cuDevicePrimaryCtxReset_v2(int device) {
    ENTER_DEVICE(device, true);
    if (!primaries[device].retained) return CUDA_SUCCESS;
    close_context(&primaries[device]);
    open_context(&primaries[device], device);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset);

API cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    ENTER_DEVICE(device, flags && active);
    *flags = 0;
    *active = primaries[device].retained > 0;
    return CUDA_SUCCESS;
}

API cuCtxPushCurrent_v2(CudaContext *context) {
    ENTER(NEEDS_INIT, stack.count < DEEPEST_CONTEXT_STACK);
    if (!emu_is(context, HANDLE_CONTEXT)) return CUDA_ERROR_INVALID_CONTEXT;
    stack.items[stack.count++] = context;
    return CUDA_SUCCESS;
}

API cuCtxPopCurrent_v2(CudaContext **context) {
    ENTER(NEEDS_INIT, true);
    if (!stack.count) return CUDA_ERROR_INVALID_CONTEXT;
    if (context) *context = current_context();
    stack.count--;
    return CUDA_SUCCESS;
}

API cuCtxSetCurrent(CudaContext *context) {
    ENTER(NEEDS_INIT, true);
    if (context && !emu_is(context, HANDLE_CONTEXT)) return CUDA_ERROR_INVALID_CONTEXT;
    stack.count -= stack.count > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

API cuCtxGetCurrent(CudaContext **context) {
    ENTER(NEEDS_INIT, context);
    *context = current_context();
    return CUDA_SUCCESS;
}

API cuCtxCreate_v2(CudaContext **context, unsigned flags UNUSED, int device) {
    ENTER_DEVICE(device, context && stack.count < DEEPEST_CONTEXT_STACK);
    for (int i = 0; i < MOST_CONTEXTS; i++) {
        if (emu_is(&created[i], HANDLE_CONTEXT)) continue;
        open_context(*context = &created[i], device);
        return cuCtxPushCurrent_v2(*context);
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

API cuCtxCreate_v3(CudaContext **context, void *affinities UNUSED, int count UNUSED, unsigned flags,
                   int device) {
    return cuCtxCreate_v2(context, flags, device);
}

API cuCtxCreate_v4(CudaContext **context, void *parameters UNUSED, unsigned flags, int device) {
    return cuCtxCreate_v2(context, flags, device);
}

API cuCtxDestroy_v2(CudaContext *context) {
    ENTER(NEEDS_INIT, context);
    if (!emu_is(context, HANDLE_CONTEXT) || context->retained) return CUDA_ERROR_INVALID_CONTEXT;
    stack.count -= current_context() == context;
    close_context(context);
    return CUDA_SUCCESS;
}

API cuCtxGetId(CudaContext *context, unsigned long long *id) {
    ENTER(NEEDS_INIT, id);
    if (!context) context = current_context();
    if (!emu_is(context, HANDLE_CONTEXT)) return CUDA_ERROR_INVALID_CONTEXT;
    *id = context->owner.context;
    return CUDA_SUCCESS;
}

API cuCtxGetDevice(int *device) {
    ENTER(NEEDS_CONTEXT, device);
    *device = emu_acting_for().device;
    return CUDA_SUCCESS;
}

API cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT, true);
    return cuda_result(emu_synchronize_device());
}

API cuCtxSetLimit(int limit UNUSED, size_t value UNUSED) {
    ENTER(NEEDS_CONTEXT, true);
    return CUDA_SUCCESS;
}

void *cuda_context_of(Owner owner) {
    for (int i = 0; i < MOST_CONTEXTS; i++)
        if (created[i].owner.context == owner.context) return &created[i];
    return &primaries[owner.device];
}

API cuStreamGetCtx(Stream *handle, CudaContext **context) {
    ENTER(NEEDS_CONTEXT, context);
    const Stream *stream = emu_named_stream(handle);
    if (stream && !emu_is(stream, HANDLE_STREAM)) return CUDA_ERROR_INVALID_HANDLE;
    *context = cuda_context_of(emu_owner(stream));
    return CUDA_SUCCESS;
}
