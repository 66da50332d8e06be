// How many blocks fit on the device, and which launches a real driver would refuse.
#include "device.h"

#include "../timing/timing.h"

enum { FEWEST_REGISTERS = 32, REGISTER_STEP = 8, PORTABLE_CLUSTER = 8, QUARTERS = 4 };

// Only an assembler knows the true count, so assume the worst that the kernel's bounds allow.
int emu_registers(const Kernel *kernel, int threads) {
    const Gpu *gpu = kernel->gpu;
    if (emu_timed_registers(kernel)) return emu_timed_registers(kernel);
    int64_t warps =
        ceil_div(max_of(kernel->max_threads, threads), gpu->lanes) * max_of(kernel->min_blocks, 1);
    int64_t share = gpu->unit_registers / (round_up(max_of(warps, 1), QUARTERS) * gpu->lanes);
    int64_t most = min_of(share / REGISTER_STEP * REGISTER_STEP, gpu->thread_registers);
    if (kernel->max_registers)
        most = min_of(kernel->max_registers, kernel->resizes_registers ? gpu->thread_registers : most);
    if (kernel->resizes_registers) return (int)round_up(most, REGISTER_STEP);
    int guess = kernel->registers ? kernel->registers : kernel->slot_count - kernel->presets.count;
    return (int)min_of(most, max_of(guess, FEWEST_REGISTERS));
}

static int64_t shared_bytes(const Kernel *kernel, uint64_t dynamic_bytes, int step) {
    return round_up(kernel->shared_bytes + (int64_t)dynamic_bytes + kernel->gpu->reserved_shared_bytes, step);
}

// This is the driver's answer. HIP's leaves out the step of shared memory and some scalar registers.
int emu_blocks_per_unit(const Kernel *kernel, int threads, uint64_t dynamic_bytes) {
    const Gpu *gpu = kernel->gpu;
    if (threads < 1 || threads > MAX_BLOCK_THREADS || dynamic_bytes > (uint64_t)kernel->max_dynamic_bytes)
        return 0;
    int64_t warps = ceil_div(threads, gpu->lanes);
    int64_t warp_registers = round_up(max_of(emu_registers(kernel, threads), 1), REGISTER_STEP) * gpu->lanes;
    int64_t shared = shared_bytes(kernel, dynamic_bytes, gpu->sure_warps ? 1 : gpu->shared_step);
    int64_t blocks = min_of(gpu->unit_blocks, gpu->unit_threads / gpu->lanes / warps);
    blocks = min_of(blocks, gpu->unit_registers / QUARTERS / warp_registers * QUARTERS / warps);
    return (int)(shared ? min_of(blocks, gpu->unit_shared_bytes / shared) : blocks);
}

static uint64_t volume(const uint32_t size[3]) {
    return (uint64_t)size[0] * size[1] * size[2];
}

// The blocks that a unit holds whatever the assembler made of the kernel.
static int64_t sure_blocks(const Kernel *kernel, const LaunchShape *shape) {
    const Gpu *gpu = kernel->gpu;
    int64_t shared = shared_bytes(kernel, shape->dynamic_bytes, gpu->shared_step);
    int64_t blocks =
        (int64_t)gpu->sure_warps * QUARTERS / ceil_div((int64_t)volume(shape->block), gpu->lanes);
    return shared ? min_of(blocks, gpu->unit_shared_bytes / shared) : blocks;
}

// A cluster that is larger than the few emulated units still runs, alone, as it would on a whole GPU.
static int promised_clusters(const Kernel *kernel, const LaunchShape *shape) {
    int blocks = emu_blocks_per_unit(kernel, (int)volume(shape->block), shape->dynamic_bytes) * emu_units();
    return blocks ? (int)max_of(blocks / (int64_t)volume(shape->cluster), 1) : 0;
}

// Only a cooperative launch depends on the driver's promise, so only there is it broken.
int emu_resident_clusters(const Kernel *kernel, const LaunchShape *shape) {
    int promised = promised_clusters(kernel, shape);
    if (!shape->cooperative || !kernel->gpu->sure_warps) return promised;
    return (int)min_of(promised, sure_blocks(kernel, shape) * emu_units());
}

int emu_largest_cluster(const Kernel *kernel) {
    int64_t most = min_of(kernel->gpu->cluster_blocks, kernel->large_clusters ? INT32_MAX : PORTABLE_CLUSTER);
    return (int)(kernel->max_cluster_blocks ? min_of(most, kernel->max_cluster_blocks) : most);
}

static Status refuse(const Kernel *kernel, Status status, const char *why) {
    fprintf(stderr, "heddle-emu: cannot launch '%s': %s\n", kernel->name, why);
    return status;
}

static const char *block_problem(const Kernel *kernel, const LaunchShape *shape) {
    for (int axis = 0; axis < 3; axis++) {
        if (!shape->grid[axis] || !shape->block[axis]) return "the grid or the block is empty";
        if (shape->grid[axis] > (axis ? MAX_GRID_HEIGHT : INT32_MAX)) return "the grid is too large";
        if (shape->block[axis] > (axis == 2 ? MAX_BLOCK_DEPTH : MAX_BLOCK_THREADS))
            return "the block is too large";
        if (kernel->required_block[0] && shape->block[axis] != (uint32_t)kernel->required_block[axis])
            return "the block is not of the size that the kernel requires";
    }
    if (volume(shape->block) > MAX_BLOCK_THREADS) return "the block is too large";
    if (kernel->max_threads && volume(shape->block) > (uint64_t)kernel->max_threads)
        return "the block has more threads than the kernel allows";
    if (shape->dynamic_bytes > (uint32_t)kernel->max_dynamic_bytes)
        return "it asks for more dynamic shared memory than the function's attribute allows";
    return NULL;
}

static const char *cluster_problem(const Kernel *kernel, LaunchShape *shape) {
    bool given = shape->cluster[0] != 0, required = kernel->required_cluster[0] != 0;
    if (kernel->needs_cluster && !given && !required) return "the kernel needs a cluster size";
    for (int axis = 0; axis < 3; axis++) {
        uint32_t wanted = required ? (uint32_t)kernel->required_cluster[axis] : 1;
        if (!given) shape->cluster[axis] = wanted;
        if (required && shape->cluster[axis] != wanted)
            return "the cluster is not of the size that the kernel requires";
        if (!shape->cluster[axis] || shape->grid[axis] % shape->cluster[axis])
            return "the cluster does not divide the grid";
    }
    return volume(shape->cluster) > (uint64_t)emu_largest_cluster(kernel) ? "the cluster is too large" : NULL;
}

Status emu_check_shape(const Kernel *kernel, LaunchShape *shape) {
    shape->dependent &= kernel->gpu->version >= 90;
    const char *problem = block_problem(kernel, shape);
    if (problem) return refuse(kernel, STATUS_INVALID_VALUE, problem);
    problem = cluster_problem(kernel, shape);
    if (problem) return refuse(kernel, STATUS_INVALID_CLUSTER, problem);
    uint64_t resident = (uint64_t)promised_clusters(kernel, shape);
    if (!resident)
        return refuse(kernel, STATUS_OUT_OF_RESOURCES, "a block needs more registers than a unit has");
    if (shape->cooperative && volume(shape->grid) > resident * volume(shape->cluster))
        return refuse(kernel, STATUS_NOT_RESIDENT,
                      "the launch is cooperative, but not all its blocks can be resident");
    return STATUS_OK;
}
