// Moves, addresses, loads, stores and atomics [PTX 9.7.9, 9.7.13.5].
#include "decode.h"

enum { WIDEST_VECTOR_BYTES = 32 };

// ---- Moves

static void decode_move(Decoder *d, int variant UNUSED) {
    PtxType type = ptx_type(d), part = type;
    const Term *to = d->operand, *from = to ? to->next : NULL;
    int unpacks = to && to->kind == TERM_VECTOR ? to->items.count : 1;
    int packs = from && from->kind == TERM_VECTOR ? from->items.count : 1;
    int parts = packs * unpacks;
    if (parts != 1) {
        if ((parts != 2 && parts != 4) || (packs > 1 && unpacks > 1) || parts > ptx_bytes(type))
            ptx_fail(d, "the value cannot have %d parts", parts);
        part = PTX_TYPE(TYPE_U8 + 2 * floor_log2(ptx_bytes(type) / parts));
    }
    ptx_write_vector(d, unpacks > 1 ? part : type, unpacks);
    ptx_read_vector(d, packs > 1 ? part : type, packs);
    d->inst.type = part.element;
    d->inst.count = (uint8_t)parts;
    bool copies_slots = parts == 1 || ptx_bytes(part) >= 4;
    d->inst.flags |= INST_MOVE;
    ptx_compute(d, copies_slots ? emu_move : packs > 1 ? emu_pack : emu_unpack);
}

// ---- Addresses

static PtxType address_type(Decoder *d) {
    return ptx_need(d, "u32 u64") ? PTX_B64 : PTX_B32;
}

static void decode_convert_address(Decoder *d, int variant UNUSED) {
    bool to_space = ptx_take(d, "to");
    Space space = ptx_space(d);
    PtxType type = address_type(d);
    ptx_write(d, type);
    ptx_read(d, type);
    ptx_input(d, ptx_constant(d, generic_base(space), d->inst.out_count));
    ptx_compute(d, emu_integer(to_space ? INT_SUB : INT_ADD, type.element));
}

static void is_in_space(const Inst *inst, const Operands *io) {
    EACH_LANE(lane, WARP_LANES) {
        uint64_t window = generic_base(space_of_generic(read_pair(io->in, lane)));
        bool is_own = io->in[0][lane] >> RANK_SHIFT == io->in[2][lane];
        io->out[0][lane] = window == generic_base(inst->space) && (is_own || inst->space != SPACE_SHARED);
    }
}

static void decode_is_in_space(Decoder *d, int variant UNUSED) {
    d->inst.space = ptx_space(d);
    ptx_write(d, PTX_PREDICATE);
    ptx_read(d, PTX_B64);
    ptx_input(d, (Value){{emu_preset(&d->builder, PRESET_RANK, 0)}, 1});
    ptx_compute(d, is_in_space);
}

static void map_to_rank(const Inst *inst, const Operands *io) {
    const uint32_t *ranks = io->in[inst->in_count - 1];
    EACH_LANE(lane, WARP_LANES)
        io->out[0][lane] = io->in[0][lane] % (1U << RANK_SHIFT) | ranks[lane] << RANK_SHIFT;
    if (inst->out_count == 2) copy_lanes(io->out[1], io->in[1], WARP_LANES);
}

static void decode_map_to_rank(Decoder *d, int variant UNUSED) {
    ptx_take(d, "shared::cluster");
    PtxType type = address_type(d);
    ptx_write(d, type);
    ptx_read(d, type);
    ptx_read(d, PTX_B32);
    d->inst.flags |= INST_LISTED;
    ptx_compute(d, map_to_rank);
}

static void decode_rank_of(Decoder *d, int variant UNUSED) {
    ptx_take(d, "shared::cluster");
    address_type(d);
    ptx_write(d, PTX_B32);
    ptx_read(d, PTX_B32);
    ptx_input(d, ptx_constant(d, RANK_SHIFT, 1));
    ptx_compute(d, emu_integer(INT_SHR, TYPE_U32));
}

// ---- Accesses

// Returns whether a cache policy ends the operands.
static bool take_cache_hints(Decoder *d) {
    while (ptx_take(d, "ca cg cs lu cv wb wt L2::64B L2::128B L2::256B L1::evict_normal L1::evict_unchanged "
                       "L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal L2::evict_first "
                       "L2::evict_last")) {
    }
    return ptx_take(d, "L2::cache_hint");
}

// Volatile accesses are relaxed ones at the widest scope [PTX 8.4.2].
static void take_ordering(Decoder *d, bool is_strong) {
    static const uint32_t modes[] = {0, 0, MODE_ACQUIRE, MODE_RELEASE, MODE_ACQUIRE | MODE_RELEASE};
    int index = ptx_choose(d, "volatile relaxed acquire release acq_rel");
    ptx_take(d, "weak mmio");
    if (index >= 0) d->inst.mode |= modes[index];
    if (index >= 0 && modes[index]) d->inst.flags |= INST_LISTED;
    d->inst.scope = index >= 0 || is_strong ? ptx_scope(d, SCOPE_DEVICE) : SCOPE_NONE;
}

// Sets the elements of the access, and returns how many registers of `type` they fill.
static int take_shape(Decoder *d, PtxType *type) {
    int registers = 1 << (1 + ptx_choose(d, "v2 v4 v8"));
    *type = ptx_type(d);
    if (type->is_predicate || ptx_bytes(*type) * registers > WIDEST_VECTOR_BYTES)
        ptx_fail(d, "there is no such access");
    if (ptx_bytes(*type) * registers == WIDEST_VECTOR_BYTES) ptx_need_sm(d, 100);
    if (type->count > 1 && ptx_bytes(*type) < 4) ptx_fail(d, "there is no such access");
    d->inst.type = type->element;
    d->inst.count = (uint8_t)(type->count * registers);
    d->inst.mode |= type->count > 1 ? MODE_PACKED : 0;
    return registers;
}

// A load may extend its values to wider registers.
static void write_loaded(Decoder *d, PtxType type, int registers) {
    const Term *term = ptx_elements(d, ptx_operand(d), registers);
    int width = 0;
    for (int i = 0; i < registers; i++, term = term->next) {
        Value value = ptx_destination(d, term, type);
        if (!width) width = value.count;
        if (value.count != width || width > max_of(slots_for(ptx_bytes(type)), type.count > 1 ? 1 : 2))
            ptx_fail(d, "'%s' is too wide", term->name);
        ptx_output(d, value);
    }
}

static void decode_load(Decoder *d, int read_only) {
    PtxType type;
    int registers = take_shape(d, &type);
    Space space = ptx_space(d);
    read_only |= ptx_take(d, "nc");
    take_ordering(d, false);
    bool has_policy = take_cache_hints(d);
    write_loaded(d, type, registers);
    ptx_read_address(d, space);
    if (has_policy) ptx_operand(d);
    d->inst.read_site = ptx_site(d, (Site){.scope = d->inst.scope, .read_only = read_only});
    ptx_effect(d, emu_load);
}

static void finish_write(Decoder *d, bool has_policy, Effect effect) {
    if (has_policy) ptx_operand(d);
    d->inst.write_site = ptx_site(d, (Site){.scope = d->inst.scope, .writes = true});
    ptx_effect(d, effect);
}

static void decode_store(Decoder *d, int variant UNUSED) {
    PtxType type;
    int registers = take_shape(d, &type);
    Space space = ptx_space(d);
    take_ordering(d, false);
    bool has_policy = take_cache_hints(d);
    ptx_read_address(d, space);
    ptx_read_vector(d, type, registers);
    finish_write(d, has_policy, emu_store);
}

AtomicOp ptx_take_reduction(Decoder *d) {
    static const AtomicOp ops[] = {ATOMIC_ADD, ATOMIC_MIN, ATOMIC_MAX,       ATOMIC_AND,
                                   ATOMIC_OR,  ATOMIC_XOR, ATOMIC_INCREMENT, ATOMIC_DECREMENT};
    ptx_take(d, "noftz");
    return ops[ptx_need(d, "add min max and or xor inc dec")];
}

static void decode_atomic(Decoder *d, int has_result) {
    PtxType type;
    int registers = take_shape(d, &type), swap = has_result ? ptx_choose(d, "exch cas") : -1;
    AtomicOp op = swap < 0 ? ptx_take_reduction(d) : swap ? ATOMIC_COMPARE : ATOMIC_EXCHANGE;
    if (registers > 1 || type.element == TYPE_BF16) ptx_need_sm(d, 90);
    bool is_odd_float = type_is_float(type.element) && swap < 0 && op != ATOMIC_ADD &&
                        (registers == 1 || type.element >= TYPE_F32);
    if (is_odd_float || (swap >= 0 && registers > 1)) ptx_fail(d, "there is no such atomic");
    Space space = ptx_space(d);
    take_ordering(d, true);
    bool has_policy = take_cache_hints(d);
    d->inst.op = op;
    if (d->inst.count > 1) d->inst.flags |= INST_LISTED;
    d->inst.mode |= type.element == TYPE_F32 ? MODE_FLUSH : 0;
    if (has_result) ptx_write_vector(d, type, registers);
    ptx_read_address(d, space);
    ptx_read_vector(d, type, registers);
    if (op == ATOMIC_COMPARE) ptx_read(d, type);
    finish_write(d, has_policy, emu_atomic);
}

// A policy's bits are opaque, and no cache is emulated.
static void decode_policy(Decoder *d, int variant UNUSED) {
    ptx_write(d, PTX_B64);
    ptx_input(d, ptx_constant(d, 0, 2));
    d->modifier_count = 0;
    d->operand = NULL;
    ptx_compute(d, emu_move);
}

const Opcode ptx_memory_opcodes[] = {
    {"mov", decode_move, 0, 0},
    {"cvta", decode_convert_address, 0, 0},
    {"isspacep", decode_is_in_space, 0, 0},
    {"mapa", decode_map_to_rank, 0, 90},
    {"getctarank", decode_rank_of, 0, 90},
    {"ld", decode_load, false, 0},
    {"ldu", decode_load, true, 0},
    {"st", decode_store, 0, 0},
    {"atom", decode_atomic, true, 0},
    {"red", decode_atomic, false, 0},
    {"createpolicy", decode_policy, 0, 80},
    {0},
};
