"""One cold Triton compile: python -m bench.compile_peer FORM TARGET FOLDER

Prints the wall and CPU seconds of the compile alone. To be fair to Triton, that leaves out what a process pays once:
starting Python, importing Triton, and hashing its sources.
"""

import importlib
import resource
import sys
import time
from pathlib import Path

from peers.build import triton_compiler
from peers.specs import BF16, TritonSpec, tuned


def triton_spec(form: str, target: str) -> TritonSpec:
    if form == "transpose":
        return TritonSpec("triton_general.transpose", target, [BF16, BF16, "i32:16", "i32:16"], {"BM": 64, "BN": 64})
    return tuned(form, target)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    spec = triton_spec(sys.argv[1], sys.argv[2])
    compiler = triton_compiler()
    importlib.import_module(f"peers.{spec.kernel.partition('.')[0]}")
    importlib.import_module("triton.runtime.cache").triton_key()
    wall, cpu = time.perf_counter(), cpu_seconds()
    compiler.compile_into(spec, Path(sys.argv[3]))
    print(time.perf_counter() - wall, cpu_seconds() - cpu)


if __name__ == "__main__":
    main()
