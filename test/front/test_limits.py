"""Programs up to the manual's limits work. Past one, the refusal names it, and takes under 1 GB."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import HEDDLE, heddle, run
from targets import all_targets

SANITIZED = "ASAN_OPTIONS" in os.environ


def kernel(body, items=""):
    return f"{items}\nkernel k(n: i32, Y: out i32[1]) {{ grid _ in 0..1 {{ var x = n; {body} Y[0] = x; }} }}\n"


def chain(count, link, last):
    return "\n".join(link.format(i, i + 1) for i in range(count)) + "\n" + last.format(count)


DOUBLED = "fn doubled(t, n) { return n == 0 ? t : doubled(%s, n - 1); }"

# Each program, and what it stores when n is 1.
WITHIN = {
    "source": lambda: (
        kernel(
            "x += f60000(1);", chain(60000, "fn f{0}(x) {{ return x + {1}; }}" + " " * 40, "fn f{}(x) {{ return x; }}")
        ),
        2,
    ),
    "parentheses": lambda: (kernel(f"x = {'(1 + ' * 1900}x{')' * 1900};"), 1901),
    "branches": lambda: (kernel("if x > 0 { x += 1; " * 256 + "}" * 256), 257),
    "loops": lambda: (kernel("for i in 0..n { x += 1; " * 256 + "}" * 256), 257),
    "else-if": lambda: (kernel("".join(f"if x == {i} {{ x = 7; }} else " for i in range(256, 0, -1)) + "{ }"), 7),
    "early-exits": lambda: (
        kernel(
            "x = f(x);",
            "fn f(x) {" + "".join(f"if x == {i} {{ return 7; }}" for i in range(900, 0, -1)) + "return 0; }",
        ),
        7,
    ),
    "unrolled-exits": lambda: (kernel("static for i in 0..2000 { if x > 1500 { break; } x += 1; }"), 1501),
    "calls": lambda: (kernel("x += f(500);", "fn f(n) { if n == 0 { return 0; } return 1 + f(n - 1); }"), 501),
    "constants": lambda: (kernel("x += C0;", chain(500, "const C{} = C{} + 1;", "const C{} = 0;")), 501),
    "steps": lambda: (kernel("static for i in 0..10_000_000 { }"), 1),
    "operations": lambda: (kernel("static for i in 0..100_000 { x = x * 3 % 7; }"), pow(3, 100_000, 7)),
    "lanes": lambda: (kernel("x += sum(ones((1024, 1024), i32));"), 1 + 2**20),
}

BEYOND = {
    "source": lambda: ("//" + "x" * (7 << 20), "larger than the limit of 6 MiB"),
    "dense-source": lambda: (kernel("-x+-x;" * 10**6), "limit of 640 MiB"),
    "parentheses": lambda: (kernel(f"x = {'(' * 10**6}x{')' * 10**6};"), "nested more than 2000 levels"),
    "operands": lambda: (kernel(f"x = {'x + ' * 10**6}x;"), "nested more than 2000 levels"),
    "prefixes": lambda: (kernel(f"x = {'-' * 10**6}x;"), "nested more than 2000 levels"),
    "blocks": lambda: (kernel("if true {" * 10**5 + "}" * 10**5), "nested more than 2000 levels"),
    "early-exits": lambda: (kernel("if x == 0 { continue; }" * 1100), "nested more than 1000"),
    "endless-recursion": lambda: (kernel("x = f(1);", "fn f(n) { return f(n + 1); }"), "a recursion must end"),
    "run-time-recursion": lambda: (
        kernel("x = f(x);", "fn f(n) { return n < 2 ? n : f(n - 1) + f(n - 2); }"),
        "must end",
    ),
    "self-application": lambda: (kernel("(fn(f) => f(f))(fn(f) => f(f));"), "a recursion must end"),
    "endless-default": lambda: (kernel("f();", "fn f(a = f()) { }"), "a recursion must end"),
    "deep-recursion": lambda: (kernel("x = f(1);", f"fn f(n) {{ return {'-' * 1000}f(n); }}"), "nested more than 6000"),
    "exponential-calls": lambda: (
        kernel("x = f(99);", "fn f(n) { return n < 2 ? n : f(n - 1) + f(n - 2); }"),
        "million steps",
    ),
    "exponential-closures": lambda: (
        kernel("f(99);", "fn f(n) { let g = fn() => n; if n > 0 { f(n - 1); f(g() - 1); } }"),
        "limit of",
    ),
    "exponential-tuple": lambda: (kernel("var t = doubled(1, 99);", DOUBLED % "(t, t)"), "limit of"),
    "exponential-print": lambda: (kernel("print(doubled(x, 99));", DOUBLED % "(t, t)"), "limit of"),
    "long-tuple": lambda: (kernel("x = len(doubled((1,), 99));", DOUBLED % "t + t"), "a tuple may have at most"),
    "huge-static-for": lambda: (kernel("static for i in 0..2_000_000_000 { }"), "million steps"),
    "operations": lambda: (kernel("static for i in 0..2_000_000_000 { x += i; }"), "limit of 500000 operations"),
    "errors-in-a-loop": lambda: (kernel("static for i in 0..2_000_000_000 { x = zeros(3) + zeros(4); }"), "limit of"),
    "many-variables": lambda: (kernel("var v = x;" * 10**5 + "if n > 0 { }" * 10**5), "limit of"),
    "many-kernels": lambda: (
        "".join(f"kernel k{i}() {{ static for i in 0..1 << 30 {{ }} }}" for i in range(99)),
        "million steps",
    ),
    "constants": lambda: (kernel("", chain(10**5, "const C{} = C{} + 1;", "const C{} = 0;")), "nested more than 512"),
    "lanes": lambda: (kernel("x += sum(ones((1 << 20, 1 << 20, 1 << 20), i32));"), "the limit is 1048576"),
    "syntax-errors": lambda: (kernel("$;" * 10**6), "too many errors"),
    "unknown-names": lambda: (kernel("".join(f"x = y{i};" for i in range(10**5))), "too many errors"),
}


@pytest.mark.parametrize("name", WITHIN)
def test_a_program_within_the_limits_runs(name):
    source, want = WITHIN[name]()
    assert run(source, "--on=ref", env={"HEDDLE_VERIFY": ""}, n=1)["Y"] == np.array([want])


@pytest.mark.parametrize("name", BEYOND)
def test_a_program_beyond_a_limit_is_refused(folder, name):
    source, message = BEYOND[name]()
    Path("k.tile").write_text(source)
    with subprocess.Popen(
        [HEDDLE, "k.tile", "-t", ",".join(all_targets()), "-o", "k.json"], stderr=subprocess.PIPE, text=True
    ) as child:
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1 and message in said, said[:2000]
    assert said.count("\n") < 100
    assert SANITIZED or usage.ru_maxrss * 1024 < 10**9


def test_an_endless_file_is_refused():
    assert "larger than the limit" in heddle("/dev/zero", "--emit=ast", status=1).stderr


@pytest.mark.parametrize(("count", "last", "message"), [(600, "", "nested more than 512"), (3, "import m0;", "cycle")])
def test_imports_must_end(folder, count, last, message):
    for i in range(count):
        Path(f"m{i}.tile").write_text(f"import m{i + 1};")
    Path(f"m{count}.tile").write_text(last)
    assert message in heddle("m0.tile", "--emit=ast", status=1).stderr
