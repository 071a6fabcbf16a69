"""From texts to vectors, through the cache. The text tower, and PyTorch, load only for what that lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from protoadapt.features import Recipe
from protoadapt.features.cache import TEXT, FeatureCache
from protoadapt.features.hub import files_stamp, has_text_tower
from protoadapt.hashing import fingerprint
from protoadapt.messages import progress
from protoadapt.storage import read_or_empty, store_folder, write_memo

if TYPE_CHECKING:
    from protoadapt.features.forward import TextNetwork


@dataclass(frozen=True)
class TextEmbedder:
    """Equal ones give equal vectors, so one can be the key of a cache."""

    recipe: Recipe
    weights: str | None  # the hash of the recipe's file of them, if it has one
    device: str
    files: str  # tells apart a model's files that have changed in place

    @classmethod
    def of(cls, recipe: Recipe, weights: str | None, device: str) -> TextEmbedder | None:
        """For a Hugging Face model. None if it has no text tower."""
        unframed = Recipe(recipe.backbone, recipe.weights, precision=recipe.precision)
        embedder = cls(unframed, weights, device, files_stamp(recipe.backbone))
        return embedder if embedder.memo("origin").exists() or has_text_tower(recipe) else None

    def memo(self, subject: str) -> Path:
        """A file of the store, for what only the loaded tower can tell."""
        identity = fingerprint(self._model, self.recipe.precision, self.device)
        return store_folder("features") / f"text-{subject}-{identity}.json"

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        origin = read_or_empty(self.memo("origin"))
        hashes = [fingerprint(text) for text in texts or [""]]  # no texts still have a width
        text_of = dict(zip(hashes, texts or [""], strict=True))
        found = dict(FeatureCache(origin, TEXT).find(text_of))
        if len(found) < len(text_of):
            network = _text_network(self)
            cache = FeatureCache(self._model | network.origin, TEXT)
            if origin != self._model | network.origin:  # vectors of other hardware are never mixed with ours
                write_memo(self.memo("origin"), self._model | network.origin)
                found = dict(cache.find(text_of))
            missing = [each for each in text_of if each not in found]
            vectors = network.vectors([text_of[each] for each in missing])
            shown = progress(vectors, self.recipe.backbone, len(missing), unit=" texts")
            try:
                for vector, each in zip(shown, missing, strict=True):
                    cache.add(each, vector)
                    found[each] = vector
            finally:
                cache.save()
        return np.stack([found[each] for each in hashes])[: len(texts)]

    def single_tokens(self, words: Iterable[str]) -> set[str]:
        """Those of `words` that the tokenizer leaves whole."""
        tokenizer = _text_network(self).tower.tokenizer
        return {word for word in words if len(tokenizer.encode(word, add_special_tokens=False)) == 1}

    @property
    def _model(self) -> dict[str, Any]:
        return {"files": self.files, "weights": self.weights}


@lru_cache(1)
def _text_network(embedder: TextEmbedder) -> TextNetwork:
    from protoadapt.features.forward import TextNetwork

    return TextNetwork(embedder.recipe, embedder.device)
