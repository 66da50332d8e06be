// The devices' lasting state: their lock, global memory, handles and modules.
#include "device.h"

#include "../timing/timing.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 512, HOST_ALIGNMENT = 4096 };
// Allocations lie far apart, so that a stray access hits none. Addresses are never used twice.
enum { GAP_BYTES = 1 << 21 };
// Filling more would make the host commit memory that a sparse test never touches.
enum { MOST_GARBAGE_BYTES = 256 << 20 };
#define FIRST_ADDRESS ((uint64_t)1 << 45)

typedef struct Handle {
    void *object;
    HandleKind kind; // 0 once it is gone
    Owner owner;
} Handle;

static struct {
    pthread_mutex_t lock;
    int lock_depth;
    fenv_t host_modes; // what the holder of the lock had before
    locale_t host_locale, c_locale;
    Arena arena;
    VEC(Region *) regions; // sorted by address
    uint64_t next_address, allocated_bytes[MOST_DEVICES];
    VEC(Handle *) handles;
    Map handle_of;
    Owner acting;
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
    Region *region = bytes <= DEVICE_BYTES - emu_allocated_bytes() ? malloc(sizeof *region) : NULL;
    if (!region) return STATUS_OUT_OF_MEMORY;
    *region = (Region){.space = SPACE_GLOBAL, .bytes = bytes, .on_host = on_host, .owner = device.acting};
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
    device.allocated_bytes[region->owner.device] += bytes;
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
    device.allocated_bytes[items[index]->owner.device] -= items[index]->bytes;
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
    return device.allocated_bytes[device.acting.device];
}

Status emu_pointer_attribute(void *value, int attribute, uint64_t address) {
    enum {
        MEMORY_TYPE = 2,
        DEVICE_POINTER = 3,
        IS_MANAGED = 8,
        ORDINAL = 9,
        RANGE_START = 11,
        RANGE_SIZE = 12
    };
    enum { HOST = 1, DEVICE = 2 };
    const Region *region = emu_find_region(address);
    if (!value || !region) return STATUS_INVALID_VALUE;
    switch (attribute) {
    case MEMORY_TYPE: *(unsigned *)value = region->on_host ? HOST : DEVICE; break;
    case DEVICE_POINTER: *(uint64_t *)value = address; break;
    case IS_MANAGED: *(bool *)value = false; break; // Managed memory passes for the host's.
    case ORDINAL: *(int *)value = region->owner.device; break;
    case RANGE_START: *(uint64_t *)value = region->base; break;
    case RANGE_SIZE: *(size_t *)value = region->bytes; break;
    default: return STATUS_LIMIT;
    }
    return STATUS_OK;
}

// ---- Handles

static void register_for(const void *object, HandleKind kind, Owner owner) {
    Handle *handle = map_get_pointer(&device.handle_of, object);
    if (!handle) {
        map_put_pointer(&device.arena, &device.handle_of, object, handle = NEW(&device.arena, Handle));
        VEC_PUSH(&device.arena, &device.handles, handle);
    }
    *handle = (Handle){(void *)object, kind, owner};
}

void emu_register(const void *handle, HandleKind kind) {
    register_for(handle, kind, device.acting);
}

void emu_unregister(const void *handle) {
    Handle *known = map_get_pointer(&device.handle_of, handle);
    if (known) known->kind = 0;
}

bool emu_is(const void *handle, HandleKind kind) {
    const Handle *known = map_get_pointer(&device.handle_of, handle);
    return known && known->kind == kind;
}

Owner emu_owner(const void *handle) {
    const Handle *known = map_get_pointer(&device.handle_of, handle);
    return known && known->kind ? known->owner : device.acting;
}

// ---- Contexts

void emu_act_for(Owner owner) {
    device.acting = owner;
}

Owner emu_acting_for(void) {
    return device.acting;
}

void emu_free_all_of(Owner owner) {
    VEC_EACH(it, &device.handles) {
        Handle handle = **it;
        if (handle.owner.context != owner.context) continue;
        if (handle.kind == HANDLE_MODULE) emu_free_module(handle.object);
        if (handle.kind == HANDLE_STREAM) emu_free_stream(handle.object);
        if (handle.kind == HANDLE_EVENT) emu_free_marker(handle.object);
    }
    for (int i = device.regions.count - 1; i >= 0; i--)
        if (device.regions.items[i]->owner.context == owner.context) emu_free(device.regions.items[i]->base);
}

// ---- Modules

const char *emu_stand_in(Arena *arena) {
    const char *path = emu_setting("HEDDLE_EMU_MODULE");
    if (!*path) return NULL;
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
        register_for(*kernel, HANDLE_KERNEL, emu_owner(module));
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
