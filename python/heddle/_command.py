"""Reports that the `heddle` command makes."""

import contextlib
import html
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._files import COMMAND
from ._library import CompileError, Source

WRONG_USAGE = 2


class Explanation(str):
    picture: str  # as SVG

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"{self.picture}<pre>{html.escape(self)}</pre>"


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run(action: str, source: Source, folder: Path, *words: str) -> str:
    """The text that was loaded is saved in the folder, since the file may have changed, or never have been."""
    home, name = os.path.split(source.path)
    name = f"{name.removesuffix('.tile').strip('<>')}.tile"
    (folder / name).write_bytes(source.text)
    command = [str(COMMAND), action, f"./{name}", f"-I{home}", *source.options, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        said = done.stderr.removesuffix("Try 'heddle --help'.\n").removeprefix("heddle: error: ").rstrip()
        raise (ValueError if done.returncode == WRONG_USAGE else CompileError)(said)
    return done.stdout


def explain(source: Source, kernel: str, target: str) -> Explanation:
    with workplace() as folder:
        explanation = Explanation(run("explain", source, folder, f"-k{kernel}", f"-t{target}", "-opicture.svg"))
        explanation.picture = (folder / "picture.svg").read_text(encoding="utf-8", errors="replace")
    return explanation


def estimate(source: Source, kernel: str, target: str, values: Mapping[str, object]) -> dict[str, Any]:
    """A value is a number, a path, or a NumPy array of a tensor that steers the kernel."""
    with workplace() as folder:
        words = [f"{name}={value_text(value, folder / f'{name}.npy')}" for name, value in values.items()]
        lines = run("estimate", source, folder, f"-k{kernel}", f"-t{target}", "--json", *words).splitlines()
    return dict(json.loads(lines[0]))


def value_text(value: Any, spare: Path) -> str:
    if getattr(value, "ndim", 0):
        import numpy

        numpy.save(spare, value.cpu() if hasattr(value, "cpu") else value)
        return str(spare)
    if isinstance(value, str | os.PathLike):
        return os.path.abspath(value)
    return str(value).lower()
