// Draws timelines: a track for each role and engine, a bar for each step, and an arrow for each mbarrier
// phase that ends a wait.
#include "heddle/explain.h"

#include <string.h>

enum { WIDTH = 960, MARGIN = 16, NAMES = 104, TITLE = 40, TRACK = 40, BAR = 24, LEGEND = 56, LETTER = 7 };

static const struct {
    const char *name, *colours[2]; // in even and odd trips
} kinds[BAR_KINDS] = {
    [BAR_WAIT] = {"waits", {"#e9ecef", "#e9ecef"}},
    [BAR_COPY] = {"copies", {"#74c0fc", "#a5d8ff"}},
    [BAR_PRODUCT] = {"multiplies", {"#ffa94d", "#ffd8a8"}},
    [BAR_WORK] = {"other work", {"#69db7c", "#b2f2bb"}},
};

static const struct {
    const char *name, *colour;
} signals[2] = {{"slot full", "#1864ab"}, {"slot empty", "#c92a2a"}};

static void put_escaped(Text *out, const char *text) {
    for (; *text; text++) {
        if (strchr("&<>\"", *text))
            text_printf(out, "&#%d;", *text);
        else
            text_append(out, text, 1);
    }
}

static void draw_text(Text *out, double x, int y, const char *style, const char *text) {
    text_printf(out, "<text x=\"%.1f\" y=\"%d\"%s>", x, y, style);
    put_escaped(out, text);
    text_puts(out, "</text>\n");
}

static double x_of(const Timeline *timeline, double time) {
    return MARGIN + NAMES + time / timeline->end * (WIDTH - 2 * MARGIN - NAMES);
}

static void draw_bar(Text *out, const Timeline *timeline, const Bar *bar, int top) {
    double x = x_of(timeline, bar->start), width = x_of(timeline, bar->end) - x;
    const char *label = bar->label ? bar->label : "";
    int y = top + bar->track * TRACK;
    text_printf(out,
                "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"%s><title>line %d %s ", x,
                y, width < 2 ? 2 : width, BAR, kinds[bar->kind].colours[bar->trip & 1],
                width > 6 ? " stroke=\"#fff\"" : "", bar->op->loc.line, kinds[bar->kind].name);
    put_escaped(out, label);
    text_puts(out, "</title></rect>\n");
    if (*label && (double)strlen(label) * LETTER <= width)
        draw_text(out, x + width / 2, y + 16, " text-anchor=\"middle\" font-size=\"11\"", label);
}

static void draw_arrow(Text *out, double x1, int y1, double x2, int y2, bool frees) {
    text_printf(out, "<path d=\"M%.1f %dL%.1f %d\" stroke=\"%s\" marker-end=\"url(#head%d)\"/>\n", x1, y1, x2,
                y2, signals[frees].colour, frees);
}

static int draw_timeline(Text *out, const Timeline *timeline, int top) {
    draw_text(out, MARGIN, top + 24, " font-weight=\"bold\" font-size=\"14\"", timeline->title);
    top += TITLE;
    for (int track = 0; track < timeline->tracks.count; track++)
        draw_text(out, MARGIN, top + track * TRACK + 16, "", timeline->tracks.items[track]);
    for (BarKind kind = 0; kind < BAR_KINDS; kind++)
        VEC_EACH(bar, &timeline->bars)
            if (bar->kind == kind) draw_bar(out, timeline, bar, top);
    VEC_EACH(signal, &timeline->signals) {
        bool down = signal->to > signal->from;
        double x = x_of(timeline, signal->time);
        draw_arrow(out, x, top + signal->from * TRACK + (down ? BAR : 0), x,
                   top + signal->to * TRACK + (down ? 0 : BAR), signal->frees);
    }
    return top + timeline->tracks.count * TRACK;
}

static void draw_legend(Text *out, int top) {
    int x = MARGIN + NAMES;
    for (BarKind kind = 0; kind < BAR_KINDS; kind++, x += 110) {
        text_printf(out, "<rect x=\"%d\" y=\"%d\" width=\"18\" height=\"12\" fill=\"%s\"/>\n", x, top + 2,
                    kinds[kind].colours[0]);
        draw_text(out, x + 24, top + 12, "", kinds[kind].name);
    }
    for (int frees = 0; frees < 2; frees++, x += 110) {
        draw_arrow(out, x, top + 8, x + 18, top + 8, frees);
        draw_text(out, x + 24, top + 12, "", signals[frees].name);
    }
    draw_text(out, MARGIN + NAMES, top + 36, " fill=\"#666\"",
              "One iteration, with a few trips of each loop in alternating shades. Lengths are estimates, "
              "not timings.");
}

void timelines_draw(Text *out, const Timelines *timelines) {
    Text body = {.arena = out->arena};
    int top = 0;
    VEC_EACH(timeline, timelines) top = draw_timeline(&body, timeline, top);
    draw_legend(&body, top);
    text_printf(out,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
                "font-family=\"sans-serif\" font-size=\"12\">\n<defs>\n",
                WIDTH, top + LEGEND, WIDTH, top + LEGEND);
    for (int frees = 0; frees < 2; frees++)
        text_printf(out,
                    "<marker id=\"head%d\" markerWidth=\"6\" markerHeight=\"6\" refX=\"6\" refY=\"3\" "
                    "orient=\"auto\">"
                    "<path d=\"M0 0L6 3L0 6z\" fill=\"%s\"/></marker>\n",
                    frees, signals[frees].colour);
    text_printf(out, "</defs>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n",
                text_string(&body));
}
