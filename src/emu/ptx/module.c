// Loads a module: checks its target, and decodes each kernel's statements in turn.
#include "decode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Calls are inlined, so a short module can stand for any number of statements.
enum { MOST_STATEMENTS = 1 << 21, MOST_OPCODE_WORDS = 5, MOST_DIRECTIVE_VALUE = 1024 };

static const Opcode *const opcode_tables[] = {
    ptx_integer_opcodes,   ptx_float_opcodes,         ptx_memory_opcodes, ptx_warp_opcodes,
    ptx_control_opcodes,   ptx_mbarrier_opcodes,      ptx_copy_opcodes,   ptx_tensor_map_opcodes,
    ptx_matrix_opcodes,    ptx_matrix_access_opcodes, ptx_wgmma_opcodes,  ptx_tensor_opcodes,
    ptx_dependent_opcodes,
};

void ptx_fail(Decoder *d, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *why = arena_vprintf(d->scratch, format, arguments);
    va_end(arguments);
    const Statement *statement = d->statement;
    bool is_instruction = statement->kind == STATEMENT_INSTRUCTION;
    d->error = arena_printf(d->scratch, "line %d: %s%s%s", statement->line,
                            is_instruction ? statement->name : "", is_instruction ? ": " : "", why);
    if (!d->status) d->status = STATUS_INVALID_VALUE;
    longjmp(d->failed, 1);
}

void ptx_need_sm(Decoder *d, int sm) {
    if (d->sm < sm) ptx_fail(d, "this needs sm_%d, but the target is sm_%d", sm, d->sm);
}

// ---- Instructions

static void split_modifiers(Decoder *d, const char *text) {
    for (d->modifier_count = 0;; text++) {
        const char *end = strchrnul(text, '.');
        if (d->modifier_count == MAX_MODIFIERS) ptx_fail(d, "there are too many modifiers");
        d->modifiers[d->modifier_count++] = (Modifier){text, (int)(end - text)};
        text = end;
        if (!*text) return;
    }
}

// Leaves only the modifiers that follow the opcode's name.
static const Opcode *take_opcode(Decoder *d, const char *text) {
    split_modifiers(d, text);
    for (int words = (int)min_of(d->modifier_count, MOST_OPCODE_WORDS); words > 0; words--) {
        Modifier last = d->modifiers[words - 1];
        const Opcode *opcode = map_get(&d->opcodes, text, (size_t)(last.text + last.length - text));
        if (!opcode) continue;
        d->modifier_count -= words;
        memmove(d->modifiers, d->modifiers + words, (size_t)d->modifier_count * sizeof(Modifier));
        return opcode;
    }
    ptx_fail(d, "the emulator does not know this instruction");
}

static void decode_instruction(Decoder *d, const Statement *statement) {
    const Opcode *opcode = take_opcode(d, statement->name);
    ptx_need_sm(d, opcode->sm);
    d->blank = (Inst){.line = statement->line,
                      .origin = d->origin,
                      .text = arena_strndup(d->builder.arena, statement->name, strlen(statement->name))};
    if (statement->guard) {
        Term guard = {.kind = TERM_NAME, .name = statement->guard->name};
        d->blank.guard = ptx_source(d, &guard, PTX_PREDICATE).slots[0];
        d->blank.flags = statement->guard->negated ? INST_GUARD_NOT : 0;
    }
    d->inst = d->blank;
    d->operand = statement->terms.first;
    opcode->decode(d, opcode->variant);
    if (d->modifier_count)
        ptx_fail(d, "the emulator does not know .%.*s here", d->modifiers[0].length, d->modifiers[0].text);
    if (d->operand) ptx_fail(d, "there are too many operands");
}

// ---- Blocks

int ptx_new_label(Decoder *d) {
    VEC_PUSH(d->scratch, &d->labels, 0);
    return d->labels.count - 1;
}

void ptx_place_label(Decoder *d, int label) {
    d->labels.items[label] = d->builder.kernel->code.count;
}

static void locate(Decoder *d, const Statement *statement) {
    const char *file = map_get(&d->files, &statement->number, sizeof statement->number);
    d->origin = file && statement->source_line
                    ? arena_printf(d->builder.arena, "%s:%" PRIu64, file, statement->source_line)
                    : NULL;
}

static void decode_statement(Decoder *d, const Statement *statement) {
    switch (statement->kind) {
    case STATEMENT_INSTRUCTION: decode_instruction(d, statement); break;
    case STATEMENT_LABEL: ptx_place_label(d, ptx_find(d, statement->name)->label); break;
    case STATEMENT_BLOCK: ptx_decode_block(d, statement->body); break;
    case STATEMENT_VARIABLE: ptx_declare_variable(d, statement, false); break;
    case STATEMENT_LOC: locate(d, statement); break;
    default: break;
    }
}

void ptx_decode_block(Decoder *d, StatementList body) {
    Names names = {.outer = d->names};
    int local_bytes = d->local_bytes;
    d->names = &names;
    for (const Statement *statement = body.first; statement; statement = statement->next) {
        d->statement = statement;
        if (++d->statement_count > MOST_STATEMENTS) ptx_fail(d, "the module is too long for the emulator");
        if (statement->kind == STATEMENT_LABEL)
            ptx_declare(d, statement, SYMBOL_LABEL)->label = ptx_new_label(d);
        if (statement->kind == STATEMENT_TARGETS) ptx_declare(d, statement, SYMBOL_TARGETS);
    }
    for (const Statement *statement = body.first; statement; statement = statement->next)
        decode_statement(d, d->statement = statement);
    d->names = names.outer;
    d->local_bytes = local_bytes;
}

// ---- Kernels

// Stores the directive's numbers, with 1 for those left out, and returns their product; 0 if it is absent.
static int tuning(Decoder *d, const char *name, int *numbers) {
    const Term *directive = ptx_directive(d->statement, name);
    if (!directive) return 0;
    const Term *term = directive->items.first;
    int product = 1;
    for (int axis = 0; axis < 3; axis++, term = term ? term->next : NULL) {
        uint64_t value = term ? term->value : 1;
        if (value < 1 || value > MOST_DIRECTIVE_VALUE) ptx_fail(d, ".%s is out of range", name);
        if (numbers) numbers[axis] = (int)value;
        product *= (int)value;
    }
    return product;
}

static void read_tuning(Decoder *d, Kernel *kernel) {
    int most_threads = tuning(d, "maxntid", NULL);
    kernel->max_threads = (int)max_of(most_threads, tuning(d, "reqntid", kernel->required_block));
    kernel->max_registers = tuning(d, "maxnreg", NULL);
    kernel->min_blocks = tuning(d, "minnctapersm", NULL);
    kernel->max_cluster_blocks = tuning(d, "maxclusterrank", NULL);
    kernel->needs_cluster = tuning(d, "explicitcluster", NULL) != 0;
    if (tuning(d, "reqnctapercluster", kernel->required_cluster)) ptx_need_sm(d, 90);
    d->fixes_registers = kernel->max_registers || (most_threads && kernel->min_blocks);
}

static void decode_kernel(Decoder *d, const Statement *function) {
    Arena *arena = &d->module->arena;
    d->builder = emu_builder(arena, d->gpu, arena_printf(arena, "%s", function->name));
    Kernel *kernel = d->builder.kernel;
    d->labels.count = 0;
    d->return_label = -1;
    d->dynamic_alignment = CHUNK_BYTES;
    d->carry = NO_SLOT;
    d->cta_group = 0;
    d->origin = NULL;
    read_tuning(d, kernel);

    Names params = {.outer = d->globals};
    d->names = &params;
    for (const Statement *param = function->params.first; param; param = param->next)
        ptx_declare_variable(d, d->statement = param, true);
    ptx_decode_block(d, function->body);
    d->names = d->globals;
    d->statement = function;

    VEC_EACH(inst, &kernel->code)
        if (inst->flags & INST_BRANCH) inst->target = d->labels.items[inst->target];
    kernel->local_bytes = (int)round_up(kernel->local_bytes, CHUNK_BYTES);
    kernel->dynamic_offset = (int)round_up(kernel->shared_bytes, d->dynamic_alignment);
    const char *limit = emu_finish(&d->builder);
    if (limit) ptx_fail(d, "'%s' passes a limit of the emulator: %s", function->name, limit);
    emu_guess_registers(kernel);
    VEC_PUSH(arena, &d->module->kernels, kernel);
}

// ---- The module

// A plain target runs on later GPUs too, one with "f" on those of its family, and one with "a" on no other.
static void read_target(Decoder *d, const Term *target) {
    char *suffix = NULL;
    long sm = target->kind == TERM_NAME && !strncmp(target->name, "sm_", 3)
                  ? strtol(target->name + 3, &suffix, 10)
                  : 0;
    if (sm <= 0) ptx_fail(d, "the target must be of the form sm_80");
    int version = d->gpu->version;
    if (sm > version || (*suffix && sm / 10 != version / 10) || (*suffix == 'a' && sm != version)) {
        d->status = STATUS_ILLEGAL_INSTRUCTION;
        ptx_fail(d, "code for %s does not run on %s; see HEDDLE_EMU_TARGET", target->name, d->gpu->name);
    }
    d->sm = (int)sm;
    d->is_specific = *suffix != '\0';
}

static void declare_item(Decoder *d, const Statement *item) {
    const Symbol *old = item->kind == STATEMENT_FUNCTION ? ptx_find(d, item->name) : NULL;
    if (item->kind == STATEMENT_TARGET)
        read_target(d, item->terms.first);
    else if (!d->sm)
        ptx_fail(d, ".target must come first");
    else if (item->kind == STATEMENT_FILE)
        map_put(d->scratch, &d->files, &item->number, sizeof item->number, (void *)item->name);
    else if (item->kind == STATEMENT_VARIABLE)
        ptx_declare_variable(d, item, false);
    else if (item->has_body || !old)
        ptx_declare(d, item, SYMBOL_FUNCTION);
}

static void decode_module(Decoder *d, StatementList items) {
    if (setjmp(d->failed)) return;
    for (int i = 0; i < COUNT_OF(opcode_tables); i++)
        for (const Opcode *opcode = opcode_tables[i]; opcode->name; opcode++)
            map_put(d->scratch, &d->opcodes, opcode->name, strlen(opcode->name), (void *)opcode);
    d->names = d->globals = NEW(d->scratch, Names);
    for (const Statement *item = items.first; item; item = item->next) declare_item(d, d->statement = item);
    for (const Statement *item = items.first; item; item = item->next)
        if (item->is_entry && item->has_body) decode_kernel(d, d->statement = item);
}

Status ptx_load(const Gpu *gpu, const char *text, Module **module, char *message, size_t message_bytes) {
    Arena scratch = {0};
    PtxSource source = {.arena = &scratch, .cursor = text};
    Decoder d = {.scratch = &scratch, .gpu = gpu, .module = emu_new_module()};
    if (ptx_parse_source(&source)) {
        decode_module(&d, source.statements);
    } else {
        d.status = STATUS_INVALID_VALUE;
        d.error = arena_printf(&scratch, "line %d: %s", source.line, source.error);
    }
    if (d.status) {
        snprintf(message, message_bytes, "%s", d.error);
        emu_free_module(d.module);
    } else {
        *module = d.module;
    }
    arena_free(&scratch);
    return d.status;
}
