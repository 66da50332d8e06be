"""The targets that the compiler knows, and what the emulator says ran on them."""

import functools
import json
import re
from pathlib import Path

from harness import heddle

MAIN_TARGET = "sm_90a"


@functools.cache
def all_targets() -> list[str]:
    """Those that `heddle --help` lists, so that a new target is tested with no change here."""
    names = dict.fromkeys(re.findall(r"\b(?:sm_\d+a?|gfx[0-9a-f]+)\b", heddle("--help").stdout))
    return [name for name in names if f"{name}a" not in names]


def chosen_targets(text: str) -> list[str]:
    """From a command line: `all`, or names with commas between."""
    return all_targets() if text == "all" else text.split(",")


def schedules_of(target: str) -> list[str]:
    spatial = target.startswith("sm_") and int(target[3:].rstrip("a")) >= 90
    return ["auto", "static", "temporal"] + ["spatial"] * spatial


def binary_suffix(target: str) -> str:
    return ".cubin" if target.startswith("sm_") else ".hsaco"


def entries_run(statistics: Path) -> list[str]:
    """The entry of each dispatch, from the file that HEDDLE_EMU_STATS named."""
    lines = statistics.read_text().splitlines() if statistics.exists() else []
    return [json.loads(line)["entry"] for line in lines]
