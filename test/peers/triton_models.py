"""Triton's versions of the programs in test/workloads, over the same tensors. bench/speed/rivals.py tunes them.

Where a kernel reads a tensor with `tile`, it takes a pointer or a tensor descriptor.
"""

import triton
import triton.language as tl

LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def tile(matrix, row, column, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Whole tiles only."""
    if isinstance(matrix, tl.tensor_descriptor):
        return matrix.load([row, column])
    else:
        return tl.load(matrix + (row * width + column) + offsets(width, ROWS, COLUMNS))


@triton.jit
def offsets(width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * width + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def trips(size, step):
    """Unless it knows of a first trip, ptxas serializes every wgmma (C7515)."""
    count = size // step
    tl.assume(count > 0)
    return count


@triton.jit
def store_rows(out, m, n, M, N, values):
    tl.store(out + (m[:, None] * N + n[None, :]), values, (m < M)[:, None])


# Products. Each output is [M, N], and each weight matrix [N, K].


@triton.jit
def gemm_persistent(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WS: tl.constexpr):
    """Walks the tiles in bands of 8 rows, for reuse in L2."""
    rows, columns = tl.cdiv(M, BM), tl.cdiv(N, BN)
    for t in tl.range(tl.program_id(0), rows * columns, tl.num_programs(0), flatten=True, warp_specialize=WS):
        top, r = t // (8 * columns) * 8, t % (8 * columns)
        height = tl.minimum(rows - top, 8)
        m, n = (top + r % height) * BM, r // height * BN
        acc = tl.zeros((BM, BN), tl.float32)
        for k in range(trips(K, BK)):
            acc = tl.dot(a.load([m, k * BK]), b.load([n, k * BK]).T, acc)
        left, right = acc.to(tl.bfloat16).reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
        c.store([m, n], left)  # Halves leave room for another stage.
        c.store([m, n + BN // 2], right)


@triton.jit
def gemm_parts(a, b, parts, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The third axis of the grid cuts K, and each part has an output of its own."""
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    steps = trips(K, BK * tl.num_programs(2))
    k = tl.program_id(2) * steps * BK + tl.arange(0, BK)
    pa, pb = a + (tl.minimum(m, M - 1)[:, None] * K + k[None, :]), b + (n[None, :] * K + k[:, None])
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(steps):
        acc = tl.dot(tl.load(pa + i * BK), tl.load(pb + i * BK), acc)
    store_rows(parts + tl.program_id(2) * M * N, m, n, M, N, acc)


@triton.jit
def sum_parts(parts, out, size, PARTS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK
    tl.store(out + at + tl.arange(0, BLOCK), tl.sum(tile(parts, 0, at, size, PARTS, BLOCK), 0))


@triton.jit
def split_k(A, B, C, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """B is [K, N], and the parts add to C."""
    m, n, steps = tl.program_id(0) * BM, tl.program_id(1) * BN, trips(K, BK * tl.num_programs(2))
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(steps):
        k = (tl.program_id(2) * steps + i) * BK
        acc = tl.dot(tile(A, m, k, K, BM, BK), tile(B, k, n, N, BK, BN), acc)
    tl.atomic_add(C + (m * N + n) + offsets(N, BM, BN), acc, sem="relaxed")


@triton.jit
def narrow_weights(
    X,
    W,
    scales,
    points,
    Y,
    M,
    N,
    K,
    FORMAT: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    SWAP: tl.constexpr,
):
    """FORMAT names the program: "w8a16", "w4a16" or "int4". With SWAP the weights are the left operand."""
    first = tl.program_id(1) * BN
    m, n, steps = tl.program_id(0) * BM + tl.arange(0, BM), first + tl.arange(0, BN), trips(K, 128)
    px = X + (tl.minimum(m, M - 1)[:, None] * K + tl.arange(0, 128)[None, :])
    acc = tl.zeros((BN, BM) if SWAP else (BM, BN), tl.float32)
    for i in range(steps):
        x = tl.load(px + i * 128)
        if FORMAT == "w8a16":
            w = tile(W, first, i * 128, K, BN, 128).to(x.dtype)
        else:
            packed = tile(W, first, i * 64, steps * 64, BN, 64)
            codes = tl.join(packed & 15, packed >> 4).reshape(BN, 128).to(x.dtype)
            if FORMAT == "int4":
                w = (codes - 8) * tl.load(scales + n * steps + i)[:, None]
            else:
                w = (codes - tl.load(points + i * N + n).to(x.dtype)[:, None]) * tl.load(scales + i * N + n)[:, None]
        acc = tl.dot(w, x.T, acc) if SWAP else tl.dot(x, w.T, acc)
    y = acc.T if SWAP else acc
    store_rows(Y, m, n, M, N, y * tl.load(scales + n)[None, :] if FORMAT == "w8a16" else y)


@triton.jit
def fp8_block(A, sa, B, sb, C, M, N, K, BM: tl.constexpr, SCALES_BY_ROW: tl.constexpr):
    """A's scales are [M, K / 128] if SCALES_BY_ROW, else [K / 128, M]."""
    top, left, steps = tl.program_id(0) * BM, tl.program_id(1) * 128, trips(K, 128)
    m = top + tl.arange(0, BM)
    acc = tl.zeros((BM, 128), tl.float32)
    for i in range(steps):
        scale = tl.load(sa + (m * steps + i if SCALES_BY_ROW else i * M + m))
        scale *= tl.load(sb + tl.program_id(1) * steps + i)
        acc += tl.dot(tile(A, top, i * 128, K, BM, 128), tile(B, left, i * 128, K, 128, 128).T) * scale[:, None]
    store_rows(C, m, left + tl.arange(0, 128), M, N, acc)


@triton.jit
def widen_fp4(packed, scales, ROWS: tl.constexpr, BK: tl.constexpr):
    codes = tl.join(packed & 15, packed >> 4).reshape(ROWS, BK // 32, 32).to(tl.uint16)
    values = ((codes & 8) << 12 | (codes & 7) << 6).to(tl.bfloat16, bitcast=True) * 2.0**126
    return (values * (scales.to(tl.uint16) << 7).to(tl.bfloat16, bitcast=True)[:, :, None]).reshape(ROWS, BK)


@triton.jit
def fp4_gemm(
    X, xs, W, ws, Y, M, N, K, alpha, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SCALED: tl.constexpr
):
    """MXFP4, by Triton's scaled product or widened by hand."""
    m, n, steps = tl.program_id(0) * BM, tl.program_id(1) * BN, trips(K, BK)
    CODES: tl.constexpr = BK // 2
    SCALES: tl.constexpr = BK // 32
    acc = tl.zeros((BM, BN), tl.float32)
    for i in range(steps):
        x, sx = tile(X, m, i * CODES, steps * CODES, BM, CODES), tile(xs, m, i * SCALES, steps * SCALES, BM, SCALES)
        w, sw = tile(W, n, i * CODES, steps * CODES, BN, CODES), tile(ws, n, i * SCALES, steps * SCALES, BN, SCALES)
        if SCALED:
            acc = tl.dot_scaled(x, sx, "e2m1", w.T, sw, "e2m1", acc)
        else:
            acc = tl.dot(widen_fp4(x, sx, BM, BK), widen_fp4(w, sw, BN, BK).T, acc)
    store_rows(Y, m + tl.arange(0, BM), n + tl.arange(0, BN), M, N, acc * alpha)


@triton.jit
def gemv(x, W, y, K, BN: tl.constexpr, BK: tl.constexpr):
    first = tl.program_id(0) * BN
    acc = tl.zeros((BN, BK), tl.float32)
    for k in range(0, K, BK):
        acc += tile(W, first, k, K, BN, BK).to(tl.float32) * tl.load(x + k + tl.arange(0, BK)).to(tl.float32)[None, :]
    tl.store(y + first + tl.arange(0, BN), tl.sum(acc, 1))


@triton.jit
def experts(
    X,
    W,
    gates,
    order,
    expert,
    Y,
    jobs,
    N,
    K,
    TOP: tl.constexpr,
    SWIGLU: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """Y[job] is X[job / TOP] times its expert's weights, and then its gate. With SWIGLU an expert has 2 N rows."""
    job = tl.load(order + tl.program_id(1) * BM + tl.arange(0, BM))
    live, first = job < jobs, tl.program_id(0) * BN
    row = tl.load(expert + tl.program_id(1)) * (2 * N if SWIGLU else N) + first
    px = X + ((job // TOP)[:, None] * K + tl.arange(0, BK)[None, :])
    acc, up = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for i in range(trips(K, BK)):
        x = tl.load(px + i * BK, live[:, None], 0.0)
        acc = tl.dot(x, tile(W, row, i * BK, K, BN, BK).T, acc)
        if SWIGLU:
            up = tl.dot(x, tile(W, row + N, i * BK, K, BN, BK).T, up)
    acc *= tl.sigmoid(acc) * up if SWIGLU else tl.load(gates + job, live, 0.0)[:, None]
    store_rows(Y, job, first + tl.arange(0, BN), jobs, N, acc)


@triton.jit
def sum_experts(outs, Y, D, TOP: tl.constexpr, BLOCK: tl.constexpr):
    token, first = tl.program_id(1), tl.program_id(0) * BLOCK
    total = tl.sum(tile(outs, token * TOP, first, D, TOP, BLOCK).to(tl.float32), 0)
    tl.store(Y + token * D + first + tl.arange(0, BLOCK), total)


# Attention. `scale` is positive.


@triton.jit
def softmax_start(ROWS: tl.constexpr, D: tl.constexpr):
    return tl.zeros((ROWS, D), tl.float32), tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.float32)


@triton.jit
def softmax_step(score, values, acc, top, total, scale):
    new_top = tl.maximum(top, tl.max(score, 1) * (scale * LOG2E))
    p, fade = tl.exp2(score * (scale * LOG2E) - new_top[:, None]), tl.exp2(top - new_top)
    return tl.dot(p.to(tl.bfloat16), values, acc * fade[:, None]), new_top, total * fade + tl.sum(p, 1)


@triton.jit
def attn_bwd(Q, K, V, dO, L, delta, dQ, dK, dV, S, scale, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    head = tl.program_id(1) * S
    mine = head + tl.program_id(0) * BK
    key, value = tile(K, mine, 0, D, BK, D), tile(V, mine, 0, D, BK, D)
    dk, dv = tl.zeros((BK, D), tl.float32), tl.zeros((BK, D), tl.float32)
    for i in range(trips(S, BQ)):
        row = head + i * BQ
        query, dout, q = tile(Q, row, 0, D, BQ, D), tile(dO, row, 0, D, BQ, D), row + tl.arange(0, BQ)
        p = tl.exp2(tl.dot(key, query.T) * (scale * LOG2E) - tl.load(L + q)[None, :])
        dv = tl.dot(p.to(tl.bfloat16), dout, dv)
        ds = (p * (tl.dot(value, dout.T) - tl.load(delta + q)[None, :])).to(tl.bfloat16)
        dk = tl.dot(ds, query, dk)
        if isinstance(dQ, tl.tensor_descriptor):
            dQ.atomic_add([row, 0], tl.dot(ds.T, key))
        else:
            tl.atomic_add(dQ + row * D + offsets(D, BQ, D), tl.dot(ds.T, key), sem="relaxed")
    tl.store(dK + mine * D + offsets(D, BK, D), dk * scale)
    tl.store(dV + mine * D + offsets(D, BK, D), dv)


@triton.jit
def decode(
    Q,
    K,
    V,
    pages,
    lengths,
    O,
    logs,
    L,
    scale,
    R: tl.constexpr,
    D: tl.constexpr,
    PAGED: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
):
    """R queries share a head of the cache, in pages of 16. Several splits leave their outputs for `merge_splits`."""
    g, split, b, G = tl.program_id(0), tl.program_id(1), tl.program_id(2), tl.num_programs(0)
    head, r, length = b * G + g, tl.arange(0, 16), tl.load(lengths + b)
    query = tl.load(Q + head * R * D + offsets(D, 16, D), (r < R)[:, None], 0.0)
    run = tl.cdiv(length, SPLITS * BK) * BK
    acc, top, total = softmax_start(16, D)
    for first in range(split * run, tl.minimum(length, (split + 1) * run), BK):
        k = first + tl.arange(0, BK)
        live = k < length
        slot = tl.load(pages + b * L + k // 16, live, 0) * 16 + k % 16 if PAGED else b * L * 16 + k
        at = (slot * G + g)[:, None] * D + tl.arange(0, D)[None, :]
        keys, values = tl.load(K + at, live[:, None], 0.0), tl.load(V + at, live[:, None], 0.0)
        score = tl.where(live[None, :], tl.dot(query, keys.to(tl.bfloat16).T), float("-inf"))
        acc, top, total = softmax_step(score, values.to(tl.bfloat16), acc, top, total, scale)
    row = (head * SPLITS + split) * R
    tl.store(O + row * D + offsets(D, 16, D), acc / tl.maximum(total, 1e-30)[:, None], (r < R)[:, None])
    if SPLITS > 1:
        tl.store(logs + row + r, top + tl.log2(total), r < R)


@triton.jit
def merge_splits(parts, logs, O, R: tl.constexpr, D: tl.constexpr, SPLITS: tl.constexpr):
    head = tl.program_id(0)
    lse = tile(logs, head * SPLITS, 0, R, SPLITS, R)
    weights = tl.exp2(lse - tl.max(lse, 0)[None, :])
    outputs = tile(parts, head * SPLITS * R, 0, D, SPLITS * R, D).reshape(SPLITS, R, D)
    tl.store(
        O + head * R * D + offsets(D, R, D), tl.sum(outputs * weights[:, :, None], 0) / tl.sum(weights, 0)[:, None]
    )


@triton.jit
def paged_prefill(Q, K, V, pages, starts, lengths, O, L, G, scale, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    """Pages of 16. Only the tiles that cross the diagonal pay for masks."""
    h, b, H = tl.program_id(1), tl.program_id(2), tl.num_programs(1)
    end, length = tl.load(starts + b + 1), tl.load(lengths + b)
    first = tl.load(starts + b) + tl.program_id(0) * BQ
    q, d = first + tl.arange(0, BQ), tl.arange(0, D)
    at_q = (q * H + h)[:, None] * D + d[None, :]
    query = tl.load(Q + at_q, (q < end)[:, None], 0.0)
    whole = (first + length - end) // BK * BK
    acc, top, total = softmax_start(BQ, D)
    for masked in tl.static_range(2):
        for j in range(whole if masked else 0, tl.minimum(first + BQ, end) + length - end if masked else whole, BK):
            k = j + tl.arange(0, BK)
            seen = tl.minimum(k, length - 1) if masked else k
            slot = tl.load(pages + b * L + seen // 16) * 16 + seen % 16
            at = (slot * G + h // (H // G))[:, None] * D + d[None, :]
            score = tl.dot(query, tl.load(K + at).T)
            if masked:
                score = tl.where(k[None, :] <= (q + length - end)[:, None], score, float("-inf"))
            acc, top, total = softmax_step(score, tl.load(V + at), acc, top, total, scale)
    tl.store(O + at_q, acc / total[:, None], (q < end)[:, None])


@triton.jit
def mla_decode(Q, C, pages, lengths, O, L, scale, BH: tl.constexpr, BK: tl.constexpr):
    """A row is 512 latent lanes and 64 rotary ones, in pages of 64."""
    b = tl.program_id(1)
    row, length = (b * tl.num_programs(0) + tl.program_id(0)) * BH, tl.load(lengths + b)
    qc, qr = tile(Q, row, 0, 576, BH, 512), tile(Q, row, 512, 576, BH, 64)
    acc, top, total = softmax_start(BH, 512)
    for first in range(0, length, BK):
        page = C + (tl.load(pages + b * L + first // 64) * 64 + first % 64) * 576
        live = first + tl.arange(0, BK) < length
        latent = tl.load(page + offsets(576, BK, 512), live[:, None], 0.0)
        rotary = tl.load(page + 512 + offsets(576, BK, 64), live[:, None], 0.0)
        score = tl.where(live[None, :], tl.dot(qr, rotary.T, tl.dot(qc, latent.T)), float("-inf"))
        acc, top, total = softmax_step(score, latent, acc, top, total, scale)
    tl.store(O + row * 512 + offsets(512, BH, 512), acc / total[:, None])


@triton.jit
def lin_attn(Q, K, V, O, S, DK: tl.constexpr, DV: tl.constexpr):
    i = tl.arange(0, 64)
    state = tl.zeros((DK, DV), tl.float32)
    for step in range(trips(S, 64)):
        row = tl.program_id(0) * S + step * 64
        q, k, v = tile(Q, row, 0, DK, 64, DK), tile(K, row, 0, DK, 64, DK), tile(V, row, 0, DV, 64, DV)
        score = tl.where(i[:, None] >= i[None, :], tl.dot(q, k.T), 0.0)
        out = tl.dot(score.to(tl.bfloat16), v, tl.dot(q, state.to(tl.bfloat16)))
        tl.store(O + row * DV + offsets(DV, 64, DV), out)
        state = tl.dot(k.T, v, state)


# Kernels that memory binds.


@triton.jit
def ln_fwd(X, w, b, Y, mu, rs, eps, D: tl.constexpr):
    r, d = tl.program_id(0), tl.arange(0, D)
    x = tl.load(X + r * D + d).to(tl.float32)
    mean = tl.sum(x, 0) / D
    scale = tl.rsqrt(tl.sum((x - mean) * (x - mean), 0) / D + eps)
    tl.store(Y + r * D + d, (x - mean) * scale * tl.load(w + d).to(tl.float32) + tl.load(b + d).to(tl.float32))
    tl.store(mu + r, mean)
    tl.store(rs + r, scale)


@triton.jit
def ln_bwd(X, dY, w, mu, rs, dX, dW, dB, R, per, D: tl.constexpr, STAGES: tl.constexpr):
    p, d = tl.program_id(0), tl.arange(0, D)
    gain = tl.load(w + d).to(tl.float32)
    dw, db = tl.zeros((D,), tl.float32), tl.zeros((D,), tl.float32)
    for r in tl.range(p * per, tl.minimum(R, (p + 1) * per), num_stages=STAGES):
        at, scale = r * D + d, tl.load(rs + r)
        xh, dy = (tl.load(X + at).to(tl.float32) - tl.load(mu + r)) * scale, tl.load(dY + at).to(tl.float32)
        g = gain * dy
        tl.store(dX + at, (g - (xh * (tl.sum(xh * g, 0) / D) + tl.sum(g, 0) / D)) * scale)
        dw += dy * xh
        db += dy
    tl.store(dW + p * D + d, dw)
    tl.store(dB + p * D + d, db)


@triton.jit
def xent(X, labels, loss, V, scale, W: tl.constexpr):
    r = tl.program_id(0)
    X += r * V
    label = tl.load(labels + r)
    picked = tl.load(X + label).to(tl.float32)
    top, total = float("-inf"), 0.0
    for first in range(0, V, W):
        c = first + tl.arange(0, W)
        x = tl.load(X + c, c < V, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x, 0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top), 0)
        top = new_top
    lse = top + tl.log(total)
    for first in range(0, V, W):
        c = first + tl.arange(0, W)
        x = tl.load(X + c, c < V, 0.0).to(tl.float32)
        tl.store(X + c, (tl.exp(x - lse) - (c == label).to(tl.float32)) * scale, c < V)
    tl.store(loss + r, lse - picked)


@triton.jit
def add_norm_quant(X, residual, gain, Y, scales, eps, D: tl.constexpr, GROUPS: tl.constexpr):
    """GROUPS of 128 lanes cover D."""
    r, group, d = tl.program_id(0), tl.arange(0, GROUPS), offsets(128, GROUPS, 128)
    at, live = r * D + d, (group < D // 128)[:, None]
    total = tl.load(X + at, live, 0.0) + tl.load(residual + at, live, 0.0)
    tl.store(residual + at, total, live)
    x = total.to(tl.float32)
    y = x * tl.rsqrt(tl.sum(x * x) / D + eps) * tl.load(gain + d, live, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(y), 1), 1e-30) * (1 / 448)
    tl.store(Y + at, y * (1 / scale)[:, None], live)
    tl.store(scales + r * (D // 128) + group, scale, group < D // 128)


@triton.jit
def compose(a, x, b, y):
    return a * b, x * b + y


@triton.jit
def scan_rows(A, B, H, T, W: tl.constexpr, STAGES: tl.constexpr):
    i = tl.arange(0, W)
    h = 0.0
    for first in tl.range(0, T, W, num_stages=STAGES):
        at = tl.program_id(0) * T + first + i
        a, b = tl.associative_scan((tl.load(A + at), tl.load(B + at)), 0, compose)
        states = a * h + b
        tl.store(H + at, states)
        h = tl.sum(tl.where(i == W - 1, states, 0.0), 0)


@triton.jit
def hist(X, bins, W: tl.constexpr):
    counts = tl.zeros((256,), tl.int32)
    for first in range(0, 65536, W):
        counts += tl.histogram(tl.load(X + tl.program_id(0) * 65536 + first + tl.arange(0, W)), 256)
    tl.atomic_add(bins + tl.arange(0, 256), counts, sem="relaxed")
