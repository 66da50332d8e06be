"""Why a mutant that the emulator lets through is harmless. No reason here rests on its tracking of happens-before."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

from peers.build import triton_compiler

from .launch import Outcome
from .listing import Listing, Mutant, Statement, Test
from .llvm_ir import ANY_LGKM, ANY_VM, counts_in
from .mutants import ACCESS, BARRIER, EVENT, POLL, RELEASE, written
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
TRACELESS = r"fence|membar|bar\.warp|wgmma\.(wait|commit|fence)|tcgen05\.(wait|commit|fence)"


def shows_in_values(survivor: Survivor) -> bool:
    """Moving something else past a fence or such a wait is as much a fault in that one."""
    pair = survivor.statement, survivor.passed or survivor.statement
    if any(each.matches(r"s\.waitcnt") and counts_in(each.operands[0]).lgkm < ANY_LGKM for each in pair):
        return False
    return survivor.mutant.kind != "ordering" and not any(each.matches(TRACELESS) for each in pair)


def no_order_matters(survivor: Survivor) -> bool:
    """With checks off, starves each warp in turn, so that whatever can overtake one of its accesses does.

    Copies land as late as they may. Blocks that synchronize with each other take turns in two of them.
    """
    if not shows_in_values(survivor):
        return False
    subject, sound, text = survivor.subject, survivor.sound, survivor.text
    blocks = 2 if any(re.match(r"barrier\.cluster|atom|red\.", form) for _, form in sound.executed) else 1
    warps = blocks * sound.dispatches[0]["threads"] // (64 if subject.target.startswith("gfx") else 32)
    runs = (subject.run(text, checks="off", starve=warp) for warp in range(warps))
    return all(not run.failure and run.digest == sound.digest for run in runs)


# ---- Rules of the manual

CLUSTER_RELEASE = r"barrier\.cluster\.arrive(?!\.relaxed)"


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
    # A register's users wait for it by themselves [PTX 9.7.16.6.4.5].
    (r"tcgen05\.wait", r"(ld|st)(\.|matrix)|tcgen05\.fence::before"),
    (r"tcgen05\.wait", r"mbarrier\.init|fence\.proxy\.async|cp\.async\.commit"),
    (r"fence\.proxy\.tensormap", r"cp\.async\.bulk\.commit"),
]


def unrelated(survivor: Survivor) -> bool:
    moved, passed = survivor.statement, survivor.passed
    if not passed:
        return False
    if moved.matches(r"access\.global") and passed.matches(r"s\.waitcnt"):
        return counts_in(passed.operands[0]).vm == ANY_VM
    return any(moved.matches(first) and passed.matches(second) for first, second in UNRELATED)


def every_lane_fences(survivor: Survivor) -> bool:
    """After the warp's barrier, the lane that goes on to issue or signal runs the fence itself [PTX 8.9.5]."""
    moved, passed = survivor.statement, survivor.passed
    return moved.matches(r"fence\.proxy\.async") and not moved.guard and bool(passed and passed.matches(r"bar\.warp"))


def next_barrier_serves(survivor: Survivor) -> bool:
    """A wait or fence that misses one barrier still comes before the next, and nothing is used or signalled between."""
    barrier, module = survivor.mutant.passed, survivor.module
    if barrier is None or not module.statements[barrier].matches(BARRIER) or not survivor.statement.matches(TRACELESS):
        return False
    use = is_a(rf"(?!mbarrier\.(init|inval|arrive\.expect_tx))({ACCESS}|{RELEASE})")
    same = module.statements[barrier].text()
    return not module.reaches(barrier, use, lambda each: each.text() == same or each.matches(CLUSTER_RELEASE))


def involved(survivor: Survivor, pattern: str) -> int | None:
    """The statement of this kind that was dropped or moved, or that something was moved past."""
    indices = survivor.mutant.index, survivor.mutant.passed
    return next((at for at in indices if at is not None and survivor.module.statements[at].matches(pattern)), None)


def barrier_publishes(survivor: Survivor) -> bool:
    """A barrier that releases does all that fence.mbarrier_init does, and so does a later such fence."""
    fence = involved(survivor, r"fence\.mbarrier_init")
    releases = is_a(rf"bar(rier)?(\.cta)?\.sync|{CLUSTER_RELEASE}|fence\.mbarrier_init")
    use = is_a(r"mbarrier\.(?!init)|cp\.async\.bulk|tcgen05\.commit|barrier\.cluster\.arrive")
    return fence is not None and not survivor.module.reaches(fence, use, releases)


def plain_access(survivor: Survivor, spaces: str) -> Test:
    """Leaves out those that the emulator's log would show, had they run."""
    ran = {line for line, _ in survivor.sound.executed}

    def test(each: Statement) -> bool:
        logged = each.matches(r"cp\.async\.c[ag]|(ld|st)matrix")
        return each.line in ran if logged else each.matches(rf"(ld|st|atom|red)\..*({spaces})")

    return test


def nothing_to_fence(survivor: Survivor) -> bool:
    """On every path from the last proxy fence, no plain access to that memory ran."""
    proxy = r"fence\.proxy\.async"
    if (fence := involved(survivor, proxy)) is None:
        return False
    opcode = survivor.module.statements[fence].opcode
    spaces = "shared" if "shared" in opcode else "global" if "global" in opcode else "shared|global"
    earlier = is_a(rf"({proxy}|{re.escape(opcode)})$")
    return not survivor.module.reaches(fence, plain_access(survivor, spaces), earlier, backwards=True)


def nothing_to_share(survivor: Survivor) -> bool:
    """Since the warp's lanes last met, none has used shared memory or waited for a store that reads it."""
    if (barrier := involved(survivor, r"bar\.warp")) is None:
        return False
    access, meeting = plain_access(survivor, "shared"), is_a(rf"{BARRIER}|barrier\.cluster|(wgmma|tcgen05)\.wait")
    return not survivor.module.reaches(
        barrier, lambda each: access(each) or each.matches(r"cp\.async\.bulk\.wait"), meeting, backwards=True
    )


def no_lds_to_await(survivor: Survivor) -> bool:
    """Since the last wait for LDS the wave has not written it; and it has not read it, or nothing writes it again."""
    module, wait = survivor.module, involved(survivor, r"s\.waitcnt")
    if wait is None or counts_in(module.source(wait)).vm < ANY_VM:
        return False

    def awaits(each: Statement) -> bool:
        return each.matches(r"s\.waitcnt") and counts_in(each.operands[0]).lgkm == 0

    reads, writes = (module.reaches(wait, is_a(f"access.lds.{kind}"), awaits, True) for kind in ["read", "write"])
    return not writes and not (reads and module.reaches(wait, is_a(r"access\.(copy|lds\.write)"), lambda _: False))


def no_tensor_work(survivor: Survivor) -> bool:
    """No access to tensor memory stands between this fence and the next like it. A product's commit is a fence."""
    if (fence := involved(survivor, r"tcgen05\.fence")) is None:
        return False
    opcode = survivor.module.statements[fence].opcode
    work = is_a(r"tcgen05\.(ld|st)" if "before" in opcode else r"tcgen05\.(ld|st|cp|mma)")
    return not survivor.module.reaches(fence, work, is_a(opcode), backwards="before" in opcode)


def only_accumulates(survivor: Survivor) -> bool:
    """Products on one accumulator need no wgmma.fence between them [PTX 9.7.15.7.1]."""
    if (fence := involved(survivor, r"wgmma\.fence")) is None:
        return False
    module = survivor.module
    group = takewhile(lambda each: not each.matches(r"wgmma\.commit"), module.statements[fence:])
    fragments = [text for each in group if each.matches(r"wgmma\.mma") for text in each.operands if text[0] == "{"]
    used = registers(*fragments)

    def touches(each: Statement) -> bool:
        return each is module.statements[0] or not each.matches(r"wgmma\.mma") and bool(used & written(each))

    return not module.reaches(fence, touches, is_a(r"wgmma\.fence"), backwards=True)


def serves_idle_barrier(survivor: Survivor) -> bool:
    """On AMD a release belongs to the barrier after it. Starving shows that even without that, no order matters."""
    fence = involved(survivor, r"fence\.release")
    if fence is None or not survivor.module.statements[fence + 1].matches(r"s\.barrier"):
        return False
    return no_order_matters(replace(survivor, mutant=Mutant("drop barrier", fence + 1, {fence + 1: ""})))


# ---- Machine code


def assembly(text: str, subject: str) -> str:
    """By the LLVM that the subject's compiler has."""
    maker, target, _ = subject.split("/")
    if maker == "peers":
        return str(triton_compiler().amd_assembly(text, target))
    command = ["llc-22", f"-mcpu={target}", "-O3", "-o", "-"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


@cache
def memory_instructions(text: str, subject: str) -> list[tuple[list[str], list[str]]]:
    """For each stretch of LLVM's code between barriers and branches: its accesses, and its last wait after them."""
    stretches = []
    for stretch in re.split(r"\bs_barrier|\bs_c?branch", assembly(text, subject)):
        accesses = re.findall(access := r"\t(?:ds|buffer|global|flat)_\w+", stretch)
        stretches.append((sorted(accesses), re.findall(r"s_waitcnt.*", re.split(access, stretch)[-1])[-1:]))
    return stretches


def same_machine_code(survivor: Survivor) -> bool:
    name = survivor.subject.name
    if not survivor.subject.target.startswith("gfx"):
        return False
    return memory_instructions(survivor.text, name) == memory_instructions(survivor.module.text, name)


# ---- Single cases, model-labelled: the subjects, the mutant's statement, and the one that it passes, if any

LABELLED_CASES = [
    # The last such fence publishes only the mbarriers that order the two loading warps. This epilogue loads nothing,
    # so the warp that initializes them is their only user.
    (r"peers/sm_90a/cutlass", r"fence\.mbarrier_init", r"fence\.mbarrier_init|barrier\.cluster\.arrive"),
    # The wait is for TMA's operands. That for the accumulator comes earlier, and still has the fence after it.
    (r"heddle/sm_100a/gemm", POLL, r"tcgen05\.fence::after"),
    # The thread that stores the result by TMA then runs the fence itself, after the barrier [PTX 8.9.5].
    (r"peers/sm_100a/scaled_gemm_tma", r"fence\.proxy\.async", r"bar\.sync"),
    # The accumulator's zeros are awaited again with the first scales, before any product.
    (r"peers/sm_100a/scaled_gemm_ptr", r"tcgen05\.wait::st", r"tcgen05\.wait::st"),
    # A GEMM never writes what it reads of global memory, nor reads what it writes.
    (r"\w+/gfx\w+/gemm", r"access\.global", r"fence"),
    # The first product does not read its accumulator, and the moves that zero it serve only a loop of no trips.
    (r"heddle/sm_90a/mlp", r"wgmma\.fence", r"wgmma\.(fence|mma)"),
    # Between grids stand two pairs of a proxy fence and a barrier, and a third fence on the readers' side. With no
    # access among them, either pair is enough.
    (r"heddle/sm_90a/mlp", r"fence\.proxy\.async$", r"fence\.proxy\.async$|mbarrier\.init"),
    (r"heddle/sm_90a/mlp", r"bar\.sync", r"fence\.(acq_rel|proxy\.async$)"),
]


def is_labelled(survivor: Survivor) -> bool:
    passed = survivor.passed or survivor.statement
    return any(
        re.match(name, survivor.subject.name) and survivor.statement.matches(first) and passed.matches(second)
        for name, first, second in LABELLED_CASES
    )


# The cheapest come first.
REASONS: dict[str, Callable[[Survivor], bool]] = {
    "it passes an instruction that it has no bearing on": unrelated,
    "one thread sets up mbarriers between two other barriers": between_barriers,
    "it still comes before a barrier, ahead of any access": next_barrier_serves,
    "every lane runs the proxy fence, just after the warp's barrier": every_lane_fences,
    "a barrier or a later fence publishes the new mbarriers anyway": barrier_publishes,
    "no access ran that the proxy fence would cover": nothing_to_fence,
    "the warp's lanes have nothing to tell each other": nothing_to_share,
    "no access to LDS needs the wait": no_lds_to_await,
    "no access to tensor memory needs the fence": no_tensor_work,
    "only products have written the registers since the last wgmma.fence": only_accumulates,
    "no order of the warps changes a bit of the result": no_order_matters,
    "LLVM puts the same accesses between the same barriers and waits": same_machine_code,
    "the fence serves a barrier that no order of the warps needs": serves_idle_barrier,
    "it is one of the model-labelled cases": is_labelled,
}


def why_harmless(survivor: Survivor) -> str | None:
    return next((why for why, holds in REASONS.items() if holds(survivor)), None)
