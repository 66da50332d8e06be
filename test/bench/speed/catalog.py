"""The rows of the table. Each function makes a program's row from its sizes; the sources keep their own widths."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from calibrate.problems import Array

from . import rivals
from .rivals import SCALE, steering
from .workload import Candidate, Tensor, Workload, tensors

PROGRAMS, BASICS = "test/workloads/programs", "test/accept/programs"
bf16, f16, f32, fp8, u8 = (partial(tensors, element) for element in ("bf16", "fp16", "fp32", "fp8e4nv", "u8"))
EPSILON = 1e-5


def row(
    name: str,
    sizes: dict[str, float],
    known: dict[str, Tensor],
    candidates: Callable[[str], Iterable[Candidate]],
    **constants: object,
) -> Workload:
    return Workload(name, f"{PROGRAMS}/{name.partition('-')[0]}.tile", sizes, known, candidates, constants)


def random() -> np.random.Generator:
    return np.random.default_rng(0)


def auto_gemm(m: int, n: int, k: int) -> Workload:
    known = bf16("A", m, k) | bf16("B", n, k) | bf16("C", m, n)
    return row(f"auto_gemm-{m}x{n}x{k}", {"M": m, "N": n, "K": k}, known, partial(rivals.gemm, m, n, k))


def skinny(m: int, n: int, k: int) -> Workload:
    known = bf16("X", m, k) | bf16("W", n, k) | bf16("Y", m, n)
    return row(f"skinny-{m}x{n}x{k}", {"M": m, "N": n, "K": k}, known, partial(rivals.gemm, m, n, k, names="X W Y"))


def split_k(m: int, n: int, k: int) -> Workload:
    known = bf16("A", m, k) | bf16("B", k, n) | f32("C", m, n)
    sizes: dict[str, float] = {"M": m, "N": n, "K": k, "part": k // 32}
    return Workload(f"split_k-{m}x{n}x{k}", f"{BASICS}/split_k.tile", sizes, known, partial(rivals.split_k, m, n, k))


def narrow_weights(program: str, m: int, n: int, k: int) -> Workload:
    nibbles = f16("X", m, k) | u8("W", n, k // 2) | f16("Y", m, n)
    known = {
        "w8a16": bf16("X", m, k) | fp8("W", n, k) | f32("s", n) | bf16("Y", m, n),
        "w4a16": nibbles | f16("scales", k // 128, n) | u8("points", k // 128, n),
        "int4": nibbles | f16("scales", n, k // 128),
    }
    candidates = partial(rivals.narrow_weights, program, m, n, k)
    return row(f"{program}-{m}x{n}x{k}", {"M": m, "N": n, "K": k}, known[program], candidates)


def fp8_block(program: str, n: int) -> Workload:
    names = "A sa B sb C" if program == "fp8_block" else "X xs W ws Y"
    a, sa, b, sb, c = names.split()
    known = fp8(f"{a} {b}", n, n) | f32(sb, n // 128, n // 128) | bf16(c, n, n)
    known |= f32(sa, n, n // 128) if program == "fp8_block" else f32(sa, n // 128, n)
    return row(program, dict.fromkeys("MNK", n), known, partial(rivals.fp8_block, names, n, n, n))


def scaled_gemm(n: int) -> Workload:
    known = u8("A B", n, n // 2) | u8("sa sb", n, n // 32) | bf16("C", n, n)
    return row("scaled_gemm", {"M": n, "N": n, "K": n, "alpha": 1.0}, known, partial(rivals.fp4_gemm, n, n, n))


def moe(tokens: int, experts: int = 256, n: int = 1024, k: int = 2048) -> Workload:
    """The program chooses two experts for a row, so four rows stand for a token that chooses eight."""
    t = 4 * tokens
    chosen = random().integers(0, experts, 2 * t)
    order, expert = rivals.sorted_jobs(chosen, 128)
    known = bf16("X", t, k) | bf16("W", experts, n, k) | f32("gates", 2 * t) | bf16("Y", 2 * t, n)
    known |= {"order": steering(order), "expert": steering(expert)}
    sizes: dict[str, float] = {"T": t, "E": experts, "N": n, "K": k}
    return row(f"moe-{tokens}", sizes, known, partial(rivals.moe, chosen, n, k))


def fused_moe(tokens: int, experts: int = 256, d: int = 2048, f: int = 512) -> Workload:
    router = random().standard_normal((tokens, experts), np.float32)
    known = bf16("X Y", tokens, d) | bf16("W13", experts, 2 * f, d) | bf16("W2", experts, d, f)
    known["router"] = steering(router, "fp32")
    candidates = partial(rivals.fused_moe, router, 8, d, f)
    return row(f"fused_moe-{tokens}", {"T": tokens, "D": d, "F": f}, known, candidates, E=experts, TOP=8)


def attention(causal: bool, batch: int = 4, heads: int = 16, length: int = 8192) -> Workload:
    return Workload(
        "causal" if causal else "attention",
        f"{BASICS}/attention.tile",
        {"B": batch, "H": heads, "G": heads, "S": length, "scale": SCALE},
        bf16("Q K V O", batch, heads, length, 128),
        partial(rivals.attention, batch * heads, length, causal),
        {"CAUSAL": str(causal).lower()},
    )


def attn_bwd(heads: int = 64, length: int = 8192) -> Workload:
    known = bf16("Q K V dO dK dV", heads, length, 128) | f32("dQ", heads, length, 128) | f32("L delta", heads, length)
    return row("attn_bwd", {"H": heads, "S": length, "scale": SCALE}, known, partial(rivals.attn_bwd, heads, length))


def page_table(batch: int, length: int, page: int) -> dict[str, Tensor]:
    """Pages are shuffled, and every sequence is full."""
    pages = random().permutation(batch * length // page).reshape(batch, -1)
    return {"pages": steering(pages), "lengths": steering(np.full(batch, length))}


def decode(paged: bool, batch: int = 64, length: int = 4096, groups: int = 8) -> Workload:
    known = bf16("Q O", batch, groups, 16, 128) | bf16("K V", batch * length, groups, 128)
    sizes = {"B": batch, "G": groups, "P": batch * length, "scale": SCALE}
    candidates = partial(rivals.decode, batch, groups, 16, length // 16, paged)
    name = "decode-paged" if paged else "decode-dense"
    return row(name, sizes, known | page_table(batch, length, 16), candidates, PAGED=str(paged).lower())


def paged_split_decode(cache: str, batch: int = 64, length: int = 4096, groups: int = 8) -> Workload:
    pages = batch * length // 16
    known = bf16("Q O", batch, groups, 8, 128) | (bf16 if cache == "bf16" else fp8)("K V", pages, 16, groups, 128)
    sizes = {"B": batch, "G": groups, "P": pages, "scale": SCALE}
    candidates = partial(rivals.decode, batch, groups, 8, length // 16, True)
    return row(f"paged_split_decode-{cache}", sizes, known | page_table(batch, length, 16), candidates, KV=cache)


def paged_prefill(batch: int = 64, length: int = 4096, groups: int = 8, fresh: int = 512) -> Workload:
    pages, heads = batch * length // 16, 4 * groups
    known = bf16("Q O", batch * fresh, heads, 128) | bf16("K V", pages, 16, groups, 128) | page_table(batch, length, 16)
    known["starts"] = steering(fresh * np.arange(batch + 1))
    sizes = {"N": batch * fresh, "H": heads, "G": groups, "P": pages, "scale": SCALE}
    return row("paged_prefill", sizes, known, partial(rivals.paged_prefill, batch, heads, groups, fresh, length // 16))


def mla_decode(batch: int = 64, length: int = 4096, heads: int = 128) -> Workload:
    pages = batch * length // 64
    known = bf16("Q", batch, heads, 576) | bf16("C", pages, 64, 576) | bf16("O", batch, heads, 512)
    sizes = {"B": batch, "H": heads, "P": pages, "scale": SCALE}
    candidates = partial(rivals.mla_decode, batch, heads, length // 64)
    return row("mla_decode", sizes, known | page_table(batch, length, 64), candidates)


def lin_attn(heads: int = 256, length: int = 4096) -> Workload:
    known = bf16("Q K", heads, length, 128) | bf16("V O", heads, length, 64)
    return row("lin_attn", {"H": heads, "S": length}, known, partial(rivals.lin_attn, heads, length))


def streaming(
    program: str, sizes: dict[str, float], known: dict[str, Tensor], blocks: int, scalars: list[Any], *points: Any
) -> Workload:
    """Triton's kernel takes the tensors in their order here, and then the scalars."""
    return row(program, sizes, known, partial(rivals.streaming, program, blocks, [*known, *scalars], list(points)))


def ln_fwd(r: int = 32768) -> Workload:
    known = bf16("X", r, 4096) | bf16("w b", 4096) | bf16("Y", r, 4096) | f32("mu rs", r)
    points = ({"warps": warps, "D": 4096} for warps in (4, 8))
    return streaming("ln_fwd", {"R": r, "eps": EPSILON}, known, r, [EPSILON], *points)


def ln_bwd(r: int = 32768, per: int = 32) -> Workload:
    known = bf16("X dY", r, 4096) | bf16("w", 4096) | f32("mu rs", r) | bf16("dX", r, 4096)
    known |= f32("dW dB", r // per, 4096)
    points = ({"warps": 8, "D": 4096, "STAGES": stages} for stages in (1, 3))
    return streaming("ln_bwd", {"R": r, "P": r // per, "per": per}, known, r // per, [r, per], *points)


def xent(r: int = 2048, v: int = 128256) -> Workload:
    known = bf16("X", r, v) | {"labels": steering(random().integers(0, v, r))} | f32("loss", r)
    points = {"warps": 8, "W": 8192}, {"warps": 16, "W": 32768}
    return streaming("xent", {"R": r, "V": v, "scale": 0.5}, known, r, [v, 0.5], *points)


def add_norm_quant(r: int = 16384) -> Workload:
    known = bf16("X residual", r, 7168) | bf16("gain", 7168) | fp8("Y", r, 7168) | f32("scales", r, 56)
    points = ({"warps": warps, "D": 7168, "GROUPS": 64} for warps in (4, 8))
    return streaming("add_norm_quant", {"R": r, "eps": EPSILON}, known, r, [EPSILON], *points)


def scan_rows(r: int = 2048, t: int = 32768) -> Workload:
    points = {"warps": 4, "W": 2048, "STAGES": 1}, {"warps": 4, "W": 1024, "STAGES": 3}
    return streaming("scan_rows", {"R": r, "T": t}, f32("A B H", r, t), r, [t], *points)


def hist(n: int = 2**28) -> Workload:
    def values() -> Array:
        return random().integers(0, 256, n, np.uint8)

    known = {"X": Tensor("i32", (n,), values)} | tensors("i32", "bins", 256)
    return streaming("hist", {"N": n}, known, n // 65536, [], {"warps": 4, "W": 2048})


def gemv(n: int = 16384, k: int = 8192) -> Workload:
    return row("gemv", {"N": n, "K": k}, bf16("x", k) | bf16("W", n, k) | bf16("y", n), partial(rivals.gemv, n, k))


def decode_step() -> Workload:
    """One token through SmolLM2-135M's 30 layers. No rival does that in one launch."""
    sizes: dict[str, float] = {"L": 30, "S": 1024, "VOCABULARY": 49152, "token": 1, "position": 1023}
    return Workload("decode_step", "samples/llama/llama.tile", sizes, {}, lambda target: [], kernel="decode")


GEMMS = [(1, 4096, 4096), (16, 4096, 4096), (128, 4096, 4096), (128, 28672, 4096), (256, 256, 65536)]
GEMMS += [(1024, 1024, 1024), (2304, 2048, 4096), (8192, 8192, 8192)]


def workloads() -> list[Workload]:
    return [
        *(auto_gemm(*sizes) for sizes in GEMMS),
        split_k(256, 256, 65536),
        *(attention(causal) for causal in (False, True)),
        attn_bwd(),
        *(decode(paged) for paged in (False, True)),
        *(paged_split_decode(cache) for cache in ("bf16", "f8e4m3")),
        paged_prefill(),
        mla_decode(),
        *(narrow_weights(program, m, 8192, 8192) for program in ("w8a16", "w4a16", "int4") for m in (1, 128)),
        *(fp8_block(program, 4096) for program in ("fp8_block", "fp8_block_gemm")),
        scaled_gemm(4096),
        *(program(tokens) for program in (moe, fused_moe) for tokens in (64, 4096)),
        lin_attn(),
        *(program() for program in (ln_fwd, ln_bwd, xent, add_norm_quant, scan_rows, gemv)),
        skinny(16, 16384, 8192),
        hist(),
        decode_step(),
    ]


def small_workloads() -> list[Workload]:
    """Each of Triton's kernels at a size that the emulator runs whole, to check its answers."""
    return [
        *(auto_gemm(*sizes) for sizes in [(5, 512, 1024), (128, 128, 8192), (128, 128, 256), (1152, 1024, 128)]),
        split_k(128, 128, 2048),
        attention(True, 1, 2, 256),
        attn_bwd(2, 128),
        decode(False, 2, 256, 2),
        paged_split_decode("f8e4m3", 2, 256, 2),
        paged_prefill(2, 256, 1, 80),
        mla_decode(2, 128, 64),
        *(narrow_weights(program, m, 128, 256) for program, m in [("w8a16", 3), ("w4a16", 3), ("int4", 128)]),
        *(fp8_block(program, 256) for program in ("fp8_block", "fp8_block_gemm")),
        scaled_gemm(256),
        moe(4, 4, 128, 128),
        fused_moe(16, 16, 128, 128),
        lin_attn(2, 128),
        *(ln_fwd(2), ln_bwd(64), xent(2, 20000), add_norm_quant(2), scan_rows(2, 4096), gemv(16, 4096)),
        hist(65536),
    ]
