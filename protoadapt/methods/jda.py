"""Joint distribution adaptation (Long et al., 2013)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.nn import nearest_sample, nearness
from protoadapt.methods.prototypes import MAX_RANK, principal_axes, unit


@dataclass(eq=False, repr=False)
class JDA(Adapter):
    """1-NN in a subspace that keeps variance while it matches the domains' means, overall and by class.

    Args:
        dimensions: size of the subspace.
        regularisation: the paper's lambda.
        rounds: times that the pseudo-labels are renewed.
    """

    max_rows, max_pairs = 400_000, 1e10

    dimensions: int = 30
    regularisation: float = 1.0
    rounds: int = 10

    def check_params(self) -> None:
        self._require_whole(1, "dimensions", "rounds")
        self._require_between(1e-6, 1e6, "regularisation")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        by_class = np.argsort(codes, kind="stable")
        self.codes_, split = codes[by_class], len(source)
        rows = unit(np.concatenate([source[by_class], target]))
        # Every solution lies in the span of the centred rows, where their scatter is diagonal.
        centred = rows - rows.mean(axis=0)
        axes = principal_axes(centred, MAX_RANK)
        variances = np.square(centred @ axes).sum(axis=0, dtype=np.float64)
        labels = None
        for _ in range(self.rounds):
            gaps = _mean_gaps(centred[:split], self.codes_, centred[split:], labels) @ axes
            self.projection_ = axes @ self._solve(gaps.astype(np.float64), variances).astype(np.float32)
            embedded = unit(rows @ self.projection_)
            self.samples_ = embedded[:split]
            previous = labels
            labels, confidence = nearest_sample(embedded[split:], self.samples_, self.codes_)
            if previous is not None and np.array_equal(previous, labels):
                break
        return labels, confidence  # type: ignore[return-value]

    def _classify(self, rows: np.ndarray) -> Labelling:
        return nearest_sample(unit(rows @ self.projection_), self.samples_, self.codes_)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return nearness(unit(rows @ self.projection_), self.samples_, self.codes_)

    def _solve(self, gaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The unit eigenvectors of (X M X' + lambda I) a = phi X H X' a with the smallest phi.

        X M X' is `gaps' gaps`, of rank K + 1, so whitening by it is cheap and leaves a standard problem.
        """
        _, strengths, directions = linalg.svd(gaps, full_matrices=False)
        shrink = np.sqrt(self.regularisation / (strengths**2 + self.regularisation)) - 1
        # W = I + U' diag(shrink) U is proportional to (gaps' gaps + lambda I)^(-1/2).
        shrunk = shrink[:, None] * directions
        half = np.diag(variances) + (variances[:, None] * directions.T) @ shrunk
        whitened = (half + directions.T @ (shrunk @ half)).astype(np.float32)
        size = len(variances)
        _, vectors = linalg.eigh(whitened, subset_by_index=[max(0, size - self.dimensions), size - 1])
        return unit((vectors + directions.T @ (shrunk @ vectors)).T).T


def _mean_gaps(
    source: np.ndarray, codes: np.ndarray, target: np.ndarray, labels: np.ndarray | None
) -> np.ndarray:
    """Rows G with G'G = X M X', for the MMD matrix M scaled to unit Frobenius norm."""
    class_count = codes.max() + 1
    weights = []  # each column e adds e e' to M
    for rows, groups, sign in ((source, codes, 1), (target, labels, -1)):
        weight = np.zeros((len(rows), 1 + class_count), np.float32)
        weight[:, 0] = sign * np.sqrt(class_count) / len(rows)
        if labels is not None and groups is not None:
            in_both = np.isin(groups, labels)
            weight[np.arange(len(rows)), 1 + groups] = sign * in_both / np.bincount(groups)[groups]
        weights.append(weight)
    frobenius = np.linalg.norm(sum(weight.T @ weight for weight in weights))
    return (weights[0].T @ source + weights[1].T @ target) / np.sqrt(frobenius)
