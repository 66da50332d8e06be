"""Arrays that are not PyTorch's, and where the host's memory runs."""

import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import heddle
from harness import EMULATOR, ROOT, execute


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_numpy(kernels):
    A, B = (np.arange(12).reshape(shape).astype(ml_dtypes.bfloat16) for shape in ((3, 4), (4, 3)))
    C = kernels.gemm(A, B)
    assert C.dtype == np.float32 and np.array_equal(C, A.astype(np.float32) @ B.astype(np.float32))
    kernels.scale(C[:2, 1:], -1, (wide := np.zeros((2, 4), np.float32))[:, 2:])
    assert np.array_equal(wide[:, 2:], -C[:2, 1:]) and not wide[:, :2].any()
    assert torch.equal(kernels.scale(C, torch.tensor(2.0), mixed := torch.zeros(3, 3)) or mixed, torch.tensor(2 * C))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda Y: np.broadcast_to(Y, Y.shape), ValueError, "Y is read-only"),
        (lambda Y: np.ma.array(Y, mask=True), ValueError, "Y has a mask"),
        (lambda Y: Y[::-1], ValueError, "stride"),
        (lambda Y: Y.astype(">f4"), TypeError, "Y must hold f32"),
        (lambda Y: Y.astype(object), TypeError, "Y must hold f32"),
    ],
)
def test_an_array_that_would_be_misread_is_refused(kernels, change, error, message):
    with pytest.raises(error, match=message):
        kernels.scale(np.ones((2, 3), np.float32), 1, change(np.zeros((2, 3), np.float32)))


def test_one_narrow_float_is_not_taken_for_another():
    kernel = heddle.compile("kernel k(X: f8e4m3[N], Y: out f32[N]) { grid i in 0..N { Y[i] = X[i]; } }").k
    assert kernel(np.array([1.5], ml_dtypes.float8_e4m3fn)).tolist() == [1.5]
    with pytest.raises(TypeError, match="X must hold f8e4m3, not f8e5m2"):
        kernel(np.array([1.5], ml_dtypes.float8_e5m2))


FOUR_BITS = """
kernel narrow(X: f32[M, K], Q: out f4e2m1[M, K]) { grid m in 0..M, k in tiles(K, 64) { Q[m, k] = X[m, k]; } }
kernel widen(Q: strided f4e2m1[M, K], S: f8e8m0[M], X: out f32[M, K]) {
    grid m in 0..M, k in tiles(K, 64) { X[m, k] = f32(Q[m, k]) * f32(S[m]); }
}
"""


@pytest.mark.parametrize("place", ["ref", "emu:sm_100a"])
def test_four_bit_tensors_are_half_as_wide(monkeypatch, on_device, place):
    monkeypatch.setenv("HEDDLE_ON", place)
    kernels = heddle.compile(FOUR_BITS)
    X = torch.tensor([[0.5, 1, 6, -2, 0, 3], [4, -0.5, 1.5, 1, 2, -6]])
    Q, S = kernels.narrow(X), torch.tensor([128, 128], dtype=torch.uint8)
    assert Q.dtype == torch.float4_e2m1fn_x2 and Q.view(torch.uint8)[0].tolist() == [0x21, 0xC7, 0x50]
    assert torch.equal(kernels.widen(Q, S.view(torch.float8_e8m0fnu)), 2 * X)
    assert torch.equal(kernels.widen(Q.view(torch.uint8)[:, 1:], S), 2 * X[:, 2:])
    assert torch.equal(kernels.widen(OnlyDLPack(Q), S), 2 * X)
    assert torch.equal(heddle.compile(FOUR_BITS, infer="K").widen(Q, S), 2 * X)
    assert kernels.narrow(X.to("meta")).shape == (2, 3)
    assert kernels.narrow(X.cpu().numpy()).tolist() == Q.view(torch.uint8).tolist()
    with pytest.raises(ValueError, match="Q|K"):
        kernels.narrow(torch.ones(2, 5))


def test_dlpack(kernels, device):
    X, Y = torch.randn(4, 12, device=device), torch.zeros(4, 6, device=device)
    kernels.scale(OnlyDLPack(X[:, 3:9]), 2, OnlyDLPack(Y))
    assert torch.equal(Y, 2 * X[:, 3:9])


@pytest.mark.parametrize(("gpus", "assembles"), [("sm_90a,sm_86", True), ("sm_80", False), ("gfx942,gfx950", True)])
def test_device_arrays_get_code_for_their_own_gpu_with_or_without_ptxas(folder, request, gpus, assembles):
    """Only that vendor's driver is the emulator, and the other sees no GPU."""
    name = "libamdhip64.so" if gpus.startswith("gfx") else "libcuda.so.1"
    Path(name).symlink_to(EMULATOR / name)
    env = {"LD_LIBRARY_PATH": str(folder), "HEDDLE_EMU_TARGET": gpus, "HEDDLE_CACHE": "cache"}
    env |= {"CUDA_VISIBLE_DEVICES" if gpus.startswith("gfx") else "HIP_VISIBLE_DEVICES": "-1"}
    env["PYTHONPATH"] = f"{os.environ.get('PYTHONPATH', '')}:{ROOT}/test"
    if not assembles:
        request.getfixturevalue("no_ptxas")
    execute(sys.executable, Path(__file__).with_name("driver_scenario.py"), env=env)
    has_binary = [b"\x7fELF" in path.read_bytes() for path in Path("cache").glob("*.code")]
    assert has_binary == [assembles] * len(gpus.split(","))


@pytest.mark.parametrize("place", ["ref", "emu:sm_80", "emu:gfx950"])
def test_a_failed_assertion_is_an_exception_and_the_next_call_works(monkeypatch, place):
    monkeypatch.setenv("HEDDLE_ON", place)
    kernel = heddle.compile('kernel k(X: inout i32[N]) { grid i in 0..N { assert(X[i] > 0, "low"); X[i] += 1; } }').k
    with pytest.raises(RuntimeError, match="low"):
        kernel(np.zeros(2, np.int32))
    kernel(X := np.ones(2, np.int32))
    assert X.tolist() == [2, 2]


def test_heddle_on_picks_the_target(monkeypatch, folder):
    kernel = heddle.compile('kernel k(Y: out i32[1]) { grid i in 0..1 { Y[i] = target.vendor == "amd" ? 1 : 2; } }').k
    monkeypatch.setenv("HEDDLE_EMU_STATS", "dispatches")
    for place, wanted in ("", 2), ("ref:gfx942", 1), ("emu:gfx942", 1), ("emu", 2):
        monkeypatch.setenv("HEDDLE_ON", place)
        assert kernel().tolist() == [wanted]
    assert len((folder / "dispatches").read_text().splitlines()) == 2
    for place, message in ("cloud", "HEDDLE_ON takes"), ("emu:sm_1", "unknown target"):
        monkeypatch.setenv("HEDDLE_ON", place)
        with pytest.raises(ValueError, match=message):
            kernel()
