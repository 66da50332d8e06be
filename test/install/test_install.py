"""An installed copy works outside the checkout, wherever it is moved, and does what the documents say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HEDDLE, ROOT, execute, heddle, make
from install.documents import blocks, follow
from install.portability import assert_portable

pytestmark = pytest.mark.xdist_group("install")


def user_of(prefix):
    return {"PATH": os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])}


def dead_links(document):
    prose = re.sub(r"```.*?```|`[^`]*`", "", document.read_text(), flags=re.DOTALL)
    return [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose) if not (document.parent / link).exists()]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/heddle")
    return (stage / "opt/heddle").rename(stage / "moved")


@pytest.mark.parametrize("document", ["README.md", "docs/tutorial.md", "docs/library.md"])
def test_a_document_works_word_for_word(prefix, folder, document):
    """The command is a link, as many people install it."""
    Path("links/bin").mkdir(parents=True)
    Path("links/bin/heddle").symlink_to(prefix / "bin/heddle")
    assert follow(ROOT / document, {"sh": ["sh", "-ec"]}, user_of(folder / "links"))


@pytest.mark.parametrize("document", sorted(ROOT.glob("docs/*.md")) + [ROOT / "README.md"], ids=lambda path: path.name)
def test_a_documents_kernels_compile_and_its_links_lead_somewhere(folder, document):
    for _, text in blocks(document):
        if re.search(r"^kernel \w+\(.*\{$", text, re.MULTILINE | re.DOTALL) and not re.search(r"%\w+ =|\.\.\.", text):
            Path("k.tile").write_text(text)
            heddle("k.tile", "-o", "k.json")
    assert dead_links(document) == []


def test_the_installed_manual_has_no_dead_link(prefix):
    documents = list(prefix.rglob("*.md"))
    assert len(documents) > 15 and {path.name: links for path in documents if (links := dead_links(path))} == {}


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_the_sample_project_builds_runs_and_follows_its_imports(prefix, folder, system):
    shutil.copytree(prefix / "share/heddle/samples/project", folder, dirs_exist_ok=True)
    env = user_of(prefix)
    if system == "make":
        build, program = ["make", "-j2", "-I", prefix / "include"], "./main"
    else:
        execute("cmake", "-GNinja", "-Bout", env=env)
        build, program = ["ninja", "-v", "-Cout"], "out/main"
    assert "ramp.tile" in execute(*build, env=env)
    assert execute(program, env={"LD_LIBRARY_PATH": str(prefix / "lib/heddle/emu")}) == "0 0.5 ... 499.5\n"
    assert "ramp.tile" not in execute(*build, env=env)
    Path("widths.tile").write_text("const RAMP = 512;")
    assert "ramp.tile" in execute(*build, env=env)
    if system == "make":
        execute(*build, "ramp.py", env=env)
        execute(sys.executable, "-c", "import ramp")


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="there is no dpkg")
def test_the_tarball_and_the_deb_each_do_the_main_job(folder):
    make("dist", f"DIST={folder}/dist")
    execute("sh", "-c", "tar -xf dist/*.tar.gz && dpkg-deb -x dist/*.deb deb")
    assert "libc6 (>= 2.28)" in execute("sh", "-c", "dpkg-deb -f dist/*.deb Depends")
    for unpacked in (next(folder.glob("heddle-*")), folder / "deb/usr"):
        program, sample = unpacked / "bin/heddle", unpacked / "share/heddle/samples/gemm.tile"
        said = execute(program, "check", sample, "--on=emu", "-tsm_90a,gfx942", "--seeds=1", "M=8", "N=8", "K=8")
        assert said.count("matches the reference") == 2
    assert_portable(unpacked)


def test_plain_make_names_what_it_lacks(folder):
    command = ["make", "-C", ROOT, f"BUILD={folder}/build", "LLVM_CONFIG=absent-config"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode and "missing: absent-config" in done.stderr and "`make setup`" in done.stderr
    assert not os.listdir()


def test_the_compiler_may_have_options():
    assert "cc -D SPACED " in make("--dry-run", "--what-if=src/cli/commands.c", "CC=cc -D SPACED", HEDDLE)


def test_uninstall_removes_every_file(folder):
    make("install", f"PREFIX={folder}/a b")
    assert (folder / "a b/share/man/man1/heddle.1").exists()
    make("uninstall", f"PREFIX={folder}/a b")
    assert [path for path in folder.rglob("*") if path.is_file() or path.is_symlink()] == []
