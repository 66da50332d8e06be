// What an entry uses of the machine: bytes of arguments, registers, and memory for spills.
#include "lower.h"

enum { MAX_ARGUMENT_BYTES = 32764 }; // NVIDIA's limit [PTX 11.2.1], applied to every target

// ---- Arguments

static int end_of_argument(const Argument *given, int end_of_last) {
    if (given->kind == ARGUMENT_MAP) return (int)round_up(end_of_last, MAP_ALIGNMENT) + MAP_BYTES;
    int bytes = element_bytes(given->kind == ARGUMENT_POINTER ? U64 : given->element);
    return (int)round_up(end_of_last, bytes) + bytes;
}

int argument_bytes(const Kernel *entry) {
    Arguments all = entry_arguments(entry);
    int bytes = 0;
    VEC_EACH(given, &all) bytes = end_of_argument(given, bytes);
    return bytes;
}

bool arguments_fit(Context *cx, const Kernel *entry) {
    Arguments all = entry_arguments(entry);
    int bytes = 0;
    VEC_EACH(given, &all) {
        bytes = end_of_argument(given, bytes);
        if (bytes <= MAX_ARGUMENT_BYTES) continue;
        const Param *param = &entry->params.items[given->param];
        diag_error(cx, param->loc.source ? param->loc : entry->loc,
                   "the kernel's arguments pass the limit of %d bytes at '%s'; put scalars, or tensors of "
                   "one shape, together in a tensor",
                   MAX_ARGUMENT_BYTES, param->name);
        return false;
    }
    return true;
}

// ---- Registers

// Finds a loop that holds a product. A grid's ranges do not count, since a spill there is paid once for each
// tile.
static const Op *loop_of_products(const Kernel *entry) {
    EACH_OP_DEEP(op, entry->body) {
        const Op *loop = op->code == OP_ISSUE || op->code == OP_DOT || op->code == OP_MULTIPLY
                             ? enclosing(op, OP_FOR)
                             : NULL;
        if (loop && !loop->at.parallel) return loop;
    }
    return NULL;
}

void report_spills(Context *cx, const Target *target, Kernel *const *entries, int entry_count,
                   const Usage *usage) {
    for (int i = 0; i < entry_count; i++) {
        if (!usage[i].spill_bytes) continue;
        const Op *loop = loop_of_products(entries[i]);
        (loop && !entries[i]->is_extra ? diag_warning : diag_remark)(
            cx, loop ? loop->loc : entries[i]->loc,
            "%s runs out of registers on %s and spills %d bytes of each "
            "thread; narrower tiles or more warps would avoid that",
            entries[i]->name, target->name, usage[i].spill_bytes);
    }
}
