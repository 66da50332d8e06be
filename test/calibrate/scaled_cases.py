"""The peers that calibrate products of narrow elements, with and without scales."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

from peers.specs import MXFP4, MXFP8, NVFP4, STORED, Config, CudaSpec, Scheme, TritonSpec, scaled_gemm, tiles

from .cases import general_case, label, pointers
from .launch import Case
from .problems import ELEMENTS, TOLERANCES, Array, Output, Problem, Random, copy, wide

FORMATS: dict[str, Any] = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}


def bits_of(kind: Any) -> int:
    return int(ml_dtypes.finfo(kind).bits)  # type: ignore[no-untyped-call]


def packed(values: Array) -> Array:
    """Each row as a stream of bits, the earliest element lowest."""
    if (bits := bits_of(values.dtype)) > 8:
        return values
    stream = np.unpackbits(values.view(np.uint8)[..., None], -1, bits, "little")
    return np.packbits(stream.reshape(len(values), -1), -1, "little")


def grouped(scales: Array) -> Array:
    """NVIDIA's order: 512 bytes for each 128 rows by 4 runs."""
    padded = np.pad(scales, [(0, -len(scales) % 128), (0, 0)])
    rows, runs = padded.shape
    return padded.reshape(rows // 128, 4, 32, runs // 4, 4).transpose(0, 3, 2, 1, 4).reshape(1, rows // 128, -1, 2, 256)


def shuffled(scales: Array) -> Array:
    """The order that gfx950's products of 16 by 16 want."""
    rows, runs = scales.shape
    return scales.reshape(rows // 32, 2, 16, runs // 8, 2, 4).transpose(0, 3, 5, 2, 4, 1).reshape(rows // 32, -1)


ORDERS: dict[str, Callable[[Array], Array]] = {"plain": np.asarray, "grouped": grouped, "shuffled": shuffled}


@dataclass(frozen=True)
class Factor:
    elements: Array
    scales: Array  # [rows, runs], as bytes
    values: Array

    @property
    def data(self) -> Array:
        return packed(self.elements)


def factor(rng: Random, element: str, run: int, rows: int, depth: int) -> Factor:
    x = (2 * rng.standard_normal((rows, depth))).astype(FORMATS[element])
    if not run or x.itemsize > 1:
        return Factor(x, np.zeros((1, 1), np.uint8), wide(x))
    kind = ml_dtypes.float8_e4m3fn if run == 16 else ml_dtypes.float8_e8m0fnu
    scales = (2 ** rng.uniform(-3, 3, (rows, depth // run))).astype(kind)
    return Factor(x, scales.view(np.uint8), wide(x) * wide(scales).repeat(run, 1))


def factors(rng: Random, scheme: Scheme, m: int, n: int, k: int) -> tuple[Factor, Factor, Array]:
    a, b = factor(rng, scheme.a, scheme.run, m, k), factor(rng, scheme.b, scheme.run, n, k)
    return a, b, a.values @ b.values.T


def triton_case(target: str, scheme: Scheme, config: Config, result: str = "fp32") -> Case:
    """Two tiles, and enough steps for the ring to wrap."""
    spec = scaled_gemm(target, scheme, config, result)
    m, n, k = config["BM"], 2 * config["BN"], (config["num_stages"] + 2) * config["BK"]
    arrange = ORDERS[spec.config["ORDER"]]

    def problem(rng: Random) -> Problem:
        a, b, want = factors(rng, scheme, m, n, k)
        tensors = [a.data, arrange(a.scales), b.data, arrange(b.scales)]
        return Problem([*tensors, Output(want, result), m, n, k], (1, 2), TOLERANCES[result])

    flags = config.get("ORDER", ""), "ws" * config.get("WS", False)
    shape = f"{config['BM']}x{config['BN']}x{config['BK']}"
    side = config.get("matrix_instr_nonkdim", "")
    return Case(label(spec.kernel.split(".")[1], scheme.a, scheme.b, scheme.run, shape, side, *flags), spec, problem)


def nvidia_cases() -> Iterator[Case]:
    """Plain scales reach tensor memory through registers, and grouped ones by tcgen05.cp. Depth sets the swizzle."""
    tile = partial(tiles, 128, 128, 4, 2)
    mixed = [Scheme("e5m2", "e2m1"), Scheme("e2m1", "e4m3"), Scheme("e4m3", "e5m2")]
    for scheme in [MXFP4, MXFP8, NVFP4, *mixed]:
        deep = 256 if scheme in (MXFP4, NVFP4) else 128
        yield triton_case("sm_100a", scheme, tile(BK=deep // 2 if scheme not in mixed else deep))
        yield triton_case(
            "sm_100a", scheme, tile(BK=deep if scheme not in mixed[:2] else 256, WS=False, ORDER="grouped")
        )
    for scheme in [MXFP4, MXFP8, NVFP4]:
        yield triton_case("sm_120a", scheme, tiles(64, 32, 4, 2, BK=128))
        yield triton_case("sm_120a", scheme, tile(BK=128, WS=False, ORDER="grouped"))
    yield triton_case("sm_100a", MXFP4, tiles(128, 256, 4, 3, BK=256, WS=True, ORDER="grouped"))
    yield triton_case("sm_100a", MXFP4, tile(BK=64))
    yield triton_case("sm_120a", Scheme("fp16", "e2m1"), tiles(64, 32, 4, 2, BK=64))


def amd_cases() -> Iterator[Case]:
    """Shuffled scales need the selectors of bytes, and an A of 16 bits the widening conversions."""
    tile = partial(tiles, 64, 64, 4, 2, matrix_instr_nonkdim=16)
    for scheme in [MXFP4, MXFP8]:
        yield triton_case("gfx950", scheme, tile(BK=256, ORDER="shuffled"))
    for a, b, side in product(["e2m1", "e4m3", "e5m2"], ["e2m1", "e4m3", "e5m2"], [16, 32]):
        yield triton_case("gfx950", Scheme(a, b), tile(BK=128, matrix_instr_nonkdim=side))
    for side in [16, 32]:
        yield triton_case("gfx950", Scheme("e2m1", "e2m1", 0), tile(BK=128, matrix_instr_nonkdim=side))
    for a in ["fp16", "bf16"]:
        yield triton_case("gfx950", Scheme(a, "e2m1"), tile(BK=128))


def form_case(scheme: Scheme, source: str, rows: int, columns: int, blocks: int) -> Case:
    depth = 256 if scheme.a == "e2m1" else 128

    def problem(rng: Random) -> Problem:
        a, b, want = factors(rng, scheme, rows, columns, depth)
        return Problem([a.data, a.scales, b.data, b.scales, Output(want, "fp32")], tolerance=TOLERANCES["fp32"])

    config = {"M": rows, "N": columns, "K": depth, "ELEMENT": scheme.a, "RUN": scheme.run, "A_FROM": source}
    types = pointers(*[STORED[scheme.a], "fp8e4nv" if scheme.run == 16 else "u8"] * 2, "fp32")
    spec = TritonSpec("triton_forms.scaled_product", "sm_100a", types, config | {"BLOCKS": blocks, "num_ctas": blocks})
    return Case(
        label("scaled_product", scheme.a, scheme.run, source, rows, columns, "pair" * (blocks == 2)), spec, problem
    )


def quantization(rng: Random, element: str) -> Problem:
    """Quarters reach every tie, and values beyond the largest."""
    exponents = rng.integers(-3, 4, (256, 1))
    x = rng.integers(-32, 33, (256, 32)) / 4
    codes = Output(packed(x.astype(FORMATS["e2m1"])), "u8")
    return Problem([(x * 2.0**exponents).astype(ELEMENTS[element]), (exponents + 127).astype(np.uint8), codes])


def form_cases() -> Iterator[Case]:
    for scheme in [MXFP4, MXFP8]:
        yield form_case(scheme, "tmem", 128, 64, 1)
        yield form_case(scheme, "k", 256, 128, 2)
    yield form_case(NVFP4, "k", 256, 256, 2)
    for columns, swizzle in [(8, 32), (16, 64), (32, 128)]:
        moved = partial(copy, element="fp32", shape=(128, columns))
        config = {"COLUMNS": columns, "SWIZZLE": swizzle}
        yield general_case("sm_100a", "triton_forms.copy_to_tensor_memory", pointers("fp32", "fp32"), config, moved)
    for element in ["fp32", "fp16", "bf16"]:
        problem = partial(quantization, element=element)
        yield general_case("gfx950", "triton_forms.quantize", pointers(element, "u8", "u8"), {"ROWS": 256}, problem)


def warp_product(rng: Random, scheme: Scheme, form: int) -> Problem:
    a, b, want = factors(rng, scheme, 16, 8, 32)
    tensors = [np.append(side.elements.view(np.uint8), side.scales) for side in (a, b)]
    return Problem([*tensors, Output(want, "fp32"), 0, 0, 0, form], tolerance=TOLERANCES["fp32"])


def round_trip(rng: Random, element: str, form: int) -> Problem:
    """Sixteenths reach every tie. CUDA's type of e8m0 rounds the magnitude up."""
    x = rng.permutation(np.r_[-512:0, 1:513] / 16).astype(np.float32)
    want = 2 ** np.ceil(np.log2(abs(x))) if element == "e8m0" else wide(x.astype(FORMATS[element]))
    return Problem([x, x, Output(want, "fp32"), len(x) // 2, 0, 0, form])


def cute_cases() -> Iterator[Case]:
    """Each type is A once and B once, with scales and without."""
    narrow = list(FORMATS)[:5]
    schemes = [Scheme(a, b, run) for run in [0, 32] for a, b in zip(narrow, narrow[1:] + narrow[:1], strict=True)]
    casts = {"e2m1": 4, "e2m3": 6, "e3m2": 6, "e8m0": 8}
    forms = [f"Multiply<float_{each.a}_t,float_{each.b}_t,{int(each.run > 0)}>" for each in schemes]
    forms += [f"Round<__nv_fp{bits}x2_{element}>" for element, bits in casts.items()]
    spec = CudaSpec("cute_narrow.cu", "sm_120a", {"FORMS": ",".join(forms)})
    for form, scheme in enumerate(schemes):
        yield Case(label("cute", scheme.a, scheme.b, scheme.run), spec, partial(warp_product, scheme=scheme, form=form))
    for form, element in enumerate(casts, len(schemes)):
        yield Case(label("cuda-round", element), spec, partial(round_trip, element=element, form=form))


def cutlass_case(target: str, scheme: Scheme, mainloop: str, m: int, n: int, k: int) -> Case:
    """`m`, `n` and `k` are the tile's. The problem has four tiles, with ragged edges."""

    def element(name: str) -> str:
        pair = f"{'nv' if scheme.run == 16 else 'mx'}_float{bits_of(FORMATS[name])}_t"
        return f"{pair}<cutlass::float_{name}_t>" if scheme.run else f"float_{name}_t"

    def problem(rng: Random) -> Problem:
        sizes = 2 * m - 24, 2 * n - 16, 4 * k
        *sides, want = factors(rng, scheme, *sizes)
        tensors = [np.append(x.data, grouped(x.scales)) if scheme.run else x.data for x in sides]
        return Problem([*tensors, Output(want, "fp32"), *sizes, 2], tolerance=TOLERANCES["fp32"])

    blocks = 2 if "2Sm" in mainloop else 1
    defines = {
        "ARCH": f"Sm{target[3:-1]}",
        "MAINLOOP": f"KernelTmaWarpSpecialized{mainloop}",
        "EPILOGUE": f"NoSmemWarpSpecialized{blocks}Sm" if target == "sm_100a" else "collective::EpilogueScheduleAuto",
        "LEFT": element(scheme.a),
        "RIGHT": element(scheme.b),
        "SCALED": int(scheme.run > 0),
        "TILE_M": m,
        "TILE_N": n,
        "TILE_K": k,
        "CLUSTER_M": blocks,
    }
    name = label("cutlass", scheme.a, scheme.b, scheme.run, "pair" * (blocks == 2))
    return Case(name, CudaSpec("cutlass_narrow.cu", target, defines), problem)


def cutlass_cases() -> Iterator[Case]:
    yield cutlass_case("sm_100a", NVFP4, "2SmNvf4Sm100", 256, 256, 256)
    yield cutlass_case("sm_120a", Scheme("e3m2", "e2m1"), "Mxf8f6f4Sm120", 128, 128, 128)
    yield cutlass_case("sm_100a", Scheme("e2m3", "e3m2"), "1SmMxf8f6f4Sm100", 128, 192, 128)
    yield cutlass_case("sm_100a", Scheme("e2m1", "e2m1", 0), "1SmSm100", 128, 128, 128)


def scaled_cases() -> list[Case]:
    return [*nvidia_cases(), *amd_cases(), *form_cases(), *cute_cases(), *cutlass_cases()]
