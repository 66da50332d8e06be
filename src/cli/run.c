// `heddle run`: runs a kernel on the user's data, and writes its outputs as .npy files.
#include "device.h"
#include "progress.h"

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

static Text as_npy(Arena *arena, const Param *param, const HostTensor *tensor) {
    Element saved = param->element;
    if (!npy_has_type(element_name(saved))) saved = saved == I4 ? I8 : saved == U4 ? U8 : F32;
    Array array = {.type = element_name(saved), element_bits(saved), param->rank, .data = tensor->data};
    memcpy(array.shape, tensor->shape, sizeof tensor->shape);
    if (saved != param->element) {
        void *widened = arena_alloc(arena, (size_t)array_bytes(&array));
        for (int64_t i = 0; i < tensor->count; i++) {
            uint64_t bits = element_at(tensor->data, param->element, i);
            set_element(widened, saved, i, fold_element(OP_CAST, param->element, saved, 0, &bits));
        }
        array.data = widened;
    }
    Text text = {.arena = arena};
    npy_print(&text, &array);
    return text;
}

// ---- Launches, of which there is one unless --repeat is given

static int launch_count(const Build *build) {
    return (int)max_of(build->options->repeats, 1);
}

static const char *output_folder(Build *build, int launch) {
    const Options *options = build->options;
    const char *folder = options->outputs.count ? options->outputs.items[0] : ".";
    return options->repeats ? arena_printf(&build->cx.arena, "%s/%d", folder, launch + 1) : folder;
}

static const char *output_path(Build *build, int launch, const Param *param) {
    return arena_printf(&build->cx.arena, "%s/%s.npy", output_folder(build, launch), param->name);
}

static bool spares_inputs(Build *build, const Inputs *inputs, int launch) {
    for (const Param *output = inputs->params; output < inputs->params + inputs->count; output++) {
        for (int i = 0; is_written(output) && i < inputs->count; i++) {
            if (!inputs->paths[i] || !is_same_file(inputs->paths[i], output_path(build, launch, output)))
                continue;
            diag_error(
                &build->cx, output->loc,
                "the output %s would overwrite '%s', which is given for %s; name another folder with -o",
                output->name, inputs->paths[i], inputs->params[i].name);
            return false;
        }
    }
    return true;
}

// Runs the job, or the reference if `job` is NULL, and writes the outputs once every launch has finished.
static bool run_launches(Build *build, Job *job, const Inputs *inputs) {
    Context *cx = &build->cx;
    for (int launch = 0; launch < launch_count(build); launch++)
        if (!spares_inputs(build, inputs, launch)) return false;
    OutputFiles files = {0};
    for (int launch = 0; launch < launch_count(build); launch++) {
        Inputs got = launch + 1 < launch_count(build) ? inputs_copy(&cx->arena, inputs) : *inputs;
        if (job ? !job_run(job, &got)
                : !run_reference(build, build_unit(build, 0, 0)->kernel, &got,
                                 &(ReferenceRun){.out = stdout}))
            return false;
        for (int i = 0; i < got.count; i++)
            if (is_written(&got.params[i]))
                VEC_PUSH(&cx->arena, &files,
                         {output_path(build, launch, &got.params[i]),
                          as_npy(&cx->arena, &got.params[i], &got.tensors[i])});
    }
    for (int launch = 0; launch < launch_count(build); launch++)
        if (!make_folders(cx, output_folder(build, launch))) return false;
    return outputs_write(cx, &files);
}

// Where the widths depend on the sizes, the reference takes those that a launch would.
static bool run_on_reference(Build *build) {
    build_narrow(build, build->options->targets.items[0]);
    if (!build_load(build) || !build_elaborate(build)) return false;
    Unit *unit = build_unit(build, 0, 0);
    if (unit->tiled.count > 1 && !build_schedule(build)) return false;
    const Plan *plan = unit->plan ? unit->plan : plan_make(unit->kernel, unit->target, NULL, 0);
    Inputs inputs;
    if (!plan || !inputs_bind(build, plan, false, NULL, &inputs)) return false;
    if (unit->plan)
        build_choose_entry(unit, plan_evaluate(&build->cx.arena, plan, inputs.arguments, MADE_UP_ADDRESS));
    return build_report(build) && run_launches(build, NULL, &inputs);
}

static bool run_on_device(Build *build) {
    Device device;
    Inputs inputs;
    if (!device_open(build, build->options->on, &device)) return false;
    Job *job = job_create(build, &device, false, &inputs);
    if (job && build->options->on == ON_ANY)
        fprintf(stderr, "heddle: running %s on %s (%s)\n", job_entry(job), device.name, device.target->name);
    bool finished = job && run_launches(build, job, &inputs);
    job_free(job);
    return finished;
}

bool run_command(Build *build) {
    return build->options->on == ON_REFERENCE ? run_on_reference(build) : run_on_device(build);
}
