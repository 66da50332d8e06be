// The reference interpreter: runs unscheduled IR in program order, one op at a time. This file has control
// flow, elementwise ops and `print`.
#include "interpreter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRESS_REPORTS = 1000 }; // at most, for one grid

static void run_elementwise(Interpreter *in, const Op *op) {
    int count = op->operands.count;
    Element from = operand(op, count - 1)->type.element, to = result(op, 0)->type.element;
    // The last operand stands in for those that the op lacks.
    const uint64_t *x = elements_of(in, operand(op, 0)), *y = elements_of(in, operand(op, count > 1 ? 1 : 0));
    const uint64_t *z = elements_of(in, operand(op, count - 1));
    uint64_t *out = elements_of(in, result(op, 0));
    for (int64_t i = 0, total = type_elements(result(op, 0)->type); i < total; i++)
        out[i] = fold_element(op->code, from, to, op->at.width, (uint64_t[]){x[i], y[i], z[i]});
    if (in->run->variation) vary_elementwise(in, op);
}

// Copies the last `count` values of one list to the last `count` of another.
static void copy_values(Interpreter *in, const Values *to, const Values *from, int count) {
    for (int i = 1; i <= count; i++) {
        const Value *value = from->items[from->count - i];
        memcpy(elements_of(in, to->items[to->count - i]), elements_of(in, value),
               sizeof(uint64_t) * (size_t)type_elements(value->type));
        in->origins[to->items[to->count - i]->id] = in->origins[value->id];
    }
}

static bool run_for_results(Interpreter *in, const Op *op, const Region *region) {
    if (!run_region(in, region)) return false;
    copy_values(in, &op->results, &region->last->operands, op->results.count);
    return true;
}

// The carried values are kept in the loop's results between trips, so that a trip may swap them.
static bool run_loop(Interpreter *in, const Op *loop) {
    const Region *body = loop->regions[0];
    uint64_t count = *elements_of(in, operand(loop, 0));
    bool first_range = loop->at.parallel && !in->in_range, again = true;
    in->in_range |= first_range;
    copy_values(in, &loop->results, &loop->operands, loop->results.count);
    for (uint64_t trip = 0; trip < count && again; trip++) {
        if (first_range && in->run->progress.report && trip % (count / PROGRESS_REPORTS + 1) == 0)
            in->run->progress.report(in->run->progress.state, (int64_t)trip, (int64_t)count);
        *elements_of(in, loop_trip(loop)) = trip;
        copy_values(in, &body->arguments, &loop->results, loop->results.count);
        if (!run_for_results(in, loop, body)) return false;
        again = *elements_of(in, *loop_again(loop));
    }
    in->in_range &= !first_range;
    return true;
}

static void print_element(FILE *out, Element element, uint64_t bits) {
    if (element == BOOL) {
        fputs(bits ? "true" : "false", out);
    } else if (element_is_float(element)) {
        double number = bits_to_double(element, bits);
        fprintf(out, "%g", isnan(number) ? NAN : number);
    } else if (element_is_signed(element)) {
        fprintf(out, "%" PRId64, bits_to_int(element, bits));
    } else {
        fprintf(out, "%" PRIu64, bits);
    }
}

// Prints the elements that exist of `data[0]`, whose lengths follow it, from `axis` inwards.
static void print_elements(Interpreter *in, Value *const *data, int axis, int64_t position) {
    const Type *type = &data[0]->type;
    if (axis == type->rank) {
        print_element(in->run->out, type->element, elements_of(in, data[0])[position]);
        return;
    }
    fputc('[', in->run->out);
    for (int64_t i = 0; i < min_of(integer_of(in, data[1 + axis]), type->shape[axis]); i++) {
        if (i) fputs(", ", in->run->out);
        print_elements(in, data, axis + 1, position * type->shape[axis] + i);
    }
    fputc(']', in->run->out);
}

static void run_print(Interpreter *in, const Op *op) {
    Value *const *next = op->operands.items;
    for (const char *c = op->at.text; *c; c++) {
        if (*c == '%' && c[1] != '%') {
            print_elements(in, next, 0, 0);
            next += 1 + next[0]->type.rank;
        } else {
            fputc(*c, in->run->out);
            c += *c == '%';
        }
    }
    fputc('\n', in->run->out);
}

static bool run_check(Interpreter *in, const Op *op) {
    const uint64_t *holds = elements_of(in, operand(op, 0));
    for (int64_t i = 0, total = type_elements(operand(op, 0)->type); i < total; i++) {
        if (holds[i]) continue;
        const char *why = op->at.text ? op->at.text : "";
        diag_error(in->cx, op->loc, "%s failed%s%s", op->code == OP_ASSERT ? "assertion" : "requirement",
                   *why ? ": " : "", why);
        return false;
    }
    return true;
}

static bool run_op(Interpreter *in, const Op *op) {
    if (op_is(op, ELEMENTWISE)) {
        run_elementwise(in, op);
        return true;
    }
    if (op->code == OP_PRINT ? !in->run->out : op->code == OP_ASSERT && in->run->variation) return true;
    switch (op->code) {
    case OP_CONST: *elements_of(in, result(op, 0)) = op->at.bits; return true;
    case OP_PARAM: *elements_of(in, result(op, 0)) = in->arguments[op->at.param].bits; return true;
    case OP_TENSOR: return run_tensor(in, op);
    case OP_REQUIRE:
    case OP_ASSERT: return run_check(in, op);
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_MASK: run_shape_op(in, op); return true;
    case OP_REDUCE:
    case OP_SCAN: return run_combiner(in, op);
    case OP_DOT: run_dot(in, op); return true;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC: return run_access(in, op);
    case OP_IF: return run_for_results(in, op, op->regions[!*elements_of(in, operand(op, 0))]);
    case OP_FOR: return run_loop(in, op);
    case OP_GRID:
    case OP_ASYNC: return run_for_results(in, op, op->regions[0]);
    case OP_AWAIT: copy_values(in, &op->results, &op->operands, 1); return true;
    case OP_PRINT: run_print(in, op); return true;
    default:
        diag_error(in->cx, op->loc, "the reference interpreter cannot run '%s', which is part of a schedule",
                   op_table[op->code].text);
        return false;
    }
}

bool run_region(Interpreter *in, const Region *region) {
    ReferenceRun *run = in->run;
    for (const Op *op = region->first; op != region->last; op = op->next, run->steps++) {
        if (run->variation) pass_origin(in, op);
        if (!run_op(in, op)) return false;
    }
    return !run->variation || run->steps <= run->step_limit;
}

bool reference_run(Context *cx, const Kernel *kernel, const RunArgument *arguments, ReferenceRun *run) {
    Interpreter in = {.cx = cx, .kernel = kernel, .arguments = arguments, .run = run};
    in.origins = NEW_ARRAY(&in.arena, Origin, kernel->value_count);
    in.elements = NEW_ARRAY(&in.arena, uint64_t *, kernel->value_count);
    in.spare = NEW_ARRAY(&in.arena, void *, kernel->op_count);
    in.scratch = NEW_ARRAY(&in.arena, void *, kernel->params.count);
    bool finished = run_region(&in, kernel->body);
    for (int i = 0; i < kernel->params.count; i++) free(in.scratch[i]);
    arena_free(&in.arena);
    return finished;
}
