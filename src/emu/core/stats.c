// Counts a launch's memory traffic, and writes the line that HEDDLE_EMU_STATS asks for.
#include "machine.h"

#include <inttypes.h>

enum { SECTOR_BYTES = 32, MAX_BANKS = 64 };

static bool add_distinct(uint64_t *seen, int *count, uint64_t value) {
    for (int i = *count - 1; i >= 0; i--)
        if (seen[i] == value) return false;
    seen[(*count)++] = value;
    return true;
}

// A group of lanes takes as many wavefronts as its busiest bank has distinct words.
static void count_group(Launch *launch, const Place *places, LaneMask group, int banks) {
    uint64_t seen[MAX_LANES];
    int count = 0, loads[MAX_BANKS] = {0}, most = 0;
    EACH_ACTIVE(lane, group) {
        uint64_t word = places[lane].offset / 4;
        if (add_distinct(seen, &count, word)) most = (int)max_of(most, ++loads[word % (uint64_t)banks]);
    }
    launch->stats.shared_wavefronts += (uint64_t)most;
    launch->stats.shared_conflicts += (uint64_t)max_of(most - 1, 0);
}

static void count_wavefronts(Launch *launch, const Place *places, LaneMask active, int bytes,
                             const Banking *banking) {
    if (banking) {
        for (int i = 0; i < COUNT_OF(banking->groups) && banking->groups[i]; i++)
            count_group(launch, places, active & banking->groups[i], banking->banks);
        return;
    }
    int banks = launch->gpu->banks, group = (int)max_of(banks / slots_for(bytes), 1);
    for (int first = 0; first < launch->gpu->lanes; first += group)
        count_group(launch, places, active & ~(LaneMask)0 >> (MAX_LANES - group) << first, banks);
}

void emu_count_access(Launch *launch, const Place *places, LaneMask active, int bytes,
                      const Banking *banking) {
    if (!launch->counts) return;
    uint64_t sectors[MAX_LANES];
    int count = 0;
    LaneMask shared = 0;
    EACH_ACTIVE(lane, active) {
        const Region *region = places[lane].region;
        if (region->space == SPACE_SHARED) shared |= lane_bit(lane);
        if (region->space != SPACE_GLOBAL) continue;
        launch->stats.global_bytes += (uint64_t)bytes;
        add_distinct(sectors, &count, (region->base + places[lane].offset) / SECTOR_BYTES);
    }
    launch->stats.global_sectors += (uint64_t)(count * ceil_div(bytes, SECTOR_BYTES));
    if (shared) count_wavefronts(launch, places, shared, bytes, banking);
}

void emu_count_run(Launch *launch, uint64_t address, uint64_t bytes) {
    launch->stats.global_bytes += bytes;
    launch->stats.global_sectors += (address + bytes - 1) / SECTOR_BYTES - address / SECTOR_BYTES + 1;
}

void emu_append_stats(const Launch *launch, const char *path) {
    FILE *file = fopen(path, "a");
    if (!file) {
        fprintf(stderr, "heddle-emu: cannot append to '%s': %m\n", path);
        return;
    }
    const Stats *stats = &launch->stats;
    fprintf(file,
            "{\"entry\": \"%s\", \"blocks\": %" PRIu64 ", \"threads\": %d, \"instructions\": %" PRIu64
            ", \"matrix_flops\": %" PRIu64 ", \"global_bytes\": %" PRIu64 ", \"global_sectors\": %" PRIu64
            ", \"shared_wavefronts\": %" PRIu64 ", \"shared_conflicts\": %" PRIu64 ", \"dependent\": %s}\n",
            launch->kernel->name, launch->total_clusters * (uint64_t)launch->cluster_blocks,
            launch->block_threads, stats->instructions, stats->matrix_flops, stats->global_bytes,
            stats->global_sectors, stats->shared_wavefronts, stats->shared_conflicts,
            launch->shape.dependent ? "true" : "false");
    fclose(file);
}
