"""Compiles a TritonSpec ahead of time, with no GPU and past Triton's own cache."""

import importlib
import io
import json
import os
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.experimental.gluon._runtime import GluonASTSource

from .registers import registers_in
from .specs import TritonSpec

SUFFIXES = {"ptx": "ptx", "cubin": "cubin", "llir": "ll", "amdgcn": "s", "hsaco": "hsaco"}


def gpu_target(name: str) -> GPUTarget:
    if name.startswith("gfx"):
        return GPUTarget("hip", name, 64)
    return GPUTarget("cuda", int(name.removeprefix("sm_").removesuffix("a")), 32)


def make_source(spec: TritonSpec, hip: bool) -> ASTSource:
    """Spells out the hints that the JIT would infer from real arguments."""
    module, name = spec.kernel.split(".")
    function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    signature = dict.fromkeys(function.arg_names, "constexpr")
    hints: dict[tuple[int], list[list[Any]]] = {}
    for index, written in enumerate(spec.types):
        signature[function.arg_names[index]], _, divisor = written.partition(":")
        hints[(index,)] = [["tt.divisibility", int(divisor)]] if divisor else []
        if hip and written.startswith("*"):  # Under 2 GiB, which allows buffer loads.
            hints[(index,)].append(["tt.pointer_range", 32])
    constants = {key: value for key, value in spec.config.items() if key.isupper()}
    kind = GluonASTSource if function.is_gluon() else ASTSource
    return kind(function, signature, constants, hints)


def compile_into(spec: TritonSpec, folder: Path) -> None:
    """Writes kernel.{ptx,cubin} or kernel.{ll,s,hsaco}, and what a launch needs in facts.json."""
    if ptxas := os.environ.get("HEDDLE_PTXAS") or shutil.which("ptxas"):  # The same as Heddle's.
        os.environ["TRITON_PTXAS_PATH"] = os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = ptxas

    gpu = gpu_target(spec.target)
    options = {key: value for key, value in spec.config.items() if not key.isupper()}
    with tempfile.TemporaryDirectory() as cache, redirect_stdout(io.StringIO()) as ptxas_log:
        os.environ |= {"TRITON_CACHE_DIR": cache, "TRITON_DUMP_PTXAS_LOG": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
        compiled = triton.compile(make_source(spec, gpu.backend == "hip"), gpu, options)
        outputs = dict(compiled.asm)

    for kind, suffix in SUFFIXES.items():
        if (data := outputs.get(kind)) is not None:
            path = folder / f"kernel.{suffix}"
            path.write_bytes(data if isinstance(data, bytes) else data.encode())
    metadata = compiled.metadata
    facts = {
        "entry": metadata.name,
        "threads": metadata.num_warps * gpu.warp_size,
        "cluster": metadata.num_ctas,
        "shared_bytes": metadata.shared,
        "scratch_bytes_per_block": getattr(metadata, "global_scratch_size", 0),
        "tensor_maps": getattr(metadata, "tensordesc_meta", None) or [],
        "registers": registers_in(outputs.get("amdgcn") or ptxas_log.getvalue()),
    }
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


def amd_assembly(module: str, target: str) -> str:
    """By Triton's own LLVM, which alone reads the IR that Triton prints."""
    backend = make_backend(gpu_target(target))
    return str(backend.make_amdgcn(module, {}, backend.parse_options({"enable_fp_fusion": True})))
