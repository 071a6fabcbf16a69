"""Extraction in shards, over a Ray cluster or several local GPUs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from protoadapt.errors import InputError
from protoadapt.features.extract import Extractor, Image
from protoadapt.features.recipe import Recipe
from protoadapt.parallel import Workers

SHARD_IMAGES = 512


def extractor_for(recipe: Recipe, workers: Workers) -> Extractor:
    """One process already fills a machine's cores, or one GPU."""
    workers = replace(workers, for_gpu=True)
    if workers.ray_address or len(workers.local_gpus()) > 1:
        return SpreadExtractor(recipe, workers)
    return Extractor(recipe, workers.device)


class SpreadExtractor(Extractor):
    """Keeps the cache here and sends what it lacks to workers, which must see the same image files."""

    def __init__(self, recipe: Recipe, workers: Workers) -> None:
        self.recipe, self.workers = recipe, workers
        # The workers' hardware, not this machine's, decides the device and the precision.
        ((self.origin, _),) = self._run([[]])

    def _compute(self, images: list[Image]) -> Iterator[tuple[Image, np.ndarray | str]]:
        size = max(1, min(SHARD_IMAGES, -(-len(images) // self.workers.size)))
        for origin, outcomes in self._run(
            [images[start : start + size] for start in range(0, len(images), size)]
        ):
            if origin != self.origin:
                raise InputError(
                    f"the workers differ, so their features cannot be mixed: {origin} and {self.origin}"
                )
            yield from outcomes

    def _run(self, shards: list[list[Image]]) -> Iterator[tuple[dict[str, Any], list]]:
        work = partial(_extract_shard, self.recipe, self.workers.device)
        return self.workers.map(work, shards, len(shards), slow=True)


_extractor = cache(Extractor)


def _extract_shard(recipe: Recipe, device: str, images: list[Image]) -> tuple[dict[str, Any], list]:
    extractor = _extractor(recipe, device)
    return extractor.origin, list(extractor._compute(images))
