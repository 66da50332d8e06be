// Declares and finds names, and gives each variable its address and first value.
#include "decode.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_VARIABLE_BYTES = 64 << 20, MOST_LOCAL_BYTES = 512 << 10, MOST_PARAM_BYTES = 32764 };
enum { MOST_STATIC_SHARED_BYTES = 48 << 10, MOST_ALIGNMENT = 1 << 16, MOST_DIGITS = 9 };

// A register of a range, such as %r7 of %r<9>, gets its symbol when it is first named.
static Symbol *find_in_range(Decoder *d, Names *names, const char *name) {
    size_t length = strlen(name), stem = length;
    while (stem && name[stem - 1] >= '0' && name[stem - 1] <= '9') stem--;
    if (stem == length || length - stem > MOST_DIGITS) return NULL;
    const Symbol *range = map_get(&names->ranges, name, stem);
    if (!range || strtoull(name + stem, NULL, 10) >= range->statement->number) return NULL;
    Symbol *symbol = arena_copy(d->scratch, range, sizeof *range);
    map_put_text(d->scratch, &names->symbols, name, symbol);
    return symbol;
}

Symbol *ptx_find(Decoder *d, const char *name) {
    for (Names *names = d->names; names; names = names->outer) {
        Symbol *symbol = map_get_text(&names->symbols, name);
        if (!symbol && names->ranges.count) symbol = find_in_range(d, names, name);
        if (symbol) return symbol;
    }
    return NULL;
}

Symbol *ptx_lookup(Decoder *d, const Term *term, SymbolKind kind) {
    static const char *const kinds[] = {"a register", "a variable", "a label", "a list of labels",
                                        "a function"};
    if (term->kind != TERM_NAME && term->kind != TERM_GENERIC)
        ptx_fail(d, "an operand must be %s", kinds[kind]);
    Symbol *symbol = ptx_find(d, term->name);
    if (!symbol) ptx_fail(d, "'%s' is not declared", term->name);
    if (symbol->kind != kind) ptx_fail(d, "'%s' is not %s", term->name, kinds[kind]);
    return symbol;
}

Symbol *ptx_declare(Decoder *d, const Statement *statement, SymbolKind kind) {
    Map *map = statement->number ? &d->names->ranges : &d->names->symbols;
    size_t length = strlen(statement->name);
    const Symbol *old = map_get(map, statement->name, length);
    bool was_announced =
        old && old->kind == kind && (kind == SYMBOL_FUNCTION ? !old->statement->has_body : old->is_dynamic);
    if (old && !was_announced) ptx_fail(d, "'%s' is declared twice", statement->name);
    Symbol *symbol = NEW(d->scratch, Symbol);
    *symbol = (Symbol){.kind = kind, .statement = statement};
    map_put(d->scratch, map, statement->name, length, symbol);
    return symbol;
}

const Term *ptx_directive(const Statement *statement, const char *name) {
    for (const Term *term = statement->directives.first; term; term = term->next)
        if (!strcmp(term->name, name)) return term;
    return NULL;
}

// ---- Sizes

static uint64_t count_leaves(const Term *term) {
    if (term->kind != TERM_VECTOR) return 1;
    uint64_t count = 0;
    for (const Term *item = term->items.first; item; item = item->next) count += count_leaves(item);
    return count;
}

// What follows .ptr describes the memory pointed to.
static void measure(Decoder *d, Symbol *symbol) {
    const Statement *statement = symbol->statement;
    uint64_t width = 1;
    for (const Term *term = statement->directives.first; term && strcmp(term->name, "ptr") != 0;
         term = term->next) {
        if (!strcmp(term->name, "align") && term->items.count)
            symbol->alignment = term->items.first->value;
        else if (!strcmp(term->name, "v2") || !strcmp(term->name, "v4"))
            width = (uint64_t)(term->name[1] - '0');
        else
            ptx_type_named(term->name, &symbol->type);
    }
    if (!symbol->type.count) ptx_fail(d, "'%s' has no type that the emulator knows", statement->name);
    symbol->bytes = width * (uint64_t)ptx_bytes(symbol->type);
    if (!symbol->alignment) symbol->alignment = symbol->bytes;
    if (symbol->alignment > MOST_ALIGNMENT || !is_power_of_two((int64_t)symbol->alignment))
        ptx_fail(d, "the alignment of '%s' is not a small power of two", statement->name);
    for (const Term *size = statement->terms.first; size; size = size->next) {
        uint64_t count =
            size->value || !statement->initializer ? size->value : count_leaves(statement->initializer);
        if (count > MOST_VARIABLE_BYTES || (symbol->bytes *= count) > MOST_VARIABLE_BYTES)
            ptx_fail(d, "'%s' is too large", statement->name);
    }
}

static uint64_t place(Decoder *d, const Symbol *symbol, int *used_bytes, int most_bytes) {
    int64_t address = round_up(*used_bytes, (int64_t)symbol->alignment);
    if (address + (int64_t)symbol->bytes > most_bytes)
        ptx_fail(d, "'%s' does not fit in the %d bytes of its state space", symbol->statement->name,
                 most_bytes);
    *used_bytes = (int)(address + (int64_t)symbol->bytes);
    return (uint64_t)address;
}

// ---- Global variables

static void initialize(Decoder *d, const Symbol *symbol, const Term *term, Region *region, uint64_t *offset) {
    if (term->kind == TERM_VECTOR) {
        for (const Term *item = term->items.first; item; item = item->next)
            initialize(d, symbol, item, region, offset);
        return;
    }
    uint64_t bits[2] = {0}, bytes = (uint64_t)ptx_bytes(symbol->type);
    if (term->kind == TERM_NAME || term->kind == TERM_GENERIC)
        bits[0] = ptx_lookup(d, term, SYMBOL_MEMORY)->address + term->value;
    else
        bits[0] = ptx_literal(d, term, symbol->type);
    if (*offset + bytes > symbol->bytes) ptx_fail(d, "'%s' has too many values", symbol->statement->name);
    memcpy(region->data + *offset, bits, bytes);
    *offset += bytes;
}

static void allocate_global(Decoder *d, Symbol *symbol) {
    const Statement *statement = symbol->statement;
    d->global_bytes += symbol->bytes;
    bool fits = symbol->bytes && d->global_bytes <= MOST_VARIABLE_BYTES;
    Region *region = fits ? emu_new_variable(d->module, statement->name, symbol->bytes) : NULL;
    if (!region) ptx_fail(d, "there is no room for '%s'", statement->name);
    symbol->address = region->base;
    region->read_only = ptx_directive(statement, "const") != NULL;
    if (statement->initializer) initialize(d, symbol, statement->initializer, region, &(uint64_t){0});
}

// ---- Any variable

// Calls are inlined, so their parameters are local memory, and a function's statements come here once for
// each call. Its shared and global variables exist only once.
void ptx_declare_variable(Decoder *d, const Statement *statement, bool is_kernel_param) {
    Symbol *known = map_get_pointer(&d->statics, statement);
    if (known) {
        map_put_text(d->scratch, &d->names->symbols, statement->name, known);
        return;
    }
    Kernel *kernel = d->builder.kernel;
    bool is_register = ptx_directive(statement, "reg") != NULL;
    bool is_local = ptx_directive(statement, "param") || ptx_directive(statement, "local");
    if ((is_register || is_local) && !kernel)
        ptx_fail(d, "'%s' must be declared in a function", statement->name);
    Symbol *symbol = ptx_declare(d, statement, is_register ? SYMBOL_REGISTER : SYMBOL_MEMORY);
    measure(d, symbol);
    if (is_register ? symbol->bytes != (uint64_t)ptx_bytes(symbol->type) : statement->number != 0)
        ptx_fail(d, "the emulator lacks declarations like that of '%s'", statement->name);
    if (is_register) return;
    if (!is_kernel_param && !is_local) map_put_pointer(d->scratch, &d->statics, statement, symbol);
    if (is_kernel_param) {
        symbol->space = SPACE_PARAM;
        symbol->address = place(d, symbol, &kernel->param_bytes, MOST_PARAM_BYTES);
        VEC_PUSH(d->builder.arena, &kernel->params, (Param){(int)symbol->address, (int)symbol->bytes});
    } else if (is_local) {
        symbol->space = SPACE_LOCAL;
        symbol->address = place(d, symbol, &d->local_bytes, MOST_LOCAL_BYTES);
        kernel->local_bytes = (int)max_of(kernel->local_bytes, d->local_bytes);
    } else if (ptx_directive(statement, "shared")) {
        symbol->space = SPACE_SHARED;
        symbol->is_dynamic = ptx_directive(statement, "extern") != NULL;
    } else if (ptx_directive(statement, "global") || ptx_directive(statement, "const")) {
        symbol->space = SPACE_GLOBAL;
        allocate_global(d, symbol);
    } else {
        ptx_fail(d, "'%s' has no state space", statement->name);
    }
}

Value ptx_symbol_address(Decoder *d, Symbol *symbol, uint64_t offset) {
    if (symbol->space != SPACE_SHARED) return ptx_constant(d, symbol->address + offset, 2);
    Kernel *kernel = d->builder.kernel;
    if (symbol->is_dynamic)
        d->dynamic_alignment = (int)max_of(d->dynamic_alignment, (int64_t)symbol->alignment);
    else if (symbol->placed_for != kernel)
        symbol->address = place(d, symbol, &kernel->shared_bytes, MOST_STATIC_SHARED_BYTES);
    symbol->placed_for = kernel;
    PresetKind kind = symbol->is_dynamic ? PRESET_DYNAMIC_ADDRESS : PRESET_SHARED_ADDRESS;
    return (Value){
        {emu_preset(&d->builder, kind, (uint32_t)(symbol->address + offset)), emu_constant(&d->builder, 0)},
        2};
}
