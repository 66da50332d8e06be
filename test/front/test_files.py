"""Source files as people save them give the clean file's code, or a message that names the cause."""

from pathlib import Path

import pytest

from harness import heddle

CLEAN = b"""// Doubles.
kernel twice(X: f32[N], Y: out f32[N]) { /* a block
    comment */
    require N > 0, "some \xc3\xa9l\xc3\xa9ments";
    grid i in tiles(N, 64) {
        Y[i] = X[i] + X[i];
    }
}
"""
ANY_BYTES = bytes(byte for byte in range(256) if byte not in b"\n\r")
SAVED = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "byte-order-mark": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: text.replace(b"    ", b"\t"),
    "no-last-newline": lambda text: text.rstrip(),
    "comment-at-the-end": lambda text: text + b"// the end",
    "bytes-in-comments": lambda text: text.replace(b"Doubles", ANY_BYTES).replace(b"a block", ANY_BYTES),
    "comment-ends-in-backslash": lambda text: text.replace(b"Doubles.", b"C:\\"),
}


def compiled(text, *flags, status=0):
    Path("k.tile").write_bytes(text)
    return heddle("k.tile", *(flags or ["--emit=ptx"]), status=status)


@pytest.mark.parametrize("how", SAVED)
def test_the_code_and_the_line_numbers_are_the_clean_files(folder, how):
    assert compiled(SAVED[how](CLEAN)).stdout == compiled(CLEAN).stdout
    said = compiled(SAVED[how](CLEAN.replace(b"+ X", b"+ Z")), status=1).stderr
    message, line, caret = said.splitlines()
    assert message.startswith("k.tile:6:") and line.expandtabs()[caret.expandtabs().index("^")] == "Z"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
def test_wide_encodings_are_named(folder, encoding):
    said = compiled(CLEAN.decode().encode(encoding), status=1).stderr
    assert "UTF-16 or UTF-32; save it as UTF-8" in said and said.count("error:") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.decode().encode("latin-1"), "is not UTF-8 text"),
        (CLEAN.replace(b" + ", b"\xc2\xa0+ "), "a no-break space"),
        (CLEAN.replace(b" + ", b" \0+ "), "stray control character 0x00"),
        (CLEAN + b"\xef\xbb\xbf", "a byte order mark in the middle"),
        (b"", "no kernel"),
    ],
    ids=["latin-1", "no-break-space", "nul", "joined-files", "empty"],
)
def test_other_bytes_are_named(folder, text, message):
    said = compiled(text, status=1).stderr
    assert message in said and said.count("error:") == 1


def test_the_caret_counts_characters(folder):
    _, line, caret = compiled('kernel k() { print("héé", missing); }'.encode(), status=1).stderr.splitlines()
    assert caret.index("^") == line.index("missing") and caret.count("~") == len("missing") - 1


def test_imports_are_found_beside_the_file_then_on_the_path_then_in_the_library(folder):
    def found(*flags):
        return heddle("run", "mes noyaux é/k.tile", "--on=ref", *flags).stdout.strip()

    for name in ("mes noyaux é", "first", "second"):
        Path(name).mkdir()
        Path(name, "nn.tile").write_bytes(f'\ufefffn relu(x) {{\r\n return "{name}"; }}'.encode())
    Path("mes noyaux é/k.tile").write_text("import nn; kernel k() { grid _ in 0..1 { print(nn.relu(-2)); } }")
    assert found("-Ifirst") == "mes noyaux é"
    Path("mes noyaux é/nn.tile").unlink()
    assert found("-Iabsent", "-Ifirst", "-I", "second") == "first"
    assert found() == "0"


def test_what_cannot_be_read_is_named(folder):
    Path("folder.tile").mkdir()
    assert "cannot read 'absent.tile': No such file" in heddle("absent.tile", "--emit=ir", status=1).stderr
    assert "cannot read 'folder.tile': Is a directory" in compiled(b"import folder;", status=1).stderr
    assert "in the standard library; did you mean 'linalg'?" in compiled(b"import linalgs;", status=1).stderr


def test_a_define_reaches_a_constant_of_an_import(folder):
    Path("inner.tile").write_text('const W = 1; const TWICE = 2 * W; const MODE = "sum";')
    Path("outer.tile").write_text("import inner; const W = inner.TWICE + 1; const MODE = inner.MODE;")
    Path("k.tile").write_text("import outer; const W = 7; kernel k() { print(W, outer.W, outer.MODE); }")
    assert heddle("run", "k.tile", "--on=ref", "-Dinner.W=10", "-D", "inner.MODE=max").stdout.startswith("7 21 max\n")
    assert heddle("run", "k.tile", "--on=ref", "-Douter.W=2", "-DW=3").stdout.startswith("3 2 sum\n")
    said = heddle("k.tile", "--emit=ir", "-Dinner.TWISE=1", status=1).stderr
    assert "-Dinner.TWISE names no constant of this module; did you mean 'TWICE'?" in said
    said = heddle("k.tile", "--emit=ir", "-Diner.W=1", status=1).stderr
    assert "-Diner.W names a module that nothing imports; did you mean 'inner'?" in said
