"""Each part of the tree includes only what the table in docs/architecture.md allows it, directly or in turn."""

import os
import re

import pytest

from harness import ROOT

# The part that each file in include/heddle speaks for.
PUBLIC = {
    "support": ["support.h", "data.h", "system.h"],
    "ir": ["ir.h", "ops.def", "attributes.def", "layout.h", "exchange.h", "target.h", "plan.h"]
    + ["structure.h", "rewrite.h", "placement.h", "placement.def"],
    "front": ["front.h"],
    "analysis": ["analysis.h", "pass.h", "costs.h"],
    "tile": ["tile.h", "windows.h"],
    "sched": ["sched.h", "search.h"],
    "driver": ["driver.h"],
    "reference": ["reference.h"],
    "check": ["check.h"],
    "explain": ["explain.h"],
    "common": ["backend.h", "assemble.h"],
    "host": ["host.h"],
    "library": ["build.h", "options.h"],
}
# The only headers outside include/heddle that another part may see.
SHARED = {"nvptx": "backend/common/", "amdgpu": "backend/common/", "cli": "backend/host/dispatch.h"}
SHARED |= {"library": "backend/host/", "host": "python/heddle/_arrays.py"}


def read_table():
    """The folder of each part, and the parts or libraries that its row names."""
    folders, allowed = {}, {}
    for paths, names in re.findall(r"^\| (`.*?`) \|.*\| (.+) \|$", (ROOT / "docs/architecture.md").read_text(), re.M):
        for folder, part in re.findall(r"`((?:src|backend)/(\w+)/)`", paths):
            folders[part], allowed[part] = folder, names.split(", ")
    return folders, allowed


FOLDERS, ALLOWED = read_table()


def reach(part):
    names = list(FOLDERS) if ALLOWED.get(part) == ["all"] else ALLOWED.get(part, [])
    return {part}.union(*(reach(name) for name in names if name != part))


def part_of(path):
    parts = [part for part, folder in FOLDERS.items() if path.startswith(folder)]
    parts += {"include/heddle.h": ["library"], "python/heddle/_arrays.py": ["host"]}.get(path, [])
    parts += [part for part, names in PUBLIC.items() if path.removeprefix("include/heddle/") in names]
    return parts[0] if parts else None


def resolve(path, name):
    """The file that an include in `path` means. A generated one is taken to lie beside its sources."""
    if name.startswith("embed/"):
        return name.removeprefix("embed/").removesuffix(".inc")
    if name.startswith("heddle/") or name == "heddle.h":
        return f"include/{name}"
    beside = os.path.normpath(f"{os.path.dirname(path)}/{name}")
    return f"src/{name}" if not (ROOT / beside).exists() and part_of(f"src/{name}") else beside


def is_allowed(path, name):
    part = part_of(path)
    if name.startswith(("llvm/", "llvm-c/")):
        return "LLVM" in reach(part)
    included = resolve(path, name)
    is_public = included.startswith("include/")
    if path.startswith("include/") and not is_public:
        return False
    visible = is_public or part_of(included) == part or (part in SHARED and included.startswith(SHARED[part]))
    return visible and part_of(included) in reach(part)


def test_the_tree_follows_the_table():
    files = [path for top in ("include", "src", "backend") for path in sorted((ROOT / top).rglob("*"))]
    texts = {str(path.relative_to(ROOT)): path.read_text() for path in files if path.suffix in (".c", ".h", ".def")}
    assert [path for path in texts if not part_of(path)] == [], "add its folder to the table, or its name to PUBLIC"
    includes = [
        (path, quoted or bracketed)
        for path, text in texts.items()
        for quoted, bracketed in re.findall(r'^\s*#\s*include\s*(?:"(.+?)"|<((?:llvm|heddle/).*?)>)', text, re.M)
    ]
    assert {part_of(path) for path, _ in includes} == set(FOLDERS) - {"portable"}  # It has only the system's.
    assert [f"{path} includes {name}" for path, name in includes if not is_allowed(path, name)] == []


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("src/check/schedule.c", "heddle/sched.h"),
        ("src/check/schedule.c", "../sched/channel/copies.h"),
        ("src/emu/any.c", "heddle/layout.h"),
        ("src/sched/any.c", "llvm-c/Core.h"),
        ("src/sched/any.c", "front/parser.h"),
        ("src/front/any.c", "../ir/facts.h"),
        ("backend/common/any.c", "../nvptx/nvptx.h"),
        ("backend/amdgpu/any.c", "../nvptx/nvptx.h"),
        ("include/heddle/support.h", "heddle/ir.h"),
    ],
)
def test_a_wrong_include_is_refused(path, name):
    assert not is_allowed(path, name)
