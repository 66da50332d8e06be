"""Runs llama.tile: puts the weights on the device, and launches the kernels through their generated wrapper."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from config import Config
from device import Array, Device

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

    `weights` gives NumPy arrays by the checkpoint's names: vectors in f32, and matrices in f16 or bf16.
    """

    def __init__(
        self, config: Config, weights: Any, device: Device, length: int, progress: Progress = lambda steps, _: steps
    ) -> None:
        self.config, self.device, self.length, self.progress = config, device, length, progress
        table = weights["model.embed_tokens.weight"]
        self.dtype = table.dtype
        # Where all rows are multiples of 16 bytes, only the fast entries are needed, and they compile much sooner.
        flags = ["--aligned"] if config.width % 8 == config.mlp % 8 == config.head % 8 == 0 else []
        self.kernels = device.compile(
            Path(__file__).with_name("llama.tile"),
            *flags,
            T="f16" if self.dtype == np.float16 else "bf16",
            WIDTH=config.width,
            MLP=config.mlp,
            HEADS=config.heads,
            KV_HEADS=config.kv_heads,
            HEAD=config.head,
            EPS=config.eps,
        )

        self.table, self.last_gain = device.array(table), device.array(weights["model.norm.weight"])
        self.unembed = self.table if config.tied else device.array(weights["lm_head.weight"])
        self.layers: dict[str, Array] = {}
        for i in progress(range(config.layers), "loading"):
            for name, parts in PARTS.items():
                layer = np.concatenate([weights[f"model.layers.{i}.{part}.weight"] for part in parts])
                if i == 0:
                    self.layers[name] = device.empty((config.layers, *layer.shape), layer.dtype)
                self.layers[name][i].set(layer)

        angles = np.outer(np.arange(length), config.rates)
        self.cos, self.sin = (device.array(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin))
        self.K, self.V = (device.empty((config.layers, config.kv_heads, length, config.head), self.dtype) for _ in "KV")
        self.logits = device.empty((config.vocabulary,), np.float32)

    def prefill(self, tokens: list[int]) -> None:
        """Fills the start of the cache with the keys and values of `tokens`."""
        c, kernels, empty, n = self.config, self.kernels, self.device.empty, len(tokens)
        X, H, F = empty((n, c.width), np.float32), empty((n, c.width), self.dtype), empty((n, c.mlp), self.dtype)
        Y = empty((n, c.heads + 2 * c.kv_heads, 2, c.head // 2), np.float32)
        Q, A = empty((c.heads, n, c.head), self.dtype), empty((n, c.heads, c.head), self.dtype)

        kernels.embed(self.device.array(np.array(tokens, np.int32)), self.table, X)
        for i in self.progress(range(c.layers), "prompt"):
            layer = {name: tensor[i] for name, tensor in self.layers.items()}
            K, V = self.K[i, :, :n], self.V[i, :, :n]
            kernels.norm(X, layer["attention_gain"], H)
            kernels.linear(H, layer["qkv"], Y.reshape(n, -1))
            kernels.split_heads(Y, self.cos[:n], self.sin[:n], Q, K, V)
            kernels.attend(Q[None], K[None], V[None], A.swapaxes(0, 1)[None])
            kernels.add_linear(A.reshape(n, -1), layer["output"], X)
            kernels.norm(X, layer["mlp_gain"], H)
            kernels.gated_linear(H, layer["gate"], layer["up"], F)
            kernels.add_linear(F, layer["down"], X)

    def decode(self, token: int, position: int) -> NDArray[np.float32]:
        """The logits of what follows `token`. The cache must hold all positions before this one."""
        self.kernels.decode(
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
            logits=self.logits,
        )
        logits = self.logits.get()
        if not np.isfinite(logits).all():
            raise RuntimeError(f"the logits at position {position} are not finite: the model overflows, or is damaged")
        return logits

    def generate(self, prompt: list[int]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yields the likeliest next token and the logits that chose it, again and again until the cache is full."""
        *known, token = prompt
        if known:
            self.prefill(known)
        for position in range(len(known), self.length):
            logits = self.decode(token, position)
            token = int(logits.argmax())
            yield token, logits
