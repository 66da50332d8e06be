"""What to compile. This module does not import Triton, so a cached peer costs no start-up time."""

from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]


@dataclass(frozen=True)
class TritonSpec:
    """One build of a Triton or Gluon kernel."""

    kernel: str  # "module.function", within this package
    target: str  # as Heddle spells it
    types: list[str]  # run-time parameters in order; ":16" promises divisibility by 16
    config: Config  # upper-case names are constexprs, the others compiler options


@dataclass(frozen=True)
class OlderTritonSpec(TritonSpec):
    """The same, by the release in older-requirements.txt."""


@dataclass(frozen=True)
class CudaSpec:
    """One build of a CUDA C++ file in this package."""

    source: str
    target: str
    defines: Config


@dataclass(frozen=True)
class MainloopSpec:
    """One kernel of cutlass_mainloop.h."""

    element: str  # "bf16" or "fp8e4nv"
    m: int
    n: int
    k: int
    stages: int  # 0 for as many as fit

    @property
    def entry(self) -> str:
        return f"mainloop_{self.element}_{self.m}x{self.n}x{self.k}_s{self.stages}"


def descriptor(element: str, *box: int) -> str:
    """The type of a tensor descriptor that the host builds."""
    return f"tensordesc<{element}[{','.join(map(str, box))}]>"


def tiles(m: int, n: int, warps: int, stages: int, **more: Any) -> Config:
    return {"BM": m, "BN": n, "num_warps": warps, "num_stages": stages, **more}


# Tile sizes were chosen from static evidence, never timed.
GEMM = {
    "sm_80": tiles(128, 256, 8, 3, BK=64),
    "sm_90a": tiles(128, 256, 8, 4, BK=64),
    "sm_100a": tiles(128, 256, 8, 4, BK=64),
    "gfx942": tiles(256, 256, 8, 2, BK=64, matrix_instr_nonkdim=16),
    "gfx950": tiles(256, 256, 8, 2, BK=64, matrix_instr_nonkdim=16),
}
ATTENTION = {
    "sm_80": tiles(128, 64, 8, 3),
    "sm_90a": tiles(128, 128, 8, 3),
    "sm_100a": tiles(128, 128, 8, 2),
    "gfx942": tiles(128, 64, 4, 1, waves_per_eu=2),
    "gfx950": tiles(256, 64, 8, 4, waves_per_eu=2),
}
# Triton adds the other roles' warps itself. More stages would not fit, and attention on sm_100a
# spills inside its loop with fewer warps.
SPECIALIZED = {
    ("gemm", "sm_90a"): {"num_warps": 4, "num_stages": 3},
    ("gemm", "sm_100a"): {"num_warps": 4},
    ("attn", "sm_90a"): {"num_warps": 4, "num_stages": 2},
    ("attn", "sm_100a"): {"num_warps": 8},
}

F32, BF16 = "*fp32:16", "*bf16:16"
STREAMING: dict[str, tuple[list[str], Config]] = {
    "vadd": ([F32, F32, F32, "i32:16"], {"BLOCK": 1024, "num_warps": 4}),
    "softmax": ([F32, F32], {"COLS": 4096, "num_warps": 8}),
    "rmsnorm": ([BF16, BF16, BF16, "fp32"], {"COLS": 4096, "num_warps": 8}),
}
BOXES = {"gemm": ["BM BK", "BN BK", "BM BN"], "attn": ["BM D", "BN D", "BN D", "BM D"]}
SCALARS = {"gemm": ["i32", "i32:16", "i32:16"], "attn": ["i32:16", "fp32"]}


def tuned(name: str, target: str, **overrides: Any) -> TritonSpec:
    """A kernel of triton_tuned.py at its best known sizes.

    `name` is the function's, then "_ws" for warp specialization and "_causal" for a causal mask.
    """
    if name in STREAMING:
        types, config = STREAMING[name]
        return TritonSpec(f"triton_tuned.{name}", target, types, config | overrides)

    family, access, *flags = name.split("_")
    config = dict((GEMM if family == "gemm" else ATTENTION)[target])
    if access != "ptr":
        config["WS"] = "ws" in flags
    if "ws" in flags:
        config |= SPECIALIZED[family, target]
    if family == "attn":
        config |= {"D": 128, "CAUSAL": "causal" in flags}
    config |= overrides
    tensors = [
        descriptor("bf16", *(config[axis] for axis in box.split())) if access == "tma" else BF16
        for box in BOXES[family]
    ]
    return TritonSpec(f"triton_tuned.{family}_{access}", target, tensors + SCALARS[family], config)


@dataclass(frozen=True)
class Scheme:
    """The elements of a block-scaled product, and how many share a scale: 16 an e4m3, 32 an e8m0, 0 none."""

    a: str
    b: str
    run: int = 32


MXFP4, MXFP8, NVFP4 = Scheme("e2m1", "e2m1"), Scheme("e4m3", "e4m3"), Scheme("e2m1", "e2m1", 16)
STORED = {"e2m1": "u8", "e4m3": "fp8e4nv", "e5m2": "fp8e5", "fp16": "fp16", "bf16": "bf16"}


def scaled_gemm(target: str, scheme: Scheme, config: Config, result: str = "bf16") -> TritonSpec:
    """A kernel of triton_scaled.py: by TMA if `config` says whether to specialize warps.

    Its ORDER of the scales is "plain", as [rows, runs]; "grouped", as NVIDIA's 512 bytes for each 128 rows by 4 runs;
    or "shuffled", as gfx950's products of 16 by 16 want them.
    """
    config = {"A": scheme.a, "B": scheme.b, "RUN": scheme.run, "ORDER": "plain", **config}
    scale, depth = "fp8e4nv" if scheme.run == 16 else "u8", config["BK"]

    def tensor(element: str, *box: int) -> str:
        return descriptor(element, *box) if "WS" in config else f"*{element}:16"

    types = []
    for name, rows in [(scheme.a, config["BM"]), (scheme.b, config["BN"])]:
        types.append(tensor(STORED[name], rows, depth // 2 if name == "e2m1" else depth))
        is_grouped = config["ORDER"] == "grouped"
        types.append(tensor(scale, 1, rows // 128, depth // scheme.run // 4, 2, 256) if is_grouped else f"*{scale}:16")
    types += [tensor(result, config["BM"], config["BN"]), *["i32:16"] * 3]
    return TritonSpec(f"triton_scaled.scaled_gemm_{'tma' if 'WS' in config else 'ptr'}", target, types, config)
