// The library's launches: checks the arguments as a generated launcher does, and runs the kernel in its
// place.
#include "kernel.h"

#include "heddle/reference.h"

// clang-format off
#include "../../backend/host/runtime.h"
#include "../../backend/host/arguments.h"
#include "../../backend/host/templates/overlap.h.in"
// clang-format on

_Static_assert((int)HD_WRONG_TYPE == HEDDLE_WRONG_TYPE && (int)HD_WRONG_VALUE == HEDDLE_WRONG_VALUE &&
                   (int)MAX_RANK <= HD_MOST_AXES,
               "the checks of arguments share the library's statuses");

void prepare_kernel(HeddleKernel *kernel) {
    const Plan *plan = kernel->plan;
    hd_parameter *parameters = kernel->parameters =
        NEW_ARRAY(&kernel->arena, hd_parameter, plan->param_count);
    for (int i = 0; i < plan->param_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        int kind = param->kind == PARAM_TENSOR ? HD_TENSOR : param->kind == PARAM_SIZE ? HD_SIZE : HD_SCALAR;
        parameters[i] = (hd_parameter){.name = param->name,
                                       element_name(param->element),
                                       kind,
                                       element_bits(param->element),
                                       param->rank,
                                       param->strided};
        for (int d = 0; d < param->rank; d++) parameters[i].sizes[d] = host_size_at(plan, i, d);
        kernel->declared_count += kind != HD_SIZE;
    }
    term_cache_prepare(&kernel->arena, &kernel->cache, plan);
    if (kernel->place != HEDDLE_ON_REFERENCE) kernel->loadable = gpu_prepare(kernel);
}

static HeddleStatus refuse(const HeddleKernel *kernel, int status, const char *why) {
    return fail((HeddleStatus)status, "%s: %s", kernel->plan->kernel->name, why);
}

static HeddleStatus bind(const Call *call, const HeddleArgument *given) {
    const Plan *plan = call->kernel->plan;
    const Param *params = plan->kernel->params.items;
    for (int i = 0; i < call->kernel->declared_count; i++)
        if (!given[i].type && !params[i].fixed)
            return fail(HEDDLE_WRONG_TYPE, "%s: %s is missing", plan->kernel->name, params[i].name);
    char message[HD_MESSAGE_BYTES];
    hd_bound bound[plan->param_count + 1];
    int status = hd_bind(call->kernel->parameters, plan->param_count, given, bound, message);
    if (status) return refuse(call->kernel, status, message);
    for (int i = 0; i < plan->param_count; i++) {
        PlanArgument *argument = &call->arguments[i];
        Element element = params[i].element;
        for (int d = 0; d < params[i].rank; d++) argument->strides[d] = bound[i].strides[d];
        argument->bits = params[i].kind == PARAM_TENSOR ? (uintptr_t)given[i].data
                         : element_is_float(element)    ? bits_from_double(element, bound[i].real)
                                                        : bits_from_int(element, bound[i].integer);
    }
    return HEDDLE_OK;
}

// Overlap is sought among the arrays as they were given, in which narrow elements are whole bytes.
static HeddleStatus check_overlap(const Call *call, const HeddleArgument *given) {
    const HeddleKernel *kernel = call->kernel;
    int count = 0, room = kernel->declared_count + 1;
    hd_tensor tensors[room];
    const char *names[room];
    uint64_t extents[room];
    for (int i = 0; i < kernel->declared_count; i++) {
        const Param *param = &kernel->plan->kernel->params.items[i];
        if (param->kind != PARAM_TENSOR) continue;
        names[count] = param->name;
        tensors[count++] = (hd_tensor){(uintptr_t)given[i].data,
                                       8 * element_bytes(param->element),
                                       param->access != ACCESS_IN,
                                       param->rank,
                                       given[i].shape,
                                       param->strided ? given[i].strides : NULL};
    }
    int status = hd_find_overlap(tensors, count, extents);
    return status ? refuse(kernel, HEDDLE_WRONG_VALUE, hd_describe_overlap(status, names, count)) : HEDDLE_OK;
}

static HeddleStatus try_checks(const Call *call, int first, int end) {
    const PlanCheck *checks = call->kernel->plan->checks.items;
    for (int i = first; i < end; i++)
        if (!call->terms[checks[i].holds]) return refuse(call->kernel, HEDDLE_WRONG_VALUE, checks[i].message);
    return HEDDLE_OK;
}

// Makes every check but those of the workspace.
static HeddleStatus check(const Call *call, const HeddleArgument *given) {
    const Plan *plan = call->kernel->plan;
    int64_t dimensions[MAX_RANK * plan->param_count + 1], *next = dimensions;
    for (int i = 0; i < plan->param_count; i++)
        for (int d = 0; d < plan->kernel->params.items[i].rank; d++) {
            int term = plan->shapes[i].dimensions[d];
            *next++ = bits_to_int(plan->terms.items[term].element, call->terms[term]);
        }
    char message[HD_MESSAGE_BYTES];
    int wrong = hd_check_shapes(call->kernel->parameters, plan->param_count, given, dimensions, message);
    if (wrong) return refuse(call->kernel, wrong, message);
    HeddleStatus status = try_checks(call, 0, plan->checks.count - plan->workspace_check_count);
    return status ? status : check_overlap(call, given);
}

static HeddleStatus interpret(void *state, FILE *messages) {
    const Call *call = state;
    const Kernel *kernel = call->kernel->plan->kernel;
    Context cx = {0};
    RunArgument *arguments = NEW_ARRAY(&cx.arena, RunArgument, kernel->params.count);
    for (int i = 0; i < call->kernel->plan->param_count; i++) {
        const PlanArgument *given = &call->arguments[i];
        arguments[i] = (RunArgument){.bits = given->bits, .data = (void *)(uintptr_t)given->bits};
        memcpy(arguments[i].strides, given->strides,
               sizeof *given->strides * (size_t)kernel->params.items[i].rank);
    }
    bool finished = reference_run(&cx, kernel, arguments, &(ReferenceRun){.out = stdout});
    fflush(stdout);
    diag_flush(&cx, messages, (DiagStyle){0});
    context_free(&cx);
    return finished ? HEDDLE_OK : HEDDLE_RUN_FAILED;
}

HeddleStatus heddle_launch(HeddleKernel *kernel, const HeddleArgument *given, int count,
                           HeddleLaunch *launch) {
    const Plan *plan = kernel->plan;
    HeddleLaunch usual = {.device = HEDDLE_CURRENT_DEVICE};
    if (!launch) launch = &usual;
    if (count != kernel->declared_count)
        return fail(HEDDLE_WRONG_TYPE, "%s takes %d arguments, not %d", plan->kernel->name,
                    kernel->declared_count, count);
    if (launch->max_units < 0) return refuse(kernel, HEDDLE_WRONG_VALUE, hd_describe(HD_NEGATIVE_UNITS));
    PlanArgument arguments[plan->param_count + 1];
    uint64_t terms[plan->terms.count];
    Call call = {kernel, arguments, terms};
    HeddleStatus status = bind(&call, given);
    if (status) return status;
    term_cache_evaluate(&kernel->cache, plan, arguments, (uintptr_t)launch->workspace, terms);
    if ((status = check(&call, given))) return status;
    if (kernel->place == HEDDLE_ON_REFERENCE) return attempt(interpret, &call);
    if (kernel->place == HEDDLE_ON_EMULATOR) return emulate(&call, given, launch->max_units);
    if (terms[plan->workspace_bytes] > launch->workspace_bytes) {
        launch->workspace_bytes = terms[plan->workspace_bytes];
        return HEDDLE_NEEDS_WORKSPACE;
    }
    status = try_checks(&call, plan->checks.count - plan->workspace_check_count, plan->checks.count);
    return status ? status : gpu_launch(&call, launch);
}
