// Reports the spills that an assembler found.
#include "heddle/assemble.h"

#include <inttypes.h>

// A grid's ranges are loops too, but a spill there is paid once for each tile.
static const Op *loop_of_products(const Kernel *entry) {
    EACH_OP_DEEP(op, entry->body) {
        const Op *loop = op->code == OP_ISSUE || op->code == OP_DOT || op->code == OP_MULTIPLY
                             ? enclosing(op, OP_FOR)
                             : NULL;
        if (loop && !loop->at.parallel) return loop;
    }
    return NULL;
}

void report_spills(Context *cx, const Kernel *entry, const Target *target, int64_t bytes) {
    const Op *loop = loop_of_products(entry);
    if (!bytes) return;
    (loop ? diag_warning
          : diag_remark)(cx, loop ? loop->loc : entry->loc,
                         "%s runs out of registers on %s and spills %" PRId64
                         " bytes of each thread; narrower tiles or more warps would avoid that",
                         entry->name, target->name, bytes);
}
