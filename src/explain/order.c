// Draws which grid waits for which, and names those whose producers it starts.
#include "heddle/explain.h"

static bool is_wait(const Op *op) {
    return (op->code == OP_GRID_WAIT && op->operands.count < 2 && op->at.text) ||
           (op->code == OP_TILE_WAIT && op->at.text);
}

// `grid` is NULL for the code between grids.
static void print_row(Text *out, const Ops *grids, const Op *grid, const char *title, const Ops *waits) {
    Text notes = {.arena = out->arena};
    Map said = {0};
    text_printf(out, "    %-16s", title);
    VEC_EACH(other, grids) {
        char mark = '.';
        VEC_EACH(wait, waits)
            if ((*wait)->at.number == (*other)->at.number + 1 && mark != '#')
                mark = (*wait)->code == OP_TILE_WAIT ? '+' : '#';
        text_printf(out, "%3c", mark);
    }
    VEC_EACH(wait, waits) {
        const Op *role = enclosing(*wait, OP_ROLE);
        const char *note = arena_printf(
            out->arena, "%s for %s%s", role && role->at.text ? role->at.text : "block",
            (*wait)->at.number ? "" : "the scalar loads of ", (*wait)->at.text ? (*wait)->at.text : "tiles");
        if (!map_get_text(&said, note)) text_printf(&notes, "%s%s", said.count ? ", " : "   ", note);
        map_put_text(out->arena, &said, note, (void *)note);
    }
    const char *lead = said.count ? "; head start for " : "   head start for ";
    if (grid) {
        EACH_OP_DEEP(op, grid->regions[0]) {
            if (op->code != OP_HEAD_START) continue;
            text_printf(&notes, "%s%d", lead, op->at.number);
            lead = ", ";
        }
    }
    text_printf(out, "%s\n", text_string(&notes));
}

void order_print(Text *out, const Kernel *entry) {
    Ops grids = {0};
    EACH_OP_DEEP(op, entry->body)
        if (op->code == OP_GRID) VEC_PUSH(out->arena, &grids, op);
    if (grids.count < 2 && !entry->body->last->previous->at.cooperative) return;
    text_printf(out, "\n  each row waits for all of a grid (#), or for the tiles that it needs (+)\n%20s",
                "");
    for (int i = 0; i < grids.count; i++) text_printf(out, "%3d", i + 1);
    text_puts(out, "\n");
    int number = 0;
    EACH_OP_DEEP(op, entry->body) {
        Ops waits = {0};
        if (is_wait(op) && !enclosing(op, OP_GRID)) {
            VEC_PUSH(out->arena, &waits, op);
            print_row(out, &grids, NULL, arena_printf(out->arena, "    line %d", op->loc.line), &waits);
        }
        if (op->code != OP_GRID) continue;
        EACH_OP_DEEP(inner, op->regions[0])
            if (is_wait(inner)) VEC_PUSH(out->arena, &waits, inner);
        print_row(out, &grids, op, arena_printf(out->arena, "%3d line %d", ++number, op->loc.line), &waits);
    }
}
