"""The layers that the deep baselines train. They draw from NumPy, so PyTorch's global seed plays no part."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

NORM_EPSILON = 1e-5


class Dense:
    """A linear layer of `shape` (inputs, outputs), or a stack of them (copies, inputs, outputs)."""

    def __init__(self, shape: tuple[int, ...], random: np.random.Generator, fan_in: float = 0) -> None:
        """Starts as `torch.nn.Linear` would with `fan_in` inputs, by default its own."""
        bound = (fan_in or shape[-2]) ** -0.5
        self.weight, self.bias = (
            torch.tensor(random.uniform(-bound, bound, size), dtype=torch.float32, requires_grad=True)
            for size in (shape, (*shape[:-2], 1, shape[-1]))
        )
        self.parameters = [self.weight, self.bias]

    def __call__(self, rows: Tensor) -> Tensor:
        return (torch.addmm if rows.ndim == 2 else torch.baddbmm)(self.bias, rows, self.weight)

    def array(self) -> np.ndarray:
        """The layer as it is now, for `heads.affine`."""
        return torch.cat([self.weight, self.bias], -2).detach().numpy()


class NormedDense(Dense):
    """A linear layer and batch normalisation."""

    def __init__(self, shape: tuple[int, int], random: np.random.Generator, fan_in: float = 0) -> None:
        super().__init__(shape, random, fan_in)
        self.mean, self.variance = torch.zeros(shape[1]), torch.ones(shape[1])
        self.scale, self.shift = (each.clone().requires_grad_() for each in (self.variance, self.mean))
        self.parameters += [self.scale, self.shift]

    def __call__(self, rows: Tensor) -> Tensor:
        return self._normalised(super().__call__(rows))

    def apart(self, rows: Tensor, sizes: list[int]) -> list[Tensor]:
        """Several batches in one product, each normalised by its own statistics."""
        return list(map(self._normalised, super().__call__(rows).split(sizes)))

    def array(self) -> np.ndarray:
        """With the running statistics folded in."""
        gain = self.scale * (self.variance + NORM_EPSILON).rsqrt()
        return torch.cat([self.weight * gain, (self.bias - self.mean) * gain + self.shift]).detach().numpy()

    def _normalised(self, batch: Tensor) -> Tensor:
        state = self.mean, self.variance, self.scale, self.shift
        return functional.batch_norm(batch, *state, training=True, eps=NORM_EPSILON)


class WeightNormedDense(Dense):
    """Each output's length is a parameter of its own, and its weights give only the direction."""

    def __init__(self, shape: tuple[int, int], random: np.random.Generator) -> None:
        super().__init__(shape, random)
        self.lengths = self.weight.detach().norm(dim=0).requires_grad_()
        self.parameters.append(self.lengths)

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.addmm(self.bias, rows, self._scaled())

    def array(self) -> np.ndarray:
        return torch.cat([self._scaled(), self.bias]).detach().numpy()

    def _scaled(self) -> Tensor:
        return self.weight * (self.lengths / self.weight.norm(dim=0))


def parameters_of(*layers: Dense) -> list[Tensor]:
    return [each for layer in layers for each in layer.parameters]


def reversed_gradient(rows: Tensor, progress: float) -> Tensor:
    """The same values, whose gradient is turned round and grows as 2 / (1 + exp(-progress)) - 1."""
    return torch.lerp(rows.detach(), rows, -float(np.tanh(progress / 2)))


def domain_loss(logits: Tensor, weights: np.ndarray) -> Tensor:
    """The weighted cross-entropy on the source plus that on the target, the two halves of the last axis."""
    half = logits.shape[-1] // 2
    signs = torch.from_numpy(np.array([1, -1], np.float32).repeat(half))
    return functional.logsigmoid(signs * logits).flatten() @ torch.from_numpy(weights.ravel() / -half)
