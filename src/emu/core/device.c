// The device's lasting state: its lock, global memory, handles and modules.
#include "device.h"

#include "../timing/timing.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_UNITS = 4, MOST_UNITS = 1024, ALIGNMENT = 512, HOST_ALIGNMENT = 4096 };
// Allocations lie far apart, so that a stray access hits none. Addresses are never used twice.
enum { GAP_BYTES = 1 << 21 };
// Filling more would make the host commit memory that a sparse test never touches.
enum { MOST_GARBAGE_BYTES = 256 << 20 };
#define FIRST_ADDRESS ((uint64_t)1 << 45)

static struct {
    pthread_mutex_t lock;
    int lock_depth;
    fenv_t host_modes; // what the holder of the lock had before
    locale_t host_locale, c_locale;
    Arena arena;
    VEC(Region *) regions; // sorted by address
    uint64_t next_address, allocated_bytes;
    Map handles;
} device = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .next_address = FIRST_ADDRESS};

// A host that is linked with -ffast-math flushes subnormals, and in its locale "2.5" may read as 2.
void emu_lock(void) {
    pthread_mutex_lock(&device.lock);
    if (device.lock_depth++) return;
    fegetenv(&device.host_modes);
    fesetenv(FE_DFL_ENV);
    if (!device.c_locale) device.c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    device.host_locale = uselocale(device.c_locale);
}

void emu_unlock(void) {
    if (!--device.lock_depth) {
        uselocale(device.host_locale);
        fesetenv(&device.host_modes);
    }
    pthread_mutex_unlock(&device.lock);
}

int emu_units(void) {
    if (emu_timed_units()) return emu_timed_units();
    const char *text = getenv("HEDDLE_EMU_UNITS");
    long units = text ? strtol(text, NULL, 10) : 0;
    return units > 0 ? (int)min_of(units, MOST_UNITS) : DEFAULT_UNITS;
}

// ---- Global memory

// Huge as an integer, and NaN as a float of any format but the fnuz ones.
void emu_fill_garbage(uint8_t *data, size_t bytes) {
    static const uint8_t pattern[16] = {0xFF, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F,
                                        0xFF, 0xFF, 0xFF, 0x7F, 0xFF, 0x7F, 0xFF, 0xFF};
    size_t at = 0;
    for (; at + sizeof pattern <= bytes; at += sizeof pattern) memcpy(data + at, pattern, sizeof pattern);
    if (at < bytes) memcpy(data + at, pattern, bytes - at);
}

static int regions_up_to(uint64_t address) {
    int low = 0, high = device.regions.count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (device.regions.items[middle]->base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void free_region(Region *region) {
    free(region->data);
    free(region->defined);
    free(region);
}

Status emu_allocate(uint64_t bytes, bool on_host, uint64_t *address) {
    if (!bytes) return STATUS_INVALID_VALUE;
    Region *region = bytes <= DEVICE_BYTES - device.allocated_bytes ? malloc(sizeof *region) : NULL;
    if (!region) return STATUS_OUT_OF_MEMORY;
    *region = (Region){.space = SPACE_GLOBAL, .bytes = bytes, .on_host = on_host};
    region->data = on_host ? aligned_alloc(HOST_ALIGNMENT, (size_t)round_up((int64_t)bytes, HOST_ALIGNMENT))
                           : calloc(bytes, 1);
    // The host writes its own memory unseen, so all of that counts as initialized.
    region->defined = on_host ? NULL : calloc(bytes, 1);
    if (!region->data || (!on_host && !region->defined)) {
        free_region(region);
        return STATUS_OUT_OF_MEMORY;
    }
    // The clock leaves most memory alone, and zeros steer it nowhere.
    if (!emu_timing()) emu_fill_garbage(region->data, (size_t)min_of((int64_t)bytes, MOST_GARBAGE_BYTES));
    *address = region->base = on_host ? (uintptr_t)region->data : device.next_address;
    if (!on_host) device.next_address += (uint64_t)round_up((int64_t)bytes, ALIGNMENT) + GAP_BYTES;
    device.allocated_bytes += bytes;
    int index = regions_up_to(region->base);
    VEC_PUSH(&device.arena, &device.regions, region);
    Region **items = device.regions.items;
    memmove(items + index + 1, items + index, (size_t)(device.regions.count - 1 - index) * sizeof *items);
    items[index] = region;
    return STATUS_OK;
}

Status emu_free(uint64_t address) {
    int index = regions_up_to(address) - 1;
    Region **items = device.regions.items;
    if (index < 0 || items[index]->base != address) return STATUS_INVALID_VALUE;
    device.allocated_bytes -= items[index]->bytes;
    free_region(items[index]);
    memmove(items + index, items + index + 1, (size_t)(--device.regions.count - index) * sizeof *items);
    return STATUS_OK;
}

Region *emu_nearest_region(uint64_t address) {
    int index = regions_up_to(address);
    Region *below = index ? device.regions.items[index - 1] : NULL;
    if (below && address - below->base < below->bytes + GAP_BYTES / 2) return below;
    Region *above = index < device.regions.count ? device.regions.items[index] : NULL;
    return above && above->base - address <= GAP_BYTES ? above : NULL;
}

Region *emu_find_region(uint64_t address) {
    Region *region = emu_nearest_region(address);
    return region && address - region->base < region->bytes ? region : NULL;
}

bool emu_is_device_address(uint64_t address) {
    return address >= FIRST_ADDRESS && address < device.next_address;
}

uint64_t emu_allocated_bytes(void) {
    return device.allocated_bytes;
}

// ---- Handles

// A map holds only pointers, so a handle's kind is a place in this array. Place 0 marks one that is gone.
static const char handle_marks[HANDLE_EXECUTABLE + 1];

void emu_register(const void *handle, HandleKind kind) {
    map_put_pointer(&device.arena, &device.handles, handle, (void *)&handle_marks[kind]);
}

void emu_unregister(const void *handle) {
    if (map_get_pointer(&device.handles, handle))
        map_put_pointer(&device.arena, &device.handles, handle, (void *)handle_marks);
}

bool emu_is(const void *handle, HandleKind kind) {
    return map_get_pointer(&device.handles, handle) == &handle_marks[kind];
}

// ---- Modules

const char *emu_stand_in(Arena *arena) {
    const char *path = getenv("HEDDLE_EMU_MODULE");
    if (!path || !*path) return NULL;
    const char *text = read_file(arena, path, &(size_t){0});
    if (!text) fprintf(stderr, "heddle-emu: cannot read '%s', which HEDDLE_EMU_MODULE names\n", path);
    return text ? text : "";
}

Module *emu_new_module(void) {
    Arena arena = {0};
    Module *module = NEW(&arena, Module);
    module->arena = arena;
    emu_register(module, HANDLE_MODULE);
    return module;
}

void emu_free_module(Module *module) {
    VEC_EACH(kernel, &module->kernels) emu_unregister(*kernel);
    VEC_EACH(variable, &module->variables) emu_free(variable->address);
    emu_unregister(module);
    Arena arena = module->arena;
    arena_free(&arena);
}

Kernel *emu_find_kernel(Module *module, const char *name) {
    VEC_EACH(kernel, &module->kernels) {
        if (strcmp((*kernel)->name, name) != 0) continue;
        emu_register(*kernel, HANDLE_KERNEL);
        return *kernel;
    }
    return NULL;
}

bool emu_find_variable(const Module *module, const char *name, uint64_t *address, size_t *bytes) {
    VEC_EACH(variable, &module->variables) {
        if (strcmp(variable->name, name) != 0) continue;
        if (address) *address = variable->address;
        if (bytes) *bytes = variable->bytes;
        return true;
    }
    return false;
}

Region *emu_new_variable(Module *module, const char *name, uint64_t bytes) {
    Variable variable = {.name = arena_printf(&module->arena, "%s", name), .bytes = bytes};
    if (emu_allocate(bytes ? bytes : 1, false, &variable.address)) return NULL;
    VEC_PUSH(&module->arena, &module->variables, variable);
    Region *region = emu_find_region(variable.address);
    memset(region->data, 0, region->bytes);
    memset(region->defined, 0xFF, region->bytes);
    return region;
}
