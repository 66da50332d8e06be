"""Triton's tuning grids. Each function yields the candidates for one program, given its sizes and a target.

The grids are small, since each point costs a compile and an estimate. They hold the shapes that Triton's tutorials and
the serving libraries choose at such sizes. A point that does not compile or fit drops out.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from calibrate.problems import Array, ceiling
from peers.specs import Config

from .workload import Box, Candidate, Count, Step, Tensor, tensors

Grid = Iterator[Candidate]
UNITS = {"sm_80": 108, "sm_90a": 132, "sm_100a": 148, "gfx942": 304, "gfx950": 256}
SCALE = 128**-0.5


def has_tma(target: str) -> bool:
    return target in ("sm_90a", "sm_100a")


def is_amd(target: str) -> bool:
    return target.startswith("gfx")


def step(kernel: str, grid: tuple[int, ...], arguments: list[Any], warps: int, stages: int = 1, **config: Any) -> Step:
    name = kernel if "." in kernel else f"triton_models.{kernel}"
    return Step(name, grid, arguments, config | {"num_warps": warps, "num_stages": stages})


def candidate(first: Step, *rest: Step, note: str = "", extra: dict[str, Tensor] | None = None) -> Candidate:
    """Its label gives the first step's tile, warps and stages."""
    config = first.config
    tile = "×".join(str(config[name]) for name in ("BM", "BQ", "BH", "BN", "BK", "W") if name in config)
    stages = config["STAGES" if "STAGES" in config else "num_stages"]
    words = [tile, f"w{config['num_warps']}", f"s{stages}" * (stages > 1), "roles" * config.get("WS", False)]
    words += ["TMA" * (any(isinstance(each, Box) for each in first.arguments) or "devtma" in first.kernel), note]
    return Candidate(" ".join(filter(None, words)), [first, *rest], extra or {})


def box(tma: bool, name: str, rows: int, columns: int) -> str | Box:
    return Box(name, rows, columns) if tma else name


def mfma(target: str) -> Config:
    return {"matrix_instr_nonkdim": 16} if is_amd(target) else {}


def gemm(m: int, n: int, k: int, target: str, names: str = "A B C") -> Grid:
    a, b, c = names.split()
    sizes = [Count(m), n, k]

    def plain(access: str, bm: int, bn: int, bk: int, warps: int, stages: int, **more: Any) -> Candidate:
        tma, grid = access == "tma", (ceiling(m, bm) * ceiling(n, bn),)
        arguments = [box(tma, a, bm, bk), box(tma, b, bn, bk), box(tma, c, bm, bn), *sizes]
        config = {"BM": bm, "BN": bn, "BK": bk} | (mfma(target) if access == "ptr" else {"WS": False}) | more
        return candidate(step(f"triton_tuned.gemm_{access}", grid, arguments, warps, stages, **config))

    def split(parts: int, bm: int, bn: int, bk: int, warps: int, stages: int) -> Candidate:
        grid, config = (ceiling(m, bm), n // bn, parts), {"BM": bm, "BN": bn, "BK": bk} | mfma(target)
        product = step("gemm_parts", grid, [a, b, "parts", *sizes], warps, stages, **config)
        total = step("sum_parts", (m * n // 512,), ["parts", c, m * n], 4, PARTS=parts, BLOCK=512)
        return candidate(product, total, note=f"{parts} parts", extra=tensors("fp32", "parts", parts, m, n))

    access, deep = ("tma" if has_tma(target) else "ptr"), (3 if is_amd(target) else 6)
    if m <= 16:
        yield plain("ptr", 16, 16 if is_amd(target) else 32, 256, 4, deep)
        yield split(4, 16, 64, 128, 4, deep)
    elif k >= 64 * max(m, n):
        yield split(32, 128, 128, 64, 8, min(deep, 4))
        yield split(16, 64, 64, 128, 4, min(deep, 4))
    elif m * n <= 128 * 128 * 64:
        yield plain(access, 64, 64, 128, 4, min(deep, 4))
        yield plain(access, 64, 128, 64, 4, deep) if m > 128 else split(2, 128, 64, 64, 4, deep)
    elif has_tma(target):
        roles = target == "sm_100a"
        warps = 4 if roles else 8
        yield plain("tma", 128, 256, 64, warps, 4, WS=roles)
        yield plain("tma", 128, 128, 64, 4, 3)
        arguments = [Box(a, 128, 64), Box(b, 256, 64), Box(c, 128, 128), *sizes]
        walk = step("gemm_persistent", (UNITS[target],), arguments, warps, 4, BM=128, BN=256, BK=64, WS=roles)
        yield candidate(walk, note="persistent")
    else:
        yield plain("ptr", *((256, 256, 64, 8, 2) if is_amd(target) else (128, 256, 64, 8, 3)))
        yield plain("ptr", 128, 128, 64, 4, 2 if target == "gfx942" else 3)


def split_k(m: int, n: int, k: int, target: str) -> Grid:
    for parts, size, warps in [(32, 128, 8), (16, 64, 4)]:
        arguments = [box(has_tma(target), "A", size, 64), box(has_tma(target), "B", 64, size), "C", n, k]
        grid, stages = (m // size, n // size, parts), 3 if is_amd(target) else 5
        yield candidate(step("split_k", grid, arguments, warps, stages, BM=size, BN=size, BK=64), note=f"{parts} parts")


def narrow_weights(program: str, m: int, n: int, k: int, target: str) -> Grid:
    scales = "s" if program == "w8a16" else "scales"
    arguments = ["X", "W", scales, "points" if program == "w4a16" else scales, "Y", Count(m), n, k]
    shapes = [(16, 32, False), (16, 64, True)] if m <= 16 else [(128, 64, True), (64, 64, False)]
    for bm, bn, swap in shapes:
        config = {"FORMAT": program, "BM": bm, "BN": bn, "SWAP": swap}
        one = step("narrow_weights", (ceiling(m, bm), n // bn), arguments, 4, 3 if is_amd(target) else 5, **config)
        yield candidate(one, note="swapped" * swap)


def fp8_block(names: str, m: int, n: int, k: int, target: str) -> Grid:
    a, sa, b, sb, c = names.split()
    for bm, warps, stages in [(128, 8, 2 if is_amd(target) else 4), (64, 4, 3)]:
        arguments = [box(has_tma(target), a, bm, 128), sa, box(has_tma(target), b, 128, 128), sb, c, m, n, k]
        grid = m // bm, n // 128
        yield candidate(step("fp8_block", grid, arguments, warps, stages, BM=bm, SCALES_BY_ROW=sa == "sa"))


def fp4_gemm(m: int, n: int, k: int, target: str) -> Grid:
    """Where the target has no scaled product, widening by hand may beat Triton's own."""
    arguments = ["A", "sa", "B", "sb", "C", m, n, k, 1.0]
    is_native = target in ("sm_100a", "gfx950")
    for scaled, stages in [(True, 2), (True, 3)] if is_native else [(False, 3), (True, 3)]:
        config = {"BM": 128, "BN": 128, "BK": 256 if is_native else 128, "SCALED": scaled}
        launch = step("fp4_gemm", (m // 128, n // 128), arguments, 4 if is_native else 8, stages, **config)
        yield candidate(launch, note="scaled" * scaled)


def sorted_jobs(chosen: Array, rows: int) -> tuple[Array, Array]:
    """The jobs by expert, padded to tiles of `rows` with one that does not exist, and each tile's expert."""
    jobs = [np.flatnonzero(chosen == expert) for expert in range(chosen.max() + 1)]
    jobs = [np.pad(mine, (0, -len(mine) % rows), constant_values=len(chosen)) for mine in jobs]
    return np.concatenate(jobs), np.repeat(np.arange(len(jobs)), [len(mine) // rows for mine in jobs])


def steering(values: Array, element: str = "i32") -> Tensor:
    return Tensor(element, values.shape, lambda: values)


def expert_tiles(chosen: Array, target: str) -> Iterator[tuple[dict[str, Tensor], Callable[..., Step]]]:
    """For each tile shape, the jobs sorted for it, and what makes a step over them."""
    few = len(chosen) < 16 * (chosen.max() + 1)
    for bm, bn, bk, warps in [(16, 64, 128, 4), (16, 128, 64, 4)] if few else [(64, 128, 64, 4), (128, 128, 64, 8)]:
        order, expert = sorted_jobs(chosen, bm)

        def product(shape: Config, x: str, w: str, y: str, n: int, k: int, **more: Any) -> Step:
            config = dict(shape)
            grid, warps = (n // config["BN"], config.pop("tiles")), config.pop("warps")
            arguments = [x, w, "gates", "jobs", "owners", y, len(chosen), n, k]
            return step("experts", grid, arguments, warps, 2 if is_amd(target) else 3, **config, **more)

        shape = {"BM": bm, "BN": bn, "BK": bk, "warps": warps, "tiles": len(expert)}
        yield {"jobs": steering(order), "owners": steering(expert)}, partial(product, shape)


def moe(chosen: Array, n: int, k: int, target: str) -> Grid:
    for extra, product in expert_tiles(chosen, target):
        yield candidate(product("X", "W", "Y", n, k, TOP=2, SWIGLU=False), extra=extra)


def fused_moe(router: Array, top: int, d: int, f: int, target: str) -> Grid:
    """Three launches. Choosing the experts and sorting the jobs cost Triton nothing here."""
    chosen = np.argsort(-router)[:, :top]
    shares = np.exp(np.take_along_axis(router, chosen, 1))
    known = {"gates": steering((shares / shares.sum(1, keepdims=True)).ravel(), "fp32")}
    known |= tensors("bf16", "mid", chosen.size, f) | tensors("bf16", "outs", chosen.size, d)
    block = min(d, 1024)
    total = step("sum_experts", (d // block, len(router)), ["outs", "Y", d], 4, TOP=top, BLOCK=block)
    for extra, product in expert_tiles(chosen.ravel(), target):
        up = product("X", "W13", "mid", f, d, TOP=top, SWIGLU=True)
        yield candidate(up, product("mid", "W2", "outs", d, f, TOP=1, SWIGLU=False), total, extra=known | extra)


def attention(heads: int, length: int, causal: bool, target: str) -> Grid:
    # access, queries, keys, warps, stages, roles
    points: dict[str, list[tuple[str, int, int, int, int, bool | None]]] = {
        "sm_90a": [("tma", 128, 128, 8, 3, False), ("tma", 128, 64, 4, 2, False), ("devtma", 128, 128, 4, 2, True)],
        "sm_100a": [("tma", 128, 128, 8, 2, True), ("tma", 128, 64, 4, 2, False)],
        "sm_80": [("ptr", 128, 64, 8, 3, None), ("ptr", 128, 32, 4, 3, None)],
        "gfx942": [("ptr", 128, 64, 4, 1, None), ("ptr", 256, 64, 8, 1, None)],
        "gfx950": [("ptr", 256, 64, 8, 4, None), ("ptr", 128, 64, 4, 2, None)],
    }
    for access, bm, bn, warps, stages, roles in points[target]:
        if causal and access == "devtma":  # Triton cannot give both of its loops roles on sm_90a.
            continue
        arguments = [box(access == "tma", name, rows, 128) for name, rows in zip("QKVO", (bm, bn, bn, bm))]
        config: Config = {"BM": bm, "BN": bn, "D": 128, "CAUSAL": causal}
        config |= {"waves_per_eu": 2} if is_amd(target) else {} if roles is None else {"WS": roles}
        grid = length // bm, heads
        yield candidate(step(f"triton_tuned.attn_{access}", grid, [*arguments, length, SCALE], warps, stages, **config))


def attn_bwd(heads: int, length: int, target: str) -> Grid:
    for bq, bk, warps in [(64, 128, 8), (32, 128, 4) if is_amd(target) else (64, 64, 4)]:
        q, do, dq = (box(has_tma(target), name, bq, 128) for name in ("Q", "dO", "dQ"))
        k, v = (box(has_tma(target), name, bk, 128) for name in "KV")
        arguments = [q, k, v, do, "L", "delta", dq, "dK", "dV", length, SCALE]
        yield candidate(step("attn_bwd", (length // bk, heads), arguments, warps, 2, D=128, BQ=bq, BK=bk))


def decode(batch: int, groups: int, rows: int, pages: int, paged: bool, target: str) -> Grid:
    for bk, stages, splits in [(64, 2 if is_amd(target) else 4, 1), (64, 3, 4) if rows < 16 else (128, 3, 1)]:
        shape = {"R": rows, "D": 128, "SPLITS": splits}
        arguments = ["Q", "K", "V", "pages", "lengths", "parts" if splits > 1 else "O", "logs", pages, SCALE]
        steps = [step("decode", (groups, splits, batch), arguments, 4, stages, PAGED=paged, BK=bk, **shape)]
        steps += [step("merge_splits", (batch * groups,), ["parts", "logs", "O"], 4, **shape)] * (splits > 1)
        count = batch * groups * splits * rows
        extra = tensors("fp32", "parts", count, 128) | tensors("fp32", "logs", count)
        yield candidate(*steps, note=f"{splits} parts" * (splits > 1), extra=extra)


def paged_prefill(batch: int, heads: int, groups: int, fresh: int, pages: int, target: str) -> Grid:
    arguments = ["Q", "K", "V", "pages", "starts", "lengths", "O", pages, groups, SCALE]
    for bk, warps, stages in [(64, 4, 2), (64, 8, 3) if is_amd(target) else (128, 8, 3)]:
        grid = ceiling(fresh, 128), heads, batch
        yield candidate(step("paged_prefill", grid, arguments, warps, stages, D=128, BQ=128, BK=bk))


def mla_decode(batch: int, heads: int, pages: int, target: str) -> Grid:
    arguments = ["Q", "C", "pages", "lengths", "O", pages, SCALE]
    for bh, bk, warps, stages in [(64, 32 if is_amd(target) else 64, 8, 2), (32, 32, 4, 3)]:
        yield candidate(step("mla_decode", (heads // bh, batch), arguments, warps, stages, BH=bh, BK=bk))


def lin_attn(heads: int, length: int, target: str) -> Grid:
    for tma, stages in [(False, 2), (has_tma(target), 3)]:
        arguments = [box(tma, "Q", 64, 128), box(tma, "K", 64, 128), box(tma, "V", 64, 64), "O", length]
        yield candidate(step("lin_attn", (heads,), arguments, 4, stages, DK=128, DV=64))


def streaming(kernel: str, blocks: int, arguments: list[Any], points: list[Config], target: str) -> Grid:
    """Each point has `warps` and the kernel's constants. No target is special."""
    return (candidate(step(kernel, (blocks,), arguments, **point)) for point in points)


def gemv(n: int, k: int, target: str) -> Grid:
    for bn, bk in [(8, 512), (2, 2048)]:
        yield candidate(step("gemv", (n // bn,), ["x", "W", "y", k], 4, BN=bn, BK=bk))
