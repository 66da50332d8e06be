// Reads a program: its first file, the files that it imports, and the values that -D gives.
#include "ast.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *text;
} library[] = {
#include "front/stdlib.inc"
};

bool is_library_module(const char *name) {
    for (int i = 0; i < COUNT_OF(library); i++)
        if (strcmp(library[i].name, name) == 0) return true;
    return false;
}

// ---- Text

static bool looks_like_utf16(const unsigned char *text, size_t length) {
    if (length < 4) return false;
    bool has_mark = (text[0] == 0xff && text[1] == 0xfe) || (text[0] == 0xfe && text[1] == 0xff);
    return has_mark || !text[0] + !text[1] + !text[2] + !text[3] >= 2;
}

// Makes a File from source text, in whichever form an editor saved it. Returns NULL after an error.
static File *file_new(Loader *loader, Source source, FileKind kind) {
    Arena *arena = &loader->cx->arena;
    File *file = NEW(arena, File);
    *file = (File){source, kind, .items = NULL};
    Loc whole = {.source = &file->source};
    // The order of -D options must not count, but two imports that trade their texts must.
    const char *name = file_name(source.path);
    loader->program->digest += hash_bytes(source.text, source.length) * (hash_bytes(name, strlen(name)) | 1);
    loader->source_bytes += kind == FILE_USER ? source.length : 0;
    if (loader->source_bytes > MAX_SOURCE_BYTES) {
        load_error(loader, whole, "the program is larger than the limit of %d MiB", MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    if (looks_like_utf16((const unsigned char *)source.text, source.length)) {
        whole.line = whole.column = 1;
        file->source.length = 0;
        load_error(loader, whole, "this file is UTF-16 or UTF-32; save it as UTF-8");
        return NULL;
    }
    if (source.length >= 3 && memcmp(source.text, "\xef\xbb\xbf", 3) == 0) {
        file->source.text += 3;
        file->source.length -= 3;
    }
    if (!memchr(source.text, '\n', source.length)) { // In a file with no LF, each CR ends a line.
        char *text = arena_strndup(arena, file->source.text, file->source.length);
        for (size_t i = 0; i < file->source.length; i++) text[i] = text[i] == '\r' ? '\n' : text[i];
        file->source.text = text;
    }
    return file;
}

// A file that is too large is left for `file_new` to refuse.
static bool read_source(Loader *loader, const char *path, Loc importer, Source *source) {
    source->path = path;
    source->text = read_file_until(&loader->cx->arena, path, MAX_SOURCE_BYTES, &source->length);
    if (!source->text) load_error(loader, importer, "cannot read '%s': %s", path, strerror(errno));
    return source->text;
}

// ---- Imports

static void load_file(Loader *loader, File *file, const char *module);

// Returns a key that is the same for every path to one file, or NULL if there is no such file.
static const char *identity_of(Loader *loader, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? arena_printf(&loader->cx->arena, "%s", real) : NULL;
}

static File *remember(Loader *loader, const char *identity, File *file) {
    if (file && identity) map_put_text(&loader->cx->arena, &loader->files, identity, file);
    return file;
}

static File *library_file(Loader *loader, const char *name, FileKind kind) {
    File *file = map_get_text(&loader->files, name);
    for (int i = 0; i < COUNT_OF(library) && !file; i++) {
        if (strcmp(library[i].name, name) != 0) continue;
        const char *path = arena_printf(&loader->cx->arena, "<stdlib>/%s.tile", name);
        file = remember(loader, name,
                        file_new(loader, (Source){path, library[i].text, strlen(library[i].text)}, kind));
    }
    return file;
}

// Returns the `choice`-th path to try for an import: beside the importing file, and then in each -I folder.
static const char *candidate_path(Loader *loader, const File *importer, const char *name, int choice) {
    Arena *arena = &loader->cx->arena;
    if (choice)
        return arena_printf(arena, "%s/%s.tile", loader->options->include_folders.items[choice - 1], name);
    const char *path = importer->source.path, *slash = strrchr(path, '/');
    return arena_printf(arena, "%.*s%s.tile", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static File *find_module(Loader *loader, File *importer, const Node *import) {
    const char *name = import->name->text;
    bool found_itself = false; // A file may share its name with a module that it imports.
    for (int choice = 0; importer->kind == FILE_USER && choice <= loader->options->include_folders.count;
         choice++) {
        const char *path = candidate_path(loader, importer, name, choice);
        const char *identity = identity_of(loader, path);
        File *known = identity ? map_get_text(&loader->files, identity) : NULL;
        found_itself |= known == importer;
        if (!identity || known == importer) continue;
        if (known) return known;
        Source source;
        if (!read_source(loader, path, import->loc, &source)) return NULL;
        VEC_PUSH(&loader->cx->arena, &loader->program->paths, path);
        return remember(loader, identity, file_new(loader, source, FILE_USER));
    }
    File *file = library_file(loader, name, FILE_LIBRARY);
    if (file || found_itself) return file ? file : importer;
    Guess guess = {.wrong = name};
    for (int i = 0; i < COUNT_OF(library); i++) guess_offer(&guess, library[i].name);
    load_error(loader, import->loc,
               "cannot find '%s.tile' beside this file, on the -I path or in the standard library%s", name,
               guess_text(&loader->cx->arena, &guess));
    return NULL;
}

static const File *import_module(Loader *loader, File *importer, const Node *import) {
    if (loader->import_depth == MAX_IMPORT_DEPTH) {
        load_error(loader, import->loc, "imports are nested more than %d deep", MAX_IMPORT_DEPTH);
        return NULL;
    }
    File *module = find_module(loader, importer, import);
    if (!module) return NULL;
    if (module->is_loading)
        load_error(loader, import->loc, "imports form a cycle: '%s' leads back to this file",
                   module->source.path);
    else if (!module->is_loaded)
        load_file(loader, module, import->name->text);
    return module;
}

// ---- Values from -D

// Calls `visit` for each declaration that -D may set.
static void each_definable(const File *file, bool is_main, void (*visit)(Declaration *, void *),
                           void *state) {
    VEC_EACH(item, &file->items->list) {
        if ((*item)->kind == NODE_CONSTANT) visit((*item)->declaration, state);
        if ((*item)->kind != NODE_KERNEL || !is_main) continue;
        VEC_EACH(size, &(*item)->b->list) visit((*size)->declaration, state);
        VEC_EACH(param, &(*item)->list)
            if (!(*param)->b) visit((*param)->declaration, state);
    }
}

typedef struct Override {
    Guess name;
    const Node *value;
    bool matched;
} Override;

static void apply_override(Declaration *declaration, void *state) {
    Override *override = state;
    guess_offer(&override->name, declaration->name->text);
    if (strcmp(declaration->name->text, override->name.wrong) != 0) return;
    declaration->override = override->value;
    override->matched = true;
}

// Parses the value as an expression. The shell has usually taken the quotes off a string.
static Node *parse_define(Loader *loader, const File *owner, const Define *define, const char *name) {
    Arena *arena = &loader->cx->arena;
    const Declaration *old = map_get_pointer(&owner->by_name, intern_symbol(loader, name, strlen(name)));
    bool is_string = old && old->item->kind == NODE_CONSTANT && old->item->a->kind == NODE_STRING;
    const char *quote = is_string && define->value[0] != '"' ? "\"" : "";
    const char *text = arena_printf(arena, "const %s = %s%s%s;", name, quote, define->value, quote);
    File *file =
        file_new(loader, (Source){arena_printf(arena, "-D%s", define->name), text, strlen(text)}, FILE_USER);
    if (!file || !parse_file(loader, file)) return NULL;
    if (file->items->list.count == 1) return file->items->list.items[0]->a;
    load_error(loader, file->items->list.items[1]->loc, "-D takes one value");
    return NULL;
}

// Returns the NAME of a `-D module.NAME` for that module, or with no module, that of a plain `-D NAME`; or
// else NULL.
static const char *defined_name(const Define *define, const char *module) {
    const char *dot = strchr(define->name, '.');
    if (!dot || !module) return dot || module ? NULL : define->name;
    size_t length = (size_t)(dot - define->name);
    return strncmp(define->name, module, length) == 0 && !module[length] ? dot + 1 : NULL;
}

static void apply_defines(Loader *loader, const File *file, const char *module) {
    if (module) VEC_PUSH(&loader->cx->arena, &loader->modules, module);
    VEC_EACH(define, &loader->options->defines) {
        const char *name = defined_name(define, module);
        Node *value = name ? parse_define(loader, file, define, name) : NULL;
        if (!value) continue;
        resolve_expression(loader, value);
        Override override = {.name = {.wrong = name}, .value = value};
        each_definable(file, !module, apply_override, &override);
        if (!override.matched)
            load_error(loader, (Loc){.source = &file->source}, "-D%s names no %s%s", define->name,
                       module ? "constant of this module" : "constant, size or scalar parameter",
                       guess_text(&loader->cx->arena, &override.name));
    }
}

static void check_defined_modules(Loader *loader) {
    Arena *arena = &loader->cx->arena;
    VEC_EACH(define, &loader->options->defines) {
        Guess guess = {.wrong = arena_strndup(arena, define->name, strcspn(define->name, "."))};
        bool is_used = defined_name(define, NULL);
        VEC_EACH(module, &loader->modules) {
            is_used = is_used || defined_name(define, *module);
            guess_offer(&guess, *module);
        }
        if (!is_used)
            load_error(loader, (Loc){.source = &loader->program->main->source},
                       "-D%s names a module that nothing imports%s", define->name, guess_text(arena, &guess));
    }
}

// ---- Files and programs

// `module` is the name that the file is imported by, or NULL.
static void load_file(Loader *loader, File *file, const char *module) {
    file->is_loaded = true;
    if (!parse_file(loader, file)) return;
    const Declaration *outer = loader->scope;
    resolve_file(loader, file);
    if (file->kind != FILE_PRELUDE) apply_defines(loader, file, module);
    if (file->kind != FILE_PRELUDE) leave_scope(loader, outer);

    file->is_loading = true;
    loader->import_depth++;
    VEC_EACH(item, &file->items->list)
        if ((*item)->kind == NODE_IMPORT && loader->errors <= MAX_ERRORS)
            (*item)->declaration->module = import_module(loader, file, *item);
    loader->import_depth--;
    file->is_loading = false;
}

static Program *load_program(Loader *loader, const Source *source) {
    Arena *arena = &loader->cx->arena;
    size_t bytes_before = arena->total_bytes;
    Program *program = loader->program = NEW(arena, Program);
    VEC_PUSH(arena, &program->paths, source->path);
    declare_builtins(loader);
    load_file(loader, library_file(loader, "prelude", FILE_PRELUDE), NULL);
    File *main = remember(loader, identity_of(loader, source->path), file_new(loader, *source, FILE_USER));
    program->main = main;
    if (main) load_file(loader, main, NULL);
    if (!loader->errors) check_defined_modules(loader);
    if (loader->errors) return NULL;
    VEC_EACH(item, &main->items->list)
        if ((*item)->kind == NODE_KERNEL) VEC_PUSH(arena, &program->kernels, *item);
    program->bytes = (int64_t)(arena->total_bytes - bytes_before);
    return program;
}

Program *program_parse(Context *cx, const Source *source, const FrontOptions *options) {
    return load_program(&(Loader){.cx = cx, .options = options}, source);
}

Program *program_load(Context *cx, const char *path, const FrontOptions *options) {
    Loader loader = {.cx = cx, .options = options};
    Source source;
    return read_source(&loader, path, (Loc){0}, &source) ? load_program(&loader, &source) : NULL;
}

int program_kernel_count(const Program *program) {
    return program->kernels.count;
}

const char *program_kernel_name(const Program *program, int kernel) {
    return program->kernels.items[kernel]->name->text;
}

static void gather_names(Arena *arena, const Node *node, DeclaredDimension *dimension) {
    if (!node) return;
    if (node->kind == NODE_NAME) VEC_PUSH(arena, &dimension->names, node->name->text);
    gather_names(arena, node->a, dimension);
    gather_names(arena, node->b, dimension);
    gather_names(arena, node->c, dimension);
    VEC_EACH(item, &node->list) gather_names(arena, *item, dimension);
}

DeclaredParams program_kernel_params(Arena *arena, const Program *program, int kernel) {
    DeclaredParams params = {0};
    VEC_EACH(it, &program->kernels.items[kernel]->list) {
        const Node *node = *it;
        DeclaredParam param = {node->name->text, node->a->name->text, node->access, node->b,
                               .fixed = node->declaration->override};
        for (int d = 0; node->b && d < node->b->list.count; d++) {
            DeclaredDimension dimension = {.is_name = node->b->list.items[d]->kind == NODE_NAME};
            gather_names(arena, node->b->list.items[d], &dimension);
            VEC_PUSH(arena, &param.dimensions, dimension);
        }
        VEC_PUSH(arena, &params, param);
    }
    return params;
}

uint64_t program_digest(const Program *program) {
    return program->digest;
}

int program_file_count(const Program *program) {
    return program->paths.count;
}

const char *program_file_path(const Program *program, int file) {
    return program->paths.items[file];
}
