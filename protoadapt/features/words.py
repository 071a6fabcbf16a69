"""Class names, and a vocabulary of common nouns, as vectors in the space of a backbone's image features."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protoadapt.errors import InputError
from protoadapt.features.extractor import Extractor
from protoadapt.features.texts import TextEmbedder
from protoadapt.hashing import code_fingerprint
from protoadapt.messages import announce
from protoadapt.storage import read_or_empty, write_memo

# Not within iPhone, TVs or t-shirt.
WORD_BREAK = re.compile(r"_|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\w\w)-(?=\w)")
# A noun may become the name of a group of images. WordNet's kinds of people, which have these numbers,
# hold slurs and judgements; and some words for things are also used as insults.
KINDS_OF_PEOPLE = range(9_483_738, 11_408_559)
NEUTRAL_PEOPLE = {"man", "woman", "child", "face"}
INSULTS = {"black", "blind", "cock", "cur", "eskimo dog", "homo", "lame", "spade", "white", "yellow"}


class Words(NamedTuple):
    """The vectors are float32, and not of unit length."""

    by_class: dict[str, np.ndarray]  # (d,) each
    nouns: tuple[str, ...]
    noun_vectors: np.ndarray  # (nouns, d)

    def name_vectors(self, labels: Iterable[str]) -> np.ndarray:
        """(K, d), in the order of `np.unique(labels)`."""
        return np.stack([self.by_class[label] for label in sorted(set(labels))])


def word_vectors(
    classes: Iterable[str],
    extractor: Extractor,
    descriptions: Mapping[str, str] = {},
    origin: Mapping[str, Any] = {},
    with_nouns: bool = True,
) -> Words | None:
    """None if the backbone has no text tower. `classes` may map each label to the name that it stands for.

    `origin` is that of the image features that the vectors will meet, whose weights must be the extractor's.
    """
    if not (embedder := extractor.text_embedder):
        return None
    if origin.get("weights") and not extractor.has_weights(origin["weights"]):
        raise InputError(
            f"the features were made with other weights than those of {embedder.recipe.backbone}, so its "
            "text tower does not fit them; give the same --weights"
        )
    names = classes if isinstance(classes, Mapping) else {label: label for label in classes}
    vectors = embedder.vectors([prompt(name, descriptions.get(label, "")) for label, name in names.items()])
    nouns = _vocabulary(embedder, embedder.memo("nouns")) if with_nouns else ((), vectors[:0])
    return Words(dict(zip(names, vectors, strict=True)), *nouns)


def prompt(name: str, description: str = "") -> str:
    """A description takes the name's place, and keeps its own article."""
    text = description.rstrip(".") or " ".join(WORD_BREAK.sub(" ", name).lower().split())
    if found := re.fullmatch(r"(?:a photo of )?(an?|the) (.+)", description.rstrip("."), re.IGNORECASE):
        return f"a photo of {found[1].lower()} {found[2]}."
    return f"a photo of a {text}."


@lru_cache(1)
def _vocabulary(embedder: TextEmbedder, memo: Path) -> tuple[tuple[str, ...], np.ndarray]:
    """The list is kept in the store, since making it imports timm and transformers."""
    stored, code = read_or_empty(memo), code_fingerprint(__name__)
    if not (nouns := stored.get(code)):
        nouns = _common_nouns(embedder)
    if not stored:
        announce(
            f"Embedding {len(nouns):,} common nouns, to tell new things from known ones and to name them. "
            "This is done once for a backbone, and takes about a minute on a CPU."
        )
    vectors = embedder.vectors([f"a photo of a {noun}." for noun in nouns])
    if code not in stored:
        write_memo(memo, {code: nouns})
    return tuple(nouns), vectors


def _common_nouns(embedder: TextEmbedder) -> list[str]:
    """ImageNet's 1,000 classes, and those of its 12k that are common enough to be a single token."""
    from timm.data import ImageNetInfo

    def lemmas(subset: str) -> set[str]:
        info = ImageNetInfo(subset)
        first = {
            int(synset[1:]): info.label_name_to_description(synset).split(",")[0].strip().lower()
            for synset in info.label_names()
        }
        return {
            word for number, word in first.items() if number not in KINDS_OF_PEOPLE or word in NEUTRAL_PEOPLE
        }

    return sorted((lemmas("imagenet-1k") | embedder.single_tokens(lemmas("imagenet-12k"))) - INSULTS)
