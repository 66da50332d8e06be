"""Just enough of PTX's syntax to edit a module in place. Every edit keeps the line numbers."""

import re
from collections import Counter

from .listing import Listing, Statement

TOKEN = re.compile(
    r"""//[^\n]* | \.(?:loc|file|version|target|address_size)\b[^\n]*
      | \.(?:visible|extern|weak|entry|func|section)\b[^;{]* | \.[^;]*;
      | (?P<brace>[{}])
      | (?P<label>[$\w]+):(?!:)
      | (?P<guard>@!?[%\w]+\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);""",
    re.VERBOSE,
)


def split_operands(text: str) -> tuple[str, ...]:
    pieces = re.findall(r"\[[^\]]*\]|\{[^}]*\}|[^,\s][^,]*", text)
    return tuple(" ".join(piece.split()) for piece in pieces)


def registers(*texts: str) -> set[str]:
    return set(re.findall(r"(?<![\w$])%?[A-Za-z]\w*", " ".join(texts)))


class Module(Listing):
    def __init__(self, text: str) -> None:
        self.text = text
        self.statements = []
        scope: tuple[int, ...] = ()
        line, counted = 1, 0
        for token in TOKEN.finditer(text, 0, (text + ".section").index(".section")):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            opcode = token["brace"] or token["opcode"] or (token["label"] and ":")
            if not opcode:
                continue
            if opcode == "}":
                scope = scope[:-1]
            operands = split_operands(token["label"] or token["operands"] or "")
            guard = token["guard"].strip() + " " if token["guard"] else ""
            self.statements.append(Statement(*token.span(), line, scope, guard, opcode, operands))
            if opcode == "{":
                scope = (*scope, token.start())
        self.targets = self.resolve_branches()
        self.jumps = {index: [label] for index, label in self.targets.items()}
        self.branches_to = Counter(self.targets.values())

    def resolve_branches(self) -> dict[int, int]:
        """For each branch, the label that it names. Inline assembly reuses names in its scopes."""
        listed = list(enumerate(self.statements))
        labels = {(s.scope, s.operands[0]): index for index, s in listed if s.opcode == ":"}
        targets = {}
        for index, branch in listed:
            if branch.matches(r"bra\b"):
                scopes = (branch.scope[:depth] for depth in range(len(branch.scope), 0, -1))
                found = (labels.get((scope, branch.operands[0])) for scope in scopes)
                targets[index] = next(label for label in found if label is not None)
        return targets
