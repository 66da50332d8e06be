// The NVIDIA targets and their matrix instructions.
#include "nvptx.h"

enum { KIB = 1024 };

// ---- Fragments [PTX 9.7.14.5, 9.7.15.5]. Four lanes share a row of A or C, or a column of B. `run` is how
// many elements fill a register.

// clang-format off
#define REGISTERS(axis, stride) {LEVEL_REGISTER, axis, 2, stride}
#define LANES(along, run, across) \
    {LEVEL_LANE, along, 2, run}, {LEVEL_LANE, along, 2, 2 * (run)}, \
    {LEVEL_LANE, across, 2, 1}, {LEVEL_LANE, across, 2, 2}, {LEVEL_LANE, across, 2, 4}
#define WARPGROUP {LEVEL_WARP, ROWS, 2, 16}, {LEVEL_WARP, ROWS, 2, 32}
#define LAYOUT(...) {sizeof((Digit[]){__VA_ARGS__}) / sizeof(Digit), {__VA_ARGS__}}

#define A_DIGITS(run) REGISTERS(ROWS, 8), REGISTERS(COLUMNS, 4 * (run)), LANES(COLUMNS, run, ROWS)
#define B_DIGITS(run) REGISTERS(ROWS, 4 * (run)), LANES(ROWS, run, COLUMNS)
#define C_DIGITS      REGISTERS(COLUMNS, 1), REGISTERS(ROWS, 8), LANES(COLUMNS, 2, ROWS)

static const Layout warp_a1 = LAYOUT(A_DIGITS(1));
static const Layout warp_a2 = LAYOUT(REGISTERS(COLUMNS, 1), A_DIGITS(2));
static const Layout warp_a4 = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(COLUMNS, 2), A_DIGITS(4));
static const Layout warp_b1 = LAYOUT(B_DIGITS(1));
static const Layout warp_b2 = LAYOUT(REGISTERS(ROWS, 1), B_DIGITS(2));
static const Layout warp_b4 = LAYOUT(REGISTERS(ROWS, 1), REGISTERS(ROWS, 2), B_DIGITS(4));
static const Layout warp_c  = LAYOUT(C_DIGITS);

static const Layout group_a1  = LAYOUT(A_DIGITS(1), WARPGROUP);
static const Layout group_a2  = LAYOUT(REGISTERS(COLUMNS, 1), A_DIGITS(2), WARPGROUP);
static const Layout group_a4  = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(COLUMNS, 2), A_DIGITS(4), WARPGROUP);
static const Layout group_c8  = LAYOUT(C_DIGITS, WARPGROUP);
static const Layout group_c16 = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(ROWS, 8), REGISTERS(COLUMNS, 8),
                                       LANES(COLUMNS, 2, ROWS), WARPGROUP);

// With 4-bit floats. Beside 8-bit ones, both sides take their terms in another order, so that a lane's eight are neighbours.
static const Layout warp_a8 = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(COLUMNS, 2), REGISTERS(COLUMNS, 4), A_DIGITS(8));
static const Layout warp_b8 = LAYOUT(REGISTERS(ROWS, 1), REGISTERS(ROWS, 2), REGISTERS(ROWS, 4), B_DIGITS(8));
static const Layout mixed_a = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(COLUMNS, 2), REGISTERS(ROWS, 8),
                                     REGISTERS(COLUMNS, 4), LANES(COLUMNS, 8, ROWS));
static const Layout mixed_b = LAYOUT(REGISTERS(ROWS, 1), REGISTERS(ROWS, 2), REGISTERS(ROWS, 4), LANES(ROWS, 8, COLUMNS));

// The scales of 1, 2 or 4 runs [PTX 9.7.14.3]. Of four lanes, two give those of A's two rows, and one those of B's column.
#define SPARE {LEVEL_LANE, COPIES, 2, 0}
#define QUADS(axis) {LEVEL_LANE, axis, 2, 1}, {LEVEL_LANE, axis, 2, 2}, {LEVEL_LANE, axis, 2, 4}
#define A_SCALES {LEVEL_LANE, ROWS, 2, 8}, SPARE, QUADS(ROWS)
#define B_SCALES SPARE, SPARE, QUADS(COLUMNS)

static const Layout scales_a1 = LAYOUT(A_SCALES);
static const Layout scales_a2 = LAYOUT(REGISTERS(COLUMNS, 1), A_SCALES);
static const Layout scales_a4 = LAYOUT(REGISTERS(COLUMNS, 1), REGISTERS(COLUMNS, 2), A_SCALES);
static const Layout scales_b1 = LAYOUT(B_SCALES);
static const Layout scales_b2 = LAYOUT(REGISTERS(ROWS, 1), B_SCALES);
static const Layout scales_b4 = LAYOUT(REGISTERS(ROWS, 1), REGISTERS(ROWS, 2), B_SCALES);

// ---- Units. An instruction is the part of its name that gives its kind.

enum { FP4 = 1 << E2M1, FP8 = 1 << E4M3 | 1 << E5M2, BYTES = 1 << I8 | 1 << U8 };

// A unit takes any two of `types`, or if that is 0, only `element`.
#define MMA(element, types, run, speed) \
    {"mma.sync", "", element, 16, 8, 8 * (run), 1, false, false, &warp_a##run, &warp_b##run, &warp_c, \
     .rate = (speed) * (run) / 2, .takes = {types, types}}
#define WGMMA(element, types, run, n) \
    {"wgmma", "", element, 64, n, 8 * (run), GROUP_WARPS, true, (run) != 2, &group_a##run, NULL, &group_c##n, \
     .rate = 1024 * (run), .takes = {types, types}}
#define TCGEN05(element, types, run, kind) \
    {"tcgen05.mma", kind, element, 128, 16, 8 * (run), GROUP_WARPS, true, (run) == 1, &warp_a##run, NULL, &warp_c, \
     .rate = 2048 * (run), .takes = {types, types}}, \
    {"tcgen05.mma", kind, element, 64,  16, 8 * (run), GROUP_WARPS, true, (run) == 1, &warp_a##run, NULL, &warp_c, \
     .rate = 1024 * (run), .takes = {types, types}}

// These have `runs` scales of that type along a depth of `k`.
#define SCALED_MMA(element, types, k, a, b, kind, runs, type) \
    {"mma.sync", ".kind::" kind ".block_scale.scale_vec::" #runs "X", element, 16, 8, k, 1, false, (types) != FP8, &(a), &(b), \
     &warp_c, .rate = 32 * (k), .takes = {types, types}, .run = (k) / (runs), .scale = (type), \
     .scales = {&scales_a##runs, &scales_b##runs}}
#define SCALED_TCGEN05(element, types, k, kind, runs, type) \
    {"tcgen05.mma", kind ".block_scale.scale_vec::" #runs "X", element, 128, 16, k, GROUP_WARPS, true, (types) != FP8, NULL, \
     NULL, &warp_c, .rate = 256 * (k), .takes = {types, types}, .run = (k) / (runs), .scale = (type)}

// `rate` is the rate of 16-bit products.
#define AMPERE_UNITS(rate) MMA(F16, 0, 2, rate), MMA(BF16, 0, 2, rate), MMA(TF32, 0, 1, rate), MMA(I8, BYTES, 4, rate)
#define ADA_UNITS(rate) AMPERE_UNITS(rate), MMA(E4M3, FP8, 4, rate)

static const MatrixUnit a100_units[] = {AMPERE_UNITS(1024)};
static const MatrixUnit ampere_units[] = {AMPERE_UNITS(512)};
static const MatrixUnit ada_units[] = {ADA_UNITS(512)};
static const MatrixUnit hopper_units[] = {
    WGMMA(F16,  0,     2, 8),
    WGMMA(BF16, 0,     2, 8),
    WGMMA(TF32, 0,     1, 8),
    WGMMA(I8,   BYTES, 4, 16),
    WGMMA(E4M3, FP8,   4, 8),
    ADA_UNITS(1365),
};
#define BLACKWELL_UNITS \
    TCGEN05(F16,  0,   2, "f16"), \
    TCGEN05(BF16, 0,   2, "f16"), \
    TCGEN05(TF32, 0,   1, "tf32"), \
    TCGEN05(E4M3, FP8, 4, "f8f6f4"), \
    ADA_UNITS(1024), \
    SCALED_TCGEN05(E2M1, FP4, 64, "mxf4",     2, E8M0), \
    SCALED_TCGEN05(E2M1, FP4, 64, "mxf4nvf4", 4, E4M3), \
    SCALED_TCGEN05(E4M3, FP8, 32, "mxf8f6f4", 1, E8M0), \
    SCALED_TCGEN05(E4M3, FP8 | FP4, 32, "mxf8f6f4", 1, E8M0)
static const MatrixUnit b200_units[] = {TCGEN05(I8, BYTES, 4, "i8"), BLACKWELL_UNITS};
static const MatrixUnit b300_units[] = {BLACKWELL_UNITS};
static const MatrixUnit rtx_units[] = {
    ADA_UNITS(512),
    SCALED_MMA(E2M1, FP4,       64, warp_a8, warp_b8, "mxf4nvf4", 2, E8M0),
    SCALED_MMA(E2M1, FP4,       64, warp_a8, warp_b8, "mxf4nvf4", 4, E4M3),
    SCALED_MMA(E4M3, FP8,       32, warp_a4, warp_b4, "mxf8f6f4", 1, E8M0),
    SCALED_MMA(E4M3, FP8 | FP4, 32, mixed_a, mixed_b, "mxf8f6f4", 1, E8M0),
};

// ---- Costs. docs/schedules.md gives their sources. A GPU with no published figure takes its neighbour's.

#define COSTS(name, sms, warps, vector, special, l2, memory) \
    .gpu = (name), .units = (sms), .resident_warps = (warps), .vector_rate = (vector), .special_rate = (special), \
    .shared_bytes = 128, .store_bytes = 32, .l2_bytes = (l2), .memory_bytes = (memory), .shared_latency = 30, \
    .barrier_latency = 16, .signal_latency = 90, .copy_issue = 48, .block_cycles = 600
#define AMPERE_COSTS .port_bytes = 64, .l2_latency = 206, .memory_latency = 552, .product_latency = 25
#define SERVER_COSTS .port_bytes = 128, .l2_latency = 460, .memory_latency = 1000, .product_latency = 120, \
    .tensor_bytes = 490, .tensor_latency = 20
#define DESKTOP_COSTS .port_bytes = 64, .l2_latency = 340, .memory_latency = 690, .product_latency = 25

static const Costs a100 = {COSTS("A100", 108, 64, 64, 16, 35, 11.7), AMPERE_COSTS};
static const Costs a10 = {COSTS("A10", 72, 48, 128, 16, 20, 4.4), AMPERE_COSTS};
static const Costs l40s = {COSTS("L40S", 142, 48, 128, 16, 20, 2.2), AMPERE_COSTS};
static const Costs h100 = {COSTS("H100 SXM", 132, 64, 128, 16, 44, 13.4), .port_bytes = 104, .l2_latency = 340,
                           .memory_latency = 690, .product_latency = 66};
static const Costs b200 = {COSTS("B200", 148, 64, 128, 16, 60, 28), SERVER_COSTS};
static const Costs b300 = {COSTS("B300", 148, 64, 128, 32, 60, 28), SERVER_COSTS};
static const Costs rtx_pro = {COSTS("RTX PRO 6000", 188, 48, 128, 16, 20, 3.3), DESKTOP_COSTS};
static const Costs gb10 = {COSTS("GB10", 48, 48, 128, 16, 20, 2.1), DESKTOP_COSTS};

// ---- Targets

#define NVIDIA(text, number, ptx, shared_kib, list, gpu) \
    .name = (text), .vendor = VENDOR_NVIDIA, .architecture = (number), .warp_size = WARP_SIZE, .max_warps = 32, \
    .shared_bytes = (shared_kib) * KIB, .register_file = 64 * KIB, .thread_registers = 255, \
    .reserved_shared_bytes = KIB, .named_barriers = 16, .async_sizes = 4 | 8 | 16, .units = (list), .unit_count = COUNT_OF(list), \
    .costs = &(gpu), .ptx_version = (ptx), .packed_bf16 = true
#define WITH_TMA .max_cluster = 8, .spatial = true, .vector_additions = true, .dependent_launch = true

const Target nvptx_targets[NVPTX_TARGET_COUNT] = {
    {NVIDIA("sm_80",   80,  78, 163, a100_units, a100),      .max_cluster = 1, .portable = true},
    {NVIDIA("sm_86",   86,  78, 99,  ampere_units, a10),     .max_cluster = 1, .portable = true},
    {NVIDIA("sm_89",   89,  78, 99,  ada_units, l40s),       .max_cluster = 1, .portable = true},
    {NVIDIA("sm_90a",  90,  80, 227, hopper_units, h100),    WITH_TMA, .multicast = true},
    {NVIDIA("sm_100a", 100, 86, 227, b200_units, b200),      WITH_TMA, .multicast = true, .tensor_columns = 512},
    {NVIDIA("sm_103a", 103, 88, 227, b300_units, b300),      WITH_TMA, .multicast = true, .tensor_columns = 512},
    {NVIDIA("sm_120a", 120, 87, 99,  rtx_units, rtx_pro),    WITH_TMA},
    {NVIDIA("sm_121a", 121, 88, 99,  rtx_units, gb10),       WITH_TMA},
};
// clang-format on
