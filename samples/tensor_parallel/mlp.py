"""A tensor-parallel MLP: each rank holds a part of the hidden width, and one all-reduce adds the ranks' results.

    torchrun --nproc-per-node=2 mlp.py

It runs on NCCL if there is a GPU for each process, and otherwise on gloo and the processor.
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import heddle

TOKENS, WIDTH, HIDDEN = 96, 256, 704

kernels = heddle.load(Path(__file__).with_name("mlp.tile"))
expand = kernels.expand.shard(split=("S", "F"))
contract = kernels.contract.shard(split=("S", "D"), summed="F")


def main() -> None:
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if has_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if has_gpus else "gloo")
    mesh = init_device_mesh("cuda" if has_gpus else "cpu", (dist.get_world_size(),))

    torch.manual_seed(0)
    x = torch.randn(TOKENS, WIDTH).bfloat16()
    shapes = (HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)
    gate, up, down = ((torch.randn(shape) / shape[1] ** 0.5).bfloat16() for shape in shapes)

    hidden = expand(
        distribute_tensor(x, mesh, [Replicate()]),
        distribute_tensor(gate, mesh, [Shard(0)]),
        distribute_tensor(up, mesh, [Shard(0)]),
    )
    parts = contract(hidden, distribute_tensor(down, mesh, [Shard(1)]))
    y = parts.full_tensor().cpu()

    x, gate, up, down = (each.float() for each in (x, gate, up, down))
    wanted = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T
    torch.testing.assert_close(y, wanted, atol=0.01, rtol=0.01)
    if dist.get_rank() == 0:
        print(f"{mesh.size()} ranks on {dist.get_backend()}, each with {hidden.to_local().shape[1]} hidden columns")
        print(f"hidden: {hidden.placements[0]!r}, result: {parts.placements[0]!r}")
        print(f"largest difference from PyTorch in f32: {(y - wanted).abs().max():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
