"""A read of an `out` tensor is an error exactly where no store can come before it."""

from pathlib import Path

import pytest

from harness import heddle

EACH = "grid i in tiles(N, 64)"
REFUSED = {
    "atomic": f"{EACH} {{ atomic_add(Y[0], sum(X[i])); }}",
    "compound": f"{EACH} {{ Y[i] += X[i]; }}",
    "compound in a loop": f"{EACH} {{ for _ in 0..n {{ Y[i] += X[i]; }} }}",
    "spelled out in a loop": f"{EACH} {{ for _ in 0..n {{ Y[i + 1] = maximum(X[i], Y[i + 1]); }} }}",
    "atomics in a loop of grids": f"for _ in 0..n {{ {EACH} {{ atomic_max(Y[i], X[i]); }} }}",
    "before the store": f"{EACH} {{ let y = Y[i]; Y[i] = X[i]; print(y); }}",
    "in the other arm": f"{EACH} {{ if n > 0 {{ Y[i] = 0; }} else {{ print(Y[i]); }} }}",
    "after a store that jumps away": f"{EACH} {{ if n > 0 {{ Y[i] = 0; continue; }} print(Y[i]); }}",
    "before a later grid": f"{EACH} {{ print(Y[i]); }} {EACH} {{ Y[i] = 0; }}",
    "outside a grid": f"if Y[0] > 0 {{ {EACH} {{ Y[i] = 0; }} }}",
    "in a call": f"let add = fn(A, i) {{ A[i] *= 2; }}; {EACH} {{ add(Y, i); }}",
    "what an exchange returns": "grid i in 0..N { print(atomic_exchange(Y[i], 1)); }",
}
ACCEPTED = {
    "after a store": f"{EACH} {{ Y[i] = 0; Y[i] += X[i]; }}",
    "after a branch that may store": f"{EACH} {{ if n > 0 {{ Y[i] = 0; }} Y[i] += X[i]; }}",
    "after an earlier grid": f"grid _ in 0..1 {{ Y[0] = 0; }} {EACH} {{ atomic_add(Y[0], sum(X[i])); }}",
    "on a later trip": f"{EACH} {{ for k in 0..n {{ if k > 0 {{ Y[i] += X[i]; }} else {{ Y[i] = 0; }} }} }}",
    "dropped on the first trip": f"{EACH} {{ for k in 0..n {{ Y[i] = X[i] + where(k > 0, Y[i], 0); }} }}",
    "zeroed on the first trip": f"{EACH} {{ for k in 0..n {{ Y[i] = X[i] + i32(k > 0) * Y[i]; }} }}",
    "a recurrence": "grid _ in 0..1 { for t in 0..N { Y[t] = Y[t - 1] + X[t]; } }",
    "in a loop of grids": f"var k = 0; while k < n {{ if k > 0 {{ print(Y[0]); }} {EACH} {{ Y[i] = k; }} k += 1; }}",
    "only for its shape": f"{EACH} {{ Y[i] = zeros(Y[i].shape, Y[i].dtype); }}",
    "ruled out by a constant": f"{EACH} {{ Y[i] = X[i] + where(false, Y[i], 0); }}",
    "an exchange as a store": f"{EACH} {{ atomic_exchange(Y[0], 1); }} {EACH} {{ atomic_add(Y[0], 1); }}",
    "after a task": f"{EACH} {{ await async {{ Y[i] = 0; }}; Y[i] += 1; }}",
}


def compiled(body, access, status):
    Path("k.tile").write_text(f"kernel k(n: i32, X: i32[N], Y: {access} i32[N]) {{ {body} }}")
    return heddle("k.tile", "--emit=ir", status=status).stderr


@pytest.mark.parametrize("name", REFUSED)
def test_refused(folder, name):
    message = compiled(REFUSED[name], "out", 1)
    assert "the 'out' tensor 'Y', but nothing can have stored to it" in message and "declare it 'inout'" in message
    compiled(REFUSED[name], "inout", 0)


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(folder, name):
    assert not compiled(ACCEPTED[name], "out", 0)
