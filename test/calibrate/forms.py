"""Turns the emulator's log into forms: the things that a backend and an emulator could both misread.

A line of the log is an opcode and its run-time details. It yields one form for the opcode, and one
for each part that the hardware decodes on its own, such as an operand's descriptor.
"""

import re
from collections.abc import Iterable

from .llvm_ir import amd_forms

# Plain fences and atomics are no forms. The memory model defines them, or LLVM chooses what they become.
MEMORY_MODEL = (
    r"(ld|st|atom|red|membar|fence\.(sc|acq_rel|(acquire|release)\.gpu)|bar\.warp)\b"
    r"|(fence|load|store|atomicrmw|cmpxchg)$|asm"
)
# Spellings that mean the same, and counts that only repeat a pattern.
SPELLINGS = [
    (r"\.(sync|aligned|tile|b32|b64)\b", ""),
    (r"\.L2::\w+", ""),
    (r"shared::cta", "shared"),
    (r"^bar(rier)?(\.cta)?\b", "barrier"),
    (r"^(mbarrier.*)\.(release|acquire)\b", r"\1"),
    (r"^(mbarrier\.expect_tx)\.relaxed", r"\1"),
    (r"^(mbarrier.*)\.cta\b", r"\1"),
    (r"^(barrier\.cluster.*)\.(release|acquire)\b", r"\1"),
    (r"^(cp\.async\.bulk.*)(\.cta_group::\d)(.*)", r"\1\3\2"),
    (r"^(wgmma.*m64)n\d+", r"\1nN"),
    (r"^(tcgen05\.(ld|st).*)\.x\d+", r"\1"),
    (r"^(tcgen05\.(commit|alloc).*)\.shared(::cluster)?", r"\1"),
]


def canonical(opcode: str) -> str:
    for pattern, replacement in SPELLINGS:
        opcode = re.sub(pattern, replacement, opcode)
    return opcode


def operand(details: dict[str, str], name: str) -> str:
    source = details[name]
    swizzle = f" swizzle={details[f'{name}_swizzle']}" if source in ("k", "mn") else ""
    return f"{name}={source}{swizzle}"


def product_forms(opcode: str, details: dict[str, str]) -> set[str]:
    if opcode.startswith("wgmma"):
        family, depth = "wgmma", re.findall(r"k\d+", opcode)[0]
        forms = {opcode}
    else:
        family, _, group, depth = opcode.split(".")[:4]
        forms = {f"{family} {depth} types={details['types']}"}
        forms |= {f"{family} {group} m={details['m']} {name}={details[name]}" for name in "ab"}
    forms |= {f"{family} {depth} {operand(details, name)}" for name in "ab"}
    known = {"a", "b", "a_swizzle", "b_swizzle", "m", "types"}
    return forms | {f"{family} {key}" for key in details.keys() - known}


def forms_of(logged: str) -> set[str]:
    if re.match(MEMORY_MODEL, logged):
        return set()
    if logged.startswith("llvm."):
        return amd_forms(logged)
    written, *pairs = logged.split()
    opcode = canonical(written)
    details = dict(pair.split("=") for pair in pairs)
    if "a" in details:
        return product_forms(opcode, details)
    if rank := re.search(r"\.\dd", opcode):
        kind = "TMA load" if "mbarrier" in opcode else "TMA store"
        whole = opcode.replace(rank[0], "")
        return {whole, f"{kind} {rank[0][1:]}", *(f"{kind} {pair}" for pair in pairs)}
    return {" ".join([opcode, *sorted(pairs)])}


def forms_in(executed: Iterable[tuple[int, str]]) -> set[str]:
    return {form for _, logged in executed for form in forms_of(logged)}
