"""Counts the instructions in the loops of a .cubin or of AMD assembly: python -m bench.machine_code FILE...

A count is per warp and per trip. It covers every block of the loop but the out-of-line retries of a barrier wait.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from machine.listing import PRODUCT, Function, disassemble, inner_loops, read_amdgcn, read_sass

KINDS = {
    "matrix": PRODUCT,
    "spill": r"LDL|STL|scratch_",
    "sync": r"BAR|SYNCS|WARPGROUP|\w*DEPBAR|MEMBAR|FENCE|UTCBAR|WARPSYNC|UCGABAR|s_barrier|s_waitcnt",
    "memory": r"(LD|ST)([GS]|TM|\b)|UTMA(LD|ST)G|UBLKCP|(buffer|global|flat)_(load|store)|ds_(read|write)",
}


def kind_of(opcode: str) -> str:
    return next((kind for kind, pattern in KINDS.items() if re.match(pattern, opcode)), "other")


@dataclass(frozen=True)
class Loop:
    opcodes: list[str]

    def count(self, kind: str) -> int:
        return sum(kind_of(opcode) == kind for opcode in self.opcodes)

    def __len__(self) -> int:
        return len(self.opcodes)

    def __str__(self) -> str:
        return f"{len(self)}/{self.count('matrix')}"

    def census(self) -> str:
        counts = Counter(opcode.split(".")[0] for opcode in self.opcodes)
        return f"{self}: " + ", ".join(f"{count} {opcode}" for opcode, count in counts.most_common())


@dataclass(frozen=True)
class MachineCode:
    loops: list[Loop]  # those that hold no smaller loop of products
    registers: int  # per thread, at launch
    spills: int  # instructions, anywhere

    def hot_loop(self) -> Loop | None:
        """The loop with the most products and, where masked trips have been peeled, the shortest such."""
        candidates = [loop for loop in self.loops if loop.count("matrix")]
        return min(candidates, key=lambda loop: (-loop.count("matrix"), len(loop)), default=None)


def loops_of(function: Function) -> list[Loop]:
    return [Loop([function.code[at].opcode for at in body]) for body in inner_loops(function)]


def listing_of(path: Path) -> str:
    return disassemble(path) if path.suffix == ".cubin" else path.read_text()


def read_machine_code(listing: str) -> MachineCode:
    if ".amdgcn_target" not in listing:
        functions = read_sass(listing)
        counts = [int(word, 16) for word in re.findall(r"EIATTR_REGCOUNT.*?\.word\s+0x(\w+)", listing, re.DOTALL)]
    else:
        functions = read_amdgcn(listing)
        counts = [int(word) for word in re.findall(r"\.vgpr_count:\s+(\d+)", listing)]
    spills = sum(kind_of(instruction.opcode) == "spill" for function in functions for instruction in function.code)
    return MachineCode([loop for function in functions for loop in loops_of(function)], max(counts), spills)


def main() -> None:
    for name in sys.argv[1:]:
        code = read_machine_code(listing_of(Path(name)))
        print(f"{name}: {code.registers} registers, {code.spills} spill instructions")
        for loop in code.loops:
            if len(loop) > 10:
                print(f"  {loop.census()}")


if __name__ == "__main__":
    main()
