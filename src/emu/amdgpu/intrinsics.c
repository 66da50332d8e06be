// Finds an intrinsic's row, and decodes those that tell a thread where it is or that steer its wave.
#include "decoder.h"

#include <string.h>

// ---- Hints

static Value nothing(Decoder *d UNUSED, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    return (Value){0};
}

static Value first_operand(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    return operand(d, call, 0);
}

// A false assumption lets LLVM compile anything.
static Value assume(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Slot holds = word(d, operand(d, call, 0), 0);
    emit_bare(d, (Inst){.effect = emu_trap, .guard = holds, .flags = INST_GUARD_NOT | INST_HELPER});
    return (Value){0};
}

// ---- Coordinates

// `a` is a PresetKind, and `b` its value.
static Value coordinate(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row) {
    return preset(d, row->a, (uint32_t)row->b);
}

static Value kernel_arguments(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    return flat_address(d, SPACE_PARAM, literal(d, 0, 4));
}

// The hidden arguments of code object version 5 [AMDGPUUsage]. Those that the emulator lacks are garbage.
static Value hidden_arguments(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    enum {
        BLOCK_COUNTS = 0,
        GROUP_SIZES = 12,
        REMAINDERS = 18,
        GLOBAL_OFFSETS = 40,
        PRINT_BUFFER = 72,
        DYNAMIC_LDS_SIZE = 120
    };
    Value bytes = undefined(d, DYNAMIC_LDS_SIZE + 4);
    for (int axis = 0; axis < 3; axis++) {
        put(bytes, BLOCK_COUNTS + 4 * axis, preset(d, PRESET_GRID_SIZE, (uint32_t)axis));
        put(bytes, GROUP_SIZES + 2 * axis, part(preset(d, PRESET_BLOCK_SIZE, (uint32_t)axis), 0, 2));
        put(bytes, REMAINDERS + 2 * axis, literal(d, 0, 2));
        put(bytes, GLOBAL_OFFSETS + 8 * axis, literal(d, 0, 8));
    }
    if (d->printer) put(bytes, PRINT_BUFFER, literal(d, d->printer->buffer, 8));
    put(bytes, DYNAMIC_LDS_SIZE, preset(d, PRESET_DYNAMIC_BYTES, 0));
    return private_copy(d, bytes);
}

// The sizes in HSA's dispatch packet, which counts the grid in threads.
static Value dispatch_packet(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    enum { GROUP_SIZES = 4, GRID_SIZES = 12, END = 24 };
    Value bytes = literal(d, 0, END);
    for (int axis = 0; axis < 3; axis++) {
        Value threads = preset(d, PRESET_BLOCK_SIZE, (uint32_t)axis),
              blocks = preset(d, PRESET_GRID_SIZE, (uint32_t)axis);
        put(bytes, GROUP_SIZES + 2 * axis, part(threads, 0, 2));
        put(bytes, GRID_SIZES + 4 * axis, integer_op(d, INT_MUL, TYPE_U32, blocks, threads));
    }
    return private_copy(d, bytes);
}

// ---- Control

// The barrier hands on all that the wave knows to be over, and itself waits for nothing; see access.c.
void emit_barrier(Decoder *d) {
    Inst inst = {.effect = emu_block_barrier,
                 .op = BARRIER_SYNC,
                 .mode = MODE_RELEASE | MODE_ACQUIRE,
                 .flags = INST_ALIGNED | INST_LISTED};
    EMIT(d, inst, 0, literal(d, 0, 4), literal(d, 0, 4));
}

void emit_wait(Decoder *d, int64_t counts) {
    emit_bare(d, (Inst){.effect = amd_wait_counts, .offset = counts});
}

static Value barrier(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    emit_barrier(d);
    return (Value){0};
}

static Value wait_counts(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    emit_wait(d, (int64_t)immediate(d, call, 0));
    return (Value){0};
}

static Value mark(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row UNUSED) {
    emit_bare(d, (Inst){.effect = amd_mark});
    return (Value){0};
}

static Value wait_for_marks(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    emit_bare(d, (Inst){.effect = amd_wait_for_marks,
                        .offset = (uint16_t)immediate(d, call, 0),
                        .flags = INST_LISTED});
    return (Value){0};
}

// The one field that may be set is MODE.FP16_OVFL, and only where the decoder can know it from then on.
static Value set_register(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    enum { MODE_REGISTER = 1, FP16_OVFL = MODE_REGISTER | 23 << 6 };
    bool at_start =
        !d->frame->caller && LLVMGetInstructionParent(call) == LLVMGetEntryBasicBlock(d->frame->function);
    if (immediate(d, call, 0) != FP16_OVFL || !at_start)
        refuse(d, "only FP16_OVFL can be set, and only in a kernel's first block");
    d->clamps_overflow = immediate(d, call, 1) & 1;
    return (Value){0};
}

typedef enum { CONTROL_YIELD, CONTROL_TRAP, CONTROL_END } Control;

static Value control(Decoder *d, LLVMValueRef call UNUSED, const Intrinsic *row) {
    static const Effect effects[] = {emu_yield, emu_trap, emu_return};
    emit_bare(d, (Inst){.effect = effects[row->a]});
    return (Value){0};
}

static const Intrinsic control_intrinsics[] = {
    {"lifetime.start", nothing},
    {"lifetime.end", nothing},
    {"experimental.noalias.scope.decl", nothing},
    {"donothing", nothing},
    {"sideeffect", nothing},
    {"amdgcn.sched.barrier", nothing},
    {"amdgcn.sched.group.barrier", nothing},
    {"amdgcn.iglp.opt", nothing},
    {"amdgcn.s.setprio", nothing},
    {"amdgcn.s.nop", nothing},
    {"amdgcn.wave.barrier", nothing},
    {"expect", first_operand},
    {"assume", assume},
    {"amdgcn.workitem.id.x", coordinate, PRESET_THREAD, 0},
    {"amdgcn.workitem.id.y", coordinate, PRESET_THREAD, 1},
    {"amdgcn.workitem.id.z", coordinate, PRESET_THREAD, 2},
    {"amdgcn.workgroup.id.x", coordinate, PRESET_BLOCK, 0},
    {"amdgcn.workgroup.id.y", coordinate, PRESET_BLOCK, 1},
    {"amdgcn.workgroup.id.z", coordinate, PRESET_BLOCK, 2},
    {"amdgcn.wavefrontsize", coordinate, PRESET_CONSTANT, WAVE_LANES},
    {"amdgcn.kernarg.segment.ptr", kernel_arguments},
    {"amdgcn.implicitarg.ptr", hidden_arguments},
    {"amdgcn.dispatch.ptr", dispatch_packet},
    {"amdgcn.s.barrier", barrier},
    {"amdgcn.s.waitcnt", wait_counts},
    {"amdgcn.asyncmark", mark},
    {"amdgcn.wait.asyncmark", wait_for_marks},
    {"amdgcn.s.setreg", set_register},
    {"amdgcn.s.sleep", control, CONTROL_YIELD},
    {"trap", control, CONTROL_TRAP},
    {"debugtrap", control, CONTROL_TRAP},
    {"amdgcn.endpgm", control, CONTROL_END},
    {0},
};

// ---- Finding the row

typedef struct Callee {
    const Intrinsic *row;
    const char *name;
} Callee;

// A row that ends in a dot stands for a whole family.
static bool row_matches(const Intrinsic *row, const char *name) {
    size_t length = strlen(row->name);
    return row->name[length - 1] == '.' ? strncmp(name, row->name, length) == 0
                                        : strcmp(name, row->name) == 0;
}

static const Intrinsic *find_row(const char *name) {
    static const Intrinsic *const tables[] = {control_intrinsics, math_intrinsics,    wave_intrinsics,
                                              memory_intrinsics,  product_intrinsics, fp8_intrinsics};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Intrinsic *row = tables[i]; row->name; row++)
            if (row_matches(row, name)) return row;
    return NULL;
}

// An intrinsic of a later LLVM goes unverified, so its type must be that of one which this LLVM knows.
static bool is_later_intrinsic(LLVMValueRef function) {
    static const char *const twins[][2] = {
        {"llvm.amdgcn.asyncmark", "llvm.amdgcn.s.barrier"},
        {"llvm.amdgcn.wait.asyncmark", "llvm.amdgcn.s.nop"},
        {"llvm.amdgcn.global.load.async.lds", "llvm.amdgcn.global.load.lds"},
        {"llvm.amdgcn.raw.buffer.load_async.lds", "llvm.amdgcn.raw.buffer.load.lds"},
        {"llvm.amdgcn.raw.ptr.buffer.load_async.lds", "llvm.amdgcn.raw.ptr.buffer.load.lds"},
    };
    LLVMTypeRef type = LLVMGlobalGetValueType(function);
    for (int i = 0; i < COUNT_OF(twins); i++) {
        if (strcmp(name_of(function), twins[i][0]) != 0) continue;
        unsigned twin = LLVMLookupIntrinsicID(twins[i][1], strlen(twins[i][1]));
        return type == LLVMIntrinsicGetType(LLVMGetTypeContext(type), twin, NULL, 0);
    }
    return false;
}

// LLVM knows where the name ends and the overloaded types begin, and has verified the operands.
static const char *base_name(Decoder *d, LLVMValueRef function) {
    unsigned id = LLVMGetIntrinsicID(function);
    if (!id && is_later_intrinsic(function)) return name_of(function);
    if (!id) refuse(d, "the function is not defined");
    const char *name = name_of(function), *end = name + strlen(name);
    for (const char *dot; (dot = memrchr(name, '.', (size_t)(end - name))) &&
                          LLVMLookupIntrinsicID(name, (size_t)(dot - name)) == id;)
        end = dot;
    return arena_strndup(&d->arena, name, (size_t)(end - name));
}

Value decode_intrinsic(Decoder *d, LLVMValueRef call, LLVMValueRef function) {
    Callee *callee = map_get_pointer(&d->intrinsics, function);
    if (!callee) {
        callee = NEW(&d->arena, Callee);
        d->source.text = callee->name = arena_printf(&d->module->arena, "%s", name_of(function));
        callee->row = find_row(base_name(d, function) + strlen("llvm."));
        if (!callee->row) refuse(d, "the intrinsic is not supported");
        need_chip(d, callee->row->chips ? callee->row->chips : ALL_CHIPS);
        map_put_pointer(&d->arena, &d->intrinsics, function, callee);
    }
    d->source.text = callee->name;
    return callee->row->decode(d, call, callee->row);
}

void need_chip(Decoder *d, unsigned chips) {
    if (!(chips & d->gpu->chip)) refuse(d, "%s has no such instruction", d->gpu->gpu.name);
}
