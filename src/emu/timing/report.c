// Writes an estimate as a line of HEDDLE_EMU_STATS.
#include "estimate.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_WAITS = 16, DIGITS = 12 };

// The waits of one source line for one reason, and the instruction that has most of them.
typedef struct Wait {
    double cycles, most;
    Reason reason;
    const Inst *inst;
} Wait;

static int longest_first(const void *a, const void *b) {
    const Wait *x = *(Wait *const *)a, *y = *(Wait *const *)b;
    if (x->cycles != y->cycles) return x->cycles < y->cycles ? 1 : -1;
    return x->inst != y->inst ? x->inst < y->inst ? -1 : 1 : (int)x->reason - (int)y->reason;
}

// A name from a module need not be UTF-8.
static json_t *text_or_nothing(const char *text) {
    json_t *string = json_string(text);
    return string ? string : json_string("");
}

static json_t *list_waits(Arena *arena, const Estimate *estimate) {
    const Kernel *kernel = estimate->survey->graph->flow.kernel;
    VEC(Wait *) waits = {0};
    Map places = {0};
    for (int pc = 0; pc < kernel->code.count; pc++) {
        const Inst *inst = &kernel->code.items[pc];
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            double cycles = estimate->outcome.waits[pc][reason];
            if (!cycles) continue;
            const char *key = inst->origin ? arena_printf(arena, "%d %s", reason, inst->origin)
                                           : arena_printf(arena, "%d,%d", reason, inst->line);
            Wait *wait = map_get_text(&places, key);
            if (!wait) {
                map_put_text(arena, &places, key, wait = NEW(arena, Wait));
                VEC_PUSH(arena, &waits, wait);
            }
            if (cycles > wait->most) *wait = (Wait){wait->cycles, cycles, reason, inst};
            wait->cycles += cycles;
        }
    }
    if (waits.count) qsort((void *)waits.items, (size_t)waits.count, sizeof *waits.items, longest_first);
    json_t *list = json_array();
    for (int i = 0; i < waits.count && i < MOST_WAITS; i++) {
        const Wait *wait = waits.items[i];
        json_array_append_new(list, json_pack("{sf ss so si so}", "share",
                                              wait->cycles / estimate->outcome.warp_cycles, "reason",
                                              reason_names[wait->reason], "origin",
                                              text_or_nothing(wait->inst->origin), "line", wait->inst->line,
                                              "instruction", text_or_nothing(wait->inst->text)));
    }
    return list;
}

static json_t *count(double value) {
    return value < 0x1p62 ? json_integer(llround(value)) : json_real(value);
}

void append_estimate(Arena *arena, const Estimate *estimate, const char *path) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    const Assembly *assembly = &survey->graph->assembly;
    double blocks = (double)survey->clusters * survey->cluster_blocks;
    json_t *loads = json_object();
    for (int load = 0; load < LOAD_COUNT; load++)
        json_object_set_new(loads, load_names[load], json_real(estimate->loads[load]));
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"entry", text_or_nothing(survey->graph->flow.kernel->name)},
        {"blocks", count(blocks)},
        {"threads", count(survey->block_threads)},
        {"instructions", count(survey->instructions)},
        {"matrix_flops", count(survey->flops)},
        {"global_bytes", count(estimate->asked_bytes)},
        {"global_sectors", count(estimate->sectors)},
        {"shared_wavefronts", count(survey->shared_wavefronts)},
        {"shared_conflicts", count(survey->shared_conflicts)},
        {"gpu", json_string(figures->name)},
        {"units", count(figures->units)},
        {"cycles", count(ceil(estimate->cycles))},
        {"clock_hz", count(estimate->clock_hz)},
        {"launch_seconds", json_real(figures->launch_ns * 1e-9)},
        {"seconds", json_real(seconds_of(estimate))},
        {"flops", count(survey->flops)},
        {"bytes", count(survey->unique_bytes)},
        {"memory_bytes", count(estimate->memory_bytes)},
        {"floor_seconds", json_real(fmax(estimate->matrix_floor_seconds, estimate->memory_floor_seconds))},
        {"matrix_floor_seconds", json_real(estimate->matrix_floor_seconds)},
        {"memory_floor_seconds", json_real(estimate->memory_floor_seconds)},
        {"limit", json_string(estimate->limit)},
        {"loads", loads},
        {"busy_units", json_real(survey->busy_units)},
        {"resident_blocks", count(survey->room)},
        {"waves", json_real(blocks / (survey->room * figures->units))},
        {"bytes_in_flight", count(estimate->bytes_in_flight)},
        {"registers", count(estimate->registers)},
        {"spill_bytes", count(assembly->stored_bytes)},
        {"assembled", json_boolean(assembly->registers)},
        {"sampled", json_boolean(survey->is_sampled)},
        {"waits", list_waits(arena, estimate)},
        {"error", figures->error.rows ? json_pack("{sf sf si}", "median", figures->error.median, "p90",
                                                  figures->error.p90, "rows", figures->error.rows)
                                      : json_null()},
    };
    json_t *line = json_object();
    for (int i = 0; i < COUNT_OF(fields); i++) json_object_set_new(line, fields[i].name, fields[i].value);
    FILE *file = fopen(path, "a");
    bool failed = !file || json_dumpf(line, file, JSON_REAL_PRECISION(DIGITS)) || fputc('\n', file) == EOF;
    if ((file && fclose(file)) || failed) fprintf(stderr, "heddle-emu: cannot append to '%s': %m\n", path);
    json_decref(line);
}
