"""Runs the lit suite and pytest on the build in $HEDDLE_BUILD, and ends with one line of totals.

Other arguments go to pytest. The tests of the Python package run in the Python that has PyTorch.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, ROOT, TORCH_PYTHON

WITH_TORCH = ("test/python", "test/llama")  # pyproject.toml keeps the other Python out of these
NOTHING_SELECTED = 5


def outcomes(command: list[str], report_option: str, report: Path, **env: str) -> Counter[str]:
    report.unlink(missing_ok=True)
    status = subprocess.run(
        [*command, f"{report_option}={report}"], cwd=ROOT, env=os.environ | env, check=False
    ).returncode
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        counts["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    if status not in (0, NOTHING_SELECTED) and not counts["failed"]:
        counts["failed"] = 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-j", "--jobs", default="1")
    options, selection = parser.parse_known_args()
    lit = [sys.executable, "-c", "import lit.main; lit.main.main()", "-sv", "--no-progress-bar", "-j", options.jobs]
    paths = [word for word in selection if word.startswith("test/")]
    flags = [word for word in selection if word not in paths]
    counts = outcomes([*lit, "test/lit"], "--xunit-xml-output", BUILD / "lit.xml")
    if plain := [path for path in paths or ["test"] if not path.startswith(WITH_TORCH)]:
        pytest = [sys.executable, "-m", "pytest", "-q", "-n", options.jobs, "--dist=loadgroup", *flags, *plain]
        counts += outcomes(pytest, "--junit-xml", BUILD / "pytest.xml")
    if others := [path for path in paths or WITH_TORCH if path.startswith(WITH_TORCH)]:
        # With no bytecode kept, each import of PyTorch would compile it anew.
        env = {"PYTHONPATH": str(BUILD / "python"), "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}
        pytest = [TORCH_PYTHON, "-m", "pytest", "-q", *flags, *others]
        counts += outcomes(pytest, "--junit-xml", BUILD / "torch.xml", **env)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
