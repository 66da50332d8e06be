// The state that passes share.
#include "heddle/pass.h"

bool set_add(Scheduler *s, Map *set, const void *member) {
    if (set_has(set, member)) return false;
    map_put_pointer(scratch(s), set, member, (void *)member);
    return true;
}

bool step_down(Scheduler *s, const Op *grid, const char *why) {
    Limits *limits = s->limits;
    if (grid->at.schedule == SCHEDULE_STATIC && limits->frugal) return false;
    if (grid->at.schedule == SCHEDULE_STATIC) {
        limits->frugal = true;
    } else {
        limits->schedule = (Schedule)(grid->at.schedule - 1);
        limits->stages = 0;
        limits->why = why;
    }
    return s->restart = true;
}

int warps_at(const Op *op) {
    const Op *role = enclosing(op, OP_ROLE);
    if (role) return role->at.warps;
    return enclosing(op, OP_ASYNC) ? TASK_WARPS : (int)max_of(enclosing(op, OP_GRID)->at.warps, 1);
}
