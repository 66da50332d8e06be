"""Compiles a program to its final machine code."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import execute, heddle
from machine.listing import Function, disassemble, read_amdgcn, read_ptx, read_sass


@dataclass(frozen=True)
class Entry:
    machine: Function
    ptx: Function | None = None


def assembly_of(program: Path, target: str, *flags: str) -> str:
    """PTX, or AMD's assembly."""
    kind = "ptx" if target.startswith("sm_") else "s"
    return heddle(program, "-t", target, *flags, f"--emit={kind}", env={"HEDDLE_VERIFY": "0"}).stdout


def sass_of(ptx: str, target: str) -> list[Function]:
    """With -lineinfo, which changes no instruction, ptxas records the line of PTX that each came from."""
    home = os.environ.get("CUDA_HOME")
    ptxas = os.environ.get("HEDDLE_PTXAS") or (f"{home}/bin/ptxas" if home else "ptxas")
    with tempfile.TemporaryDirectory() as temporary:
        source, cubin = Path(temporary) / "code.ptx", Path(temporary) / "code.cubin"
        source.write_text(ptx)
        execute(ptxas, f"-arch={target}", "-lineinfo", source, "-o", cubin)
        return read_sass(disassemble(cubin, "-c", "-gp"))


def entries_of(assembly: str, target: str) -> list[Entry]:
    if target.startswith("sm_"):
        machine = {function.name: function for function in sass_of(assembly, target)}
        return [Entry(machine[function.name], function) for function in read_ptx(assembly)]
    return [Entry(function) for function in read_amdgcn(assembly)]


def compile_entries(program: Path, target: str, *flags: str) -> list[Entry]:
    return entries_of(assembly_of(program, target, *flags), target)
