// What a wave's accesses to memory do, and when they are over [CDNA 4.4; AMDGPUUsage, "Memory Model"].
//
// A wave has three queues. Its accesses to LDS go to one, which lgkmcnt counts. Its accesses to global
// memory and its loads to LDS go to the other two, which share a time because vmcnt counts both. The wave
// sees its own plain accesses in order, but a barrier passes on only what a wait has covered:
//
//     wave 0                                        wave 1
//     load to LDS          vm time 1
//     load to LDS          vm time 2
//     s_waitcnt vmcnt(1)   done up to 1
//     s_barrier                                     s_barrier
//                                                   may read what the first load wrote, not the second
//
// A release fence is the waits that LLVM turns it into.
#include "../core/machine.h"
#include "amdgpu.h"
#include "handlers.h"

#include <string.h>

// ---- Counters

static void issue_to_vm(Warp *warp) {
    emu_tick(warp, &warp->queues[QUEUE_GLOBAL].time);
    warp->queues[QUEUE_COPY].time = warp->queues[QUEUE_GLOBAL].time;
}

static void finish_up_to(Warp *warp, QueueKind kind, int64_t time) {
    Queue *queue = &warp->queues[kind];
    queue->done = (uint32_t)max_of(queue->done, time);
    if (queue->moves.count) emu_land_moves(warp, &queue->moves, queue->done);
}

static void wait_for(Warp *warp, QueueKind kind, int pending) {
    finish_up_to(warp, kind, (int64_t)warp->queues[kind].time - 1 - pending);
}

static void wait_for_loads_to_lds(Warp *warp) {
    finish_up_to(warp, QUEUE_COPY, warp->queues[QUEUE_COPY].tracked);
}

// A mark closes a group of loads to LDS [LLVM, "AMDGPU Asynchronous Operations"].
Step amd_mark(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    Queue *queue = &warp->queues[QUEUE_COPY];
    VEC_PUSH(&warp->launch->arena, &queue->groups, {.time = queue->time - 1});
    return STEP_NEXT;
}

Step amd_wait_for_marks(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    Queue *queue = &warp->queues[QUEUE_COPY];
    Group *marks = queue->groups.items;
    int finished = queue->groups.count - (int)inst->offset;
    if (finished <= 0) return STEP_NEXT;
    finish_up_to(warp, QUEUE_COPY, marks[finished - 1].time);
    queue->groups.count -= finished;
    memmove(marks, marks + finished, (size_t)queue->groups.count * sizeof *marks);
    return STEP_NEXT;
}

Step amd_wait_counts(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    int vm = (int)((inst->offset & 15) | (inst->offset >> 14 & 3) << 4), lgkm = (int)(inst->offset >> 8 & 15);
    if (lgkm < ANY_LGKM) {
        emu_note_form(warp, " lgkmcnt=%s", lgkm ? "some" : "0");
        wait_for(warp, QUEUE_SHARED, lgkm);
    }
    if (vm < ANY_VM) {
        emu_note_form(warp, " vmcnt=%s", vm ? "some" : "0");
        wait_for(warp, QUEUE_GLOBAL, vm);
        wait_for(warp, QUEUE_COPY, vm);
    }
    return STEP_NEXT;
}

static void wait_to_release(Warp *warp, const Inst *inst) {
    if (!(inst->mode & MODE_RELEASE) || inst->scope < SCOPE_BLOCK) return;
    if (!(inst->mode & MODE_SKIPS_GLOBAL)) wait_for(warp, QUEUE_GLOBAL, 0);
    if (inst->mode & MODE_SKIPS_LDS) return;
    wait_for(warp, QUEUE_SHARED, 0);
    wait_for_loads_to_lds(warp);
}

// The whole wave runs a fence, whichever lanes are active. One for LDS alone reaches no further than LDS.
Step amd_fence(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    if (inst->scope < SCOPE_BLOCK) return STEP_NEXT;
    wait_to_release(warp, inst);
    Inst fence = *inst;
    if (inst->mode & MODE_SKIPS_GLOBAL) fence.scope = SCOPE_BLOCK;
    return emu_fence(warp, &fence, warp->live);
}

Step amd_need_whole_wave(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    if (~active)
        EMU_FAULT(warp, first_lane(~active), STATUS_ILLEGAL_INSTRUCTION,
                  "all 64 lanes must run this instruction together");
    return STEP_NEXT;
}

// ---- Plain accesses

static void perform(Warp *warp, const Inst *inst, LaneMask lanes) {
    if (inst->mode & MODE_UPDATES)
        emu_atomic(warp, inst, lanes);
    else if (inst->mode & MODE_STORES)
        emu_store(warp, inst, lanes);
    else
        emu_load(warp, inst, lanes);
}

// LLVM keeps an access to LDS behind the wave's loads to LDS, unless alias scopes let it tell them apart.
static void access_lds(Warp *warp, Inst *inst, LaneMask lanes) {
    if (!(inst->mode & MODE_SCOPED)) wait_for_loads_to_lds(warp);
    inst->queue = QUEUE_SHARED;
    perform(warp, inst, lanes);
    emu_tick(warp, &warp->queues[QUEUE_SHARED].time);
}

static bool is_uniform(const Warp *warp, const Inst *inst, LaneMask lanes) {
    const uint32_t *low = emu_slot(warp, inst->in[0]);
    EACH_ACTIVE(lane, lanes)
        if (low[lane] != low[first_lane(lanes)]) return false;
    return true;
}

static void check_coarse_grained(Warp *warp, const Inst *inst, LaneMask lanes) {
    EACH_ACTIVE(lane, lanes) {
        const Region *region = emu_find_region(emu_address(warp, inst, lane));
        if (region && region->on_host)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION,
                      "on gfx90a this atomic does nothing to fine-grained memory, such as the host's");
    }
}

// A load that may be scalar cannot be relied on to advance vmcnt, so it belongs to no queue.
static void access_global(Warp *warp, Inst *inst, LaneMask lanes) {
    if (inst->mode & MODE_COARSE_ONLY) check_coarse_grained(warp, inst, lanes);
    bool counted = !(inst->mode & MODE_MAYBE_SCALAR) || !is_uniform(warp, inst, lanes);
    inst->queue = counted ? QUEUE_GLOBAL : QUEUE_NONE;
    perform(warp, inst, lanes);
    if (counted) issue_to_vm(warp);
}

Step amd_access(Warp *warp, const Inst *inst, LaneMask active) {
    if (inst->space == SPACE_LOCAL || inst->space == SPACE_PARAM) {
        perform(warp, inst, active);
        return STEP_NEXT;
    }
    LaneMask shared = inst->space == SPACE_SHARED ? active : 0;
    if (inst->space == SPACE_GENERIC)
        EACH_ACTIVE(lane, active)
            if (space_of_generic(emu_address(warp, inst, lane)) == SPACE_CLUSTER) shared |= lane_bit(lane);
    wait_to_release(warp, inst);
    Inst access = *inst;
    if (shared) access_lds(warp, &access, shared);
    if (active & ~shared) access_global(warp, &access, active & ~shared);
    return STEP_NEXT;
}

// ---- Buffers [CDNA 9.1.5, 9.1.8]

static void check_resource(Warp *warp, int lane, const Inst *inst, int first) {
    enum { SWIZZLE = 1U << 31, DATA_FORMAT = 15 << 15, ADD_LANE = 1 << 23 };
    uint32_t flags = emu_input(warp, inst, first + 3, lane);
    if (emu_input(warp, inst, first + 1, lane) & SWIZZLE || flags & ADD_LANE)
        EMU_FAULT(warp, lane, STATUS_LIMIT, "swizzled buffers are not emulated");
    if (!(flags & DATA_FORMAT) && emu_input(warp, inst, first + 2, lane))
        EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "the buffer's flags name no data format");
}

// How many of the bytes are in range. Each `unit` of them must end in range to count.
static uint32_t bytes_in_range(uint64_t offset, uint32_t size, uint32_t bytes, uint32_t unit) {
    if (offset + bytes <= size) return bytes;
    return offset < size ? (uint32_t)(size - offset) / unit * unit : 0;
}

// The buffer's address is at input `first`. Returns the valid bytes.
static uint32_t locate(Warp *warp, int lane, const Inst *inst, int first, uint32_t bytes, uint32_t unit,
                       uint64_t *address) {
    uint64_t base = emu_input64(warp, inst, first, lane) & ((1ULL << 48) - 1);
    uint32_t size = emu_input(warp, inst, first + 2, lane), scalar = emu_input(warp, inst, first + 5, lane);
    uint64_t offset = (uint32_t)(emu_input(warp, inst, first + 4, lane) + (uint64_t)inst->offset);
    uint32_t valid = bytes_in_range(offset, size, bytes, unit);
    if (scalar && valid != bytes_in_range(offset + scalar, size, bytes, unit))
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS,
                  "the scalar offset takes the access out of range, which only some GPUs test");
    *address = base + offset + scalar;
    return valid;
}

// Lanes with equally many words in range run together, as a plain access to the address in the scratch slots.
Step amd_buffer_access(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t bytes = (uint32_t)(inst->count * type_bytes(inst->type)),
             unit = inst->mode & MODE_UPDATES || bytes < 4 ? bytes : 4;
    uint32_t *low = emu_slot(warp, inst->out[0]), *high = emu_slot(warp, inst->out[1]);
    LaneMask with_units[5] = {0};
    emu_note_form(warp, " bytes=%u", bytes);
    check_resource(warp, first_lane(active), inst, 0);
    EACH_ACTIVE(lane, active) {
        uint64_t address;
        uint32_t valid = locate(warp, lane, inst, 0, bytes, unit, &address);
        with_units[valid == bytes ? 4 : valid / 4] |= lane_bit(lane);
        low[lane] = (uint32_t)address;
        high[lane] = (uint32_t)(address >> 32);
    }
    Slot in[2 + 4] = {inst->out[0], inst->out[1]};
    int data_count = inst->in_count - BUFFER_INPUTS, result_count = inst->out_count - 2;
    memcpy(in + 2, inst->in + BUFFER_INPUTS, (size_t)data_count * sizeof(Slot));
    Inst plain = *inst;
    plain.in = in;
    plain.out = inst->out + 2;
    plain.offset = 0;
    plain.flags |= INST_WIDE_ADDRESS;
    plain.queue = QUEUE_GLOBAL;
    for (int i = 0; i < result_count && active != with_units[4]; i++)
        emu_write_uniform(warp, plain.out[i], active, 0);
    for (int units = 4; units > 0; units--) {
        if (units < 4) plain.count = (uint8_t)units;
        plain.in_count = (uint16_t)(2 + min_of(data_count, units));
        plain.out_count = (uint16_t)min_of(result_count, units);
        if (with_units[units]) perform(warp, &plain, with_units[units]);
    }
    issue_to_vm(warp);
    return STEP_NEXT;
}

// ---- Loads to LDS [CDNA 9.1.9]

// Each lane has its own place after the first lane's address. A narrow value fills a word, and a lane that
// is out of range writes zeros. Loads land in order, so one may overwrite another that is in flight.
Step amd_load_to_lds(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t bytes = inst->count, unit = bytes < 4 ? bytes : 4, written = bytes < 4 ? 4 : bytes,
             pitch = bytes > 4 ? 16 : 4;
    uint32_t start = emu_input(warp, inst, 0, first_lane(active)) + (uint32_t)inst->offset;
    bool from_buffer = inst->in_count > BUFFER_INPUTS;
    if (from_buffer) check_resource(warp, first_lane(active), inst, 1);
    Queue *queue = &warp->queues[QUEUE_COPY];
    uint32_t done = queue->done;
    queue->done = queue->time; // So that the checks take the earlier loads to be over.
    Place sources[WAVE_LANES], targets[WAVE_LANES];
    LaneMask reading = 0;
    EACH_ACTIVE(lane, active) {
        uint64_t address = emu_input64(warp, inst, 1, lane) + (uint64_t)inst->offset;
        uint32_t valid = from_buffer ? locate(warp, lane, inst, 1, bytes, unit, &address) : bytes;
        Move move = {.bytes = (uint16_t)written, .valid_bytes = (uint16_t)valid};
        targets[lane] = move.to =
            emu_resolve(warp, lane, SPACE_SHARED, start + pitch * (uint32_t)lane, written, 4);
        if (valid) {
            sources[lane] = move.from = emu_resolve(warp, lane, SPACE_GLOBAL, address, valid, unit);
            reading |= lane_bit(lane);
        }
        emu_plan_move(warp, &queue->moves, move, emu_stamp(warp, QUEUE_COPY, inst->read_site, lane),
                      emu_stamp(warp, QUEUE_COPY, inst->write_site, lane));
    }
    queue->done = done;
    if (!(inst->mode & MODE_MARKED)) queue->tracked = queue->time;
    emu_count_access(warp->launch, sources, reading, (int)bytes, NULL);
    emu_count_access(warp->launch, targets, active, (int)pitch, NULL);
    issue_to_vm(warp);
    return STEP_NEXT;
}

// ---- For the clock

void amd_observe(Probe *probe, Warp *warp, const Inst *inst, const Action *action, LaneMask active) {
    bool copies = action->kind == ACT_COPY, from_buffer = inst->needed >= BUFFER_INPUTS;
    uint32_t bytes = copies ? inst->count : (uint32_t)(inst->count * type_bytes(inst->type));
    uint64_t addresses[WAVE_LANES] = {0};
    LaneMask in_range = active;
    EACH_ACTIVE(lane, active) {
        if (!from_buffer)
            addresses[lane] = copies ? emu_input64(warp, inst, 1, lane) + (uint64_t)inst->offset
                                     : emu_address(warp, inst, lane);
        else if (!locate(warp, lane, inst, copies, bytes, bytes < 4 ? bytes : 4, &addresses[lane]))
            in_range &= ~lane_bit(lane);
    }
    probe_lanes(probe, copies ? SPACE_GLOBAL : inst->space, in_range, addresses, (int)bytes,
                action->kind == ACT_STORE || action->kind == ACT_ATOMIC);
    if (!copies) return;
    uint32_t start = emu_input(warp, inst, 0, first_lane(active)) + (uint32_t)inst->offset,
             pitch = bytes > 4 ? 16 : 4;
    EACH_LANE(lane, WAVE_LANES) addresses[lane] = start + pitch * (uint32_t)lane;
    probe_lanes(probe, SPACE_SHARED, active, addresses, (int)pitch, true);
}
