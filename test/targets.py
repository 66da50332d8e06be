"""The targets that the compiler knows, and what the emulator says ran on them."""

import functools
import json
import os
import re
from pathlib import Path
from typing import TypeVar

from harness import heddle

MAIN_TARGET = "sm_90a"
AMD_TARGET = "gfx942"
T = TypeVar("T")


@functools.cache
def all_targets() -> list[str]:
    """Those that `heddle --help` lists, so that a new target is tested with no change here."""
    names = dict.fromkeys(re.findall(r"\b(?:sm_\d+a?|gfx[0-9a-f]+)\b", heddle("--help").stdout))
    return [name for name in names if f"{name}a" not in names]


def chosen_targets(text: str) -> list[str]:
    """From a command line: `all`, or names with commas between."""
    return all_targets() if text == "all" else text.split(",")


def shared_out(cases: list[T]) -> list[tuple[str, T]]:
    """Every case with the main target and with one other; or with each target that HEDDLE_TARGETS names."""
    if "HEDDLE_TARGETS" in os.environ:
        return [(target, case) for target in chosen_targets(os.environ["HEDDLE_TARGETS"]) for case in cases]
    others = [target for target in all_targets() if target != MAIN_TARGET]
    shares = [(target, case) for i, target in enumerate(others) for case in cases[i :: len(others)]]
    return [(MAIN_TARGET, case) for case in cases] + shares


def schedules_of(target: str) -> list[str]:
    spatial = target.startswith("sm_") and int(target[3:].rstrip("a")) >= 90
    return ["auto", "static", "temporal"] + ["spatial"] * spatial


def binary_suffix(target: str) -> str:
    return ".cubin" if target.startswith("sm_") else ".hsaco"


def entries_run(statistics: Path) -> list[str]:
    """The entry of each dispatch, from the file that HEDDLE_EMU_STATS named."""
    lines = statistics.read_text().splitlines() if statistics.exists() else []
    return [json.loads(line)["entry"] for line in lines]
