// A target is one record. Its backend holds the row; passes read it and never ask for a target by name.
#ifndef HEDDLE_TARGET_H
#define HEDDLE_TARGET_H

#include "heddle/layout.h"

typedef enum { VENDOR_NVIDIA, VENDOR_AMD } Vendor;

typedef struct Target {
    const char *name;
    Vendor vendor;
    int architecture; // NVIDIA: 10 * major + minor of the compute capability
    bool portable;    // its PTX also runs on later architectures
    int warp_size;
    int shared_bytes; // for one block
    bool spatial;     // has the spatial schedule
} Target;

#endif
