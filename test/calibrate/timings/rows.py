"""The published rows, and which of them are held back from the fit. docs/calibration.md credits their sources."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from typing import TypeVar

TABLE = Path(__file__).with_name("published.csv")
Item = TypeVar("Item")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Row:
    source: str  # the set of timings that it belongs to
    target: str
    family: str  # rows so alike that one would give the others away
    variant: str
    problem: str  # what was computed; rows of one problem are rivals
    figures: str  # how its GPU and its run differ from the target's usual ones, by the names of HEDDLE_EMU_FIGURES
    seconds: float
    recorded: float | None = field(compare=False)  # our estimate, which stands where the kernel is not at hand

    def __str__(self) -> str:
        return f"{self.source}/{self.target}/{self.family}/{self.variant}"


def read_rows() -> list[Row]:
    with TABLE.open() as file:
        _, *lines = csv.reader(file)
    return [
        Row(source, target, family, variant, problem, figures, float(seconds), float(recorded) if recorded else None)
        for source, target, family, variant, problem, figures, seconds, recorded in lines
    ]


def write_rows(rows: list[Row]) -> None:
    with TABLE.open("w") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(column.name for column in fields(Row))
        writer.writerows([f"{cell:.6g}" if isinstance(cell, float) else cell for cell in astuple(row)] for row in rows)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def shuffled(items: Iterable[Item]) -> list[Item]:
    """In the order of their names' hashes, which nobody chose."""
    return sorted(items, key=lambda item: hashlib.sha256(str(item).encode()).digest())


def held_back(rows: list[Row]) -> set[Row]:
    """Every third family of each source and target, in shuffled order."""
    held = set()
    for together in grouped(rows, lambda row: (row.source, row.target)).values():
        families = grouped(together, lambda row: row.family)
        held |= {row for family in shuffled(families)[::3] for row in families[family]}
    return held


def usual(rows: list[Row]) -> list[Row]:
    """All but most of CUTLASS's, which take 8 seconds each to compile: of those, three from every third family.

    The table lists the families by type and size, so the sample spreads over both.
    """
    families = list(grouped((row for row in rows if row.source == "mainloop"), lambda row: row.family).values())
    sample = {row for family in families[1::3] for row in shuffled(family)[:3]}
    return [row for row in rows if row.source != "mainloop" or row in sample]
