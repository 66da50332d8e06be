"""Finds the build, and runs the compiler as a user would."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BUILD = (ROOT / os.environ.get("HEDDLE_BUILD", "build")).resolve()
HEDDLE = BUILD / "heddle"
EMULATOR = BUILD / "emu"
TORCH_PYTHON = os.environ.get("TORCH_PYTHON", str(ROOT / "build/torch/bin/python"))
GPU = os.environ.get("HEDDLE_GPU")  # the target of a GPU, which then runs what the tests ask of the emulator for it


def completed(
    words: Iterable[object], env: dict[str, str], cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    command = [*map(str, words)]
    return subprocess.run(
        command, env=env, cwd=cwd, capture_output=True, text=True, errors="replace", timeout=600, check=False
    )


def heddle(*words: object, status: int = 0, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs the compiler, verifying after each pass and emulating strictly, and asserts its exit status."""
    if GPU and {GPU, f"-t{GPU}"} & set(map(str, words)):
        words = tuple("--on=gpu" if word == "--on=emu" else word for word in words)
    done = completed(
        [HEDDLE, *words], {**os.environ, "HEDDLE_VERIFY": "1", "HEDDLE_EMU_CHECKS": "strict", **(env or {})}
    )
    assert done.returncode == status and "internal error" not in done.stderr, done.stderr
    return done


def run(program: str | Path, *flags: str, env: dict[str, str] | None = None, **values: Any) -> dict[str, Any]:
    """`heddle run` on a file or on source text, with arrays and numbers by name. Returns the outputs by name."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        if isinstance(program, str):
            (work / "kernel.tile").write_text(program)
            program = work / "kernel.tile"
        words = []
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                np.save(work / f"{name}.npy", value)
                words.append(f"{name}={work / name}.npy")
            else:
                words.append(f"{name}={value}")
        heddle("run", program, *flags, "-o", work / "out", *words, env=env)
        return {path.stem: np.load(path) for path in (work / "out").glob("*.npy")}


def assert_golden(text: str, path: Path) -> None:
    """Compares with a file that `make golden` rewrites."""
    if os.environ.get("HEDDLE_REWRITE_GOLDEN"):
        path.write_text(text)
    assert text == path.read_text(), f"{path} differs; if that is meant, run `make golden`"


def execute(*words: object, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    """Runs any other program, which must succeed, and returns its standard output."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")}
    done = completed(words, inherited | (env or {}), cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*words: object) -> str:
    """Runs one of the project's own chores on this build, without building anew."""
    return execute("make", "-C", ROOT, "--old-file=all", f"BUILD={BUILD}", *words)
