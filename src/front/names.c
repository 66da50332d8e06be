// Ties each name to its declaration, and gives each local declaration a slot in its function's frame.
//
// A name that is unknown is left for the elaborator to report, since only the branch taken is compiled.
#include "ast.h"

#include <string.h>

typedef struct Resolver {
    Loader *loader;
    Node *function; // the innermost function, or NULL
    int level;
} Resolver;

static Declaration *declare(Loader *loader, DeclarationKind kind, Symbol *name, Loc loc) {
    Declaration *declaration = NEW(&loader->cx->arena, Declaration);
    *declaration = (Declaration){kind, name, loc, .earlier = loader->scope, .shadowed = name->innermost};
    return loader->scope = name->innermost = declaration;
}

void leave_scope(Loader *loader, const Declaration *outer) {
    for (; loader->scope != outer; loader->scope = loader->scope->earlier)
        loader->scope->name->innermost = loader->scope->shadowed;
}

void declare_builtins(Loader *loader) {
    for (int i = 0; builtin_name(i); i++) {
        Symbol *name = intern_symbol(loader, builtin_name(i), strlen(builtin_name(i)));
        declare(loader, DECLARED_BUILTIN, name, (Loc){0})->slot = i;
    }
}

static void report_twice(Loader *loader, const Node *node, const Declaration *first) {
    if (load_error(loader, node->loc, "'%s' is declared twice", node->name->text))
        diag_note(loader->cx, first->loc, "the first is here");
}

// Declares the name of `node`, which must differ from the names in the slots from `first_slot` on.
static void declare_local(Resolver *r, DeclarationKind kind, Node *node, int first_slot) {
    const Declaration *twin = node->name->innermost;
    if (twin && twin->level == r->level && twin->slot >= first_slot && strcmp(node->name->text, "_") != 0)
        report_twice(r->loader, node, twin);
    node->declaration = declare(r->loader, kind, node->name, node->loc);
    node->name->latest = node->declaration;
    node->declaration->level = r->level;
    node->declaration->slot = r->function->slot_count++;
}

static void declare_pattern(Resolver *r, DeclarationKind kind, Node *pattern, int first_slot) {
    if (pattern->kind == NODE_NAME) declare_local(r, kind, pattern, first_slot);
    VEC_EACH(item, &pattern->list) declare_pattern(r, kind, *item, first_slot);
}

static void resolve(Resolver *r, Node *node);

static void resolve_declaration(Resolver *r, DeclarationKind kind, Node *node) {
    resolve(r, node->b);
    declare_pattern(r, kind, node->a, r->function->slot_count);
}

// A top-level constant has no frame for the names that a block may declare.
static void resolve_statements(Resolver *r, Node *block) {
    const Declaration *outer = r->loader->scope;
    if (!r->function) {
        load_error(r->loader, block->loc, "an async block belongs in a kernel or a function");
        return;
    }
    VEC_EACH(statement, &block->list) resolve(r, *statement);
    leave_scope(r->loader, outer);
}

static void resolve_loop(Resolver *r, Node *loop) {
    const Declaration *outer = r->loader->scope;
    int first_slot = r->function->slot_count;
    resolve(r, loop->a);
    VEC_EACH(range, &loop->list) {
        resolve(r, (*range)->a);
        declare_local(r, DECLARED_COUNTER, *range, first_slot);
    }
    resolve(r, loop->b);
    leave_scope(r->loader, outer);
}

static void resolve_function(const Resolver *around, Node *function) {
    Resolver r = {around->loader, function, around->level + 1};
    const Declaration *outer = r.loader->scope;
    if (around->function) around->function->captured = true;
    VEC_EACH(formal, &function->list) {
        resolve(&r, (*formal)->a);
        declare_local(&r, DECLARED_ARGUMENT, *formal, 0);
    }
    resolve(&r, function->a);
    leave_scope(r.loader, outer);
}

static bool declares_size(const Node *dimension) {
    if (dimension->kind != NODE_NAME) return false;
    const Declaration *known = dimension->name->innermost;
    if (!known) return true;
    bool is_constant_of_file = known->kind == DECLARED_ITEM && known->item->kind == NODE_CONSTANT &&
                               known->loc.source == dimension->loc.source;
    return known->kind != DECLARED_PARAMETER && !is_constant_of_file;
}

static void resolve_kernel(Loader *loader, Node *kernel) {
    Resolver r = {loader, kernel, 1};
    const Declaration *outer = loader->scope;
    kernel->b = node_new(loader, NODE_TUPLE, kernel->loc, NULL, NULL, NULL);
    // Types resolve first, so that no parameter hides a type's name.
    VEC_EACH(param, &kernel->list) resolve(&r, (*param)->a);
    VEC_EACH(param, &kernel->list) declare_local(&r, DECLARED_PARAMETER, *param, 0);
    VEC_EACH(param, &kernel->list) {
        if (!(*param)->b) continue;
        VEC_EACH(dimension, &(*param)->b->list) {
            if (!declares_size(*dimension)) continue;
            declare_local(&r, DECLARED_PARAMETER, *dimension, 0);
            node_append(loader, kernel->b, *dimension);
        }
    }
    VEC_EACH(param, &kernel->list) resolve(&r, (*param)->b);
    resolve(&r, kernel->a);
    leave_scope(loader, outer);
}

static void resolve_name(const Resolver *r, Node *node) {
    Symbol *name = node->name;
    node->declaration = name->innermost;
    node->scope = r->loader->scope;
    if (node->declaration)
        node->declaration->used = true;
    else if (r->function && name->latest && name->latest->loc.source == node->loc.source &&
             name->latest->loc.line >= r->function->loc.line)
        name->missed = name->latest;
}

static void resolve(Resolver *r, Node *node) {
    if (!node) return;
    switch (node->kind) {
    case NODE_NAME: resolve_name(r, node); break;
    case NODE_LET: resolve_declaration(r, DECLARED_LET, node); break;
    case NODE_VAR: resolve_declaration(r, DECLARED_VAR, node); break;
    case NODE_CONST: resolve_declaration(r, DECLARED_CONST, node); break;
    case NODE_BLOCK: resolve_statements(r, node); break;
    case NODE_FUNCTION: resolve_function(r, node); break;
    case NODE_KERNEL: resolve_kernel(r->loader, node); break;
    case NODE_FOR:
    case NODE_STATIC_FOR:
    case NODE_GRID: resolve_loop(r, node); break;
    default:
        resolve(r, node->a);
        resolve(r, node->b);
        resolve(r, node->c);
        VEC_EACH(item, &node->list) resolve(r, *item);
    }
}

void resolve_expression(Loader *loader, Node *node) {
    resolve(&(Resolver){.loader = loader}, node);
}

void resolve_file(Loader *loader, File *file) {
    VEC_EACH(it, &file->items->list) {
        Node *item = *it;
        Declaration *twin = map_get_pointer(&file->by_name, item->name);
        bool repeats_import = twin && item->kind == NODE_IMPORT && twin->item->kind == NODE_IMPORT;
        if (twin && !repeats_import) report_twice(loader, item, twin);
        item->declaration = declare(loader, DECLARED_ITEM, item->name, item->loc);
        item->declaration->item = item;
        item->declaration->slot = loader->program->item_count++;
        map_put_pointer(&loader->cx->arena, &file->by_name, item->name, item->declaration);
    }
    VEC_EACH(item, &file->items->list) resolve_expression(loader, *item);
}
