"""Triton kernels that make AMD's waves exchange data, scale products and update memory."""

import triton
import triton.language as tl


@triton.jit
def square(ROWS: tl.constexpr, COLS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]


@triton.jit
def reduce(x, out, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr):
    """Sums along one axis. The shape decides which lanes meet."""
    tl.store(out + tl.arange(0, ROWS if AXIS else COLS), tl.sum(tl.load(x + square(ROWS, COLS)), AXIS))


@triton.jit
def scan(x, out, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr):
    at = square(ROWS, COLS)
    tl.store(out + at, tl.cumsum(tl.load(x + at), AXIS))


@triton.jit
def sort(x, out, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = square(ROWS, COLS)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@triton.jit
def add_rows(x, out, COLS: tl.constexpr, SEMANTICS: tl.constexpr):
    """Each block adds one row to `out` by atomics."""
    columns = tl.arange(0, COLS)
    tl.atomic_add(out + columns, tl.load(x + tl.program_id(0) * COLS + columns), sem=SEMANTICS)


@triton.jit
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    """One product. The compiler's options pick the instruction."""
    left, right = tl.load(a + square(M, K)), tl.load(b + square(K, N))
    tl.store(c + square(M, N), tl.dot(left, right, input_precision=PRECISION, out_dtype=c.dtype.element_ty))


@triton.jit
def scaled_product(a, a_scales, b, b_scales, c, M: tl.constexpr, K: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    """A @ B^T, with a power of two for each 32 along K. A byte holds two values of e2m1."""
    left = tl.load(a + square(M, K // 2 if A == "e2m1" else K))
    right = tl.load(b + square(M, K // 2 if B == "e2m1" else K))
    scales = square(M, K // 32)
    tl.store(
        c + square(M, M), tl.dot_scaled(left, tl.load(a_scales + scales), A, right.T, tl.load(b_scales + scales), B)
    )
