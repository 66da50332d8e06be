// Addresses, loads, stores and atomics.
#include "machine.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { WIDEST_ACCESS = 64 };

// ---- Addresses

static _Noreturn void report_outside(Warp *warp, int lane, const char *space, const Region *region,
                                     uint64_t address, uint64_t bytes) {
    if (!region)
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "there is no %s memory at %#" PRIx64, space, address);
    EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS,
              "%" PRIu64 " bytes at offset %" PRId64 " of the %" PRIu64 " bytes of %s memory at %#" PRIx64,
              bytes, (int64_t)(address - region->base), region->bytes, space, region->base);
}

static inline bool holds(const Region *region, uint64_t address, uint64_t bytes) {
    return region && address - region->base < region->bytes &&
           bytes <= region->bytes - (address - region->base);
}

static inline Place place_in(Warp *warp, int lane, const char *space, Region *region, uint64_t address,
                             uint64_t bytes) {
    if (!holds(region, address, bytes)) report_outside(warp, lane, space, region, address, bytes);
    return (Place){region, address - region->base};
}

static Place resolve_shared(Warp *warp, int lane, Space space, uint64_t address, uint64_t bytes) {
    Block *block = warp->block;
    uint64_t rank = address >> RANK_SHIFT;
    if (space == SPACE_SHARED && !rank) address |= (uint64_t)block->rank << RANK_SHIFT;
    if (space == SPACE_CLUSTER && rank < (uint64_t)warp->launch->cluster_blocks)
        block = &block->cluster->blocks[rank];
    return place_in(warp, lane, "shared", &block->shared, address, bytes);
}

static Place resolve_local(Warp *warp, int lane, uint64_t address, uint64_t bytes) {
    Region own = {.bytes = (uint64_t)warp->launch->kernel->local_bytes};
    if (!holds(&own, address, bytes)) report_outside(warp, lane, "local", &own, address, bytes);
    return (Place){&warp->local, (uint64_t)lane * own.bytes + address};
}

// No device has been given access to a peer's memory.
static Region *reach(Warp *warp, int lane, uint64_t address) {
    Region *region = emu_nearest_region(address);
    int device = emu_owner(warp->launch->kernel).device;
    if (region && !region->on_host && region->owner.device != device)
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS,
                  "%#" PRIx64 " is in the memory of device %d, but the kernel runs on device %d", address,
                  region->owner.device, device);
    return region;
}

Place emu_resolve(Warp *warp, int lane, Space space, uint64_t address, uint64_t bytes, uint64_t alignment) {
    Launch *launch = warp->launch;
    if (address & (alignment - 1))
        EMU_FAULT(warp, lane, STATUS_MISALIGNED, "address %#" PRIx64 " is not a multiple of %" PRIu64,
                  address, alignment);
    if (space == SPACE_GENERIC) {
        space = space_of_generic(address);
        if (space != SPACE_GLOBAL) address %= WINDOW_OF(1);
    } else if (space != SPACE_GLOBAL) {
        address = (uint32_t)address;
    }
    switch (space) {
    case SPACE_SHARED:
    case SPACE_CLUSTER: return resolve_shared(warp, lane, space, address, bytes);
    case SPACE_LOCAL: return resolve_local(warp, lane, address, bytes);
    case SPACE_PARAM: return place_in(warp, lane, "parameter", &launch->params, address, bytes);
    default:
        if (!holds(launch->last_region, address, bytes)) launch->last_region = reach(warp, lane, address);
        return place_in(warp, lane, "global", launch->last_region, address, bytes);
    }
}

// ---- Bytes. The common sizes are spelled out so that they compile to single moves.

static inline void copy_bytes(void *to, const void *from, size_t bytes) {
    switch (bytes) {
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    case 16: memcpy(to, from, 16); break;
    default: memcpy(to, from, bytes);
    }
}

static inline void copy_element(void *to, const void *from, size_t bytes) {
    if (bytes > sizeof(uint64_t)) __builtin_unreachable();
    copy_bytes(to, from, bytes);
}

static inline bool same_bytes(const void *a, const void *b, size_t bytes) {
    switch (bytes) {
    case 2: return !memcmp(a, b, 2);
    case 4: return !memcmp(a, b, 4);
    case 8: return !memcmp(a, b, 8);
    case 16: return !memcmp(a, b, 16);
    default: return !memcmp(a, b, bytes);
    }
}

static const uint64_t all_ones[WIDEST_ACCESS / 8] = {~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};

bool emu_read_bytes(Place place, void *data, void *undefined, size_t bytes) {
    copy_bytes(data, place_data(place), bytes);
    if (!place.region->defined) return false;
    const uint8_t *defined = place.region->defined + place.offset;
    if (bytes <= WIDEST_ACCESS && same_bytes(defined, all_ones, bytes)) return false;
    uint8_t any = 0;
    for (size_t i = 0; i < bytes; i++) any |= ((uint8_t *)undefined)[i] = (uint8_t)~defined[i];
    return any != 0;
}

void emu_write_bytes(Launch *launch, Place place, const void *data, const void *undefined, size_t bytes) {
    if (place.region->space != SPACE_LOCAL && !same_bytes(place_data(place), data, bytes)) launch->progress++;
    copy_bytes(place_data(place), data, bytes);
    if (!place.region->defined) return;
    uint8_t *defined = place.region->defined + place.offset;
    if (!undefined && bytes <= WIDEST_ACCESS)
        copy_bytes(defined, all_ones, bytes);
    else
        for (size_t i = 0; i < bytes; i++)
            defined[i] = undefined ? (uint8_t)~((const uint8_t *)undefined)[i] : 0xFF;
}

// Threads that hold copies of one value may all store it.
void emu_store_bytes(Warp *warp, Stamp stamp, Place place, const void *data, const void *undefined,
                     size_t bytes) {
    if (!same_bytes(place_data(place), data, bytes) || !emu_repeats_write(warp, stamp, place))
        emu_touch(warp, stamp, place, bytes);
    emu_write_bytes(warp->launch, place, data, undefined, bytes);
}

// ---- Between a lane's bytes and its registers

typedef struct LaneData {
    uint32_t words[WIDEST_ACCESS / 4], undefined[WIDEST_ACCESS / 4];
} LaneData;

static int access_bytes(const Inst *inst) {
    return type_bytes(inst->type) * inst->count;
}

static bool is_dense(const Inst *inst, int slots) {
    return (inst->mode & MODE_PACKED || type_bytes(inst->type) >= 4) &&
           slots == slots_for(access_bytes(inst));
}

static uint64_t element_at(const uint32_t *words, ValueType type, int index) {
    uint64_t value = 0;
    int bytes = type_bytes(type);
    copy_element(&value, (const uint8_t *)words + (ptrdiff_t)index * bytes, (size_t)bytes);
    return extend_bits(value, 8 * bytes, type_is_signed(type));
}

static inline void spread(const Inst *inst, const uint32_t *words, uint32_t (*rows)[MAX_LANES], int lane) {
    if (is_dense(inst, inst->out_count)) {
        for (int i = 0; i < inst->out_count; i++) rows[i][lane] = words[i];
        return;
    }
    int each = inst->out_count / inst->count;
    for (int i = 0; i < inst->count; i++) {
        uint64_t value = element_at(words, inst->type, i);
        for (int j = 0; j < each; j++) rows[i * each + j][lane] = (uint32_t)(value >> 32 * j);
    }
}

static inline void gather(const Inst *inst, const uint32_t *const *rows, int lane, uint32_t *words) {
    int bytes = type_bytes(inst->type);
    if (inst->mode & MODE_PACKED || bytes >= 4 || inst->count == 1) {
        for (int i = 0; i < slots_for(access_bytes(inst)); i++) words[i] = rows[i] ? rows[i][lane] : 0;
        return;
    }
    for (int i = 0; i < inst->count; i++) {
        uint64_t value = rows[i] ? rows[i][lane] : 0;
        copy_element((uint8_t *)words + (ptrdiff_t)i * bytes, &value, (size_t)bytes);
    }
}

// A load's or an atomic's results, on their way to the registers.
typedef struct Results {
    uint32_t (*values)[MAX_LANES], (*undefined)[MAX_LANES];
    bool any_undefined;
} Results;

static Results open_results(const Warp *warp) {
    return (Results){warp->launch->staging, warp->launch->staging + MAX_OPERANDS, false};
}

static inline void put_result(Results *results, const Inst *inst, int lane, const LaneData *data,
                              bool garbage) {
    spread(inst, data->words, results->values, lane);
    if (!garbage) return;
    if (!results->any_undefined) memset(results->undefined, 0, inst->out_count * sizeof *results->undefined);
    results->any_undefined = true;
    spread(inst, data->undefined, results->undefined, lane);
}

static void close_results(Warp *warp, const Inst *inst, LaneMask active, const Results *results) {
    for (int i = 0; i < inst->out_count; i++)
        emu_write(warp, inst->out[i], active, results->values[i],
                  results->any_undefined ? results->undefined[i] : NULL);
}

typedef struct Sources {
    const uint32_t *values[WIDEST_ACCESS], *undefined[WIDEST_ACCESS];
    bool any_undefined;
} Sources;

static void open_sources(Sources *sources, Warp *warp, const Inst *inst, LaneMask active) {
    int first = emu_address_slots(inst);
    sources->any_undefined = false;
    for (int i = 0; i < inst->in_count - first; i++) {
        sources->values[i] = emu_slot(warp, inst->in[first + i]);
        sources->undefined[i] = emu_undefined(warp, inst->in[first + i], active);
        sources->any_undefined |= sources->undefined[i] != NULL;
    }
}

static void need_defined_data(Warp *warp, const Inst *inst, LaneMask lanes, const char *use) {
    int first = emu_address_slots(inst),
        bytes = inst->mode & MODE_PACKED ? access_bytes(inst) : type_bytes(inst->type);
    for (int i = first; i < inst->in_count; i++)
        emu_need_defined(warp, inst->in[i], lanes, bytes < 4 ? (1U << 8 * bytes) - 1 : ~0U, use);
}

// ---- The handlers

static void resolve_all(Warp *warp, const Inst *inst, LaneMask active, Place *places) {
    uint64_t bytes = (uint64_t)access_bytes(inst);
    uint64_t alignment = inst->alignment ? inst->alignment : bytes;
    uint64_t last_address = 0;
    const Place *last = NULL;
    EACH_ACTIVE(lane, active) {
        // Lanes mostly go to one region, except in local memory, where each has a part of its own.
        uint64_t address = emu_address(warp, inst, lane),
                 offset = last ? last->offset + address - last_address : 0;
        if (last && last->region->space != SPACE_LOCAL && !(address & (alignment - 1)) &&
            holds(last->region, last->region->base + offset, bytes)) {
            places[lane] = (Place){last->region, offset};
            continue;
        }
        last = &places[lane];
        last_address = address;
        places[lane] = emu_resolve(warp, lane, inst->space, address, bytes, alignment);
        if (inst->write_site && places[lane].region->read_only)
            EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "the memory cannot be written");
    }
    emu_count_access(warp->launch, places, active, (int)bytes, inst->banking);
}

Step emu_load(Warp *warp, const Inst *inst, LaneMask active) {
    Place places[MAX_LANES];
    resolve_all(warp, inst, active, places);
    Results results = open_results(warp);
    size_t bytes = (size_t)access_bytes(inst);
    Stamp stamp = emu_stamp(warp, inst->queue, inst->read_site, 0);
    LaneData data = {0};
    EACH_ACTIVE(lane, active) {
        stamp.lane = lane;
        emu_touch(warp, stamp, places[lane], bytes);
        put_result(&results, inst, lane, &data,
                   emu_read_bytes(places[lane], data.words, data.undefined, bytes));
        if (inst->scope) emu_observe(warp, places[lane]);
    }
    if (inst->mode & MODE_ACQUIRE) emu_acquire(warp, inst->scope);
    if (inst->scope) emu_poll(warp, emu_address(warp, inst, first_lane(active)));
    close_results(warp, inst, active, &results);
    return STEP_NEXT;
}

// Leaves at each place what a strong write releases, by its own mode or after a fence.
static void signal_all(Warp *warp, const Inst *inst, LaneMask lanes, const Place *places, bool continues) {
    Release *own = inst->mode & MODE_RELEASE ? emu_release(warp, inst->scope) : NULL;
    EACH_ACTIVE(lane, lanes) {
        Release *fenced = warp->fence_lanes >> lane & 1 ? warp->fence : NULL;
        emu_signal(warp->launch, places[lane], fenced, continues);
        if (fenced) emu_signal(warp->launch, places[lane], warp->wider_fence, true);
        emu_signal(warp->launch, places[lane], own, true);
    }
    emu_drop_release(warp->launch, own);
}

Step emu_store(Warp *warp, const Inst *inst, LaneMask active) {
    Place places[MAX_LANES];
    resolve_all(warp, inst, active, places);
    Sources sources;
    open_sources(&sources, warp, inst, active);
    size_t bytes = (size_t)access_bytes(inst);
    Stamp stamp = emu_stamp(warp, inst->queue, inst->write_site, 0);
    LaneData data = {0};
    EACH_ACTIVE(lane, active) {
        Place place = places[lane];
        stamp.lane = lane;
        gather(inst, sources.values, lane, data.words);
        if (sources.any_undefined) {
            if (place.region->space == SPACE_GLOBAL)
                need_defined_data(warp, inst, lane_bit(lane), "a global store");
            gather(inst, sources.undefined, lane, data.undefined);
        }
        emu_store_bytes(warp, stamp, place, data.words, sources.any_undefined ? data.undefined : NULL, bytes);
    }
    if (inst->scope) signal_all(warp, inst, active, places, false);
    return STEP_NEXT;
}

static uint64_t combine_floats(AtomicOp op, ValueType type, bool flush, uint64_t old, uint64_t value) {
    double a = emu_decode(type, old), b = emu_decode(type, value),
           least = flush ? type_least_normal(TYPE_F32) : 0;
    if (fabs(a) < least) a *= 0;
    if (fabs(b) < least) b *= 0;
    double result = op == ATOMIC_MIN   ? fmin(a, b)
                    : op == ATOMIC_MAX ? fmax(a, b)
                    : op == ATOMIC_SUB ? a - b
                                       : a + b;
    return emu_encode(type, fabs(result) < least ? result * 0 : result);
}

uint64_t emu_combine(AtomicOp op, ValueType type, bool flush, uint64_t old, uint64_t value) {
    if (op == ATOMIC_EXCHANGE) return value;
    if (type_is_float(type)) return combine_floats(op, type, flush, old, value);
    int spare = 64 - 8 * type_bytes(type);
    bool less = type_is_signed(type) ? (int64_t)(old << spare) < (int64_t)(value << spare) : old < value;
    switch (op) {
    case ATOMIC_ADD: return old + value;
    case ATOMIC_SUB: return old - value;
    case ATOMIC_MIN: return less ? old : value;
    case ATOMIC_MAX: return less ? value : old;
    case ATOMIC_AND: return old & value;
    case ATOMIC_OR: return old | value;
    case ATOMIC_XOR: return old ^ value;
    case ATOMIC_INCREMENT: return old >= value ? 0 : old + 1;
    case ATOMIC_DECREMENT: return !old || old > value ? value : old - 1;
    default: return value;
    }
}

// Turns `data` from the lane's operand into what the memory will hold.
static void apply_atomic(const Inst *inst, const Sources *sources, int lane, Place place, const uint32_t *old,
                         uint32_t *data) {
    size_t bytes = (size_t)type_bytes(inst->type);
    if (inst->op == ATOMIC_COMPARE) {
        bool equal = same_bytes(old, data, (size_t)access_bytes(inst));
        if (equal)
            gather(inst, sources->values + slots_for(access_bytes(inst)), lane, data);
        else
            memcpy(data, old, (size_t)access_bytes(inst));
        return;
    }
    bool flush = inst->mode & MODE_FLUSH && place.region->space == SPACE_GLOBAL;
    for (int i = 0; i < inst->count; i++) {
        uint64_t result = emu_combine(inst->op, inst->type, flush, element_at(old, inst->type, i),
                                      element_at(data, inst->type, i));
        copy_element((uint8_t *)data + i * bytes, &result, bytes);
    }
}

Step emu_atomic(Warp *warp, const Inst *inst, LaneMask active) {
    Launch *launch = warp->launch;
    Place places[MAX_LANES];
    resolve_all(warp, inst, active, places);
    need_defined_data(warp, inst, active, "an atomic");
    Sources sources;
    open_sources(&sources, warp, inst, active);
    Results results = open_results(warp);
    size_t bytes = (size_t)access_bytes(inst);
    uint64_t progress = launch->progress;
    LaneData old = {0}, data = {0};
    if (inst->out_count)
        EACH_ACTIVE(lane, active) emu_observe(warp, places[lane]);
    if (inst->mode & MODE_ACQUIRE) emu_acquire(warp, inst->scope);
    EACH_ACTIVE(lane, active) {
        Place place = places[lane];
        emu_touch(warp, emu_stamp(warp, inst->queue, inst->write_site, lane), place, bytes);
        bool garbage = emu_read_bytes(place, old.words, old.undefined, bytes) && launch->checks;
        bool keeps_garbage = garbage && inst->op != ATOMIC_EXCHANGE;
        if (keeps_garbage && place.region->space == SPACE_GLOBAL)
            EMU_FAULT(warp, lane, STATUS_UNINITIALIZED, "an atomic updates %s, which was never written",
                      emu_describe(launch, place));
        gather(inst, sources.values, lane, data.words);
        apply_atomic(inst, &sources, lane, place, old.words, data.words);
        emu_write_bytes(launch, place, data.words, keeps_garbage ? all_ones : NULL, bytes);
        if (inst->out_count) put_result(&results, inst, lane, &old, garbage);
    }
    signal_all(warp, inst, active, places, true);
    if (inst->out_count && launch->progress == progress)
        emu_poll(warp, emu_address(warp, inst, first_lane(active)));
    close_results(warp, inst, active, &results);
    return STEP_NEXT;
}
