"""Compiles peers on demand and keeps them, keyed by everything that went into them.

$PEERS (default build/peers) holds the packages in python/ and older-python/, and the compiled peers in cache/.
"""

import ast
import hashlib
import importlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType

from .specs import CudaSpec, OlderTritonSpec, TritonSpec

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", "build/peers")).resolve()
PACKAGES = PEERS / "python"
HAS_NVCC = bool(shutil.which("nvcc"))
NVCC = ["nvcc", "-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr"]
NVCC += [f"-I{PACKAGES}/cutlass_library/source/include", f"-I{HERE}"]


def triton_compiler() -> ModuleType:
    """Imported late, since that takes longer than most cases."""
    if str(PACKAGES) not in sys.path:
        sys.path.insert(0, str(PACKAGES))
    return importlib.import_module("peers.triton_compile")


def compile_triton(spec: TritonSpec, folder: Path) -> None:
    triton_compiler().compile_into(spec, folder)


def compile_older_triton(spec: OlderTritonSpec, folder: Path) -> None:
    """In a process of its own, since one can import only one Triton."""
    code = "import pickle, sys, peers.triton_compile as it; it.compile_into(*pickle.load(sys.stdin.buffer))"
    environment = os.environ | {
        "PYTHONPATH": f"{PEERS / 'older-python'}:{HERE.parent}",
        "TRITON_HIP_USE_ASYNC_COPY": "1",
    }
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps((spec, folder)), env=environment, check=True)


def nvcc_command(spec: CudaSpec) -> list[str]:
    """All of the command but the kind of output. To nvcc, a bare comma would start another define."""
    defines = [f"-D{name}={value}".replace(",", "\\,") for name, value in spec.defines.items()]
    return [*NVCC, *defines, str(HERE / spec.source)]


def compile_cuda(spec: CudaSpec, folder: Path) -> None:
    """Writes kernel.ptx, and host.so, whose driver calls bind to the driver already loaded."""
    virtual = spec.target.replace("sm_", "compute_")
    with tempfile.TemporaryDirectory() as kept:
        flags = [f"-gencode=arch={virtual},code={virtual}", "--keep", f"--keep-dir={kept}"]
        flags += ["-shared", "-Xcompiler=-fPIC,-O0", "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL"]
        subprocess.run([*nvcc_command(spec), *flags, "-o", folder / "host.so"], check=True)
        shutil.copy(next(Path(kept).glob("*.ptx")), folder / "kernel.ptx")


@cache
def reachable_source(module: str, name: str) -> str:
    """A function with all that it calls, so that editing one kernel does not rebuild the others."""
    tree = ast.parse((HERE / f"{module}.py").read_text())
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    mentioned = {node.id for node in ast.walk(functions[name]) if isinstance(node, ast.Name)}
    callees = sorted(mentioned & functions.keys() - {name})
    return ast.dump(functions[name]) + "".join(reachable_source(module, callee) for callee in callees)


def with_headers(source: str) -> list[str]:
    text = (HERE / source).read_text()
    return [text, *((HERE / header).read_text() for header in re.findall(r'#include "(.*)"', text))]


def cache_folder(name: str, package: str, *inputs: object) -> Path:
    """Where a build is kept. Its key covers the version of the package that makes it."""
    version = re.findall(rf"(?m)^{package}==.*", (HERE / "requirements.txt").read_text())
    return PEERS / "cache" / f"{name}-{hashlib.sha256(repr((version, inputs)).encode()).hexdigest()[:16]}"


def fill(folder: Path, write: Callable[[Path], object]) -> Path:
    """Has `write` make the folder's files unless they are there. No other process sees it half full."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fresh = Path(scratch) / "peer"
            fresh.mkdir()
            write(fresh)
            if not folder.exists():  # Another process may have built it meanwhile.
                fresh.rename(folder)
    return folder


def folder_for(spec: TritonSpec | CudaSpec) -> Path:
    if isinstance(spec, CudaSpec):
        name = f"{Path(spec.source).stem}-{spec.target}"
        return cache_folder(name, "nvidia-cutlass", spec, with_headers(spec.source))
    module, name = spec.kernel.split(".")
    sources = reachable_source(module, name), reachable_source("triton_compile", "compile_into")
    older = [(HERE / "older-requirements.txt").read_text()] if isinstance(spec, OlderTritonSpec) else []
    return cache_folder(f"{name}-{spec.target}", "triton", spec, sources, *older)


def built(spec: TritonSpec | CudaSpec) -> Path:
    """The folder that holds the compiled peer."""
    if isinstance(spec, CudaSpec):
        return fill(folder_for(spec), partial(compile_cuda, spec))
    if isinstance(spec, OlderTritonSpec):
        return fill(folder_for(spec), partial(compile_older_triton, spec))
    return fill(folder_for(spec), partial(compile_triton, spec))
