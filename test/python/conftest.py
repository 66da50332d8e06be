"""These tests take CPU tensors, or those of TEST_DEVICE. The GPU bundle sets that to cuda."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch

import heddle
from harness import BUILD


@pytest.fixture(scope="session", autouse=True)
def own_caches(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HEDDLE_CACHE", "TORCHINDUCTOR_CACHE_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def device() -> str:
    return os.environ.get("TEST_DEVICE", "cpu")


@pytest.fixture
def on_device(device: str) -> Iterator[None]:
    """New tensors are on it."""
    torch.manual_seed(0)
    torch.set_default_device(device if device != "cpu" else None)
    yield
    torch.set_default_device(None)


@pytest.fixture
def no_ptxas(monkeypatch: pytest.MonkeyPatch) -> None:
    if (BUILD / "cuda").exists():
        pytest.skip("the ptxas that `make setup` fetched cannot be hidden")
    for name in ("PATH", "CUDA_HOME"):
        monkeypatch.setenv(name, "absent")
    monkeypatch.delenv("HEDDLE_PTXAS", raising=False)


@pytest.fixture(scope="session")
def kernels(own_caches: None) -> Any:
    return heddle.load(Path(__file__).with_name("kernels.tile"))
