"""CMU: "Learning to Detect Open Classes for Universal Domain Adaptation" (Fu, Cao, Long and Wang, 2020)."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from protoadapt.methods.heads import (
    BOTTLENECK,
    RESNET_WIDTH,
    HeadsAdapter,
    acceptance,
    affine,
    certainty,
    minmax,
)

if TYPE_CHECKING:
    from torch import Tensor

ENSEMBLE_SIZE = 5
ANNEALING_STEPS = 10_000
REVERSAL_STEPS = 1000
WEIGHT_DECAY = 1e-3


@dataclass(eq=False, repr=False)
class CMU(HeadsAdapter):
    """Five extra heads say how sure they are of a sample, which weights the alignment and finds unknowns.

    Each head learns from a bootstrap sample of the source, where the authors give it its own augmentation.

    Args:
        warmup: steps through the extra heads, which train the bottleneck too.
        rounds: each has `ensemble_steps` of the extra heads alone, and then `steps` of the rest.
        batch_size, learning_rate: of SGD.
        adversary_weight: of the domain loss.
        threshold: a row is unknown if its mean sureness, scaled over the target, is below this.
        width: of the discriminator's two hidden layers.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
    """

    warmup: int = 1000
    rounds: int = 4
    ensemble_steps: int = 500
    steps: int = 1000
    batch_size: int = 32
    learning_rate: float = 0.01
    adversary_weight: float = 0.5
    threshold: float = 0.5
    width: int = 64
    dimensions: int = 128
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "rounds", "ensemble_steps", "steps", "width")
        self._require_whole(2, "batch_size")
        self._require_whole(0, "warmup", "dimensions")
        self._require_between(0, 100, "learning_rate", "adversary_weight")
        self._require_between(0.01, 0.99, "threshold")

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        import torch
        from torch.nn.functional import cross_entropy

        from protoadapt.methods.layers import (
            Dense,
            NormedDense,
            domain_loss,
            parameters_of,
            reversed_gradient,
        )
        from protoadapt.methods.sgd import AnnealedSGD, members_of, shuffled_draws

        bottleneck = NormedDense((source.shape[1], BOTTLENECK), random, RESNET_WIDTH)
        head = Dense((BOTTLENECK, len(self.classes_)), random)
        ensemble = Dense((ENSEMBLE_SIZE, BOTTLENECK, len(self.classes_)), random)
        hidden = [NormedDense((inputs, self.width), random) for inputs in (BOTTLENECK, self.width)]
        last = Dense((self.width, 1), random)
        samples = np.stack(
            [members_of(codes, codes, random) for _ in range(ENSEMBLE_SIZE)]
        )  # no head lacks a class

        def optimiser_of(*layers: Dense) -> AnnealedSGD:
            return AnnealedSGD([(parameters_of(*layers), self.learning_rate)], ANNEALING_STEPS, WEIGHT_DECAY)

        def draws(count: int, steps: int) -> np.ndarray:
            return shuffled_draws(count, (steps, self.batch_size), random)

        def ensemble_loss(fixed_points: np.ndarray | None, places: np.ndarray) -> Tensor:
            rows = samples[:, places].ravel()
            if fixed_points is None:
                points = bottleneck(torch.from_numpy(source[rows])).relu()
            else:
                points = torch.from_numpy(fixed_points[rows])
            logits = ensemble(points.view(ENSEMBLE_SIZE, -1, BOTTLENECK)).flatten(0, 1)
            return ENSEMBLE_SIZE * cross_entropy(logits, torch.from_numpy(codes[rows]))

        def main_loss(class_weights: np.ndarray, labelled: np.ndarray, unlabelled: np.ndarray) -> Tensor:
            rows = torch.from_numpy(np.concatenate([source[labelled], target[unlabelled]]))
            points = torch.cat(bottleneck.apart(rows, [self.batch_size] * 2)).relu()
            of_source, of_target = points.chunk(2)
            target_weights = sureness(affine(of_target.detach().numpy(), self.ensemble_)).mean(axis=1)
            seen = reversed_gradient(points, main.steps_done / REVERSAL_STEPS)
            for layer in hidden:
                seen = layer(seen).relu()
            weights = np.concatenate([class_weights[codes[labelled]], target_weights])
            fit = cross_entropy(head(of_source), torch.from_numpy(codes[labelled]))
            return fit + self.adversary_weight * domain_loss(last(seen)[:, 0], weights)

        warming = map(partial(ensemble_loss, None), draws(len(source), self.warmup))
        optimiser_of(bottleneck, ensemble).minimise(warming)
        alone, main = optimiser_of(ensemble), optimiser_of(bottleneck, head, *hidden, last)
        self.bottleneck_, self.head_ = bottleneck.array(), head.array()
        for _ in range(self.rounds):
            on_fixed_points = partial(ensemble_loss, self._points(source))
            alone.minimise(map(on_fixed_points, draws(len(source), self.ensemble_steps)))
            self.ensemble_ = ensemble.array()
            self._scale_to(target)
            weighted = partial(main_loss, shared_class_weights(*self._judge(target)))
            main.minimise(
                map(weighted, draws(len(source), self.steps), draws(len(target), self.steps), strict=True)
            )
            self.bottleneck_, self.head_ = bottleneck.array(), head.array()
        self._scale_to(target)

    def _scale_to(self, target: np.ndarray) -> None:
        measures = sureness(affine(self._points(target), self.ensemble_))
        self.sureness_range_ = np.stack([measures.min(axis=0), measures.max(axis=0)])

    def _points(self, inputs: np.ndarray) -> np.ndarray:
        return np.maximum(affine(inputs, self.bottleneck_), 0)

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self._points(inputs)
        scores = minmax(sureness(affine(points, self.ensemble_)), self.sureness_range_).mean(axis=1)
        return affine(points, self.head_), acceptance(scores, 0, self.threshold, 1)


def sureness(logits: np.ndarray) -> np.ndarray:
    """(n, 3) from (heads, n, K): the heads' certainty, their agreement and their top probability."""
    chances = softmax(logits, axis=2)
    agreement = 1 - chances.std(axis=0, ddof=1).mean(axis=1)
    return np.stack([certainty(logits).mean(axis=0), agreement, chances.max(axis=2).mean(axis=0)], axis=1)


def shared_class_weights(logits: np.ndarray, accept: np.ndarray) -> np.ndarray:
    """How much of the accepted target each class has, from 0 to 1."""
    return minmax(softmax(logits[accept >= 0.5], axis=1).sum(axis=0))
