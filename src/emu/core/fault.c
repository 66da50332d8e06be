// Words a fault for standard error: its kind, then each warp and line involved.
#include "machine.h"

#include <inttypes.h>

enum { MOST_WARPS_SHOWN = 24 };

static const char *const kind_names[STATUS_COUNT] = {
    [STATUS_RACE] = "race",
    [STATUS_DEADLOCK] = "deadlock",
    [STATUS_OUT_OF_BOUNDS] = "out of bounds",
    [STATUS_UNINITIALIZED] = "uninitialized",
    [STATUS_MISALIGNED] = "misaligned",
    [STATUS_ILLEGAL_INSTRUCTION] = "illegal instruction",
    [STATUS_TRAP] = "trap",
    [STATUS_ASSERTION] = "assertion",
    [STATUS_LIMIT] = "emulator limit",
};

static void print_inst(const Inst *inst) {
    fprintf(stderr, "line %d: %s", inst->line, inst->text);
    if (inst->origin) fprintf(stderr, " (%s)", inst->origin);
    fputc('\n', stderr);
}

static void print_block(const Launch *launch, uint64_t cluster, int rank) {
    const LaunchShape *shape = &launch->shape;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t size = shape->cluster[axis], count = shape->grid[axis] / size;
        fprintf(stderr, "%s%" PRIu64, axis ? ", " : "block (",
                cluster % count * size + (uint32_t)rank % size);
        cluster /= count;
        rank /= (int)size;
    }
    fputc(')', stderr);
}

static void print_warp(const Warp *warp, int lane) {
    print_block(warp->launch, warp->block->cluster->index, warp->block->rank);
    fprintf(stderr, " warp %d", warp->index);
    if (lane >= 0 && lane != SEVERAL_LANES) fprintf(stderr, " lane %d", lane);
}

static void open_report(Launch *launch, Status kind) {
    launch->status = kind;
    fflush(stdout);
    fprintf(stderr, "heddle-emu: %s in '%s': ", kind_names[kind], launch->kernel->name);
}

void emu_report(const Warp *warp, int lane, Status kind, const char *format, ...) {
    open_report(warp->launch, kind);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\n  at ", stderr);
    print_warp(warp, lane);
    fputs(", ", stderr);
    print_inst(warp->inst);
}

void emu_report_inst(const char *role, const Inst *inst) {
    fprintf(stderr, "  %s ", role);
    print_inst(inst);
}

void emu_report_stamp(const Launch *launch, const char *role, Stamp stamp) {
    int agent = stamp.agent % launch->cluster_agents,
        warp = agent % launch->block_agents / launch->warp_agents;
    fprintf(stderr, "  %s %s", role, warp < launch->block_warps ? "" : "background work that signals ");
    print_block(launch, emu_cluster_of(launch, stamp), agent / launch->block_agents);
    if (warp < launch->block_warps) fprintf(stderr, " warp %d", warp);
    if (warp < launch->block_warps && stamp.lane != SEVERAL_LANES)
        fprintf(stderr, " lane %d", (int)stamp.lane);
    fputs(", ", stderr);
    print_inst(&launch->kernel->code.items[launch->kernel->sites.items[stamp.site].inst]);
}

const char *emu_describe(Launch *launch, Place place) {
    const Region *region = place.region;
    if (region->space == SPACE_GLOBAL)
        return arena_printf(&launch->arena,
                            "global memory, %" PRIu64 " bytes into the %" PRIu64 " at %#" PRIx64,
                            place.offset, region->bytes, region->base);
    return arena_printf(&launch->arena, "shared memory at offset %" PRIu64, place.offset);
}

void emu_abort(Launch *launch) {
    longjmp(launch->abort, 1);
}

void emu_deadlock(Launch *launch) {
    open_report(launch, STATUS_DEADLOCK);
    fputs("no warp can go on\n", stderr);
    int stuck = 0;
    VEC_EACH(it, &launch->warps) {
        const Warp *warp = *it;
        if (!warp->live || stuck++ >= MOST_WARPS_SHOWN) continue;
        fputs("  ", stderr);
        print_warp(warp, -1);
        fprintf(stderr, " waits for %s, ", warp->waits_for);
        print_inst(warp->inst);
        for (int i = 0; warp->path_count > 1 && i < warp->path_count; i++) {
            fprintf(stderr, "    lanes %#" PRIx64 " are before ", warp->paths[i].lanes);
            print_inst(&launch->kernel->code.items[warp->paths[i].pc]);
        }
    }
    if (stuck > MOST_WARPS_SHOWN) fprintf(stderr, "  and %d more warps\n", stuck - MOST_WARPS_SHOWN);
    uint64_t unstarted = (launch->total_clusters - launch->next_cluster) * (uint64_t)launch->cluster_blocks;
    if (unstarted) fprintf(stderr, "  %" PRIu64 " blocks are not resident, and cannot start\n", unstarted);
    emu_abort(launch);
}

void emu_note_form(Warp *warp, const char *format, ...) {
    Launch *launch = warp->launch;
    if (!launch->forms) return;
    char details[160], form[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(details, sizeof details, format, arguments);
    va_end(arguments);
    snprintf(form, sizeof form, "%d\t%s%s\n", warp->inst->line, warp->inst->text, details);
    if (map_get_text(&launch->noted_forms, form)) return;
    map_put_text(&launch->arena, &launch->noted_forms, form, launch);
    fputs(form, launch->forms);
    fflush(launch->forms); // A line at a time, since processes may share the file.
}
