"""Triton's block-scaled products. A is [M, K] and B is [N, K]. A byte holds two values of e2m1."""

import triton
import triton.language as tl


@triton.jit
def tile(base, row, column, pitch, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Pointers to a tile of a row-major matrix."""
    return base + (row + tl.arange(0, ROWS))[:, None] * pitch + (column + tl.arange(0, COLUMNS))[None, :]


@triton.jit
def tile_origin(M, BM: tl.constexpr, BN: tl.constexpr):
    """Blocks go down columns of eight tiles, so that those that run together share operands."""
    height = tl.minimum(M // BM, 8)
    index = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    band = height * tl.num_programs(1)
    return (index // band * height + index % height) * BM, index % band // height * BN


@triton.jit
def scales_of(scales, row, step, K, ROWS: tl.constexpr, BK: tl.constexpr, RUN: tl.constexpr, ORDER: tl.constexpr):
    """One step's scales as [ROWS, runs], from any of the orders that specs.scaled_gemm names."""
    RUNS: tl.constexpr = BK // RUN
    if ORDER == "grouped":
        stored = scales.load([0, row // 128, step * (RUNS // 4), 0, 0])
        plain = stored.reshape(ROWS // 128, RUNS // 4, 32, 4, 4).permute(0, 3, 2, 1, 4).reshape(ROWS, RUNS)
    elif ORDER == "shuffled":
        stored = tl.load(tile(scales, row // 32, step * BK, K, ROWS // 32, BK))
        plain = stored.reshape(ROWS // 32, RUNS // 8, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2).reshape(ROWS, RUNS)
    else:
        plain = tl.load(tile(scales, row, step * RUNS, K // BK * RUNS, ROWS, RUNS))
    return plain


@triton.jit
def scaled_gemm_ptr(
    a,
    a_scales,
    b,
    b_scales,
    c,
    M,
    N,
    K,
    A: tl.constexpr,
    B: tl.constexpr,
    RUN: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    ORDER: tl.constexpr,
):
    """The tiles divide the sizes. An A of 16 bits has no scales, and with a RUN of 0 B has none either."""
    m, n = tile_origin(M, BM, BN)
    A_PACK: tl.constexpr = 2 if A == "e2m1" else 1
    B_PACK: tl.constexpr = 2 if B == "e2m1" else 1
    IS_NARROW: tl.constexpr = a.dtype.element_ty.primitive_bitwidth == 8
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(K // BK):
        left = tl.load(tile(a, m, step * (BK // A_PACK), K // BK * (BK // A_PACK), BM, BK // A_PACK))
        right = tl.load(tile(b, n, step * (BK // B_PACK), K // BK * (BK // B_PACK), BN, BK // B_PACK))
        left_scales = scales_of(a_scales, m, step, K, BM, BK, RUN, ORDER) if RUN and IS_NARROW else None
        right_scales = scales_of(b_scales, n, step, K, BN, BK, RUN, ORDER) if RUN else None
        acc = tl.dot_scaled(left, left_scales, A, right.T, right_scales, B, acc)
    tl.store(tile(c, m, n, N, BM, BN), acc)


@triton.jit
def scaled_gemm_tma(
    a,
    a_scales,
    b,
    b_scales,
    c,
    M,
    N,
    K,
    A: tl.constexpr,
    B: tl.constexpr,
    RUN: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    ORDER: tl.constexpr,
    WS: tl.constexpr,
):
    m, n = tile_origin(M, BM, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(K // BK, warp_specialize=WS):
        left, right = a.load([m, step * a.block_shape[1]]), b.load([n, step * b.block_shape[1]])
        left_scales = scales_of(a_scales, m, step, K, BM, BK, RUN, ORDER)
        right_scales = scales_of(b_scales, n, step, K, BN, BK, RUN, ORDER)
        acc = tl.dot_scaled(left, left_scales, A, right.T, right_scales, B, acc)
    c.store([m, n], acc.to(c.dtype))
