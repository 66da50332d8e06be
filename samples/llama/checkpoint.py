"""A model's files in Hugging Face's layout, from a folder or from the hub."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open
from transformers import AutoTokenizer

from config import parse_config


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a JSON object: {error}") from None


class Checkpoint:
    """Reads the small files at once, so that a model or a prompt is refused before any weights are downloaded."""

    def __init__(self, name: str) -> None:
        self.name = name
        folder = self.fetch("*config.json", "tokenizer*", "*_tokens*.json", "vocab.json", "merges.txt", "*.jinja")
        settings = read_json(folder / "config.json")
        self.config = parse_config(settings)
        if not any((folder / file).exists() for file in ("tokenizer.json", "tokenizer.model", "vocab.json")):
            raise FileNotFoundError(f"{name} has no tokenizer.json")
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # The tokenizers library raises nothing narrower.
            raise ValueError(f"cannot read the tokenizer of {name}: {error}") from None
        generation = read_json(path) if (path := folder / "generation_config.json").exists() else {}
        ends = [settings.get("eos_token_id"), generation.get("eos_token_id"), self.tokenizer.eos_token_id]
        self.end_tokens = {int(token) for end in ends if end is not None for token in np.ravel(end)}

    def fetch(self, *patterns: str) -> Path:
        """The model's folder, once it holds the files that match."""
        if Path(self.name).is_dir():
            return Path(self.name)
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", self.name):
            raise FileNotFoundError(f"there is no folder {self.name}, and a name on Hugging Face reads OWNER/MODEL")
        try:
            return Path(snapshot_download(self.name, allow_patterns=list(patterns)))
        except OSError as error:
            raise OSError(f"there is no folder {self.name}, nor could it be downloaded: {error}") from None

    def encode(self, prompt: str, chat: bool) -> list[int]:
        """With `chat`, a model that has a chat template sees the prompt as a user's message."""
        if re.search("[\udc80-\udcff]", prompt):  # So Python keeps the bytes of an argument that it cannot decode.
            raise ValueError("the prompt is not valid text in this locale")
        if chat and self.tokenizer.chat_template:
            message = {"role": "user", "content": prompt}
            return list(self.tokenizer.apply_chat_template([message], add_generation_prompt=True, return_dict=False))
        return list(self.tokenizer.encode(prompt))

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def weights(self) -> "Weights":
        return Weights(self.fetch("model*.safetensors*"), self.config.shapes())


class Weights:
    """Reads one tensor at a time: a vector as f32, and a matrix as f16 if the model is stored so, or else as bf16."""

    def __init__(self, folder: Path, shapes: dict[str, tuple[int, ...]]) -> None:
        names = {"model.safetensors"}
        if not (folder / "model.safetensors").exists() and (index := folder / "model.safetensors.index.json").exists():
            names = set(read_json(index).get("weight_map", {}).values())
        self.files: dict[str, Any] = {}
        for path in sorted(folder / name for name in names):
            try:
                file: Any = safe_open(path, framework="pt")
            except (OSError, SafetensorError) as error:
                raise OSError(f"cannot read {path}: {error}") from None
            self.files |= dict.fromkeys(file.keys(), file)

        # A tensor that nothing reads, such as a bias, shows that the model is not the one that llama.tile computes.
        for name in sorted(self.files.keys() - shapes.keys()):
            if name != "lm_head.weight" and not name.endswith("rotary_emb.inv_freq"):
                raise ValueError(f"the checkpoint has {name}, which this sample does not implement")
        stored = {name: file.get_slice(name) for name, file in self.files.items()}
        for name, shape in shapes.items():
            if name not in stored:
                raise ValueError(f"the checkpoint lacks {name}")
            if (found := tuple(stored[name].get_shape())) != shape:
                raise ValueError(f"{name} has the shape {found}, but config.json implies {shape}")
            if (element := stored[name].get_dtype()) not in ("BF16", "F16", "F32"):
                raise ValueError(f"{name} holds {element}, which this sample does not implement")
        is_f16 = all(stored[name].get_dtype() == "F16" for name, shape in shapes.items() if len(shape) == 2)
        self.dtype = torch.float16 if is_f16 else torch.bfloat16

        has_tied_copy = "lm_head.weight" in stored.keys() - shapes.keys()
        if has_tied_copy and not torch.equal(self["lm_head.weight"], self["model.embed_tokens.weight"]):
            raise ValueError("config.json ties lm_head.weight to the embeddings, but the checkpoint's differ")

    def __getitem__(self, name: str) -> torch.Tensor:
        tensor = self.files[name].get_tensor(name)
        # In the file it may not start at a multiple of 16 bytes, which the fast entries need.
        return tensor.to(torch.float32 if tensor.ndim == 1 else self.dtype, copy=True)
