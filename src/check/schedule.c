// The schedule checker's entry, and the checks that need no search: that warps, registers, named barriers and
// shared memory are each assigned only once. schedule.h explains the rest.
#include "schedule.h"

#include "heddle/layout.h"

enum { NAMED_BARRIERS = 16, MAX_WARPS = 32, MBARRIER_BYTES = 8 };

bool schedule_fault(Checker *checker, const Op *where, const char *format, ...) {
    if (checker->fault) return false;
    va_list arguments;
    va_start(arguments, format);
    checker->fault = arena_vprintf(&checker->kernel->cx->arena, format, arguments);
    va_end(arguments);
    checker->where = where;
    return false;
}

const char *schedule_noun(Checker *checker, const Op *op) {
    const char *kind = op_table[op->code].text;
    if (op->at.text) return arena_printf(&checker->arena, "%s '%s'", kind, op->at.text);
    return arena_printf(&checker->arena, "the %s on line %d", kind, op->loc.line);
}

// ---- Resources

// A run of warps, named barriers or bytes, and the op that has it.
typedef struct Claim {
    const Op *op;
    int64_t start, end;
} Claim;

typedef VEC(Claim) Claims;

static int64_t replicas_of(const Op *role) {
    return max_of(role->at.replicas, 1);
}

static bool check_claim(Checker *checker, const Claims *claims, Claim claim, int64_t limit,
                        const char *what) {
    if (claim.start < 0 || claim.end > limit)
        return schedule_fault(checker, claim.op, "this needs %s up to %lld, but there are %lld", what,
                              (long long)claim.end, (long long)limit);
    VEC_EACH(other, claims)
        if (max_of(claim.start, other->start) < min_of(claim.end, other->end))
            return schedule_fault(checker, claim.op, "this shares %s with %s", what,
                                  schedule_noun(checker, other->op));
    return true;
}

static bool add_claim(Checker *checker, Claims *claims, Claim claim, int64_t limit, const char *what) {
    if (!check_claim(checker, claims, claim, limit, what)) return false;
    VEC_PUSH(&checker->arena, claims, claim);
    return true;
}

// Registers move between whole warpgroups, and a request beyond the launch's waits for ever (PTX 9.7.19.5).
static bool check_warps(Model *model) {
    Checker *checker = model->checker;
    const Attributes *launch = checker->launch ? &checker->launch->at : &(Attributes){.warps = MAX_WARPS};
    Claims warps = {0};
    int registers[MAX_WARPS / WARPS_PER_GROUP] = {0}, spare = 0;
    bool is_used[MAX_WARPS / WARPS_PER_GROUP] = {0};
    VEC_EACH(role, &model->roles) {
        const Attributes *at = &role->op->at;
        Claim claim = {role->op, at->first_warp, at->first_warp + at->warps * replicas_of(role->op)};
        if (at->replicas &&
            (model->roles.count > 1 || at->first_warp || model->buffers.count || model->barriers.count))
            return schedule_fault(checker, role->op,
                                  "a role with replicas needs its grid to itself, and no channel");
        if (at->warps < 1) return schedule_fault(checker, role->op, "a role needs a warp");
        if (!add_claim(checker, &warps, claim, min_of(launch->warps, MAX_WARPS), "warps")) return false;
        for (int64_t warp = claim.start; warp < claim.end; warp++) {
            is_used[warp / WARPS_PER_GROUP] = true;
            if (!at->registers) continue;
            int *group = &registers[warp / WARPS_PER_GROUP];
            if (*group && *group != at->registers)
                return schedule_fault(checker, role->op,
                                      "roles in one warpgroup ask for different register counts");
            if (!*group) spare += launch->registers - at->registers;
            *group = at->registers;
        }
    }
    for (int group = 0; group < min_of(launch->warps, MAX_WARPS) / WARPS_PER_GROUP; group++)
        if (!is_used[group] && model->grid->at.registers)
            spare += launch->registers - model->grid->at.registers;
    if (spare >= 0 || !launch->registers) return true;
    return schedule_fault(checker, model->grid,
                          "deadlock: the roles ask for more registers than the launch has");
}

static bool check_named_barriers(Model *model) {
    Checker *checker = model->checker;
    Claims barriers = {0};
    VEC_EACH(role, &model->roles) {
        const Attributes *at = &role->op->at;
        const Op *first_turn = NULL;
        if (at->warps > 1 && !add_claim(checker, &barriers,
                                        (Claim){role->op, at->barrier, at->barrier + replicas_of(role->op)},
                                        NAMED_BARRIERS, "named barriers"))
            return false;
        EACH_OP_DEEP(op, role->op->regions[0]) {
            if (op->code != OP_TAKE_TURN && op->code != OP_PASS_TURN) continue;
            bool agrees = !first_turn ||
                          (op->at.barrier == first_turn->at.barrier && op->at.warps == first_turn->at.warps);
            if (!agrees || op->at.warps < 1 || at->warps % op->at.warps || at->warps == op->at.warps)
                return schedule_fault(
                    checker, op,
                    "a role's ping-pong ops must agree on two or more replicas and on their barriers");
            Claim claim = {op, op->at.barrier, (int64_t)op->at.barrier + at->warps / op->at.warps};
            if (!first_turn && !add_claim(checker, &barriers, claim, NAMED_BARRIERS, "named barriers"))
                return false;
            first_turn = op;
        }
    }
    return true;
}

static bool check_columns(Checker *checker, Claim bytes) {
    Claim columns = {bytes.op, bytes.start / TENSOR_COLUMN_BYTES, ceil_div(bytes.end, TENSOR_COLUMN_BYTES)};
    int64_t limit = checker->launch ? checker->launch->at.columns : INT32_MAX;
    return check_claim(checker, &(Claims){0}, columns, limit, "columns of tensor memory");
}

// Channels may share addresses with each other, which the search judges, but with nothing else.
static bool check_memory(Model *model) {
    Checker *checker = model->checker;
    int64_t limit = checker->launch ? checker->launch->at.bytes : INT32_MAX;
    int area = checker->launch ? checker->launch->at.width : 0;
    Claims bytes = {0};
    VEC_EACH(barrier, &model->barriers) {
        const Attributes *at = &barrier->op->at;
        Claim claim = {barrier->op, at->offset, at->offset + (int64_t)at->slots * MBARRIER_BYTES};
        if (!add_claim(checker, &bytes, claim, limit - area, "bytes")) return false;
        if (area && claim.start < limit - 2LL * area)
            return schedule_fault(checker, barrier->op, "this lies below the launch's area for mbarriers");
    }
    limit -= 2LL * area;
    VEC_EACH(role, &model->roles) {
        const Attributes *at = &role->op->at;
        if (!add_claim(checker, &bytes,
                       (Claim){role->op, at->offset, at->offset + at->bytes * replicas_of(role->op)}, limit,
                       "bytes"))
            return false;
    }
    VEC_EACH(buffer, &model->buffers) {
        const Attributes *at = &buffer->channel->at;
        if (buffer->op->at.offset < 0 || (int64_t)buffer->op->at.offset + buffer->bytes > at->bytes)
            return schedule_fault(checker, buffer->op, "this buffer does not fit its channel's slot");
        Claim claim = {buffer->channel, buffer->start, buffer_end(buffer)};
        bool fits = at->tensor_memory ? check_columns(checker, claim)
                                      : check_claim(checker, &bytes, claim, limit, "bytes");
        if (!fits) return false;
    }
    return true;
}

// ---- Rings within a role

// With no mbarrier to count a cursor's slots, the search would accept one that is filled twice or never read.
// So a cursor advances once between two positions. It may go on further after a region's last.
static bool check_cursors(Model *model) {
    bool *is_counted = NEW_ARRAY(model->arena, bool, model->cursors.count + 1);
    const Op **unmatched = NEW_ARRAY(model->arena, const Op *, model->cursors.count + 1);
    VEC_EACH(step, &model->steps)
        if (step->cursor != NONE && step->barrier != NONE) is_counted[step->cursor] = true;
    VEC_EACH(step, &model->steps) {
        if (step->kind != STEP_OP || step->cursor == NONE || is_counted[step->cursor]) continue;
        const Op *op = step->op, *last = unmatched[step->cursor];
        bool is_open = last && last->code == OP_POSITION;
        if (is_open && op->code != OP_ADVANCE)
            return schedule_fault(model->checker, last, "the ring's next use takes this slot again");
        if (last && op->code == OP_POSITION && last->parent == op->parent)
            return schedule_fault(model->checker, last, "this skips a slot");
        unmatched[step->cursor] = is_open || op->code == OP_CURSOR ? NULL : op;
    }
    return true;
}

// ---- Grids

static bool check_grid(Checker *checker, const Op *grid) {
    Arena arena = {0};
    Model model = {.checker = checker, .arena = &arena, .grid = grid};
    bool sound = model_build(&model) && check_warps(&model) && check_named_barriers(&model) &&
                 check_memory(&model) && model_check_swaps(&model) && model_tie_branches(&model) &&
                 model_search(&model) && check_cursors(&model);
    arena_free(&arena);
    return sound;
}

const char *check_schedule(const Kernel *kernel, const Op **where) {
    Checker checker = {.kernel = kernel};
    checker.values = NEW_ARRAY(&checker.arena, ValueInfo, kernel->value_count);
    checker.ops = NEW_ARRAY(&checker.arena, OpNotes, kernel->op_count);
    EACH_OP(op, kernel->body)
        if (op->code == OP_LAUNCH) checker.launch = op;
    EACH_OP_DEEP(op, kernel->body)
        if (op->code == OP_GRID && !check_grid(&checker, op)) break;
    if (!checker.fault) check_grid_order(&checker);
    if (!checker.fault) check_head_starts(&checker);
    arena_free(&checker.arena);
    *where = checker.where;
    return checker.fault;
}
