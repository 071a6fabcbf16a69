"""Each equation against values worked out by hand, and then the training."""

from math import e, log

import numpy as np
import pytest
import torch

from protoadapt import CPR
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr import losses
from protoadapt.methods.sgd import AnnealedSGD, balanced_draws

SHORT = {"steps": 60, "warmup": 20}


def logits(*samples):
    """One run; a sample is (f·p_0, f·p_1, f·r_0, f·r_1)."""
    return torch.tensor(samples, dtype=torch.float32).T[None]


def log_pc(*samples):
    return logits(*samples).log()


def mask(*values):
    return torch.tensor([values], dtype=torch.bool)


@pytest.mark.parametrize("use_split", [True, False])
def test_source_loss(use_split):
    found = losses.source_loss(
        logits([1, 0, -2, 3]), torch.tensor([[0]]), torch.tensor([0.5]), 0.1, use_split
    )
    eq7, eq4, eq5, eq8 = -log(e / (e + 1)), -log(e**2 / (e**2 + e**-3)), 2 - 0.5, -1 - -3
    assert found.item() == pytest.approx(eq7 + eq4 + 0.1 * (eq5 + use_split * eq8))


def test_consistency_is_eq_10_with_the_weak_view_as_teacher():
    strong, weak = log_pc([0.5, 0.5]).requires_grad_(), log_pc([0.9, 0.1]).requires_grad_()
    printed = losses.consistency(strong, weak, exchange=False)
    assert printed.item() == pytest.approx(0.5 * log(0.5 / 0.9) + 0.5 * log(0.5 / 0.1))
    assert losses.consistency(strong, weak, exchange=True).item() == pytest.approx(
        0.9 * log(1.8) + 0.1 * log(0.2)
    )
    printed.backward()
    assert weak.grad is None


def test_thresholds_follow_their_set_and_ignore_an_empty_one():
    rho, confidence = torch.tensor([0.5]), torch.tensor([[0.9, 0.7, 0.1]])
    assert losses.moving_threshold(rho, confidence, mask(1, 1, 0), 0.99).item() == pytest.approx(0.503)
    assert losses.moving_threshold(rho, confidence, mask(0, 0, 0), 0.99).item() == 0.5


@pytest.mark.parametrize(
    ("threshold", "consistency", "known", "unknown"),
    [(True, True, [0], [3]), (False, True, [0, 2], [3, 5]), (True, False, [0, 1], [3, 4])],
)
def test_selection_criteria(threshold, consistency, known, unknown):
    weak = losses.opinion(
        log_pc(
            [0.8, 0.1, 0.02, 0.08],  # known, and farthest from its own reciprocal point
            [0.8, 0.1, 0.08, 0.02],  # the classifiers differ
            [0.4, 0.3, 0.1, 0.2],  # unsure
            [0.1, 0.05, 0.8, 0.05],  # unknown, and the classifiers differ
            [0.1, 0.05, 0.05, 0.8],  # they agree
            [0.3, 0.2, 0.4, 0.1],  # unsure
        )
    )
    selected = losses.select(weak, torch.tensor([0.6]), torch.tensor([0.6]), threshold, consistency)
    assert [each[0].nonzero().ravel().tolist() for each in selected] == [known, unknown]


def test_a_strong_view_needs_the_same_nearest_point():
    joined = losses.with_strong_views(mask(1, 1, 0), torch.tensor([[0, 1, 2]]), torch.tensor([[0, 3, 2]]))
    assert torch.equal(joined, mask(1, 1, 0, 1, 0, 0))


def test_entropy_weights_the_smaller_set_more_and_is_zero_without_one():
    values = log_pc([0.5, 0.5], [0.5, 0.5], [0.9, 0.1])
    expected = log(2) / 3 - 2 / 3 * (0.9 * log(0.9) + 0.1 * log(0.1))
    assert losses.weighted_entropy(values, mask(1, 1, 0), mask(0, 0, 1)).item() == pytest.approx(expected)
    for known, unknown in [(1, 0), (0, 1), (0, 0)]:
        assert losses.weighted_entropy(values, mask(*[known] * 3), mask(*[unknown] * 3)).item() == 0


def test_the_optimiser_is_pytorchs_nesterov_sgd():
    ours, theirs = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    optimiser = AnnealedSGD([([ours], 0.01)], steps=20)
    reference = torch.optim.SGD([theirs], 0.01, momentum=0.9, weight_decay=5e-4, nesterov=True)
    for step in range(20):
        optimiser.descend(ours.pow(4).sum(), step)
        reference.param_groups[0]["lr"] = 0.01 * (1 + 10 * step / 20) ** -0.75
        reference.zero_grad()
        theirs.pow(4).sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_source_batches_are_class_balanced():
    codes = np.array([1] * 98 + [0, 2])
    drawn = codes[balanced_draws(codes, (3000,), np.random.default_rng(0))]
    np.testing.assert_allclose(np.bincount(drawn) / 3000, 1 / 3, atol=0.03)


def test_a_run_has_the_same_bits_alone_and_among_others(shifted_blobs):
    problems = [Problem(*shifted_blobs(seed, new=True, each=20 + seed, width=150)[:3]) for seed in range(3)]
    fits = [(CPR(**SHORT, random_state=seed), problem) for problem in problems for seed in range(3)]
    CPR.fit_many(fits)
    for together, problem in fits[::4]:
        alone = CPR(**together.get_params()).fit(*problem[:3])
        np.testing.assert_array_equal(alone.points_, together.points_)
        np.testing.assert_array_equal(alone.curves_, together.curves_)


@pytest.mark.parametrize(
    "change",
    [{"split_loss": False}, {"warmup": 0}, {"consistency_criterion": False}, {"threshold_criterion": False}],
)
def test_each_ablation_changes_the_training(change):
    random = np.random.default_rng(0)
    problem = random.random((60, 10)), np.arange(60) % 3, random.random((60, 10))
    base = SHORT | {"alpha": 0.5}
    assert not np.array_equal(CPR(**base).fit(*problem).points_, CPR(**base | change).fit(*problem).points_)


def test_entropy_starts_with_the_adaptation_phase(shifted_blobs):
    fitted = CPR(steps=150, warmup=100).fit(*shifted_blobs(new=True)[:3])
    assert fitted.curve_steps_.tolist() == [50, 100, 150]
    assert (fitted.curves_["loss_entropy"] > 0).tolist() == [False, False, True]


def test_schedules():
    def schedule(rows, **params):
        config = CPR(**params).scheduled(Problem(range(rows), None, range(9)))
        return config.warmup, config.steps

    assert schedule(2817) == (1000, 2000)
    assert schedule(152_397, steps=10_000) == (4233, 10_000)
    assert schedule(152_397) == (4233, 8466)
    assert schedule(152_397, warmup=0) == (0, 2000)
    with pytest.raises(ValueError, match="nothing is adapted"):
        CPR(steps=1000).check_params()


def test_views_are_used_and_checked(shifted_blobs):
    source, labels, target, _ = shifted_blobs(new=True)
    views = np.stack([target, target + 1], axis=1)[:, None]
    with_views = CPR(**SHORT).fit(source, labels, target, target_views=views)
    assert not np.array_equal(with_views.points_, CPR(**SHORT).fit(source, labels, target).points_)
    with pytest.raises(ValueError, match=r"must be \(120, pairs, 2, 24\)"):
        CPR(**SHORT).fit(source, labels, target, target_views=views[1:])
