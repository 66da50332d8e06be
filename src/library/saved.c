// Saves a kernel's plan and code as bytes, and restores them. Structs are copied as they lie in memory, so
// the bytes are only for the build that made them. One walk serves both ways: it copies a struct, and then
// what each of its pointers leads to.
#include "kernel.h"

#include <string.h>

typedef struct {
    uint64_t build, checksum;
} Preface;

typedef struct {
    Arena *arena;
    Text *out;      // when saving
    const char *at; // when restoring
} Walk;

// Returns a copy of the bytes, whose pointers the walk may then replace. A NUL follows it.
static void *carry(Walk *walk, const void *data, size_t bytes) {
    if (walk->out) {
        text_append(walk->out, data, bytes);
    } else {
        data = walk->at;
        walk->at += bytes;
    }
    return arena_strndup(walk->arena, data, bytes);
}

static const char *carry_string(Walk *walk, const char *text) {
    return carry(walk, text, strlen(walk->out ? text : walk->at) + 1);
}

#define CARRY(pointer, count) ((pointer) = carry(walk, pointer, sizeof *(pointer) * (size_t)(count)))
#define CARRY_ITEMS(vec) CARRY((vec).items, (vec).count)

static const Kernel *carry_parameters(Walk *walk, const Kernel *whole, int count) {
    Kernel *kernel = NEW(walk->arena, Kernel);
    if (walk->out) kernel->name = whole->name, kernel->params = whole->params;
    kernel->name = carry_string(walk, kernel->name);
    kernel->params.count = count;
    CARRY_ITEMS(kernel->params);
    VEC_EACH(param, &kernel->params) param->name = carry_string(walk, param->name), param->loc = (Loc){0};
    return kernel;
}

static void carry_entry(Walk *walk, PlanEntry *entry, HostImage *image) {
    entry->name = carry_string(walk, entry->name);
    entry->conditions.count = 0;
    CARRY_ITEMS(entry->arguments);
    CARRY_ITEMS(entry->maps);
    CARRY_ITEMS(entry->assertions);
    VEC_EACH(assertion, &entry->assertions) assertion->message = carry_string(walk, assertion->message);
    CARRY(image->binary.data, image->binary.length);
    CARRY(image->fallback.data, image->fallback.length);
}

static void carry_kernel(Walk *walk, HeddleKernel *kernel) {
    kernel->place = *(HeddlePlace *)carry(walk, &kernel->place, sizeof kernel->place);
    Plan *plan = CARRY(kernel->plan, 1);
    plan->target = target_find(carry_string(walk, walk->out ? plan->target->name : NULL));
    plan->kernel = carry_parameters(walk, plan->kernel, plan->param_count);
    CARRY(kernel->filled, plan->param_count);
    CARRY(plan->shapes, plan->param_count);
    CARRY_ITEMS(plan->terms);
    CARRY_ITEMS(plan->checks);
    VEC_EACH(check, &plan->checks) check->message = carry_string(walk, check->message), check->loc = (Loc){0};
    CARRY_ITEMS(plan->entries);
    CARRY(kernel->images, plan->entries.count);
    for (int i = 0; i < plan->entries.count; i++)
        carry_entry(walk, &plan->entries.items[i], &kernel->images[i]);
}

Text save_kernel(Arena *arena, const HeddleKernel *kernel) {
    Text out = {.arena = arena};
    Preface preface = {.build = build_identity()};
    text_append(&out, &preface, sizeof preface);
    HeddleKernel copy = {
        .place = kernel->place, .plan = kernel->plan, .filled = kernel->filled, .images = kernel->images};
    carry_kernel(&(Walk){arena, .out = &out}, &copy);
    preface.checksum = hash_bytes(out.data + sizeof preface, out.length - sizeof preface);
    memcpy(out.data, &preface, sizeof preface);
    return out;
}

HeddleKernel *restore_kernel(const char *data, size_t length) {
    Preface preface;
    if (length <= sizeof preface) return NULL;
    memcpy(&preface, data, sizeof preface);
    data += sizeof preface;
    if (preface.build != build_identity() || preface.checksum != hash_bytes(data, length - sizeof preface))
        return NULL;
    HeddleKernel *kernel = new_kernel();
    carry_kernel(&(Walk){&kernel->arena, .at = data}, kernel);
    prepare_kernel(kernel);
    return kernel;
}

// ---- The library's functions

typedef struct {
    const HeddleKernel *kernel;
    HeddleBytes *out;
} Saving;

static HeddleStatus save(void *state, FILE *messages) {
    Saving *saving = state;
    (void)messages;
    if (saving->kernel->place == HEDDLE_ON_REFERENCE)
        usage_error("a kernel for the reference cannot be saved");
    Arena arena = {0};
    hand_over(save_kernel(&arena, saving->kernel), saving->out);
    arena_free(&arena);
    return HEDDLE_OK;
}

HeddleStatus heddle_save(const HeddleKernel *kernel, HeddleBytes *out) {
    return attempt(save, &(Saving){kernel, out});
}

typedef struct {
    const void *data;
    size_t length;
    HeddleKernel **out;
} Restoring;

static HeddleStatus restore(void *state, FILE *messages) {
    Restoring *restoring = state;
    (void)messages;
    if (!(*restoring->out = restore_kernel(restoring->data, restoring->length)))
        usage_error("the saved code is damaged, or comes from another build of Heddle");
    return HEDDLE_OK;
}

HeddleStatus heddle_restore(const void *data, size_t length, HeddleKernel **out) {
    return attempt(restore, &(Restoring){data, length, out});
}
