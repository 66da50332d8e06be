// Extends the global accesses that a survey saw to the whole launch.
#include "findings.h"

#include <math.h>

static double ratio(double part, double whole, double otherwise) {
    return whole ? part / whole : otherwise;
}

// What the traffic pass has not reached, the record speaks for, as data that no cache holds.
static void extend_usage(const Surveyor *surveyor, const Findings *found, int pc) {
    Survey *survey = surveyor->survey;
    int block = surveyor->flow->block_of[pc], outer = survey->graph->figures->last_mib != 0;
    const Usage *recorded = &found->record.usages[pc], *seen = &found->traffic.usages[pc];
    double scale = ratio(found->visits[block], found->traffic.visits[block], 0);
    double recorded_scale = ratio(found->visits[block], found->record.recorded_visits[block], 0);
    survey->shared_wavefronts += recorded_scale * recorded->wavefronts;
    survey->shared_conflicts += recorded_scale * recorded->conflicts;
    bool is_seen = seen->sectors > 0;
    if (!is_seen) seen = recorded, scale = recorded_scale;
    if (!seen->sectors) return;
    Traffic *traffic = &survey->traffic[pc];
    const Hull *hull = &surveyor->hulls[pc];
    *traffic = (Traffic){.bytes = scale * seen->bytes,
                         .sectors = scale * seen->sectors,
                         .first_sectors = scale * (is_seen ? seen->first_sectors : seen->sectors),
                         .operations = scale * seen->operations,
                         .lines = fmax((double)(hull->end - hull->begin) / LINE_BYTES, 1),
                         .region = seen->region,
                         .writes = seen->writes};
    traffic->l2_sectors = traffic->sectors * ratio(recorded->l2_sectors, recorded->sectors, 1);
    traffic->memory_sectors = traffic->sectors * ratio(seen->evicted[outer], seen->sampled, 0);
    traffic->last_sectors = outer ? traffic->sectors * ratio(seen->missed[0], seen->sampled, 1) : 0;
    for (int level = 0; level < 2; level++)
        traffic->late[level] = ratio(seen->late[min_of(level, outer)], seen->sampled,
                                     fmin(traffic->first_sectors / traffic->sectors, 1));
    double own = found->record.recorded_visits[block] * ratio(survey->weight, survey->recorded_weight, 1);
    traffic->crowd = survey->groups > 1 ? 1 : fmax(ratio(found->visits[block], own, 1), 1);
    // A poll's visits are mostly turns of its spin, which the record leaves out.
    if (surveyor->flow->actions[pc].kind == ACT_LOAD && surveyor->flow->code[pc].scope)
        traffic->crowd = fmin(traffic->crowd, found->plan.groups);
}

// What is extended from a part cannot pass its allocation's size. An update both reads and writes.
static double share_that_fits(const Surveyor *surveyor, const Findings *found, const int *accesses, int count,
                              const Traffic *traffic) {
    double extended = 0, seen = 0, size = (double)traffic->region->bytes / SECTOR_BYTES;
    bool updates = false;
    for (const int *pc = accesses; pc < accesses + count; pc++) {
        const Traffic *other = &surveyor->survey->traffic[*pc];
        if (other->region != traffic->region || other->writes != traffic->writes) continue;
        extended += other->first_sectors;
        seen += found->traffic.usages[*pc].first_sectors;
        updates |= other->operations > 0;
    }
    // An instruction that has seen more than that has reached other allocations too.
    size *= 1 + updates;
    return seen > ceil(size) + 1 ? 1 : fmin(ratio(size, extended, 1), 1);
}

// Memory loses time in turning from reads to writes and back, so only writes that meet reads cost more.
static void price_writes(Survey *survey, const int *accesses, int count) {
    double sectors[2] = {0};
    for (const int *pc = accesses; pc < accesses + count; pc++)
        sectors[survey->traffic[*pc].writes] += survey->traffic[*pc].memory_sectors;
    survey->write_cost =
        1 + (survey->graph->figures->write_cost - 1) * fmin(ratio(sectors[0], sectors[1], 1), 1);
}

void extend_traffic(Surveyor *surveyor, const Findings *found) {
    Survey *survey = surveyor->survey;
    const Figures *figures = survey->graph->figures;
    int count = surveyor->flow->kernel->code.count;
    VEC(int) accesses = {0};
    survey->traffic = NEW_ARRAY(surveyor->arena, Traffic, count);
    for (int pc = 0; pc < count; pc++) {
        extend_usage(surveyor, found, pc);
        if (survey->traffic[pc].sectors) VEC_PUSH(surveyor->arena, &accesses, pc);
    }
    double *shares = NEW_ARRAY(surveyor->arena, double, count);
    VEC_EACH(pc, &accesses) {
        shares[*pc] = share_that_fits(surveyor, found, accesses.items, accesses.count, &survey->traffic[*pc]);
        survey->unique_bytes += shares[*pc] * survey->traffic[*pc].first_sectors * SECTOR_BYTES;
    }
    // If the data outgrows the cache, what was new in the sample is fetched again in the rest.
    bool fits = survey->unique_bytes <= fmax(figures->l2_mib, figures->last_mib) * MIB;
    survey->is_warm = fits && figures->warm;
    VEC_EACH(pc, &accesses) {
        Traffic *traffic = &survey->traffic[*pc];
        double share = survey->is_warm ? 0 : fits || !found->traffic.usages[*pc].sectors ? shares[*pc] : 1;
        traffic->memory_sectors = traffic->memory_sectors * !survey->is_warm + share * traffic->first_sectors;
        traffic->late[1] *= share;
        if (!figures->last_mib) traffic->late[0] = traffic->late[1];
        if (figures->last_mib) traffic->last_sectors = fmax(traffic->last_sectors, traffic->memory_sectors);
    }
    price_writes(survey, accesses.items, accesses.count);
}
