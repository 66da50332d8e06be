"""Eager calls on PyTorch's tensors: binding, outputs, views, types and refusals."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import heddle

pytestmark = pytest.mark.usefixtures("on_device")
COPY = "const T = f32; kernel copy(X: T[M, D], Y: out T[M, D]) { grid m in tiles(M, 8) { Y[m, :] = X[m, :]; } }"


@pytest.mark.parametrize("place", ["ref", "emu:sm_90a", "emu:gfx942"])
def test_a_product(kernels, monkeypatch, place):
    monkeypatch.setenv("HEDDLE_ON", place)
    for m, n, k in (72, 136, 64), (5, 3, 33), (0, 8, 8), (8, 8, 0):
        A, B = torch.randn(m, k).bfloat16(), torch.randn(k, n).bfloat16()
        torch.testing.assert_close(kernels.gemm(A, B), (A.double() @ B.double()).float(), atol=1e-4, rtol=1e-4)


def test_arguments_go_by_place_or_by_name(kernels):
    X = torch.randn(3, 5)
    for call in (
        lambda Y: kernels.scale(X, 2, Y),
        lambda Y: kernels.scale(X, Y=Y, by=np.float32(2)),
        lambda Y: kernels.scale(X, torch.tensor(2), Y, max_units=1),
    ):
        assert call(Y := torch.zeros(3, 5)) is None and torch.equal(Y, 2 * X)
    assert torch.equal(kernels.scale(by=3, X=X), 3 * X)
    assert copy.deepcopy(kernels.scale) is kernels.scale and repr(kernels.scale) == "scale(X, by, Y)"
    assert torch.equal(pickle.loads(pickle.dumps(kernels)).scale(X, 4), 4 * X)


def test_outputs_that_are_made_are_zero_where_nothing_is_stored(kernels):
    X = torch.arange(1, 151, dtype=torch.int32)
    wanted = torch.zeros(301, dtype=torch.int32)
    wanted[:-1:2] = X
    for _ in range(3):
        torch.full((301,), -1, dtype=torch.int32)  # The allocator may hand this out again.
        backwards, evens = kernels.spread(X)
        assert torch.equal(backwards, X.flip(0)) and torch.equal(evens, wanted)
    assert torch.equal(kernels.spread(X, evens=evens), backwards)


@pytest.mark.parametrize(
    "body",
    [
        "grid i in tiles(N, 8) { if i.start > 0 { Y[i] = X[i]; } }",
        "grid i in tiles(8..N, 8) { Y[i] = X[i]; }",
        "let V = Y.at[8..N]; grid i in tiles(V.shape[0], 8) { V[i] = X[i]; }",
        "let V = Y.at[(0..16) + 8]; grid i in 0..1 { V[:] = X[0..16]; }",
        "grid i in tiles(N - 8, 8) { Y[i + 8] = X[i + 8]; }",
    ],
)
def test_a_store_that_misses_some_elements_is_not_taken_to_cover_them(monkeypatch, body):
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *_, **__: pytest.fail("the output was not zeroed"))
    kernel = heddle.compile(f"kernel k(X: f32[N], Y: out f32[N]) {{ {body} }}").k
    assert kernel(torch.ones(24)).tolist() == [0] * 8 + [1] * 16


def test_an_output_that_is_covered_is_not_zeroed_first(kernels, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "new_zeros", lambda *_, **__: pytest.fail("the output was zeroed"))
    assert kernels.gemm(*torch.ones(2, 8, 8).bfloat16()).eq(8).all()
    assert heddle.compile(COPY, D=3).copy(torch.ones(2, 3)).eq(1).all()


VIEWS = {
    "rows": lambda base: base[2:7],
    "columns": lambda base: base[:, 3:14],
    "every other row": lambda base: base[::2],
    "one column": lambda base: base[:, 5:6],
    "a transposed column": lambda base: base.T[:, 4:5],
    "a transposed row": lambda base: base[:, 1:2].T[:, :1],
    "a layer": lambda base: base.view(4, 3, 40)[:, 1],
    "a reshape": lambda base: base.view(-1)[1:61].view(6, 10),
    "a chunk": lambda base: base.chunk(2, dim=1)[1],
    "nothing": lambda base: base[:0],
}


@pytest.mark.parametrize("place", ["ref", "emu:sm_90a"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_read_and_written_in_place(kernels, monkeypatch, view, place):
    monkeypatch.setenv("HEDDLE_ON", place)
    source, got, wanted = torch.randn(12, 40), torch.ones(12, 40), torch.ones(12, 40)
    kernels.scale(VIEWS[view](source), 2, VIEWS[view](got))
    VIEWS[view](wanted).copy_(2 * VIEWS[view](source))
    assert torch.equal(got, wanted)


def test_views_that_only_an_input_may_be(kernels):
    base = torch.randn(6, 16)
    negated = torch.view_as_complex(base.view(48, 1, 2)).conj().imag
    for X in base[:1].expand(5, 16), base.view(-1).unfold(0, 8, 2), negated, torch.nn.Parameter(base, False):
        assert torch.equal(kernels.scale(X, 2), 2 * X)


def test_bands_of_one_matrix_do_not_overlap(kernels):
    both = torch.ones(4, 16)
    kernels.scale(both[:, :8], 3, both[:, 8:])
    assert both.tolist() == 4 * [8 * [1] + 8 * [3]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k, X: k.scale(X.double(), 1), TypeError, "X must hold f32, not f64"),
        (lambda k, X: k.scale(X.cfloat(), 1), TypeError, "X must hold f32"),
        (lambda k, X: k.scale(X.tolist(), 1), TypeError, "X must be a tensor"),
        (lambda k, X: k.scale(None, 1), TypeError, "X must be a tensor"),
        (lambda k, X: k.scale(X, "1"), TypeError, "by must be a number"),
        (lambda k, X: k.scale(X, X), TypeError, "by must be a number"),
        (lambda k, X: k.scale(X, None), TypeError, "by must be a number"),
        (lambda k, X: k.scale(X), TypeError, "by is missing"),
        (lambda k, X: k.scale(X, 1, X, X), TypeError, "takes 3 arguments"),
        (lambda k, X: k.scale(X, 1, Z=X), TypeError, "no parameter Z"),
        (lambda k, X: k.scale(X, 1, X=X), TypeError, "X is given twice"),
        (lambda k, X: k.scale(X, 1, max_units=-1), ValueError, "max_units"),
        (lambda k, X: k.scale(X, 1, max_units=0.5), TypeError, "max_units"),
        (lambda k, X: k.scale(X[0], 1), ValueError, r"X has the shape \(6,\), but needs 2"),
        (lambda k, X: k.scale(X.T, 1), ValueError, "X has the strides .* contiguous"),
        (lambda k, X: k.scale(X.to_sparse(), 1), ValueError, "X is sparse"),
        (lambda k, X: k.scale(X, 1, X[1:].clone()), ValueError, "M is 4 from X, but 3 from Y"),
        (lambda k, X: k.scale(X, 1, X), ValueError, "Y is written, but overlaps X"),
        (lambda k, X: k.scale(X, 1, X[:1].clone().expand(4, 6)), ValueError, "Y is written, but overlaps itself"),
        (lambda k, X: k.scale(X, 1, X.to("meta")), ValueError, "Y is on meta"),
        (lambda k, X: k.accumulate(X[:, 0], X[0, :4].clone()), ValueError, "total has the strides"),
        (lambda k, X: k.spread(X[0].int(), evens=X[0].int()), ValueError, r"evens .* needs the shape \(13,\)"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(kernels, call, error, message):
    X = torch.ones(4, 6)
    with pytest.raises(error, match=message):
        call(kernels, X)
    assert (X == 1).all()


def test_tensors_of_rank_zero():
    kernel = heddle.compile("kernel k(X: f32[], Y: out f32[]) { grid i in 0..1 { Y[] = X[] + 1; } }").k
    assert torch.equal(kernel(torch.tensor(2.0)), torch.tensor(3.0))


def test_integers_must_fit():
    kernel = heddle.compile("kernel k(a: u64, b: i8, Y: out u64[1]) { grid i in 0..1 { Y[i] = a - u64(b); } }").k
    like = torch.zeros(1, dtype=torch.uint64)
    kernel(2**64 - 1, 5, like)
    assert like.tolist() == [2**64 - 6]
    for a, b, name in (2**64, 0, "a"), (-1, 0, "a"), (0, 128, "b"):
        with pytest.raises(ValueError, match=f"{name} is .* outside the range"):
            kernel(a, b, like)
    with pytest.raises(TypeError, match="b must be a number of type i8, not a float"):
        kernel(0, 1.5, like)


TYPES = "bool int8 int64 uint8 uint16 float16 bfloat16 float64 float8_e4m3fn float8_e5m2"


def test_types_and_widths_are_inferred():
    kernel = heddle.compile(COPY, infer=("T", "D")).copy
    for name, width in zip(TYPES.split(), [16, 24] * 5):
        X = torch.randint(0, 2, (9, width)).to(getattr(torch, name))
        Y = kernel(X)
        assert Y.dtype == X.dtype and torch.equal(Y.view(torch.uint8), X.view(torch.uint8))
    with pytest.raises(TypeError, match="X holds 'complex64', which T cannot be"):
        kernel(torch.zeros(2, 2, dtype=torch.complex64))


def test_constants_may_be_pytorchs_types():
    kernel = heddle.compile(COPY, T=torch.float16, D=4).copy
    assert kernel(torch.ones(2, 4).half()).dtype == torch.float16
    with pytest.raises(ValueError, match="X has the shape|D"):
        kernel(torch.ones(2, 5).half())


def test_threads_share_a_kernel_from_its_first_call(device):
    kernel = heddle.compile(COPY, infer="D").copy
    inputs = [torch.randn(i + 1, 8 + i % 2, device=device) for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(kernel, inputs), inputs))
