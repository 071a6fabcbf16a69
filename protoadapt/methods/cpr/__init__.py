"""CPR: "Learning Classifiers of Prototypes and Reciprocal Points for Universal Domain Adaptation"."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.utils.validation import check_array

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling, Problem
from protoadapt.methods.prototypes import best, project


@dataclass(eq=False, repr=False)
class CPR(Adapter):
    """A prototype and a reciprocal point a class; a sample nearest to a reciprocal point is unknown.

    Args:
        steps: of SGD, the warm-up included. The last step is the model.
        warmup: i_w. If it is not 0, it is lengthened to one pass over the larger domain where that is longer.
        lam, alpha: lambda of Eqs. 9 and 14, and alpha of Eqs. 11 and 12.
        temperature: divides the cosines between features and points.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
        start: where the points begin: `data` (see `training.starting_points`) or `random`.
        start_length: their first length. Only directions count, so longer points turn more slowly.
        exchange_kl: KL(weak || strong) in place of Eq. 10.
        perturbation: with no image views, the share of features that a strong view drops.
        split_loss, consistency_criterion, threshold_criterion: off for the ablations of Table 5.

    Attributes:
        points_: (2K, dimensions) the unit prototypes, then the unit reciprocal points.
        log_probabilities_: (n_target, 2K) log p_c.
        curves_, curve_steps_: losses and thresholds in training, as a record array, and their steps.
    """

    rejects = uses_views = True
    fits_at_once = 18

    steps: int = 2000
    warmup: int = 1000
    batch_size: int = 36
    learning_rate: float = 0.01
    lam: float = 0.1
    alpha: float = 0.99
    temperature: float = 0.05
    dimensions: int = 128
    start: Literal["data", "random"] = "data"
    start_length: float = 3.0
    exchange_kl: bool = False
    perturbation: float = 0.5
    split_loss: bool = True
    consistency_criterion: bool = True
    threshold_criterion: bool = True
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "steps", "batch_size")
        self._require_whole(0, "warmup", "dimensions")
        self._require_between(0, 100, "learning_rate", "lam")
        self._require_between(0, 1, "alpha")
        self._require_between(0, 0.95, "perturbation")
        self._require_between(0.001, 100, "temperature", "start_length")
        if self.start not in ("data", "random"):
            raise InputError(f"start must be 'data' or 'random', not {self.start!r}")
        if self.warmup >= self.steps:
            raise InputError(
                f"warmup ({self.warmup}) must be less than steps ({self.steps}), or nothing is adapted"
            )

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_target: ArrayLike | None = None,
        target_views: ArrayLike | None = None,
    ) -> Self:
        """As `Adapter.fit`. `target_views` is (n_target, pairs, 2, d): weak, then strong, views."""
        self.fit_many([(self, Problem(X, y, X_target, target_views))])  # type: ignore[arg-type]
        return self

    @classmethod
    def fit_many(cls, fits: Sequence[tuple[Self, Problem]]) -> None:
        """Trains side by side, which shares PyTorch's overhead a step between all fits."""
        from protoadapt.methods.cpr.frozen import train_side_by_side  # only training needs PyTorch

        checked: dict[int, Problem] = {}
        for estimator, problem in fits:
            source, codes, target = estimator.checked_inputs(*problem[:3])
            if id(problem) not in checked:  # seeds of one task share their arrays
                views = _checked_views(problem.target_views, target)
                checked[id(problem)] = Problem(source, codes, target, views)
        problems = [checked[id(problem)] for _, problem in fits]
        runs = [(fit.scheduled(problem), problem) for (fit, _), problem in zip(fits, problems, strict=True)]
        for (estimator, _), problem, state in zip(fits, problems, train_side_by_side(runs), strict=True):
            estimator.label_target(state, problem.X_target)

    def scheduled(self, problem: Problem) -> SimpleNamespace:
        """The params to train by. Section 4.1 warms up on VisDA until every sample can have been seen."""
        config = SimpleNamespace(**self.get_params())
        one_pass = max(len(problem.X), len(problem.X_target)) // self.batch_size
        if 0 < self.warmup < one_pass:
            config.warmup, config.steps = one_pass, max(self.steps, 2 * one_pass)
        return config

    def label_target(self, trained: dict[str, np.ndarray], target: np.ndarray) -> None:
        """Complete a fit, given the points, axes and curves that its training gave."""
        self.restore(trained)
        self.log_probabilities_ = self._log_probabilities(target)
        self._record(self._nearest_point(self.log_probabilities_))

    def _classify(self, rows: np.ndarray) -> Labelling:
        return self._nearest_point(self._log_probabilities(rows))

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return np.hsplit(self._log_probabilities(rows), 2)[0]

    def _log_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return log_softmax(project(rows, self.axes_) @ self.points_.T / self.temperature, axis=1)

    def _nearest_point(self, log_probabilities: np.ndarray) -> Labelling:
        """Section 3.4. All reciprocal points mean the same, so an unknown's confidence is their sum."""
        probabilities = np.exp(log_probabilities)
        nearest, confidence = best(probabilities)
        known = nearest < len(self.classes_)
        rejection = probabilities[:, len(self.classes_) :].sum(axis=1).clip(max=1)
        return np.where(known, nearest, UNKNOWN), np.where(known, confidence, rejection)


def _checked_views(views: ArrayLike | None, target: np.ndarray) -> np.ndarray | None:
    if views is None:
        return None
    checked = check_array(views, dtype=np.float32, allow_nd=True, input_name="target_views")
    if checked.ndim != 4 or (checked.shape[0], *checked.shape[2:]) != (len(target), 2, target.shape[1]):
        raise InputError(
            f"target_views must be ({len(target)}, pairs, 2, {target.shape[1]}), not {checked.shape}"
        )
    return checked
