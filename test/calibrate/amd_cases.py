"""The peers that calibrate the emulator's AMD side."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import ml_dtypes
import numpy as np

from peers.specs import STREAMING, Config, tiles

from . import problems
from .cases import HALVES, gemm_case, general_case, kinds, pointers, tuned_case
from .launch import Case
from .problems import Output, Problem, Product, Random, whole_numbers, wide

TUNED = ["gfx942", "gfx950"]
TARGETS = ["gfx90a", *TUNED]
FP8 = {"gfx90a": [], "gfx942": ["fp8e4b8", "fp8e5b16"], "gfx950": ["fp8e4nv", "fp8e5"]}
SCALED = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


def across_lanes(rng: Random, kernel: str, element: str, config: Config) -> Problem:
    x = whole_numbers(rng, element, config["ROWS"], config["COLS"])
    answers = {"reduce": np.sum, "scan": np.cumsum, "sort": np.sort}
    return Problem([x, Output(answers[kernel](x, config.get("AXIS", 1)), element)])  # type: ignore[operator]


def added_rows(rng: Random, element: str, columns: int) -> Problem:
    x = whole_numbers(rng, element, 7, columns)
    return Problem([x[1:], Output(wide(x).sum(0), element, x[0])], (6,))


def one_product(rng: Random, what: Product, config: Config) -> Problem:
    return Problem(
        what.tensors(rng, config["M"], config["N"], config["K"]), tolerance=problems.TOLERANCES.get(what.result, 0)
    )


def scaled_product(rng: Random, config: Config) -> Problem:
    arguments, values = [], []
    for side in "AB":
        x = rng.standard_normal((config["M"], config["K"])).astype(SCALED[config[side]])
        exponents = rng.integers(-3, 4, (config["M"], config["K"] // 32))
        values.append(wide(x) * 2.0 ** exponents.repeat(32, 1))
        codes = x.view(np.uint8)
        arguments += [
            codes[:, ::2] | codes[:, 1::2] << 4 if config[side] == "e2m1" else codes,
            (exponents + 127).astype(np.uint8),
        ]
    return Problem([*arguments, Output(values[0] @ values[1].T, "fp32")], tolerance=problems.TOLERANCES["fp32"])


def tuned_cases() -> Iterator[Case]:
    for target in TUNED:
        yield from (tuned_case(name, target) for name in [*STREAMING, "gemm_ptr", "attn_ptr", "attn_ptr_causal"])
        yield tuned_case("attn_ptr_causal", target, BM=64, BN=64, D=64, num_warps=4)
        yield tuned_case("gemm_ptr", target, BM=128, BN=128, num_warps=4)
    yield tuned_case("gemm_ptr", "gfx950", BM=256, BN=128, num_stages=3)


def gemm_cases() -> Iterator[Case]:
    """Pipelined and masked: tile sizes, waves and stages against operand orders, types and alignments."""
    shapes = [tiles(64, 64, 4, 2, BK=32), tiles(128, 32, 2, 3, BK=64), tiles(128, 128, 8, 2, BK=64)]
    for target in TUNED:
        for index, (shape, order) in enumerate(product(shapes, ["nn", "nt", "tn", "tt"])):
            yield gemm_case(target, kinds(HALVES[index % 3 % 2], order=order), shape)
        for element, order in product(["fp32", "i8", *FP8[target]], ["nt", "nn"]):
            yield gemm_case(target, kinds(element, order=order), tiles(64, 64, 4, 2, BK=128 // problems.width(element)))
    for target, (waves, align) in product(TARGETS, [(1, 16), (2, 2), (4, 1)]):
        yield gemm_case(target, kinds("fp16"), tiles(32, 32, waves, 2, BK=32), align)


def product_case(target: str, what: Product, side: int, depth: int, precision: str = "ieee") -> Case:
    config = {"M": 64, "N": 64, "K": depth, "PRECISION": precision, "matrix_instr_nonkdim": side}
    problem = partial(one_product, what=what, config=config)
    return general_case(target, "triton_waves.product", pointers(what.a, what.b, what.result), config, problem)


def product_cases() -> Iterator[Case]:
    """Every dense instruction. gfx950 takes the older, shallower ones when the tile is as shallow."""
    for target, side in product(TARGETS, [16, 32]):
        for element in [*HALVES, "fp32", "i8"]:
            yield product_case(target, kinds(element), side, 64)
        for a, b in product(FP8[target], repeat=2):
            yield product_case(target, kinds(a, b), side, 512 // side)
    for side in [16, 32]:
        yield product_case("gfx942", kinds("fp32"), side, 32, "tf32")
        yield from (product_case("gfx950", kinds(a, b), side, 128) for a, b in product(FP8["gfx950"], repeat=2))
        for a, b in [("e4m3", "e4m3"), ("e5m2", "e2m1"), ("e2m1", "e2m1")]:
            config = {"M": 64, "K": 256, "A": a, "B": b, "matrix_instr_nonkdim": side}
            yield general_case(
                "gfx950",
                "triton_waves.scaled_product",
                pointers(*["u8"] * 4, "fp32"),
                config,
                partial(scaled_product, config=config),
            )
    yield from (product_case(target, Product("fp64", "fp64", "fp64"), 16, 16) for target in TARGETS)


def lane_cases() -> Iterator[Case]:
    shapes = [(4, 256, 1), (64, 16, 1), (64, 4, 0), (32, 32, 0), (16, 64, 0), (2, 128, 1)]
    for target, (kernel, element), (rows, columns, axis) in product(
        TUNED, [("reduce", "fp32"), ("scan", "i32")], shapes
    ):
        config: Config = {"ROWS": rows, "COLS": columns, "AXIS": axis}
        problem = partial(across_lanes, kernel=kernel, element=element, config=config)
        yield general_case(target, f"triton_waves.{kernel}", pointers(element, element), config, problem)
    for target in TARGETS:
        config = {"ROWS": 2, "COLS": 128}
        problem = partial(across_lanes, kernel="sort", element="i32", config=config)
        yield general_case(target, "triton_waves.sort", pointers("i32", "i32"), config, problem)


def gathered_rows(rng: Random) -> Problem:
    x, rows = problems.random(rng, "fp32", 100, 16), rng.integers(0, 100, 64, np.int32)
    return Problem([x, rows, Output(x[rows], "fp32")])


def memory_cases() -> Iterator[Case]:
    yield general_case("gfx950", "triton_forms.gather_to_lds", pointers("fp32", "i32", "fp32"), {}, gathered_rows)
    for target in TUNED:
        for element, tile in [("i8", 64), ("fp16", 64), ("fp32", 32)]:
            types = [*pointers(element, element), "i32:16", "i32:16"]
            turned = partial(problems.transpose, element=element, tile=tile)
            yield general_case(target, "triton_general.transpose", types, {"BM": tile, "BN": tile}, turned)
        for element in ["i8", "fp16"]:
            narrow = partial(problems.copy, element=element, shape=(256,))
            yield general_case(target, "triton_general.convert", pointers(element, element), {"SIZE": 256}, narrow)
        sums = partial(problems.column_sums, columns=256)
        yield general_case(target, "triton_general.column_sums", pointers("i32", "i32", "i32"), {"COLS": 256}, sums)
        for element, semantics in zip(["i32", "fp32", "fp64", *HALVES], ["acq_rel", *["relaxed"] * 4], strict=True):
            config = {"COLS": 512, "SEMANTICS": semantics}
            added = partial(added_rows, element=element, columns=512)
            yield general_case(target, "triton_waves.add_rows", pointers(element, element), config, added)
        for small, large in [*product(HALVES, ["fp32"]), *product(FP8[target], ["fp32", *HALVES])]:
            for source, result in [(small, large), (large, small)]:
                cast = partial(problems.conversion, source=source, result=result, size=1024)
                yield general_case(target, "triton_general.convert", pointers(source, result), {"SIZE": 1024}, cast)


def amd_cases() -> list[Case]:
    return [case for group in [tuned_cases, gemm_cases, product_cases, lane_cases, memory_cases] for case in group()]
