"""Kernels as PyTorch's ops: autograd, torch.compile and torch.export."""

import io

import pytest
import torch
from torch.autograd import forward_ad

pytestmark = pytest.mark.usefixtures("on_device")
NO_GRADIENT = "the kernel scale has no gradient"


@pytest.fixture
def wave(kernels):
    def backward(inputs, outputs, gradients):
        return *kernels.wave_backward(*inputs, *gradients), None

    return kernels.wave.with_backward(backward)


def doubles():
    return [torch.randn(7, dtype=torch.float64, requires_grad=True) for _ in range(2)]


def test_opcheck(kernels):
    torch.library.opcheck(kernels.scale.op, (torch.randn(4, 12)[:, 2:8], 1.5, torch.zeros(4, 6)))
    torch.library.opcheck(kernels.accumulate.op, (torch.ones(5), torch.randn(5)))
    makes_outputs = getattr(torch.ops.heddle, f"{kernels.spread.op.name().removeprefix('heddle::')}_reversed_evens")
    torch.library.opcheck(makes_outputs.default, (torch.arange(9, dtype=torch.int32),))


def test_meta_tensors_give_shapes(kernels):
    backwards, evens = kernels.spread(torch.empty(6, dtype=torch.int32, device="meta"))
    assert (backwards.shape, evens.shape, evens.device.type) == ((6,), (13,), "meta")


def test_one_graph_serves_all_sizes_and_keeps_its_writes(kernels):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    def step(X, total, band):
        kernels.scale(X, 3.0, band[:, 1:-1])
        kernels.accumulate(total, kernels.scale(X + 1, 2.0).sum(0))
        return kernels.spread(total.int())[1] + 1

    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend=backend)
    for m, n in (3, 5), (9, 70):
        X = torch.randint(9, (m, n)).float()
        got, wanted = ((torch.ones(n), torch.ones(m, n + 2)) for _ in range(2))
        torch.testing.assert_close((compiled(X, *got), *got), (step(X, *wanted), *wanted))
    assert len(graphs) == 1


def test_inductor(kernels):
    def chain(X, Y):
        kernels.scale(kernels.scale(X, 2.0), 3.0, Y)
        return kernels.scale(Y, -1.0)

    X, Y = torch.randn(4, 8), torch.zeros(4, 8)
    assert torch.equal(torch.compile(chain, fullgraph=True)(X, Y), -6 * X) and torch.equal(Y, 6 * X)


@pytest.mark.parametrize("strict", [False, True])
def test_export(kernels, strict):
    class Model(torch.nn.Module):
        def forward(self, X):
            Y = torch.empty_like(X)
            kernels.scale(kernels.scale(X, 2.0) + 1, 4.0, Y)
            return Y

    rows = {"X": {0: torch.export.Dim("rows")}}
    program = torch.export.export(Model(), (torch.randn(4, 8),), dynamic_shapes=rows, strict=strict)
    torch.export.save(program.run_decompositions({}), saved := io.BytesIO())
    X = torch.randn(11, 8)
    assert torch.equal(torch.export.load(saved).module()(X), (2 * X + 1) * 4)


def test_gradcheck(wave):
    assert torch.autograd.gradcheck(lambda X, W: wave(X, W, 0.25), doubles())


def test_a_backward_is_compiled_too(wave):
    inputs = doubles()
    compiled = torch.compile(lambda X, W: wave(X, W, shift=0.25).sum(), fullgraph=True, backend="aot_eager")
    wanted = torch.autograd.grad((torch.sin(inputs[0] + 0.25) * inputs[1]).sum(), inputs)
    torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), wanted)


def test_a_differentiable_kernel_leaves_an_inout_tensor_alone(kernels):
    add = kernels.accumulate.with_backward(lambda inputs, outputs, gradients: 2 * gradients)
    a, b = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    (total := add(a, b)).backward(torch.arange(3.0))
    assert a.tolist() == [1, 1, 1] and total.tolist() == [2, 2, 2] and a.grad.tolist() == b.grad.tolist() == [0, 1, 2]


def test_a_backward_must_answer_for_each_input(kernels):
    with pytest.raises(RuntimeError, match="gave 1 gradients for 3 inputs"):
        kernels.wave.with_backward(lambda inputs, outputs, gradients: gradients)(*doubles(), 0).sum().backward()


@pytest.mark.parametrize("how", ["made", "written", "view", "op", "compiled"])
def test_a_missing_gradient_is_never_silently_cut(kernels, how):
    X, Y = torch.ones(2, 8, requires_grad=True), torch.zeros(2, 8)
    if how == "made":
        Y = kernels.scale(X, 2)
    elif how == "compiled":
        Y = torch.compile(lambda X: kernels.scale(X, 2.0), fullgraph=True, backend="aot_eager")(X)
    elif how == "view":
        kernels.scale(X[:1], 2, Y[:1])
    else:
        (kernels.scale.op if how == "op" else kernels.scale)(X, 2, Y)
    assert (Y[0] == 2).all()
    with pytest.raises(RuntimeError, match=NO_GRADIENT):
        (Y + X).sum().backward()


def test_nor_is_one_of_another_kind(kernels, wave):
    X, W = doubles()
    (dX,) = torch.autograd.grad(wave(X, W, 0).sum(), X, create_graph=True)
    with pytest.raises(RuntimeError, match="the kernel wave_backward has no gradient"):
        (dX + X).sum().backward()
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match=NO_GRADIENT):
        kernels.scale(forward_ad.make_dual(torch.ones(1, 2), torch.ones(1, 2)), 2)
    for Y in None, torch.zeros(1, 2):
        with pytest.raises(RuntimeError, match="by is a scalar, and can have no gradient"):
            kernels.scale(torch.ones(1, 2), torch.tensor(2.0, requires_grad=True), Y)


def test_autograd_sees_writes(kernels):
    weight, saved = torch.ones(2, 8, requires_grad=True), torch.ones(2, 8)
    loss = (weight * saved).sum()
    kernels.scale(torch.ones(1, 8), 3, saved[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        kernels.scale(saved, 5, weight)
    assert (weight == 1).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_with_no_gradients_a_parameter_is_a_plain_tensor(kernels, mode):
    weight = torch.nn.Parameter(torch.ones(2, 8))
    with mode():
        kernels.scale(weight, 3, Y := torch.zeros(2, 8))
        kernels.scale(Y, 2, weight)
    assert (weight == 6).all() and not Y.requires_grad
