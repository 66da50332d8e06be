"""Triton kernels that take any element type, operand order and alignment.

Triton chooses the instructions. A_T and B_T say that an operand is stored transposed: A as [K, M]
and B as [N, K].
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def product(a, b, acc):
    return tl.dot(a, b, acc, out_dtype=acc.dtype)


@triton.jit
def load_tile(base, rows, columns, row_count, column_count, TRANSPOSED: tl.constexpr):
    live = (rows < row_count)[:, None] & (columns < column_count)[None, :]
    m, n = rows[:, None], columns[None, :]
    return tl.load(base + (m + n * row_count if TRANSPOSED else m * column_count + n), live, 0.0)


@triton.jit
def gemm_masked(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_T: tl.constexpr,
    B_T: tl.constexpr,
):
    """C = A @ B through pointers, with every edge masked."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for step in range(tl.cdiv(K, BK)):
        k = step * BK + tl.arange(0, BK)
        acc = product(load_tile(a, m, k, M, K, A_T), load_tile(b, k, n, K, N, B_T), acc)
    tl.store(c + (m[:, None] * N + n[None, :]), acc, (m < M)[:, None] & (n < N)[None, :])


@triton.jit
def gemm_persistent(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_T: tl.constexpr,
    B_T: tl.constexpr,
    WS: tl.constexpr,
):
    """C = A @ B through tensor descriptors. Each block takes several tiles."""
    across = tl.cdiv(N, BN)
    for tile in tl.range(
        tl.program_id(0),
        tl.cdiv(M, BM) * across,
        tl.num_programs(0),
        flatten=WS,
        warp_specialize=WS,
    ):
        m, n = tile // across * BM, tile % across * BN
        acc = tl.zeros((BM, BN), c.dtype)
        for step in range(tl.cdiv(K, BK)):
            k = step * BK
            left = a.load([k, m]).T if A_T else a.load([m, k])
            right = b.load([n, k]).T if B_T else b.load([k, n])
            acc = product(left, right, acc)
        c.store([m, n], acc)


@triton.jit
def transpose(x, out, rows, columns, BM: tl.constexpr, BN: tl.constexpr):
    """out = x^T, through shared memory."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    tile = load_tile(x, m, n, rows, columns, False)
    tl.store(out + (n[:, None] * rows + m[None, :]), tile.T, (n < columns)[:, None] & (m < rows)[None, :])


@triton.jit
def convert(x, out, SIZE: tl.constexpr):
    """out = x in another type. Neighbours convert in packed pairs."""
    at = tl.arange(0, SIZE)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


@triton.jit
def column_sums(x, out, turn, COLS: tl.constexpr):
    """Each block adds one row to `out`, under a lock in global memory."""
    columns = tl.arange(0, COLS)
    row = tl.load(x + tl.program_id(0) * COLS + columns)
    while tl.atomic_cas(turn, 0, 1) == 1:
        pass
    tl.store(out + columns, tl.load(out + columns) + row)
    tl.debug_barrier()
    tl.atomic_xchg(turn, 0)


@triton.jit
def dependent_double(x, out, SIZE: tl.constexpr):
    """out = 2 * x, in a launch that may overlap its neighbours."""
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    gdc_wait()
    values = tl.load(x + at)
    gdc_launch_dependents()
    tl.store(out + at, 2 * values)
