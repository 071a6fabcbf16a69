"""The numbers behind CPR's Figures 3d and 4, small enough to keep in a result."""

from typing import Any

import numpy as np

from protoadapt.evaluation.fits import Fit, Outcome
from protoadapt.evaluation.tasks import Task

HISTOGRAM_BINS = 40
MAX_MAP_POINTS = 1500


def anomaly_histogram(fits: list[Fit], outcomes: list[Outcome]) -> dict[str, list[float]]:
    """Counts of -log max p_c over the reciprocal points, for samples of shared and of new classes."""
    anomaly = np.concatenate([-np.hsplit(each["log_probabilities_"], 2)[1].max(axis=1) for each in outcomes])
    shared = np.concatenate([np.isin(fit.task.truth, fit.task.source_classes) for fit in fits])
    edges = np.linspace(0, np.ceil(anomaly.max()), HISTOGRAM_BINS + 1)
    return {
        "edges": edges.round(4).tolist(),
        "known": np.histogram(anomaly[shared], edges)[0].tolist(),
        "unknown": np.histogram(anomaly[~shared], edges)[0].tolist(),
    }


def target_map(task: Task, outcome: Outcome) -> dict[str, Any]:
    """t-SNE of the target's log p_c. Frozen features would look the same under every ablation."""
    from sklearn.manifold import TSNE

    rows = np.sort(np.random.default_rng(0).permutation(len(task.truth))[:MAX_MAP_POINTS])
    embedder = TSNE(perplexity=min(30, (len(rows) - 1) / 3), metric="cosine", random_state=0)
    values = outcome["log_probabilities_"][rows]
    points = embedder.fit_transform(values - values.mean(axis=1, keepdims=True))
    truth = task.truth[rows]
    return {
        "task": task.name,
        "points": points.astype(float).round(2).tolist(),
        "classes": np.where(np.isin(truth, task.source_classes), truth, "").tolist(),
    }
