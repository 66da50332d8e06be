// Decodes addresses, accesses and fences into the instructions that the hardware would run.
#include "decoder.h"

#include <string.h>

enum { WIDEST_ACCESS = 16, MOST_PRIVATE_BYTES = 128 << 10, MOST_COPIED_BYTES = 1 << 16 };

// An access before it is cut to sizes that the hardware has.
typedef struct Access {
    Inst inst;
    Value address;
    int alignment;
} Access;

// ---- Addresses

Value flat_address(Decoder *d, Space space, Value address) {
    return joined(d, address, literal(d, WINDOW_OF(space) >> 32, 4));
}

static Value reserve_private(Decoder *d, uint64_t bytes, unsigned alignment) {
    Kernel *kernel = d->builder.kernel;
    uint64_t start = (uint64_t)round_up(kernel->local_bytes, alignment);
    if (bytes > MOST_PRIVATE_BYTES || start + bytes > MOST_PRIVATE_BYTES)
        refuse(d, "the kernel needs too much private memory");
    kernel->local_bytes = (int)(start + bytes);
    return literal(d, start, 4);
}

static Value decode_alloca(Decoder *d, LLVMValueRef alloca) {
    uint64_t count = immediate(d, alloca, 0),
             each = LLVMABISizeOfType(d->layout, LLVMGetAllocatedType(alloca));
    Value address =
        reserve_private(d, (count | each) > UINT32_MAX ? UINT64_MAX : count * each, LLVMGetAlignment(alloca));
    return shape_of_value(d, alloca).bits == 64 ? flat_address(d, SPACE_LOCAL, address) : address;
}

static Value element_address(Decoder *d, LLVMValueRef gep, Shape shape, int index) {
    LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
    Shape base = shape_of_value(d, LLVMGetOperand(gep, 0));
    Value address = element(operand(d, gep, 0), base, index % base.count);
    for (int i = 1; i < LLVMGetNumOperands(gep); i++) {
        Shape steps = shape_of_value(d, LLVMGetOperand(gep, (unsigned)i));
        Value step = element(operand(d, gep, i), steps, index % steps.count);
        uint64_t member;
        if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind && is_literal(step, &member)) {
            step = literal(d, member_offset(d, type, (int)member), shape.stride);
            type = member_type(type, (int)member);
        } else {
            if (i > 1) type = LLVMGetElementType(type);
            Value size = literal(d, LLVMABISizeOfType(d->layout, type), shape.stride);
            step = integer_op(d, INT_MUL, shape.type, resize_integer(d, step, steps, shape, true), size);
        }
        address = integer_op(d, INT_ADD, shape.type, address, step);
    }
    return address;
}

static Value decode_address(Decoder *d, LLVMValueRef gep) {
    Shape shape = shape_of_value(d, gep);
    if (shape.bits > 64) refuse(d, "buffer pointers are not supported");
    Value result = undefined(d, shape.count * shape.stride);
    for (int i = 0; i < shape.count; i++) put(result, i * shape.stride, element_address(d, gep, shape, i));
    return result;
}

// ---- What an instruction says of its access

static LLVMValueRef metadata(LLVMValueRef instruction, const char *kind) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(instruction));
    if (!LLVMHasMetadata(instruction)) return NULL;
    return LLVMGetMetadata(instruction, LLVMGetMDKindIDInContext(context, kind, (unsigned)strlen(kind)));
}

// Every agent of the emulator's one GPU shares the system's scope.
static Scope scope_of(Decoder *d, LLVMValueRef instruction) {
    static const struct {
        const char *name;
        Scope scope;
    } scopes[] = {
        {"", SCOPE_DEVICE},           {"one-as", SCOPE_DEVICE},
        {"agent", SCOPE_DEVICE},      {"agent-one-as", SCOPE_DEVICE},
        {"workgroup", SCOPE_BLOCK},   {"workgroup-one-as", SCOPE_BLOCK},
        {"wavefront", SCOPE_WARP},    {"wavefront-one-as", SCOPE_WARP},
        {"singlethread", SCOPE_WARP}, {"singlethread-one-as", SCOPE_WARP},
    };
    unsigned id = LLVMGetAtomicSyncScopeID(instruction);
    for (int i = 0; i < COUNT_OF(scopes); i++)
        if (id == LLVMGetSyncScopeID(LLVMGetModuleContext(d->ir), scopes[i].name, strlen(scopes[i].name)))
            return scopes[i].scope;
    refuse(d, "the GPU has no such scope");
}

static uint32_t ordering_mode(LLVMAtomicOrdering ordering) {
    if (ordering == LLVMAtomicOrderingAcquire) return MODE_ACQUIRE;
    if (ordering == LLVMAtomicOrderingRelease) return MODE_RELEASE;
    return ordering >= LLVMAtomicOrderingAcquireRelease ? MODE_ACQUIRE | MODE_RELEASE : 0;
}

static Access access_at(Value address, Space space, int alignment) {
    Inst inst = {.effect = amd_access,
                 .space = space,
                 .mode = MODE_PACKED,
                 .needed = (uint16_t)(address.size / 4),
                 .flags = address.size == 8 ? INST_WIDE_ADDRESS : 0};
    return (Access){inst, address, (int)min_of(max_of(alignment, 1), WIDEST_ACCESS)};
}

// Constant memory is taken as flat, since the kernel's arguments lie in it too.
static Access open_access(Decoder *d, LLVMValueRef instruction, LLVMValueRef pointer, int alignment) {
    unsigned space = address_space(pointer);
    if (space > IR_PRIVATE || space == IR_GDS) refuse(d, "address space %u is not supported", space);
    static const Space spaces[] = {[IR_FLAT] = SPACE_GENERIC,
                                   [IR_GLOBAL] = SPACE_GLOBAL,
                                   [IR_LDS] = SPACE_SHARED,
                                   [IR_CONSTANT] = SPACE_GENERIC,
                                   [IR_PRIVATE] = SPACE_LOCAL};
    Access access =
        access_at(part(value_of(d, pointer), 0, shape_of_value(d, pointer).stride), spaces[space], alignment);
    if (metadata(instruction, "alias.scope")) access.inst.mode |= MODE_SCOPED;
    if (LLVMIsALoadInst(instruction) && (space == IR_CONSTANT || metadata(instruction, "invariant.load")))
        access.inst.mode |= MODE_INVARIANT;
    return access;
}

// A volatile access goes past the caches, as a relaxed atomic one does.
static void set_ordering(Decoder *d, Access *access, LLVMValueRef instruction, LLVMAtomicOrdering ordering) {
    if (ordering >= LLVMAtomicOrderingMonotonic)
        access->inst.scope = scope_of(d, instruction);
    else if (LLVMGetVolatile(instruction) && access->inst.space != SPACE_SHARED)
        access->inst.scope = SCOPE_DEVICE;
    access->inst.mode |= ordering_mode(ordering);
    if (ordering_mode(ordering)) access->inst.flags |= INST_LISTED;
}

// ---- Loads and stores

// LDS has no wide access that is aligned to less than its size, but for a run of odd bytes.
static Inst next_piece(Decoder *d, const Access *access, int offset, int left, bool stores) {
    Inst inst = access->inst;
    int alignment = offset ? (int)min_of(access->alignment, offset & -offset) : access->alignment;
    int bytes = left >= 4 ? (int)min_of(left & ~3, WIDEST_ACCESS) : left & 2 ? 2 : 1;
    if (inst.space == SPACE_SHARED && alignment >= 4) bytes = (int)min_of(bytes, alignment);
    inst.type = bytes >= 4 ? TYPE_U32 : bytes == 2 ? TYPE_U16 : TYPE_U8;
    inst.count = (uint8_t)slots_for(bytes);
    inst.offset += offset;
    inst.alignment = inst.effect == amd_buffer_access ? (uint8_t)min_of(bytes, 4) : (uint8_t)alignment;
    inst.banking = amd_banking(d->gpu->chip, bytes, stores);
    inst.mode |= stores ? MODE_STORES : 0;
    *(stores ? &inst.write_site : &inst.read_site) = WANTS_SITE;
    return inst;
}

static void emit_access(Decoder *d, Inst inst, Value result, Value address, Value data) {
    if (inst.effect == amd_buffer_access) result = joined(d, fresh(d, 8), result);
    emit_into(d, inst, result, LIST(address, data));
}

// The lanes that a guard keeps out get `otherwise`.
static Value load(Decoder *d, const Access *access, int size, Value otherwise) {
    Value result = undefined(d, size);
    for (int at = 0, bytes; at < size; at += bytes) {
        Inst inst = next_piece(d, access, at, size - at, false);
        Value piece = fresh(d, bytes = inst.count * type_bytes(inst.type));
        if (inst.guard) emit_copy(d, piece, part(otherwise, at, bytes));
        emit_access(d, inst, piece, access->address, (Value){0});
        put(result, at, piece);
    }
    return result;
}

static void store(Decoder *d, const Access *access, Value data) {
    for (int at = 0, bytes; at < data.size; at += bytes) {
        Inst inst = next_piece(d, access, at, data.size - at, true);
        emit_access(d, inst, (Value){0}, access->address,
                    part(data, at, bytes = inst.count * type_bytes(inst.type)));
    }
}

static Access moved_by(Access access, uint64_t offset) {
    access.inst.offset += (int64_t)offset;
    if (offset) access.alignment = (int)min_of(access.alignment, (int64_t)(offset & -offset));
    return access;
}

static Value load_typed(Decoder *d, Access access, LLVMTypeRef type) {
    int count = member_count(type);
    if (count < 0)
        return unpacked(d, load(d, &access, (int)LLVMStoreSizeOfType(d->layout, type), (Value){0}),
                        shape_of(d, type));
    Value result = undefined(d, value_size(d, type));
    for (int i = 0, at = 0; i < count; i++) {
        Value member = load_typed(d, moved_by(access, member_offset(d, type, i)), member_type(type, i));
        put(result, at, member);
        at += member.size;
    }
    return result;
}

static void store_typed(Decoder *d, Access access, LLVMTypeRef type, Value value) {
    int count = member_count(type);
    if (count < 0) store(d, &access, packed(d, value, shape_of(d, type)));
    for (int i = 0, at = 0, size; i < count; i++, at += size) {
        size = value_size(d, member_type(type, i));
        store_typed(d, moved_by(access, member_offset(d, type, i)), member_type(type, i),
                    part(value, at, size));
    }
}

Value load_bytes(Decoder *d, LLVMValueRef instruction, LLVMValueRef pointer, int size, int alignment) {
    Access access = open_access(d, instruction, pointer, alignment);
    return load(d, &access, size, (Value){0});
}

Value load_parameter(Decoder *d, LLVMTypeRef type, int offset) {
    return load_typed(d, access_at(literal(d, (uint64_t)offset, 4), SPACE_PARAM, 1), type);
}

Value private_copy(Decoder *d, Value bytes) {
    Access access = access_at(reserve_private(d, (uint64_t)bytes.size, WIDEST_ACCESS), SPACE_LOCAL, 1);
    store(d, &access, bytes);
    return flat_address(d, SPACE_LOCAL, access.address);
}

static Value decode_plain(Decoder *d, LLVMValueRef instruction, bool stores) {
    Access access = open_access(d, instruction, LLVMGetOperand(instruction, stores),
                                (int)min_of(LLVMGetAlignment(instruction), WIDEST_ACCESS));
    set_ordering(d, &access, instruction, LLVMGetOrdering(instruction));
    access.inst.mode &= ~(uint32_t)(stores ? MODE_ACQUIRE : MODE_RELEASE);
    if (stores) {
        store_typed(d, access, LLVMTypeOf(LLVMGetOperand(instruction, 0)), operand(d, instruction, 0));
        return (Value){0};
    }
    if (!access.inst.scope) access.inst.mode |= MODE_MAYBE_SCALAR;
    return load_typed(d, access, LLVMTypeOf(instruction));
}

// ---- Atomics and fences

// Global memory adds f32 without subnormals [CDNA 9.2.2]. An unused result keeps a wave from seeming to poll.
static Value update(Decoder *d, LLVMValueRef instruction, Access access, AtomicOp op, bool is_signed,
                    Shape shape, Value data) {
    int bytes = shape.count * shape.stride;
    if (!is_packed(shape) || bytes > 8) refuse(d, "an atomic of this type is not supported");
    Inst inst = access.inst;
    inst.op = op;
    inst.type = shape.type + is_signed;
    inst.count = (uint8_t)shape.count;
    inst.mode |= MODE_UPDATES | (op == ATOMIC_ADD && shape.type == TYPE_F32 ? MODE_FLUSH : 0);
    inst.write_site = WANTS_SITE;
    inst.banking = amd_banking(d->gpu->chip, bytes, true);
    Value old = fresh(
        d, LLVMGetFirstUse(instruction) || inst.mode & MODE_ACQUIRE || op == ATOMIC_COMPARE ? bytes : 0);
    emit_access(d, inst, old, access.address, data);
    return old;
}

static Value decode_update(Decoder *d, LLVMValueRef instruction) {
    static const AtomicOp ops[] = {
        [LLVMAtomicRMWBinOpXchg] = ATOMIC_EXCHANGE,
        [LLVMAtomicRMWBinOpAdd] = ATOMIC_ADD,
        [LLVMAtomicRMWBinOpSub] = ATOMIC_SUB,
        [LLVMAtomicRMWBinOpAnd] = ATOMIC_AND,
        [LLVMAtomicRMWBinOpOr] = ATOMIC_OR,
        [LLVMAtomicRMWBinOpXor] = ATOMIC_XOR,
        [LLVMAtomicRMWBinOpMax] = ATOMIC_MAX,
        [LLVMAtomicRMWBinOpMin] = ATOMIC_MIN,
        [LLVMAtomicRMWBinOpUMax] = ATOMIC_MAX,
        [LLVMAtomicRMWBinOpUMin] = ATOMIC_MIN,
        [LLVMAtomicRMWBinOpFAdd] = ATOMIC_ADD,
        [LLVMAtomicRMWBinOpFSub] = ATOMIC_SUB,
        [LLVMAtomicRMWBinOpFMax] = ATOMIC_MAX,
        [LLVMAtomicRMWBinOpFMin] = ATOMIC_MIN,
        [LLVMAtomicRMWBinOpUIncWrap] = ATOMIC_INCREMENT,
        [LLVMAtomicRMWBinOpUDecWrap] = ATOMIC_DECREMENT,
    };
    LLVMAtomicRMWBinOp op = LLVMGetAtomicRMWBinOp(instruction);
    if ((int)op >= COUNT_OF(ops) || !ops[op]) refuse(d, "the operation is not supported");
    Access access = open_access(d, instruction, LLVMGetOperand(instruction, 0), 1);
    set_ordering(d, &access, instruction, LLVMGetOrdering(instruction));
    if (d->gpu->chip == GFX90A && op == LLVMAtomicRMWBinOpFAdd &&
        metadata(instruction, "amdgpu.no.fine.grained.memory"))
        access.inst.mode |= MODE_COARSE_ONLY;
    bool is_signed = op == LLVMAtomicRMWBinOpMax || op == LLVMAtomicRMWBinOpMin;
    return update(d, instruction, access, ops[op], is_signed, shape_of_value(d, instruction),
                  operand(d, instruction, 1));
}

// Each value of a comparing atomic starts a word.
static Value expected_and_new(Decoder *d, Value expected, Value wanted) {
    int size = 4 * slots_for(expected.size);
    return joined(d, resized(d, expected, size), resized(d, wanted, size));
}

static Value decode_exchange(Decoder *d, LLVMValueRef instruction) {
    Access access = open_access(d, instruction, LLVMGetOperand(instruction, 0), 1);
    set_ordering(d, &access, instruction, LLVMGetCmpXchgSuccessOrdering(instruction));
    Shape shape = shape_of_value(d, LLVMGetOperand(instruction, 1));
    Value expected = operand(d, instruction, 1);
    Value old = update(d, instruction, access, ATOMIC_COMPARE, false, shape,
                       expected_and_new(d, expected, operand(d, instruction, 2)));
    return joined(d, old, compare_integers(d, COMPARE_EQUAL, shape.type, old, expected));
}

static bool is_text(LLVMValueRef node, const char *wanted) {
    unsigned length = 0;
    const char *text = node ? LLVMGetMDString(node, &length) : NULL;
    return text && length == strlen(wanted) && memcmp(text, wanted, length) == 0;
}

// An annotation is a pair of texts, or a list of pairs [AMDGPUUsage, "Fence and Address Spaces"].
static bool names_space(LLVMValueRef node, const char *space) {
    int count = node && LLVMIsAMDNode(node) ? LLVMGetNumOperands(node) : 0;
    if (count == 2 && is_text(LLVMGetOperand(node, 0), "amdgpu-synchronize-as"))
        return is_text(LLVMGetOperand(node, 1), space);
    for (int i = 0; i < count; i++)
        if (names_space(LLVMGetOperand(node, (unsigned)i), space)) return true;
    return false;
}

static void decode_fence(Decoder *d, LLVMValueRef fence) {
    Inst inst = {.effect = amd_fence,
                 .scope = scope_of(d, fence),
                 .mode = ordering_mode(LLVMGetOrdering(fence)),
                 .flags = INST_LISTED};
    bool local = names_space(metadata(fence, "mmra"), "local"),
         global = names_space(metadata(fence, "mmra"), "global");
    if (local != global) inst.mode |= local ? MODE_SKIPS_GLOBAL : MODE_SKIPS_LDS;
    emit_bare(d, inst);
}

Value decode_memory(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode) {
    switch (opcode) {
    case LLVMAlloca: return decode_alloca(d, operation);
    case LLVMGetElementPtr: return decode_address(d, operation);
    case LLVMAtomicRMW: return decode_update(d, operation);
    case LLVMAtomicCmpXchg: return decode_exchange(d, operation);
    case LLVMFence: decode_fence(d, operation); return (Value){0};
    default: return decode_plain(d, operation, opcode == LLVMStore);
    }
}

// ---- LLVM's intrinsics

static Access argument_access(Decoder *d, LLVMValueRef call, int index) {
    LLVMAttributeRef aligned =
        LLVMGetCallSiteEnumAttribute(call, (unsigned)index + 1, LLVMGetEnumAttributeKindForName("align", 5));
    return open_access(d, call, LLVMGetOperand(call, (unsigned)index),
                       aligned ? (int)min_of((int64_t)LLVMGetEnumAttributeValue(aligned), WIDEST_ACCESS) : 1);
}

// `a` is whether the bytes all get one value.
static Value copy_memory(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    uint64_t size = immediate(d, call, 2);
    if (size > MOST_COPIED_BYTES) refuse(d, "the copy is too long");
    Access to = argument_access(d, call, 0), from = row->a ? to : argument_access(d, call, 1);
    Value bytes = row->a ? undefined(d, (int)size) : load(d, &from, (int)size, (Value){0});
    for (int i = 0; row->a && i < bytes.size; i++) put(bytes, i, operand(d, call, 1));
    store(d, &to, bytes);
    return (Value){0};
}

// `a` is whether it stores. The pointer is a vector in a gather or a scatter.
static Value masked(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape shape = shape_of_value(d, row->a ? LLVMGetOperand(call, 0) : call);
    Shape pointers = shape_of_value(d, LLVMGetOperand(call, (unsigned)row->a));
    if (!is_packed(shape)) refuse(d, "elements of %d bits are not supported", shape.bits);
    Value mask = operand(d, call, row->a + 1), data = copy_of(d, operand(d, call, row->a ? 0 : 2));
    for (int i = 0; i < shape.count; i++) {
        Access access = argument_access(d, call, row->a);
        if (pointers.count > 1)
            access.address = element(operand(d, call, row->a), pointers, i);
        else
            access = moved_by(access, (uint64_t)i * (uint64_t)shape.stride);
        access.inst.guard = word(d, mask, i);
        if (row->a)
            store(d, &access, element(data, shape, i));
        else
            put(data, i * shape.stride, load(d, &access, shape.stride, element(data, shape, i)));
    }
    return data;
}

// `a` is a Space.
static Value is_in_space(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return compare_integers(d, COMPARE_EQUAL, TYPE_U32, part(operand(d, call, 0), 4, 4),
                            literal(d, WINDOW_OF(row->a) >> 32, 4));
}

// ---- Buffers

// A base of 48 bits, a stride, a size and flags [CDNA 9.1.8].
static Value make_resource(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    if (address_space(call) != IR_RESOURCE || operand(d, call, 0).size != 8)
        refuse(d, "buffer pointers are not supported");
    Value low = joined(d, part(operand(d, call, 0), 0, 6), operand(d, call, 1));
    return joined(d, low, joined(d, part(operand(d, call, 2), 0, 4), operand(d, call, 3)));
}

static Value buffer_address(Decoder *d, LLVMValueRef call, int resource, int offsets) {
    return joined(d, operand(d, call, resource),
                  joined(d, operand(d, call, offsets), operand(d, call, offsets + 1)));
}

// The operands from `first` on are the resource, two offsets and the cache policy. An access that must miss
// this unit's cache has the device's scope [CDNA 9.1.10.2].
static Access open_buffer(Decoder *d, LLVMValueRef call, int first) {
    enum { GLC = 1, SWIZZLED = 8, SC1 = 16, VOLATILE = 1U << 31 };
    uint64_t policy = immediate(d, call, first + 3);
    if (policy & SWIZZLED) refuse(d, "swizzled buffers are not supported");
    bool coherent = policy & (VOLATILE | (d->gpu->chip == GFX90A ? GLC : SC1));
    Inst inst = {.effect = amd_buffer_access,
                 .space = SPACE_GLOBAL,
                 .mode = MODE_PACKED,
                 .needed = BUFFER_INPUTS,
                 .scope = coherent ? SCOPE_DEVICE : SCOPE_NONE};
    return (Access){inst, buffer_address(d, call, first, first + 1), 1};
}

static Value buffer_load(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    return load_typed(d, open_buffer(d, call, 0), LLVMTypeOf(call));
}

static Value buffer_store(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    store_typed(d, open_buffer(d, call, 1), LLVMTypeOf(LLVMGetOperand(call, 0)), operand(d, call, 0));
    return (Value){0};
}

// `a` is an AtomicOp, and `b` whether it is signed. Atomics always work in the L2 cache.
static Value buffer_update(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    bool compares = row->a == ATOMIC_COMPARE;
    Access access = open_buffer(d, call, 1 + compares);
    access.inst.scope = SCOPE_DEVICE;
    Value data =
        compares ? expected_and_new(d, operand(d, call, 1), operand(d, call, 0)) : operand(d, call, 0);
    Shape shape = shape_of_value(d, call);
    if (row->b && type_is_float(shape.type)) refuse(d, "the type must be an integer");
    if (shape.type == TYPE_BF16) need_chip(d, GFX950);
    return update(d, call, access, row->a, row->b, shape, data);
}

// `a` is whether the source is a buffer, and `b` a mode.
static Value load_to_lds(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    uint64_t bytes = immediate(d, call, 2);
    if (bytes != 1 && bytes != 2 && bytes != 4) need_chip(d, bytes == 12 || bytes == 16 ? GFX950 : 0);
    Value source = row->a ? buffer_address(d, call, 0, 3) : operand(d, call, 0);
    if (!row->a && source.size != 8) refuse(d, "buffer pointers are not supported");
    d->source.text = arena_printf(&d->module->arena, "%s bytes=%d", d->source.text, (int)bytes);
    Inst inst = {.effect = amd_load_to_lds,
                 .count = (uint8_t)bytes,
                 .offset = (int32_t)immediate(d, call, row->a ? 5 : 3),
                 .queue = QUEUE_COPY,
                 .mode = (uint32_t)row->b,
                 .needed = (uint16_t)(1 + source.size / 4),
                 .read_site = WANTS_SITE,
                 .write_site = WANTS_SITE,
                 .flags = INST_LISTED};
    return EMIT(d, inst, 0, operand(d, call, 1), source);
}

// clang-format off
// The older spelling takes the resource as a vector.
#define BUFFER(name, ...) {"amdgcn.raw.ptr.buffer." name, __VA_ARGS__}, {"amdgcn.raw.buffer." name, __VA_ARGS__}
// clang-format on

const Intrinsic memory_intrinsics[] = {
    {"memcpy", copy_memory, false},
    {"memcpy.inline", copy_memory, false},
    {"memmove", copy_memory, false},
    {"memset", copy_memory, true},
    {"memset.inline", copy_memory, true},
    {"masked.load", masked, false},
    {"masked.gather", masked, false},
    {"masked.store", masked, true},
    {"masked.scatter", masked, true},
    {"amdgcn.is.shared", is_in_space, SPACE_SHARED},
    {"amdgcn.is.private", is_in_space, SPACE_LOCAL},
    {"amdgcn.make.buffer.rsrc", make_resource},
    {"amdgcn.global.load.lds", load_to_lds, false},
    {"amdgcn.load.to.lds", load_to_lds, false},
    BUFFER("load.lds", load_to_lds, true),
    {"amdgcn.global.load.async.lds", load_to_lds, false, MODE_MARKED},
    BUFFER("load_async.lds", load_to_lds, true, MODE_MARKED), // as image.c respells it
    BUFFER("load", buffer_load),
    BUFFER("store", buffer_store),
    BUFFER("atomic.swap", buffer_update, ATOMIC_EXCHANGE),
    BUFFER("atomic.cmpswap", buffer_update, ATOMIC_COMPARE),
    BUFFER("atomic.add", buffer_update, ATOMIC_ADD),
    BUFFER("atomic.sub", buffer_update, ATOMIC_SUB),
    BUFFER("atomic.smin", buffer_update, ATOMIC_MIN, true),
    BUFFER("atomic.umin", buffer_update, ATOMIC_MIN),
    BUFFER("atomic.smax", buffer_update, ATOMIC_MAX, true),
    BUFFER("atomic.umax", buffer_update, ATOMIC_MAX),
    BUFFER("atomic.and", buffer_update, ATOMIC_AND),
    BUFFER("atomic.or", buffer_update, ATOMIC_OR),
    BUFFER("atomic.xor", buffer_update, ATOMIC_XOR),
    BUFFER("atomic.inc", buffer_update, ATOMIC_INCREMENT),
    BUFFER("atomic.dec", buffer_update, ATOMIC_DECREMENT),
    BUFFER("atomic.fadd", buffer_update, ATOMIC_ADD),
    BUFFER("atomic.fmin", buffer_update, ATOMIC_MIN),
    BUFFER("atomic.fmax", buffer_update, ATOMIC_MAX),
    {0},
};
