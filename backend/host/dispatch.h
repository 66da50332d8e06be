// From a plan and its terms to what runtime.h takes, for hosts that interpret the plan.
#ifndef HEDDLE_DISPATCH_H
#define HEDDLE_DISPATCH_H

#include "runtime.h"

#include "heddle/host.h"
#include "heddle/system.h"

_Static_assert((int)HD_NVIDIA == (int)VENDOR_NVIDIA && (int)HD_AMD == (int)VENDOR_AMD,
               "the runtime numbers the vendors alike");

// With no entries yet.
static inline hd_code code_for(const Target *target) {
    return (hd_code){.vendor = target->vendor, target->name, target->architecture, target->portable};
}

static inline hd_function function_for(Arena *arena, const PlanEntry *entry, const void *binary,
                                       const void *text) {
    hd_assertion *assertions = NEW_ARRAY(arena, hd_assertion, entry->assertions.count), *next = assertions;
    VEC_EACH(each, &entry->assertions) *next++ = (hd_assertion){each->code, each->message};
    return (hd_function){entry->name,
                         binary,
                         text,
                         (unsigned)entry->threads,
                         (unsigned)entry->shared_bytes,
                         (unsigned)entry->cluster,
                         entry->persistent,
                         entry->cooperative,
                         entry->dependent,
                         assertions,
                         entry->assertions.count};
}

static inline void evaluate_map(const PlanMap *map, const uint64_t *terms, hd_map *made) {
    int rank = map->box.count;
    *made = (hd_map){.type = host_map_type(map), host_map_swizzle(map), (uint32_t)rank, terms[map->address]};
    for (int d = 0; d < rank; d++) {
        made->dimensions[d] = terms[map->dimensions[rank - 1 - d]];
        made->box[d] = (uint32_t)map->box.items[rank - 1 - d];
        if (d) made->stride_bytes[d - 1] = terms[map->stride_bytes[rank - 1 - d]];
    }
}

// The result points into `terms` and the three arrays, which have room for the entry's arguments and maps.
static inline hd_dispatch dispatch_for(const PlanEntry *entry, uint64_t *terms, uint64_t workspace,
                                       void **arguments, hd_map *maps, hd_descriptor *descriptors) {
    void **next = arguments;
    VEC_EACH(term, &entry->arguments) *next++ = &terms[*term]; // The low bytes come first.
    for (int i = 0; i < entry->maps.count; i++) {
        evaluate_map(&entry->maps.items[i], terms, &maps[i]);
        *next++ = &descriptors[i];
    }
    return (hd_dispatch){0,
                         (int64_t)terms[entry->iterations],
                         (int64_t)terms[entry->zeroed_bytes],
                         workspace,
                         arguments,
                         entry->arguments.count,
                         entry->maps.count,
                         maps,
                         descriptors};
}

// Loads the emulator in place of the target's driver. On failure, `dlerror` says why.
static inline void *load_emulator(Arena *arena, const Target *target) {
    const char *path = arena_printf(arena, "%s/%s", emulator_folder(arena),
                                    target->vendor == VENDOR_AMD ? "libamdhip64.so" : "libcuda.so.1");
    setenv("HEDDLE_EMU_TARGET", target->name, true);
    setenv("HEDDLE_EMU_CHECKS", "strict", false);
    hd_drivers[target->vendor].opened = false;
    return hd_drivers[target->vendor].library = dlopen(path, RTLD_NOW);
}

#endif
