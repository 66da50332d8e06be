"""Llama in NumPy and f64, from its config.json and its tensors. It shares no code with the sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]


def rope_rate(rope: dict[str, Any], fraction: float) -> float:
    rate = float(rope.get("rope_theta", 10000) ** -fraction)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return rate
    slowed = rate / float(rope["factor"])
    if kind == "linear":
        return slowed
    wavelength, context = 2 * np.pi / rate, rope["original_max_position_embeddings"]
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    if wavelength < context / high:
        return rate
    if wavelength > context / low:
        return slowed
    share = float((context / wavelength - low) / (high - low))
    return share * rate + (1 - share) * slowed


def logits_of(settings: dict[str, Any], tensors: dict[str, Tensor], tokens: list[int]) -> Tensor:
    """The logits after each of the tokens."""
    count, heads = len(tokens), settings["num_attention_heads"]
    head = settings.get("head_dim", settings["hidden_size"] // heads)
    rope = settings | settings.get("rope_scaling", {}) | settings.get("rope_parameters", {})
    phases = np.exp(1j * np.outer(range(count), [rope_rate(rope, lane / head) for lane in range(0, head, 2)]))

    def weight(name: str) -> Tensor:
        return tensors[f"{name}.weight"].astype(np.float64)

    def norm(x: Tensor, name: str) -> Any:
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + settings["rms_norm_eps"]) * weight(name)

    def in_heads(x: Tensor) -> Tensor:
        split = x.reshape(count, -1, head).swapaxes(0, 1)
        return split.repeat(heads // len(split), axis=0)

    def rotated(x: Tensor) -> Any:
        return (x[..., : head // 2] + 1j * x[..., head // 2 :]) * phases

    x = weight("model.embed_tokens")[tokens]
    for i in range(settings["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (in_heads(h @ weight(f"{layer}.self_attn.{name}_proj").T) for name in "qkv")
        scores = (rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / np.sqrt(head)
        odds = np.tril(np.exp(scores))
        mixed = odds / odds.sum(-1, keepdims=True) @ v
        x = x + np.hstack(list(mixed)) @ weight(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    last = "model.embed_tokens" if settings.get("tie_word_embeddings") else "lm_head"
    return np.asarray(norm(x, "model.norm") @ weight(last).T)
