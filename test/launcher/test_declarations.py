"""The launcher declares the drivers' functions itself. They must agree with the vendors' headers."""

import os
from pathlib import Path

import pytest

from harness import ROOT, execute

FOLDERS = [
    f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/include",
    "/opt/rocm/include",
    ROOT / "build/hip/usr/include",
]


@pytest.mark.parametrize(("header", "define"), [("cuda.h", "-DCUDA"), ("hip/hip_runtime_api.h", "-DHIP")])
def test_declarations_agree(header, define):
    found = [folder for folder in FOLDERS if Path(folder, header).exists()]
    if not found:
        pytest.skip(f"{header} is not installed")
    source = Path(__file__).with_name("declarations.cpp")
    execute("c++", "-std=c++17", "-fsyntax-only", define, "-isystem", found[0], source)
