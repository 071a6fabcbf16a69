"""UAN: "Universal Domain Adaptation" (You, Long, Cao, Wang and Jordan, 2019), on cached features."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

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

ANNEALING_STEPS = 10_000  # of the learning rate and the gradient reversal
SOURCE_TEMPERATURE = 10


@dataclass(eq=False, repr=False)
class UAN(HeadsAdapter):
    """Aligns the domains adversarially, weighting each sample by how likely its class is to be shared.

    A second discriminator, which takes no part in the contest, says how like the source a sample is.

    Args:
        steps, batch_size, learning_rate: of SGD.
        threshold: a row is unknown if its likeness to the source, less its scaled entropy, is below this.
        width: of the discriminators' two hidden layers.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
    """

    steps: int = 10_000
    batch_size: int = 36
    learning_rate: float = 0.001
    threshold: float = -0.5
    width: int = 64
    dimensions: int = 256
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "steps", "batch_size", "width")
        self._require_whole(0, "dimensions")
        self._require_between(0, 100, "learning_rate")
        self._require_between(-0.99, 0.99, "threshold")

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        import torch

        from protoadapt.methods.layers import Dense, domain_loss, parameters_of, reversed_gradient
        from protoadapt.methods.sgd import AnnealedSGD, balanced_draws, shuffled_draws

        bottleneck = Dense((source.shape[1], BOTTLENECK), random, RESNET_WIDTH)
        head = Dense((BOTTLENECK, len(self.classes_)), random)
        # The adversary and the onlooker, side by side.
        shapes = (2, BOTTLENECK, self.width), (2, self.width, self.width), (2, self.width, 1)
        *hidden, last = discriminators = [Dense(shape, random) for shape in shapes]

        def loss(step: int, labelled: np.ndarray, unlabelled: np.ndarray) -> Tensor:
            points = bottleneck(torch.from_numpy(np.concatenate([source[labelled], target[unlabelled]])))
            logits = head(points)
            seen = torch.stack([reversed_gradient(points, 10 * step / ANNEALING_STEPS), points.detach()])
            for layer in hidden:
                seen = layer(seen).relu()
                seen = seen * torch.from_numpy(_dropout_mask(seen.shape, random))
            domains = last(seen)[..., 0]
            weights = np.ones(domains.shape, np.float32)
            weights[0] = sharing_weights(logits.detach().numpy(), expit(domains[1].detach().numpy()))
            fit = torch.nn.functional.cross_entropy(
                logits[: len(labelled)], torch.from_numpy(codes[labelled])
            )
            return fit + domain_loss(domains, weights)

        shape = self.steps, self.batch_size
        draws = balanced_draws(codes, shape, random), shuffled_draws(len(target), shape, random)
        rates = [(parameters_of(bottleneck, head, *discriminators), self.learning_rate)]
        optimiser = AnnealedSGD(rates, ANNEALING_STEPS, level_from=ANNEALING_STEPS)
        optimiser.minimise(map(loss, range(self.steps), *draws, strict=True))
        self.bottleneck_, self.head_ = bottleneck.array(), head.array()
        self.first_, self.second_, self.last_ = (layer.array()[1] for layer in discriminators)

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = affine(inputs, self.bottleneck_)
        logits = affine(seen, self.head_)
        for layer in (self.first_, self.second_):
            seen = np.maximum(affine(seen, layer), 0)
        likeness = expit(affine(seen, self.last_)[:, 0])
        return logits, acceptance(likeness + certainty(logits) - 1, -1, self.threshold, 1)


def sharing_weights(logits: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """For a batch of source rows and then as many target rows. Each half has a mean of 1."""
    half = len(logits) // 2
    of_source = -certainty(logits[:half] / SOURCE_TEMPERATURE) - likeness[:half]
    weights = minmax(np.stack([of_source, certainty(logits[half:]) + likeness[half:]], axis=1))
    return (weights / weights.mean(axis=0)).T.ravel()


def _dropout_mask(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """0 or 2, from a random bit each: far quicker than PyTorch's draws."""
    size = prod(shape)
    bits = np.unpackbits(random.bit_generator.random_raw(size // 64 + 1).view(np.uint8), count=size)
    return bits.reshape(shape) * np.float32(2)
