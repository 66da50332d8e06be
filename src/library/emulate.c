// Runs a launch on the emulator, in a child process. The emulator bears the real driver's name, is one GPU
// for the life of a process, and refuses all calls after a fault; the caller must feel none of that.
#include "kernel.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_ALIGNMENT = 256 }; // A tensor's address keeps its remainder by this, and so takes the same entry.

// A tensor, from its first byte to its last, in the memory that both processes see.
typedef struct {
    size_t offset, bytes;
} Copy;

typedef struct {
    const Call *call;
    const HeddleArgument *given;
    int32_t max_units;
    Copy *copies;
    char *shared; // Its first byte says that the launch succeeded.
} Emulation;

static const Param *param_of(const Emulation *e, int i) {
    return &e->call->kernel->plan->kernel->params.items[i];
}

// The bytes from an element to its neighbour along the axis.
static size_t step_of(const Emulation *e, int i, int axis) {
    return (size_t)byte_of(param_of(e, i)->element, e->call->arguments[i].strides[axis]);
}

static size_t extent_of(const Emulation *e, int i) {
    size_t bytes = (size_t)element_bytes(param_of(e, i)->element);
    for (int d = 0; d < e->given[i].rank; d++) {
        if (!e->given[i].shape[d]) return 0;
        bytes += (size_t)(e->given[i].shape[d] - 1) * step_of(e, i, d);
    }
    return bytes;
}

// Copies only the tensor's own rows, since another's may lie between them.
static void copy_back(const Emulation *e, int i, int axis, size_t at) {
    const HeddleArgument *tensor = &e->given[i];
    if (axis < tensor->rank - 1) {
        for (int64_t row = 0; row < tensor->shape[axis]; row++)
            copy_back(e, i, axis + 1, at + (size_t)row * step_of(e, i, axis));
        return;
    }
    size_t bytes =
        (size_t)element_bytes(param_of(e, i)->element) * (size_t)(tensor->rank ? tensor->shape[axis] : 1);
    memcpy((char *)tensor->data + at, e->shared + e->copies[i].offset + at, bytes);
}

// Returns whether the launch ended well.
static bool run_in_child(const Emulation *e) {
    HeddleKernel *kernel = e->call->kernel;
    void *driver = gpu_become_emulator(kernel);
    if (!driver) return false;
    bool is_amd = kernel->plan->target->vendor == VENDOR_AMD;
    int (*allocate)(uint64_t *, size_t) = dlsym(driver, is_amd ? "hipMalloc" : "cuMemAlloc_v2");
    int (*upload)(uint64_t, const void *, size_t) =
        dlsym(driver, is_amd ? "hipMemcpyHtoD" : "cuMemcpyHtoD_v2");
    int (*download)(void *, uint64_t, size_t) = dlsym(driver, is_amd ? "hipMemcpyDtoH" : "cuMemcpyDtoH_v2");
    int (*synchronize)(void) = dlsym(driver, is_amd ? "hipDeviceSynchronize" : "cuCtxSynchronize");

    fail(HEDDLE_RUN_FAILED, "%s: the emulator has too little memory", kernel->plan->kernel->name);
    for (int i = 0; i < kernel->declared_count; i++) {
        uint64_t *address = &e->call->arguments[i].bits, skipped = *address % KEPT_ALIGNMENT;
        if (!e->copies[i].bytes) continue;
        if (allocate(address, skipped + e->copies[i].bytes)) return false;
        if (upload(*address += skipped, e->shared + e->copies[i].offset, e->copies[i].bytes)) return false;
    }
    uint64_t workspace = 0, workspace_bytes = e->call->terms[kernel->plan->workspace_bytes];
    if (workspace_bytes && allocate(&workspace, workspace_bytes)) return false;
    Call call = *e->call;
    call.terms = plan_evaluate(&kernel->arena, kernel->plan, call.arguments, workspace);
    HeddleLaunch launch = {HEDDLE_CURRENT_DEVICE, .max_units = e->max_units, (void *)(uintptr_t)workspace,
                           workspace_bytes};
    if (gpu_launch(&call, &launch)) return false;
    fail(HEDDLE_RUN_FAILED, "%s: the kernel faulted", kernel->plan->kernel->name);
    if (synchronize()) return false;
    for (int i = 0; i < kernel->declared_count; i++)
        if (e->copies[i].bytes && param_of(e, i)->access != ACCESS_IN &&
            download(e->shared + e->copies[i].offset, call.arguments[i].bits, e->copies[i].bytes))
            return false;
    return true;
}

static void be_child(void *state) {
    Emulation *e = state;
    e->shared[0] = (char)run_in_child(e);
    if (!e->shared[0]) dprintf(STDERR_FILENO, "%s\n", heddle_messages());
}

// Returns false with errno set if there is no child.
static bool fork_and_wait(Emulation *e, int errors, FILE *messages) {
    fflush(stdout);
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGINT, SIG_DFL);
        dup2(errors, STDERR_FILENO);
        Failure failure;
        if (!run_guarded(be_child, e, &failure)) dprintf(STDERR_FILENO, "%s", failure.text);
        fflush(stdout);
        _exit(0);
    }
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (WIFSIGNALED(status)) fprintf(messages, "the emulator was stopped: %s\n", strsignal(WTERMSIG(status)));
    return child > 0;
}

static HeddleStatus run_emulation(void *state, FILE *messages) {
    Emulation *e = state;
    int count = e->call->kernel->declared_count, errors = memfd_create("messages", MFD_CLOEXEC);
    size_t total = 1;
    for (int i = 0; i < count; total += e->copies[i++].bytes)
        e->copies[i] = (Copy){total, param_of(e, i)->kind == PARAM_TENSOR ? extent_of(e, i) : 0};
    e->shared = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool has_room = errors >= 0 && e->shared != MAP_FAILED;
    for (int i = 0; has_room && i < count; i++)
        if (e->copies[i].bytes) memcpy(e->shared + e->copies[i].offset, e->given[i].data, e->copies[i].bytes);
    if (!has_room || !fork_and_wait(e, errors, messages))
        fprintf(messages, "cannot start the emulator's process: %s\n", strerror(errno));
    bool succeeded = has_room && e->shared[0];
    for (int i = 0; succeeded && i < count; i++)
        if (e->copies[i].bytes && param_of(e, i)->access != ACCESS_IN) copy_back(e, i, 0, 0);
    char block[1 << 12];
    for (ssize_t at = 0, got; (got = pread(errors, block, sizeof block, at)) > 0; at += got)
        fwrite(block, 1, (size_t)got, messages);
    if (e->shared != MAP_FAILED) munmap(e->shared, total);
    if (errors >= 0) close(errors);
    return succeeded ? HEDDLE_OK : HEDDLE_RUN_FAILED;
}

HeddleStatus emulate(const Call *call, const HeddleArgument *given, int32_t max_units) {
    Copy copies[call->kernel->declared_count + 1];
    return attempt(run_emulation, &(Emulation){call, given, max_units, .copies = copies});
}
