// What the environment says of the machine: its GPUs, their size, and the version of their driver.
#include "device.h"

#include "../timing/timing.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_UNITS = 4, MOST_UNITS = 1024 };

const char *emu_setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

int emu_units(void) {
    if (emu_timed_units()) return emu_timed_units();
    long units = strtol(emu_setting("HEDDLE_EMU_UNITS"), NULL, 10);
    return units > 0 ? (int)min_of(units, MOST_UNITS) : DEFAULT_UNITS;
}

bool emu_is_strict(void) {
    return strcmp(emu_setting("HEDDLE_EMU_CHECKS"), "strict") == 0;
}

int emu_driver_version(int usual) {
    char *dot;
    long major = strtol(emu_setting("HEDDLE_EMU_DRIVER"), &dot, 10);
    long minor = *dot == '.' ? strtol(dot + 1, NULL, 10) : 0;
    return major > 0 && major < 100 && minor >= 0 && minor < 100 ? (int)DRIVER_VERSION(major, minor) : usual;
}

// Another vendor's target is no mistake: the program may be looking for whichever driver has a device.
Devices emu_list_devices(const Gpu *(*find)(const char *), const char *usual, const char *foreign_prefix) {
    Devices devices = {0};
    const char *list = emu_setting("HEDDLE_EMU_TARGET");
    for (list = *list ? list : usual; *list && devices.count < MOST_DEVICES; list += *list == ',') {
        char name[32];
        size_t length = strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        list += length;
        const Gpu *gpu = find(name);
        if (gpu) devices.gpus[devices.count++] = gpu;
        if (gpu || !foreign_prefix || strncmp(name, foreign_prefix, strlen(foreign_prefix)) == 0) continue;
        fprintf(stderr, "heddle-emu: HEDDLE_EMU_TARGET names '%s', which is no target\n", name);
    }
    return devices;
}
