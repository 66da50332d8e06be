// Makes the launch plan. The checks come from the kernel as it was elaborated, since the simplifier assumes
// them and may rewrite what they guard. The rest comes from each entry's `launch`, `tensor` and `tensor_map`
// ops.
#include "terms.h"

#include <string.h>

enum {
    WORKSPACE_ALIGNMENT = 256, // of each tensor within it, so that no two share a cache line
};
static const int64_t MAP_STRIDE_LIMIT = (int64_t)1 << 40; // in bytes (cuTensorMapEncodeTiled)

typedef struct Planner {
    Terms *t;
    Plan *plan;
    Context *cx;
    int yes, no; // the terms `true` and `false`
    bool failed;
} Planner;

// A tensor as one entry sees it. All but `param` and `rank` are terms.
typedef struct PlannedTensor {
    const Param *param;
    int rank;
    int address, empty, bytes /* if it is dense */, dimensions[MAX_RANK], stride_bytes[MAX_RANK];
} PlannedTensor;

static int both(Planner *p, int x, int y) {
    return term_binary(p->t, OP_AND, x, y);
}

static int either(Planner *p, int x, int y) {
    return term_binary(p->t, OP_OR, x, y);
}

static int implies(Planner *p, int x, int y) {
    return either(p, term_not(p->t, x), y);
}

static int is_multiple(Planner *p, int x, int64_t power_of_two) {
    return power_of_two <= 1 ? p->yes
                             : term_with(p->t, OP_EQ, term_with(p->t, OP_AND, x, power_of_two - 1), 0);
}

static int not_negative(Planner *p, int x) {
    return term_not(p->t, term_with(p->t, OP_LT, x, 0));
}

static int below_2_31(Planner *p, int x) {
    return term_with(p->t, OP_LE, term_cast(p->t, term_cast(p->t, x, I64), U64), INT32_MAX);
}

PRINTF_LIKE(4, 5) static void check(Planner *p, int holds, Loc loc, const char *format, ...) {
    if (holds == p->yes) return;
    VEC_EACH(earlier, &p->plan->checks) {
        if (earlier->holds == holds) return;
    }
    va_list arguments;
    va_start(arguments, format);
    VEC_PUSH(&p->cx->arena, &p->plan->checks, {holds, loc, arena_vprintf(&p->cx->arena, format, arguments)});
    va_end(arguments);
}

// The term of operand i; or after an error, a stand-in.
static int needed_term(Planner *p, const Op *op, int i) {
    int term = term_of(p->t, operand(op, i));
    if (term != NO_TERM) return term;
    diag_error(p->cx, op->loc,
               "the launcher cannot work this out: it may use constants, sizes and scalar "
               "parameters, but no loop, tile or load");
    p->failed = true;
    return term_int(p->t, operand(op, i)->type.element, 1);
}

static bool in_workspace(const Param *param) {
    return param->kind == PARAM_SCRATCH || param->kind == PARAM_CONTROL;
}

static int stride_term(Planner *p, int param, int dimension) {
    return term_add(p->t,
                    (Term){.kind = TERM_STRIDE, .element = I64, .param = param, .dimension = dimension});
}

static int argument_term(Planner *p, int param) {
    Element element = p->plan->kernel->params.items[param].element;
    return term_add(p->t, (Term){.kind = TERM_ARGUMENT, .element = element, .param = param});
}

static int workspace_term(Planner *p) {
    return term_add(p->t, (Term){.kind = TERM_WORKSPACE, .element = U64});
}

// `count` is an i64 term, and a whole number of bytes.
static int bytes_term(Planner *p, Element element, int count) {
    if (least_elements(element) > 1) return term_with(p->t, OP_DIV, count, least_elements(element));
    return term_with(p->t, OP_MUL, count, element_bytes(element));
}

// Describes a tensor by terms. A tensor in the workspace gets its address later.
static PlannedTensor describe_tensor(Planner *p, const Kernel *kernel, const Op *op) {
    const Param *param = &kernel->params.items[op->at.param];
    PlannedTensor tensor = {param, result(op, 0)->type.rank, .empty = p->no};
    if (!in_workspace(param))
        tensor.address = term_add(p->t, (Term){.kind = TERM_POINTER, .element = U64, .param = op->at.param});
    int dense = term_int(p->t, I64, element_bytes(param->element));
    for (int d = tensor.rank - 1; d >= 0; d--) {
        tensor.dimensions[d] = term_cast(p->t, needed_term(p, op, d), I64);
        tensor.empty = either(p, tensor.empty, term_with(p->t, OP_EQ, tensor.dimensions[d], 0));
        tensor.stride_bytes[d] = dense;
        if (param->strided && d < tensor.rank - 1)
            tensor.stride_bytes[d] = bytes_term(p, param->element, stride_term(p, op->at.param, d));
        dense = d < tensor.rank - 1 ? term_binary(p->t, OP_MUL, dense, tensor.dimensions[d])
                                    : bytes_term(p, param->element, tensor.dimensions[d]);
    }
    tensor.bytes = dense;
    return tensor;
}

// ---- What every entry needs

// Names a location by the file's name alone, so that the outputs do not depend on the folder.
static const char *place_of(Planner *p, Loc loc) {
    if (!loc.source) return "";
    return arena_printf(&p->cx->arena, " at %s:%d", file_name(loc.source->path), loc.line);
}

static void check_scalar(Planner *p, int index, const Param *param) {
    int given = argument_term(p, index);
    if (param->fixed) {
        int fixed = term_add(p->t, (Term){.element = param->element, .bits = param->fixed_bits});
        int matches = term_binary(p->t, OP_EQ, given, fixed);
        check(p, either(p, matches, term_with(p->t, OP_EQ, given, 0)), param->loc,
              "%s differs from the value that -D fixed", param->name);
    } else if (param->kind == PARAM_SIZE) {
        check(p, not_negative(p, given), param->loc, "the size %s is negative", param->name);
    }
}

static void check_tensor(Planner *p, const Op *op) {
    PlannedTensor tensor = describe_tensor(p, p->plan->kernel, op);
    const Param *param = tensor.param;
    for (int d = 0; d < param->rank; d++) {
        int dimension = needed_term(p, op, d);
        check(p, term_is_exact(p->t, dimension), param->loc, "dimension %d of %s overflows", d, param->name);
        if (!plan_size_at(p->plan, dimension))
            check(p, below_2_31(p, dimension), param->loc, "dimension %d of %s is outside 0..2^31", d,
                  param->name);
        if (!in_workspace(param)) p->plan->shapes[op->at.param].dimensions[d] = dimension;
    }
    int least = least_elements(param->element);
    if (param->rank)
        check(p, is_multiple(p, tensor.dimensions[param->rank - 1], least), param->loc,
              "the last dimension of %s is odd, but each byte holds two of its elements", param->name);
    if (in_workspace(param)) return;
    for (int d = 0; param->strided && d < param->rank - 1; d++) {
        int stride = stride_term(p, op->at.param, d);
        check(p, not_negative(p, stride), param->loc, "stride %d of %s is negative", d, param->name);
        check(p, is_multiple(p, stride, least), param->loc,
              "stride %d of %s is odd, but each byte holds two of its elements", d, param->name);
    }
    check(p, either(p, tensor.empty, term_with(p->t, OP_NE, tensor.address, 0)), param->loc,
          "%s is a null pointer", param->name);
    check(p, is_multiple(p, tensor.address, element_bytes(param->element)), param->loc,
          "%s is not aligned to its elements, which take %d bytes", param->name,
          element_bytes(param->element));
}

// A range may depend on data too; then the parts of it that the host knows are checked.
static int range_is_exact(Planner *p, const Value *value, Map *seen) {
    if (map_get_pointer(seen, value)) return p->yes;
    map_put_pointer(p->t->scratch, seen, value, seen);
    int term = term_of(p->t, value), exact = p->yes;
    if (term != NO_TERM) return term_is_exact(p->t, term);
    if (!value->op || !op_is(value->op, ELEMENTWISE) || value->op->code == OP_SELECT) return exact;
    VEC_EACH(x, &value->op->operands) exact = both(p, exact, range_is_exact(p, *x, seen));
    return exact;
}

// A term that is false where the host knows that the op does not run.
static int may_run(Planner *p, const Op *op) {
    int runs = p->yes;
    for (const Op *outer; (outer = parent_op(op)); op = outer) {
        int condition = outer->code == OP_IF ? term_of(p->t, operand(outer, 0)) : NO_TERM;
        if (condition != NO_TERM)
            runs = both(p, runs, op->parent == outer->regions[0] ? condition : term_not(p->t, condition));
    }
    return runs;
}

// The iterations of a grid's ranges down to this one, as an f64; NO_TERM if they depend on data.
static int iterations_down_to(Planner *p, const Op *range) {
    const Op *outer = parent_op(range);
    int count = term_of(p->t, operand(range, 0));
    if (count == NO_TERM) return NO_TERM;
    count = term_cast(p->t, term_cast(p->t, count, operand(range, 0)->type.element == I32 ? U32 : U64), F64);
    if (!outer || outer->code != OP_FOR || !outer->at.parallel) return count;
    int above = iterations_down_to(p, outer);
    return above == NO_TERM ? NO_TERM : term_binary(p->t, OP_MUL, above, count);
}

static void check_range(Planner *p, const Op *range) {
    int runs = may_run(p, range), exact = range_is_exact(p, operand(range, 0), &(Map){0});
    const char *place = place_of(p, range->loc);
    check(p, implies(p, runs, exact), range->loc, "the range of the grid%s overflows", place);
    int iterations = iterations_down_to(p, range);
    EACH_OP(inner, range->regions[0]) { // An empty range further in leaves no iterations at all.
        if (inner->code == OP_FOR && inner->at.parallel && iterations_down_to(p, inner) != NO_TERM) return;
    }
    if (iterations != NO_TERM)
        check(p, implies(p, runs, term_with(p->t, OP_LE, iterations, INT32_MAX)), range->loc,
              "the grid%s has 2^31 iterations or more", place);
}

static void check_kernel(Planner *p) {
    const Kernel *kernel = p->plan->kernel;
    for (int i = 0; i < p->plan->param_count; i++)
        if (kernel->params.items[i].kind != PARAM_TENSOR) check_scalar(p, i, &kernel->params.items[i]);
    EACH_OP(op, kernel->body) {
        const char *why = op->at.text ? op->at.text : "";
        if (op->code == OP_REQUIRE)
            check(p, needed_term(p, op, 0), op->loc, "the requirement%s failed%s%s", place_of(p, op->loc),
                  *why ? ": " : "", why);
    }
    EACH_OP_DEEP(op, kernel->body) {
        if (op->code == OP_TENSOR && !is_alias(op)) check_tensor(p, op); // A `require` vouches for an alias.
        // In IR that was read already scheduled, an endless loop over tickets stands for the ranges.
        if (op->code == OP_FOR && op->at.parallel && !is_constant(operand(op, 0), ENDLESS))
            check_range(p, op);
    }
}

// ---- One entry

typedef struct EntryPlanner {
    PlanEntry plan;
    const Kernel *kernel;
    PlannedTensor *tensors; // by parameter
    bool is_fallback;       // it gets what no other entry takes, so arguments that it cannot take are refused
    int takes;              // a term: it can take the arguments
    int workspace_bytes;    // a term
} EntryPlanner;

// Adds a condition on a tensor to those of the entry.
static void need(Planner *p, EntryPlanner *e, int holds, const Param *param, const char *what) {
    const char *words = arena_printf(&p->cx->arena, "%s %s", param->name, what);
    if (holds == p->yes) return;
    VEC_EACH(earlier, &e->plan.conditions) {
        if (strcmp(*earlier, words) == 0) return;
    }
    VEC_PUSH(&p->cx->arena, &e->plan.conditions, words);
    e->takes = both(p, e->takes, holds);
    if (e->is_fallback)
        check(p, holds, param->loc, "the kernel was compiled with --aligned, and needs that %s", words);
}

static void need_alignment(Planner *p, EntryPlanner *e, const PlannedTensor *tensor) {
    const Param *param = tensor->param;
    int rows = p->yes;
    for (int d = param->strided ? 0 : (int)max_of(tensor->rank - 2, 0); d < tensor->rank - 1; d++)
        rows = both(p, rows, is_multiple(p, tensor->stride_bytes[d], VECTOR_BYTES));
    if (!in_workspace(param))
        need(p, e, is_multiple(p, tensor->address, VECTOR_BYTES), param, "starts at a multiple of 16 bytes");
    need(p, e, rows, param, "has rows that lie a multiple of 16 bytes apart");
}

static void need_short_offsets(Planner *p, EntryPlanner *e, const PlannedTensor *tensor, IntList box) {
    const Param *param = tensor->param;
    int bytes = term_int(p->t, F64, 0);
    for (int d = 0; d < box.count; d++) {
        if (!box.items[d]) continue;
        int stride = term_cast(p->t, term_cast(p->t, tensor->stride_bytes[d], U64), F64);
        bytes = term_binary(p->t, OP_ADD, bytes, term_with(p->t, OP_MUL, stride, box.items[d]));
    }
    need(p, e, term_with(p->t, OP_LE, bytes, INT32_MAX), param, "has tiles that span less than 2 GiB");
}

// Returns the address of `bytes` more of the workspace.
static int take_workspace(Planner *p, EntryPlanner *e, int bytes) {
    int address = term_binary(p->t, OP_ADD, workspace_term(p), term_cast(p->t, e->workspace_bytes, U64));
    int taken =
        term_with(p->t, OP_MUL, term_with(p->t, OP_CDIV, bytes, WORKSPACE_ALIGNMENT), WORKSPACE_ALIGNMENT);
    e->workspace_bytes = term_binary(p->t, OP_ADD, e->workspace_bytes, taken);
    return address;
}

static void place_tensors(Planner *p, EntryPlanner *e, ParamKind kind) {
    for (int i = 0; i < e->kernel->params.count; i++) {
        PlannedTensor *tensor = &e->tensors[i];
        if (e->kernel->params.items[i].kind != kind) continue;
        tensor->address = take_workspace(p, e, tensor->bytes);
    }
}

static bool reads_and_writes(const Kernel *entry, const Value *tensor) {
    bool reads = false, writes = false;
    EACH_OP_DEEP(op, entry->body) {
        if (!op_is(op, READS | WRITES) || access_owner(op) != tensor) continue;
        reads |= op_is(op, READS);
        writes |= op_is(op, WRITES);
    }
    return reads && writes;
}

// A tensor map cannot describe an empty tensor. In the fallback entry, one zeroed element of the workspace
// stands in for it, which is right unless the kernel both stores to it and loads from it.
static void plan_map(Planner *p, EntryPlanner *e, const Op *op) {
    const PlannedTensor described = describe_tensor(p, e->kernel, access_tensor(op)), *tensor = &described;
    const Param *param = tensor->param;
    PlanMap map = {param->element, tensor->address, .box = op->at.box, .swizzle_bytes = op->at.swizzle};
    int stand_in = p->no, encodable = p->yes;
    if (e->is_fallback && param->kind == PARAM_TENSOR && !reads_and_writes(e->kernel, access_owner(op))) {
        stand_in = tensor->empty;
        int address = take_workspace(
            p, e, term_cast(p->t, both(p, stand_in, term_with(p->t, OP_NE, e->plan.iterations, 0)), I64));
        map.address = term_select(p->t, stand_in, address, map.address);
    } else {
        need(p, e, term_not(p->t, tensor->empty), param, "is not empty");
    }
    need_alignment(p, e, tensor);
    for (int d = 0; d < tensor->rank; d++) {
        int dimension = tensor->dimensions[d];
        if (d == tensor->rank - 1 &&
            least_elements(param->element) > 1) { // TMA addresses nothing less than a byte.
            map.element = U8;
            map.box.items[d] = (int)bytes_for(param->element, map.box.items[d]);
            dimension = bytes_term(p, param->element, dimension);
        }
        map.dimensions[d] = term_select(p->t, stand_in, term_int(p->t, I64, 1), dimension);
        if (d == tensor->rank - 1) break;
        int unused = either(p, stand_in, term_with(p->t, OP_EQ, tensor->dimensions[d], 1));
        map.stride_bytes[d] =
            param->strided || e->is_fallback
                ? term_select(p->t, unused, term_int(p->t, I64, VECTOR_BYTES), tensor->stride_bytes[d])
                : tensor->stride_bytes[d];
        if (param->strided || d < tensor->rank - 2) {
            int less_one = term_cast(p->t, term_with(p->t, OP_SUB, map.stride_bytes[d], 1), U64);
            encodable = both(p, encodable, term_with(p->t, OP_LT, less_one, MAP_STRIDE_LIMIT - 1));
        }
    }
    need(p, e, encodable, param, "has strides above 0 and below 2^40 bytes");
    VEC_PUSH(&p->cx->arena, &e->plan.maps, map);
}

static bool acts_outside_grids(const Kernel *kernel) {
    EACH_OP_DEEP(op, kernel->body) {
        if ((op->code == OP_PRINT || op->code == OP_ASSERT || op_is(op, WRITES)) && !enclosing(op, OP_GRID))
            return true;
    }
    return false;
}

static bool all_grids_run(Planner *p) {
    EACH_OP_DEEP(op, p->plan->kernel->body) {
        if (op->code == OP_GRID && may_run(p, op) != p->yes) return false;
    }
    return true;
}

static void plan_launch(Planner *p, EntryPlanner *e, const Op *launch) {
    e->plan.threads = launch->at.warps * p->plan->target->warp_size;
    e->plan.shared_bytes = launch->at.bytes;
    e->plan.cluster = (int)max_of(launch->at.cluster, 1);
    e->plan.cooperative = launch->at.cooperative;
    e->plan.dependent = launch->at.dependent;
    e->plan.persistent = launch->at.persistent || launch->at.cooperative || !launch->operands.count;
    int iterations = launch->operands.count ? term_cast(p->t, needed_term(p, launch, 0), I64)
                                            : term_int(p->t, I64, INT32_MAX);
    // A count that is too large has been refused, unless its grid does not run.
    int sound = both(p, term_is_exact(p->t, iterations), below_2_31(p, iterations));
    if (!all_grids_run(p))
        iterations =
            term_select(p->t, sound, iterations, term_int(p->t, I64, e->plan.cooperative ? INT32_MAX : 1));
    bool always = e->plan.cooperative || acts_outside_grids(p->plan->kernel);
    e->plan.iterations = always ? term_with(p->t, OP_MAX, iterations, 1) : iterations;
}

static int passed_term(Planner *p, const EntryPlanner *e, const Argument *given) {
    switch (given->kind) {
    case ARGUMENT_POINTER: return e->tensors[given->param].address;
    case ARGUMENT_STRIDE: return stride_term(p, given->param, given->dimension);
    default: return term_cast(p->t, argument_term(p, given->param), given->element);
    }
}

static void plan_arguments(Planner *p, EntryPlanner *e) {
    Arguments arguments = entry_arguments(e->kernel);
    VEC_EACH(given, &arguments) {
        if (given->kind == ARGUMENT_MAP) continue;
        VEC_PUSH(&p->cx->arena, &e->plan.arguments, passed_term(p, e, given));
    }
}

// FNV-1a of the place and the text, so that copies of an op agree.
uint32_t assertion_code(const Op *op) {
    uint32_t hash = 2166136261U ^ (uint32_t)op->loc.line;
    const char *parts[] = {op->loc.source ? file_name(op->loc.source->path) : "", op->at.text};
    for (int i = 0; i < COUNT_OF(parts); i++)
        for (const char *at = parts[i]; at && *at; at++) hash = (hash ^ (uint8_t)*at) * 16777619U;
    return hash ? hash : 1;
}

static void add_assertion(Planner *p, PlanEntry *entry, const Op *op) {
    uint32_t code = assertion_code(op);
    VEC_EACH(earlier, &entry->assertions) {
        if (earlier->code == code) return;
    }
    const char *why = op->at.text ? op->at.text : "a grid has 2^31 iterations or more";
    VEC_PUSH(&p->cx->arena, &entry->assertions,
             {code, arena_printf(&p->cx->arena, "the assertion%s failed: %s", place_of(p, op->loc), why)});
}

static void plan_report(Planner *p, EntryPlanner *e) {
    if (!entry_reports_assertions(e->kernel, p->plan->target)) return;
    VEC_PUSH(&p->cx->arena, &e->plan.arguments, term_int(p->t, U64, 0));
    EACH_OP_DEEP(op, e->kernel->body) {
        if (op->code == OP_ASSERT) add_assertion(p, &e->plan, op);
    }
}

// Memory that must be zeroed comes first, so that one memset covers it: control words, and the stand-ins of
// maps. So the map of a scratch tensor gets its address last.
static void plan_workspace_and_maps(Planner *p, EntryPlanner *e) {
    place_tensors(p, e, PARAM_CONTROL);
    EACH_OP(op, e->kernel->body)
        if (op->code == OP_TENSOR_MAP) plan_map(p, e, op);
    e->plan.zeroed_bytes = e->workspace_bytes;
    place_tensors(p, e, PARAM_SCRATCH);
    int index = 0;
    EACH_OP(op, e->kernel->body) {
        if (op->code != OP_TENSOR_MAP) continue;
        const PlannedTensor *tensor = &e->tensors[access_tensor(op)->at.param];
        if (in_workspace(tensor->param)) e->plan.maps.items[index].address = tensor->address;
        index++;
    }
}

static EntryPlanner plan_entry(Planner *p, const Kernel *kernel, bool is_fallback) {
    EntryPlanner e = {
        .plan.name = kernel->name, .kernel = kernel, .is_fallback = is_fallback, .takes = p->yes};
    e.tensors = NEW_ARRAY(p->t->scratch, PlannedTensor, kernel->params.count);
    e.workspace_bytes = term_int(p->t, I64, 0);
    EACH_OP(op, kernel->body) {
        if (op->code == OP_LAUNCH) plan_launch(p, &e, op);
        if (op->code != OP_TENSOR) continue;
        PlannedTensor tensor = describe_tensor(p, kernel, op);
        if (!is_alias(op)) e.tensors[op->at.param] = tensor;
        if (op->at.aligned) need_alignment(p, &e, &tensor);
        if (op->at.box.count) need_short_offsets(p, &e, &tensor, op->at.box);
    }
    if (!e.plan.threads) internal_error("the entry %s has no launch", kernel->name);
    plan_workspace_and_maps(p, &e);
    plan_arguments(p, &e);
    plan_report(p, &e);
    return e;
}

// An entry whose sum is cut has a workspace that the kernel as written does not need.
static bool adds_workspace(const Planner *p, const Kernel *entry) {
    bool has_scratch[2] = {false};
    for (int i = 0; i < 2; i++)
        VEC_EACH(param, i ? &entry->params : &p->plan->kernel->params)
            has_scratch[i] |= param->kind == PARAM_SCRATCH;
    return entry->is_extra && has_scratch[1] && !has_scratch[0];
}

static int time_of(Planner *p, const Kernel *entry) {
    return entry->cycles ? term_of(p->t, entry->cycles) : term_int(p->t, F64, 0);
}

// The fallback is the general entry, or else the first. Another is chosen if it can take the arguments, and
// is quicker than all before it that can. One that adds a workspace must be the quickest of all, and be given
// that.
static int plan_entries(Planner *p, Kernel *const *entries, int count) {
    Plan *plan = p->plan;
    int fallback = count && entries[count - 1]->cycles ? 0 : (int)max_of(count - 1, 0),
        none = term_int(p->t, I64, 0);
    int least = NO_TERM, best = NO_TERM, needed = none, wanted = none;
    for (int i = 0; i < count; i++)
        if (entries[i]->cycles)
            least = i ? term_binary(p->t, OP_MIN, least, time_of(p, entries[i])) : time_of(p, entries[i]);
    plan->entry = term_int(p->t, I32, fallback);
    int found = p->no;
    for (int i = 0; i < count; i++) {
        EntryPlanner e = plan_entry(p, entries[i], i == fallback);
        int time = time_of(p, entries[i]), chosen = i == fallback ? p->yes : e.takes;
        if (adds_workspace(p, entries[i])) {
            int quickest = term_binary(p->t, OP_LE, time, least);
            chosen = both(p, chosen, both(p, quickest, term_with(p->t, OP_NE, workspace_term(p), 0)));
            wanted = term_binary(p->t, OP_MAX, wanted, term_select(p->t, quickest, e.workspace_bytes, none));
            VEC_PUSH(&p->cx->arena, &e.plan.conditions, "there is a workspace");
        } else {
            needed = i ? term_binary(p->t, OP_MAX, needed, e.workspace_bytes) : e.workspace_bytes;
        }
        if (entries[i]->is_extra) {
            chosen = both(p, chosen, implies(p, found, term_binary(p->t, OP_LT, time, best)));
            VEC_PUSH(&p->cx->arena, &e.plan.conditions, "its tiles are estimated to suit the sizes best");
        }
        VEC_PUSH(&p->cx->arena, &plan->entries, e.plan);
        if (i && !entries[i]->cycles) break;
        plan->entry = term_select(p->t, chosen, term_int(p->t, I32, i), plan->entry);
        best = i ? term_select(p->t, chosen, time, best) : time;
        found = either(p, found, chosen);
    }
    plan->workspace_bytes = wanted == none ? needed : term_binary(p->t, OP_MAX, needed, wanted);
    return needed;
}

// `needed` is the part of the workspace that no launch can do without.
static void check_workspace(Planner *p, int needed) {
    Plan *plan = p->plan;
    int used = term_with(p->t, OP_NE, plan->workspace_bytes, 0), address = workspace_term(p);
    Loc loc = plan->kernel->loc;
    check(p, term_is_exact(p->t, plan->workspace_bytes), loc, "the scratch tensors take 2^63 bytes or more");
    int earlier = plan->checks.count;
    check(p, implies(p, term_with(p->t, OP_NE, needed, 0), term_with(p->t, OP_NE, address, 0)), loc,
          "workspace is a null pointer, but these arguments need one");
    check(p, implies(p, used, is_multiple(p, address, VECTOR_BYTES)), loc,
          "workspace is not aligned to 16 bytes");
    plan->workspace_check_count = plan->checks.count - earlier;
}

Plan *plan_make(const Kernel *kernel, const Target *target, Kernel *const *entries, int entry_count) {
    Context *cx = kernel->cx;
    Plan *plan = NEW(&cx->arena, Plan);
    *plan = (Plan){.kernel = kernel, .target = target};
    VEC_EACH(param, &kernel->params) plan->param_count += !in_workspace(param);
    plan->shapes = NEW_ARRAY(&cx->arena, PlanShape, plan->param_count);

    Arena scratch = {0};
    Terms terms = {.plan = plan, .scratch = &scratch};
    Planner p = {.t = &terms, .plan = plan, .cx = cx};
    p.yes = term_int(&terms, BOOL, true);
    p.no = term_int(&terms, BOOL, false);
    check_kernel(&p);
    check_workspace(&p, plan_entries(&p, entries, entry_count));
    terms_compact(&terms);
    arena_free(&scratch);
    return p.failed ? NULL : plan;
}
