// Line tables, which tie each instruction to the source line of its op.
#include "lower.h"

#include <limits.h>
#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { DIRECTIVES_ONLY = 3 }; // a kind of emission that LLVM's C API has no name for

struct LineTables {
    LLVMDIBuilderRef builder;
    LLVMMetadataRef function;
    Map scopes; // the function's debug scopes, by source file
};

static LLVMMetadataRef file_of(LineTables *lines, Loc loc) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", loc.source ? loc.source->path : "");
    for (char *quote; (quote = strchr(path, '"'));) *quote = '\''; // ptxas has no escape for a double quote.
    return LLVMDIBuilderCreateFile(lines->builder, path, strlen(path), "", 0);
}

LineTables *open_lines(Emitter *e, Loc loc) {
    LineTables *lines = NEW(e->arena, LineTables);
    static const char version[] = "Debug Info Version", producer[] = "heddle";
    LLVMAddModuleFlag(e->module, LLVMModuleFlagBehaviorWarning, version, strlen(version),
                      LLVMValueAsMetadata(i32_of(e, LLVMDebugMetadataVersion())));
    // An assembler makes the tables from directives. Given tables, ptxas would build for a debugger.
    LLVMDWARFEmissionKind kind = backend_of(e->target)->has_objects ? LLVMDWARFEmissionLineTablesOnly
                                                                    : (LLVMDWARFEmissionKind)DIRECTIVES_ONLY;
    lines->builder = LLVMCreateDIBuilder(e->module);
    LLVMDIBuilderCreateCompileUnit(lines->builder, LLVMDWARFSourceLanguageC, file_of(lines, loc), producer,
                                   strlen(producer), true, "", 0, 0, "", 0, kind, 0, false, false, "", 0, "",
                                   0);
    return lines;
}

void close_lines(LineTables *lines) {
    LLVMDIBuilderFinalize(lines->builder);
    LLVMDisposeDIBuilder(lines->builder);
}

void begin_lines(Lowering *l) {
    LineTables *lines = l->lines;
    const char *name = l->kernel->name;
    unsigned line = (unsigned)l->kernel->loc.line;
    LLVMMetadataRef file = file_of(lines, l->kernel->loc);
    LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(lines->builder, file, NULL, 0, LLVMDIFlagZero);
    lines->function =
        LLVMDIBuilderCreateFunction(lines->builder, file, name, strlen(name), name, strlen(name), file, line,
                                    type, false, true, line, LLVMDIFlagZero, true);
    lines->scopes = (Map){0};
    LLVMSetSubprogram(l->function, lines->function);
    LLVMSetCurrentDebugLocation2(
        l->e->builder, LLVMDIBuilderCreateDebugLocation(l->e->context, line, 0, lines->function, NULL));
}

void locate(Lowering *l, Loc loc) {
    LineTables *lines = l->lines;
    if (!lines || !loc.source) return;
    LLVMMetadataRef scope = map_get_pointer(&lines->scopes, loc.source);
    if (!scope) {
        scope = LLVMDIBuilderCreateLexicalBlockFile(lines->builder, lines->function, file_of(lines, loc), 0);
        map_put_pointer(l->arena, &lines->scopes, loc.source, scope);
    }
    LLVMSetCurrentDebugLocation2(l->e->builder,
                                 LLVMDIBuilderCreateDebugLocation(l->e->context, (unsigned)loc.line,
                                                                  (unsigned)loc.column, scope, NULL));
}
