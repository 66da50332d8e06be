// `heddle run`: runs a kernel on the user's data, and writes its outputs as .npy files.
#include "device.h"
#include "progress.h"

#include "heddle/data.h"
#include "heddle/system.h"

#include <string.h>

bool run_reference(Build *build, const Kernel *kernel, const Inputs *inputs, ReferenceRun *run) {
    RunArgument *arguments = NEW_ARRAY(&build->cx.arena, RunArgument, kernel->params.count);
    for (int i = 0; i < inputs->count; i++) {
        const HostTensor *tensor = &inputs->tensors[i];
        arguments[i] = (RunArgument){.bits = inputs->arguments[i].bits,
                                     .data = tensor->data,
                                     .stored = tensor->stored,
                                     .is_blank = is_blank(inputs, i)};
        memcpy(arguments[i].strides, inputs->arguments[i].strides, sizeof arguments[i].strides);
    }
    Meter meter;
    run->progress = meter_start(&meter, run->variation ? "finding the bounds" : "interpreting");
    bool finished = reference_run(&build->cx, kernel, arguments, run);
    meter_stop(&meter);
    fflush(stdout);
    return finished;
}

static bool run_on_reference(Build *build, Inputs *inputs) {
    build_narrow(build, build->options->targets.items[0]);
    if (!build_load(build) || !build_elaborate(build)) return false;
    const Unit *unit = build_unit(build, 0, 0);
    const Plan *plan = plan_make(unit->kernel, unit->target, NULL, 0);
    return plan && inputs_bind(build, plan, false, inputs) && build_report(build) &&
           run_reference(build, unit->kernel, inputs, &(ReferenceRun){.out = stdout});
}

static bool run_on_device(Build *build, Inputs *inputs) {
    Device device;
    if (!device_open(build, build->options->on, &device)) return false;
    Job *job = job_create(build, &device, false, inputs);
    if (job && build->options->on == ON_ANY)
        fprintf(stderr, "heddle: running %s on %s (%s)\n", job_entry(job), device.name, device.target->name);
    bool finished = job && job_run(job, inputs);
    job_free(job);
    return finished;
}

static Text as_npy(Arena *arena, const Param *param, const HostTensor *tensor) {
    Element saved = npy_has_type(element_name(param->element)) ? param->element : F32;
    Array array = {.type = element_name(saved), element_bytes(saved), param->rank, .data = tensor->data};
    memcpy(array.shape, tensor->shape, sizeof tensor->shape);
    if (saved != param->element) {
        float *widened = NEW_ARRAY(arena, float, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++)
            widened[i] = (float)bits_to_double(param->element, element_at(tensor->data, param->element, i));
        array.data = widened;
    }
    Text text = {.arena = arena};
    npy_print(&text, &array);
    return text;
}

bool run_command(Build *build) {
    Arena *arena = &build->cx.arena;
    Inputs inputs;
    if (!(build->options->on == ON_REFERENCE ? run_on_reference : run_on_device)(build, &inputs))
        return false;
    const char *folder = build->options->outputs.count ? build->options->outputs.items[0] : ".";
    OutputFiles files = {0};
    for (int i = 0; i < inputs.count; i++) {
        const Param *param = &inputs.params[i];
        if (is_written(param))
            VEC_PUSH(arena, &files,
                     {arena_printf(arena, "%s/%s.npy", folder, param->name),
                      as_npy(arena, param, &inputs.tensors[i])});
    }
    return make_folders(&build->cx, folder) && outputs_write(&build->cx, &files);
}
