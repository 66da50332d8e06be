"""Estimates one row's kernel on the emulator, at its real size."""

from functools import partial

from peers.mainloops import folder_of, mainloop_module
from peers.registers import registers_of

from ..launch import Outcome, estimate
from .captures import capture_of, captured_registers, replay
from .mainloops import launch_mainloop, spec_of
from .rows import Row


def estimate_row(row: Row, figures: str = "") -> Outcome | None:
    """None if the kernel is not at hand. The row's own figures are facts about its card, so they override `figures`."""
    if row.source == "mainloop" and folder_of(spec_of(row)).exists():
        registers, work = (
            registers_of(mainloop_module(spec_of(row)), row.target),
            partial(launch_mainloop, spec_of(row)),
        )
    elif capture_of(row).exists():
        registers, work = captured_registers(capture_of(row)), partial(replay, capture_of(row))
    else:
        return None
    in_order = ",".join([*figures.split(), *row.figures.split()])
    return estimate(work, row.target, registers, in_order)
