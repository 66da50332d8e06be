"""Does what a page of the manual says."""

import re
from pathlib import Path

from harness import execute


def blocks(document: Path) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```$", document.read_text(), re.MULTILINE | re.DOTALL)


def follow(document: Path, runners: dict[str, list[str]], env: dict[str, str]) -> int:
    """Returns how many blocks ran, in the current folder.

    A block that starts with a file's name is saved. One in a language of `runners` is run, and an `output` after it
    must be in what it printed.
    """
    printed, count = None, 0
    for language, text in blocks(document):
        if named := re.match(r"// (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif language in runners:
            printed, count = execute(*runners[language], text, env=env), count + 1
        elif language == "output":
            assert printed is None or text in printed, printed
        else:
            printed = None
    return count
