// Prints a timeline as rows of letters.
#include "heddle/explain.h"

#include <string.h>

enum { COLUMNS = 88 };

void timeline_print(Text *out, const Timeline *timeline) {
    static const char marks[BAR_KINDS][3] = {"..", "cC", "mM", "vV"}; // in even and odd trips
    for (int track = 0; track < timeline->tracks.count; track++) {
        char row[COLUMNS + 1] = {0};
        memset(row, ' ', COLUMNS);
        int length = 0;
        for (BarKind kind = 0; kind < BAR_KINDS; kind++) {
            VEC_EACH(bar, &timeline->bars) {
                if (bar->track != track || bar->kind != kind) continue;
                int first = (int)min_of((int64_t)(bar->start / timeline->end * COLUMNS), COLUMNS - 1);
                int end = (int)max_of((int64_t)(bar->end / timeline->end * COLUMNS), first + 1);
                memset(row + first, marks[kind][bar->trip & 1], (size_t)(end - first));
                length = (int)max_of(length, end);
            }
        }
        text_printf(out, "      %-12s |%.*s\n", timeline->tracks.items[track], length, row);
    }
    text_puts(out, "      c copies, m multiplies, v other work, . waits; capitals mark every other trip\n");
}
