// The front end: source text to an AST, and an AST to IR.
#ifndef HEDDLE_FRONT_H
#define HEDDLE_FRONT_H

#include "heddle/target.h"

typedef struct Define {
    const char *name, *value; // -DNAME=VALUE
} Define;

typedef struct FrontOptions {
    VEC(Define) defines;
    VEC(const char *) include_folders;
} FrontOptions;

// A parsed file with all that it imports. It never changes, so several threads may elaborate it at once.
typedef struct Program Program;

// These return NULL after reporting errors. The program lives in `cx`, and keeps `options`.
Program *program_load(Context *cx, const char *path, const FrontOptions *options);
Program *program_parse(Context *cx, const Source *source, const FrontOptions *options);

int program_kernel_count(const Program *program); // in the first file
const char *program_kernel_name(const Program *program, int kernel);
int program_file_count(const Program *program); // read from disk, the first file first
const char *program_file_path(const Program *program, int file);
uint64_t program_digest(const Program *program); // of the text of all its files, the library's too
void program_print(Text *out, const Program *program);

// A kernel's parameter as the source spells it, before any constant has a value.
typedef struct DeclaredDimension {
    VEC(const char *) names; // all that it mentions
    bool is_name;            // and nothing more
} DeclaredDimension;

typedef struct DeclaredParam {
    const char *name, *type;
    Access access;
    bool is_tensor, fixed;
    VEC(DeclaredDimension) dimensions;
} DeclaredParam;

typedef VEC(DeclaredParam) DeclaredParams;

DeclaredParams program_kernel_params(Arena *arena, const Program *program, int kernel);

// Runs a kernel's compile-time part and records the rest. The i-th `tiles(r)` with no width gets
// `widths[i]`, or the last of them if there are too few. With no widths it gets FIRST_PROBE_WIDTH + i, which
// no real tile can have, and the result only shows which tiles follow which. NULL after errors.
Kernel *elaborate(Context *cx, const Program *program, int kernel, const Target *target, const int *widths,
                  int width_count);

#endif
