"""Heddle beside tuned `dot_scaled` at 4096 cubed: `make bench-scaled`, or with ONLY="sm_100a MXFP4".

Each line has a point's estimate, and the instructions and products of a warp's hot loop. The best of each order of the
scales comes first. An order other than the plain one is made beforehand, at no cost.
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from calibrate.driver import Driver
from calibrate.launch import estimate, launch_peer, module_of
from calibrate.problems import Output, Problem, blank
from harness import HEDDLE, ROOT
from peers.build import built, folder_for
from peers.specs import MXFP4, MXFP8, NVFP4, STORED, Config, Scheme, TritonSpec, scaled_gemm, tiles

from ..machine_code import listing_of, read_machine_code
from ..process import output_of
from .estimates import FIGURES, Estimate, kept, total
from .launches import registers

SIZE = 4096
SCHEMES = {"MXFP4": MXFP4, "MXFP8": MXFP8, "NVFP4": NVFP4}


def grid(target: str, scheme: Scheme) -> Iterator[Config]:
    deep = 128 if scheme == MXFP8 else 256  # A row of 128 bytes.
    if target == "sm_100a":
        for order in ["plain", "grouped"]:
            yield tiles(128, 256, 4, 3, BK=deep, WS=False, ORDER=order)
            yield tiles(128, 256, 4, 3, BK=deep, WS=True, ORDER=order)
            yield tiles(128, 128, 4, 3, BK=deep, WS=False, ORDER=order)
        yield tiles(128, 256, 4, 4, BK=deep, WS=False, ORDER="grouped")
        yield tiles(128, 128, 4, 3, BK=deep, WS=True, ORDER="plain")
    elif target == "sm_120a":
        yield from (tiles(128, 128, 8, 3, BK=deep, WS=False, ORDER=order) for order in ["plain", "grouped"])
        yield tiles(128, 128, 4, 3, BK=deep // 2, ORDER="plain")
        yield tiles(128, 256, 8, 3, BK=deep // 2, ORDER="plain")
    elif scheme != NVFP4:  # Triton 3.9 cannot compile that for gfx950.
        for m, n, waves, side in [(256, 256, 8, 16), (256, 128, 8, 16), (128, 128, 4, 16), (128, 128, 4, 32)]:
            yield tiles(m, n, waves, 2, BK=deep, ORDER="plain", matrix_instr_nonkdim=side)
        yield tiles(deep, deep, 8, 2, BK=256, ORDER="shuffled", matrix_instr_nonkdim=16)


def operands(scheme: Scheme, order: str) -> list[Output]:
    runs = SIZE // scheme.run
    scales = blank("u8", *((1, SIZE // 128, runs // 4, 2, 256) if order == "grouped" else (SIZE, runs)))
    return [blank(STORED[scheme.a], SIZE, SIZE // 2 if scheme.a == "e2m1" else SIZE), scales] * 2


def estimate_point(spec: TritonSpec, scheme: Scheme) -> Estimate:
    config = spec.config
    tensors = [*operands(scheme, config["ORDER"]), blank("bf16", SIZE, SIZE)]
    problem = Problem([*tensors, SIZE, SIZE, SIZE], (SIZE // config["BM"], SIZE // config["BN"]))
    words = [
        "×".join(str(config[name]) for name in ["BM", "BN", "BK"]),
        f"w{config['num_warps']} s{config['num_stages']}",
    ]
    words += ["TMA"] * ("WS" in config) + ["roles"] * config.get("WS", False)
    words += [f"mfma{config['matrix_instr_nonkdim']}"] if "matrix_instr_nonkdim" in config else []

    def launch(driver: Driver) -> None:
        launch_peer(driver, spec, module_of(spec), problem)

    return kept(
        " ".join(words), folder_for(spec).name, lambda: [estimate(launch, spec.target, registers(spec), FIGURES)], False
    )


def code_name(target: str) -> str:
    return "kernel.s" if target.startswith("gfx") else "kernel.cubin"


def line(found: Estimate, path: Path) -> str:
    if found.failure:
        return f"{found.label}: {found.failure.strip().splitlines()[0]}"
    code = read_machine_code(listing_of(path))
    times = f"{found.seconds * 1e6:.1f} µs (floor {found.floor_seconds * 1e6:.1f}, {found.limit})"
    return f"{found.label}: {times}, hot loop {code.hot_loop()}, {code.registers} registers, {code.spills} spills"


def heddle_line(target: str, scheme: Scheme) -> str:
    """M and N are fixed, which leaves one entry."""
    element = "f4e2m1" if scheme.a == "e2m1" else "f8e4m3"
    defines = {"TA": element, "TB": element, "SCALE": "f8e4m3" if scheme == NVFP4 else "f8e8m0", "RUN": scheme.run}
    words = [ROOT / "test/workloads/programs/scaled_gemm.tile", "-t", target, "--aligned", f"-DM={SIZE}", f"-DN={SIZE}"]
    words += [f"-D{name}={value}" for name, value in defines.items()]
    printed = output_of([HEDDLE, "estimate", *words, "--json", f"K={SIZE}", "alpha=1"])
    with tempfile.TemporaryDirectory() as work:
        output_of([HEDDLE, *words, "-o", path := Path(work) / code_name(target)])
        return line(total("Heddle", [json.loads(text) for text in printed.splitlines() if text.startswith("{")]), path)


def main() -> None:
    for target, (name, scheme) in product(["sm_100a", "sm_120a", "gfx950"], SCHEMES.items()):
        if not re.search(" ".join(sys.argv[1:]), f"{target} {name}"):
            continue
        print(f"{target} {name} plain {heddle_line(target, scheme)}", flush=True)
        specs = [scaled_gemm(target, scheme, config) for config in grid(target, scheme)]
        points = [(spec, estimate_point(spec, scheme)) for spec in specs]
        points.sort(key=lambda point: (point[0].config["ORDER"] != "plain", bool(point[1].failure), point[1].seconds))
        for spec, found in points:
            print(f"{target} {name} {spec.config['ORDER']} {line(found, built(spec) / code_name(target))}", flush=True)


if __name__ == "__main__":
    main()
