"""Just enough of AMDGPU LLVM IR to name its forms, repair a peer and plant faults. It is edited a line at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .listing import Listing, Mutant, Statement

BARRIER = r"call void @llvm\.amdgcn\.s\.barrier\("
LOAD_TO_LDS = r"call void @llvm\.amdgcn\.[\w.]*load\.(async\.)?(to\.)?lds"
LDS_READ = r"= load .*, ptr addrspace\(3\)|call .*@llvm\.amdgcn\.ds\.read"
WAIT = r"call void @llvm\.amdgcn\.s\.waitcnt\(i32 (-?\d+)\)"
WAIT_FOR_MARKS = r"(call void @llvm\.amdgcn\.wait\.asyncmark\(i16 )(\d+)"  # leaves that many groups of loads
ANY_VM, ANY_LGKM = 63, 15  # A full field stands for no wait.


class Counts(NamedTuple):
    vm: int
    lgkm: int


def counts_in(line: str) -> Counts:
    """The vmcnt and lgkmcnt that a line waits for. A wait for marks becomes a vmcnt."""
    if marks := re.search(WAIT_FOR_MARKS, line):
        return Counts(int(marks[2]), ANY_LGKM)
    bits = int(found[1]) if (found := re.search(WAIT, line)) else -1
    return Counts(bits & 15 | bits >> 10 & 48, bits >> 8 & 15)


def wait(vm: int = ANY_VM, lgkm: int = ANY_LGKM) -> str:
    return f"  call void @llvm.amdgcn.s.waitcnt(i32 {vm & 15 | 0x70 | lgkm << 8 | vm >> 4 << 14})"


def amd_forms(logged: str) -> set[str]:
    name, *details = logged.removeprefix("llvm.amdgcn.").split()
    names_its_types = "cvt" in name or ("mfma" in name and "scale" not in name)
    if not names_its_types:  # The suffixes only tell overloads apart.
        name = re.sub(r"(\.(v\d+)?[ifp]\d+|\.(v\d+)?bf16)+$", "", name)
    return {" ".join([name, *details])}


def wait_a_phase_earlier(text: str) -> str:
    """Each wait leaves only the newest tile in flight, and not two."""
    return text.replace("wait.asyncmark(i16 2)", "wait.asyncmark(i16 1)")


# Names for the instructions that touch memory or order it. The first that fits counts.
OPCODES = {
    "s.barrier": BARRIER,
    "s.waitcnt": f"{WAIT}|{WAIT_FOR_MARKS}",
    "fence.acquire": r"^fence .*acquire",
    "fence.release": r"^fence ",
    "access.copy": LOAD_TO_LDS,
    "access.lds.read": LDS_READ,
    "access.lds.write": r"(store|atomicrmw|cmpxchg) .*ptr addrspace\(3\)",
    "access.global": r"\b(load|store|atomicrmw|cmpxchg)\b",
}
SYNCHRONIZATION = {"s.barrier": "barrier", "s.waitcnt": "wait", "fence.acquire": "fence", "fence.release": "fence"}


class IrModule(Listing):
    def __init__(self, text: str) -> None:
        self.text, self.statements = text, []
        start = 0
        for number, line in enumerate(text.split("\n"), 1):
            span, start = (start, start + len(line)), start + len(line) + 1
            if label := re.match(r"([\w.$-]+):", line):
                self.statements.append(Statement(*span, number, (), "", ":", (label[1],)))
            elif line.startswith("    "):  # A case of a switch.
                self.statements.append(Statement(*span, number, (), "@case ", "br", (line,)))
            elif line.startswith("  "):
                names = (name for name, pattern in OPCODES.items() if re.search(pattern, line.strip()))
                opcode = next(names, line.split()[0])
                self.statements.append(Statement(*span, number, (), "@case " * (opcode == "switch"), opcode, (line,)))
        listed = list(enumerate(self.statements))
        labels = {s.operands[0]: index for index, s in listed if s.opcode == ":"}
        named = {index: re.findall(r"label %([\w.$-]+)", s.operands[0]) for index, s in listed}
        self.jumps = {index: [labels[name] for name in names] for index, names in named.items() if names}

    def neighbour(self, index: int, step: int) -> int | None:
        """The next or previous access or synchronization within the block."""
        while 0 <= (index := index + step) < len(self.statements) and self.statements[index].opcode != ":":
            if self.statements[index].opcode in OPCODES:
                return index
        return None


def ir_mutants_of(module: IrModule, executed: set[int]) -> Iterator[Mutant]:
    """As `mutants_of` for PTX. An access passes a synchronization by that one's moving up, which keeps its uses."""
    for index, statement in enumerate(module.statements):
        line = module.source(index)
        if statement.line not in executed:
            continue
        if statement.matches("access") and re.search(ordering := r" (acquire|release|acq_rel|seq_cst)\b", line):
            yield Mutant("ordering", index, {index: re.sub(ordering, " monotonic", line)})
        if statement.opcode not in SYNCHRONIZATION:
            continue
        yield Mutant(f"drop {SYNCHRONIZATION[statement.opcode]}", index, {index: ""})
        vm, lgkm = counts_in(line)
        if marks := re.search(WAIT_FOR_MARKS, line):
            yield Mutant("pending", index, {index: line.replace(marks[0], f"{marks[1]}{vm + 1}")})
        else:
            for counts in [(vm + 1, lgkm)] * (vm < ANY_VM) + [(vm, lgkm + 1)] * (lgkm < ANY_LGKM):
                yield Mutant("pending", index, {index: wait(*counts)})
        after, before = module.neighbour(index, 1), module.neighbour(index, -1)
        if after is not None and module.statements[after].opcode != statement.opcode:
            yield Mutant("move", index, {index: "", after: f"{module.source(after)}\n{line}"}, after)
        if before is not None and module.statements[before].matches("access"):
            yield Mutant("move", before, {index: "", before: f"{line}\n{module.source(before)}"}, index)
