"""Which anchors to ask about: those whose answers would settle the most doubt."""

import numpy as np

from protoadapt.methods.consensus.beliefs import worth_of_unknown
from protoadapt.methods.consensus.spreading import closeness
from protoadapt.methods.prototypes import TINY

QUESTION_REACH = 0.3  # the fall in cosine over which the doubt that a question settles fades by e
MOST_WITNESSES = 1500  # anchors whose doubt is counted; they are in a random order
MOST_PLANNED = 100  # later questions are merely ranked by what these leave


def by_worth_of_asking(
    rows: np.ndarray,
    chances: np.ndarray,
    is_free: np.ndarray,
    openness: float,
    count: int,
) -> np.ndarray:
    """The anchors that `is_free` marks, in order. Each of the first `count` allows for those before it.

    An answer is taken to settle a row as far as the two are close, and in doubt between the same labels.
    """
    stakes = chances.copy()
    stakes[:, -1] *= worth_of_unknown(chances[:, -1], openness)
    sizes = chances[:, :-1].sum(axis=0)
    usual = sizes @ sizes / (sizes.sum() + TINY)
    stakes[:, :-1] *= np.sqrt((usual + 3) / (sizes + 3))  # so that a small class counts too
    doubt, roots = stakes.sum(axis=1) - stakes.max(axis=1), np.sqrt(chances)

    def settled(asked: slice | list[int], others: slice) -> np.ndarray:
        near = closeness(rows[asked] @ rows[others].T, QUESTION_REACH)
        return (near * (roots[asked] @ roots[others].T)).clip(0, 1)

    witnesses = slice(MOST_WITNESSES)
    reach, is_free, chosen = settled(slice(None), witnesses), is_free.copy(), []
    np.fill_diagonal(reach, 0)
    for _ in range(min(count, MOST_PLANNED, is_free.sum())):
        # Mostly the doubt around a row counts, and a little its own.
        around = max(1, len(rows) / MOST_WITNESSES) * (reach @ doubt[witnesses] ** 0.75)
        values = doubt + doubt**0.25 * around
        chosen.append(best := int(np.where(is_free, values, -1).argmax()))
        is_free[best] = False
        doubt = doubt * (1 - settled([best], slice(None))[0])
    rest = np.flatnonzero(is_free)
    return np.concatenate([np.array(chosen, int), rest[np.argsort(-doubt[rest], kind="stable")]])
