// Links a relocatable object into a code object, with ld.lld.
#include "heddle/assemble.h"
#include "heddle/system.h"

#include <llvm/Config/llvm-config.h>

static Tool linker(Arena *arena) {
    const char *const folders[] = {arena_printf(arena, "/usr/lib/llvm-%d/bin", LLVM_VERSION_MAJOR),
                                   "/opt/rocm/llvm/bin", NULL};
    return (Tool){"ld.lld", "HEDDLE_LLD", arena_copy(arena, folders, sizeof folders),
                  "install LLVM's linker and put it on PATH, or set HEDDLE_LLD",
                  arena_printf(arena, "ld.lld-%d", LLVM_VERSION_MAJOR)};
}

const char *find_lld(Arena *arena) {
    Tool lld = linker(arena);
    return tool_find(arena, &lld);
}

bool assemble_code_object(Context *cx, Assembly *assembly) {
    const Tool lld = linker(&cx->arena);
    Command command = {.cx = cx, .tool = &lld};
    command_add(&command, "-shared");
    command_add(&command, "--threads=1");
    command_add(&command, "%s", command_input(&command, assembly->emitted.object));
    // lld replaces a named output by renaming, which a file in memory does not allow.
    command_add(&command, "-o");
    command_add(&command, "-");
    command.writes_to_standard_output = true;
    CommandResult result;
    if (!command_run(&command, &result)) return false;
    if (result.status) {
        diag_error(cx, (Loc){0},
                   "ld.lld (%s) could not link the code for %s; if it is older than LLVM %d, set HEDDLE_LLD "
                   "to a newer one",
                   tool_find(&cx->arena, &lld), assembly->target->name, LLVM_VERSION_MAJOR);
        report_tool_messages(cx, &lld, &result);
        return false;
    }
    assembly->binary = result.output;
    return true;
}
