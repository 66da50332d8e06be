// Reads a statement's operands into the instruction being built.
#include "decode.h"

#include <inttypes.h>
#include <string.h>

// ---- Values

const Term *ptx_operand(Decoder *d) {
    const Term *term = d->operand;
    if (!term) ptx_fail(d, "an operand is missing");
    d->operand = term->next;
    return term;
}

const Term *ptx_operand_of(Decoder *d, TermKind kind) {
    const Term *term = ptx_operand(d);
    if (term->kind != kind)
        ptx_fail(d, "an operand must be %s",
                 kind == TERM_ADDRESS   ? "an [address]"
                 : kind == TERM_INTEGER ? "an integer"
                                        : "of another kind");
    return term;
}

int64_t ptx_immediate(Decoder *d, int64_t least, int64_t most) {
    int64_t value = (int64_t)ptx_operand_of(d, TERM_INTEGER)->value;
    if (value < least || value > most)
        ptx_fail(d, "%" PRId64 " is not from %" PRId64 " to %" PRId64, value, least, most);
    return value;
}

Value ptx_constant(Decoder *d, uint64_t bits, int slots) {
    Value value = {.count = slots};
    for (int i = 0; i < slots; i++, bits >>= 32) value.slots[i] = emu_constant(&d->builder, (uint32_t)bits);
    return value;
}

static Value consecutive(Slot first, int slots) {
    return (Value){{first, first + 1, first + 2, first + 3}, slots};
}

Value ptx_temporary(Decoder *d, int slots) {
    return consecutive(emu_new_slots(&d->builder, slots), slots);
}

static void append_helper(Decoder *d, Inst inst) {
    inst.flags |= INST_HELPER;
    inst.line = d->blank.line;
    inst.text = d->blank.text;
    inst.origin = d->blank.origin;
    emu_append(&d->builder, inst);
}

Value ptx_helper(Decoder *d, IntegerOp op, ValueType type, Value a, Value b) {
    int slots = slots_for(type_bytes(type));
    Value result = ptx_temporary(d, slots);
    Slot in[] = {a.slots[0], slots == 2 ? a.slots[1] : b.slots[0], b.slots[0], b.slots[1]};
    append_helper(d, (Inst){.compute = emu_integer(op, type),
                            .in = in,
                            .in_count = (uint16_t)(2 * slots),
                            .out = result.slots,
                            .out_count = (uint16_t)slots});
    return result;
}

// Time passes as instructions run.
static Step read_clock(Warp *warp, const Inst *inst, LaneMask active) {
    uint64_t time = warp->launch->stats.instructions;
    for (int i = 0; i < inst->out_count; i++, time >>= 32)
        emu_write_uniform(warp, inst->out[i], active, (uint32_t)time);
    return STEP_NEXT;
}

static bool find_special(Decoder *d, const char *name, Value *value) {
    static const struct {
        const char *name;
        PresetKind kind;
        int value; // -1 for the axis that the name ends in
    } specials[] = {
        {"%tid.", PRESET_THREAD, -1},
        {"%ntid.", PRESET_BLOCK_SIZE, -1},
        {"%ctaid.", PRESET_BLOCK, -1},
        {"%nctaid.", PRESET_GRID_SIZE, -1},
        {"%clusterid.", PRESET_CLUSTER, -1},
        {"%nclusterid.", PRESET_CLUSTER_COUNT, -1},
        {"%cluster_ctaid.", PRESET_BLOCK_IN_CLUSTER, -1},
        {"%cluster_nctaid.", PRESET_CLUSTER_SIZE, -1},
        {"%cluster_ctarank", PRESET_RANK, 0},
        {"%cluster_nctarank", PRESET_RANK_COUNT, 0},
        {"%laneid", PRESET_LANE, 0},
        {"%lanemask_eq", PRESET_LANE_MASK, COMPARE_EQUAL},
        {"%lanemask_lt", PRESET_LANE_MASK, COMPARE_LESS},
        {"%lanemask_le", PRESET_LANE_MASK, COMPARE_LESS | COMPARE_EQUAL},
        {"%lanemask_gt", PRESET_LANE_MASK, COMPARE_GREATER},
        {"%lanemask_ge", PRESET_LANE_MASK, COMPARE_GREATER | COMPARE_EQUAL},
        {"%warpid", PRESET_WARP, 0},
        {"%smid", PRESET_UNIT, 0},
        {"%nsmid", PRESET_UNIT_COUNT, 0},
        {"%dynamic_smem_size", PRESET_DYNAMIC_BYTES, 0},
        {"WARP_SZ", PRESET_CONSTANT, WARP_LANES},
    };
    for (int i = 0; i < COUNT_OF(specials); i++) {
        size_t length = strlen(specials[i].name);
        if (strncmp(name, specials[i].name, length) != 0) continue;
        const char *rest = name + length;
        bool has_axis = specials[i].value < 0;
        if (has_axis ? *rest < 'x' || *rest > 'z' || rest[1] : *rest) continue;
        *value = ptx_constant(d, 0, 2);
        value->slots[0] =
            emu_preset(&d->builder, specials[i].kind, (uint32_t)(has_axis ? *rest - 'x' : specials[i].value));
        return true;
    }
    if (strcmp(name, "%clock") != 0 && strcmp(name, "%clock64") != 0 && strcmp(name, "%globaltimer") != 0)
        return false;
    *value = ptx_temporary(d, 2);
    append_helper(d, (Inst){.effect = read_clock, .out = value->slots, .out_count = 2});
    return true;
}

static Value register_value(Decoder *d, Symbol *symbol) {
    int slots = slots_for(ptx_bytes(symbol->type));
    if (symbol->slot == NO_SLOT) symbol->slot = emu_new_slots(&d->builder, slots);
    return consecutive(symbol->slot, slots);
}

uint64_t ptx_literal(Decoder *d, const Term *term, PtxType type) {
    if (term->kind == TERM_INTEGER) return type.is_predicate ? term->value != 0 : term->value;
    if (term->kind != TERM_F32 && term->kind != TERM_F64) ptx_fail(d, "an operand is of the wrong kind");
    ValueType written = term->kind == TERM_F32 ? TYPE_F32 : TYPE_F64;
    if (type.is_predicate) ptx_fail(d, "a predicate cannot be a float");
    if (!type_is_float(type.element) || type.element == written) return term->value;
    return emu_encode(type.element, emu_decode(written, term->value));
}

static void check_register(Decoder *d, const Term *term, const Symbol *symbol, PtxType type) {
    if (symbol->type.is_predicate != type.is_predicate || ptx_bytes(symbol->type) < ptx_bytes(type))
        ptx_fail(d, "'%s' does not have the operand's type", term->name);
}

static Value named_value(Decoder *d, const Term *term, PtxType type) {
    Symbol *symbol = ptx_find(d, term->name);
    Value value;
    if (!symbol && !type.is_predicate && find_special(d, term->name, &value)) return value;
    if (symbol && symbol->kind == SYMBOL_MEMORY && !type.is_predicate)
        return ptx_symbol_address(d, symbol, term->value);
    if (!symbol || symbol->kind != SYMBOL_REGISTER) symbol = ptx_lookup(d, term, SYMBOL_REGISTER);
    check_register(d, term, symbol, type);
    value = register_value(d, symbol);
    if (term->negated) return ptx_helper(d, INT_XOR, TYPE_U32, value, ptx_constant(d, 1, 1));
    if (!term->value) return value;
    return ptx_helper(d, INT_ADD, value.count > 1 ? TYPE_U64 : TYPE_U32, value,
                      ptx_constant(d, term->value, 2));
}

Value ptx_source(Decoder *d, const Term *term, PtxType type) {
    int slots = slots_for(ptx_bytes(type));
    if (term->kind == TERM_VECTOR && term->items.count == 1) term = term->items.first;
    if (term->kind != TERM_NAME) return ptx_constant(d, ptx_literal(d, term, type), slots);
    if (term->negated && !type.is_predicate) ptx_fail(d, "only a predicate can be negated");
    Value value = named_value(d, term, type);
    if (value.count < slots) ptx_fail(d, "'%s' is too narrow", term->name);
    value.count = slots;
    return value;
}

Value ptx_next_source(Decoder *d, PtxType type) {
    return ptx_source(d, ptx_operand(d), type);
}

Value ptx_destination(Decoder *d, const Term *term, PtxType type) {
    if (term->kind != TERM_NAME || term->negated || term->value) ptx_fail(d, "a result must be a register");
    if (!strcmp(term->name, "_")) return (Value){.count = slots_for(ptx_bytes(type))};
    Symbol *symbol = ptx_lookup(d, term, SYMBOL_REGISTER);
    check_register(d, term, symbol, type);
    return register_value(d, symbol);
}

bool ptx_is_predicate(Decoder *d, const Term *term) {
    const Symbol *symbol = term && term->kind == TERM_NAME ? ptx_find(d, term->name) : NULL;
    return symbol && symbol->type.is_predicate;
}

// ---- The instruction being built

static void add_slots(Decoder *d, Slot *slots, uint16_t *count, Value value) {
    if (*count + value.count > MAX_OPERANDS) ptx_fail(d, "there are too many operands");
    for (int i = 0; i < value.count; i++) slots[(*count)++] = value.slots[i];
}

void ptx_input(Decoder *d, Value value) {
    add_slots(d, d->in, &d->inst.in_count, value);
}

void ptx_output(Decoder *d, Value value) {
    add_slots(d, d->out, &d->inst.out_count, value);
}

void ptx_read(Decoder *d, PtxType type) {
    ptx_input(d, ptx_next_source(d, type));
}

void ptx_write(Decoder *d, PtxType type) {
    ptx_write_vector(d, type, 1);
}

const Term *ptx_elements(Decoder *d, const Term *term, int count) {
    bool braced = term->kind == TERM_VECTOR;
    if ((braced ? term->items.count : 1) != count) ptx_fail(d, "an operand must have %d elements", count);
    return braced ? term->items.first : term;
}

void ptx_input_vector(Decoder *d, const Term *vector, PtxType type, int count) {
    const Term *term = ptx_elements(d, vector, count);
    for (int i = 0; i < count; i++, term = term->next) ptx_input(d, ptx_source(d, term, type));
}

void ptx_output_vector(Decoder *d, const Term *vector, PtxType type, int count) {
    const Term *term = ptx_elements(d, vector, count);
    for (int i = 0; i < count; i++, term = term->next) {
        Value value = ptx_destination(d, term, type);
        if (value.count != slots_for(ptx_bytes(type))) ptx_fail(d, "'%s' is too wide", term->name);
        ptx_output(d, value);
    }
}

void ptx_read_vector(Decoder *d, PtxType type, int count) {
    ptx_input_vector(d, ptx_operand(d), type, count);
}

void ptx_write_vector(Decoder *d, PtxType type, int count) {
    ptx_output_vector(d, ptx_operand(d), type, count);
}

// The base of an address, without its offset. A variable says for itself which space it is in.
static Value address_base(Decoder *d, const Term *term, Space *space) {
    if (term->kind == TERM_INTEGER) return ptx_constant(d, 0, 2);
    if (term->kind != TERM_NAME || term->negated)
        ptx_fail(d, "an address must start with a name or a number");
    Symbol *symbol = ptx_find(d, term->name);
    if (symbol && symbol->kind == SYMBOL_MEMORY) {
        bool fits = *space == SPACE_GENERIC || *space == symbol->space ||
                    (*space == SPACE_CLUSTER && symbol->space == SPACE_SHARED) ||
                    (*space == SPACE_PARAM && symbol->space == SPACE_LOCAL);
        if (!fits) ptx_fail(d, "'%s' is in another state space", term->name);
        *space = symbol->space;
        return ptx_symbol_address(d, symbol, 0);
    }
    symbol = ptx_lookup(d, term, SYMBOL_REGISTER);
    check_register(d, term, symbol, *space == SPACE_GENERIC || *space == SPACE_GLOBAL ? PTX_B64 : PTX_B32);
    return register_value(d, symbol);
}

static const Term *bracketed(Decoder *d) {
    const Term *address = ptx_operand_of(d, TERM_ADDRESS);
    if (address->items.count != 1) ptx_fail(d, "an address has only one part");
    return address->items.first;
}

void ptx_read_address(Decoder *d, Space space) {
    const Term *term = bracketed(d);
    Value base = address_base(d, term, &space);
    base.count = space == SPACE_GENERIC || space == SPACE_GLOBAL ? 2 : 1;
    ptx_input(d, base);
    d->inst.space = space;
    d->inst.offset = (int64_t)term->value;
    d->inst.flags |= base.count == 2 ? INST_WIDE_ADDRESS : 0;
    d->inst.needed = d->inst.in_count;
}

void ptx_input_generic(Decoder *d, const Term *term, Space space) {
    Value address = address_base(d, term, &space);
    bool wide = space == SPACE_GENERIC || space == SPACE_GLOBAL;
    if (term->value)
        address =
            ptx_helper(d, INT_ADD, wide ? TYPE_U64 : TYPE_U32, address, ptx_constant(d, term->value, 2));
    if (!wide) address.slots[1] = emu_constant(&d->builder, generic_base(space) >> 32);
    address.count = 2;
    ptx_input(d, address);
}

void ptx_read_generic(Decoder *d, Space space) {
    ptx_input_generic(d, bracketed(d), space);
}

uint16_t ptx_site(Decoder *d, Site site) {
    return emu_site(&d->builder, site);
}

static void append(Decoder *d) {
    d->inst.in = d->in;
    d->inst.out = d->out;
    emu_append(&d->builder, d->inst);
    d->inst = d->blank;
    d->inst.flags |= INST_HELPER;
}

void ptx_compute(Decoder *d, Compute compute) {
    d->inst.compute = compute;
    append(d);
}

void ptx_effect(Decoder *d, Effect effect) {
    d->inst.effect = effect;
    append(d);
}

void ptx_protocol(Decoder *d, Effect effect) {
    d->inst.needed = d->inst.in_count;
    d->inst.flags |= INST_LISTED;
    ptx_effect(d, effect);
}
