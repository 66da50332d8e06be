"""AMD's own instructions, against the formulas of the CDNA manuals."""

import re

import hip
import ml_dtypes
import numpy as np
import pytest

from emu.library import fault, refused

LANE = np.arange(64)


def result_of(code, x=None):
    """`code` makes %r from %a, which is 100 more than the lane unless `x` gives it."""
    body = f"%a = load i32, ptr addrspace(1) %xt\n{code}\nstore i32 %r, ptr addrspace(1) %yt"
    return hip.run(hip.kernel(body), np.int32(LANE + 100) if x is None else x)


def dpp(control, rows=15, banks=15, bound="false"):
    return f"%r = call i32 @llvm.amdgcn.update.dpp(i32 -1, i32 %a, i32 {control}, i32 {rows}, i32 {banks}, i1 {bound})"


def swap(width, which):
    return f"""%p = call {{i32, i32}} @llvm.amdgcn.permlane{width}.swap(i32 %a, i32 %t, i1 false, i1 false)
               %r = extractvalue {{i32, i32}} %p, {which}"""


def from_lanes(lanes, where=True, otherwise=-1):
    return np.where(where, lanes + 100, otherwise)


ROTATED = "%n = mul i32 %t, 4\n%to = add i32 %n, 20\n"
EXCHANGES = {
    "quad_perm": (dpp(0b00011011), from_lanes(LANE ^ 3)),
    "row_shl": (dpp(0x103), from_lanes(LANE + 3, LANE % 16 < 13)),
    "row_shr": (dpp(0x112, bound="true"), from_lanes(LANE - 2, LANE % 16 >= 2, 0)),
    "row_ror": (dpp(0x121), from_lanes(LANE // 16 * 16 + (LANE - 1) % 16)),
    "wave_shr": (dpp(0x138), from_lanes(LANE - 1, LANE > 0)),
    "wave_rol": (dpp(0x134), from_lanes((LANE + 1) % 64)),
    "row_mirror": (dpp(0x140, banks=5), from_lanes(LANE ^ 15, LANE % 8 < 4)),
    "row_half_mirror": (dpp(0x141), from_lanes(LANE ^ 7)),
    "row_bcast15": (dpp(0x142, rows=10), from_lanes(LANE // 16 * 16 - 1, LANE // 16 % 2 == 1)),
    "row_bcast31": (dpp(0x143, rows=12), from_lanes(31, LANE >= 32)),
    "row_newbcast": (dpp(0x155), from_lanes(LANE // 16 * 16 + 5)),
    "swizzle_bits": ("%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %a, i32 16446)", from_lanes((LANE | 1) ^ 16)),
    "swizzle_quad": ("%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %a, i32 32945)", from_lanes(LANE ^ 1)),
    "swizzle_rotate": (
        "%r = call i32 @llvm.amdgcn.ds.swizzle(i32 %a, i32 49184)",
        from_lanes(LANE // 32 * 32 + (LANE + 1) % 32),
    ),
    "bpermute": (ROTATED + "%r = call i32 @llvm.amdgcn.ds.bpermute(i32 %to, i32 %a)", from_lanes((LANE + 5) % 64)),
    "permute": (ROTATED + "%r = call i32 @llvm.amdgcn.ds.permute(i32 %to, i32 %a)", from_lanes((LANE - 5) % 64)),
    "permlane16": (swap(16, 0), from_lanes(LANE, LANE & 16 == 0, LANE - 16)),
    "permlane32": (swap(32, 1), from_lanes(LANE + 32, LANE < 32, LANE)),
    "readlane": ("%r = call i32 @llvm.amdgcn.readlane(i32 %a, i32 40)", 140),
    "writelane": ("%r = call i32 @llvm.amdgcn.writelane(i32 -1, i32 7, i32 %a)", from_lanes(LANE, LANE != 7)),
    "perm": ("%r = call i32 @llvm.amdgcn.perm(i32 %a, i32 32768, i32 201851905)", 0x00FF0080 | (LANE + 100) << 8),
    "ballot_and_mbcnt": (
        """%odd = trunc i32 %t to i1
           %votes = call i64 @llvm.amdgcn.ballot(i1 %odd)
           %halves = bitcast i64 %votes to <2 x i32>
           %low = extractelement <2 x i32> %halves, i32 0
           %high = extractelement <2 x i32> %halves, i32 1
           %part = call i32 @llvm.amdgcn.mbcnt.lo(i32 %low, i32 0)
           %r = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 %part)""",
        LANE // 2,
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_lanes_exchange(monkeypatch, name):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "gfx950")
    code, want = EXCHANGES[name]
    assert (result_of(code) == want).all()


def test_idle_lanes_give_nothing_and_come_back():
    code = """%late = icmp uge i32 %t, 10
              br i1 %late, label %some, label %all
            all:
              %got = phi i32 [0, %entry], [%sum, %some]
              %first = call i32 @llvm.amdgcn.readfirstlane(i32 %t)
              %r = add i32 %got, %first
              br label %end
            some:
              %head = call i32 @llvm.amdgcn.readfirstlane(i32 %a)
              %idle = call i32 @llvm.amdgcn.ds.bpermute(i32 0, i32 %a)
              %sum = add i32 %head, %idle
              br label %all
            end:"""
    assert (result_of(code) == np.where(LANE >= 10, 110, 0)).all()


@pytest.mark.parametrize(("bits", "kind"), [(16, np.uint16), (8, np.uint8)])
def test_transposing_reads(monkeypatch, bits, kind):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "gfx950")
    count, vector = 64 // bits, "<4 x i16>" if bits == 16 else "<2 x i32>"
    body = f"""%from = getelementptr i64, ptr addrspace(1) %x, i32 %t
               %own = getelementptr i64, ptr addrspace(3) @lds, i32 %t
               %to = getelementptr i64, ptr addrspace(1) %y, i32 %t
               %v = load i64, ptr addrspace(1) %from
               store i64 %v, ptr addrspace(3) %own
               %r = call {vector} @llvm.amdgcn.ds.read.tr{bits}.b64(ptr addrspace(3) %own)
               store {vector} %r, ptr addrspace(1) %to"""
    x = np.random.default_rng(0).integers(0, 2**bits, (4, count, 16), kind)
    assert (hip.run(hip.kernel(body), x, np.zeros((4, 16, count), kind)) == x.swapaxes(1, 2)).all()


# ---- Products

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
E4M3_FNUZ, E5M2_FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
BF16 = ml_dtypes.bfloat16
RESULTS = {"f32": (np.float32, "float"), "i32": (np.int32, "i32"), "f64": (np.float64, "double")}
# The GPU, the name, the blocks, the operands' type in IR, and the elements of A and of B.
PRODUCTS = [
    ("gfx90a", "f32.32x32x1f32", 2, "float", np.float32, np.float32),
    ("gfx90a", "f32.16x16x4f16", 4, "<4 x half>", np.float16, np.float16),
    ("gfx90a", "f32.4x4x4bf16.1k", 16, "<4 x i16>", BF16, BF16),
    ("gfx90a", "f32.16x16x8bf16", 1, "<2 x i16>", BF16, BF16),
    ("gfx90a", "i32.32x32x8i8", 1, "i32", np.int8, np.int8),
    ("gfx90a", "f64.16x16x4f64", 1, "double", np.float64, np.float64),
    ("gfx942", "f32.32x32x4.xf32", 1, "<2 x float>", np.float32, np.float32),
    ("gfx942", "f32.16x16x32.fp8.bf8", 1, "i64", E4M3_FNUZ, E5M2_FNUZ),
    ("gfx950", "f32.32x32x16.bf8.fp8", 1, "i64", E5M2, E4M3),
    ("gfx950", "f32.16x16x32.bf16", 1, "<8 x bfloat>", BF16, BF16),
    ("gfx950", "i32.16x16x64.i8", 1, "<4 x i32>", np.int8, np.int8),
]


def product_kernel(name, operand, items):
    element = RESULTS[name[:3]][1]
    result = f"<{items} x {element}>" if items > 1 else element
    return hip.kernel(f"""
      %pa = getelementptr [64 x {operand}], ptr addrspace(1) %x, i32 0, i32 %t
      %pb = getelementptr [64 x {operand}], ptr addrspace(1) %x, i32 1, i32 %t
      %pc = getelementptr {result}, ptr addrspace(1) %y, i32 %t
      %a = load {operand}, ptr addrspace(1) %pa
      %b = load {operand}, ptr addrspace(1) %pb
      %c = load {result}, ptr addrspace(1) %pc
      %d = call {result} @llvm.amdgcn.mfma.{name}({operand} %a, {operand} %b, {result} %c, i32 0, i32 0, i32 0)
      store {result} %d, ptr addrspace(1) %pc""")


def input_layout(matrices):
    """[CDNA4 7.1.4.1], for matrices[block, row or column, k]."""
    blocks, n, k = matrices.shape
    run = k * n * blocks // 64
    registers = np.zeros((64, run), matrices.dtype)
    b, i, x = np.indices(matrices.shape)
    registers[i + n * (b + blocks * (x // run)), x % run] = matrices
    return registers.view(np.uint8)


def output_layout(matrices):
    """[CDNA4 7.1.4.2]"""
    blocks, n, _ = matrices.shape
    height = 1 if matrices.dtype == np.float64 else 4
    blocks_each = -(-64 * height // (n * n))
    rows_each = 64 // blocks_each // n
    groups = n // (height * rows_each)
    registers = np.zeros((64, matrices.size // 64), matrices.dtype)
    b, i, j = np.indices(matrices.shape)
    lane = j + n * (i // height % rows_each + rows_each * (b % blocks_each))
    registers[lane, i % height + height * (i // (height * rows_each) + groups * (b // blocks_each))] = matrices
    return registers


@pytest.mark.parametrize("form", PRODUCTS, ids=lambda form: form[1])
def test_products(monkeypatch, form):
    gpu, name, blocks, operand, *elements = form
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    n, k = map(int, re.search(r"x(\d+)x(\d+)", name).groups())
    rng, result = np.random.default_rng(0), RESULTS[name[:3]][0]
    (a, b), c = rng.integers(-7, 8, (2, blocks, n, k)), rng.integers(-99, 99, (blocks, n, n))
    x = np.stack([input_layout(side.astype(kind)) for side, kind in zip([a, b], elements, strict=True)])
    y = output_layout(c.astype(result))
    got = hip.run(product_kernel(name, operand, y.shape[1]), x, y)
    assert (got == output_layout((c + a @ b.swapaxes(1, 2)).astype(result))).all()


@pytest.mark.parametrize(("gpu", "want"), [("gfx90a", 0), ("gfx942", 2**-16)])
def test_only_gfx90a_flushes_a_products_operands(monkeypatch, gpu, want):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    x = np.float16([2**-20, 1]).repeat(256)
    assert (hip.run(product_kernel("f32.16x16x16f16", "<4 x half>", 4), x, np.zeros(256, np.float32)) == want).all()


@pytest.mark.parametrize(
    ("gpu", "name", "operand"),
    [
        ("gfx950", "f32.16x16x8.xf32", "<2 x float>"),
        ("gfx942", "f32.16x16x32.f16", "<8 x half>"),
        ("gfx942", "i32.16x16x16i8", "i32"),
        ("gfx90a", "f32.16x16x32.fp8.fp8", "i64"),
    ],
)
def test_another_generations_product_is_refused(monkeypatch, capfd, gpu, name, operand):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    refused("InvalidImage", hip.function, product_kernel(name, operand, 4))
    assert f"{name}: {gpu} has no such instruction" in capfd.readouterr().err


def test_a_product_needs_the_whole_wave(capfd):
    text = product_kernel("f32.16x16x4f32", "float", 4)
    assert "all 64 lanes" in fault(capfd, hip.run, text, y=np.zeros(256, np.float32), threads=48)


# ---- 8-bit floats


@pytest.mark.parametrize("clamps", [False, True])
@pytest.mark.parametrize(
    ("gpu", "name", "kind"),
    [("gfx942", "fp8", E4M3_FNUZ), ("gfx942", "bf8", E5M2_FNUZ), ("gfx950", "fp8", E4M3), ("gfx950", "bf8", E5M2)],
)
def test_casts_saturate_only_on_request(monkeypatch, gpu, name, kind, clamps):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    code = f"""call void @llvm.amdgcn.s.setreg(i32 1473, i32 {int(clamps)})
               %f = bitcast i32 %a to float
               %pair = call i32 @llvm.amdgcn.cvt.pk.{name}.f32(float 0.0, float %f, i32 poison, i1 true)
               %back = call float @llvm.amdgcn.cvt.f32.{name}(i32 %pair, i32 3)
               %r = bitcast float %back to i32"""
    top = np.float32(ml_dtypes.finfo(kind).max)
    near_top = top + 2 ** np.floor(np.log2(top)) * np.arange(-8, 16) / 32
    x = np.float32([*near_top, *-near_top, np.inf, -np.inf, np.nan, *1.3 ** -np.arange(0.0, 52, 4)])
    want = (np.clip(x, -top, top) if clamps else x).astype(kind).astype(np.float32)
    np.testing.assert_array_equal(result_of(code, x).view(np.float32), want)


def test_masked_accesses_touch_only_their_lanes():
    body = """
      %from = getelementptr i32, ptr addrspace(1) %xt, <2 x i32> <i32 0, i32 64>
      %low = icmp ult i32 %t, 8
      %mask = insertelement <2 x i1> splat (i1 true), i1 %low, i32 1
      %v = call <2 x i32> @llvm.masked.gather(
        <2 x ptr addrspace(1)> align 4 %from, <2 x i1> %mask, <2 x i32> splat (i32 -1))
      %to = getelementptr <2 x i32>, ptr addrspace(1) %y, i32 %t
      call void @llvm.masked.store(<2 x i32> %v, ptr addrspace(1) align 8 %to, <2 x i1> <i1 false, i1 true>)
    """
    got = hip.run(hip.kernel(body), np.arange(72, dtype=np.int32), np.zeros((64, 2), np.int32))
    assert got.tolist() == [[0, 64 + t if t < 8 else -1] for t in range(64)]


@pytest.mark.parametrize(
    ("name", "want"),
    [("exp2", [0, 2**-126, 1]), ("rsq", [np.nan, np.nan, np.inf]), ("sqrt", [np.nan, np.nan, 0])],
)
def test_the_hardwares_own_functions_flush_subnormals(name, want):
    body = (
        f"%a = load float, ptr addrspace(1) %xt\n%r = call float @llvm.amdgcn.{name}(float %a)\n"
        "store float %r, ptr addrspace(1) %yt"
    )
    got = hip.run(hip.kernel(body), np.float32([-130, -126, 1e-40]), np.zeros(3, np.float32), threads=3)
    np.testing.assert_array_equal(got, np.float32(want))
