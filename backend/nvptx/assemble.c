// Runs ptxas and fatbinary.
#include "heddle/assemble.h"
#include "heddle/system.h"
#include "nvptx.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 8 }; // Each of ptxas's threads takes whole entries.

static const Tool *cuda_tool(Arena *arena, const char *name, const char *variable) {
    const char **folders = NEW_ARRAY(arena, const char *, 7), **next = folders;
    const char *home = getenv("CUDA_HOME"), *own = own_folder(arena);
    if (home && *home) *next++ = arena_printf(arena, "%s/bin", home);
    // `make setup` and `make install` put the tools in these folders. CUDA_HOME, if set, replaces
    // /usr/local/cuda.
    *next++ = arena_printf(arena, "%s/cuda/bin", own);
    *next++ = arena_printf(arena, "%s/heddle/cuda/bin", own);
    // NVIDIA's Python packages lie beside Heddle's.
    *next++ = arena_printf(arena, "%s/../../nvidia/cu13/bin", own);
    *next++ = arena_printf(arena, "%s/../../nvidia/cuda_nvcc/bin", own);
    if (!home || !*home) *next = "/usr/local/cuda/bin";
    Tool tool = {
        name, variable, folders,
        arena_printf(arena,
                     "install the CUDA Toolkit 12.8 or later and put it on PATH, or set CUDA_HOME or %s",
                     variable),
        NULL};
    return arena_copy(arena, &tool, sizeof tool);
}

static const Tool *ptxas(Arena *arena) {
    return cuda_tool(arena, "ptxas", "HEDDLE_PTXAS");
}

const char *find_ptxas(Arena *arena) {
    return tool_find(arena, ptxas(arena));
}

static const char *next_line(Arena *arena, const char **at) {
    if (!**at) return NULL;
    const char *start = *at, *end = strchrnul(start, '\n');
    *at = end + !!*end;
    return arena_strndup(arena, start, (size_t)(end - start));
}

// Reports that a tool failed, and returns false.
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

// Returns the number of the entry that the line names, or else `otherwise`.
static int entry_named_in(const Assembly *assembly, const char *line, int otherwise) {
    for (int i = 0; *line && i < assembly->entry_count; i++) {
        const char *name = assembly->entries[i]->name;
        size_t length = strlen(name);
        for (const char *at = line; (at = strstr(at + 1, name));)
            if (at[-1] == '\'' ? at[length] == '\''
                               : at[-1] == ' ' && !at[length] && strstr(line, "properties for"))
                return i;
    }
    return otherwise;
}

static void read_count_after(const char *line, const char *words, int *count) {
    const char *at = strstr(line, words);
    if (at) *count = (int)max_of(*count, strtol(at + strlen(words), NULL, 10));
}

// Fills in each entry's usage from what `ptxas -v` printed. ptxas succeeds even when it serializes products
// or ignores a register count, and says so in a C75xx line.
static void read_report(Context *cx, Assembly *assembly, const char *messages) {
    static const char lacks_registers[] = "(C7512)";
    Usage *usage = assembly->emitted.usage = NEW_ARRAY(&cx->arena, Usage, assembly->entry_count);
    const char **findings = NEW_ARRAY(&cx->arena, const char *, assembly->entry_count);
    int at = 0;
    for (const char *line; (line = next_line(&cx->arena, &messages));) {
        at = entry_named_in(assembly, line, at);
        read_count_after(line, ": Used ", &usage[at].registers);
        read_count_after(line, "stack frame, ", &usage[at].spill_bytes);
        read_count_after(line, "spill stores, ", &usage[at].reload_bytes);
        const char *finding = strstr(line, "(C75");
        if (finding && (!findings[at] || !strstr(finding, lacks_registers))) findings[at] = finding;
    }
    for (at = 0; at < assembly->entry_count; at++) {
        const char *finding = findings[at];
        // The report of an entry's spills already says that it lacks registers.
        if (!finding || (usage[at].spill_bytes && strstr(finding, lacks_registers))) continue;
        bool is_extra = assembly->entries[at]->is_extra;
        (is_extra ? diag_remark : diag_warning)(
            cx, assembly->entries[at]->loc,
            "ptxas slowed %s down on %s; narrower tiles or another schedule may avoid that",
            assembly->entries[at]->name, assembly->target->name);
        if (!is_extra) diag_note(cx, (Loc){0}, "ptxas says: %s", finding);
    }
}

bool assemble_cubin(Context *cx, Assembly *assembly) {
    Command command = {.cx = cx, .tool = ptxas(&cx->arena)};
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
    read_report(cx, assembly, text_string(&result.messages));
    report_spills(cx, assembly->target, assembly->entries, assembly->entry_count, assembly->emitted.usage);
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
