"""`heddle explain`, as text and as the picture in the README."""

from xml.etree import ElementTree

from harness import ROOT, assert_golden, heddle


def test_golden_text():
    assert_golden(heddle("explain", ROOT / "samples/gemm.tile").stdout, ROOT / "test/golden/gemm.explain.txt")


def test_golden_picture(tmp_path):
    heddle("explain", ROOT / "samples/gemm.tile", "-o", tmp_path / "gemm.svg")
    assert_golden((tmp_path / "gemm.svg").read_text(), ROOT / "docs/gemm.svg")


def test_each_sample_has_a_picture_that_calls_its_lengths_estimates(tmp_path):
    for sample in sorted((ROOT / "samples").glob("*.tile")):
        heddle("explain", "--no-assemble", sample, "-o", tmp_path / "picture.svg")
        assert "estimate" in "".join(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext()), sample
