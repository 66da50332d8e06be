// The emulated devices as a driver sees them. Work runs when it is enqueued, unless its stream is capturing.
// Hold the lock around every call.
#ifndef HEDDLE_EMU_DEVICE_H
#define HEDDLE_EMU_DEVICE_H

#include "program.h"

// What a driver turns into its own error codes.
typedef enum {
    STATUS_OK,
    STATUS_INVALID_VALUE,
    STATUS_INVALID_HANDLE,
    STATUS_OUT_OF_MEMORY,
    STATUS_OUT_OF_RESOURCES,
    STATUS_INVALID_CLUSTER,
    STATUS_NOT_RESIDENT, // a cooperative launch is too large
    STATUS_ILLEGAL_STATE,
    STATUS_CAPTURE_UNSUPPORTED,
    STATUS_CAPTURE_INVALIDATED,
    STATUS_CAPTURE_UNMATCHED,
    STATUS_CAPTURE_IMPLICIT,
    // Faults of a running kernel
    STATUS_RACE,
    STATUS_DEADLOCK,
    STATUS_OUT_OF_BOUNDS,
    STATUS_UNINITIALIZED,
    STATUS_MISALIGNED,
    STATUS_ILLEGAL_INSTRUCTION,
    STATUS_TRAP,
    STATUS_ASSERTION,
    STATUS_LIMIT, // of the emulator, not of the GPU
    STATUS_COUNT,
} Status;

struct Block;
struct Launch;

typedef struct Gpu {
    const char *name;
    int version; // NVIDIA's compute capability, such as 90
    int lanes;
    bool lockstep; // the lanes of a warp cannot race with each other
    int banks;     // of shared memory, 4 bytes each
    int block_shared_bytes, unit_shared_bytes;
    int shared_step;           // a block's shared memory is a multiple of this
    int reserved_shared_bytes; // what each block costs besides its own
    int shared_base;           // the address of a block's first byte
    int default_shared_bytes;  // the most that a kernel may have without asking
    int unit_threads, unit_blocks, unit_registers, thread_registers;
    int sure_warps;     // of each quarter of a unit, if fewer may be resident than the driver says; or 0
    int cluster_blocks; // 1 without clusters
    const struct Timing *timing;                // what the clock asks of the vendor
    void (*block_started)(struct Block *block); // these may be NULL
    void (*block_finished)(struct Warp *last);
    void (*launch_ended)(struct Launch *launch); // even by a fault
} Gpu;

// Whose an allocation or a handle is. No two contexts have the same number, even one after the other.
typedef struct Owner {
    int device;
    uint64_t context;
} Owner;

// Memory with an address. The `defined` bits, one for each bit of data, are NULL if all are.
typedef struct Region {
    Space space;
    uint64_t base, bytes;
    uint8_t *data, *defined;
    bool on_host, read_only;
    Owner owner;              // of global memory
    struct Block *block;      // of shared memory
    struct ShadowPage *pages; // while a launch has touched it
} Region;

typedef struct LaunchShape {
    uint32_t grid[3], block[3], cluster[3]; // cluster[0] is 0 if not given
    uint32_t dynamic_bytes;
    bool cooperative, escapes_capture;
    bool dependent; // it may start before the launch before it has ended
} LaunchShape;

// What every GPU has.
#define DEVICE_BYTES ((uint64_t)80 << 30)
enum { MAX_BLOCK_THREADS = 1024, MAX_BLOCK_DEPTH = 64, MAX_GRID_HEIGHT = 65535 };

// The lock is recursive. While a thread holds it, it has the default floating-point modes and the C locale.
void emu_lock(void);
void emu_unlock(void);

// ---- Settings (settings.c)

enum { MOST_DEVICES = 16 };
#define DRIVER_VERSION(major, minor) (100 * (major) + (minor))

typedef struct Devices {
    const Gpu *gpus[MOST_DEVICES];
    int count;
} Devices;

const char *emu_setting(const char *name); // empty if the variable is not set
int emu_units(void);
bool emu_is_strict(void);
int emu_driver_version(int usual);
// The targets of HEDDLE_EMU_TARGET that `find` knows. Standard error names each other one, unless it starts
// with `foreign_prefix` or that is NULL.
Devices emu_list_devices(const Gpu *(*find)(const char *), const char *usual, const char *foreign_prefix);

// ---- Contexts (device.c)

void emu_act_for(Owner owner); // which owns whatever is made from now on
Owner emu_acting_for(void);
void emu_free_all_of(Owner owner); // its memory, modules, streams and events

// ---- Global memory (device.c). The address of host memory is its pointer.

Status emu_allocate(uint64_t bytes, bool on_host, uint64_t *address);
Status emu_free(uint64_t address);
Region *emu_find_region(uint64_t address);    // NULL if none holds it
Region *emu_nearest_region(uint64_t address); // NULL if none is near
bool emu_is_device_address(uint64_t address); // handed out now or in the past
void emu_fill_garbage(uint8_t *data, size_t bytes);
uint64_t emu_allocated_bytes(void);                                         // on the current device
Status emu_pointer_attribute(void *value, int attribute, uint64_t address); // both APIs number them alike

// ---- Handles (device.c), so that a stale or foreign pointer is an error and not a crash

typedef enum {
    HANDLE_CONTEXT = 1,
    HANDLE_MODULE,
    HANDLE_KERNEL,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_GRAPH,
    HANDLE_EXECUTABLE,
} HandleKind;

void emu_register(const void *handle, HandleKind kind);
void emu_unregister(const void *handle);
bool emu_is(const void *handle, HandleKind kind);
Owner emu_owner(const void *handle); // the current one if it is no handle, as the default stream is none

// ---- Modules (device.c). A decoder fills one in.

typedef struct Variable {
    const char *name;
    uint64_t address, bytes;
} Variable;

typedef struct Module {
    Arena arena;
    VEC(Kernel *) kernels;
    VEC(Variable) variables; // freed with the module
} Module;

// The text that HEDDLE_EMU_MODULE names, or NULL. It stands in for every module, so that an edit can be tried
// with no new build.
const char *emu_stand_in(Arena *arena);
Module *emu_new_module(void);
void emu_free_module(Module *module);
Kernel *emu_find_kernel(Module *module, const char *name); // registers it as a handle
// Returns whether there is one. `address` and `bytes` may be NULL.
bool emu_find_variable(const Module *module, const char *name, uint64_t *address, size_t *bytes);
Region *emu_new_variable(Module *module, const char *name,
                         uint64_t bytes); // zeroed; NULL if there is no room

// ---- A kernel's printf (print.c)

// Each call takes the next argument. They return false and NULL when there is none.
typedef struct PrintArguments {
    bool (*number)(void *state, size_t bytes, uint64_t *value);
    const char *(*string)(void *state);
    void *state;
} PrintArguments;

// Returns how many arguments it printed. A conversion that is malformed or has no argument is printed as it
// is.
int emu_print(FILE *out, const char *format, PrintArguments arguments);

// ---- Launches (occupancy.c, launch.c)

int emu_registers(const Kernel *kernel, int threads); // of each thread: the most that it could need
int emu_blocks_per_unit(const Kernel *kernel, int threads, uint64_t dynamic_bytes);
// Applies the driver's rules, says on standard error which one is broken, and fills in the cluster's size.
// A GPU that cannot overlap launches ignores `dependent`.
Status emu_check_shape(const Kernel *kernel, LaunchShape *shape);
int emu_largest_cluster(const Kernel *kernel);
int emu_resident_clusters(const Kernel *kernel, const LaunchShape *shape);
Status emu_run(const Kernel *kernel, const LaunchShape *shape, const void *params);

// Both drivers export this. During a launch, `report` hears now and then how many of its blocks are done.
typedef void (*ProgressReport)(void *state, int64_t done, int64_t total);
__attribute__((visibility("default"))) void heddle_emu_progress(ProgressReport report, void *state);

// ---- Streams, events and graphs (stream.c). A NULL stream is the default one.

typedef struct Stream Stream;
typedef struct Graph Graph;
typedef struct Marker Marker; // what drivers call an event

// Both APIs number the nodes of a graph so.
typedef enum { WORK_LAUNCH, WORK_COPY, WORK_FILL, WORK_CALL } WorkKind;
typedef enum { SIDE_EITHER, SIDE_HOST, SIDE_DEVICE } Side;

typedef struct Work {
    WorkKind kind;
    const Kernel *kernel;
    LaunchShape shape;
    const void *params; // kernel->param_bytes of them
    uint64_t to, from, bytes;
    Side to_side, from_side;
    uint32_t pattern;
    int pattern_bytes;
    void (*call)(void *data);
    void *data;
} Work;

// A kernel's fault is returned here, and once more by the next emu_synchronize. Under strict checks it is
// sticky, as on a GPU: the drivers return it from every call, until heddle_emu_recover.
Status emu_enqueue(Stream *stream, Work work);
// Takes the parameters as a pointer to `each`, or as one packed block that `extra` describes. That lists keys
// and values, up to the key `end`.
Status emu_enqueue_launch(Stream *stream, const Kernel *kernel, LaunchShape shape, void *const *each,
                          void *const *extra, uintptr_t end);
Status emu_sticky_fault(void);
__attribute__((visibility("default"))) void heddle_emu_recover(void);
Status emu_synchronize(Stream *stream);
Status emu_synchronize_device(void);
Status emu_refuse_in_capture(void);          // for calls that a capture on this thread forbids
Status emu_exchange_capture_mode(int *mode); // of this thread
Stream *emu_new_stream(bool blocking);
Stream *emu_named_stream(Stream *handle); // resolves the handles 1 and 2, which name default streams
Status emu_free_stream(Stream *stream);
Marker *emu_new_marker(void);
Status emu_free_marker(Marker *marker);
Status emu_record(Marker *marker, Stream *stream);
Status emu_await(Stream *stream, Marker *marker);
Status emu_begin_capture(Stream *stream, unsigned mode);
Status emu_end_capture(Stream *stream, Graph **graph);
Status emu_capture_state(Stream *stream, int *state); // 0 none, 1 active, 2 invalidated
// Fills in up to `*count` nodes unless `nodes` is NULL, and sets `*count` to how many there are or were
// given.
Status emu_graph_nodes(const Graph *graph, const Work **nodes, size_t *count);
Status emu_instantiate(const Graph *graph, Graph **executable);
Status emu_replay(const Graph *executable, Stream *stream);
Status emu_free_graph(Graph *graph, HandleKind kind);

#endif
