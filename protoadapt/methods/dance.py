"""DANCE: "Universal Domain Adaptation through Self Supervision" (Saito, Kim, Sclaroff and Saenko, 2020)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from protoadapt.methods.heads import MAX_ROWS, HeadsAdapter, acceptance, certainty, softmax_entropy
from protoadapt.methods.prototypes import blocks, cosines, unit

if TYPE_CHECKING:
    from torch import Tensor

ANNEALING_STEPS = 10_000
NEIGHBOUR_BLOCK = 256


@dataclass(eq=False, repr=False)
class DANCE(HeadsAdapter):
    """Draws each target sample to a class or a neighbour, and its entropy away from the threshold.

    It has no bottleneck, so on cached features only the classes' directions learn.

    Args:
        steps, batch_size, learning_rate: of SGD.
        target_weight: of the neighbourhood and separation losses.
        margin: entropies this near the threshold, half the largest possible, are left alone.
        temperature: divides the cosines.
    """

    max_rows = MAX_ROWS

    steps: int = 10_000
    batch_size: int = 36
    learning_rate: float = 0.01
    target_weight: float = 0.05
    margin: float = 0.5
    temperature: float = 0.05
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "steps", "batch_size")
        self._require_between(0, 100, "learning_rate", "target_weight", "margin")
        self._require_between(0.001, 100, "temperature")

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        import torch

        from protoadapt.methods.sgd import AnnealedSGD, balanced_draws, shuffled_draws

        source, target = unit(source), unit(target)
        neighbours = neighbourhoods(target, self.temperature)
        directions = torch.from_numpy(
            random.standard_normal((len(self.classes_), source.shape[1]), np.float32)
        )
        directions.requires_grad_()

        def loss(labelled: np.ndarray, unlabelled: np.ndarray) -> Tensor:
            directions.data /= directions.data.norm(dim=1, keepdim=True)
            rows = torch.from_numpy(np.concatenate([source[labelled], target[unlabelled]]))
            of_source, of_target = (rows @ directions.T / self.temperature).chunk(2)
            clustering = neighbourhood_loss(of_target, torch.from_numpy(neighbours[unlabelled]))
            fit = torch.nn.functional.cross_entropy(of_source, torch.from_numpy(codes[labelled]))
            return fit + self.target_weight * (clustering + separation_loss(of_target, self.margin))

        shape = self.steps, self.batch_size
        draws = balanced_draws(codes, shape, random), shuffled_draws(len(target), shape, random)
        optimiser = AnnealedSGD(
            [([directions], self.learning_rate)], ANNEALING_STEPS, level_from=ANNEALING_STEPS
        )
        optimiser.minimise(map(loss, *draws, strict=True))
        self.directions_ = unit(directions.detach().numpy())

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = cosines(inputs, self.directions_) / self.temperature
        return logits, acceptance(certainty(logits), 0, 0.5, 1)


def neighbourhoods(rows: np.ndarray, temperature: float) -> np.ndarray:
    """(n, 2): the log-sum-exp of each unit row's logits to all the others, and the entropy among those.

    Cached features never move, so these stand for the authors' memory. A lone row has next to no neighbour.
    """
    found = np.empty((len(rows), 2), np.float32)
    for block in blocks(len(rows), NEIGHBOUR_BLOCK):
        similarities = rows[block] @ rows.T
        np.fill_diagonal(similarities[:, block], -10)
        logits = similarities / temperature
        total = found[block, 0] = logsumexp(logits, axis=1)
        logits -= total[:, None]
        found[block, 1] = -np.vecdot(np.exp(logits), logits)
    return found


def neighbourhood_loss(logits: Tensor, neighbours: Tensor) -> Tensor:
    """The entropy of one softmax over the classes and all other target rows, by the chain rule."""
    import torch

    logs = torch.cat([logits, neighbours[:, :1]], 1).log_softmax(1)
    chances = logs.exp()
    return (chances[:, -1] * neighbours[:, 1] - (chances * logs).sum(1)).mean()


def separation_loss(logits: Tensor, margin: float) -> Tensor:
    distance = (softmax_entropy(logits) - float(np.log(logits.shape[1])) / 2).abs()
    return -distance.clamp(min=margin).mean()
