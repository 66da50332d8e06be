"""What is measured: each program at its peers' tile sizes, and the peers to set beside it."""

from dataclasses import dataclass, field

from harness import ROOT
from peers.specs import ATTENTION, GEMM

TARGETS = ["sm_80", "sm_90a", "sm_100a", "gfx942", "gfx950"]

# By target, the forms of a kernel in peers/triton_tuned.py that compete. Compile time is the first one's.
FORMS = {
    ("gemm", "sm_90a"): ["gemm_ptr", "gemm_tma", "gemm_devtma_ws"],
    ("gemm", "sm_100a"): ["gemm_ptr", "gemm_tma", "gemm_tma_ws"],
    ("attn", "sm_90a"): ["attn_ptr", "attn_tma", "attn_devtma_ws"],
    ("attn", "sm_100a"): ["attn_ptr", "attn_tma", "attn_tma_ws"],
}


@dataclass(frozen=True)
class Workload:
    name: str
    source: str
    peer: str  # a streaming kernel of Triton's, or a family of FORMS
    sizes: dict[str, float]  # a problem that the emulator runs in a second or two
    constants: dict[str, object] = field(default_factory=dict)

    @property
    def streams(self) -> bool:
        return self.peer not in ("gemm", "attn")

    def options(self, target: str) -> list[str]:
        """The source and how to compile it. Where no peer is tuned for the target, the source's sizes stand."""
        constants = dict(self.constants)
        if self.peer == "gemm" and target in GEMM:
            constants |= {name: GEMM[target][name] for name in ("BM", "BN", "BK")}
        elif self.peer == "attn" and target in ATTENTION:
            constants |= {"BQ": ATTENTION[target]["BM"], "BK": ATTENTION[target]["BN"]}
        defines = [f"-D{name}={value}" for name, value in constants.items()]
        return [str(ROOT / self.source), "-t", target, "--aligned", *defines]

    def triton_forms(self, target: str) -> list[str]:
        if self.streams:
            return [self.peer]
        forms = FORMS.get((self.peer, target), [f"{self.peer}_ptr"])
        if "CAUSAL" in self.constants:  # Triton cannot specialize both of that kernel's loops on sm_90a.
            return [f"{form}_causal" for form in forms if form != "attn_devtma_ws"]
        return forms


PLAIN = "test/accept/programs"
MATRICES: dict[str, float] = {"M": 256, "N": 512, "K": 512}
HEADS = {"B": 1, "H": 1, "G": 1, "S": 512, "scale": 0.09}
WORKLOADS = [
    Workload("gemm", f"{PLAIN}/gemm.tile", "gemm", MATRICES),
    Workload("gemm_nt", "test/bench/gemm_nt.tile", "gemm", MATRICES),
    Workload("attention", f"{PLAIN}/attention.tile", "attn", HEADS),
    Workload("causal", f"{PLAIN}/attention.tile", "attn", HEADS, {"CAUSAL": "true"}),
    Workload("softmax", "samples/softmax.tile", "softmax", {"R": 8, "N": 4096}, {"WIDEST": 4096}),
    Workload("rmsnorm", f"{PLAIN}/rmsnorm.tile", "rmsnorm", {"R": 8, "D": 4096, "eps": 1e-5}),
    Workload("axpy", f"{PLAIN}/axpy.tile", "vadd", {"N": 16384, "a": 2}),
    Workload("transpose", "samples/transpose.tile", "transpose", {"M": 256, "N": 256}, {"T": "bf16"}),
]
