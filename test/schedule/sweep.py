#!/usr/bin/env python3
"""Runs every program of several grids under many orders of its warps, on few and many units, and in a graph."""

import argparse
import functools
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from accept.case import Case, Data, mismatch
from accept.cases import CASES as ACCEPTED
from accept.cases import HALF, Random
from harness import BUILD, EMULATOR, ROOT, heddle, run
from samples.cases import CASES as SAMPLES
from schedule.grid_cases import CASES as GRIDS
from targets import chosen_targets
from workloads.cases import CASES as WORKLOADS

UNITS = (1, 4, 132)
MOST_WARPS = 12  # of a block, for choosing one to starve
LLAMA = ROOT / "samples/llama/llama.tile"


def decode(rng: Random, layers: int, cached: int) -> Data:
    """One token through the Llama sample at its default widths. The reference interpreter gives the answer."""
    width, mlp, heads, kv_heads, head, vocabulary = 576, 1536, 9, 3, 64, 200
    shapes = {"cos": (cached, head // 2), "sin": (cached, head // 2), "table": (vocabulary, width)}
    shapes |= {"attention_gain": (layers, width), "mlp_gain": (layers, width), "last_gain": (1, width)}
    values: dict[str, Any] = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    values |= {name: rng.normal(size=(layers, kv_heads, cached, head)) for name in "KV"}
    weights = {"qkv": (layers, (heads + 2 * kv_heads) * head, width), "output": (layers, width, heads * head)}
    weights |= {"gate": (layers, mlp, width), "up": (layers, mlp, width), "down": (layers, width, mlp)}
    weights |= {"unembed": (1, vocabulary, width)}
    values |= {name: rng.normal(size=shape) / shape[-1] ** 0.5 for name, shape in weights.items()}
    values = {name: value.astype(np.float32) for name, value in values.items()} | {"token": 7, "position": cached - 2}
    return values, run(LLAMA, "-k", "decode", "--on=ref", **values)


@dataclass(frozen=True)
class Subject:
    case: Case
    kernel: str

    @functools.cached_property
    def data(self) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
        return self.case.data()

    @property
    def words(self) -> list[object]:
        return [self.case.path, "-k", self.kernel, *self.data[0]]

    @functools.cached_property
    def job(self) -> dict[str, Any]:
        """What replay.py needs. An output that the case does not give starts as zeros."""
        defines, values, _ = self.data
        parameters = json.loads(heddle(*self.words, "--no-search", "--emit=json").stdout)["plans"][0]["parameters"]
        tensors = [each for each in parameters if each["kind"] == "tensor"]
        made = run(self.case.path, "-k", self.kernel, *defines, "--on=ref", **values)
        taken = {each["name"] for each in parameters if each["kind"] != "size"}
        values = {name: np.zeros_like(value) for name, value in made.items()} | values
        return {
            "path": self.case.path,
            "kernel": self.kernel,
            "constants": dict(define.removeprefix("-D").split("=", 1) for define in defines),
            "tensors": tensors,
            "values": {name: value for name, value in values.items() if name in taken},
        }

    def fault(self, target: str, units: int, seed: int, replays: int, cache: Path) -> str | None:
        """Seed 0 starves no warp."""
        env = {"HEDDLE_EMU_TARGET": target, "HEDDLE_EMU_UNITS": str(units), "HEDDLE_EMU_SEED": str(seed)}
        if seed:
            warps = MOST_WARPS * min(units, 2)
            env["HEDDLE_EMU_STARVE"] = str(random.Random(f"{self.case} {units} {seed}").randrange(warps))
        env |= {"HEDDLE_EMU_CHECKS": "strict", "HEDDLE_CACHE": str(cache), "LD_LIBRARY_PATH": str(EMULATOR)}
        env |= {"PYTHONPATH": f"{BUILD}/python:{ROOT}/test"}
        env |= {"CUDA_VISIBLE_DEVICES" if target.startswith("gfx") else "HIP_VISIBLE_DEVICES": "-1"}
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name("replay.py")],
            input=pickle.dumps(self.job | {"replays": replays}),
            env=os.environ | env,
            capture_output=True,
            timeout=600,
            check=False,
        )
        if done.returncode:
            return done.stderr.decode(errors="replace")[-800:]
        for number, got in enumerate(pickle.loads(done.stdout)):
            for name, want in self.data[2].items():
                if why := mismatch(got[name], want, self.case.tolerance):
                    return f"run {number}, {name}: {why}"
        return None


def has_several_runs(subject: Subject) -> bool:
    lines = heddle(*subject.words, "--emit=ir").stdout.splitlines()
    grids = [line for line in lines if line.lstrip().startswith("grid ")]
    return len(grids) > 1 or any(line.startswith("    ") for line in grids)


def subjects(only: list[str]) -> list[Subject]:
    every = [Subject(case, case.program) for case in (*GRIDS, *SAMPLES, *ACCEPTED, *WORKLOADS)]
    every.append(Subject(Case(LLAMA, (2, 300), HALF, True, decode), "decode"))
    return [each for each in every if (not only or each.case.program in only) and has_several_runs(each)]


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, epilog="HEDDLE_BUILD names the build folder.")
    cli.add_argument("only", nargs="*", metavar="PROGRAM")
    cli.add_argument("-t", "--targets", default="sm_90a,sm_100a,gfx942", help="comma-separated, or all")
    cli.add_argument("--seed", type=int, default=0, help="the first")
    cli.add_argument("--seeds", type=int, default=4, help="how many; the first of them also replays a graph twice")
    cli.add_argument("-j", "--jobs", type=int, default=1)
    args = cli.parse_args()
    seeds = range(args.seed, args.seed + args.seeds)
    trials = list(itertools.product(seeds, UNITS, chosen_targets(args.targets), subjects(args.only)))
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(args.jobs) as pool:

        def attempt(trial: tuple[int, int, str, Subject]) -> bool:
            seed, units, target, subject = trial
            fault = subject.fault(target, units, seed, 2 * (seed == args.seed), Path(cache))
            if fault:
                print(f"FAIL {subject.case} on {target}, {units} units, seed {seed}: {fault}", flush=True)
            return not fault

        passed = sum(pool.map(attempt, trials))
    print(f"{passed} passed, {len(trials) - passed} failed")
    return int(passed < len(trials))


if __name__ == "__main__":
    sys.exit(main())
