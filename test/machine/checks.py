"""Faults that an assembler can add, and that the emulator cannot see. Each check follows every path of an entry."""

import re
from collections.abc import Iterator

from machine.compiled import Entry
from machine.listing import Function, Instruction, flow, inner_loops, registers_of

MOST_COUNTED = 16  # groups or accesses in flight; no wait tells more of them apart

# ---- AMD: a barrier does not wait for a wave's accesses to LDS


def is_lds_access(x: Instruction) -> bool:
    return x.opcode.startswith("ds_") and not re.match("ds_(b?permute|swizzle)", x.opcode)


def lds_at_barriers(function: Function) -> Iterator[str]:
    """The state counts the `ds` instructions since the last access, which all end in order; or says that it is over."""
    over = MOST_COUNTED + 1

    def step(younger: int, x: Instruction) -> int:
        if x.opcode.startswith("ds_"):
            return 0 if is_lds_access(x) else younger + (younger < MOST_COUNTED)
        wait = re.search(r"lgkmcnt\((\d+)\)", x.operands) if x.opcode == "s_waitcnt" else None
        return over if wait and int(wait[1]) <= younger else younger

    for at, younger in flow(function, over, step, min).items():
        if function.code[at].opcode == "s_barrier" and younger != over:
            yield f"an access to LDS may be in flight at {function.code[at]}"


# ---- NVIDIA: a barrier waits for a warp's accesses to shared memory, but not for its copies


def copies_in_flight(function: Function) -> dict[int, int]:
    """For each barrier's line of PTX, the most groups of `cp.async` that can be in flight there."""

    def step(groups: int, x: Instruction) -> int:
        if x.opcode == "cp.async.wait_group" or (x.opcode == "DEPBAR.LE" and x.operands.startswith("SB0")):
            return min(groups, int(x.operands.split(",")[x.opcode == "DEPBAR.LE"], 0))
        return min(groups + (x.opcode in ("cp.async.commit_group", "LDGDEPBAR")), MOST_COUNTED)

    most: dict[int, int] = {}
    for at, groups in flow(function, 0, step, max).items():
        if re.match(r"BAR|bar|SYNCS\.ARRIVE|mbarrier\.arrive", (x := function.code[at]).opcode):
            most[x.line] = max(groups, most.get(x.line, 0))
    return most


def copies_at_barriers(machine: Function, ptx: Function) -> Iterator[str]:
    meant = copies_in_flight(ptx)
    for line, groups in copies_in_flight(machine).items():
        if groups > meant.get(line, groups):
            yield f"{groups} groups of copies may be in flight at the barrier on line {line}, and not {meant[line]}"


# ---- Hopper: products in flight


def is_wgmma(x: Instruction) -> bool:
    return x.opcode[1:].startswith("GMMA")


def ends_group(x: Instruction) -> bool:
    return x.opcode.startswith("wgmma.commit_group") or (is_wgmma(x) and "gsb0" in x.operands)


def groups_left_by(x: Instruction) -> int | None:
    """If it is a wait for products, in SASS or in PTX."""
    waits = x.opcode.startswith(("WARPGROUP.DEPBAR", "wgmma.wait_group"))
    return int(x.operands.split()[-1], 0) if waits else None


# For the open group, and then each older one: the registers that its products write, and those that they only read.
Groups = tuple[tuple[int, int], ...]


def step_groups(groups: Groups, x: Instruction) -> Groups:
    if is_wgmma(x):
        reads, writes = registers_of(x)
        groups = ((groups[0][0] | writes, groups[0][1] | reads & ~writes), *groups[1:])
    if ends_group(x):
        groups = ((0, 0), *groups[: MOST_COUNTED - 2], join_groups(groups[-2:-1], groups[-1:])[0])
    if (left := groups_left_by(x)) is not None:
        groups = groups[: left + 1] + ((0, 0),) * (MOST_COUNTED - left - 1)
    return groups


def join_groups(a: Groups, b: Groups) -> Groups:
    return tuple((x[0] | y[0], x[1] | y[1]) for x, y in zip(a, b))


def registers_in_flight(function: Function) -> Iterator[str]:
    """Only a further product may touch an accumulator, as its own; and nothing may write an operand."""
    if not any(map(is_wgmma, function.code)):
        return
    for at, groups in flow(function, ((0, 0),) * MOST_COUNTED, step_groups, join_groups).items():
        x, sums, operands = function.code[at], 0, 0
        for written, read in groups:
            sums, operands = sums | written, operands | read
        reads, writes = registers_of(x)
        touched = reads & ~writes if is_wgmma(x) else reads | writes
        if clash := touched & sums:
            yield f"{x} touches the accumulator R{clash.bit_length() - 1} of a product in flight"
        elif clash := writes & operands:
            yield f"{x} writes the operand R{clash.bit_length() - 1} of a product in flight"


# ---- A role's registers


def registers_beyond_limit(function: Function) -> Iterator[str]:
    def step(limit: int, x: Instruction) -> int:
        return int(x.operands.split()[-1], 0) if x.opcode.startswith("USETMAXREG") else limit

    if not function.has("USETMAXREG"):
        return
    for at, limit in flow(function, 256, step, min).items():
        x = function.code[at]
        if (used := max(registers_of(x)).bit_length()) > limit:
            yield f"{x} uses R{used - 1}, where setmaxnreg has left {limit} registers"


# ---- Work under products

VECTOR_WORK = re.compile(r"(add|sub|mul|fma|div|min|max|ex2|lg2|rcp|r?sqrt|tanh|sin|cos|cvt)\..*(f16|f32|f64)")
# The backend lets ptxas move a little work, which is cheaper than holding it in place.
FEW_MOVED, SMALL_SHARE = 16, 0.1


def groups_in_flight(function: Function) -> dict[int, int]:
    """For each instruction, how many groups of products are in flight on every path to it."""

    def step(state: tuple[int, bool], x: Instruction) -> tuple[int, bool]:
        left = groups_left_by(x)
        ended = min(state[0] + ends_group(x), MOST_COUNTED if left is None else left)
        return ended, (state[1] or is_wgmma(x)) and not ends_group(x)

    return {at: ended + is_open for at, (ended, is_open) in flow(function, (0, False), step, min).items()}


def work_moved_out(machine: Function, ptx: Function) -> Iterator[str]:
    """Float arithmetic of a loop that has fewer products over it in the SASS than in the PTX."""
    meant = {
        ptx.code[at].line: groups
        for at, groups in groups_in_flight(ptx).items()
        if groups and VECTOR_WORK.match(ptx.code[at].opcode)
    }
    if not meant:
        return
    got = groups_in_flight(machine)
    for loop in inner_loops(machine):
        work = [at for at in loop if machine.code[at].line in meant]
        moved = [machine.code[at] for at in work if got[at] < meant[machine.code[at].line]]
        if len(moved) > max(FEW_MOVED, SMALL_SHARE * len(work)):
            yield f"{len(moved)} of a loop's {len(work)} instructions under a product were moved out, first {moved[0]}"


def can_have_faults(assembly: str) -> bool:
    """Other PTX gives no check anything to follow, and is not worth ptxas's time."""
    return bool(re.search(r"amdgcn_target|wgmma|setmaxnreg|cp\.async\.commit_group", assembly))


def faults_of(entry: Entry) -> list[str]:
    code = entry.machine
    if entry.ptx is None:
        found = [*lds_at_barriers(code)]
    else:
        found = [*copies_at_barriers(code, entry.ptx), *registers_in_flight(code), *registers_beyond_limit(code)]
        found += work_moved_out(code, entry.ptx)
    return [f"{code.name}: {fault}" for fault in found]
