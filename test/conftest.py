"""What every pytest file shares. Helpers to import are in harness.py, beside this file."""

from pathlib import Path

import pytest

import harness


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def twice(folder: Path) -> Path:
    """A small program in the current folder."""
    path = Path("twice.tile")
    path.write_text(
        "const W = 256;\n"
        "kernel twice(X: f32[N], Y: out f32[N]) {\n    grid i in tiles(N, W) { Y[i] = X[i] + X[i]; }\n}\n"
    )
    return path


@pytest.fixture(scope="session")
def idle_driver(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    """The environment in which libcuda.so.1 is an sm_90 GPU that does nothing."""
    where = tmp_path_factory.mktemp("idle")
    source = harness.ROOT / "test/launcher/idle_driver.c"
    harness.execute("cc", "-shared", "-fPIC", source, "-o", where / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(where)}
