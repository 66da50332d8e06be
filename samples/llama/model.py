"""Runs llama.tile: puts the weights on the device, and calls the kernels."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import heddle
from config import Config

# Each of the kernels' tensors holds every layer. These are the checkpoint's tensors that make up a layer of each.
PARTS = {
    "attention_gain": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "output": ["self_attn.o_proj"],
    "mlp_gain": ["post_attention_layernorm"],
    "gate": ["mlp.gate_proj"],
    "up": ["mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
Progress = Callable[[range, str], Iterable[int]]


class Model:
    """A model on a device, with a cache for one text of up to `length` tokens.

    `weights` gives tensors by the checkpoint's names: vectors in f32, and matrices in f16 or bf16.
    """

    def __init__(
        self, config: Config, weights: Any, device: str, length: int, progress: Progress = lambda steps, _: steps
    ) -> None:
        self.config, self.device, self.length, self.progress = config, device, length, progress
        self.table = weights["model.embed_tokens.weight"].to(device)
        self.kernels = heddle.load(
            Path(__file__).with_name("llama.tile"),
            # Where all rows are multiples of 16 bytes, only the fast entries are needed, and they compile much sooner.
            options=["--aligned"] if config.width % 8 == config.mlp % 8 == config.head % 8 == 0 else [],
            T=self.table.dtype,
            WIDTH=config.width,
            MLP=config.mlp,
            HEADS=config.heads,
            KV_HEADS=config.kv_heads,
            HEAD=config.head,
            EPS=config.eps,
        )

        self.last_gain = weights["model.norm.weight"].to(device)
        self.unembed = self.table if config.tied else weights["lm_head.weight"].to(device)
        self.layers: dict[str, torch.Tensor] = {}
        for i in progress(range(config.layers), "loading"):
            for name, parts in PARTS.items():
                layer = torch.cat([weights[f"model.layers.{i}.{part}.weight"] for part in parts])
                if i == 0:
                    self.layers[name] = layer.new_empty((config.layers, *layer.shape), device=device)
                self.layers[name][i] = layer

        angles = torch.arange(length)[:, None] * torch.from_numpy(config.rates)
        self.cos, self.sin = angles.cos().float().to(device), angles.sin().float().to(device)
        self.K, self.V = self.table.new_empty((2, config.layers, config.kv_heads, length, config.head))

    def prefill(self, tokens: list[int]) -> None:
        """Fills the start of the cache with the keys and values of `tokens`."""
        c, kernels, n = self.config, self.kernels, len(tokens)
        X = kernels.embed(torch.tensor(tokens, dtype=torch.int32, device=self.device), self.table)
        A = self.table.new_empty((n, c.heads, c.head))
        for i in self.progress(range(c.layers), "prompt"):
            layer = {name: tensor[i] for name, tensor in self.layers.items()}
            K, V = self.K[i, :, :n], self.V[i, :, :n]
            Y = kernels.linear(kernels.norm(X, layer["attention_gain"]), layer["qkv"])
            Q = kernels.split_heads(Y.view(n, -1, 2, c.head // 2), self.cos[:n], self.sin[:n], K=K, V=V)
            kernels.attend(Q[None], K[None], V[None], A.transpose(0, 1)[None])
            kernels.add_linear(A.view(n, -1), layer["output"], X)
            F = kernels.gated_linear(kernels.norm(X, layer["mlp_gain"]), layer["gate"], layer["up"])
            kernels.add_linear(F, layer["down"], X)

    def decode(self, token: int, position: int) -> torch.Tensor:
        """The logits of what follows `token`. The cache must hold all positions before this one."""
        logits = self.kernels.decode(
            token,
            position,
            cos=self.cos,
            sin=self.sin,
            table=self.table,
            **self.layers,
            last_gain=self.last_gain[None],
            unembed=self.unembed[None],
            K=self.K,
            V=self.V,
        ).cpu()
        if not logits.isfinite().all():
            raise RuntimeError(f"the logits at position {position} are not finite: the model overflows, or is damaged")
        return logits

    def generate(self, prompt: list[int]) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields the likeliest next token and the logits that chose it, again and again until the cache is full."""
        *known, token = prompt
        if known:
            self.prefill(known)
        for position in range(len(known), self.length):
            logits = self.decode(token, position)
            token = int(logits.argmax())
            yield token, logits
