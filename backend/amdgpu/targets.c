// The target records of AMD's CDNA GPUs, and the layouts of their matrix instructions [CDNA 7.1.4].
//
// An MFMA leaves a lane four neighbours down a column. Given B and A in swapped order it computes the
// transposed product, whose runs lie along rows, so that they can be stored as vectors.
//
// A sum may take its terms in any order, as long as both operands agree. So in every unit a lane holds 16
// contiguous bytes along K, which is one read of shared memory, and feeds them to as many instructions as
// needed.
#include "amdgpu.h"

// clang-format off
#define LAYOUT(...) &(const Layout){COUNT_OF(((const Digit[]){__VA_ARGS__})), {__VA_ARGS__}}
#define REG(axis, stride) {LEVEL_REGISTER, axis, 2, stride}
#define LANE(axis, stride) {LEVEL_LANE, axis, 2, stride}
#define RUN_2(axis) REG(axis, 1)
#define RUN_4(axis) RUN_2(axis), REG(axis, 2)
#define RUN_8(axis) RUN_4(axis), REG(axis, 4)
#define RUN_16(axis) RUN_8(axis), REG(axis, 8)
#define SIXTEEN_LANES(axis) LANE(axis, 1), LANE(axis, 2), LANE(axis, 4), LANE(axis, 8)

// 16 x 16: four groups of 16 lanes, each with its own run of K, or of the result's columns.
#define GROUPS(axis, run) SIXTEEN_LANES(!(axis)), LANE(axis, run), LANE(axis, 2 * (run))
#define SMALL(element, name, run, result, speed)                                              \
    {"MFMA", "llvm.amdgcn.mfma." name, element, .m = 16, .n = 16, .k = 4 * (run), .warps = 1, \
     .k_major = K_MAJOR && (run) > 4, .a = LAYOUT(RUN_##run(1), GROUPS(1, run)),              \
     .b = LAYOUT(RUN_##run(0), GROUPS(0, run)), .c = &(result), .rate = (speed)}

static const Layout words = {8, {RUN_4(1), GROUPS(1, 4)}};
static const Layout doubles = {8, {REG(1, 4), REG(1, 8), GROUPS(1, 1)}};

// 32 x 32, of 16-bit floats. The hardware assigns the columns four at a time, alternately to each half of the
// wave. With lanes 4..7 and 8..11 of B exchanged, a lane gets eight neighbours instead, so the result can be
// the next product's A operand unchanged.
#define HALVES SIXTEEN_LANES(0), LANE(0, 16), LANE(1, 8)
#define LARGE(element, name, speed)                                                    \
    {"MFMA", "llvm.amdgcn.mfma." name, element, .m = 32, .n = 32, .k = 16, .warps = 1, \
     .k_major = K_MAJOR, .a = &large_a, .b = &large_b, .c = &large_c, .rate = (speed)}

static const Layout large_a = {9, {RUN_8(1), HALVES}};
static const Layout large_b = {
    9, {RUN_8(0), LANE(1, 1), LANE(1, 2), LANE(1, 8), LANE(1, 4), LANE(1, 16), LANE(0, 8)}};
static const Layout large_c = {10, {RUN_8(1), REG(1, 16), HALVES}};

// 16 x 16 x 128, at twice the rate or more. A lane holds two runs of 8-bit floats, or one of 4-bit floats. If there are
// scales, each group of lanes gives those of 32 terms.
enum { FP4 = 1 << E2M1, FP8 = 1 << E4M3 | 1 << E5M2 };

#define DEEP_FP8(axis) LAYOUT(RUN_16(axis), REG(axis, 64), GROUPS(axis, 16))
#define DEEP_FP4(axis) LAYOUT(RUN_16(axis), REG(axis, 16), GROUPS(axis, 32))
#define DEEP(element, left, right, speed)                                                                     \
    "MFMA", "llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4", element, .m = 16, .n = 16, .k = 128, .warps = 1,   \
    .k_major = ((left) | (right)) != FP8, .a = DEEP_##left(1), .b = DEEP_##right(0), .c = &words, .rate = (speed), \
    .takes = {left, right}
#define SCALED .run = 32, .scale = E8M0, .scales = {LAYOUT(GROUPS(1, 1)), LAYOUT(GROUPS(0, 1))}

#define WIDE_FLOATS                          \
    SMALL(F32, "f32.16x16x4f32", 4, words, 128),  \
    SMALL(F64, "f64.16x16x4f64", 2, doubles, 128)
#define HALF_FLOATS_BY_FOURS(rate)                 \
    SMALL(F16, "f32.16x16x16f16", 8, words, rate),       \
    SMALL(BF16, "f32.16x16x16bf16.1k", 8, words, rate),  \
    LARGE(F16, "f32.32x32x8f16", rate),                  \
    LARGE(BF16, "f32.32x32x8bf16.1k", rate)

// Without transposing reads, narrow operands are transposed on their way into shared memory.
#define K_MAJOR true
static const MatrixUnit cdna2_units[] = {
    HALF_FLOATS_BY_FOURS(512),
    WIDE_FLOATS,
    SMALL(TF32, "f32.16x16x4f32", 4, words, 128),
    SMALL(I8, "i32.16x16x16i8", 16, words, 512),
};

static const MatrixUnit cdna3_units[] = {
    HALF_FLOATS_BY_FOURS(1024),
    WIDE_FLOATS,
    SMALL(TF32, "f32.16x16x8.xf32", 4, words, 512),
    SMALL(I8, "i32.16x16x32.i8", 16, words, 2048),
    SMALL(E4M3_FNUZ, "f32.16x16x32.fp8.fp8", 16, words, 2048),
    SMALL(E5M2_FNUZ, "f32.16x16x32.bf8.bf8", 16, words, 2048),
};

#undef K_MAJOR
#define K_MAJOR false
static const MatrixUnit cdna4_units[] = {
    SMALL(F16, "f32.16x16x32.f16", 8, words, 2048),
    SMALL(BF16, "f32.16x16x32.bf16", 8, words, 2048),
    LARGE(F16, "f32.32x32x16.f16", 2048),
    LARGE(BF16, "f32.32x32x16.bf16", 2048),
    WIDE_FLOATS,
    SMALL(TF32, "f32.16x16x4f32", 4, words, 128),
    SMALL(I8, "i32.16x16x64.i8", 16, words, 4096),
    {DEEP(E4M3, FP8, FP8, 4096)},
    SMALL(E4M3, "f32.16x16x32.fp8.fp8", 16, words, 2048),
    SMALL(E5M2, "f32.16x16x32.bf8.bf8", 16, words, 2048),
    {DEEP(E2M1, FP4, FP4, 8192), SCALED},
    {DEEP(E4M3, FP8, FP8, 4096), SCALED},
    {DEEP(E4M3, FP8, FP4, 4096), SCALED},
    {DEEP(E4M3, FP4, FP8, 4096), SCALED},
};

// docs/schedules.md gives the sources of the costs. A GPU with no published figure takes its neighbour's.
#define COSTS(name, cus, shared, l2, memory)                                                                   \
    {.gpu = (name), .units = (cus), .resident_warps = 32, .vector_rate = 64, .special_rate = 16,               \
     .shared_bytes = (shared), .port_bytes = 64, .store_bytes = 64, .l2_bytes = (l2), .memory_bytes = (memory), \
     .shared_latency = 60, .l2_latency = 456, .memory_latency = 900, .product_latency = 32,                    \
     .barrier_latency = 16, .block_cycles = 600}

static const Costs cdna2_costs = COSTS("MI210", 104, 128, 19, 7.6);
static const Costs cdna3_costs = COSTS("MI300X", 304, 128, 32, 6.6);
static const Costs cdna4_costs = COSTS("MI355X", 256, 256, 40, 10.3);

// Each of a compute unit's four SIMDs has 512 registers for a lane, all of which one wave may take.
#define CDNA(generation)                                                                   \
    .vendor = VENDOR_AMD, .warp_size = WAVE_SIZE, .max_warps = 16, .max_cluster = 1,       \
    .register_file = 4 * WAVE_SIZE * 512, .thread_registers = 512, .named_barriers = 1,    \
    .bounded_accesses = true, .loose_vectors = true, .wave_group_warps = 8,                \
    .loads_in_order = true, .costs = &generation##_costs,                                  \
    .units = generation##_units, .unit_count = COUNT_OF(generation##_units)

const Target amdgpu_targets[AMDGPU_TARGET_COUNT] = {
    {"gfx90a", CDNA(cdna2), .architecture = CDNA2, .shared_bytes = 64 << 10},
    {"gfx942", CDNA(cdna3), .architecture = CDNA3, .shared_bytes = 64 << 10, .chiplets = 8},
    {"gfx950", CDNA(cdna4), .architecture = CDNA4, .shared_bytes = 160 << 10, .chiplets = 8,
     .async_sizes = VECTOR_BYTES, .async_chunk = WAVE_SIZE * VECTOR_BYTES},
};
// clang-format on
