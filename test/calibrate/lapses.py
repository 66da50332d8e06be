"""Where a peer really breaks a rule of the manual, and the emulator says so. docs/calibration.md gives each case.

A peer first runs as it was compiled. Only if the emulator reports its known lapse does the missing
instruction go in, and then the run must be clean.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .launch import Case, Outcome, run
from .llvm_ir import wait_a_phase_earlier
from .ptx import Module


@dataclass(frozen=True)
class Lapse:
    name: str
    cases: str  # a pattern for the cases that may have it
    report: str  # a pattern for what the emulator says
    repair: Callable[[str], str] | None  # None if no single instruction mends it


def around(pattern: str, before: str = "", after: str = "") -> Callable[[str], str]:
    """A repair that surrounds every instruction that matches."""

    def repair(text: str) -> str:
        module = Module(text)
        found = [(index, s) for index, s in enumerate(module.statements) if s.matches(pattern)]
        return module.edited({index: f"{before} {s.text()} {after}" for index, s in found})

    return repair


LAPSES = [
    Lapse(
        "an mbarrier is initialized after the last fence that publishes one",
        r"sm_100a/cutlass-.*pair",
        r"use of an mbarrier after its initialization",
        around(r"barrier\.cluster\.arrive", before="fence.mbarrier_init.release.cluster;"),
    ),
    Lapse(
        "a block exits while its last TMA store may still read",
        r"sm_100a/cutlass-pair",
        r"exits while a store may still read",
        around(r"ret\b", before="cp.async.bulk.wait_group.read 0;"),
    ),
    Lapse(
        "tensor memory is freed after loads that no wait covers",
        r"sm_100a/cutlass-e2m1.*pair",
        r"freeing tensor memory.*earlier read",
        around(r"tcgen05\.ld\b", after="tcgen05.wait::ld.sync.aligned;"),
    ),
    Lapse(
        "a slot that ldmatrix has read goes back to TMA with no proxy fence",
        r"sm_120a/cutlass",
        r"(?s)a proxy fence is missing.*earlier.*ldmatrix",
        around(r"mbarrier\.arrive\.shared", before="fence.proxy.async;"),
    ),
    Lapse(
        "an operand's one buffer is overwritten while the last product may read it",
        r"sm_100a/gemm_persistent-fp32-nn",
        r"(?s)a write of shared memory.*earlier.*tcgen05\.mma",
        None,
    ),
    Lapse(
        "the leading waves read LDS a barrier before the others wait for their loads",
        r"gfx950/attn_ptr",
        r"(?s)race.*a read of.*earlier: .*async\.lds",
        wait_a_phase_earlier,
    ),
]


# What HEDDLE_EMU_WAIVE can name. By default the emulator waives them all.
RULES = ["own-fence", "every-fence", "own-wait", "own-release", "invalidate", "tensor-fences"]
RULES += ["operands", "aligned", "chain"]


def waiver(rules: list[str]) -> str:
    return ",".join(rules) or "none"


def broken_rules(case: Case, module: str) -> list[str]:
    """The fewest that must be waived for a module that passes by default."""
    broken = RULES if run(case, module, waive=waiver([])).failure else []
    for rule in broken:
        rest = [other for other in broken if other != rule]
        if rest and not run(case, module, waive=waiver(rest)).failure:
            broken = rest
    return broken


@dataclass(frozen=True)
class Calibration:
    module: str  # with its repairs
    lapses: list[Lapse]
    outcome: Outcome


def calibrate(case: Case, seed: int = 0) -> Calibration:
    module, repaired = case.module(), list[Lapse]()
    while True:
        outcome = run(case, module, seed=seed)
        known = (
            lapse
            for lapse in LAPSES
            if lapse not in repaired
            and re.match(lapse.cases, str(case))
            and re.search(lapse.report, outcome.failure or "")
        )
        if not (lapse := next(known, None)):
            return Calibration(module, repaired, outcome)
        repaired.append(lapse)
        if not lapse.repair:
            return Calibration(module, repaired, Outcome(None, set()))
        module = lapse.repair(module)
