"""Launches a workload's rivals through a driver."""

import json

import numpy as np

from calibrate.cases import cutlass_cases
from calibrate.driver import Driver
from calibrate.launch import launch_peer, module_of
from calibrate.problems import ELEMENTS, Problem, blank, width
from peers.build import HAS_NVCC, built
from peers.specs import CudaSpec, TritonSpec

from .rivals import UNITS
from .workload import Step, Tensor, Workload

CHUNK = 2**22  # elements; an array may be much narrower than its tensor
CUTLASS_GEMMS = {"sm_90a": "cutlass-cooperative", "sm_100a": "cutlass-pair"}


def allocate(driver: Driver, known: dict[str, Tensor]) -> dict[str, int]:
    """Only the tensors that have values are written."""
    addresses = {}
    for name, tensor in known.items():
        size = width(tensor.element)
        addresses[name] = driver.allocate(size * int(np.prod(tensor.shape)))
        values = tensor.values().ravel() if tensor.values else np.empty(0)
        for at in range(0, len(values), CHUNK):
            driver.write(
                addresses[name] + at * size, values[at : at + CHUNK].astype(ELEMENTS[tensor.element]).tobytes()
            )
    return addresses


def registers(spec: TritonSpec) -> str:
    return str(json.loads((built(spec) / "facts.json").read_text())["registers"])


def launch_step(step: Step, target: str, known: dict[str, Tensor], driver: Driver) -> None:
    driver.run(module_of(step.spec(target, known)), step.launch(driver, target, known, allocate(driver, known)))


def cutlass_for(workload: Workload, target: str) -> CudaSpec | None:
    if not HAS_NVCC or workload.family not in ("auto_gemm", "skinny") or target not in CUTLASS_GEMMS:
        return None
    spec = next(case.spec for case in cutlass_cases() if case.name == CUTLASS_GEMMS[target])
    assert isinstance(spec, CudaSpec)
    return spec


def launch_cutlass(spec: CudaSpec, workload: Workload, driver: Driver) -> None:
    m, n, k = (int(workload.sizes[name]) for name in "MNK")
    tensors = blank("bf16", m, k), blank("bf16", n, k), blank("bf16", m, n)
    launch_peer(driver, spec, module_of(spec), Problem([*tensors, m, n, k, UNITS[spec.target]]))
