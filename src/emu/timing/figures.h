// What the clock knows of one GPU. Times are in the unit's cycles unless a name says otherwise.
#ifndef HEDDLE_EMU_FIGURES_H
#define HEDDLE_EMU_FIGURES_H

#include "timing.h"

// A unit is an SM or a CU. Each of its quarters issues for its own warps, and has its own arithmetic.
enum { QUARTERS = 4, SECTOR_BYTES = 32, LINE_BYTES = 128, MIB = 1 << 20 };

// HEDDLE_EMU_FIGURES may set any of these.
// clang-format off
#define EACH_FIGURE(X)                                                                                       \
    X(units)                                                                                                 \
    X(clock_mhz)         /* with the matrix units idle */                                                    \
    X(boost)             /* how many times faster than that the card really runs */                          \
    X(droop)             /* the share of that which the power limit takes when they never are idle */        \
    X(sustained_droop)   /* and what it takes besides once the card is hot */                                \
    X(peak_tflops)       /* the data sheet's, for dense 16-bit products */                                   \
    X(peak_gbs)          /* and for memory */                                                                \
    X(launch_ns)                                                                                             \
    X(block_cycles)      /* from the end of a block to the start of the next in its place */                 \
    /* A quarter. A `_cycles` is how long one instruction holds its pipe. */                                 \
    X(warp_cycles)       /* between two instructions of one warp */                                          \
    X(float_cycles) X(integer_cycles) X(double_cycles) X(special_cycles)                                     \
    X(one_pipe)          /* 1 if all of a lane's arithmetic goes through the same pipe */                    \
    X(arithmetic_latency) X(special_latency)                                                                 \
    X(branch_latency)    /* of one that closes a loop */                                                     \
    X(matrix_flops)      /* of the whole unit in a cycle, for 16 bits */                                     \
    X(warp_product_cost) /* how many times slower than that one warp's products run */                       \
    X(product_latency)   /* of one warp's product, once it leaves the pipe */                                \
    X(async_latency)     /* the same for one in the background */                                            \
    X(shadow_cost)       /* how many times slower arithmetic runs while one sums in the same registers */    \
    X(product_issue)     /* how long a lane takes to start one for the whole unit */                         \
    X(tensor_latency) X(tensor_bytes) /* of tensor memory, for one warp */                                   \
    /* A unit. A `_bytes` is how many pass in a cycle. */                                                    \
    X(shared_latency) X(shared_bytes) X(shuffle_cycles)                                                      \
    X(l1_kib)            /* shared memory comes out of this if `l1_is_shared` */                             \
    X(l1_is_shared) X(l1_latency) X(l1_bytes)                                                                \
    X(l1_lines)          /* that it looks up in a cycle */                                                   \
    X(load_bytes) X(bulk_bytes) X(store_bytes) /* between the unit and L2 */                                 \
    X(bulk_issue) X(bulk_latency) /* a bulk copy's, beyond a load's */                                       \
    X(barrier_latency)   /* from the last arrival at a barrier */                                            \
    X(signal_latency)    /* or at an mbarrier */                                                             \
    X(await_latency)     /* of a wait for an mbarrier that passes at once */                                 \
    X(cluster_latency)   /* what reaching another block adds */                                              \
    X(proxy_latency)     /* of a proxy fence for shared memory */                                            \
    /* Memory. Where each die has its own L2, the last level is a cache that they share. */                  \
    X(dies) X(l2_latency) X(l2_gbs)                                                                          \
    X(l2_mib)            /* that one unit can fill: half of an L2 whose two halves copy each other */        \
    X(last_mib) X(last_ns) X(last_gbs)                                                                       \
    X(memory_ns)         /* beyond L2's latency, when idle */                                                \
    X(queue_ns)          /* and beyond that, when fully loaded */                                            \
    X(memory_share)      /* of its peak that reads attain */                                                 \
    X(write_cost)        /* of a byte written among reads, beside one read */                                \
    X(drift_cycles)      /* how far units drift apart, so that one uses the bandwidth that another leaves */ \
    X(atomic_sectors)    /* that L2 updates in a cycle */                                                    \
    /* The run */                                                                                            \
    X(warm)              /* 1 if the data is in the cache at the start, provided that it fits */             \
    X(sustained)         /* 1 if the kernel has been running again and again */                              \
    X(effort)            /* scales the budgets of the survey */
// clang-format on

typedef struct Figures {
    const char *target, *name;
#define DECLARE(name) double name;
    EACH_FIGURE(DECLARE)
#undef DECLARE
    // The model's error on published measurements that were held back from the fit. No rows: untested.
    struct {
        double median, p90;
        int rows;
    } error;
} Figures;

// Returns NULL, or the part of HEDDLE_EMU_FIGURES that is wrong.
const char *timing_figures(const Gpu *gpu, Figures *figures);

static inline double top_clock_hz(const Figures *figures) {
    return figures->clock_mhz * 1e6 * figures->boost;
}

#endif
