"""Turns the emulator's log into forms: the things that a backend and an emulator could both misread.

A line of the log is an opcode and its run-time details. It yields one form for the opcode, and one
for each part that the hardware decodes on its own, such as an operand's descriptor.
"""

import re
from collections.abc import Iterable

from .llvm_ir import amd_forms

# Plain fences and atomics are no forms. The memory model defines them, or LLVM chooses what they become.
MEMORY_MODEL = (
    r"(ld|st|membar|fence\.(sc|acq_rel|(acquire|release)\.gpu)|bar\.warp)\b"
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
    (r"^(mma.*)\.satfinite", r"\1"),
    (r"^(wgmma.*m64)n\d+", r"\1nN"),
    (r"^(tcgen05\.(ld|st).*)\.x\d+", r"\1"),
    (r"^(tcgen05\.cp.*)(\.warpx[^.]+)(.*)", r"\1\3\2"),
    (r"^(ldmatrix\.m8n16.*)\.x\d", r"\1"),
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


def type_forms(name: str, a: str, b: str, total: str) -> set[str]:
    """The kinds that mix five types have a field for each operand."""
    if "f8f6f4" not in name:
        return {f"{name} types={a},{b},{total}"}
    return {f"{name} a={a}", f"{name} b={b}", f"{name} total={total}"}


def tensor_product_forms(opcode: str, details: dict[str, str]) -> set[str]:
    group, kind = (re.findall(rf"{name}::\w+", opcode)[0] for name in ["cta_group", "kind"])
    forms = type_forms(f"tcgen05 {kind}", *details["types"].split(","))
    forms |= {f"tcgen05 {group} m={details['m']} {name}={details[name]}" for name in "ab"}
    # Scales do not change how an operand lies.
    packing = kind.replace("mxf8", "f8").replace("nvf4", "")
    forms |= {f"tcgen05 {packing} {operand(details, name)}" for name in "ab"}
    if "scales" in details:
        run = 16 if re.search("4X|block16", opcode) else 32
        forms |= {f"tcgen05 {kind} scales={details['scales']} run={run}", f"tcgen05 {group} m={details['m']} scales"}
    return forms


def product_forms(opcode: str, details: dict[str, str]) -> set[str]:
    family = opcode.partition(".")[0]
    if family == "wgmma":
        depth = re.findall(r"k\d+", opcode)[0]
        forms = {opcode, *(f"wgmma {depth} {operand(details, name)}" for name in "ab")}
    else:
        forms = tensor_product_forms(opcode, details)
    known = {"a", "b", "a_swizzle", "b_swizzle", "m", "types", "scales"}
    return forms | {f"{family} {key}" for key in details.keys() - known}


def warp_product_forms(opcode: str) -> set[str]:
    """Of an mma that names its kind, and so its shape. Compilers order its modifiers as they like."""
    kind = re.findall(r"kind::\w+", opcode)[0]
    total, a, b, _, *scales = re.findall(r"\b(?:f16|f32|u?e\dm\d)\b", opcode)
    run = 16 if "4X" in opcode else 32
    return type_forms(f"mma {kind}", a, b, total) | {f"mma {kind} scales={scale} run={run}" for scale in scales}


def forms_of(logged: str) -> set[str]:
    if re.match(r"(atom|red)\.", logged):  # Only how several elements lie is a form.
        return {f"atomic {part}" for part in re.findall(r"\b(?:v\d|b?f16x2)\b", logged)}
    if re.match(MEMORY_MODEL, logged):
        return set()
    if logged.startswith("llvm."):
        return amd_forms(logged)
    written, *pairs = logged.split()
    opcode = canonical(written)
    details = dict(pair.split("=") for pair in pairs)
    if "a" in details:
        return product_forms(opcode, details)
    if re.match(r"mma.*kind::", opcode):
        return warp_product_forms(opcode) | {f"mma scales {pair}" for pair in pairs}
    if rank := re.search(r"\.\dd", opcode):
        kind = "TMA load" if "mbarrier" in opcode else "TMA store"
        whole = opcode.replace(rank[0], "")
        return {whole, f"{kind} {rank[0][1:]}", *(f"{kind} {pair}" for pair in pairs)}
    return {" ".join([opcode, *sorted(pairs)])}


def forms_in(executed: Iterable[tuple[int, str]]) -> set[str]:
    return {form for _, logged in executed for form in forms_of(logged)}
