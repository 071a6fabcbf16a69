"""The tasks of `perf.suite`, and the script that fits the gate, on synthetic families."""

from types import SimpleNamespace

import numpy as np
import pytest

from perf import families, fit_gate, held_out, suite
from perf.families import MIXED, NOTHING_NEW, SCORED, case_of, draws
from protoadapt.methods.consensus import Consensus
from protoadapt.methods.consensus.weights import FITTED_ON, GATES


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def table(domain, backbone):
        means = np.random.default_rng(ord(domain.parent.name)).standard_normal((12, 32))
        random, codes = np.random.default_rng(ord(domain.name)), np.repeat(range(12), 40)
        features = means[codes] + random.standard_normal(32) + 1.2 * random.standard_normal((len(codes), 32))
        return SimpleNamespace(features=features.astype(np.float32), labels=codes.astype(str))

    for domain in ("a/x", "a/y", "b/x", "b/y"):
        (tmp_path / domain).mkdir(parents=True)
    monkeypatch.setattr(families, "domain_table", table)
    return tmp_path


def cases(folder, settings, seeds, family):
    drawn = (draw for draw in draws(folder, settings, range(seeds), most=20) if draw.family == family)
    return [(draw, case_of(draw, folder, "", "no names")) for draw in drawn]


def test_each_setting_has_the_classes_that_it_names(folder):
    for draw, case in cases(folder, SCORED, 2, "a"):
        sizes, absent = np.unique(case.truth, return_counts=True)[1], set(case.labels) - set(case.truth)
        assert case.is_new.any() == (draw.setting not in NOTHING_NEW)
        assert bool(absent) == (draw.setting in ("partial", "universal"))
        assert (sizes.max() > 2 * sizes.min()) == (draw.setting in ("skewed", "rare"))
        assert draw.setting != "rare" or case.is_new.mean() == pytest.approx(0.08, abs=0.01)


def test_a_gate_fitted_on_one_family_serves_another(folder):
    gate = fit_gate.fit_gate(
        [fit_gate.example_of(*each, 1) for each in cases(folder, SCORED | MIXED, 3, "a")]
    )
    for shipped in GATES.values():  # or else weights.py is stale
        assert {name: [*each] for name, each in gate.items()} == {
            name: [*each] for name, each in shipped.items()
        }
    scores = [
        suite.by_consensus({"images": gate}, case)["score"] for _, case in cases(folder, SCORED, 2, "b")
    ]
    assert np.mean(scores) > 85


def test_a_family_is_never_scored_by_a_gate_that_saw_it():
    assert held_out.gates_without("one of your own") is GATES
    with pytest.raises(SystemExit, match="fit_gate"):
        held_out.gates_without(FITTED_ON[0])


def test_each_hand_set_number_has_an_ablation():
    numbers = set(Consensus().get_params()) - {"allow_unknown", "random_state"}
    assert numbers <= set(suite.ABLATIONS) and len(numbers) <= 15
