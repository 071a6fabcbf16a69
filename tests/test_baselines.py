"""The short cuts in the baselines, against their papers' n x n formulas."""

import numpy as np
from scipy import linalg

from protoadapt import JDA
from protoadapt.methods.capls import locality_projection
from protoadapt.methods.jda import _mean_gaps
from protoadapt.methods.prototypes import principal_axes, unit


def assert_same_directions(found, expected):
    np.testing.assert_allclose(np.abs((unit(found.T) * unit(expected.T)).sum(axis=1)), 1, atol=1e-3)


def test_locality_projection_is_that_of_the_same_label_graph(shifted_blobs):
    rows, codes, *_ = (part[10:] for part in shifted_blobs(width=6))
    graph = (codes[:, None] == codes).astype(float)
    degrees = np.diag(graph.sum(axis=1))
    _, expected = linalg.eigh(rows.T @ degrees @ rows, rows.T @ (degrees - graph) @ rows + np.eye(6))
    assert_same_directions(locality_projection(rows, codes, 3), expected[:, ::-1][:, :3])


def test_jda_solves_the_papers_eigenproblem(shifted_blobs):
    source, codes, target, guesses = shifted_blobs(width=6)
    columns = [np.r_[np.ones(90), -np.ones(90)] / 90 * np.sqrt(3)]
    columns += [np.r_[(codes == code) / 30, (guesses == code) / -30] for code in range(3)]
    mmd = sum(np.outer(column, column) for column in columns)
    rows = np.concatenate([source, target])
    discrepancy = rows.T @ (mmd / np.linalg.norm(mmd)) @ rows
    gaps = _mean_gaps(source, codes, target, guesses)
    np.testing.assert_allclose(gaps.T @ gaps, discrepancy, atol=1e-3)
    variances = np.arange(1.0, 7)
    _, expected = linalg.eigh(np.diag(variances), discrepancy + np.eye(6))
    assert_same_directions(JDA(dimensions=3)._solve(gaps, variances), expected[:, 3:])


def test_principal_axes_are_singular_vectors_of_tall_and_wide_arrays():
    for shape in [(30, 8), (8, 30)]:
        rows = np.random.default_rng(0).normal(size=shape)
        assert_same_directions(principal_axes(rows, 4), np.linalg.svd(rows)[2][:4].T)
