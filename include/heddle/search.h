// The search for a grid's placement. It builds each candidate on a copy of the grid, and ranks what was
// built.
#ifndef HEDDLE_SEARCH_H
#define HEDDLE_SEARCH_H

#include "heddle/costs.h"

typedef struct Trial {
    Attempt attempt;
    Forecast forecast; // zeroed if the passes gave up before the end
    bool refused;      // the passes reported an error, which no other placement can cure
} Trial;

// All that was tried for one grid.
typedef struct Decision {
    Loc loc;
    VEC(Trial) trials;
    int chosen;
} Decision;

typedef struct Search {
    Context *cx;
    const Target *target;
    Trial (*build)(void *builder, Placement asked);
    void *builder;
    Placement fixed; // choices of the command line and of other grids; dropped only if nothing else fits
    int most_warps;  // of a consumer, or 0
    int budget;      // how many trials may follow the first one that fits
} Search;

void search_placements(const Search *search, Decision *decision);

// Sets `next` to a more modest placement that may cure the attempt's miss. Returns false if there is none.
bool retreat(const Target *target, const Attempt *attempt, Placement *next);
void report_failure(Context *cx, Loc grid, const Attempt *attempt); // when no placement is left to try
void report_retreat(Context *cx, Loc grid, const Attempt *attempt, const Placement *next);
// Remarks on each placement that would have been better than the chosen one, had it fitted.
void report_losses(Context *cx, const Target *target, const Decision *decision);

#endif
