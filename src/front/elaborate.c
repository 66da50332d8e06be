// Elaborates one kernel: the constants of its file, its parameters, and then its body.
#include "elaborator.h"

static int add_param(Elaborator *e, const Node *node, ParamKind kind, Element element) {
    VEC_PUSH(&e->cx->arena, &e->kernel->params, {node->name->text, node->loc, kind, .element = element});
    return e->kernel->params.count - 1;
}

static void bind_scalar(Elaborator *e, const Declaration *declaration, int index) {
    Element element = e->kernel->params.items[index].element;
    locate(e, declaration->loc);
    if (!declaration->override) {
        Value *value = record_value(e, OP_PARAM, scalar_type(element), 0, NULL);
        value->op->at.param = index;
        bind_name(e, declaration, scalar_object(value));
        return;
    }
    Object x = overriding_value(e, declaration, constant_object(element, 0));
    if (x.kind == KIND_DATA)
        x = complain(e, "the value of '%s' must be known at compile time", declaration->name->text);
    Param *param = &e->kernel->params.items[index];
    param->fixed = true;
    param->fixed_bits = x.bits;
    int size;
    if (param->kind == PARAM_SIZE &&
        !need_integer(e, x, quoted_name(e, "the size", param->name), 0, INT32_MAX, &size))
        x = POISON;
    bind_name(e, declaration, x);
}

static Object evaluate_dimensions(Elaborator *e, const Node *param) {
    VEC_EACH(dimension, &param->b->list) {
        const Node *node = *dimension;
        if (node->kind != NODE_NAME || node->declaration->kind != DECLARED_PARAMETER) continue;
        ObjectKind kind = e->frame->slots[node->declaration->slot].kind;
        if (kind != KIND_UNSET && kind != KIND_TENSOR) continue;
        locate(e, node->loc);
        return complain(e, "'%s' is a tensor, so it cannot also be a size; rename one of them",
                        node->name->text);
    }
    e->in_dimension = true;
    Object dimensions = evaluate(e, param->b);
    e->in_dimension = false;
    return dimensions;
}

// Binds scalars and sizes before tensors, whose dimensions may use them.
static void bind_params(Elaborator *e, const Node *kernel) {
    bool *has_type = NEW_ARRAY(&e->arena, bool, kernel->list.count);
    for (int i = 0; i < kernel->list.count; i++) {
        const Node *node = kernel->list.items[i];
        Object type = evaluate(e, node->a);
        locate(e, node->a->loc);
        has_type[i] = need_type(e, type, "a parameter");
        add_param(e, node, node->b ? PARAM_TENSOR : PARAM_SCALAR, type.element);
        e->kernel->params.items[i].access = node->access;
        e->kernel->params.items[i].strided = node->strided;
        bind_name(e, node->declaration, has_type[i] ? UNSET : POISON);
    }
    for (int i = 0; i < kernel->list.count; i++)
        if (has_type[i] && !kernel->list.items[i]->b) bind_scalar(e, kernel->list.items[i]->declaration, i);
    VEC_EACH(size, &kernel->b->list)
        bind_scalar(e, (*size)->declaration, add_param(e, *size, PARAM_SIZE, I32));
    for (int i = 0; i < kernel->list.count; i++) {
        const Node *node = kernel->list.items[i];
        if (!has_type[i] || !node->b) continue;
        Object dimensions = evaluate_dimensions(e, node);
        locate(e, node->loc);
        bind_name(e, node->declaration, declare_tensor(e, i, dimensions));
    }
}

// A mistake in a constant is reported whether or not this kernel uses it.
static void evaluate_constants(Elaborator *e, const File *file) {
    VEC_EACH(item, &file->items->list) {
        locate(e, (Loc){0});
        if ((*item)->kind == NODE_CONSTANT) item_object(e, (*item)->declaration);
    }
}

static bool reads_output(const Elaborator *e, const Node *kernel) {
    VEC_EACH(param, &kernel->list) {
        Object x = e->frame->slots[(*param)->declaration->slot];
        if ((*param)->access == ACCESS_OUT && x.kind == KIND_TENSOR && x.tensor->read) return true;
    }
    return false;
}

// Reports warnings only if there is no error, since an error often causes false warnings.
static void report_warnings(Elaborator *e, const Node *kernel) {
    VEC_EACH(param, &kernel->list) {
        Object x = e->frame->slots[(*param)->declaration->slot];
        if ((*param)->access == ACCESS_OUT && x.kind == KIND_TENSOR && !x.tensor->written)
            diag_warning(e->cx, (*param)->loc, "the 'out' tensor '%s' is never written",
                         (*param)->name->text);
    }
    VEC_EACH(warning, &e->warnings) VEC_PUSH(&e->cx->arena, &e->cx->diagnostics, *warning);
}

Kernel *elaborate(Context *cx, const Program *program, int kernel, const Target *target, const int *widths,
                  int width_count) {
    const Node *node = program->kernels.items[kernel];
    Elaborator e = {.cx = cx,
                    .target = target,
                    .widths = widths,
                    .width_count = width_count,
                    .spare_bytes = MAX_ELABORATION_BYTES + (int64_t)cx->arena.total_bytes - program->bytes};
    e.kernel = kernel_new(cx, node->name->text, node->loc);
    e.b = builder_before(e.kernel, e.kernel->body->last);
    e.no = record_constant(&e, BOOL, false);
    e.yes = record_constant(&e, BOOL, true);
    e.flow = straight_flow(&e);
    e.items = NEW_ARRAY(&e.arena, Item, program->item_count);
    e.frame = arena_alloc(&e.arena, sizeof(Frame) + (size_t)node->slot_count * sizeof(Object));
    e.frame->level = 1;

    evaluate_constants(&e, program->main);
    bind_params(&e, node);
    execute_body(&e, node->a);
    if (!e.errors) ir_resolve(e.kernel->body);
    if (!e.errors) check_multiples(&e);
    if (!e.errors && reads_output(&e, node)) check_unwritten_reads(&e);
    if (!e.errors) report_warnings(&e, node);
    arena_free(&e.arena);
    return e.errors ? NULL : e.kernel;
}
