"""The wheel, in a new environment that borrows PyTorch and the other dependencies. from_source.py borrows nothing."""

import tarfile
from pathlib import Path

import pytest

from harness import ROOT, TORCH_PYTHON, execute, make
from install.documents import follow
from install.portability import assert_portable

pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    make("wheel", f"DIST={(dist := tmp_path_factory.mktemp('dist'))}")
    return dist


@pytest.fixture(scope="module")
def venv(packed, tmp_path_factory):
    venv = tmp_path_factory.mktemp("an environment")
    execute(TORCH_PYTHON, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(execute(TORCH_PYTHON, "-c", "import site; print(site.getsitepackages()[0])"))
    (wheel,) = packed.glob("heddle_lang-*-py3-none-manylinux_2_28_*.whl")
    execute(venv / "bin/python", "-m", "pip", "install", "--no-index", wheel, env={"PYTHONDONTWRITEBYTECODE": ""})
    return venv


@pytest.mark.parametrize("document", ["README.md", "docs/python.md", "docs/tutorial.md"])
def test_a_documents_python_works_word_for_word_with_nothing_else_on_the_path(venv, folder, document):
    env = {"PATH": str(venv / "bin"), "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "", "HEDDLE_CACHE": "cache"}
    if not follow(ROOT / document, {"python": ["python", "-c"]}, env):
        pytest.skip("it has no Python")


def test_the_command_comes_too_and_finds_nvidias_package(venv, twice):
    (site,) = venv.glob("lib/*/site-packages")
    (ptxas := site / "nvidia/cu13/bin/ptxas").parent.mkdir(parents=True)
    ptxas.write_text('#!/bin/sh\necho > used\nexec "$REAL" "$@"\n')
    ptxas.chmod(0o755)
    real = execute("sh", "-c", 'command -v ptxas || echo "${CUDA_HOME:-/usr/local/cuda}/bin/ptxas"').strip()
    execute("heddle", twice, "-otwice.cubin", env={"PATH": str(venv / "bin"), "CUDA_HOME": "absent", "REAL": real})
    assert Path("used").exists() and Path("twice.cubin").read_bytes().startswith(b"\x7fELF")
    assert_portable(site / "heddle")


def test_the_source_archive_has_all_that_the_build_reads(packed, folder):
    with tarfile.open(next(packed.glob("heddle_lang-*.tar.gz"))) as archive:
        archive.extractall(filter="data")
    (source,) = folder.iterdir()
    assert not (source / "build").exists()
    assert "libheddle_ffi.so" in execute("make", "-C", source, "--dry-run", "package-binaries")
