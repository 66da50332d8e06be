// Draws the progress line, once a run has lasted long enough to need one.
#include "progress.h"

#include <unistd.h>

enum { QUIET_MS = 1000, REDRAW_MS = 200, BAR_WIDTH = 30 };

static void draw(void *state, int64_t done, int64_t total) {
    Meter *meter = state;
    if (clock_ms() < meter->next_ms) return;
    meter->next_ms = clock_ms() + REDRAW_MS;
    meter->drawn = true;
    double part = total ? (double)done / (double)total : 0;
    fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K", meter->label, BAR_WIDTH, (int)(part * BAR_WIDTH),
            "##############################", 100 * part);
}

Progress meter_start(Meter *meter, const char *label) {
    *meter = (Meter){.label = label, .next_ms = clock_ms() + QUIET_MS};
    return (Progress){isatty(STDERR_FILENO) ? draw : NULL, meter};
}

void meter_stop(Meter *meter) {
    if (meter->drawn) fputs("\r\033[K", stderr);
}
