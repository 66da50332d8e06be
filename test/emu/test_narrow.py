"""Instructions on 4-bit and 6-bit elements, in the forms that no peer uses, against the manuals' formulas."""

import subprocess

import cuda
import hip
import numpy as np
import pytest

from calibrate.problems import ELEMENTS, wide
from calibrate.scaled_cases import FORMATS, packed
from emu.library import fault, refused


def every_code(rng, name, *shape):
    """Random elements of a type of 4 or 6 bits."""
    return rng.integers(0, 16 if name == "e2m1" else 64, shape, np.uint8).view(FORMATS[name])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blackwell(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_120a")


# ---- mma.sync


def warp_product(modifiers, scales=""):
    """A lane has eight words: A's four, B's two, and one of scales for each."""
    return cuda.kernel(
        "mad.wide.u32 %xt, %t, 32, %x; mad.wide.u32 %yt, %t, 16, %y; mov.b32 %v, 0;",
        "ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%xt]; ld.global.v4.b32 {%r4, %r5, %r6, %r7}, [%xt + 16];",
        f"mma.sync.aligned.row.col.{modifiers}",
        f"{{%r8, %r9, %r10, %r11}}, {{%r0, %r1, %r2, %r3}}, {{%r4, %r5}}, {{%v, %v, %v, %v}} {scales};",
        "st.global.v4.b32 [%yt], {%r8, %r9, %r10, %r11};",
    )


def multiplied(text, words):
    got = cuda.run(text, words, np.zeros((8, 4, 2, 2), np.float32), threads=32)
    return got.transpose(2, 0, 1, 3).reshape(16, 8)


@pytest.mark.parametrize("selectors", [(0, 0, 0, 0), (2, 1, 0, 3), (0, 1, 2, 2)])
def test_selectors_pick_the_lanes_and_bytes_of_the_scales(blackwell, rng, selectors):
    a, b = every_code(rng, "e2m1", 16, 64), every_code(rng, "e2m1", 8, 64)
    scales = rng.integers(124, 131, (2, 8, 4, 4), np.uint8)  # by side, quad, lane and byte
    a_words = packed(a).view(np.uint32).reshape(2, 8, 2, 4).transpose(1, 3, 2, 0).reshape(32, 4)
    b_words = packed(b).view(np.uint32).reshape(8, 2, 4).transpose(0, 2, 1).reshape(32, 2)
    words = np.hstack([a_words, b_words, scales.view(np.uint32).reshape(2, 32).T])
    a_byte, a_pair, b_byte, b_lane = selectors
    of_a = np.vstack([scales[0, :, 2 * a_pair + half, a_byte : a_byte + 2] for half in range(2)])
    of_b = scales[1, :, b_lane, b_byte : b_byte + 2]
    left, right = (wide(x) * 2 ** (of - 127.0).repeat(32, 1) for x, of in [(a, of_a), (b, of_b)])
    text = warp_product(
        "m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0",
        ", %r6, {{{}, {}}}, %r7, {{{}, {}}}".format(*selectors),
    )
    subprocess.run(["ptxas", "-arch=sm_120a", "-", "-o", "/dev/null"], input=text, text=True, check=True)
    np.testing.assert_array_equal(multiplied(text, words), left @ right.T)


@pytest.mark.parametrize("selectors", ["{1, 0}", "{0, 2}"])
def test_a_selector_that_the_manual_does_not_define_spoils_the_sums(blackwell, selectors):
    text = warp_product("m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", f", %r6, {selectors}, %r7, {{0, 0}}")
    assert np.isnan(multiplied(text, np.zeros((32, 8), np.uint32))).all()


@pytest.mark.parametrize(("byte", "want"), [(0b001000, 32), (0b000010, np.nan)])
def test_e2m1_lies_in_the_middle_of_its_byte(blackwell, byte, want):
    text = warp_product("m16n8k32.kind::f8f6f4.f32.e2m1.e2m1.f32")
    np.testing.assert_array_equal(multiplied(text, np.full((32, 32), byte, np.uint8)), want)


@pytest.mark.parametrize(
    ("target", "modifiers", "why"),
    [
        ("sm_120a", "m16n8k32.f32.e2m1.e2m1.f32", "need a kind"),
        ("sm_100a", "m16n8k32.kind::f8f6f4.f32.e2m1.e2m1.f32", "needs sm_120a"),
        ("sm_120a", "m16n8k64.kind::mxf4.block_scale.f32.e2m1.e4m3.f32.ue8m0", "does not go with"),
        ("sm_120a", "m16n8k32.kind::mxf8f6f4.block_scale.scale_vec::2X.f32.e4m3.e4m3.f32.ue8m0", "size of the scales"),
        ("sm_120a", "m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue4m3", "no product"),
    ],
)
def test_a_product_that_does_not_exist_is_refused(monkeypatch, capfd, target, modifiers, why):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", target)
    assert why in fault(capfd, cuda.function, warp_product(modifiers))


# ---- TMA's padded types, and ldmatrix

DRIVER_TYPES = {"e2m1": 14, "e2m3": 15}
FORMS = {"e2m1": "b8x16.b4x16_p64", "e2m3": "b8x16.b6x16_p32"}
STORE_BOTH = "mad.wide.u32 %yt, %t, 8, %y; st.global.v2.b32 [%yt], {%r0, %r1};"


def loaded(name, x, use, expected_bytes=None, start=128):
    """Two words of each lane, after a box of 2 rows of 128 has become 16 chunks of shared memory."""
    data = packed(x)
    text = cuda.kernel(
        "@%leader mbarrier.init.shared.b64 [bar], 1; fence.proxy.async; bar.sync 0;",
        f"@%leader mbarrier.arrive.expect_tx.shared.b64 _, [bar], {expected_bytes or data.shape[1]};",
        "@%leader cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes",
        f"[tile], [%map, {{{start}, 0}}], [bar];",
        "poll: mbarrier.try_wait.parity.shared.b64 %p0, [bar], 0; @!%p0 bra poll;",
        "and.b32 %own, %t, 15; mad.lo.u32 %own, %own, 16, %tile;",
        use,
        STORE_BOTH,
    )
    tensor = {"sizes": (256, 2), "strides": (data.shape[1],), "box": (128, 2), "element": DRIVER_TYPES[name]}
    return cuda.run(text, data, np.zeros((8, 4, 2, 4), np.uint8), tensor, threads=32)


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_ldmatrix_widens_what_tma_pads(blackwell, rng, name, transposes):
    x = every_code(rng, name, 2, 256)
    shape = "m16n16.x1.trans" if transposes else "m8n16.x2"
    got = loaded(name, x, f"ldmatrix.sync.aligned.{shape}.shared.{FORMS[name]} {{%r0, %r1}}, [%own];")
    matrix = x[:, 128:].view(np.uint8).reshape(16, 16)
    np.testing.assert_array_equal(got.transpose(2, 0, 1, 3).reshape(16, 16), matrix.T if transposes else matrix)


@pytest.mark.parametrize(
    ("change", "report"),
    [
        ({"use": "ld.shared.v2.b32 {%r0, %r1}, [%own + 8];"}, "uninitialized"),
        ({"expected_bytes": 256}, "deadlock"),
        ({"start": 32}, "multiple of 128"),
    ],
)
@pytest.mark.parametrize("name", FORMS)
def test_planted_fault_of_a_padded_box(blackwell, rng, capfd, name, change, report):
    arguments = {"use": "ld.shared.v2.b32 {%r0, %r1}, [%own];"} | change
    assert report in fault(capfd, loaded, name, every_code(rng, name, 2, 256), **arguments)


@pytest.mark.parametrize(
    "change",
    [{"box": (64, 2)}, {"sizes": (192, 2)}, {"strides": (144,)}, {"swizzle": 2}, {"element": 13, "sizes": (255, 2)}],
)
def test_the_driver_refuses_a_packed_map_that_breaks_a_rule(blackwell, change):
    address = cuda.upload(np.zeros(512, np.uint8)).value
    sound = {"sizes": (256, 2), "strides": (128,), "box": (128, 2), "element": 14}
    cuda.tensor_map(address, **sound)
    refused("INVALID_VALUE", cuda.tensor_map, address, **sound | change)


# ---- gfx950

AMD_NAMES = {"e2m1": "fp4", "e2m3": "fp6", "e3m2": "bf6"}
IR_TYPES = {"fp32": ("f32", "float"), "fp16": ("f16", "half"), "bf16": ("bf16", "bfloat")}


@pytest.fixture
def on_amd(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "gfx950")

    def apply(code, result, like, **operands):
        """`code` makes %r of each lane's operands, which are pairs of a type and an array with a row for each lane."""
        rows = [np.ascontiguousarray(values).view(np.uint8).reshape(64, -1) for _, values in operands.values()]
        starts = np.cumsum([0, *(each.shape[1] for each in rows)])
        lines = [f"%in = getelementptr [{starts[-1]} x i8], ptr addrspace(1) %x, i32 %t"]
        for (name, (kind, _)), start in zip(operands.items(), starts[:-1], strict=True):
            lines.append(f"%at.{name} = getelementptr i8, ptr addrspace(1) %in, i32 {start}")
            lines.append(f"%{name} = load {kind}, ptr addrspace(1) %at.{name}, align 4")
        lines += [code, f"%out = getelementptr [{like[0].nbytes} x i8], ptr addrspace(1) %y, i32 %t"]
        lines.append(f"store {result} %r, ptr addrspace(1) %out, align 4")
        return hip.run(hip.kernel("\n".join(lines)), np.hstack(rows), np.zeros_like(like))

    return apply


@pytest.mark.parametrize("element", IR_TYPES)
@pytest.mark.parametrize("name", AMD_NAMES)
def test_widening_takes_only_the_exponent_of_its_scale(on_amd, rng, name, element):
    suffix, kind = IR_TYPES[element]
    if name == "e2m1":
        x, source, form, last, chosen = every_code(rng, name, 64, 8), "i32", "pk", ", i32 2", slice(4, 6)
    else:
        x, source, form, last, chosen = every_code(rng, name, 64, 32), "<6 x i32>", "pk32", "", slice(32)
    want = (4 * wide(x[:, chosen])).astype(ELEMENTS[element])
    result = f"<{want.shape[1]} x {kind}>"
    code = (
        f"%r = call {result} @llvm.amdgcn.cvt.scalef32.{form}.{suffix}.{AMD_NAMES[name]}({source} %a, float 7.0{last})"
    )
    np.testing.assert_array_equal(on_amd(code, result, want, a=(source, packed(x))), want)


@pytest.mark.parametrize("element", IR_TYPES)
@pytest.mark.parametrize("name", ["e2m3", "e3m2"])
def test_narrowing_to_6_bits_rounds_to_even_and_saturates(on_amd, rng, name, element):
    x = (rng.integers(-128, 129, (64, 32)) / 2.0 ** rng.integers(0, 6, (64, 1))).astype(ELEMENTS[element])
    suffix, kind = IR_TYPES[element]
    if element == "fp32":
        form, operands = "2xpk16", {"a": ("<16 x float>", x[:, ::2]), "b": ("<16 x float>", x[:, 1::2])}
    else:
        form, operands = "pk32", {"a": (f"<32 x {kind}>", x)}
    passed = "".join(f"{kind} %{operand}, " for operand, (kind, _) in operands.items())
    code = f"%r = call <6 x i32> @llvm.amdgcn.cvt.scalef32.{form}.{AMD_NAMES[name]}.{suffix}({passed}float 2.0)"
    want = packed((wide(x) / 2).astype(FORMATS[name]))
    np.testing.assert_array_equal(on_amd(code, "<6 x i32>", want, **operands), want)


def test_a_product_of_6_bits_with_chosen_and_extreme_scales(on_amd, rng):
    a, b = every_code(rng, "e2m3", 16, 128), every_code(rng, "e3m2", 16, 128)
    of_a, of_b = rng.integers(252, 255, (4, 16, 4), np.uint8), rng.integers(0, 3, (4, 16, 4), np.uint8)
    left, right = (wide(x) * 2 ** (of.T - 127.0).repeat(32, 1) for x, of in [(a, of_a[..., 1]), (b, of_b[..., 3])])
    want = np.float32(left @ right.T).reshape(4, 4, 16).transpose(0, 2, 1).reshape(64, 4)
    operands = {name: ("<6 x i32>", packed(x).reshape(16, 4, 24).swapaxes(0, 1)) for name, x in [("a", a), ("b", b)]}
    code = """%r = call <4 x float> @llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4(
        <6 x i32> %a, <6 x i32> %b, <4 x float> zeroinitializer, i32 2, i32 3, i32 1, i32 %sa, i32 3, i32 %sb)"""
    np.testing.assert_array_equal(
        on_amd(code, "<4 x float>", want, **operands, sa=("i32", of_a), sb=("i32", of_b)), want
    )


def test_integers_of_4_bits(on_amd):
    code = """%low = trunc i32 %a to i4
              %negative = icmp slt i4 %low, 0
              %picked = select i1 %negative, i4 %low, i4 3
              %all = bitcast i32 %a to <8 x i4>
              %second = extractelement <8 x i4> %all, i32 1
              %signed = sext i4 %picked to i32
              %unsigned = zext i4 %second to i32
              %r = mul i32 %signed, %unsigned"""
    x = np.arange(64, dtype=np.int32) * 7
    want = np.int32(np.where(x % 16 >= 8, x % 16 - 16, 3) * (x // 16 % 16))
    np.testing.assert_array_equal(on_amd(code, "i32", want, a=("i32", x)), want)
