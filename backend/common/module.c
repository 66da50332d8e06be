// One module for a target: its functions, LLVM's passes, and the text or object that results.
#include "heddle/plan.h"
#include "lower.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>
#include <string.h>

// ---- Functions

static LLVMTypeRef argument_type(Emitter *e, const Argument *given) {
    if (given->kind == ARGUMENT_POINTER) return LLVMPointerTypeInContext(e->context, GLOBAL_SPACE);
    return given->kind == ARGUMENT_MAP ? LLVMPointerTypeInContext(e->context, 0)
                                       : element_type(e, given->element);
}

void add_attribute(Lowering *l, int parameter, const char *name, const char *value) {
    LLVMContextRef c = l->e->context;
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAttributeRef attribute =
        kind ? LLVMCreateEnumAttribute(c, kind, strtoull(value, NULL, 10))
             : LLVMCreateStringAttribute(c, name, (unsigned)strlen(name), value, (unsigned)strlen(value));
    LLVMAddAttributeAtIndex(l->function,
                            parameter < 0 ? (unsigned)LLVMAttributeFunctionIndex : (unsigned)parameter + 1,
                            attribute);
}

static void add_entry(Emitter *e, Kernel *entry, LineTables *lines) {
    ir_find_uses(entry, entry->body);
    Lowering l = {.e = e,
                  .backend = backend_of(e->target),
                  .target = e->target,
                  .arena = e->arena,
                  .kernel = entry,
                  .facts = facts_new(entry),
                  .launch = entry->body->last->previous,
                  .arguments = entry_arguments(entry),
                  .lines = lines};
    if (!l.launch || l.launch->code != OP_LAUNCH) internal_error("the entry %s has no launch", entry->name);
    LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, l.arguments.count + 1);
    for (int i = 0; i < l.arguments.count; i++) types[i] = argument_type(e, &l.arguments.items[i]);
    unsigned count = (unsigned)l.arguments.count;
    if (entry_reports_assertions(entry, e->target))
        types[count++] = LLVMPointerTypeInContext(e->context, GLOBAL_SPACE);
    l.function = LLVMAddFunction(e->module, entry->name, LLVMFunctionType(e->void_type, types, count, false));
    add_attribute(&l, -1, "convergent", "");
    add_attribute(&l, -1, "nounwind", "");
    if (lines) begin_lines(&l);
    lower_entry(&l);
}

// ---- LLVM

static LLVMTargetMachineRef create_machine(const Backend *backend, const Target *target,
                                           const char *features) {
    LLVMTargetRef family;
    char *message;
    if (LLVMGetTargetFromTriple(backend->triple, &family, &message)) internal_error("LLVM: %s", message);
    return LLVMCreateTargetMachine(family, backend->triple, target->name, features, LLVMCodeGenLevelDefault,
                                   LLVMRelocPIC, LLVMCodeModelDefault);
}

static void optimize(LLVMModuleRef module, const Backend *backend, LLVMTargetMachineRef machine) {
    char *message = NULL;
    if (getenv("HEDDLE_VERIFY") && LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        internal_error("the backend made invalid LLVM IR: %s", message);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, backend->passes, machine, options);
    if (error) internal_error("LLVM: %s", LLVMGetErrorMessage(error));
    LLVMDisposePassBuilderOptions(options);
}

// Generating code changes a module, so it takes a copy unless this is the module's last use.
static void generate(LLVMModuleRef module, LLVMTargetMachineRef machine, LLVMCodeGenFileType type, bool last,
                     Text *out) {
    LLVMModuleRef own = last ? module : LLVMCloneModule(module);
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, own, type, &message, &buffer))
        internal_error("LLVM: %s", message);
    text_append(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    if (!last) LLVMDisposeModule(own);
}

// Embeds the LLVM module in the object, in a section that no loader maps. The emulator runs that module.
static void embed_module(Emitter *e) {
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(e->module);
    LLVMValueRef bytes =
        LLVMConstStringInContext2(e->context, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode), true);
    LLVMDisposeMemoryBuffer(bitcode);
    LLVMValueRef global =
        LLVMAddGlobalInAddressSpace(e->module, LLVMTypeOf(bytes), "heddle.module", GLOBAL_SPACE);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetSection(global, ".llvmbc");
    LLVMSetAlignment(global, 1);
}

static void report(LLVMDiagnosticInfoRef info, void *context) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    char *message = LLVMGetDiagInfoDescription(info);
    diag_error(context, (Loc){0}, "LLVM: %s", message);
    LLVMDisposeMessage(message);
}

bool backend_emit(Context *cx, const Target *target, Kernel *const *entries, int entry_count,
                  EmitOptions options, Emitted *out) {
    const Backend *backend = backend_of(target);
    int errors = diag_count(cx, DIAG_ERROR);
    for (int i = 0; i < entry_count; i++)
        if (!arguments_fit(cx, entries[i])) return false;
    initialize_backends();
    Arena arena = {0};
    Emitter e;
    emitter_open(&e, &arena, target, backend->scalar);
    LLVMContextSetDiagnosticHandler(e.context, report, cx);
    const char *features = backend->features ? backend->features(&arena, target, entries, entry_count) : "";
    LLVMTargetMachineRef machine = create_machine(backend, target, features);
    LLVMSetTargetMachineAsmVerbosity(machine, backend->has_objects); // Only people read that assembly.
    LLVMTargetDataRef data = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(e.module, backend->triple);
    LLVMSetModuleDataLayout(e.module, data);
    LLVMDisposeTargetData(data);

    LineTables *lines = options.line_info && entry_count ? open_lines(&e, entries[0]->loc) : NULL;
    for (int i = 0; i < entry_count; i++) add_entry(&e, entries[i], lines);
    if (lines) close_lines(lines);
    arena_free(&arena);
    optimize(e.module, backend, machine);

    *out = (Emitted){.llvm_ir.arena = &cx->arena, .assembly.arena = &cx->arena, .object.arena = &cx->arena};
    if (options.llvm_ir) {
        char *text = LLVMPrintModuleToString(e.module);
        text_puts(&out->llvm_ir, text);
        LLVMDisposeMessage(text);
    }
    bool object = options.object && backend->has_objects;
    if (options.assembly) generate(e.module, machine, LLVMAssemblyFile, !object, &out->assembly);
    if (object) embed_module(&e);
    if (object) generate(e.module, machine, LLVMObjectFile, true, &out->object);
    LLVMDisposeTargetMachine(machine);
    emitter_close(&e);
    if (diag_count(cx, DIAG_ERROR) != errors) return false;
    if (backend->measure && (object || options.assembly)) {
        backend->measure(&cx->arena, entries, entry_count, out);
        report_spills(cx, target, entries, entry_count, out->usage);
    }
    return true;
}
