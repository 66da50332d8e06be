// Compares a device's outputs with the reference's, each within bounds that follow from how it was computed.
//
// The bounds come from variations of the reference, which take the language's rounding freedoms at random. An
// element may be off by a few times the most that a variation moved it, so one that no free rounding reaches
// must be equal. Bounds only grow with more variations, so more are run only while an output fails.
#include "answer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    FIRST_VARIATIONS = 2,
    MOST_VARIATIONS = 32,
    SPREADS_IN_BOUND =
        4, // a normal error exceeds this many times the largest of 32 others about once in 10^8
    MOVED_PER_STRAY = 16,
    BLIND_PERCENT = 90, // an output with this share of NaN shows nothing
    EXTRA_STEPS =
        1 << 20, // a variation may take these, and 4 times the reference's, before it counts as endless
};

typedef struct Output {
    const Param *param;
    const HostTensor *wanted;
    double typical;                     // the root mean square of the finite elements that were stored
    double *spreads;                    // for each element, the most that a variation moved it
    double largest_move, largest_error; // as `scaled` measures them
    int64_t most_moved;                 // how many elements one variation moved, at most
} Output;

struct Answer {
    Build *build;
    const Kernel *kernel;
    const Inputs *inputs;
    Inputs wanted;
    VEC(Output) outputs;
    int64_t steps;
    int variations;
    bool has_freedom, rounds_midway;
};

// ---- Elements

static double number_at(const Output *output, const HostTensor *tensor, int64_t i) {
    return bits_to_double(output->param->element, element_at(tensor->data, output->param->element, i));
}

// Infinity counts as the number after the largest, since one rounding may decide between the two.
static double without_infinity(Element element, double x) {
    if (!isinf(x)) return x;
    return copysign(element == F64 ? DBL_MAX : element == F16 || element == E5M2 ? 0x1p16 : 0x1p128, x);
}

static double distance(const Output *output, const HostTensor *tensor, int64_t i) {
    Element element = output->param->element;
    if (element_at(tensor->data, element, i) == element_at(output->wanted->data, element, i)) return 0;
    double x = number_at(output, tensor, i), y = number_at(output, output->wanted, i);
    if (!element_is_float(element)) return fmax(fabs(x - y), 1);
    if (isnan(x) || isnan(y)) return isnan(x) && isnan(y) ? 0 : INFINITY;
    return fmax(fabs(without_infinity(element, x) - without_infinity(element, y)), x == y ? 0 : DBL_TRUE_MIN);
}

// Scales a distance at element `i` for reporting. For floats it is relative, with a floor so that an element
// near 0 does not stand out.
static double scaled(const Output *output, int64_t i, double amount) {
    Element element = output->param->element;
    if (amount == 0 || isinf(amount) || !element_is_float(element)) return amount;
    return amount / (fabs(without_infinity(element, number_at(output, output->wanted, i))) + output->typical);
}

static double root_mean_square(const Output *output) {
    long double sum = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < output->wanted->count; i++) {
        long double x = number_at(output, output->wanted, i);
        if (!output->wanted->stored[i] || !isfinite(x)) continue;
        sum += x * x;
        count++;
    }
    return (double)sqrtl(sum / (long double)max_of(count, 1));
}

static const HostTensor *tensor_in(const Inputs *inputs, const Output *output) {
    return &inputs->tensors[output->param - inputs->params];
}

// ---- Bounds

static void widen(Output *output, const HostTensor *varied) {
    int64_t moved = 0;
    for (int64_t i = 0; i < varied->count; i++) {
        double move = distance(output, varied, i);
        moved += move > 0;
        if (move <= output->spreads[i]) continue;
        output->spreads[i] = move;
        if (isfinite(move)) output->largest_move = fmax(output->largest_move, scaled(output, i, move));
    }
    output->most_moved = max_of(output->most_moved, moved);
}

// Runs one more variation to widen the bounds. Returns false if the bounds are final.
static bool add_variation(Answer *answer) {
    if (answer->variations == MOST_VARIATIONS || (answer->variations && !answer->has_freedom)) return false;
    Arena arena = {0};
    Inputs varied = inputs_copy(&arena, answer->inputs);
    ReferenceRun run = {.variation = ++answer->variations, .step_limit = 4 * answer->steps + EXTRA_STEPS};
    if (run_reference(answer->build, answer->kernel, &varied, &run)) {
        VEC_EACH(output, &answer->outputs) widen(output, tensor_in(&varied, output));
    }
    answer->has_freedom |= run.has_varied;
    arena_free(&arena);
    return true;
}

// An integer moves in steps, and the step that a variation took is the one that a target may take.
static int spreads_in_bound(const Output *output) {
    return element_is_float(output->param->element) || output->largest_move > 1 ? SPREADS_IN_BOUND : 1;
}

// Returns whether the kernel keeps computing with a number that it has rounded to a narrow type. After a few
// such roundings, a variation is no further from the reference than a target is, so it flips no more ties
// than a target does.
static bool rounds_midway(Kernel *kernel) {
    ir_find_uses(kernel, kernel->body);
    EACH_OP_DEEP(op, kernel->body) {
        bool reloads = op->code == OP_LOAD && !access_reads_input(kernel, op);
        bool rounds =
            op_is(op, ELEMENTWISE) && !op_is(op, COMPARES) && element_is_float(operand(op, 0)->type.element);
        if (!reloads && !rounds) continue;
        Element to = result(op, 0)->type.element;
        if (element_bits(to) > 16 && to != TF32) continue;
        VEC_EACH(use, &result(op, 0)->uses) {
            if (use->op->code != OP_STORE) return true;
        }
    }
    return false;
}

// A stray is an element beyond its own bound, but no further off than variations moved other elements of its
// tensor. A correct target has a few, where it rounds a tie in a direction that no variation did.
static int64_t strays_allowed(const Answer *answer, const Output *output) {
    if (answer->rounds_midway) return output->most_moved / MOVED_PER_STRAY + 2;
    return element_is_float(output->param->element) ? output->most_moved / MOVED_PER_STRAY : 0;
}

// ---- Comparing

typedef struct Verdict {
    int64_t wrong, worst; // how many elements fail, and which of them is furthest off
    double largest_error;
} Verdict;

static Verdict compare(const Answer *answer, const Output *output, const HostTensor *got) {
    bool is_float = element_is_float(output->param->element);
    double tolerance = is_float ? answer->build->options->tolerance : 0, worst_error = 0;
    double stray_limit = output->largest_move * (is_float ? 2 : 1);
    Verdict verdict = {0};
    for (int64_t i = 0; i < got->count; i++) {
        double off = distance(output, got, i), error = scaled(output, i, off);
        verdict.largest_error = fmax(verdict.largest_error, error);
        if (tolerance ? error <= tolerance : off <= spreads_in_bound(output) * output->spreads[i]) continue;
        if (!verdict.wrong++ || error > worst_error) {
            worst_error = error;
            verdict.worst = i;
        }
    }
    if (!tolerance && worst_error <= stray_limit && verdict.wrong <= strays_allowed(answer, output))
        verdict.wrong = 0;
    return verdict;
}

static const char *position_in(Arena *arena, const Output *output, int64_t i) {
    return position_text(arena, output->param->rank, output->wanted->shape, i);
}

static bool output_matches(Answer *answer, Output *output, const HostTensor *got, const char *occasion) {
    Context *cx = &answer->build->cx;
    bool is_bounded = !answer->build->options->tolerance || !element_is_float(output->param->element);
    Verdict verdict = compare(answer, output, got);
    while (verdict.wrong && is_bounded && add_variation(answer)) verdict = compare(answer, output, got);
    output->largest_error = fmax(output->largest_error, verdict.largest_error);
    if (!verdict.wrong) return true;
    diag_error(cx, output->param->loc,
               "mismatch%s: %" PRId64 " of the %" PRId64
               " elements of %s are wrong; at %s it holds %.9g, and the reference %.9g",
               occasion, verdict.wrong, got->count, output->param->name,
               position_in(&cx->arena, output, verdict.worst), number_at(output, got, verdict.worst),
               number_at(output, output->wanted, verdict.worst));
    return false;
}

bool answer_matches(Answer *answer, const Inputs *got, const char *occasion) {
    bool matches = true;
    VEC_EACH(output, &answer->outputs)
        matches &= output_matches(answer, output, tensor_in(got, output), occasion);
    return matches;
}

void answer_print(const Answer *answer) {
    VEC_EACH(output, &answer->outputs) {
        bool is_float = element_is_float(output->param->element);
        double given = is_float ? answer->build->options->tolerance : 0;
        double bound = spreads_in_bound(output) * output->largest_move;
        printf("  %s: largest error %.2g, tolerance %.2g%s\n", output->param->name, output->largest_error,
               given ? given : bound,
               is_float && !given && bound >= 1 ? "; rounding alone decides some elements" : "");
    }
}

// ---- Answers that cannot be compared with

// The kernel loaded an element of an `out` tensor before storing it. That is a fault if the results depend on
// it.
static bool ignores_blanks(Answer *answer, const Op *load) {
    Arena arena = {0};
    Inputs zeroed = inputs_copy(&arena, answer->inputs);
    for (int i = 0; i < zeroed.count; i++)
        if (is_blank(&zeroed, i)) memset(zeroed.tensors[i].data, 0, zeroed.tensors[i].bytes);
    bool ignores = run_reference(answer->build, answer->kernel, &zeroed, &(ReferenceRun){0});
    VEC_EACH(output, &answer->outputs) {
        const HostTensor *other = tensor_in(&zeroed, output);
        bool was_blank = is_blank(&zeroed, (int)(output->param - zeroed.params));
        for (int64_t i = 0; ignores && i < other->count; i++) {
            bool is_kept = was_blank && !output->wanted->stored[i] && number_at(output, other, i) == 0;
            if (distance(output, other, i) == 0 || is_kept) continue;
            Context *cx = &answer->build->cx;
            diag_error(cx, load->loc,
                       "this reads an element of '%s' that nothing has stored to, and %s at %s depends on "
                       "it; store to it first, or make the tensor 'inout'",
                       zeroed.params[access_tensor(load)->at.param].name, output->param->name,
                       position_in(&cx->arena, output, i));
            ignores = false;
        }
    }
    arena_free(&arena);
    return ignores;
}

// Rejects an output of mostly NaN or overflows, which could hide any fault. Infinities count as intended in a
// kernel that rounds nothing.
static bool shows_something(Answer *answer, const Output *output) {
    int64_t stored = 0, blind = 0;
    for (int64_t i = 0; i < output->wanted->count; i++) {
        double x = number_at(output, output->wanted, i);
        stored += output->wanted->stored[i];
        blind += output->wanted->stored[i] && (isnan(x) || (isinf(x) && answer->has_freedom));
    }
    if (!blind || blind * 100 < stored * BLIND_PERCENT) return true;
    diag_error(&answer->build->cx, output->param->loc,
               "%" PRId64 " of the %" PRId64
               " elements that the reference stores to %s are NaN or infinite, so a "
               "comparison shows nothing; give inputs that suit the kernel, as NAME=FILE.npy",
               blind, stored, output->param->name);
    return false;
}

Answer *answer_create(Build *build, const Inputs *inputs) {
    Arena *arena = &build->cx.arena;
    Kernel *kernel = build_unit(build, 0, 0)->kernel;
    Answer *answer = NEW(arena, Answer);
    *answer =
        (Answer){build, kernel, inputs, inputs_copy(arena, inputs), .rounds_midway = rounds_midway(kernel)};
    for (int i = 0; i < inputs->count; i++) {
        if (!is_written(&inputs->params[i])) continue;
        HostTensor *wanted = &answer->wanted.tensors[i];
        wanted->stored = NEW_ARRAY(arena, bool, wanted->count);
        VEC_PUSH(arena, &answer->outputs,
                 {&inputs->params[i], wanted, .spreads = NEW_ARRAY(arena, double, wanted->count)});
    }
    ReferenceRun run = {.out = stdout};
    if (!run_reference(build, kernel, &answer->wanted, &run)) return NULL;
    if (run.blank_load && !ignores_blanks(answer, run.blank_load)) return NULL;
    answer->steps = run.steps;
    VEC_EACH(output, &answer->outputs) output->typical = root_mean_square(output);
    for (int i = 0; i < FIRST_VARIATIONS && !build->options->tolerance; i++) add_variation(answer);
    bool shows = true;
    VEC_EACH(output, &answer->outputs) shows &= shows_something(answer, output);
    return shows ? answer : NULL;
}
