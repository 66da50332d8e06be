"""What every pytest file shares. Helpers to import are in harness.py, beside this file."""

from pathlib import Path

import pytest

import harness


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty folder, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def build() -> Path:
    return harness.BUILD
