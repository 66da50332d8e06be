// The passes that cut tiles. Each says in its file what it needs and leaves.
#ifndef HEDDLE_TILE_H
#define HEDDLE_TILE_H

#include "heddle/analysis.h"

void cut_strips(Scheduler *s, Op *grid);
void orient_products(Scheduler *s, Op *grid);
void split_products(Scheduler *s, Op *grid);
void halve_rows(Scheduler *s, Op *grid);
void jam_iterations(Scheduler *s, Op *grid);

#endif
