"""The rules of UAN, CMU, DCC, ROS, DANCE and GLC, against values worked out by hand or the long way."""

from itertools import product
from math import exp, log

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import entropy

from protoadapt.errors import InputError, TrainingError
from protoadapt.methods import cmu, dance, dcc, estimator_class, glc, layers, ros, uan
from protoadapt.methods.heads import affine
from protoadapt.methods.prototypes import unit
from protoadapt.methods.sgd import AnnealedSGD, epoch_draws
from tests.support import BRIEF, python, rotations_of

DEEP = ["uan", "cmu", "dcc", "ros", "dance", "glc"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fitted(name, blobs, **params):
    estimator, (source, labels, target, _) = estimator_class(name)(**BRIEF[name] | params), blobs
    return estimator.fit(
        source, labels, target, *map(rotations_of, [source, target] * estimator.uses_rotations)
    )


def test_the_loop_is_pytorchs_sgd_and_goes_on_where_it_stopped():
    ours, theirs = (torch.tensor([1.0, -2], requires_grad=True) for _ in range(2))
    loop = AnnealedSGD([([ours], 0.1)], 4, weight_decay=0.01, level_from=4)
    for steps in (2, 5):
        loop.minimise(ours.square().sum() for _ in range(steps))
    plain = torch.optim.SGD([theirs], momentum=0.9, weight_decay=0.01, nesterov=True)
    for step in range(7):
        plain.param_groups[0]["lr"] = 0.1 * (1 + 10 * min(1, step / 4)) ** -0.75
        theirs.grad = 2 * theirs.detach()
        plain.step()
    assert_allclose(ours.detach(), theirs.detach(), rtol=1e-5)


def test_an_epoch_sees_each_row_once(random):
    assert np.sort(epoch_draws(6, 2, 3, random).reshape(2, 6)).tolist() == [[*range(6)]] * 2


def test_a_saved_layer_is_the_trained_one_in_evaluation_mode(random):
    layer, norm, rows = layers.NormedDense((5, 3), random), torch.nn.BatchNorm1d(3), torch.eye(8, 5) * 9
    with torch.no_grad():
        linear = rows @ layer.weight + layer.bias
        assert_allclose(
            torch.cat(layer.apart(rows, [3, 5])), torch.cat([*map(norm, linear.split([3, 5]))]), atol=1e-5
        )
        assert_allclose(affine(rows.numpy(), layer.array()), norm.eval()(linear), atol=1e-5)


def test_the_adversarys_gradient_is_reversed():
    rows = torch.tensor([0.0, log(3)], requires_grad=True)
    loss = layers.domain_loss(layers.reversed_gradient(rows, log(3)), np.float32([2, 1]))
    loss.backward()
    assert loss.item() == pytest.approx(2 * log(2) + log(4))
    assert_allclose(rows.grad, -0.5 * np.array([2 * -0.5, 0.75]), rtol=1e-5)  # 2 / (1 + 1/3) - 1 is a half


def test_uan_weights_the_target_like_source_and_the_source_like_target():
    logits = np.float32([[0, 0], [0, 0], [900, 0]] * 2)
    # Source: entropy less likeness is 0.8, 0.2, -0.2. Target: likeness less entropy is their negative.
    weights = uan.sharing_weights(logits, np.float32([0.2, 0.8, 0.2] * 2))
    assert_allclose(weights, [*np.array([1, 0.4, 0]) * 3 / 1.4, *np.array([0, 0.6, 1]) * 3 / 1.6], atol=1e-5)


def test_cmus_sureness_and_class_weights():
    heads = np.log([[[0.5, 0.5]], [[0.9, 0.1]]])
    assert_allclose(cmu.sureness(heads), [[1 - (1 + 0.469) / 2, 1 - 0.08**0.5, 0.7]], atol=1e-3)
    logits = np.log([[0.6, 0.3, 0.1], [0.4, 0.4, 0.2], [0.1, 0.1, 0.8]])
    assert_allclose(cmu.shared_class_weights(logits, np.array([0.9, 0.5, 0.4])), [1, 4 / 7, 0], atol=1e-9)


def test_dccs_discrepancy_is_the_sum_over_pairs_of_groups(random):
    source, target = random.normal(size=(2, 4, 3, 5)).astype(np.float32)
    mmd = np.empty((4, 4))
    for one, other in product(range(4), repeat=2):
        rows = np.concatenate([source[one], target[other]])
        squares = ((rows[:, None] - rows) ** 2).sum(axis=2)
        kernel = sum(np.exp(-squares / (2.0**power * squares.sum() / 30)) for power in range(-2, 3))
        mmd[one, other] = kernel[:3, :3].mean() + kernel[3:, 3:].mean() - 2 * kernel[:3, 3:].mean()
    found = dcc.contrastive_discrepancy(torch.tensor(source), torch.tensor(target), 4)
    assert found.item() == pytest.approx(mmd.trace() / 4 - (mmd.sum() - mmd.trace()) / 12, abs=1e-4)


def test_dcc_matches_only_mutual_neighbours_of_some_size(random):
    centres = unit(np.float32([[1, 0, 0], [1, 0, 2], [0, 1, 0]]))
    source, target = np.eye(2, 3, dtype=np.float32), centres.repeat([4, 4, 3], axis=0)
    found = dcc.matched_clustering(source, np.arange(2), target, random, 1, centres)
    assert (found.matches.tolist(), found.consensus) == ([[0, 0]], 1)


@pytest.mark.parametrize(
    ("scores", "chosen"), [([1, 3, 3, 2, 1, 9], 1), ([1, 4, 2, 3, 2, 1], 1), ([1, 2, 1, 3], 3)]
)
def test_dcc_stops_after_three_counts_that_gain_nothing(scores, chosen):
    found = dcc.best_clustering(lambda count: dcc.Clustering(count, 0, 0, scores[count]), range(len(scores)))
    assert found.prototypes == chosen


def test_a_dcc_prototype_keeps_its_cosine_to_the_batch_as_its_share():
    prototypes = np.eye(2)
    dcc.follow(prototypes, np.array([0]), np.array([[0.6, 0.8]] * 3))
    assert_allclose(prototypes, [unit(np.array([0.6 + 0.4 * 0.6, 0.4 * 0.8])), [0, 1]])


def test_dances_losses_are_those_over_the_whole_memory(random):
    rows, logits = unit(random.normal(size=(7, 3))), random.normal(size=(7, 4))
    others = (rows @ rows.T / 0.5)[~np.eye(7, dtype=bool)].reshape(7, 6)
    found = dance.neighbourhood_loss(torch.tensor(logits), torch.tensor(dance.neighbourhoods(rows, 0.5)))
    assert found.item() == pytest.approx(entropy(softmax(np.hstack([logits, others]), axis=1), axis=1).mean())
    # Entropies of log 4 and log 2, where the threshold is log 2.
    separation = dance.separation_loss(torch.tensor([[0.0, 0, 0, 0], [0, 0, -99, -99]]), 0.5)
    assert separation.item() == pytest.approx(-(log(2) + 0.5) / 2)


def test_glc_gives_a_cluster_of_no_class_the_uniform_label(random):
    chances = np.float32([[0.9, 0.1], [0.1, 0.9], [0.6, 0.4]]).repeat(4, axis=0)
    labels = glc.one_vs_all_labels(np.eye(3, dtype=np.float32).repeat(4, axis=0), chances, 3, random)
    assert labels.tolist() == [[1, 0]] * 4 + [[0, 1]] * 4 + [[0.5, 0.5]] * 4


def test_glc_counts_plain_clusters(random):
    rows = np.eye(4).repeat(35, axis=0) + random.normal(0, 0.02, (140, 4))
    assert glc.count_classes(rows, 2, random) == 4


def test_ros_scores_and_splits_by_how_well_rotations_are_told():
    logits = np.zeros((3, 4, 8))
    logits[0, range(4), range(4, 8)] = 99  # each rotation told, by the second class's branch
    logits[1, range(4), range(4)] = 1
    spread = entropy([exp(1)] + [1] * 7) / log(8)
    assert_allclose(ros.normality(logits), [1, max(exp(1) / (exp(1) + 7), 1 - spread), 1 / 8])
    known, unknown = ros.split_by_normality(np.array([0.9, 0.1, 0.58, 0.7, 0.3]))  # above 0.6
    assert (sorted(known), sorted(unknown)) == ([0, 3], [1, 4])
    known, unknown = ros.split_by_normality(np.array([0.9, 0.1, 0.9, 0.95]))  # three are above 0.8
    assert (sorted(known), sorted(unknown)) == ([0, 2, 3], [1])


def test_ros_makes_up_no_rotations(shifted_blobs):
    source, labels, target, _ = shifted_blobs(new=True)
    with pytest.raises(InputError, match="needs source_rotations"):
        ros.ROS().fit(source, labels, target)
    with pytest.raises(InputError, match=r"target_rotations must be \(120, 3, 24\), not \(90, 3, 24\)"):
        ros.ROS().fit(source, labels, target, rotations_of(source), rotations_of(source))


@pytest.mark.parametrize("name", DEEP)
def test_only_the_seed_and_the_features_directions_count(name, shifted_blobs):
    source, labels, target, _ = blobs = shifted_blobs(new=True)
    first = fitted(name, blobs).confidence_
    assert fitted(name, (source / 64, labels, target * 8, _)).confidence_.tolist() == first.tolist()
    assert fitted(name, blobs, random_state=1).confidence_.tolist() != first.tolist()


@pytest.mark.parametrize("name", [*DEEP, "ovanet"])
def test_a_divergence_is_a_training_error(name, shifted_blobs, monkeypatch):
    monkeypatch.setattr("protoadapt.methods.sgd.MOMENTUM", np.nan)
    with pytest.raises(TrainingError, match="lower the learning rate"):
        fitted(name, shifted_blobs())


def test_so_are_weights_about_to_overflow(shifted_blobs):
    with pytest.raises(TrainingError, match="lower the learning rate"):
        fitted("uan", shifted_blobs(), learning_rate=100, steps=3)


def test_importing_them_loads_no_pytorch():
    imports = ", ".join(f"protoadapt.methods.{name}" for name in DEEP)
    assert python(f"import sys, {imports}; assert 'torch' not in sys.modules").stderr == ""
