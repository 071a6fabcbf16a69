"""A frozen backbone's forward pass over images or texts, on this machine's device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import batched, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from protoadapt.errors import InputError
from protoadapt.features import Recipe, augment
from protoadapt.features.accelerate import accelerate
from protoadapt.features.backbones import Backbone, load_backbone
from protoadapt.features.cache import PLAIN, ImageView, Missing
from protoadapt.features.decoders import squares_from_helper
from protoadapt.features.framing import framing_of
from protoadapt.features.hub import model_folder
from protoadapt.hardware import (
    DTYPES,
    careful_gpu,
    choose_device,
    choose_precision,
    keep_freed_memory,
    one_thread,
    single_core_threads,
)
from protoadapt.hashing import fingerprint
from protoadapt.parallel import in_order

CPU_BATCH = 4  # its activations stay in a core's cache
DECODED_AT_ONCE = 16  # by a core, for a GPU
MIN_IMAGES_FOR_HELPERS = 512  # threads decode fewer before the processes have started
TEXT_BATCHES = {"cpu": 8, "cuda": 128}
GPU_BYTES_A_PIXEL = 4096  # a generous bound on the activations of the usual backbones

Decoded = tuple[Missing, dict[int, np.ndarray] | str]  # its squares by their side, or why it cannot be read


class Network:
    """A vector depends only on its own image: batches are padded to one size, and each view is seeded by the
    image's content. So a resumed or extended run gives the same bytes as an unbroken one."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        self.recipe, self.framing = recipe, framing_of(recipe)
        self.device = choose_device(device)
        self._backbone = load_backbone(recipe)
        # A user's module may not bear bf16, so it has to be asked for.
        precision = "fp32" if recipe.module is not None and recipe.precision == "auto" else recipe.precision
        self.origin: dict[str, Any] = recipe.settings() | {
            "weights": self._backbone.weights_hash(),
            "image_size": self.framing.size,
            "crop": self.framing.crop,
            "precision": choose_precision(precision, self.device),
            "device": self.device.type,
        }

    @cached_property
    def model(self) -> Backbone:
        backbone = self._backbone
        backbone.dtype = DTYPES[self.origin["precision"]]
        if self.recipe.module is None:
            backbone.network = accelerate(backbone.network, self.device, backbone.dtype)
        return backbone.to(self.device)

    def vectors(self, images: Sequence[Missing]) -> Iterator[np.ndarray | str]:
        """For each image, (views, d), or the reason why it cannot be read."""
        if not images:
            return
        with self._inference():
            self.model  # noqa: B018 - built once, before the threads race for it
        if self.recipe.module is not None:  # in threads, one that keeps what a hook saw would mix up rows
            found: Iterable = map(self._run, batched(images, self._batch_size))
        elif self.device.type == "cpu":
            found = _on_each_core(self._run, batched(images, self._batch_size))
        else:  # one thread drives the GPU, as each would plan all its convolutions anew
            keep_freed_memory()
            decode = self._decode_in_helper if len(images) >= MIN_IMAGES_FOR_HELPERS else self._decode
            decoded = chain.from_iterable(_on_each_core(decode, batched(images, DECODED_AT_ONCE)))
            found = map(self._embed_views, batched(decoded, self._batch_size))
        for outcomes in found:
            yield from outcomes

    def lone_vector(self, image: Any) -> np.ndarray:
        """(1, d), with all cores on the one image. Its rounding may differ from that in a batch."""
        pixels = self.framing.square(image, self._side(PLAIN))
        with self._inference():
            return self.model(self._render(PLAIN, [pixels], [])).cpu().numpy()

    @cached_property
    def _batch_size(self) -> int:
        if self.device.type == "cpu":
            return CPU_BATCH
        # From total memory, not free memory, so that the same GPU always gives the same bytes.
        memory = torch.cuda.get_device_properties(self.device).total_memory
        fitting = memory // 2 // (GPU_BYTES_A_PIXEL * self.framing.size**2)
        return int(np.clip(fitting // 8 * 8, 2, 128))

    def _side(self, view: ImageView) -> int:
        """Of the square that the image is resized to."""
        return self.framing.uncropped_size if self.framing.crop or view != PLAIN else self.framing.size

    def _sides(self, image: Missing) -> set[int]:
        return set(map(self._side, image.views))

    def _run(self, batch: Sequence[Missing]) -> list[np.ndarray | str]:
        return self._embed_views(self._decode(batch))

    def _decode(self, batch: Sequence[Missing]) -> list[Decoded]:
        decoded: list[Decoded] = []
        for each in batch:
            try:
                squares = {side: self.framing.square(each.image, side) for side in self._sides(each)}
                decoded.append((each, squares))
            except InputError as error:
                decoded.append((each, str(error)))
        return decoded

    def _decode_in_helper(self, batch: Sequence[Missing]) -> list[Decoded]:
        """Open images are decoded here; so is any that the helper could not read, which tells us why."""
        files = [each for each in batch if isinstance(each.image, str | bytes)]
        wanted = [(each.image, side) for each in files for side in self._sides(each)]
        found, by_hash = squares_from_helper(self.framing, wanted), {}
        for each in files:
            with suppress(KeyError):
                by_hash[each.hash] = each, {side: found[each.image, side] for side in self._sides(each)}
        return [by_hash.get(each.hash) or self._decode([each])[0] for each in batch]

    def _embed_views(self, batch: Sequence[Decoded]) -> list[np.ndarray | str]:
        by_view: dict[ImageView, dict[str, np.ndarray]] = {}
        for each, pixels in batch:
            if not isinstance(pixels, str):
                for view in each.views:
                    by_view.setdefault(view, {})[each.hash] = pixels[self._side(view)]
        found = {view: self._embed(view, by_hash) for view, by_hash in by_view.items()}
        return [
            pixels if isinstance(pixels, str) else np.stack([found[view][each.hash] for view in each.views])
            for each, pixels in batch
        ]

    def _embed(self, view: ImageView, by_hash: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        with self._inference():
            images = self._render(view, list(by_hash.values()), list(by_hash))
            if len(images) < self._batch_size:
                images = torch.cat([images, images[:1].expand(self._batch_size - len(images), -1, -1, -1)])
            return dict(zip(by_hash, self.model(images).cpu().numpy(), strict=False))

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.inference_mode(), careful_gpu(self.device):
            yield

    def _render(self, view: ImageView, squares: list[np.ndarray], hashes: list[str]) -> Tensor:
        # Stacked straight into pinned memory, which spares the thread that drives a GPU a second copy.
        shape, is_for_gpu = (len(squares), *squares[0].shape), self.device.type == "cuda"
        pixels = torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=is_for_gpu)
        np.stack(squares, out=pixels.numpy())
        images = pixels.to(self.device, non_blocking=True).permute(0, 3, 1, 2)
        if view == PLAIN:
            return augment.centre_view(images, self.framing.size)
        seeds = (int(fingerprint(each, view), 16) for each in hashes)
        draws = np.stack([np.random.default_rng(seed).random(augment.DRAWS) for seed in seeds])
        render = augment.weak_view if view.kind == "weak" else augment.strong_view
        return render(images, draws, self.framing.size, view.flip)


class TextNetwork:
    """A vector depends only on its own text: every batch is padded to one shape."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        from protoadapt.features.towers import TextTower  # transformers is slow to import

        self.device = choose_device(device)
        precision = choose_precision(recipe.precision, self.device)
        self.tower = TextTower(recipe).eval()
        with careful_gpu(self.device):
            accelerate(self.tower, self.device, DTYPES[precision])
        commit = model_folder(recipe.backbone).name
        self.origin = {"commit": commit, "precision": precision, "device": self.device.type}

    def vectors(self, texts: list[str]) -> Iterator[np.ndarray]:
        size = TEXT_BATCHES[self.device.type]
        starts, padded = range(0, len(texts), size), texts + [""] * (-len(texts) % size)
        batches = (self.tower.tokens(padded[start : start + size]) for start in starts)
        found = (_on_each_core if self.device.type == "cpu" else map)(self._run, batches)
        for rows, start in zip(found, starts, strict=True):
            yield from rows[: len(texts) - start]

    @torch.inference_mode()
    def _run(self, tokens: dict[str, Tensor]) -> np.ndarray:
        with careful_gpu(self.device):
            return self.tower(tokens).cpu().numpy()


def _on_each_core(work: Callable, batches: Iterable) -> Iterator:
    """The results in order, with a batch on each core."""
    cores = torch.get_num_threads()
    with one_thread():
        pool = single_core_threads(cores)
        yield from in_order(lambda batch: pool.submit(work, batch), batches, ahead=2 * cores)
