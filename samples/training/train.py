"""Trains a one-layer transformer through Heddle's attention, forward and backward, on a GPU if there is one.

At each position it must name the token that came two places earlier, which only attention can bring there.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import nn

import heddle

VOCABULARY, LENGTH, HEADS, HEAD, LAG = 16, 64, 2, 64, 2
WIDTH = HEADS * HEAD

SAMPLES = Path(__file__).resolve().parents[1]
forward = heddle.load(SAMPLES / "attention.tile", D=HEAD, BQ=64, BK=64).attention
backward = heddle.load(SAMPLES / "attention_backward.tile", D=HEAD, OUTER=64).attention_backward


def gradients_of(inputs: Any, outputs: Any, gradients: Any) -> Any:
    """The second output, the logarithm of each row's sum, only serves this function."""
    (q, k, v, scale), (o, log_sums), (d_o, _) = inputs, outputs, gradients
    return *backward(q, k, v, o, log_sums, d_o, scale), None


attention = forward.with_backward(gradients_of)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.qkv, self.logits = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Any) -> Any:
        qkv = self.qkv(self.tokens(tokens) + self.positions.weight).bfloat16()
        q, k, v = qkv.view(-1, LENGTH, 3, HEADS, HEAD).permute(2, 0, 3, 1, 4).flatten(1, 2).contiguous()
        o, _ = attention(q, k, v, HEAD**-0.5)
        return self.logits(o.view(-1, HEADS, LENGTH, HEAD).transpose(1, 2).flatten(2).float())


def train(steps: int, device: str, compiled: bool = False) -> list[float]:
    torch.manual_seed(0)
    model = Model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    run = torch.compile(model, fullgraph=True) if compiled else model
    losses = []
    for step in range(steps):
        tokens = torch.randint(VOCABULARY, (4, LENGTH)).to(device)
        loss = nn.functional.cross_entropy(run(tokens)[:, LAG:].flatten(0, 1), tokens[:, :-LAG].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % 10 == 0 or step == steps - 1:
            print(f"step {step:3}: loss {losses[-1]:.3f}", flush=True)
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60, help="default: 60")
    parser.add_argument("--compile", action="store_true", help="run the model under torch.compile")
    options = parser.parse_args()
    train(options.steps, "cuda" if torch.cuda.is_available() else "cpu", options.compile)
