"""Why a mutant that the emulator lets through is harmless. No reason here rests on its tracking of happens-before."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from .launch import Outcome
from .listing import Listing, Mutant, Statement, Test
from .llvm_ir import counts_in
from .mutants import BARRIER, EVENT, POLL, written
from .ptx import registers
from .subjects import Subject


@dataclass(frozen=True)
class Survivor:
    subject: Subject
    sound: Outcome  # of the module as it was
    module: Listing
    mutant: Mutant

    @property
    def text(self) -> str:
        return self.module.edited(self.mutant.replacements)

    @property
    def statement(self) -> Statement:
        return self.module.statements[self.mutant.index]

    @property
    def passed(self) -> Statement | None:
        return None if self.mutant.passed is None else self.module.statements[self.mutant.passed]


# ---- Orders of warps

# The emulator carries these out at once, or not at all, so a fault in one leaves no trace in the values.
TRACELESS = r"fence|membar|wgmma\.(wait|commit|fence)|tcgen05\.(wait|commit|fence)"


def shows_in_values(survivor: Survivor) -> bool:
    """Moving something else past a fence or such a wait is as much a fault in that one."""
    involved = [survivor.statement] + [survivor.passed or survivor.statement]
    if survivor.statement.matches(r"s\.waitcnt") and counts_in(survivor.statement.operands[0])[1] < 15:
        return False
    return survivor.mutant.kind != "ordering" and not any(each.matches(TRACELESS) for each in involved)


def no_order_matters(survivor: Survivor) -> bool:
    """With checks off, starves each warp in turn, so that whatever can overtake one of its accesses does.

    Copies land as late as they may. Blocks that synchronize with each other take turns in two of them.
    """
    if not shows_in_values(survivor):
        return False
    subject, sound, text = survivor.subject, survivor.sound, survivor.text
    blocks = 2 if any(re.match(r"barrier\.cluster|atom|red\.", form) for _, form in sound.executed) else 1
    warps = blocks * sound.threads // (64 if subject.target.startswith("gfx") else 32)
    runs = (subject.run(text, checks="off", starve=warp) for warp in range(warps))
    return all(not run.failure and run.digest == sound.digest for run in runs)


# ---- Rules of the manual


def is_a(pattern: str) -> Test:
    return lambda statement: statement.matches(pattern)


def between_barriers(survivor: Survivor) -> bool:
    """Triton follows each step in the life of an mbarrier with a barrier, though one thread does them all."""
    module, mutant = survivor.module, survivor.mutant
    life = r"mbarrier\.in(it|val)"
    events = [index for index, each in enumerate(module.statements) if each.matches(f"{EVENT}|:|bra")]
    barrier = mutant.index if survivor.statement.matches(BARRIER) else mutant.passed
    if barrier not in events or mutant.kind not in ("move", "drop barrier"):
        return False
    at = events.index(barrier)
    around = [module.statements[index] for index in events[max(at - 2, 0) : at + 3]]
    if len(around) < 5 or len({each.text() for each in around[::2]}) > 1:
        return False
    return all(each.matches(life) and each.guard and each.guard == around[1].guard for each in around[1::2])


# A statement, and those that it may pass since the manual relates neither to the other.
WAITS = rf"{POLL}|cp\.async(\.bulk)?\.wait|wgmma\.wait|tcgen05\.wait|s\.waitcnt"
UNRELATED = [
    (WAITS, WAITS),
    (rf"{WAITS}|{BARRIER}|fence|(?!wgmma|ld)", r"wgmma\.fence"),
    (r"fence\.proxy\.tensormap", r"cp\.async\.bulk\.commit"),
]


def unrelated(survivor: Survivor) -> bool:
    passed = survivor.passed
    return bool(passed) and any(survivor.statement.matches(a) and passed and passed.matches(b) for a, b in UNRELATED)


def fence_of(survivor: Survivor, pattern: str) -> int | None:
    """The fence that was dropped or moved, or that something was moved past."""
    indices = survivor.mutant.index, survivor.mutant.passed
    return next((at for at in indices if at is not None and survivor.module.statements[at].matches(pattern)), None)


def barrier_publishes(survivor: Survivor) -> bool:
    """A barrier that releases does all that fence.mbarrier_init does."""
    fence = fence_of(survivor, r"fence\.mbarrier_init")
    releases = is_a(r"bar(rier)?(\.cta)?\.sync|barrier\.cluster\.arrive(?!\.relaxed)")
    use = is_a(r"mbarrier\.(?!init)|cp\.async\.bulk|tcgen05\.commit|barrier\.cluster\.arrive")
    return fence is not None and not survivor.module.reaches(fence, use, releases)


def nothing_to_fence(survivor: Survivor) -> bool:
    """On every path from the last proxy fence, no plain access to that memory ran."""
    proxy = r"fence\.proxy\.async"
    if (fence := fence_of(survivor, proxy)) is None:
        return False
    opcode = survivor.module.statements[fence].opcode
    ran = {line for line, _ in survivor.sound.executed}
    spaces = "shared" if "shared" in opcode else "global" if "global" in opcode else "shared|global"

    def accesses(each: Statement) -> bool:
        logged = each.matches(r"cp\.async\.c[ag]|(ld|st)matrix")
        return each.line in ran if logged else each.matches(rf"(ld|st|atom|red)\..*({spaces})")

    return not survivor.module.reaches(fence, accesses, is_a(rf"({proxy}|{re.escape(opcode)})$"), backwards=True)


def only_accumulates(survivor: Survivor) -> bool:
    """Products on one accumulator need no wgmma.fence between them [PTX 9.7.15.7.1]."""
    if (fence := fence_of(survivor, r"wgmma\.fence")) is None:
        return False
    module = survivor.module
    group = takewhile(lambda each: not each.matches(r"wgmma\.commit"), module.statements[fence:])
    fragments = [text for each in group if each.matches(r"wgmma\.mma") for text in each.operands if text[0] == "{"]
    used = registers(*fragments)

    def touches(each: Statement) -> bool:
        return each is module.statements[0] or not each.matches(r"wgmma\.mma") and bool(used & written(each))

    return not module.reaches(fence, touches, is_a(r"wgmma\.fence"), backwards=True)


# ---- Machine code


@cache
def memory_instructions(text: str, target: str) -> list[str]:
    """The accesses, waits and barriers that LLVM makes of the IR, in order."""
    command = ["llc-22", f"-mcpu={target}", "-O3", "-o", "-"]
    code = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    return re.findall(r"^\s*(s_waitcnt.*|s_barrier|s_c?branch|(?:ds|buffer|global|flat)_\w+)", code, re.MULTILINE)


def same_machine_code(survivor: Survivor) -> bool:
    target = survivor.subject.target
    if not target.startswith("gfx"):
        return False
    return memory_instructions(survivor.text, target) == memory_instructions(survivor.module.text, target)


# The cheapest come first.
REASONS: dict[str, Callable[[Survivor], bool]] = {
    "it passes an instruction that it has no bearing on": unrelated,
    "one thread sets up mbarriers between two other barriers": between_barriers,
    "a barrier publishes the new mbarriers anyway": barrier_publishes,
    "no access ran that the proxy fence would cover": nothing_to_fence,
    "only products have written the registers since the last wgmma.fence": only_accumulates,
    "no order of the warps changes a bit of the result": no_order_matters,
    "LLVM gives the same accesses, waits and barriers": same_machine_code,
}


def why_harmless(survivor: Survivor) -> str | None:
    return next((why for why, holds in REASONS.items() if holds(survivor)), None)
