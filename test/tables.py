"""Tables in Markdown, and the pages of the manual that hold them."""

import re
from collections.abc import Iterable

from harness import ROOT


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [heads, ["---"] * len(heads), *rows])


def update_page(path: str, tables: dict[str, str]) -> None:
    """Each table follows a comment that names it."""
    page = (ROOT / path).read_text()
    for name, text in tables.items():
        page = re.sub(rf"(?m)(?<=^<!-- {name} -->\n)(\|.*\n)*", text + "\n", page)
    (ROOT / path).write_text(page)
