// Reports the placement that the search chose for a grid, the runners-up, and the bottleneck.
#include "heddle/explain.h"

#include <string.h>

enum { RUNNERS_UP = 4 };

static void print_bound(Text *out, const Forecast *forecast) {
    static const double nearly_always = 0.8;
    Pipe busiest = 0;
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        if (forecast->load[pipe] > forecast->load[busiest]) busiest = pipe;
    text_puts(out, "    bound by ");
    if (forecast->cycles > forecast->unspilled_cycles)
        text_printf(out, "spills, since a thread needs about %d registers and has %d; then by ",
                    forecast->registers, forecast->room);
    else if (forecast->load[busiest] < nearly_always)
        text_puts(out, "waiting; then by ");
    text_printf(out, "%s, busy an estimated %.0f%% of the time", pipe_name(busiest),
                100 * forecast->load[busiest]);
    text_printf(out, ", with %d block%s on an SM\n", forecast->resident, forecast->resident == 1 ? "" : "s");
}

// Placements that fit come first, and among them the fastest.
static bool ranks_before(const Trial *a, const Trial *b) {
    if (!a->attempt.miss != !b->attempt.miss) return !a->attempt.miss;
    return !a->attempt.miss && a->forecast.cycles < b->forecast.cycles;
}

static void print_runners_up(Text *out, const Decision *decision) {
    const Trial *chosen = &decision->trials.items[decision->chosen];
    Map shown = {0};
    while (shown.count < RUNNERS_UP) {
        const Trial *best = NULL;
        const char *change = NULL;
        VEC_EACH(trial, &decision->trials) {
            const char *text = placement_text(out->arena, &trial->attempt.made, &chosen->attempt.made);
            if (!*text || trial->refused || map_get_text(&shown, text) ||
                (best && !ranks_before(trial, best)))
                continue;
            best = trial;
            change = text;
        }
        if (!best) return;
        if (!shown.count)
            text_printf(out, "    runners-up, of %d placements tried\n", decision->trials.count);
        map_put_text(out->arena, &shown, change, (void *)change);
        if (best->attempt.miss)
            text_printf(out, "      %s: ruled out, since %s\n", change, best->attempt.why);
        else
            text_printf(out, "      %s: an estimated %.2f times as long\n", change,
                        best->forecast.cycles / chosen->forecast.cycles);
    }
}

void decision_print(Text *out, const Decision *decision) {
    const Trial *chosen = &decision->trials.items[decision->chosen];
    const char *hinted = placement_text(out->arena, &chosen->attempt.hinted, NULL);
    if (*hinted) text_printf(out, "    hinted %s\n", hinted);
    if (chosen->forecast.cycles > 0) print_bound(out, &chosen->forecast);
    print_runners_up(out, decision);
}
