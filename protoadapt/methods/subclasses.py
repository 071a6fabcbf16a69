"""k-means inside every class of a growing training set.

A class has far fewer samples than dimensions, so it is clustered through its Gram matrix, which new
samples only extend. Many classes are clustered in one array operation.
"""

import numpy as np

from protoadapt.methods.prototypes import blocks, lengths, unit

# The Gram matrix is quadratic in class size. A larger class is clustered through a sample of this many,
# and then all its members move the centres once.
MAX_GRAM_ROWS = 512
CLASSES_AT_ONCE = 32
MAX_LLOYD_ROUNDS = 100


class GrowingClass:
    """The members of one class. `rows` are at most `MAX_GRAM_ROWS` of them, at unit length."""

    def __init__(self) -> None:
        self.members: list[tuple[np.ndarray, np.ndarray]] = []  # (an array, its row numbers)
        self.size = 0
        self.rows: list[np.ndarray] = []
        self.gram = np.empty((0, 0), np.float32)

    def add(self, array: np.ndarray, numbers: np.ndarray, random: np.random.Generator) -> None:
        self.members.append((array, numbers))
        self.size += len(numbers)
        if self.size <= MAX_GRAM_ROWS:
            self._extend_gram(array[numbers])
            return
        self.rows, self.gram = [], self.gram[:0, :0]
        shares = random.multivariate_hypergeometric([len(part) for _, part in self.members], MAX_GRAM_ROWS)
        for (origin, part), share in zip(self.members, shares, strict=True):
            self._extend_gram(origin[np.sort(random.choice(part, share, replace=False))])

    def centres(self, clusters: np.ndarray) -> np.ndarray:
        """The unit centres of the non-empty clusters, given the cluster of each of `rows`."""
        membership = _one_hot(clusters, np.unique(clusters))
        sums, start = np.zeros((len(membership), self.rows[0].shape[1]), np.float32), 0
        for part in self.rows:
            sums += membership[:, start : start + len(part)] @ part
            start += len(part)
        if self.size > MAX_GRAM_ROWS:
            sums = self._lloyd_round(sums / membership.sum(axis=1, keepdims=True))
        return unit(sums)

    def _extend_gram(self, new: np.ndarray) -> None:
        new *= 1 / lengths(new)[:, None]
        self.rows.append(new)
        old_size = len(self.gram)
        gram = np.empty((old_size + len(new),) * 2, np.float32)
        gram[:old_size, :old_size] = self.gram
        gram[:, old_size:] = np.concatenate([part @ new.T for part in self.rows])
        gram[old_size:, :old_size] = gram[:old_size, old_size:].T
        self.gram = gram

    def _lloyd_round(self, centres: np.ndarray) -> np.ndarray:
        sums = np.zeros_like(centres)
        half_squares = (centres**2).sum(axis=1) / 2
        for array, numbers in self.members:
            for block in blocks(len(numbers), 256):  # small enough to stay in cache for all three passes
                rows = array[numbers[block]]
                scale = 1 / lengths(rows)
                nearest = (rows @ centres.T * scale[:, None] - half_squares).argmax(axis=1)
                sums += (_one_hot(nearest, np.arange(len(centres))) * scale) @ rows
        return np.where(sums.any(axis=1, keepdims=True), sums, centres)


def subclass_centres(classes: list[GrowingClass], k: int, random: np.random.Generator) -> list[np.ndarray]:
    """At most `k` unit centres for each class: fewer if it has fewer distinct samples."""
    centres = []
    for block in blocks(len(classes), CLASSES_AT_ONCE):
        sizes = np.array([len(each.gram) for each in classes[block]])
        grams = np.zeros((len(sizes), sizes.max(), sizes.max()), np.float32)
        for padded, each, size in zip(grams, classes[block], sizes, strict=True):
            padded[:size, :size] = each.gram
        present = np.arange(sizes.max()) < sizes[:, None]
        clusters = gram_kmeans(grams, present, min(k, int(sizes.max())), random)
        centres += [
            each.centres(found[:size])
            for each, found, size in zip(classes[block], clusters, sizes, strict=True)
        ]
    return centres


def gram_kmeans(grams: np.ndarray, present: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    """Lloyd's algorithm from a k-means++ start, on (sets, m, m) Gram matrices padded where not `present`."""
    clusters = _kmeans_plus_plus(grams, present, k, random)
    for _ in range(MAX_LLOYD_ROUNDS):
        membership = _one_hot(np.where(present, clusters, -1), np.arange(k))
        sizes = membership.sum(axis=2, keepdims=True)
        membership /= np.maximum(sizes, 1)
        to_centres = membership @ grams
        half_squares = (to_centres * membership).sum(axis=2, keepdims=True) / 2
        moved = (to_centres - np.where(sizes > 0, half_squares, np.inf)).argmax(axis=1)
        if np.array_equal(moved[present], clusters[present]):
            break
        clusters = moved
    return clusters


def _kmeans_plus_plus(
    grams: np.ndarray, present: np.ndarray, k: int, random: np.random.Generator
) -> np.ndarray:
    """The nearest of `k` seeds, each drawn with a probability that grows with its squared distance."""
    sets = np.arange(len(grams))
    squares = np.diagonal(grams, axis1=1, axis2=2)
    clusters, nearest = np.zeros(present.shape, int), np.full(present.shape, np.inf, np.float32)
    odds = present.astype(np.float32)
    for cluster, draws in enumerate(random.random((k, len(grams), 1))):
        cumulative = odds.cumsum(axis=1, dtype=np.float64)
        seeds = (cumulative > draws * cumulative[:, -1:]).argmax(axis=1)
        squared = squares + squares[sets, seeds, None] - 2 * grams[sets, seeds]
        squared[squared < 1e-6] = 0  # copies of the seed, up to rounding
        clusters[squared < nearest] = cluster
        nearest = np.minimum(nearest, squared)
        odds = nearest * present
    return clusters


def _one_hot(values: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """(..., choices, n)."""
    return (values[..., None, :] == choices[:, None]).astype(np.float32)
