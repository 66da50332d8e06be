"""Options, and wrong usage."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from harness import HEDDLE, ROOT, execute, heddle

WRONG = {
    "": "no program",
    "twice.tile": "nothing to write",
    "twice.tile --fast": "unknown option '--fast'",
    "twice.tile -o": "-o needs a value",
    "twice.tile -o x.exe": "cannot tell what to write to 'x.exe'",
    "twice.tile --emit=exe": "--emit takes",
    "twice.tile -t sm_75 -o x.ptx": "unknown target 'sm_75'; the targets are sm_80",
    "twice.tile -t gfx942 -o x.ptx": "for NVIDIA targets, and gfx942 is not one",
    "twice.tile -o x.hsaco": "for AMD targets, and sm_90a is not one",
    "twice.tile -t sm_80,sm_90 -o x.cubin": "holds one target",
    "twice.tile -DW -o x.ptx": "-D takes NAME=VALUE",
    "twice.tile W=3 -o x.ptx": "a constant is set with -D",
    "twice.tile --schedule=fast -o x.ptx": "--schedule takes",
    "twice.tile --name=a-b -o x.ptx": "--name takes",
    "twice.tile --print-after=nothing -o x.ptx": "unknown pass 'nothing'",
    "twice.tile --emit=ir -o twice.tile": "is the program itself",
    "twice.tile -o x.ptx -MF x.ptx": "both an output and the depfile",
    "twice.tile --emit=ptx -o x.d -MD": "both an output and the depfile",
    "twice.tile -o x.ptx -MF twice.tile": "the depfile 'twice.tile' is the program itself",
    "twice.ir -o x.ll -o x.ast": "IR has no AST",
    "twice.ir -DW=3 -o x.ptx": "IR has no constants",
    "twice.tile --on=emu -o x.ptx": "--on does not apply to compiling",
    "rnu twice.tile": "unknown command 'rnu'",
    "run twice.tile N=1 N=2": "N is given twice",
    "run twice.tile --on=tpu": "--on takes",
    "check twice.tile --seeds=0": "--seeds takes a whole number above 0",
}


@pytest.mark.parametrize("line", WRONG)
def test_wrong_usage_is_named(twice, line):
    assert WRONG[line] in heddle(*line.split(), status=2).stderr
    assert os.listdir() == ["twice.tile"]


def test_the_manual_has_every_option_and_formats_cleanly():
    page = ROOT / "man/heddle.1"
    text = page.read_text().replace("\\-", "-")
    options = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", heddle("--help").stdout))
    assert {option for option in options if option not in text} == set()
    assert heddle("--version").stdout.split()[1] in text
    assert execute("sh", "-c", 'groff -man -ww -z "$0" 2>&1', page) == ""


def test_a_value_may_follow_its_option_or_be_joined_to_it(twice):
    joined = heddle(twice, "-DW=64", "-tsm_80", "--emit=ir").stdout
    assert "[64]" in joined
    assert heddle("-D", "W=64", "-t", "sm_80", "--emit", "ir", "--", twice).stdout == joined


def test_one_kernel_can_be_chosen_and_renamed(twice):
    twice.write_text(twice.read_text() + "kernel other(Y: out i32[1]) { grid i in 0..1 { Y[i] = 1; } }")
    plans = json.loads(heddle(twice, "-k", "twice", "--name=double_it", "--emit=json").stdout)["plans"]
    assert [plan["kernel"] for plan in plans] == ["double_it"]
    assert all(entry["name"].startswith("double_it") for entry in plans[0]["entries"])
    assert "choose one of twice, other with -k" in heddle(twice, "--name=x", "--emit=json", status=2).stderr
    assert "no kernel 'thrice'; it has twice, other" in heddle(twice, "-kthrice", "--emit=json", status=1).stderr


def test_a_schedule_that_the_target_lacks_is_an_error(twice):
    assert "sm_80 has no spatial" in heddle(twice, "-tsm_80", "--schedule=spatial", "--emit=ptx", status=1).stderr


def test_werror_stops_the_outputs(folder):
    Path("idle.tile").write_text("kernel idle(Y: out f32[N]) {}")
    assert "warning" in heddle("idle.tile", "-o", "a.ptx").stderr
    assert "error" in heddle("idle.tile", "-Werror", "-o", "b.ptx", status=1).stderr
    assert sorted(os.listdir()) == ["a.ptx", "idle.tile"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_is_for_terminals_that_want_it(folder, no_color):
    reader, writer = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([HEDDLE, "absent.tile", "--emit=ir"], stderr=writer, env=env, check=False)
    assert (b"\033[" in os.read(reader, 4096)) == (not no_color)


def test_the_default_target_and_the_short_names(twice):
    for words, target in [((), "sm_90a"), *(((f"-t{name}",), f"{name}a") for name in ("sm_90", "sm_100", "sm_120"))]:
        assert json.loads(heddle(twice, *words, "--emit=json").stdout)["plans"][0]["target"] == target


def test_a_diagnostic_has_a_place_a_line_and_a_caret(twice):
    twice.write_text(twice.read_text().replace("+ X[i]", "+ Z[i]"))
    place, line, caret = heddle(twice, "--emit=ir", status=1).stderr.splitlines()[:3]
    assert place.startswith("twice.tile:3:43: error: ") and line[caret.index("^") :].startswith("Z[i]")


def test_what_is_for_work_on_the_compiler_goes_to_standard_error(twice):
    plain = heddle(twice, "--emit=ptx")
    timed = heddle(twice, "--emit=ptx", "--time-passes")
    name = re.findall(r"ms  ([\w-]+) \(twice_fast, sm_90a\)", timed.stderr)[-1]
    dumped = heddle(twice, "--emit=ptx", f"--print-after={name}")
    assert not plain.stderr and plain.stdout == timed.stdout == dumped.stdout
    assert f"// after {name}, for sm_90a" in dumped.stderr


@pytest.mark.parametrize(("target", "kind"), [("sm_90a", "cubin"), ("gfx942", "hsaco")])
def test_lineinfo_reaches_the_binary(twice, target, kind):
    heddle(twice, "-t", target, "-o", f"plain.{kind}")
    heddle(twice, "-t", target, "-lineinfo", "-o", f"lines.{kind}")
    plain, lines = (Path(f"{name}.{kind}").read_bytes() for name in ("plain", "lines"))
    assert b".debug_line" in lines and b"twice.tile" in lines and b"twice.tile" not in plain
