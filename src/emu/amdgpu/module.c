// Decodes a module: its variables, and each kernel with its arguments and attributes.
#include "decoder.h"

#include <stdlib.h>
#include <string.h>

enum { SIMD_REGISTERS = 512, MOST_PARAMETER_BYTES = 4096, DYNAMIC_ALIGNMENT = 16 };

void refuse(Decoder *d, const char *format, ...) {
    fputs("heddle-emu: cannot load the module: ", stderr);
    if (d->source.line) fprintf(stderr, "line %d: ", d->source.line);
    if (d->source.text) fprintf(stderr, "%s: ", d->source.text);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    longjmp(d->refusal, 1);
}

// ---- Variables

static uint64_t size_of(Decoder *d, LLVMValueRef global) {
    LLVMTypeRef type = LLVMGlobalGetValueType(global);
    return LLVMTypeIsSized(type) ? LLVMABISizeOfType(d->layout, type) : 0;
}

// Static variables lie in the order of their first use. One with no size is the dynamic part, after them.
static Value place_in_lds(Decoder *d, LLVMValueRef global) {
    Kernel *kernel = d->builder.kernel;
    uint64_t bytes = size_of(d, global), most = (uint64_t)d->gpu->gpu.block_shared_bytes;
    if (!bytes) return preset(d, PRESET_DYNAMIC_ADDRESS, 0);
    uint64_t start =
        (uint64_t)round_up(kernel->shared_bytes, LLVMPreferredAlignmentOfGlobal(d->layout, global));
    if (bytes > most || start > most - bytes)
        refuse(d, "the kernel needs more LDS than %s has", d->gpu->gpu.name);
    kernel->shared_bytes = (int)(start + bytes);
    return literal(d, start, 4);
}

Value global_address(Decoder *d, LLVMValueRef global) {
    Value *address =
        map_get_pointer(address_space(global) == IR_LDS ? &d->lds_addresses : &d->addresses, global);
    if (address) return *address;
    if (address_space(global) != IR_LDS) refuse(d, "'%s' is not defined", name_of(global));
    address = NEW(&d->arena, Value);
    *address = place_in_lds(d, global);
    map_put_pointer(&d->arena, &d->lds_addresses, global, address);
    return *address;
}

// Memory starts as zeros.
static void write_constant(Decoder *d, uint8_t *data, LLVMValueRef constant) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    if (LLVMIsNull(constant) || LLVMIsUndef(constant)) return;
    int count = member_count(type);
    for (int i = 0; i < count; i++)
        write_constant(d, data + member_offset(d, type, i), LLVMGetAggregateElement(constant, (unsigned)i));
    if (count >= 0) return;
    Value bytes = packed(d, value_of(d, constant), shape_of(d, type));
    for (int i = 0; i < bytes.size; i++) {
        uint64_t bits = 0;
        if (bytes.bytes[i] != UNDEFINED_BYTE && !is_literal(part(bytes, i, 1), &bits))
            refuse(d, "the initializer is not supported");
        data[i] = (uint8_t)bits;
    }
}

static bool lives_in_memory(LLVMValueRef global) {
    const char *section = LLVMGetSection(global);
    bool for_linker =
        strncmp(name_of(global), "llvm.", 5) == 0 || (section && strncmp(section, ".llvm", 5) == 0);
    return address_space(global) != IR_LDS && !LLVMIsDeclaration(global) && !for_linker;
}

// An initializer may name any variable, so all get their addresses first.
static void allocate_variables(Decoder *d) {
    for (LLVMValueRef it = LLVMGetFirstGlobal(d->ir); it; it = LLVMGetNextGlobal(it)) {
        if (!lives_in_memory(it)) continue;
        Region *region = emu_new_variable(d->module, name_of(it), size_of(d, it));
        if (!region) refuse(d, "'%s' is too large", name_of(it));
        region->read_only = LLVMIsGlobalConstant(it);
        Value address = literal(d, region->base, 8);
        map_put_pointer(&d->arena, &d->addresses, it, arena_copy(&d->arena, &address, sizeof address));
    }
    const Variable *variable = d->module->variables.items;
    for (LLVMValueRef it = LLVMGetFirstGlobal(d->ir); it; it = LLVMGetNextGlobal(it)) {
        if (!lives_in_memory(it)) continue;
        d->source.text = variable->name;
        write_constant(d, emu_find_region(variable++->address)->data, LLVMGetInitializer(it));
    }
}

// ---- Kernels

// "" if absent.
static const char *string_attribute(Decoder *d, LLVMValueRef function, const char *key) {
    LLVMAttributeRef attribute =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, key, (unsigned)strlen(key));
    unsigned length = 0;
    const char *text = attribute ? LLVMGetStringAttributeValue(attribute, &length) : NULL;
    return length ? arena_strndup(&d->arena, text, length) : "";
}

static LLVMAttributeRef parameter_attribute(LLVMValueRef function, int index, const char *name) {
    return LLVMGetEnumAttributeAtIndex(function, (unsigned)index + 1,
                                       LLVMGetEnumAttributeKindForName(name, strlen(name)));
}

LLVMTypeRef parameter_type(LLVMValueRef function, int index, const char *attribute) {
    LLVMAttributeRef found = parameter_attribute(function, index, attribute);
    return found ? LLVMGetTypeAttributeValue(found) : NULL;
}

static void read_required_block(Decoder *d, LLVMValueRef function, Kernel *kernel) {
    static const char key[] = "reqd_work_group_size";
    LLVMContextRef context = LLVMGetModuleContext(d->ir);
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(function, &count);
    for (unsigned i = 0; i < count; i++) {
        if (LLVMValueMetadataEntriesGetKind(entries, i) !=
            LLVMGetMDKindIDInContext(context, key, sizeof key - 1))
            continue;
        LLVMValueRef node = LLVMMetadataAsValue(context, LLVMValueMetadataEntriesGetMetadata(entries, i)),
                     sizes[3];
        if (LLVMGetMDNodeNumOperands(node) != 3) continue;
        LLVMGetMDNodeOperands(node, sizes);
        for (int axis = 0; axis < 3; axis++)
            if (LLVMIsAConstantInt(sizes[axis]))
                kernel->required_block[axis] = (int)LLVMConstIntGetZExtValue(sizes[axis]);
    }
    LLVMDisposeValueMetadataEntries(entries);
}

static void read_attributes(Decoder *d, LLVMValueRef function, Kernel *kernel) {
    const char *most = strchr(string_attribute(d, function, "amdgpu-flat-work-group-size"), ',');
    kernel->max_threads =
        most ? (int)min_of(max_of(strtol(most + 1, NULL, 10), 1), MAX_BLOCK_THREADS) : MAX_BLOCK_THREADS;
    long waves = strtol(string_attribute(d, function, "amdgpu-waves-per-eu"), NULL, 10);
    if (waves > 0) kernel->max_registers = (int)(SIMD_REGISTERS / min_of(waves, 8) / 8 * 8);
    read_required_block(d, function, kernel);
    d->flushes_f32 = strncmp(string_attribute(d, function, "denormal-fp-math-f32"), "preserve-sign", 13) == 0;
}

// Arguments lie in order, naturally aligned.
static Value decode_argument(Decoder *d, LLVMValueRef function, int index, Kernel *kernel) {
    LLVMValueRef argument = LLVMGetParam(function, (unsigned)index);
    LLVMTypeRef referenced = parameter_type(function, index, "byref"),
                type = referenced ? referenced : LLVMTypeOf(argument);
    LLVMAttributeRef aligned = referenced ? parameter_attribute(function, index, "align") : NULL;
    if (!LLVMTypeIsSized(type)) refuse(d, "an argument has no size");
    uint64_t alignment =
        aligned ? LLVMGetEnumAttributeValue(aligned) : LLVMABIAlignmentOfType(d->layout, type);
    uint64_t offset = (uint64_t)round_up(kernel->param_bytes, (int64_t)alignment),
             bytes = LLVMABISizeOfType(d->layout, type);
    if (bytes > MOST_PARAMETER_BYTES || offset + bytes > MOST_PARAMETER_BYTES)
        refuse(d, "the arguments are too large");
    VEC_PUSH(&d->module->arena, &kernel->params, (Param){(int)offset, (int)bytes});
    kernel->param_bytes = (int)(offset + bytes);
    if (referenced) return flat_address(d, SPACE_PARAM, literal(d, offset, 4));
    return LLVMGetFirstUse(argument) ? load_parameter(d, type, (int)offset) : (Value){0};
}

static void start_kernel(Decoder *d, const char *name) {
    d->builder = emu_builder(&d->module->arena, &d->gpu->gpu, name);
    d->lds_addresses = d->gathered = (Map){0};
    d->jumps.count = d->decoded_instructions = 0;
    d->clamps_overflow = false;
    d->source = (Inst){.text = name, .flags = INST_HELPER};
}

static void decode_kernel(Decoder *d, LLVMValueRef function) {
    start_kernel(d, arena_printf(&d->module->arena, "%s", name_of(function)));
    Kernel *kernel = d->builder.kernel;
    kernel->queues = 1U << QUEUE_SHARED | 1U << QUEUE_GLOBAL;
    kernel->printer = d->printer;
    read_attributes(d, function, kernel);
    int count = (int)LLVMCountParams(function);
    Value *arguments = NEW_ARRAY(&d->arena, Value, count);
    for (int i = 0; i < count; i++) arguments[i] = decode_argument(d, function, i, kernel);
    decode_function(d, function, arguments);
    VEC_EACH(jump, &d->jumps) kernel->code.items[jump->pc].target = *jump->label;
    kernel->dynamic_offset = (int)round_up(kernel->shared_bytes, DYNAMIC_ALIGNMENT);
    d->source = (Inst){.text = kernel->name};
    const char *problem = emu_finish(&d->builder);
    if (problem) refuse(d, "%s", problem);
    emu_share_slots(kernel);
    emu_guess_registers(kernel);
    VEC_PUSH(&d->module->arena, &d->module->kernels, kernel);
}

ImageStatus decode_module(Decoder *d, const char *text) {
    if (setjmp(d->refusal)) return IMAGE_INVALID;
    number_lines(d, text);
    start_kernel(d, "an initializer");
    allocate_variables(d);
    d->printer = decode_printer(d);
    for (LLVMValueRef it = LLVMGetFirstFunction(d->ir); it; it = LLVMGetNextFunction(it)) {
        if (LLVMIsDeclaration(it) || LLVMGetFunctionCallConv(it) != LLVMAMDGPUKERNELCallConv) continue;
        const char *cpu = string_attribute(d, it, "target-cpu");
        if (*cpu && strcmp(cpu, d->gpu->gpu.name) != 0) {
            fprintf(stderr, "heddle-emu: cannot load the module: it is for %s, not %s\n", cpu,
                    d->gpu->gpu.name);
            return IMAGE_FOR_OTHER_GPU;
        }
        decode_kernel(d, it);
    }
    return IMAGE_LOADED;
}
