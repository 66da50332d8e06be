"""Ordinary LLVM IR means on the emulator what it means when LLVM compiles it for the host.

AMD's side reads the IR itself, and NVIDIA's the PTX that LLVM makes of it.
"""

import ctypes
import re
from itertools import product

import cuda
import hip
import numpy as np
import pytest

LANES = 256
INTEGER_OPS = ["add", "sub", "mul", "and", "or", "xor"]
PREDICATES = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"]
FLOAT_PREDICATES = ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno"]
FLOATS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


def bits_of(kind):
    count, element = re.fullmatch(r"(?:<(\d+) x )?(\w+)>?", kind).groups()
    return int(count or 1) * (FLOATS.get(element) or int(element[1:]))


def snippets():
    """(operand type, result type, code that makes %r from %a, %b and %c)"""
    for t in ["i1", "i4", "i8", "i16", "i24", "i32", "i33", "i64", "i128", "<4 x i8>", "<3 x i16>", "<2 x i64>"]:
        flags = re.sub(r"i\d+", "i1", t)
        width = int(re.search(r"i(\d+)", t)[1])
        number = (lambda n, w=width: f"splat (i{w} {n})") if "<" in t else str
        yield from ((t, t, f"%r = {op} {t} %a, %b") for op in INTEGER_OPS)
        yield from ((t, flags, f"%r = icmp {how} {t} %a, %b") for how in PREDICATES)
        yield t, t, f"%p = icmp slt {t} %a, %b\n%r = select {flags} %p, {t} %b, {t} %c"
        if width == 1:
            continue
        for op in ["shl", "lshr", "ashr"]:
            yield t, t, f"%n = and {t} %b, {number(2 ** (width.bit_length() - 1) - 1)}\n%r = {op} {t} %a, %n"
            yield t, t, f"%r = {op} {t} %a, {number(width // 2)}"
        for op in ["udiv", "sdiv", "urem", "srem"]:
            yield t, t, f"%m = and {t} %b, {number(-3)}\n%n = or {t} %m, {number(1)}\n%r = {op} {t} %a, %n"
        for name in ["smin", "smax", "umin", "umax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat", "scmp", "ucmp"]:
            yield t, t, f"%r = call {t} @llvm.{name}({t} %a, {t} %b)"
        yield from ((t, t, f"%r = call {t} @llvm.{name}({t} %a, {t} %b, {t} %c)") for name in ["fshl", "fshr"])
        yield from ((t, t, f"%r = call {t} @llvm.{name}({t} %a, i1 false)") for name in ["abs", "ctlz", "cttz"])
        yield from (
            (t, t, f"%r = call {t} @llvm.{name}({t} %a)")
            for name in ["ctpop", "bitreverse"] + ["bswap"] * (width % 16 == 0)
        )
        for name in ["uadd", "sadd", "usub", "ssub", "umul", "smul"]:
            pair = f"{{{t}, {flags}}}"
            yield (
                t,
                flags,
                f"%p = call {pair} @llvm.{name}.with.overflow({t} %a, {t} %b)\n%r = extractvalue {pair} %p, 1",
            )
    for narrow, wide in product([1, 4, 8, 16, 24, 32, 33, 64, 128], repeat=2):
        if narrow < wide:
            yield from ((f"i{narrow}", f"i{wide}", f"%r = {op} i{narrow} %a to i{wide}") for op in ["zext", "sext"])
            yield f"i{wide}", f"i{narrow}", f"%r = trunc i{wide} %a to i{narrow}"
    yield "i128", "i128", "%r = add i128 %a, -123456789012345678901234567890"

    for t in FLOATS:
        yield from ((t, t, f"%r = {op} {t} %a, %b") for op in ["fadd", "fsub", "fmul", "fdiv", "frem"])
        yield from ((t, "i1", f"%r = fcmp {how} {t} %a, %b") for how in FLOAT_PREDICATES)
        yield t, t, f"%r = fneg {t} %a"
        for name in ["fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round", "roundeven"]:
            yield t, t, f"%r = call {t} @llvm.{name}({t} %a)"
        yield from (
            (t, t, f"%r = call {t} @llvm.{name}({t} %a, {t} %b)") for name in ["copysign", "minimum", "maximum"]
        )
        yield from (
            (t, "i1", f"%r = call i1 @llvm.is.fpclass({t} %a, i32 {mask})") for mask in [3, 0x204, 0x90, 0x28, 0x140]
        )
        for i, sign in product(["i8", "i32", "i64"], "su"):
            yield t, i, f"%r = call {i} @llvm.fpto{sign}i.sat({t} %a)"
            if t != "bfloat" or i == "i8":  # The host would round twice.
                yield i, t, f"%r = {sign}itofp {i} %a to {t}"
    for t in ["float", "double"]:
        yield t, t, f"%r = call {t} @llvm.fma({t} %a, {t} %b, {t} %c)"
        yield t, t, f"%r = call {t} @llvm.ldexp({t} %a, i32 -130)"
    for narrow, wide in [("half", "float"), ("bfloat", "float"), ("float", "double"), ("<2 x half>", "<2 x float>")]:
        yield narrow, wide, f"%r = fpext {narrow} %a to {wide}"
        yield wide, narrow, f"%r = fptrunc {wide} %a to {narrow}"

    v = "<8 x i16>"
    yield v, "<3 x i16>", f"%r = shufflevector {v} %a, {v} %b, <3 x i32> <i32 9, i32 2, i32 7>"
    index = f"%w = extractelement {v} %b, i32 3\n%n = and i16 %w, 7\n"
    yield v, "i16", f"{index}%r = extractelement {v} %a, i16 %n"
    yield v, v, f"{index}%r = insertelement {v} %a, i16 %w, i16 %n"
    yield from (
        (v, "i16", f"%r = call i16 @llvm.vector.reduce.{name}({v} %a)")
        for name in ["add", "mul", "and", "or", "xor", "smin", "umax"]
    )
    yield "<16 x i1>", "<4 x i4>", "%r = bitcast <16 x i1> %a to <4 x i4>"
    yield "<4 x i24>", "<2 x i48>", "%n = add <4 x i24> %a, %b\n%r = bitcast <4 x i24> %n to <2 x i48>"


def cast(name, source, kind, into):
    """Casts between an i128's low bits and a value of `kind`."""
    bits = f"i{bits_of(kind)}"
    if into:
        return (
            f"{name}.n = {'bitcast' if bits == 'i128' else 'trunc'} i128 {source} to {bits}\n"
            f"{name} = bitcast {bits} {name}.n to {kind}\n"
        )
    if "float" in kind or kind in FLOATS or "half" in kind:  # All NaNs count as one.
        flags = re.sub(r"[a-z]{4,}", "i1", kind)
        text = (
            f"%nan = fcmp uno {kind} {source}, {source}\n"
            f"%tidy = select {flags} %nan, {kind} zeroinitializer, {kind} {source}\n"
        )
        return text + f"%tidy.n = bitcast {kind} %tidy to {bits}\n" + cast(name, "%tidy.n", bits, into)
    return (
        f"{name}.n = bitcast {kind} {source} to {bits}\n"
        f"{name} = {'bitcast' if bits == 'i128' else 'zext'} {bits} {name}.n to i128\n"
    )


def functions(cases):
    """@all runs every snippet on lane %t's operands."""
    text, calls = "", ""
    for index, (operand, result, code) in enumerate(cases):
        casts = "".join(cast(f"%{name}", f"%{name}.in", operand, True) for name in "abc")
        text += (
            f"define i128 @f{index}(i128 %a.in, i128 %b.in, i128 %c.in) {{\n{casts}{code}\n"
            f"{cast('%out', '%r', result, False)}ret i128 %out\n}}\n"
        )
        calls += f"%r{index} = call i128 @f{index}(i128 %a, i128 %b, i128 %c)\n"
        calls += (
            f"%p{index} = getelementptr [{LANES} x i128], ptr %y, i32 {index}, i32 %t\n"
            f"store i128 %r{index}, ptr %p{index}, align 8\n"
        )
    loads = "".join(
        f"%{name}.p = getelementptr [{LANES} x i128], ptr %x, i32 {row}, i32 %t\n"
        f"%{name} = load i128, ptr %{name}.p, align 8\n"
        for row, name in enumerate("abc")
    )
    return f"{text}define void @all(ptr %x, ptr %y, i32 %t) {{\n{loads}{calls}ret void\n}}\n"


def operands():
    """Random bits, with the edge values of every width and format among them."""
    rng = np.random.default_rng(1)
    x = rng.integers(0, 2**64, (3, LANES, 2), np.uint64)
    edges = [
        0,
        1,
        2**64 - 1,
        *(2**n - less for n in [7, 15, 31, 63] for less in [0, 1]),
        0x7C00,
        0x7F80,
        0x7F800000,
        0x7FF << 52,
    ]
    x[:2, : len(edges) ** 2, 0] = np.array(list(product(edges, repeat=2)), np.uint64).T
    x[:2, : len(edges), 1] = 0
    return x


def on_host(folder, source, x, y, *flags):
    hip.llvm_tool("clang", "-w", "-shared", "-fPIC", *flags, "-", "-o", folder / "host.so", "-lm", text=source)
    entry, y = ctypes.CDLL(str(folder / "host.so")).all, y.copy()
    for lane in range(LANES):
        entry(ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data), lane)
    return y


AMD_BODY = """
  %flat.x = addrspacecast ptr addrspace(1) %x to ptr
  %flat.y = addrspacecast ptr addrspace(1) %y to ptr
  call void @all(ptr %flat.x, ptr %flat.y, i32 %t)
"""
NVIDIA_KERNEL = """
define ptx_kernel void @k(ptr %x, ptr %y) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  call void @all(ptr %x, ptr %y, i32 %t)
  ret void
}
"""


def on_emulator(folder, target, source, x, y):
    if target.startswith("gfx"):
        return hip.run(hip.kernel(AMD_BODY, source), x, y, threads=LANES)
    flags = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={target}", "-mattr=+ptx87", "-O1"]
    hip.llvm_tool("llc", *flags, "-o", "k.ptx", text=source + NVIDIA_KERNEL)
    return cuda.run((folder / "k.ptx").read_text(), x, y, threads=LANES)


def is_exact_in_ptx(case):
    """LLVM makes a remainder from a rounded quotient, and has no instruction to scale by a power of two."""
    return not re.search("frem|ldexp", case[2])


@pytest.mark.parametrize("target", ["gfx942", "sm_80", "sm_100a"])
def test_each_operation_agrees_with_the_host(monkeypatch, folder, target):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", target)
    cases, x = [case for case in snippets() if target == "gfx942" or is_exact_in_ptx(case)], operands()
    source, y = functions(cases), np.zeros((len(cases), LANES, 2), np.uint64)
    want = on_host(folder, source + BFLOAT_ROUNDING, x, y, "-x", "ir")
    got = on_emulator(folder, target, source, x, y)
    assert [case[2] for case, a, b in zip(cases, got, want, strict=True) if (a != b).any()] == []


# The host's runtime library may lack this.
BFLOAT_ROUNDING = """
define hidden bfloat @__truncsfbf2(float %f) {
  %bits = bitcast float %f to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %nan = fcmp uno float %f, %f
  %wide = select i1 %nan, i32 32704, i32 %rounded
  %narrow = trunc i32 %wide to i16
  %r = bitcast i16 %narrow to bfloat
  ret bfloat %r
}
"""

PROGRAM = """
typedef struct { char tag; short parts[3]; double weight; } Item;
static const Item items[3] = {{1, {2, 3, 4}, 0.5}, {5, {6, 7, 8}, 1.5}, {9, {1, 2, 3}, 2.5}};
static const Item *const backwards[3] = {items + 2, items + 1, items};

__attribute__((noinline)) static unsigned steps(unsigned n) {
    unsigned count = 0;
    for (; n > 1; count++) {
        if (count == 90) return 1000;
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    return count;
}

void all(const unsigned *x, unsigned *y, int t) {
    unsigned seed = x[t], table[12] = {0}, a = 1, b = 2, c = 3;
    for (unsigned i = 0; i < seed % 23; i++) {
        unsigned old = a;
        a = b, b = c, c = old;
        switch (seed >> i & 7) {
        case 0: continue;
        case 1: table[i % 12] += a; break;
        case 2: table[a] ^= steps(seed % 200);
        case 5: b = b % 3 + 1; break;
        case 7: if (i > 9) goto done;
        default: for (unsigned j = 0; j < b; j++) table[j + c] += i;
        }
    }
done:;
    Item item = *backwards[seed % 3];
    item.parts[a - 1] += (short)table[seed % 12];
    y[t] = (unsigned)(item.weight * item.parts[b - 1]) + 100 * a + 1000 * table[c] + (unsigned)item.tag;
}

#ifdef __AMDGPU__
__attribute__((amdgpu_kernel)) void k(const unsigned *x, unsigned *y) {
    all(x, y, __builtin_amdgcn_workitem_id_x());
}
#elif defined __NVPTX__
__attribute__((nvptx_kernel)) void k(const unsigned *x, unsigned *y) {
    all(x, y, __nvvm_read_ptx_sreg_tid_x());
}
#endif
"""


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O3"])
@pytest.mark.parametrize(
    ("driver", "flags"),
    [
        pytest.param(hip, "--target=amdgcn-amd-amdhsa -mcpu=gfx942 -emit-llvm -g", id="amd"),
        pytest.param(cuda, "--target=nvptx64-nvidia-cuda -march=sm_80 -gline-directives-only", id="nvidia"),
    ],
)
def test_diverging_loops_calls_and_private_memory(folder, driver, flags, level):
    x, y = np.random.default_rng(2).integers(0, 2**32, LANES, np.uint32), np.zeros(LANES, np.uint32)
    hip.llvm_tool("clang", *flags.split(), level, "-w", "-nogpulib", "-S", "-x", "c", "-", "-o", "k", text=PROGRAM)
    got = driver.run((folder / "k").read_text(), x, y, threads=LANES)
    assert (got == on_host(folder, PROGRAM, x, y, "-x", "c")).all()
