"""Training CPR's points and the backbone together, as in section 4.1 of the paper."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from timm.models import group_parameters
from torch import Tensor, nn
from torch.nn.functional import normalize

from protoadapt.errors import TrainingError
from protoadapt.features import augment
from protoadapt.features.backbones import Backbone
from protoadapt.hardware import ordered_gradients
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr import CPR
from protoadapt.methods.cpr.training import Batch, Trainer, starting_points
from protoadapt.methods.prototypes import blocks, unit
from protoadapt.methods.sgd import balanced_draws

COLLAPSED_SHARE = 0.96
MIN_SAMPLES_TO_JUDGE = 20
EVALUATION_BATCH = 64
MAX_SHARE_OF_DEVICE = 0.4  # of its free memory, for images; the rest is for activations


class Pixels:
    """Some rows of decoded images: memory-mapped, unless they are made resident on the device."""

    def __init__(self, images: np.ndarray, rows: np.ndarray, device: torch.device) -> None:
        self.images, self.rows, self.device = images, rows, device
        self.resident: Tensor | None = None

    def make_resident(self) -> None:
        self.resident = torch.empty(
            (len(self), *self.images.shape[1:]), dtype=torch.uint8, device=self.device
        )
        for start in range(0, len(self), 256):
            self.resident[start : start + 256] = torch.from_numpy(self.images[self.rows[start : start + 256]])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, numbers: np.ndarray) -> Tensor:
        """(n, 3, side, side) on the device."""
        if self.resident is None:
            return augment.to_device(self.images[self.rows[numbers]], self.device).permute(0, 3, 1, 2)
        return self.resident[augment.to_device(numbers, self.device)].permute(0, 3, 1, 2)


@dataclass(frozen=True)
class DomainPixels:
    source: Pixels
    target: Pixels
    size: int  # of the crop that the backbone sees
    flip: bool

    def make_resident_if_they_fit(self) -> None:
        """One budget holds for both domains."""
        if self.source.device.type == "cuda":
            budget = MAX_SHARE_OF_DEVICE * torch.cuda.mem_get_info(self.source.device)[0]
            for side in (self.source, self.target):
                if (size := len(side) * side.images[0].nbytes) <= budget:
                    side.make_resident()
                    budget -= size


class FineTuning:
    """One run. A step's random draws follow from the seed and its number, so `state` is enough to resume."""

    def __init__(
        self,
        estimator: CPR,
        frozen: Problem,
        images: DomainPixels,
        backbone: Backbone,
        bf16: bool,
        *,
        backbone_rate: float,
        last_blocks: int,
        compile: bool,
    ) -> None:
        """`frozen` holds the labels, and the features before training, from which the points start."""
        source, self.codes, target = estimator.checked_inputs(*frozen[:3])
        self.estimator, self.images, self.bf16, self.device = estimator, images, bf16, images.source.device
        self.config = estimator.scheduled(frozen)
        self.seed = int(np.random.default_rng(estimator.random_state).integers(2**63))
        self.backbone = backbone.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.forward: Callable[..., Tensor] = _each_alone
        if compile:
            self.forward = torch.compile(_each_alone, mode="reduce-overhead", dynamic=False)
        elif self.device.type == "cuda":
            self.forward = ordered_gradients()(_each_alone)
        random = np.random.default_rng(self.seed)
        points = starting_points(self.config, unit(source), self.codes, unit(target), random)
        trained = _unfreeze(backbone.network, last_blocks)
        stacked = torch.from_numpy(points[None]).to(self.device)
        self.trainer = Trainer(self.config, stacked, [(trained, backbone_rate)])

    def train(self, first_step: int = 0) -> Iterator[int]:
        """Yields the number of steps done, after each."""
        for step in range(first_step, self.config.steps):
            self.trainer.step(step, self._batch(np.random.default_rng([self.seed, step + 1])))
            yield step + 1

    def state(self) -> dict[str, Tensor]:
        """The live tensors, to save or to copy into."""
        return self.trainer.state() | {
            f"backbone.{name}": each for name, each in self.backbone.state_dict().items()
        }

    @torch.no_grad()
    def finish(self) -> np.ndarray:
        """Label the target with the last step's model. Returns the target's features."""
        self._adopt_target_statistics()
        features = self.features_of(self.images.target)
        if not np.isfinite(features).all():
            raise TrainingError("the fine-tuned backbone gives NaN; lower backbone_rate")
        self.estimator.label_target(self.trainer.trained(0, np.empty((0, 0), np.float32)), features)
        labels, counts = np.unique(self.estimator.transduction_, return_counts=True)
        if len(features) >= MIN_SAMPLES_TO_JUDGE and counts.max() >= COLLAPSED_SHARE * len(features):
            raise TrainingError(
                f"fine-tuning collapsed: {counts.max()} of {len(features)} target images got the label "
                f"{labels[counts.argmax()].item()!r}. Lower backbone_rate, or train fewer last_blocks."
            )
        return features

    @torch.no_grad()
    def features_of(self, pixels: Pixels) -> np.ndarray:
        batches = self._plain_batches(pixels, np.arange(len(pixels)))
        return np.concatenate([self._features(_each_alone, batch).cpu().numpy() for batch in batches])

    def _batch(self, random: np.random.Generator) -> Batch:
        size, crop = self.config.batch_size, (self.images.size, self.images.flip)
        source_rows = balanced_draws(self.codes, (size,), random)
        target = self.images.target[random.integers(len(self.images.target), size=size)]
        draws = random.random((3, size, augment.DRAWS))
        source = augment.weak_view(self.images.source[source_rows], draws[0], *crop)
        views = torch.cat(
            [augment.weak_view(target, draws[1], *crop), augment.strong_view(target, draws[2], *crop)]
        )
        features = self._features(self.forward, source, views)
        return Batch(normalize(features)[None], augment.to_device(self.codes[source_rows], self.device)[None])

    def _features(self, forward: Callable[..., Tensor], *batches: Tensor) -> Tensor:
        with torch.autocast("cuda" if self.device.type == "cuda" else "cpu", torch.bfloat16, self.bf16):
            return forward(self.backbone, *batches)

    def _plain_batches(self, pixels: Pixels, order: np.ndarray) -> Iterator[Tensor]:
        for block in blocks(len(order), EVALUATION_BATCH):
            yield augment.centre_view(pixels[order[block]], self.images.size)

    def _adopt_target_statistics(self) -> None:
        """BatchNorm's running means mix both domains, though in training the target had its own."""
        norms = [
            each for each in self.backbone.modules() if isinstance(each, nn.BatchNorm2d) and each.training
        ]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # a plain average
        if norms:
            count = len(self.images.target)
            whole_batches = np.resize(
                np.random.default_rng(0).permutation(count), count - count % -EVALUATION_BATCH
            )
            for batch in self._plain_batches(self.images.target, whole_batches):
                self._features(_each_alone, batch)
        self.backbone.eval()


def _each_alone(backbone: Backbone, *batches: Tensor) -> Tensor:
    """A pass for each batch, so that BatchNorm never sees two domains at once."""
    return torch.cat([backbone(batch) for batch in batches])


def _unfreeze(network: nn.Module, last_blocks: int) -> list[nn.Parameter]:
    """Train the last blocks, or all for 0. Their BatchNorm uses batch statistics; dropout stays off."""
    if hasattr(network, "group_matcher"):
        groups = group_parameters(network, network.group_matcher(), return_values=True)  # type: ignore[operator]
        in_order = [groups[number] for number in sorted(groups)]
    else:
        in_order = [own for layer in network.modules() if (own := list(layer.parameters(recurse=False)))]
    trained = [parameter for group in in_order[-last_blocks:] for parameter in group]
    network.requires_grad_(False)
    for parameter in trained:
        parameter.requires_grad_()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.weight.requires_grad:
            layer.train()
    return trained
