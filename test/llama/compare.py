"""`make model`: runs samples/llama as a user would, on the emulator as sm_90a, and judges it by `transformers`."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from . import tiny
from .reference import Tensor, logits_of

PROMPT, MOST_TOKENS = "What is the capital of France?", 12


def require(holds: Any, complaint: str) -> None:
    if not holds:
        sys.exit(f"failed: {complaint}")


def logits_by(model: Any, tokens: list[int]) -> Tensor:
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens])).logits[0].double())


def check_reference() -> None:
    """CI trusts reference.py, also with the rotary scalings that the real model lacks."""
    tokens = list(range(tiny.PROMPT_TOKENS))
    for settings in (tiny.SETTINGS, tiny.OTHER_SETTINGS):
        tensors = tiny.random_tensors(settings)
        config = transformers.AutoConfig.for_model(**json.loads(json.dumps(settings)))  # It changes what it is given.
        model = transformers.AutoModelForCausalLM.from_config(config)
        model.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()}, strict=False)
        error = np.abs(logits_by(model, tokens) - logits_of(settings, tensors, tokens)).max()
        require(error < 1e-4, f"reference.py differs from transformers by {error} on a tiny {settings['model_type']}")


def generate(name: str) -> tuple[list[int], Tensor, list[str]]:
    """The prompt's tokens, the logits of each new token, and the entry of each dispatch."""
    with tempfile.TemporaryDirectory() as folder:
        saved, statistics = Path(folder, "logits.npz"), Path(folder, "dispatches")
        options = [f"--tokens={MOST_TOKENS}", "--emulate=sm_90a", f"--logits={saved}"]
        env = os.environ | {"HEDDLE_EMU_STATS": str(statistics)}
        print(f"{name}, asked: {PROMPT}", flush=True)
        done = subprocess.run([sys.executable, str(tiny.SAMPLE / "generate.py"), name, PROMPT, *options], env=env)
        require(done.returncode == 0, "generate.py did not finish")
        entries = [json.loads(line)["entry"] for line in statistics.read_text().splitlines()]
        with np.load(saved) as arrays:
            return arrays["prompt"].tolist(), arrays["logits"], entries


def main(name: str) -> None:
    transformers.logging.disable_progress_bar()
    check_reference()
    prompt, ours, entries = generate(name)
    print(f"\n{len(prompt)} tokens of prompt and {len(ours)} new ones took these dispatches:")
    for entry, count in Counter(entries).items():
        print(f"{count:6} {entry}")
    layers = transformers.AutoConfig.from_pretrained(name).num_hidden_layers
    require(tiny.took_fast_entries(entries, layers, len(ours)), "an entry was not fast, or a token not one dispatch")

    # Each contestant reads the same tokens, so one different choice cannot lead them apart.
    tokens = [*prompt, *ours.argmax(1)[:-1].tolist()]
    exact, theirs = (
        logits_by(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype), tokens)[len(prompt) - 1 :]
        for dtype in (torch.float32, torch.bfloat16)
    )
    print(
        f"\n{ours.size} logits, against transformers {transformers.__version__} in f32 (PyTorch {torch.__version__}):"
    )
    print(f"{'':22}{'rms error':>10}{'largest':>10}{'same token':>12}")
    errors = []
    for who, logits in (("Heddle", ours), ("transformers in bf16", theirs)):
        rms, largest = np.sqrt(np.mean((logits - exact) ** 2)), np.abs(logits - exact).max()
        same = f"{np.sum(logits.argmax(1) == exact.argmax(1))} of {len(exact)}"
        print(f"{who:22}{rms:10.4f}{largest:10.4f}{same:>12}")
        errors.append(np.array([rms, largest]))
    require(np.all(errors[0] <= errors[1]), "Heddle's logits are further from f32 than those of transformers in bf16")
    print("ok")


if __name__ == "__main__":
    main(*sys.argv[1:])
