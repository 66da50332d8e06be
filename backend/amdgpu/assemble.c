// Links a relocatable object into a code object, with ld.lld.
#include "heddle/assemble.h"
#include "heddle/system.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

enum { REGISTER_BYTES = 4 };
enum { PACKED_SMALL_LIMIT = 0x80, PACKED_U8 = 0xcc, PACKED_STRING8 = 0xd9, PACKED_STRING16 = 0xda };

static const char *packed_text(const char *string) {
    unsigned char tag = (unsigned char)*string;
    return string + (tag == PACKED_STRING16 ? 3 : tag == PACKED_STRING8 ? 2 : 1);
}

// Of at most 16 bits.
static int packed_number(const char *number) {
    const unsigned char *bytes = (const unsigned char *)number;
    if (bytes[0] < PACKED_SMALL_LIMIT) return bytes[0];
    return bytes[0] == PACKED_U8 ? bytes[1] : bytes[1] << 8 | bytes[2];
}

// What follows the first `key` from `at` on; NULL if there is none, or no room for a value after it.
static const char *value_after(const char *key, const char *at, const char *end) {
    const char *found = memmem(at, (size_t)(end - at), key, strlen(key));
    return found && end - found >= (ptrdiff_t)strlen(key) + 3 ? found + strlen(key) : NULL;
}

// The object's metadata is MessagePack. Each kernel's keys are sorted, so its count follows its symbol.
static int64_t spilled_registers(Arena *arena, Text object, const char *entry) {
    const char *end = object.data + object.length, *symbol = arena_printf(arena, "%s.kd", entry);
    for (const char *at = object.data; (at = value_after(".symbol", at, end));) {
        const char *name = packed_text(at);
        if (end - name < (ptrdiff_t)strlen(symbol) || memcmp(name, symbol, strlen(symbol)) != 0) continue;
        const char *count = value_after(".vgpr_spill_count", at, end);
        return count ? packed_number(count) : 0;
    }
    return 0;
}

bool assemble_code_object(Context *cx, Assembly *assembly) {
    const char *const folders[] = {arena_printf(&cx->arena, "/usr/lib/llvm-%d/bin", LLVM_VERSION_MAJOR),
                                   "/opt/rocm/llvm/bin", NULL};
    const Tool lld = {"ld.lld", "HEDDLE_LLD", folders,
                      "install LLVM's linker and put it on PATH, or set HEDDLE_LLD",
                      arena_printf(&cx->arena, "ld.lld-%d", LLVM_VERSION_MAJOR)};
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
    for (int i = 0; i < assembly->entry_count; i++) {
        const Kernel *entry = assembly->entries[i];
        report_spills(cx, entry, assembly->target,
                      REGISTER_BYTES * spilled_registers(&cx->arena, assembly->emitted.object, entry->name));
    }
    assembly->binary = result.output;
    return true;
}
