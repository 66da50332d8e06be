"""`run python`: the tests of the Python package on CUDA tensors, and the host's time for a call."""

import os
import sys

from harness import BUILD, ROOT

from .visit import Visit, in_parallel
from .watch import OUT_OF_TIME

TESTS = ROOT / "test/python"
OVERHEAD = "overhead"


def names_of(rehearsal: bool) -> list[str]:
    files = [path.stem.removeprefix("test_") for path in sorted(TESTS.glob("test_*.py"))]
    return files if rehearsal else [*files, OVERHEAD]


def run_one(visit: Visit, name: str) -> bool | None:
    """Each file has a process of its own, since a fault spoils all later calls. None if there was no time."""
    pytest = ["-m", "pytest", "-v", "--tb=short", "--show-capture=stderr", TESTS / f"test_{name}.py"]
    outcome = visit.run([sys.executable, "-u", *([TESTS / "overhead.py"] if name == OVERHEAD else pytest)])
    (visit.results / f"python-{name}.txt").write_text(outcome.output + outcome.errors)
    if outcome.failure == OUT_OF_TIME:
        return None
    lines = outcome.output.splitlines()
    gist = lines if name == OVERHEAD else [line for line in lines if line.startswith(("FAILED", "ERROR"))] + lines[-1:]
    visit.say("\n".join([f"{name}:", *gist, *([outcome.failure] if outcome.failure else [])]))
    return not outcome.failure


def check(visit: Visit, names: list[str]) -> tuple[int, list[str]]:
    os.environ["PYTHONPATH"] = f"{BUILD}/python:{os.environ['PYTHONPATH']}"
    os.environ.update(HEDDLE_CACHE=str(visit.work / "cache"), TEST_TARGET=visit.target, OMP_NUM_THREADS="1")
    os.environ.update({"HEDDLE_ON": f"emu:{visit.target}"} if visit.rehearsal else {"TEST_DEVICE": "cuda"})
    tests = [name for name in names if name != OVERHEAD]
    verdicts = dict(zip(tests, in_parallel(lambda name: run_one(visit, name), tests)))
    if OVERHEAD in names:  # It runs alone.
        verdicts[OVERHEAD] = run_one(visit, OVERHEAD)
    return [*verdicts.values()].count(False), [name for name, verdict in verdicts.items() if verdict is None]
