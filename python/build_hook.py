"""Has make build the wheel's binaries. HEDDLE_BUILD names the folder to build in."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def platform_tag(folder: Path) -> str:
    """From what the binaries really ask for."""
    binaries = [folder / "bin/heddle", *folder.rglob("*.so*")]
    headers = subprocess.run(["objdump", "-p", *binaries], capture_output=True, text=True, check=True).stdout
    usual = r"lib(c|m|dl|pthread|gcc_s|heddle)\.so|ld-"
    if not all(re.match(usual, name) for name in re.findall(r"NEEDED +(\S+)", headers)):
        return f"linux_{platform.machine()}"
    minor = max(28, *map(int, re.findall(r"GLIBC_2\.(\d+)", headers)))
    return f"manylinux_2_{minor}_{platform.machine()}"


class Binaries(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stage = tempfile.TemporaryDirectory()
        folder, build = Path(self.stage.name), os.environ.get("HEDDLE_BUILD", "build")
        settings = [f"BUILD={build}", f"PYTHON='{sys.executable}'", f"PREFIX={folder}", "DESTDIR=", "WARNINGS="]
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        if subprocess.run(["make", "-s", jobs, "package-binaries", *settings], cwd=self.root).returncode:
            sys.exit("cannot build Heddle; docs/building.md lists the tools that this needs")
        build_data["force_include"][str(folder)] = "heddle"
        build_data["extra_metadata"][str(folder / "share/doc/heddle/NOTICES")] = "NOTICES"
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag(folder)}")
