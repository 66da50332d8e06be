// The state that passes share.
#include "heddle/pass.h"

bool set_add(Scheduler *s, Map *set, const void *member) {
    if (set_has(set, member)) return false;
    map_put_pointer(scratch(s), set, member, (void *)member);
    return true;
}

void rule_out(Scheduler *s, Miss miss, const char *format, ...) {
    if (s->attempt->miss) return;
    va_list arguments;
    va_start(arguments, format);
    s->attempt->why = arena_vprintf(&s->kernel->cx->arena, format, arguments);
    s->attempt->miss = miss;
    va_end(arguments);
}

int shared_budget(const Scheduler *s) {
    int reserved = s->target->reserved_shared_bytes;
    return (s->target->shared_bytes + reserved) / (int)max_of(s->placement->blocks, 1) - reserved;
}

int warps_at(const Op *op) {
    const Op *role = enclosing(op, OP_ROLE);
    if (role) return role->at.warps;
    const Op *grid = enclosing(op, OP_GRID);
    return enclosing(op, OP_ASYNC) ? TASK_WARPS : grid && grid->at.warps ? grid->at.warps : 1;
}
