"""What every packed copy must be."""

import re
from pathlib import Path

from harness import ROOT, TORCH_PYTHON, execute

OLD_GLIBC = next(Path(TORCH_PYTHON).parents[1].glob("*/sysroot/lib64/ld-2.28.so"), None)  # `make setup` may have it


def assert_portable(prefix: Path) -> None:
    """It has its notices, asks for no more than glibc 2.28 has, and runs on that."""
    notices = (prefix / "share/doc/heddle/NOTICES").read_text()
    assert re.findall("^======== (\\S+)", notices, re.MULTILINE)[0] == "LLVM" and "LLVM Exceptions" in notices
    headers = execute("objdump", "-p", prefix / "bin/heddle", *prefix.rglob("*.so*"))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28 and "GLIBC_ABI" not in headers
    assert set(re.findall(r"NEEDED +lib(\w+)", headers)) <= {"c", "m", "dl", "pthread", "gcc_s", "heddle"}
    if OLD_GLIBC:
        loader = [OLD_GLIBC, "--inhibit-cache", "--library-path", f"{OLD_GLIBC.parent}:{OLD_GLIBC.parents[3]}/lib"]
        words = ["check", ROOT / "samples/softmax.tile", "--on=emu", "-tsm_90a,gfx942", "--seeds=1", "R=2", "N=8"]
        said = execute(*loader, prefix / "bin/heddle", *words, env={"LD_BIND_NOW": "1"})
        assert said.count("matches the reference") == 2
