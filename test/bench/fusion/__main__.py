"""Estimates kernels of several grids beside the same work as separate launches in a graph."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness import HEDDLE, ROOT
from tables import table, update_page

from ..process import output_of

HERE = Path(__file__).parent
TARGETS = ["sm_90a", "sm_100a", "gfx942"]
GRAPH_LAUNCH_NS = 1300  # of one node, on H100
CPU_SECONDS = 300  # for one estimate
Values = dict[str, Any]


@dataclass(frozen=True)
class Launch:
    source: Path
    kernel: str
    values: Values  # a name that starts with -D defines a constant
    times: int = 1
    warm: bool = False  # its data starts in the cache, if it fits

    def estimate(self, target: str) -> dict[str, Any]:
        figures = f"HEDDLE_EMU_FIGURES=launch_ns={GRAPH_LAUNCH_NS},warm={int(self.warm)}"
        with tempfile.TemporaryDirectory() as work:
            words = []
            for name, value in self.values.items():
                if isinstance(value, np.ndarray):
                    np.save(f"{work}/{name}.npy", value)
                words.append(f"{name}={work}/{name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
            options = ["-k", self.kernel, "-t", target, "--json"]
            options += ["-I", f"{ROOT}/samples"] * (self.source.stem == "winograd_parts")
            limited = ["env", figures, "prlimit", f"--cpu={CPU_SECONDS}"]
            printed = output_of([*limited, HEDDLE, "estimate", self.source, *options, *words])
        found: Values = next(json.loads(line) for line in printed.splitlines() if line.startswith("{"))
        return found


@dataclass(frozen=True)
class Problem:
    name: str
    fused: Launch
    parts: list[Launch]


def llama(layers: int = 16, vocabulary: int = 128256, cached: int = 1024) -> Iterator[Problem]:
    shape = {"-DWIDTH": 2048, "-DMLP": 8192, "-DHEADS": 32, "-DKV_HEADS": 8, "L": layers, "VOCABULARY": vocabulary}
    token = {"S": cached, "token": 1, "position": cached - 1}
    step = Launch(ROOT / "samples/llama/llama.tile", "decode", shape | token)
    layer, cache = {"B": 1, "L": 1, "l": 0}, {"S": cached, "pos": np.array([cached - 1], np.int32)}
    stages: list[tuple[str, Values, int]] = [
        ("embed", {"B": 1, "V": vocabulary}, 1),
        ("norm", layer, 2 * layers + 1),
        ("qkv", layer | cache, layers),
        ("attend", layer | cache, layers),
        ("add_projection", layer | {"K": 2048}, layers),
        ("gate_up", layer, layers),
        ("add_projection", layer | {"K": 8192}, layers),
        ("head", {"B": 1, "V": vocabulary}, 1),
    ]
    parts = [Launch(HERE / "decode_parts.tile", *stage, warm=stage[0] == "norm") for stage in stages]
    yield Problem("llama-1b", step, parts)
    joined = cache | {"B": 1, "L": layers, "V": vocabulary}
    yield Problem("llama-1b-stages", Launch(HERE / "decode_parts.tile", "step", joined), parts)


def sample(name: str, size: str, values: Values, whole: str, parts: dict[str, str]) -> Problem:
    """Each kernel takes the values that are named for it. A small problem's data stays in the cache."""

    def launch(source: Path, kernel: str, names: str) -> Launch:
        return Launch(source, kernel, {each: values[each] for each in names.split()}, warm=size == "small")

    separate = [launch(HERE / f"{name}_parts.tile", *part) for part in parts.items()]
    return Problem(f"{name}-{size}", launch(ROOT / f"samples/{name}.tile", name, whole), separate)


def winograd(size: str, images: int, side: int, channels: int) -> Problem:
    values = {"B": images, "H": side, "W": side, "C": channels, "K": channels, "P": images * (side // 2 - 1) ** 2}
    parts = {"turn_filters": "C K", "turn_inputs": "B H W C P", "multiply": "P C K", "turn_outputs": "B H W K P"}
    return sample("winograd", size, values, "B H W C K", parts)


def experts(size: str, tokens: int, width: int, hidden: int) -> Problem:
    """An estimate's products give zeros, so the router sends every token to the first two experts."""
    jobs = (2 * np.arange(tokens) + np.arange(8)[:, None]).astype(np.int32)
    counts = np.array([tokens] * 2 + [0] * 6, np.int32)
    values = {"T": tokens, "D": width, "F": hidden, "counts": counts, "jobs": jobs}
    layer = "D F counts jobs"
    parts = {"clear": "", "route": "T D", "widen": layer, "narrow": layer, "combine": "T D"}
    return sample("mixture_of_experts", size, values, "T D F", parts)


def group_by(size: str, rows: int, groups: int) -> Problem:
    rng = np.random.default_rng(0)
    values = {"day": rng.integers(0, 365, rows, np.int32), "store": rng.integers(0, groups, rows, np.int32)}
    query = "day store first_day last_day groups"
    parts = {"clear": "groups", "add_up": query, "divide": "groups"}
    return sample("group_by", size, values | {"first_day": 90, "last_day": 181, "groups": groups}, query, parts)


def problems() -> Iterator[Problem]:
    yield from llama()
    yield from (winograd("small", 1, 30, 128), winograd("large", 32, 58, 256))
    yield from (experts("small", 64, 512, 1024), experts("large", 2048, 2048, 4096))
    yield from (group_by("small", 1 << 16, 1000), group_by("large", 1 << 22, 1000))


def cells(problem: Problem, target: str) -> list[str]:
    fused = problem.fused.estimate(target)
    parts = [(part, part.estimate(target)["seconds"]) for part in problem.parts]
    each = (f"{part.kernel} {seconds * 1e6:.1f}" for part, seconds in [(problem.fused, fused["seconds"]), *parts])
    print(problem.name, target, *each, sep=" | ", file=sys.stderr)
    separate = sum(part.times * seconds for part, seconds in parts)
    times = [f"{seconds * 1e6:,.1f}" for seconds in (fused["seconds"], separate)]
    floor = f"{fused['seconds'] / fused['floor_seconds']:.2f}" if problem.name.startswith("llama") else ""
    ratios = [f"{(fused['seconds'] + memset) / separate:.2f}" for memset in (0, GRAPH_LAUNCH_NS * 1e-9)]
    return [problem.name, target, *times, *ratios, floor]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.fusion", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help="targets, and parts of the rows' names")
    parser.add_argument("--update", action="store_true", help="rewrite the table in docs/performance.md")
    options = parser.parse_args()
    if options.update and options.only:
        parser.error("--update needs a whole run")
    targets = [name for name in options.only if name.startswith(("sm_", "gfx"))]
    names = [name for name in options.only if name not in targets] or [""]
    chosen = [problem for problem in problems() if any(name in problem.name for name in names)]
    heads = ["problem", "target", "one launch, µs", "separate, µs", "ratio", "with a memset", "times the floor"]
    print(text := table(heads, [cells(problem, target) for problem in chosen for target in targets or TARGETS]))
    if options.update:
        update_page("docs/performance.md", {"fusion": text})


if __name__ == "__main__":
    main()
