"""Where a peer really breaks a rule of the manual. docs/calibration.md gives each case.

The emulator makes no exceptions. A peer first runs as it was compiled. Only if the emulator reports
a known lapse does the missing instruction go in, and then the run must be clean.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .launch import Case, Outcome, run
from .ptx import Module


@dataclass(frozen=True)
class Lapse:
    name: str
    cases: str  # a pattern for the cases that may have it
    report: str  # a pattern for what the emulator says
    repair: Callable[[str], str]


def around(pattern: str, before: str = "", after: str = "") -> Callable[[str], str]:
    """A repair that surrounds every instruction that matches."""

    def repair(text: str) -> str:
        module = Module(text)
        found = [(index, s) for index, s in enumerate(module.statements) if s.matches(pattern)]
        return module.edited({index: f"{before} {s.text()} {after}" for index, s in found})

    return repair


LAPSES = [
    Lapse(
        "no proxy fence between cp.async and a product",
        r"sm_(90|100)a/(gemm_ptr|gemm_masked|attn_ptr)",
        r"fence\.proxy",
        around(r"cp\.async\.wait_group", after="fence.proxy.async;"),
    ),
]


@dataclass(frozen=True)
class Calibration:
    module: str  # with its repairs
    lapses: list[Lapse]
    outcome: Outcome


def calibrate(case: Case, seed: int = 0) -> Calibration:
    module, repaired = case.module(), list[Lapse]()
    while True:
        outcome = run(case, module, seed)
        known = (
            lapse
            for lapse in LAPSES
            if lapse not in repaired
            and re.match(lapse.cases, str(case))
            and re.search(lapse.report, outcome.failure or "")
        )
        if not (lapse := next(known, None)):
            return Calibration(module, repaired, outcome)
        module = lapse.repair(module)
        repaired.append(lapse)
