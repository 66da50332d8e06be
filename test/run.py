"""Runs the lit suite and pytest on the build in $HEDDLE_BUILD, and ends with one line of totals.

Other arguments go to pytest.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, ROOT


def outcomes(command: list[str], report_option: str, report: Path) -> Counter[str]:
    report.unlink(missing_ok=True)
    status = subprocess.run([*command, f"{report_option}={report}"], cwd=ROOT, check=False).returncode
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        counts["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    if status and not counts["failed"]:
        counts["failed"] = 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-j", "--jobs", default="1")
    options, selection = parser.parse_known_args()
    lit = [sys.executable, "-c", "import lit.main; lit.main.main()", "-sv", "--no-progress-bar", "-j", options.jobs]
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", options.jobs, "--dist=loadgroup", *selection]
    counts = outcomes([*lit, "test/lit"], "--xunit-xml-output", BUILD / "lit.xml")
    counts += outcomes(pytest, "--junit-xml", BUILD / "pytest.xml")
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
