"""A rewrite that means the same must keep a kernel's estimated time within 5%."""

import json
import os
import random

import pytest

from harness import heddle

GEMM = """
kernel k(A: bf16[M, K], B: bf16[K, N], C: out bf16[M, N], Z: out f32[M]) {{
    grid m in tiles(M, 128), n in tiles(N, 256) {{
        var acc = zeros({shape});
        for k in tiles(K, 64) {{ {body} }}
        C[m, n] = {result};
    }}
    {second}
}}"""
ATTENTION = """
kernel k(Q: bf16[H, S, 128], K: bf16[H, S, 128], V: bf16[H, S, 128], scale: f32,
         O: out bf16[H, S, 128], Z: out f32[S]) {{
    require S % 128 == 0;
    grid h in 0..H, q in tiles(S, 128) {{
        let query = Q[h, q, :];
        var (top, total, acc) = (full((q, 1), -inf), zeros((q, 1)), zeros((q, 128)));
        for k in tiles(S, 128) {{ {body} }}
        O[h, q, :] = acc / total;
    }}
    {second}
}}"""
# Each line, and those that must come before it.
ATTENTION_LINES = {
    "key": ("let key = K[h, k, :];", ""),
    "value": ("let value = V[h, k, :];", ""),
    "score": ("let score = {score};", "key"),
    "next": ("let next = fmax(top, nanmax(score, axis = 1, keepdims = true) * scale);", "score"),
    "p": ("let p = exp2(score * scale - next);", "next"),
    "decay": ("let decay = exp2(top - next);", "next"),
    "total": ("total = {decayed_total} + sum(p, axis = 1, keepdims = true);", "p decay"),
    "acc": ("acc = {acc};", "p decay value"),
    "top": ("top = next;", "decay"),
}


def product(rng, a, b):
    return f"(({b}).T @ ({a}).T).T" if rng and rng.random() < 0.5 else f"({a}) @ ({b})"


def second_grid(rng, size):
    return f"grid i in tiles({size}, 256) {{ Z[i] = zeros((i,)); }}" if rng and rng.random() < 0.5 else ""


def gemm(rng, _target):
    if rng and rng.random() < 0.5:
        parts = {"shape": "(n, m)", "body": "acc += B[k, n].T @ A[m, k].T;", "result": "acc.T"}
    else:
        parts = {"shape": "(m, n)", "body": f"acc += {product(rng, 'A[m, k]', 'B[k, n]')};", "result": "acc"}
    return GEMM.format(**parts, second=second_grid(rng, "M")), "M=4096 N=4096 K=4096"


def attention(rng, target):
    order = []
    while len(order) < len(ATTENTION_LINES):
        ready = [n for n, (_, needs) in ATTENTION_LINES.items() if n not in order and set(needs.split()) <= set(order)]
        order.append(rng.choice(ready) if rng else ready[0])
    pick = rng.choice if rng else lambda choices: choices[0]
    # The language keeps the order of multiplications, so the last three do one more for each element. Where
    # vector work binds, as on AMD, that is no harmless rewrite.
    groupings = [
        "acc * (decay * scale)",
        "(scale * decay) * acc",
        "acc * decay * scale",
        "scale * acc * decay",
        "decay * (scale * acc)",
    ]
    decayed = pick(groupings[:2] if target.startswith("gfx") else groupings)
    terms = [decayed, product(rng, "bf16(p)", "value")]
    parts = {
        "score": product(rng, "query", "key.T"),
        "decayed_total": pick(["total * decay", "decay * total"]),
        "acc": " + ".join(pick([terms, terms[::-1]])),
    }
    body = " ".join(ATTENTION_LINES[name][0].format(**parts) for name in order)
    return ATTENTION.format(body=body, second=second_grid(rng, "S")), "H=32 S=2048 scale=1.0"


def seconds(folder, target, source, sizes):
    (folder / "k.tile").write_text(source)
    printed = heddle(
        "estimate", "k.tile", "-t", target, "--aligned", "--json", *sizes.split(), env={"HEDDLE_VERIFY": "0"}
    )
    return json.loads(printed.stdout)["seconds"]


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "gfx950"])
@pytest.mark.parametrize("kernel", [gemm, attention])
def test_a_harmless_rewrite_keeps_the_estimate(folder, target, kernel):
    plain = seconds(folder, target, *kernel(None, target))
    for seed in range(int(os.environ.get("HEDDLE_REWRITES", 2))):
        source, sizes = kernel(random.Random(f"{target} {seed}"), target)
        assert seconds(folder, target, source, sizes) == pytest.approx(plain, rel=0.05), source
