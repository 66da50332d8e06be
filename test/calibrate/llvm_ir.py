"""Just enough of AMDGPU LLVM IR to name its forms and to repair a peer. It is edited a line at a time."""

import re

BARRIER = r"call void @llvm\.amdgcn\.s\.barrier\("
LOAD_TO_LDS = r"call void @llvm\.amdgcn\.[\w.]*load\.(to\.)?lds"
LDS_READ = r"= load .*, ptr addrspace\(3\)|call .*@llvm\.amdgcn\.ds\.read"
WAIT = r"call void @llvm\.amdgcn\.s\.waitcnt\(i32 (-?\d+)\)"


def counts_in(line: str) -> tuple[int, int]:
    """The vmcnt and lgkmcnt that a line waits for; 63 and 15 stand for no wait."""
    bits = int(found[1]) if (found := re.search(WAIT, line)) else -1
    return bits & 15 | bits >> 10 & 48, bits >> 8 & 15


def wait(vm: int = 63, lgkm: int = 15) -> str:
    return f"  call void @llvm.amdgcn.s.waitcnt(i32 {vm & 15 | 0x70 | lgkm << 8 | vm >> 4 << 14})"


def amd_forms(logged: str) -> set[str]:
    name, *details = logged.removeprefix("llvm.amdgcn.").split()
    if "mfma" not in name or "scale" in name:
        name = re.sub(r"(\.(v\d+)?[ifp]\d+|\.(v\d+)?bf16)+$", "", name) if "cvt" not in name else name
    return {" ".join([name, *details])}


def barrier_before_refills(text: str) -> str:
    """Makes the kernel's first block wait for all waves' reads of LDS before it loads to LDS again."""
    lines, reading = text.split("\n"), False
    for index, line in enumerate(lines):
        if line.startswith("  br "):
            break
        if reading and re.search(LOAD_TO_LDS, line):
            lines[index] = f"{wait(lgkm=0)}\n  call void @llvm.amdgcn.s.barrier()\n{line}"
        reading = bool(re.search(LDS_READ, line) or reading and not re.search(f"{BARRIER}|{LOAD_TO_LDS}", line))
    return "\n".join(lines)


def wait_a_phase_earlier(text: str) -> str:
    """Each wait leaves only the newest tile in flight, and not two."""
    return "\n".join(wait(vm=2) if counts_in(line) == (4, 15) else line for line in text.split("\n"))


def swap_product_types(text: str) -> str:
    return re.sub(r"(mfma\.f32\.\w+)\.(fp8|bf8)\.(fp8|bf8)", r"\1.\3.\2", text)
