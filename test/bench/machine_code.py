"""Counts the instructions in the loops of a .cubin or of AMD assembly: python -m bench.machine_code FILE...

A count is per warp and per trip. It covers every block of the loop but the out-of-line retries of a barrier wait.
"""

import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from peers.build import PACKAGES

NVDISASM = PACKAGES / "nvidia/cu13/bin/nvdisasm"
KINDS = {
    "matrix": r"HMMA|IMMA|QMMA|[HQI]GMMA|UTC\w*MMA|v_mfma",
    "spill": r"LDL|STL|scratch_",
    "sync": r"BAR|SYNCS|WARPGROUP|\w*DEPBAR|MEMBAR|FENCE|UTCBAR|WARPSYNC|UCGABAR|s_barrier|s_waitcnt",
    "memory": r"(LD|ST)([GS]|TM|\b)|UTMA(LD|ST)G|UBLKCP|(buffer|global|flat)_(load|store)|ds_(read|write)",
}


def kind_of(opcode: str) -> str:
    return next((kind for kind, pattern in KINDS.items() if re.match(pattern, opcode)), "other")


@dataclass
class Instruction:
    opcode: str
    targets: list[str]
    falls_through: bool


@dataclass
class Function:
    code: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)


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


def read_sass(listing: str) -> list[Function]:
    functions: list[Function] = []
    for line in listing.splitlines():
        if line.startswith(".text."):
            functions.append(Function())
        elif functions and (label := re.match(r"(\.L\w+):", line)):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif functions and (found := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w+\s+)?([A-Z][\w.]*)(.*);", line)):
            guard, opcode, operands = found.groups()
            targets = re.findall(r"\.L_x_\d+", operands) if opcode.startswith(("BRA", "BRX")) else []
            guarded = guard or (opcode.startswith("BRA") and re.search(r"U?P\d|UR\d", operands))
            leaves = opcode.startswith(("BRA", "BRX", "EXIT", "RET"))
            functions[-1].code.append(Instruction(opcode, targets, bool(guarded) or not leaves))
    return functions


def read_amdgcn(listing: str) -> list[Function]:
    functions = [Function()]
    for line in listing.splitlines():
        if line.startswith(".Lfunc_end"):
            functions.append(Function())
        elif label := re.match(r"(\.LBB\w+):", line):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif found := re.match(r"\s+((?:[sv]|ds|buffer|global|flat|scratch)_\w+)\s*(\.LBB\w+)?", line):
            leaves = found[1] in ("s_branch", "s_endpgm")
            functions[-1].code.append(Instruction(found[1], [found[2]] if found[2] else [], not leaves))
    return functions[:-1]


def find_predecessors(function: Function) -> dict[int, list[int]]:
    """Of each instruction that can be reached."""
    predecessors: dict[int, list[int]] = {0: []}
    pending = [0]
    while pending:
        at = pending.pop()
        instruction = function.code[at]
        jumps = [function.labels[target] for target in instruction.targets if target in function.labels]
        for successor in [at + 1] * instruction.falls_through + jumps:
            if successor < len(function.code):
                pending += [] if successor in predecessors else [successor]
                predecessors.setdefault(successor, []).append(at)
    return dict(sorted(predecessors.items()))


def natural_loops(function: Function) -> list[set[int]]:
    predecessors = find_predecessors(function)
    dominators = {at: -1 if at else 1 for at in predecessors}  # bit sets
    changed = True
    while changed:
        changed = False
        for at in filter(None, predecessors):
            bits = -1
            for before in predecessors[at]:
                bits &= dominators[before]
            changed |= dominators[at] != bits | 1 << at
            dominators[at] = bits | 1 << at

    loops = []
    for head, sources in predecessors.items():
        body, pending = {head}, [source for source in sources if dominators[source] >> head & 1]
        while pending:
            if (at := pending.pop()) not in body:
                body.add(at)
                pending += predecessors[at]
        if len(body) > 1:
            loops.append(body)
    return loops


def retries(function: Function) -> set[int]:
    """Short runs, entered only by a jump, that try a barrier again and jump back."""
    found: set[int] = set()
    start = 0
    for at, last in enumerate(function.code):
        if not last.falls_through:
            waits = at - start < 10 and any("TRYWAIT" in other.opcode for other in function.code[start : at + 1])
            if waits and last.opcode == "BRA" and function.labels[last.targets[0]] < start:
                found.update(range(start, at + 1))
            start = at + 1
    return found


def loops_of(function: Function) -> list[Loop]:
    cold, bodies = retries(function), natural_loops(function)
    products = {at for at, instruction in enumerate(function.code) if kind_of(instruction.opcode) == "matrix"}
    innermost = [body for body in bodies if not any(other < body and other & products for other in bodies)]
    return [Loop([function.code[at].opcode for at in sorted(body - cold)]) for body in innermost]


def listing_of(path: Path) -> str:
    return subprocess.check_output([NVDISASM, path], text=True) if path.suffix == ".cubin" else path.read_text()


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
