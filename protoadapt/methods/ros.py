"""ROS: "On the Effectiveness of Image Rotation for Open Set Domain Adaptation" (Bucci et al., 2020)."""

from dataclasses import dataclass
from math import floor
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.utils.validation import check_array

from protoadapt.errors import InputError
from protoadapt.methods.heads import (
    BOTTLENECK,
    MAX_ROWS,
    RESNET_WIDTH,
    HeadsAdapter,
    affine,
    certainty,
    minmax,
    softmax_entropy,
)
from protoadapt.methods.prototypes import blocks

if TYPE_CHECKING:
    from torch import Tensor

TURNS = 4
LEAK = 0.2


@dataclass(eq=False, repr=False)
class ROS(HeadsAdapter):
    """Takes the target images whose rotation it cannot tell as examples of a further class, the unknown.

    The centre loss and the second stage's rotation loss act only through the backbone, so they are left out.

    Args:
        epochs: of each of the two stages.
        batch_size, learning_rate: of SGD.
        rotation_weight: of the first stage's rotation loss.
        entropy_weight: of the entropy on the target images that seem known.
        width: of each class's branch of the rotation head.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
    """

    uses_rotations = True
    max_rows = MAX_ROWS

    epochs: int = 80
    batch_size: int = 32
    learning_rate: float = 0.003
    rotation_weight: float = 3.0
    entropy_weight: float = 0.1
    width: int = 32
    dimensions: int = 256
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "epochs", "width")
        self._require_whole(2, "batch_size")
        self._require_whole(0, "dimensions")
        self._require_between(0, 100, "learning_rate", "rotation_weight", "entropy_weight")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_target: ArrayLike | None = None,
        source_rotations: ArrayLike | None = None,
        target_rotations: ArrayLike | None = None,
    ) -> Self:
        """As `Adapter.fit`. The rotations are (n, 3, d): each image turned by 90, 180 and 270 degrees."""
        source, codes, target = self.checked_inputs(X, y, X_target)
        if X_target is None:
            target_rotations = source_rotations
        sides = [
            [source, *_checked_rotations("source_rotations", source_rotations, source)],
            [target, *_checked_rotations("target_rotations", target_rotations, target)],
        ]
        with self._training(*sides[0], *sides[1]) as random:
            of_source, of_target = (np.stack(list(map(self._inputs, side)), axis=1) for side in sides)
            self._train(of_source, codes, of_source if target is source else of_target, random)
        self._record(self._classify(target))
        return self

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        """Here `source` and `target` are (n, 4, d), by rotation."""
        import torch
        from torch.nn.functional import cross_entropy, leaky_relu

        from protoadapt.methods.layers import Dense, NormedDense, parameters_of
        from protoadapt.methods.sgd import AnnealedSGD, epoch_draws, shuffled_draws

        class_count = len(self.classes_)
        bottleneck = NormedDense((source.shape[2], BOTTLENECK), random, RESNET_WIDTH)
        head = Dense((BOTTLENECK, class_count + 1), random)

        def train(rows: np.ndarray, labels: np.ndarray, weights: Tensor | None, known: np.ndarray) -> None:
            def loss(labelled: np.ndarray, unlabelled: np.ndarray) -> Tensor:
                batch = torch.from_numpy(np.concatenate([rows[labelled], known[unlabelled]]))
                points = torch.cat(bottleneck.apart(batch, [len(labelled), len(unlabelled)]))
                logits = head(leaky_relu(points, LEAK))
                fit = cross_entropy(logits[: len(labelled)], torch.from_numpy(labels[labelled]), weights)
                entropy = softmax_entropy(logits[len(labelled) :]).sum() / self.batch_size
                return fit + self.entropy_weight * entropy

            draws = epoch_draws(len(rows), self.epochs, self.batch_size, random)
            others = shuffled_draws(len(known), draws.shape, random) if len(known) else draws[:, :0]
            rates = [(parameters_of(bottleneck, head), self.learning_rate)]
            AnnealedSGD(rates, len(draws)).minimise(map(loss, draws, others, strict=True))

        train(source[:, 0], codes, None, target[:0, 0])
        known, unknown = np.arange(len(target)), np.arange(0)
        if target is not source:  # none of whose rows can be unknown
            known, unknown = split_by_normality(self._normality(source, codes, target, random))
        weights = torch.ones(class_count + 1)
        weights[-1] = 2 * len(source) / (max(1, len(unknown)) * class_count)
        labels = np.append(codes, np.full(len(unknown), class_count))
        train(np.concatenate([source[:, 0], target[unknown, 0]]), labels, weights, target[known, 0])
        self.bottleneck_, self.head_ = bottleneck.array(), head.array()

    def _normality(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Train a head to tell class and rotation together on the source, and ask it about the target."""
        import torch
        from torch.nn.functional import cross_entropy, leaky_relu

        from protoadapt.methods.layers import Dense, NormedDense, parameters_of
        from protoadapt.methods.sgd import AnnealedSGD, epoch_draws

        class_count = len(self.classes_)
        trunk = NormedDense((2 * source.shape[2], class_count * self.width), random, 2 * RESNET_WIDTH)
        branches = Dense((class_count, self.width, TURNS), random)

        def logits_of(hidden: Tensor) -> Tensor:
            by_class = leaky_relu(hidden, LEAK).view(-1, class_count, self.width).transpose(0, 1)
            return branches(by_class).transpose(0, 1).flatten(1)

        def loss(rows: np.ndarray) -> Tensor:
            turns = random.integers(TURNS, size=len(rows))
            pairs = torch.from_numpy(np.hstack([source[rows, 0], source[rows, turns]]))
            labels = torch.from_numpy(TURNS * codes[rows] + turns)
            return self.rotation_weight * cross_entropy(logits_of(trunk(pairs)), labels)

        draws = epoch_draws(len(source), self.epochs, self.batch_size, random)
        rates = [(parameters_of(trunk, branches), self.learning_rate)]
        AnnealedSGD(rates, len(draws)).minimise(map(loss, draws))
        logits, layer = np.empty((len(target), TURNS, class_count * TURNS), np.float32), trunk.array()
        for block in blocks(len(target)):
            for turn in range(TURNS):
                hidden = affine(np.hstack([target[block, 0], target[block, turn]]), layer)
                logits[block, turn] = logits_of(torch.from_numpy(hidden)).detach().numpy()
        return normality(logits)

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = affine(inputs, self.bottleneck_)
        logits = affine(np.maximum(points, LEAK * points), self.head_)
        return logits[:, :-1], expit(logits[:, :-1].max(axis=1) - logits[:, -1])


def normality(logits: np.ndarray) -> np.ndarray:
    """From (n, 4, 4K): the higher of how well one class's branch tells the rotations, and the certainty."""
    chances = softmax(logits, axis=2).reshape(len(logits), TURNS, -1, TURNS)
    told = np.einsum("nrcr->nc", chances).max(axis=1) / TURNS
    return np.maximum(told, minmax(certainty(logits).mean(axis=1)))


def split_by_normality(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The known and the unknown rows: those above the next tenth over the mean, and as many of the lowest.

    That is the authors' code. Where its sets would be empty or overlap, all are split at the mean instead.
    """
    count = np.count_nonzero(scores > (floor(10 * scores.mean()) + 1) / 10)
    order = np.argsort(scores, kind="stable")
    if 0 < count <= len(scores) / 2:
        return order[-count:], order[:count]
    below = np.count_nonzero(scores < scores.mean())
    return order[below:], order[:below]


def _checked_rotations(name: str, rotations: ArrayLike | None, rows: np.ndarray) -> np.ndarray:
    """(3, n, d)."""
    if rotations is None:
        raise InputError(
            f"ROS needs {name}, the features of the images turned by 90, 180 and 270 degrees. "
            "Give it images, or feature files from `protoadapt extract --rotations`"
        )
    checked = check_array(rotations, dtype=np.float32, allow_nd=True, input_name=name)
    if checked.shape != (wanted := (len(rows), TURNS - 1, rows.shape[1])):
        raise InputError(f"{name} must be {wanted}, not {checked.shape}")
    return checked.swapaxes(0, 1)
