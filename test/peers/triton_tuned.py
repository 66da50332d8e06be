"""Triton kernels written for speed. specs.py gives their signatures and tile sizes."""

import triton
import triton.language as tl

# Triton reads annotations on kernel parameters as types, so only constexprs carry one.


@triton.jit
def vadd(x, y, out, n, BLOCK: tl.constexpr):
    """out = x + y in f32; n % 16 == 0."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    tl.store(out + i, tl.load(x + i, live) + tl.load(y + i, live), live)


@triton.jit
def softmax(x, out, COLS: tl.constexpr):
    """One dense f32 row per block, held in registers."""
    i = tl.program_id(0) * COLS + tl.arange(0, COLS)
    v = tl.load(x + i)
    e = tl.exp2((v - tl.max(v, 0)) * 1.4426950408889634)
    tl.store(out + i, e * (1.0 / tl.sum(e, 0)))


@triton.jit
def rmsnorm(x, w, out, eps, COLS: tl.constexpr):
    """One dense bf16 row per block, f32 arithmetic."""
    col = tl.arange(0, COLS)
    i = tl.program_id(0) * COLS + col
    v = tl.load(x + i).to(tl.float32)
    gain = tl.load(w + col).to(tl.float32)
    r = tl.rsqrt(tl.sum(v * v, 0) * (1.0 / COLS) + eps)
    tl.store(out + i, (v * r * gain).to(tl.bfloat16))


@triton.jit
def tile_origin(t, M, N, BM: tl.constexpr, BN: tl.constexpr):
    """Walk output tiles in bands of 8 tile rows, for L2 reuse."""
    per_band = 8 * tl.cdiv(N, BN)
    top = t // per_band * 8
    rows = tl.minimum(tl.cdiv(M, BM) - top, 8)
    r = t % per_band
    return (top + r % rows) * BM, r // rows * BN


@triton.jit
def gemm_ptr(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """C[M,N] = A[M,K] @ B[N,K]^T, all dense. Any M; N % 16 == 0; K % BK == 0."""
    tl.assume(M > 0)
    tl.assume(N > 0)
    tl.assume(K > 0)
    m0, n0 = tile_origin(tl.program_id(0), M, N, BM, BN)
    tl.assume(m0 >= 0)
    tl.assume(n0 >= 0)
    m = m0 + tl.arange(0, BM)
    n = n0 + tl.arange(0, BN)
    k = tl.arange(0, BK)
    # Edge rows are clamped, so the loop needs no mask.
    pa = a + (tl.minimum(m, M - 1)[:, None] * K + k[None, :])
    pb = b + (tl.minimum(n, N - 1)[None, :] * K + k[:, None])
    acc = tl.zeros((BM, BN), tl.float32)
    steps = K // BK
    tl.assume(steps > 0)  # Else ptxas serializes every wgmma on sm_90 (C7515).
    for _ in range(steps):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK
    live = (m < M)[:, None] & (n < N)[None, :]
    tl.store(c + (m[:, None] * N + n[None, :]), acc.to(tl.bfloat16), live)


@triton.jit
def gemm_tma(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WS: tl.constexpr):
    """The same product through tensor descriptors built on the host."""
    m0, n0 = tile_origin(tl.program_id(0), M, N, BM, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    # Without the maximum, the zero-trip path makes ptxas serialize every wgmma (C7515).
    for k in tl.range(tl.maximum(tl.cdiv(K, BK), 1), warp_specialize=WS):
        acc = tl.dot(a.load([m0, k * BK]), b.load([n0, k * BK]).T, acc)
    c.store([m0, n0], acc.to(tl.bfloat16))


@triton.jit
def gemm_devtma(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WS: tl.constexpr):
    """Descriptors built on the device, in the hidden global scratch buffer."""
    gemm_tma(
        tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK]),
        tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK]),
        tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN]),
        M,
        N,
        K,
        BM,
        BN,
        BK,
        WS,
    )


@triton.jit
def attend(q, kt, v, acc, top, total, scale, keep):
    """One online-softmax step in base 2. `keep` is a mask or None; scale > 0."""
    s = tl.dot(q, kt)
    if keep is not None:
        s = tl.where(keep, s, float("-inf"))
    new_top = tl.maximum(top, tl.max(s, 1) * scale)
    p = tl.exp2(s * scale - new_top[:, None])
    fade = tl.exp2(top - new_top)
    acc = tl.dot(p.to(tl.bfloat16), v, acc * fade[:, None])
    return acc, new_top, total * fade + tl.sum(p, 1)


@triton.jit
def attn_ptr(
    q,
    k,
    v,
    out,
    S,
    sm_scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    """Dense bf16 [heads, S, D]; S % BM == 0; grid (S / BM, heads)."""
    tl.assume(S > 0)
    m0 = tl.program_id(0) * BM
    head = tl.program_id(1) * S * D
    m = m0 + tl.arange(0, BM)
    n = tl.arange(0, BN)
    d = tl.arange(0, D)
    at_q = head + m[:, None] * D + d[None, :]
    at_k = head + n[None, :] * D + d[:, None]
    at_v = head + n[:, None] * D + d[None, :]
    qt = tl.load(q + at_q)
    scale = sm_scale * 1.4426950408889634
    acc = tl.zeros((BM, D), tl.float32)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    for j in range(0, m0 if CAUSAL else S, BN):
        acc, top, total = attend(qt, tl.load(k + j * D + at_k), tl.load(v + j * D + at_v), acc, top, total, scale, None)
    if CAUSAL:  # Only the diagonal blocks pay for a mask.
        for j in tl.range(m0, m0 + BM, BN, num_stages=1):
            acc, top, total = attend(
                qt,
                tl.load(k + j * D + at_k),
                tl.load(v + j * D + at_v),
                acc,
                top,
                total,
                scale,
                m[:, None] >= (j + n)[None, :],
            )
    tl.store(out + at_q, (acc * (1.0 / total)[:, None]).to(tl.bfloat16))


@triton.jit
def attn_tma(
    q,
    k,
    v,
    out,
    S,
    sm_scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    WS: tl.constexpr,
):
    """The same, through host descriptors over [heads * S, D]."""
    m0 = tl.program_id(0) * BM
    head = tl.program_id(1) * S
    qt = q.load([head + m0, 0])
    scale = sm_scale * 1.4426950408889634
    acc = tl.zeros((BM, D), tl.float32)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    for j in tl.range(0, m0 if CAUSAL else S, BN, warp_specialize=WS):
        acc, top, total = attend(qt, k.load([head + j, 0]).T, v.load([head + j, 0]), acc, top, total, scale, None)
    if CAUSAL:
        m = m0 + tl.arange(0, BM)
        # On sm_100, specializing the first loop but not this one fails to compile.
        for j in tl.range(m0, m0 + BM, BN, num_stages=None if WS else 1, warp_specialize=WS):
            keep = m[:, None] >= (j + tl.arange(0, BN))[None, :]
            acc, top, total = attend(qt, k.load([head + j, 0]).T, v.load([head + j, 0]), acc, top, total, scale, keep)
    out.store([head + m0, 0], (acc * (1.0 / total)[:, None]).to(tl.bfloat16))


@triton.jit
def attn_devtma(
    q,
    k,
    v,
    out,
    S,
    sm_scale,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    WS: tl.constexpr,
):
    """Descriptors built on the device: the form that sm_90 warp specialization accepts."""
    rows = tl.num_programs(1) * S
    attn_tma(
        tl.make_tensor_descriptor(q, [rows, D], [D, 1], [BM, D]),
        tl.make_tensor_descriptor(k, [rows, D], [D, 1], [BN, D]),
        tl.make_tensor_descriptor(v, [rows, D], [D, 1], [BN, D]),
        tl.make_tensor_descriptor(out, [rows, D], [D, 1], [BM, D]),
        S,
        sm_scale,
        BM,
        BN,
        D,
        CAUSAL,
        WS,
    )
