"""Kernels unlike the acceptance programs must get the same structures from the same passes, and be right."""

from pathlib import Path

import pytest

from harness import heddle

HERE = Path(__file__).parent
ATTENTION_SIZES = {
    "windowed": "H=1 S=520 window=200",
    "ragged": "B=2 L=300 H=1",
    "capped": "H=1 S=300",
    "biased": "H=1 S=130 T=200",
    "prescaled": "H=1 S=300",
    "paged": "S=130 P=3 N=4",
    "any_width": "H=1 S=300",
}
# The sizes, whether a product stays in flight from trip to trip, and the loads that must use TMA.
PRODUCTS = {
    "any_width": ("M=200 N=264 K=328", True, "AB"),
    "transposed": ("M=200 N=88 K=344", True, "AB"),
    "gated": ("M=130 N=136 K=328", True, "XGU"),
    "gathered": ("T=50 M=130 N=136 K=456", True, "W"),
    "normalized": ("M=130 N=136 K=456", False, "XW"),
    "convolution": ("H=3 W=130 C=72 N=64", True, "XF"),
    "unrolled": ("H=3 W=130 C=72 N=64", True, "XF"),
    "single_precision": ("M=130 N=136 K=228", True, "AB"),
    "bytes": ("M=130 N=144 K=912", True, "A"),
    "by_hand": ("M=130 N=136 K=456", True, "AB"),
    "prefetched": ("M=130 K=456", True, "AB"),
    "linear_attention": ("H=2 S=500", True, "QKV"),
}


def trip_of(file, kernel, *flags):
    """All that `explain` says of the fast entry, and the steps of a consumer's trip."""
    told = heddle("explain", "--no-assemble", HERE / file, "-k", kernel, "--aligned", "--no-search", *flags).stdout
    return told, told.partition(", consumer\n")[2].partition("timeline")[0]


def in_order(text, *phrases):
    for phrase in phrases:
        _, found, text = text.partition(phrase)
        assert found, phrase


@pytest.mark.parametrize("kernel", ATTENTION_SIZES)
def test_attention_overlaps_softmax_with_the_next_product(kernel):
    told, trip = trip_of("attentions.tile", kernel)
    assert "copies K by TMA" in told and "copies V by TMA" in told
    in_order(
        trip,
        "K full",
        "takes its ping-pong turn",
        "wgmma",
        "V full",
        "wgmma from registers",
        "passes the ping-pong turn",
    )
    in_order(
        trip,
        "passes the ping-pong turn",
        "but the last 1",
        "K empty",
        "vector work",
        "waits for its products",
        "V empty",
    )


@pytest.mark.parametrize("kernel", PRODUCTS)
def test_product_keeps_its_ring(kernel):
    _, overlaps, by_tma = PRODUCTS[kernel]
    told, trip = trip_of("products.tile", kernel)
    assert "spatial schedule" in told and "multiplies with wgmma" in trip
    assert ("but the last" in trip) == overlaps
    assert all(f"copies {name} by TMA" in told for name in by_tma)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize(
    ("file", "kernel", "sizes"),
    [("attentions.tile", *case) for case in ATTENTION_SIZES.items()]
    + [("products.tile", kernel, case[0]) for kernel, case in PRODUCTS.items()],
)
def test_variant_agrees_with_the_reference(file, kernel, sizes, target):
    heddle("check", HERE / file, "-k", kernel, "-t", target, "--aligned", "--on=emu", "--seeds=1", *sizes.split())


def test_copying_producer_never_waits_for_its_own_copies():
    told = heddle("explain", "--no-assemble", HERE / "products.tile", "-k", "gathered", "--aligned").stdout
    trip = told.partition(", producer\n")[2].partition("in each trip")[0]
    in_order(trip, "empty", "in the background", "has its copies signal")
    assert "waits for its copies" not in trip
