// libheddle: compiles tile programs, and runs their kernels. Link with -lheddle.
//
// Any thread may call any function, and several may launch one kernel at once. None exits, changes how
// signals are handled, or writes to standard error. docs/library.md has an example.
#ifndef HEDDLE_H
#define HEDDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    HEDDLE_OK,
    HEDDLE_WRONG_TYPE,      // of an argument of a launch
    HEDDLE_WRONG_VALUE,     // the same; or an option is wrong, or saved code is damaged
    HEDDLE_COMPILE_FAILED,  // the program is at fault, or a tool, or memory ran out
    HEDDLE_RUN_FAILED,      // the kernel faulted, or the driver refused
    HEDDLE_NEEDS_WORKSPACE, // nothing was launched; see HeddleLaunch
    HEDDLE_INTERNAL_ERROR,  // Heddle's own fault. Memory may have leaked, but other calls still work.
} HeddleStatus;

// Why this thread's last call failed, or the warnings of a compile that did not. It lasts until the next
// call.
const char *heddle_messages(void);
const char *heddle_version(void);

// ---- Compiling

typedef struct HeddleSource {
    const char *path; // names the program in messages; imports are looked for beside it
    const char *text; // NULL to read the path
    size_t length;
    const char *const *options; // as on the command line, such as "-tsm_90a"; NULL, or ends with NULL
} HeddleSource;

// A result, followed by a NUL. The caller passes `data` to free().
typedef struct HeddleBytes {
    char *data;
    size_t length;
} HeddleBytes;

// Makes what `heddle --emit=KIND` would: "ptx", "cubin", "hsaco", "c", "json" and so on.
HeddleStatus heddle_emit(const HeddleSource *source, const char *kind, HeddleBytes *out);
// Parses the program, and gives JSON: its kernels' parameters as they are declared, and a `key` that changes
// with the text, the imports, the options, the assembler and this library.
HeddleStatus heddle_describe(const HeddleSource *source, HeddleBytes *out);

// Where a kernel runs. The first two take the host's memory, and return when the kernel has ended. The
// emulator runs in a child process, so a kernel's fault does not outlast its launch.
typedef enum { HEDDLE_ON_REFERENCE, HEDDLE_ON_EMULATOR, HEDDLE_ON_GPU } HeddlePlace;

typedef struct HeddleKernel HeddleKernel;

// Compiles one kernel (-k) for one target (-t). Without ptxas, an NVIDIA GPU's driver is handed PTX.
HeddleStatus heddle_compile(const HeddleSource *source, HeddlePlace place, HeddleKernel **out);
// Gives JSON: each parameter's type and shape, and whether a launch is sure to store all of its elements.
HeddleStatus heddle_signature(const HeddleKernel *kernel, HeddleBytes *out);
// Code for the emulator or a GPU can be kept in a cache. Only the same build of the library restores it.
HeddleStatus heddle_save(const HeddleKernel *kernel, HeddleBytes *out);
HeddleStatus heddle_restore(const void *data, size_t length, HeddleKernel **out);
// Code that a GPU has loaded stays there until its context ends, since a graph may still use it.
void heddle_free(HeddleKernel *kernel);

// ---- GPUs

typedef enum { HEDDLE_NVIDIA, HEDDLE_AMD } HeddleVendor;
enum { HEDDLE_CURRENT_DEVICE = -1 }; // that of the thread's CUDA context, or its HIP device

HeddleStatus heddle_target_of(HeddleVendor vendor, int device, const char **target); // the best for that GPU
void *heddle_driver(HeddleVendor vendor); // as from dlopen; NULL if there is none, or it has no GPU

// ---- Launching

typedef struct HeddleArgument {
    // A tensor's elements, as the language spells them. For a scalar: "f64" if `real` holds it, or "i64",
    // "u64" or "bool" if `integer` does. NULL for one that -D fixed.
    const char *type;
    int64_t integer;
    double real;
    void *data;
    int rank;
    const int64_t *shape,
        *strides; // in elements, or bytes of 4-bit ones; `strides` may be NULL if it is dense
} HeddleArgument;

// May be NULL. The emulator reads only `max_units`, and the reference nothing.
typedef struct HeddleLaunch {
    int device;
    void *stream;
    int32_t max_units; // caps the SMs or CUs of a persistent kernel; 0 means all
    void *workspace;   // on the device
    // What `workspace` holds. If that is too little, the launch sets it, and returns HEDDLE_NEEDS_WORKSPACE.
    size_t workspace_bytes;
} HeddleLaunch;

// Checks the arguments, one for each declared parameter, reads the sizes from their shapes, and launches.
HeddleStatus heddle_launch(HeddleKernel *kernel, const HeddleArgument *arguments, int count,
                           HeddleLaunch *launch);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
