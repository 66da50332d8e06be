// Writes a replay in the Trace Event Format, which Perfetto opens. Each unit is a process, and each of its
// warps a thread that shows what it waits for. Its matrix unit and its bulk copies have tracks of their own.
#include "replay.h"

#include <jansson.h>
#include <string.h>

enum { MOST_SPANS = 200000, DIGITS = 10 };

struct Timeline {
    Arena *arena;
    const char *path;
    FILE *file;
    double cycle_microseconds;
    int events;
    Map tracks;
};

static void write_event(Timeline *timeline, json_t *event) {
    if (!event) return;
    fputs(timeline->events++ ? ",\n" : "\n", timeline->file);
    json_dumpf(event, timeline->file, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    json_decref(event);
}

Timeline *open_timeline(Arena *arena, const char *path, const Kernel *kernel, double clock_hz) {
    const char *mark = strstr(path, "%s");
    if (mark) path = arena_printf(arena, "%.*s%s%s", (int)(mark - path), path, kernel->name, mark + 2);
    Timeline *timeline = NEW(arena, Timeline);
    *timeline = (Timeline){arena, path, fopen(path, "w"), .cycle_microseconds = 1e6 / clock_hz};
    if (!timeline->file) {
        fprintf(stderr, "heddle-emu: cannot write '%s': %m\n", path);
        return NULL;
    }
    fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", timeline->file);
    return timeline;
}

// Perfetto gives the number 0 a meaning of its own, to processes and threads alike.
static int thread_of(Timeline *timeline, int unit, int track) {
    enum { TRACKS = 1000 };
    int thread = (1 + unit) * TRACKS + track - TRACK_MATRIX;
    if (map_get(&timeline->tracks, &thread, sizeof thread)) return thread;
    map_put(timeline->arena, &timeline->tracks, &thread, sizeof thread, timeline);
    const char *name = track == TRACK_MATRIX   ? "matrix unit"
                       : track == TRACK_COPIES ? "bulk copies"
                                               : arena_printf(timeline->arena, "warp %d", track);
    write_event(timeline,
                json_pack("{ss ss si s{ss}}", "ph", "M", "name", "process_name", "pid", 1 + unit, "args",
                          "name", arena_printf(timeline->arena, "unit %d, estimated", unit)));
    write_event(timeline, json_pack("{ss ss si si s{ss}}", "ph", "M", "name", "thread_name", "pid", 1 + unit,
                                    "tid", thread, "args", "name", name));
    return thread;
}

static json_t *new_event(Timeline *timeline, const char *phase, int unit, int track, const char *name,
                         double time) {
    return json_pack("{ss ss si si sf}", "ph", phase, "name", name, "pid", 1 + unit, "tid",
                     thread_of(timeline, unit, track), "ts", time * timeline->cycle_microseconds);
}

// Copies overlap each other, which only asynchronous events may.
void add_span(Timeline *timeline, int unit, int track, const char *name, const Inst *inst, double begin,
              double end) {
    if (timeline->events >= MOST_SPANS || end <= begin) return;
    json_t *event = new_event(timeline, track == TRACK_COPIES ? "b" : "X", unit, track, name, begin);
    if (inst)
        json_object_set_new(
            event, "args",
            json_pack("{ss* ss* si}", "source", inst->origin, "instruction", inst->text, "line", inst->line));
    if (track != TRACK_COPIES) {
        json_object_set_new(event, "dur",
                            json_real((end - begin) * timeline->cycle_microseconds * (1 - 1e-6)));
        write_event(timeline, event);
        return;
    }
    json_t *ends[] = {event, new_event(timeline, "e", unit, track, name, end)};
    int id = timeline->events;
    for (int i = 0; i < COUNT_OF(ends); i++) {
        json_object_update_new(ends[i], json_pack("{ss s{si}}", "cat", "copy", "id2", "local", id));
        write_event(timeline, ends[i]);
    }
}

bool close_timeline(Timeline *timeline) {
    fputs("\n]}\n", timeline->file);
    bool failed = ferror(timeline->file);
    if (!fclose(timeline->file) && !failed) return true;
    fprintf(stderr, "heddle-emu: cannot write '%s': %m\n", timeline->path);
    return false;
}
