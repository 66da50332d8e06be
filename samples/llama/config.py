"""What a checkpoint's config.json says of the model, and a refusal of whatever llama.tile does not implement."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# For each setting that changes the arithmetic, the values that are implemented. The first is the default.
IMPLEMENTED: dict[str, list[Any]] = {
    "hidden_act": ["silu", "swish"],
    "attention_bias": [False],
    "mlp_bias": [False],
    "partial_rotary_factor": [1.0],
    "rope_type": ["default", "linear", "llama3"],
    "quantization_config": [None],
    "auto_map": [None],
}


@dataclass
class Config:
    layers: int
    width: int
    mlp: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    context: int  # the most tokens that the model can see
    eps: float
    tied: bool  # whether the table of embeddings also makes the logits
    rates: NDArray[np.float64]  # for each pair of a head's elements, the radians that it turns from a token to the next

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each of the checkpoint's tensors, by name."""
        layer = {
            "input_layernorm": (self.width,),
            "self_attn.q_proj": (self.heads * self.head, self.width),
            "self_attn.k_proj": (self.kv_heads * self.head, self.width),
            "self_attn.v_proj": (self.kv_heads * self.head, self.width),
            "self_attn.o_proj": (self.width, self.heads * self.head),
            "post_attention_layernorm": (self.width,),
            "mlp.gate_proj": (self.mlp, self.width),
            "mlp.up_proj": (self.mlp, self.width),
            "mlp.down_proj": (self.width, self.mlp),
        }
        shapes = {f"model.layers.{i}.{name}": shape for i in range(self.layers) for name, shape in layer.items()}
        shapes |= {"model.embed_tokens": (self.vocabulary, self.width), "model.norm": (self.width,)}
        if not self.tied:
            shapes["lm_head"] = (self.vocabulary, self.width)
        return {f"{name}.weight": shape for name, shape in shapes.items()}


def parse_config(settings: dict[str, Any]) -> Config:
    # Older checkpoints spread the rotary settings over several keys, and newer ones keep them in one.
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    if not isinstance(rope, dict):
        raise ValueError(f"config.json: rope_scaling is {rope!r}, not an object")
    settings = {"rope_type": rope.get("type"), **settings, **rope}

    def check(name: str, value: Any, implemented: list[Any]) -> None:
        if value not in implemented:
            raise ValueError(f"config.json: {name} is {value!r}, which this sample does not implement")

    def number(name: str, default: float | None = None, kinds: tuple[type, ...] = (int, float)) -> Any:
        value = default if settings.get(name) is None else settings[name]
        if value is None:
            raise ValueError(f"config.json: {name} is missing")
        if type(value) not in kinds or not 0 < value < np.inf:
            raise ValueError(f"config.json: {name} is {value!r}, not a positive {kinds[-1].__name__}")
        return value

    def size(name: str, default: int | None = None) -> int:
        return int(number(name, default, (int,)))

    check("model_type", settings.get("model_type"), ["llama", "mistral"])
    for name, implemented in IMPLEMENTED.items():
        check(name, settings.get(name) or implemented[0], implemented)

    width, heads = size("hidden_size"), size("num_attention_heads")
    kv_heads, head = size("num_key_value_heads", heads), size("head_dim", width // heads)
    if heads % kv_heads:
        raise ValueError(f"config.json: {heads} attention heads cannot share {kv_heads} key-value heads evenly")
    if head % 2:
        raise ValueError(f"config.json: head_dim is {head}, but rotary embedding needs pairs")

    rates = float(number("rope_theta", 10000)) ** (-np.arange(0, head, 2) / head)
    if settings["rope_type"] == "linear":
        rates /= number("factor")
    elif settings["rope_type"] == "llama3":
        # Pairs that turn often within the original context keep their rate, those that turn seldom are slowed.
        turns = number("original_max_position_embeddings") * rates / (2 * np.pi)
        rates *= np.interp(turns, [number("low_freq_factor"), number("high_freq_factor")], [1 / number("factor"), 1])

    context = size("max_position_embeddings", 2048)
    # A sliding window changes nothing until a text outgrows it.
    if settings["model_type"] == "mistral" and settings.get("sliding_window", 4096):
        context = min(context, size("sliding_window", 4096))
    return Config(
        layers=size("num_hidden_layers"),
        width=width,
        mlp=size("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head=head,
        vocabulary=size("vocab_size"),
        context=context,
        eps=float(number("rms_norm_eps", 1e-6)),
        tied=bool(settings.get("tie_word_embeddings")),
        rates=rates,
    )
