// wgmma [PTX 9.7.15]. A whole product is one asm statement, since LLVM's compile time grows with the operands
// of all statements.
#include "nvptx.h"

// The registers of one instruction's accumulator.
typedef struct Patch {
    int row, column, n;
    int numbers[WIDEST_N / 2];
} Patch;

typedef struct Issue {
    const Op *op;
    const MatrixUnit *unit;
    Described views[2];
    bool from_zero;
    // The statement's text, and its operands' names: for a view, the low word of its first descriptor, and
    // for A in registers, the word that starts at each.
    Text text;
    const char *lows[2], **a_words;
} Issue;

// How many columns a warpgroup has side by side.
static int columns_in_a_run(const Layout *layout, int step) {
    int run = layout_reach(layout, COLUMNS);
    EACH_DIGIT(digit, layout)
        if (digit->axis == COLUMNS && digit->level == LEVEL_WARP && digit->stride >= step)
            run = (int)min_of(run, digit->stride);
    return run;
}

static const char *name_descriptor(Issue *issue, int which, int row, int column) {
    const Described *d = &issue->views[which];
    const char *name = which ? "right" : "left";
    int offset = shared_offset(&d->tile, (int[MAX_RANK]){row, column}) / VECTOR_BYTES;
    text_printf(&issue->text, "\tadd.s32 low, %s, %d;\n\tmov.b64 %s, {low, 0x%x};\n", issue->lows[which],
                offset, name, d->high);
    return name;
}

static const char *name_fragment(Lowering *l, const Issue *issue, int row, int k) {
    const Value *a = operand(issue->op, 0);
    int numbers[VECTOR_BYTES], run = elements_in(a->type.element, WORD_BYTES);
    fragment_registers(a->layout, issue->unit->a, row, k, numbers);
    Text list = {.arena = l->arena};
    for (int i = 0; i < A_WORDS * run; i += run)
        text_printf(&list, "%s%s", i ? ", " : "{", issue->a_words[numbers[i]]);
    text_puts(&list, "}");
    return text_string(&list);
}

static void issue_patch(Lowering *l, Issue *issue, const Patch *patch, int k) {
    Element element = issue->unit->element;
    const char *left =
        issue->a_words ? name_fragment(l, issue, patch->row, k) : name_descriptor(issue, 0, patch->row, k);
    const char *right = name_descriptor(issue, 1, k, patch->column);
    Text *text = &issue->text;
    text_printf(text, "\twgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ", patch->n, issue->unit->k,
                ptx_type(result(issue->op, 0)->type.element), ptx_type(operand(issue->op, 0)->type.element),
                ptx_type(operand(issue->op, 1)->type.element));
    for (int i = 0; i < patch->n / 2; i++) text_printf(text, "%s$%d", i ? ", " : "{", patch->numbers[i]);
    text_printf(text, "}, %s, %s, %d%s", left, right, k || !issue->from_zero,
                element_is_float(element) ? ", 1, 1" : "");
    for (int which = issue->a_words != NULL; element_bits(element) == 16 && which < 2; which++)
        text_printf(text, ", %d", !issue->views[which].k_major);
    text_puts(text, ";\n");
}

typedef VEC(Patch) Patches;

static Patches find_patches(Lowering *l, const Issue *issue) {
    const Layout *layout = result(issue->op, 0)->layout;
    int run = columns_in_a_run(layout, issue->unit->n), place[MAX_RANK];
    Patches patches = {0};
    for (int r = 0, registers = layout_size(layout, LEVEL_REGISTER); r < registers; r++) {
        layout_place(layout, LEVEL_REGISTER, r, place);
        if (place[ROWS] % issue->unit->m || place[COLUMNS] % run % WIDEST_N) continue;
        Patch patch = {place[ROWS], place[COLUMNS], (int)min_of(WIDEST_N, run - place[COLUMNS] % run), {0}};
        for (int n = 0; n < patch.n; n += issue->unit->n)
            fragment_registers(layout, issue->unit->c, patch.row, patch.column + n, patch.numbers + n / 2);
        VEC_PUSH(l->arena, &patches, patch);
    }
    return patches;
}

// Returns a zero that LLVM and ptxas cannot fold, since neither knows that a launch has fewer than 2^31
// blocks.
static LLVMValueRef hidden_zero(Lowering *l) {
    return index_with(l, LLVMLShr, l->backend->opaque(l, l->backend->special(l, SPECIAL_BLOCK_COUNT)), 31);
}

// Copies a word into a register that ptxas can neither rematerialize nor share with an equal word. ptxas sees
// through a shuffle of a warp-uniform value, so each word is first XORed with a distinct hidden zero.
static LLVMValueRef pinned(Lowering *l, LLVMValueRef word, int number) {
    LLVMValueRef own = index_with(l, LLVMLShr, index_with(l, LLVMAdd, l->lane, number), 1);
    return l->backend->shuffle(l, index_op(l, LLVMXor, word, both(l, hidden_zero(l), own)), l->lane);
}

// Whether A is carried round a loop that computes the next one before its last wait. ptxas would take both
// for one register, written in flight, and serialize the products. So this A gets copies that it cannot fold.
static bool is_replaced_in_flight(const Value *a, const Op *issue) {
    while (defined_by(a, OP_TRANSPOSE)) a = operand(a->op, 0);
    if (a->op && a->op->code != OP_FOR && a->op->code != OP_IF) return false;
    bool replaced = false;
    for (const Op *op = issue->next; op; op = op->next) {
        if (op->code == OP_FINISH && replaced) return true;
        const Value *made = op->results.count ? result(op, 0) : NULL; // It may yet be transposed or reshaped.
        replaced |= made && is_tile(made) && made->type.element == a->type.element &&
                    type_elements(made->type) == type_elements(a->type);
    }
    return false;
}

// Packs A into words, each at the index of its first element. If `lasting`, later products reuse the words.
static const LLVMValueRef *operand_words(Lowering *l, const Op *issue, bool lasting) {
    const Value *a = operand(issue, 0);
    int count = register_count(a), run = elements_in(a->type.element, WORD_BYTES);
    const int *order = vector_order(l, a->layout, COLUMNS, run);
    LLVMValueRef *words = new_registers(l, count),
                 zero = !lasting && is_replaced_in_flight(a, issue) ? hidden_zero(l) : NULL;
    for (int i = 0; i < count; i += run) {
        const void *key[] = {registers_of(l, a) + order[i], a};
        LLVMValueRef *word = &words[order[i]];
        if ((*word = recall(l, (const void *)key, sizeof key))) continue;
        *word = pack_registers(l, registers_of(l, a), run, order + i);
        if (zero) *word = index_op(l, LLVMXor, *word, zero);
        if (lasting) *word = remember(l, (const void *)key, sizeof key, pinned(l, *word, i));
    }
    return words;
}

// One trip's product may still be reading its A when the next trip's starts. So an A that does not change is
// packed before the loop.
void pack_lasting_operands(Lowering *l, const Op *loop) {
    if (loop->at.parallel) return;
    EACH_OP_DEEP(op, loop->regions[0]) {
        const Value *a = op->code == OP_ISSUE && op->at.asynchronous ? operand(op, 0) : NULL;
        if (a && is_tile(a) && !defined_inside(a, loop)) operand_words(l, op, true);
    }
}

// A's words are stored after the result's registers, for `keep_operands`.
void lower_wgmma(Lowering *l, const Op *op) {
    const Value *a = operand(op, 0), *out = result(op, 0);
    Issue issue = {
        .op = op, .unit = product_unit(l->target, op), .from_zero = true, .text = {.arena = l->arena}};
    int count = register_count(out), a_count = is_tile(a) ? register_count(a) : 0;
    const LLVMValueRef *accumulator = registers_of(l, operand(op, 2));
    LLVMValueRef *registers = l->values[out->id] = new_registers(l, count + a_count),
                 *words = registers + count;
    for (int r = 0; r < count; r++)
        issue.from_zero &= LLVMIsConstant(accumulator[r]) && LLVMIsNull(accumulator[r]);
    Ptx p = ptx_begin(l);
    if (issue.from_zero)
        ptx_results(&p, LLVMTypeOf(accumulator[0]), count);
    else
        ptx_updates(&p, count, accumulator);
    for (int which = is_tile(a); which < 2; which++) {
        issue.views[which] = describe_operand(l, operand(op, which), which, out->layout);
        issue.lows[which] = ptx_operand(&p, issue.views[which].low);
    }
    if (is_tile(a)) {
        const LLVMValueRef *packed = operand_words(l, op, false);
        issue.a_words = NEW_ARRAY(l->arena, const char *, a_count);
        for (int r = 0; r < a_count; r++)
            if ((words[r] = packed[r])) issue.a_words[r] = ptx_register(&p, words[r]);
    }
    Patches patches = find_patches(l, &issue);
    for (int k = 0; k < a->type.shape[COLUMNS]; k += issue.unit->k)
        VEC_EACH(patch, &patches) issue_patch(l, &issue, patch, k);
    ptx_end(&p, ASM_ORDERED, registers,
            "{\n\t.reg .b32 low;\n\t.reg .b64 left, "
            "right;\n\twgmma.fence.sync.aligned;\n%s\twgmma.commit_group.sync.aligned;\n\t}",
            text_string(&issue.text));
}

// Keeps A's registers live until the wait that covers their product. Otherwise LLVM could put the next trip's
// A there while the product still reads them.
static void keep_operands(Lowering *l, const Op *finish) {
    int younger = 0,
        covered = INT32_MAX; // products since the one at hand; how many must be for an earlier wait
    for (const Op *op = finish->previous; op && younger < covered; op = op->previous) {
        if (op->code == OP_FINISH) covered = (int)min_of(covered, younger + op->at.pending);
        if (op->code != OP_ISSUE || !op->at.asynchronous) continue;
        if (younger++ < finish->at.pending || !is_tile(operand(op, 0))) continue;
        const LLVMValueRef *words = registers_of(l, result(op, 0)) + register_count(result(op, 0));
        Ptx p = ptx_begin(l);
        for (int r = register_count(operand(op, 0)); r--;)
            if (words[r]) ptx_register(&p, words[r]);
        ptx_end(&p, ASM_ORDERED, NULL, "%s", "");
    }
}

void lower_finish(Lowering *l, const Op *op) {
    int count = 0;
    VEC_EACH(value, &op->operands) count += register_count(*value);
    LLVMValueRef *registers = new_registers(l, count), *next = registers;
    for (int i = 0; i < op->operands.count; i++) {
        const Value *value = operand(op, i);
        bool is_accumulator = value->type.element == F32 || value->type.element == I32;
        l->values[result(op, i)->id] = is_accumulator ? next : registers_of(l, value);
        for (int r = 0; is_accumulator && r < register_count(value); r++) *next++ = registers_of(l, value)[r];
    }
    // The accumulators are operands of the wait, so that LLVM moves no access to them across it.
    Ptx p = ptx_begin(l);
    ptx_updates(&p, (int)(next - registers), registers);
    ptx_end(&p, ASM_ORDERED, registers, "wgmma.wait_group.sync.aligned %d;", op->at.pending);
    keep_operands(l, op);
}
