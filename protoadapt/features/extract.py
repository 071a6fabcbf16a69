"""From image files to features, through the cache."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from protoadapt.errors import InputError
from protoadapt.features import augment
from protoadapt.features.accelerate import accelerate
from protoadapt.features.backbones import Backbone, load_backbone
from protoadapt.features.cache import FeatureCache
from protoadapt.features.images import load_square
from protoadapt.features.recipe import Recipe
from protoadapt.features.views import PLAIN, View, ViewTable
from protoadapt.hardware import DTYPES, choose_device, choose_precision, one_thread, single_core_threads
from protoadapt.parallel import in_order
from protoadapt.storage import file_hash, fingerprint

# Raise these when a change to decoding or to augmentation changes pixels, or stale features will be served.
DECODING_VERSION = 1
AUGMENTATION_VERSION = 1

CPU_BATCH = 4  # its activations stay in a core's cache
GPU_BYTES_A_PIXEL = 4096  # a generous bound on the activations of the usual backbones


class Image(NamedTuple):
    """A distinct image, and the views of it that the cache lacks."""

    hash: str
    file: str
    views: tuple[View, ...]


@dataclass(frozen=True)
class Extraction:
    """
    Attributes:
        features: (n, d). The row of an unreadable file is NaN.
        views: (n, pairs, 2, d), weak then strong, or None if no pair was asked for.
        unreadable: the cause for each file that could not be read.
        computed: how many vectors were not in the cache.
    """

    features: np.ndarray
    views: np.ndarray | None
    unreadable: dict[str, str]
    computed: int

    def require_all_readable(self) -> None:
        if self.unreadable:
            listing = "".join(f"\n  {file}: {cause}" for file, cause in self.unreadable.items())
            raise InputError(
                f"{len(self.unreadable)} of {len(self.features)} images cannot be read. "
                f"The features of the others are cached.{listing}"
            )


class Extractor:
    """A frozen backbone behind the cache.

    A vector depends only on its own image: batches are padded to one size, and each view is seeded by the
    image's content. So a resumed or extended run gives the same bytes as an unbroken one.
    """

    def __init__(self, recipe: Recipe, device: str = "auto") -> None:
        self.recipe = recipe
        self.device = choose_device(device)
        self._backbone = load_backbone(recipe)
        self._turn = threading.Lock()
        self.origin: dict[str, Any] = asdict(recipe) | {
            "weights": self._backbone.weights_hash(),
            "precision": choose_precision(recipe.precision, self.device),
            "device": self.device.type,
        }

    def extract(self, files: Sequence[str], view_pairs: int = 0, flip: bool = True) -> Extraction:
        """The plain view of each file, and `view_pairs` weak and strong ones."""
        views = [PLAIN] + [
            View(kind, number, flip) for number in range(view_pairs) for kind in ("weak", "strong")
        ]
        caches = {view: FeatureCache(self._cache_key(view)) for view in views}
        rows_of, unreadable = _rows_by_content(files)
        table = ViewTable(len(files), views)
        cached: dict[View, set[str]] = {view: set() for view in views}
        for view, cache in caches.items():
            for image_hash, vector in cache.find(rows_of):
                table.put(rows_of[image_hash], view, vector)
                cached[view].add(image_hash)
        missing = [
            Image(image_hash, files[rows[0]], lacking)
            for image_hash, rows in rows_of.items()
            if (lacking := tuple(view for view in views if image_hash not in cached[view]))
        ]
        computed = 0
        try:
            for image, outcome in self._compute(missing):
                if isinstance(outcome, str):
                    unreadable |= dict.fromkeys(rows_of[image.hash], outcome)
                    continue
                for view, vector in zip(image.views, outcome, strict=True):
                    caches[view].add(image.hash, vector)
                    table.put(rows_of[image.hash], view, vector)
                    computed += 1
        finally:
            for cache in caches.values():
                cache.save()
        causes = {files[row]: unreadable[row] for row in sorted(unreadable)}
        return Extraction(table.plain, table.augmented if view_pairs else None, causes, computed)

    @torch.inference_mode()
    def extract_one(self, file: str) -> Extraction:
        """For a quick answer: all cores on one image, and no cache, since its rounding may differ."""
        try:
            pixels = load_square(file, self._side(PLAIN))
        except InputError as error:
            return Extraction(np.empty((1, 0), np.float32), None, {file: str(error)}, 0)
        image = self._render(PLAIN, augment.to_device(pixels[None], self.device).permute(0, 3, 1, 2), [])
        return Extraction(self._model(image).cpu().numpy(), None, {}, 1)

    def _side(self, view: View) -> int:
        """Of the square that the image is resized to."""
        return (
            self.recipe.image_size if view == PLAIN and not self.recipe.crop else self.recipe.uncropped_size
        )

    def _cache_key(self, view: View) -> str:
        return fingerprint(self.origin, view, DECODING_VERSION, view != PLAIN and AUGMENTATION_VERSION)

    @cached_property
    def _model(self) -> Backbone:
        return accelerate(self._backbone, self.device, DTYPES[self.origin["precision"]])

    @cached_property
    def _batch_size(self) -> int:
        if self.device.type == "cpu":
            return CPU_BATCH
        # From total memory, not free memory, so that the same GPU always gives the same bytes.
        memory = torch.cuda.get_device_properties(self.device).total_memory
        fitting = memory // 2 // (GPU_BYTES_A_PIXEL * self.recipe.image_size**2)
        return int(np.clip(fitting // 8 * 8, 2, 128))

    def _compute(self, images: list[Image]) -> Iterator[tuple[Image, np.ndarray | str]]:
        """Each image with its vectors, or with the reason why it cannot be read."""
        if not images:
            return
        size, cores = self._batch_size, torch.get_num_threads()
        self._model  # noqa: B018 - built once, before the threads race for it
        batches = (images[start : start + size] for start in range(0, len(images), size))
        with (
            one_thread(),
            tqdm(
                total=len(images), desc=self.recipe.backbone, unit=" images", delay=1, mininterval=1
            ) as progress,
        ):
            for outcomes in in_order(single_core_threads(cores), self._run_batch, batches, ahead=2 * cores):
                yield from outcomes
                progress.update(len(outcomes))

    def _run_batch(self, images: list[Image]) -> list[tuple[Image, np.ndarray | str]]:
        outcomes: list[tuple[Image, np.ndarray | str]] = []
        decoded: dict[View, dict[Image, np.ndarray]] = {}
        for image in images:
            sides = {view: self._side(view) for view in image.views}
            try:
                pixels = {needed: load_square(image.file, needed) for needed in set(sides.values())}
            except InputError as error:
                outcomes.append((image, str(error)))
                continue
            for view in image.views:
                decoded.setdefault(view, {})[image] = pixels[sides[view]]
        vectors = {
            view: dict(zip(batch, self._embed(view, batch), strict=True)) for view, batch in decoded.items()
        }
        readable = (image for image in images if image in decoded.get(image.views[0], ()))
        return outcomes + [
            (image, np.stack([vectors[view][image] for view in image.views])) for image in readable
        ]

    @torch.inference_mode()
    def _embed(self, view: View, batch: dict[Image, np.ndarray]) -> np.ndarray:
        pixels = np.stack(list(batch.values()))
        # CPU threads run side by side; on a GPU they take turns, so that memory holds one batch.
        with self._turn if self.device.type == "cuda" else threading.Lock():
            images = self._render(view, augment.to_device(pixels, self.device).permute(0, 3, 1, 2), batch)
            if len(images) < self._batch_size:
                images = torch.cat([images, images[:1].expand(self._batch_size - len(images), -1, -1, -1)])
            return self._model(images)[: len(batch)].cpu().numpy()

    def _render(self, view: View, pixels: Tensor, images: Iterable[Image]) -> Tensor:
        if view == PLAIN:
            return augment.centre_view(pixels, self.recipe.image_size)
        seeds = (int(fingerprint(image.hash, view), 16) for image in images)
        draws = np.stack([np.random.default_rng(seed).random(augment.DRAWS) for seed in seeds])
        render = augment.weak_view if view.kind == "weak" else augment.strong_view
        return render(pixels, draws, self.recipe.image_size, view.flip)


def _rows_by_content(files: Sequence[str]) -> tuple[dict[str, list[int]], dict[int, str]]:
    """The rows that hold each distinct image, and the rows whose file cannot be opened."""
    rows_of: dict[str, list[int]] = {}
    unreadable = {}
    for row, file in enumerate(tqdm(files, "reading", unit=" images", delay=3, mininterval=1)):
        try:
            rows_of.setdefault(file_hash(file), []).append(row)
        except OSError as error:
            unreadable[row] = str(error.strerror)
    return rows_of, unreadable
