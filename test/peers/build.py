"""Compiles peers on demand and keeps them, keyed by everything that went into them.

$PEERS (default build/peers) holds the packages in python/ and the compiled peers in cache/.
"""

import ast
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from .specs import CudaSpec, TritonSpec

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", "build/peers")).resolve()
PACKAGES = PEERS / "python"


def compile_triton(spec: TritonSpec, folder: Path) -> None:
    if str(PACKAGES) not in sys.path:
        sys.path.insert(0, str(PACKAGES))
    from . import triton_compile  # Late, since importing Triton takes longer than most cases.

    triton_compile.compile_into(spec, folder)


def nvcc_command(spec: CudaSpec) -> list[str]:
    """All of the command but the kind of output. To nvcc, a bare comma would start another define."""
    headers = PACKAGES / "cutlass_library/source/include"
    defines = [f"-D{name}={value}".replace(",", "\\,") for name, value in spec.defines.items()]
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr", f"-I{headers}"]
    return ["nvcc", *flags, *defines, str(HERE / spec.source)]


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


def built(spec: TritonSpec | CudaSpec) -> Path:
    """The folder that holds the compiled peer."""
    if isinstance(spec, TritonSpec):
        module, name = spec.kernel.split(".")
        texts = [reachable_source(module, name), reachable_source("triton_compile", "compile_into")]
    else:
        name, texts = Path(spec.source).stem, [(HERE / source).read_text() for source in [spec.source, "launch.h"]]
    texts.append((HERE / "requirements.txt").read_text())
    key = hashlib.sha256(repr((spec, texts)).encode()).hexdigest()[:16]
    folder = PEERS / "cache" / f"{name}-{spec.target}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fresh = Path(scratch) / "peer"
            fresh.mkdir()
            if isinstance(spec, TritonSpec):
                compile_triton(spec, fresh)
            else:
                compile_cuda(spec, fresh)
            if not folder.exists():  # Another process may have built it meanwhile.
                fresh.rename(folder)
    return folder
