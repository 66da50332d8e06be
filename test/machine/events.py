"""Lists what each loop of products does, in the machine's order: python -m machine.events FILE.tile TARGET [FLAG...]"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from machine.checks import ends_group, groups_left_by
from machine.compiled import compile_entries
from machine.listing import PRODUCT, Function, Instruction, inner_loops

KINDS = {
    "product": PRODUCT,
    "mbarrier wait": r"SYNCS\.PHASECHK",
    "arrive": r"SYNCS\.ARRIVE|UTCBAR",
    "barrier arrive": r"BAR\.ARV",
    "barrier": r"BAR|s_barrier",
    "special": r"MUFU|v_(exp|log|rcp|rsq|sqrt)",
}
WORK = ("special", "other")


class Event(NamedTuple):
    """A run of instructions of one kind. For a "wait", `number` is the groups of products that it leaves in flight."""

    kind: str
    number: int

    def __str__(self) -> str:
        return f"wait({self.number})" if self.kind == "wait" else f"{self.number} {self.kind}"


def kind_of(x: Instruction) -> str:
    return next((kind for kind, pattern in KINDS.items() if re.match(pattern, x.opcode)), "other")


def events_of(code: list[Instruction]) -> list[Event]:
    """Work is counted from one event to the next. Work among the instructions of one product follows it."""
    events: list[Event] = []
    run: list[str] = []

    def end_run() -> None:
        events.extend(Event(kind, run.count(kind)) for kind in ("product", *WORK) if kind in run)
        run.clear()

    for x in code:
        kind, left = kind_of(x), groups_left_by(x)
        if left is not None or kind not in ("product", *WORK):
            end_run()
            events.append(Event(kind, 1) if left is None else Event("wait", left))
            continue
        if kind == "product" and kind not in run:
            end_run()
        run.append(kind)
        if ends_group(x):
            end_run()
    end_run()
    return events


def hot_loops(function: Function) -> list[list[Event]]:
    """Those that start products, or work beside another role's."""
    loops = [[function.code[at] for at in body] for body in inner_loops(function)]
    return [events_of(loop) for loop in loops if any(re.match(f"{PRODUCT}|LDTM", x.opcode) for x in loop)]


def loop_events(program: Path, target: str, *flags: str) -> list[list[Event]]:
    """The events of each hot loop of the program's first entry, which is the fast one."""
    return hot_loops(compile_entries(program, target, *flags)[0].machine)


if __name__ == "__main__":
    for events in loop_events(Path(sys.argv[1]), *sys.argv[2:]):
        print(" | ".join(map(str, events)))
