"""What the assembler makes of a peer's registers, which the emulator's clock must be told."""

import re
import subprocess
from pathlib import Path

from .build import cache_folder, fill


def registers_in(report: str) -> str:
    """REGISTERS:SPILL_STORE_BYTES:SPILL_LOAD_BYTES, from what `ptxas -v` printed or from AMD's assembly."""
    if vector := re.search(r"\.vgpr_count: +(\d+)\s+\.vgpr_spill_count: +(\d+)", report):
        return f"{vector[1]}:{4 * int(vector[2])}:{4 * int(vector[2])}"
    pattern = r"(?s)(\d+) bytes spill stores, (\d+) bytes.*?Used (\d+) registers"
    stores, loads, registers = re.findall(pattern, report)[0]
    return f"{registers}:{stores}:{loads}"


def registers_of(module: str, target: str) -> str:
    """Assembles PTX that has one entry."""

    def assemble(folder: Path) -> None:
        (folder / "kernel.ptx").write_text(module)
        command = ["ptxas", "-v", f"-arch={target}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        (folder / "registers").write_text(registers_in(done.stdout + done.stderr))

    return (fill(cache_folder(f"assembled-{target}", "nvidia-cutlass", module), assemble) / "registers").read_text()
