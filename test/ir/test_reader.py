"""The IR's reader and verifier, on text that is wrong on purpose."""

import pytest

from harness import heddle

KERNEL = """#0 = layout register(0:1) lane(0:2)
#1 = layout register(0:1, _) lane(0:2)
kernel k(X: f32[_], Y: out f32[_], N: size) {{
  %n = param N : i32
  %X = tensor X, %n : tensor f32[_]
  %Y = tensor Y, %n : tensor f32[_]
  %yes = const true : bool
  %x = load %X[%n < %n] {{axes = [0]}} : f32[4]
  %ring = channel {{slots = 1}} : handle
  %buffer = buffer %ring : buffer f32[4]
  %view = view %buffer, %n : view f32[4]
  {}
}}
"""

FAULTS = {
    "%a = add %n, %m : i32": "'%m' is not defined",
    "%n = add %n, %n : i32": "'%n' is already defined",
    "%a = const 256 : u8": "expected a constant of type u8",
    "%a = neg %n {colour = 1} : i32": "expected an attribute",
    "%a = add %n, %n {pair, slots = 7} : i32": "'add' takes no attribute 'slots'",
    "%a = neg %x : f32[4] #2": "layout '#2' is not defined",
    "%a = add %n : i32": "'add' has the wrong number or kinds of operands",
    "%a = neg %x : f32[8]": "'neg' needs operands of its result's shape",
    "%a = sqrt %n : i32": "'sqrt' does not take this element type",
    "%a = slice %x {offset = 3} : f32[2]": "'slice' leaves its operand",
    "%a = trip %n, %n : f32[4]": "'trip' must keep its operand's type",
    "%a = broadcast %n : i32[8] #0": "'broadcast' has a layout that does not cover each element once",
    "%a = neg %x : f32[4] #1": "'neg' has a layout with copies in registers",
    "store %X[%n < %n], %x {axes = [0]}": "'store' writes a read-only tensor",
    "store %Y[%n < %n], %x, %ring {axes = [0]}": "'store' has the wrong kind of handle",
    "copy %X[%n < %n], %view, %ring {axes = [0]}": "'copy' has the wrong kind of handle",
    "advance %ring": "'advance' has the wrong kind of handle",
    "if %yes {\n%a = neg %n : i32\n}\n%b = neg %a : i32": "'neg' uses a value outside the region that defines it",
    "%a = if %yes : i32 {\nyield %n\n}": "'if' must yield its results' types",
    "grid {\ngrid {\n}\n}": "'grid' cannot be nested",
    "for %n {parallel} (%i: i32) {\nyield %yes\n}": "'for' is parallel outside a grid",
    "for %n (%i: i32, %T: tensor f32[_]) {\n%a = load %T[%i < %n] {axes = [-1]} : f32\nyield %yes\n}": (
        "'for' has a region whose arguments are not data"
    ),
    "grid (%v: view f32[4, 4]) {\nscale %v, %x\n}": "'grid' has a region whose arguments are not data",
    "yield %n": "a kernel's body takes and yields nothing",
}


def test_the_kernel_around_the_faults_is_sound(folder):
    (folder / "k.ir").write_text(KERNEL.format("%a = neg %x : f32[4] #0"))
    assert "%8 = neg %4 : f32[4] #0" in heddle("k.ir", "--emit=ir").stdout


@pytest.mark.parametrize("ops", FAULTS)
def test_a_fault_is_named(folder, ops):
    (folder / "k.ir").write_text(KERNEL.format(ops))
    assert f"error: {FAULTS[ops]}\n" in heddle("k.ir", "--emit=ir", status=1).stderr
