import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from protoadapt import MNCP, NCP, NN
from protoadapt.methods import subclasses
from protoadapt.methods.prototypes import unit

seeds = st.integers(0, 1000)


def at_angles(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def noise(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(40, 6)), np.arange(40) % 4, random.normal(size=(23, 6))


def test_sub_classes_keep_a_class_with_two_modes():
    source, labels, target = at_angles(0, 2, 150, 152, 60, 62), list("aaaabb"), at_angles(5, 65)
    assert NCP().fit(source, labels, X_target=target).transduction_[0] == "b"
    assert MNCP(k=2, iterations=1).fit(source, labels, X_target=target).transduction_.tolist() == ["a", "b"]


def test_easy_samples_lead_the_way_to_hard_ones():
    source, target = at_angles(0, 90), at_angles(15, 28, 40, 52)
    fitted = MNCP(iterations=4).fit(source, [0, 1], X_target=target)
    assert fitted.round_codes_[0].tolist() == [0, 0, 0, 1]
    assert fitted.transduction_.tolist() == [0, 0, 0, 0]


@given(seeds)
def test_its_limits_are_ncp_and_cosine_nn(seed):
    source, labels, target = noise(seed)
    by_means = NCP().fit(source, labels, X_target=target).transduction_
    by_samples = KNeighborsClassifier(1, metric="cosine").fit(source, labels).predict(target)
    np.testing.assert_array_equal(MNCP(1, 1).fit(source, labels, X_target=target).transduction_, by_means)
    np.testing.assert_array_equal(MNCP(99, 1).fit(source, labels, X_target=target).transduction_, by_samples)


@given(seeds)
def test_nn_is_scikit_learns_even_far_from_the_origin(seed):
    source, labels, target = noise(seed)
    expected = KNeighborsClassifier(1).fit(source, labels).predict(target)
    np.testing.assert_array_equal(
        NN().fit(source + 1000, labels, X_target=target + 1000).transduction_, expected
    )


@given(seeds)
def test_the_length_of_a_sample_does_not_matter(seed):
    source, labels, target = noise(seed)
    scaled = target * 2.0 ** np.random.default_rng(seed).integers(-5, 5, size=(len(target), 1))
    plain = MNCP().fit(source, labels, X_target=target).transduction_
    np.testing.assert_array_equal(MNCP().fit(source * 8, labels, X_target=scaled).transduction_, plain)


@given(seeds)
def test_gram_kmeans_ends_with_every_sample_nearest_to_its_own_centre(seed):
    random = np.random.default_rng(seed)
    present = np.arange(30) < np.array([[30], [11]])
    rows = unit(random.normal(size=(2, 30, 4))).astype(np.float32) * present[..., None]
    clusters = subclasses.gram_kmeans(rows @ rows.transpose(0, 2, 1), present, 4, random)
    for points, found, size in zip(rows, clusters, (30, 11), strict=True):
        used = np.unique(found[:size])
        centres = np.array([points[:size][found[:size] == cluster].mean(axis=0) for cluster in used])
        nearest = np.linalg.norm(points[:size, None] - centres, axis=2).argmin(axis=1)
        np.testing.assert_array_equal(used[nearest], found[:size])


def test_a_class_too_large_for_a_gram_matrix_still_uses_all_its_members(shifted_blobs, monkeypatch):
    monkeypatch.setattr(subclasses, "MAX_GRAM_ROWS", 8)
    source, labels, target, truth = shifted_blobs()
    expected = NCP().fit(source, labels).prototypes_
    np.testing.assert_allclose(MNCP(1, 1).fit(source, labels).prototypes_, expected, atol=1e-6)
    np.testing.assert_array_equal(MNCP().fit(source, labels, X_target=target).transduction_, truth)


@pytest.mark.parametrize("k", [0, -1, 2.5, "3"])
def test_a_bad_k_is_quoted(k):
    with pytest.raises(ValueError, match=f"k must be .* not {k!r}"):
        MNCP(k=k).fit([[1], [2]], [0, 1])
