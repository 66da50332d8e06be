"""The samples that use the package."""

import importlib.util
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import ROOT, execute
from llama import tiny
from targets import AMD_TARGET, MAIN_TARGET, entries_run


@pytest.fixture(scope="module")
def training():
    spec = importlib.util.spec_from_file_location("train", ROOT / "samples/training/train.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_attention_has_pytorchs_gradients(training, on_device):
    inputs = [torch.randn(2, 100, training.HEAD).bfloat16().requires_grad_() for _ in "qkv"]
    weights = torch.randn(2, 100, training.HEAD).bfloat16()
    ours = training.attention(*inputs, 0.125)[0]
    theirs = torch.nn.functional.scaled_dot_product_attention(*(x.float() for x in inputs), is_causal=True).bfloat16()
    got, wanted = ((each, *torch.autograd.grad(each, inputs, weights)) for each in (ours, theirs))
    torch.testing.assert_close(got, wanted, atol=0.03, rtol=0.02)


def test_training_learns_what_only_attention_can_tell(training, device):
    losses = training.train(16, device, compiled=device == "cuda")
    assert losses[-1] < np.log(training.VOCABULARY) / 2


def test_the_tensor_parallel_mlp_moves_nothing_before_its_one_sum(folder, device):
    ranks = min(torch.cuda.device_count(), 2) if device == "cuda" else 2
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    launch = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    env = {"HEDDLE_ON": "emu:sm_90a", "HEDDLE_CACHE": "cache", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    env |= {} if device == "cuda" else {"CUDA_VISIBLE_DEVICES": "-1"}
    said = execute(sys.executable, *launch, f"--master-port={port}", ROOT / "samples/tensor_parallel/mlp.py", env=env)
    assert f"{ranks} ranks on {'nccl' if device == 'cuda' else 'gloo'}, each with {704 // ranks} hidden" in said
    assert ranks == 1 or "hidden: Shard(dim=1), result: Partial(sum)" in said
    assert len(list(Path("cache").glob("*.code"))) == 2


@pytest.mark.parametrize(
    ("kernel", "sizes", "message"),
    [
        ("gemm", {"split": "K"}, "the output C lacks the size K"),
        ("gemm", {"summed": "M"}, "the output C has the size M"),
        ("gemm", {"split": "Q"}, "gemm has no size Q"),
        ("spread", {"split": "N"}, "evens cannot be sharded along N"),
        ("accumulate", {"split": "N"}, "accumulate cannot be sharded"),
    ],
)
def test_a_sharding_that_cannot_be_right_is_refused(kernels, kernel, sizes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(kernels, kernel).shard(**sizes)


@pytest.mark.parametrize("target", [MAIN_TARGET, AMD_TARGET])
def test_llamas_logits_are_right_and_come_from_the_fast_entries(folder, monkeypatch, device, target):
    monkeypatch.setenv("HEDDLE_ON", f"emu:{target}")
    monkeypatch.setenv("HEDDLE_EMU_STATS", "dispatches")
    monkeypatch.syspath_prepend(tiny.SAMPLE)
    from config import parse_config
    from model import Model

    tensors = tiny.random_tensors(tiny.SETTINGS)
    weights = {name: torch.tensor(x, dtype=torch.bfloat16 if x.ndim > 1 else None) for name, x in tensors.items()}
    prompt = np.random.default_rng(1).integers(tiny.SETTINGS["vocab_size"], size=tiny.PROMPT_TOKENS).tolist()
    model = Model(parse_config(tiny.SETTINGS), weights, device, tiny.PROMPT_TOKENS + tiny.NEW_TOKENS - 1)
    logits = torch.stack([logits for _, logits in model.generate(prompt)]).numpy()
    assert tiny.error_of(tiny.SETTINGS, tensors, prompt, logits) <= tiny.TOLERANCE["bf16"]
    if device == "cpu":
        layers = tiny.SETTINGS["num_hidden_layers"]
        assert tiny.took_fast_entries(entries_run(Path("dispatches")), layers, tiny.NEW_TOKENS)
