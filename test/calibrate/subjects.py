"""The kernels that faults are planted in: some of the peers', and Heddle's for some acceptance programs."""

import importlib.util
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from accept.case import Case as Program
from accept.case import mismatch
from accept.cases import CASES
from harness import EMULATOR, execute, heddle

from .catalog import PEER_CASES
from .driver import Driver, open_driver
from .lapses import broken_rules, calibrate, waiver
from .launch import Outcome, isolated, result, run
from .problems import ELEMENTS

PEERS = [
    "sm_80/gemm_masked-fp16-nn-64x64x16-w4s3",
    "sm_80/softmax",
    "sm_90a/gemm_masked-fp16-nn-64x64x16-w4s3",
    "sm_90a/gemm_persistent-fp16-nn-64x64x16-w4s3",
    "sm_90a/cutlass-cooperative",
    "sm_90a/dependent",
    "sm_100a/gemm_persistent-fp16-nn-64x64x16-w4s3",
    "sm_100a/gemm_masked-bf16-nt-256x32x16-w4s3-pair",
    "sm_100a/scaled_gemm_tma-e2m1-e2m1-16-128x128x256-grouped",
    "sm_100a/scaled_gemm_ptr-e2m1-e2m1-32-128x128x64",
    "sm_120a/scaled_gemm_ptr-e2m1-e2m1-32-64x32x128",
    "gfx942/gemm_masked-fp16-nn-64x64x32-w4s2",
    "gfx950/gemm_masked-fp16-nn-64x64x32-w4s2",
    "gfx950/scaled_gemm_ptr-e2m1-e2m1-32-64x64x128-16",
]

# Sizes at which every ring wraps and a block takes several tiles, on two units.
GEMM = ("gemm", (392, 264, 328))
OURS: dict[str, list[tuple[str, tuple[int, ...]]]] = {
    "sm_80": [GEMM, ("attention", (1, 1, 392, 64, True)), ("softmax", (3, 3000))],
    "sm_90a": [GEMM, ("attention", (1, 1, 520, 64, False)), ("mlp", (300, 136, 264))],
    "sm_100a": [GEMM],
    "gfx942": [GEMM],
    "gfx950": [GEMM],
}
# The wrapper's codes for the types that NumPy lacks.
RAW_TYPES = {"bf16": "V2", "f8e4m3": "V1"}


@dataclass(frozen=True)
class Subject:
    name: str
    module: str
    run: Callable[..., Outcome]  # another module in its place, with settings as for `isolated`

    @property
    def target(self) -> str:
        return self.name.split("/")[1]


def element_type(name: str) -> Any:
    return ELEMENTS["fp8e4nv" if name == "f8e4m3" else re.sub("^f", "fp", name)]


class Launcher:
    """A program built once into its Python wrapper, so that a mutant costs only a launch."""

    def __init__(self, program: Program, target: str) -> None:
        self.program, self.target = program, target
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        defines, self.arguments, self.outputs = program.data()
        text = "k.ll" if target.startswith("gfx") else "k.ptx"
        outputs = (f"-o{self.folder / name}" for name in ["k.c", "k.py", "k.json", text])
        heddle(program.path, *defines, "-t", target, "--aligned", *outputs)
        execute("cc", "-shared", "-fPIC", "k.c", "-o", "libk.so", "-ldl", "-lpthread", cwd=self.folder)
        self.module = (self.folder / text).read_text()
        self.parameters = json.loads((self.folder / "k.json").read_text())["plans"][0]["parameters"]

    def on_device(self, driver: Driver, parameter: dict[str, Any]) -> Any:
        name = parameter["name"]
        if name not in self.arguments and name not in self.outputs:
            return None
        if parameter["kind"] != "tensor":
            return self.arguments[name]
        data = self.arguments[name] if name in self.arguments else np.zeros_like(self.outputs[name])
        data = data.astype(element_type(parameter["type"]))
        address = driver.allocate(data.nbytes)
        driver.write(address, data.tobytes())
        code = RAW_TYPES.get(parameter["type"], data.dtype.str)
        interface = {"data": (address, False), "shape": data.shape, "typestr": code}
        return SimpleNamespace(__cuda_array_interface__=interface, address=address, like=data)

    def launch_and_compare(self) -> str | None:
        driver = open_driver(self.target, EMULATOR)
        spec = importlib.util.spec_from_file_location("k", self.folder / "k.py")
        assert spec and spec.loader
        spec.loader.exec_module(wrapper := importlib.util.module_from_spec(spec))
        values = {parameter["name"]: self.on_device(driver, parameter) for parameter in self.parameters}
        try:
            getattr(wrapper, self.program.program)(**{name: v for name, v in values.items() if v is not None})
        except RuntimeError as error:
            return str(error)
        for name, want in self.outputs.items():
            got = result(driver, values[name].address, values[name].like)
            if why := mismatch(got, want, self.program.tolerance):
                return f"wrong answer: {why}"
        return None

    def run(self, module: str, **settings: object) -> Outcome:
        (path := self.folder / "mutant").write_text(module)
        return isolated(
            self.launch_and_compare, self.target, **{"module": path, "waive": waiver([]), "units": 2} | settings
        )


def subjects(pattern: str) -> Iterator[Subject]:
    """Those whose names match: peers/TARGET/NAME, and heddle/TARGET/PROGRAM."""
    for name in PEERS:
        if re.search(pattern, f"peers/{name}"):
            module = calibrate(case := PEER_CASES[name]).module
            yield Subject(f"peers/{name}", module, partial(run, case, waive=waiver(broken_rules(case, module))))
    for target, programs in OURS.items():
        for program, sizes in programs:
            if re.search(pattern, name := f"heddle/{target}/{program}"):
                first = next(each for each in CASES if each.program == program)
                launcher = Launcher(replace(first, sizes=sizes), target)
                yield Subject(name, launcher.module, launcher.run)
