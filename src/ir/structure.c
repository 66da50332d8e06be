// How ops nest, and what they touch.
#include "heddle/structure.h"

#include "heddle/layout.h"

bool is_sequential_loop(const Op *op) {
    return op && op->code == OP_FOR && !op->at.parallel;
}

Op *loop_around(const Op *op) {
    Op *loop = enclosing(op, OP_FOR);
    return loop && is_sequential_loop(loop) && enclosing(loop, OP_GRID) ? loop : NULL;
}

Op *inner_range(const Region *region) {
    EACH_OP(op, region)
        if (op->code == OP_FOR && op->at.parallel) return op;
    return NULL;
}

bool contains(const Op *outer, Opcode code) {
    for (int r = 0; r < op_table[outer->code].regions; r++)
        EACH_OP_DEEP(op, outer->regions[r])
            if (op->code == code) return true;
    return false;
}

bool is_effect(const Op *op) {
    return op->code != OP_YIELD && op_is(op, WRITES | SHARED | SYNCS | KEPT);
}

bool is_channel_op(const Op *op) {
    return op->code == OP_ACQUIRE || op->code == OP_COMMIT || op->code == OP_WAIT || op->code == OP_RELEASE;
}

bool is_access(const Op *op) {
    return op_is(op, READS | WRITES);
}

bool only_narrows_to_tf32(const Value *value) {
    return defined_by(value, OP_CAST) && value->type.element == TF32 &&
           operand(value->op, 0)->type.element == F32;
}

const char *tensor_name(const Kernel *kernel, const Op *access) {
    return kernel->params.items[access_tensor(access)->at.param].name;
}

Map tensors_written(Arena *arena, const Op *scope) {
    Map written = {0};
    EACH_OP_DEEP(op, scope->regions[0])
        if (op_is(op, WRITES)) map_put_pointer(arena, &written, access_owner(op), access_owner(op));
    return written;
}

Op *launch_of(const Kernel *kernel) {
    Op *launch = kernel->body->last->previous;
    if (!launch || launch->code != OP_LAUNCH) internal_error("this pass needs a kernel with a 'launch'");
    return launch;
}

Map number_ops(Arena *arena, const Region *region) {
    Map numbers = {0};
    int count = 0;
    EACH_OP_DEEP(op, region) {
        map_put_pointer(arena, &numbers, op, arena_copy(arena, &count, sizeof count));
        count++;
    }
    return numbers;
}

int number_of_op(const Map *numbers, const Op *op) {
    return *(const int *)map_get_pointer(numbers, op);
}

Op *channel_of(const Op *op) {
    return operand(op, 0)->op;
}

Value *view_of(const Op *op) {
    if (op->code == OP_COPY) return access_extra(op, 0);
    return op->code == OP_PUT || op->code == OP_GET ? operand(op, 0) : NULL;
}

Value *cursor_of(const Op *op) {
    if (op->code == OP_MBARRIER_WAIT || op->code == OP_ARRIVE || op->code == OP_EXPECT) return operand(op, 1);
    const Op *position = op->code == OP_COPY ? defined_by(operand(view_of(op)->op, 1), OP_POSITION) : NULL;
    return position ? operand(position, 0) : NULL;
}

Op *channel_filled(const Value *cursor) {
    EACH_OP_DEEP(op, cursor->op->parent)
        if (op->code == OP_COPY && cursor_of(op) == cursor) return viewed_channel(view_of(op));
    return NULL;
}

Op *first_role(const Op *grid) {
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE && !op->at.first_warp) return op;
    return NULL;
}

static bool has_view(const Op *op) {
    VEC_EACH(value, &op->operands)
        if ((*value)->type.kind == TYPE_VIEW) return true;
    return false;
}

static bool reads_shared_memory(const Op *op) {
    if (op->code == OP_ISSUE) return has_view(op);
    return op->code == OP_GET || op->code == OP_MULTIPLY || op->code == OP_FINISH || op->code == OP_COPY_WAIT;
}

typedef enum { ACCESS_FIRST, NEITHER, BARRIER_FIRST } Found; // from the worst to the best

// Whether a barrier or an access to shared memory comes first, going back from an op to the start of its
// region. Of several paths, the worst counts. Writes count only in or before a loop, which may leave slots
// filled for trips that never come.
static Found look_back(const Op *op, bool *counts_writes) {
    while ((op = op->previous)) {
        bool writes = op->code == OP_PUT || op->code == OP_COPY;
        Found found = op->code == OP_SYNC || op->code == OP_SWAP              ? BARRIER_FIRST
                      : reads_shared_memory(op) || (writes && *counts_writes) ? ACCESS_FIRST
                                                                              : NEITHER;
        *counts_writes |= op->code == OP_FOR;
        if (op->code == OP_IF) found = look_back(op->regions[1]->last, counts_writes);
        if (op->code == OP_IF || op->code == OP_FOR)
            found = (Found)min_of(found, look_back(op->regions[0]->last, counts_writes));
        if (found != NEITHER) return found;
    }
    return NEITHER;
}

bool follows_barrier(const Op *op) {
    bool counts_writes = false;
    for (; op->code != OP_ROLE && op->code != OP_GRID; op = parent_op(op)) {
        Found found = look_back(op, &counts_writes);
        if (found != NEITHER) return found == BARRIER_FIRST;
        if (parent_op(op)->code == OP_FOR && look_back(op->parent->last, &counts_writes) == ACCESS_FIRST)
            return false;
    }
    return false;
}
