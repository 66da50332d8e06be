#!/usr/bin/env python3
"""Prints a Llama-style model's reply to a prompt, on a GPU if there is one and otherwise on the processor."""

import argparse
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from checkpoint import Checkpoint
from model import Model


def say(message: str) -> None:
    print(message, file=sys.stderr)


def reply(options: argparse.Namespace) -> None:
    if options.logits and not Path(options.logits).parent.is_dir():
        raise FileNotFoundError(f"there is no folder for {options.logits}")
    checkpoint = Checkpoint(options.model)
    config, prompt = checkpoint.config, checkpoint.encode(options.prompt, chat=not options.raw)
    if not prompt:
        raise ValueError("the prompt is empty")
    if len(prompt) > config.context:
        raise ValueError(f"the prompt has {len(prompt)} tokens, but the model takes at most {config.context}")
    if max(prompt) >= config.vocabulary:
        raise ValueError(f"the tokenizer gives the token {max(prompt)}, but the model has only {config.vocabulary}")
    weights = checkpoint.weights()

    if options.emulate:
        os.environ["HEDDLE_ON"] = f"emu:{options.emulate}"
        os.environ.setdefault("HEDDLE_EMU_CHECKS", "off")
    device = "cuda" if torch.cuda.is_available() and not options.emulate else "cpu"
    host = f"the processor (HEDDLE_ON={os.environ.get('HEDDLE_ON') or 'ref'})"
    say(f"Running on {torch.cuda.get_device_name() if device == 'cuda' else host}")
    length = min(len(prompt) + options.tokens - 1, config.context)  # The reply's last token needs no place.
    model = Model(config, weights, device, length, lambda steps, what: tqdm(steps, what, unit="layer"))

    tokens, logits, shown = [], [], 0
    for token, scores in model.generate(prompt):
        if options.logits:
            logits.append(scores.numpy())
        if token in checkpoint.end_tokens:
            break
        tokens.append(token)
        text = checkpoint.decode(tokens).rstrip("\ufffd")  # A token may end in the middle of a character.
        print(text[shown:], end="", flush=True)
        shown = max(shown, len(text))
    print(checkpoint.decode(tokens)[shown:], flush=True)
    if token not in checkpoint.end_tokens:
        limit = "--tokens" if len(tokens) == options.tokens else "the model's context"
        say(f"The reply was cut off after {len(tokens)} tokens, by {limit}")
    if options.logits:
        np.savez(options.logits, prompt=prompt, logits=logits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on Hugging Face such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=256, metavar="N", help="the longest reply (default: 256)")
    parser.add_argument("--raw", action="store_true", help="continue the prompt, with no chat template")
    parser.add_argument("--emulate", metavar="TARGET", help="run on the emulator as this target, such as gfx942")
    parser.add_argument("--logits", metavar="FILE.npz", help="save the prompt's tokens and each new token's logits")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        reply(options)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python would put off Ctrl-C until an emulated kernel has ended.
        signal.signal(number, signal.SIG_DFL)
    main()
