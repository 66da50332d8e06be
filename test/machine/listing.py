"""Reads SASS, PTX and AMD assembly as instructions and their control flow."""

import functools
import operator
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import TypeVar

State = TypeVar("State")
PRODUCT = r"[HIQO]MMA|[HQI]GMMA|UTC\w*MMA|v_mfma"
NO_RESULT = r"\w*SETP|FCHK|BAR|BRX|RET|CALL|WARPSYNC|NANOSLEEP|R2UR"  # though a register comes first


@dataclass
class Instruction:
    opcode: str
    operands: str
    targets: list[str]
    falls_through: bool
    line: int  # of the text that it was read from; for SASS, of the PTX that it was made from, if that is known

    def __str__(self) -> str:
        return f"{self.opcode} {self.operands}".strip() + f" (line {self.line})"


@dataclass
class Function:
    name: str
    code: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)

    def successors(self, at: int) -> list[int]:
        instruction = self.code[at]
        jumps = [self.labels[target] for target in instruction.targets if target in self.labels]
        return [to for to in [at + 1] * instruction.falls_through + jumps if to < len(self.code)]

    def has(self, pattern: str) -> bool:
        return any(re.match(pattern, instruction.opcode) for instruction in self.code)


# ---- Reading


def disassemble(cubin: Path, *options: str) -> str:
    nvdisasm = distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm")
    return subprocess.check_output([str(nvdisasm), *options, cubin], text=True)


def read_sass(listing: str) -> list[Function]:
    """Takes in the lines of PTX that `nvdisasm -gp` lists."""
    functions: list[Function] = []
    origin = 0
    for line in listing.splitlines():
        if found := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w+\s+)?([A-Z][\w.]*)(.*);", line):
            guard, opcode, operands = found.groups()
            targets = re.findall(r"[.$][\w$]+", operands) if opcode.startswith(("BRA", "BRX", "CALL")) else []
            guarded = bool(guard or (opcode.startswith("BRA") and re.search(r"U?P\d|UR\d", operands)))
            leaves = opcode.startswith(("BRA", "BRX", "EXIT", "RET", "BPT"))
            functions[-1].code.append(Instruction(opcode, operands.strip(), targets, guarded or not leaves, origin))
        elif label := re.match(r"\.text\.(\S+):", line):
            functions.append(Function(label[1]))
        elif functions and (label := re.match(r"(\.L\w+|\$[\w$]+):", line)):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif place := re.match(r'\s*//## File ".nv_debug_ptx_txt", line (\d+)', line):
            origin = int(place[1])
    return functions


def registers_of(x: Instruction) -> tuple[int, int]:
    """Bit sets of the general registers that an instruction of SASS reads, and writes.

    A tuple of up to four counts as its first register. It is aligned, so it lies wholly inside or outside an
    accumulator, a left operand or a role's limit.
    """
    named = [int(number) for number in re.findall(r"\bR(\d+)", x.operands)]
    widths = [1] * len(named)
    if shape := re.match(r".GMMA\.64x(\d+)", x.opcode):
        sums = int(shape[1]) // 2
        widths = [sums if register == named[0] else 4 for register in named]
    elif repeats := re.match(r"(?:LD|ST)TM(?:\.16dp(\d+)bit)?.*?(?:\.x(\d+))?$", x.opcode):
        widths = [max(int(repeats[1] or 0) // 64, 1) * int(repeats[2] or 1)] * len(named)
    sets = [(1 << width) - 1 << register for register, width in zip(named, widths)]
    leads = re.match(r"(U?P\w, )*R\d", x.operands) and not re.match(NO_RESULT, x.opcode)
    writes = sets.pop(0) if leads else 0
    return functools.reduce(operator.or_, sets, 0), writes


def read_ptx(text: str) -> list[Function]:
    """A loop inside an inline statement is read as running once."""
    functions: list[Function] = []
    for number, line in enumerate(text.splitlines(), 1):
        if entry := re.search(r"\.entry (\S+)\(", line):
            functions.append(Function(entry[1]))
        elif label := re.match(r"(\$L\w+):", line):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif functions and (found := re.match(r"\s+(@\S+\s+)?([a-z][\w.:]*)\s*([^;]*);", line)):
            guard, opcode, operands = found.groups()
            jumps = opcode.startswith("bra")
            falls_through = bool(guard) or not (jumps or opcode in ("ret", "exit", "trap"))
            instruction = Instruction(opcode, operands, [operands] * jumps, falls_through, number)
            functions[-1].code.append(instruction)
    return functions


def read_amdgcn(listing: str) -> list[Function]:
    functions = [Function("")]
    far_target: list[str] = []  # of a jump that is too long for a branch
    for number, line in enumerate(listing.splitlines(), 1):
        if line.startswith(".Lfunc_end"):
            functions.append(Function(""))
        elif label := re.match(r"(\.LBB\w+):", line):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif name := re.match(r"\s+\.type\s+(\S+),@function", line):
            functions[-1].name = name[1]
        elif found := re.match(r"\s+((?:[sv]|ds|buffer|global|flat|scratch)_\w+)([^;]*)", line):
            opcode, operands = found[1], found[2].strip()
            named = re.findall(r"\.LBB\w+", operands)
            far_target = named or far_target
            targets = far_target if opcode == "s_setpc_b64" else named if "branch" in opcode else []
            leaves = opcode in ("s_branch", "s_setpc_b64", "s_endpgm")
            functions[-1].code.append(Instruction(opcode, operands, targets, not leaves, number))
    return functions[:-1]


# ---- Control flow


def flow(
    function: Function, first: State, step: Callable[[State, Instruction], State], join: Callable[[State, State], State]
) -> dict[int, State]:
    """The state before each instruction that can be reached, joined over all paths to it."""
    before = {0: first}
    pending = {0}
    while pending:
        pending.remove(at := min(pending))
        after = step(before[at], function.code[at])
        for to in function.successors(at):
            joined = join(before[to], after) if to in before else after
            if to not in before or joined != before[to]:
                before[to] = joined
                pending.add(to)
    return dict(sorted(before.items()))


def find_predecessors(function: Function) -> dict[int, list[int]]:
    """Of each instruction that can be reached."""
    predecessors: dict[int, list[int]] = {0: []}
    pending = [0]
    while pending:
        at = pending.pop()
        for successor in function.successors(at):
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


def inner_loops(function: Function) -> list[list[int]]:
    """Those that hold no smaller loop of products, in address order and without the retries of barrier waits."""
    cold, bodies = retries(function), natural_loops(function)
    products = {at for at, instruction in enumerate(function.code) if re.match(PRODUCT, instruction.opcode)}
    return [sorted(body - cold) for body in bodies if not any(other < body and other & products for other in bodies)]
