// Atomic additions whose results go unused. They are stores that add, and so get all that stores get:
// vectors, TMA and strips. Those that scatter integers, as a histogram does, meet in a *table* in shared
// memory, which stands for the tensor's first bytes and is added to it when the block leaves the grid.
#include "heddle/sched.h"

enum { MAX_TABLE_BYTES = 16384, LEAST_TABLED_ELEMENTS = 128 };

void store_additions(Kernel *kernel) {
    ir_find_uses(kernel, kernel->body);
    EACH_OP_DEEP(op, kernel->body) {
        if (op->code != OP_ATOMIC || op->at.atomic != ATOMIC_ADD || result(op, 0)->uses.count) continue;
        op->code = OP_STORE;
        op->results.count = 0;
        op->at.adds = true;
    }
}

// Floats would be summed in an order that no sequence of updates has.
static bool suits_table(const Op *op) {
    Type type = access_type(op);
    return op->at.adds && (type.element == I32 || type.element == U32) && access_gathers(op) &&
           access_contiguous_axis(op) < 0 && type_elements(type) >= LEAST_TABLED_ELEMENTS;
}

static bool is_only_added_to(const Op *grid, const Value *tensor) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (is_access(op) && access_owner(op) == tensor && !op->at.adds) return false;
    return true;
}

// Returns 0 for a tensor that is surely too large for a table to catch much of it.
static int table_bytes(const Scheduler *s, const Op *tensor) {
    int64_t least = element_bytes(result(tensor, 0)->type.element), most = least;
    VEC_EACH(dimension, &tensor->operands) {
        Facts facts = facts_of(s->facts, *dimension);
        least = min_of(least * min_of(max_of(facts.min, 1), INT32_MAX), INT32_MAX);
        most = min_of(most * min_of(max_of(facts.max, 1), INT32_MAX), MAX_TABLE_BYTES);
    }
    return least > MAX_TABLE_BYTES ? 0 : (int)round_up(most, VECTOR_BYTES);
}

// Needs: roles. Leaves: the {bytes} of each addition's table, and persistent blocks, which add theirs only
// once.
void make_tables(Scheduler *s, Op *grid) {
    if (s->multiplying_grids || s->attempt->has_hinted_stages)
        return; // Shared memory is better spent on stages.
    int room = 2 * MAX_TABLE_BYTES;
    Ops stores = ops_with(s->kernel, grid->regions[0], OP_STORE);
    VEC_EACH(it, &stores) {
        int bytes = table_bytes(s, access_owner(*it)->op);
        if (!bytes || bytes > room || !suits_table(*it) || !is_only_added_to(grid, access_owner(*it)))
            continue;
        room -= (*it)->at.bytes = bytes;
        launch_of(s->kernel)->at.persistent = true;
    }
}
