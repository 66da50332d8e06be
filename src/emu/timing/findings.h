// What the passes of a survey have found, and the steps that make sense of it.
#ifndef HEDDLE_EMU_FINDINGS_H
#define HEDDLE_EMU_FINDINGS_H

#include "pass.h"

// Who does what: the clusters, handed to the groups of units as their places fall free.
typedef struct Plan {
    int count, groups, places;
    double *weights;    // [planned cluster]
    int64_t *stand_ins; // the counted cluster that each is taken to be like
    int *group_of;
    double *loads; // [group]
    int busiest;
} Plan;

typedef struct Findings {
    Pass traffic, count, record;
    Plan plan;
    bool is_whole;
    double *visits; // [block]: of the whole launch
} Findings;

// ---- plan.c

Plan new_plan(const Surveyor *surveyor);
int64_t golden_step(int count);                                // from one cluster that is counted to the next
void copy_nearest_counted(Plan *plan, const bool *is_counted); // to the others
void deal_clusters(Arena *arena, Plan *plan);                  // by their weights
double busiest_share(const Plan *plan);                        // of all the weight
void find_activity(Survey *survey, const Plan *plan, bool is_even);

// ---- traffic.c

void extend_traffic(Surveyor *surveyor, const Findings *found);

#endif
