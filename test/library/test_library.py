"""libheddle, from a C program."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT, completed, execute

pytestmark = pytest.mark.xdist_group("library")


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("library") / "user", Path(__file__).with_name("user.c")
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lheddle", "-lm", "-lpthread"]
    execute("cc", "-Wall", "-Werror", f"-I{ROOT}/include", source, "-o", program, *libraries)
    return program


@pytest.mark.parametrize("scenario", ["mistakes", "faults", "saving", "threads", "rounding"])
def test_the_caller_survives_and_nothing_is_printed(user, folder, scenario):
    done = completed([user, scenario], dict(os.environ))
    assert (done.returncode, done.stdout, done.stderr, os.listdir()) == (0, "survived\n", "", [])


def test_only_the_header_and_the_command_are_exported():
    exported = execute("nm", "-Dj", "--defined-only", BUILD / "libheddle.so").split()
    declared = re.findall(r"^\w.*\b(heddle_\w+)\(", (ROOT / "include/heddle.h").read_text(), re.MULTILINE)
    assert set(exported) == {*declared, "heddle_command"}
