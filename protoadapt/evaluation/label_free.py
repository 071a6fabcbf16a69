"""What can be measured without target labels, in percent. None of it shows that a label is right."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from protoadapt.methods.base import UNKNOWN_NAME


def label_free_measures(by_seed: Sequence[np.ndarray], class_count: int) -> dict[str, list[float]]:
    """For each measure, a value a seed. `by_seed` holds each seed's labels of the same target."""
    measures = {
        "unknown_share": [np.mean(labels == UNKNOWN_NAME) for labels in by_seed],
        "class_balance": [_balance(labels, class_count) for labels in by_seed],
    }
    if len(by_seed) > 1:
        measures["seed_agreement"] = [agreement(by_seed, seed).mean() for seed in range(len(by_seed))]
    return {name: [round(100 * float(value), 4) for value in values] for name, values in measures.items()}


def agreement(by_seed: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """For each sample, the share of the other seeds that give it the same label as this one."""
    return np.mean([labels == by_seed[seed] for other, labels in enumerate(by_seed) if other != seed], axis=0)


def _balance(labels: np.ndarray, class_count: int) -> float:
    """The entropy of the known labels: 1 if every source class is as frequent, and 0 if there is only one."""
    counts = np.unique(labels[labels != UNKNOWN_NAME], return_counts=True)[1]
    return entr(counts / counts.sum()).sum() / np.log(class_count)
