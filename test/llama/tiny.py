"""Tiny models with random weights for samples/llama, and how close its logits must be to reference.py's."""

from typing import Any

import numpy as np

from harness import ROOT

from .reference import Tensor, logits_of

SAMPLE = ROOT / "samples/llama"
# No size is a whole number of tiles, the heads are wider than hidden_size implies, and the rotary rates lie in all
# three of Llama 3's bands.
SETTINGS: dict[str, Any] = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 168,
    "intermediate_size": 296,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 261,
    "max_position_embeddings": 256,
    "rms_norm_eps": 0.01,
    "rope_theta": 500.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}
# The other side of each choice: tied embeddings, no grouped heads, the newer rotary settings, and unaligned rows.
OTHER_SETTINGS: dict[str, Any] = {
    "model_type": "mistral",
    "num_hidden_layers": 1,
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 261,
    "max_position_embeddings": 256,
    "sliding_window": None,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {"rope_type": "linear", "rope_theta": 100, "factor": 4.0},
    "tie_word_embeddings": True,
}
PROMPT_TOKENS, NEW_TOKENS = 139, 3  # The prompt fills more than one tile of every kernel.
# The most by which a logit may be off, as a share of the logits' root mean square: eight roundings of the type.
TOLERANCE = {"bf16": 8 * 2.0**-8, "f16": 8 * 2.0**-11}


def random_tensors(settings: dict[str, Any]) -> dict[str, Tensor]:
    """In f32, with values that bf16 holds exactly."""
    width, mlp, heads = (settings[name] for name in ("hidden_size", "intermediate_size", "num_attention_heads"))
    head = settings.get("head_dim", width // heads)
    q, kv = heads * head, settings.get("num_key_value_heads", heads) * head
    layer: dict[str, tuple[int, ...]] = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    layer |= {"self_attn.q_proj": (q, width), "self_attn.k_proj": (kv, width), "self_attn.v_proj": (kv, width)}
    layer |= {"self_attn.o_proj": (width, q), "mlp.down_proj": (width, mlp)}
    layer |= {"mlp.gate_proj": (mlp, width), "mlp.up_proj": (mlp, width)}
    shapes = {f"model.layers.{i}.{name}": layer[name] for i in range(settings["num_hidden_layers"]) for name in layer}
    shapes |= {"model.embed_tokens": (settings["vocab_size"], width), "model.norm": (width,)}
    if not settings.get("tie_word_embeddings"):
        shapes["lm_head"] = shapes["model.embed_tokens"]
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = rng.uniform(0.5, 1.5, shape) if len(shape) == 1 else rng.normal(0, shape[1] ** -0.5, shape)
        tensors[f"{name}.weight"] = (values.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
    return tensors


def error_of(settings: dict[str, Any], tensors: dict[str, Tensor], prompt: list[int], logits: Tensor) -> float:
    """The largest error in the logits of a greedy reply, as a share of their root mean square."""
    wanted = logits_of(settings, tensors, [*prompt, *logits.argmax(1)[:-1]])[len(prompt) - 1 :]
    return float(np.abs(logits - wanted).max() / np.sqrt(np.mean(wanted**2)))


def took_fast_entries(entries: list[str], layers: int, new_tokens: int) -> bool:
    """Whether these are the dispatches of a prompt, and then one for each new token, with none on a general entry."""
    layer = ["norm", "linear", "split_heads", "attend", "add_linear", "norm", "gated_linear", "add_linear"]
    # At sizes where embed and norm need no alignment, each has only one entry.
    named = [f"{entry}_fast" if entry in ("embed", "norm") else entry for entry in entries]
    return named == [f"{kernel}_fast" for kernel in ["embed", *layer * layers, *["decode"] * new_tokens]]
