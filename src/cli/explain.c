// `heddle explain`: schedules and assembles each kernel, and prints the report on it.
#include "heddle/explain.h"

#include "commands.h"

#include "heddle/system.h"

static bool can_assemble(Build *build, const Target *target) {
    return !build->options->no_assemble && (target->vendor != VENDOR_NVIDIA || has_ptxas(&build->cx.arena));
}

// Assembles each unit, since only an assembler knows what spills. Its reports join the unit's diagnostics,
// where `explain` lists each warning as something that the compiler gave up.
static bool assemble_units(Build *build) {
    VEC_EACH(unit, &build->units) {
        const Target *target = (*unit)->target;
        Module *module = build_module(build, target, (*unit)->entries.items, (*unit)->entries.count);
        module->wanted.assembly = can_assemble(build, target);
        module->wants_binary = module->wanted.assembly && target->vendor == VENDOR_NVIDIA;
    }
    if (!build_emit(build)) return false;
    for (int i = 0; i < build->units.count; i++) {
        Unit *unit = build->units.items[i];
        Context *found = &build->modules.items[i]->cx;
        diag_copy(&unit->cx, found);
        VEC_EACH(it, &found->diagnostics)
            if (it->kind == DIAG_WARNING) diag_remark(&unit->cx, it->loc, "%s", it->message);
        found->diagnostics.count = 0;
    }
    return true;
}

bool explain_command(Build *build) {
    Arena *arena = &build->cx.arena;
    const Options *options = build->options;
    VEC_EACH(path, &options->outputs)
        if (!has_suffix(*path, ".svg")) usage_error("explain draws a .svg file, and '%s' is not one", *path);
    if (!build_load(build) || !build_elaborate(build) || !build_schedule(build)) return false;
    if (!options->no_assemble && !assemble_units(build)) return false;
    Text text = {.arena = arena}, picture = {.arena = arena};
    Timelines timelines = {0};
    VEC_EACH(unit, &build->units)
        explain_kernel(&text,
                       &(Explained){&(*unit)->cx, (*unit)->target, &(*unit)->entries, (*unit)->plan,
                                    (*unit)->kernel->name, can_assemble(build, (*unit)->target)},
                       &timelines);
    timelines_draw(&picture, &timelines);
    OutputFiles files = {0};
    VEC_EACH(path, &options->outputs) VEC_PUSH(arena, &files, (OutputFile){*path, picture});
    VEC_PUSH(arena, &files, (OutputFile){"-", text});
    return build_report(build) && outputs_write(&build->cx, &files);
}
