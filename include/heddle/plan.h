// The launch plan: all that a host must work out to launch a kernel, as expressions over its arguments.
// `heddle run` evaluates a plan and backend/host prints it, so the two cannot drift apart.
//
// The expressions form one list of terms, each made of earlier ones and named by its position. For
// `kernel twice(X: f32[N], Y: out f32[N])`, part of the list might be
//
//     0: argument N      2: le 1, 0             a check: "N is negative" unless term 2 holds
//     1: constant 0      3: trips 1, 0 (256)    the entry's iterations
//
// No term can fail, so a host evaluates all of them, tries the checks in order, and launches the entry that
// the term `entry` names.
#ifndef HEDDLE_PLAN_H
#define HEDDLE_PLAN_H

#include "heddle/target.h"

// Whether the launcher can compute this scalar: it is made of constants, sizes and scalar parameters, by
// elementwise ops and by `if`s that choose between such values.
bool is_host_value(const Value *value);

typedef enum {
    TERM_CONSTANT,  // `bits`
    TERM_ARGUMENT,  // the scalar or size `param`
    TERM_POINTER,   // of the tensor `param`, as a u64
    TERM_STRIDE,    // of its `dimension`, as an i64 count of elements
    TERM_WORKSPACE, // its address, as a u64
    TERM_OP,        // the elementwise op `code`, with its `width`
} TermKind;

typedef struct Term {
    uint64_t bits;
    TermKind kind;
    Element element;
    Opcode code;
    int operand_count, operands[3];
    int width, param, dimension;
} Term;

// From here on, an `int` that is said to be a term is a position in the plan's list.

typedef struct PlanCheck {
    int holds; // a bool term
    Loc loc;
    const char *message; // names the argument or `require` at fault
} PlanCheck;

// A TMA descriptor. Dimensions are listed outermost first.
typedef struct PlanMap {
    Element element;
    int address, dimensions[MAX_RANK], stride_bytes[MAX_RANK]; // terms; the last dimension has no stride
    IntList box;
    int swizzle_bytes;
} PlanMap;

// AMD's only way to print, `printf`, makes the host wait for every launch. So there an entry with an `assert`
// takes one more argument, its *report*: the address of a u32 of the host's, or 0, which is what the plan
// passes. A lane that fails stores the assertion's code there, and then traps.
static inline bool entry_reports_assertions(const Kernel *entry, const Target *target) {
    EACH_OP_DEEP(op, entry->body) {
        if (op->code == OP_ASSERT) return target->vendor == VENDOR_AMD;
    }
    return false;
}

uint32_t assertion_code(const Op *op); // never 0

typedef struct PlanAssertion {
    uint32_t code;
    const char *message;
} PlanAssertion;

typedef struct PlanEntry {
    const char *name;
    VEC(const char *) conditions; // in words: what it needs of the arguments
    int threads, shared_bytes, cluster;
    bool persistent;    // takes no more blocks than are resident at once
    bool cooperative;   // and must have all of them resident
    bool dependent;     // may start before the launch ahead of it has ended
    int iterations;     // an i64 term: the most clusters to launch; with 0 there is nothing to do
    int zeroed_bytes;   // an i64 term: how much of the start of the workspace must be zeroed first
    VEC(int) arguments; // terms; the maps follow them
    VEC(PlanMap) maps;
    VEC(PlanAssertion) assertions; // if it has any, the last argument is its report
} PlanEntry;

typedef struct PlanShape {
    int dimensions[MAX_RANK]; // terms
} PlanShape;

typedef struct Plan {
    const Kernel *kernel; // as elaborated
    const Target *target;
    int param_count;   // of those that the caller gives, which come first
    PlanShape *shapes; // for each of them
    VEC(Term) terms;
    VEC(PlanCheck) checks;
    int workspace_check_count; // the last few checks are of the workspace's address
    VEC(PlanEntry) entries;
    int entry;           // an i32 term
    int workspace_bytes; // an i64 term; it reads no pointer, and is enough for any entry that these sizes may
                         // take
} Plan;

// The size that a term is by itself, or NULL.
static inline const Param *plan_size_at(const Plan *plan, int term) {
    const Term *at = &plan->terms.items[term];
    const Param *param = at->kind == TERM_ARGUMENT ? &plan->kernel->params.items[at->param] : NULL;
    return param && param->kind == PARAM_SIZE ? param : NULL;
}

// Plans an elaborated kernel and its scheduled entries, the fast ones first. With no entries, the plan
// has only shapes and checks. It lives in the kernel's context. NULL after errors.
Plan *plan_make(const Kernel *kernel, const Target *target, Kernel *const *entries, int entry_count);

typedef struct PlanArgument {
    uint64_t bits;             // a scalar or size, or a tensor's address
    int64_t strides[MAX_RANK]; // of a strided tensor
} PlanArgument;

// The bits of one term, from those of the terms before it.
uint64_t plan_term_value(const Plan *plan, const Term *term, const uint64_t *values,
                         const PlanArgument *arguments, uint64_t workspace);
// The bits of each term.
uint64_t *plan_evaluate(Arena *arena, const Plan *plan, const PlanArgument *arguments, uint64_t workspace);
const PlanCheck *plan_failed_check(const Plan *plan, const uint64_t *terms); // the first, or NULL

#endif
