"""One acceptance case: a program, its arguments, and NumPy's answer, which `heddle run` must give."""

import re
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness import heddle, run
from targets import binary_suffix, entries_run

PROGRAMS = Path(__file__).parent / "programs"

# The arguments and the right outputs, by name. An argument named "-DX" defines X.
Data = tuple[dict[str, Any], dict[str, Any]]
Sizes = tuple[Any, ...]
Maker = Callable[..., Data]  # from a random generator and the sizes


def mismatch(got: Any, want: Any, tolerance: float) -> str | None:
    """Every element must be near; an average would hide one wrong edge."""
    if got.shape != want.shape:
        return f"shape {got.shape}, not {want.shape}"
    if not want.size:
        return None
    typical = np.sqrt(np.mean(np.square(want, dtype=np.float64)))
    bad = ~(np.abs(got.astype(np.float64) - want) <= tolerance * (np.abs(want) + typical))
    if not bad.any():
        return None
    at = tuple(int(i) for i in np.argwhere(bad)[0])
    return f"{bad.sum()} of {bad.size} wrong; at {at} got {got[at]}, want {want[at]}"


def as_argument(value: Any) -> Any:
    return value.astype(np.float32) if isinstance(value, np.ndarray) and value.dtype.kind == "f" else value


@dataclass(frozen=True)
class Case:
    path: Path
    sizes: Sizes
    tolerance: float
    aligned: bool  # so that it must run the fast entry
    make: Maker

    def __str__(self) -> str:
        return f"{self.program}-{'x'.join(map(str, self.sizes))}"

    @property
    def program(self) -> str:
        return self.path.stem

    def data(self, seed: int = 0) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
        """The `-D` options, the other arguments, and the right outputs."""
        given, outputs = self.make(np.random.default_rng([seed, zlib.crc32(self.program.encode())]), *self.sizes)
        defines = [f"{name}={value}" for name, value in given.items() if name.startswith("-D")]
        arguments = {name: as_argument(value) for name, value in given.items() if not name.startswith("-D")}
        return defines, arguments, outputs

    def check(self, on: str, target: str, schedule: str = "auto", seed: int = 0, assemble: bool = False) -> None:
        """Raises an AssertionError that says why the case fails."""
        defines, arguments, outputs = self.data(seed)
        flags = [*defines, "-t", target, f"--schedule={schedule}"]
        with tempfile.TemporaryDirectory() as temporary:
            statistics = Path(temporary) / "statistics"
            env = {"HEDDLE_EMU_STATS": str(statistics), "HEDDLE_EMU_SEED": str(seed)}
            got = run(self.path, *flags, f"--on={on}", env=env, **arguments)
            entries = entries_run(statistics)
            if assemble:
                heddle(self.path, *flags, "-o", Path(temporary) / f"code{binary_suffix(target)}")
        for name, want in outputs.items():
            why = mismatch(got[name], want, self.tolerance) if name in got else "not written"
            assert not why, f"{name}: {why}"
        if on == "emu" and self.aligned:
            is_fast = len(entries) == 1 and re.fullmatch(rf"{self.program}(_fast\d?)?", entries[0])
            assert is_fast, f"dispatched {entries}, not a fast entry once"

    def fault(self, on: str, target: str, schedule: str, seed: int, assemble: bool) -> str | None:
        try:
            self.check(on, target, schedule, seed, assemble)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return str(error).strip()[:600] or "heddle failed, and said nothing"
        return None


class Cases(list[Case]):
    """Those of the programs in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(
        self, tolerance: float, *aligned: Sizes, general: Sequence[Sizes] = (), within: str = ""
    ) -> Callable[[Maker], Maker]:
        """Decorates the maker of a program's data, which has its name, and adds a case for each tuple of sizes.

        An aligned case must run as one dispatch of the fast entry. Those in `general` may take any entry.
        """

        def decorate(make: Maker) -> Maker:
            path = self.folder / within / f"{make.__name__}.tile"
            self.extend(Case(path, sizes, tolerance, sizes in aligned, make) for sizes in (*aligned, *general))
            return make

        return decorate

    def add_general(self, tolerance: float, *all_sizes: Sizes) -> Callable[[Maker], Maker]:
        return self.add(tolerance, general=all_sizes)
