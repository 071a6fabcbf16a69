"""Training CPR, from its start to each step, whatever the features come from."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.recfunctions import unstructured_to_structured
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from protoadapt.errors import TrainingError
from protoadapt.methods.cpr import losses
from protoadapt.methods.prototypes import TINY, class_prototypes, unit
from protoadapt.methods.sgd import AnnealedSGD
from protoadapt.methods.subclasses import GrowingClass, subclass_centres

CURVES = ("loss_source", "loss_consistency", "loss_entropy", "rho_known", "rho_unknown", "unknown_share")
CURVE_INTERVAL = 50


class Batch(NamedTuple):
    features: Tensor  # (runs, 3 batch, d) at unit length: source, weak target, strong target
    labels: Tensor  # (runs, batch) of the source


def starting_points(
    config: SimpleNamespace,
    source: np.ndarray,
    codes: np.ndarray,
    target: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """(2K, d) from unit features: the prototypes, then the reciprocal points. The paper is silent on them.

    A frozen backbone cannot pull unknown samples towards the reciprocal points, so `data` starts those
    where the unknown samples probably are: at clusters of the half of the target least like any class.
    """
    class_count = codes.max() + 1
    if config.start == "random":
        points = random.standard_normal((2 * class_count, source.shape[1]), np.float32)
        return config.start_length * unit(points)
    prototypes = class_prototypes(source, codes, class_count)
    far_first = np.argsort((target @ prototypes.T).max(axis=1), kind="stable")
    far_half = GrowingClass()
    far_half.add(target, far_first[: max(1, len(target) // 2)], random)
    (centres,) = subclass_centres([far_half], class_count, random)
    centres = centres[np.arange(class_count) % len(centres)]
    _, least_alike = linear_sum_assignment(prototypes @ centres.T)  # Eq. 3 wants r_k far from class k
    return config.start_length * np.concatenate([prototypes, centres[least_alike]])


class Trainer:
    """The prototypes, reciprocal points, margin and thresholds of several independent runs."""

    def __init__(
        self, config: SimpleNamespace, points: Tensor, others: Iterable[tuple[Iterable[Tensor], float]] = ()
    ) -> None:
        """`points` is (runs, 2K, d). `others` are further parameter groups for the optimiser."""
        self.config = config
        self.points = points.requires_grad_()
        self.margin = points.new_zeros(len(points), requires_grad=True)
        self.rho_c, self.rho_o = points.new_zeros(2, len(points))
        self.optimiser = AnnealedSGD(
            [([self.points, self.margin], config.learning_rate), *others], config.steps
        )
        self.history = points.new_zeros(-(-config.steps // CURVE_INTERVAL), len(CURVES), len(points))

    def step(self, step: int, batch: Batch) -> None:
        """Descend on Eq. 15."""
        config = self.config
        scale = (self.points.square().sum(-1, keepdim=True) + TINY).rsqrt() / config.temperature
        logits = self.points @ batch.features.mT * scale
        source_logits, target_logits = logits.tensor_split([batch.labels.shape[-1]], losses.BATCH)
        source = losses.source_loss(source_logits, batch.labels, self.margin, config.lam, config.split_loss)

        log_pc = losses.collaborative(target_logits)
        weak_log_pc, strong_log_pc = log_pc.chunk(2, losses.BATCH)
        consistency = losses.consistency(strong_log_pc, weak_log_pc, config.exchange_kl)

        both = losses.opinion(log_pc)
        weak = losses.Opinion(*(field[:, : batch.labels.shape[-1]] for field in both))
        self.rho_c = losses.moving_threshold(self.rho_c, weak.confidence, weak.known, config.alpha)
        self.rho_o = losses.moving_threshold(self.rho_o, weak.confidence, ~weak.known, config.alpha)

        target, entropy = consistency, torch.zeros_like(consistency)  # Eq. 14
        if step >= config.warmup:
            criteria = config.threshold_criterion, config.consistency_criterion
            selected = losses.select(weak, self.rho_c, self.rho_o, *criteria)
            known, unknown = (losses.with_strong_views(each, *both.nearest.chunk(2, -1)) for each in selected)
            entropy = losses.weighted_entropy(log_pc, known, unknown)
            _, to_reciprocals = losses.distances(target_logits)
            open_space = losses.open_space(to_reciprocals, both.nearest * known, self.margin)
            target = consistency + entropy + config.lam * losses.mean_over(open_space, known)

        self.optimiser.descend((source + target).sum(), step)
        with torch.no_grad():
            values = [source, consistency, entropy, self.rho_c, self.rho_o, (~weak.known).float().mean(-1)]
            self.history[step // CURVE_INTERVAL] += torch.stack(values)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a step changes."""
        velocities = (velocity for group in self.optimiser.velocities for velocity in group)
        own = {name: getattr(self, name) for name in ("points", "margin", "rho_c", "rho_o", "history")}
        return own | {f"velocity.{number}": velocity for number, velocity in enumerate(velocities)}

    def curves(self, run: int, steps_done: int) -> tuple[np.ndarray, np.ndarray]:
        """The step that ends each interval so far, and a record array of `CURVES` averaged over it."""
        ends = np.arange(CURVE_INTERVAL, steps_done + CURVE_INTERVAL, CURVE_INTERVAL).clip(max=steps_done)
        means = self.history[: len(ends), :, run].cpu().numpy() / np.diff(ends, prepend=0)[:, None]
        if not np.isfinite(means).all():
            first = ends[~np.isfinite(means).all(axis=1)][0]
            raise TrainingError(f"CPR's loss became NaN by step {first}; lower the learning rate")
        return ends, unstructured_to_structured(means, names=CURVES)

    def trained(self, run: int, axes: np.ndarray) -> dict[str, np.ndarray]:
        """The estimator's fitted attributes."""
        steps, curves = self.curves(run, self.config.steps)
        points = unit(self.points[run].detach().cpu().numpy())
        return {"axes_": axes, "points_": points, "curves_": curves, "curve_steps_": steps}
