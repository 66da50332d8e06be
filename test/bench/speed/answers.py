"""Checks that Triton's kernels compute what Heddle's programs do, so that no rival wins by doing less.

Each runs whole on the emulator at a small size, against the reference interpreter: python -m bench.speed.answers
"""

import re
import sys
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np

from calibrate.driver import open_driver
from calibrate.launch import isolated, module_of
from calibrate.problems import ELEMENTS, Array, mismatch, width
from harness import EMULATOR, ROOT, run
from targets import MAIN_TARGET

from .catalog import small_workloads
from .launches import allocate
from .workload import Candidate, Tensor, Workload

TOLERANCES = {"fp8e4nv": 2**-3, "i32": 0}  # Other types may differ by a few roundings to bf16.


def made_up(name: str, tensor: Tensor, rng: np.random.Generator) -> Array:
    if tensor.values:
        return tensor.values()
    if tensor.element in ("u8", "i32"):
        low, high = (124, 130) if name in ("sa", "sb") else (0, 256)  # Those two hold exponents.
        return rng.integers(low, high, tensor.shape, ELEMENTS[tensor.element])
    return (rng.standard_normal(tensor.shape) / 2).astype(ELEMENTS[tensor.element]).astype(np.float32)


def as_meant(name: str, stored: Array) -> Array:
    """The numbers that the bytes of a scaled product's operand stand for."""
    if name in ("sa", "sb"):
        return np.asarray(np.exp2(stored.astype(np.float32) - 127))
    codes: Array = np.stack([stored & 15, stored >> 4], -1).reshape(len(stored), -1)
    return np.asarray(codes.view(ml_dtypes.float4_e2m1fn), np.float32)


def compare(candidate: Candidate, target: str, known: dict[str, Tensor], wanted: dict[str, Array]) -> str | None:
    driver = open_driver(target, EMULATOR)
    addresses = allocate(driver, known)
    for step in candidate.steps:
        driver.run(module_of(step.spec(target, known)), step.launch(driver, target, known, addresses))
    for name, want in wanted.items():
        element = known[name].element
        got = np.frombuffer(driver.read(addresses[name], want.size * width(element)), ELEMENTS[element])
        if why := mismatch(got.reshape(want.shape), want, TOLERANCES.get(element, 2**-5)):
            return f"{name}: {why}"
    return None


def failures_of(workload: Workload, target: str) -> list[str]:
    rng = np.random.default_rng(0)
    data = {name: made_up(name, tensor, rng) for name, tensor in workload.tensors.items()}
    outputs = re.findall(r"(\w+): out ", (ROOT / workload.source).read_text())
    inputs = {name: values for name, values in data.items() if name not in outputs}
    if workload.family == "scaled_gemm":
        inputs = {name: as_meant(name, values) for name, values in inputs.items()}
    wanted = run(ROOT / workload.source, "--on=ref", *workload.options(target), env=None, **inputs, **workload.sizes)
    filled = {name: replace(workload.tensors[name], values=values.copy) for name, values in data.items()}
    failures = []
    for candidate in workload.candidates(target):
        known = filled | candidate.extra
        for step in candidate.steps:
            module_of(step.spec(target, known))  # Here, so that Triton is imported only once.
        if failure := isolated(partial(compare, candidate, target, known, wanted), target, checks="off").failure:
            failures.append(f"{workload.name} {candidate.label}: {failure}")
    return failures


def main() -> int:
    failures = 0
    for workload in small_workloads():
        if len(sys.argv) == 1 or workload.family in sys.argv:
            found = failures_of(workload, MAIN_TARGET)
            print(*found or [f"{workload.name}: right"], sep="\n", flush=True)
            failures += len(found)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
