"""What only a GPU can show: streams, graphs, foreign device arrays, and the `.py` output on PyTorch's tensors."""

import importlib
import os
from pathlib import Path

import pytest
import torch

import heddle
from harness import execute
from harness import heddle as command

pytestmark = [
    pytest.mark.skipif(os.environ.get("TEST_DEVICE") != "cuda", reason="TEST_DEVICE is not cuda"),
    pytest.mark.usefixtures("on_device"),
]
SOURCE = Path(__file__).with_name("kernels.tile")
A_WHILE = 50_000_000  # cycles


class OnlyInterface:
    def __init__(self, tensor):
        self.tensor, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__


@pytest.mark.parametrize("named", [False, True])
def test_a_launch_takes_its_turn_on_the_stream(kernels, named):
    side, X = torch.cuda.Stream(), torch.zeros(4, 64)
    kernels.scale(X, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(A_WHILE)
        X.fill_(1)
        Y = None if named else kernels.scale(X, 2)
    Y = kernels.scale(X, 2, stream=side) if named else Y
    side.synchronize()
    assert (Y == 2).all()


def test_a_graph_may_hold_a_kernels_first_call_and_its_workspace():
    kernels, graph, X = heddle.load(SOURCE), torch.cuda.CUDAGraph(), torch.arange(500, dtype=torch.int32)
    with torch.cuda.graph(graph):
        backwards, evens = kernels.spread(X)
    for _ in range(3):
        X += 7
        graph.replay()
        assert torch.equal(backwards, X.flip(0)) and torch.equal(evens[:-1:2], X) and not evens[1::2].any()


def test_torch_compile_with_graphs(kernels):
    compiled = torch.compile(lambda A, B: kernels.gemm(A + 1, B).relu(), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        A, B = (torch.randint(-3, 3, (128, 128)).bfloat16() for _ in range(2))
        assert torch.equal(compiled(A, B), ((A + 1).float() @ B.float()).relu())


def test_the_cuda_array_interface(kernels):
    X = torch.arange(100, dtype=torch.int32)
    backwards, evens = map(torch.as_tensor, kernels.spread(OnlyInterface(X)))
    assert torch.equal(backwards, X.flip(0)) and torch.equal(evens[:-1:2], X) and not evens[1::2].any()


def test_a_tensor_in_the_hosts_memory_is_named(kernels):
    X = torch.ones(2, 4)
    for arguments, message in ((X, 1, X.cpu()), "Y is in the host's"), ((X.cpu(), 1, X), "X is in the host's"):
        with pytest.raises(ValueError, match=message):
            kernels.scale(*arguments)


def test_with_no_ptxas_the_driver_gets_ptx(monkeypatch, folder, no_ptxas):
    monkeypatch.setenv("HEDDLE_CACHE", "cache")
    A = torch.randint(-3, 3, (128, 128)).bfloat16()
    assert torch.equal(heddle.load(SOURCE).gemm(A, A), A.float() @ A.float())
    assert b"\x7fELF" not in next(Path("cache").glob("*.code")).read_bytes()


def test_the_py_output(folder, monkeypatch):
    command(SOURCE, f"-t{os.environ.get('TEST_TARGET', 'sm_80')}", "-oahead.c", "-oahead.py")
    execute("cc", "-shared", "-fPIC", "ahead.c", "-o", "libahead.so", "-ldl", "-lpthread")
    monkeypatch.syspath_prepend(folder)
    ahead = importlib.import_module("ahead")
    X, backwards, evens = (torch.arange(n, dtype=torch.int32) for n in (100, 100, 201))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        ahead.spread(X, backwards, evens)
    graph.replay()
    assert torch.equal(backwards, X.flip(0))
    ahead.scale(weight := torch.ones(2, 8, requires_grad=True), 3, Y := torch.zeros(2, 8))
    assert (Y == 3).all()
    with pytest.raises(RuntimeError, match="no gradient"):
        (Y + weight).sum().backward()
