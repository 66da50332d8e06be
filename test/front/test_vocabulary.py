"""The manual and the editors' files keep up with the language's words."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, execute
from language.elements import ALL, NARROW


def names(pattern, path):
    found = re.findall(pattern, (ROOT / path).read_text(), re.MULTILINE)
    assert found
    return found


KEYWORDS = names(r'"([a-z]+)" +\{ TOKEN', "grammar/lexer.re")
FUNCTIONS = names(r'^    (?:\{|[A-Z]+\()"(\w+)", [^{]', "src/front/builtins.c") + names(
    r"^fn (\w+)", "stdlib/prelude.tile"
)

# Each line starts with a word of that kind.
KINDS = {
    "keyword": KEYWORDS,
    "type": ALL + NARROW,
    "function": [f"{name}(x)" for name in FUNCTIONS],
    "number": ["12", "0xff", "1_000", "0.5", ".5", "1e-5"],
    "string": ['"a \\" // b"'],
    "comment": ["// grid", "/* grid */"],
    "plain": ["gridded", "sum = 1", "out", "x1"],
}
LINES = [(line, kind) for kind, lines in KINDS.items() for line in lines]


def test_the_manual_names_every_built_in_and_library_function():
    manual = " ".join(names(r"`([^`\n]+)`", "docs/language.md"))
    library = [name for path in (ROOT / "stdlib").glob("*.tile") for name in names(r"^fn (\w+)", path)]
    assert [name for name in FUNCTIONS + library + ALL + NARROW if not re.search(rf"\b{name}\b", manual)] == []


def test_each_built_in_is_compared_with_numpy():
    tests = "".join(path.read_text() for path in (ROOT / "test/language").glob("*.py"))
    elsewhere = ["scratch", "print", "assert"]  # which NumPy has no value for
    untested = [
        name for name in FUNCTIONS if not re.search(rf'[" (]{name.removeprefix("atomic_")}[("]|{name}\(', tests)
    ]
    assert set(untested) <= set(elsewhere)


def test_the_textmate_grammar():
    grammar = json.loads((ROOT / "editors/vscode/heddle.tmLanguage.json").read_text())
    scopes = {"keyword": ("keyword", "storage"), "number": "constant.numeric", "plain": "none"}
    scopes |= {"type": "support.type", "function": "support.function"}
    for line, kind in LINES:
        rules = [rule for rule in grammar["patterns"] if re.match(rule.get("match") or rule["begin"], line)]
        assert (rules[0]["name"] if rules else "none").startswith(scopes.get(kind, kind)), line


@pytest.mark.skipif(not shutil.which("vim"), reason="there is no Vim")
def test_the_vim_syntax(folder):
    Path("words.tile").write_text("".join(f"{line}\n" for line, _ in LINES))
    groups = "map(range(1, line('$')), {_, n -> synIDattr(synID(n, 1, 1), 'name')})"
    setup = f"set runtimepath^={ROOT}/editors/vim | filetype plugin on | syntax on"
    execute(
        "vim", "-Nesu", "NONE", "-i", "NONE", "--cmd", setup, "words.tile", f"+call writefile({groups}, 'groups')", "+q"
    )
    wanted = {
        "keyword": "Include Keyword Conditional Repeat Statement",
        "function": "Builtin",
        "number": "Number Float",
    }
    for (line, kind), group in zip(LINES, Path("groups").read_text().splitlines(), strict=True):
        assert (group.removeprefix("heddle") or "Plain") in wanted.get(kind, kind.title()).split(), line
