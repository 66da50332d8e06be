// What the parts of `heddle explain` share: a timeline of one iteration of a grid.
#ifndef HEDDLE_CLI_EXPLAIN_H
#define HEDDLE_CLI_EXPLAIN_H

#include "heddle/search.h"

typedef VEC(Timeline) Timelines;

void decision_print(Text *out, const Decision *decision);
void timeline_print(Text *out, const Timeline *timeline);
void timelines_draw(Text *out, const Timelines *timelines); // as SVG

#endif
