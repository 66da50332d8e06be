"""Launches the rows of the source `mainloop`: CUTLASS's GEMM on one tile and one SM of a B200."""

from dataclasses import replace

from peers.mainloops import HOST, mainloop_module, shared_bytes
from peers.specs import MainloopSpec

from ..driver import Driver
from ..launch import cuda_launch, upload_all
from ..problems import Problem, blank, width
from .rows import Row

DEPTH = 131072


def spec_of(row: Row) -> MainloopSpec:
    element, tile = row.family.split("-")
    m, n, k = map(int, tile.split("x"))
    return MainloopSpec(element, m, n, k, int(row.variant.removeprefix("s")))


def launch_mainloop(spec: MainloopSpec, driver: Driver) -> None:
    tensors = blank(spec.element, spec.m, DEPTH), blank(spec.element, spec.n, DEPTH), blank("bf16", spec.n, spec.m)
    values = upload_all(driver, Problem([*tensors, spec.m, spec.n, DEPTH, 4 * spec.k + width(spec.element)]))
    module = mainloop_module(spec)
    driver.run(module, replace(cuda_launch(HOST, module, values), shared_bytes=shared_bytes(spec, module)))
