"""Compiles the kernels of cutlass_mainloop.h, several at a time, since nvcc takes long over the headers alone."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from .build import NVCC, cache_folder, fill, with_headers
from .specs import CudaSpec, MainloopSpec

HOST = CudaSpec("cutlass_mainloop.cu", "sm_100a", {})
HEADER = "cutlass_mainloop.h"
TYPES = {"bf16": "bfloat16_t", "fp8e4nv": "float_e4m3_t"}
BATCH_KERNELS = 6  # This many need 5 GB.


def folder_of(spec: MainloopSpec) -> Path:
    return cache_folder(spec.entry, "nvidia-cutlass", with_headers(HEADER))


def compile_batch(specs: list[MainloopSpec]) -> str:
    lines = [f'#include "{HEADER}"']
    lines += [f"KERNEL({s.entry}, {TYPES[s.element]}, {s.m}, {s.n}, {s.k}, {s.stages})" for s in specs]
    with tempfile.TemporaryDirectory() as work:
        source, output = Path(work) / "batch.cu", Path(work) / "batch.ptx"
        source.write_text("\n".join(lines) + "\n")
        subprocess.run([*NVCC, "-arch=compute_100a", "-ptx", source, "-o", output], check=True)
        return output.read_text()


def write_kernel(ptx: str, folder: Path) -> None:
    (folder / "kernel.ptx").write_text(ptx)


def build_mainloops(specs: list[MainloopSpec]) -> None:
    """Leaves each kernel in a module of its own, so that what is kept does not depend on how it was batched."""
    missing = [spec for spec in specs if not folder_of(spec).exists()]
    for start in range(0, len(missing), BATCH_KERNELS):
        batch = missing[start : start + BATCH_KERNELS]
        declarations, *entries = re.split(r"(?m)^(?=\.visible \.entry )", compile_batch(batch))
        for spec in batch:
            (entry,) = (text for text in entries if text.startswith(f".visible .entry {spec.entry}("))
            fill(folder_of(spec), partial(write_kernel, declarations + entry))


def mainloop_module(spec: MainloopSpec) -> str:
    return (folder_of(spec) / "kernel.ptx").read_text()


def shared_bytes(spec: MainloopSpec, module: str) -> int:
    return int(re.findall(rf"shared_bytes_{spec.entry} = (\d+)", module)[0])
