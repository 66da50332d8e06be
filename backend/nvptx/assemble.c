// Runs ptxas and fatbinary.
#include "heddle/assemble.h"
#include "heddle/system.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 8 }; // of ptxas, each with whole entries

static const Tool *cuda_tool(Arena *arena, const char *name, const char *variable) {
    const char **folders = NEW_ARRAY(arena, const char *, 5), **next = folders;
    const char *home = getenv("CUDA_HOME"), *own = executable_folder(arena);
    if (home && *home) *next++ = arena_printf(arena, "%s/bin", home);
    // Where `make setup` and `make install` put them. A CUDA_HOME that is set replaces the usual one.
    *next++ = arena_printf(arena, "%s/cuda/bin", own);
    *next++ = arena_printf(arena, "%s/../lib/heddle/cuda/bin", own);
    if (!home || !*home) *next = "/usr/local/cuda/bin";
    Tool tool = {
        name, variable, folders,
        arena_printf(arena,
                     "install the CUDA Toolkit 12.8 or later and put it on PATH, or set CUDA_HOME or %s",
                     variable),
        NULL};
    return arena_copy(arena, &tool, sizeof tool);
}

static const char *next_line(Arena *arena, const char **at) {
    if (!**at) return NULL;
    const char *start = *at, *end = strchrnul(start, '\n');
    *at = end + !!*end;
    return arena_strndup(arena, start, (size_t)(end - start));
}

// Returns false.
static bool report_failure(Context *cx, Loc loc, const Tool *tool, const Target *target,
                           const CommandResult *result) {
    const char *messages = text_string(&result->messages);
    bool is_old = strstr(messages, "Unsupported .version") || strstr(messages, "is not defined for option");
    if (is_old)
        diag_error(cx, (Loc){0}, "%s (%s) is too old for %s; %s", tool->name, tool_find(&cx->arena, tool),
                   target->name, tool->advice);
    else
        diag_error(cx, loc, "%s could not assemble the code for %s, and exited with status %d", tool->name,
                   target->name, result->status);
    report_tool_messages(cx, tool, result);
    return false;
}

static const Kernel *entry_named_in(const Assembly *assembly, const char *line) {
    for (int i = 0; i < assembly->entry_count; i++) {
        const char *name = assembly->entries[i]->name;
        size_t length = strlen(name);
        for (const char *at = line; (at = strstr(at + 1, name));)
            if (strchr(" '", at[-1]) && (at[length] == '\'' || !at[length])) return assembly->entries[i];
    }
    return NULL;
}

// ptxas succeeds even when it serializes products or ignores a register count, and says so in a C75xx line.
static void report_findings(Context *cx, const Assembly *assembly, const char *messages) {
    const Kernel *entry = assembly->entries[0];
    for (const char *line; (line = next_line(&cx->arena, &messages));) {
        const Kernel *named = *line ? entry_named_in(assembly, line) : NULL;
        const char *frame = strstr(line, "stack frame, "), *finding = strstr(line, "(C75");
        if (named) entry = named;
        if (frame)
            report_spills(cx, entry, assembly->target, strtol(frame + strlen("stack frame, "), NULL, 10));
        if (!finding) continue;
        diag_warning(cx, entry->loc,
                     "ptxas slowed %s down on %s; narrower tiles or another schedule may avoid that",
                     entry->name, assembly->target->name);
        diag_note(cx, (Loc){0}, "ptxas says: %s", finding);
    }
}

bool assemble_cubin(Context *cx, Assembly *assembly) {
    Command command = {.cx = cx, .tool = cuda_tool(&cx->arena, "ptxas", "HEDDLE_PTXAS")};
    command_add(&command, "-arch=%s", assembly->target->name);
    command_add(&command, "-v");
    if (assembly->entry_count > 1)
        command_add(&command, "--split-compile=%d", (int)min_of(assembly->entry_count, MAX_THREADS));
    if (assembly->line_info) command_add(&command, "-lineinfo");
    command_add(&command, "%s", command_input(&command, assembly->emitted.assembly));
    command_add(&command, "-o");
    command_add(&command, "%s", command_output());
    CommandResult result;
    if (!command_run(&command, &result)) return false;
    if (result.status)
        return report_failure(cx, assembly->entries[0]->loc, command.tool, assembly->target, &result);
    report_findings(cx, assembly, text_string(&result.messages));
    assembly->binary = result.output;
    return true;
}

bool assemble_fatbin(Context *cx, Assembly *const *parts, int part_count, Text *out) {
    Command command = {.cx = cx, .tool = cuda_tool(&cx->arena, "fatbinary", "HEDDLE_FATBINARY")};
    command_add(&command, "--64");
    command_add(&command, "--create=%s", command_output());
    for (int i = 0; i < part_count; i++) {
        const char *number = strchr(parts[i]->target->name, '_') + 1;
        command_add(&command, "--image3=kind=elf,sm=%s,file=%s", number,
                    command_input(&command, parts[i]->binary));
        command_add(&command, "--image3=kind=ptx,sm=%s,file=%s", number,
                    command_input(&command, parts[i]->emitted.assembly));
    }
    CommandResult result;
    if (!command_run(&command, &result)) return false;
    if (result.status)
        return report_failure(cx, (Loc){0}, command.tool, parts[part_count - 1]->target, &result);
    *out = result.output;
    return true;
}
