// Tells what the scheduler made of each kernel, against its source lines.
#include "heddle/explain.h"

#include "heddle/exchange.h"

#include <string.h>

typedef struct Explainer {
    Arena *arena;
    Text *out;
    const Target *target;
    Kernel *entry;
    const Decisions *decisions;
    bool assembled;
} Explainer;

static const char *name_of(const Op *op) {
    return op->at.text ? op->at.text : op_table[op->code].text;
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static const char *size_text(const Explainer *e, int64_t bytes) {
    if (bytes < 1024) return arena_printf(e->arena, "%lld bytes", (long long)bytes);
    return arena_printf(e->arena, bytes % 1024 ? "%.1f KiB" : "%.0f KiB", (double)bytes / 1024);
}

// ---- Roles and channels

static void print_role(const Explainer *e, const Op *role) {
    const Attributes *at = &role->at;
    text_printf(e->out, "      %-12s warp%s %d", name_of(role), plural(at->warps), at->first_warp);
    if (at->warps > 1) text_printf(e->out, "-%d", at->first_warp + at->warps - 1);
    if (at->pair) text_puts(e->out, " of a pair's first block");
    if (at->registers) text_printf(e->out, ", %d registers each thread", at->registers);
    if (at->bytes) text_printf(e->out, ", %s to exchange elements through", size_text(e, at->bytes));
    text_puts(e->out, "\n");
}

static bool touches(const Op *role, const Op *channel, bool writes) {
    EACH_OP_DEEP(op, role->regions[0]) {
        for (int i = 0; i < op->operands.count; i++) {
            if (operand(op, i)->type.kind != TYPE_VIEW || viewed_channel(operand(op, i)) != channel) continue;
            if (writes == (op->code == OP_COPY || op->code == OP_PUT || (op->code == OP_MULTIPLY && i == 2)))
                return true;
        }
    }
    return false;
}

// The names of the roles that write the channel, or of those that read it.
static const char *users_of(const Explainer *e, const Op *grid, const Op *channel, bool writes) {
    Text names = {.arena = e->arena};
    EACH_OP(role, grid->regions[0])
        if (role->code == OP_ROLE && touches(role, channel, writes))
            text_printf(&names, "%s%s", names.length ? " and " : "", name_of(role));
    return text_string(&names);
}

static void print_channel(const Explainer *e, const Op *grid, const Op *channel) {
    const Attributes *at = &channel->at;
    const char *writers = users_of(e, grid, channel, true), *readers = users_of(e, grid, channel, false);
    text_printf(e->out, "      %-12s %d slot%s of ", name_of(channel), at->slots, plural(at->slots));
    if (at->tensor_memory)
        text_printf(e->out, "%d columns of tensor memory", at->bytes / TENSOR_COLUMN_BYTES);
    else
        text_puts(e->out, size_text(e, at->bytes));
    if (*writers && *readers && strcmp(writers, readers) != 0)
        text_printf(e->out, ", from %s to %s", writers, readers);
    else
        text_puts(e->out, ", between barriers of its role");
    if (at->cluster > 1) text_printf(e->out, ", in %d blocks", at->cluster);
    text_puts(e->out, "\n");
}

static void print_declarations(const Explainer *e, const Op *grid, Opcode code, const char *heading) {
    EACH_OP(op, grid->regions[0]) {
        if (op->code != code) continue;
        if (heading) text_printf(e->out, "    %s\n", heading);
        heading = NULL;
        if (code == OP_ROLE) print_role(e, op);
        if (code == OP_CHANNEL) print_channel(e, grid, op);
        if (code == OP_MBARRIERS)
            text_printf(e->out, "      %-12s %d arrival%s a phase\n", name_of(op), op->at.arrivals,
                        plural(op->at.arrivals));
    }
}

// ---- What an op does, in words

static const char *describe_access(const Explainer *e, const Op *op) {
    static const char *const engines[] = {"", " in the background", " by TMA"};
    const char *verb = op->code == OP_COPY    ? "copies"
                       : op->code == OP_LOAD  ? "loads"
                       : op->at.adds          ? "adds to"
                       : op->code == OP_STORE ? "stores"
                                              : "updates";
    return arena_printf(e->arena, "%s %s%s%s", verb, tensor_name(e->entry, op),
                        has_table(op) ? " through a table" : engines[op->at.engine],
                        op->at.pair          ? " for the pair"
                        : op->at.cluster > 1 ? " to the cluster"
                                             : "");
}

static const char *describe(const Explainer *e, const Op *op) {
    if (op_is(op, READS | WRITES)) return describe_access(e, op);
    switch (op->code) {
    case OP_ISSUE: {
        const MatrixUnit *unit = product_unit(e->target, op);
        return arena_printf(e->arena, "multiplies with %s%s%s", scales_of(op, 0) ? "scaled " : "",
                            unit ? unit->name : "multiply-adds",
                            is_tile(operand(op, 0)) ? " from registers" : "");
    }
    case OP_MULTIPLY:
        return arena_printf(e->arena, "multiplies with %s%s%s into %s%s", scales_of(op, 0) ? "scaled " : "",
                            product_unit(e->target, op)->name,
                            in_tensor_memory(operand(op, 0)) ? " from tensor memory" : "",
                            name_of(viewed_channel(operand(op, 2))), op->at.pair ? " of both blocks" : "");
    case OP_SCALE:
        return arena_printf(e->arena, "scales %s in place", name_of(viewed_channel(operand(op, 0))));
    case OP_PUT: return arena_printf(e->arena, "writes to %s", name_of(viewed_channel(operand(op, 0))));
    case OP_GET: return arena_printf(e->arena, "reads from %s", name_of(viewed_channel(operand(op, 0))));
    default: return exchange_bytes(e->target, op).least ? "exchanges elements between warps" : NULL;
    }
}

static const char *describe_step(const Explainer *e, const Op *op) {
    switch (op->code) {
    case OP_MBARRIER_WAIT: return arena_printf(e->arena, "waits for %s", name_of(operand(op, 0)->op));
    case OP_ARRIVE:
        if (op->at.products)
            return arena_printf(e->arena, "has its products signal %s", name_of(operand(op, 0)->op));
        if (op->at.copies)
            return arena_printf(e->arena, "has its copies signal %s", name_of(operand(op, 0)->op));
        return arena_printf(e->arena, op->at.bytes ? "arms %s" : "signals %s", name_of(operand(op, 0)->op));
    case OP_FINISH:
    case OP_COPY_WAIT: {
        const char *what = op->code == OP_FINISH ? "products" : "copies";
        if (!op->at.pending) return arena_printf(e->arena, "waits for its %s", what);
        return arena_printf(e->arena, "waits for its %s but the last %d", what, op->at.pending);
    }
    case OP_SYNC: return "meets at a barrier";
    case OP_PROXY_FENCE: return "fences the async proxy";
    case OP_SWAP: return "swaps with the other wave group";
    case OP_TAKE_TURN: return "takes its ping-pong turn at the matrix unit";
    case OP_PASS_TURN: return "passes the ping-pong turn on";
    default: {
        const char *text = describe(e, op);
        return text ? text : op_is(op, ELEMENTWISE) && is_tile(result(op, 0)) ? "does vector work" : NULL;
    }
    }
}

// ---- Source lines

static void print_source_line(const Explainer *e, Loc loc) {
    const char *text = loc.source ? loc.source->text : "";
    for (int line = 1; line < loc.line && strchr(text, '\n'); line++) text = strchr(text, '\n') + 1;
    text += strspn(text, " \t");
    text_printf(e->out, "    %4d | %.*s\n", loc.line, (int)strcspn(text, "\r\n"), text);
}

static bool same_line(Loc a, Loc b) {
    return a.source == b.source && a.line == b.line;
}

static void print_line(const Explainer *e, const Op *grid, Loc loc) {
    print_source_line(e, loc);
    EACH_OP(role, grid->regions[0]) {
        Map said = {0};
        if (role->code != OP_ROLE) continue;
        EACH_OP_DEEP(op, role->regions[0]) {
            const char *text = same_line(op->loc, loc) ? describe(e, op) : NULL;
            if (!text || map_get_text(&said, text)) continue;
            if (!said.count) text_printf(e->out, "         :   %s", name_of(role));
            text_printf(e->out, "%s %s", said.count ? "," : "", text);
            map_put_text(e->arena, &said, text, (void *)text);
        }
        if (said.count) text_puts(e->out, "\n");
    }
}

static void print_lines(const Explainer *e, const Op *grid) {
    VEC(Loc) lines = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (!describe(e, op)) continue;
        bool known = false;
        VEC_EACH(line, &lines) known |= same_line(*line, op->loc);
        if (known) continue;
        VEC_PUSH(e->arena, &lines, op->loc);
        for (Loc *at = &lines.items[lines.count - 1]; at > lines.items && at[-1].line > at->line; at--) {
            at[0] = at[-1];
            at[-1] = op->loc;
        }
    }
    if (lines.count) text_puts(e->out, "    source\n");
    VEC_EACH(line, &lines) print_line(e, grid, *line);
}

// ---- The steady state

static bool is_pipelined_loop(const Op *loop) {
    if (loop->code != OP_FOR || !(op_effects(loop) & SYNCS)) return false;
    EACH_OP_DEEP(op, loop->regions[0])
        if (op->code == OP_FOR && (op_effects(op) & SYNCS)) return false;
    return true;
}

static void print_trip(const Explainer *e, const Op *role, const Op *loop) {
    const char *last = "";
    text_printf(e->out, "    in each trip of line %d, %s\n", loop->loc.line, name_of(role));
    EACH_OP_DEEP(op, loop->regions[0]) {
        const char *text = describe_step(e, op);
        if (!text || !strcmp(text, last)) continue;
        text_printf(e->out, "      %s%s\n", enclosing(op, OP_IF) == enclosing(loop, OP_IF) ? "" : "perhaps ",
                    text);
        last = text;
    }
}

static void print_grid(const Explainer *e, const Op *grid, Timelines *timelines) {
    text_printf(e->out, "\n  grid on line %d: %s schedule", grid->loc.line,
                schedule_name((Schedule)grid->at.schedule));
    if (grid->at.stages > 1) text_printf(e->out, ", %d stages", grid->at.stages);
    if (grid->at.dynamic) text_puts(e->out, ", dynamic order");
    text_printf(e->out, "\n    placement %s\n", grid->at.placement ? grid->at.placement : "as given");
    if (grid->at.number < e->decisions->count) decision_print(e->out, &e->decisions->items[grid->at.number]);
    print_declarations(e, grid, OP_ROLE, "roles");
    print_declarations(e, grid, OP_CHANNEL, "channels");
    print_declarations(e, grid, OP_MBARRIERS, "mbarriers, one for each slot");
    print_lines(e, grid);
    EACH_OP_DEEP(op, grid->regions[0])
        if (is_pipelined_loop(op) && enclosing(op, OP_ROLE)) print_trip(e, enclosing(op, OP_ROLE), op);
    Timeline timeline = timeline_of(e->arena, e->entry, e->target, grid);
    if (!timeline.bars.count) return;
    text_puts(e->out, "    timeline of one iteration; lengths are estimates\n");
    timeline_print(e->out, &timeline);
    VEC_PUSH(e->arena, timelines, timeline);
}

// ---- Entries

static void print_entry(const Explainer *e, const PlanEntry *entry, const Kernel *kernel) {
    const Op *launch = kernel->body->last->previous;
    text_printf(e->out, "\n  entry %s takes %s\n", entry->name,
                entry->conditions.count ? "launches in which" : "any launch");
    VEC_EACH(condition, &entry->conditions) text_printf(e->out, "      %s\n", *condition);
    text_printf(e->out, "    %d threads", entry->threads);
    if (launch->at.registers) text_printf(e->out, " that start with %d registers", launch->at.registers);
    text_printf(e->out, ", %s of %s shared", size_text(e, entry->shared_bytes),
                size_text(e, e->target->shared_bytes));
    if (launch->at.columns)
        text_printf(e->out, ", %d of %d columns of tensor memory", launch->at.columns,
                    e->target->tensor_columns);
    if (entry->cluster > 1) text_printf(e->out, ", clusters of %d", entry->cluster);
    text_puts(e->out, entry->cooperative ? ", cooperative\n" : entry->persistent ? ", persistent\n" : "\n");
}

// The other fast entries are summed up in a line for each product and each grid.
static void print_tiling(const Explainer *e, Kernel *source, const Decisions *decisions) {
    Ops dots = ops_with(source, source->body, OP_DOT);
    bool in_parts = decisions->count > ops_with(source, source->body, OP_GRID).count;
    VEC_EACH(dot, &dots) {
        Type a = operand(*dot, 0)->type;
        text_printf(e->out, "    line %d multiplies tiles of %d x %d x %d%s\n", (*dot)->loc.line, a.shape[0],
                    result(*dot, 0)->type.shape[1], a.shape[1],
                    in_parts ? ", with its sum cut into parts" : "");
    }
    VEC_EACH(decision, decisions)
        text_printf(e->out, "    placement %s\n",
                    placement_text(e->arena, &decision->trials.items[decision->chosen].attempt.made, NULL));
}

// Remarks belong to the explanation, so they leave the list of diagnostics. Returns whether there were any.
static bool print_kind(const Explainer *e, Context *cx, DiagKind kind, const char *heading) {
    Map said = {0};
    int kept = 0;
    VEC_EACH(diagnostic, &cx->diagnostics) {
        if (diagnostic->kind != kind) {
            cx->diagnostics.items[kept++] = *diagnostic;
            continue;
        }
        const char *text =
            arena_printf(e->arena, "    line %d: %s\n", diagnostic->loc.line, diagnostic->message);
        if (!said.count) text_printf(e->out, "\n  %s\n", heading);
        if (!map_get_text(&said, text)) text_puts(e->out, text);
        map_put_text(e->arena, &said, text, (void *)text);
    }
    cx->diagnostics.count = kept;
    return said.count;
}

static void print_remarks(const Explainer *e, Context *cx) {
    print_kind(e, cx, DIAG_ASIDE, "not needed");
    bool lost = print_kind(e, cx, DIAG_REMARK, "given up");
    if (!e->assembled)
        text_puts(e->out, "\n  the code was not assembled, so any spills are unknown\n");
    else if (!lost)
        text_puts(e->out, "\n  no fast path was given up\n");
}

void explain_kernel(Text *out, const Explained *kernel, Timelines *timelines) {
    const Entries *entries = kernel->entries;
    Explainer e = {out->arena,       out, kernel->target, entries->items[0], &entries->decisions[0],
                   kernel->assembled};
    text_printf(out, "%skernel %s on %s\n", out->length ? "\n" : "", kernel->name, kernel->target->name);
    print_entry(&e, &kernel->plan->entries.items[0], e.entry);
    EACH_OP_DEEP(op, e.entry->body)
        if (op->code == OP_GRID) print_grid(&e, op, timelines);
    order_print(out, e.entry);
    print_remarks(&e, kernel->cx);
    for (int i = 1; i < entries->count; i++) {
        print_entry(&e, &kernel->plan->entries.items[i], entries->items[i]);
        if (entries->decisions[i].count) print_tiling(&e, entries->sources[i], &entries->decisions[i]);
    }
}
