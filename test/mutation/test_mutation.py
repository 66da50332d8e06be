"""The checker alone must reject the mutants that can never be harmless. `make mutate` judges the rest."""

import re

import pytest

from mutation.mutants import mutants_of
from mutation.subjects import SUBJECTS, Subject


@pytest.mark.parametrize("subject", [Subject("gemm", "sm_90a"), Subject("attention", "sm_90a")], ids=str)
def test_wrong_phases_and_counts_are_rejected(subject, tmp_path):
    path = tmp_path / "mutant.ir"
    path.write_text(subject.ir)
    assert not subject.rejects(path)
    mutants = [mutant for mutant in mutants_of(subject.ir) if mutant.kind in ("phase", "count")]
    assert len(mutants) > 10
    for mutant in mutants:
        path.write_text(mutant.text)
        assert subject.rejects(path), mutant


def test_a_wait_for_other_tiles_or_runs_is_rejected():
    subject = Subject("layers", "sm_90a")
    mutants = [mutant for mutant in mutants_of(subject.ir) if mutant.kind != "move" and "tile_" in mutant.original]
    assert len(mutants) > 10
    assert [mutant for mutant in mutants if subject.verdict(mutant.text, seeds=0) != "checker"] == []


def test_a_ring_within_a_role_neither_skips_a_slot_nor_takes_one_twice(tmp_path):
    subject, path = Subject("vectors", "gfx942"), tmp_path / "mutant.ir"
    dropped = [each for each in mutants_of(subject.ir) if each.kind == "drop" and each.original.startswith("advance")]
    assert dropped
    for mutant in dropped:
        path.write_text(mutant.text)
        assert subject.rejects(path), mutant


def test_the_emulator_sees_what_the_checker_sees(tmp_path):
    subject, path = Subject("gemm", "sm_90a"), tmp_path / "mutant.ir"
    for kind in ("drop", "phase", "count"):
        path.write_text(next(mutant for mutant in mutants_of(subject.ir) if mutant.kind == kind).text)
        assert subject.rejects(path) and subject.misbehaves(path), kind


@pytest.mark.parametrize(
    ("program", "target", "structure"),
    [
        ("mixed_copies", "sm_90a", r"arrive .*copies"),
        ("attention", "sm_90a", r"take_turn"),
        ("attn_bwd", "sm_90a", r"finish %\d+, %\d+.*pending"),
        ("attention", "sm_100a", r"consumers=iterations"),
        ("gemm", "gfx950", r"swap"),
        ("layers", "sm_90a", r"(?s)head_start.*late producer.*tile_wait"),
        ("relay", "sm_100a", r"tile_wait .*box = \[1, 1\]"),
        ("branches", "sm_90a", r"grid_wait .*pending = 1"),
    ],
)
def test_the_subjects_keep_their_structures(program, target, structure):
    subjects = [subject for subject in SUBJECTS if (subject.program, subject.target) == (program, target)]
    assert any(re.search(structure, subject.ir) for subject in subjects)
